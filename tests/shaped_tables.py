"""Simulated tables of known shape, for each task."""

from dataclasses import replace

import numpy as np

from prodroma.validation.dataset import Dataset


def shaped(n, p=5, seed=0):
    """The first column acts by its logarithm, the second bends, and the next two interact."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, p))
    score = z[:, 0] + 0.6 * (z[:, 1] ** 2 - 1) + 0.8 * z[:, 2] * z[:, 3]
    return np.column_stack([np.exp(z[:, 0]), 70 + 8 * z[:, 1], z[:, 2:]]), score, rng


def dataset(task, x, score, rng):
    latent = score + rng.logistic(size=score.size)
    if task == "survival":
        time = rng.exponential(np.exp(-score))
        return replace(Dataset.plain(x, time.clip(max=2).round(1), task), event=1.0 * (time < 2))
    if task in ("classes", "ordered"):
        data = Dataset.plain(x, np.digitize(latent, [-1, 1]), task)
        return replace(data, classes=("low", "middle", "high"))
    return Dataset.plain(x, latent > 0 if task == "binary" else latent, task)
