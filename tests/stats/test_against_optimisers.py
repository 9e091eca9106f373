"""Our solvers on inputs that are hard for them, against scipy's or the conditions of an optimum."""

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit
from scipy.stats import multivariate_normal
from sklearn.svm import SVC

from prodroma.learners import discriminant, svm_kernel, svm_linear
from prodroma.learners.base import Sample
from prodroma.learners.catalogue import LEARNERS
from prodroma.stats import elastic_net, logistic, mixed_kernel, mixture, mmrm
from prodroma.stats.calibration import calibration_intercept, fit_recalibration
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.mixed import MixedData, fit_mixed
from prodroma.stats.ridge import LOGISTIC
from prodroma.validation.selection import forward_order

from support import arrays


def awkward(seed):
    """Outliers, rare flags, near-copies or skew; often separated; with uneven weights."""
    rng = np.random.default_rng(seed)
    n, p = rng.choice([12, 40, 200]), rng.choice([1, 4, 15])
    x = rng.normal(size=(p, n))
    x = [
        rng.standard_cauchy((p, n)),
        (x > 1.5) * 1.0,
        x * 10 ** rng.uniform(-6, -2) + rng.normal(size=n),
        np.exp(2 * x),
    ][seed % 4]
    x = (x - x.mean(axis=1, keepdims=True)) / np.maximum(x.std(axis=1, keepdims=True), 1e-9)
    y = (rng.logistic(size=n) < rng.choice([1, 5, 100]) * x[0] - rng.choice([0, 3])) * 1.0
    y[:2] = 0, 1
    weight = np.exp(rng.normal(size=n) * rng.choice([0, 2]))
    return x, y, weight / weight.mean()


@pytest.mark.parametrize("centre", [-12, -5, -3, 0, 4, 9])
@pytest.mark.parametrize("spread", [0.05, 1, 4])
def test_the_calibration_intercept_is_found_however_far_off_the_risks_are(centre, spread):
    rng = np.random.default_rng(1)
    score = np.clip(centre + spread * rng.normal(size=300), -13, 13)
    for share in (0.03, 0.45, 0.9):
        y = (rng.random(300) < share) * 1.0
        root = brentq(lambda shift, y=y: (y - expit(score + shift)).sum(), -40, 40)
        risk = expit(score + root)
        found = calibration_intercept(y, expit(score), np.ones(300))
        assert found == pytest.approx((root, 1 / (risk @ (1 - risk))), rel=1e-5, abs=1e-6)


def test_a_flattened_recalibration_predicts_the_share_of_positives():
    score, y = np.linspace(0.001, 0.02, 100), (np.arange(100) < 70) * 1.0
    assert fit_recalibration(y, score, np.ones(100)).apply(score).mean() == pytest.approx(0.7)


def test_logistic_regression_ends_at_a_root_of_its_score_or_of_firths():
    separated = 0
    for seed in range(120):
        x, y, weight = awkward(seed)
        fit = logistic.fit_logistic(x, y, weight)
        design = np.vstack([np.ones(y.size), x])
        risk = expit(fit.coefficients @ design)
        residual = weight * (y - risk)
        if fit.separated:
            used = design[fit.coefficients != 0]
            basis = np.linalg.qr((used * np.sqrt(weight * risk * (1 - risk))).T)[0]
            residual += (basis**2).sum(axis=1) * (0.5 - risk)
            separated += 1
        assert np.abs(design @ residual).max() < 1e-3, seed
    assert 20 < separated < 100


def test_firths_fit_converges_where_its_steps_shrink_slowly():
    rng = np.random.default_rng(0)
    for _ in range(1500):
        x = rng.normal(size=(17, 54))
        y = (rng.logistic(size=54) < 2 * x[:4].sum(axis=0)) * 1.0
        assert np.isfinite(logistic.fit_coefficients(x, y, np.ones(54), np.zeros(54))[0]).all()


@pytest.mark.parametrize("seed", range(6))
def test_forward_order_adds_the_predictor_of_least_aic(seed):
    rng = np.random.default_rng(seed)
    x, predictor_of = rng.normal(size=(7, 150)), np.array([4, 2, 2, 0, 7, 7, 5])
    x[3] = np.exp(x[3])
    y = (rng.logistic(size=150) < rng.normal(size=7) @ x / 2) * 1.0
    sample, entered = Sample(x, y, np.ones(150)), []
    for predictor, aic in zip(*forward_order(sample, predictor_of), strict=True):
        aics = {
            other: logistic.fit_logistic(x[np.isin(predictor_of, [*entered, other])], y).aic
            for other in set(predictor_of) - set(entered)
        }
        assert aics[predictor] == min(aics.values()) == pytest.approx(aic, abs=0.01)
        entered.append(predictor)
    assert forward_order(sample, predictor_of, is_rough=True)[0].tolist() == entered


def test_forward_order_goes_on_past_separation():
    x = np.random.default_rng(0).normal(size=(6, 40))
    x[3] += np.sign(x[3])
    order, aics = forward_order(Sample(x, (x[3] > 0) * 1.0, np.ones(40)), np.arange(6))
    assert order[0] == 3 and sorted(order) == list(range(6))
    assert aics == pytest.approx(2 * np.arange(2, 8), abs=0.1)


def test_near_copies_of_a_predictor_are_not_taken_for_separation():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=400) + 1e-5 * rng.normal(size=(8, 400))
        assert not logistic.fit_logistic(x, (rng.logistic(size=400) < x[0]) * 1.0).separated


@pytest.mark.parametrize("alpha", [0.0, 0.5, 1.0])
def test_a_small_penalty_from_a_cold_start_meets_the_optimality_conditions(alpha):
    for seed in range(60):
        x, y, weight = awkward(seed)
        b = elastic_net.elastic_net_path(x, y, weight, LOGISTIC, alpha, np.array([1e-3]), 1e-10)[0]
        residual = weight * (y - expit(b[0] + b[1:] @ x)) / y.size
        pull = x @ residual - 1e-3 * (1 - alpha) * b[1:]
        excess = np.where(b[1:], pull - 1e-3 * alpha * np.sign(b[1:]), 0)
        assert np.abs([residual.sum(), *excess]).max() < 2e-5, seed
        assert np.abs(pull).max() < 1e-3 * alpha + 2e-5, seed


def test_a_hard_margin_on_overlapping_classes_matches_libsvm():
    x, y = arrays(60, 2, strength=0.3)
    setting = {"degree": 3, "scale": 1.0, "C": 300.0}
    ours = LEARNERS["svmPoly"]().fit(Sample(x.T.copy(), y, np.ones(60)), setting, 0)
    theirs = SVC(C=300, kernel="poly", gamma=1, coef0=1, tol=1e-5).fit(x, y)
    near = np.abs(theirs.decision_function(x)) < 3
    assert logit(ours.predict(x.T.copy())[near]) == pytest.approx(
        theirs.decision_function(x)[near], abs=0.05
    )


def visits(intercept_sd, slope_sd, n=60):
    rng = np.random.default_rng(0)
    time = np.arange(4.0)
    own = rng.normal(size=(n, 2)) * [intercept_sd, slope_sd]
    y = own[:, :1] + own[:, 1:] * time + rng.normal(size=(n, 4))
    every = np.tile(time, n)
    return y, (np.repeat(np.arange(n), 4), every, np.array([every**0, every]), y.ravel())


@pytest.mark.parametrize(("intercept_sd", "slope_sd"), [(1, 0.5), (40, 2), (300, 50), (3, 50)])
def test_the_mixed_model_of_a_precise_measure_reaches_the_maximum(intercept_sd, slope_sd):
    y, long = visits(intercept_sd, slope_sd)
    z = np.column_stack([np.ones(4), np.arange(4)])
    # In a balanced design the fixed effects are those of least squares.
    mean = z @ np.linalg.lstsq(z, y.mean(axis=0))[0]

    def deviance(p):
        root = z @ [[p[0] * intercept_sd, 0], [p[1] * slope_sd, p[2] * slope_sd]]
        return -multivariate_normal(mean, root @ root.T + p[3] ** 2 * np.eye(4)).logpdf(y).sum()

    best = minimize(deviance, [1, 0, 1, 1])
    fit = fit_mixed(*long, reml=False)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-3)
    assert fit.between[0, 0] == pytest.approx((best.x[0] * intercept_sd) ** 2, rel=0.01)


def repeated_measures(n_trials, n):
    rng = np.random.default_rng(n)
    y = rng.normal(size=(n_trials, n, 4)) + 2 * rng.normal(size=(n_trials, n, 1))
    y[rng.random((n_trials, n, 1)) > np.array([1, 0.9, 0.8, 0.6])] = np.nan
    terms = np.broadcast_arrays(1.0, rng.normal(size=(n_trials, n)), np.arange(n) % 2)
    return y, np.stack(terms, axis=2), np.eye(12).reshape(12, 3, 4)


def test_trials_too_small_for_an_mmrm_fail_alone():
    y, covariates, terms = repeated_measures(40, 12)
    together = mmrm.fit_mmrm(y, covariates, terms, 1e-4).coefficients
    fitted = ~np.isnan(together[:, 0])
    assert 5 < fitted.sum() < 35
    alone = mmrm.fit_mmrm(y[fitted], covariates[fitted], terms, 1e-4).coefficients
    assert together[fitted] == pytest.approx(alone, abs=0.01)


def plain(kernel):
    """As Python, which reads its module's limits afresh."""
    return kernel.__wrapped__


def test_a_solver_that_runs_out_of_steps_gives_no_answer(monkeypatch):
    x, y = arrays(40, 3)
    x, ones = x.T.copy(), np.ones(40)
    for module in (logistic, elastic_net, svm_kernel, svm_linear, mixture, mmrm):
        monkeypatch.setattr(module, "MOST_STEPS", 1)
    monkeypatch.setattr(discriminant, "MOST_SWEEPS", 1)
    monkeypatch.setattr(logistic, "SEPARATED_AFTER", 1)
    monkeypatch.setattr(logistic, "newton", plain(logistic.newton))
    monkeypatch.setattr(mixture, "_expect_maximise", plain(mixture._expect_maximise))
    for kernel, *arguments in [
        (logistic.fit_coefficients, x, y, ones, 0 * ones),
        (elastic_net.elastic_net_path, x, y, ones, LOGISTIC, 1.0, np.array([0.01]), 1e-9),
        (svm_linear.hinge_coefficients, x, y, ones),
        (svm_kernel._solve, x, y, ones, 0, 0.3, np.ones(1)),
        (discriminant.nearest_factor_model, np.corrcoef(x), np.full((3, 1), 0.9)),
    ]:
        with pytest.raises(ConvergenceError, match="did not converge"):
            plain(kernel)(*arguments)
    assert mixture.fit_mixture(x[0] + 5 * y) is None
    assert np.isnan(mmrm.fit_mmrm(*repeated_measures(3, 80)).coefficients).all()


def test_a_mixed_model_that_runs_out_of_steps_has_no_deviance(monkeypatch):
    sums = MixedData(*visits(40, 2)[1], np.arange(60)).sums
    arguments = (sums, np.ones(60), np.array([1, 0, 0.5]), 0.0, True, 1e-9)
    monkeypatch.setattr(mixed_kernel, "MOST_STEPS", 2)
    assert plain(mixed_kernel.maximise)(*arguments)[0] == np.inf
    monkeypatch.undo()
    assert np.isfinite(plain(mixed_kernel.maximise)(*arguments)[0])
