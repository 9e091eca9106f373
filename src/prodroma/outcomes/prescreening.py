"""What it saves to scan only those whom the model thinks likely to be positive."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from prodroma.arrays import Floats
from prodroma.config import Strict
from prodroma.disclosure import Frozen
from prodroma.stats.cutoffs import CutoffRule
from prodroma.stats.decision import (
    GRID,
    LEAST_PASSING,
    Recruitment,
    called_shares,
    cheapest_cutoff,
    recruitment,
)
from prodroma.stats.estimate import Z95, Estimate
from prodroma.validation.metrics.base import mean_of
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.schemes.base import deal

FOLDS = 10


class Costs(Strict):
    """The defaults are the example of Palmqvist et al. (2019), in US dollars."""

    enrol: PositiveInt = 1000
    scan: NonNegativeFloat = 4000
    prescreen: NonNegativeFloat = 40


class CostCurve(Frozen):
    """The first point is the design without prescreening."""

    enrol: int
    scan: float
    prescreen: float
    points: list[Recruitment]
    # The lowest cut-off that costs within 5% of the least.
    economical: Recruitment
    # With that cut-off chosen without the people who are counted: the share of the cost that is
    # saved, and what it takes.
    saving: Estimate | None = None
    validated: Recruitment | None = None


def cheapest_rule(costs: Costs) -> CutoffRule:
    """Where scans are free, nothing is worth a prescreen."""
    return CutoffRule("cheapest", costs.prescreen / costs.scan if costs.scan else 1.0)


def _cheapest(held: OutOfFold, costs: Costs) -> float:
    price = cheapest_rule(costs).value
    return cheapest_cutoff(held.positive, held.predictions, held.weight, price)


def cutoffs_from_others(held: OutOfFold, costs: Costs, seed: int) -> Floats:
    """For a frozen model, which has no folds of its own: each tenth's cut-off is the others'."""
    folds = deal(held.positive * 1, FOLDS, np.random.default_rng(seed))
    return np.array([_cheapest(held[folds != fold], costs) for fold in range(FOLDS)])[folds]


def _validated(
    held: OutOfFold, costs: Costs, cutoffs: Floats, chosen: float
) -> tuple[Estimate, Recruitment] | None:
    """The interval is by the delta method, on the log of the ratio of the costs."""
    scanned = held.predictions >= cutoffs
    prescreened = np.broadcast_to(cutoffs > 0, scanned.shape)
    parts = (costs.scan * scanned + costs.prescreen * prescreened, scanned * held.y, held.y[None])
    spent, found, prevalence = (mean_of(part, held)[0] for part in parts)
    if not (found and costs.scan):
        return None
    influence = parts[0] / spent - parts[1] / found + parts[2] / prevalence
    ratio = (spent / found) / (costs.scan / prevalence)
    factor = np.exp(Z95 * np.sqrt(mean_of(influence, held)[1]))
    approached = costs.enrol / found
    scans, screens = (approached * mean_of(each * 1.0, held)[0] for each in (scanned, prescreened))
    return (
        Estimate.of(1 - ratio, 1 - ratio * factor, 1 - ratio / factor),
        Recruitment(chosen, screens, scans, scans - costs.enrol, approached * spent),
    )


def cost_curve(held: OutOfFold, costs: Costs, cutoffs: Floats) -> CostCurve:
    """`cutoffs` has each person's, chosen without them."""
    sensitivity, false_rate = called_shares(held.positive, held.predictions, held.weight, GRID)
    prevalence = float(np.average(held.y, weights=held.weight))
    prices = {"scan_cost": costs.scan, "prescreen_cost": costs.prescreen}
    shares = zip(GRID.tolist(), sensitivity.tolist(), false_rate.tolist(), strict=True)
    points = [
        recruitment(cutoff, found, false, prevalence, enrol=costs.enrol, **prices)
        for cutoff, found, false in shares
        if cutoff == 0 or found * held.positive.sum() >= LEAST_PASSING
    ]
    chosen = _cheapest(held, costs)
    economical = next(point for point in points if point.cutoff == chosen)
    saving, validated = _validated(held, costs, cutoffs, chosen) or (None, None)
    return CostCurve(
        **costs.model_dump(),
        points=points,
        economical=economical,
        saving=saving,
        validated=validated,
    )
