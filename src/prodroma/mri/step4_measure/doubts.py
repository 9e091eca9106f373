"""What is doubtful in a scan: by itself, and beside its person's first."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from prodroma.arrays import Floats
from prodroma.cohort.sources.timing import SAME_VISIT
from prodroma.mri.library.stored import Library
from prodroma.mri.step1_read.series import Person, scans_by_person, times_of
from prodroma.mri.step3_segment.region import USUAL_CORRELATION
from prodroma.mri.step4_measure.scan import Measures
from prodroma.mri.step4_measure.traits import folding_agreement
from prodroma.mri.structures import KINDS

# As shares of the library's median volume for such a head, and of the larger side.
USUAL_VOLUME = (0.5, 1.6)
USUAL_SYMMETRY = {"hippocampus": 0.65, "entorhinal": 0.45}
USUAL_COARSENESS = 1.6
# docs/benchmarks.md has the evidence for these three.
MOST_UNCLEAR = 0.08
SHARPNESS_SLACK = 0.065
LEAST_AGREEMENT = 0.75


@dataclass(frozen=True, slots=True)
class Scan:
    """One line of a batch. `notes` are the reason that it failed, or the doubts about it."""

    name: str
    person: Person
    status: Literal["ok", "doubtful", "failed"]
    notes: list[str]
    measures: Measures | None = None
    picture: bytes | None = None


def doubts(measures: Measures, library: Library) -> list[str]:
    found, volumes = [], measures.volumes
    if measures.is_scaled:
        found.append(
            "it is already scaled to MNI space, so it gets no volumes; give the scan as it came "
            "from the scanner"
        )
    if measures.correlation < USUAL_CORRELATION:
        found.append(f"it is unlike the library's scans (correlation {measures.correlation:.2f})")
    if measures.unclear_share > MOST_UNCLEAR:
        found.append(
            f"{measures.unclear_share:.0%} of a hippocampus is darker than grey matter, as a murky "
            "temporal horn or a blurred scan makes it, so its volume may be too large"
        )
    heads = [member.icv for member in library.members if member.icv]
    head_size = measures.icv / np.median(heads) if measures.icv and heads else 1
    for name, volume in () if measures.is_scaled else volumes.items():
        share = volume / head_size / np.median([m.volumes[name] for m in library.members])
        if not USUAL_VOLUME[0] <= share <= USUAL_VOLUME[1]:
            found.append(
                f"the {name.replace('_', ' ')} is {share:.0%} of the library's usual volume"
            )
    for kind in KINDS:
        both = sorted(volume for name, volume in volumes.items() if name.endswith(kind))
        if both and both[0] < USUAL_SYMMETRY[kind] * both[-1]:
            found.append(f"one {kind} volume is {both[0] / both[-1]:.0%} of the other")
    usual = np.median([member.spacing for member in library.members])
    if measures.grades and not 1 / USUAL_COARSENESS <= measures.spacing / usual <= USUAL_COARSENESS:
        found.append(f"its voxels are {measures.spacing:.1f} mm and the library's {usual:.1f} mm")
    return found


def _sharpness(measures: Measures) -> Floats:
    return np.mean(list(measures.sharpness.values()), axis=0)


def _difference(measures: Measures, first: Measures, name: str) -> str | None:
    if folding_agreement(measures.folding, first.folding) < LEAST_AGREEMENT:
        return (
            f"its brain is folded differently from that of {name}, so one of the two is probably "
            "another person's; check their identifiers"
        )
    gap = max(_sharpness(measures) - _sharpness(first), key=abs)
    if abs(gap) > SHARPNESS_SLACK:
        return (
            f"it is {'sharper' if gap > 0 else 'blurrier'} than {name}, as movement or another "
            "protocol makes it, and that would pass for a change in volume"
        )
    return None


def _differences(series: list[Scan]) -> dict[int, str]:
    """By place in one person's scans. Later visits never put an earlier one in doubt."""
    heads = {
        i: scan.measures
        for i, scan in enumerate(series)
        if scan.status == "ok" and scan.measures and scan.measures.folding
    }
    if len(heads) < 2:
        return {}
    times = times_of([scan.person for scan in series])
    timed = {i: times[i] for i in heads if i in times}
    earliest = [i for i in timed if timed[i] - min(timed.values()) <= SAME_VISIT] or [min(heads)]
    # A first scan that was redone at once gives way, if it is much the blurrier.
    first = min(earliest, key=lambda i: timed.get(i, 0))
    sharpest = max(earliest, key=lambda i: _sharpness(heads[i]).sum())
    if (_sharpness(heads[sharpest]) - _sharpness(heads[first])).max() > SHARPNESS_SLACK:
        first = sharpest
    found = {i: _difference(each, heads[first], series[first].name) for i, each in heads.items()}
    return {i: note for i, note in found.items() if note}


def with_series_compared(scans: list[Scan]) -> list[Scan]:
    """A scan that cannot be compared with its person's first sound one becomes doubtful."""
    compared = list(scans)
    for own in scans_by_person([scan.person for scan in scans]):
        for i, note in _differences([scans[i] for i in own]).items():
            compared[own[i]] = replace(scans[own[i]], status="doubtful", notes=[note])
    return compared
