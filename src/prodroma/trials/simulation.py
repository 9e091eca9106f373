"""Checking a design by running it many times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtr

from prodroma.arrays import Floats
from prodroma.stats.mixed import MixedData
from prodroma.stats.mmrm import fit_mmrm
from prodroma.trials.power import Design, score_covariance

Method = Literal["slopes", "mmrm", "ancova"]
# Untreated scores as (trials, people, visits), from a generator and the first two sizes.
Source = Callable[[np.random.Generator, int, int], Floats]
VALUES_AT_ONCE = 400_000


def from_model(visits: Floats, slope: float, between: Floats, within: float) -> Source:
    root = np.linalg.cholesky(score_covariance(visits, between, within))
    return lambda rng, trials, people: (
        slope * visits + rng.standard_normal((trials, people, visits.size)) @ root.T
    )


def from_people(scores: Floats) -> Source:
    """Real trajectories as (people, visits), gaps and all, drawn with replacement."""
    return lambda rng, trials, people: scores[rng.integers(0, len(scores), (trials, people))]


def _by_slopes(y: Floats, treated: Floats, visits: Floats) -> Floats:
    p, bits = np.full(len(y), np.nan), 1 << np.arange(visits.size)
    for index, scores in enumerate(y):
        seen = ~np.isnan(scores)
        person, visit = np.nonzero(seen)
        time, arm = visits[visit], treated[person]
        patterns = np.unique(seen @ bits, return_inverse=True)[1]
        terms = np.array([np.ones(time.size), time, arm, arm * time])
        if fit := MixedData(person, time, terms, scores[seen], patterns).fit(settled=1e-4):
            p[index] = 2 * stdtr(
                treated.size - 2, -abs(fit.coefficients[3]) / np.sqrt(fit.covariance[3, 3])
            )
    return p


def _by_visits(y: Floats, treated: Floats, later: slice) -> Floats:
    """Each later visit on arm and baseline; the test is of the arm at the last."""
    baseline, outcomes = y[..., 0], np.where(np.isnan(y[..., :1]), np.nan, y[..., later])
    covariates = np.stack(
        np.broadcast_arrays(1.0, np.nan_to_num(baseline - np.nanmean(baseline)), treated), axis=2
    )
    n_terms = 3 * outcomes.shape[2]
    fit = fit_mmrm(outcomes, covariates, np.eye(n_terms).reshape(n_terms, 3, -1), settled=1e-4)
    with np.errstate(invalid="ignore"):
        return 2 * stdtr(
            fit.freedom[:, -1],
            -np.abs(fit.coefficients[:, -1]) / np.sqrt(fit.covariance[:, -1, -1]),
        )


def p_values(y: Floats, treated: Floats, visits: Floats, method: Method) -> Floats:
    """One for each trial; NaN where its fit failed."""
    if method == "slopes":
        return _by_slopes(y, treated, visits)
    return _by_visits(y, treated, slice(1 if method == "mmrm" else -1, None))


@dataclass(frozen=True, slots=True)
class Rejections:
    """The share of trials that were significant, with its Monte Carlo standard error."""

    share: float
    error: float
    failed: int


def simulate_trials(
    source: Source,
    design: Design,
    controls: int,
    difference: float,
    method: Method,
    trials: int,
    seed: int,
) -> Rejections:
    """Treatment adds `difference` to the slope. A failed fit counts as not significant."""
    rng, visits = np.random.default_rng(seed), np.array(design.visits, dtype=float)
    treated = np.repeat([0.0, 1.0], [controls, int(np.ceil(design.ratio * controls))])
    batch, p = max(VALUES_AT_ONCE // (treated.size * visits.size), 1), []
    for done in range(0, trials, batch):
        y = source(rng, min(batch, trials - done), treated.size) + difference * np.outer(
            treated, visits - visits[0]
        )
        y[rng.random((*y.shape[:2], 1)) > design.retention] = np.nan
        p += p_values(y, treated, visits, method).tolist()
    share = float(np.mean(np.array(p) < design.alpha))
    return Rejections(share, (share * (1 - share) / trials) ** 0.5, int(np.isnan(p).sum()))
