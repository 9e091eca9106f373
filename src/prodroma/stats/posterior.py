"""Logistic regression under a normal prior whose width is taken from the data (empirical Bayes).

Intervals from such a posterior hold the truth on average over people, though each estimate is
shrunk. Source: Nychka (1988), Journal of the American Statistical Association 83:1134.
"""

import numpy as np
from scipy.special import chdtrc, expit

from prodroma.arrays import Floats
from prodroma.stats.missing import expected_values

MOST_STEPS = 200
SETTLED = 1e-4
LONGEST_STEP = 2.0
# As if one more slope of this size had been seen, so that the prior never closes on zero.
TYPICAL_SLOPE = 1.0
INTERCEPT_PRECISION = 0.01
# Normal noise of variance v on the log-odds flattens them by sqrt(1 + v / this).
LOGISTIC_VARIANCE = 2.89
# How many predictors are tried for a bend, and the p-value below which one is allowed for.
BENT, CLEAR_MISFIT = 3, 0.01
# The test weighs people of middling risk most, and a line strays furthest at its ends. Empirical.
TAILS = 6.0
LEAST_VARIANCE = 0.02


def _inverse(root: Floats, diagonal: Floats) -> Floats:
    """Of root root' + diag(diagonal). With more terms than rows, by Woodbury's identity."""
    n_terms, n_rows = root.shape
    if n_terms <= n_rows:
        return np.linalg.inv(root @ root.T + np.diag(diagonal))
    scaled = root / diagonal[:, None]
    inner = np.linalg.inv(np.eye(n_rows) + root.T @ scaled)
    return np.diag(1 / diagonal) - scaled @ inner @ scaled.T


def logistic_posterior(
    standard: Floats, covariance: Floats, y: Floats, weight: Floats
) -> tuple[Floats, Floats] | None:
    """The coefficients, intercept first, and their covariance; `None` if they do not settle.

    `standard` is (columns, rows), with NaN for missing, and `covariance` is that of its columns.
    """
    weight = weight * weight.sum() / (weight @ weight)
    coefficients, prior_variance = np.zeros(len(standard) + 1), TYPICAL_SLOPE**2
    has_gaps, filled = np.isnan(standard).any(), standard
    noise: Floats = np.zeros(y.size)
    for _ in range(MOST_STEPS):
        if has_gaps:
            filled, noise = expected_values(standard, covariance, coefficients[1:])
        design = np.vstack([np.ones(y.size), filled]) / np.sqrt(1 + noise / LOGISTIC_VARIANCE)
        precision = np.append(INTERCEPT_PRECISION, np.full(len(standard), 1 / prior_variance))
        risk = expit(coefficients @ design)
        posterior = _inverse(design * np.sqrt(weight * risk * (1 - risk)), precision)
        step = posterior @ (design @ (weight * (y - risk)) - precision * coefficients)
        longest = np.abs(step).max()
        coefficients = coefficients + step * LONGEST_STEP / max(longest, LONGEST_STEP)
        # MacKay's update: the slopes' squares, over how many of them the data determine.
        determined = len(standard) - np.diag(posterior)[1:].sum() / prior_variance
        slopes = coefficients[1:]
        updated = (slopes @ slopes + TYPICAL_SLOPE**2) / (determined + 1)
        if max(longest, abs(updated / prior_variance - 1)) < SETTLED:
            return coefficients, posterior
        prior_variance = updated
    return None


def misfit_variance(x: Floats, coefficients: Floats, y: Floats, weight: Floats) -> float:
    """The mean square by which the true log-odds leave a straight line; 0 unless that is clear.

    It comes from a score test of bends in the strongest predictors and in their sum. `x` is
    (columns, rows), complete.
    """
    weight = weight * weight.sum() / (weight @ weight)
    design = np.vstack([np.ones(y.size), x])
    score = coefficients @ design
    strongest = np.vstack([score, x[np.argsort(-np.abs(coefficients[1:]))[:BENT]]])
    knots = np.quantile(strongest, [1 / 3, 2 / 3], axis=1)[..., None]
    bends = np.maximum(strongest - knots, 0).reshape(-1, y.size)
    risk = expit(score)
    # Without a floor, one surprise among the nearly certain would pass for a bend.
    root = np.sqrt(weight * np.maximum(risk * (1 - risk), LEAST_VARIANCE))
    residual = weight * (y - risk) / root
    explained, ranks = [], []
    for terms in (design, np.vstack([design, bends])):
        slopes, _, rank, _ = np.linalg.lstsq((terms * root).T, residual, rcond=1e-8)
        explained.append(float(np.sum((slopes @ terms * root) ** 2)))
        ranks.append(int(rank))
    statistic, freedom = explained[1] - explained[0], ranks[1] - ranks[0]
    if not freedom or chdtrc(freedom, max(statistic, 0)) > CLEAR_MISFIT:
        return 0.0
    return TAILS * (statistic - freedom) / float(root @ root)
