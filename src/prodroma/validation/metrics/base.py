"""What a metric is.

Every metric is computed repeat by repeat and then averaged. Its variance is that of one repeat:
repeats reuse the same people, so they do not narrow it.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Literal, NamedTuple

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.stats.estimate import Estimate, two_sided_p
from prodroma.validation.out_of_fold import OutOfFold

Performance = dict[str, Estimate]
# Where there is little to learn, each pair's luck counts twice: once in training, once in testing.
# The factor is then this, and falls to the usual one between so many standard errors from chance.
INFLATION_AT_CHANCE, NEAR_CHANCE = 2.0, (3.0, 5.0)
# Two models that learn the same thing differ by the luck of their fits, which a paired variance
# misses. A share of the better one's variance is added: this over its z², up to a limit.
LUCK_OF_FITS, MOST_LUCK = 2.5, 0.5


class Measured(NamedTuple):
    estimate: Estimate
    variance: float = math.nan

    @classmethod
    def normal(
        cls, value: float, variance: float, lowest: float = -math.inf, highest: float = math.inf
    ) -> "Measured":
        return cls(Estimate.normal(value, variance, lowest, highest), variance)


class Judged(NamedTuple):
    """The people on whom candidates are compared. Only those of one fold share a model."""

    y: Floats
    folds: Ints
    event: Floats | None = None

    def errors(self, predicted: Floats) -> Floats:
        """As (candidates, classes or 1, people)."""
        if predicted.ndim == 3:
            return predicted - (self.y == np.arange(predicted.shape[1])[:, None])
        return (predicted - self.y)[:, None]


@dataclass(frozen=True, kw_only=True)
class Metric:
    key: str
    label: str
    format: str = ".2f"
    better: Literal["higher", "lower"] | None = "higher"
    chance: float | None = None
    # On which its estimates are nearest to normal.
    scale: Literal["identity", "logit", "log"] = "identity"
    # Of held-out people whose outcome is known.
    measure: Callable[[OutOfFold], Measured] | None = None
    # The first minus the second on the same people, and the p of no difference.
    difference: Callable[[OutOfFold, OutOfFold], tuple[Estimate, float]] | None = None
    # What tuning minimises, as (candidates, people). It is a mean of one loss for each person,
    # so that the difference between two candidates has a standard error.
    loss: Callable[[Floats, Judged], Floats] | None = None
    # Whether the loss needs a score to be recalibrated first.
    needs_probability: bool = False
    # Whether it is a mean over pairs of people.
    of_pairs: bool = False
    # Whether it counts yes/no calls; and the cut-off that tuning for it implies.
    of_calls: bool = False
    cutoff: float | Literal["harmonic_mean"] | None = None
    # Whether a paper's shortcut is reported for it, beside the validated figure.
    as_published: bool = False
    in_a_sentence: str | None = None

    @property
    def phrase(self) -> str:
        is_acronym = self.label[:2] == self.label[:2].upper()
        lowered = self.label if is_acronym else self.label[0].lower() + self.label[1:]
        return self.in_a_sentence or lowered

    def measured(self, held: OutOfFold) -> Measured:
        assert self.measure, f"{self.key} is only a loss"
        return self.measure(held)

    def estimate(self, held: OutOfFold) -> Estimate:
        return self.measured(held).estimate

    def compare(self, first: OutOfFold, second: OutOfFold) -> tuple[Estimate, float]:
        assert self.difference, f"{self.key} has no paired test"
        return self.difference(first, second)

    def losses(self, predicted: Floats, judged: Judged) -> Floats:
        assert self.loss, f"{self.key} has no loss"
        return self.loss(predicted, judged)


def defined_in(module: ModuleType) -> tuple[Metric, ...]:
    return tuple(each for each in vars(module).values() if isinstance(each, Metric))


def reported_by(*modules: ModuleType) -> tuple[Metric, ...]:
    """In the order of their definitions, without those that are only losses."""
    return tuple(each for module in modules for each in defined_in(module) if each.measure)


def performance(metrics: Iterable[Metric], held: OutOfFold) -> Performance:
    """A model without a cut-off makes no calls, so their metrics are left out."""
    return {m.key: m.estimate(held) for m in metrics if held.cutoffs.size or not m.of_calls}


def widened_near_chance(held: OutOfFold, share: float, variance: float) -> float:
    """The variance of a cross-validated share of pairs, from one that has the usual factor."""
    if held.inflation == 1 or not variance > 0:
        return variance
    plain = variance / held.inflation
    factors = (max(INFLATION_AT_CHANCE, held.inflation), held.inflation)
    return plain * float(np.interp(abs(share - 0.5) / plain**0.5, NEAR_CHANCE, factors))


def luck_of_fits(held: OutOfFold, *measured: Measured) -> float:
    """What cross-validation adds to the variance of a difference between two shares of pairs."""
    best = max(measured, key=lambda each: each.estimate.estimate or 0.0)
    if held.inflation == 1 or best.estimate.estimate is None or not best.variance > 0:
        return 0.0
    squared_z = max(best.estimate.estimate - 0.5, 1e-9) ** 2 / best.variance
    return best.variance * min(LUCK_OF_FITS / squared_z, MOST_LUCK)


def z_test(difference: float, variance: float) -> tuple[Estimate, float]:
    return Estimate.normal(difference, variance), two_sided_p(difference, variance)


def mean_of(values: Floats, held: OutOfFold) -> tuple[float, float]:
    """The weighted mean of (repeats, people) values, and its variance."""
    share = held.weight / held.weight.sum()
    means = values @ share
    spread = ((values - means[:, None]) ** 2 @ share**2).mean()
    return float(means.mean()), float(held.inflation * spread * share.size / max(share.size - 1, 1))
