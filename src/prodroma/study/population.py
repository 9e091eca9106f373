"""Who is scored on an outcome."""

from dataclasses import dataclass, field, replace

import numpy as np

from prodroma.arrays import Flags
from prodroma.cohort.cohort import Cohort
from prodroma.errors import concerning
from prodroma.outcomes.base import Outcome
from prodroma.study.results import SetAside

LEAST_OF_A_CLASS = 10
LEAST_IN_A_STRATUM = 5


@dataclass(frozen=True)
class Population:
    """Those still in, and the steps by which the others were set aside."""

    members: Flags
    flow: list[SetAside] = field(default_factory=list)

    def keep(self, kept: Flags, reason: str) -> "Population":
        members = self.members & kept
        lost = int(self.members.sum() - members.sum())
        step = [SetAside(reason=reason, people=lost, left=int(members.sum()))] if lost else []
        return replace(self, members=members, flow=self.flow + step)

    def known(self, outcome: Outcome) -> "Population":
        population, is_known = self, outcome.values.known
        for reason, holds in outcome.unknown:
            population = population.keep(is_known | ~holds, reason)
        return population.keep(is_known, "outcome unknown")


def eligible(cohort: Cohort, conditions: tuple[str, ...], outcome: Outcome) -> Population:
    """Everyone who gets a prediction, whether or not their outcome is known."""
    population = Population(np.ones(len(cohort.ids), dtype=bool))
    for text in conditions:
        with concerning("where"):
            holds = cohort.condition(text)
        population = population.keep(holds.known, f"not known whether {text}")
        population = population.keep(holds.data == 1, f"do not meet {text}")
    if outcome.values.ineligible is not None:
        population = population.keep(
            ~outcome.values.ineligible, "already at or past the outcome at baseline"
        )
    outcome.kind.refuse_unfit(outcome, population.members)
    return population


def too_thin(outcome: Outcome, people: Flags, least: int = LEAST_OF_A_CLASS) -> str | None:
    """Why these people cannot support an analysis, if they cannot."""
    known = people & outcome.values.known
    mend = "Widen the population, or check the outcome"
    if not known.any():
        if not people.any():
            return f"Nobody meets the conditions. {mend}."
        lack = "follow-up" if outcome.values.later else "a value that it needs"
        if window := outcome.values.window:
            lack = f"a visit in its window of {window[0]:g} to {window[2]:g} years"
        return (
            f"Nobody in the population has a known outcome: for {outcome.text}, each lacks {lack}. "
            f"{mend}."
        )
    if outcome.died is not None and outcome.onsets is not None:
        well = known & (outcome.values.data == 0)
        if (well & ~outcome.died).sum() < least <= well.sum():
            return (
                f"Too few people were seen without {outcome.text} in its window: fewer than the "
                f"{least} needed. Choose a year at which there are visits, or use time_to()."
            )
    reason = outcome.kind.too_thin(outcome, known, least)
    return f"{reason} {outcome.kind.thinness_mend(outcome, known, least)}" if reason else None
