"""Fluid and tissue, in slabs whose truth is known."""

import numpy as np
import pytest

from prodroma.mri.step3_segment.fluid import from_nearest_pool, tissue_shares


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
