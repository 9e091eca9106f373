"""A table as the bytes of a CSV or Excel file."""

import io
import re
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from prodroma.errors import OutputError

ROWS_AT_ONCE = 100_000
MOST_SHEET_ROWS = 1_048_575
_FORMULA = r"^([=+@\t\r]|-[\d.]*[^\d.])"


def to_csv(frame: pd.DataFrame, separator: str = ",", decimal: str = ".") -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    columns = []
    for _, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            columns.append(pa.array(column))
            continue
        text = pa.array(column.astype("str"))
        if pc.any(pc.match_substring_regex(text, _FORMULA)).as_py():
            text = pc.replace_substring_regex(text, _FORMULA, r"'\1", max_replacements=1)
        columns.append(text)
    headers = [re.sub(_FORMULA, r"'\1", str(header)) for header in frame.columns]
    table = pa.Table.from_arrays(columns, headers)

    def written(part: pa.Table, include_header: bool = False) -> bytes:
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=include_header, delimiter=separator)
        pyarrow.csv.write_csv(part, sink, options)
        if decimal == ".":
            return bytes(sink.getvalue())
        # All text is in quotes, so what lies between them is numbers.
        pieces = bytes(sink.getvalue()).split(b'"')
        pieces[::2] = [piece.replace(b".", decimal.encode()) for piece in pieces[::2]]
        return b'"'.join(pieces)

    heading = written(table.slice(0, 0), include_header=True).removesuffix(b"\n")
    slices = [table.slice(at, ROWS_AT_ONCE) for at in range(0, len(table), ROWS_AT_ONCE)]
    with ThreadPoolExecutor() as pool:
        body = list((pool.map if len(slices) > 1 else map)(written, slices))
    if all(re.fullmatch(r"\w+", header) for header in headers):
        heading = separator.join(headers).encode()
    # Excel reads anything but ASCII wrongly without this mark.
    content = b"".join([heading, b"\n", *body])
    return content if content.isascii() else b"\xef\xbb\xbf" + content


def to_xlsx(frame: pd.DataFrame) -> bytes:
    """One sheet. Text stays text, even where it looks like a number, a formula or a link."""
    import xlsxwriter

    if len(frame) > MOST_SHEET_ROWS:
        raise OutputError(
            f"{len(frame):,} rows are more than an Excel sheet holds. Write a .csv file instead."
        )
    with xlsxwriter.Workbook(sink := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet, as_text = workbook.add_worksheet(), workbook.add_format({"num_format": "@"})
        sheet.freeze_panes(1, 0)
        for at, (header, column) in enumerate(frame.reset_index(drop=True).items()):
            sheet.set_column(at, at, max(len(str(header)), 12) + 2)
            sheet.write_string(0, at, str(header), as_text)
            is_number = pd.api.types.is_numeric_dtype(column)
            for row, cell in column.dropna().items():
                if is_number:
                    sheet.write_number(row + 1, at, cell)
                elif cell != "":
                    sheet.write_string(row + 1, at, str(cell), as_text)
    return sink.getvalue()


def to_dated_csv(table: pd.DataFrame) -> bytes:
    dates = {
        name: column.dt.strftime("%Y-%m-%d")
        for name, column in table.select_dtypes("datetime").items()
    }
    return to_csv(table.assign(**dates))
