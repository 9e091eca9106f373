"""Columns recoded as ranks of one byte, so that a node's cuts come from a small histogram."""

from typing import NamedTuple

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.compiled import kernel

MOST_BINS = 256


class Bins(NamedTuple):
    """`codes` has the shape of `x`; `highest` holds each code's greatest value."""

    x: Floats
    codes: np.ndarray
    highest: Floats
    # How many blocks of 64 codes each column uses.
    n_words: Ints


@kernel
def _fill(x: Floats, order: Ints, codes: np.ndarray, highest: Floats) -> None:
    n_columns, n_rows = x.shape
    for j in range(n_columns):
        distinct = 1
        for i in range(1, n_rows):
            distinct += x[j, order[j, i]] != x[j, order[j, i - 1]]
        code, opened = -1, 0
        for i in range(n_rows):
            value = x[j, order[j, i]]
            if code < 0 or value != highest[j, code]:
                is_full = (i - opened) * (MOST_BINS - code) >= n_rows - opened
                if code < 0 or is_full or distinct <= MOST_BINS - 1 - code:
                    code, opened = code + 1, i
                highest[j, code] = value
                distinct -= 1
            codes[j, order[j, i]] = code


def bin_columns(x: Floats) -> Bins:
    """Exact up to 256 distinct values; beyond that, bins hold equal shares of the rows."""
    codes, highest = np.empty(x.shape, np.uint8), np.empty((len(x), MOST_BINS))
    _fill(x, np.argsort(x, axis=1), codes, highest)
    return Bins(x, codes, highest, codes.max(axis=1).astype(np.int64) // 64 + 1)
