"""Which values of a label map are which structure."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import numpy as np
from nibabel.affines import apply_affine

from prodroma.arrays import Flags, Floats
from prodroma.config import Strict
from prodroma.errors import ScanError, nearest
from prodroma.mri.volumes import Volume

Side = Literal["left", "right", "crop"]
Kind = Literal["hippocampus", "entorhinal"]
KINDS: tuple[Kind, ...] = ("hippocampus", "entorhinal")
Stated = Mapping[str, int | Sequence[int]]
# A map with more values than this is a parcellation, whose values are not guessed at.
MOST_OWN_VALUES = 8
# In mm, from a label's centroid to the structure's course: to recognise it, and to accept it.
RECOGNISED, ACCEPTED = 7, 12
VOLUME_RANGE = {"hippocampus": (700, 9000), "entorhinal": (150, 9000)}


@cache
def anatomy() -> dict[str, Any]:
    return tomllib.loads((files("prodroma.mri") / "anatomy.toml").read_text("utf-8"))


def course(kind: Kind, side: Side) -> Floats:
    return np.array(anatomy()["courses"][kind], float) * [-1 if side == "left" else 1, 1, 1]


def _on_side(labels: Volume, side: Side) -> Flags:
    """One value may stand for both sides, so a lobe's labels stop at the midline."""
    if side == "crop":
        return np.ones(labels.data.shape, bool)
    axes = np.ix_(*map(np.arange, labels.data.shape))
    x = sum(labels.affine[0, i] * axis for i, axis in enumerate(axes)) + labels.affine[0, 3]
    return x < 0 if side == "left" else x > 0


class Structure(Strict):
    """Several values are parts of one structure, such as the head and body of a hippocampus."""

    kind: Kind
    side: Side
    values: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.kind if self.side == "crop" else f"{self.side}_{self.kind}"

    def parts(self, labels: Volume) -> list[Flags]:
        on_side = _on_side(labels, self.side)
        return [(labels.data == value) & on_side for value in self.values]

    def gap(self, labels: Volume) -> float:
        """From its centroid to where it belongs, in mm."""
        voxels = np.argwhere(np.any(self.parts(labels), axis=0))
        if not voxels.size:
            return np.inf
        centroid = apply_affine(labels.affine, voxels.mean(axis=0))
        return float(np.linalg.norm(course(self.kind, self.side) - centroid, axis=1).min())

    def fault(self, labels: Volume) -> str | None:
        volume = np.sum(self.parts(labels)) * labels.grid.voxel_volume
        least, most = VOLUME_RANGE[self.kind]
        if least <= volume <= most and (self.side == "crop" or self.gap(labels) <= ACCEPTED):
            return None
        return (
            f"its label map has no {self.name.replace('_', ' ')} at value "
            f"{' or '.join(map(str, self.values))} ({volume:,.0f} mm³ there). Check that the map "
            "is of this scan, and that left and right are not swapped"
        )


def _named(stated: Stated, sides: Sequence[Side]) -> list[Structure]:
    known = [*KINDS, *(f"{side}_{kind}" for side in ("left", "right") for kind in KINDS)]
    found: dict[tuple[Kind, Side], list[int]] = {}
    for text, given in stated.items():
        name = "_".join(text.lower().replace("-", " ").replace("_", " ").split())
        if name not in known:
            raise ScanError(
                f"There is no structure {text!r}.{nearest(name, known)} Use {', '.join(known)}."
            )
        values = [given] if isinstance(given, int) else list(given)
        if not values or len(values) > MOST_OWN_VALUES or not all(0 < v < 2**24 for v in values):
            raise ScanError(f"Give {name} from 1 to {MOST_OWN_VALUES} label values, each above 0.")
        for kind in KINDS:
            for side in sides:
                if name.endswith(kind) and (side == "crop" or name in (kind, f"{side}_{kind}")):
                    found.setdefault((kind, side), []).extend(values)
    return [
        Structure(kind=kind, side=side, values=tuple(dict.fromkeys(values)))
        for (kind, side), values in found.items()
    ]


def _by_place(values: list[int], labels: Mapping[Side, Volume]) -> list[Structure]:
    def is_there(kind: Kind, side: Side, value: int) -> bool:
        return Structure(kind=kind, side=side, values=(value,)).gap(labels[side]) <= RECOGNISED

    found = [
        Structure(kind=kind, side=side, values=tuple(v for v in values if is_there(kind, side, v)))
        for kind in KINDS
        for side in labels
    ]
    taken = {value for structure in found for value in structure.values}
    # Another structure nearby, such as the amygdala, could be taken for one of ours.
    return [each for each in found if each.values] if taken == set(values) else []


def choose_structures(labels: Mapping[Side, Volume], stated: Stated | None) -> list[Structure]:
    """From one scan's labels: as stated, or by a known scheme or by place. None if unclear."""
    if stated:
        return _named(stated, list(labels))
    values = sorted({int(v) for each in labels.values() for v in np.unique(each.data) if v > 0})
    if len(values) <= MOST_OWN_VALUES and "crop" in labels:
        return _named({"hippocampus": values}, ["crop"]) if values else []
    schemes = anatomy()["schemes"]
    # A crop has no place by which to tell the schemes apart.
    for scheme in [schemes["FreeSurfer"]] if "crop" in labels else schemes.values():
        found = [s for s in _named(scheme, list(labels)) if not s.fault(labels[s.side])]
        if sum(each.kind == "hippocampus" for each in found) == len(labels):
            return found
    return _by_place(values, labels) if len(values) <= MOST_OWN_VALUES else []


def paired_sides(structures: Sequence[Structure]) -> list[list[Side]]:
    """Left and right go together if they have the same structures in as many parts."""
    parts: dict[Side, set[tuple[Kind, int]]] = {}
    for each in structures:
        parts.setdefault(each.side, set()).add((each.kind, len(each.values)))
    if "left" in parts and parts["left"] == parts.get("right"):
        return [["left", "right"]]
    return [[side] for side in parts]


def scheme_of(structures: Sequence[Structure]) -> str:
    """The scheme whose values these are. Each draws the entorhinal cortex differently."""
    for name, values in anatomy()["schemes"].items():
        if all(each.values == (values.get(each.name),) for each in structures):
            return str(name)
    return "own"


def totals(volumes: dict[str, float]) -> dict[Kind, float]:
    """Of the structures that were measured on both sides."""
    sides = {
        kind: [v for name, v in volumes.items() if name.endswith(f"_{kind}")] for kind in KINDS
    }
    return {kind: sum(both) for kind, both in sides.items() if len(both) == 2}
