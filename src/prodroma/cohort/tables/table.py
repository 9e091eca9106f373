"""A table whose columns are read from its file only when they are asked for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from prodroma.arrays import Ints
from prodroma.cohort.tables.cells import Cells
from prodroma.cohort.tables.limits import MOST_COLUMNS, MOST_ROWS, refuse_over
from prodroma.cohort.tables.units import is_unit, split_unit
from prodroma.errors import CohortError
from prodroma.expressions.values import fold_name, fold_text

# From column positions to the row numbers and those columns.
Loader = Callable[[list[int]], tuple[Ints, list[pa.ChunkedArray]]]


@lru_cache(maxsize=1 << 16)
def _key(header: str) -> str:
    """%p-tau217 is not p-tau217."""
    return fold_name(header.replace("%", "percent"))


def _tidy(header: str) -> str:
    return " ".join(header.strip('\ufeff" ').split())


class EmptyTableError(CohortError):
    """A file has no rows of data."""


@dataclass(eq=False)
class Table:
    name: str
    headers: list[str]
    loader: Loader
    # Asked only of a table that is read: a study's download has hundreds that are not.
    find_decimal: Callable[[], str | None] = lambda: None
    # Small enough to be read whole at the first request.
    small: bool = True
    # It came in a folder, archive or workbook, where not every table need be part of the cohort.
    optional: bool = False
    # The meaning of each code, by header, where the file or a codebook states it.
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    # By header, from a row under it, a label or a codebook.
    units: dict[str, str] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    # The program or MRI library that measured its scans. Those of two are never pooled.
    mri_assay: str | None = None
    # For delimited text, what parts its cells.
    separator: str | None = None
    # The cell that opens each of the first lines, above the header too.
    stubs: list[str] = field(default_factory=list)
    # Why a column cannot be used, if it is asked for.
    faults: dict[str, CohortError] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    loaded: dict[str, Cells] = field(default_factory=dict)

    def __post_init__(self) -> None:
        refuse_over(self.name, len(self.headers), MOST_COLUMNS, "columns")
        self.headers = list(map(_tidy, self.headers))
        self.units = {_tidy(header): unit for header, unit in self.units.items()}
        self.descriptions = {_tidy(header): text for header, text in self.descriptions.items()}
        if not any(self.headers):
            raise CohortError(
                f"{self.name} is empty. It needs a row of column names, then the people."
            )
        self._by_name: dict[str, list[str]] = {}
        self._by_stem: dict[str, list[str]] = {}
        for header in filter(None, self.headers):
            self._by_name.setdefault(_key(header), []).append(header)
            stem, unit = split_unit(header)
            if unit and is_unit(unit):
                self._by_stem.setdefault(_key(stem), []).append(header)

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark of its first rows."""
        return self.find_decimal()

    @property
    def is_open(self) -> bool:
        """Whether asking for its headers costs nothing."""
        return "headers" in vars(self)

    def unit(self, header: str) -> str | None:
        stated = split_unit(header)[1]
        return stated if stated and is_unit(stated) else self.units.get(header)

    def find(self, name: str) -> str | None:
        """The header of that name, whatever its case and punctuation, with or without a unit."""
        alike = self._by_name.get(key := _key(name), [])
        if not alike and len(self._by_stem.get(key, [])) == 1:
            return self._by_stem[key][0]
        if name in alike:
            return name
        same = [header for header in alike if fold_text(header) == fold_text(name)]
        return next(iter(same or alike), None)

    def preload(self, headers: Iterable[str]) -> None:
        """Read these in one pass."""
        needed = {header for header in headers if header not in self.loaded}
        if not needed:
            return
        needed |= set(self.headers) if self.small else set()
        positions = {header: at for at, header in enumerate(self.headers) if header in needed}
        rows, columns = self.loader(list(positions.values()))
        refuse_over(self.name, rows.size, MOST_ROWS, "rows")
        for header in reversed(positions):
            self.loaded[header] = Cells.of(self.name, header, rows, columns.pop(), self.decimal)

    def cells(self, header: str) -> Cells:
        if header in self.faults:
            raise self.faults[header]
        if self._by_name[_key(header)].count(header) > 1:
            raise CohortError(f"{self.name} has two columns named {header!r}. Rename one of them.")
        self.preload([header])
        return self.loaded[header]


class DeferredTable(Table):
    """Of a format whose headers cost as much to read as its cells. It is read on first use."""

    def __init__(self, name: str, read: Callable[[], Table]) -> None:
        self.name, self._read = name, read

    def __getattr__(self, attribute: str) -> Any:
        if self.is_open or attribute.startswith("__"):
            raise AttributeError(attribute)
        vars(self).update(vars(self._read()) | vars(self))
        return getattr(self, attribute)


def from_arrow(name: str, arrow: pa.Table, first_row: int = 2) -> Table:
    rows = np.arange(arrow.num_rows) + first_row
    return Table(name, arrow.column_names, lambda at: (rows, [arrow.column(i) for i in at]))
