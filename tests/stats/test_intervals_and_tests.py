"""Intervals, p-values and Rubin's rules, against scipy, statsmodels and their definitions."""

from dataclasses import astuple

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from prodroma.stats import calibration, confusion, roc
from prodroma.stats.estimate import (
    Estimate,
    katz_ratio,
    risk_interval,
    share_interval,
    two_sided_p,
)
from prodroma.stats.pooling import Pooled, Regressed, likelihood_ratio_p

Z = stats.norm.ppf(0.975)
RNG = np.random.default_rng(0)
POSITIVE, WEIGHT = RNG.random(30) < 0.4, RNG.uniform(0.3, 3, 30)
SCORE, GROUP = (2 * POSITIVE + RNG.normal(0, 2, 30)).round(), np.arange(30) % 3


def test_a_normal_interval_keeps_within_its_bounds():
    low, high = stats.norm.interval(0.95, 0.4, 0.3)
    assert_allclose(astuple(Estimate.normal(0.4, 0.09)), [0.4, low, high])
    assert astuple(Estimate.normal(0.4, 0.09, 0.1, 0.7)) == (0.4, 0.1, 0.7)
    assert astuple(Estimate.normal(0.4, -1e-18)) == (0.4, 0.4, 0.4)
    assert Estimate.of(np.nan, 1, 2) == Estimate(None)
    assert Estimate.of(3, 1, np.inf) == Estimate(3, 1)


def test_an_interval_from_draws_is_their_middle_and_holds_the_estimate():
    low, high = np.percentile(WEIGHT, [2.5, 97.5])
    draws = np.append(WEIGHT, [np.nan, np.inf])
    assert_allclose(astuple(Estimate.from_draws(1.5, draws)), [1.5, low, high])
    assert_allclose(astuple(Estimate.from_draws(7, draws)), [7, low, 7])
    assert_allclose(astuple(Estimate.from_draws(-7, draws)), [-7, -7, high])
    assert Estimate.from_draws(3, draws[-2:]) == Estimate(3)


def test_an_interval_spans_another_only_if_both_have_limits():
    own = Estimate(3, 2, 5)
    assert own.reaching(Estimate(4, 1, 4.5)) == Estimate(3, 1, 5)
    assert own.reaching(Estimate(4, 3, 7)) == Estimate(3, 2, 7)
    assert own.reaching(Estimate(4, None, 7)) == own


def test_the_normal_test():
    assert_allclose(two_sided_p(-0.7, 0.09), stats.chi2.sf(0.49 / 0.09, 1))
    assert two_sided_p(0.7, 0) == two_sided_p(0.7, np.nan) == 1


def test_a_risks_interval_is_normal_on_the_complementary_log_log_scale():
    link = sm.families.links.CLogLog()
    limits = link.inverse(np.array(stats.norm.interval(0.95, link(0.3), 0.07 * link.deriv(0.3))))
    assert_allclose(astuple(risk_interval(0.3, 0.0049)), [0.3, *limits])
    assert_allclose(astuple(risk_interval(0, 0.01)), [0, 0, 0.1 * Z])
    assert_allclose(astuple(risk_interval(1, 0.01)), [1, 1 - 0.1 * Z, 1])
    assert_allclose(astuple(risk_interval(1e-6, 0.01)), [1e-6, 0, 1], atol=1e-12)


@pytest.mark.parametrize("n", [9, 16, 35])
def test_wilsons_interval_up_to_the_edges(n):
    for count in (0, 7, n):
        found = share_interval(count / n, n)
        expected = proportion_confint(count, n, method="wilson")
        assert_allclose([found.low, found.high], expected, atol=1e-12)
        assert 0 <= found.low <= found.estimate <= found.high <= 1


@pytest.mark.parametrize(("least", "added"), [(4, 0), (0, 0.5)])
def test_katzs_ratio_matches_statsmodels(least, added):
    counts = np.array([[least, 61], [13, 17], [48, 6]])
    (sick, well), (all_sick, all_well) = counts[2] + added, (counts + added).sum(axis=0)
    limits = confint_proportions_2indep(sick, all_sick, well, all_well, "log", "ratio")
    assert_allclose(katz_ratio(counts, 2), [sick * all_well / (well * all_sick), *limits])


@pytest.mark.parametrize(("first", "second"), [(1, 0), (0, 5), (13, 4), (3, 3)])
def test_exact_tests_of_few_calls(first, second):
    assert_allclose(
        confusion.mcnemar_p(first, second), stats.binomtest(first, first + second).pvalue
    )
    assert_allclose(confusion.binomial_p(first, 17, 0.2), stats.binom.sf(first - 1, 17, 0.2))


def test_weighted_placements_and_their_variance():
    ahead = np.sign(np.subtract.outer(SCORE, SCORE) * np.where(POSITIVE, 1, -1)[:, None])
    for group in (None, GROUP):
        is_pair = np.not_equal.outer(POSITIVE, POSITIVE)
        if group is not None:
            is_pair &= np.equal.outer(group, group)
        for weight in (None, WEIGHT / 20):
            each = np.ones(30) if weight is None else weight
            placed = np.average((ahead + 1) / 2, axis=1, weights=is_pair * each)
            assert_allclose(roc.placements(POSITIVE, SCORE, group, weight), placed, atol=1e-12)
    fits = [
        sm.WLS(placed[side], np.ones(side.sum()), WEIGHT[side]).fit(cov_type="HC1")
        for side in (POSITIVE, ~POSITIVE)
    ]
    variance = roc.delong_variance(POSITIVE, placed, WEIGHT)
    assert_allclose(variance, sum(fit.bse[0] ** 2 for fit in fits))


def test_an_auc_of_very_few_people():
    positive, score = np.array([True, False, False]), np.array([3.0, 1, 4])
    assert roc.placements(positive, score, np.array([0, 0, 1])).tolist() == [1, 1, 0.5]
    # One person has the greatest variance that a share can have.
    assert roc.delong_variance(positive, np.array([0.5, 1, 0])) == 0.25 + stats.sem([1, 0]) ** 2
    assert astuple(roc.delong(positive, score)) == (0.5, 0, 1)
    assert roc.delong_variance(positive, np.array([0.5, 1, 0.5])) == 0.25 + 0.25**2
    assert astuple(roc.delong(~positive, score)) == (0.5, 0, 1)


def test_the_variance_from_counts_is_hanley_and_mcneils_with_the_mean_count():
    area, q1, q2 = 0.8, 0.8 / 1.2, 2 * 0.64 / 1.8
    expected = (area * 0.2 + 39 * (q1 - area**2) + 39 * (q2 - area**2)) / (30 * 50)
    assert_allclose(roc.expected_variance(area, 30, 50), expected)
    limits = stats.norm.interval(0.95, np.log(4), 0.05 * sm.families.links.Logit().deriv(area))
    assert_allclose(astuple(roc.logit_interval(area, 0.0025)), [area, *expit(limits)])


def test_calibration_lines_match_statsmodels():
    risk, y = expit(SCORE / 2 - 0.3), 1.0 * POSITIVE
    options = {"family": sm.families.Binomial(), "var_weights": WEIGHT}
    line = sm.GLM(y, sm.add_constant(logit(risk)), **options).fit()
    found = calibration.calibration_slope(y, risk, WEIGHT)
    assert_allclose(found, [line.params[1], line.bse[1] ** 2], rtol=1e-4)
    assert_allclose(astuple(calibration.fit_recalibration(y, risk, WEIGHT)), line.params, rtol=1e-6)
    # A slope is given until its standard error passes 10.
    for error, is_given in ((9, True), (11, False)):
        flat = expit(logit(risk) * line.bse[1] / error)
        assert np.isfinite(calibration.calibration_slope(y, flat, WEIGHT)).all() == is_given
    assert np.isnan(calibration.calibration_slope(y, np.full(30, 0.3), WEIGHT)).all()
    assert_allclose(calibration.log_odds(np.array([0, 1.0])), np.log([1 / 999_999, 999_999]))


def test_an_observed_rates_band_is_stretched_to_the_prediction():
    rate = calibration.ObservedRate(np.array([0.0, 0.5]), np.zeros((2, 2)))
    assert_allclose(rate.interval(np.array([0.1, 0.9])), [[0.1, 0.75], [0.25, 0.9]])
    for coefficients, covariance in ((np.ones(3), np.eye(2)), (np.ones(2), np.eye(3))):
        with pytest.raises(ValueError, match="two coefficients"):
            calibration.ObservedRate(coefficients, covariance)


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("complete", [np.inf, 23])
def test_rubins_rules_with_barnard_and_rubins_freedom(count, complete):
    rng, contrast = np.random.default_rng(0), np.array([1.5, -0.7])
    each = rng.normal([0.2, 0.9], 0.2, (count, 2))
    covariances = stats.wishart(9, np.eye(2) / 200).rvs(count, rng)
    fits = [Regressed(*fit, freedom=complete) for fit in zip(each, covariances, strict=True)]
    values, within = each @ contrast, np.mean(contrast @ covariances @ contrast)
    rise = (np.var(values, ddof=1) + stats.sem(values) ** 2) / within
    freedom = (count - 1) * (1 + 1 / rise) ** 2
    if complete == 23:
        freedom = 1 / (1 / freedom + (1 + rise) * 26 / (23 * 24))
    student = stats.t(freedom, values.mean(), np.sqrt(within * (1 + rise)))
    found, p = Pooled.of(fits).estimate(contrast, 0.1)
    assert_allclose(astuple(found), student.ppf([0.5, 0.05, 0.95]))
    assert_allclose(p, 2 * student.sf(0))


def test_one_fit_pools_to_itself_and_one_without_errors_leaves_no_interval():
    fit = sm.OLS(SCORE, sm.add_constant(WEIGHT)).fit()
    own, slope = Regressed(fit.params, fit.cov_params(), freedom=fit.df_resid), np.array([0, 1.0])
    found, p = Pooled.of([own]).estimate(slope)
    assert_allclose([*astuple(found), p], [fit.params[1], *fit.conf_int()[1], fit.pvalues[1]])
    for fits in ([own, Regressed(fit.params)], [Regressed(fit.params, np.zeros((2, 2)))]):
        assert Pooled.of(fits).estimate(slope) == (Estimate(fit.params[1]), None)


@pytest.mark.parametrize("each", [[9.1, 12.4], [9.1, 12.4, 7.7, 10.2, 13.5]])
def test_the_pooled_likelihood_ratio_is_chan_and_mengs(each):
    m, k = len(each), 3
    rise = sum(value - 9.7 for value in each) * (m + 1) / (m * k * (m - 1))
    d4 = 9.7 / (k * (1 + rise))
    p = stats.f.sf(d4, k, k * (m - 1) * ((1 + rise) / rise) ** 2)
    assert_allclose(likelihood_ratio_p(np.array(each), 9.7, k), [k * d4, p])
    for tables in (each[:1], [6, 7]):
        assert_allclose(likelihood_ratio_p(np.array(tables), 7, k), [7, stats.chi2.sf(7, k)])
    assert likelihood_ratio_p(np.zeros(m), -1e-12, k) == (0, 1)


@pytest.mark.parametrize("far", [2**16, -(2**16)])
def test_groups_are_told_apart_whatever_their_numbers(far):
    assert_allclose(roc.wins(POSITIVE, SCORE, far * GROUP), roc.wins(POSITIVE, SCORE, GROUP))
