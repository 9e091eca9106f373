"""The standard space: the ICBM152 2009a symmetric template (Fonov et al. 2011), from nilearn."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

from prodroma.arrays import Flags, Floats
from prodroma.mri.step2_align.registration import FixedImage, blurred, correlation, outlined
from prodroma.mri.structures import Side
from prodroma.mri.volumes import Grid, Volume, upright_grid

HEAD = upright_grid(np.array([-87, -121, -85]), np.array([89, 91, 99]), 2.0)
# The planes of that grid that lie under the anterior commissure.
BELOW_VENTRICLES = 42
# What is cut from a head for each medial temporal lobe.
LOBES: dict[Side, Grid] = {
    "left": upright_grid(np.array([-56, -56, -58]), np.array([6, 22, 22])),
    "right": upright_grid(np.array([-5, -56, -58]), np.array([57, 22, 22])),
}


@cache
def standard_brain() -> Volume:
    """At 1 mm and without a skull."""
    from nilearn.datasets import load_mni152_template

    image = load_mni152_template(resolution=1)
    return Volume(image.get_fdata(dtype=np.float32), image.affine)


@dataclass(frozen=True)
class Template:
    """The brain on the `HEAD` grid. A library keeps its own copy."""

    image: Floats
    # Brightness is measured from that of the ventricles. Libraries before format 3 did not.
    from_fluid: bool = True

    @cached_property
    def brain(self) -> Flags:
        return ndimage.binary_fill_holes(self.image > 0.15 * self.image.max())

    @cached_property
    def distance(self) -> Floats:
        """In mm outside the brain."""
        return ndimage.distance_transform_edt(~self.brain, sampling=2)

    @cached_property
    def ventricles(self) -> Flags:
        deep = ndimage.binary_erosion(self.brain, iterations=12)
        return deep & (self.image < 0.5 * self.image.max())

    @cached_property
    def folds(self) -> Flags:
        """Clear of the brain's edge, which a mask moves, and of the ventricles, which grow."""
        inner = ndimage.binary_erosion(self.brain, iterations=4)
        return inner & ~ndimage.binary_dilation(self.ventricles, iterations=4)

    @cached_property
    def coarse(self) -> FixedImage:
        image = outlined(Volume(self.image, HEAD.affine).shrunk(4))
        return FixedImage(image, Volume(self.distance, HEAD.affine).shrunk(4).data <= 4)

    @cached_property
    def fine(self) -> FixedImage:
        # The rim, dark in the template as bone is in a head, fixes the scale.
        return FixedImage(Volume(self.image, HEAD.affine), self.distance <= 3)

    def likeness(self, image: Floats) -> float:
        """The correlation inside the brain, where a mere ball of the right size has none.

        Large ventricles and lesions lower it, so that of the brain below them may stand in.
        """
        inner = ndimage.binary_erosion(self.brain, iterations=3)
        lower = self.folds & (np.arange(HEAD.shape[2]) < BELOW_VENTRICLES)
        seen, usual = (ndimage.gaussian_filter(each, 1) for each in (image, self.image))
        return max(correlation(seen[part], usual[part]) for part in (inner, lower))


def standard_template() -> Template:
    return Template(blurred(standard_brain(), 0.7).on(HEAD))
