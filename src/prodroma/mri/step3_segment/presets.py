"""The settings of each search: ours, and those that the authors of SNIPE and BEaST published."""

from dataclasses import dataclass, replace
from typing import Literal, cast

from prodroma.errors import ScanError, nearest
from prodroma.mri.step3_segment.patches import Search

Name = Literal["default", "snipe"]
# Fewer than this understate how far a structure may stray, so the search is wider.
ENOUGH_TEMPLATES = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Preset:
    # At 4 mm, then at 2 mm.
    brain: tuple[Search, Search]
    # By the kind of structure. The templates of `grading` are counted for each group.
    grading: dict[str, Search]
    # Left out, the search that grades also segments.
    segmenting: Search | None
    # By the kind of structure: the search in a whole head, given ENOUGH_TEMPLATES.
    in_heads: dict[str, Search]
    # The share above which a voxel is labelled.
    level: float
    # Place by a first, coarse segmentation, and correct the votes by what the library has learnt.
    refined: bool
    match_histograms: bool


# Chosen on the spare cases of the Decathlon's hippocampus task.
_SEGMENTING = Search(
    templates=48, patch=1, window=3, contrast=8.0, brightness=0.001, whole_patch=True
)
# At 2 mm, to find a structure before it is segmented.
LOCATING = replace(_SEGMENTING, templates=16, patch=2, matches=8, beta=0.25)
# At 1 mm, to fit a head's hippocampus to the library's before it is segmented.
POSING = replace(_SEGMENTING, templates=16, window=2, matches=8)
_EXTRACTING = replace(_SEGMENTING, templates=16, window=2, matches=6)
_GRADING = Search(templates=16, patch=2, window=3, beta=0.25, contrast=8.0, brightness=0.004)
_PUBLISHED = Search(
    templates=50, patch=3, window=4, rounded=False, matches=None, beta=0.25, similarity=0.97
)
_BEAST = replace(_PUBLISHED, templates=20, patch=1, similarity=0.95)

PRESETS = {
    "default": Preset(
        brain=(_EXTRACTING, _EXTRACTING),
        grading={"hippocampus": _GRADING, "entorhinal": _GRADING},
        segmenting=_SEGMENTING,
        in_heads={
            "hippocampus": replace(_SEGMENTING, templates=32, window=2),
            "entorhinal": replace(_SEGMENTING, templates=16),
        },
        # For calibrated shares, Dice is highest at half of its own value.
        level=0.45,
        refined=True,
        match_histograms=False,
    ),
    "snipe": Preset(
        brain=(replace(_BEAST, window=2), _BEAST),
        grading={"hippocampus": _PUBLISHED, "entorhinal": replace(_PUBLISHED, patch=2)},
        segmenting=None,
        in_heads={},
        level=0.5,
        refined=False,
        match_histograms=True,
    ),
}


def preset_name(text: str) -> Name:
    if (name := text.strip().lower()) not in PRESETS:
        raise ScanError(
            f"There is no preset {text!r}.{nearest(name, PRESETS)} Use {' or '.join(PRESETS)}."
        )
    return cast(Name, name)
