"""Random-effects meta-analysis, with a prediction interval for a new study or site.

The variance between sites is the restricted maximum likelihood (REML) estimate. The confidence
interval is Hartung and Knapp's, never narrower than with the usual standard error. The plug-in
prediction interval has k - 2 degrees of freedom (Higgins, Thompson and Spiegelhalter 2009, JRSS A
172:137). In R's metafor: predict(rma(y, v, method = "REML", test = "adhoc"), pi.type = "riley").

That interval takes the variance between sites as known, though small sites often put it at 0. So
from five sites it is widened to hold the same paper's Bayesian interval, with flat priors on the
mean and the SD.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax, stdtrit

from prodroma.arrays import Floats
from prodroma.stats.roots import root

# The restricted likelihood can have two peaks, so a grid finds the higher before it is refined.
GRID_POINTS = 64
REFINEMENTS = 7
POSTERIOR_POINTS = 400
# With fewer sites, the t distribution's tails alone make the plug-in interval wide enough.
WIDENED_FROM = 5


@dataclass(frozen=True, slots=True)
class RandomEffects:
    """`i_squared` is the share of the estimates' variance that is not sampling error."""

    mean: float
    confidence: tuple[float, float]
    plug_in: tuple[float, float]
    prediction: tuple[float, float]
    tau_squared: float
    i_squared: float


def _restricted_deviance(tau_squared: Floats, estimates: Floats, variances: Floats) -> Floats:
    weight = 1 / (variances + tau_squared[:, None])
    total = weight.sum(axis=1)
    residual = estimates - (weight @ estimates / total)[:, None]
    return np.log(total) + (weight * residual**2 - np.log(weight)).sum(axis=1)


def _between_variance(estimates: Floats, variances: Floats) -> float:
    highest = 2 * float(np.ptp(estimates)) ** 2 + variances.max()
    grid = np.append(0, np.geomspace(variances.min() / 1000, highest, GRID_POINTS))
    for _ in range(REFINEMENTS):
        best = int(np.argmin(_restricted_deviance(grid, estimates, variances)))
        found = float(grid[best])
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, grid.size - 1)], GRID_POINTS)
    return found


def posterior_prediction(estimates: Floats, variances: Floats) -> tuple[float, float]:
    """The restricted likelihood is the SD's posterior, and given the SD a new site is normal."""
    # Evenly spaced in an angle, the grid reaches the long tail that few sites leave.
    angle = (np.arange(POSTERIOR_POINTS) + 0.5) * np.pi / (2 * POSTERIOR_POINTS)
    tau_squared = (estimates.var() + variances.min()) * np.tan(angle) ** 2
    deviance = _restricted_deviance(tau_squared, estimates, variances)
    chance = softmax(-deviance / 2 - 2 * np.log(np.cos(angle)))
    weight = 1 / (variances + tau_squared[:, None])
    means = weight @ estimates / weight.sum(axis=1)
    spreads = np.sqrt(tau_squared + 1 / weight.sum(axis=1))
    ends = (means - 3 * spreads).min(), (means + 3 * spreads).max()

    def quantile(share: float) -> float:
        return root(lambda at: float(chance @ ndtr((at - means) / spreads)) - share, *ends)

    return quantile(0.025), quantile(0.975)


def random_effects(estimates: Floats, variances: Floats) -> RandomEffects:
    """From two or more estimates with positive variances. Two give no prediction interval (NaN)."""
    k, tau_squared = estimates.size, _between_variance(estimates, variances)
    weight = 1 / (variances + tau_squared)
    mean = float(weight @ estimates / weight.sum())
    scatter = weight @ (estimates - mean) ** 2 / (k - 1)
    variance = max(scatter, 1.0) / weight.sum()
    margin = stdtrit(k - 1, 0.975) * math.sqrt(variance)
    reach = stdtrit(k - 2, 0.975) * math.sqrt(variance + tau_squared) if k > 2 else math.nan
    low, high = posterior_prediction(estimates, variances) if k >= WIDENED_FROM else (mean, mean)
    precision = 1 / variances
    typical = (k - 1) * precision.sum() / (precision.sum() ** 2 - precision @ precision)
    return RandomEffects(
        mean=mean,
        confidence=(mean - margin, mean + margin),
        plug_in=(mean - reach, mean + reach),
        prediction=(min(mean - reach, low), max(mean + reach, high)),
        tau_squared=tau_squared,
        i_squared=float(tau_squared / (tau_squared + typical)),
    )
