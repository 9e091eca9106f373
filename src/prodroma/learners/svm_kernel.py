"""Support vector classifiers with a radial or polynomial kernel.

The solver is sequential minimal optimisation with the second-order choice of pairs of Fan, Chen
and Lin (2005), JMLR 6:1889. Each cost starts from the solution for the one before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit

from prodroma.arrays import Floats, StoredFloats
from prodroma.compiled import inlined, kernel
from prodroma.compiled.arithmetic import exp, ranking_key, read_key
from prodroma.learners.base import Learner, Sample, Setting, Size, sharing
from prodroma.stats.convergence import ConvergenceError

TOLERANCE = 1e-3
# As in libsvm.
MOST_STEPS = 10_000_000
RADIAL = 0
# Added to a gradient so that it can be ranked as a number above 0.
_LIFT = 1024.0


@inlined
def _similarities(
    x: Floats, other: Floats, at: int, degree: int, scale: float, out: Floats
) -> None:
    """The kernel between column `at` of `other` and each column of `x`."""
    out[:] = 0.0
    for j in range(len(x)):
        value = other[j, at]
        if degree == RADIAL:
            for i in range(out.size):
                out[i] += (x[j, i] - value) ** 2
        else:
            for i in range(out.size):
                out[i] += x[j, i] * value
    if degree == RADIAL:
        for i in range(out.size):
            out[i] = exp(-scale * out[i])
    else:
        for i in range(out.size):
            base = scale * out[i] + 1.0
            out[i] = base * (base if degree > 1 else 1.0) * (base if degree > 2 else 1.0)


@kernel
def _solve(
    x: Floats, y: Floats, weight: Floats, degree: int, scale: float, costs: Floats
) -> Floats:
    """For each cost, in rising order: every row's signed dual variable, then the bias."""
    n = y.size
    # A row of the kernel matrix is filled when first needed; untouched memory costs nothing.
    gram = np.empty((n, n))
    filled = np.zeros(n, np.bool_)
    diagonal = np.ones(n)
    for i in range(n if degree != RADIAL else 0):
        length = 0.0
        for j in range(len(x)):
            length += x[j, i] ** 2
        diagonal[i] = (scale * length + 1.0) ** degree
    solutions = np.empty((costs.size, n + 1))
    dual = np.zeros(n)
    gradient = 2 * y - 1
    top, bottom = np.empty(n), np.empty(n)
    for index in range(costs.size):
        ratio = costs[index] / costs[max(index - 1, 0)]
        for i in range(n):
            sign, limit = 2 * y[i] - 1, costs[index] * weight[i]
            was_bound = index > 0 and dual[i] == (top[i] if y[i] else bottom[i])
            top[i], bottom[i] = limit * y[i], limit * (y[i] - 1)
            dual[i] = sign * limit if was_bound else dual[i] * ratio
            gradient[i] = sign - ratio * (sign - gradient[i])
        highest = lowest = 0.0
        for _ in range(MOST_STEPS):
            up_key = down_key = 0
            for i in range(n):
                up_key = max(
                    up_key, ranking_key(max(_LIFT + gradient[i], 1.0), i, dual[i] < top[i])
                )
                down_key = max(
                    down_key, ranking_key(max(_LIFT - gradient[i], 1.0), i, dual[i] > bottom[i])
                )
            if up_key == 0 or down_key == 0:
                highest = lowest = gradient[0]
                break
            first = read_key(up_key)[1]
            highest, lowest = gradient[first], gradient[read_key(down_key)[1]]
            if highest - lowest < TOLERANCE:
                break
            second = first
            for turn in range(2):
                if not filled[second]:
                    _similarities(x, x, second, degree, scale, gram[second])
                    filled[second] = True
                if turn == 0:
                    best_key, own = 0, diagonal[first]
                    for i in range(n):
                        fall = highest - gradient[i]
                        bend = max(own + diagonal[i] - 2 * gram[first, i], 1e-12)
                        best_key = max(
                            best_key,
                            ranking_key(fall * fall / bend, i, (fall > 0) & (dual[i] > bottom[i])),
                        )
                    second = read_key(best_key)[1]
            bend = max(diagonal[first] + diagonal[second] - 2 * gram[first, second], 1e-12)
            room_up, room_down = top[first] - dual[first], dual[second] - bottom[second]
            step = min((highest - gradient[second]) / bend, room_up, room_down)
            dual[first] = top[first] if step == room_up else dual[first] + step
            dual[second] = bottom[second] if step == room_down else dual[second] - step
            for i in range(n):
                gradient[i] -= step * (gram[first, i] - gram[second, i])
        else:
            raise ConvergenceError(
                "svmRadial or svmPoly did not converge. Give it a smaller C or scale."
            )
        for i in range(n):
            solutions[index, i] = dual[i]
        solutions[index, n] = (highest + lowest) / 2
    return solutions


@kernel
def _margins(x: Floats, solutions: Floats, queries: Floats, degree: int, scale: float) -> Floats:
    n = x.shape[1]
    margins, row = np.empty((len(solutions), queries.shape[1])), np.empty(n)
    for query in range(queries.shape[1]):
        _similarities(x, queries, query, degree, scale, row)
        for index in range(len(solutions)):
            total = solutions[index, n]
            for i in range(n):
                total += solutions[index, i] * row[i]
            margins[index, query] = total
    return margins


@dataclass(frozen=True, slots=True)
class KernelMachine:
    """`solution` holds each support vector's signed weight, then the bias. Degree 0 is radial."""

    support: StoredFloats
    solution: StoredFloats
    degree: Annotated[int, Field(ge=0, le=3)]
    scale: float
    kind: Literal["kernel"] = "kernel"

    def predict(self, x: Floats) -> Floats:
        return expit(_margins(self.support, self.solution[None], x, self.degree, self.scale)[0])

    def fits(self, n_columns: int) -> bool:
        return self.solution.ndim == 1 and self.support.shape == (n_columns, self.solution.size - 1)


def _kernel_of(setting: Setting) -> tuple[int, float]:
    return (
        (setting["degree"], float(setting["scale"]))
        if "degree" in setting
        else (RADIAL, float(setting["sigma"]))
    )


class RadialSvm(Learner):
    name = "svmRadial"
    title = "support vector machine with a radial kernel"
    settings = {"C": Size, "sigma": Size}
    gives_probability = False
    # The kernel matrix is rows by rows.
    most_rows = 15_000

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        """Caputo's sigma: the mean inverse of the 10th and 90th percentiles of squared distance."""
        n = sample.y.size
        first = np.arange(min(5 * n, 2000))
        second = first + 1 + (first * 7919) % max(n - 1, 1)
        distances = (
            (sample.x[:, first * max(n // 2000, 1) % n] - sample.x[:, second % n]) ** 2
        ).sum(axis=0)
        distances = np.sort(distances[distances > 1e-12])
        ends = (
            distances[[distances.size // 10, 9 * distances.size // 10]]
            if distances.size
            else np.ones(2)
        )
        return {"C": [0.25, 0.5, 1.0], "sigma": [float((1 / ends).mean())]}

    def _machines(self, sample: Sample, grid: Sequence[Setting]) -> tuple[Floats, Floats]:
        costs = np.array([setting["C"] for setting in grid], dtype=float)
        solutions = _solve(sample.x, sample.y, sample.weight, *_kernel_of(grid[0]), costs)
        used = np.append(solutions[:, :-1].any(axis=0), True)
        return sample.x.compress(used[:-1], axis=1), solutions.compress(used, axis=1)

    def fit(self, sample: Sample, setting: Setting, seed: int) -> KernelMachine:
        support, solutions = self._machines(sample, [setting])
        return KernelMachine(support, solutions[0], *_kernel_of(setting))

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        margins = np.empty((len(grid), x.shape[1]))
        for group in sharing(grid, "C"):
            group.sort(key=lambda position: grid[position]["C"])
            machines = self._machines(sample, [grid[position] for position in group])
            margins[group] = _margins(*machines, x, *_kernel_of(grid[group[0]]))
        return expit(margins)


class PolynomialSvm(RadialSvm):
    name = "svmPoly"
    title = "support vector machine with a polynomial kernel"
    settings = {"degree": Literal[1, 2, 3], "C": Size, "scale": Size}

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"degree": [1, 2, 3], "C": [0.25, 0.5, 1.0], "scale": [0.001, 0.01, 0.1]}
