"""Fluid and tissue, in slabs whose truth is known."""

import numpy as np
import pytest

from prodroma.mri.step3_segment.fluid import from_nearest_pool, tissue_shares, unclear_areas


def slab(level, width):
    """Grey matter, with a darker layer across it."""
    levels = np.ones((20, 8, 8), np.float32)
    levels[8 : 8 + width] = level
    return levels


@pytest.mark.parametrize("level", [0, 0.2, 0.4, 0.55])
def test_a_wide_pool_is_fluid_however_murky(level):
    levels = slab(level, 4)
    assert np.array_equal(tissue_shares(from_nearest_pool(levels)), levels == 1)


@pytest.mark.parametrize(("level", "width"), [(0.6, 1), (0.6, 2), (0.75, 6)])
def test_a_thin_dark_layer_and_darker_grey_matter_are_tissue(level, width):
    assert tissue_shares(from_nearest_pool(slab(level, width))) == pytest.approx(1, abs=1e-5)


def test_the_edge_of_clear_fluid_keeps_its_share():
    levels = slab(0, 4)
    levels[7] = 0.45
    assert tissue_shares(from_nearest_pool(levels))[7] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("level", "width", "is_unclear"), [(0.75, 4, True), (0.75, 2, False), (0.9, 6, False)]
)
def test_only_a_wide_area_between_fluid_and_grey_matter_is_unclear(level, width, is_unclear):
    levels = slab(level, width)
    assert np.array_equal(unclear_areas(levels), (levels < 1) & is_unclear)


def test_the_blurred_edge_of_clear_fluid_is_not_unclear():
    levels = slab(0, 4)
    levels[5:8] = np.array([0.84, 0.7, 0.45])[:, None, None]
    assert not unclear_areas(levels).any()
