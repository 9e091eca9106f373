"""What is doubtful in a scan: by itself, and beside its person's others."""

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
# Severe dementia can halve a hippocampus, and a study must not lose those scans.
USUAL_VOLUME = {"hippocampus": (0.35, 1.6), "entorhinal": (0.2, 2.0)}
USUAL_SYMMETRY = {"hippocampus": 0.65, "entorhinal": 0.45}
USUAL_COARSENESS = 1.6
# docs/benchmarks.md has the evidence for these.
MOST_UNCLEAR = 0.08
MOST_MOTTLING, MOTTLING_SLACK = 0.2, 0.05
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


def _mottling(measures: Measures) -> float:
    return float(np.mean(list(measures.mottling.values()) or 0))


def doubts(measures: Measures, library: Library) -> list[str]:
    found, volumes = [], measures.volumes
    if measures.is_scaled:
        found.append(
            "it is already scaled to MNI space, so it gets no volumes; give the scan as it came "
            "from the scanner"
        )
    if measures.correlation < USUAL_CORRELATION:
        found.append(f"it is unlike the library's scans (correlation {measures.correlation:.2f})")
    if _mottling(measures) > MOST_MOTTLING:
        found.append("its white matter is mottled, as movement makes it")
    if measures.unclear_share > MOST_UNCLEAR:
        found.append(
            f"{measures.unclear_share:.0%} of a hippocampus is darker than grey matter, as a murky "
            "temporal horn or a blurred scan makes it, so its volume may be too large"
        )
    heads = [member.icv for member in library.members if member.icv]
    head_size = measures.icv / np.median(heads) if measures.icv and heads else 1
    for name, volume in () if measures.is_scaled else volumes.items():
        share = volume / head_size / np.median([m.volumes[name] for m in library.members])
        low, high = USUAL_VOLUME[name.split("_")[-1]]
        if not low <= share <= high:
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


def _sound_heads(series: list[Scan]) -> dict[int, Measures]:
    """By their places."""
    return {
        i: scan.measures
        for i, scan in enumerate(series)
        if scan.status == "ok" and scan.measures and scan.measures.folding
    }


def _with_strangers_failed(series: list[Scan]) -> list[Scan]:
    """A scan stands only if most of the person's show its brain. Of two, either may be wrong."""
    heads, checked = _sound_heads(series), list(series)
    for i, own in heads.items():
        others = [
            j for j in heads if folding_agreement(own.folding, heads[j].folding) < LEAST_AGREEMENT
        ]
        if 2 * len(others) >= len(heads):
            reason = (
                f"its gyri are not those of {series[others[0]].name}, which is given as the same "
                "person's. If they are two people, as from two sites, give each an id of their "
                "own. If one is mirrored or spoilt, convert it again or grade the rest into a "
                "new folder"
            )
            checked[i] = replace(series[i], status="failed", notes=[reason], measures=None)
    return checked


def _quality(measures: Measures) -> Floats:
    """Evenness, then sharpness along each axis. Two sound scans differ by under 1 in each."""
    sharpness = np.mean(list(measures.sharpness.values()), axis=0)
    return np.append(-_mottling(measures) / MOTTLING_SLACK, sharpness / SHARPNESS_SLACK)


def _first(series: list[Scan], quality: dict[int, Floats]) -> int:
    """Of those whose quality is given. One that was redone at once gives way, if much the worse."""
    times = times_of([scan.person for scan in series])
    timed = sorted(quality.keys() & times, key=lambda i: (times[i], i))
    if not timed:
        return min(quality)
    first = timed[0]
    at_once = [i for i in timed if times[i] - times[first] <= SAME_VISIT]
    best = max(at_once, key=lambda i: quality[i].sum())
    return best if (quality[best] - quality[first]).max() > 1 else first


def _with_quality_compared(series: list[Scan]) -> list[Scan]:
    """With the first scan's, so that a later protocol never puts a baseline in doubt."""
    heads, checked = _sound_heads(series), list(series)
    if len(heads) < 2:
        return series
    quality = {i: _quality(each) for i, each in heads.items()}
    first = _first(series, quality)
    for i in heads:
        gaps = quality[i] - quality[first]
        widest = int(np.abs(gaps).argmax())
        if abs(gaps[widest]) > 1:
            worse, better = ("blurrier", "sharper") if widest else ("more mottled", "less mottled")
            note = (
                f"it is {better if gaps[widest] > 0 else worse} than {series[first].name}, which "
                "would pass for a change in volume. Look for movement, stripping or another "
                "protocol; if the fault is in that first scan, grade the rest into a new folder"
            )
            checked[i] = replace(series[i], status="doubtful", notes=[note])
    return checked


def _with_copies_doubted(series: list[Scan]) -> list[Scan]:
    """Only one image gives the very same volumes twice. As a follow-up it would show no loss."""
    heads, checked = _sound_heads(series), list(series)
    times = times_of([scan.person for scan in series])
    originals: dict[tuple[float, ...], int] = {}
    for i in sorted(heads.keys() & times, key=lambda i: times[i]):
        first = originals.setdefault(tuple(heads[i].volumes.values()), i)
        if times[i] > times[first]:
            note = f"it is the same image as {series[first].name}, but of a later time"
            checked[i] = replace(series[i], status="doubtful", notes=[note])
    return checked


def with_series_compared(scans: list[Scan]) -> list[Scan]:
    compared = list(scans)
    for own in scans_by_person([scan.person for scan in scans]):
        series = [scans[i] for i in own]
        for check in (_with_strangers_failed, _with_quality_compared, _with_copies_doubted):
            series = check(series)
        for i, scan in zip(own, series, strict=True):
            compared[i] = scan
    return compared
