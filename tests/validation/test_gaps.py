"""A strong marker that is often missing, against the true risks. All simulated."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from prodroma.learners.catalogue import learners_of
from prodroma.learners.terms import Expansion, Factor, Terms
from prodroma.validation.completion import Completion
from prodroma.validation.dataset import Dataset
from prodroma.validation.procedure import Procedure
from prodroma.validation.training import train, validate_fold

HORIZON = 3.0
TRUTHS = {
    "binary": lambda score: expit(score)[None],
    "number": lambda score: score[None] / 10,
    "survival": lambda score: -np.expm1(-HORIZON / 8 * np.exp(score / 2))[None],
    "ordered": lambda score: np.diff(expit([[-1], [1.5]] - score), axis=0, prepend=0, append=1),
    "classes": lambda score: softmax([0 * score, score, score / 2], axis=0),
}


def cohort(task, n, seed, skewed):
    """With what can be known of each person: for those who lack the marker, a mean over it."""
    rng = np.random.default_rng(seed)
    age, carrier = rng.normal(size=n), 1.0 * (rng.random(n) < 0.4)
    expected = 0.3 * age + 0.6 * (carrier - 0.4)
    marker = expected + 0.9 * rng.normal(size=n)

    def truth(level):
        return TRUTHS[task](2.5 * level + 0.4 * age + 1.2 * carrier - 0.5)

    risks, fields = truth(marker), {}
    if task == "survival":
        onset, left = rng.exponential(-HORIZON / np.log(1 - risks[0] + 1e-15)), rng.uniform(2, 9, n)
        y, fields = np.minimum(onset, left), {"event": 1.0 * (onset < left)}
    elif task == "number":
        y = risks[0] + 0.1 * rng.normal(size=n)
    elif task == "binary":
        y = 1.0 * (rng.random(n) < risks[0])
    else:
        y, fields = 1.0 * (rng.random(n) > risks.cumsum(0)[:-1]).sum(0), {"classes": tuple("abc")}
    lacks = rng.random(n) < expit(0.6 * age - 0.8)
    nodes, shares = np.polynomial.hermite_e.hermegauss(30)
    mean = np.average([truth(expected + 0.9 * node) for node in nodes], axis=0, weights=shares)
    seen = np.where(lacks, np.nan, np.exp(0.7 * marker) if skewed else marker)
    data = Dataset(
        np.array([seen, age, carrier]), y, task, np.arange(3), np.ones(n, bool), **fields
    )
    return data, np.where(lacks, mean, risks), lacks


def procedure(task, learner):
    horizons = (HORIZON,) if task == "survival" else ()
    return Procedure((learners_of(task)[learner](),), horizons=horizons, inner_folds=2)


@pytest.mark.parametrize(
    ("task", "learner"),
    [
        ("binary", "glm"),
        ("binary", "lasso"),
        ("binary", "gam"),
        ("survival", "glm"),
        ("ordered", "glm"),
        ("classes", "ridge"),
        ("number", "gam"),
    ],
)
def test_risks_are_right_with_the_marker_and_without(task, learner):
    """Taking imputed values as measured errs by 0.02 with the marker, and 0.03 to 0.06 without."""
    data = cohort(task, 20_000, 0, skewed=learner == "gam")[0]
    new, truth, lacks = cohort(task, 1000, 1, skewed=learner == "gam")
    error = np.abs(train(procedure(task, learner), data, 0).pipeline.predict(new.x) - truth)
    assert error[:, ~lacks].mean() < 0.012 and error[:, lacks].mean() < 0.016


@pytest.mark.parametrize("task", ["binary", "survival"])
def test_those_held_out_get_the_saved_models_risk_whatever_their_outcome(task):
    data, test = cohort(task, 900, 2, skewed=True)[0], np.arange(100)
    hidden = replace(data, y=np.where(np.arange(900) < 100, np.nan, data.y))
    expected = train(procedure(task, "gam"), hidden, 0).pipeline.predict(data.x[:, test])
    assert_allclose(validate_fold(procedure(task, "gam"), data, test, 0).predictions, expected)


def test_multiple_imputation_keeps_an_interaction_and_a_bend():
    """Chained equations alone leave the interaction an eighth too weak."""
    rng = np.random.default_rng(0)
    marker, carrier = rng.normal(size=1500), 1.0 * (rng.random(1500) < 0.4)
    y = (0.8 + 0.6 * carrier) * marker + 0.5 * np.abs(marker) + 0.5 * rng.normal(size=1500)
    whole = np.array([marker, carrier])
    data = Dataset.plain(
        np.where(rng.random(whole.shape) < [[0.4], [0]], np.nan, whole).T, y, "number"
    )
    terms = Terms(((0, 3),), ((Factor(0), Factor(1)),))
    expansion = Expansion.fit(terms, data.x, data.predictor_of)

    def bend_and_interaction(x):
        return np.linalg.lstsq(np.vstack([np.ones(1500), expansion.apply(x)]).T, y)[0][-2:]

    pooled = np.mean([bend_and_interaction(x) for x in Completion(data, y[None], expansion, 0)], 0)
    assert_allclose(pooled, bend_and_interaction(whole), rtol=0.07)
