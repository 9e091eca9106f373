"""A whole head, brought to the standard space."""

from dataclasses import dataclass

import numpy as np
from skimage.filters import threshold_otsu

from prodroma.arrays import Floats
from prodroma.errors import ScanError
from prodroma.mri.sampling import CUBIC
from prodroma.mri.step1_read.images import Image
from prodroma.mri.step2_align.intensities import bias_field, denoised, normalised
from prodroma.mri.step2_align.registration import blurred, outlined, pitched, stretches
from prodroma.mri.step2_align.template import HEAD, LOBES, Template
from prodroma.mri.structures import Side
from prodroma.mri.volumes import Box, Volume, shift

PITCHES = (-30, -10, 10, 30)
# How far the brain's centre may lie below the top of the image's head, in mm.
DEPTHS = (80, 100)
# The template is larger than most brains.
SIZES = (1.04, 1.15, 1.26)
LEAST_CORRELATION = 0.35
STRETCH_RANGE = (0.7, 1.6)
# Nothing further from the brain than this, in mm, is kept: so no face is.
RIM = 14
SCALED_WITHIN = 0.05
# Even narrow ventricles fill this percentage of the template's.
FLUID_CENTILE = 1
# FreeSurfer's eTIV of a head that fills MNI305 space, 1,948 mL, times the determinant of its
# matrix from there to MNI152 space, 0.996 (its wiki's pages eTIV and CoordinateSystems).
TEMPLATE_ICV = 1_940_000
# A head is enlarged more than its stripped brain is, by this much in nine heads from IXI.
WITH_SCALP = 1.05


@dataclass(frozen=True, slots=True)
class Head:
    # From the scan's space to the standard one.
    matrix: Floats
    correlation: float
    # On the `HEAD` grid.
    image: Floats
    is_stripped: bool
    # By side: the scan's own voxels, denoised and corrected, placed in the standard space.
    lobes: dict[Side, Volume]
    boxes: dict[Side, Box]

    @property
    def is_scaled(self) -> bool:
        """It came already fitted to the standard space, so its own size is lost."""
        return bool(np.abs(self.matrix[:3, :3] - np.eye(3)).max() < SCALED_WITHIN)

    @property
    def icv(self) -> float | None:
        """Intracranial volume in mm³, by the atlas scaling factor (Buckner et al. 2004)."""
        standard = TEMPLATE_ICV if self.is_stripped else TEMPLATE_ICV * WITH_SCALP
        return None if self.is_scaled else standard / float(np.linalg.det(self.matrix))


def _starts(head: Volume, centre: Floats) -> list[Floats]:
    """Measured from the crown, since the amount of neck varies."""
    points = head.holding(head.data > threshold_otsu(head.data.ravel())).points()
    crown = np.percentile(points[:, 2], 99.8)
    x, y, _ = points[points[:, 2] > crown - 90].mean(axis=0)
    return [
        pitched(pitch, centre) @ shift(centre - [x, y, crown - depth])
        for pitch in PITCHES
        for depth in DEPTHS
    ]


def _first_fit(head: Volume, template: Template) -> Floats:
    """From several sizes: begun too small, a brain's outline would settle on the scalp."""
    target, detail, fits = template.coarse, outlined(head), []
    for size in SIZES:
        scale = np.diag([size, size, size, 1])
        starts = _starts(head.moved(scale), target.centre)
        rigid = target.rigid(detail.moved(scale), starts, 1000, 4)
        fits.append(target.affine(detail, rigid.matrix @ scale, 5000, 2, 60))
    return max(fits, key=lambda fit: fit.correlation).matrix


def _unbiased(volume: Volume, field: Volume) -> Volume:
    return volume.holding(volume.data / field.on(volume.grid, extend=True))


def _above(lobe: Volume, fluid: float) -> Volume:
    """Bone, air and a mask become as dark as fluid, whose brightness differs among scanners.

    Only what was masked out is exactly zero.
    """
    least = np.float32(1e-6) * lobe.data.max()
    return lobe.holding(np.maximum(lobe.data - fluid, least) * (lobe.data != 0))


def prepare_head(image: Image, template: Template) -> Head:
    if not image.is_oriented:
        raise ScanError(
            "its header does not say which side is left. Convert it again from the DICOM files"
        )
    small = image.volume.shrunk(2)
    darkest, brightest = np.percentile(small.data, [1, 99.5])
    # Images that were standardised, or shifted, have their air away from zero.
    small = small.holding(small.data.clip(darkest, brightest) - darkest)
    coarse = small.shrunk(4)
    if not np.ptp(coarse.data):
        raise ScanError("it is blank")
    matrix = _first_fit(coarse, template)
    brain = Volume(template.brain, HEAD.affine).on(coarse.moved(matrix).grid) > 0.5
    field = bias_field(coarse, brain, [30, 30, 20])
    small = _unbiased(small, field)
    matrix = template.fine.affine(blurred(small, 1.2), matrix, 20000, 1).matrix
    standard = small.moved(matrix).on(HEAD, CUBIC)
    fit, stretch = template.likeness(standard), stretches(matrix)
    if fit < LEAST_CORRELATION or stretch[0] > STRETCH_RANGE[1] or stretch[2] < STRETCH_RANGE[0]:
        raise ScanError(
            f"it does not register to the template (correlation {fit:.2f}). Check that it is a "
            "T1-weighted scan of a whole brain, and that its header says truly which way is up"
        )
    scalp = standard[(template.distance > 8) & (template.distance <= RIM)]
    is_stripped = bool(np.percentile(scalp, 70) < 0.01 * np.median(standard[template.brain]))
    placed = image.volume.moved(matrix)
    boxes = {side: placed.grid.box_round(grid) for side, grid in LOBES.items()}
    lobes = {}
    fluid = float(np.percentile(standard[template.ventricles], FLUID_CENTILE))
    for side, box in boxes.items():
        lobe = image.volume.cut(box)
        lobe = _unbiased(denoised(lobe.holding(lobe.data - darkest)), field).moved(matrix)
        lobes[side] = _above(lobe, fluid) if template.from_fluid else lobe
    kept = normalised(standard, template.brain) * (template.distance <= RIM)
    return Head(matrix, fit, kept, is_stripped, lobes, boxes)
