"""Mixtures, random effects and held-out bands at their edges, against their definitions."""

from dataclasses import astuple

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit

from prodroma.stats import mixture, posterior, zones
from prodroma.stats.conformal import fit_conformal
from prodroma.stats.group_tests import category_p, number_p
from prodroma.stats.meta_analysis import posterior_prediction, random_effects
from prodroma.stats.mixture import Mixture, fit_mixture
from prodroma.stats.observed import GroupRates, group_rates


@pytest.mark.parametrize("equal_variance", [False, True])
def test_em_steps_match_the_moments_of_truncated_normals(interpret, equal_variance):
    interpret(mixture)
    values, side = np.array([-1.6, -1.1, -0.4, 0.3, 0.9, 1.4]), np.array([-1.0, 0, 0, 0, 0, 1])
    counts, found = np.array([3.0, 1, 4, 2, 5, 3]), np.array([[0.3, 0.7], [-0.9, 0.8], [0.7, 0.6]])
    weights, means, sds = found.copy()
    total = mixture._expect_maximise(values, side, counts, found, equal_variance, 1e9)
    for _ in range(2):
        z = (values[:, None] - means) / sds
        joint = weights * np.vstack(
            [stats.norm.cdf(z[0]), stats.norm.pdf(z[1:-1]) / sds, stats.norm.sf(z[-1])]
        )
        people = counts[:, None] * joint / joint.sum(axis=1, keepdims=True)
        place, spread = np.tile(values[:, None], 2), np.zeros((6, 2))
        for row, ends in ((0, (-np.inf, z[0])), (-1, (z[-1], np.inf))):
            place[row], spread[row] = stats.truncnorm.stats(*ends, means, sds)
        weights, means = people.sum(axis=0) / 18, np.average(place, 0, people)
        variances = np.average((place - means) ** 2 + spread, 0, people)
        sds = np.sqrt([weights @ variances] * 2 if equal_variance else variances)
    assert_allclose(found, [weights, means, sds])
    assert_allclose(total, counts @ np.log(joint.sum(axis=1)))


@pytest.mark.parametrize("sizes", [(8, 24, 24), (24, 24, 8)])
def test_the_best_of_several_starts_parts_the_two_large_clusters(sizes):
    centres = np.array([0, 7, 17] if sizes[0] == 8 else [0, 10, 17])
    values = np.concatenate(
        [stats.norm.ppf((np.arange(n) + 0.5) / n, at) for n, at in zip(sizes, centres, strict=True)]
    )
    low, high = np.split(values, [32 if sizes[0] == 8 else 24])
    fit = fit_mixture(values)
    assert_allclose(
        [fit.means, fit.sds], np.transpose([stats.norm.fit(low), stats.norm.fit(high)]), atol=0.05
    )


def test_a_mixture_needs_ten_values_and_components_that_have_not_collapsed():
    values = np.array([0, 0.4, 0.9, 1.2, 1.7, 8, 8.5, 8.9, 9.6, 10])
    assert_allclose(fit_mixture(values).means, [0.84, 9])
    assert fit_mixture(np.repeat(values[1:], 2)) is None
    assert fit_mixture(np.append(values[:5] / 100, values[5:])) is None


@pytest.mark.parametrize("share", [0.05, 0.2, 0.5, 0.8, 0.95])
def test_two_components_cross_where_their_densities_do_if_that_is_between_the_means(share):
    fit = Mixture(np.array([share, 1 - share]), np.array([3.0, 7]), np.full(2, 2.0), 0, 0)
    crossing = 5 + np.log(share / (1 - share))
    assert fit.crossing() == (pytest.approx(crossing) if 3 < crossing < 7 else None)
    assert_allclose(fit.posterior_low(np.array([crossing + 0.7])), expit(-0.7))


def restricted_likelihood(estimates, variances, tau_squared):
    """The density of the differences from the first estimate."""
    contrasts = np.eye(estimates.size)[1:] - np.eye(estimates.size)[0]
    covariance = contrasts @ np.diag(variances + tau_squared) @ contrasts.T
    gaps = contrasts @ estimates
    return -(gaps @ np.linalg.solve(covariance, gaps) + np.linalg.slogdet(covariance)[1]) / 2


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize(
    ("estimates", "variances"),
    [([0, 4], [0.3, 0.5]), ([0, 0.15, 0.3, 2], [0.01, 0.02, 0.01, 900]), ([0, 1, 9], [3, 2, 1])],
)
def test_the_variance_between_sites_tops_the_restricted_likelihood(estimates, variances, unit):
    estimates, variances = np.array(estimates, float), np.array(variances, float)
    best = minimize_scalar(
        lambda log: -restricted_likelihood(estimates, variances, np.exp(log)), bounds=(-9, 5)
    )
    found = random_effects(unit * estimates, unit**2 * variances)
    assert_allclose(found.tau_squared / unit**2, np.exp(best.x), rtol=1e-4)


def test_a_new_site_falls_below_each_limit_with_its_posterior_chance():
    estimates, variances = np.array([0.2, 0.3, 0.1, 0.5, 0.25]), np.array([0.3, 0.5, 0.2, 9, 0.4])
    sds = np.geomspace(1e-4, 300, 300)
    chance = sds * np.exp([restricted_likelihood(estimates, variances, sd**2) for sd in sds])
    weights = 1 / (variances + sds[:, None] ** 2)
    means = np.average(estimates + 0 * weights, 1, weights)
    new_site = stats.norm(means, np.hypot(sds, weights.sum(axis=1) ** -0.5))
    for unit in (1e-3, 1e3):
        limits = np.array(posterior_prediction(unit * estimates, unit**2 * variances)) / unit
        below = np.average(new_site.cdf(limits[:, None]), 1, chance)
        assert_allclose(below, [0.025, 0.975], atol=1e-5)


@pytest.mark.parametrize("shift", [-9, 0, 9])
def test_a_conformal_interval_has_a_floor_and_holds_the_prediction(shift):
    rng = np.random.default_rng(0)
    predicted = np.linspace(0, 1, 379)
    residual = (shift + rng.normal(size=379)) * (1 - predicted) ** 3
    fit = fit_conformal(predicted + residual, predicted[None], np.ones(379))
    assert_allclose(fit.scale(np.array([5.0])), np.abs(residual).mean() / 4)
    # The 95% of 380 places, with a new person among them, leave 9 beyond each limit.
    ordered = np.sort(residual / fit.scale(predicted))
    assert_allclose(fit.quantiles, [min(ordered[9], 0), max(ordered[-10], 0)])


def test_few_people_make_two_groups_whose_figures_are_rounded():
    predicted, y = np.arange(14) / 13, 1.0 * (np.arange(14) > 4)
    found = group_rates(y, predicted[None], np.ones(14), 1)
    assert found.predicted.tolist() == [0.231, 0.769]
    limits = sm.stats.proportion_confint([2, 7], 7, method="wilson")
    assert_allclose(found.rates, np.round([[2 / 7, 1], *limits], 3))
    for means, rates in ((np.ones(0), np.ones((3, 0))), (np.ones(2), np.ones((3, 3)))):
        with pytest.raises(ValueError, match="each group"):
            GroupRates(means, rates)


def test_group_tests_with_a_constant_group_no_difference_or_a_level_of_one():
    same, varied = np.full(4, 3.0), np.array([1.0, 2, 5, 9])
    assert_allclose(number_p([same, varied], "mean"), stats.f_oneway(same, varied).pvalue)
    assert number_p([varied, varied], "rank") == 1
    counts = np.array([[5, 3, 0], [2, 7, 1], [1, 0, 0]])
    assert_allclose(category_p(counts), stats.chi2_contingency(counts).pvalue)


def test_an_empty_zone_or_class_has_no_likelihood_ratio():
    for counts in ([[4, 9], [0, 0], [7, 2]], [[4, 0], [3, 0], [7, 0]]):
        assert zones.ZoneTable(np.array(counts), True).likelihood_ratio(1).estimate is None


def test_a_zone_with_one_class_has_a_ratio_without_a_bound_on_that_side():
    table = zones.ZoneTable(np.array([[0, 9], [3, 4], [7, 0]]), True)
    negative, positive = table.likelihood_ratio(0), table.likelihood_ratio(2)
    assert negative.low == 0 and positive.high is None
    # With nobody in the numerator, MOVER's upper limit solves r p2 = hypot(u1, r (p2 - l2)).
    least, most = stats.binomtest(9, 13).proportion_ci().low, 1 - 0.025**0.1
    assert_allclose(negative.high * 9 / 13, np.hypot(most, negative.high * (9 / 13 - least)))
    everyone = zones.ZoneTable(np.array([[0, 0], [3, 4], [0, 0]]), True).at_prevalence(0.3)
    assert astuple(everyone["intermediate"])[::2] == (1, 1)
    nobody = zones.ZoneTable(np.array([[3, 4], [0, 0], [3, 4]]), True).at_prevalence(0.3)
    assert astuple(nobody["intermediate"])[:2] == (0, 0)


@pytest.mark.parametrize("strength", [-4, 0, 0.7])
def test_the_posterior_settles_in_its_coefficients_and_its_prior(monkeypatch, strength):
    monkeypatch.setattr(posterior, "TYPICAL_SLOPE", 0.6)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 80))
    y = 1.0 * (rng.logistic(size=80) < strength * x.sum(axis=0) - 1)
    mode, covariance = posterior.logistic_posterior(x, np.eye(3), y, np.ones(80))
    model = sm.Logit(y, sm.add_constant(x.T))
    prior = np.linalg.inv(covariance) + model.hessian(mode)
    determined = np.trace((covariance @ -model.hessian(mode))[1:, 1:])
    assert_allclose(prior[1, 1] * (mode[1:] @ mode[1:] + 0.36), determined + 1, rtol=1e-3)
    assert_allclose(model.score(mode), prior @ mode, atol=2e-3)


def test_the_posteriors_first_step_is_newtons_under_a_typical_slope_and_at_most_two(monkeypatch):
    for name, value in (("TYPICAL_SLOPE", 0.6), ("SETTLED", np.inf)):
        monkeypatch.setattr(posterior, name, value)
    x = np.random.default_rng(0).normal(size=(2, 200))
    for y in (x[0] > 0.3, x[0] - x[1] / 3 < -1.1):
        model = sm.Logit(1.0 * y, sm.add_constant(x.T))
        curvature = np.diag([0.01, 1 / 0.36, 1 / 0.36]) - model.hessian(np.zeros(3))
        step = np.linalg.solve(curvature, model.score(np.zeros(3)))
        found, _ = posterior.logistic_posterior(x, np.eye(2), 1.0 * y, np.ones(200))
        assert_allclose(found, step)
        with monkeypatch.context() as shorter:
            shorter.setattr(posterior, "LONGEST_STEP", 0.7)
            found, _ = posterior.logistic_posterior(x, np.eye(2), 1.0 * y, np.ones(200))
        assert_allclose(found, 0.7 * step / np.linalg.norm(step, np.inf))


def test_a_line_that_is_merely_shrunk_is_no_misfit():
    x = np.linspace(-2, 2, 300)[None]
    assert posterior.misfit_variance(x, np.array([0.5, 0.3]), expit(x[0]), np.ones(300)) == 0


def test_a_mixture_is_found_far_from_zero_and_a_collapsed_start_is_passed_over(monkeypatch):
    values = np.array([0, 0.4, 0.9, 1.2, 1.7, 8, 8.5, 8.9, 9.6, 10])
    assert_allclose(fit_mixture(values + 1e9).means - 1e9, [0.84, 9], atol=1e-5)
    heights, climb = [-np.inf, None, -99.0, None], mixture._expect_maximise
    monkeypatch.setattr(mixture, "_expect_maximise", lambda *given: heights.pop(0) or climb(*given))
    assert_allclose(fit_mixture(values).means, [0.84, 9])


def test_em_that_collapses_or_runs_out_of_steps_has_no_likelihood(interpret):
    values, counts = np.array([-1, -1.001, 0.7, 1.3]), np.full(4, 50.0)
    apart = np.array([-1, -0.1, 0.7, 1.3])
    interpret(mixture, MOST_STEPS=3)

    def climb(values, settled):
        state = np.array([[0.5, 0.5], [-1, 1], [0.3, 0.3]])
        return mixture._expect_maximise(values, np.zeros(4), counts, state, False, settled)

    assert climb(values, 1e-9) == climb(apart, -1) == -np.inf
    # The tolerance is for each person.
    assert np.isfinite(climb(apart, 0.2))


def test_with_more_terms_than_people_the_posteriors_covariance_is_still_the_inverse():
    rng = np.random.default_rng(0)
    root, diagonal = rng.normal(size=(7, 3)), rng.uniform(0.3, 3, 7)
    product = posterior._inverse(root, diagonal) @ (root @ root.T + np.diag(diagonal))
    assert_allclose(product, np.eye(7), atol=1e-12)
