"""Size, power or detectable effect from typed figures, with no cohort."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from prodroma.trials import sizing, words
from prodroma.trials.analyses.catalogue import ANALYSES
from prodroma.trials.course import Course, DesignError, EventCourse, ScoreCourse, arms
from prodroma.trials.options import USUAL_TRIALS, Design, Figure, Rate, key
from prodroma.trials.results import Checked, Properties
from prodroma.trials.simulation import TOO_LARGE, Simulator, is_small, needs_simulation
from prodroma.trials.stated import NO_DECLINE, StatedCourse, refuse_months

LARGEST_RUN = 20_000
LONG_TRIAL = 6
MOST_STEPS = 6


class PowerQuestion(StatedCourse, Design):
    """Solved for the size; given `per_arm`, for the power; given no `slowing`, for that."""

    per_arm: Annotated[float, Field(ge=2, le=sizing.MOST_PEOPLE)] | None = key(
        None, "Per arm", "The size of the control arm, to solve for the power or the slowing."
    )
    difference: Figure | None = key(
        None, "Difference", "In mean change between the arms, in place of slowing."
    )
    total_dropout: Rate | None = key(None, "Dropout in all", "The share lost by the last visit.")
    adjustment: Annotated[float, Field(ge=0, lt=1)] = key(
        0,
        "Adjustment",
        "The share of the variance of slopes, or of change, that covariates explain.",
    )
    inflation: Annotated[float, Field(ge=0.1, le=100)] = key(
        1, "Inflation", "A factor on the size, such as a run's simulation found."
    )

    @model_validator(mode="before")
    @classmethod
    def _difference_alone(cls, stated: Any) -> Any:
        """It needs no mean change: it is then all of the decline."""
        if isinstance(stated, dict) and stated.get("difference") and stated.get("sd"):
            return {"mean_change": [stated["difference"]]} | stated
        return stated


class Power(Properties):
    """`per_arm` is the control arm, which with equal arms is each arm. Dropouts are included.

    `difference` is a year's, on average. `by_analysis` has each size that the figures allow.
    """

    per_arm: int
    per_arm_unrounded: float
    treated: int
    total: int
    power: float
    slowing: float | None
    difference: float | None
    difference_at_end: float | None
    hazard_ratio: float | None
    alpha: float
    dropout: float
    analysis: str
    by_analysis: dict[str, int | None] = {}
    notes: list[str] = []

    @property
    def answer(self) -> str:
        arms = (
            f"{self.per_arm:,} per arm"
            if self.treated == self.per_arm
            else f"{self.per_arm:,} controls and {self.treated:,} treated"
        )
        if self.hazard_ratio is not None:
            effect = f"a hazard ratio of {self.hazard_ratio:.3g}"
        elif self.analysis == "slopes":
            effect = f"a difference of {self.difference:.3g} a year"
        else:
            effect = f"a difference of {self.difference_at_end:.3g} at the last visit"
        if self.slowing and self.hazard_ratio is None:
            effect = f"{self.slowing:.1%} slowing, {effect}"
        return (
            f"{arms} ({self.total:,} in total) give {self.power:.1%} power to detect {effect} "
            f"({words.within_sentence(ANALYSES[self.analysis].label)}, two-sided alpha "
            f"{self.alpha:g}, {self.dropout:.0%} lost each year)."
        )

    @property
    def details(self) -> list[str]:
        return [*words.side_by_side(self.by_analysis), *words.properties(self), *self.notes]

    def __str__(self) -> str:
        return "\n".join([self.answer, *self.details])


def checked_effect(course: Course, design: Design) -> float:
    if isinstance(course, ScoreCourse) and course.treatable[-1] <= 0:
        raise DesignError(NO_DECLINE)
    try:
        return float(sizing.effect_of(course, design))
    except np.linalg.LinAlgError:
        return 0.0


def refuse_endless(controls: float) -> None:
    if not controls <= sizing.MOST_PEOPLE:
        raise DesignError(
            "No trial of any real size could show that effect. Check the slope, the variances and "
            "the dropout."
        )


def simulated(
    stated: StatedCourse, course: Course, design: Design, controls: float, follows: bool = True
) -> Checked | None:
    """If asked for, if the formula would leave out something that was, or if it is rough."""
    is_needed = needs_simulation(design)
    is_wise = stated.trials is None and is_small(design, controls)
    trials = stated.trials or (USUAL_TRIALS if is_needed or is_wise else 0)
    if not trials:
        return None
    if stated.trials == 0:
        raise DesignError("This design can only be sized by simulation, so trials cannot be 0.")
    simulator = Simulator(course, design, np.random.default_rng(0))
    check = simulator.check("stated", controls, trials, follows)
    if not check and (is_needed or stated.trials):
        raise DesignError(TOO_LARGE.replace("The size is by formula alone", "It cannot be checked"))
    return check


def sizes_by_analysis(
    stated: StatedCourse, course: Course, design: Design, inflation: float
) -> dict[str, int | None]:
    effects = {
        name: checked_effect(course, design.but(analysis=name))
        for name in stated.analyses(len(design.visits))
    }
    return {
        name: sizing.whole(inflation * float(sizing.controls_for(effect, design)))
        for name, effect in effects.items()
    }


def described(
    stated: StatedCourse,
    course: Course,
    design: Design,
    controls: float,
    effect: float,
    pilot_share: float = 1.0,
    rests_on_mean: bool = True,
) -> Power:
    """A trial of this size. `effect` allows for any inflation that simulation found."""
    refuse_endless(controls)
    if design.assurance and not stated.pilot:
        raise DesignError("assurance needs pilot, the number of people behind the figures.")
    plausible = None
    if stated.pilot:
        plausible = sizing.pilot_effects(course, effect, stated.pilot * pilot_share, rests_on_mean)
    gain = None if isinstance(course, EventCourse) else float(course.benefit(design)[-1])
    per_arm, treated = map(int, arms(design, controls))
    notes = []
    if per_arm + treated > LARGEST_RUN:
        notes.append(
            "That is a very large trial. Check that the slope is a year's, and the variances."
        )
    if design.duration >= LONG_TRIAL:
        notes.append(
            f"Times are in years, not months: this trial follows people for {design.duration:g} "
            "years."
        )
    return Power(
        per_arm=per_arm,
        per_arm_unrounded=controls,
        treated=treated,
        total=per_arm + treated,
        power=round(sizing.power_at(effect, controls, design), 9),
        slowing=design.slowing,
        difference=None if gain is None else gain / design.duration,
        difference_at_end=gain,
        hazard_ratio=round(1 - design.slowing, 12) if gain is None else None,
        alpha=design.alpha,
        dropout=design.dropout,
        analysis=design.analysis,
        notes=notes,
        **sizing.properties_of(course, design, effect, controls, plausible),
    )


def _design(asked: PowerQuestion) -> Design:
    if asked.total_dropout is None:
        return asked.but()
    if asked.dropout:
        raise DesignError("Give dropout, which is for a year, or total_dropout, not both.")
    return asked.but(dropout=1 - (1 - asked.total_dropout) ** (1 / asked.duration))


def _slowing_of(difference: float, course: Course, design: Design) -> float:
    if isinstance(course, EventCourse):
        raise DesignError("difference is for a score. For an event, give hazard_ratio.")
    if design.delay or design.discontinuation:
        raise DesignError(
            "A difference could be before or after the loss to delay and discontinuation. If it "
            "is after, leave those out. If it is before, give slowing in its place."
        )
    if not 0 < abs(difference) <= course.treatable[-1] + 1e-12:
        raise DesignError(
            "difference must be a part of the untreated change by the last visit, beyond any "
            "ageing_slope."
        )
    return min(abs(difference) / float(course.treatable[-1]), 1)


def solve(asked: PowerQuestion) -> Power:
    given = {name for name in asked.model_fields_set if getattr(asked, name) is not None}
    effects = given & {"slowing", "difference"}
    if (
        len(effects) > 1
        or not (effects or asked.per_arm)
        or (effects and {"power", "per_arm"} <= given)
    ):
        raise DesignError(
            "Give the slowing for a size, slowing and per-arm for the power, or per-arm for the "
            "detectable slowing. A difference or a hazard ratio may stand for the slowing."
        )
    design = _design(asked)
    refuse_months(design)
    asked.refuse_unsuited(design)
    if asked.event_risk and asked.adjustment:
        raise DesignError("adjustment is for a score, not an event.")
    course, inflation = asked.course(design, asked.adjustment), asked.inflation
    if asked.difference is not None:
        design = design.but(slowing=_slowing_of(asked.difference, course, design))
    needed = inflation * float(sizing.controls_for(checked_effect(course, design), design))
    refuse_endless(needed)
    controls = asked.per_arm or needed
    if not effects:
        design = _detectable(course, design, controls / inflation)
    elif asked.per_arm:
        inflation *= _inflation_at(course, design, controls / inflation)
    # A stated inflation is what an earlier simulation found.
    is_checked = "inflation" in given and not asked.trials
    check = None if is_checked else simulated(asked, course, design, controls, not asked.per_arm)
    if check and not asked.per_arm:
        controls, inflation = controls * check.inflation, inflation * check.inflation
    elif check and (needs_simulation(design) or is_small(design, controls)):
        seen = sizing.boundaries_of(design).drift(min(max(check.power.share, 0.03), 0.9999))
        inflation = controls * (checked_effect(course, design) / seen) ** 2 / (1 + 1 / design.ratio)
        design = design if effects else _detectable(course, design, controls / inflation)
    effect = checked_effect(course, design) / math.sqrt(inflation)
    found = described(
        asked, course, design, controls, effect, rests_on_mean=asked.difference is None
    )
    changes: dict[str, Any] = {"simulation": check}
    if not asked.per_arm:
        changes["by_analysis"] = sizes_by_analysis(asked, course, design, inflation)
    if asked.difference and design.slowing == 1:
        changes["slowing"] = None
    return found.model_copy(update=changes)


def _inflation_at(course: Course, design: Design, controls: float) -> float:
    """Some formulas are exact only at the design's power, so move that to this size's own."""
    effect = first = checked_effect(course, design)
    for _ in range(MOST_STEPS):
        power = min(max(sizing.power_at(effect, controls, design), 0.5), 0.9999)
        effect = checked_effect(course, design.but(power=power))
    return (first / effect) ** 2


def _detectable(course: Course, design: Design, controls: float) -> Design:
    effect = math.sqrt(float(sizing.controls_for(1.0, design)) / controls)
    if (slowing := sizing.slowing_for(course, design, effect)) == 1:
        raise DesignError(
            f"With {controls:g} per arm, even stopping the decline altogether would not reach "
            "that power."
        )
    return design.but(slowing=slowing)
