"""When each scan was made, from the row that a table has for it."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from prodroma.arrays import Floats
from prodroma.cohort.baselines import start_date_header
from prodroma.cohort.dictionary import facts, variables
from prodroma.cohort.sources.clocks import CALENDAR
from prodroma.cohort.sources.structure import has_word
from prodroma.cohort.sources.timing import elapsed_years, unit_in
from prodroma.cohort.tables.dates import DAYS_A_YEAR, looks_like_dates, read_years
from prodroma.cohort.tables.discovery import discover
from prodroma.cohort.tables.scan_sessions import session_date, session_years
from prodroma.cohort.tables.table import Table
from prodroma.errors import ScanError
from prodroma.mri.step1_read.images import Source
from prodroma.mri.step1_read.names import Words, named_person, words

SCAN_AGES = ("age at scan", "age at mri", "scan age", "mri age", "age at visit")
_AGES = (*SCAN_AGES, "age", "age years")
_ANY_AGE = variables()["age"].aliases
_VISIT_DATES = ("date", "visit date")
_OF_A_SCAN = re.compile(r"(?i)scan|(?<![a-z])mri?(?![a-z])|^mr(i|date)|acq|imag|^t1|^study.?date")
_EPOCH = date(1970, 1, 1)
Timing = dict[str, Any]


def first_header(table: Table, names: Iterable[str]) -> str | None:
    return next(filter(None, map(table.find, names)), None)


def dated(day: date) -> Timing:
    return {"years": (day - _EPOCH).days / DAYS_A_YEAR, "date": day.isoformat()}


def _holds_dates(table: Table, header: str) -> bool:
    cells = table.cells(header)
    is_named = _OF_A_SCAN.search(header) and re.search(r"(?i)date(?![a-z])|datum", header)
    return bool(is_named and cells.filled.any()) or looks_like_dates(cells)


def _date_header(table: Table) -> str | None:
    """The scan's own date comes before the visit's, and that before any other."""
    named = filter(None, map(table.find, ["date", "acq time", *variables()["date"].aliases]))
    known = [header for header in named if table.cells(header).filled.any()]
    others = [
        header
        for header in table.headers
        if table.small and header and table.headers.count(header) == 1
        if _holds_dates(table, header)
        if not has_word(header, "other_dates") and not has_word(header, "other_tests")
    ]
    of_scans = [header for header in dict.fromkeys(known + others) if _OF_A_SCAN.search(header)]
    headers = of_scans or known[:1] or [h for h in others if has_word(h, "date_words")]
    if len(headers) > 1:
        raise ScanError(
            f"{table.name}: both {headers[0]!r} and {headers[1]!r} could be the dates of the "
            "scans. Name the right one scan_date, and remove the other."
        )
    return next(iter(headers), None)


def has_scan_dates(table: Table) -> bool:
    return bool(_OF_A_SCAN.search(_date_header(table) or ""))


def refuse_unclear_age(table: Table, rows: list[int]) -> None:
    """Of people with one row, whose scan is years from another date that the age may belong to."""
    age, scanned = first_header(table, _AGES) or first_header(table, _ANY_AGE), _date_header(table)
    if not (age and scanned and has_scan_dates(table)) or first_header(table, SCAN_AGES[:-1]):
        return
    for header in filter(None, [start_date_header(table), first_header(table, _VISIT_DATES)]):
        cells = [table.cells(each) for each in (header, scanned)]
        other, own = (read_years(each)[each.codes[rows]] for each in cells)
        if (is_far := np.abs(own - other) > 1).any():
            raise ScanError(
                f"{table.name}, row {cells[0].rows[rows][is_far][0]}: {age!r} could be the age at "
                f"{header!r} or at {scanned!r}, which are over a year apart. Give the age at the "
                "scan in a column age_at_scan, or the date of birth in place of the age."
            )


def _numbers(table: Table, header: str | None) -> Floats | None:
    return table.cells(header).numbers.values[table.cells(header).codes] if header else None


def _is_calendar(table: Table, header: str) -> bool:
    values = table.cells(header).numbers.values
    is_year = (values >= CALENDAR[0]) & (values <= CALENDAR[1])
    return unit_in(header) == "years" and bool(is_year.any())


def _dates(table: Table) -> Floats | None:
    """In years from 1970. A calendar year alone is too coarse to be a date."""
    if header := _date_header(table):
        return read_years(table.cells(header))[table.cells(header).codes]
    if not ((year := table.find("year")) and _is_calendar(table, year) and table.find("month")):
        return None
    parts = {name: _numbers(table, table.find(name)) for name in ("year", "month", "day")}
    frame = pd.DataFrame({name: 15 if each is None else each for name, each in parts.items()})
    days = pd.to_datetime(frame, errors="coerce") - pd.Timestamp(_EPOCH)
    return days.dt.days.to_numpy(float) / DAYS_A_YEAR


def _elapsed(table: Table) -> Floats | None:
    # OASIS-2's days from the first scan.
    if delay := table.find("mr delay"):
        return elapsed_years(table.cells(delay), "days")[0]
    # A bare "time" could be in any unit.
    headers = filter(None, map(table.find, filter(unit_in, facts("keys")["clocks"])))
    if not (header := next((h for h in headers if not _is_calendar(table, h)), None)):
        return None
    cells = table.cells(header)
    if (is_code := cells.matches(r"^-99+(\.0*)?$")).any():
        raise cells.fault(is_code, "looks like a code for a missing time. Leave the cell empty.")
    return elapsed_years(cells, None)[0]


def _size(table: Table) -> int:
    return table.cells(next(filter(None, table.headers))).codes.size


def timings(table: Table) -> list[Timing]:
    """For each row, whichever it has of an age, a date and years from some origin."""
    columns: dict[str, object] = {}
    if (ages := _numbers(table, first_header(table, _AGES))) is not None:
        youngest, oldest = variables()["age"].range or (0, 0)
        columns["age"] = np.where((ages >= youngest) & (ages <= oldest), ages, np.nan)
    if (years := _dates(table)) is not None:
        days = pd.to_datetime((years * DAYS_A_YEAR).round(), unit="D")
        columns |= {"years": years, "date": days.strftime("%Y-%m-%d")}
    elif (years := _elapsed(table)) is not None:
        columns["years"] = years
    rows = pd.DataFrame(columns, index=range(_size(table))).to_dict("records")
    return [{str(name): value for name, value in row.items() if pd.notna(value)} for row in rows]


def ages_dates(table: Table) -> Floats:
    """For each row, in years from 1970: the date at which its age holds, or NaN."""
    if (years := _dates(table)) is None and (header := start_date_header(table)):
        years = read_years(table.cells(header))[table.cells(header).codes]
    return np.full(_size(table), np.nan) if years is None else years


def age_by_dates(scan: Source, first_age: float, dates: Floats) -> Timing:
    """For a scan that is dated by its name, given the dates of its person's rows."""
    day = session_date(named_person(scan)[1])
    if not day or np.isnan(dates).all():
        return {}
    return {"age": round(first_age + dated(day)["years"] - float(np.nanmin(dates)), 2)}


def session_words(label: str | None) -> Words:
    """One form for ses-M00, m0 and bl."""
    name = (label or "").removeprefix("ses-")
    years = session_years(name)
    return words(name) if years is None else (f"{years} years",)


def sessions(table: Table) -> list[Words]:
    """Each row's, if the table has them."""
    if not (header := first_header(table, facts("keys")["visits"])):
        return []
    cells = table.cells(header)
    return list(map(session_words, cells.labels.iloc[cells.codes]))


def bids_timing(scan: Source) -> Timing:
    """From the scans.tsv of its session, and the sessions.tsv of its subject."""
    found: Timing = {}
    session, (subject, visit) = scan.place.parent.parent, named_person(scan)
    stem = f"{subject}_ses-{visit}" if visit else subject
    if (file := session / f"{stem}_scans.tsv").is_file():
        table = discover(file).tables[0]
        if header := table.find("filename"):
            names = table.cells(header).labels.iloc[table.cells(header).codes]
            when = dict(zip(names, timings(table), strict=True))
            found |= when.get(scan.place.relative_to(session).as_posix(), {})
    if (file := session.parent / f"{subject}_sessions.tsv").is_file():
        table = discover(file).tables[0]
        when_seen = dict(zip(sessions(table), timings(table), strict=False))
        found = when_seen.get(session_words(visit), {}) | found
    return found
