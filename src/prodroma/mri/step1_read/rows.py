"""Which rows of a table of people are about each scan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Ints
from prodroma.cohort.dictionary import facts, words_of
from prodroma.cohort.tables.cells import Cells
from prodroma.cohort.tables.table import Table
from prodroma.errors import ScanError
from prodroma.mri.step1_read.images import Source
from prodroma.mri.step1_read.sources import (
    SUFFIX,
    Words,
    named_person,
    same_id,
    telling_name,
    words,
)

SCAN_HEADERS = ("scan", "file", "filename", "image", "path", "case", "scan id", "image id")
_SCAN_WORDS = {"scan", "file", "filename", "image", "path", "mri", "mr", "nifti"}


@dataclass(frozen=True, slots=True)
class Key:
    """The column that names the scans or their people, and the rows that it gives each scan."""

    cells: Cells
    is_of_scans: bool
    rows: dict[str, Ints]


def _steps(path: str) -> Words:
    steps = re.split(r"[/\\]", SUFFIX.sub("", path).casefold())
    return tuple(step for step in steps if step not in ("", ".", ".."))


def _by_name(scan: Source, known: dict[Words, set[int]]) -> Words | None:
    """The key that is the longest run of words in the scan's name, if there is just one."""
    own = words(telling_name(scan)) or _steps(scan.name)
    for key in (same_id("_".join(own)), same_id(named_person(scan)[0])):
        if key in known:
            return key
    # Later numbers count visits and runs, not people.
    first_number = next((i for i, word in enumerate(own) if re.search(r"\d", word)), len(own))
    for length in range(len(own), 0, -1):
        runs = (own[i : i + length] for i in range(min(first_number, len(own) - length) + 1))
        if keys := {run for run in runs if run in known}:
            return keys.pop() if len(keys) == 1 else None
    return None


def _named(cells: Cells, scans: Sequence[Source]) -> dict[str, set[int]]:
    """For each scan that the column names, by its path or its name, the tidy codes that do."""
    by_path: dict[Words, set[int]] = {}
    by_words: dict[Words, set[int]] = {}
    for row in np.unique(cells.tidy_codes, return_index=True)[1]:
        if steps := _steps(cells.labels.iloc[cells.codes[row]]):
            by_path.setdefault(steps, set()).add(cells.tidy_codes[row])
            by_words.setdefault(same_id(steps[-1]), set()).add(cells.tidy_codes[row])
    found = {}
    for scan in scans:
        steps = _steps(str(scan.place))
        if paths := [steps[i:] for i in range(len(steps) - 1) if steps[i:] in by_path]:
            found[scan.name] = by_path[paths[0]]
        elif key := _by_name(scan, by_words):
            found[scan.name] = by_words[key]
    return found


def _rows_of(cells: Cells, named: dict[str, set[int]]) -> dict[str, Ints]:
    rows = {}
    for name, codes in named.items():
        each = [np.flatnonzero(cells.tidy_codes == code) for code in sorted(codes)]
        if len(each) > 1:
            first, second = (cells.labels.iloc[cells.codes[own[0]]] for own in each[:2])
            raise ScanError(
                f"{cells.table}, column {cells.header!r}: {first} and {second} cannot be told "
                "apart in the names of scans. Rename one."
            )
        rows[name] = each[0]
    return rows


def find_key(table: Table, scans: Sequence[Source]) -> Key:
    """The column that tells the most scans apart. One of files counts double, despite a slip."""

    def found(names: Sequence[str]) -> list[str]:
        return list(filter(None, map(table.find, names)))

    others = [h for h in table.headers if h and table.small and table.headers.count(h) == 1]
    files = [h for h in others if table.cells(h).matches(SUFFIX.pattern).any()]
    of_scans, of_people = [*found(SCAN_HEADERS), *files], found(facts("keys")["ids"])
    likely = [h for h in others if _SCAN_WORDS.intersection(words_of(h)) and h not in of_people]
    headers = dict.fromkeys([*of_scans, *of_people, *found(table.headers[:1]), *likely])
    named = {header: _named(table.cells(header), scans) for header in headers}

    def score(header: str) -> int:
        return len(set().union(*named[header].values())) * (2 if header in of_scans else 1)

    if not score(best := max(named, key=score)):
        raise ScanError(
            f"{table.name} names none of the scans, such as {scans[0].name}. Give it a column "
            "scan with each file's name, or a column id whose values the names begin with."
        )
    cells = table.cells(best)
    return Key(cells, best in of_scans or best in likely, _rows_of(cells, named[best]))
