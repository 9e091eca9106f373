"""The weights that a study file asks for, and those that make up for dropout."""

import numpy as np

from prodroma.arrays import Flags, Ints
from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.models.inputs import encode, input_for
from prodroma.outcomes.base import Outcome
from prodroma.study.follow_up import followed_score
from prodroma.study.leaks import objection
from prodroma.study.schema import ByMixture, Training
from prodroma.validation.dataset import Weighting
from prodroma.validation.weights import (
    DropoutWeights,
    FixedWeights,
    MixtureWeights,
    WorseningWeights,
)

LEAST_LOST = 10
ALWAYS_CONSIDERED = ("age", "sex", "education", "diagnosis")


def stated_weighting(cohort: Cohort, training: Training, people: Ints) -> tuple[Weighting, ...]:
    if not (text := training.weighed_by):
        return ()
    values = cohort.evaluate(text)
    if values.kind != "number" or values.later:
        raise StudyError(f"Weights need a number known at baseline, and {text} is not one.")
    if isinstance(training.weights, ByMixture):
        sign = -1 if values.worse == "higher" else 1
        return (MixtureWeights(sign * values.data[people], training.weights.floor),)
    if not np.all(values.data[people] > 0):
        raise StudyError(f"weights = {text!r} must be above 0 for everyone.")
    return (FixedWeights(values.data[people]),)


def _is_exempt(outcome: Outcome) -> Flags:
    """The dead have no later value, and those without a baseline could have had no outcome."""
    marks = [each for each in (outcome.died, outcome.values.no_start) if each is not None]
    return np.logical_or.reduce([np.zeros(outcome.values.data.size, dtype=bool), *marks])


def lost(outcome: Outcome) -> Flags:
    return ~outcome.values.known & ~_is_exempt(outcome)


def needs_weights(outcome: Outcome, eligible: Flags) -> bool:
    if not outcome.kind.can_be_lost(outcome):
        return False
    unseen = lost(outcome)
    if outcome.onsets and outcome.died is not None:
        unseen |= outcome.died
    return bool((eligible & unseen).sum() >= LEAST_LOST)


def _dropout_predictors(
    cohort: Cohort, outcome: Outcome, offered: list[str], eligible: Flags
) -> list[str]:
    score = followed_score(cohort, outcome.text)
    own = [score.text] if score else []
    usable = {}
    for text in [*filter(cohort.store.has, ALWAYS_CONSIDERED), *own, *offered]:
        is_measured = cohort.has_all(text) and cohort.evaluate(text).known[eligible].any()
        if is_measured and not objection(cohort, text, outcome):
            usable[cohort.label(text)] = text
    return list(usable.values())


def dropout_weighting(
    cohort: Cohort, offered: list[str], outcome: Outcome, among: Flags
) -> Weighting:
    """On the predictors offered, the usual baseline variables and the outcome's own score."""
    people, values = np.flatnonzero(among), outcome.values
    texts = _dropout_predictors(cohort, outcome, offered, among)
    x = encode(tuple(input_for(cohort, text, among) for text in texts), cohort, people)
    dropout = DropoutWeights(x, values.known[people], _is_exempt(outcome)[people])
    if not (outcome.onsets and outcome.died is not None and values.window):
        return dropout
    worse, died = values.data[people] == 1, outcome.died[people]
    return WorseningWeights(dropout, outcome.onsets[people], worse, died, values.window[1])
