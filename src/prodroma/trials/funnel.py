"""The screening funnel: a risk model, a blood test, PET or CSF, prognosis, then the visits.

Every stage gives each person's chance of passing at each cut-off: 0 or 1 where the cohort has the
measure, and a rate by amyloid status where only its accuracy is known. So pass rates are joint.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import mod
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from prodroma.arrays import Flags, Floats
from prodroma.trials.course import arms
from prodroma.trials.options import Design
from prodroma.trials.results import STAGES, ScreeningDesign

# In US dollars, and people a year. Genotyping and PET are as in Palmqvist et al. (2019); the rest
# are assumptions for the user to replace.
ASSUMED = {
    "approach": (100, 6000),
    "risk": (40, 6000),
    "blood": (300, 4000),
    "confirm": (4000, 1000),
    "prognosis": (500, 1500),
    "visits": (1500, 800),
}
SENSITIVITIES = np.array([0.99, 0.97, *np.arange(0.95, 0.19, -0.05).round(2)])
SHARES = np.arange(1, 0.19, -0.1).round(1)
# Shares amyloid-positive at which sizes are worked out; others are interpolated.
PURITIES = np.array([0.001, *np.arange(0.1, 0.89, 0.1), 0.85, 0.9, 0.925, 0.95, 0.975, 1])
PLAIN: tuple[int, ...] = (0, 0, 0, 0)


def or_assumed(stated: Mapping[str, float | None], table: str) -> dict[str, float]:
    """The "prices" or the "capacities" of every stage."""
    assumed = {stage: float(each[table == "capacities"]) for stage, each in ASSUMED.items()}
    return assumed | {stage: figure for stage, figure in stated.items() if figure is not None}


@dataclass(frozen=True, slots=True)
class Test:
    """`passes` is (cut-offs, people), strictest last. The first row is the test left out."""

    passes: Floats
    cutoffs: tuple[float | None, ...]

    @classmethod
    def unused(cls, n_people: int) -> "Test":
        return cls(np.ones((1, n_people)), (None,))

    @classmethod
    def measured(cls, scores: Floats, positive: Flags) -> "Test":
        """`scores` is (repeats, people), high for positives. The unmeasured pass as their class."""
        known = ~np.isnan(scores[0])
        exact = np.quantile(scores[:, positive & known], 1 - SENSITIVITIES)
        cutoffs = np.unique([float(f"{value:.2g}") for value in exact])
        passes = (scores >= cutoffs[:, None, None]).mean(axis=1)
        for members in (positive, ~positive):
            passes[:, members & ~known] = passes[:, members & known].mean(axis=1, keepdims=True)
        return cls(np.vstack([np.ones(positive.size), passes]), (None, *cutoffs.tolist()))

    @classmethod
    def stated(cls, sensitivity: Floats, specificity: Floats, positive: Flags) -> "Test":
        passes = np.where(positive, sensitivity[:, None], 1 - specificity[:, None])
        return cls(np.vstack([np.ones(positive.size), passes]), (None,) * (sensitivity.size + 1))

    @classmethod
    def binormal(cls, auc: float, positive: Flags, at: Floats = SENSITIVITIES) -> "Test":
        """`at` holds the sensitivity of each cut-off."""
        return cls.stated(at, ndtr(np.sqrt(2) * ndtri(auc) - ndtri(at)), positive)


def subject_visits(
    assessed: Floats | float, enrolled: Floats | float, n_visits: int
) -> Floats | float:
    """Everyone assessed for prognosis has a baseline visit; those enrolled have the rest."""
    return assessed + enrolled * (n_visits - 1)


class Rates(NamedTuple):
    """For each person approached: who has each test, who is `assessed` at a baseline visit, and
    who is `enrolled`. `purity` is the share of those enrolled who are amyloid-positive."""

    risk: Any
    blood: Any
    confirm: Any
    prognosis: Any
    assessed: Any
    enrolled: Any
    purity: Any

    @classmethod
    def of(cls, design: ScreeningDesign, n_visits: int) -> "Rates":
        counts = [design.counts[stage] for stage in STAGES[1:-1]]
        assessed = design.counts["visits"] - subject_visits(0, design.enrolled, n_visits)
        shares = np.array([*counts, assessed, design.enrolled]) / design.counts["approach"]
        return cls._make([*shares, design.purity])

    def at(self, index: tuple[int, ...]) -> "Rates":
        """A rate that does not vary along an axis has a length of 1 there."""
        return Rates._make(each[tuple(map(mod, index, each.shape))] for each in self)


@dataclass(frozen=True, slots=True)
class Budget:
    """The cost model. By stage: the price of one, and how many can be done in a year."""

    prices: dict[str, float]
    capacities: dict[str, float]
    design: Design

    def enrolled(self, controls: Any) -> Any:
        first, second = arms(self.design, controls)
        return first + second

    def _shares(self, rates: Rates) -> dict[str, Any]:
        """What each stage does for each person approached."""
        tested = {stage: getattr(rates, stage) for stage in STAGES[1:-1]}
        visits = subject_visits(rates.assessed, rates.enrolled, len(self.design.visits))
        return {"approach": 1.0, **tested, "visits": visits}

    def cost_and_years(self, rates: Rates, controls: Any) -> tuple[Any, Any]:
        return self._cost_and_years(rates, self.enrolled(controls))

    def _cost_and_years(self, rates: Rates, enrolled: Any) -> tuple[Any, Any]:
        """Stages run side by side, so the slowest sets the pace. The last one enrols people."""
        with np.errstate(all="ignore"):
            shares, approached = self._shares(rates), enrolled / rates.enrolled
            cost = sum(self.prices[stage] * share for stage, share in shares.items())
            loads = (shares[stage] / self.capacities[stage] for stage in STAGES[:-1])
            pace = min(self.capacities["visits"], self.design.enrolment_rate or np.inf)
            years = np.maximum(approached * reduce(np.maximum, loads), enrolled / pace)
            return approached * cost, years + self.design.duration

    def described(self, rates: Rates, controls: float, **choices: Any) -> ScreeningDesign:
        enrolled = self.enrolled(controls)
        approached, (cost, years) = enrolled / rates.enrolled, self._cost_and_years(rates, enrolled)
        counts = {stage: approached * share for stage, share in self._shares(rates).items()}
        return ScreeningDesign(
            counts=counts,
            costs={stage: self.prices[stage] * count for stage, count in counts.items()},
            enrolled=enrolled,
            per_arm_unrounded=controls,
            purity=rates.purity,
            cost=cost,
            years=years,
            **choices,
        )

    def scaled(self, design: ScreeningDesign, factor: float) -> ScreeningDesign:
        choices = design.model_dump(include={"cutoffs", "sensitivities", "selected"})
        rates = Rates.of(design, len(self.design.visits))
        return self.described(rates, factor * (design.per_arm_unrounded or 0), **choices)


def controls_by_purity(table: Floats, purity: Floats) -> Floats:
    """`table` is (shares, PURITIES), and the last axis of `purity` is the share selected."""
    # Times the square of the share with amyloid, a size changes slowly.
    level = np.minimum(table, 1e30) * PURITIES**2
    found = [np.interp(purity[..., k], PURITIES, row) for k, row in enumerate(level)]
    with np.errstate(all="ignore"):
        return np.stack(found, axis=-1) / purity**2


@dataclass(frozen=True, slots=True)
class Designs:
    """Every design, on the axes (risk, lower blood, upper blood, share selected).

    One that is not allowed has an infinite cost and time.
    """

    rates: Rates
    controls: Floats
    cost: Floats
    years: Floats

    def best(self, objective: str) -> tuple[int, ...]:
        first, second = (self.cost, self.years) if objective == "cost" else (self.years, self.cost)
        flat = np.where(first <= first.min() + 1e-9, second, np.inf).argmin()
        return tuple(int(index) for index in np.unravel_index(flat, self.cost.shape))

    def frontier(self) -> list[tuple[int, ...]]:
        """The designs that no other beats on both cost and time, cheapest first."""
        order = np.lexsort((self.years.ravel(), self.cost.ravel()))
        years = self.years.ravel()[order]
        kept = order[years < np.append(np.inf, np.minimum.accumulate(years)[:-1]) - 1e-9]
        return list(
            zip(*(axis.tolist() for axis in np.unravel_index(kept, self.cost.shape)), strict=True)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Funnel:
    """People are a sample of those approached; `weight` adds up to 1."""

    weight: Floats
    positive: Flags
    # The chance of meeting the other entry criteria, which are checked on approach.
    eligible: Floats
    risk: Test
    blood: Test
    # Whether a high blood result may enrol someone without PET or CSF.
    rules_in: bool
    confirms: bool
    # (shares, people). The first share is everyone.
    prognosis: Floats
    least_purity: float = 0.9
    # No design may rest on a smaller share of the sample than this.
    least_yield: float = 0.0

    def axes(self) -> tuple[Any, ...]:
        """An upper cut-off of 0 means none."""
        n_blood = len(self.blood.passes)
        sizes = len(self.risk.passes), n_blood, n_blood if self.rules_in else 1, len(self.prognosis)
        return np.ix_(*map(np.arange, sizes))

    def rates(self) -> Rates:
        weighted = self.risk.passes * (self.weight * self.eligible)
        risk, lower, upper, share = self.axes()

        def passing(members: Flags) -> Floats:
            own, blood = weighted[:, members], self.blood.passes[:, members].T
            return np.stack([(own * each) @ blood for each in self.prognosis[:, members]], axis=-1)

        true, false = passing(self.positive), passing(~self.positive)
        skipping = (true + false)[risk, upper, 0] * (upper > 0)
        slipping = (
            false[risk, upper, share] * (upper > 0) if self.confirms else false[risk, lower, share]
        )
        enrolled = true[risk, lower, share] + slipping
        assessed = enrolled[..., :1]
        with np.errstate(all="ignore"):
            purity = true[risk, lower, share] / enrolled
        return Rates(
            risk=weighted[0].sum() * (risk > 0),
            blood=weighted.sum(axis=1)[risk] * ((lower > 0) | (upper > 0)),
            confirm=((true + false)[risk, lower, 0] - skipping) * self.confirms,
            prognosis=assessed * (share > 0),
            assessed=assessed,
            enrolled=enrolled,
            purity=purity,
        )

    def designs(self, rates: Rates, table: Floats, budget: Budget) -> Designs:
        """`table` holds the controls needed, as (shares, PURITIES)."""
        risk, lower, upper, share = self.axes()
        controls = controls_by_purity(table, rates.purity)
        cost, years = budget.cost_and_years(rates, controls)
        allowed = (rates.purity >= self.least_purity) & (rates.enrolled >= self.least_yield)
        # Without screening there is always a design, however rare amyloid is.
        allowed |= risk + lower + upper + share == 0
        allowed &= ((upper == 0) | (upper >= lower)) & np.isfinite(cost)
        return Designs(
            rates, controls, np.where(allowed, cost, np.inf), np.where(allowed, years, np.inf)
        )

    def choices(self, at: tuple[int, ...]) -> dict[str, Any]:
        """A design's cut-offs, and the sensitivity of each."""
        tests = {"risk": self.risk, "blood": self.blood, "blood_rule_in": self.blood}
        used = [
            (name, tests[name], index) for name, index in zip(tests, at[:3], strict=True) if index
        ]
        return {
            "cutoffs": {name: test.cutoffs[index] for name, test, index in used},
            "sensitivities": {
                name: test.passes[index, self.positive].mean() for name, test, index in used
            },
        }
