"""A person's interval against known truths. All simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import prodroma
from prodroma.models.intervals import Intervals
from prodroma.stats.missing import expected_values
from prodroma.stats.posterior import logistic_posterior, misfit_variance

from support import QUICK, ROOT, arrays, clinic


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import person_intervals

    monkeypatch.setattr(person_intervals, "NEW_PEOPLE", 300)
    return person_intervals


@pytest.mark.parametrize(
    ("title", "widest"),
    [
        ("ridge", 0.45),
        ("the same, all matter", 0.45),
        ("a number, ridge", 2.5),
        ("Cox, ridge", 0.4),
    ],
)
def test_intervals_hold_the_truth_with_and_without_the_main_predictor(benchmark, title, widest):
    found = benchmark.coverage(benchmark.SETTINGS[title], 6)
    assert found["given"] == 1 and found["width"] < widest
    assert found["held"] >= 0.9 and found["held imputed"] >= 0.9


def test_logistic_regression_with_two_events_a_predictor_does_without_wald(benchmark):
    assert benchmark.coverage(benchmark.SETTINGS["logistic, many predictors"], 8)["held"] >= 0.92


def test_trees_allow_for_the_slope_that_they_flatten(benchmark):
    assert benchmark.coverage(benchmark.SETTINGS["a number, extra trees"], 6)["held imputed"] >= 0.9


def test_a_forest_gives_the_observed_rate_and_no_interval():
    table = clinic(600)
    run = prodroma.fit(
        table, "amyloid", **QUICK | {"learners": ["rf"], "validation": {"repeats": 1, "folds": 3}}
    )
    new = clinic(3000, 1)
    found = prodroma.predict(run, new).assign(positive=new.amyloid == "positive")
    assert found.low.isna().all() and found.high.isna().all()
    thirds = found.groupby(pd.qcut(found.probability, 3)).mean(numeric_only=True)
    np.testing.assert_allclose(thirds.observed_rate, thirds.positive, atol=0.07)


@pytest.mark.parametrize("select", ["none", "lasso"])
def test_a_model_of_the_first_release_is_widened_only_after_a_selection(select):
    model = prodroma.load_model(ROOT / f"tests/models/first_release/{select}.json")
    part = model.parts[0]
    x = part.pipeline.scaling.centre[:, None]
    unsaid, plain = (
        Intervals(model.model_copy(update={"selected": selected}), part).predict(x)[0, 1:, 0]
        for selected in (None, False)
    )
    assert np.ptp(unsaid) / np.ptp(plain) == pytest.approx(1 if select == "none" else 2, abs=0.1)


@given(seed=st.integers(0, 1000), size=st.integers(1, 6))
def test_missing_values_are_those_of_the_conditional_normal(seed, size):
    rng = np.random.default_rng(seed)
    covariance, slopes = np.atleast_2d(np.cov(rng.normal(size=(size, 20)))), rng.normal(size=size)
    x = np.where(rng.random((size, 8)) < 0.4, np.nan, rng.normal(size=(size, 8)))
    filled, variance = expected_values(x, covariance, slopes)
    for row, m in enumerate(np.isnan(x).T):
        line = covariance[m][:, ~m] @ np.linalg.inv(covariance[~m][:, ~m])
        left = covariance[m][:, m] - line @ covariance[~m][:, m]
        np.testing.assert_allclose(filled[m, row], line @ x[~m, row], atol=1e-9)
        assert variance[row] == pytest.approx(slopes[m] @ left @ slopes[m])


def test_the_posterior_is_a_ridge_fit_of_scikit_learn():
    x, y = arrays(200, 5)
    coefficients, _ = logistic_posterior(x.T, np.eye(5), y, np.ones(200))
    # At a ridge's optimum, each slope is its gradient times the prior's variance.
    gradient = x.T @ (y - 1 / (1 + np.exp(-coefficients[0] - x @ coefficients[1:])))
    theirs = LogisticRegression(C=coefficients[1] / gradient[0], tol=1e-9).fit(x, y)
    np.testing.assert_allclose(coefficients, [*theirs.intercept_, *theirs.coef_[0]], atol=2e-3)


def test_noise_gives_no_slopes_and_only_a_bend_is_a_misfit():
    x, y = arrays(2000, 4, strength=0)
    ones = np.ones(2000)
    coefficients, covariance = logistic_posterior(x.T, np.eye(4), y, ones)
    assert (np.abs(coefficients) < 3 * np.sqrt(np.diag(covariance)))[1:].all()
    assert misfit_variance(x.T, coefficients, y, ones) == 0
    bent = np.random.default_rng(0).logistic(size=2000) < np.abs(x[:, 0]) + x[:, 0] - 1
    coefficients, _ = logistic_posterior(x.T, np.eye(4), bent * 1.0, ones)
    assert misfit_variance(x.T, coefficients, bent * 1.0, ones) > 0.2


@pytest.mark.parametrize("is_bent", [False, True])
def test_the_calculator_says_why_a_bend_widens_an_interval(is_bent):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    table = pd.DataFrame({"x": x, "ill": 1 * (rng.logistic(size=400) < x + is_bent * (x**2 - 1))})
    run = prodroma.fit(table, "ill", predictors=["x"], jobs=1, **QUICK)
    notes = prodroma.calculate(run, {"x": 0}).notes
    assert any("a bend" in note for note in notes) == is_bent
