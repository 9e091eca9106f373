"""The planner: a trial's size, funnel and cost from stated figures, or starting from a run's."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from prodroma.config import check, merged
from prodroma.errors import StudyError, concerning
from prodroma.notices import FOR_RESEARCH, SIMULATED
from prodroma.trials import sizing, words
from prodroma.trials.assumptions import Assumptions, describes_otherwise
from prodroma.trials.course import Course, diluted, stacked
from prodroma.trials.funnel import PLAIN, PURITIES
from prodroma.trials.options import USUAL_TRIALS, Design
from prodroma.trials.power import (
    Power,
    checked_effect,
    described,
    refuse_endless,
    simulated,
    sizes_by_analysis,
)
from prodroma.trials.results import Checked, Found, ScreeningDesign
from prodroma.trials.run_start import RunStart
from prodroma.trials.simulation import needs_simulation
from prodroma.trials.stated import COURSE_KEYS, LONGEST_TRIAL, refuse_months

ASSUMES = (
    "Treatment slows decline in proportion, and people without amyloid gain nothing. Each test's "
    "scores are normal, and independent of the others given amyloid status. The figures are taken "
    "as known, so there are no confidence intervals."
)
FROM_RUN = "The pass rates are the cohort's own, as in the report."
NEVER_FINISHED = 100


class StatedPlan(Found):
    """The design as it was stated. It takes a tenth of the time of a search for better ones."""

    per_arm: int = Field(description="Controls to enrol, allowing for those without amyloid.")
    total: int
    trial: Power = Field(description="As planned, with its looks, assurance and other analyses.")
    funnel: ScreeningDesign
    no_screening: ScreeningDesign
    visits: tuple[float, ...]
    assumptions: Assumptions
    simulated: bool = False
    notes: list[str]
    notice: str = FOR_RESEARCH

    @property
    def answer(self) -> str:
        funnel, plain = self.funnel, self.no_screening
        positive = (
            f", of whom {funnel.purity:.0%} have amyloid" if self.assumptions.prevalence < 1 else ""
        )
        return (
            f"Approach {funnel.counts['approach']:,.0f} people to enrol {self.total:,} "
            f"({self.per_arm:,} controls){positive}. That costs "
            f"{funnel.cost:,.0f} and takes {funnel.years:.1f} years, against {plain.cost:,.0f} "
            f"and {plain.years:.1f} years without prescreening."
        )


class TrialPlan(StatedPlan):
    size: Power = Field(description="Of those selected, if all had amyloid.")
    unselected_size: Power = Field(description="As planned, but without selection by prognosis.")
    cheapest: ScreeningDesign
    fastest: ScreeningDesign

    @property
    def details(self) -> list[str]:
        best = [
            f"The {name} design uses {words.screening(design)}: it enrols {design.enrolled:,.0f}, "
            f"costs {design.cost:,.0f} and takes {design.years:.1f} years."
            for name, design in (("cheapest", self.cheapest), ("fastest", self.fastest))
        ]
        return [*best, *self.trial.details]

    def __str__(self) -> str:
        label = [SIMULATED] if self.simulated else []
        return "\n".join([*label, self.answer, *self.details, *self.notes, self.notice])


class _Sized(NamedTuple):
    """By the formula alone."""

    course: Course
    effect: float
    controls: float


class _Offered:
    """The designs of a funnel, with their pass rates."""

    def __init__(self, stated: Assumptions, with_grid: bool = False) -> None:
        self.funnel, self.shares, self.at = stated.funnel(with_grid)
        self.rates = self.funnel.rates()


class Planner:
    """`keys` are over any that `start` supplies."""

    def __init__(self, start: RunStart | None, keys: dict[str, Any]) -> None:
        stated = _assumptions(start, keys)
        self.stated, self.start, self.budget = stated, start, stated.budget
        self.design = self.budget.design
        refuse_months(self.design)
        stated.refuse_unsuited(self.design)
        self.reported = start.reported(stated) if start else {}
        self.inflation = 1.0
        # A plan comes back to the same few designs many times.
        self._selected: dict[float, Course] = {}
        self._sized: dict[tuple[float, float], _Sized] = {}
        self._own = _Offered(stated)
        self.chosen = self.reported.get("funnel") or self._modelled(self._own, self._own.at)
        self.simulation = self._check()
        if self.simulation:
            self.chosen = self.budget.scaled(self.chosen, self.inflation)
        if self.chosen.years > NEVER_FINISHED:
            people = self.chosen.counts | {"visits": self.chosen.enrolled}
            slowest = max(people, key=lambda stage: people[stage] / stated.capacities[stage])
            with concerning(f"capacities.{slowest}"):
                raise StudyError(words.too_long(self.chosen))

    @cached_property
    def _everyone(self) -> Course:
        return self.stated.course(self.design)

    def _course(self, share: float) -> Course:
        if share not in self._selected:
            self._selected[share] = (
                self.start.course(self.stated, share)
                if self.start
                else self.stated.selecting(self._everyone, share)
            )
        return self._selected[share]

    def _formula(self, share: float, purity: float) -> _Sized:
        if (share, purity) not in self._sized:
            course = diluted(self._course(share), purity)
            effect = checked_effect(course, self.design)
            controls = float(sizing.controls_for(effect, self.design))
            refuse_endless(controls)
            self._sized[share, purity] = _Sized(course, effect, controls)
        return self._sized[share, purity]

    def _factor(self, share: float) -> float:
        return self.inflation * (self.start.inflation(self.stated, share) if self.start else 1)

    def _modelled(self, offered: _Offered, at: tuple[int, ...]) -> ScreeningDesign:
        rates, share = offered.rates.at(at), offered.shares[at[3]]
        if not rates.enrolled > 1e-7:
            raise StudyError(
                "Almost nobody would be enrolled. Lower the cut-offs, or check the prevalence."
            )
        controls = self._factor(share) * self._formula(share, float(rates.purity)).controls
        refuse_endless(controls)
        return self.budget.described(rates, controls, selected=share, **offered.funnel.choices(at))

    def _inflated(self, reported: ScreeningDesign) -> ScreeningDesign:
        return self.budget.scaled(reported, self.inflation) if self.simulation else reported

    def _best(self) -> dict[str, ScreeningDesign]:
        if self.start and self.reported:
            found = self.start.best(self.stated)
            return {name: self._inflated(each) for name, each in found.items()}
        offered = _Offered(self.stated, with_grid=True)
        courses = diluted(stacked([*map(self._course, offered.shares)]), PURITIES)
        table = sizing.controls_for(sizing.effect_of(courses, self.design), self.design)
        table *= np.array([*map(self._factor, offered.shares)])[:, None]
        designs = offered.funnel.designs(offered.rates, table, self.budget)
        return {
            "cheapest": self._modelled(offered, designs.best("cost")),
            "fastest": self._modelled(offered, designs.best("duration")),
        }

    @property
    def _timed(self) -> Design:
        """Looks are timed by the funnel's own pace, which any stated rate limits."""
        if not self.design.looks:
            return self.design
        enrolling = self.chosen.years - self.design.duration
        return self.design.but(enrolment_rate=self.chosen.enrolled / enrolling)

    def _power(self, share: float, purity: float) -> Power:
        """With the chosen design's size, if that is the one described."""
        chosen, formula = self.chosen, self._formula(share, purity)
        is_chosen = (share, purity) == (chosen.selected, chosen.purity)
        controls = chosen.per_arm_unrounded if is_chosen else self._factor(share) * formula.controls
        assert controls
        effect = formula.effect / math.sqrt(controls / formula.controls)
        return described(self.stated, formula.course, self._timed, controls, effect, share)

    def _with_analyses(self, share: float, purity: float) -> Power:
        power = self._power(share, purity)
        formula = self._formula(share, purity)
        inflation = power.per_arm_unrounded / formula.controls
        sizes = sizes_by_analysis(self.stated, formula.course, self.design, inflation)
        return power.model_copy(update={"by_analysis": sizes})

    def _check(self) -> Checked | None:
        """A run's size has had its own simulation, which holds until the design is changed."""
        stated, chosen = self.stated, self.chosen
        if self.start and not stated.trials:
            opening = self.start.opening.trial
            if self.design == opening:
                return None
            if needs_simulation(opening):
                stated = stated.model_copy(update={"trials": USUAL_TRIALS})
        course, _, formula = self._formula(chosen.selected, chosen.purity)
        if found := simulated(stated, course, self._timed, formula):
            self.inflation = found.inflation * formula / (chosen.per_arm_unrounded or formula)
        return found

    @cached_property
    def as_stated(self) -> StatedPlan:
        chosen, plain = self.chosen, self.reported.get("no_screening")
        trial = self._power(chosen.selected, chosen.purity)
        notes = [FROM_RUN] if "funnel" in self.reported else [ASSUMES]
        if chosen.years > LONGEST_TRIAL:
            notes.insert(0, words.too_long(chosen))
        return StatedPlan(
            per_arm=trial.per_arm,
            total=trial.total,
            trial=trial.model_copy(update={"simulation": self.simulation}),
            funnel=chosen,
            no_screening=self._inflated(plain) if plain else self._modelled(self._own, PLAIN),
            visits=self.design.visits,
            assumptions=self.stated,
            simulated=bool(self.start and self.start.is_simulated),
            notes=notes,
        )

    @cached_property
    def with_alternatives(self) -> TrialPlan:
        """Also the size by every other analysis, and the cheapest and the fastest designs."""
        plan, share, purity = self.as_stated, self.chosen.selected, self.chosen.purity
        trial = self._with_analyses(share, purity)
        found = dict.fromkeys(("trial", "size", "unselected_size"), trial)
        if purity < 1:
            found["size"] = self._with_analyses(share, 1.0)
        if share < 1:
            found["unselected_size"] = self._with_analyses(1.0, purity)
        found["trial"] = trial.model_copy(update={"simulation": self.simulation})
        return TrialPlan.model_validate(dict(plan) | found | self._best())


def _assumptions(start: RunStart | None, keys: dict[str, Any]) -> Assumptions:
    first = dict(start.keys) if start else {}
    if (
        describes_otherwise(keys)
        and start
        and describes_otherwise(keys) != describes_otherwise(first)
    ):
        first = {
            name: each for name, each in first.items() if name not in (*COURSE_KEYS, "analysis")
        }
    if keys.get("hazard_ratio"):
        first.pop("slowing", None)
    # `None` turns a stage off.
    stated = {
        name: each for name, each in merged(first, keys).items() if keys.get(name, 0) is not None
    }
    return check(Assumptions, stated, "The plan")
