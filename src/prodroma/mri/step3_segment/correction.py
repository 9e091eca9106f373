"""Learning where label fusion errs, from the library's own labels (after Wang et al. 2011)."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from prodroma.arrays import Floats, Ints
from prodroma.mri.step3_segment.patches import offsets

LEAST_PEOPLE = 10
MOST_EXAMPLES = 500_000
MOST_FROM_HEADS = 200_000
SURE = 0.02
# Errors are learnt at this scale, which suits the network's first weights.
GAIN = 4


def features(image: Floats, shares: Floats, prior: Floats) -> tuple[Ints, Floats]:
    """The voxels in doubt; and for each, the intensities and votes round it, and its place."""
    voxels = np.flatnonzero((shares > SURE) & (shares < 1 - SURE))
    near = offsets(1, image.shape)
    light, votes = (image - 110) / 40, 4 * shares - 2

    def sampled(values: Floats, steps: Ints) -> Floats:
        return values.take(voxels[:, None] + steps, mode="clip")

    place = np.transpose(np.unravel_index(voxels, image.shape)) / image.shape
    columns = [
        sampled(light, near),
        sampled(votes, near),
        sampled(ndimage.gaussian_filter(light, 1), 2 * near),
        sampled(ndimage.gaussian_filter(votes, 1), 3 * near),
        sampled(4 * prior - 2, near[:1]),
        7 * (place - 0.5),
    ]
    return voxels, np.hstack(columns, dtype=np.float32)


@dataclass(frozen=True)
class Corrector:
    """A small network. Each layer's last row is its bias."""

    layers: list[Floats]

    def __call__(self, image: Floats, shares: Floats, prior: Floats) -> Floats:
        voxels, signal = features(image, shares, prior)
        for depth, layer in enumerate(self.layers):
            signal = (np.maximum(signal, 0) if depth else signal) @ layer[:-1] + layer[-1]
        corrected = shares.copy()
        corrected.flat[voxels] += signal[:, 0] / GAIN
        return corrected.clip(0, 1)


def example(
    image: Floats, shares: Floats, prior: Floats, truth: Floats, count: int
) -> tuple[Floats, Floats]:
    """Features and errors at `count` voxels of a scan, whose `shares` were found without it."""
    voxels, described = features(image, shares, prior)
    kept = np.random.default_rng(0).permutation(voxels.size)[:count]
    return described[kept], (truth - shares).flat[voxels[kept]].astype(np.float32)


def train(examples: Iterable[tuple[Floats, Floats]], is_crop: bool) -> Corrector:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    inputs, errors = zip(*examples, strict=True)
    # On whole heads a larger network takes four times as long, and does no better.
    layers, epochs = ((128, 64), 8) if is_crop else ((64, 32), 4)
    network = MLPRegressor(
        hidden_layer_sizes=layers, alpha=0.4, batch_size=512, max_iter=epochs, random_state=0
    )
    # It is stopped early on purpose.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(np.vstack(inputs), GAIN * np.concatenate(errors))
    return Corrector([np.vstack(p) for p in zip(network.coefs_, network.intercepts_, strict=True)])
