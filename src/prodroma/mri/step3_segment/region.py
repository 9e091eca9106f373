"""One medial temporal lobe of a library: its templates, and placing a scan among them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from prodroma.arrays import Flags, Floats
from prodroma.errors import ScanError
from prodroma.mri.sampling import CUBIC, LINEAR, NEAREST
from prodroma.mri.step2_align.intensities import (
    BRIGHT,
    DARK,
    histogram_matched,
    landmarks,
    normalised,
)
from prodroma.mri.step2_align.registration import FixedImage, blurred, correlation, pitched
from prodroma.mri.step3_segment.correction import Corrector
from prodroma.mri.step3_segment.fluid import (
    CROP_RAMP,
    crop_tissue_shares,
    from_nearest_pool,
    pools,
    tissue_shares,
    unclear_areas,
)
from prodroma.mri.step3_segment.network import Network
from prodroma.mri.step3_segment.patches import FULL, closest, fuse
from prodroma.mri.step3_segment.presets import LOCATING, Preset
from prodroma.mri.structures import Side, Structure
from prodroma.mri.volumes import Box, Grid, Volume, shrink

PITCHES = (0, -12, 12, -24, 24)
MIRROR = np.diag([-1.0, 1, 1, 1])
# A crop is taken to be of the other side if its mirror image correlates this much better.
MIRROR_MARGIN = 0.08
LEAST_CORRELATION, USUAL_CORRELATION = 0.45, 0.6
LEAST_COVERED = 0.9
# As a share of the way from the darkest voxels to grey matter.
BRIGHTEST_FLUID = 0.25
# Left free, a lobe shears to fit another scanner's vessels, bone or brain mask.
STIFFNESS = 2
WHITE_MATTER = 155


class Placed(NamedTuple):
    # From the lobe's space to the region's.
    matrix: Floats
    image: Floats
    correlation: float


def shape_target(outline: Volume) -> FixedImage:
    smooth = blurred(outline, 1)
    return FixedImage(smooth, smooth.data > 0.02)


def fit_shape(target: FixedImage, shape: Volume, start: Floats) -> Floats:
    return target.affine(blurred(shape, 1.2), start, 1200, 0.7).matrix


@dataclass(frozen=True)
class Region:
    """`reference` is the templates' mean, and `outline` the mean of all their labels.

    `images` is uint8, a template a row. `labels` holds the like for each structure, with a last
    axis for its parts. A library's rows may come twice, first for the left lobe and then for the
    right in mirror image; `own` then says which are of this side.
    """

    affine: Floats
    reference: Floats
    outline: Floats
    images: np.ndarray
    labels: dict[str, np.ndarray]
    is_crop: bool
    correctors: dict[str, Corrector] = field(default_factory=dict)
    networks: dict[str, Network] = field(default_factory=dict)
    own: slice = field(default_factory=lambda: slice(None))
    # False in a library of format 1 or 2, whose corrector learnt without poses.
    has_poses: bool = True

    @property
    def grid(self) -> Grid:
        return Grid(self.reference.shape, self.affine)

    @property
    def is_mirrored(self) -> bool:
        return bool(self.affine[0, 0] < 0)

    @cached_property
    def near(self) -> Flags:
        return ndimage.binary_dilation(self.outline > 0.3, iterations=3)

    @cached_property
    def _mean_core(self) -> Floats:
        name = min(self.labels, key=lambda name: "hippocampus" not in name)
        some = self.labels[name][:: len(self.images) // 64 + 1]
        return some.mean(axis=0, dtype=np.float32).sum(axis=-1) / FULL

    @cached_property
    def core(self) -> Flags:
        """Where most templates have their hippocampus, or else their one structure."""
        return self._mean_core > 0.5

    @cached_property
    def _beside_core(self) -> Flags:
        return ndimage.binary_dilation(self.core, iterations=4)

    @cached_property
    def _core_box(self) -> Box:
        reach = ndimage.binary_dilation(self._beside_core, iterations=3)
        return tuple(ndimage.find_objects(reach.view(np.int8))[0])

    @cached_property
    def around(self) -> Flags:
        return ndimage.binary_dilation(self.near, iterations=4)

    @cached_property
    def _landmarks(self) -> Floats:
        return np.mean([landmarks(image, self.around) for image in self.images], axis=0)

    @cached_property
    def _by_image(self) -> FixedImage:
        return FixedImage(Volume(self.reference, self.affine), self.near, STIFFNESS)

    @cached_property
    def _by_surroundings(self) -> FixedImage:
        """A crop has none."""
        wide = ndimage.binary_dilation(self.around, iterations=5)
        return (
            self._by_image
            if self.is_crop
            else FixedImage(Volume(self.reference, self.affine), wide, STIFFNESS)
        )

    @cached_property
    def _usually_tissue(self) -> Flags:
        beside = ndimage.binary_dilation(self._beside_core, iterations=3)
        return beside & (self._not_fluid(self.reference) == 1)

    @cached_property
    def _by_shape(self) -> FixedImage:
        return shape_target(Volume(self.outline, self.affine))

    @cached_property
    def _by_core(self) -> FixedImage:
        return shape_target(Volume(self._mean_core, np.eye(4)))

    @cached_property
    def _halved(self) -> tuple[Floats, np.ndarray]:
        def halve(template: int) -> tuple[Floats, Floats]:
            whole = sum(
                each[template].sum(axis=-1, dtype=np.uint16) for each in self.labels.values()
            )
            return shrink(self.images[template], 2), shrink(np.minimum(whole, FULL), 2)

        images, labels = zip(*map(halve, range(len(self.images))), strict=True)
        return np.array(images), np.array(labels, np.uint8)[..., None]

    def view(self, lobe: Volume, matrix: Floats, interpolation: int = CUBIC) -> Floats:
        """The lobe on this grid and scale."""
        return normalised(lobe.moved(matrix).on(self.grid, interpolation, True), self.around)

    def poses(self, structure: Structure) -> bool:
        """Whether it is learnt and corrected in a pose of its own."""
        return self.has_poses and structure.kind == "hippocampus" and not self.is_crop

    def pose_of(self, shares: Floats) -> Floats:
        """The matrix, in voxels, that fits a hippocampus to the library's mean one."""
        return fit_shape(self._by_core, Volume(shares, np.eye(4)).trimmed(6), np.eye(4))

    def _fluid_and_grey(self, image: np.ndarray) -> tuple[float, float]:
        fluid, inside = np.percentile(image[self._beside_core], 1), image[self.core]
        grey = float(np.median(inside[inside >= (fluid + np.percentile(inside, 85)) / 2]))
        # Where there is little fluid, even the darkest voxels are partly tissue.
        return min(fluid, DARK + BRIGHTEST_FLUID * (grey - DARK)), grey

    @cached_property
    def _usual_grey(self) -> float:
        some = self.images[:: len(self.images) // 64 + 1]
        return float(np.mean([self._fluid_and_grey(image)[1] for image in some]))

    def with_usual_contrast(self, image: Floats) -> Floats:
        """Grey matter at the library's level, since its contrast differs among scanners."""
        if self.is_crop:
            return image
        grey = np.clip(self._fluid_and_grey(image)[1], DARK + 10, BRIGHT - 10)
        own, usual = ([0, DARK, level, BRIGHT, FULL] for level in (grey, self._usual_grey))
        return np.interp(image, own, usual).astype(np.float32)

    def _levels(self, image: Floats) -> Floats:
        fluid, grey = self._fluid_and_grey(image)
        return (1 + (image - grey) / max(grey - fluid, 1)).astype(np.float32)

    def _not_fluid(self, image: Floats) -> Floats:
        levels = self._levels(image)
        if self.is_crop:
            return tissue_shares(levels, CROP_RAMP)
        levels[self._core_box] = from_nearest_pool(levels[self._core_box])
        return tissue_shares(levels)

    def tissue(self, image: Floats) -> Floats:
        """0 where the image is as dark as fluid, rising to 1 well short of grey matter.

        Patches are compared mostly by their pattern, and a library may hold no wide temporal horn,
        so votes alone would call one hippocampus.
        """
        return crop_tissue_shares(self._levels(image)) if self.is_crop else self._not_fluid(image)

    def unclear_share(self, image: Floats, inside: Flags) -> float:
        """Of a hippocampus: the part that is too dark for grey matter, and too bright for fluid."""
        box = self._core_box
        return float((unclear_areas(self._levels(image)[box]) & inside[box]).sum() / inside.sum())

    @cached_property
    def surroundings(self) -> Flags:
        """Beyond the reach of the hippocampus and its horn."""
        return ~ndimage.binary_dilation(self._beside_core, iterations=3)

    @cached_property
    def white_matter(self) -> Flags:
        return self.reference > np.percentile(self.reference, 75)

    def _drained(self, image: Floats) -> Floats:
        """With white matter in place of a wide horn, which would be taken for the hippocampus."""
        fluid = self._not_fluid(image) < 0.5
        horn = ndimage.binary_dilation(pools(fluid), iterations=2, mask=fluid)
        horn &= self._usually_tissue
        share = ndimage.uniform_filter(horn.astype(np.float32), 3)
        return image + np.maximum(horn, share) * (np.float32(WHITE_MATTER) - image)

    def _fits(self, lobe: Volume) -> Iterator[Floats]:
        """Registrations to the mean image, the likeliest first."""
        lobe = lobe.shrunk(1)
        lobe = lobe.holding(lobe.data.clip(*np.percentile(lobe.data, [1, 99])))
        target = self._by_surroundings
        smooth = blurred(lobe, 1.2)
        sharp = blurred(lobe, 0.7)
        starts, side = [pitched(pitch, target.centre) for pitch in PITCHES], np.eye(4)
        # A crop comes in the scanner's own tilt; a lobe cut from a head is already upright.
        fit = target.rigid(smooth, starts if self.is_crop else starts[:1], 600, 1)
        if self.is_crop:
            other = target.rigid(smooth.moved(MIRROR), starts[:3], 600, 1)
            if other.correlation > fit.correlation + MIRROR_MARGIN:
                fit, side = other, MIRROR
        for start in (fit.matrix @ side, *starts):
            yield target.affine(sharp, start, 3000, 0.5, 30).matrix

    def _register(self, lobe: Volume) -> Placed:
        """Its image is drained."""
        tried = []
        for matrix in self._fits(lobe):
            for _ in range(2):
                drained = Volume(self._drained(self.view(lobe, matrix, LINEAR)), self.affine)
                matrix = (
                    self._by_image.affine(blurred(drained, 0.7), np.eye(4), 3000, 0.5).matrix
                    @ matrix
                )
            image = self._drained(self.view(lobe, matrix))
            fit = correlation(image[self.near], self.reference[self.near])
            tried.append(Placed(matrix, image, fit))
            if fit >= USUAL_CORRELATION:
                break
        return max(tried, key=lambda each: each.correlation)

    def _locate(self, image: Floats, among: Flags) -> Volume:
        """A quick segmentation at 2 mm, whose wide search forgives a poor registration."""
        images, labels = self._halved
        small, chosen = shrink(image, 2), shrink(self.around, 2) > 0.5
        picked = closest(small, images, among, shrink(self.near, 2) > 0.5, LOCATING.templates)
        shares = np.zeros_like(small)
        shares[chosen] = fuse(small, images[picked], labels[picked], chosen, LOCATING).shares[:, 0]
        return Volume(shares, self.grid.coarser(2).affine)

    def place(self, lobe: Volume, among: Flags, preset: Preset) -> Placed:
        """`among` marks the templates that may help."""
        matrix, image, fit = self._register(lobe)
        if fit < LEAST_CORRELATION:
            raise ScanError(
                f"it does not register to the library's hippocampus (correlation {fit:.2f}). Check "
                "that it is T1-weighted, and that its header says truly which way it lies"
            )
        seen = lobe.holding(lobe.data != 0).moved(matrix).on(self.grid)
        within = lobe.holding(np.ones_like(lobe.data)).moved(matrix).on(self.grid, NEAREST)
        # A brain's mask follows the entorhinal cortex so closely that it cuts the usual outline.
        if min(seen[self.core].mean(), within[self.outline > 0.5].mean()) < LEAST_COVERED:
            raise ScanError("part of the medial temporal lobe is outside the image, or masked out")
        if preset.refined:
            matrix = (
                fit_shape(
                    self._by_shape, self._locate(self.with_usual_contrast(image), among), np.eye(4)
                )
                @ matrix
            )
        image = self.view(lobe, matrix)
        if preset.match_histograms:
            image = histogram_matched(image, self._landmarks, self.around)
        return Placed(matrix, image, fit)


def by_side(region: Region, sides: list[Side]) -> dict[Side, Region]:
    """`region` is of the first side. If there are two, they share all its arrays."""
    if len(sides) == 1:
        return {sides[0]: region}
    half = len(region.images) // 2
    right = replace(
        region,
        affine=MIRROR @ region.affine,
        labels={k.replace("left", "right"): v for k, v in region.labels.items()},
        correctors={k.replace("left", "right"): v for k, v in region.correctors.items()},
        networks={k.replace("left", "right"): v for k, v in region.networks.items()},
        own=slice(half, None),
    )
    return {"left": replace(region, own=slice(half)), "right": right}
