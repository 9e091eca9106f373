"""Logistic regression near and under separation, against dense algebra and Firth's likelihood."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit
from statsmodels.tools.numdiff import approx_fprime

from prodroma.stats import logistic


def separated(seed, columns=3, n=14):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(columns, n))
    return x, 1.0 * (x[0] + x[1] > 0.3), rng.uniform(0.4, 2.5, n)


def test_whitened_terms_are_those_of_gram_and_schmidt(interpret):
    interpret(logistic)
    x, _, weight = separated(0, 11)
    x[5] = x[0] - x[3]
    factor, others = (x * weight) @ x.T, np.arange(11) != 5
    logistic.factorise(factor)
    basis, triangle = np.linalg.qr((x[others] * weight**0.5).T)
    expected = np.insert(basis * np.sign(np.diag(triangle)), 5, 0, axis=1)
    assert_allclose(logistic.whiten(x, factor) * weight**0.5, expected.T, atol=1e-10)


def test_a_corrected_step_is_that_of_the_dense_bfgs_update(interpret):
    interpret(logistic)
    rng = np.random.default_rng(0)
    guide, true = (np.cov(rng.normal(size=(4, 9))) for _ in range(2))
    (step, *steps), curvature = rng.normal(size=(4, 4)), guide
    for each in steps:
        fall, expected = true @ each, curvature @ each
        curvature = curvature + np.outer(fall, fall) / (fall @ each)
        curvature -= np.outer(expected, expected) / (expected @ each)
    found = step.copy()
    logistic._corrected_solve(np.linalg.cholesky(guide), found, np.array(steps), steps @ true)
    assert_allclose(curvature @ found, step)


def firths_score(b, x, y, weight):
    design = np.vstack([np.ones(y.size), x])

    def penalised(b):
        information = (design * weight * expit(b @ design) * expit(-b @ design)) @ design.T
        volume = np.linalg.slogdet(information)[1]
        return weight @ log_expit((2 * y - 1) * (b @ design)) + volume / 2

    return approx_fprime(b, penalised, 1e-5, centered=True)


def test_firths_fit_tops_the_penalised_likelihood_and_sooner_with_corrections(interpret):
    calls, steps = interpret(logistic), []
    for most_corrected in (500, 0):
        interpret(logistic, MOST_CORRECTED=most_corrected)
        for x, y, weight in map(separated, range(3)):
            found, is_separated = logistic.fit_coefficients(x, y, weight, np.zeros(y.size))
            assert is_separated
            assert_allclose(firths_score(found, x, y, weight), 0, atol=3e-6)
        steps.append(calls.pop("_leverages"))
    assert steps[0] < 0.8 * steps[1]


@pytest.mark.parametrize("seed", [2, 7])
def test_corrections_rest_on_the_latest_short_steps_and_their_falls(interpret, monkeypatch, seed):
    interpret(logistic, REMEMBERED=3)
    (x, y, weight), found, places, counts = separated(seed), np.zeros(4), [], []
    design, solve = np.vstack([np.ones(y.size), x]), logistic._corrected_solve

    def watched(factor, step, steps, falls):
        places.append(found.copy())
        latest = places[-1 - len(steps) :]
        assert_allclose(steps, np.diff(latest, axis=0), atol=1e-12)
        scores = [firths_score(b, x, y, weight) for b in latest]
        assert_allclose(falls, -np.diff(scores, axis=0), atol=1e-8)
        counts.append(len(steps))
        solve(factor, step, steps, falls)

    monkeypatch.setattr(logistic, "_corrected_solve", watched)
    assert logistic.newton(design, y, weight, np.zeros(y.size), found, 0.0, True, 1e-6)
    first = 1 + np.argmax(np.abs(np.diff(places, axis=0) @ design).max(axis=1) < 0.5)
    assert counts == [0] * first + [1 + k % 3 for k in range(len(counts) - first)]


def test_a_step_that_suits_everyone_with_any_weight_shows_separation(interpret):
    calls, design = interpret(logistic), np.array([[1.0, 1, 1, 1, 1], [-1.2, -1, 1, 1.1, 2]])
    y, weight = np.array([0.0, 0, 1, 1, 0]), np.array([0.4, 0.7, 0.3, 0.6, 0])
    assert not logistic.newton(design, y, weight, np.zeros(5), np.zeros(2), 0.0, False, 1e-4)
    assert calls["factorise"] == 1


def test_a_weak_ridge_goes_on_where_plain_regression_would_stop(interpret):
    interpret(logistic, SEPARATED_AFTER=3)
    (x, y, weight), found = separated(0), np.zeros(4)
    design = np.vstack([np.ones(y.size), x])
    assert logistic.newton(design, y, weight, np.zeros(y.size), found, 0.01, False, 1e-6)
    assert_allclose(
        design @ (weight * (y - expit(found @ design))), [0, *found[1:] / 100], atol=1e-9
    )


@pytest.mark.parametrize("unit", [1e-3, 1e3])
@pytest.mark.parametrize(("unexplained", "tries"), [(0.9e-4, [0, 0]), (1.1e-4, [0, 1])])
def test_only_near_copies_get_a_second_plain_fit_before_firths(
    interpret, monkeypatch, unit, unexplained, tries
):
    interpret(logistic)
    newton, tried, y = logistic.newton, [], np.array([0.0, 1, 0, 1, 1, 0, 1, 1])

    def stalling_once(*arguments):
        tried.append(arguments[6])
        return len(tried) > 1 and newton(*arguments)

    monkeypatch.setattr(logistic, "newton", stalling_once)
    first, second = np.tile([1.0, 1, -1, -1], 2), np.repeat([1.0, -1], 4)
    x = unit * np.array([first, first * (1 - unexplained) ** 0.5 + second * unexplained**0.5])
    found, is_separated = logistic.fit_coefficients(x, y, np.ones(8), np.zeros(8))
    assert tried == tries and is_separated == tries[1]
    if not is_separated:
        plain = sm.Logit(y, sm.add_constant(np.column_stack([first, second]))).fit(disp=0)
        assert_allclose(expit(found[0] + found[1:] @ x), plain.predict(), rtol=1e-6)
