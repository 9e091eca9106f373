"""A table with a row for each person is their baseline, which a later scan or sample is not."""

import re
from functools import partial

import numpy as np

from prodroma.cohort.dictionary import facts, variables
from prodroma.cohort.sources.clocks import CALENDAR, field_clock
from prodroma.cohort.sources.fields import Field
from prodroma.cohort.sources.parts import Part
from prodroma.cohort.sources.timing import VisitKeys
from prodroma.cohort.specs import ColumnSpec
from prodroma.cohort.tables.dates import looks_like_dates
from prodroma.cohort.tables.table import Table
from prodroma.errors import CohortError
from prodroma.expressions.values import fold_name

_MARKERS = ("mri", "pet", "csf", "plasma")


def _is_flat(part: Part) -> bool:
    is_own = not (part.layout or part.is_wave or part.table.mri_assay)
    return is_own and bool(part.ids and np.bincount(part.ids.tidy_codes).max(initial=0) == 1)


def holds_only_markers(part: Part) -> bool:
    groups = {variables()[name].group for name in part.matches.variables if name in variables()}
    is_own = not (part.layout or part.is_wave or part.is_clinical)
    return is_own and bool(part.table.mri_assay or groups.intersection(_MARKERS))


def start_date_header(table: Table) -> str | None:
    """Such as baseline_date or date_of_enrolment. A spreadsheet may have left it as numbers."""
    for header in filter(None, table.headers):
        name, is_date = re.subn("date(of)?", "", fold_name(header))
        is_start = is_date and re.search(facts("keys")["start_dates"], name)
        if not is_start:
            continue
        cells = table.cells(header)
        if looks_like_dates(cells) or cells.matches(r"^[2-5]\d{4}(\.\d*)?$").any():
            return header
    return None


def _no_baseline(part: Part, marked: Part) -> CohortError:
    return CohortError(
        f"{marked.table.name} has only later visits, and {part.table.name} has no times, so they "
        f'share no clock. If both are of one visit, set at_baseline = "{marked.table.name}". If '
        "not, give both a column visit, or both dates."
    )


def _mark_as_baseline(part: Part, marked: list[Part]) -> None:
    size = part.rows.size()
    labels = [other.visits for other in marked if other.visits]
    # A session that is named by its date has no number.
    labels = [each for each in labels if not (each.keys > CALENDAR[1]).any()]
    if labels and len({each.are_times for each in labels}) == 1:
        # Visits are numbered from 0 or from 1.
        first = min(np.nanmin(each.keys, initial=1) for each in labels)
        key = 0 if labels[0].are_times else first
        if not any((each.keys <= key).any() for each in labels):
            raise _no_baseline(part, marked[0])
        part.visits = VisitKeys(np.full(size, key), np.zeros(size, bool), labels[0].are_times)
    elif all(other.table.mri_assay and "elapsed" in other.clocks for other in marked):
        part.clocks["elapsed"] = lambda: (np.zeros(size), None)
        part.keys["elapsed"] = marked[0].keys["elapsed"]


def time_flat_tables(parts: list[Part]) -> None:
    """Where only scans and samples have times, a person's first would pass for baseline."""
    marked = [part for part in parts if part.is_timed and holds_only_markers(part)]
    others = [part for part in parts if part not in marked]
    if not marked or not all(map(_is_flat, others)):
        return
    for part in others:
        # A date under an unknown header may be that of any one test.
        dates = part.matches.variables.get("date", [])
        is_dated = any(source.guessed or source.spec.column for source in dates)
        header = None if is_dated else start_date_header(part.table)
        if header and all("date" in other.clocks for other in marked):
            start = Field(part.rows, [header], ColumnSpec(), variables()["date"])
            part.clocks["date"], part.keys["date"] = partial(field_clock, start), start.title
        elif not part.is_timed:
            _mark_as_baseline(part, marked)
    if not any(part.is_timed for part in others):
        for part in marked if others else ():
            part.table.notes.append(
                f"{part.table.name}: each person's first row is taken as baseline, since "
                f"{others[0].table.name} has no times. To check that, give it a baseline_date."
            )
