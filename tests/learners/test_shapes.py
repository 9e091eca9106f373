"""The learner that finds logarithms, bends and interactions, and the solvers for many columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pydantic import TypeAdapter
from scipy.special import expit
from shaped_tables import dataset, shaped
from sklearn import linear_model

import prodroma
from prodroma.learners.base import Sample
from prodroma.learners.catalogue import LEARNERS, learners_of
from prodroma.learners.penalised import lasso_penalties
from prodroma.stats.cox import RiskSets, fit_cox
from prodroma.stats.elastic_net import elastic_net_path
from prodroma.stats.ridge import LOGISTIC
from prodroma.validation.dataset import Dataset
from prodroma.validation.defaults import sized
from prodroma.validation.procedure import Pipeline, Procedure
from prodroma.validation.training import train, validate_fold


def additive(task, **options):
    horizons = (1.0,) if task == "survival" else ()
    return Procedure((learners_of(task)["gam"](),), horizons=horizons, **options)


@pytest.mark.parametrize("task", ["binary", "number", "survival", "classes", "ordered"])
def test_the_true_terms_are_found_and_the_stored_model_is_the_validated_one(task):
    x, score, rng = shaped(900)
    x[-20:, 0] = x[-30:-10, 2] = np.nan
    data, test = dataset(task, x, score, rng), np.arange(800, 900)
    procedure = additive(task, impute="mean")
    validated = validate_fold(procedure, data, test, 0).predictions
    hidden = replace(data, y=np.where(np.arange(900) < 800, data.y, np.nan))
    codec = TypeAdapter(Pipeline)
    stored = codec.validate_json(codec.dump_json(train(procedure, hidden, 0).pipeline))
    assert stored.fits(5) and stored.coefficients is not None
    assert_allclose(stored.predict(data.x[:, test]), validated, atol=1e-8)
    expansion = stored.preparation.expansion
    assert [each.column for each in expansion.logarithms] == [0]
    assert 1 in [each.column for each in expansion.splines]
    assert (2, 3) in [(each.first, each.second) for each in expansion.products]


def test_risks_are_near_the_truth_among_many_idle_columns():
    x, score, rng = shaped(1500, 60)
    x = x[:, ::-1]
    pipeline = train(additive("binary"), dataset("binary", x, score, rng), 0).pipeline
    assert np.abs(pipeline.predict(x.T) - expit(score)).mean() < 0.08


def test_straight_lines_seldom_get_a_term():
    sizes = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(300, 6))
        data = dataset("binary", x, x[:, 0] - x[:, 1], rng)
        sizes.append(train(additive("binary"), data, 0).pipeline.preparation.expansion.size)
    assert np.count_nonzero(sizes) <= 7


@pytest.mark.parametrize("outcome", ["ill", "survival(time, ended)", "classes(grade)"])
def test_the_printed_equation_and_the_intervals_have_the_learned_terms(outcome):
    x, score, rng = shaped(700)
    latent, time = score + rng.logistic(size=700), rng.exponential(np.exp(-score))
    table = pd.DataFrame(x, columns=list("vwxyz")).assign(id=np.arange(700))
    table = table.assign(ill=latent > 0, time=time.clip(0.01, 3), ended=time < 3)
    table["grade"] = np.array(list("abc"))[np.digitize(latent, [-1, 1])]
    keys = {"validation": {"folds": 2, "repeats": 1}, "progress": False}
    run = prodroma.fit(table, outcome, predictors=list("vwxyz"), **keys)
    (analysis,) = run.results.analyses
    assert analysis.learner in ("gam", "blend")
    assert {"v", "w"} <= {shape.predictor for shape in analysis.shapes}
    predicted = prodroma.predict(run, table)
    if outcome == "ill":
        slope = {row.term: row.coefficient.estimate for row in analysis.coefficients}
        assert slope["x × y"] == pytest.approx(0.8, abs=0.3)
        doubling = next(row for row in analysis.coefficients if row.term.startswith("log(v"))
        assert doubling.scaled_ratio.estimate == pytest.approx(2, abs=0.5)
        assert expit(score) == pytest.approx(predicted["probability"], abs=0.5)
        assert ((predicted["low"] < expit(score)) & (expit(score) < predicted["high"])).mean() > 0.8


@pytest.mark.parametrize("p", [30, 300])
def test_ridge_on_many_columns_matches_scikit_learn(p):
    rng = np.random.default_rng(p)
    x, weight = rng.normal(size=(p, 80)) + rng.normal(size=80), rng.uniform(0.5, 1.5, 80)
    y, setting = x[0] + rng.normal(size=80) + 5, {"penalty": 0.05, "alpha": 0.0}
    strength = 0.05 * weight.sum()
    ours = LEARNERS["ridge"]().fit(Sample(x, y, weight, "number"), setting, 0)
    theirs = linear_model.Ridge(strength).fit(x.T, y, weight)
    assert_allclose(ours.coefficients[1:], theirs.coef_, atol=1e-4)
    ours = LEARNERS["ridge"]().fit(Sample(x, 1.0 * (y > 5), weight), setting, 0)
    theirs = linear_model.LogisticRegression(C=1 / strength, tol=1e-9, max_iter=2000)
    assert_allclose(ours.coefficients[1:], theirs.fit(x.T, y > 5, weight).coef_[0], atol=1e-4)


@pytest.mark.parametrize(("p", "digits"), [(5, 0), (40, 1), (150, 6)])
def test_the_ridge_path_of_cox_regression_matches_newtons_method(p, digits):
    rng = np.random.default_rng(p)
    x = rng.normal(size=(p, 60))
    time = rng.exponential(np.exp(x[0])).round(digits)
    sets = RiskSets(x, time, rng.random(60) < 0.7, rng.uniform(0.5, 1.5, 60))
    penalties = np.array([100, 5, 0.2])
    for found, penalty in zip(sets.ridge_path(penalties, 1e-10), penalties, strict=True):
        assert_allclose(found[1:], fit_cox(sets, penalty).coefficients, atol=1e-5)


def test_the_lasso_is_optimal_among_many_columns_that_pull_together():
    rng = np.random.default_rng(0)
    x = 0.3 * rng.normal(size=(1500, 60)) + rng.normal(size=60)
    sample = Sample(x, 1.0 * (x[0] + rng.normal(size=60) > 0), np.ones(60))
    penalties = lasso_penalties(sample, 5)[1:]
    path = elastic_net_path(x, sample.y, sample.weight, LOGISTIC, 1.0, penalties, 1e-12)
    for line, penalty in zip(path, penalties, strict=True):
        pull = x @ (sample.y - expit(line[0] + line[1:] @ x)) / 60
        assert np.abs(pull).max() < 1.01 * penalty
        assert_allclose(pull[line[1:] != 0], penalty * np.sign(line[1:][line[1:] != 0]), rtol=0.01)


def test_the_candidates_follow_the_size_of_the_table():
    names = ("glm", "ridge", "lasso", "gam", "boost", "extra_trees")
    everything = Procedure(tuple(LEARNERS[name]() for name in names))

    def offered(n, p, *stated):
        found = sized(everything, Dataset.plain(np.zeros((n, p)), np.arange(n) % 2), stated)
        return " ".join(each.name for each in found.learners), found.inner_folds

    assert offered(300, 5) == ("glm ridge lasso gam extra_trees", 10)
    assert offered(200, 1000) == ("ridge lasso gam extra_trees", 5)
    assert offered(200, 1000, "boost", "inner_folds") == ("ridge lasso gam boost extra_trees", 10)
    assert offered(50_000, 20) == ("glm gam boost", 1)
