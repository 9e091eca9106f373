"""A field is one way of reading some rows of a table, put off until it is needed."""

from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property

import numpy as np
import pyarrow as pa

from prodroma.arrays import Flags, Ints
from prodroma.cohort.decoding import Doubt, as_found, as_variable, recode
from prodroma.cohort.dictionary import Variable
from prodroma.cohort.specs import ColumnSpec
from prodroma.cohort.tables.cells import Cells
from prodroma.cohort.tables.table import Table
from prodroma.errors import CohortError
from prodroma.expressions.evaluate import evaluate
from prodroma.expressions.syntax import parse
from prodroma.expressions.values import Values, Visits, fold_text


def find_column(table: Table, spec: ColumnSpec) -> str | None:
    for name in spec.column:
        starred = (h for h in table.headers if "*" in name and fnmatch(h.upper(), name))
        if header := next(starred, None) or table.find(name):
            return header
    return None


def headers_for(table: Table, spec: ColumnSpec) -> list[str] | None:
    """The headers that a spec reads, its own first; `None` if the table lacks one."""
    if spec.formula:
        found = [table.find(name.strip("`")) for name in parse(spec.formula).names]
    else:
        found = [find_column(table, spec)]
    found += map(table.find, spec.where)
    return None if None in found else [header for header in found if header]


def is_among(cells: Cells, codes: tuple[str, ...]) -> Flags:
    return (
        cells.labels.str.lower().isin([fold_text(code) for code in codes]).to_numpy()[cells.codes]
    )


@dataclass(frozen=True)
class Rows:
    """The rows of a table that are kept. As a scope, it lets a formula combine raw columns."""

    table: Table
    kept: Ints | None
    # The study's codes for missing, where a spec names none.
    missing: tuple[str, ...] = ()

    def raw(self, header: str) -> Cells:
        cells = self.table.cells(header)
        return cells if self.kept is None else cells.keep(self.kept)

    def cells(self, header: str, spec: ColumnSpec, guessed: bool = False) -> Cells:
        """With its codes put into words. A `guessed` column may have real negative values."""
        cells, missing = self.raw(header), self.missing if spec.missing is None else spec.missing
        if guessed and missing and spec.missing is None:
            negative = (cells.numbers.values < 0) & ~cells.labels.isin(missing).to_numpy()
            missing = () if negative.any() else missing
        return recode(cells, spec.codes, missing)

    def size(self, by_visit: bool = False) -> int:
        return (
            next(iter(self.table.loaded.values())).rows.size
            if self.kept is None
            else self.kept.size
        )

    def lookup(self, name: str, by_visit: bool) -> Values:
        header = self.table.find(name.strip("`")) or name
        return as_found(self.cells(header, ColumnSpec()), header)

    def follow_up(self) -> Visits:
        raise CohortError("A formula under [columns] reads one row. Put change() under [derived].")


@dataclass(frozen=True, eq=False)
class Field:
    """`headers` are those it reads. Without a `variable`, cells are taken as they look."""

    rows: Rows
    headers: list[str]
    spec: ColumnSpec
    variable: Variable | None = None
    # Matched by its header alone, not by a user or a study's dictionary.
    guessed: bool = False

    @property
    def title(self) -> str:
        if self.spec.formula:
            return f"computed from {', '.join(self.headers)}"
        cells = self.rows.table.loaded.get(self.headers[0])
        return cells.header if cells else self.headers[0]

    @cached_property
    def cells(self) -> Cells:
        if self.spec.formula:
            scope = (
                self.rows
                if self.spec.missing is None
                else replace(self.rows, missing=self.spec.missing)
            )
            data = pa.chunked_array(
                [pa.array(evaluate(self.spec.formula, scope).data, from_pandas=True)]
            )
            cells = Cells.of(
                self.rows.table.name, self.title, self.rows.raw(self.headers[0]).rows, data
            )
        else:
            cells = self.rows.cells(self.headers[0], self._labelled(), self.guessed)
        for header, codes in self.spec.where.items():
            chosen = is_among(self.rows.raw(self.rows.table.find(header) or header), codes)
            cells = replace(cells, codes=np.where(chosen, cells.codes, len(cells.distinct) - 1))
        return cells

    def _labelled(self) -> ColumnSpec:
        """The file's own value labels stand for codes, unless they leave a number a number."""
        labels = self.rows.table.value_labels.get(self.headers[0])
        if not labels or self.spec.codes or (self.variable and self.variable.kind == "number"):
            return self.spec
        raw = self.rows.raw(self.headers[0])
        if not raw.labels[raw.filled].isin(labels).all():
            return self.spec
        return self.spec.model_copy(update={"codes": labels})

    @cached_property
    def _outcome(self) -> Values | CohortError:
        try:
            if self.variable is None:
                return as_found(self.cells, self.headers[0])
            if self.variable.kind == "date" and self.spec.formula:
                return Values(self.cells.numbers.values[self.cells.codes])
            return as_variable(self.cells, self.variable, self.spec)
        except CohortError as error:
            return (
                CohortError(str(error)) if isinstance(error, Doubt) and not self.guessed else error
            )

    @property
    def doubt(self) -> Doubt | None:
        is_open = self.guessed and self.variable and self.variable.kind != "date"
        return self._outcome if is_open and isinstance(self._outcome, Doubt) else None

    def read(self) -> Values:
        if isinstance(self._outcome, CohortError):
            raise self._outcome
        return self._outcome
