"""A scan's quality and its brain's folding, which a loss of hippocampus leaves as they are."""

import numpy as np
from scipy import ndimage

from prodroma.arrays import Flags, Floats
from prodroma.mri.step2_align.template import Template

# In mm. The finer is wide enough to pass over noise.
FINE, BROAD = 0.6, 2.0
# Of the brain's voxels, one in this many is sampled: about 1,400.
FOLDS_APART = 101


def sharpness(image: Floats, within: Flags) -> list[float]:
    """Along each axis, the log ratio of the mean slope after a fine blur to that after a broad."""

    def slopes(sigma: float) -> Floats:
        gradients = np.gradient(ndimage.gaussian_filter(image, sigma, truncate=3))
        return np.array([np.abs(each[within]).mean() for each in gradients])

    return list(map(float, np.log(slopes(FINE) / slopes(BROAD))))


def mottling(image: Floats, white_matter: Flags, around: Flags) -> float:
    """The slope in the evenest white matter, which movement ripples, over that at clear edges."""
    slopes = np.linalg.norm(np.gradient(ndimage.gaussian_filter(image, 0.8, truncate=3)), axis=0)
    return float(np.percentile(slopes[white_matter], 25) / np.percentile(slopes[around], 90))


def folding(head: Floats, template: Template) -> str:
    """Where a brain is locally brighter than the template leads one to expect: its own gyri."""
    within = template.folds
    covariances = np.cov(head[within], template.image[within])
    own = head - template.image * np.float32(covariances[0, 1] / covariances[1, 1])
    is_brighter = ndimage.gaussian_filter(own, 1) > ndimage.gaussian_filter(own, 3, truncate=3)
    return np.packbits(is_brighter[within][::FOLDS_APART]).tobytes().hex()


def folding_agreement(first: str, second: str) -> float:
    """The share of places at which two scans agree."""
    return 1 - (int(first, 16) ^ int(second, 16)).bit_count() / (4 * len(first))
