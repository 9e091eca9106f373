"""One column as it stands in the file, and the readings of it as text, numbers or dates.

Each distinct cell is read once, so a long column costs little more than its codes.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from prodroma.arrays import Flags, Floats, Ints
from prodroma.errors import CohortError
from prodroma.number_parsing import NUMBER, UNCLEAR, groupings, sure_decimal

MISSING_WORDS = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "null", ".", "-", "--", "–", "—", "?", "<na>", "nat"),
    *("#n/a", "#nv", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "nd", "n.d.", "n/d"),
    *("missing", "unknown", "unk", "not done", "not available", "not known", "not measured"),
    *("not assessed", "not recorded"),
)
_MISSING = pa.array(MISSING_WORDS)
_MISSING_BESIDE_PLUS = pa.array([word for word in MISSING_WORDS if word != "-"])
# As programs write them.
_USUAL_MISSING = pa.array(["", "NA", "N/A", "NULL", "."])
_EMPTY, _PLUS = pa.scalar(""), pa.scalar("+")
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
# Readings that hold for any of a column's rows.
_OF_DISTINCT = ("_plain", "_texts", "_labels", "texts", "labels", "filled")
_NUMBER_SIGNS = r"^[<>≤≥= +.,'-]*\d[\d .,'eE+-]*$"


class CellError(CohortError):
    """`wrong` marks the distinct cells at fault."""

    def __init__(self, message: str, wrong: Flags | None = None) -> None:
        super().__init__(message)
        self.wrong = wrong


class Numbers(NamedTuple):
    """For each distinct cell. `censored` is 1 for `>1700` and -1 for `<200`."""

    values: Floats
    censored: Floats
    unreadable: Flags


def _plain_numbers(cells: pa.Array) -> Numbers:
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    is_endless = np.isinf(values)
    return Numbers(np.where(is_endless, np.nan, values), np.zeros(values.size), is_endless)


def _series(texts: pa.Array) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(texts, dtype=_TEXT), copy=False)


@dataclass(frozen=True)
class Cells:
    """`codes` index `distinct`, whose last entry stands for an empty cell.

    `rows` count as a spreadsheet does. `decimal` is the mark that the rest of the file uses.
    """

    table: str
    header: str
    rows: Ints
    codes: np.ndarray
    distinct: pa.Array
    decimal: str | None = None

    @classmethod
    def of(
        cls,
        table: str,
        header: str,
        rows: Ints,
        column: pa.ChunkedArray,
        decimal: str | None = None,
    ) -> "Cells":
        if not pa.types.is_dictionary(column.type):
            numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
            column = (column if numeric else column.cast(pa.string())).dictionary_encode()
        encoded = column.unify_dictionaries().combine_chunks()
        distinct = pa.concat_arrays([encoded.dictionary, pa.nulls(1, encoded.dictionary.type)])
        codes = encoded.indices
        codes = codes if codes.type == pa.int32() else codes.cast(pa.int32())
        codes = (codes.fill_null(len(distinct) - 1) if codes.null_count else codes).to_numpy()
        return cls(table, header, rows, codes, distinct, decimal)

    def keep(self, rows: Flags | Ints) -> "Cells":
        kept = replace(self, rows=self.rows[rows], codes=self.codes[rows])
        vars(kept).update({name: read for name, read in vars(self).items() if name in _OF_DISTINCT})
        return kept

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.distinct))

    @cached_property
    def _plain(self) -> Numbers | None:
        """If it holds only bare numbers and gaps. Most columns do, and then need no texts."""
        if self.decimal == ",":
            return None
        cells = self.distinct
        try:
            if pa.types.is_string(cells.type):
                if (is_missing := pc.is_in(cells, _USUAL_MISSING)).true_count:
                    cells = pc.if_else(is_missing, None, cells)
                # Failing is slow, so a column of words fails on its first few.
                if len(cells) > 500:
                    _plain_numbers(cells[:8])
            return _plain_numbers(cells)
        except pa.ArrowInvalid:
            return None

    # Pandas costs more for each call than most columns take, so the usual readings stay in Arrow.
    @cached_property
    def _texts(self) -> pa.Array:
        texts = self.distinct.cast(pa.string()).fill_null(_EMPTY)
        if not pc.all(pc.string_is_ascii(texts)).as_py():
            texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-")
        texts = pc.utf8_trim(texts, ' \t\r\n\0"\ufeff')
        # Beside a plus, a minus is a result.
        words = _MISSING_BESIDE_PLUS if pc.any(pc.equal(texts, _PLUS)).as_py() else _MISSING
        return pc.if_else(pc.is_in(pc.ascii_lower(texts), words), _EMPTY, texts)

    @cached_property
    def _labels(self) -> pa.Array:
        if not pc.any(pc.match_substring_regex(self._texts, "[.,]0+$")).as_py():
            return self._texts
        return pc.replace_substring_regex(self._texts, r"^(-?\d+)[.,]0+$", r"\1")

    @cached_property
    def texts(self) -> pd.Series:
        """Trimmed, in one Unicode form, and empty where the cell says that it is missing."""
        return _series(self._texts)

    @cached_property
    def filled(self) -> Flags:
        if plain := self._plain:
            return ~np.isnan(plain.values) | plain.unreadable
        return pc.binary_length(self._texts).to_numpy() > 0

    @cached_property
    def labels(self) -> pd.Series:
        """As `texts`, with 12.0 written 12: a code is the same however it was stored."""
        return _series(self._labels)

    @cached_property
    def tidy_codes(self) -> Ints:
        """By row: one for cells that differ only in case or spacing; -1 for a missing one."""
        codes = np.full(self.filled.size, -1)
        bits = np.sort(self._plain.values[self.filled].view(np.int64)) if self._plain else None
        if bits is not None and (bits[1:] != bits[:-1]).all():
            codes[self.filled] = np.arange(np.count_nonzero(self.filled))
        else:
            labels = pc.utf8_lower(self._labels.filter(self.filled))
            codes[self.filled] = labels.dictionary_encode().indices.to_numpy()
        return codes[self.codes]

    def among(self, folded: Iterable[str]) -> Flags:
        """The distinct cells whose label, in lower case, is one of these."""
        choices = pa.array(list(folded), pa.string())
        return pc.is_in(pc.utf8_lower(self._labels), choices).to_numpy(zero_copy_only=False)

    def matches(self, pattern: str) -> Flags:
        """The distinct cells in whose text this is found."""
        return pc.match_substring_regex(self._texts, pattern).to_numpy(zero_copy_only=False)

    @cached_property
    def numbers(self) -> Numbers:
        none = np.zeros(len(self.distinct))
        if self._plain:
            return self._plain
        if not self.matches(_NUMBER_SIGNS).any():
            return Numbers(none + np.nan, none, self.filled)
        if not self.matches(",|\\." if self.decimal == "," else ",").any():
            with suppress(pa.ArrowInvalid):
                return _plain_numbers(pc.if_else(self.filled, self._texts, None))
        sides = (
            self.texts.str[:1].map({">": 1.0, "≥": 1.0, "<": -1.0, "≤": -1.0}).fillna(0).to_numpy()
        )
        is_strict = self.texts.str.match("[<>][^=]").to_numpy()
        bare = self.texts.str.replace(r"^[<>≤≥]=?\s*", "", regex=True)
        for pattern, marks in groupings("," if self._has_decimal_comma(bare) else "."):
            bare = bare.where(~bare.str.fullmatch(pattern), bare.str.replace(marks, "", regex=True))
        bare = bare.str.replace(",", ".")
        values = bare.where(bare.str.fullmatch(NUMBER)).astype(float).to_numpy()
        values = np.where(np.isinf(values), np.nan, values)
        # Just past the limit, so that `<200` is below a cut-off of 200.
        values = np.where(is_strict, np.nextafter(values, values + sides), values)
        return Numbers(values, np.where(np.isnan(values), 0, sides), np.isnan(values) & self.filled)

    def _has_decimal_comma(self, bare: pd.Series) -> bool:
        comma, point = (bare.str.fullmatch(sure_decimal(mark)).any() for mark in ",.")
        if comma != point:
            return bool(comma)
        unclear = bare.str.fullmatch(UNCLEAR).to_numpy()
        if unclear.any() and (comma or not self.decimal):
            raise self.fault(
                unclear,
                "could have a decimal comma or a thousands comma. Save the numbers with a decimal "
                "point and no thousands marks.",
            )
        return self.decimal == "," and not point

    def fault(self, wrong: Flags, problem: str) -> CellError:
        """Names the first row that holds one of the `wrong` distinct cells."""
        at = np.flatnonzero(wrong[self.codes])
        first = at[0] if at.size else 0
        shown = str(self.texts.iloc[self.codes[first]])[:60]
        rows = "rows" if at.size > 2 else "row"
        others = f" {at.size - 1:,} more {rows} like it." if at.size > 1 else ""
        return CellError(
            f"{self.table}, column {self.header!r}, row {self.rows[first]}: {shown!r} "
            f"{problem}{others}",
            wrong,
        )
