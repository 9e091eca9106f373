"""What is particular to REDCap exports: their codebook, and checkboxes on forms never opened."""

import re
from dataclasses import replace

import numpy as np

from prodroma.cohort.tables.table import Table

EVENT = ("redcap_event_name", "Event Name")
INSTANCE = ("redcap_repeat_instance", "Repeat Instance")
_FIELD, _CHOICES = "Variable / Field Name", "Choices, Calculations, OR Slider Labels"
_CHECKBOX = re.compile(r".+___\w+|.+\(choice=.*\)")
_FORM_END = re.compile(r"\w+_complete|Complete\?")


def is_export(table: Table) -> bool:
    marks = (_CHECKBOX.fullmatch(h) or _FORM_END.fullmatch(h) for h in table.headers)
    return any(map(table.find, EVENT + INSTANCE)) or any(marks)


def is_codebook(table: Table) -> bool:
    return bool(table.find(_FIELD) and table.find(_CHOICES))


def value_labels(codebook: Table) -> dict[str, dict[str, str]]:
    """From choices written `1, Male | 2, Female`."""
    fields, choices = (codebook.cells(codebook.find(name) or name) for name in (_FIELD, _CHOICES))
    found = {}
    for name, text in zip(fields.texts[fields.codes], choices.texts[choices.codes], strict=True):
        pairs = re.findall(r"(?:^|\|)\s*(-?\w+)\s*,\s*([^|]*?)\s*(?=\||$)", text)
        if pairs:
            found[name] = dict(pairs)
    return found


def blank_unopened_checkboxes(table: Table) -> None:
    """REDCap exports an unticked box as 0 even if nobody saw the form. That is missing, not no."""
    if not any(map(_CHECKBOX.fullmatch, table.headers)):
        return
    table.preload(table.headers)
    form: list[str] = []
    for header in table.headers[1:]:
        if not (header.startswith("redcap_") or header in EVENT + INSTANCE):
            form.append(header)
        if not _FORM_END.fullmatch(header):
            continue
        opened = np.zeros(table.loaded[header].rows.size, dtype=bool)
        for name in form:
            cells = table.loaded[name]
            is_default = cells.labels.str.lower().isin(["0", "unchecked", "incomplete"]).to_numpy()
            has_default = bool(_CHECKBOX.fullmatch(name) or name == header)
            opened |= (cells.filled & ~(is_default & has_default))[cells.codes]
        for name in filter(_CHECKBOX.fullmatch, form):
            cells = table.loaded[name]
            table.loaded[name] = replace(
                cells, codes=np.where(opened, cells.codes, len(cells.distinct) - 1)
            )
        form = []
