"""The plain regression behind a person's interval for each class, and checks of its form."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from prodroma.arrays import Floats
from prodroma.learners.linear import ClassLinear, Linear
from prodroma.outcomes.base import Fit
from prodroma.outcomes.limits import Reference
from prodroma.outcomes.reference import refitted
from prodroma.stats.logistic import LogisticFit, fit_logistic
from prodroma.stats.posterior import misfit_variance
from prodroma.validation.dataset import Dataset

# With fewer people for each coefficient, neither the intervals nor the test hold.
PEOPLE_A_COEFFICIENT = 5
MOST_COEFFICIENTS = 200
CLEAR_DEPARTURE, CLEAR_INTERACTION = 0.01, 0.05
MOST_CROSSED = 4


def _can_fit(fit: Fit) -> bool:
    size = (fit.columns.size + 1) * (len(fit.data.classes) - 1)
    is_linear = all(isinstance(member.predictor, ClassLinear) for member in fit.pipeline.members)
    most = min(MOST_COEFFICIENTS, fit.data.known.sum() / PEOPLE_A_COEFFICIENT)
    return is_linear and fit.inputs.size > 0 and size <= most


def _weights(data: Dataset) -> Floats:
    """They add up to the effective number of people."""
    weight = data.weights(np.arange(data.y.size))[data.known]
    return weight * weight.sum() / (weight @ weight)


def _log_likelihood(data: Dataset) -> float:
    y, weight = data.y[data.known].astype(np.int64), _weights(data)
    of_truth = refitted(data).predict(data.x[:, data.known])[y, np.arange(y.size)]
    return float(weight @ np.log(np.maximum(of_truth, 1e-300)))


def departs_from_order(fit: Fit) -> bool:
    """Whether multinomial regression fits clearly better than the model's own kind.

    The two are not quite nested, so the likelihood-ratio test is approximate.
    """
    data = fit.kept_data
    freedom = fit.columns.size * (len(data.classes) - 2)
    if not (freedom and _can_fit(fit)):
        return False
    gain = _log_likelihood(replace(data, task="classes")) - _log_likelihood(data)
    return bool(chdtrc(freedom, max(2 * gain, 0)) < CLEAR_DEPARTURE)


def _interaction_variance(x: Floats, y: Floats, weight: Floats, plain: LogisticFit) -> float:
    """The mean square that products of the strongest predictors add to the log-odds, if clear."""
    strongest = x[np.argsort(-np.abs(plain.coefficients[1:]))[:MOST_CROSSED]]
    products = [first * second for first, second in combinations(strongest, 2)]
    crossed = fit_logistic(np.vstack([x, *products]), y, weight)
    gain, freedom = 2 * (crossed.log_likelihood - plain.log_likelihood), crossed.rank - plain.rank
    if not freedom or chdtrc(freedom, max(gain, 0)) > CLEAR_INTERACTION:
        return 0.0
    risk = Linear(plain.coefficients).predict(x)
    return float((gain - freedom) / (weight @ (risk * (1 - risk))))


def _unexplained(data: Dataset, x: Floats) -> float:
    """Within any two classes, multinomial regression is logistic regression."""
    y, weight, found = data.y[data.known], _weights(data), []
    for first, second in combinations(range(len(data.classes)), 2):
        pair = np.isin(y, (first, second))
        own_x, own_y, own_weight = x[:, pair], 1.0 * (y[pair] == second), weight[pair]
        plain = fit_logistic(own_x, own_y, own_weight)
        bends = misfit_variance(own_x, plain.coefficients, own_y, own_weight)
        found.append(max(bends, _interaction_variance(own_x, own_y, own_weight, plain)))
    return max(found)


def class_reference(fit: Fit) -> Reference | None:
    """Unpenalised and multinomial, also for ordered classes.

    A penalty, or odds that are not quite proportional, pull a model from the truth by more than
    its own standard errors know.
    """
    if not _can_fit(fit):
        return None
    data = replace(fit.kept_data, task="classes")
    plain = refitted(data)
    if getattr(plain.members[0].predictor, "covariance", None) is None:
        return None
    x = plain.reduced(data.x[:, data.known])
    return Reference(pipeline=plain.imputing_by(None), unexplained=_unexplained(data, x))
