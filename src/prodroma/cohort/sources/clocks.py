"""Which column of a user's table tells the time, where several could.

Dates and days beat a visit's number, a calendar year and an age in whole years. Each is checked
against the others, within each person.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from prodroma.arrays import Floats, Ints
from prodroma.cohort.dictionary import facts, variables, words_of
from prodroma.cohort.sources.fields import Field, Rows
from prodroma.cohort.sources.layouts import ClockKind
from prodroma.cohort.sources.matching import Matches
from prodroma.cohort.sources.timing import elapsed_years, unit_in, years_in
from prodroma.cohort.specs import ColumnSpec
from prodroma.cohort.tables.dates import looks_like_dates
from prodroma.errors import CohortError

# The times in years; and, if their unit is unknown, why they only give an order.
Clock = Callable[[], tuple[Floats, str | None]]

MOST_COLUMNS_SEARCHED = 100
CALENDAR = (1900, 2100)
_UNITS = ("years", "months", "weeks", "days")


@dataclass
class Clocks:
    """Each clock with its header."""

    found: dict[ClockKind, tuple[str, Clock]] = field(default_factory=dict)
    # A column that lost to a better clock, but still numbers the visits.
    index: str | None = None
    # Why nothing is followed over time until the user has chosen.
    doubt: str | None = None


def field_clock(source: Field) -> tuple[Floats, str | None]:
    values = source.read()
    is_age = source.variable is variables()["age"]
    if is_age and source.cells.counts[source.cells.matches(r"[<>≥+]|\d\s*[-–]")].any():
        return values.data, (
            f"{source.cells.table}, column {source.title!r}: some ages are given as a limit or a "
            "band, so they do not time the visits. Name a column of dates or times with --time."
        )
    return values.data, None


def _is_whole(values: Floats) -> bool:
    return not np.nansum(values % 1)


def _years(source: Field | None) -> Floats | None:
    try:
        return source.read().data if source else None
    except CohortError:
        return None


@dataclass
class _Search:
    rows: Rows
    person: Ints
    taken: set[str]

    @cached_property
    def repeats(self) -> bool:
        return bool(np.bincount(self.person).max() > 1)

    def steps(self, *series: Floats) -> list[Floats]:
        """Each one's change from a person's first row that has them all, at their other rows."""
        rows = np.flatnonzero(~np.isnan(series).any(axis=0))
        _, first, own = np.unique(self.person[rows], return_index=True, return_inverse=True)
        is_later = np.arange(rows.size) != first[own]
        return [(each[rows] - each[rows[first[own]]])[is_later] for each in series]

    def varies(self, values: Floats | None) -> bool:
        """Within most people's rows."""
        steps = np.empty(0) if values is None else self.steps(values)[0]
        return bool(steps.size) and bool(np.mean(steps != 0) > 0.5)

    def agrees(self, years: Floats, reference: Floats) -> bool:
        ours, theirs = self.steps(years, reference)
        if not np.abs(theirs).sum():
            return False
        rounding = 1.0 if _is_whole(reference) else 0.3
        is_near = np.abs(ours - theirs) <= np.maximum(rounding, 0.25 * np.abs(theirs))
        rate = np.abs(ours).sum() / np.abs(theirs).sum()
        return bool(is_near.mean() >= 0.9 and 0.8 < rate < 1.25)

    def numbers(self, header: str) -> Floats | None:
        cells = self.rows.raw(header)
        numbers = cells.numbers
        return None if cells.counts[numbers.unreadable].any() else numbers.values[cells.codes]

    def numbers_visits(self, header: str) -> bool:
        values = self.numbers(header)
        if values is None or not (_is_whole(values) and 0 <= np.nanmin(values) < CALENDAR[0]):
            return False
        return not pd.DataFrame({"person": self.person, "at": values}).dropna().duplicated().any()

    def others(self, is_likely: Callable[[str], object]) -> list[str]:
        """Unrecognised columns; of a large file, only those whose header is likely."""
        table = self.rows.table
        free = [h for h in table.headers if h and h not in self.taken and h not in table.faults]
        likely = [header for header in free if is_likely(header)]
        found = [*likely, *(h for h in free if table.small and h not in likely)]
        found = [h for h in found[:MOST_COLUMNS_SEARCHED] if table.headers.count(h) == 1]
        table.preload(found)
        return found

    def dates(self) -> list[Field]:
        """Columns of dates, under any header, that may be those of the rows themselves."""

        def says(header: str, key: str) -> bool:
            return any(re.fullmatch(facts("keys")[key], word) for word in words_of(header))

        found = []
        for header in self.others(partial(says, key="date_words")):
            cells = self.rows.raw(header)
            if says(header, "other_dates") or not looks_like_dates(cells):
                continue
            if not self.repeats or self.varies(
                np.where(cells.filled[cells.codes], cells.codes, np.nan)
            ):
                found.append(Field(self.rows, [header], ColumnSpec(), variables()["date"]))
        return found

    def elapsed(self, age: Floats | None) -> tuple[str, str | None] | None:
        """An unrecognised column of times, with its unit if the header and the ages bear it out."""
        offered = None
        for header in self.others(self.unit):
            unit = self.unit(header)
            if not (unit or age is not None) or not self.varies(values := self.numbers(header)):
                continue
            assert values is not None
            if age is None:
                starts = np.full(self.person.max() + 1, np.inf)
                np.fmin.at(starts, self.person, np.abs(values))
                if np.mean(starts[self.person] <= 1) > 0.8:
                    offered = offered or (header, None)
            elif unit and self.agrees(values * (years_in(unit) or 1), age):
                return header, unit
            elif any(self.agrees(values * (years_in(each) or 1), age) for each in _UNITS[1:]):
                offered = offered or (header, None)
        return offered

    def unit(self, header: str) -> str | None:
        return unit_in(self.rows.table.unit(header) or "") or unit_in(header)


def _offer(table: str, header: str) -> str:
    return (
        f"{table}: column {header!r} may hold the visits' times, and would time them best. If so, "
        f'under [columns] set time = {{ column = "{header}", unit = "?" }}, with days, weeks, '
        "months or years for the ?; or give --time, if its header says which. If not, name the "
        "right column with --time."
    )


def _unit_against(
    search: _Search, header: str, date: Floats | None, age: Floats | None
) -> str | None:
    """The unit in which a column called the time is kept; `None` if a better clock beats it."""
    values, unit = search.numbers(header), search.unit(header)
    reference = age if date is None else date
    assert values is not None and reference is not None
    is_calendar = unit != "days" and bool(
        CALENDAR[0] <= np.nanmin(values) <= np.nanmax(values) <= CALENDAR[1]
    )
    if is_calendar:
        return "years" if date is None and _is_whole(reference) else None
    for each in [unit] if unit else _UNITS:
        if search.agrees(values * (years_in(each) or 1), reference):
            is_coarse = each == "years" and _is_whole(values) and np.nanmin(values) >= 0
            has_dates = date is not None and not (np.isnan(date) & ~np.isnan(values)).any()
            return None if is_coarse and has_dates else each
    # An age may be that at some other event, so it overrules only what may be a count of visits.
    is_count = unit in (None, "years") and _is_whole(values)
    return None if date is not None or is_count else unit or ""


def own_clocks(
    rows: Rows, person: Ints, matches: Matches, keys: dict[str, str], has_timed_labels: bool
) -> Clocks:
    """`keys` has the headers of the id, the visit and the time, as far as they are known."""
    used = {h for sources in matches.variables.values() for s in sources for h in s.headers}
    search = _Search(rows, person, used | set(keys.values()))
    clocks, table, time = Clocks(), rows.table.name, keys.get("time")
    date_source, age_source = (
        next(iter(matches.variables.get(k, [])), None) for k in ("date", "age")
    )
    if time and looks_like_dates(rows.raw(time)):
        date_source, time = (
            date_source or Field(rows, [time], ColumnSpec(), variables()["date"]),
            None,
        )
    values = search.numbers(time) if time else None
    is_fine = has_timed_labels or bool(
        time
        and values is not None
        and (search.unit(time) not in (None, "years") or not _is_whole(values))
    )
    if not date_source and (dated := search.dates()):
        if len(dated) == 1 and (_years(dated[0]) is not None or not search.repeats):
            date_source = dated[0]
        elif not search.repeats:
            raise CohortError(
                f"{table} has several columns of dates: {', '.join(repr(d.title) for d in dated)}. "
                f'Under [columns] set date = "{dated[0].title}", or another, to say when its '
                "values were measured."
            )
        elif not is_fine:
            clocks.doubt = (
                f"{table}: column {dated[0].title!r} may hold the visits' dates. Name the column "
                "that times the visits with --time."
            )
    if date_source:
        matches.variables.setdefault("date", [date_source])
        clocks.found["date"] = date_source.title, partial(field_clock, date_source)
    if age_source and search.repeats:
        clocks.found["age"] = age_source.title, partial(field_clock, age_source)

    date, age = (v if search.varies(v := _years(s)) else None for s in (date_source, age_source))
    unit = search.unit(time) if time else None
    has_times = values is not None and not np.isnan(values).all()
    if time and has_times and not (date is None and age is None):
        unit = _unit_against(search, time, date, age)
        clocks.index = time if unit is None and search.numbers_visits(time) else None
        time = None if unit is None else time
    is_coarse = not (date_source or is_fine) and (age is None or _is_whole(age) or bool(time))
    if search.repeats and is_coarse and (better := search.elapsed(age)):
        if better[1]:
            time, unit = better
        else:
            clocks.doubt = _offer(table, better[0])
    if time and not unit and values is not None and _is_whole(values):
        rows.table.notes.append(
            f"{table}: column {time!r} names no unit and nothing confirms one, so it is read as "
            "years. If it is not, state its unit under [columns]."
        )
    if time:
        clocks.found["elapsed"] = time, partial(elapsed_years, rows.raw(time), unit or None)
    # Another clock is better, and ages that stand still or were inferred would misjoin tables.
    is_timed = has_timed_labels or clocks.found.keys() - {"age"}
    is_of_scans, stands_still = rows.table.mri_assay, age is None
    if (is_timed and stands_still) or (is_of_scans and (is_timed or stands_still)):
        clocks.found.pop("age", None)
    return clocks
