"""Training a structure's network on the library's labelled scans, each bent and relit at random."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from prodroma.arrays import Floats, Ints
from prodroma.mri.step2_align.intensities import DARK
from prodroma.mri.step3_segment.convolution import TAPS
from prodroma.mri.step3_segment.lanes import LANES
from prodroma.mri.step3_segment.network import DILATIONS, MID_GREY, Field, Network
from prodroma.mri.step3_segment.patches import FULL

STEPS = 1000
WEIGHT_RATE, TERM_RATE, MOMENTUM = 0.025, 0.01, 0.85
# The share of examples that get a wide horn, which a library of the young or healthy lacks.
WITH_HORN = 0.25
# Among the 27 taps, the six that share a face with the middle one.
_FACES = [4, 10, 12, 14, 16, 22]


class Example(NamedTuple):
    """Both are uint8, on the region's grid."""

    image: np.ndarray
    labels: np.ndarray
    is_mirrored: bool


def _waves(places: Floats | Ints, count: int, rng: np.random.Generator) -> Floats:
    """Smooth random fields of SD 1, with a wavelength of about 30 mm."""
    phases = places @ rng.normal(0, 0.13, (3, 8)) + rng.uniform(0, 2 * np.pi, 8)
    return np.sin(phases.astype(np.float32)) @ rng.normal(0, 0.5, (8, count))


def _bent(voxels: Ints, rng: np.random.Generator) -> Floats:
    centre = voxels.mean(axis=0)
    turn = Rotation.from_rotvec(rng.normal(0, 0.06, 3)).as_matrix()
    linear = turn @ rng.normal(np.eye(3), 0.035)
    return (voxels - centre) @ linear + 0.5 * _waves(voxels, 3, rng) + rng.normal(centre, 0.4)


def _horn(truth: Floats, at: Floats, rng: np.random.Generator) -> Floats:
    """The share of each voxel that turns to fluid: over the structure, and in part of its edge."""
    depth = ndimage.gaussian_filter(truth, 1.5, truncate=2)
    beneath = at - rng.normal([0, 0, 3], [2.5, 1, 1])
    here, below = (ndimage.map_coordinates(depth, each.T, order=1) for each in (at, beneath))
    wave = _waves(at, 1, rng)[:, 0]
    outside = (rng.uniform(0.4, 0.7) - here) * 4 + 0.5
    over = (below - here) * 4 + wave / 2 - 0.3
    return outside.clip(0, 1) * over.clip(0, 1)


def _varied(field: Field, example: Example, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Inputs and truth, as another person in another scanner might give them."""
    at = _bent(field.voxels, rng)
    values = ndimage.map_coordinates(example.image, at.T, np.float32, order=1, mode="nearest")
    truth = ndimage.map_coordinates(example.labels, at.T, np.float32, order=1) / FULL
    if rng.random() < WITH_HORN:
        fluid = _horn(example.labels / np.float32(FULL), at, rng)
        values, truth = values + fluid * (DARK + rng.exponential(8) - values), truth * (1 - fluid)
    around = np.append(values, np.nan)[field.neighbours[1][:, _FACES]].mean(axis=1)
    values = values + rng.uniform(-0.3, 1.5) * np.nan_to_num(values - around)
    light = rng.normal(0, 5) + 2 * _waves(field.voxels, 1, rng)[:, 0]
    noise = rng.normal(0, rng.uniform(0, 3), values.size)
    values = MID_GREY + (values - MID_GREY) * rng.normal(1, 0.1) + light + noise
    return field.inputs(values, example.is_mirrored), truth


def train(examples: Sequence[Example], steps: int) -> Network:
    """On one example a step.

    Each step of the weights is made orthogonal (Muon; Jordan et al. 2024). The terms follow Adam.
    """
    rng = np.random.default_rng(0)
    labels = np.array([each.labels for each in examples])
    field = Field(labels.mean(axis=0, dtype=np.float32) / FULL)
    weights = rng.normal(0, 0.025, (len(DILATIONS), TAPS * LANES, LANES)).astype(np.float32)
    weights[0] *= 4
    terms = np.zeros((len(DILATIONS) + 1, LANES), np.float32)
    terms[-1] = rng.normal(0, 0.1, LANES)
    network = Network(field, weights, terms)
    momentum = np.zeros_like(weights)
    mean, square = np.zeros_like(terms), np.zeros_like(terms)
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(0, steps, len(examples))])
    for step, row in enumerate(order[:steps], 1):
        by_weights, by_terms = network.slopes(*_varied(field, examples[row], rng))
        rate = min(step / 10, 1) * (1 - (step - 1) / steps)
        momentum = MOMENTUM * momentum + by_weights
        left, _, right = np.linalg.svd(MOMENTUM * momentum + by_weights, full_matrices=False)
        weights -= rate * WEIGHT_RATE * (left @ right)
        mean += 0.1 * (by_terms - mean)
        square += 0.02 * (by_terms**2 - square)
        terms -= rate * TERM_RATE * mean / (np.sqrt(square / (1 - 0.98**step)) + 1e-9)
    return network
