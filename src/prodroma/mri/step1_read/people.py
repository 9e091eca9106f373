"""Whose each scan is: from a table of people, a BIDS folder, or else the scan's name."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from prodroma.arrays import Ints
from prodroma.cohort.dictionary import facts
from prodroma.cohort.reading import read_store
from prodroma.cohort.specs import ColumnSpec
from prodroma.cohort.tables.cells import Cells
from prodroma.cohort.tables.discovery import Data, Inputs, discover
from prodroma.cohort.tables.scan_sessions import session_date, session_years
from prodroma.cohort.tables.table import Table
from prodroma.errors import CohortError, ScanError
from prodroma.mri.step1_read.images import Source
from prodroma.mri.step1_read.names import Words, folders_above, named_person, telling_name, words
from prodroma.mri.step1_read.rows import SITE_HEADERS, Key, find_key
from prodroma.mri.step1_read.series import Person, ages_stand_still, complete, scans_by_person
from prodroma.mri.step1_read.sessions import (
    SCAN_AGES,
    Timing,
    age_by_dates,
    ages_dates,
    bids_timing,
    first_header,
    has_scan_dates,
    refuse_unclear_age,
    session_words,
    sessions,
    timings,
)

GROUP_HEADERS = ("group", "research group")
_OFFER_OF_OPTIONS = re.compile(
    r",? or,?( if [^,]*,)? (under \[columns\]|name the right column).*"
    r"|\. If they are different visits.*"
)


class _Stated(NamedTuple):
    """What a table says of a scan's person; and of the scan, if it has a row of its own."""

    of_person: dict[str, Any]
    of_scan: Timing
    # A row that is about this scan alone gives the identifier.
    is_sure: bool


def _first_filled(cells: Cells, rows: Ints) -> str | None:
    return next(filter(None, cells.labels.iloc[cells.codes[rows]]), None)


def _identifier(cells: Cells, rows: Ints) -> str:
    if not (found := _first_filled(cells, rows)):
        raise ScanError(
            f"{cells.table}, column {cells.header!r}, row {cells.rows[rows[0]]}: it is empty, so "
            "it is not known whose the scan is. Fill it in."
        )
    return found


def _facts(inputs: Inputs, key: str, groups: bool) -> dict[str, dict[str, Any]]:
    """Age, sex and group at the first visit, by the key's value in lower case."""
    table, columns = inputs.tables[0], {"id": ColumnSpec(column=(key,))}
    if groups and (group := first_header(table, GROUP_HEADERS)):
        columns["diagnosis"] = ColumnSpec(column=(group,))
    if age := first_header(table, SCAN_AGES):
        columns["age"] = ColumnSpec(column=(age,))
    store = read_store(inputs, columns)
    found: dict[str, dict[str, Any]] = {name.lower(): {} for name in store.timeline.ids}
    fields = {"age": "age", "sex": "sex"} | ({"group": "diagnosis"} if groups else {})
    for field, name in fields.items():
        if store.has(name):
            values = store.variable(name)
            at_baseline = values.data[store.timeline.visits.baseline]
            for own, value in zip(found.values(), at_baseline, strict=True):
                if not np.isnan(value):
                    own[field] = values.levels[int(value)] if values.levels else round(value, 2)
        elif doubt := next((s.doubt for s in store.suspects() if s.variable == name), None):
            raise doubt
    return found


def _own_row(
    scan: Source, key: Key, when: list[Timing], visits: list[Words], is_sole: bool
) -> int | None:
    """The row that stands for this scan, and not for its person. `is_sole` if a lone row would."""
    rows, visit = key.rows[scan.name], named_person(scan)[1]
    day, session, name = session_date(visit), session_words(visit), words(telling_name(scan))
    if len(rows) == 1 and (key.is_of_scans or is_sole):
        return int(rows[0])
    for row in rows:
        # Outside BIDS, a name such as p1_b ends in its visit.
        if visits and visits[row] and visits[row] == (session or name[1:][-len(visits[row]) :]):
            return int(row)
        if day and when[row].get("date") == day.isoformat():
            return int(row)
    return None


def _refuse_unplaced(scan: Source, key: Key, when: list[Timing]) -> None:
    """A scan that could be any of several rows would get the wrong age and time."""
    rows, visit = key.rows[scan.name], named_person(scan)[1]
    if session_years(visit) is not None or session_date(visit) or "years" in bids_timing(scan):
        return
    if other := next((row for row in rows if when[row] != when[rows[0]]), None):
        first, second = key.cells.rows[[rows[0], other]]
        mend = "Keep one row for each scan" if key.is_of_scans else "Add a column scan"
        raise ScanError(
            f"{key.cells.table}, rows {first} and {second}: either could be about {scan.name}, "
            f"and their ages or times differ. {mend}, with the name of its file."
        )


def _own_rows(
    listed: list[Source], key: Key, table: Table, when: list[Timing]
) -> dict[str, int | None]:
    visits, is_log = sessions(table), has_scan_dates(table)
    key = _of_scanned_visits(key, when) if is_log else key
    sharing = Counter(rows[0] for rows in key.rows.values())
    own_rows = {}
    for scan in listed:
        is_only_scan = sharing[key.rows[scan.name][0]] == 1
        visit = named_person(scan)[1]
        is_sole = is_only_scan and (not visit or (is_log and not (visits or session_date(visit))))
        own_rows[scan.name] = _own_row(scan, key, when, visits, is_sole)
        if own_rows[scan.name] is None and (key.is_of_scans or is_log or not is_only_scan):
            _refuse_unplaced(scan, key, when)
    return own_rows


def _of_scanned_visits(key: Key, when: list[Timing]) -> Key:
    """Where a table has the dates of scans, a visit without one had no scan."""
    rows = {
        name: np.array([row for row in own if "date" in when[row]] or own)
        for name, own in key.rows.items()
    }
    return replace(key, rows=rows)


def _refuse_two_sites(key: Key, table: Table) -> None:
    """By an identifier alone, nothing says which site's row is about a scan."""
    if key.is_of_scans or not (header := first_header(table, SITE_HEADERS)):
        return
    sites = table.cells(header)
    for name, rows in key.rows.items():
        named = rows[sites.filled[sites.codes[rows]]]
        if (others := named[sites.tidy_codes[named] != sites.tidy_codes[named[:1]]]).size:
            raise ScanError(
                f"{table.name}, rows {sites.rows[named[0]]} and {sites.rows[others[0]]}: both name "
                f"{name}, at different sites, so they could be one person or two. Give each "
                "person an id of their own, and each file's path in a column scan."
            )


def _read(inputs: Inputs, scans: Sequence[Source], groups: bool) -> dict[str, _Stated]:
    table = inputs.tables[0]
    key = find_key(table, scans)
    if key.is_of_scans and not (is_named := key.cells.filled[key.cells.codes]).all():
        table.preload(table.headers)
        table.loaded = {header: cells.keep(is_named) for header, cells in table.loaded.items()}
        key = find_key(table, scans)
    _refuse_two_sites(key, table)
    when, visits = timings(table), sessions(table)
    listed = [scan for scan in scans if scan.name in key.rows]
    own_rows = _own_rows(listed, key, table, when)
    id_header, visit_header = (first_header(table, facts("keys")[k]) for k in ("ids", "visits"))
    people = table.cells(id_header or key.cells.header).tidy_codes
    alone = np.flatnonzero(~pd.Series(people).duplicated(keep=False))
    used = set(own_rows.values())
    refuse_unclear_age(table, [row for row in alone.tolist() if row in used])
    known = _facts(inputs, key.cells.header, groups)
    dates_of_ages = ages_dates(table)
    found, sharing = {}, Counter(rows[0] for rows in key.rows.values())
    for scan in listed:
        rows, row = key.rows[scan.name], own_rows[scan.name]
        name = _first_filled(key.cells, rows) or ""
        of_person = known.get(name.lower(), {}).copy()
        if not key.is_of_scans:
            of_person["id"] = name
        elif id_header:
            of_person["id"] = _identifier(table.cells(id_header), rows)
        of_scan = {} if row is None else when[row].copy()
        if key.is_of_scans and "age" in of_person:
            of_scan["age"] = of_person["age"]
        elif "age" in of_person and "date" not in of_scan:
            of_scan |= age_by_dates(scan, of_person["age"], dates_of_ages[rows])
        if row is not None and visit_header and visits[row]:
            visit = _first_filled(table.cells(visit_header), np.array([row])) or ""
            of_scan["visit"] = visit.removeprefix("ses-")
        is_sure = bool(key.is_of_scans and id_header) and sharing[rows[0]] == 1
        found[scan.name] = _Stated(of_person, of_scan, is_sure)
    return found


def _participants(source: Source) -> Path | None:
    tables = (folder / "participants.tsv" for folder in source.files[0].absolute().parents[:4])
    return next((t for t in tables if source.name.startswith("sub-") and t.is_file()), None)


def _person(scan: Source, stated: _Stated | None) -> tuple[Person, bool]:
    """With whether the age is that at this scan."""
    of_person, of_scan, _ = stated or ({}, {}, False)
    if "years" not in of_scan:
        of_scan = of_scan | bids_timing(scan)
    person, visit = named_person(scan)
    fields = {"id": person, "visit": visit} | of_person | of_scan
    return Person.model_validate(fields), "age" in of_scan


def _refuse_namesakes(series: list[tuple[Source, Person]]) -> None:
    """Two sites may each number their people from 1."""
    first_of_visit: dict[Words, Source] = {}
    for scan, person in series:
        first = first_of_visit.setdefault(session_words(person.visit), scan)
        if folders_above(first, person.id) != folders_above(scan, person.id):
            raise ScanError(
                f"{first.place} and {scan.place} both name {person.id}, but from different "
                "folders, so they could be one person or two. Give a table of people with each "
                "file's path in a column scan, and its person in a column id."
            )


def identify(
    scans: Sequence[Source], people: Data | None, groups: bool = False
) -> tuple[list[Person], list[str], list[Path]]:
    """Each scan's person; the scans that a given table leaves out; and the tables read."""
    if people is None:
        by_table: dict[Path, list[Source]] = {}
        for scan in scans:
            if table := _participants(scan):
                by_table.setdefault(table, []).append(scan)
        tables = [(discover(table), own) for table, own in by_table.items()]
    else:
        tables = [(discover(people), list(scans))]
    try:
        found = {k: v for inputs, own in tables for k, v in _read(inputs, own, groups).items()}
        read = [_person(scan, found.get(scan.name)) for scan in scans]
    # A cohort's messages also offer a study's options, and there are none here.
    except CohortError as error:
        message = re.sub(r"Under \[columns\].*", "Correct or remove the column.", str(error))
        raise ScanError(_OFFER_OF_OPTIONS.sub(".", message)) from error
    who = [person for person, _ in read]
    are_at_baseline = ages_stand_still([person for person, has_own in read if has_own])
    for own in scans_by_person(who):
        guessed = [i for i in own if not (scans[i].name in found and found[scans[i].name].is_sure)]
        _refuse_namesakes([(scans[i], who[i]) for i in guessed])
        has_own_ages = any(read[i][1] for i in own)
        if has_own_ages:
            for i in own:
                who[i].age = who[i].age if read[i][1] else None
        complete({scans[i].name: who[i] for i in own}, has_own_ages and not are_at_baseline)
    unlisted = [scan.name for _, own in tables for scan in own if scan.name not in found]
    return who, unlisted, [path for inputs, _ in tables for path in inputs.paths]
