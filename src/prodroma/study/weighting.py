"""The weights of training rows that a study file asks for."""

import numpy as np

from prodroma.arrays import Ints
from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.study.schema import Training
from prodroma.validation.dataset import Weighting
from prodroma.validation.weights import FixedWeights


def weightings_for(cohort: Cohort, training: Training, people: Ints) -> tuple[Weighting, ...]:
    if not training.weights:
        return ()
    values = cohort.evaluate(training.weights)
    if values.kind != "number" or values.later or not np.all(values.data[people] > 0):
        raise StudyError(
            f"weights = {training.weights!r} must be a number above 0 for everyone, known at "
            "baseline."
        )
    return (FixedWeights(values.data[people]),)
