"""A table whose columns are read from its file only when they are asked for."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from prodroma.arrays import Ints
from prodroma.cohort.tables.cells import Cells
from prodroma.cohort.tables.limits import MOST_COLUMNS, MOST_ROWS, refuse_over
from prodroma.errors import CohortError
from prodroma.expressions.values import fold_name, fold_text

# From column positions to the row numbers and those columns.
Loader = Callable[[list[int]], tuple[Ints, list[pa.ChunkedArray]]]

ROWS_SEARCHED = 40
_NUMERIC = re.compile(r"[-+<>\d.,:/\s]*(e[-+]?\d+)?", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The first row with nearly as many different words as any: titles and group names have few."""
    words = [len({cell for cell in row if not _NUMERIC.fullmatch(cell)}) for row in rows]
    return next(index for index, count in enumerate(words) if count >= 0.75 * max(words))


@dataclass
class Table:
    name: str
    headers: list[str]
    loader: Loader
    decimal: str | None = None
    # Small enough to be read whole at the first request.
    small: bool = True
    # It came in a folder, archive or workbook, where not every table need be part of the cohort.
    optional: bool = False
    # The meaning of each code, by header, where the file or a codebook states it.
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    loaded: dict[str, Cells] = field(default_factory=dict)

    def __post_init__(self) -> None:
        refuse_over(self.name, len(self.headers), MOST_COLUMNS, "columns")
        self.headers = [" ".join(header.strip('\ufeff" ').split()) for header in self.headers]
        if not any(self.headers):
            raise CohortError(
                f"{self.name} is empty. It needs a row of column names, then the people."
            )
        self._by_name: dict[str, list[str]] = {}
        for header in filter(None, self.headers):
            self._by_name.setdefault(fold_name(header), []).append(header)

    def find(self, name: str) -> str | None:
        """The header of that name, whatever its case and punctuation."""
        alike = self._by_name.get(fold_name(name), [])
        if name in alike:
            return name
        same = [header for header in alike if fold_text(header) == fold_text(name)]
        return next(iter(same or alike), None)

    def preload(self, headers: Iterable[str]) -> None:
        """Read these in one pass."""
        needed = set(headers) - set(self.loaded)
        if not needed:
            return
        needed |= set(self.headers) if self.small else set()
        positions = {header: at for at, header in enumerate(self.headers) if header in needed}
        rows, columns = self.loader(list(positions.values()))
        refuse_over(self.name, rows.size, MOST_ROWS, "rows")
        for header in reversed(positions):
            self.loaded[header] = Cells.of(self.name, header, rows, columns.pop(), self.decimal)

    def cells(self, header: str) -> Cells:
        if self._by_name[fold_name(header)].count(header) > 1:
            raise CohortError(f"{self.name} has two columns named {header!r}. Rename one of them.")
        self.preload([header])
        return self.loaded[header]


def from_arrow(name: str, arrow: pa.Table, first_row: int = 2) -> Table:
    rows = np.arange(arrow.num_rows) + first_row
    return Table(name, arrow.column_names, lambda at: (rows, [arrow.column(i) for i in at]))
