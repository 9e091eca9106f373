"""The weights that a study file asks for, and those that make up for dropout."""

import numpy as np

from prodroma.arrays import Flags, Ints
from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.models.inputs import encode, input_for
from prodroma.study.follow_up import followed_score
from prodroma.study.population import Target
from prodroma.study.predictors import objection
from prodroma.study.schema import ByMixture, Training
from prodroma.validation.dataset import Weighting
from prodroma.validation.weights import DropoutWeights, FixedWeights, MixtureWeights

LEAST_LOST = 10
ALWAYS_CONSIDERED = ("age", "sex", "education", "diagnosis")


def stated_weighting(cohort: Cohort, training: Training, people: Ints) -> tuple[Weighting, ...]:
    if not training.weights:
        return ()
    text = training.weights.mixture if isinstance(training.weights, ByMixture) else training.weights
    values = cohort.evaluate(text)
    if values.kind != "number" or values.later:
        raise StudyError(f"Weights need a number known at baseline, and {text} is not one.")
    if isinstance(training.weights, ByMixture):
        sign = -1 if values.worse == "higher" else 1
        return (MixtureWeights(sign * values.data[people], training.weights.floor),)
    if not np.all(values.data[people] > 0):
        raise StudyError(f"weights = {text!r} must be above 0 for everyone.")
    return (FixedWeights(values.data[people]),)


def dropout_predictors(
    cohort: Cohort, target: Target, offered: list[str], eligible: Flags
) -> list[str]:
    """What the chance of being followed is modelled on; nothing, unless people were lost."""
    lost = int((eligible & ~target.values.known).sum())
    if not target.values.later or target.task == "survival" or lost < LEAST_LOST:
        return []
    score = followed_score(cohort, target.text)
    texts = [
        *filter(cohort.store.has, ALWAYS_CONSIDERED),
        *([score.text] if score else []),
        *offered,
    ]
    usable = (
        t
        for t in texts
        if cohort.has_all(t)
        and cohort.evaluate(t).known[eligible].any()
        and not objection(cohort, t, target)
    )
    return list({cohort.label(text): text for text in usable}.values())


def dropout_weighting(
    cohort: Cohort, texts: list[str], target: Target, among: Flags
) -> DropoutWeights:
    people = np.flatnonzero(among)
    x = encode(tuple(input_for(cohort, text, among) for text in texts), cohort, people)
    return DropoutWeights(x, target.values.known[people])
