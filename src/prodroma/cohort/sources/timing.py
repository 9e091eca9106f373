"""When a row was observed: from a visit's label, or from a column of times."""

import re
from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.decoding import as_found
from prodroma.cohort.dictionary import facts, words_of
from prodroma.cohort.tables.cells import Cells
from prodroma.errors import CohortError
from prodroma.expressions.values import fold_name, fold_text

_UNITS = {
    "year": "y|yrs?|years?",
    "month": "m|mos?|months?",
    "week": "wks?|weeks?",
    "day": "d|days?",
}
_NUMBER = r"(\d+(?:\.\d+)?)"
# W1 is a wave as often as it is a week, so it gives only an order.
_ORDINAL = re.compile(
    r"(?:w|wave|v|vis|visit|t|tp|time|timepoint|fu|followup|ses|session)?(\d+(?:\.\d+)?)"
)
LONGEST_FOLLOW_UP = 45
# A row with a date but no visit code belongs to a visit this near, in years.
SAME_VISIT = 90 / 365.25


def years_in(unit: str) -> float | None:
    found = (name for name, words in _UNITS.items() if re.fullmatch(words, fold_name(unit)))
    return facts("keys")["years_in"].get(next(found, ""))


def unit_in(header: str) -> str | None:
    """The unit of time that a header names."""
    words = [word for word in words_of(header) if len(word) > 1 or word == header]
    named = (name for w in words for name, form in _UNITS.items() if re.fullmatch(form, w))
    return next((f"{name}s" for name in named), None)


@dataclass(frozen=True, slots=True)
class Label:
    """`key` is years from baseline if `is_time`, and otherwise only puts visits in order."""

    key: float
    is_time: bool = True
    is_screening: bool = False


def read_label(text: str) -> Label | None:
    word = re.sub(r"[\s_-]+|arm[\s_]*\d+\w*$", "", fold_text(text))
    for form in (word, re.sub(r"^(visit|followup|fu)|(visit|followup|fu)$", "", word)):
        if form in facts("keys")["baseline"] + facts("keys")["screening"]:
            return Label(0.0, is_screening=form in facts("keys")["screening"])
        for unit, words in _UNITS.items():
            if match := re.fullmatch(f"(?:{words}){_NUMBER}|{_NUMBER}(?:{words})", form):
                return Label(
                    round(float(match[1] or match[2]) * facts("keys")["years_in"][unit], 9)
                )
    match = _ORDINAL.fullmatch(word)
    return Label(float(match[1]), is_time=False) if match else None


@dataclass(frozen=True, slots=True)
class VisitKeys:
    """For each row; NaN where its label names no scheduled visit."""

    keys: Floats
    screening: Flags
    are_times: bool

    @classmethod
    def of(cls, labels: list[Label | None], codes: np.ndarray) -> "VisitKeys":
        keys = np.array([label.key if label else np.nan for label in labels])
        screening = np.array([bool(label and label.is_screening) for label in labels])
        return cls(keys[codes], screening[codes], all(label.is_time for label in labels if label))


def stated_label(text: str, codes: dict[str, str]) -> Label | None:
    """`codes` gives visits their times: in years, or as a label such as m12."""
    stated = {fold_text(code): meaning for code, meaning in codes.items()}.get(fold_text(text))
    if stated is None:
        return read_label(text)
    label = read_label(stated)
    return label and Label(label.key, is_screening=label.is_screening)


def visit_keys(cells: Cells, codes: dict[str, str], has_clock: bool) -> VisitKeys | None:
    """`None` if the labels are not understood but a clock can place the rows."""
    labels = [
        stated_label(text, codes) if count else None
        for text, count in zip(cells.labels, cells.counts, strict=True)
    ]
    unscheduled = [
        bool(re.fullmatch(facts("keys")["unscheduled"], fold_name(t))) for t in cells.labels
    ]
    unknown = np.array([label is None for label in labels]) & cells.filled & (cells.counts > 0)
    if not (unknown := unknown & ~np.array(unscheduled)).any():
        return VisitKeys.of(labels, cells.codes)
    if has_clock:
        return None
    example = ", ".join(f'"{text[:40]}" = "?"' for text in cells.labels[unknown][:3])
    raise cells.fault(
        unknown,
        "is not a visit that can be placed in time. Under [columns] give each visit's years from "
        f'baseline: visit = {{ column = "{cells.header}", codes = {{ {example} }} }}, with a '
        "number for each ?.",
    )


def elapsed_years(cells: Cells, unit: str | None) -> tuple[Floats, str | None]:
    """Times in years; or in an unknown unit, with the reason why they cannot be used as times."""
    values = as_found(cells, "time")
    if values.kind != "number":
        raise cells.fault(
            cells.numbers.unreadable, "is not a time. Give numbers, dates or visit codes."
        )
    if unit and years_in(unit) is None:
        raise CohortError(f"[columns] time: {unit!r} is not years, months, weeks or days.")
    if factor := years_in(unit or unit_in(cells.header) or ""):
        return values.data * factor, None
    seen = np.unique(values.data[values.known])
    is_whole = seen.size > 1 and not (seen % 1).any()
    if is_whole and seen[0] == 1 and (np.diff(seen) == 1).all():
        problem = "these times may be the numbers of the visits"
    elif seen.size > 1 and (
        np.ptp(seen) > LONGEST_FOLLOW_UP
        or (is_whole and np.ptp(seen) >= 6 and (np.diff(seen) > 2).all())
    ):
        problem = "these times do not look like years"
    else:
        return values.data, None
    return values.data, (
        f"{cells.table}, column {cells.header!r}: {problem}. Under [columns] set time = "
        f'{{ column = "{cells.header}", unit = "?" }}, with years, months, weeks or days for the '
        '?; or give each visit its years: time = { column = "...", codes = { 1 = "?" } }.'
    )
