"""Mixed models and MMRM, against dense generalised least squares and closed forms."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from prodroma.stats import mixed_kernel, mixed_patterns, mmrm
from prodroma.stats.mixed import MixedData, fit_mixed
from prodroma.stats.mixed_patterns import fit_slopes
from prodroma.stats.mmrm import PatternSums, fit_mmrm, fit_patterns

N, VISITS = 14, np.array([0.5, 1.2, 3.0, 4.5])
ARM = np.arange(N) % 2
COVARIATES = np.column_stack([np.ones(N), ARM])
EVERY_MEAN = np.eye(8).reshape(8, 2, 4)


def scores(seed, intercept_sd=2.0, slope_sd=0.8, leaving=True):
    rng = np.random.default_rng(seed)
    level, slope = rng.normal(size=(2, N, 1))
    y = 9 + intercept_sd * (level + VISITS / 9) + (slope_sd * slope - ARM[:, None]) * VISITS
    y += rng.normal(size=y.shape)
    if leaving:
        y[:3, 3] = y[2:4, 2] = np.nan
    return y


def long(y, visits=VISITS):
    """Person, time, the terms of each arm's line, and the score."""
    person, visit = np.nonzero(~np.isnan(y))
    time = visits[visit]
    return (
        person,
        time,
        np.array([time**0, time, ARM[person], ARM[person] * time]),
        y[person, visit],
    )


def deviance(y, theta, reml=False):
    """With the coefficients and the residual variance at their best."""
    person, time, x, y = long(y)
    z = np.column_stack([time**0, time / time.std()]) @ [[theta[0], 0], theta[1:]]
    shape = np.equal.outer(person, person) * (z @ z.T) + np.eye(y.size)
    white_x, white_y = (np.linalg.solve(np.linalg.cholesky(shape), each) for each in (x.T, y))
    (squares,), freedom = np.linalg.lstsq(white_x, white_y)[1], y.size - 4 * reml
    volume = np.linalg.slogdet(shape)[1] + reml * np.linalg.slogdet(white_x.T @ white_x)[1]
    return volume + freedom * (1 + np.log(2 * np.pi * squares / freedom))


def climb(y, theta, reml=False, settled=1e-9):
    sums = MixedData(*long(y), np.arange(N)).sums
    return mixed_kernel.maximise(sums, np.ones(N), theta, 0.0, reml, settled)[0]


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("sds", [(2, 0.8), (30, 9)])
def test_a_step_near_the_top_of_a_mixed_model_is_newtons(interpret, reml, sds):
    y, top = scores(0, *sds), np.array([1, 0, 0.5])
    climb(y, top, reml)
    start = top * [1.1, 0.8, 0.9] * (-1 if reml else 1)
    found, calls = start.copy(), interpret(mixed_kernel)
    assert_allclose(climb(y, found, reml, np.inf), deviance(y, found, reml))
    pull = approx_fprime(start, lambda theta: deviance(y, theta, reml), 1e-5, centered=True)
    curvature = approx_hess(start, lambda theta: deviance(y, theta, reml))
    assert_allclose(start - found, np.linalg.solve(curvature, pull), rtol=3e-3)
    assert calls["_deviance"] == 11


@pytest.mark.parametrize(
    ("sds", "start"),
    [
        ((2, 0.8), [1, 0, 0.5]),
        ((2, 0.8), [1e-3, 0, 1e-3]),
        ((300, 40), [1, 0, 0.5]),
        ((0, 0), [9, 3, 9]),
    ],
)
def test_a_mixed_model_soon_leaves_a_saddle_or_a_far_start(interpret, sds, start):
    y, theta, calls = scores(1, *sds), np.array(start, float), interpret(mixed_kernel)
    least = climb(y, theta)
    assert_allclose(least, deviance(y, theta))
    for step in np.vstack([np.eye(3), -np.eye(3)]) * (0.01 + np.abs(theta) / 100):
        assert deviance(y, theta + step) > least
    assert calls["_deviance"] < 250


def test_units_of_people_and_their_weights_are_people_repeated(interpret):
    y, unit_of = scores(2), np.minimum([0, 0, *range(1, N - 1)], 3)
    weight = np.array([3.0, 0, 1, 2])
    person, time, x, value = long(y)
    copies = [
        (person[rows] + N * copy, time[rows], x[:, rows], value[rows])
        for copy in range(3)
        if (rows := weight[unit_of[person]] > copy).any()
    ]
    expected = fit_mixed(*(np.hstack(parts).copy() for parts in zip(*copies, strict=True)))
    found = MixedData(person, time, x, value, unit_of).fit(weight)
    for ours, theirs in zip(astuple(found), astuple(expected), strict=True):
        assert_allclose(ours, theirs, rtol=1e-4)
    interpret(mixed_kernel)
    sums = mixed_kernel.accumulate(person, time, x[:2], np.append(unit_of, 4), 5)
    assert (sums.crossed.shape, sums.blocks.shape) == ((3, 5), (3, 3, 5))
    assert sums.people.tolist() == [2, 1, 1, 10, 0]
    assert_allclose(sums.times[:, 3], [4, 9.2, VISITS @ VISITS])


def test_a_mixed_model_needs_five_people_seen_twice_and_terms_that_differ():
    for followed, is_fitted in ((4, False), (5, True)):
        y = scores(3, leaving=False)
        y[followed:, 1:] = y[:2, 2:] = np.nan
        assert (fit_mixed(*long(y)) is not None) == is_fitted
    person, time, x, value = long(scores(3))
    assert fit_mixed(person, time, x[[0, 1, 1]].copy(), value) is None
    assert fit_mixed(person, 0 * time, x, value) is None
    nobody = (person[:0], time[:0], x[:, :0], value[:0])
    assert fit_mixed(*nobody) is MixedData(*nobody, np.arange(N)).fit() is None


def test_a_stored_mixed_model_has_its_shapes_and_forecasts_anyone():
    seen = long(scores(3))
    fit = fit_mixed(*seen)
    assert fit.fits(4) and replace(fit, within=0.01).fits(4) and not fit.fits(3)
    assert not replace(fit, within=0.0).fits(4)
    new = (np.array([0]), np.array([6.0]), np.array([[1.0], [6], [0], [0]]))
    own = tuple(part[..., seen[0] == 0] for part in seen)
    assert_allclose(fit.forecast(seen, *new), fit.forecast(own, *new))
    last = tuple(part[..., seen[0] == N - 1] for part in seen)
    nobody = tuple(part[..., :0] for part in seen)
    assert_allclose(fit.forecast(last, *new), fit.forecast(nobody, *new))


@pytest.mark.parametrize("reml", [False, True])
def test_slopes_from_sums_by_pattern_are_each_trials_mixed_model(reml):
    y = np.array([scores(0), scores(4, 0, 0), np.full((N, 4), 3.0), scores(5, 9, 4)])
    found = fit_slopes(PatternSums.of(y, np.array([COVARIATES] * 4)), VISITS, reml)
    assert np.isnan([found.estimate[2], found.error[2], found.within[2]]).all()
    for trial in (0, 1, 3):
        fit = fit_mixed(*long(y[trial], VISITS - 0.5), reml)
        expected = (fit.coefficients[3], fit.covariance[3, 3] ** 0.5, fit.between, fit.within)
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours[trial], theirs, rtol=1e-3, atol=1e-5)


def test_later_trials_start_from_the_first_but_off_zero(monkeypatch):
    starts, ends = [], []

    def watched(sums, weight, theta, *options):
        starts.append(theta.copy())
        found = mixed_kernel.maximise(sums, weight, theta, *options)
        ends.append(theta.copy())
        return found

    monkeypatch.setattr(mixed_patterns, "maximise", watched)
    y = np.array([scores(4, 0, 0), scores(0), scores(1)])
    fit_slopes(PatternSums.of(y, np.array([COVARIATES] * 3)), VISITS)
    assert_allclose(starts[1], starts[2])
    assert_allclose(starts[1] ** 2 - ends[0] ** 2, [0.01, 0, 0.01], atol=1e-12)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
@pytest.mark.parametrize("reml", [False, True])
def test_with_no_gaps_mmrm_is_the_arms_means_and_pooled_covariance_in_any_unit(unit, reml):
    y = unit * scores(0, leaving=False)
    means = np.array([y[arm == ARM].mean(axis=0) for arm in (0, 1)])
    sigma = np.cov((y - means[ARM]).T, ddof=2 * reml)
    fit = fit_patterns(PatternSums.of(y[None], COVARIATES[None]), EVERY_MEAN, reml=reml)
    assert_allclose(fit.sigma[0], sigma, rtol=1e-4)
    assert_allclose(fit.coefficients[0], [*means[0], *means[1] - means[0]], rtol=1e-4)
    if reml:
        assert_allclose(fit.freedom, N - 2, rtol=2e-3)
    else:
        expected = multivariate_normal(cov=sigma).logpdf(y - means[ARM]).sum()
        assert_allclose(fit.log_likelihood, expected, rtol=1e-6)


def test_fishers_scoring_reaches_that_covariance_in_one_step(monkeypatch):
    y = scores(0, leaving=False)
    sums, sigmas = PatternSums.of(y[None], COVARIATES[None]), []
    for steps in (0, 1):
        monkeypatch.setattr(mmrm, "MOST_STEPS", steps)
        fit = fit_patterns(sums, EVERY_MEAN, reml=False)
        assert np.isnan(fit.coefficients).all()
        sigmas.append(fit.sigma[0])
    pooled = np.mean([np.cov(y[arm == ARM].T, ddof=0) for arm in (0, 1)], axis=0)
    assert_allclose(sigmas, [y.var() * np.eye(4), pooled])


def test_a_rough_mmrm_stops_alike_in_any_unit_and_counts_completers_for_its_freedom():
    sums = [PatternSums.of(unit * scores(0)[None], COVARIATES[None]) for unit in (1, 50)]
    exact = fit_patterns(sums[0], EVERY_MEAN).sigma[0]
    small, large = (fit_patterns(each, EVERY_MEAN, 0.01, with_freedom=False) for each in sums)
    assert_allclose(large.sigma, 2500 * small.sigma, rtol=1e-4)
    assert 0 < np.abs(small.sigma - exact).max() < 0.01 * np.diag(exact).mean()
    assert small.freedom.tolist() == [[N - 3 - 2] * 8]


def test_a_trial_with_a_singular_covariance_or_an_empty_arm_does_not_stop_the_others():
    y, covariates = np.array([scores(0)] * 4), np.array([COVARIATES] * 4)
    y[1, :, 1], y[2], covariates[3, :, 1] = y[1, :, 0], 0, 0
    found, alone = (fit_mmrm(y[:count], covariates[:count], EVERY_MEAN) for count in (4, 1))
    assert np.isnan([found.coefficients[1:3], found.freedom[1:3]]).all()
    assert found.covariance[3, -1, -1] > 1e9
    assert_allclose(found.coefficients[0], alone.coefficients[0], rtol=1e-6)


def test_a_step_to_an_impossible_covariance_is_halved(monkeypatch):
    """Only the extreme stay, so the last visit's products overstate its covariances."""
    y = scores(0, 9, 0.1)
    y[np.argsort(np.abs(y[:, 0] - 9))[:7], 3] = np.nan
    sums = PatternSums.of(np.array([y, scores(0, leaving=False)]), np.array([COVARIATES] * 2))
    monkeypatch.setattr(mmrm, "MOST_STEPS", 1)
    start = np.array([40 * np.eye(4)] * 2)
    trials = mmrm._Trials(sums, EVERY_MEAN, True)
    whole = trials.scoring_step(*trials.evaluate(start)[2:4])
    parts = [
        next(
            part
            for part in 0.5 ** np.arange(9)
            if np.linalg.eigvalsh(start[0] + part * step)[0] > 0
        )
        for step in whole
    ]
    assert parts[0] < parts[1] == 1
    found = fit_patterns(sums, EVERY_MEAN, start=start).sigma
    assert_allclose(found - start, np.reshape(parts, (2, 1, 1)) * whole)
