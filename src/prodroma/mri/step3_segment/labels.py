"""A placed scan's labels and grades, structure by structure."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from prodroma.arrays import Flags, Floats, Ints
from prodroma.mri.sampling import CUBIC, LINEAR
from prodroma.mri.step3_segment.patches import FULL, Search, closest, fuse
from prodroma.mri.step3_segment.presets import ENOUGH_TEMPLATES, POSING, Preset
from prodroma.mri.step3_segment.region import Region
from prodroma.mri.structures import Structure
from prodroma.mri.volumes import Volume


def firm(shares: Floats, level: float, gain: float) -> Floats:
    """With the edge, where they pass `level`, `gain` times as steep."""
    return ((shares - level) * gain + 0.5).clip(0, 1)


class Templates(NamedTuple):
    """For each of a library's scans: whether its labels may be used, and its grading value.

    The value is +1 for a control, -1 for Alzheimer's, and 0 for a scan that does not grade.
    """

    segmenting: Flags
    worth: Floats

    def without(self, left_out: Flags) -> "Templates":
        return Templates(self.segmenting & ~left_out, self.worth * ~left_out)

    def in_rows_of(self, region: Region) -> "Templates":
        """The other side's mirror images help to segment, but not to grade."""
        worth = np.zeros(len(region.images))
        worth[region.own] = self.worth
        return Templates(np.resize(self.segmenting, worth.size), worth)

    @property
    def can_grade(self) -> bool:
        return bool((self.worth > 0).any() and (self.worth < 0).any())


class Segmented(NamedTuple):
    """On the region's grid. `parts` has a last axis, and sums to `shares`."""

    shares: Floats
    parts: Floats
    prior: Floats
    grades: Floats | None

    def size(self, level: float) -> float:
        """In the region's voxels. Those near `level` count in part, which halves the noise."""
        return float(firm(self.shares, level, 2).sum())

    def packed(self) -> "PackedVotes":
        held = (self.shares > 0) | (self.prior > 0)
        return PackedVotes(held, self.parts[held], self.prior[held])


class PackedVotes(NamedTuple):
    """Without the zeros, which are nine tenths of them."""

    held: Flags
    parts: Floats
    prior: Floats

    def unpacked(self) -> Segmented:
        parts = _spread(self.parts, self.held)
        return Segmented(parts.sum(axis=-1), parts, _spread(self.prior, self.held), None)


def _balanced(image: Floats, region: Region, within: Flags, worth: Floats, how: Search) -> Ints:
    """As many from each group, so that the grade does not lean to the larger."""
    groups = worth > 0, worth < 0
    count = min(how.templates, *(int(group.sum()) for group in groups))
    return np.concatenate([closest(image, region.images, g, within, count) for g in groups])


def _spread(values: Floats, chosen: Flags) -> Floats:
    whole = np.zeros(chosen.shape + values.shape[1:], np.float32)
    whole[chosen] = values
    return whole


def votes(
    image: Floats, region: Region, structure: Structure, templates: Templates, preset: Preset
) -> Segmented:
    """Label fusion alone. It has grades only if the search that grades is the one that segments."""
    labels = region.labels[structure.name]
    how = preset.segmenting or preset.grading[structure.kind]
    if at_once := templates.can_grade and not preset.segmenting:
        picked = _balanced(image, region, region.near, templates.worth, how)
    else:
        if not region.is_crop and templates.segmenting.sum() >= ENOUGH_TEMPLATES:
            how = preset.in_heads.get(structure.kind, how)
        picked = closest(image, region.images, templates.segmenting, region.near, how.templates)
    prior = labels[picked].sum(axis=0, dtype=np.float32).sum(axis=-1) / (FULL * picked.size)
    margin = 2 if picked.size >= ENOUGH_TEMPLATES else 3
    chosen = ndimage.binary_dilation(prior > 0.1, iterations=margin)
    fusion = fuse(
        image, region.images[picked], labels[picked], chosen, how, templates.worth[picked]
    )
    parts = _spread(fusion.shares, chosen)
    grades = _spread(fusion.grades, chosen) if at_once else None
    return Segmented(parts.sum(axis=-1), parts, prior, grades)


def in_pose(values: Floats, pose: Floats, interpolation: int = CUBIC) -> Floats:
    unmoved = Volume(values, np.eye(4))
    return unmoved.moved(pose).on(unmoved.grid, interpolation, extend=True)


def shares_in_pose(shares: Floats, pose: Floats, interpolation: int = CUBIC) -> Floats:
    """As `in_pose`, and quicker, for what is mostly zero."""
    unmoved = Volume(shares, np.eye(4))
    return unmoved.trimmed(4).moved(pose).on(unmoved.grid, interpolation).clip(0, 1)


def find_pose(
    image: Floats, region: Region, structure: Structure, templates: Templates, preset: Preset
) -> Floats:
    """A lobe is placed by all its structures. Its hippocampus is better fitted by itself."""
    quick = replace(preset, in_heads={structure.kind: POSING})
    return region.pose_of(votes(image, region, structure, templates, quick).shares)


def _with_learning(
    image: Floats, region: Region, name: str, shares: Floats, prior: Floats
) -> Floats:
    """The votes corrected; or with a network, half corrected and averaged with its shares."""
    if name not in region.correctors:
        return shares
    corrected = region.correctors[name](image, shares, prior)
    if name not in region.networks:
        return corrected
    return ((shares + corrected) / 2 + region.networks[name](image, region.is_mirrored)) / 2


def segment(
    image: Floats,
    region: Region,
    structure: Structure,
    templates: Templates,
    preset: Preset,
    voted: Segmented | None = None,
    pose: Floats | None = None,
) -> Segmented:
    """The votes, corrected and cleared of fluid; and the grades.

    `voted`, if known, is in `pose`.
    """
    # Grades are from the image as it is, since darker grey matter may be disease.
    even = region.with_usual_contrast(image) if preset.refined else image
    if pose is None and structure.name in region.correctors and region.poses(structure):
        pose = find_pose(even, region, structure, templates, preset)
    if pose is not None:
        even = in_pose(even, pose)
    shares, parts, prior, grades = voted or votes(even, region, structure, templates, preset)
    shares = _with_learning(even, region, structure.name, shares, prior)
    if pose is not None:
        back = np.linalg.inv(pose)
        shares, prior = shares_in_pose(shares, back), shares_in_pose(prior, back, LINEAR)
        parts = np.stack([shares_in_pose(p, back, LINEAR) for p in np.moveaxis(parts, -1, 0)], -1)
    tissue = region.tissue(image)
    # The entorhinal cortex is so thin that many of its voxels are partly fluid.
    shares = np.minimum(shares, tissue if structure.kind == "hippocampus" else tissue > 0)
    parts = parts * (shares / np.maximum(parts.sum(axis=-1), 1e-6))[..., None]
    if templates.can_grade and grades is None:
        # A margin, since the grades are interpolated at the structure's edge.
        chosen = ndimage.binary_dilation(shares > preset.level, iterations=2)
        how = preset.grading[structure.kind]
        picked = _balanced(image, region, prior > 0.1, templates.worth, how)
        labels = region.labels[structure.name][picked][..., :1]
        fusion = fuse(image, region.images[picked], labels, chosen, how, templates.worth[picked])
        grades = _spread(fusion.grades, chosen)
    return Segmented(shares, parts, prior, grades)


def score(found: Segmented, preset: Preset) -> float | None:
    """The mean grade of the structure's voxels."""
    inside = found.shares > preset.level
    return float(found.grades[inside].mean()) if found.grades is not None and inside.any() else None
