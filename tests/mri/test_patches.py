"""The patch kernel and the steps round it, against their definitions."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from prodroma.mri.step2_align.intensities import bias_field, denoised, histogram_matched, landmarks
from prodroma.mri.step3_segment import correction
from prodroma.mri.step3_segment.patches import Search, fuse
from prodroma.mri.volumes import Volume


def plain_fusion(scan, images, labels, chosen, how, worth):
    """Voxel by voxel and patch by patch, as the papers state it."""
    r, reach = how.patch, how.patch + how.window
    scan, chosen = np.pad(scan, reach, "edge").astype(float), np.pad(chosen, reach)
    images = np.pad(images, [(0, 0)] + [(reach, reach)] * 3, "edge").astype(float)
    labels = np.pad(labels, [(0, 0)] + [(reach, reach)] * 3 + [(0, 0)], "edge") / 255
    steps = [np.array(s) for s in product(range(-how.window, how.window + 1), repeat=3)]
    steps = [s for s in steps if not how.rounded or np.linalg.norm(s) <= how.window + 0.25]
    votes, mass, grades = np.zeros(labels.shape[1:]), np.zeros(scan.shape), []

    def round_(at, radius=r):
        return tuple(slice(a - radius, a + radius + 1) for a in at)

    for at in np.argwhere(chosen):
        own = scan[round_(at)].ravel()
        places = [(t, at + s) for t in range(len(images)) for s in steps]
        others = np.array([images[t][round_(p)].ravel() for t, p in places])
        m, s, om, os = own.mean(), own.std(), others.mean(axis=1), others.std(axis=1)
        d = ((others - own) ** 2).mean(axis=1)
        if how.contrast:
            scale = np.sqrt((s**2 + how.contrast**2) * (os**2 + how.contrast**2))
            d = (others - own).var(axis=1) / scale + how.brightness * (m - om) ** 2
        likeness = 2 * m * om / (m**2 + om**2) * 2 * s * os / (s**2 + os**2)
        d[likeness <= how.similarity] = np.inf
        best = np.argsort(d)[: how.matches]
        w = np.exp(-d[best] / (how.beta * d.min()))
        w /= w.sum()
        grades.append(w @ worth[[places[i][0] for i in best]])
        mass[round_(at, r * how.whole_patch)] += 1
        for i, weight in zip(best, w, strict=True):
            voted = labels[places[i][0]][round_(places[i][1], r * how.whole_patch)]
            votes[round_(at, r * how.whole_patch)] += weight * voted
    return votes[chosen] / mass[chosen][:, None], grades


@settings(max_examples=20)
@given(
    seed=st.integers(0, 999),
    count=st.sampled_from([1, 3, 16, 19]),
    patch=st.integers(1, 2),
    rounded=st.booleans(),
    kind=st.sampled_from(
        [
            {"matches": None, "beta": 0.25, "similarity": 0.8},
            {"matches": 5, "beta": 0.25},
            {"contrast": 8.0, "brightness": 0.001, "whole_patch": True},
        ]
    ),
)
def test_fusion_matches_its_definition(seed, count, patch, rounded, kind):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(4, 8, 3))
    scan, images = rng.uniform(40, 200, shape), rng.integers(40, 200, (count, *shape), np.uint8)
    labels = rng.integers(0, 256, (count, *shape, 2), np.uint8)
    chosen, worth = rng.random(shape) < 0.12, rng.choice([-1.0, 1.0], count)
    chosen[0, 0, -1] = True
    how = Search(templates=count, patch=patch, window=1, rounded=rounded, **kind)
    found = fuse(scan, images, labels, chosen, how, worth)
    shares, grades = plain_fusion(scan, images, labels, chosen, how, worth)
    assert_allclose(found.shares, shares, atol=2e-3)
    assert_allclose(found.grades, grades, atol=2e-3)


def test_a_voxel_with_no_similar_patch_is_tried_again():
    rng = np.random.default_rng(0)
    images, chosen = rng.integers(0, 20, (2, 6, 6, 6), np.uint8), np.ones((6, 6, 6), bool)
    how = Search(templates=2, patch=1, window=1, matches=None, similarity=0.97)
    labels = np.full((2, 6, 6, 6, 1), 255, np.uint8)
    assert_allclose(fuse(rng.uniform(100, 255, (6, 6, 6)), images, labels, chosen, how).shares, 1)


def test_the_corrector_learns_a_real_error_and_nothing_from_noise():
    rng = np.random.default_rng(0)

    def scan(is_noise):
        image, shares = rng.normal(110, 40, (20, 20, 20)), np.full((20, 20, 20), 0.5)
        return image, shares, shares, rng.random(image.shape) < 0.5 if is_noise else image > 110

    for is_noise, expected in ((False, 1.0), (True, 0.5)):
        corrector = correction.train(
            [correction.example(*scan(is_noise), 8000) for _ in range(3)], True
        )
        *new, truth = scan(is_noise)
        assert ((corrector(*new) > 0.5) == truth).mean() == pytest.approx(expected, abs=0.06)


@pytest.fixture
def tissues():
    rng = np.random.default_rng(0)
    return rng, np.where(ndimage.gaussian_filter(rng.normal(size=(32, 32, 32)), 3) > 0, 100.0, 60)


def test_denoising_lowers_the_error(tissues):
    rng, truth = tissues
    noisy = Volume(truth + rng.normal(0, 6, truth.shape), np.eye(4))
    assert (denoised(noisy).data - truth).std() < 0.7 * 6


def test_a_known_bias_is_found(tissues):
    rng, truth = tissues
    field = np.linspace(0.75, 1.25, 32)[:, None, None]
    seen = Volume((truth + rng.normal(0, 1, truth.shape)) * field, np.diag([4.0, 4, 4, 1]))
    left = field / bias_field(seen, truth > 0, [30, 30, 20]).data
    assert left.std() / left.mean() < 0.2 * field.std()


def test_histogram_matching_undoes_a_curve():
    reference = np.random.default_rng(0).uniform(50, 200, (20, 20, 20))
    matched = histogram_matched(reference**2, landmarks(reference, reference > 0), reference > 0)
    assert_allclose(matched, reference, atol=1)
