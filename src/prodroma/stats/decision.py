"""What acting on a probability gains and costs, over a fixed grid of cut-offs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prodroma.arrays import Flags, Floats

GRID = np.arange(100) / 100
# A cost that rests on fewer positives above the cut-off is too unsure to use.
LEAST_PASSING = 10
# The curve is flat and noisy near its least, where a higher cut-off only adds prescreening.
NEARLY_CHEAPEST = 0.05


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
    cutoff: Any,
    sensitivity: Any,
    false_positive_rate: Any,
    prevalence: float,
    *,
    enrol: int,
    scan_cost: float,
    prescreen_cost: float,
) -> Recruitment:
    """Of numbers or arrays. A cut-off of 0 means no prescreening, and pays for none."""
    approached = enrol / (prevalence * sensitivity)
    negative_scans = approached * (1 - prevalence) * false_positive_rate
    prescreened = approached * (cutoff > 0)
    scans = enrol + negative_scans
    return Recruitment(
        cutoff, prescreened, scans, negative_scans, scans * scan_cost + prescreened * prescreen_cost
    )


def cheapest_cutoff(positive: Flags, probability: Floats, weight: Floats, price: float) -> float:
    """The lowest that costs nearly the least for each positive found; 0 for no prescreening.

    `price` is that of a prescreen, in scans. `probability` is (repeats, people).
    """
    if positive.all() or not positive.any():
        return 0.0
    sensitivity, false_rate = called_shares(positive, probability, weight, GRID)
    prevalence = float(np.average(positive, weights=weight))
    usable = (GRID == 0) | (sensitivity * positive.sum() >= LEAST_PASSING)
    rates = GRID[usable], sensitivity[usable], false_rate[usable]
    cost: Any = recruitment(*rates, prevalence, enrol=1, scan_cost=1, prescreen_cost=price).cost
    return float(GRID[usable][np.argmax(cost <= (1 + NEARLY_CHEAPEST) * cost.min())])
