"""How much held-out predictions worsen when some inputs are swapped for other people's."""

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.validation.dataset import Dataset
from prodroma.validation.preparation import Scaling

# Swapping one of two tests that say the same costs little, so they are also swapped together.
ALIKE = 0.6


def correlated_groups(data: Dataset) -> list[Ints]:
    """Sets of two or more predictors whose mean absolute correlation is at least `ALIKE`."""
    from scipy.cluster.hierarchy import fcluster, linkage

    rows = np.arange(data.y.size)
    standard: Floats = Scaling.fit(data.x, rows).apply(data.x, rows)
    predictors, starts = np.unique(data.predictor_of, return_index=True)
    if predictors.size < 2:
        return []
    alike = np.abs(standard @ standard.T) / rows.size
    alike = np.maximum.reduceat(np.maximum.reduceat(alike, starts, axis=0), starts, axis=1)
    distances = np.maximum(1 - alike[np.triu_indices(predictors.size, 1)], 0)
    cluster = fcluster(linkage(distances, "average"), 1 - ALIKE, "distance")
    return [predictors[cluster == number] for number in np.flatnonzero(np.bincount(cluster) > 1)]
