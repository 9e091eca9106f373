"""Zones and tests between groups, against scipy and the equations that define them."""

from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import brentq

from prodroma.stats import zones
from prodroma.stats.group_tests import category_p, number_p

COUNTS = np.array([[4, 61], [13, 17], [48, 6]])
EXACT = zones.ZoneTable(COUNTS, is_exact=True)


def share(count, n, method="exact"):
    return count / n, *stats.binomtest(int(count), int(n)).proportion_ci(method=method)


def ratio(zone):
    """MOVER: a limit is the ratio at which the interval of p1 - ratio * p2 touches zero."""
    (p1, l1, u1), (p2, l2, u2) = map(share, COUNTS[zone], COUNTS.sum(axis=0))
    low = brentq(lambda r: p1 - r * p2 - np.hypot(p1 - l1, r * (u2 - p2)), 0, 1e3)
    high = brentq(lambda r: p1 - r * p2 + np.hypot(u1 - p1, r * (p2 - l2)), 0, 1e3)
    return np.array([p1 / p2, low, high])


@pytest.mark.parametrize("count", [0, 1, 7, 19, 20])
def test_an_exact_share_is_clopper_and_pearsons(count):
    assert_allclose(astuple(zones.exact_share(count, 20)), share(count, 20), atol=1e-9)


@pytest.mark.parametrize("method", ["exact", "wilson"])
def test_each_measure_counts_the_right_people(method):
    counted = {
        "ppv": (48, 54),
        "npv": (61, 65),
        "intermediate": (30, 149),
        "sensitivity": (61, 65),
        "specificity": (78, 84),
        "sensitivity_definite": (48, 52),
        "specificity_definite": (61, 67),
        "accuracy_definite": (109, 119),
    }
    for name, found in zones.ZoneTable(COUNTS, method == "exact").measures().items():
        assert_allclose(astuple(found), share(*counted[name], method), err_msg=name)


@pytest.mark.parametrize("zone", range(3))
def test_likelihood_ratios_solve_the_mover_equation(zone):
    assert_allclose(astuple(EXACT.likelihood_ratio(zone)), ratio(zone))


def test_values_at_another_prevalence_follow_bayes_rule():
    found, odds = EXACT.at_prevalence(0.2), 0.25
    assert_allclose(astuple(found["ppv"]), odds * ratio(2) / (1 + odds * ratio(2)))
    assert_allclose(astuple(found["npv"]), 1 / (1 + odds * ratio(0)[[0, 2, 1]]))
    sick, well = 0.2 * np.array(share(13, 65)), 0.8 * np.array(share(17, 84))
    reach = np.hypot(sick - sick[0], well - well[0]) * [0, -1, 1]
    assert_allclose(astuple(found["intermediate"]), sick[0] + well[0] + reach)


@pytest.mark.parametrize(("n", "target", "misses"), [(80, 0.9, 8), (47, 0.8, 9), (130, 0.95, 6)])
def test_a_cutoffs_interval_is_that_of_a_quantile(n, target, misses):
    """The kth lowest case scores k, and there is a control on either side of each."""
    score = np.arange(1, 2 * n + 2) / 2
    positive = score % 1 == 0
    low, high = stats.binom.ppf([0.025, 0.975], n, 1 - target)
    expected = np.array([misses + 0.75, low - 0.25, high + 1.25])
    assert_allclose(astuple(zones.for_sensitivity(positive, score, target).cutoff), expected)
    mirrored = zones.for_specificity(~positive, -score, target).cutoff
    assert_allclose(astuple(mirrored), -expected[[0, 2, 1]])


@pytest.mark.parametrize("shape", [(2, 2), (2, 4), (3, 3), (5, 4)])
def test_chi_squared_matches_scipy_whatever_the_shape(shape):
    counts = np.random.default_rng(0).integers(1, 30, shape)
    expected = stats.chi2_contingency(counts, correction=False).pvalue
    assert_allclose([category_p(counts), category_p(np.pad(counts, 1))], expected)
    assert category_p(counts[:1]) is None


@pytest.mark.parametrize("sizes", [(2, 11), (14, 9), (7, 12, 5, 9)])
def test_means_and_tied_ranks_match_scipy(sizes):
    rng = np.random.default_rng(1)
    groups = [rng.normal(k, 3, size).round() for k, size in enumerate(sizes)]
    ranks = (
        stats.mannwhitneyu(*groups, method="asymptotic")
        if len(sizes) == 2
        else stats.kruskal(*groups)
    )
    # A group of one is left out.
    assert_allclose(number_p([*groups, np.ones(1)], "rank"), ranks.pvalue)
    assert_allclose(number_p(groups, "mean"), stats.f_oneway(*groups).pvalue)
    assert number_p([np.ones(size) for size in sizes], "mean") is None


def test_limits_beyond_the_scores_lie_half_a_gap_past_the_last():
    score = np.array([1.0, 2, 4, 5, 7, 11, 16])
    assert astuple(zones.for_sensitivity(score != 5, score, 0.5).cutoff) == (6, 0.5, 18.5)


def test_people_are_counted_by_zone_and_a_zone_of_one_has_a_ratio():
    zone, is_well = np.divmod(np.repeat(np.arange(6), COUNTS.ravel()), 2)
    assert_allclose(zones.zone_counts(is_well == 0, zone), COUNTS)
    table = zones.ZoneTable(np.array([[4, 20], [1, 0], [15, 5]]), is_exact=False)
    # With an empty cell, each gains a half.
    assert_allclose(table.likelihood_ratio(1).estimate, (1.5 / 21.5) / (0.5 / 26.5))


def test_a_cutoff_below_every_value_prints_below_an_assays_limit():
    score = np.r_[np.full(40, 0.2 - 1e-9), np.linspace(0.2, 1, 60)]
    cutoff = zones.for_sensitivity(np.arange(100) % 2 == 0, score, 0.95).cutoff.estimate
    assert float(f"{cutoff:.5g}") < score.min()
