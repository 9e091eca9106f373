"""Telling fluid from tissue, by `levels`: brightness with pure fluid at 0 and grey matter at 1."""

import numpy as np
from scipy import ndimage

from prodroma.arrays import Flags, Floats

# The levels over which a voxel turns from fluid to tissue.
TISSUE_RAMP = (0.3, 0.6)
# A crop may hold no pure fluid, so away from any pool of it a darker voxel is still tissue.
CROP_RAMP = (0.15, 0.45)
# A wide dark area at the first level is pure fluid, at the second murky fluid, at the third tissue.
CLEAR, MURKY, SOLID = 0.3, 0.55, 0.7
# A wide area between these levels could be either.
UNCLEAR = (0.4, 0.85)


def tissue_shares(levels: Floats, ramp: tuple[float, float] = TISSUE_RAMP) -> Floats:
    low, high = ramp
    return ((levels - low) / (high - low)).clip(0, 1)


def pools(fluid: Flags) -> Flags:
    """The middle of any fluid that is 3 mm wide."""
    return ndimage.uniform_filter(fluid.astype(np.float32), 3) > 0.8


def from_nearest_pool(levels: Floats) -> Floats:
    """Beside a murky pool, as choroid plexus or ghosting makes, the pool's own level becomes 0."""
    darkest = ndimage.minimum_filter(ndimage.grey_closing(levels, 3), 5)
    zero = np.interp(darkest, [CLEAR, MURKY, SOLID], [0, MURKY, 0]).astype(np.float32)
    return (levels - zero) / (1 - zero)


def unclear_areas(levels: Floats) -> Flags:
    """Those 3 mm wide, and away from clear fluid, whose edge passes through the same levels."""
    low, high = UNCLEAR
    middles = (ndimage.minimum_filter(levels, 5) > low) & (ndimage.maximum_filter(levels, 3) < high)
    return ndimage.maximum_filter(middles, 3)


def crop_tissue_shares(levels: Floats) -> Floats:
    shares = tissue_shares(levels, CROP_RAMP)
    beside_pools = ndimage.binary_dilation(pools(shares < 0.5), iterations=3)
    return np.where(beside_pools, tissue_shares(levels), shares)
