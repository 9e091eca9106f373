"""Choosing and ordering predictors. A category always enters or leaves whole."""

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.compiled import kernel
from prodroma.learners.base import Sample
from prodroma.learners.penalised import lasso_penalties
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.linear_algebra import combine, dot, factorise, solve, weighted_gram
from prodroma.stats.logistic import log_likelihood, newton
from prodroma.stats.ridge import LOGISTIC, SQUARED

LASSO_STEPS = 30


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
def _forward(
    x: Floats, y: Floats, weight: Floats, predictor_of: Ints, loss: int
) -> tuple[Ints, Floats]:
    assert loss in (SQUARED, LOGISTIC)
    n_columns, n_rows = x.shape
    waiting = np.zeros(predictor_of.max() + 1, np.bool_)
    for j in range(n_columns):
        waiting[predictor_of[j]] = True
    order, aics = np.empty(waiting.sum(), np.int64), np.empty(waiting.sum())
    design, size = np.ones((n_columns + 1, n_rows)), 1
    coefficients, linear = np.zeros(n_columns + 1), np.zeros(n_rows)
    for place in range(order.size):
        best, best_aic, best_coefficients, best_linear = -1, np.inf, coefficients, linear
        # The winner goes round once more, to leave its columns in the design.
        for turn in range(waiting.size + 1):
            predictor = turn if turn < waiting.size else best
            if not waiting[predictor]:
                continue
            end = size
            for j in range(n_columns):
                if predictor_of[j] == predictor:
                    for i in range(n_rows):
                        design[end, i] = x[j, i]
                    end += 1
            if turn == waiting.size:
                break
            tried, fitted = coefficients.copy(), linear.copy()
            if loss == LOGISTIC:
                settled = newton(design[:end], y, weight, fitted, tried[:end], 1e-4, False, 0.05)
                deviance = -2 * log_likelihood(y, weight, fitted)
                # With one class alone the intercept runs off, and the deviance to its limit of 0.
                if not (settled or deviance < 1e-3):
                    raise ConvergenceError(
                        'Forward selection did not converge. Try select = "lasso".'
                    )
            else:
                factor = np.empty((end, end))
                weighted_gram(design[:end], weight, factor)
                factorise(factor)
                for j in range(end):
                    tried[j] = dot(design[j], weight * y)
                solve(factor, tried[:end])
                combine(design[:end], tried, np.zeros(n_rows), fitted)
                deviance = weight.sum() * np.log(
                    dot(weight, (y - fitted) ** 2) / weight.sum() + 1e-300
                )
            if best < 0 or deviance + 2 * end < best_aic:
                best, best_aic = predictor, deviance + 2 * end
                best_coefficients, best_linear = tried, fitted
        order[place], aics[place], waiting[best], size = best, best_aic, False, end
        coefficients, linear = best_coefficients, best_linear
    return order, aics


def forward_order(sample: Sample, predictor_of: Ints) -> tuple[Ints, Floats]:
    """All predictors, each next being the one that gives the lowest AIC; and those AICs."""
    return _forward(sample.x, sample.y, sample.weight, predictor_of, sample.family.loss)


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
