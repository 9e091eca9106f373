"""A table that is printed rounded and saved in full."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pandas as pd

from prodroma.report.numbers import interval, number
from prodroma.stats.estimate import Estimate

ROWS_AT_ONCE = 100_000
_FORMULA = r"^(?=[=+@\t\r]|-(?![\d.]*$))"


def to_csv(frame: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import pyarrow as pa
    import pyarrow.csv

    columns = []
    for _, column in frame.items():
        if not pd.api.types.is_numeric_dtype(column):
            column = column.astype("str")
            runs = column.str.match(r"[=+@\t\r-]") & ~column.str.fullmatch(r"-[\d.]*")
            column = column.mask(runs, "'" + column)
        columns.append(pa.table({"c": column})["c"])
    headers = [re.sub(_FORMULA, "'", str(header)) for header in frame.columns]
    table = pa.Table.from_arrays(columns, headers)

    def written(part: pa.Table, include_header: bool = False) -> bytes:
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(part, sink, pyarrow.csv.WriteOptions(include_header=include_header))
        return bytes(sink.getvalue())

    heading = written(table.slice(0, 0), include_header=True).removesuffix(b"\n")
    with ThreadPoolExecutor() as pool:
        slices = (table.slice(at, ROWS_AT_ONCE) for at in range(0, len(table), ROWS_AT_ONCE))
        body = list(pool.map(written, slices))
    if all(re.fullmatch(r"\w+", header) for header in headers):
        heading = ",".join(headers).encode()
    # Excel reads anything but ASCII wrongly without this mark.
    content = b"".join([heading, b"\n", *body])
    return content if content.isascii() else b"\xef\xbb\xbf" + content


@dataclass
class Table:
    """`columns` maps each heading to a format: "" for text, None where each row has its own."""

    name: str
    title: str
    columns: dict[str, str | None]
    rows: list[list[Any]]
    caption: str = ""
    # Long tables of detail are saved, but folded away in the page.
    folded: bool = False
    row_styles: list[str] | None = None

    def without_empty_columns(self) -> "Table":
        kept = [
            i
            for i in range(len(self.columns))
            if any(row[i] not in (None, "") for row in self.rows)
        ]
        headings = list(self.columns)
        self.columns = {headings[i]: self.columns[headings[i]] for i in kept}
        self.rows = [[row[i] for i in kept] for row in self.rows]
        return self

    @property
    def printed(self) -> list[list[str]]:
        def show(cell: Any, style: str) -> str:
            if isinstance(cell, Estimate):
                return interval(cell, style)
            return (
                cell
                if isinstance(cell, str)
                else ""
                if cell is None and not style
                else number(cell, style)
            )

        own = self.row_styles or [""] * len(self.rows)
        return [
            [
                show(cell, row_style if style is None else style)
                for cell, style in zip(row, self.columns.values(), strict=True)
            ]
            for row, row_style in zip(self.rows, own, strict=True)
        ]

    def frame(self) -> pd.DataFrame:
        columns: dict[str, list[Any]] = {}
        for heading, cells in zip(self.columns, zip(*self.rows, strict=True), strict=False):
            if any(isinstance(cell, Estimate) for cell in cells):
                for part, suffix in (("estimate", ""), ("low", " low"), ("high", " high")):
                    columns[heading + suffix] = [getattr(cell, part, None) for cell in cells]
            else:
                columns[heading] = list(cells)
        return pd.DataFrame(columns)
