"""Starting the planner from a run: on the report's own design, with the cohort's own figures.

The run's course holds until a key that describes it is changed, and its pass rates likewise.
"""

from typing import Any

import numpy as np

from prodroma.config import check
from prodroma.stats.group_sequential import root
from prodroma.trials import sizing
from prodroma.trials.assumptions import Assumptions
from prodroma.trials.course import Course, ScoreCourse, diluted, years_of
from prodroma.trials.funnel import Rates
from prodroma.trials.normal_scores import cutoff_at
from prodroma.trials.options import Protocol
from prodroma.trials.results import Decline, FunnelResults, ScreeningDesign, TrialResults
from prodroma.trials.stated import COURSE_KEYS, LINE, StatedCourse

STRONGEST_CORRELATION = 0.95
_ACCURACY = ("prevalence", "eligible", "risk_auc", "blood_auc", "confirm")
_CUTOFFS = ("risk_cutoff", "blood_sensitivity", "blood_rule_in", "selected")


def _funnel_keys(funnel: FunnelResults) -> dict[str, Any]:
    best, passing = funnel.best, funnel.best.sensitivities
    aucs = {f"{name}_auc": float(np.clip(auc, 0.501, 0.999)) for name, auc in funnel.aucs.items()}
    cutoffs = {
        "risk_cutoff": best.cutoffs.get("risk"),
        "blood_sensitivity": passing.get("blood"),
        "blood_rule_in": passing.get("blood_rule_in"),
    }
    if "risk" in passing and cutoffs["risk_cutoff"] is None:
        cutoffs["risk_cutoff"] = cutoff_at(passing["risk"], aucs["risk_auc"], funnel.prevalence)
    return {
        **aucs,
        **{name: min(value, 0.999) for name, value in cutoffs.items() if value},
        **funnel.model_dump(include={"eligible", "least_purity", "prices", "capacities"}),
        "prevalence": min(round(funnel.prevalence, 12), 1),
        "confirm": funnel.no_screening.counts.get("confirm", 0) > 0,
        "selected": best.selected,
    }


def _course_keys(decline: Decline) -> dict[str, Any]:
    if decline.event_risk:
        return {"event_risk": decline.event_risk[-1:]}
    return decline.model_dump(include=set(LINE)) | {"slope": decline.slope.estimate}


class RunStart:
    def __init__(self, trial: TrialResults, is_simulated: bool) -> None:
        self.is_simulated = is_simulated
        self.trial, funnel = trial, trial.funnel
        self._decline = funnel.decline if funnel and funnel.decline else trial.declines[0]
        keys = trial.model_dump(include=set(Protocol.model_fields) - {"assurance"})
        keys |= {
            name: value for name, value in trial.figures.items() if name in Protocol.model_fields
        }
        keys |= _course_keys(self._decline) | {
            "duration": trial.visits[-1] - trial.visits[0],
            "earlier_visits": [years - trial.visits[0] for years in trial.visits[:-1]],
            "adjust": trial.adjusted,
            "selected": trial.selected_share if trial.enriched_per_arm.estimate else 1,
            **(_funnel_keys(funnel) if funnel else {"prevalence": 1, "confirm": False}),
        }
        ageing = trial.ageing_slope.estimate if trial.ageing_slope else 0
        keys["ageing_slope"] = ageing if (ageing or 0) * keys.get("slope", 0) > 0 else 0
        self.opening = check(Assumptions, keys, "The run's trial")
        self.keys = keys | {"correlation": self._correlation()}
        self.opening = self.opening.model_copy(update={"correlation": self.keys["correlation"]})

    def _keeps(self, stated: Assumptions, *names: str) -> bool:
        return all(getattr(stated, name) == getattr(self.opening, name) for name in names)

    def _stored(self, decline: Decline, stated: Assumptions) -> Course | None:
        figures = decline.model_dump(include={"mean_change", "visit_covariance", "event_risk"})
        if not (any(figures.values()) and self._keeps(stated, *COURSE_KEYS)):
            return None
        own = StatedCourse(**figures)
        course = own.course(self.opening.trial).at(years_of(stated.trial))
        if not isinstance(course, ScoreCourse):
            return course
        return course.beyond(stated.sign * stated.ageing_slope) if own.sign == stated.sign else None

    def course(self, stated: Assumptions, share: float) -> Course:
        """Of this share, if all were amyloid-positive."""
        is_reported = share == self.trial.selected_share and self._keeps(stated, "correlation")
        is_reported &= not (self.trial.funnel or stated.adjust)
        if is_reported and (course := self._stored(self.trial.declines[1], stated)):
            return course
        return stated.selecting(
            self._stored(self._decline, stated) or stated.course(stated.trial), share
        )

    def _formula(self, stated: Assumptions, share: float, purity: float) -> float:
        effect = sizing.effect_of(diluted(self.course(stated, share), purity), stated.trial)
        return float(sizing.controls_for(effect, stated.trial))

    def _correlation(self) -> float:
        """That which gives the run's own gain from selecting."""
        trial, opening = self.trial, self.opening
        plain, enriched = trial.unenriched_per_arm.estimate, trial.enriched_per_arm.estimate
        share = trial.selected_share or 1
        if trial.funnel and (best := trial.funnel.best).selected < 1:
            plain = self._controls(trial.funnel.no_screening) * trial.funnel.no_screening.purity**2
            share, enriched = best.selected, self._controls(best) * best.purity**2
        if not (plain and enriched) or share == 1:
            return 0.0
        whole = self._stored(self._decline, opening) or opening.course(opening.trial)

        def surplus(correlation: float) -> float:
            tried = opening.model_copy(update={"correlation": correlation})
            few, everyone = (
                sizing.effect_of(tried.selecting(whole, s), opening.trial) for s in (share, 1)
            )
            return float(few - everyone * np.sqrt(plain / enriched))

        return round(root(surplus, -STRONGEST_CORRELATION, STRONGEST_CORRELATION), 4)

    def _controls(self, design: ScreeningDesign) -> float:
        return design.per_arm_unrounded or design.enrolled / (1 + self.trial.ratio)

    def inflation(self, stated: Assumptions, share: float) -> float:
        """The report's size over the formula's, from its simulation, smoothing and corrections."""
        if not self._keeps(stated, *COURSE_KEYS):
            return 1.0
        if funnel := self.trial.funnel:
            return self._inflation_of(
                funnel.best if share == funnel.best.selected else funnel.no_screening
            )
        size, at = self.trial.enriched_per_arm.estimate, self.opening.selected
        if share == 1 or not size:
            size, at = self.trial.unenriched_per_arm.estimate, 1
        formula = self._formula(self.opening, at, 1)
        return 1.0 if not size or sizing.whole(formula) == size else (size - 1e-3) / formula

    def _inflation_of(self, design: ScreeningDesign) -> float:
        return self._controls(design) / self._formula(self.opening, design.selected, design.purity)

    def _again(self, design: ScreeningDesign, stated: Assumptions) -> ScreeningDesign:
        inflation = self._inflation_of(design) if self._keeps(stated, *COURSE_KEYS) else 1
        controls = inflation * self._formula(stated, design.selected, design.purity)
        choices = design.model_dump(include={"cutoffs", "sensitivities", "selected"})
        return stated.budget.described(
            Rates.of(design, len(self.trial.visits)), controls, **choices
        )

    def reported(self, stated: Assumptions) -> dict[str, ScreeningDesign]:
        """The report's designs that still apply, sized and priced as now stated."""
        if not ((funnel := self.trial.funnel) and self._keeps(stated, *_ACCURACY)):
            return {}
        found = {"no_screening": self._again(funnel.no_screening, stated)}
        if self._keeps(stated, *_CUTOFFS):
            found["funnel"] = self._again(funnel.best, stated)
        return found

    def best(self, stated: Assumptions) -> dict[str, ScreeningDesign]:
        """Among the report's designs."""
        funnel = self.trial.funnel
        assert funnel
        offered = [
            self._again(each, stated)
            for each in (funnel.best, funnel.no_screening, *funnel.frontier)
            if each is funnel.no_screening or each.purity >= stated.least_purity
        ]
        return {
            "cheapest": min(offered, key=lambda each: (each.cost, each.years)),
            "fastest": min(offered, key=lambda each: (round(each.years, 9), each.cost)),
        }
