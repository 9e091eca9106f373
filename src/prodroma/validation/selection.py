"""Choosing and ordering predictors. A category always enters or leaves whole."""

import numpy as np
from numpy import bool_, int64

from prodroma.arrays import Floats, Ints
from prodroma.compiled import kernel
from prodroma.compiled.arithmetic import exp
from prodroma.learners.base import Sample
from prodroma.learners.penalised import lasso_penalties
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.linear_algebra import ALIASED, combine, dot, factorise, solve, weighted_gram
from prodroma.stats.logistic import log_likelihood, newton, whiten
from prodroma.stats.ridge import LOGISTIC, SQUARED

LASSO_STEPS = 30
# It keeps a fit finite where the classes are separated.
RIDGE = 1e-4
# A rough order does not fit a predictor if another has gained this many times its score statistic.
LEEWAY = 1.5
# Below this deviance, every order is as good by AIC, and the score statistic decides.
SEPARATED = 1.0


def lasso_losses(sample: Sample, penalties: Floats, x: Floats, y: Floats) -> Floats:
    """Deviance or squared error of held-out rows, as (penalties, rows)."""
    family = sample.family
    path = family.penalty_path(sample, penalties)
    return family.deviance(y, family.predict_path(sample, path, x))


def one_standard_error(losses: list[Floats]) -> tuple[int, int]:
    """From each fold's losses: the best penalty, and the largest within a standard error of it."""
    sizes = np.array([fold.shape[1] for fold in losses])
    by_fold = np.array([fold.mean(axis=1) for fold in losses])
    mean = sizes @ by_fold / sizes.sum()
    error = np.sqrt(sizes @ (by_fold - mean) ** 2 / sizes.sum() / (len(losses) - 1))
    best = int(np.argmin(mean))
    return best, int(np.argmax(mean <= mean[best] + error[best]))


def lasso_keeps(sample: Sample, predictor_of: Ints, step: int) -> Ints:
    """The predictors in the model that far along the path; at its start there are none."""
    path = sample.family.penalty_path(sample, lasso_penalties(sample, LASSO_STEPS)[: step + 1])
    return np.unique(predictor_of[path[-1, 1:] != 0])


@kernel
def _refit(
    design: Floats, y: Floats, weight: Floats, loss: int, coefficients: Floats, linear: Floats
) -> float:
    """The deviance or the sum of squares. The last two are improved in place."""
    if loss == LOGISTIC:
        settled = newton(design, y, weight, linear, coefficients, RIDGE, bool_(False), 0.05)
        deviance = -2 * log_likelihood(y, weight, linear)
        # With one class alone the intercept runs off, and the deviance to its limit of 0.
        if not (settled or deviance < 1e-3):
            raise ConvergenceError('Forward selection did not converge. Try select = "lasso".')
        return deviance
    factor, weighted = np.empty((len(design), len(design))), weight * y
    weighted_gram(design, weight, factor)
    factorise(factor)
    for j in range(len(design)):
        coefficients[j] = dot(design[j], weighted)
    solve(factor, coefficients)
    combine(design, coefficients, np.zeros(y.size), linear)
    return dot(weight, (y - linear) ** 2)


@kernel
def _promises(
    design: Floats,
    y: Floats,
    weight: Floats,
    loss: int,
    linear: Floats,
    x: Floats,
    columns: Ints,
) -> Floats:
    """Rao's score statistic for adding each of `columns`: about what `_refit` would then gain."""
    curvature, residual = weight.copy(), weight * (y - linear)
    for i in range(y.size if loss == LOGISTIC else 0):
        risk = 1.0 / (1.0 + exp(-linear[i]))
        curvature[i], residual[i] = weight[i] * risk * (1.0 - risk), weight[i] * (y[i] - risk)
    factor, scaled = np.empty((len(design), len(design))), np.empty(y.size)
    weighted_gram(design, curvature, factor)
    for j in range(1, len(design)):
        factor[j, j] += RIDGE * (loss == LOGISTIC)
    factorise(factor)
    basis, promises = whiten(design, factor), np.empty(columns.size)
    for place, column in enumerate(columns):
        for i in range(y.size):
            scaled[i] = curvature[i] * x[column, i]
        variance = dot(scaled, x[column])
        least = ALIASED * variance + 1e-300
        for j in range(len(design)):
            variance -= dot(basis[j], scaled) ** 2
        promises[place] = dot(residual, x[column]) ** 2 / max(variance, least)
    return promises


@kernel
def _forward(
    x: Floats, y: Floats, weight: Floats, starts: Ints, ends: Ints, loss: int, is_rough: bool
) -> tuple[Ints, Floats]:
    """Each predictor has the columns from its start to its end."""
    assert loss in (SQUARED, LOGISTIC)
    n_columns, n_rows = x.shape
    order, aics = np.arange(starts.size), np.empty(starts.size)
    design, size, total = np.ones((n_columns + 1, n_rows)), int64(1), weight.sum()
    coefficients, linear = np.zeros(n_columns + 1), np.zeros(n_rows)
    misfit = _refit(design[:1], y, weight, loss, coefficients[:1], linear)
    for place in range(order.size):
        waiting = order[place:]
        promises = _promises(design[:size], y, weight, loss, linear, x, starts[waiting])
        if loss == LOGISTIC and misfit < SEPARATED:
            for rank, predictor in enumerate(_by_promise(waiting, promises), place):
                size += ends[predictor] - starts[predictor]
                order[rank], aics[rank] = predictor, misfit + 2 * size
            break
        for k, predictor in enumerate(waiting):
            if ends[predictor] - starts[predictor] > 1:
                promises[k] = np.inf
        best, best_aic = -1, np.inf
        best_fit, gained = (misfit, coefficients, linear), -1.0
        for _ in range(waiting.size):
            k = promises.argmax()
            if is_rough and LEEWAY * promises[k] < gained:
                break
            promises[k] = -1.0
            end = _put(x[starts[waiting[k]] : ends[waiting[k]]], design, size)
            tried, fitted = coefficients.copy(), linear.copy()
            left = _refit(design[:end], y, weight, loss, tried[:end], fitted)
            aic = 2 * end + (left if loss == LOGISTIC else total * np.log(left / total + 1e-300))
            if end == size + 1:
                gained = max(gained, misfit - left, 0.0)
            if best < 0 or aic < best_aic:
                best, best_aic, best_fit = k, aic, (left, tried, fitted)
        for k in range(best, 0, -1):
            waiting[k], waiting[k - 1] = waiting[k - 1], waiting[k]
        size = _put(x[starts[waiting[0]] : ends[waiting[0]]], design, size)
        aics[place] = best_aic
        misfit, coefficients, linear = best_fit
    return order, aics


@kernel
def _by_promise(predictors: Ints, promises: Floats) -> Ints:
    """The most promising first. Numba's own sort takes seconds to compile."""
    ranked = predictors.copy()
    for rank in range(ranked.size):
        k = promises.argmax()
        ranked[rank], promises[k] = predictors[k], -1.0
    return ranked


@kernel
def _put(columns: Floats, design: Floats, at: int) -> int:
    """Returns where they end."""
    for j in range(len(columns)):
        for i in range(columns.shape[1]):
            design[at + j, i] = columns[j, i]
    return at + len(columns)


def forward_order(
    sample: Sample, predictor_of: Ints, is_rough: bool = False
) -> tuple[Ints, Floats]:
    """All predictors, each next being the one that gives the lowest AIC; and those AICs.

    A rough order now and then takes the runner-up, and is enough to compare lengths by.
    """
    together = np.argsort(predictor_of, kind="stable")
    predictors, starts, sizes = np.unique(
        predictor_of[together], return_index=True, return_counts=True
    )
    x, loss = sample.x[together], sample.family.loss
    order, aics = _forward(x, sample.y, sample.weight, starts, starts + sizes, loss, is_rough)
    return predictors[order], aics


def near_constant(x: Floats, predictor_of: Ints, least_others: int) -> Ints:
    """Predictors on which all but fewer than `least_others` people have one value."""
    found = []
    for predictor in np.unique(predictor_of):
        columns = x[predictor_of == predictor]
        merged = np.arange(1, len(columns) + 1) @ columns
        counts = np.unique(merged[~np.isnan(merged)], return_counts=True)[1]
        if counts.sum() - counts.max(initial=0) < least_others:
            found.append(predictor)
    return np.array(found, dtype=np.int64)
