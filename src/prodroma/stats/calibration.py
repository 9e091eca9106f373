"""Whether predicted probabilities match what happens, and how to mend them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from prodroma.arrays import Floats, StoredFloats
from prodroma.stats.estimate import Z95
from prodroma.stats.logistic import fit_coefficients, fit_logistic

# A unanimous forest says 0 or 1, which has no log-odds.
NEARLY_CERTAIN = 1e-6


def log_odds(probability: Floats, limit: float = NEARLY_CERTAIN) -> Floats:
    return logit(np.clip(probability, limit, 1 - limit))


WIDEST_SLOPE_ERROR = 10


def calibration_intercept(y: Floats, probability: Floats, weight: Floats) -> tuple[float, float]:
    """The shift of the log-odds that fits, and its variance. Below 0, risks run too high."""
    fit = fit_logistic(np.empty((0, y.size)), y, weight, offset=log_odds(probability))
    return fit.coefficients[0], fit.covariance[0, 0]


def calibration_slope(y: Floats, probability: Floats, weight: Floats) -> tuple[float, float]:
    """The slope on the log-odds, and its variance. Below 1, risks are too extreme."""
    fit = fit_logistic(log_odds(probability)[None], y, weight)
    # Predictions that hardly differ give a slope in the thousands, which means nothing.
    if fit.rank < 2 or fit.covariance[1, 1] > WIDEST_SLOPE_ERROR**2:
        return np.nan, np.nan
    return fit.coefficients[1], fit.covariance[1, 1]


@dataclass(frozen=True, slots=True)
class Recalibration:
    """A straight line on the log-odds. The slope is positive, so the ranking is kept."""

    intercept: float
    slope: float

    def apply(self, probability: Floats) -> Floats:
        return expit(self.intercept + self.slope * log_odds(probability))

    def after(self, first: "Recalibration") -> "Recalibration":
        return Recalibration(
            self.intercept + self.slope * first.intercept, self.slope * first.slope
        )


FLATTEST = 1e-3


def fit_recalibration(y: Floats, probability: Floats, weight: Floats) -> Recalibration:
    """Platt scaling. A score that points the wrong way is flattened, never turned round."""
    score = log_odds(probability)
    (intercept, slope), _ = fit_coefficients(score[None], y, weight, np.zeros(y.size))
    if slope < FLATTEST:
        slope = FLATTEST
        (intercept,), _ = fit_coefficients(np.empty((0, y.size)), y, weight, slope * score)
    return Recalibration(float(intercept), float(slope))


@dataclass(frozen=True, slots=True)
class ObservedRate:
    """The share of positives among held-out people, as a line on their predicted log-odds."""

    coefficients: StoredFloats
    covariance: StoredFloats

    def __post_init__(self) -> None:
        if self.coefficients.shape != (2,) or self.covariance.shape != (2, 2):
            raise ValueError("the observed rate needs two coefficients and their covariance")

    def interval(self, probability: Floats) -> tuple[Floats, Floats]:
        """The 95% band of that share, stretched to hold the prediction."""
        terms = np.stack([np.ones(probability.size), log_odds(probability)])
        low, high = wald_band(self.coefficients @ terms, terms, self.covariance)
        return np.minimum(low, probability), np.maximum(high, probability)


def wald_band(centre: Floats, terms: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """95% limits of probabilities, from their log-odds and the (terms, rows) that gave them."""
    margin = Z95 * np.sqrt(np.maximum(((covariance @ terms) * terms).sum(axis=0), 0))
    return expit(centre - margin), expit(centre + margin)
