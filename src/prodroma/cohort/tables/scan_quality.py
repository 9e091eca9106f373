"""Which rows of a table of grades a study uses, where a person has several scans."""

from contextlib import suppress

import numpy as np
import pandas as pd

from prodroma.arrays import Flags, Floats
from prodroma.cohort.sources.study_cells import blank_rows
from prodroma.cohort.sources.timing import SAME_VISIT
from prodroma.cohort.tables.cells import Cells
from prodroma.cohort.tables.dates import read_years
from prodroma.cohort.tables.table import Table
from prodroma.errors import CohortError

_FIGURES = ("hippocamp", "entorhinal", "left_", "right_", "icv", "brain_volume")


def _texts(table: Table, name: str, size: int) -> pd.Series:
    if not (header := table.find(name)):
        return pd.Series([""] * size)
    cells = table.cells(header)
    return cells.labels.str.lower().take(cells.codes).reset_index(drop=True)


def _years(table: Table, size: int) -> Floats:
    # A bad date is reported when the visits are timed.
    with suppress(CohortError):
        if header := table.find("date"):
            return read_years(table.cells(header))[table.cells(header).codes]
        if header := table.find("years"):
            return table.cells(header).numbers.values[table.cells(header).codes]
    return np.full(size, np.nan)


def _repeats(scans: pd.DataFrame) -> Flags:
    """Those that a sounder scan of the same visit, or an earlier one as sound, stands in for."""
    order = scans.sort_values(["fault", "years"], kind="stable").assign(rank=range(len(scans)))
    pairs = order.reset_index().merge(order, on="id", suffixes=("", "_kept"))
    pairs = pairs[pairs["rank_kept"] < pairs["rank"]]
    gap = (pairs["years"] - pairs["years_kept"]).abs()
    is_alike = pairs["visit"] == pairs["visit_kept"]
    is_one_visit = (is_alike & (pairs["visit"] != "")) | (pairs["series"] == pairs["series_kept"])
    is_redone = is_alike & (pairs["fault"] > pairs["fault_kept"]) & (gap <= SAME_VISIT)
    is_repeat = (is_one_visit & ~(gap > SAME_VISIT)) | is_redone | (gap == 0)
    return scans.index.isin(pairs["index"][is_repeat])


def _faults(cells: Cells) -> Floats:
    """0 for a sound scan, 1 for a doubtful one and 2 for one that failed."""
    faults = cells.labels.str.lower().map({"": 0, "ok": 0, "doubtful": 1, "failed": 2})
    if (is_unknown := faults.isna().to_numpy()).any():
        raise cells.fault(is_unknown, "is no status. Write ok, doubtful or failed.")
    return faults.to_numpy()[cells.codes]


def keep_sound_scans(table: Table) -> None:
    """A doubtful scan beside a sound one is a fault of the scan. Alone, it may be the disease."""
    if not ((header := table.find("scan_status")) and table.find("id")):
        return
    size = table.cells(header).codes.size
    ids, names = _texts(table, "id", size), _texts(table, "scan", size)
    scans = pd.DataFrame(
        {
            "id": ids,
            "visit": _texts(table, "visit", size),
            "series": names.str.replace(r"_run-\d+", "", regex=True).mask(names == ""),
            "years": _years(table, size),
            "fault": _faults(table.cells(header)),
        }
    )
    is_followed = (ids != "") & ids.duplicated(keep=False)
    is_repeat = np.zeros(size, dtype=bool)
    is_repeat[is_followed] = _repeats(scans[is_followed])
    has_sound = scans.groupby("id")["fault"].transform("min") == 0
    is_doubted = ((scans["fault"] == 1) & has_sound).to_numpy() & ~is_repeat
    is_unused = is_doubted | (scans["fault"] == 2).to_numpy()
    table.preload(table.headers)
    for name, cells in table.loaded.items():
        kept = blank_rows(cells, is_unused) if name.lower().startswith(_FIGURES) else cells
        table.loaded[name] = kept.keep(~is_repeat)
    if is_repeat.any():
        table.notes.append(
            f"{table.name}: set aside {is_repeat.sum():,} (a visit's other scans; its first sound "
            "one is used)."
        )
    if is_doubted.any():
        table.notes.append(
            f"{table.name}: set aside the figures of {is_doubted.sum():,} (doubtful scans of "
            "people who have a sound one). To use one, change its scan_status to ok."
        )
