"""How well a library's own patients and controls are told apart, each left out in turn."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from prodroma.errors import ScanError
from prodroma.mri.library.stored import LEAST_IN_GROUP, Library, scans_of
from prodroma.mri.step1_read.names import same_id
from prodroma.mri.step3_segment.labels import score, segment
from prodroma.mri.step3_segment.patches import FULL
from prodroma.mri.structures import KINDS
from prodroma.stats import roc
from prodroma.workers.pool import Workers


@dataclass(frozen=True)
class Separation:
    """`table` has each measure's AUC, with its 95% confidence interval."""

    table: pd.DataFrame
    controls: int
    patients: int
    simulated: bool


def _left_out(i: int, library: Library) -> dict[str, float]:
    """Grades and volumes by kind. The volume is segmented anew, as a new scan's would be."""
    member, preset = library.members[i], library.preset
    others = library.templates.without(
        scans_of(library.members, member.person.id, member.fingerprint)
    )
    if not others.segmenting.any():
        others = others._replace(segmenting=np.arange(len(library.members)) != i)
    found: dict[str, float] = {}
    for structure in library.index.structures:
        region = library.regions[structure.side]
        image = region.images[region.own][i].astype(np.float32)
        result = segment(image, region, structure, others.in_rows_of(region), preset)
        # Its stored volume, over the voxels that its labels fill here, is the size of a voxel.
        filled = region.labels[structure.name][region.own][i].sum() / FULL
        volume = result.size(preset.level) * member.volumes[structure.name] / max(filled, 1)
        measures = {"grade": score(result, preset) or 0.0, "volume": volume}
        if member.icv and all(each.icv for each in library.members):
            measures["volume for head size"] = volume / member.icv
        for name, value in measures.items():
            key = f"{structure.kind} {name}"
            found[key] = found.get(key, 0.0) + value
    return found


def separation(library: Library, workers: Workers) -> Separation:
    """A person counts once, by their first scan."""
    if not library.templates.can_grade:
        raise ScanError(
            f"The check needs {LEAST_IN_GROUP} or more controls and as many people with dementia. "
            "Build the library with --people, and a column group of CN and AD."
        )
    worth = library.templates.worth
    first = {same_id(library.members[i].person.id): i for i in np.flatnonzero(worth)[::-1]}
    chosen = sorted(first.values())
    values = pd.DataFrame(workers.on_threads("Grading", lambda i: _left_out(i, library), chosen))
    is_patient, rows = worth[chosen] < 0, []
    patients, controls = int(is_patient.sum()), int((~is_patient).sum())
    for name in sorted(values, key=lambda name: KINDS.index(name.split()[0])):
        placed = roc.placements(is_patient, -values[name].to_numpy())
        auc = float(placed[is_patient].mean())
        # A perfect separation has no variance of its own, and is taken as half a pair short.
        held = np.clip(auc, 0.5 / (patients * controls), 1 - 0.5 / (patients * controls))
        variance = roc.delong_variance(is_patient, placed)
        limits = roc.logit_interval(
            held, variance or roc.expected_variance(held, patients, controls)
        )
        rows.append((name, auc, min(limits.low or 0, auc), max(limits.high or 1, auc)))
    table = pd.DataFrame(rows, columns=["measure", "auc", "low", "high"])
    return Separation(table, controls, patients, library.index.simulated)
