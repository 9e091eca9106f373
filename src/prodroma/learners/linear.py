"""Predictors that are only coefficients."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit

from prodroma.arrays import Floats, StoredFloats
from prodroma.compiled import kernel
from prodroma.stats.calibration import log_odds
from prodroma.stats.linear_algebra import dot, factorise, solve, weighted_gram, with_intercept

Link = Literal["identity", "logit"]
# In standard errors; and the least probability whose log-odds rounding leaves alone.
SMALL_STEP, SUREST = 1e-3, 1e-10


@dataclass(frozen=True, slots=True)
class Linear:
    """Intercept first. Only plain regression has a covariance, and only it can be `separated`."""

    coefficients: StoredFloats
    link: Link = "logit"
    covariance: StoredFloats | None = None
    separated: bool = False
    kind: Literal["linear"] = "linear"

    def linear_term(self, x: Floats) -> Floats:
        return self.coefficients[0] + self.coefficients[1:] @ x

    def predict(self, x: Floats) -> Floats:
        return expit(self.linear_term(x)) if self.link == "logit" else self.linear_term(x)

    def fits(self, n_columns: int) -> bool:
        size = n_columns + 1
        return self.coefficients.shape == (size,) and (
            self.covariance is None or self.covariance.shape == (size, size)
        )


def between_cuts(cumulative: Floats) -> Floats:
    """From the probabilities of each class or a lower one, as (..., classes - 1, rows)."""
    return np.diff(cumulative, axis=-2, prepend=0.0, append=1.0)


def class_probabilities(coefficients: Floats, x: Floats, ordered: bool) -> Floats:
    """`coefficients` is (..., classes, 1 + columns), laid out as in `class_regression`."""
    linear = coefficients[..., :1] + coefficients[..., 1:] @ x
    if ordered:
        return between_cuts(expit(linear[..., 1:, :] - linear[..., :1, :]))
    odds = np.exp(linear - linear.max(axis=-2, keepdims=True))
    return odds / odds.sum(axis=-2, keepdims=True)


@dataclass(frozen=True, slots=True)
class ClassLinear:
    """Multinomial or proportional-odds coefficients. Only plain regression has a covariance."""

    coefficients: StoredFloats
    ordered: bool
    covariance: StoredFloats | None = None
    separated: bool = False
    kind: Literal["class_linear"] = "class_linear"

    @property
    def n_classes(self) -> int:
        return len(self.coefficients)

    def predict(self, x: Floats) -> Floats:
        return class_probabilities(self.coefficients, x, self.ordered)

    def log_odds_with_variance(self, x: Floats) -> tuple[Floats, Floats]:
        """Of each class against the rest, by the delta method, with central differences."""
        assert self.covariance is not None
        variances, directions = np.linalg.eigh(self.covariance)
        variance = np.zeros((len(self.coefficients), x.shape[1]))
        for along in (directions * np.sqrt(np.maximum(variances, 0))).T:
            step = SMALL_STEP * along.reshape(self.coefficients.shape)
            moved = np.array([self.coefficients + step, self.coefficients - step])
            up, down = log_odds(class_probabilities(moved, x, self.ordered), SUREST)
            variance += ((up - down) / (2 * SMALL_STEP)) ** 2
        return log_odds(self.predict(x), SUREST), variance

    def fits(self, n_columns: int) -> bool:
        size = self.coefficients.size
        return (
            self.coefficients.shape[1:] == (n_columns + 1,)
            and len(self.coefficients) > 1
            and (self.covariance is None or self.covariance.shape == (size, size))
        )


@kernel
def least_squares(x: Floats, y: Floats, weight: Floats) -> Floats:
    design = with_intercept(x)
    factor, coefficients = np.empty((len(design), len(design))), np.empty(len(design))
    weighted_gram(design, weight, factor)
    weighted = weight * y
    for j in range(len(design)):
        coefficients[j] = dot(design[j], weighted)
    factorise(factor)
    solve(factor, coefficients)
    return coefficients
