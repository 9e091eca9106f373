"""Against values that scripts/classes_reference.R stored, on its simulated people and sites."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from scipy.stats import t as student
from sklearn.linear_model import LogisticRegression

from prodroma.learners.base import Sample
from prodroma.learners.catalogue import learners_of
from prodroma.stats.class_regression import ClassRegression, OrderedRegression
from prodroma.stats.estimate import Z95
from prodroma.stats.meta_analysis import posterior_prediction, random_effects
from prodroma.validation.metrics.classes import AUC
from prodroma.validation.out_of_fold import OutOfFold

R = json.loads((Path(__file__).parent / "classes.json").read_text("utf-8"))
X = np.array([R["people"][name] for name in "abc"], float)
Y, WEIGHT = (np.array(R["people"][name], float) for name in ("y", "weight"))


def fitted(name, task, **setting):
    return learners_of(task)[name]().fit(Sample(X, Y, WEIGHT, task, n_classes=4), setting, 0)


def test_multinomial_regression_matches_nnet():
    fit = fitted("glm", "classes")
    errors = np.sqrt(np.diag(fit.covariance)).reshape(4, 4)
    assert_allclose(fit.coefficients[1:], R["nnet"]["coef"], atol=1e-5)
    assert_allclose(errors[1:], R["nnet"]["se"], rtol=1e-5)


def test_the_mean_auc_matches_proc():
    predicted = fitted("glm", "classes").predict(X)
    held = OutOfFold.fixed(np.arange(Y.size), Y, predicted[-1], np.empty(0))
    found = AUC.estimate(replace(held, risks=predicted[:, None]))
    assert found.estimate == pytest.approx(R["nnet"]["auc"])


def test_proportional_odds_matches_ordinal():
    fit = fitted("glm", "ordered")
    errors = np.sqrt(np.diag(fit.covariance)).reshape(4, 4)
    for ours, theirs in ((fit.coefficients, "coef"), (errors, "se")):
        assert_allclose([*ours[1:, 0], *ours[0, 1:]], R["ordinal"][theirs], rtol=1e-6)
    assert_allclose(fit.predict(X[:, :3]).T, R["ordinal"]["probability"], rtol=1e-6)
    centre, variance = fit.log_odds_with_variance(X[:, :3])
    for side, sign in (("low", -1), ("high", 1)):
        assert_allclose(expit(centre + sign * Z95 * variance**0.5).T, R["ordinal"][side], rtol=1e-5)


@pytest.mark.parametrize("stored", R["glmnet"], ids=["ridge", "elastic net", "lasso"])
def test_penalised_multinomial_regression_matches_glmnet(stored):
    fit = fitted("elastic_net", "classes", alpha=stored["alpha"], penalty=0.01)
    assert_allclose(fit.predict(X[:, :5]).T, stored["probability"], atol=1e-5)


@pytest.mark.parametrize("n_rows", [30, 200])
def test_a_wide_ridge_matches_scikit_learn(n_rows):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, n_rows)) + rng.normal(size=n_rows), np.arange(n_rows) % 3.0
    sample = Sample(x, y, np.ones(n_rows), "classes", n_classes=3)
    ours = learners_of("classes")["ridge"]().fit(sample, {"alpha": 0.0, "penalty": 0.01}, 0)
    theirs = LogisticRegression(C=100 / n_rows, tol=1e-10, max_iter=5000).fit(x.T, y)
    assert_allclose(ours.predict(x).T, theirs.predict_proba(x.T), atol=1e-5)


@pytest.mark.parametrize("alpha", [0.0, 0.5, 1.0])
def test_no_small_step_improves_penalised_proportional_odds(alpha):
    fit = fitted("elastic_net", "ordered", alpha=alpha, penalty=0.05)

    def objective():
        of_truth, slopes = fit.predict(X)[Y.astype(int), np.arange(Y.size)], fit.coefficients[0, 1:]
        penalty = alpha * np.abs(slopes).sum() + (1 - alpha) * slopes @ slopes / 2
        return np.average(-np.log(of_truth), weights=WEIGHT) + 0.05 * penalty

    least = objective()
    for place in [(0, 1), (0, 2), (0, 3), (1, 0), (2, 0), (3, 0)]:
        for step in (1e-4, -1e-4):
            fit.coefficients[place] += step
            assert objective() > least
            fit.coefficients[place] -= step


@pytest.mark.parametrize("task", ["classes", "ordered"])
@pytest.mark.parametrize("name", ["glm", "ridge", "lasso", "rf"])
def test_awkward_training_sets_give_probabilities(name, task):
    """Separated classes, more columns than rows, repeated columns, and classes that are absent."""
    rng, learner = np.random.default_rng(0), learners_of(task)[name]()
    for _ in range(12):
        n_rows, n_columns = rng.integers(4, 40), rng.integers(1, 12)
        y = rng.choice(rng.choice(5, rng.integers(1, 6), replace=False), n_rows).astype(float)
        x = rng.normal(size=(n_columns, n_rows))
        x[0] += rng.choice([0, 20]) * (y - y.mean())
        x[-1] = x[0]
        x /= x.std(axis=1, keepdims=True)
        sample = Sample(x, y, rng.uniform(0.5, 2, n_rows), task, n_classes=5)
        grid = [learner.lighter(setting) for setting in learner.grid(sample)]
        predicted = learner.predict_grid(sample, grid, x, 0)
        assert predicted.min() >= 0
        assert_allclose(predicted.sum(axis=1), 1)
        assert predicted[:, np.setdiff1d(range(5), y)].max(initial=0) < 0.002


@pytest.mark.parametrize("regression", [ClassRegression, OrderedRegression])
def test_separated_classes_are_marked_and_finite(regression):
    y = np.repeat([0, 1, 2], 10)
    fit = regression(np.linspace(-1.7, 1.7, 30)[None], y, np.ones(30)).fit()
    assert fit.separated
    assert np.abs(fit.coefficients).max() < 15


@pytest.mark.parametrize("stored", R["metafor"], ids=lambda stored: f"{len(stored['y'])} sites")
def test_pooling_matches_metafor(stored):
    pooled = random_effects(np.array(stored["y"]), np.array(stored["v"]))
    for name in ("mean", "confidence", "tau_squared", "i_squared"):
        assert_allclose(getattr(pooled, name), stored[name], atol=1e-6)
    assert_allclose(pooled.plug_in, stored["prediction"], atol=1e-6)
    assert len(stored["y"]) >= 5 or pooled.prediction == pooled.plug_in


def test_the_prediction_interval_holds_new_sites_where_small_ones_hide_their_differences():
    rng, tau, held = np.random.default_rng(0), 0.25, []
    for _ in range(150):
        variances = rng.uniform(0.2, 0.5, 30)
        pooled = random_effects(rng.normal(0, np.sqrt(variances + tau**2)), variances)
        held.append(np.diff(ndtr(np.array([pooled.plug_in, pooled.prediction]) / tau))[:, 0])
    plug_in, ours = np.mean(held, axis=0)
    assert plug_in < 0.88 and 0.94 < ours < 0.99


@pytest.mark.parametrize("k", [4, 10])
def test_with_exact_sites_the_posterior_prediction_is_students(k):
    y = np.random.default_rng(k).normal(size=k)
    scale = np.sqrt(k * y.var() / (k - 2) * (1 + 1 / k))
    expected = student.interval(0.95, k - 2, y.mean(), scale)
    assert_allclose(posterior_prediction(y, np.full(k, 1e-9)), expected, rtol=1e-3)
