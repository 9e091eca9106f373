"""The k nearest neighbours, by Euclidean distance. All that tie with the k-th have a vote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy import uint64
from pydantic import PositiveInt

from prodroma.arrays import Floats, Ints, StoredFloats
from prodroma.compiled import kernel
from prodroma.learners.base import Count, Learner, Sample, Setting

BLOCK = 256
TIED = 1 + 1e-9


@kernel
def _votes(x: Floats, y: Floats, weight: Floats, queries: Floats, ks: Ints) -> Floats:
    n_columns, n_rows = x.shape
    most = min(ks.max(), n_rows)
    votes = np.empty((ks.size, queries.shape[1]))
    nearest = np.empty(most)
    distance = np.empty(BLOCK)
    near_rows, near_distances = np.empty(n_rows, np.int64), np.empty(n_rows)
    for query in range(queries.shape[1]):
        nearest[:] = np.inf
        n_near = 0
        for first in range(0, n_rows, BLOCK):
            size = min(BLOCK, n_rows - first)
            distance[:] = 0.0
            # Three columns at a time, since loading and storing the distances is the cost.
            for j in range(0, n_columns, 3):
                j1, j2 = min(j + 1, n_columns - 1), min(j + 2, n_columns - 1)
                a = queries[j, query]
                b = queries[j1, query]
                c = queries[j2, query]
                has_b, has_c = 1.0 * (j1 > j), 1.0 * (j2 > j1)
                for i in range(size):
                    row = uint64(first + i)
                    distance[i] += (
                        (x[j, row] - a) ** 2
                        + has_b * (x[j1, row] - b) ** 2
                        + has_c * (x[j2, row] - c) ** 2
                    )
            bound, n_inside = nearest[most - 1] * TIED, 0
            for i in range(size):
                n_inside += distance[i] <= bound
            for i in range(size if n_inside else 0):
                if distance[i] <= bound:
                    near_rows[n_near], near_distances[n_near] = first + i, distance[i]
                    n_near += 1
                    carried = distance[i]
                    for place in range(most):
                        nearest[place], carried = (
                            min(nearest[place], carried),
                            max(nearest[place], carried),
                        )
                    bound = nearest[most - 1] * TIED
        for index in range(ks.size):
            bound, total, voters = nearest[min(ks[index], most) - 1] * TIED, 0.0, 0.0
            for i in range(n_near):
                share = weight[near_rows[i]] * (near_distances[i] <= bound)
                total, voters = total + share * y[near_rows[i]], voters + share
            votes[index, query] = total / voters
    return votes


@dataclass(frozen=True, slots=True)
class Neighbours:
    x: StoredFloats
    y: StoredFloats
    weight: StoredFloats
    k: PositiveInt
    kind: Literal["neighbours"] = "neighbours"

    def predict(self, x: Floats) -> Floats:
        return _votes(self.x, self.y, self.weight, x, np.array([min(self.k, self.y.size)]))[0]

    def fits(self, n_columns: int) -> bool:
        rows = (self.y.size,)
        return self.x.shape == (n_columns, *rows) and self.y.shape == self.weight.shape == rows != (
            0,
        )


class NearestNeighbours(Learner):
    name = "knn"
    title = "nearest neighbours"
    tasks = ("binary", "number")
    settings = {"k": Count}

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"k": [9, 7, 5]}

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Neighbours:
        return Neighbours(sample.x, sample.y, sample.weight, setting["k"])

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        return _votes(
            sample.x, sample.y, sample.weight, x, np.array([setting["k"] for setting in grid])
        )
