"""One scan against a library: its volumes and grades, and their maps on its own grid."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from prodroma.arrays import Flags, Floats
from prodroma.cohort.dictionary import variables
from prodroma.errors import ScanError
from prodroma.mri.library.stored import Library, scans_of
from prodroma.mri.sampling import CUBIC, NEAREST
from prodroma.mri.step1_read.images import Image
from prodroma.mri.step2_align.lobes import Prepared, fingerprint, prepare
from prodroma.mri.step2_align.template import HEAD
from prodroma.mri.step3_segment.brain import extract_brain
from prodroma.mri.step3_segment.labels import Segmented, Templates, score, segment
from prodroma.mri.step3_segment.region import Region
from prodroma.mri.step4_measure.traits import folding, mottling, sharpness
from prodroma.mri.structures import Side, Structure, totals
from prodroma.mri.volumes import Box, Grid, Volume

Pieces = list[tuple[Box, np.ndarray]]
LEAST_VOLUME = 50
# In mm². A whole brain tapers to less, even in slices of 4 mm.
LARGEST_END = 3000


class Measures(BaseModel):
    """`volumes` and `grades` are by structure. Volumes are in mm³ of the scan's own space."""

    volumes: dict[str, float] = {}
    grades: dict[str, float] = {}
    brain_volume: float | None = None
    icv: float | None = None
    # It came already scaled to the standard space, so its volumes are not the person's.
    is_scaled: bool = False
    # With the library's mean image round the structures; of a head's two sides, the lower.
    correlation: float = 1.0
    spacing: float
    # Only of a whole head: the larger of its hippocampi's unclear shares, and what `traits` gives.
    unclear_share: float = 0.0
    sharpness: dict[Side, list[float]] = {}
    mottling: dict[Side, float] = {}
    folding: str = ""
    # The library's scans of this person, which were left out.
    left_out: list[int] = []
    simulated: bool = False


@dataclass(frozen=True, slots=True)
class View:
    """What a picture is drawn from: an image and the shares of its structures, upright."""

    image: Floats
    shares: dict[str, Floats]

    @classmethod
    def of(cls, region: Region, image: np.ndarray, shares: dict[str, Floats]) -> "View":
        across = slice(None, None, int(np.sign(region.affine[0, 0])))
        return cls(image[across].astype(np.float32), {k: v[across] for k, v in shares.items()})


@dataclass
class Graded:
    measures: Measures
    # By the folder that each is written to.
    maps: dict[str, Pieces] = field(default_factory=dict)
    views: dict[str, View] = field(default_factory=dict)


def _native(
    found: dict[Structure, Segmented], region: Grid, own: Grid, level: float
) -> tuple[np.ndarray, Floats]:
    """Labels and grades. The likelier structure wins a voxel."""
    shares = np.array(
        [Volume(f.shares, region.affine).trimmed(4).on(own, CUBIC) for f in found.values()]
    )
    winner = np.where(shares.max(axis=0) > level, shares.argmax(axis=0), -1)
    kind = np.uint8 if max(max(each.values) for each in found) < 256 else np.int32
    labels, grades = np.zeros(own.shape, kind), np.zeros(own.shape, np.float32)
    for number, (structure, each) in enumerate(found.items()):
        inside = winner == number
        parts = [
            Volume(part, region.affine).trimmed(2).on(own)[inside]
            for part in np.moveaxis(each.parts, -1, 0)
        ]
        labels[inside] = np.array(structure.values)[np.argmax(parts, axis=0)]
        if each.grades is not None:
            grades[inside] = Volume(each.grades, region.affine).on(own)[inside]
    return labels, grades


def _grade_side(
    graded: Graded,
    side: Side,
    prepared: Prepared,
    library: Library,
    templates: Templates,
    voxel_volume: float,
) -> None:
    region = library.regions[side]
    preset = library.preset
    lobe = prepared.lobes[side]
    templates = templates.in_rows_of(region)
    placed = region.place(lobe, templates.segmenting, preset)
    found = {
        structure: segment(placed.image, region, structure, templates, preset)
        for structure in library.index.structures
        if structure.side == side
    }
    own = lobe.moved(placed.matrix).grid
    labels, grades = _native(found, region.grid, own, preset.level)
    measures = graded.measures
    measures.correlation = min(measures.correlation, placed.correlation)
    for structure, each in found.items():
        measures.volumes[structure.name] = each.size(preset.level) * voxel_volume / own.voxel_volume
        if measures.volumes[structure.name] < LEAST_VOLUME:
            raise ScanError(f"no {structure.name.replace('_', ' ')} was found in it")
        if (grade := score(each, preset)) is not None:
            measures.grades[structure.name] = grade
        if prepared.head and structure.kind == "hippocampus":
            unclear = region.unclear_share(placed.image, each.shares > preset.level)
            measures.unclear_share = max(measures.unclear_share, unclear)
    if prepared.head:
        measures.sharpness[side] = sharpness(placed.image, region.surroundings)
        measures.mottling[side] = mottling(placed.image, region.white_matter, region.around)
    graded.maps.setdefault("labels", []).append((prepared.boxes[side], labels))
    if templates.can_grade:
        graded.maps.setdefault("grades", []).append((prepared.boxes[side], grades))
    shares = {str(structure.kind): each.shares for structure, each in found.items()}
    graded.views[side] = View.of(region, placed.image, shares)


def is_cut_short(mask: Flags, spacing: Floats) -> bool:
    """Whether a brain ends in a flat face, as where the field of view was too small."""
    for axis, across in enumerate([(1, 2), (0, 2), (0, 1)]):
        areas = mask.sum(axis=across) * spacing.prod() / spacing[axis]
        if areas.any() and np.trim_zeros(areas)[[0, -1]].max() > LARGEST_END:
            return True
    return False


def _add_brain(
    graded: Graded, image: Image, prepared: Prepared, library: Library, own: Flags
) -> None:
    head, heads, template = prepared.head, library.heads, library.template
    if not (head and template):
        return
    grid = image.volume.moved(head.matrix).grid
    box, outline = grid.box_round(HEAD), {}
    if head.is_stripped:
        inside = image.volume.holding(image.volume.data > image.volume.data.min())
        mask, shares = inside.data[box], inside.moved(head.matrix).on(HEAD, NEAREST)
    elif heads and (among := ~own[heads.owners]).any():
        shares = extract_brain(head.image, heads, among, library.preset)
        mask = Volume(shares, HEAD.affine).on(grid.cut(box)) > 0.5
    else:
        mask = None
    if mask is not None:
        graded.maps["brain"], outline = [(box, mask.astype(np.uint8))], {"brain": shares}
        if not is_cut_short(mask, image.volume.grid.spacing):
            graded.measures.brain_volume = float(mask.sum() * image.volume.grid.voxel_volume)
    graded.views["head"] = View(head.image * (template.distance <= 6), outline)


def check_possible(volumes: dict[str, float]) -> None:
    """By the limits of a cohort's table, which one such volume would make unreadable."""
    for name, volume in (volumes | totals(volumes)).items():
        low, high = variables()[name].range or (0, np.inf)
        if not low <= volume <= high:
            raise ScanError(
                f"its {name.replace('_', ' ')} measures {volume:,.0f} mm³, which no person's does. "
                "Check that it is T1-weighted, and that its header gives the true size of a voxel"
            )


def grade_image(image: Image, person: str, library: Library) -> Graded:
    """The library's scans of this person take no part."""
    prepared = prepare(image, library.template)
    own = scans_of(library.members, person, fingerprint(image))
    templates = library.templates.without(own)
    if not templates.segmenting.any():
        raise ScanError("the library holds no other person to compare it with. Add more scans")
    grid = image.volume.grid
    graded = Graded(
        Measures(
            spacing=float(grid.spacing.max()),
            icv=prepared.head.icv if prepared.head else None,
            is_scaled=bool(prepared.head and prepared.head.is_scaled),
            left_out=np.flatnonzero(own).tolist(),
            simulated=image.simulated or library.index.simulated,
        )
    )
    for side in library.regions:
        _grade_side(graded, side, prepared, library, templates, grid.voxel_volume)
    if prepared.head and not prepared.head.is_scaled:
        check_possible(graded.measures.volumes)
    if prepared.head and library.template:
        graded.measures.folding = folding(prepared.head.image, library.template)
    _add_brain(graded, image, prepared, library, own)
    return graded
