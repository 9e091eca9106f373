"""Logistic regression by Newton's method, with Firth's correction under separation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from prodroma.arrays import Floats
from prodroma.compiled import kernel
from prodroma.compiled.arithmetic import exp
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.linear_algebra import (
    combine,
    dot,
    factorise,
    invert,
    solve,
    solve_transposed,
    weighted_gram,
    with_intercept,
)

# Plain maximum likelihood that needs more steps than this is heading for infinity.
SEPARATED_AFTER = 25
MOST_RIDGE_STEPS = 500
MOST_STEPS = 50_000
# Firth's steps can shrink very slowly. Once they are this short, the last few correct the next.
NEAR, REMEMBERED = 0.5, 12
MOST_CORRECTED = 500
# On the log-odds of any row. Newton's error is about the square of its last step.
SETTLED, FIRTH_SETTLED = 1e-4, 1e-6
LONGEST_STEP = 10.0
# A Newton step that moves no row's log-odds further than this cannot lower the likelihood (Bach
# 2010, Electron J Stat 4:384). A longer one is halved until it has not passed the peak.
SAFE_STEP = 1.5
# The share of a term's variance that the others leave unexplained.
COLLINEAR = 1e-4


@kernel
def whiten(design: Floats, factor: Floats) -> Floats:
    """Orthonormal terms, given the factor of their weighted Gram matrix. Aliased ones are zero."""
    whitened, n_rows = np.empty(design.shape), design.shape[1]
    for j in range(len(design)):
        inverse = 1.0 / factor[j, j] if factor[j, j] > 0.0 else 0.0
        for i in range(n_rows):
            whitened[j, i] = inverse * design[j, i]
        # Four terms at once, since storing the result is the cost.
        for k in range(0, j - 3, 4):
            s0, s1 = inverse * factor[j, k], inverse * factor[j, k + 1]
            s2, s3 = inverse * factor[j, k + 2], inverse * factor[j, k + 3]
            for i in range(n_rows):
                first = s0 * whitened[k, i] + s1 * whitened[k + 1, i]
                whitened[j, i] -= first + s2 * whitened[k + 2, i] + s3 * whitened[k + 3, i]
        for k in range(j - j % 4, j):
            share = inverse * factor[j, k]
            for i in range(n_rows):
                whitened[j, i] -= share * whitened[k, i]
    return whitened


@kernel
def _leverages(design: Floats, factor: Floats, curvature: Floats) -> Floats:
    whitened, leverage = whiten(design, factor), np.zeros(curvature.size)
    for j in range(len(design)):
        for i in range(curvature.size):
            leverage[i] += curvature[i] * whitened[j, i] ** 2
    return leverage


@kernel
def _advance(coefficients: Floats, step: Floats, log_odds: Floats, move: Floats, by: float) -> None:
    for j in range(step.size):
        coefficients[j] += by * step[j]
    for i in range(move.size):
        log_odds[i] += by * move[i]


@kernel
def _corrected_solve(factor: Floats, step: Floats, steps: Floats, falls: Floats) -> None:
    """`solve`, corrected by how the gradient fell over earlier steps, the latest last.

    Limited-memory BFGS (Nocedal 1980, Math Comp 35:773).
    """
    shares = np.empty(len(steps))
    for k in range(len(steps) - 1, -1, -1):
        shares[k] = dot(steps[k], step) / dot(steps[k], falls[k])
        for j in range(step.size):
            step[j] -= shares[k] * falls[k, j]
    solve(factor, step)
    for k in range(len(steps)):
        share = shares[k] - dot(falls[k], step) / dot(steps[k], falls[k])
        for j in range(step.size):
            step[j] += share * steps[k, j]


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
    # The factor that steps are solved with.
    guide = np.empty((n_terms, n_terms)) if firth else factor
    risk = np.empty(n_rows)
    curvature = np.empty(n_rows)
    residual = np.empty(n_rows)
    zeros = np.zeros(n_rows)
    move = np.empty(n_rows)
    gradient = np.zeros(n_terms)
    steps, falls = np.empty((REMEMBERED, n_terms)), np.empty((REMEMBERED, n_terms))
    full_rank, taken = 0, 0
    longest, shrink = 0.0, 1.0
    remembered, first_climb = 0, 0.0
    most_steps = MOST_STEPS if firth else MOST_RIDGE_STEPS if penalty > 0.0 else SEPARATED_AFTER
    while taken < most_steps:
        for i in range(n_rows):
            risk[i] = 1.0 / (1.0 + exp(-log_odds[i]))
        for i in range(n_rows):
            curvature[i] = weight[i] * risk[i] * (1.0 - risk[i])
            residual[i] = weight[i] * (y[i] - risk[i])
        weighted_gram(design, curvature, factor)
        for j in range(1, n_terms):
            factor[j, j] += penalty
        rank = factorise(factor)
        if firth:
            leverage = _leverages(design, factor, curvature)
            for i in range(n_rows):
                residual[i] += leverage[i] * (0.5 - risk[i])
                # The penalty adds curvature; ignoring it makes rare categories oscillate.
                curvature[i] += leverage[i] * risk[i] * (1.0 - risk[i])
        if shrink * longest > SAFE_STEP or remembered:
            climb = dot(residual, move) - penalty * dot(coefficients[1:], step[1:])
            least = 0.0 if shrink * longest > SAFE_STEP else -0.8 * first_climb
            if (climb < least or (firth and rank < full_rank)) and shrink * longest > settled:
                shrink /= 2
                _advance(coefficients, step, log_odds, move, -shrink)
                continue
        if rank < full_rank:
            return False
        full_rank, taken = rank, taken + 1
        if remembered == REMEMBERED:
            remembered = 0
        for j in range(n_terms):
            now = dot(design[j], residual) - (penalty * coefficients[j] if j else 0.0)
            steps[remembered, j], falls[remembered, j] = shrink * step[j], gradient[j] - now
            step[j] = gradient[j] = now
        is_near = firth and 1 < taken < MOST_CORRECTED and (remembered > 0 or longest < NEAR)
        is_concave = is_near and dot(steps[remembered], falls[remembered]) > 0.0
        remembered = remembered + 1 if is_concave else 0
        if firth and not remembered:
            weighted_gram(design, curvature, guide)
            factorise(guide)
        _corrected_solve(guide, step, steps[:remembered], falls[:remembered])
        first_climb = dot(gradient, step)
        combine(design, step, zeros, move)
        longest, n_worse = 0.0, 0
        for i in range(n_rows):
            longest = max(longest, abs(move[i]) if weight[i] > 0.0 else 0.0)
            n_worse += weight[i] * move[i] * (y[i] - 0.5) <= 0.0 and weight[i] > 0.0
        # A step that suits every row could be taken for ever.
        if not (n_worse or firth or penalty) and longest > SAFE_STEP:
            return False
        allowed = NEAR * 2 if remembered else LONGEST_STEP
        if longest > LONGEST_STEP and not remembered:
            # Rows that are already certain may move far, so long as they move outward.
            for i in range(n_rows):
                if move[i] * log_odds[i] > 0.0:
                    allowed = max(allowed, 0.5 * abs(log_odds[i]))
        shrink = min(1.0, allowed / longest)
        _advance(coefficients, step, log_odds, move, shrink)
        if longest < settled:
            return bool(np.isfinite(coefficients.sum()))
    return False


@kernel
def fit_coefficients(x: Floats, y: Floats, weight: Floats, offset: Floats) -> tuple[Floats, bool]:
    """The intercept and slopes, and whether the classes were separated."""
    design = with_intercept(x)
    coefficients = np.zeros(len(design))
    plain: Any = np.bool_(False)
    if newton(design, y, weight, offset.copy(), coefficients, 0.0, plain, SETTLED):
        return coefficients, False
    # Terms that all but repeat each other stall Newton's method too, but not once orthonormal.
    factor = np.zeros((len(design), len(design)))
    weighted_gram(design, weight, factor)
    factorise(factor)
    is_collinear = False
    for j in range(len(design)):
        is_collinear |= 0.0 < factor[j, j] ** 2 < COLLINEAR * dot(factor[j], factor[j])
    whitened = whiten(design, factor)
    for firth in (not is_collinear, True):
        coefficients = np.zeros(len(design))
        settled = FIRTH_SETTLED if firth else SETTLED
        if newton(whitened, y, weight, offset.copy(), coefficients, 0.0, firth, settled):
            solve_transposed(factor, coefficients)
            return coefficients, firth
    raise ConvergenceError(
        "Logistic regression did not converge, even with Firth's correction. Leave out "
        'predictors that all but repeat each other, or use learners = ["ridge"].'
    )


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
