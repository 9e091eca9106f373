"""Which rows of a table of people are about each scan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from prodroma.arrays import Ints
from prodroma.cohort.dictionary import facts, variables, words_of
from prodroma.cohort.tables.cells import Cells
from prodroma.cohort.tables.table import Table
from prodroma.errors import ScanError
from prodroma.mri.step1_read.images import Source
from prodroma.mri.step1_read.names import (
    SUFFIX,
    Words,
    may_be_visit,
    named_person,
    same_id,
    telling_name,
    telling_steps,
    words,
)

SCAN_HEADERS = ("scan", "file", "filename", "image", "path", "case", "scan id", "image id")
SITE_HEADERS = ("site", *variables()["site"].aliases)
_SCAN_WORDS = {"scan", "file", "filename", "image", "path", "mri", "mr", "nifti"}


@dataclass(frozen=True, slots=True)
class Key:
    """The column that names the scans or their people, and the rows that it gives each scan."""

    cells: Cells
    is_of_scans: bool
    rows: dict[str, Ints]


@dataclass(frozen=True, slots=True)
class _Reading:
    """One way to find keys in the scans' names. `rival` is a scan and another key that fits it."""

    keys: dict[str, Words]
    is_sure: bool = True
    rival: tuple[str, Words] | None = None
    # By scan: the numbered folder that stands where others have their key, but is not in the table.
    unknown: dict[str, Words] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(set(self.keys.values()))


def _steps(path: str) -> Words:
    steps = re.split(r"[/\\]", SUFFIX.sub("", path).casefold())
    return tuple(step for step in steps if step not in ("", ".", ".."))


def _leading_key(name: str, known: dict[Words, set[int]]) -> Words | None:
    """The key that is the longest run of words in a name, if there is just one."""
    own = words(name) or _steps(name)
    if (whole := same_id("_".join(own))) in known:
        return whole
    # Later numbers count visits and runs, not people.
    first_number = next((i for i, word in enumerate(own) if re.search(r"\d", word)), len(own))
    for length in range(len(own), 0, -1):
        runs = (own[i : i + length] for i in range(min(first_number, len(own) - length) + 1))
        if keys := {run for run in runs if run in known}:
            return keys.pop() if len(keys) == 1 else None
    return None


def _usual_key(scan: Source, known: dict[Words, set[int]]) -> Words | None:
    if (whole := same_id(telling_name(scan))) in known:
        return whole
    if (person := same_id(named_person(scan)[0])) in known:
        return person
    return _leading_key(telling_name(scan), known) or _leading_key(scan.place.name, known)


def _other_readings(scans: Sequence[Source], known: dict[Words, set[int]]) -> list[_Reading]:
    """By each folder above the scans, and by each word from the end of their names."""
    readings: dict[tuple[str, int], _Reading] = {}
    for scan in scans:
        *folders, name = telling_steps(scan) or [""]
        visit = words(named_person(scan)[1] or "")
        # BIDS says what each of its numbers is.
        later = () if name.startswith("sub-") else words(name)[1:]
        for kind, steps in (("folder", folders), ("word", later)):
            for place, step in enumerate(reversed(steps)):
                key, is_sure = same_id(step), kind == "folder" or not step.isdigit()
                if key in known and key != visit:
                    readings.setdefault((kind, place), _Reading({}, is_sure)).keys[scan.name] = key
                elif kind == "folder" and key != visit and re.search(r"\d", step):
                    readings.setdefault((kind, place), _Reading({})).unknown[scan.name] = key
    return [reading for reading in readings.values() if reading.keys]


def _by_names(scans: Sequence[Source], known: dict[Words, set[int]]) -> _Reading:
    """In 02-001, or in 1/2_MPRAGE, the first number of the name need not be the person's."""
    usual = _Reading({s.name: key for s in scans if (key := _usual_key(s, known))})
    others = _other_readings(scans, known)
    # A name may have taken its folders' to be unique, which would count them twice.
    own_names = len({tuple(telling_steps(scan)[-1:]) for scan in scans})
    for other in sorted(others, key=lambda each: -each.count):
        # In 108/t1_1.nii the 1 may count series, even if the table has no person 108.
        numbered = {n: k for n, k in other.unknown.items() if usual.keys.get(n, ("",))[0].isdigit()}
        theirs = other.keys | numbered
        differing = [name for name, key in theirs.items() if usual.keys.get(name, key) != key]
        if differing and other.count >= min(usual.count, own_names):
            return replace(usual, rival=(differing[0], theirs[differing[0]]))
        if other.is_sure and other.count >= usual.count:
            usual = _Reading(usual.keys | other.keys)
    return usual


def _by_paths(scans: Sequence[Source], paths: dict[Words, set[int]]) -> dict[str, set[int]]:
    """By their longest common ending, since the folders above may have moved."""
    places = {scan.name: _steps(str(scan.place)) for scan in scans}
    found: dict[str, set[int]] = {}
    for length in range(max(map(len, paths), default=0), 1, -1):
        endings: dict[Words, set[int]] = {}
        for path, codes in paths.items():
            has_person = any(words(step) and not may_be_visit(step) for step in path[-length:])
            if len(path) == length or (len(path) > length and has_person and not found):
                endings.setdefault(path[-length:], set()).update(codes)
        for name, place in places.items():
            if place[-length:] in endings:
                found.setdefault(name, endings[place[-length:]])
    return found


def _named(cells: Cells, scans: Sequence[Source]) -> tuple[dict[str, set[int]], str | None]:
    """For each scan that the column names, the tidy codes that do; and any doubt about them."""
    paths: dict[Words, set[int]] = {}
    known: dict[Words, set[int]] = {}
    labels = cells.labels.tolist()
    for row in np.unique(cells.tidy_codes, return_index=True)[1]:
        if steps := _steps(labels[cells.codes[row]]):
            paths.setdefault(steps, set()).add(cells.tidy_codes[row])
            # In p1/m12.nii or p1/T1.nii the last step names nobody.
            is_visit = may_be_visit(steps[-1]) and not steps[-1].isdigit()
            if len(steps) == 1 or (words(steps[-1]) and not is_visit):
                known.setdefault(same_id(steps[-1]), set()).add(cells.tidy_codes[row])
    found = _by_paths(scans, paths)
    reading = _by_names([scan for scan in scans if scan.name not in found], known)
    found |= {name: known[key] for name, key in reading.keys.items()}
    if not reading.rival:
        return found, None
    name, other = reading.rival
    either = " or of ".join("_".join(key) for key in (reading.keys[name], other))
    return found, (
        f"{cells.table}, column {cells.header!r}: {name} could be of {either}. Add a column scan, "
        "with each file's name or path."
    )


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
    first = [h for h in found(table.headers[:1]) if h not in found(SITE_HEADERS)]
    headers = dict.fromkeys([*of_scans, *of_people, *first, *likely])
    named = {header: _named(table.cells(header), scans) for header in headers}

    def score(header: str) -> int:
        return len(set().union(*named[header][0].values())) * (2 if header in of_scans else 1)

    if not score(best := max(named, key=score)):
        raise ScanError(
            f"{table.name} names none of the scans, such as {scans[0].name}. Give it a column "
            "scan with each file's name, or a column id whose values the names begin with."
        )
    cells, (codes, doubt) = table.cells(best), named[best]
    if doubt:
        raise ScanError(doubt)
    return Key(cells, best in of_scans or best in likely, _rows_of(cells, codes))
