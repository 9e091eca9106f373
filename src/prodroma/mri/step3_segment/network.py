"""A small convolutional network that segments one structure of a placed scan.

It errs in other places than the patches' votes do, so the mean of the two is better than either.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, special

from prodroma.arrays import Flags, Floats, Ints
from prodroma.mri.step3_segment.convolution import TAPS, TOGETHER, convolve, weight_slopes
from prodroma.mri.step3_segment.lanes import LANES

# For each layer, the voxels between its taps.
DILATIONS = (1, 2, 3, 1)
# In mm: how far beyond the library's usual outline the network looks.
REACH = 3.5
MID_GREY, CONTRAST = 110, 25


@dataclass(frozen=True)
class Field:
    """The voxels that a network sees. `prior` is the mean of the library's labels.

    Arrays of signals have a row for each, and a last row of zeros that stands for all others.
    """

    prior: Floats

    @cached_property
    def voxels(self) -> Ints:
        near = np.argwhere(ndimage.distance_transform_edt(self.prior <= 0.1) <= REACH)
        return near[: len(near) // TOGETHER * TOGETHER]

    @cached_property
    def neighbours(self) -> dict[int, Ints]:
        """By dilation."""
        margin, count = max(DILATIONS), len(self.voxels)
        rows = np.full(np.add(self.prior.shape, 2 * margin), count, np.int32)
        rows[*(self.voxels + margin).T] = np.arange(count)
        taps = np.indices((3, 3, 3)).reshape(3, 1, TAPS) - 1
        at = (self.voxels + margin).T[..., None]
        return {d: np.ascontiguousarray(rows[*(at + d * taps)]) for d in set(DILATIONS)}

    @cached_property
    def depth(self) -> Floats:
        """In mm inside the usual outline; negative outside."""
        inside = self.prior > 0.5 * self.prior.max()
        depth = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
        return ndimage.gaussian_filter(depth, 1)[*self.voxels.T].clip(-5, 5).astype(np.float32)

    @cached_property
    def _places(self) -> Floats:
        places = np.zeros((len(self.voxels) + 1, LANES), np.float32)
        places[:-1, 2] = self.depth / 6
        places[:-1, 3:6] = 0.4 * (self.voxels - self.voxels.mean(axis=0)) / self.voxels.std(axis=0)
        places[:-1, 6] = 0.3
        return places

    def inputs(self, values: Floats, is_mirrored: bool) -> Floats:
        """The side is told, since people draw the left and the right a little differently."""
        signal = self._places.copy()
        signal[:-1, 0] = (values - MID_GREY) / CONTRAST
        signal[:-1, 1] = 0.2 if is_mirrored else -0.2
        return signal


@dataclass(frozen=True)
class Network:
    """`weights` is (layers, taps and channels in, channels out).

    `terms` has a row of biases for each layer, and a last row that turns channels into log odds.
    """

    field: Field
    weights: Floats
    terms: Floats

    def __post_init__(self) -> None:
        # The kernels trust these shapes.
        layers = len(DILATIONS)
        if (self.weights.shape, self.terms.shape) != (
            (layers, TAPS * LANES, LANES),
            (layers + 1, LANES),
        ):
            raise ValueError("its network is of another size")

    def _forward(self, inputs: Floats) -> tuple[list[Floats], list[Flags], Floats]:
        """Each layer's signal, which of its units are on, and each voxel's share."""
        signals, active = [inputs], []
        for layer, dilation in enumerate(DILATIONS):
            out = np.tile(self.terms[layer], (len(inputs), 1))
            out[-1] = 0
            convolve(signals[-1], self.field.neighbours[dilation], self.weights[layer], out)
            active.append(out > 0)
            np.maximum(out, 0, out=out)
            if layer:
                out += signals[-1]
            signals.append(out)
        log_odds = signals[-1][:-1] @ self.terms[-1] + self.field.depth / 1.5
        return signals, active, special.expit(log_odds)

    def __call__(self, image: Floats, is_mirrored: bool) -> Floats:
        at, shares = tuple(self.field.voxels.T), np.zeros(image.shape, np.float32)
        shares[at] = self._forward(self.field.inputs(image[at], is_mirrored))[2]
        return shares

    def slopes(self, inputs: Floats, truth: Floats) -> tuple[Floats, Floats]:
        """The gradients of the mean cross-entropy, by `weights` and by `terms`."""
        signals, active, shares = self._forward(inputs)
        by_weights, by_terms = np.zeros_like(self.weights), np.zeros_like(self.terms)
        misses = np.append((shares - truth) / truth.size, 0).astype(np.float32)
        by_terms[-1] = misses @ signals[-1]
        onward = np.outer(misses, self.terms[-1])
        for layer, dilation in reversed(list(enumerate(DILATIONS))):
            errors, neighbours = onward * active[layer], self.field.neighbours[dilation]
            by_terms[layer] = np.ones_like(misses) @ errors
            weight_slopes(signals[layer], neighbours, errors, by_weights[layer])
            if layer:
                back = self.weights[layer].reshape(TAPS, LANES, LANES)[::-1].swapaxes(1, 2)
                convolve(errors, neighbours, back.reshape(-1, LANES), onward)
        return by_weights, by_terms
