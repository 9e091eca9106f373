"""How much each predictor moved one person's prediction from that of an average person."""

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.linear import Linear
from prodroma.models.imputation import Imputation
from prodroma.models.inputs import predictor_of
from prodroma.models.model import Fitted
from prodroma.outcomes.base import OutcomeKind
from prodroma.validation.gaps import averaged

ORDERS = 8
# Trees can say exactly 0 or 1, which has no log-odds.
SUREST_TREE = 1e-3


def _of_straight_lines(part: Fitted, x: Floats) -> Floats:
    """In one pass, where bringing in thousands of predictors in turn would take their square."""
    pipeline, owner = part.pipeline, predictor_of(part.inputs)
    assert pipeline.linear
    terms = pipeline.linear.coefficients[1:, None] * pipeline.reduced(x)
    shares = np.zeros((len(part.inputs), x.shape[1]))
    np.add.at(shares, owner[pipeline.members[0].reduction.columns], terms)
    return shares * (part.recalibration.slope if part.recalibration else 1)


def _is_linear(part: Fitted) -> bool:
    first, *others = part.pipeline.members
    return not others and isinstance(first.predictor, Linear)


def _on_scale(part: Fitted, score: Floats, kind: OutcomeKind) -> Floats:
    slope = part.recalibration.slope if part.recalibration else 1
    surest = 1e-15 if _is_linear(part) else SUREST_TREE
    return slope * kind.on_score_scale(np.atleast_2d(score), surest)


def _as_measured(part: Fitted, x: Floats, kind: OutcomeKind, likeliest: Ints) -> Floats:
    def output(columns: Floats) -> Floats:
        return _on_scale(part, part.pipeline.score_of(columns), kind)

    means = part.pipeline.input_scaling.centre[:, None]
    is_additive = _is_linear(part) and not part.pipeline.preparation.expansion.products
    if part.pipeline.linear and not part.pipeline.preparation.expansion.size:
        return _of_straight_lines(part, x)
    rng, owner = np.random.default_rng(0), predictor_of(part.inputs)
    orders = [rng.permutation(len(part.inputs)) for _ in range(1 if is_additive else ORDERS)]
    orders += [] if is_additive else [order[::-1] for order in orders]
    shares = np.zeros((len(part.inputs), x.shape[1]))
    for order in orders:
        revealed = np.repeat(means, x.shape[1], axis=1)
        before = output(revealed[:, :1])
        for index in order:
            revealed[owner == index] = x[owner == index]
            after = output(revealed)
            shares[index] += (after - before)[likeliest, np.arange(likeliest.size)]
            before = after
    return shares / len(orders)


def contributions(part: Fitted, x: Floats, kind: OutcomeKind) -> Floats:
    """Shapley values as (inputs, people): in the kind's `score_unit`.

    They add up to the person's prediction less that at the training means. For an additive model
    they are exact; otherwise they average 16 orders of bringing the predictors in. Of several
    classes, each person's likeliest is explained. The doubt in a missing value counts as its own.
    """
    pipeline, imputer = part.pipeline, part.pipeline.preparation.imputer
    filled = pipeline.preparation.fill(x)
    mean = pipeline.score_of(filled)
    if pipeline.averages_gaps and imputer:
        mean = averaged(pipeline.score_of, imputer, x)
    likeliest = np.atleast_2d(mean).argmax(axis=0)
    shares = _as_measured(part, filled, kind, likeliest)
    if pipeline.averages_gaps and np.isnan(x).any():
        after, before = (_on_scale(part, each, kind) for each in (mean, pipeline.score_of(filled)))
        doubt = Imputation(part, pipeline).lacking_variance(x) + 1e-300
        shares += doubt / doubt.sum(axis=0) * (after - before)[likeliest, np.arange(x.shape[1])]
    return shares
