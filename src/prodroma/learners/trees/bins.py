"""Columns recoded as ranks of one byte, so that a node's cuts come from a small histogram."""

from typing import NamedTuple

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.compiled import kernel

MOST_BINS = 256


class Bins(NamedTuple):
    """`codes` is (columns, rows); `lowest` and `highest` hold the values that each code spans."""

    codes: np.ndarray
    lowest: Floats
    highest: Floats


@kernel
def _fill(x: Floats, order: Ints, codes: np.ndarray, lowest: Floats, highest: Floats) -> None:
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
                    lowest[j, code] = value
                highest[j, code] = value
                distinct -= 1
            codes[j, order[j, i]] = code


def bin_columns(x: Floats) -> Bins:
    """Exact up to 256 distinct values; beyond that, bins hold equal shares of the rows."""
    spans = np.empty((2, len(x), MOST_BINS))
    bins = Bins(np.empty(x.shape, np.uint8), spans[0], spans[1])
    _fill(x, np.argsort(x, axis=1), *bins)
    return bins
