"""CSV and TSV files, read in blocks so that memory follows the columns kept, not the file."""

import csv
import io
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv

from prodroma.arrays import Ints
from prodroma.cohort.tables.cells import decimal_mark
from prodroma.cohort.tables.table import ROWS_SEARCHED, Table, find_header
from prodroma.errors import CohortError

SAMPLE_BYTES = 4 << 20
SMALL_BYTES = 16 << 20
MOST_SLABS_AT_ONCE = 8
ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]


@dataclass
class _Stream:
    path: Path
    name: str
    encoding: str
    separator: str
    lines_above: int
    width: int
    notes: list[str]

    def __call__(self, positions: list[int]) -> tuple[Ints, list[pa.ChunkedArray]]:
        # A slab cannot number an odd row, so a file that has one is read again in one pass.
        with suppress(pa.ArrowInvalid, UnicodeError):
            if self.path.stat().st_size > SMALL_BYTES and self.encoding != "utf_16":
                read = pa.concat_tables(self._slabs(positions))
                return self.lines_above + 1 + np.arange(read.num_rows), read.columns
        return self._line_by_line(positions)

    def _slabs(self, positions: list[int]) -> list[pa.Table]:
        """Given the whole file, the library would read far ahead of its parsing."""
        edges, size = [0], self.path.stat().st_size
        with self.path.open("rb") as file:
            while edges[-1] < size:
                file.seek(edges[-1] + SMALL_BYTES)
                file.readline()
                edges.append(min(file.tell(), size))

        def parse(start: int, end: int) -> pa.Table:
            with pa.OSFile(str(self.path)) as file:
                file.seek(start)
                lines = pa.BufferReader(file.read_buffer(end - start))
            above = 0 if start else self.lines_above
            return pyarrow.csv.read_csv(lines, *self._options(positions, above, None))

        with ThreadPoolExecutor(min(pa.cpu_count(), MOST_SLABS_AT_ONCE)) as pool:
            return list(pool.map(parse, edges, edges[1:]))

    def _options(self, positions: list[int], above: int, on_odd_row: Any) -> tuple[Any, Any, Any]:
        names, is_careful = [str(position) for position in range(self.width)], bool(on_odd_row)
        kept = [names[position] for position in positions]
        return (
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=above,
                encoding=self.encoding,
                use_threads=False,
                block_size=1 << 20,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=is_careful,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=kept,
                column_types=dict.fromkeys(kept, pa.dictionary(pa.int32(), pa.string())),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _line_by_line(self, positions: list[int]) -> tuple[Ints, list[pa.ChunkedArray]]:
        skipped: list[int] = []
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_odd_row(row: pyarrow.csv.InvalidRow) -> str:
            if row.actual_columns > 1 and row.text.strip(f' "{self.separator}'):
                ragged.append(row)
                return "error"
            skipped.append(row.number)
            return "skip"

        try:
            read = pyarrow.csv.read_csv(
                self.path, *self._options(positions, self.lines_above, on_odd_row)
            )
        except (pa.ArrowInvalid, UnicodeError) as error:
            if not ragged:
                raise CohortError(
                    f"{self.name} cannot be read ({error}). Save it as CSV UTF-8."
                ) from None
            raise CohortError(
                f"{self.name}, row {ragged[0].number}: it has {ragged[0].actual_columns} fields, "
                f"but the header has {self.width}. Add or remove a separator "
                f"({self.separator!r}), or put quotes around a cell that holds one."
            ) from None
        if skipped:
            self.notes[:] = [
                f"{self.name}: {len(skipped)} line(s) that are not rows of the table were skipped."
            ]
        rows = self.lines_above + 1 + np.arange(read.num_rows + len(skipped))
        return np.setdiff1d(rows, skipped, assume_unique=True)[: read.num_rows], read.columns


def _split(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with the line on which it ends."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    rows = []
    with suppress(csv.Error):
        for row in islice(reader, 5 * ROWS_SEARCHED):
            rows.append((reader.line_num, [cell.strip() for cell in row]))
    return [(line, row) for line, row in rows if any(row)]


def _header(rows: list[tuple[int, list[str]]]) -> list[str]:
    return rows[find_header([row for _, row in rows[:ROWS_SEARCHED]])][1] if rows else []


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(row) for _, row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _unlikeliness(reading: charset_normalizer.CharsetMatch) -> tuple[bool, float, int]:
    """A table has too few words to tell a language by, so the commoner encoding wins a near tie."""
    rank = min(map(ENCODINGS.index, reading.could_be_from_charset))
    return rank > 0, round(reading.chaos, 1), rank


def read_delimited(path: Path, name: str) -> list[Table]:
    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
    if len(sample) == SAMPLE_BYTES:
        sample = sample[: sample.rfind(b"\n")]
    readings = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=1)
    guess = min(readings, key=_unlikeliness, default=None)
    if guess is None:
        raise CohortError(f"{name} is not a text table. Save it as CSV or Excel.")
    text = str(guess)
    splits = {separator: _split(text, separator) for separator in ";\t|,"}
    # The right separator cuts the header as it does the rows, and never inside quotes.
    # Commas come last: numbers hold them.
    widths = {each: (len(_header(rows)), _usual_width(rows)) for each, rows in splits.items()}
    fitting = (
        each
        for each, (header, usual) in widths.items()
        if header == usual > 1 and not any(',"' in cell for cell in _header(splits[each]))
    )
    separator = next(fitting, max(widths, key=lambda each: min(widths[each])))
    if not (rows := splits[separator]):
        raise CohortError(f"{name} is empty. It needs a row of column names, then the people.")
    at = find_header([row for _, row in rows[:ROWS_SEARCHED]])
    (line, headers), below = rows[at], rows[at + 1 :]
    if not below:
        raise CohortError(f"{name} has column names but no rows. Export it again with the people.")
    if not any(cell for _, row in below for cell in row[len(headers) :]):
        headers = headers + [""] * (_usual_width(below) - len(headers))

    decimal = decimal_mark(cell for _, row in below for cell in row)
    notes: list[str] = []
    encoding = "utf8" if guess.encoding == "utf_8" else guess.encoding
    stream = _Stream(path, name, encoding, separator, line, len(headers), notes)
    small = path.stat().st_size <= SMALL_BYTES
    return [Table(name, headers, stream, decimal, small, notes=notes)]
