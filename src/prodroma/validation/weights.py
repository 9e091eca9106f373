"""Ways to weight training rows. Each looks only at the rows that it is given."""

from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.learners.base import Sample
from prodroma.learners.penalised import penalty_path, predict_path
from prodroma.stats.mixture import fit_mixture
from prodroma.validation.preparation import Scaling

# A ridge as strong as this many people, and a floor on the chance of being seen, tame the weights.
STEADYING_PEOPLE = 5
LEAST_CHANCE = 0.05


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
    """One over the chance of being observed, by logistic regression on baseline `x`."""

    x: Floats
    observed: Flags

    def __call__(self, rows: Ints) -> Floats:
        standard = Scaling.fit(self.x, rows).apply(self.x, rows)
        sample = Sample(standard, self.observed[rows] * 1.0, np.ones(rows.size))
        path = penalty_path(sample, np.array([STEADYING_PEOPLE / rows.size]), alpha=0.0)
        return 1 / np.maximum(predict_path(path, standard, "binary")[0], LEAST_CHANCE)
