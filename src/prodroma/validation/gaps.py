"""Allowing for the doubt in an imputed value, when a model predicts and when it is fitted.

Risk is no straight line in a predictor, so the risk at a missing value's expectation is too sure.
A person with a gap gets the mean of their risks over plausible values instead.

For the same reason, their outcome follows their imputed value less closely than it would a
measured one, which flattens every coefficient. Their weight is therefore their outcome's likelihood
at the imputed value, over its mean at the plausible ones. So weighted, they have on average the
outcomes of people measured at that value, and any learner can take them as such.
"""

from collections.abc import Callable, Iterator

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.base import Sample
from prodroma.stats.missing import DRAWS
from prodroma.validation.preparation import Imputer

Predict = Callable[[Floats], Floats]
CELLS_AT_ONCE = 1 << 20
# The squared changes in the weights bound the squared change in the coefficients, in standard
# errors. Below this much for each coefficient, another fit is not worth its time.
SLIGHT = 0.05
MOST_REFITS = 6
LEAST_FACTOR, MOST_FACTOR = 1e-3, 5.0
# So many people tell whether the weights matter.
SAMPLED = 40


def _at_plausible_values(
    predict: Predict, imputer: Imputer, x: Floats, people: Ints
) -> Iterator[tuple[Ints, Floats]]:
    """Some of the people at a time, with their predictions as (..., draws, people)."""
    for some in np.array_split(people, 1 + people.size * len(x) * DRAWS // CELLS_AT_ONCE):
        if some.size:
            predicted = predict(imputer.plausible(x[:, some]).reshape(len(x), -1))
            yield some, predicted.reshape(*predicted.shape[:-1], DRAWS, some.size)


def averaged(predict: Predict, imputer: Imputer, x: Floats) -> Floats:
    """`predict` is given inputs with no gaps."""
    gaps = np.isnan(x).any(axis=0)
    measured = predict(np.ascontiguousarray(x[:, ~gaps]))
    predicted = np.empty((*measured.shape[:-1], gaps.size))
    predicted[..., ~gaps] = measured
    for some, each in _at_plausible_values(predict, imputer, x, np.flatnonzero(gaps)):
        predicted[..., some] = each.mean(axis=-2)
    return predicted


def new_factors(
    predict: Predict, imputer: Imputer, x: Floats, sample: Sample, fitted: Floats, factors: Floats
) -> Floats | None:
    """On each training row's weight; `None` if they would differ but slightly from `factors`.

    `x` has the rows' inputs with their gaps, and `fitted` their predictions as imputed.
    """
    ratio, new = sample.family.likelihood_ratio(sample, fitted), factors.copy()
    people = np.flatnonzero(np.isnan(x).any(axis=0))
    sampled, done = people[:: 1 + people.size // SAMPLED], 0
    for part in (sampled, np.setdiff1d(people, sampled)):
        for some, each in _at_plausible_values(predict, imputer, x, part):
            new[some] = np.clip(ratio(each, some), LEAST_FACTOR, MOST_FACTOR)
        done += part.size
        if ((new - factors) ** 2).sum() * people.size <= SLIGHT * (len(sample.x) + 1) * done:
            return None
    return new
