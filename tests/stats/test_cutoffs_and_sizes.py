"""Cut-offs and sample sizes, against a search through every possibility."""

from dataclasses import astuple
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.special import expit, xlogy

from prodroma.stats import decision, sample_size, splines, zones
from prodroma.stats.cutoffs import CutoffRule, choose_cutoffs


def scored(seed, n=40, gap=1.2):
    rng = np.random.default_rng(seed)
    positive = rng.random(n) < 0.4
    return positive, expit(gap * positive + rng.normal(-1, 1, n).round(1)), rng.uniform(0.2, 3, n)


def rates(positive, score, weight, cutoffs):
    """Sensitivity and specificity at each cut-off."""
    called = score >= np.reshape(cutoffs, (-1, 1))
    return (
        np.average(called, 1, weight * positive),
        np.average(~called, 1, weight * ~positive),
    )


@pytest.mark.parametrize("seed", range(6))
def test_each_rule_takes_the_best_of_all_midpoints(seed):
    positive, score, weight = scored(seed, gap=seed / 4)
    seen = np.unique(score)
    tried = np.array([seen[0], *np.convolve(seen, [0.5, 0.5], "valid"), seen[-1] + 1e-12])
    found, cleared = rates(positive, score, weight, tried)
    expected = {
        CutoffRule("fixed", 0.37): 0.37,
        CutoffRule("prevalence"): weight[positive].sum() / weight.sum(),
        CutoffRule("youden"): tried[np.argmax(found + cleared)],
        CutoffRule("harmonic_mean"): tried[np.argmax(stats.hmean([found, cleared]))],
        CutoffRule("sensitivity", 0.8): tried[found >= 0.8].max(),
        CutoffRule("specificity", 0.7): tried[cleared >= 0.7].min(),
        CutoffRule("specificity", 1): tried[cleared > 1 - 1e-9].min(),
        CutoffRule("specificity", 0): seen[0],
        CutoffRule("sensitivity", 0): seen[-1],
    }
    assert_allclose(choose_cutoffs(positive, score, [*expected], weight), [*expected.values()])


def test_a_target_that_is_met_exactly_is_met():
    positive, score = np.arange(20) % 2 == 1, np.arange(20.0)
    rules = [CutoffRule("sensitivity", 0.1), CutoffRule("specificity", 0.3), CutoffRule("youden")]
    assert choose_cutoffs(positive, score, rules).tolist() == [18.5, 4.5, 0.5]
    assert choose_cutoffs(positive, score, rules[1:2], np.full(20, 0.1)) == 4.5
    assert choose_cutoffs(score < 0, score, rules[1:2]) == 5.5


@pytest.mark.parametrize(
    ("positives", "targets", "expected"),
    [
        ("0000101111", (0.6, 0.6), [3.5, 3.5]),
        ("0000101111", (0.6, 1), [5.5, 5.5]),
        ("0001000111", (1, 0.3), [2.5, 2.5]),
        ("0001000111", (1, 1), [2.5, 6.5]),
    ],
)
def test_cutoffs_that_cross_meet_at_the_nearest_to_youdens(positives, targets, expected):
    aims = zip(("sensitivity", "specificity"), targets, strict=True)
    rules = [CutoffRule("fixed", 9), *(CutoffRule(*aim, bounds_zone=True) for aim in aims)]
    found = choose_cutoffs(np.array([*positives]) == "1", np.arange(10.0), rules)
    assert found.tolist() == [9, *expected]


@pytest.mark.parametrize(("gap", "price"), [(2, 0.03), (1.2, 0.1), (3, 0.3), (0.5, 0.6), (1, 0)])
def test_the_cheapest_cutoff_is_the_lowest_within_a_twentieth_of_the_least_cost(gap, price):
    positive, risk, weight = scored(0, 90, gap)
    costs = {0: weight.sum() / weight[positive].sum()}
    for cutoff in np.arange(1, 100) / 100:
        passes = risk >= cutoff
        if np.average(passes, weights=weight * positive) * positive.sum() >= 10:
            costs[cutoff] = weight @ (passes + price) / weight[passes & positive].sum()
    expected = min(cutoff for cutoff in costs if costs[cutoff] <= 1.05 * min(costs.values()))
    assert choose_cutoffs(positive, risk, [CutoffRule("cheapest", price)], weight) == expected


def test_no_prescreening_pays_with_one_class_or_few_positives():
    risk = np.linspace(0.01, 0.9, 30)
    for positive in (risk > 0, risk < 0, risk > 0.8):
        assert decision.cheapest_cutoff(positive, risk[None], np.ones(30), 0.01) == 0


def test_net_benefit_and_recruitment_count_people():
    positive, risk, weight = scored(1)
    cutoffs, sick = np.array([0, 0.2, 0.45]), np.average(positive, weights=weight)
    shares = decision.called_shares(positive, np.array([risk, risk]), weight, cutoffs)
    true, false = (
        np.average((risk >= cutoffs[:, None]) & side, 1, weight) for side in (positive, ~positive)
    )
    benefit = true - false * [0, 1 / 4, 9 / 11]
    assert_allclose(decision.net_benefit(cutoffs, *shares, sick), benefit)
    # Of 1,000 people, 300 are positive. 240 of them pass, and 70 others.
    prices = {"enrol": 240, "scan_cost": 50, "prescreen_cost": 3}
    found = decision.recruitment(0.4, 0.8, 0.1, 0.3, **prices)
    assert_allclose(astuple(found), [0.4, 1000, 310, 70, 18_500])
    assert_allclose(astuple(decision.recruitment(0, 1, 1, 0.3, **prices)), [0, 0, 800, 560, 40_000])


@pytest.mark.parametrize("seed", range(8))
def test_a_cutoff_without_each_person_is_found_by_leaving_them_out(seed):
    positive, score, _ = scored(seed, 24)
    allowed = [0, int(0.3 * positive.sum()), positive.sum() - 2][seed % 3]
    found = zones.for_sensitivity(positive, score, [0.99, 0.7, 0.01][seed % 3]).without_each
    for person in range(24):
        kept = np.arange(24) != person
        lowest_found = np.sort(score[kept & positive])[allowed]
        if (below := score[kept & (score < lowest_found)]).size:
            assert_allclose(found[person], (lowest_found + below.max()) / 2)
    mirrored = zones.for_specificity(~positive, -score, [0.99, 0.7, 0.01][seed % 3])
    assert_allclose(mirrored.without_each, -found)


def riley(parameters, r2, null_likelihood):
    """The least sizes with van Houwelingen's shrinkage of 0.9, and an optimism of 0.05."""

    def is_enough(n, shrinkage):
        likelihood_ratio = -n * np.log1p(-r2 / shrinkage)
        return 1 - parameters / likelihood_ratio >= shrinkage

    optimism = 1 / (1 + 0.05 * (1 - null_likelihood**2) / r2)
    return {
        name: next(n for n in count(1) if is_enough(n, needed))
        for name, needed in (("shrinkage", 0.9), ("optimism", optimism))
    }


def test_rileys_sizes_are_the_least_that_meet_each_criterion():
    mean = next(n for n in count(1) if 1.96 * np.sqrt(0.3 * 0.7 / n) <= 0.05)
    expected = riley(7, 0.23, 0.3**0.3 * 0.7**0.7) | {"mean": mean}
    assert sample_size.size_for_binary(7, 0.3, 0.23) == expected
    assert sample_size.size_for_survival(7, 0.3, 0.23) == riley(7, 0.23, (0.3 / np.e) ** 0.3)


@pytest.mark.parametrize(("parameters", "r2"), [(25, 0.23), (7, 0.62), (2, 0.47), (3, 0.11)])
def test_the_size_for_a_number_is_the_least_from_which_shrinkage_stays_slight(parameters, r2):
    n = np.arange(parameters + 2, 2000)
    copas = 1 + (parameters - 2) / (n * np.log((1 - r2) * (n - parameters - 1) / (n - 1)))
    sizes = sample_size.size_for_number(parameters, r2, 0, 3)
    assert sizes == {
        "shrinkage": 1 + max(n[copas < 0.9], default=parameters + 1),
        "optimism": n[parameters * (1 - r2) / (n - 1) <= 0.05][0],
        "spread": 234 + parameters,
    }
    least = max(sizes.values())
    margin = stats.t.interval(0.95, least - parameters - 1, scale=3 * np.sqrt(1 - r2))[1]
    assert sample_size.size_for_number(parameters, r2, 0.03, 3)["mean"] == np.ceil(
        (margin / 0.003) ** 2
    )
    assert sample_size.size_for_number(parameters, r2, 30, 3)["mean"] == least


def test_cox_and_snells_r2_from_an_auc_and_from_a_concordance():
    score = np.linspace(-9, 10, 2000)
    joint = [[0.7], [0.3]] * stats.norm.pdf(score, [[0], [stats.norm.ppf(0.8, scale=2**0.5)]])
    apart = np.outer([0.7, 0.3], joint.sum(axis=0))
    mutual_information = np.trapezoid(xlogy(joint, joint / apart).sum(axis=0), score)
    assert_allclose(sample_size.cox_snell_from_auc(0.8, 0.3), -np.expm1(-2 * mutual_information))
    d = np.polyval([10.26, 0, 5.5, 0], 0.25)
    royston = 1 / (1 + (np.pi**2 / 6) * (8 / np.pi) / d**2)
    oquigley = 1 / (1 + (1 - royston) / (np.pi**2 / 6 * royston))
    found = sample_size.cox_snell_from_concordance(0.75, 0.3)
    assert_allclose(np.log1p(-found), 0.3 * np.log1p(-oquigley))


def test_a_splines_bends_are_natural_cubics_in_harrells_unit():
    knots, x = np.array([1.5, 2.7, 4.1, 6.6, 9.2]), np.linspace(1.5, 9.2, 30)
    at_knots = splines.bends(knots, knots)
    assert_allclose(
        splines.bends(x, knots), CubicSpline(knots, at_knots, 1, "natural")(x), atol=1e-12
    )
    assert_allclose(np.diag(at_knots, 1), np.diff(knots)[:3] ** 3 / 7.7**2)
    assert_allclose(np.diff(splines.bends(np.array([10, 11, 12.0]), knots), 2), 0, atol=1e-12)


def test_knots_are_rounded_quantiles_of_the_values_or_else_of_the_distinct_ones():
    values = np.append(np.linspace(0, 12.345, 101), np.nan)
    assert splines.choose_knots(values).tolist() == [0.6, 4.3, 8, 11.7]
    assert splines.choose_knots(values**4, 3).tolist() == [0, 1500, 15_200]
    tied = np.repeat([0, 1, 2, 3.0], [50, 1, 30, 19])
    assert splines.choose_knots(tied).tolist() == [0, 2, 3]
    assert splines.choose_knots(np.repeat([0, 1, 3.0], [98, 1, 1]), 3).tolist() == [0.2, 1, 2.6]
    assert not splines.choose_knots(np.arange(10) % 2.0).size
