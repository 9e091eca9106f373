"""A library of labelled scans, and the folder that holds it."""

import hashlib
import io
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Final, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from prodroma.arrays import Flags
from prodroma.errors import ScanError
from prodroma.files import PRIVATE
from prodroma.mri.step1_read.names import same_id
from prodroma.mri.step1_read.series import Person
from prodroma.mri.step2_align.template import HEAD, Template
from prodroma.mri.step3_segment import correction
from prodroma.mri.step3_segment.brain import Heads
from prodroma.mri.step3_segment.labels import Templates
from prodroma.mri.step3_segment.network import Field, Network
from prodroma.mri.step3_segment.presets import PRESETS, Name, Preset
from prodroma.mri.step3_segment.region import Region, by_side
from prodroma.mri.structures import Side, Structure, paired_sides, scheme_of

FORMAT: Final = 3
INDEX = "library.json"
MEMBERS = f"{PRIVATE}/members.json"
WORTH = {"cn": 1.0, "dementia": -1.0}
# With fewer people in a group, a grade says whom a scan resembles, not what disease.
LEAST_IN_GROUP = 5
COARSE_SPACING = 1.75


class Member(BaseModel):
    scan: str
    person: Person
    fingerprint: str
    # The longest side of its voxels, in mm.
    spacing: float
    # Its labels were given, not spread from others'.
    labelled: bool
    icv: float | None = None
    # By structure: the volumes of its labels; and for a control, what it gets when it is left out.
    volumes: dict[str, float] = {}
    measured: dict[str, float] = {}
    grades: dict[str, float] = {}


class Members(BaseModel):
    members: list[Member]


class Index(BaseModel):
    """Nothing here tells of a person. `checksum` covers the other files."""

    # From 2 on, sides with the same structures share the left one's arrays.
    # From 3 on, a head's brightness is measured from its ventricles', and its hippocampus is
    # posed before it is corrected, and may have a network.
    format: Literal[1, 2, 3] = 1
    preset: Name
    structures: list[Structure]
    simulated: bool = False
    arrays: list[str] = []
    checksum: str = ""

    @property
    def name(self) -> str:
        """Results that bear different names are on different scales."""
        return f"lib{self.checksum[:8]}"

    @property
    def protocol(self) -> str:
        return f"{scheme_of(self.structures)} labels, {self.preset} preset"

    @property
    def stored_sides(self) -> list[list[Side]]:
        paired = paired_sides(self.structures)
        return paired if self.format > 1 else [[side] for sides in paired for side in sides]


def group_sizes(members: list[Member]) -> list[int]:
    """The people who are controls, and those with dementia."""
    return [len({same_id(m.person.id) for m in members if m.person.group == g}) for g in WORTH]


def templates_of(members: list[Member]) -> Templates:
    """Spread labels help to segment only while given ones are few."""
    labelled = np.array([member.labelled for member in members])
    people = {member.person.id for member in members if member.labelled}
    worth = np.array([WORTH.get(member.person.group or "", 0.0) for member in members])
    if min(group_sizes(members)) < LEAST_IN_GROUP:
        worth[:] = 0
    return Templates(labelled | (len(people) < correction.LEAST_PEOPLE), worth)


def is_coarse(members: list[Member]) -> bool:
    return bool(np.median([member.spacing for member in members]) > COARSE_SPACING)


def preset_of(name: Name, members: list[Member]) -> Preset:
    """Labels in coarse voxels spill past a structure's edge, so there a majority is needed."""
    return replace(PRESETS[name], level=0.5) if is_coarse(members) else PRESETS[name]


def scans_of(members: list[Member], person: str, fingerprint: str) -> Flags:
    """All of one person's, whether they are known by identifier or by this very image."""
    ids = {
        same_id(person),
        *(same_id(m.person.id) for m in members if m.fingerprint == fingerprint),
    }
    return np.array([same_id(member.person.id) in ids for member in members])


@dataclass(frozen=True)
class Library:
    index: Index
    members: list[Member]
    regions: dict[Side, Region]
    # Only in a library of whole heads; `heads` only where it has brain masks.
    template: Template | None = None
    heads: Heads | None = None

    @property
    def preset(self) -> Preset:
        return preset_of(self.index.preset, self.members)

    @cached_property
    def templates(self) -> Templates:
        return templates_of(self.members)

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {"template": self.template.image} if self.template else {}
        arrays |= {f"heads-{k}": v for k, v in vars(self.heads).items()} if self.heads else {}
        for side, *_ in self.index.stored_sides:
            region = self.regions[side]
            for part in ("affine", "reference", "outline", "images"):
                arrays[f"{side}-{part}"] = getattr(region, part)
            arrays |= {f"{name}-labels": labels for name, labels in region.labels.items()}
            for name, corrector in region.correctors.items():
                arrays |= {f"{name}-layer{i}": each for i, each in enumerate(corrector.layers)}
            for name, network in region.networks.items():
                arrays[f"{name}-prior"] = network.field.prior
                arrays[f"{name}-weights"] = network.weights
                arrays[f"{name}-terms"] = network.terms
        return arrays

    def files(self) -> dict[str, bytes]:
        arrays, digest = self._arrays(), hashlib.sha256()
        contents = {MEMBERS: Members(members=self.members).model_dump_json(indent=1).encode()}
        for name, array in arrays.items():
            np.save(sink := io.BytesIO(), array, allow_pickle=False)
            contents[f"{PRIVATE}/{name}.npy"] = sink.getvalue()
        for content in contents.values():
            digest.update(content)
        index = self.index.model_copy(
            update={"arrays": list(arrays), "checksum": digest.hexdigest()}
        )
        return contents | {INDEX: index.model_dump_json(indent=1).encode()}


def read_index(folder: Path) -> Index:
    if not (folder / INDEX).is_file():
        raise ScanError(f"{folder} is not an MRI library. Build one with prodroma mri library.")
    try:
        return Index.model_validate_json((folder / INDEX).read_bytes())
    except ValidationError as error:
        is_newer = any(e["loc"] == ("format",) for e in error.errors())
        mend = "Upgrade Prodroma" if is_newer else "Build it again"
        raise ScanError(f"{folder / INDEX} is damaged, or of a later format. {mend}.") from None


def _network(name: str, arrays: dict[str, np.ndarray], shape: tuple[int, ...]) -> Network:
    prior, weights, terms = (
        np.array(arrays[f"{name}-{part}"], np.float32) for part in ("prior", "weights", "terms")
    )
    return Network(Field(prior.reshape(shape)), weights, terms)


def _assemble(index: Index, members: list[Member], arrays: dict[str, np.ndarray]) -> Library:
    regions: dict[Side, Region] = {}
    for sides in index.stored_sides:
        side = sides[0]
        here = [structure for structure in index.structures if structure.side == side]
        images = arrays[f"{side}-images"]
        labels = {each.name: arrays[f"{each.name}-labels"] for each in here}
        shape = (len(sides) * len(members), *arrays[f"{side}-reference"].shape)
        # The kernels trust these shapes.
        if images.shape != shape or any(
            labels[each.name].shape != (*shape, len(each.values)) for each in here
        ):
            raise ValueError("its arrays differ in size")
        layers = {n: [a for k, a in arrays.items() if k.startswith(f"{n}-layer")] for n in labels}
        region = Region(
            affine=arrays[f"{side}-affine"],
            reference=arrays[f"{side}-reference"],
            outline=arrays[f"{side}-outline"],
            images=images,
            labels=labels,
            is_crop=side == "crop",
            correctors={n: correction.Corrector(each) for n, each in layers.items() if each},
            networks={n: _network(n, arrays, shape[1:]) for n in labels if f"{n}-prior" in arrays},
            has_poses=index.format > 2,
        )
        regions |= by_side(region, sides)
    heads = None
    if "heads-images" in arrays:
        heads = Heads(*(arrays[f"heads-{part}"] for part in ("images", "masks", "owners")))
        if not heads.images.shape == heads.masks.shape == (heads.owners.size, *HEAD.shape):
            raise ValueError("its heads differ in size")
    template = None if "crop" in regions else Template(arrays["template"], index.format > 2)
    return Library(index, members, regions, template, heads)


@lru_cache(maxsize=1)
def open_library(folder: Path, checksum: str) -> Library:
    """A process keeps the last one open, until `checksum` changes."""
    index = read_index(folder)
    try:
        if index.checksum != checksum:
            raise ValueError("it was rebuilt meanwhile")
        members = Members.model_validate_json((folder / MEMBERS).read_bytes()).members
        arrays = {
            name: np.asarray(np.load(folder / PRIVATE / f"{Path(name).name}.npy", mmap_mode="r"))
            for name in index.arrays
        }
        return _assemble(index, members, arrays)
    except (FileNotFoundError, EOFError, ValueError, KeyError) as error:
        cause = str(error).splitlines()[0]
        raise ScanError(
            f"The library {folder} is damaged ({cause}). Copy all of it, with its {PRIVATE} "
            "folder, or build it again."
        ) from None
