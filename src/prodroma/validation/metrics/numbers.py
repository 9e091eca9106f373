"""Metrics of predicted numbers."""

import numpy as np

from prodroma.arrays import Floats
from prodroma.stats.estimate import Estimate, root_interval
from prodroma.validation.metrics.base import Judged, Measured, Metric, mean_of, z_test
from prodroma.validation.out_of_fold import OutOfFold

# With nothing to learn, a cross-validated R² still varies by about this over the number of people,
# and the delta method sees none of it.
R2_AT_CHANCE = 2.0
# The same of a difference between two models that learn the same thing.
R2_BETWEEN_FITS = 5.0


def _squares(held: OutOfFold) -> Floats:
    return (held.predictions - held.y) ** 2


def _share_of_spread(losses: Floats, held: OutOfFold) -> tuple[float, float]:
    """The mean loss over the outcome's variance, and that ratio's variance by the delta method.

    The variance is about each stratum's own mean: knowing the stratum earns no credit.
    """
    totals = np.bincount(held.strata, held.weight)
    means = np.bincount(held.strata, held.weight * held.y) / np.maximum(totals, 1e-300)
    spread = (held.y - means[held.strata]) ** 2
    if not (total := float(np.average(spread, weights=held.weight))):
        return np.nan, np.nan
    ratio = mean_of(losses, held)[0] / total
    return ratio, mean_of((losses - ratio * spread) / total, held)[1]


def _r2(held: OutOfFold) -> Measured:
    unexplained, variance = _share_of_spread(_squares(held), held)
    if held.inflation > 1:
        variance += (R2_AT_CHANCE / held.y.size) ** 2
    return Measured.normal(1 - unexplained, variance, highest=1)


def _r2_difference(first: OutOfFold, second: OutOfFold) -> tuple[Estimate, float]:
    gain, variance = _share_of_spread(_squares(second) - _squares(first), first)
    if first.inflation > 1:
        unexplained = min(_share_of_spread(_squares(each), each)[0] for each in (first, second))
        variance += (R2_BETWEEN_FITS * unexplained / first.y.size) ** 2
    return z_test(gain, variance)


def _skewness_of_mean(losses: Floats, weight: Floats) -> float:
    each = losses.mean(axis=0)
    parts = weight * (each - np.average(each, weights=weight))
    spread = float(parts @ parts)
    return float((parts**3).sum()) / spread**1.5 if spread else 0.0


def _rmse(held: OutOfFold) -> Measured:
    mean, variance = mean_of(squares := _squares(held), held)
    interval = root_interval(mean, variance, 2, _skewness_of_mean(squares, held.weight))
    return Measured(interval, variance / (4 * mean) if mean else 0.0)


def _squared_error(predicted: Floats, judged: Judged) -> Floats:
    """For the probabilities of several classes, the sum over them."""
    assert judged.event is None, "a censored time has no squared error"
    return (judged.errors(predicted) ** 2).sum(axis=1)


R2 = Metric(
    key="r2",
    label="R²",
    chance=0.0,
    measure=_r2,
    as_published=True,
    difference=_r2_difference,
)
RMSE = Metric(key="rmse", label="RMSE", format="g", better="lower", scale="log", measure=_rmse)
MAE = Metric(
    key="mae",
    label="Mean absolute error",
    format="g",
    better="lower",
    scale="log",
    measure=lambda held: Measured.normal(*mean_of(np.abs(held.predictions - held.y), held), 0),
)
SQUARED_ERROR = Metric(
    key="squared_error",
    label="Squared error",
    format="g",
    better="lower",
    loss=_squared_error,
    needs_probability=True,
)
