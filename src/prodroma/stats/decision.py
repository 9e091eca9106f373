"""What acting on a probability gains and costs, over a fixed grid of cut-offs."""

from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Flags, Floats


def called_shares(
    positive: Flags, probability: Floats, weight: Floats, cutoffs: Floats
) -> tuple[Floats, Floats]:
    """Sensitivity and false-positive rate at each cut-off. `probability` is (repeats, people)."""
    passed = np.searchsorted(cutoffs, probability, "right")

    def share(members: Flags) -> Floats:
        weights = np.tile(weight[members], len(probability))
        counts = np.bincount(passed[:, members].ravel(), weights, cutoffs.size + 1)
        return np.cumsum(counts[::-1])[::-1][1:] / counts.sum()

    return share(positive), share(~positive)


def net_benefit(
    cutoffs: Floats,
    sensitivity: Floats | float,
    false_positive_rate: Floats | float,
    prevalence: float,
) -> Floats:
    """True positives per person, less false ones weighed by the odds of the cut-off.

    Source: Vickers and Elkin (2006), Medical Decision Making 26:565.
    """
    harm = (1 - prevalence) * false_positive_rate * cutoffs / (1 - cutoffs)
    return prevalence * sensitivity - harm


@dataclass(frozen=True, slots=True)
class Recruitment:
    """What it takes to enrol a number of positives if only those above `cutoff` are tested."""

    cutoff: float
    prescreened: float
    scans: float
    negative_scans: float
    cost: float


def recruitment(
    cutoff: float,
    sensitivity: float,
    false_positive_rate: float,
    prevalence: float,
    *,
    enrol: int,
    scan_cost: float,
    prescreen_cost: float,
) -> Recruitment:
    """A cut-off of 0 is the design without prescreening, which pays for none."""
    approached = enrol / (prevalence * sensitivity)
    negative_scans = approached * (1 - prevalence) * false_positive_rate
    prescreened = approached if cutoff > 0 else 0.0
    scans = enrol + negative_scans
    return Recruitment(
        cutoff, prescreened, scans, negative_scans, scans * scan_cost + prescreened * prescreen_cost
    )
