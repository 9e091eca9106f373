"""The lasso, ridge and elastic net along a path of penalties.

The objective is glmnet's: mean loss + penalty * (alpha * |b|₁ + (1 - alpha) * |b|₂² / 2), where
the loss is the negative log-likelihood or half the squared error.
Source: Friedman, Hastie and Tibshirani (2010), Journal of Statistical Software 33:1.
"""

import numpy as np

from prodroma.arrays import Floats
from prodroma.compiled import kernel
from prodroma.compiled.arithmetic import exp
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.descent import descend
from prodroma.stats.linear_algebra import combine, dot, weighted_gram, with_intercept
from prodroma.stats.logistic import SAFE_STEP, log_likelihood
from prodroma.stats.ridge import LOGISTIC, SQUARED

MOST_STEPS = 2000
MOST_HALVINGS = 60
# So many terms may join the lasso in one step, or as many as it has.
MOST_ENTERING = 32


@kernel
def _downhill_share(
    y: Floats,
    share: Floats,
    linear: Floats,
    move: Floats,
    slopes: Floats,
    change: Floats,
    l1: float,
    l2: float,
) -> float:
    """How much of a step to take so that the logistic objective falls: a long one can overshoot."""
    longest, part = 0.0, 1.0
    for i in range(move.size):
        longest = max(longest, abs(move[i]))
    if longest <= SAFE_STEP:
        return part
    before, moved = log_likelihood(y, share, linear), np.empty(move.size)
    for _ in range(MOST_HALVINGS):
        for i in range(move.size):
            moved[i] = linear[i] + part * move[i]
        gain = log_likelihood(y, share, moved) - before
        for j in range(slopes.size):
            old, new = slopes[j], slopes[j] + part * change[j]
            gain -= l1 * (abs(new) - abs(old)) + l2 * (new * new - old * old) / 2
        if gain > 0.0 or part * longest <= SAFE_STEP:
            break
        part /= 2
    return part


@kernel
def elastic_net_path(
    x: Floats,
    y: Floats,
    weight: Floats,
    loss: int,
    alpha: float,
    penalties: Floats,
    settled: float,
) -> Floats:
    assert loss in (SQUARED, LOGISTIC)
    logistic = loss == LOGISTIC
    design = with_intercept(x)
    n_terms, n_rows = design.shape
    share = weight / weight.sum()
    path, coefficients = np.zeros((penalties.size, n_terms)), np.zeros(n_terms)
    mean = min(max(dot(share, y), 1e-9), 1 - 1e-9) if logistic else dot(share, y)
    coefficients[0] = np.log(mean / (1 - mean)) if logistic else mean
    linear = np.full(n_rows, coefficients[0])
    residual = np.empty(n_rows)
    curvature = share.copy()
    # Only terms that are in the model, or pull hard enough to enter, join the quadratic model.
    members, gradient = np.empty(n_terms, np.int64), np.empty(n_terms)
    working, proposed = np.empty((n_terms, n_rows)), np.empty(n_terms)
    current, pulls = np.empty(n_terms), np.empty(n_terms)
    move = np.empty(n_rows)
    zeros = np.zeros(n_rows)
    for index in range(penalties.size):
        l1, l2 = penalties[index] * alpha, penalties[index] * (1 - alpha)
        for _ in range(MOST_STEPS):
            for i in range(n_rows):
                fitted = 1.0 / (1.0 + exp(-linear[i])) if logistic else linear[i]
                residual[i] = share[i] * (y[i] - fitted)
                if logistic:
                    curvature[i] = share[i] * max(fitted * (1.0 - fitted), 1e-5)
            room, strongest = MOST_ENTERING, 0.0
            for j in range(n_terms):
                pulls[j] = dot(design[j], residual)
                room += coefficients[j] != 0.0
                strongest = max(strongest, abs(pulls[j]) * (coefficients[j] == 0.0))
            # Thousands of correlated terms may pull at once, of which a few will stay.
            bar = l1 * (1 + 1e-9)
            for _ in range(MOST_HALVINGS if l1 > 0.0 else 0):
                entering = 0
                for j in range(n_terms):
                    entering += (coefficients[j] == 0.0) & (abs(pulls[j]) > bar)
                if entering <= room:
                    break
                bar += (strongest - bar) / 8
            size = 0
            for j in range(n_terms):
                pull = pulls[j]
                if j == 0 or coefficients[j] != 0.0 or abs(pull) > bar:
                    members[size], gradient[size], proposed[size] = j, pull, coefficients[j]
                    for i in range(n_rows):
                        working[size, i] = design[j, i]
                    size += 1
            gram = np.empty((size, size))
            weighted_gram(working[:size], curvature, gram)
            for j in range(size):
                for k in range(j):
                    gram[k, j] = gram[j, k]
            is_solved = descend(gram, gradient[:size], proposed[:size], 1, l1, l2, settled / 100)
            largest = 0.0
            for j in range(size):
                current[j] = coefficients[members[j]]
                proposed[j] -= current[j]
                largest = max(largest, gram[j, j] * proposed[j] ** 2)
            combine(working[:size], proposed, zeros, move)
            part = 1.0
            if logistic:
                part = _downhill_share(
                    y, share, linear, move, current[1:size], proposed[1:], l1, l2
                )
            for j in range(size):
                coefficients[members[j]] += part * proposed[j]
            for i in range(n_rows):
                linear[i] += part * move[i]
            if is_solved and largest < settled and np.isfinite(linear[0]):
                break
        else:
            raise ConvergenceError(
                "The lasso, ridge or elastic net did not converge. Give it a larger penalty, or "
                "leave out predictors that all but repeat each other."
            )
        for j in range(n_terms):
            path[index, j] = coefficients[j]
    return path
