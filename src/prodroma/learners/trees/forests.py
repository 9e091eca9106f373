"""Random forests and bagging: trees grown on bootstrap samples, then averaged."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy import int64, uint64

from prodroma.arrays import Floats, Ints
from prodroma.compiled import inlined, kernel
from prodroma.compiled.arithmetic import below, branch_random, next_random
from prodroma.learners.base import Count, Learner, Sample, Setting, Task
from prodroma.learners.trees.bins import Bins
from prodroma.learners.trees.ensemble import Trees, keep_tree
from prodroma.learners.trees.grow import (
    RANDOM_CUT,
    TOTAL,
    VARIANCE,
    WEIGHT,
    Growth,
    grow,
    new_tree,
)

KEEP_TREES, PREDICT, SETTLE_VOTES, OUT_OF_BAG = range(4)
RACING_TREES = 150
# A vote is closed once the trees to come would overturn it less than once in a hundred times.
# Its share is also a score, so it rests on at least as many trees as in a race.
SURE, LEAST_VOTERS = 2.33, RACING_TREES // 2


@inlined
def _is_open(votes: float, voters: float, n_trees: int) -> bool:
    """Hernández-Lobato, Martínez-Muñoz and Suárez (2009), IEEE Trans PAMI 31:364."""
    lead, to_come = abs(2 * votes - voters), n_trees - voters
    is_sure = voters >= LEAST_VOTERS and lead**2 * n_trees > SURE**2 * voters * to_come
    return lead <= to_come and not is_sure


@kernel
def _forest(
    bins: Bins,
    y: Floats,
    weight: Floats,
    pools: Ints,
    draws: Ints,
    x_query: Floats,
    growth: Growth,
    n_trees: int,
    purpose: int,
    seed: int,
) -> tuple[Floats, Floats]:
    """The queries' mean votes, and the nodes if they are to be kept.

    Each row of `draws` is a stretch of `pools` and how many rows a tree draws from it.
    """
    n_columns, n_rows = bins.codes.shape
    n_queries = x_query.shape[1]
    tree = new_tree(n_columns, n_rows, n_queries)
    mass = tree.mass
    queries = tree.queries
    measures = tree.measures
    leaf_of_query = tree.leaf_of_query
    votes, voters = np.zeros(n_queries), np.zeros(n_queries)
    counts, values = np.zeros(n_rows, np.int32), np.empty(len(measures))
    kept = np.empty((0, 4))
    n_kept = int64(0)
    whole = purpose == KEEP_TREES
    for index in range(n_trees):
        state = branch_random(uint64(seed), index)
        for pool in range(len(draws)):
            first, size = draws[pool, 0], draws[pool, 1] - draws[pool, 0]
            for _ in range(draws[pool, 2]):
                state = next_random(state)
                counts[uint64(pools[uint64(first + below(state, size))])] += 1
        for row in range(n_rows):
            mass[row, 0] = counts[row] * weight[row]
            mass[row, 1] = mass[row, 0] * y[row]

        n_asked = int64(0)
        for query in range(n_queries):
            queries[uint64(n_asked)] = query
            if purpose == OUT_OF_BAG:
                n_asked += counts[query] == 0
            elif purpose == SETTLE_VOTES:
                n_asked += _is_open(votes[query], voters[query], n_trees)
            else:
                n_asked += 1
        if purpose == SETTLE_VOTES and n_asked == 0:
            break
        for row in range(n_rows):
            counts[row] = 0

        n_nodes = grow(bins, x_query, growth, tree, n_columns, n_asked, whole, state)
        for node in range(n_nodes):
            mean = measures[node, TOTAL] / measures[node, WEIGHT]
            if growth.two_classes:
                mean = 0.5 + 0.5 * (mean > 0.5 + 1e-9) - 0.5 * (mean < 0.5 - 1e-9)
            values[node] = mean
        for i in range(n_asked):
            votes[queries[i]] += values[uint64(leaf_of_query[queries[i]])]
            voters[queries[i]] += 1.0
        if whole:
            kept = keep_tree(kept, n_kept, tree, n_nodes, values)
            n_kept += n_nodes
    for query in range(n_queries):
        votes[query] = votes[query] / voters[query] if voters[query] else y.mean()
    return votes, kept[:n_kept]


def _mtry_axis(n_columns: int) -> list[int]:
    """Three values evenly spaced from 2 to all columns, as caret has them."""
    return sorted({min(2, n_columns), min((2 + n_columns) // 2, n_columns), n_columns})


class RandomForest(Learner):
    """Breiman's forest: trees grown to purity that vote, or that average leaves of five."""

    name = "rf"
    title = "random forest"
    tasks: ClassVar[tuple[Task, ...]] = ("binary", "number")
    settings: ClassVar[dict[str, Any]] = {"mtry": Count, "trees": Count}

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"mtry": _mtry_axis(len(sample.x)), "trees": [500]}

    def bootstrap(self, sample: Sample) -> tuple[Ints, Ints]:
        return np.arange(sample.y.size), np.array([[0, sample.y.size, sample.y.size]])

    def growth(self, sample: Sample, setting: Setting) -> Growth:
        return Growth(
            rule=RANDOM_CUT if setting.get("splitrule") == "extratrees" else VARIANCE,
            columns_tried=setting.get("mtry", len(sample.x)),
            least_to_split=sample.family.least_to_split,
            two_classes=sample.family.two_classes,
        )

    def _run(
        self, sample: Sample, setting: Setting, x: Floats, purpose: int, seed: int
    ) -> tuple[Floats, Floats]:
        growth = self.growth(sample, setting)
        data = (sample.bins, sample.y, sample.weight, *self.bootstrap(sample))
        return _forest(*data, x, growth, setting["trees"], purpose, seed)

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Trees:
        _, kept = self._run(sample, setting, np.empty((len(sample.x), 0)), KEEP_TREES, seed)
        kept[kept[:, 1] < 0, 2] /= setting["trees"]
        return Trees.from_kept(kept)

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        return np.array([self._run(sample, setting, x, PREDICT, seed)[0] for setting in grid])

    def predict_calls(
        self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int
    ) -> Floats:
        return np.array([self._run(sample, setting, x, SETTLE_VOTES, seed)[0] for setting in grid])

    def has_out_of_bag(self, sample: Sample) -> bool:
        return True

    def out_of_bag(self, sample: Sample, grid: Sequence[Setting], seed: int) -> Floats:
        return np.array([self._run(sample, s, sample.x, OUT_OF_BAG, seed)[0] for s in grid])

    def lighter(self, setting: Setting) -> Setting:
        return setting | {"trees": min(setting["trees"], RACING_TREES)}


class Ranger(RandomForest):
    """A forest that also tries extremely randomised trees: one random cut for each column."""

    name = "ranger"
    title = "random forest (ranger)"
    settings = RandomForest.settings | {"splitrule": Literal["gini", "extratrees"]}

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return super().axes(sample) | {"splitrule": ["gini", "extratrees"]}


class BalancedForest(RandomForest):
    """Each tree draws as many rows from each class as the smaller class has (Chen et al. 2004)."""

    name = "balanced_rf"
    title = "balanced random forest"
    tasks = ("binary",)
    gives_probability = False

    def bootstrap(self, sample: Sample) -> tuple[Ints, Ints]:
        negatives, everyone = int((sample.y == 0).sum()), sample.y.size
        size = min(negatives, everyone - negatives)
        if not size:
            return super().bootstrap(sample)
        return np.argsort(sample.y, kind="stable"), np.array(
            [[0, negatives, size], [negatives, everyone, size]]
        )


class BaggedTrees(RandomForest):
    """Whole trees on bootstrap samples, with every column on offer at every split."""

    name = "treebag"
    title = "bagged trees"
    settings = {"trees": Count}

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"trees": [25]}

    def has_out_of_bag(self, sample: Sample) -> bool:
        return False
