"""Signs that who comes to a visit, and when, depends on the outcome itself."""

from dataclasses import replace

import numpy as np

from prodroma.cohort.cohort import Cohort
from prodroma.errors import ProdromaError, StudyError
from prodroma.expressions.values import Values
from prodroma.outcomes.base import Outcome
from prodroma.stats.prompted_visits import chance_prompted

LEAST_TO_COMPARE = 20
MORE_OFTEN = 0.25


def leaving_note(cohort: Cohort, outcome: Outcome) -> str | None:
    """Weights from baseline cannot make up for people who leave because they got worse."""
    values = outcome.values
    if not values.window or outcome.onsets or not cohort.store.has("diagnosis"):
        return None
    try:
        seen = cohort.evaluate(f"worsens(diagnosis, {values.window[1]})").seen
    except ProdromaError:
        return None
    if seen is None:
        return None
    alive = np.ones(values.data.size, dtype=bool) if outcome.died is None else ~outcome.died
    diagnosed = alive & (seen.first_with < values.window[0])
    others = alive & ~diagnosed & (seen.last_without > 0)
    if min(diagnosed.sum(), others.sum()) < LEAST_TO_COMPARE:
        return None
    lost, others_lost = (1 - values.known[group].mean() for group in (diagnosed, others))
    if lost < others_lost + MORE_OFTEN:
        return None
    return (
        f"Of those whose diagnosis worsened early, {lost:.0%} have no outcome, against "
        f"{others_lost:.0%} of the rest, so decline is understated. worsens() and time_to(), as "
        "the whole outcome, allow for people who leave after a diagnosis."
    )


def with_prompted_visits(values: Values) -> tuple[Values, tuple[str, ...]]:
    """An onset that brought its visit forward came just before it. Gives the note to print too."""
    if (seen := values.seen) is None:
        return values, ()
    found = seen.first_with > seen.last_without
    gaps = (seen.first_with - seen.last_without)[found]
    chance = chance_prompted(gaps, seen.routine_gaps)
    if not chance.any():
        return values, ()
    # Whoever would have come back at an onset was free of it for a while after their last visit.
    credited = seen.last_without + chance.mean() * np.median(seen.routine_gaps) / 2
    last_without = np.minimum(credited, np.nanmax(seen.last_visit))
    last_without[found] = seen.first_with[found] - (1 - chance) * gaps
    note = (
        f"About {chance.mean():.0%} of the visits that found the event came sooner than routine "
        "visits do. Symptoms are taken to have brought them forward, so those onsets are placed "
        "just before the visit, and not anywhere since the one before."
    )
    return replace(values, seen=replace(seen, last_without=last_without)), (note,)


def refuse_lost_diagnoses(cohort: Cohort, outcome: Outcome) -> None:
    """A later diagnosis as yes or no would set aside the very people who have it."""
    is_diagnosis = "diagnosis" in outcome.values.sources
    if is_diagnosis and outcome.values.window and (leaving := leaving_note(cohort, outcome)):
        raise StudyError(
            f"{outcome.text} needs a visit near year {outcome.values.window[1]:g}. {leaving} Write "
            f"worsens(diagnosis == 'dementia', {outcome.values.window[1]:g}), or the like. To "
            'study only those who came, set validation.dropout = "ignore".'
        )
