"""Leaving out one site at a time, which is also called internal-external cross-validation.

Each site's figures are pooled by random effects, on the scale on which a metric is nearest to
normal (Debray et al. 2017, BMJ 356:i6460).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from prodroma.arrays import Flags, Ints
from prodroma.cohort.describe import hidden_cells
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.disclosure import Frozen
from prodroma.stats.estimate import Z95, Estimate
from prodroma.stats.meta_analysis import random_effects
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics.base import (
    INFLATION_AT_CHANCE,
    Measured,
    Metric,
    Performance,
    performance,
)
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.schemes.base import Resampling, Scheme, Splits

# One to hold out, and two for the inner folds.
LEAST_SITES = 3
TOGETHER = "Unscored sites together"
TOO_SMALL = f"Too few people: fewer than {SMALL_COUNT}."
_Function = Callable[[Any], Any]
# Each scale's link, its inverse and its slope.
_SCALES: dict[str, tuple[_Function, _Function, _Function]] = {
    "identity": (lambda x: x, lambda x: x, np.ones_like),
    "logit": (logit, expit, lambda x: 1 / (x * (1 - x))),
    "log": (np.log, np.exp, lambda x: 1 / x),
}


class Site(Frozen):
    """One that cannot be scored has a `reason` in place of figures."""

    name: str
    n: int | None
    performance: Performance
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class Pooled:
    """`new_site` is the 95% prediction interval, and `tau` the SD between sites, on `scale`.

    `plug_in` is metafor's prediction interval, which takes `tau` as known.
    """

    sites: int
    new_site: Estimate
    tau: float
    i_squared: float
    scale: str
    plug_in: Estimate | None = None


_Found = dict[str, tuple[Estimate, Pooled]]


def pool(metric: Metric, measured: Sequence[Measured]) -> tuple[Estimate, Pooled] | None:
    usable = [(m.estimate.estimate, m.variance) for m in measured if m.variance > 0]
    if len(usable) < 2:
        return None
    values, variances = np.array(usable, float).T
    link, inverse, slope = _SCALES[metric.scale]
    # A share of 0 or 1 has no log-odds. This moves it by about half a person.
    inside = np.abs(values - np.sqrt(variances / 2))
    with np.errstate(divide="ignore"):
        values = np.where(np.isfinite(link(values)), values, inside)
    variances = variances * slope(values) ** 2
    found = random_effects(link(values), variances)
    # Each site trains the others' models, so among many sites errors are shared as in k-fold.
    least = Z95 * math.sqrt(INFLATION_AT_CHANCE / (1 / variances).sum())
    margin = max(found.confidence[1] - found.mean, least)
    confidence = found.mean - margin, found.mean + margin
    prediction = min(found.prediction[0], confidence[0]), max(found.prediction[1], confidence[1])
    with np.errstate(over="ignore"):
        mean, new_site, plug_in = (
            Estimate.of(*inverse(np.array([found.mean, *limits])))
            for limits in (confidence, prediction, found.plug_in)
        )
    tau = math.sqrt(found.tau_squared)
    return mean, Pooled(len(usable), new_site, tau, found.i_squared, metric.scale, plug_in)


def _measure(metrics: Sequence[Metric], held: OutOfFold) -> dict[str, Measured]:
    """One model predicts a whole site, so its figures vary as those of a frozen model do."""
    alone = replace(held, inflation=1.0, matched=None)
    return {metric.key: metric.measured(alone) for metric in metrics}


def _pool_all(metrics: Sequence[Metric], scored: Sequence[Mapping[str, Measured]]) -> _Found:
    found = {m.key: pool(m, [each[m.key] for each in scored]) for m in metrics}
    return {key: each for key, each in found.items() if each}


def _reaching_matched(
    figures: Performance, metrics: Sequence[Metric], held: OutOfFold, groups: Sequence[Flags]
) -> Performance:
    """As in k-fold, an interval also holds that of calling as many as the saved model does."""
    if held.matched is None:
        return figures
    calls, matched = [m for m in metrics if m.of_calls], replace(held, cutoffs=held.matched)
    theirs = _pool_all(calls, [_measure(calls, matched[own]) for own in groups])
    return {k: each.reaching(theirs[k][0]) if k in theirs else each for k, each in figures.items()}


def _site(name: str, n: int, measured: Mapping[str, Measured], reason: str | None) -> Site:
    figures = {key: each.estimate for key, each in measured.items()}
    return Site(name=name, n=n, performance=figures, reason=reason)


def _pooling_notes(headline: Metric, pooled: Pooled | None) -> list[str]:
    if pooled is None:
        return [
            f"Fewer than two sites are large enough for their own {headline.phrase}, so nothing is "
            "pooled: the figures are of everyone, compared within their sites."
        ]
    if pooled.sites < LEAST_SITES:
        return [
            f"Only two sites have their own {headline.phrase}. A prediction interval for a new "
            f"site needs {LEAST_SITES}."
        ]
    return []


class LeaveSiteOut(Scheme):
    name = "leave_site_out"
    keys = ("by",)
    needs_sites = True

    def objection(self, data: Dataset) -> str | None:
        assert data.sites is not None
        scored = data.scored & data.known
        sites = np.unique(data.sites[scored])
        if sites.size < LEAST_SITES:
            return (
                f"Too few sites: leaving out sites needs at least {LEAST_SITES}, and these people "
                f"come from {sites.size}. With two, fit on one and validate on the other."
            )
        if not any(np.ptp(data.kinds[scored & (data.sites == site)]) for site in sites):
            return (
                "Within each site everyone has the same outcome, so predicting it cannot be told "
                "from predicting the site."
            )
        return None

    def outer(self, data: Dataset, asked: Resampling, seed: int) -> Splits:
        """Those who only widen the training set leave with their site too."""
        assert data.sites is not None
        sites = np.unique(data.sites[data.scored])
        folds = np.where(np.isin(data.sites, sites), np.searchsorted(sites, data.sites), -1)
        return Splits(folds[None])

    def inner(self, data: Dataset, rows: Ints, n_folds: int, seed: int) -> Ints:
        """Whole sites: the largest first, each into the fold that has the fewest people."""
        assert data.sites is not None
        _, site, sizes = np.unique(data.sites[rows], return_inverse=True, return_counts=True)
        filled, fold_of = np.zeros(min(n_folds, sizes.size)), np.empty(sizes.size, np.int64)
        for each in np.argsort(-sizes, kind="stable"):
            fold_of[each] = filled.argmin()
            filled[fold_of[each]] += sizes[each]
        return fold_of[site]

    def staying(self, data: Dataset, rows: Ints, held_out: Ints) -> Flags:
        assert data.sites is not None
        return ~np.isin(data.sites[rows], data.sites[rows[held_out]])

    def summarise(
        self, metrics: Sequence[Metric], held: OutOfFold, too_thin: Callable[[Ints], str | None]
    ) -> dict[str, Any]:
        assert held.sites is not None
        everyone = performance(metrics, held)
        metrics = [metric for metric in metrics if metric.key in everyone]
        present, sizes = np.unique(held.sites, return_counts=True)
        sites, scored, groups = [], [], []
        left = np.zeros(held.y.size, dtype=bool)
        for site, size, is_hidden in zip(present, sizes, hidden_cells(sizes[None])[0], strict=True):
            own, measured = held.sites == site, {}
            # Any other reason would give away the outcome of a few people.
            if reason := TOO_SMALL if size < SMALL_COUNT else too_thin(held.people[own]):
                left |= own
            else:
                scored.append(measured := _measure(metrics, held[own]))
                groups.append(own)
            row = _site(held.site_names[site], int(size), measured, reason)
            sites.append(row.masking(n=is_hidden))
        together = None
        if left.sum() >= SMALL_COUNT and not too_thin(held.people[left]):
            scored.append(_measure(metrics, held[left]))
            groups.append(left)
            together = _site(TOGETHER, int(left.sum()), scored[-1], None)
        found = _pool_all(metrics, scored)
        means = {key: mean for key, (mean, _) in found.items()}
        pooled = {key: spread for key, (_, spread) in found.items()}
        return {
            "performance": everyone | _reaching_matched(means, metrics, held, groups),
            "sites": sites,
            "smaller_sites": together,
            "pooled": pooled,
            "notes": _pooling_notes(metrics[0], pooled.get(metrics[0].key)),
        }

    def sentence(self, method: Mapping[str, Any]) -> str:
        return (
            "Performance was estimated by leave-one-site-out (internal-external) cross-validation: "
            f"each of {method['folds']} sites was held out in turn, and any inner folds also held "
            "out whole sites. The sites' figures were pooled by random-effects meta-analysis "
            "(restricted maximum likelihood, with the AUC and proportions on the logit scale), "
            "with Hartung-Knapp confidence intervals; sites too small to be scored alone were "
            "taken together where that sufficed. The 95% prediction interval for a new site was "
            "based on the t distribution and, with five or more pooled sites, widened to hold the "
            "Bayesian one with a flat prior on their standard deviation (Higgins et al. 2009)."
        )
