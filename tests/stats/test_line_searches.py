"""Solvers where a whole step would overshoot, or many terms pull at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import elementwise
from scipy.special import expit, log_expit
from sklearn.linear_model import ElasticNet

from prodroma.stats import elastic_net, ridge
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.cox import RiskSets
from prodroma.stats.ridge import LOGISTIC, SQUARED
from prodroma.stats.roots import root

RNG, N = np.random.default_rng(0), 20
X, WEIGHT = RNG.normal(size=(5, N)) + RNG.normal(size=N), RNG.uniform(0.4, 2.5, N)
NUMBER = 0.9 * X[0] - 1.2 * X[2] + RNG.normal(size=N)
Y, SHARE = 1.0 * (NUMBER > 0.4), WEIGHT / WEIGHT.sum()


def net_path(*arguments):
    return elastic_net.elastic_net_path(*arguments)


def assert_optimal(b, x, y, l1, l2, atol=1e-7):
    residual = SHARE * (y - expit(b[0] + b[1:] @ x))
    pull = x @ residual - l2 * b[1:]
    assert_allclose(residual.sum(), 0, atol=atol)
    assert_allclose(pull, np.where(b[1:], l1 * np.sign(b[1:]), np.clip(pull, -l1, l1)), atol=atol)


@pytest.mark.parametrize("unit", [1, 1e-4])
def test_a_linear_elastic_net_matches_scikit_learn_in_a_few_steps(interpret, unit):
    interpret(elastic_net, MOST_STEPS=4)
    penalties = np.array([9, 0.3, 0.04]) * unit
    path = net_path(X, unit * NUMBER, WEIGHT, SQUARED, 0.7, penalties, 1e-16 * unit**2)
    for penalty, found in zip(penalties, path, strict=True):
        theirs = ElasticNet(penalty, l1_ratio=0.7, tol=1e-12).fit(X.T, unit * NUMBER, WEIGHT)
        assert_allclose(found, [theirs.intercept_, *theirs.coef_], atol=1e-7 * unit)


@pytest.mark.parametrize("alpha", [0.0, 0.7])
def test_a_logistic_elastic_net_is_optimal_in_a_few_steps(interpret, alpha):
    interpret(elastic_net, MOST_STEPS=8)
    penalties = np.array([0.1, 0.02])
    path = net_path(X, Y, WEIGHT, LOGISTIC, alpha, penalties, 1e-15)
    for penalty, found in zip(penalties, path, strict=True):
        assert_optimal(found, X, Y, alpha * penalty, (1 - alpha) * penalty)
    interpret(elastic_net, MOST_STEPS=2)
    with pytest.raises(ConvergenceError):
        net_path(X, Y, WEIGHT, LOGISTIC, alpha, penalties, 1e-15)


@pytest.mark.parametrize(("loss", "y"), [(SQUARED, NUMBER), (LOGISTIC, Y), (LOGISTIC, Y * 0 + 1)])
def test_a_path_starts_from_the_mean_which_the_largest_penalty_keeps(interpret, loss, y):
    interpret(elastic_net, MOST_STEPS=1)
    largest = np.abs(X @ (SHARE * (y - SHARE @ y))).max() + 1e-6 * y.all()
    ((intercept, *slopes),) = net_path(X, y, WEIGHT, loss, 1.0, np.array([largest]), 1e-12)
    assert_allclose(expit(intercept) if loss == LOGISTIC else intercept, SHARE @ y)
    assert not any(slopes)


def test_only_the_terms_that_pull_hardest_enter_the_lasso_at_once(interpret, monkeypatch):
    """The columns are orthogonal, so the pulls keep their order and no term leaves."""
    interpret(elastic_net, MOST_ENTERING=2)
    sizes, descend = [], elastic_net.descend

    def watched(gram, *arguments):
        sizes.append(len(gram) - 1)
        return descend(gram, *arguments)

    monkeypatch.setattr(elastic_net, "descend", watched)
    x = np.kron(np.diag(np.arange(1.0, 11)), [1, -1]) * np.repeat([1, -1] * 5, 2)
    y = np.tile([1.0, -1], 10)
    for alpha, expected in ((1.0, [2, 6, 10, 10]), (0.0, [10, 10])):
        sizes.clear()
        net_path(x, y, np.ones(20), SQUARED, alpha, np.array([0.01]), 1e-12)
        assert sizes == expected


def test_a_long_step_is_halved_until_it_gains_or_is_safe(interpret):
    interpret(elastic_net)
    rng, parts = np.random.default_rng(1), 0.5 ** np.arange(12)
    for _ in range(60):
        slopes, change = rng.normal(size=(2, 2))
        change, (l1, l2) = 3 * change, rng.uniform(0, 0.4, 2)
        tried = slopes + np.append(parts, 0)[:, None] * change
        height = log_expit((2 * Y - 1) * (tried @ X[:2])) @ SHARE
        height -= (
            l1 * np.linalg.norm(tried, 1, axis=1) + l2 * np.linalg.norm(tried, axis=1) ** 2 / 2
        )
        is_taken = (height[:-1] > height[-1]) | (parts * np.abs(change @ X[:2]).max() <= 1.5)
        arguments = (Y, SHARE, slopes @ X[:2], change @ X[:2], slopes, change, l1, l2)
        assert elastic_net._downhill_share(*arguments) == parts[is_taken][0]


def test_a_logistic_path_comes_back_from_separation(interpret):
    interpret(elastic_net, MOST_STEPS=25)
    interpret(ridge, MOST_STEPS=25)
    x, y, penalties = X[:2].copy(), 1.0 * (X[0] > 0.3), np.array([1e-4, 0.03])
    found = net_path(x, y, WEIGHT, LOGISTIC, 0.5, penalties, 1e-14)[1]
    assert_optimal(found, x, y, 0.015, 0.015)
    assert_optimal(ridge.ridge_path(LOGISTIC, x, y, SHARE, penalties, 1e-14)[1], x, y, 0, 0.03)


def test_a_cox_step_that_goes_far_past_the_peak_is_halved(interpret):
    """Those with a rare trait have their events first, where the curvature at zero is slight."""
    time, x = np.arange(1.0, 41), np.isin(np.arange(40), [0, 2])[None] * 1.0
    sets = RiskSets(x, time, time < 6, np.ones(40))
    calls = interpret(ridge)
    found = sets.ridge_path(np.array([0.01]), 1e-12)
    assert_allclose(found[0, 1:], sets.maximise(0.01).coefficients, rtol=1e-6)
    assert calls["_at_risk"] <= 14


@pytest.mark.parametrize(
    "function",
    [lambda x: x**3 - 2, lambda x: np.expm1(3 * x - 1), lambda x: np.arctan(9 * x - 30), np.cbrt],
)
def test_a_root_is_sought_where_scipys_chandrupatla_seeks_it(function):
    ours, theirs = [], []
    found = root(lambda x: ours.append(x) or function(x), -1, 5)
    best = elementwise.find_root(lambda x: theirs.append(x.item()) or function(x), (-1.0, 5.0)).x
    assert_allclose(found, best, atol=2e-11)
    assert_allclose(ours[:-3], theirs[: len(ours) - 3], atol=1e-10)
    assert len(ours) <= len(theirs) + 1
