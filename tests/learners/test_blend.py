"""The default's blend of regressions, which must stay one equation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import TypeAdapter
from scipy.special import logit
from shaped_tables import dataset, shaped
from sklearn.linear_model import LogisticRegression

from prodroma.learners.base import Sample
from prodroma.learners.blend import Blend, Part
from prodroma.learners.catalogue import learners_of
from prodroma.validation.dataset import Dataset
from prodroma.validation.fold import Fold
from prodroma.validation.procedure import Pipeline, Procedure
from prodroma.validation.search import Search
from prodroma.validation.training import train, validate_fold
from prodroma.validation.winners import Winners


def averaging(task, *names):
    learners = tuple(learners_of(task)[name]() for name in names)
    timed = {"horizons": (1.0,), "tune_for": "partial_likelihood"} if task == "survival" else {}
    return Procedure(learners, average=True, inner_folds=3, **timed)


def stored_and_validated(procedure, data, n_trained):
    test = np.arange(n_trained, data.y.size)
    fold, codec = Fold.outer(procedure, data, test, 0), TypeAdapter(Pipeline)
    stored = codec.validate_json(codec.dump_json(Winners(fold, Search(fold).winners).pipeline()))
    assert stored.fits(len(data.x))
    validated = validate_fold(procedure, data, test, 0)
    assert_allclose(stored.predict(data.x[:, test]), validated.predictions, atol=1e-6)
    return stored, validated.choice


def test_a_blend_is_the_weighted_mean_of_its_parts_log_odds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 100))
    y, ridge = 1.0 * (x[0] > rng.logistic(size=100)), learners_of("binary")["ridge"]()
    shares = {1.0: 0.25, 0.01: 0.75}
    parts = [Part(ridge, {"penalty": each, "alpha": 0.0}, share) for each, share in shares.items()]
    blended = Blend(parts=tuple(parts)).fit(Sample(x, y, np.ones(100)), {}, 0)
    expected = sum(
        share * LogisticRegression(C=0.01 / each, tol=1e-9).fit(x.T, y).decision_function(x.T)
        for each, share in shares.items()
    )
    assert_allclose(logit(blended.predict(x)), expected, atol=1e-4)


@pytest.mark.parametrize("task", ["binary", "number", "survival", "classes", "ordered"])
def test_a_blend_is_stored_as_one_equation_with_the_learned_terms(task):
    x, score, rng = shaped(170)
    data = dataset(task, x, 0.3 * score, rng)
    stored, choice = stored_and_validated(averaging(task, "ridge", "gam"), data, 150)
    assert choice.learners == ("blend",) and stored.coefficients is not None
    assert 0 in stored.preparation.expansion.curved


def test_a_blend_of_a_wide_table_asks_for_few_predictors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 400))
    data = dataset("number", x, 2 * x[:, 7] - 2 * x[:, 300], rng)
    choice = train(averaging("number", "ridge", "lasso", "gam"), data, 0).choice
    assert {7, 300} <= set(choice.predictors) and choice.predictors.size < 80


def test_screened_trees_for_classes_are_stored_on_their_own_columns():
    x, score, rng = shaped(170, 30)
    data = dataset("classes", x[:, ::-1], score, rng)
    for name in ("boost", "extra_trees"):
        assert stored_and_validated(averaging("classes", name), data, 150)[0].columns.size == 24


def test_an_imputed_indicator_gets_no_logarithm():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    x[:, 0] = x[:, 1] + rng.normal(size=300) > 1.5
    y = x[:, 0] + x[:, 2] > rng.logistic(size=300)
    x[:40, 0] = np.nan
    pipeline = train(averaging("binary", "gam"), Dataset.plain(x, y), 0).pipeline
    assert 0 not in pipeline.preparation.expansion.curved
