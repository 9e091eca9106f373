"""Excel, Parquet, SPSS, Stata and SAS files, and DataFrames."""

import zipfile
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from prodroma.arrays import Ints
from prodroma.cohort.tables import limits
from prodroma.cohort.tables.cells import decimal_mark
from prodroma.cohort.tables.table import ROWS_SEARCHED, Table, find_header, from_arrow
from prodroma.errors import CohortError

# A SAS transport file has no true zero; some writers store this instead.
TRANSPORT_ZERO = 1e-78


def _as_text(cell: Any) -> str | None:
    if cell is None or cell is pd.NA or cell != cell:
        return None
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def read_frame(frame: pd.DataFrame, name: str) -> Table:
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = []
    for _, series in frame.items():
        if pd.api.types.is_float_dtype(series):
            series = series.mask(series.abs() < TRANSPORT_ZERO, 0)
        elif not (pd.api.types.is_integer_dtype(series) or series.dtype == "str"):
            codes, distinct = pd.factorize(series)
            texts = pa.array([*map(_as_text, distinct), None], pa.string())
            series = texts.take(codes % len(texts))
        columns.append(pa.table({"c": series})["c"])
    return from_arrow(
        name, pa.Table.from_arrays(columns, [str(c) for c in frame.columns]), first_row=1
    )


def _sheet_text(cell: Any) -> str:
    """A true 1.234 gains a zero, so that it is not taken for text with a thousands point."""
    text = str(cell)
    return (
        text + "0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
    )


def read_workbook(path: Path, name: str) -> list[Table]:
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.refuse_over(name, unpacked, limits.MOST_WORKBOOK_BYTES, "bytes when unpacked")
    tables = []
    with CalamineWorkbook.from_path(path) as workbook:
        for title in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
            limits.refuse_over(
                name, sheet.height * sheet.width, limits.MOST_WORKBOOK_CELLS, "cells"
            )
            stored = sheet.to_python(skip_empty_area=False)
            rows = [list(map(_sheet_text, row)) for row in stored]
            if not rows or (at := find_header(rows[:ROWS_SEARCHED])) + 1 == len(rows):
                continue
            columns = [pa.array(cells, pa.string()) for cells in zip_longest(*rows[at + 1 :])]
            label = name if len(workbook.sheet_names) == 1 else f"{name}, sheet {title!r}"
            tables.append(from_arrow(label, pa.Table.from_arrays(columns, rows[at]), at + 2))
            typed = (
                cell for row in stored[: 5 * ROWS_SEARCHED] for cell in row if isinstance(cell, str)
            )
            tables[-1].decimal = decimal_mark(typed)
    if not tables:
        raise CohortError(f"{name} is empty. It needs a row of column names, then the people.")
    for table in tables:
        table.optional = len(tables) > 1
    return tables


def read_parquet(path: Path, name: str) -> list[Table]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        headers, n_rows = file.schema_arrow.names, file.metadata.num_rows
    limits.refuse_over(name, n_rows, limits.MOST_ROWS, "rows")

    def load(positions: list[int]) -> tuple[Ints, list[pa.ChunkedArray]]:
        try:
            read = pyarrow.parquet.read_table(path, columns=[headers[at] for at in positions])
            return np.arange(n_rows) + 1, read.columns
        except (OSError, pa.ArrowException) as error:
            raise CohortError(f"{name} is damaged ({error}). Export it again.") from None

    return [Table(name, headers, load, small=False)]


def read_statistical(path: Path, name: str) -> list[Table]:
    import pyreadstat

    suffix = path.suffix.lower()
    kind = {".zsav": "sav", ".xpt": "xport"}.get(suffix, suffix[1:])
    frame, about = getattr(pyreadstat, f"read_{kind}")(str(path))
    table = read_frame(frame, name)
    table.value_labels = {
        header: {str(code).removesuffix(".0"): label for code, label in labels.items()}
        for header, labels in about.variable_value_labels.items()
    }
    return [table]
