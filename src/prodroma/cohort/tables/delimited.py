"""Delimited text, read in blocks so that memory follows the columns kept, not the file."""

import codecs
import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv

from prodroma.arrays import Ints
from prodroma.cohort.tables import limits
from prodroma.cohort.tables.heading import ROWS_SEARCHED, find_header, read_heading
from prodroma.cohort.tables.stored import Stored
from prodroma.cohort.tables.table import EmptyTableError, Table
from prodroma.errors import CohortError
from prodroma.number_parsing import decimal_mark

# Each row with the line on which it ends.
Lines = list[tuple[int, list[str]]]

SAMPLE_BYTES = 4 << 20
SAMPLE_STEP = 64 << 10
SAMPLE_LINES = 5 * ROWS_SEARCHED
SMALL_BYTES = 16 << 20
BLOCK_A_COLUMN = 2 << 10
MOST_SLABS_AT_ONCE = 8
ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]
_QUOTED_OR_GAP = re.compile(r'("[^"]*")|^ +| +(?=\r?$)|( +)', re.MULTILINE)


def _unlikeliness(reading: charset_normalizer.CharsetMatch) -> tuple[bool, float, int]:
    """A table has too few words to tell a language by, so the commoner encoding wins a near tie."""
    rank = min(map(ENCODINGS.index, reading.could_be_from_charset))
    return rank > 0, round(reading.chaos, 1), rank


def _encoding(stored: Stored, sample: bytes) -> str:
    if stored.encoding:
        return codecs.lookup(stored.encoding).name
    whole_lines = sample if len(sample) == stored.size else sample[: sample.rfind(b"\n")]
    readings = charset_normalizer.from_bytes(whole_lines, cp_isolation=ENCODINGS, threshold=1)
    if (guess := min(readings, key=_unlikeliness, default=None)) is None:
        raise CohortError(f"{stored.name} is not a text table. Save it as CSV or Excel.")
    return codecs.lookup(guess.encoding).name


def _single_spaced(text: str) -> str:
    """Columns that were lined up with spaces, with one between them."""
    return _QUOTED_OR_GAP.sub(lambda match: match[1] or (" " if match[2] else ""), text)


@dataclass
class _Stream:
    stored: Stored
    separator: str
    lines_above: int
    width: int
    notes: list[str]

    @property
    def name(self) -> str:
        return self.stored.name

    @cached_property
    def encoding(self) -> str:
        """Worked out only for a file that is used: a study's download has hundreds."""
        return _encoding(self.stored, self.stored.read(SAMPLE_BYTES))

    def __call__(self, positions: list[int]) -> tuple[Ints, list[pa.ChunkedArray]]:
        can_be_cut = self.separator != " " and not self.encoding.startswith(("utf-16", "utf-32"))
        # A slab cannot number an odd row, so a file that has one is read again in one pass.
        with suppress(pa.ArrowInvalid, UnicodeError):
            if self.stored.size > SMALL_BYTES and can_be_cut:
                read = pa.concat_tables(self._slabs(positions))
                return self.lines_above + 1 + np.arange(read.num_rows), read.columns
        return self._line_by_line(positions)

    def _slabs(self, positions: list[int]) -> Iterator[pa.Table]:
        """Given the whole file, the library would read far ahead of its parsing."""
        at_once, above = min(pa.cpu_count(), MOST_SLABS_AT_ONCE), self.lines_above
        parsing: deque[Future[pa.Table]] = deque()
        with self.stored.open() as file, ThreadPoolExecutor(at_once) as pool:
            while slab := file.read(SMALL_BYTES) + file.readline():
                options = self._options(positions, above, None)
                parsing.append(pool.submit(pyarrow.csv.read_csv, pa.BufferReader(slab), *options))
                above = 0
                if len(parsing) > at_once:
                    yield parsing.popleft().result()
            yield from (each.result() for each in parsing)

    def _whole(self, options: tuple[Any, Any, Any]) -> pa.Table:
        if self.separator == " ":
            limits.refuse_over(self.name, self.stored.size, limits.MOST_SPACED_BYTES, "bytes")
            text = _single_spaced(self.stored.read().decode(self.encoding))
            return pyarrow.csv.read_csv(pa.BufferReader(text.encode(self.encoding)), *options)
        if self.stored.member:
            return pyarrow.csv.read_csv(pa.BufferReader(self.stored.read()), *options)
        return pyarrow.csv.read_csv(self.stored.path, *options)

    def _options(self, positions: list[int], above: int, on_odd_row: Any) -> tuple[Any, Any, Any]:
        names, is_careful = [str(position) for position in range(self.width)], bool(on_odd_row)
        kept = [names[position] for position in positions]
        return (
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=above,
                encoding=self.encoding,
                use_threads=False,
                # Each block costs something for each column, so it holds many rows.
                block_size=min(max(1 << 20, BLOCK_A_COLUMN * len(kept)), SMALL_BYTES),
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
            read = self._whole(self._options(positions, self.lines_above, on_odd_row))
        except (pa.ArrowInvalid, UnicodeError) as error:
            if isinstance(error, UnicodeError) or (not ragged and "UTF8" in str(error)):
                raise self.stored.wrong_encoding() from None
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


def _split(text: str, separator: str, most: int = SAMPLE_LINES) -> Lines:
    lines = io.StringIO(_single_spaced(text) if separator == " " else text, newline="")
    reader = csv.reader(lines, delimiter=separator)
    rows = []
    with suppress(csv.Error):
        for row in islice(reader, most):
            rows.append((reader.line_num, list(map(str.strip, row))))
    return [(line, row) for line, row in rows if any(row)]


def _usual_width(rows: Lines) -> int:
    widths = Counter(len(row) for _, row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _has_row_names(header: list[str], below: Lines) -> bool:
    """R's write.table leaves the first column without a header."""
    return (
        {len(row) for _, row in below} == {len(header) + 1}
        and all(row[-1] for _, row in below)
        and len({row[0] for _, row in below}) == len(below) > 1
    )


def _separator(text: str) -> str:
    """The right one cuts the header as it does the rows, and never inside quotes."""
    widths: dict[str, int] = {}
    # Commas come late, since numbers hold them; and spaces last, since words do.
    for separator in ";\t|, ":
        is_needed = separator in text and (separator != " " or max(widths.values(), default=0) < 2)
        if not (is_needed and (rows := _split(text, separator, 2 * ROWS_SEARCHED))):
            continue
        at = find_header([row for _, row in rows])
        header, usual = rows[at][1], _usual_width(rows)
        fits = len(header) == usual or (separator != "," and _has_row_names(header, rows[at + 1 :]))
        if fits and len(header) > 1 and not any(',"' in cell for cell in header):
            return separator
        widths[separator] = 0 if separator == " " and usual < 2 else min(len(header), usual)
    return max(widths, key=widths.__getitem__) if any(widths.values()) else ";"


def _first_lines(stored: Stored) -> str:
    sample = b""
    with stored.open() as file:
        while len(sample) < SAMPLE_BYTES and sample.count(b"\n") < SAMPLE_LINES:
            if not (more := file.read(max(SAMPLE_STEP, len(sample)))):
                break
            sample += more
    try:
        text = codecs.getincrementaldecoder(_encoding(stored, sample))().decode(sample)
    except UnicodeError:
        raise stored.wrong_encoding() from None
    lines = text.removeprefix("\ufeff").split("\n", SAMPLE_LINES)
    is_cut = len(lines) > SAMPLE_LINES or (len(sample) < stored.size and len(lines) > 1)
    return "\n".join(lines[:-1] if is_cut else lines)


def _decimal_mark(text: str, separator: str, above: int) -> str | None:
    return decimal_mark(set().union(*(row for _, row in _split(text, separator)[above:])))


def read_delimited(stored: Stored) -> list[Table]:
    text, name = _first_lines(stored), stored.name
    separator = _separator(text)
    if not (rows := _split(text, separator)):
        raise EmptyTableError(f"{name} is empty. It needs a row of column names, then the people.")
    heading = read_heading([row for _, row in rows])
    headers, below = heading.headers, rows[heading.end :]
    if not below:
        raise EmptyTableError(
            f"{name} has column names but no rows. Export it again with the people."
        )
    # With commas, an unquoted decimal comma looks the same, unless the names are in quotes.
    if _has_row_names(headers, below) and (separator != "," or text.count('\n"') >= len(below)):
        headers = ["" if all(row[0].isdigit() for _, row in below) else "row name", *headers]
    elif not any(cell for _, row in below for cell in row[len(headers) :]):
        headers = headers + [""] * (_usual_width(below) - len(headers))

    notes: list[str] = []
    return [
        Table(
            name,
            headers,
            _Stream(stored, separator, rows[heading.end - 1][0], len(headers), notes),
            partial(_decimal_mark, text, separator, heading.end),
            small=stored.size <= SMALL_BYTES,
            units=heading.units,
            descriptions=heading.descriptions,
            separator=separator,
            stubs=[row[0] for _, row in rows],
            notes=notes,
        )
    ]
