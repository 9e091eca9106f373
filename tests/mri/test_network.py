"""The convolutional network: against scipy, against numerical gradients, and on known shapes."""

import numpy as np
import pytest
from scipy import ndimage

from prodroma.mri.step3_segment import network as networks
from prodroma.mri.step3_segment.convolution import convolve
from prodroma.mri.step3_segment.network import Field, Network
from prodroma.mri.step3_segment.training import Example, train

from scans import dice

pytestmark = pytest.mark.xdist_group("network")


def ball(centre, radius=4):
    return np.linalg.norm(np.indices((20, 20, 20)).T - centre, axis=-1) <= radius


PRIOR = ball([10, 10, 10]).astype("f4")


@pytest.mark.parametrize("dilation", [1, 3])
def test_a_convolution_matches_scipy(dilation):
    rng, field = np.random.default_rng(0), Field(PRIOR)
    signal = rng.normal(size=(len(field.voxels) + 1, 16)).astype("f4")
    signal[-1] = 0
    weights, found = rng.normal(size=(27 * 16, 16)).astype("f4"), np.zeros_like(signal)
    convolve(signal, field.neighbours[dilation], weights, found)
    volume, kernel = np.zeros((20, 20, 20, 16)), np.zeros([2 * dilation + 1] * 3 + [16])
    volume[*field.voxels.T] = signal[:-1]
    kernel[::dilation, ::dilation, ::dilation] = weights[:, 5].reshape(3, 3, 3, 16)
    each = (ndimage.correlate(volume[..., c], kernel[..., c], mode="constant") for c in range(16))
    assert np.allclose(found[:-1, 5], sum(each)[*field.voxels.T], atol=1e-3)


def test_slopes_are_those_of_the_cross_entropy():
    rng, field = np.random.default_rng(0), Field(PRIOR)
    image, at = rng.normal(110, 25, PRIOR.shape).astype("f4"), tuple(field.voxels.T)
    truth = ball([11, 9, 10])[at]
    arrays = [rng.normal(0, 0.05, shape).astype("f4") for shape in ((4, 432, 16), (5, 16))]

    def loss(weights, terms):
        shares = Network(field, weights, terms)(image, False)[at].astype(float)
        return -np.log(np.where(truth, shares, 1 - shares)).mean()

    slopes = Network(field, *arrays).slopes(field.inputs(image[at], False), truth.astype("f4"))
    for which, slope in enumerate(slopes):
        for layer, along in enumerate(slope):
            up, down = ([each.copy() for each in arrays] for _ in range(2))
            up[which][layer] += 2e-3 * along / np.linalg.norm(along)
            down[which][layer] -= 2e-3 * along / np.linalg.norm(along)
            found = (loss(*up) - loss(*down)) / 4e-3
            assert found == pytest.approx(np.linalg.norm(along), rel=0.05)


@pytest.mark.parametrize("contrast", [50, 0])
def test_it_finds_a_shape_that_shows_and_none_in_noise(contrast):
    rng = np.random.default_rng(0)
    shapes = [ball(rng.normal(10, 1.3, 3)) for _ in range(30)]
    images = [rng.normal(160 - contrast * shape, 8).astype("f4") for shape in shapes]
    examples = [
        Example(images[i].astype("u1"), shapes[i] * np.uint8(255), False) for i in range(20)
    ]
    prior = np.mean(shapes[:20], axis=0, dtype="f4")
    network = train(examples, 50)
    found = np.mean([dice(network(images[i], False) > 0.5, shapes[i]) for i in range(20, 30)])
    blind = np.mean([dice(prior > 0.4, shape) for shape in shapes[20:]])
    assert blind < 0.75
    assert found > blind + 0.15 if contrast else found < blind + 0.03, (found, blind)


def test_weights_of_another_size_never_reach_a_kernel():
    with pytest.raises(ValueError, match="another size"):
        Network(Field(PRIOR), np.zeros((len(networks.DILATIONS), 9, 16)), np.zeros((5, 16)))
