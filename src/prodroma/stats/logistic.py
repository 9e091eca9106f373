"""Logistic regression by Newton's method, with Firth's correction under separation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from prodroma.arrays import Floats
from prodroma.compiled import kernel
from prodroma.compiled.arithmetic import exp
from prodroma.stats.linear_algebra import (
    combine,
    dot,
    factorise,
    invert,
    solve,
    weighted_gram,
    with_intercept,
)

MOST_STEPS = 25
MOST_FIRTH_STEPS = 200
# On the log-odds of any row. Newton's error is about the square of its last step.
SETTLED = 1e-4
LONGEST_STEP = 10.0


@kernel
def _leverages(design: Floats, factor: Floats, curvature: Floats) -> Floats:
    n_terms, n_rows = design.shape
    whitened, leverage = np.zeros((n_terms, n_rows)), np.zeros(n_rows)
    for j in range(n_terms):
        if factor[j, j] > 0.0:
            combine(whitened[:j], -factor[j], design[j], whitened[j])
            for i in range(n_rows):
                whitened[j, i] /= factor[j, j]
                leverage[i] += curvature[i] * whitened[j, i] ** 2
    return leverage


@kernel
def newton(
    design: Floats,
    y: Floats,
    weight: Floats,
    log_odds: Floats,
    coefficients: Floats,
    penalty: float,
    firth: bool,
    settled: float,
) -> bool:
    """Improve `coefficients` and `log_odds` together in place; returns whether they settled.

    An offset is whatever `log_odds` holds at the start beyond `coefficients @ design`.
    `penalty` is a ridge on all terms but the first.
    """
    n_terms, n_rows = design.shape
    factor, step = np.empty((n_terms, n_terms)), np.empty(n_terms)
    risk, curvature, residual = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows)
    zeros, move = np.zeros(n_rows), np.empty(n_rows)
    full_rank = 0
    for _ in range(MOST_FIRTH_STEPS if firth else MOST_STEPS):
        for i in range(n_rows):
            risk[i] = 1.0 / (1.0 + exp(-log_odds[i]))
        for i in range(n_rows):
            curvature[i] = weight[i] * risk[i] * (1.0 - risk[i])
            residual[i] = weight[i] * (y[i] - risk[i])
        weighted_gram(design, curvature, factor)
        for j in range(1, n_terms):
            factor[j, j] += penalty
        rank = factorise(factor)
        if rank < full_rank:
            return False
        full_rank = rank
        if firth:
            leverage = _leverages(design, factor, curvature)
            for i in range(n_rows):
                residual[i] += leverage[i] * (0.5 - risk[i])
                # The penalty adds curvature; ignoring it makes rare categories oscillate.
                curvature[i] += leverage[i] * risk[i] * (1.0 - risk[i])
            weighted_gram(design, curvature, factor)
            factorise(factor)
        for j in range(n_terms):
            step[j] = dot(design[j], residual) - (penalty * coefficients[j] if j else 0.0)
        solve(factor, step)
        combine(design, step, zeros, move)
        longest = 0.0
        for i in range(n_rows):
            longest = max(longest, abs(move[i]) if weight[i] > 0.0 else 0.0)
        allowed = LONGEST_STEP
        if longest > allowed:
            # Rows that are already certain may move far, so long as they move outward.
            for i in range(n_rows):
                if move[i] * log_odds[i] > 0.0:
                    allowed = max(allowed, 0.5 * abs(log_odds[i]))
        shrink = min(1.0, allowed / longest)
        for j in range(n_terms):
            coefficients[j] += shrink * step[j]
        for i in range(n_rows):
            log_odds[i] += shrink * move[i]
        if longest < settled:
            return True
    return False


@kernel
def fit_coefficients(x: Floats, y: Floats, weight: Floats, offset: Floats) -> tuple[Floats, bool]:
    """The intercept and slopes, and whether the classes were separated."""
    design = with_intercept(x)
    for firth in (False, True):
        coefficients = np.zeros(design.shape[0])
        settled = SETTLED**2 if firth else SETTLED
        if newton(design, y, weight, offset.copy(), coefficients, 0.0, firth, settled):
            break
    return coefficients, firth


@kernel
def log_likelihood(y: Floats, weight: Floats, log_odds: Floats) -> float:
    total = 0.0
    for i in range(y.size):
        softplus = max(log_odds[i], 0.0) + np.log1p(np.exp(-abs(log_odds[i])))
        total += weight[i] * (y[i] * log_odds[i] - softplus)
    return total


@dataclass(frozen=True, slots=True)
class LogisticFit:
    """Maximum likelihood, intercept first; a term that others explain gets zero.

    Where the predictors separate the classes the maximum is at infinity. The fit is then Firth's
    (1993, Biometrika 80:27), which is always finite, and `separated` is set.
    """

    coefficients: Floats
    covariance: Floats
    log_likelihood: float
    rank: int
    separated: bool

    @property
    def aic(self) -> float:
        return 2 * self.rank - 2 * self.log_likelihood


def fit_logistic(
    x: Floats, y: Floats, weight: Floats | None = None, offset: Floats | None = None
) -> LogisticFit:
    """`x` is (columns, rows), without an intercept; `y` is 0 or 1."""
    x, y = np.ascontiguousarray(x, dtype=float), np.array(y, dtype=float)
    weight = np.ones(y.size) if weight is None else weight
    offset = np.zeros(y.size) if offset is None else offset
    coefficients, separated = fit_coefficients(x, y, weight, offset)
    log_odds = offset + coefficients[0] + coefficients[1:] @ x
    risk = expit(log_odds)
    factor = np.zeros((coefficients.size, coefficients.size))
    weighted_gram(with_intercept(x), weight * risk * (1 - risk), factor)
    rank = factorise(factor)
    return LogisticFit(
        coefficients, invert(factor), log_likelihood(y, weight, log_odds), rank, separated
    )
