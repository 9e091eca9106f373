"""How much held-out predictions worsen when some inputs are swapped for other people's."""

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.validation.dataset import Dataset
from prodroma.validation.preparation import Scaling

# Swapping one of two tests that say the same costs little, so they are also swapped together.
ALIKE = 0.6


def correlated_groups(data: Dataset) -> list[Ints]:
    """Sets of two or more predictors whose mean absolute correlation is at least `ALIKE`."""
    rows = np.arange(data.y.size)
    standard: Floats = Scaling.fit(data.x, rows).apply(data.x, rows)
    predictors, starts = np.unique(data.predictor_of, return_index=True)
    if predictors.size < 2:
        return []
    alike = np.abs(standard @ standard.T) / rows.size
    alike = np.maximum.reduceat(np.maximum.reduceat(alike, starts, axis=0), starts, axis=1)
    return [predictors[members] for members in average_linkage(alike, ALIKE) if len(members) > 1]


def average_linkage(alike: Floats, least: float) -> list[list[int]]:
    """Join the two groups that are most alike on average, until no two are `least` alike."""
    groups = [[index] for index in range(len(alike))]
    mean = np.where(np.eye(len(alike), dtype=bool), -np.inf, alike)
    while mean.max() >= least:
        kept, joined = sorted(divmod(int(mean.argmax()), len(mean)))
        sizes = len(groups[kept]), len(groups[joined])
        mean[kept] = mean[:, kept] = np.average(mean[[kept, joined]], 0, sizes)
        mean[joined] = mean[:, joined] = -np.inf
        groups[kept], groups[joined] = sorted(groups[kept] + groups[joined]), []
    return [group for group in groups if group]
