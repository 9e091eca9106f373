"""One classification tree, pruned by cost-complexity (Breiman et al. 1984), as rpart grows it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import bool_, int64, uint64
from pydantic import NonNegativeFloat

from prodroma.arrays import Floats
from prodroma.compiled import kernel
from prodroma.learners.base import Learner, Sample, Setting
from prodroma.learners.trees.bins import Bins
from prodroma.learners.trees.ensemble import Trees, keep_tree
from prodroma.learners.trees.grow import (
    LEAF,
    LEFT,
    PARENT,
    TOTAL,
    VARIANCE,
    WEIGHT,
    Growth,
    Tree,
    grow,
    new_tree,
)


@kernel
def _collapse_points(tree: Tree, n_nodes: int) -> Floats:
    """For each node, the least cp at which it is a leaf or is gone: weakest-link pruning."""
    links, measures = tree.links, tree.measures
    errors = np.empty(n_nodes)
    below = np.empty(n_nodes)
    leaves = np.empty(n_nodes)
    points, level = np.empty(n_nodes), 0.0
    for node in range(n_nodes):
        errors[node] = min(measures[node, TOTAL], measures[node, WEIGHT] - measures[node, TOTAL])
        points[node] = 0.0 if links[node, LEFT] == LEAF else np.inf
    while points[0] == np.inf:
        weakest = np.inf
        for node in range(n_nodes - 1, -1, -1):
            if points[node] == np.inf:
                left = links[node, LEFT]
                below[node] = below[left] + below[left + 1]
                leaves[node] = leaves[left] + leaves[left + 1]
                strength = (errors[node] - below[node]) / (leaves[node] - 1) / errors[0]
                if strength <= level + 1e-12:
                    points[node] = level
                else:
                    weakest = min(weakest, strength)
            if points[node] < np.inf:
                below[node], leaves[node] = errors[node], 1.0
        for node in range(1, n_nodes):
            points[node] = min(points[node], points[links[node, PARENT]])
        level = weakest
    return points


@kernel
def _pruned(
    bins: Bins, y: Floats, weight: Floats, x: Floats, growth: Growth, cps: Floats
) -> tuple[Floats, Floats, Floats]:
    """The queries' class shares at each cp, the nodes at the last, and the collapse points."""
    n_columns, n_rows = bins.codes.shape
    tree = new_tree(n_columns, n_rows, x.shape[1])
    for row in range(n_rows):
        tree.mass[row, 0], tree.mass[row, 1] = weight[row], weight[row] * y[row]
    n_nodes = grow(bins, x, growth, tree, n_columns, x.shape[1], bool_(True), uint64(0))
    points = _collapse_points(tree, n_nodes)
    values = np.empty(n_nodes)
    shares = np.empty((cps.size, x.shape[1]))
    for index in range(cps.size):
        for node in range(n_nodes):
            parent = tree.links[node, PARENT]
            is_gone = node > 0 and points[parent] <= cps[index] + 1e-12
            values[node] = (
                values[parent]
                if is_gone
                else tree.measures[node, TOTAL] / tree.measures[node, WEIGHT]
            )
        for query in range(x.shape[1]):
            shares[index, query] = values[tree.leaf_of_query[query]]
    return shares, keep_tree(np.empty((0, 4)), int64(0), tree, n_nodes, values)[:n_nodes], points


class PrunedTree(Learner):
    name = "rpart"
    title = "pruned classification tree"
    settings = {"cp": NonNegativeFloat}

    def _run(self, sample: Sample, x: Floats, cps: list[float]) -> tuple[Floats, Floats, Floats]:
        growth = Growth(
            VARIANCE, len(sample.x), least_to_split=20.0, least_in_leaf=7.0, most_depth=30
        )
        return _pruned(sample.bins, sample.y, sample.weight, x, growth, np.array(cps, dtype=float))

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        """The three largest values in the whole tree's table of cp."""
        table = np.unique(self._run(sample, np.empty((len(sample.x), 0)), [0.0])[2])[::-1]
        return {
            "cp": (table[:3] if table.size >= 3 else np.linspace(table[0], table[-1], 3)).tolist()
        }

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Trees:
        return Trees.from_kept(self._run(sample, np.empty((len(sample.x), 0)), [setting["cp"]])[1])

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        return self._run(sample, x, [setting["cp"] for setting in grid])[0]
