"""How good held-out forecasts were. A person has many, so intervals are clustered by person."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from prodroma.arrays import Flags, Floats, Ints
from prodroma.config import Strict
from prodroma.models.forecast.distribution import Distribution
from prodroma.stats.calibration import log_odds
from prodroma.stats.estimate import Estimate, root_interval, share_interval
from prodroma.stats.logistic import fit_logistic
from prodroma.stats.onsets import Onsets
from prodroma.stats.roc import placements
from prodroma.stats.survival import status_at
from prodroma.validation.metrics.probabilities import SLOPE_INFLATION
from prodroma.validation.out_of_fold import INFLATION

PEOPLE_PER_GROUP, MOST_GROUPS = 50, 10
# Two similar models differ by the luck of their fits too: by this share of an AUC's variance.
LUCK_OF_FITS = 0.05


class Errors(Strict):
    """Of the mean, of the median, and of the 95% band."""

    rmse: Estimate
    mae: Estimate
    coverage: Estimate
    width: Estimate


class RiskAccuracy(Strict):
    """Of the risk within `years`, over the `visits` without dementia of `n` people."""

    years: int
    n: int
    visits: int
    events: int
    auc: Estimate
    # From the first visit's values and the time since, scored at the same visits.
    first_visit_auc: Estimate
    auc_gain: Estimate
    calibration_slope: Estimate
    predicted: float
    observed: Estimate


def clustered_variance(person: Ints, influence: Floats) -> float:
    """With the factor by which cross-validated figures vary more."""
    totals = np.bincount(person, influence)
    n = int(np.count_nonzero(np.bincount(person)))
    return INFLATION * float(totals @ totals) * n / max(n - 1, 1)


def _mean(person: Ints, values: Floats, weight: Floats) -> tuple[float, float]:
    share = weight / weight.sum()
    mean = float(share @ values)
    return mean, clustered_variance(person, share * (values - mean))


def _share(person: Ints, holds: Flags, weight: Floats) -> Estimate:
    """Wilson's interval, for as many independent scores as would vary that much."""
    share, variance = _mean(person, holds * 1.0, weight)
    if holds.all() or not holds.any() or not variance:
        return share_interval(round(share, 12), np.unique(person).size)
    return share_interval(share, min(share * (1 - share) / variance, person.size / INFLATION))


def points_of(found: Distribution) -> Floats:
    """Rows of the mean, the median, and the band's low and high."""
    return np.array([found.mean(), found.quantile(0.5), *found.band()])


def errors_of(points: Floats, scores: Floats, person: Ints, weight: Floats) -> Errors:
    mean, median, low, high = points
    return Errors(
        rmse=root_interval(*_mean(person, (mean - scores) ** 2, weight), 2),
        mae=root_interval(*_mean(person, np.abs(median - scores), weight), 1),
        coverage=_share(person, (low <= scores) & (scores <= high), weight),
        # It varies with the fit, which the people's own scatter cannot show.
        width=Estimate.of(np.average(high - low, weights=weight)),
    )


@dataclass(frozen=True)
class _Outcomes:
    """The visits whose outcome is known, weighted by one over the chance of that."""

    person: Ints
    fold: Ints
    positive: Flags
    weight: Floats

    def auc(self, risk: Floats) -> tuple[float, Floats]:
        """From pairs within a fold; with each visit's influence on it."""
        placed = placements(self.positive, risk, self.fold, self.weight)
        auc = float(np.average(placed[self.positive], weights=self.weight[self.positive]))
        totals = np.bincount(self.positive, self.weight)[self.positive * 1]
        return auc, self.weight * (placed - auc) / totals

    def slope(self, risk: Floats) -> Estimate:
        x = np.array([np.ones(risk.size), log_odds(risk)])
        fit = fit_logistic(x[1:], self.positive * 1.0, self.weight)
        residual = self.weight * (self.positive - expit(fit.coefficients @ x))
        influence = (fit.covariance[1] @ x) * residual
        variance = SLOPE_INFLATION * clustered_variance(self.person, influence)
        return Estimate.normal(fit.coefficients[1], variance)


def risk_accuracy(
    risks: Floats, after: Onsets, years: int, person: Ints, fold: Ints
) -> RiskAccuracy:
    """`risks` has a row from the history and one from the first visit. Death counts as no onset."""
    status, weight = np.empty((2, person.size))
    # Those at high risk are lost sooner, so the chance of being followed is found by risk group.
    n_groups = np.clip(np.unique(person).size // PEOPLE_PER_GROUP, 1, MOST_GROUPS)
    for own in np.array_split(np.argsort(risks[0]), n_groups):
        status[own], weight[own] = status_at(after.midpoints[own], after.event[own], years)
    known = ~np.isnan(status)
    seen = _Outcomes(person[known], fold[known], status[known] == 1, weight[known])
    (auc, influence), (first, first_influence) = (seen.auc(row[known]) for row in risks)
    variance, first_variance, gain_variance = (
        clustered_variance(seen.person, each)
        for each in (influence, first_influence, influence - first_influence)
    )
    gain_variance += LUCK_OF_FITS * variance
    return RiskAccuracy(
        years=years,
        n=np.unique(person).size,
        visits=person.size,
        events=np.unique(seen.person[seen.positive]).size,
        auc=Estimate.normal(auc, variance, 0, 1),
        first_visit_auc=Estimate.normal(first, first_variance, 0, 1),
        auc_gain=Estimate.normal(auc - first, gain_variance),
        calibration_slope=seen.slope(risks[0, known]),
        predicted=float(risks[0].mean()),
        observed=_share(seen.person, seen.positive, seen.weight),
    )
