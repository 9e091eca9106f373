"""Three kinds of boosting in one loop. One run scores every number of rounds in a grid."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from numpy import bool_, int64, uint64
from pydantic import Field

from prodroma.arrays import Floats, Ints
from prodroma.compiled import kernel
from prodroma.compiled.arithmetic import below, branch_random, exp, next_random
from prodroma.learners.base import Count, Learner, Sample, Setting, sharing
from prodroma.learners.trees.bins import Bins
from prodroma.learners.trees.ensemble import Trees, keep_tree
from prodroma.learners.trees.grow import (
    COLUMN,
    TOTAL,
    UNIT_VOTES,
    VARIANCE,
    WEIGHT,
    Growth,
    grow,
    new_tree,
)
from prodroma.stats.ridge import LOGISTIC, SQUARED

# Beside a family's own loss.
ADAPTIVE, UNIT_STUMPS = -1, -2
Rate = Annotated[float, Field(gt=0, le=1)]


class Schedule(NamedTuple):
    kind: int
    start: float
    rate: float
    # Rows drawn for each round, without replacement.
    drawn: int


@kernel
def _boost(
    bins: Bins,
    y: Floats,
    weight: Floats,
    x_all: Floats,
    growth: Growth,
    schedule: Schedule,
    stops: Ints,
    keep: bool,
    seed: int,
) -> tuple[Floats, Floats]:
    """Scores of the queries after each of `stops` rounds, and the nodes if they are to be kept.

    `x_all` holds the training rows, then the queries.
    """
    n_columns, n_rows = bins.codes.shape
    n_all, kind = x_all.shape[1], schedule.kind
    assert kind in (SQUARED, LOGISTIC, ADAPTIVE, UNIT_STUMPS)
    tree = new_tree(n_columns, n_rows, n_all)
    mass = tree.mass
    measures = tree.measures
    leaf_of = tree.leaf_of_query
    allowed = tree.allowed_columns
    score = np.full(n_all, schedule.start)
    staged = np.empty((stops.size, n_all - n_rows))
    order = np.arange(n_rows)
    curvature = weight.copy()
    values = np.empty(len(measures))
    kept, n_kept, n_allowed = np.empty((0, 4)), int64(0), n_columns
    for index in range(stops.max()):
        state = branch_random(uint64(seed), index)
        mass[:] = 0.0
        for k in range(schedule.drawn):
            if schedule.drawn < n_rows:
                state = next_random(state)
                other = k + below(state, n_rows - k)
                order[k], order[other] = order[other], order[k]
            row = uint64(order[k])
            if kind == SQUARED:
                mass[row, 0], mass[row, 1] = weight[row], weight[row] * (y[row] - score[row])
            elif kind == ADAPTIVE:
                mass[row, 0], mass[row, 1] = curvature[row], curvature[row] * y[row]
            else:
                risk = 1.0 / (1.0 + exp(-score[row]))
                curvature[row] = weight[row] * risk * (1.0 - risk)
                mass[row, 0], mass[row, 1] = weight[row], weight[row] * (y[row] - risk)
        n_nodes = grow(bins, x_all, growth, tree, n_allowed, n_all, bool_(True), state)

        if kind == UNIT_STUMPS:
            lean = 0.0 if n_nodes == 1 else 1.0 if measures[1, TOTAL] > measures[2, TOTAL] else -1.0
            values[0], values[1], values[2] = 0.0, lean, -lean
            # The column just used sits out the next round.
            resting = tree.links[0, COLUMN] if n_nodes > 1 and n_columns > 1 else n_columns
            n_allowed = n_columns - (resting < n_columns)
            for j in range(n_allowed):
                allowed[j] = j + (j >= resting)
        elif kind == ADAPTIVE:
            for node in range(n_nodes):
                values[node] = 1.0 if 2 * measures[node, TOTAL] > measures[node, WEIGHT] else -1.0
            wrong = 0.0
            for row in range(n_rows):
                wrong += curvature[row] * (values[leaf_of[row]] != 2 * y[row] - 1)
            error = min(max(wrong / curvature.sum(), 1e-4), 1 - 1e-4)
            # Twice the usual vote, so that the score is a log-odds.
            vote = schedule.rate * np.log((1 - error) / error)
            if_wrong, if_right = np.exp(vote / 2), np.exp(-vote / 2)
            rescale = n_rows / (wrong * if_wrong + (curvature.sum() - wrong) * if_right)
            for row in range(n_rows):
                curvature[row] *= rescale * (
                    if_wrong if values[leaf_of[row]] != 2 * y[row] - 1 else if_right
                )
            for node in range(n_nodes):
                values[node] *= vote
        else:
            # A Newton step in each leaf.
            values[:n_nodes] = 1e-12
            for k in range(schedule.drawn):
                values[uint64(leaf_of[uint64(order[k])])] += curvature[uint64(order[k])]
            for node in range(n_nodes):
                step = measures[node, TOTAL] / values[node]
                values[node] = schedule.rate * (
                    step if kind == SQUARED else min(max(step, -19.0), 19.0)
                )

        for row in range(n_all):
            score[row] += values[uint64(leaf_of[row])]
        for stop in range(stops.size):
            if stops[stop] == index + 1:
                for query in range(n_all - n_rows):
                    staged[stop, query] = score[n_rows + query]
        if keep:
            kept = keep_tree(kept, n_kept, tree, n_nodes, values)
            n_kept += n_nodes
    return staged, kept[:n_kept]


class _Booster(Learner):
    rounds: ClassVar[str]

    def plan(self, sample: Sample, setting: Setting) -> tuple[Growth, Schedule]:
        raise NotImplementedError

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Trees:
        growth, schedule = self.plan(sample, setting)
        stops = np.array([setting[self.rounds]])
        _, kept = _boost(
            sample.bins, sample.y, sample.weight, sample.x, growth, schedule, stops, True, seed
        )
        return Trees.from_kept(kept, schedule.start, sample.family.link)

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        scores = np.empty((len(grid), x.shape[1]))
        x_all = np.concatenate([sample.x, x], axis=1)
        for group in sharing(grid, self.rounds):
            stops = np.array([grid[position][self.rounds] for position in group])
            plan = self.plan(sample, grid[group[0]])
            scores[group] = _boost(
                sample.bins, sample.y, sample.weight, x_all, *plan, stops, False, seed
            )[0]
        return sample.family.mean(scores)


class GradientBoosting(_Booster):
    """Friedman's stochastic gradient boosting. As in R's gbm, depth counts splits, not levels."""

    name = "gbm"
    title = "gradient boosting"
    tasks = ("binary", "number")
    rounds = "n_trees"
    settings = {
        "n_trees": Count,
        "interaction_depth": Count,
        "shrinkage": Rate,
        "min_leaf": Count,
    }

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {
            "n_trees": [50, 100, 150],
            "interaction_depth": [1, 2, 3],
            "shrinkage": [0.1],
            "min_leaf": [10],
        }

    def plan(self, sample: Sample, setting: Setting) -> tuple[Growth, Schedule]:
        drawn = max(sample.y.size // 2, 1)
        start = float(sample.weight @ sample.y / sample.weight.sum())
        least = setting["min_leaf"] if drawn > 2 * setting["min_leaf"] + 1 else drawn // 4
        growth = Growth(
            VARIANCE,
            len(sample.x),
            least_in_leaf=float(least),
            most_splits=setting["interaction_depth"],
            two_classes=False,
        )
        family = sample.family
        return growth, Schedule(family.loss, family.linked(start), setting["shrinkage"], drawn)


class AdaBoost(_Booster):
    """Stochastic discrete AdaBoost (Culp, Johnson and Michailidis 2006)."""

    name = "ada"
    title = "AdaBoost"
    rounds = "iter"
    settings = {"iter": Count, "maxdepth": Count, "nu": Rate}
    gives_probability = False

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"iter": [50, 100, 150], "maxdepth": [1, 2, 3], "nu": [0.1]}

    def plan(self, sample: Sample, setting: Setting) -> tuple[Growth, Schedule]:
        growth = Growth(VARIANCE, len(sample.x), most_depth=setting["maxdepth"])
        return growth, Schedule(ADAPTIVE, 0.0, setting["nu"], max(sample.y.size // 2, 1))


class LogitBoost(_Booster):
    """As in R's caTools: each round adds the stump of +1 and -1 that best fits the residuals."""

    name = "LogitBoost"
    title = "LogitBoost"
    rounds = "nIter"
    settings = {"nIter": Count}
    gives_probability = False

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"nIter": [11, 21, 31]}

    def plan(self, sample: Sample, setting: Setting) -> tuple[Growth, Schedule]:
        return Growth(UNIT_VOTES, len(sample.x), most_depth=1, two_classes=False), Schedule(
            UNIT_STUMPS, 0.0, 1.0, sample.y.size
        )
