"""A test with a negative, an intermediate and a positive zone. A high score points to positive.

Counts are (zones, 2): each zone's people with the condition, then those without.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, betaincinv, expit, logit

from prodroma.arrays import Flags, Floats, Ints
from prodroma.stats.estimate import Estimate, katz_ratio, share_interval

NEGATIVE, INTERMEDIATE, POSITIVE = range(3)
ZONES = ("negative", "intermediate", "positive")


@dataclass(frozen=True, slots=True)
class Choice:
    """A cut-off with its interval, and the cut-off that each person's absence would give."""

    cutoff: Estimate
    without_each: Floats


def flipped(value: Estimate) -> Estimate:
    """For a score with the other sign."""
    return Estimate(*(None if v is None else -v for v in (value.estimate, value.high, value.low)))


def for_sensitivity(positive: Flags, score: Floats, target: float) -> Choice:
    """The highest cut-off that reaches the target, midway between two observed scores.

    Its interval is that of a quantile, from order statistics, and assumes no distribution. Leaving
    a person out keeps the number of misses allowed, so that it is this cut-off that is judged.
    """
    cases = np.sort(score[positive])
    seen, place, ties = np.unique(score, return_inverse=True, return_counts=True)
    # Past either end, everyone falls on one side; by enough to show in print.
    below, above = (np.maximum(np.diff(end), np.ptp(seen) / 1000) for end in (seen[:2], seen[-2:]))
    padded = np.concatenate([seen[:1] - below, seen, seen[-1:] + above])
    misses = min(math.floor((1 - target) * cases.size + 1e-9), cases.size - 2)

    def beside(rank: int, side: int) -> float:
        if not 0 <= rank < cases.size:
            return math.nan
        at = np.searchsorted(seen, cases[rank]) + 1
        return float(padded[at] + padded[at + side]) / 2

    at_most = bdtr(np.arange(cases.size + 1), cases.size, 1 - target)
    low, high = np.searchsorted(at_most, [0.025, 0.975]).tolist()
    cutoff = Estimate.of(beside(misses, -1), beside(low - 1, -1), beside(max(high, misses), 1))

    is_counted = positive & (score <= cases[misses])
    anchor = np.searchsorted(seen, np.where(is_counted, cases[misses + 1], cases[misses]))
    is_only_neighbour = (place == anchor - 1) & (ties[place] == 1)
    return Choice(cutoff, (seen[anchor] + padded[anchor - is_only_neighbour]) / 2)


def for_specificity(positive: Flags, score: Floats, target: float) -> Choice:
    mirrored = for_sensitivity(~positive, -score, target)
    return Choice(flipped(mirrored.cutoff), -mirrored.without_each)


def zone_counts(positive: Flags, zone: Ints) -> Ints:
    return np.bincount(2 * zone + ~positive, minlength=6).reshape(3, 2)


def exact_share(count: int, n: int) -> Estimate:
    """Clopper and Pearson's interval."""
    low = betaincinv(count, n - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, n - count, 0.975) if count < n else 1.0
    return Estimate.of(count / n, low, high)


def _bounds(value: Estimate) -> tuple[float, float, float]:
    return value.estimate or 0.0, value.low or 0.0, value.high or 0.0


def _least_ratio(top: Estimate, bottom: Estimate) -> float:
    """From the intervals of two independent shares: Donner and Zou (2012), MOVER for a ratio."""
    (first, low, _), (second, _, high) = _bounds(top), _bounds(bottom)
    above = low * (2 * first - low)
    below = high * (2 * second - high)
    product = first * second
    return above / (product + math.sqrt(max(product**2 - above * below, 0))) if above else 0.0


@dataclass(frozen=True, slots=True)
class ZoneTable:
    """Where cut-offs were chosen in the same people, the number of errors is fixed by the target
    and small. Wilson's and Katz's intervals then cover too seldom, so `is_exact` asks for others.
    """

    counts: Ints
    is_exact: bool

    def share(self, count: Ints, among: Ints) -> Estimate:
        part, n = int(count.sum()), int(among.sum())
        if not n:
            return Estimate(None)
        return exact_share(part, n) if self.is_exact else share_interval(part / n, n)

    def _rates(self, zone: int) -> tuple[Estimate, Estimate]:
        sick, well = (self.share(column[zone], column) for column in self.counts.T)
        return sick, well

    def _ratio(self, zone: int) -> tuple[float, float, float]:
        used = self.counts.sum(axis=1) > 0
        if not (used[zone] and self.counts.any(axis=0).all()):
            return math.nan, math.nan, math.nan
        katz = katz_ratio(self.counts[used], int(used[:zone].sum()))
        if not self.is_exact:
            return katz
        sick, well = self._rates(zone)
        least_inverse = _least_ratio(well, sick)
        high = 1 / least_inverse if least_inverse else math.inf
        return katz[0], min(_least_ratio(sick, well), katz[0]), max(high, katz[0])

    def likelihood_ratio(self, zone: int) -> Estimate:
        return Estimate.of(*self._ratio(zone))

    def at_prevalence(self, prevalence: float) -> dict[str, Estimate]:
        """By Bayes' rule, taking each class to fall into the zones as it does here."""
        with np.errstate(divide="ignore"):
            ppv = expit(logit(prevalence) + np.log(self._ratio(POSITIVE)))
            npv = expit(-logit(prevalence) - np.log(self._ratio(NEGATIVE)))[[0, 2, 1]]
        rates = np.array([_bounds(each) for each in self._rates(INTERMEDIATE)])
        weights = np.array([prevalence, 1 - prevalence])
        middle = weights @ rates[:, 0]
        down, up = np.hypot(*(weights[:, None] * (rates[:, 1:] - rates[:, :1])))
        between = Estimate.of(middle, max(middle - down, 0), min(middle + up, 1))
        return {"ppv": Estimate.of(*ppv), "npv": Estimate.of(*npv), "intermediate": between}

    def measures(self) -> dict[str, Estimate]:
        """A definite result is one outside the intermediate zone."""
        negative, between, positive = self.counts
        sick, well = self.counts.T
        definite = negative + positive
        return {
            "ppv": self.share(positive[0], positive),
            "npv": self.share(negative[1], negative),
            "intermediate": self.share(between, self.counts),
            "sensitivity": self.share(sick[INTERMEDIATE:], sick),
            "specificity": self.share(well[:POSITIVE], well),
            "sensitivity_definite": self.share(positive[0], definite[0]),
            "specificity_definite": self.share(negative[1], definite[1]),
            "accuracy_definite": self.share(positive[0] + negative[1], definite),
        }
