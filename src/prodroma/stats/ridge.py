"""Ridge regression by Newton's method, with steps found by conjugate gradients.

No matrix of products is formed, so a step costs in proportion to the table's cells. The objective
is the weighted negative log-likelihood (or half the squared error) + penalty * |b|² / 2.
"""

from typing import NamedTuple

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.compiled import kernel
from prodroma.compiled.arithmetic import exp
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.linear_algebra import combine, dot

SQUARED, LOGISTIC, COX = range(3)
MOST_STEPS, MOST_HALVINGS = 500, 60
# A step is found once this share of the gradient is left.
CLOSE_ENOUGH = 0.1


class Events(NamedTuple):
    """Of rows in the order of their times, with Efron's rule for ties. Each array is by event."""

    rows: Ints
    at_risk_from: Ints
    # The first event of its tie, the share of the tie that has gone, and the tie's mean weight.
    first_tied: Ints
    gone: Floats
    weight: Floats


NO_EVENTS = Events(*(np.empty(0, kind) for kind in (np.int64,) * 3 + (float,) * 2))


@kernel
def _at_risk(events: Events, values: Floats, sums: Floats) -> None:
    """For each event, the sum of `values` over those at risk."""
    row, first = values.size, -1
    later = tied = 0.0
    for k in range(sums.size - 1, -1, -1):
        if events.first_tied[k] != first:
            first, tied = events.first_tied[k], 0.0
            for m in range(first, k + 1):
                tied += values[events.rows[m]]
            while row > events.at_risk_from[k]:
                row -= 1
                later += values[row]
        sums[k] = later - events.gone[k] * tied


@kernel
def _exposed(events: Events, values: Floats, sums: Floats) -> None:
    """For each row, the sum of `values` over the events at which it is at risk."""
    k, earlier = 0, 0.0
    for row in range(sums.size):
        while k < values.size and events.at_risk_from[k] <= row:
            earlier += values[k]
            k += 1
        sums[row] = earlier
    tied = 0.0
    for k in range(values.size):
        tied += events.gone[k] * values[k]
        if k + 1 == values.size or events.first_tied[k + 1] > k:
            for m in range(events.first_tied[k], k + 1):
                sums[events.rows[m]] -= tied
            tied = 0.0


@kernel
def _solve_path(
    family: int,
    design: Floats,
    y: Floats,
    weight: Floats,
    events: Events,
    penalties: Floats,
    settled: float,
) -> Floats:
    """With NaN from the first fit that fails."""
    assert family in (SQUARED, LOGISTIC, COX)
    if family == COX:
        design[0] = 0.0
    n_terms, n_rows = design.shape
    path, values = np.full((penalties.size, n_terms), np.nan), np.zeros(n_terms)
    by_row, by_event = np.zeros((7, n_rows)), np.zeros((3, events.rows.size))
    pull, curvature = by_row[0], by_row[1]
    risk, linear = by_row[2], by_row[3]
    move, along, pushed = by_row[4], by_row[5], by_row[6]
    total, hazard, mean = by_event[0], by_event[1], by_event[2]
    step, left, direction = np.zeros(n_terms), np.zeros(n_terms), np.zeros(n_terms)
    product, diagonal, ridge = np.zeros(n_terms), np.zeros(n_terms), np.zeros(n_terms)
    zeros = np.zeros(n_rows)
    for index in range(penalties.size):
        ridge[1:] = penalties[index]
        part, promised, halvings = 0.0, 0.0, 0
        for _ in range(MOST_STEPS):
            if family == COX:
                for i in range(n_rows):
                    risk[i] = weight[i] * exp(min(max(linear[i], -200.0), 200.0))
                _at_risk(events, risk, total)
                for k in range(total.size):
                    hazard[k] = events.weight[k] / total[k]
                _exposed(events, hazard, curvature)
                for i in range(n_rows):
                    curvature[i] *= risk[i]
                    pull[i] = weight[i] * y[i] - curvature[i]
            else:
                for i in range(n_rows):
                    fitted = 1.0 / (1.0 + exp(-linear[i])) if family == LOGISTIC else linear[i]
                    pull[i] = weight[i] * (y[i] - fitted)
                    curvature[i] = weight[i] * (fitted * (1 - fitted) if family == LOGISTIC else 1)

            # A step that went well past the lowest point on its line is halved.
            slope = dot(pull, move) - penalties[index] * dot(values[1:], step[1:])
            if part > 0.0 and slope < -0.25 * promised and halvings < MOST_HALVINGS:
                part, halvings = part / 2, halvings + 1
                change = -part
            else:
                size = 0.0
                for j in range(n_terms):
                    left[j], squares = -ridge[j] * values[j], 1e-12
                    for i in range(n_rows):
                        left[j] += design[j, i] * pull[i]
                        squares += curvature[i] * design[j, i] ** 2
                    diagonal[j], step[j] = squares + ridge[j], 0.0
                    direction[j] = left[j] / diagonal[j]
                    size += left[j] * direction[j]
                move[:] = 0.0
                first, promised = size, 0.0
                for _ in range(2 * n_terms):
                    if size <= max(CLOSE_ENOUGH**2 * first, 1e-6 * settled):
                        break
                    combine(design, direction, zeros, along)
                    pushed[:] = 0.0
                    if family == COX:
                        for i in range(n_rows):
                            pushed[i] = risk[i] * along[i]
                        _at_risk(events, pushed, mean)
                        for k in range(total.size):
                            mean[k] *= hazard[k] / total[k]
                        _exposed(events, mean, pushed)
                    for i in range(n_rows):
                        pushed[i] = curvature[i] * along[i] - risk[i] * pushed[i]
                    for j in range(n_terms):
                        product[j] = dot(design[j], pushed) + ridge[j] * direction[j]
                    length, before, size = size / dot(direction, product), size, 0.0
                    promised += length * before
                    for i in range(n_rows):
                        move[i] += length * along[i]
                    for j in range(n_terms):
                        step[j] += length * direction[j]
                        left[j] -= length * product[j]
                        size += left[j] ** 2 / diagonal[j]
                    for j in range(n_terms):
                        direction[j] = left[j] / diagonal[j] + size / before * direction[j]
                part, change, halvings = 1.0, 1.0, 0
            for j in range(n_terms):
                values[j] += change * step[j]
            for i in range(n_rows):
                linear[i] += change * move[i]
            if promised < settled:
                break
        else:
            break
        for j in range(n_terms):
            path[index, j] = values[j]
    return path


def ridge_path(
    family: int,
    x: Floats,
    y: Floats,
    weight: Floats,
    penalties: Floats,
    settled: float,
    events: Events = NO_EVENTS,
) -> Floats:
    """As (penalties, 1 + columns). A fit ends at a step that gains less than about `settled`.

    For Cox regression `y` is 1 for an event, and the intercept is 0.
    """
    columns = x
    if is_wide := len(x) > 2 * y.size:
        # A ridge depends only on the products of rows, which fewer columns can reproduce.
        products = x.T @ x
        products[np.diag_indices(y.size)] += 1e-9 * (products.trace() / y.size + 1)
        columns = np.linalg.cholesky(products).T
    design = np.empty((len(columns) + 1, y.size))
    design[0], design[1:] = 1, columns
    path = _solve_path(family, design, y, weight, events, penalties, settled)
    if not np.isfinite(path).all():
        raise ConvergenceError("Ridge regression did not converge. Give it a larger penalty.")
    if is_wide:
        path = np.hstack([path[:, :1], (x @ np.linalg.solve(columns, path[:, 1:].T)).T])
    return path
