"""A library's regions from its scans: align the labelled, place all, spread labels, learn."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.errors import ScanError
from prodroma.mri.library.member_cache import Kept
from prodroma.mri.library.stored import Member, is_coarse, scans_of, templates_of
from prodroma.mri.sampling import CUBIC
from prodroma.mri.step3_segment import correction, training
from prodroma.mri.step3_segment.labels import (
    PackedVotes,
    Templates,
    find_pose,
    firm,
    in_pose,
    score,
    segment,
    shares_in_pose,
    votes,
)
from prodroma.mri.step3_segment.patches import FULL
from prodroma.mri.step3_segment.presets import Preset
from prodroma.mri.step3_segment.region import (
    MIRROR,
    Placed,
    Region,
    by_side,
    fit_shape,
    shape_target,
)
from prodroma.mri.structures import KINDS, Side, Structure
from prodroma.mri.volumes import Grid, Volume, shift, upright_grid
from prodroma.workers.pool import Workers

# Room round the structures for patches and their search, in mm.
MARGIN = 10
# More labelled scans than this add nothing to the mean shape.
MOST_ALIGNED = 48
MOST_TRAINED_ON = 200


def _bytes(values: Floats) -> np.ndarray:
    return values.clip(0, FULL).round().astype(np.uint8)


@dataclass
class RegionBuilder:
    """Builds one side; or both as one, the right in mirror image, which doubles the templates.

    `kept[i]` holds the arrays of `members[i]`. A row is a member's lobe, side after side.
    """

    sides: list[Side]
    all_structures: list[Structure]
    members: list[Member]
    kept: list[Kept]
    preset: Preset
    workers: Workers
    # By row and structure: the votes found while learning, and their pose, to be found only once.
    _votes: dict[tuple[int, str], tuple[PackedVotes, Floats | None]] = field(default_factory=dict)

    @property
    def structures(self) -> list[Structure]:
        """Those of the first side, whose names stand for both."""
        return self._structures_of(0)

    @property
    def _rows(self) -> list[Member]:
        return self.members * len(self.sides)

    def _side(self, row: int) -> Side:
        return self.sides[row // len(self.members)]

    def _structures_of(self, row: int) -> list[Structure]:
        here = [each for each in self.all_structures if each.side == self._side(row)]
        return sorted(here, key=lambda each: KINDS.index(each.kind))

    def _facing(self, row: int, volume: Volume) -> Volume:
        return volume.moved(MIRROR) if row >= len(self.members) else volume

    def _lobe(self, row: int) -> Volume:
        return self._facing(row, self.kept[row % len(self.members)].lobe(self._side(row)))

    def _parts(self, row: int) -> list[list[Volume]]:
        """Of each structure, as given."""
        given = self.kept[row % len(self.members)].labels(self._side(row))
        return [
            [self._facing(row, given.holding(part).trimmed(4)) for part in each.parts(given)]
            for each in self._structures_of(row)
        ]

    def _own(self, row: int) -> Flags:
        member = self._rows[row]
        return np.tile(
            scans_of(self.members, member.person.id, member.fingerprint), len(self.sides)
        )

    def _shape(self, row: int) -> Volume:
        given = self.kept[row % len(self.members)].labels(self._side(row))
        inside = np.any([p for each in self._structures_of(row) for p in each.parts(given)], axis=0)
        return self._facing(row, given.holding(inside).trimmed(6)).shrunk(1)

    def _labels(self, row: int, matrix: Floats, grid: Grid) -> dict[str, np.ndarray]:
        return {
            structure.name: np.stack(
                [_bytes(FULL * part.moved(matrix).on(grid, CUBIC)) for part in parts], axis=-1
            )
            for structure, parts in zip(self.structures, self._parts(row), strict=True)
        }

    def _region(
        self, grid: Grid, images: list[Floats], labels: list[dict[str, np.ndarray]]
    ) -> Region:
        stacks = {s.name: np.array([each[s.name] for each in labels]) for s in self.structures}
        stack = np.array([_bytes(image) for image in images])
        outline = sum(each.mean(axis=0, dtype=np.float32).sum(axis=-1) for each in stacks.values())
        reference = stack.mean(axis=0, dtype=np.float32)
        return Region(
            grid.affine, reference, np.asarray(outline) / FULL, stack, stacks, "crop" in self.sides
        )

    def _first_region(self, seeds: list[int]) -> Region:
        """The labelled scans, aligned by their labels to their mean shape."""
        shapes = [self._shape(i) for i in seeds]
        points = [shape.holding(shape.data > 0.5).points() for shape in shapes]
        centre = np.mean([each.mean(axis=0) for each in points], axis=0)
        matrices = [shift(centre - each.mean(axis=0)) for each in points]
        low, high = (
            centre + np.median([end(each - each.mean(axis=0), axis=0) for each in points], axis=0)
            for end in (np.min, np.max)
        )
        grid = upright_grid(np.floor(low) - MARGIN, np.ceil(high) + MARGIN)

        def outline() -> Floats:
            return np.mean([s.moved(m).on(grid) for s, m in zip(shapes, matrices, strict=True)], 0)

        for _ in range(2 * (len(seeds) > 1)):
            target = shape_target(Volume(outline(), grid.affine))
            matrices = [fit_shape(target, s, m) for s, m in zip(shapes, matrices, strict=True)]
            # Each fit to a blurred mean swells a little; the mean place and size are restored.
            drift = np.mean([np.linalg.inv(m) for m in matrices], axis=0)
            drift = shift(centre - (drift @ [*centre, 1])[:3]) @ drift
            matrices = [drift @ matrix for matrix in matrices]
        shape = outline()
        empty = Region(grid.affine, shape, shape, np.empty(0), {}, "crop" in self.sides)
        pairs = list(zip(seeds, matrices, strict=True))
        return self._region(
            grid,
            [empty.view(self._lobe(i), matrix) for i, matrix in pairs],
            [self._labels(i, matrix, grid) for i, matrix in pairs],
        )

    def place_all(self) -> tuple[Grid, list[Placed | str]]:
        """Each scan by the route that a new one will take; or why it cannot be placed."""
        labelled = [i for i, member in enumerate(self._rows) if member.labelled]
        seeds = labelled[:: len(labelled) // MOST_ALIGNED + 1]
        first = self._first_region(seeds)

        def place(i: int) -> Placed | str:
            others = ~self._own(i)[seeds]
            try:
                lobe = self._lobe(i)
                return first.place(lobe, others | (not others.any()), self.preset)
            except ScanError as error:
                return str(error)

        return first.grid, self.workers.on_threads("Placing", place, range(len(self._rows)))

    def _learn(self, region: Region, labelled: list[int]) -> Region:
        """`region` holds the labelled rows only."""
        people = {self._rows[i].person.id for i in labelled}
        if not self.preset.refined or len(people) < correction.LEAST_PEOPLE:
            return region
        rows = range(0, len(labelled), len(labelled) // MOST_TRAINED_ON + 1)
        most = correction.MOST_EXAMPLES if region.is_crop else correction.MOST_FROM_HEADS
        correctors, networks = {}, {}
        for structure in self.structures:
            lesson = partial(self._lesson, region, structure, labelled, most // len(rows))
            errors, examples = zip(*self.workers.on_threads("Learning", lesson, rows), strict=True)
            correctors[structure.name] = correction.train(errors, region.is_crop)
            # A network that has learnt from coarse voxels is noisy on a finer scan.
            if region.poses(structure) and not is_coarse(self.members):
                with self.workers.phase("Training a network"):
                    networks[structure.name] = training.train(examples, training.STEPS)
        return replace(region, correctors=correctors, networks=networks)

    def _lesson(
        self, region: Region, structure: Structure, labelled: list[int], count: int, row: int
    ) -> tuple[tuple[Floats, Floats], training.Example]:
        """A labelled row, segmented without its person: for the corrector, and for a network."""
        image = region.with_usual_contrast(region.images[row].astype(np.float32))
        truth = region.labels[structure.name][row].sum(axis=-1) / FULL
        others = Templates(~self._own(labelled[row])[labelled], np.zeros(len(labelled)))
        pose = None
        if region.poses(structure):
            pose = find_pose(image, region, structure, others, self.preset)
            image, truth = in_pose(image, pose), shares_in_pose(truth, pose)
        found = votes(image, region, structure, others, self.preset)
        self._votes[labelled[row], structure.name] = found.packed(), pose
        is_mirrored = labelled[row] >= len(self.members)
        return (
            correction.example(image, found.shares, found.prior, truth, count),
            training.Example(_bytes(image), _bytes(FULL * truth), is_mirrored),
        )

    def build(self, grid: Grid, placed: list[Placed]) -> dict[Side, Region]:
        """It also gives each member its volumes and, if a control, its figures when left out."""
        everyone = range(len(placed))
        labelled = [i for i in everyone if self._rows[i].labelled]
        given = self.workers.on_threads(
            "Resampling", lambda i: self._labels(i, placed[i].matrix, grid), labelled
        )
        seeds = self._learn(
            self._region(grid, [placed[i].image for i in labelled], given), labelled
        )
        all_seeds = Templates(np.ones(len(labelled), bool), np.zeros(len(labelled)))

        def spread(i: int) -> dict[str, np.ndarray]:
            labels = {}
            for structure in self.structures:
                found = segment(placed[i].image, seeds, structure, all_seeds, self.preset)
                # Votes blur an edge; as a template's labels, they are made firm again.
                gain = (
                    FULL * firm(found.shares, self.preset.level, 3) / np.maximum(found.shares, 1e-6)
                )
                labels[structure.name] = _bytes(found.parts * gain[..., None])
            return labels

        rest = [i for i in everyone if not self._rows[i].labelled]
        labels = dict(
            zip(
                labelled + rest,
                given + self.workers.on_threads("Labelling", spread, rest),
                strict=True,
            )
        )
        region = self._region(grid, [each.image for each in placed], [labels[i] for i in everyone])
        region = replace(region, correctors=seeds.correctors, networks=seeds.networks)
        regions = by_side(region, self.sides)
        self.workers.on_threads(
            "Measuring", lambda i: self._measure(regions, i, placed[i]), everyone
        )
        return regions

    def _measure(self, regions: dict[Side, Region], row: int, placed: Placed) -> None:
        member, region = self._rows[row], regions[self._side(row)]
        voxel = self.kept[row % len(self.members)].voxel_volume()
        scale = voxel / self._lobe(row).moved(placed.matrix).grid.voxel_volume
        templates = templates_of(self.members).in_rows_of(region).without(self._own(row))
        for first, structure in zip(self.structures, self._structures_of(row), strict=True):
            filled = region.labels[structure.name][row].sum() / FULL
            member.volumes[structure.name] = round(float(filled * scale), 1)
            if member.person.group == "cn" and templates.segmenting.any():
                known, pose = self._votes.pop((row, first.name), (None, None))
                voted = known.unpacked() if known else None
                found = segment(
                    placed.image, region, structure, templates, self.preset, voted, pose
                )
                member.measured[structure.name] = round(found.size(self.preset.level) * scale, 1)
                if (grade := score(found, self.preset)) is not None:
                    member.grades[structure.name] = grade
