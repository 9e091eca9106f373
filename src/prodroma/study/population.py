"""The outcome, and who is scored on it."""

from dataclasses import dataclass, field, replace

import numpy as np

from prodroma.arrays import Flags
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.grouping import levels_of
from prodroma.errors import StudyError
from prodroma.expressions.values import Values
from prodroma.learners.base import Task
from prodroma.study.follow_up import death_expression, with_deaths
from prodroma.study.results import SetAside

LEAST_OF_A_CLASS = 10
LEAST_IN_A_STRATUM = 5
LEAST_PEOPLE = 20


@dataclass(frozen=True)
class Target:
    text: str
    values: Values
    task: Task
    # For yes/no: who counts as yes, in words.
    positive_class: str | None = None
    # For a time to an event: what told of deaths.
    death: str | None = None


def _positive_class(cohort: Cohort, text: str, values: Values) -> str:
    meaning = cohort.meaning(text)
    if meaning is None:
        return text
    if meaning[0] == "derived":
        return f"{text} ({cohort.derived[meaning[1]]})"
    if meaning[0] != "amyloid":
        return f"{text} is {'yes' if values.kind == 'flag' else '1'}"
    cuts = [
        f"{s.label} {s.positive} {s.cutoff:.4g}" if s.cutoff is not None else s.label
        for s in cohort.amyloid_sources
    ]
    return f"amyloid-positive ({'; else '.join(cuts)})"


def target_of(cohort: Cohort, text: str, death: str | None = None) -> Target:
    """The outcome's type picks the task. Which of two labels is positive is never guessed."""
    text, values = cohort.quoted(text), cohort.evaluate(text)
    if values.kind == "event":
        death = death_expression(cohort, death)
        return Target(text, with_deaths(cohort, values, death), "survival", death=death)
    # A change that happens to be 0 or 1 in everyone is still a number.
    if values.kind == "flag" or (
        values.is_yes_no and values.known.any() and not (values.later and values.worse)
    ):
        return Target(text, values, "binary", _positive_class(cohort, text, values))
    levels = levels_of(values, values.known)
    if values.kind == "category" or (levels and len(levels) == 2):
        options = [repr(name) if values.levels else name for name in levels or ()]
        choices = (
            " or ".join(f"{text} == {option}" for option in options)
            if len(options) <= 8
            else f"{text} == '...'"
        )
        raise StudyError(
            f"The outcome {text} does not say which value is the positive class. Write {choices}."
        )
    return Target(text, values, "number")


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

    def known(self, target: Target) -> "Population":
        reason = "not followed long enough" if target.values.later else "outcome unknown"
        return self.keep(target.values.known, reason)


def eligible(cohort: Cohort, conditions: tuple[str, ...], target: Target) -> Population:
    """Everyone who gets a prediction, whether or not their outcome is known."""
    population = Population(np.ones(len(cohort.ids), dtype=bool))
    for text in conditions:
        holds = cohort.condition(text)
        population = population.keep(holds.known, f"not known whether {text}")
        population = population.keep(holds.data == 1, f"do not meet {text}")
    if target.values.ineligible is not None:
        population = population.keep(
            ~target.values.ineligible, "already at or past the outcome at baseline"
        )
    return population


def event_count(target: Target, people: Flags) -> int | None:
    happened = target.values.data if target.values.event is None else target.values.event
    return (
        None
        if target.task == "number"
        else int((happened[people & target.values.known] == 1).sum())
    )


def too_thin(target: Target, people: Flags, least: int = LEAST_OF_A_CLASS) -> str | None:
    """Why these people cannot support an analysis, if they cannot."""
    known = people & target.values.known
    n, events = int(known.sum()), event_count(target, people)
    mend = "Widen the population, or check the outcome"
    if not n:
        if not people.any():
            return f"Nobody meets the conditions. {mend}."
        lack = "a visit in its window" if target.values.later else "a value that it needs"
        return (
            f"Nobody in the population has a known outcome: for {target.text}, each lacks {lack}. "
            f"{mend}."
        )
    if events is None:
        if np.ptp(target.values.data[known]) == 0:
            return f"The outcome {target.text} is the same for everyone. {mend}."
        return (
            None
            if n >= LEAST_PEOPLE
            else f"Too few people: the outcome is known for fewer than {LEAST_PEOPLE}. {mend}."
        )
    fewest = events if target.task == "survival" else min(events, n - events)
    which = "events" if fewest == events else "people without the outcome"
    if not fewest and target.task == "binary":
        return (
            f"The outcome {target.text} has one class only: it holds for "
            f"{'everyone' if events else 'nobody'}. {mend}."
        )
    return (
        None
        if fewest >= least
        else f"Too few {which} for {target.text}: fewer than the {least} needed. {mend}."
    )
