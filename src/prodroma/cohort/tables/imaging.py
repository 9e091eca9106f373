"""Tables that imaging programs write: FreeSurfer's, and Prodroma's own grades."""

import re
from pathlib import PurePosixPath

import pandas as pd

from prodroma.cohort.tables.formats import read_frame
from prodroma.cohort.tables.scan_quality import keep_sound_scans
from prodroma.cohort.tables.scan_sessions import is_follow_up, session_date, session_years
from prodroma.cohort.tables.stored import Stored
from prodroma.cohort.tables.table import Table
from prodroma.errors import CohortError

ASEG = "aseg.stats"
# What asegstats2table calls its column of subjects, before the name of the measure.
_SUBJECTS = "measure:"
_VERSION = "freesurfer_version"
_VENTRICLES = [f"{s}-{v}" for s in ("Left", "Right") for v in ("Lateral-Ventricle", "Inf-Lat-Vent")]
# Each variable is the sum of the first list of columns that a table has.
_SUMS = {
    "hippocampus": [["Left-Hippocampus", "Right-Hippocampus"]],
    "ventricles": [_VENTRICLES],
    "whole_brain": [["BrainSegVolNotVent"]],
    "icv": [["EstimatedTotalIntraCranialVol"], ["eTIV"], ["IntraCranialVol"], ["ICV"]],
}


def _subject_at(path: PurePosixPath) -> str:
    if path.parent.name != "stats":
        return path.name.removesuffix(ASEG).strip("_-.")
    folder = path.parent.parent
    is_nested = folder.name.startswith("ses-") and folder.parent.name.startswith("sub-")
    return f"{folder.parent.name}_{folder.name}" if is_nested else folder.name


def read_aseg(stored: Stored) -> list[Table]:
    """One subject's row, as asegstats2table would write it."""
    text = stored.read().decode(errors="replace")
    columns = re.search(r"(?m)^# ColHeaders +(.*StructName.*)", text)
    if not (columns and "Volume_mm3" in columns[1]):
        raise CohortError(f"{stored.name} is not FreeSurfer's {ASEG}, the only such file read.")
    headers = columns[1].split()
    rows = [line.split() for line in text.splitlines() if line.strip() and line[0] != "#"]
    count = re.search(r"(?m)^# NRows +(\d+)", text)
    if any(len(row) != len(headers) for row in rows) or (count and int(count[1]) != len(rows)):
        raise CohortError(f"{stored.name} is cut short or damaged. Copy it again.")
    # A folder may be renamed after its subject has been processed, and then its name is the truer.
    path = PurePosixPath(stored.member or stored.path.absolute().as_posix())
    named = re.search(r"(?m)^# subjectname +(\S+)", text)
    subject = _subject_at(path)
    # Before version 7 there is only the program's revision: 1.75 in version 5, and 1.121 in 6.
    version = re.search(r"(?m)^# cvs_version +(?:\$Id: \S+ 1\.)?(\d+)", text)
    found = {
        f"{_SUBJECTS}volume": subject or (named[1] if named else path.stem),
        _VERSION: version[1] if version else "",
        **{row[headers.index("StructName")]: row[headers.index("Volume_mm3")] for row in rows},
        **dict(re.findall(r"(?m)^# Measure [^,]+, *([^,]+),.*, *([^,]+), *\S+\s*$", text)),
    }
    return [read_frame(pd.DataFrame([found]), stored.name)]


def _frame(table: Table) -> pd.DataFrame:
    cells = map(table.cells, filter(None, table.headers))
    return pd.DataFrame({c.header: c.texts.to_numpy()[c.codes] for c in cells})


def _refuse_two_streams(cross_sectional: pd.Series, source: str) -> None:
    if len(cross_sectional):
        raise CohortError(
            f"{source} has results of FreeSurfer's longitudinal stream, but none for "
            f"{cross_sectional.iloc[0]!r} ({len(cross_sectional):,} such), and the two streams' "
            "volumes differ. Run it for them too, even with one scan, or give only the subjects "
            "with .long. in their names, or only those without."
        )


def _times(visits: pd.Series) -> pd.DataFrame:
    """The years or dates that all the sessions state, by which other tables may be timed."""
    readers = {"years": session_years, "date": session_date}
    times = {name: visits.fillna("").map(read) for name, read in readers.items()}
    return pd.DataFrame({name: each for name, each in times.items() if each.notna().all()})


def _people(subjects: pd.Series, source: str) -> pd.DataFrame:
    """`TIME.long.BASE` is a visit of the person BASE, and `sub-1_ses-2` one of sub-1."""
    names = subjects.str.rstrip("/").str.replace(r".*/", "", regex=True)
    parts = names.str.extract(r"^(?P<scan>.*?)(?:\.long\.(?P<base>.+))?$")
    bids = parts["scan"].str.extract(r"^(?P<id>sub-[^_]+)_ses-(?P<visit>[^_]+)")
    is_long = parts["base"].notna()
    bases = parts["base"].fillna("").str.replace(r"(?i)[_.-](base|template)$", "", regex=True)
    ends = [s.removeprefix(base).strip("_-") for s, base in zip(parts["scan"], bases, strict=True)]
    found = pd.DataFrame(
        {
            "id": bids["id"].fillna(bases.where(is_long)).fillna(names),
            "visit": bids["visit"].fillna(pd.Series(ends, parts.index).where(is_long)),
        }
    )
    # The first two passes of the longitudinal stream are only steps to the third.
    if is_long.any():
        is_step = names.isin(parts[is_long].stack()) | found["id"].isin(found["id"][is_long])
        _refuse_two_streams(names[~is_long & ~is_step], source)
        found = found[is_long]
    if found["id"].duplicated().any() or found["visit"].dropna().map(is_follow_up).any():
        return found.join(_times(found["visit"]))
    return found[["id"]]


def _subjects_header(table: Table) -> str | None:
    return next((h for h in table.headers if h.casefold().startswith(_SUBJECTS)), None)


def _of_freesurfer(table: Table, subjects: str) -> Table:
    if subjects.casefold() != f"{_SUBJECTS}volume":
        raise CohortError(f"{table.name} holds no volumes. Run asegstats2table with --meas volume.")
    frame = _frame(table)
    if frame[subjects].isin(_SUMS["hippocampus"][0]).any():
        turned = frame.set_index(subjects).T.rename_axis(subjects)
        return _of_freesurfer(read_frame(turned, table.name), subjects)
    people, sums = _people(frame.pop(subjects), table.name), {}
    for name, ways in _SUMS.items():
        if headers := next((way for way in ways if all(map(table.find, way))), None):
            parts = [table.cells(table.find(header) or header) for header in headers]
            if bad := next((cells for cells in parts if cells.numbers.unreadable.any()), None):
                raise bad.fault(bad.numbers.unreadable, "is not a number. Correct the cell.")
            total = pd.Series(sum(cells.numbers.values[cells.codes] for cells in parts))
            # A structure that a subject lacks is written as 0.
            sums[name] = total.where(total > 0)
    frame = frame.drop(columns=[_VERSION, "ICV"], errors="ignore")
    found = read_frame(people.join(pd.DataFrame(sums)).join(frame), table.name)
    found.mri_assay, found.optional = "freesurfer", table.optional
    if left := len(frame) - len(people):
        found.notes.append(f"{table.name}: set aside {left:,} (not of the longitudinal stream).")
    return found


def _stacked(subjects: list[Table]) -> Table:
    frame = pd.concat(map(_frame, subjects), ignore_index=True)
    if len(versions := sorted(set(frame[_VERSION]))) > 1:
        first, other = (subjects[list(frame[_VERSION]).index(v)].name for v in versions[:2])
        raise CohortError(
            f"{first} and {other} come from different versions of FreeSurfer, whose volumes "
            "differ. Give the subjects of one version."
        )
    names = frame[f"{_SUBJECTS}volume"]
    if len(twice := names[names.duplicated()]):
        first, other = (subjects[at].name for at in names.index[names == twice.iloc[0]][:2])
        raise CohortError(
            f"{first} and {other} are both of the subject {twice.iloc[0]!r}. Give one of them, or "
            "name their folders apart, as in sub-1_ses-M00 and sub-1_ses-M12."
        )
    return read_frame(frame, ASEG)


def _library_of(table: Table) -> str | None:
    """The one MRI library that measured a table's scans."""
    if not (header := table.find("mri_library")):
        return "unrecorded_library" if table.find("library_correlation") else None
    cells = table.cells(header)
    names = list(cells.labels[cells.filled & (cells.counts > 0)])
    if len(set(names)) > 1:
        raise cells.fault(
            (cells.labels == names[1]).to_numpy(),
            f"is another MRI library than {names[0]!r}, and their figures are on different "
            "scales. Grade all the scans with one library.",
        )
    return next(iter(names), None)


def with_imaging(tables: list[Table]) -> list[Table]:
    """FreeSurfer's subjects become one table; and each table says what measured its scans."""
    subjects = [table for table in tables if table.is_open and _VERSION in table.headers[1:2]]
    others = [table for table in tables if table not in subjects]
    found = []
    for table in [*others, _stacked(subjects)] if subjects else others:
        if table.is_open and (header := _subjects_header(table)):
            table = _of_freesurfer(table, header)
        elif table.is_open:
            table.mri_assay = _library_of(table)
            if table.mri_assay:
                keep_sound_scans(table)
        found.append(table)
    return found
