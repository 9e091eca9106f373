"""A figure with its 95% interval: the shape of every metric."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from prodroma.arrays import Floats, Ints

Z95 = 1.959963984540054


@dataclass(frozen=True, slots=True)
class Estimate:
    """`None` stands for a figure that is undefined, or a side that has no bound."""

    estimate: float | None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, estimate: float, low: float = math.nan, high: float = math.nan) -> Self:
        if not math.isfinite(estimate):
            return cls(None)
        return cls(*(float(v) if math.isfinite(v) else None for v in (estimate, low, high)))

    @classmethod
    def normal(
        cls, estimate: float, variance: float, lowest: float = -math.inf, highest: float = math.inf
    ) -> Self:
        margin = Z95 * math.sqrt(max(variance, 0.0))
        return cls.of(estimate, max(estimate - margin, lowest), min(estimate + margin, highest))

    @classmethod
    def from_draws(cls, estimate: float, draws: Floats) -> Self:
        """The middle 95% of the draws, stretched to hold the estimate."""
        draws = np.sort(draws[np.isfinite(draws)])
        if not draws.size:
            return cls.of(estimate)
        # As np.quantile, whose overhead would be most of the cost.
        places = (draws.size - 1) * np.array([0.025, 0.975])
        low, high = np.interp(places, np.arange(draws.size), draws)
        return cls.of(estimate, min(low, estimate), max(high, estimate))

    def reaching(self, other: "Estimate") -> "Estimate":
        """The same figure, with an interval that also spans the other's."""
        if self.low is None or self.high is None or other.low is None or other.high is None:
            return self
        return Estimate(self.estimate, min(self.low, other.low), max(self.high, other.high))


def two_sided_p(difference: float, variance: float) -> float:
    """The normal test of no difference. Without any variance there is no evidence."""
    if not variance > 0:
        return 1.0
    return math.erfc(abs(difference) / math.sqrt(2 * variance))


def risk_interval(risk: float, variance: float) -> Estimate:
    """On the scale of the log cumulative hazard, which suits small risks and keeps to 0 and 1."""
    if not 0 < risk < 1:
        return Estimate.normal(risk, variance, 0, 1)
    hazard = -math.log1p(-risk)
    factor = math.exp(min(Z95 * math.sqrt(max(variance, 0)) / ((1 - risk) * hazard), 30))
    return Estimate.of(risk, -math.expm1(-hazard / factor), -math.expm1(-hazard * factor))


def root_interval(mean: float, variance: float, power: int, skewness: float = 0.0) -> Estimate:
    """The root of a mean of errors to this power. Those are skewed, so it is on the log scale.

    Given the mean's `skewness`, it also reaches the upper limit of Hall's cubic transformation.
    """
    error = math.sqrt(variance)
    factor = math.exp(min(Z95 * error / mean, 30)) if mean else 1.0
    high = mean * factor
    if skewness > 1e-6:
        reach = 3 * (1 - math.cbrt(1 - skewness * (Z95 + skewness / 6))) / skewness
        high = max(high, mean + reach * error)
    return Estimate.of(*(each ** (1 / power) for each in (mean, mean / factor, high)))


def share_interval(share: float, n: float) -> Estimate:
    """Wilson's score interval."""
    pull = Z95**2 / n
    centre = (share + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate.of(
        share, max(min(centre - margin, share), 0), min(max(centre + margin, share), 1)
    )


def katz_ratio(counts: Ints, row: int) -> tuple[float, float, float]:
    """A likelihood ratio with its bounds (Katz et al. 1978). If a count is 0, each gains a half."""
    filled = counts + (0.0 if counts.all() else 0.5)
    (sick, well), (all_sick, all_well) = filled[row], filled.sum(axis=0)
    estimate = float((sick / all_sick) / (well / all_well))
    margin = math.exp(Z95 * math.sqrt(1 / sick - 1 / all_sick + 1 / well - 1 / all_well))
    return estimate, estimate / margin, estimate * margin
