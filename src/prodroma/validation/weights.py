"""Ways to weight training rows. Each looks only at the rows that it is given."""

from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.learners.base import Sample
from prodroma.stats.cox import LIGHT_RIDGE
from prodroma.stats.illness_death import IllnessDeath
from prodroma.stats.mixture import fit_mixture
from prodroma.stats.onsets import Onsets
from prodroma.validation.preparation import Scaling

# A ridge as strong as this many people, and a floor on the chance of being seen, tame the weights.
STEADYING_PEOPLE = 5
LEAST_CHANCE = 0.05


def chance_of_being_seen(x: Floats, seen: Flags, at: Floats) -> Floats:
    """By logistic regression on the standardised columns `x`, for those with the columns `at`."""
    sample = Sample(x, seen * 1.0, np.ones(seen.size))
    path = sample.family.penalty_path(sample, np.array([STEADYING_PEOPLE / seen.size]), alpha=0.0)
    return np.maximum(sample.family.predict_path(sample, path, at)[0], LEAST_CHANCE)


@dataclass(frozen=True, slots=True)
class FixedWeights:
    weights: Floats

    def __call__(self, rows: Ints) -> Floats:
        return self.weights[rows]


@dataclass(frozen=True, slots=True)
class MixtureWeights:
    """p(marker | lower component) / p(marker), between `floor` and 1; `floor` if unmeasured."""

    marker: Floats
    floor: float

    def __call__(self, rows: Ints) -> Floats:
        marker = self.marker[rows]
        mixture = fit_mixture(marker[~np.isnan(marker)], settled=1e-7)
        if mixture is None:
            return np.where(np.isnan(marker), self.floor, 1.0)
        # Beyond the means, the wider component would take over again.
        ratio = mixture.posterior_low(np.clip(marker, *mixture.means)) / mixture.weights[0]
        return np.clip(np.nan_to_num(ratio), self.floor, 1)


@dataclass(frozen=True, slots=True)
class DropoutWeights:
    """One over the chance of being observed, by logistic regression on baseline `x`.

    Nobody stands for those who are `exempt`, such as the dead, and their own weight is 1.
    """

    x: Floats
    observed: Flags
    exempt: Flags | None = None

    def __call__(self, rows: Ints) -> Floats:
        weight = np.ones(rows.size)
        counted = np.ones(rows.size, dtype=bool) if self.exempt is None else ~self.exempt[rows]
        rows = rows[counted]
        if len(self.x) and 0 < self.observed[rows].sum() < rows.size:
            standard = Scaling.fit(self.x, rows).apply(self.x, rows)
            weight[counted] = 1 / chance_of_being_seen(standard, self.observed[rows], standard)
        return weight


@dataclass(frozen=True, slots=True)
class WorseningWeights:
    """Dropout weights, scaled so that the worse, the dead and the rest have their true shares.

    Whoever worsens early is known even if they then leave, and whoever dies may have worsened
    unseen. The illness-death model allows for both, and gives the shares at `years`.
    """

    dropout: DropoutWeights
    onsets: Onsets
    worse: Flags
    died: Flags
    years: float

    def __call__(self, rows: Ints) -> Floats:
        weight, x = self.dropout(rows), self.dropout.x
        standard = Scaling.fit(x, rows).apply(x, rows)
        is_followed = self.onsets.end[rows] > 0
        likelihood = IllnessDeath(
            standard[:, is_followed], self.onsets[rows[is_followed]], np.ones(is_followed.sum())
        )
        fit = likelihood.settled_fit(LIGHT_RIDGE)
        worse, dead = fit.incidence(np.array([self.years]), standard)[:, 0].mean(axis=1)
        is_worse, is_dead = self.worse[rows], self.died[rows]
        is_well = self.dropout.observed[rows] & ~is_worse & ~is_dead
        dead = dead if is_dead.any() else 0.0
        for group, share in ((is_worse, worse), (is_dead, dead), (is_well, 1 - worse - dead)):
            if group.any():
                weight[group] *= share * rows.size / weight[group].sum()
        return weight
