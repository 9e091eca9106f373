"""Stored trees whose leaf values add up to a prediction."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy import uint64
from scipy.special import expit

from prodroma.arrays import Floats, Ints, StoredFloats, StoredInts
from prodroma.compiled import kernel
from prodroma.learners.trees.grow import COLUMN, LEAF, LEFT, THRESHOLD, Tree


@kernel
def keep_tree(kept: Floats, n_kept: int, tree: Tree, n_nodes: int, values: Floats) -> Floats:
    """Append a tree's nodes as rows of (column, left child, threshold or value, is root).

    Returns `kept`, or a longer copy if it was full.
    """
    if n_kept + n_nodes > len(kept):
        longer = np.empty((2 * (n_kept + n_nodes), 4))
        for i in range(n_kept):
            for j in range(4):
                longer[i, j] = kept[i, j]
        kept = longer
    for node in range(n_nodes):
        is_leaf, at = tree.links[node, LEFT] == LEAF, n_kept + node
        kept[at, 0] = 0 if is_leaf else tree.links[node, COLUMN]
        kept[at, 1] = LEAF if is_leaf else n_kept + tree.links[node, LEFT]
        kept[at, 2] = values[node] if is_leaf else tree.measures[node, THRESHOLD]
        kept[at, 3] = node == 0
    return kept


@kernel
def _sum_leaves(roots: Ints, columns: Ints, lefts: Ints, values: Floats, x: Floats) -> Floats:
    n_rows = x.shape[1]
    total, at = np.zeros(n_rows), np.empty(32, np.int64)
    # A block of rows steps down together, so that their loads overlap and nothing branches.
    for root in roots:
        for first in range(0, n_rows, at.size):
            size = min(at.size, n_rows - first)
            at[:] = root
            moving = True
            while moving:
                moving = False
                for i in range(size):
                    node = uint64(at[i])
                    goes_right = x[uint64(columns[node]), uint64(first + i)] > values[node]
                    is_split = lefts[node] != LEAF
                    at[i] += is_split * (lefts[node] + goes_right - at[i])
                    moving |= is_split
            for i in range(size):
                total[first + i] += values[at[i]]
    return total


@dataclass(frozen=True, slots=True)
class Trees:
    """`values` holds a split's threshold (go left at or below it) or a leaf's term of the sum."""

    roots: StoredInts
    columns: StoredInts
    lefts: StoredInts
    values: StoredFloats
    start: float = 0.0
    link: Literal["identity", "logit"] = "identity"
    kind: Literal["trees"] = "trees"

    @classmethod
    def from_kept(
        cls, kept: Floats, start: float = 0.0, link: Literal["identity", "logit"] = "identity"
    ) -> Self:
        columns, lefts = (kept[:, j].astype(np.int64) for j in (0, 1))
        return cls(np.flatnonzero(kept[:, 3]), columns, lefts, kept[:, 2].copy(), start, link)

    def predict(self, x: Floats) -> Floats:
        total = self.start + _sum_leaves(self.roots, self.columns, self.lefts, self.values, x)
        return expit(total) if self.link == "logit" else total

    def on_columns(self, places: Ints) -> "Trees":
        """For input that has each of its columns at another place."""
        return replace(self, columns=places[self.columns])

    def fits(self, n_columns: int) -> bool:
        """Whether every index is in range and every path ends; the kernel trusts both."""
        nodes = np.arange(self.values.size)
        return bool(
            self.roots.ndim == 1
            and self.columns.shape == self.lefts.shape == self.values.shape == nodes.shape
            and np.all((self.roots >= 0) & (self.roots < nodes.size))
            and np.all((self.columns >= 0) & (self.columns < n_columns))
            and np.all(
                (self.lefts == LEAF) | ((self.lefts > nodes) & (self.lefts < nodes.size - 1))
            )
        )
