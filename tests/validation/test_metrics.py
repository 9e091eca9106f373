"""Metrics of small weighted samples in folds and strata, against their definitions."""

from dataclasses import astuple, replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, logsumexp, softmax
from sklearn import metrics
from statsmodels.duration.survfunc import SurvfuncRight

from prodroma.stats.estimate import Estimate
from prodroma.validation.metrics import (
    base,
    calls,
    classes,
    numbers,
    probabilities,
    site_calibration,
    times,
)
from prodroma.validation.metrics.base import Judged, Measured
from prodroma.validation.out_of_fold import OutOfFold

RNG, N, Z = np.random.default_rng(0), 48, stats.norm.ppf(0.975)
LATENT, WEIGHT = RNG.normal(size=N), RNG.uniform(0.4, 3, N)
Y = 1.0 * (2 * LATENT + RNG.logistic(size=N) > 0.6)
RISK, OTHER = expit(np.array([[[1.5]], [[0.4]]]) * LATENT + RNG.normal(0, 0.6, (2, 2, N)).round(1))
STRATA = np.arange(N) % 2
GROUPS = 2 * RNG.integers(0, 2, (2, N)) + STRATA
TIME = np.ceil(9 * expit(RNG.normal(0, 0.8, N) - LATENT))
EVENT = RNG.choice(3, N, p=[0.3, 0.5, 0.2]) * 1.0
KISH = N * (WEIGHT @ WEIGHT) / WEIGHT.sum() ** 2
FACTORS = pytest.mark.parametrize("factor", [1.0, 1.7])


def held_out(y=Y, predictions=RISK, factor=1.7, **changes):
    cutoffs = np.full((1, 2, N), 0.45)
    held = OutOfFold(np.arange(N), y, predictions, GROUPS, cutoffs, STRATA, WEIGHT)
    return replace(held, inflation=factor, **changes)


def mean(values, weight=WEIGHT):
    """The weighted mean and its sandwich variance, each averaged over repeats."""
    fits = [sm.WLS(row, np.ones(row.size), weight).fit(cov_type="HC1") for row in values]
    return np.mean([(fit.params[0], fit.bse[0] ** 2) for fit in fits], axis=0)


def normal(value, variance, lowest=-np.inf, highest=np.inf):
    return np.clip(stats.norm.ppf([0.5, 0.025, 0.975], value, variance**0.5), lowest, highest)


def on_log_odds(share, variance):
    return expit(normal(logit(share), variance * sm.families.links.Logit().deriv(share) ** 2))


def assert_measured(found, limits, variance):
    assert_allclose([*astuple(found.estimate), found.variance], [*limits, variance], rtol=1e-6)


def assert_tested(found, difference, variance):
    p = stats.chi2.sf(difference**2 / variance, 1)
    assert_allclose([*astuple(found[0]), found[1]], [*normal(difference, variance), p], rtol=1e-6)


@pytest.mark.parametrize(("errors", "factor"), [(0, 2), (-2.9, 2), (4, 1.85), (-5.1, 1.7)])
def test_the_factor_is_two_near_chance_and_falls_to_the_usual_one(errors, factor):
    share = 0.5 + 0.03 * errors
    assert_allclose(base.widened_near_chance(held_out(), share, 1.7 * 0.0009), factor * 0.0009)
    assert base.widened_near_chance(held_out(factor=2.5), share, 0.01) == 0.01
    assert base.widened_near_chance(held_out(factor=1), share, 0.01) == 0.01
    assert base.widened_near_chance(held_out(), share, 0.0) == 0


@pytest.mark.parametrize(("area", "share"), [(0.8, 2.5 / 36), (0.6, 0.5), (0.2, 0.5)])
def test_the_luck_of_fits_is_a_share_of_the_better_ones_variance(area, share):
    best, undefined = Measured(Estimate(area), 0.0025), Measured(Estimate(None), 0.1)
    each = (undefined, Measured(Estimate(0.1), 0.3), best)
    assert_allclose(base.luck_of_fits(held_out(), *each), share * 0.0025)
    assert base.luck_of_fits(held_out(factor=1), *each) == 0
    assert base.luck_of_fits(held_out(), undefined) == 0
    assert base.luck_of_fits(held_out(), Measured(Estimate(area))) == 0


def test_a_mean_of_one_or_two_people():
    two = held_out()[[0, 1]]
    assert_allclose(base.mean_of(two.predictions, two), mean(RISK[:, :2], WEIGHT[:2]) * [1, 1.7])
    assert_allclose(base.mean_of(RISK[:, :1], held_out()[[0]]), [RISK[:, 0].mean(), 0])


def test_metrics_in_a_sentence_and_without_a_cutoff():
    named = (probabilities.AUC, numbers.R2, numbers.MAE, probabilities.BRIER)
    assert [each.phrase for each in named] == ["AUC", "R²", "mean absolute error", "Brier score"]
    assert [
        base.Metric(key="", label=label).phrase for label in ("F1 score", "P-value", "Odds")
    ] == [
        "F1 score",
        "P-value",
        "odds",
    ]
    asked = (calls.PPV, probabilities.BRIER)
    assert [*base.performance(asked, held_out())] == ["ppv", "brier"]
    assert [*base.performance(asked, held_out(cutoffs=np.empty((0, 2, N))))] == ["brier"]


def pairs_of(predictions, groups):
    """As (repeats, positives, negatives): whether each pair is ranked rightly, and its weight."""
    sick, well = predictions[:, Y == 1, None], predictions[:, None, Y == 0]
    together = groups[..., Y == 1, None] == groups[..., None, Y == 0]
    won = (sick > well) + (sick == well) / 2
    return won, np.broadcast_to(together * np.outer(WEIGHT[Y == 1], WEIGHT[Y == 0]), won.shape)


def area(predictions):
    won, weight = pairs_of(predictions, GROUPS)
    return np.average(won, weights=weight)


def delong(won):
    weight = pairs_of(RISK, STRATA)[1]
    sides = ((2, Y == 1), (1, Y == 0))
    return sum(mean(np.average(won, axis, weight), WEIGHT[side])[1] for axis, side in sides)


def by_counts(auc, first, second):
    others = (first + second) / 2 - 1
    squares = auc / (2 - auc) + 2 * auc**2 / (1 + auc) - 2 * auc**2
    return (auc - auc**2 + others * squares) / first / second


def near_chance(share, variance, factor):
    errors = abs(share - 0.5) / variance**0.5
    return variance * (1 if factor == 1 else 2 - (2 - factor) * np.clip((errors - 3) / 2, 0, 1))


def luck(best, factor):
    share, variance = best.estimate.estimate, best.variance
    return 0 if factor == 1 else variance * min(2.5 * variance / (share - 0.5) ** 2, 0.5)


@FACTORS
def test_the_auc_and_a_difference_have_delongs_variance(factor):
    first, second = (held_out(Y, each, factor) for each in (RISK, OTHER))
    won, other_won = (pairs_of(each, STRATA)[0] for each in (RISK, OTHER))
    variance, best = near_chance(area(RISK), delong(won), factor), probabilities.AUC.measured(first)
    assert_measured(best, on_log_odds(area(RISK), variance), variance)
    variance = factor * delong(won - other_won) + luck(best, factor)
    assert_tested(probabilities.AUC.compare(second, first), area(OTHER) - area(RISK), variance)
    alone = np.where(np.arange(N) < 3, 9 + np.arange(N), GROUPS)
    with_loners, without = (
        probabilities.AUC.estimate(h)
        for h in (replace(first, groups=alone), first[np.arange(3, N)])
    )
    assert_allclose(with_loners.estimate, without.estimate)
    for undefined in (first[Y == 1], replace(first, groups=GROUPS * 0 + Y.astype(int))):
        assert probabilities.AUC.estimate(undefined) == Estimate(None)


def test_leaving_pairs_out_adds_the_variance_of_the_pairing():
    partners = np.where(np.arange(N) < 5, RISK, RISK[:, ::-1])
    first, second = (
        held_out(Y, each, 1, partners=partners, weight=np.ones(N)) for each in (RISK, OTHER)
    )
    right, other = (
        np.where(each == partners, 0.5, (each > partners) == Y) for each in (RISK, OTHER)
    )
    found, unpaired = (
        probabilities.AUC.measured(each) for each in (first, replace(first, partners=None))
    )
    variance = unpaired.variance + right.var() / (2 * N)
    assert_measured(found, on_log_odds(right.mean(), variance), variance)
    plain, _ = probabilities.AUC.compare(*(replace(h, partners=None) for h in (first, second)))
    variance = ((plain.high - plain.low) / (2 * Z)) ** 2 + np.var(right - other) / (2 * N)
    assert_tested(probabilities.AUC.compare(first, second), np.mean(right - other), variance)
    assert probabilities.AUC.estimate(first[Y == 0]) == Estimate(None)


@pytest.mark.parametrize(
    ("factor", "auc", "given", "centre"),
    [(1.7, 0.9, 1e-5, 0.9), (1, 0.9, 0, 0.9), (1, 1, 1e-9, 167 / 168), (1, 0, 1e-9, 1 / 168)],
)
def test_an_aucs_variance_has_a_floor_and_a_perfect_one_an_interval(factor, auc, given, centre):
    found = probabilities.area_with_interval(held_out(factor=factor), auc, given, (20, 35))
    variance = 0.7 * factor * by_counts(centre, 20, 35)
    ends = [auc, *on_log_odds(centre, variance)]
    assert_measured(found, [auc, min(ends), max(ends)], variance)
    assert (
        probabilities.area_with_interval(held_out(factor=1), 0.9, 1e-5, (20, 35)).variance == 1e-5
    )


@pytest.mark.parametrize(("factor", "of_slope"), [(1, 1), (1.7, 2.55)])
def test_calibration_is_a_weighted_logistic_regression(factor, of_slope):
    options = {"family": sm.families.Binomial(), "var_weights": WEIGHT / WEIGHT.mean()}
    shifts = [sm.GLM(Y, np.ones(N), offset=row, **options).fit() for row in logit(RISK)]
    lines = [sm.GLM(Y, sm.add_constant(row), **options).fit(tol=1e-12) for row in logit(RISK)]
    for metric, fits, times_variance in (
        (probabilities.CALIBRATION_INTERCEPT, shifts, factor),
        (probabilities.CALIBRATION_SLOPE, lines, of_slope),
    ):
        value = np.mean([fit.params[-1] for fit in fits])
        variance = times_variance * KISH * np.mean([fit.bse[-1] ** 2 for fit in fits])
        found = metric.measured(held_out(factor=factor))
        assert_allclose(astuple(found.estimate), normal(value, variance), rtol=1e-4)


def test_the_losses_of_probabilities_average_to_scikit_learns():
    folds = np.arange(N) % 3
    judged, own = Judged(Y, folds), [np.flatnonzero(folds == fold) for fold in range(3)]
    losses = probabilities.AUC.losses(RISK, judged)
    for row, loss in zip(RISK, losses, strict=True):
        for people in own:
            missed = 1 - metrics.roc_auc_score(Y[people], row[people])
            for y in (0, 1):
                assert_allclose(loss[people][Y[people] == y].mean(), missed * N / 2 / sum(y == Y))
    several = softmax(np.array([RISK[0], OTHER[0], RISK[1]]), axis=0)
    for metric, theirs in (
        (probabilities.LOG_LOSS, metrics.log_loss),
        (numbers.SQUARED_ERROR, metrics.brier_score_loss),
    ):
        assert_allclose(metric.losses(RISK, judged)[1].mean(), theirs(Y, RISK[1]))
        found = metric.losses(np.array([several] * 2), Judged(EVENT, folds))
        assert_allclose(found[1].mean(), theirs(EVENT, several.T))
    assert_allclose(probabilities.LOG_LOSS.losses(1 - Y[None], judged), np.log(1e6))


OF_CALLS = {
    calls.MCC: metrics.matthews_corrcoef,
    calls.PPV: metrics.precision_score,
    calls.NPV: lambda *given, **more: metrics.precision_score(*given, pos_label=0, **more),
    calls.WEIGHTED_F1: lambda *given, **more: metrics.f1_score(*given, average="weighted", **more),
    calls.HARMONIC_MEAN: lambda *given, **more: stats.hmean(
        metrics.recall_score(*given, average=None, **more)
    ),
}


@pytest.mark.parametrize("metric", OF_CALLS, ids=lambda metric: metric.key)
def test_figures_of_weighted_calls_match_scikit_learn(metric):
    given = (np.tile(Y, 2), RISK.ravel() >= 0.45)
    expected = OF_CALLS[metric](*given, sample_weight=np.tile(WEIGHT, 2))
    assert_allclose(metric.estimate(held_out()).estimate, expected)
    assert metric.of_calls and metric.as_published != (metric in (calls.PPV, calls.NPV))


@pytest.mark.parametrize(
    ("metric", "cutoff"), [(calls.WEIGHTED_F1, 0.5), (calls.HARMONIC_MEAN, Y.mean())]
)
def test_errors_share_the_shortfall_of_a_figure(metric, cutoff):
    one_wrong = np.where(np.arange(N) == 0, 1 - Y, Y)
    for row in (OTHER[0], one_wrong, Y):
        (loss,) = metric.losses(row[None], Judged(Y, STRATA))
        assert_allclose(loss.mean(), 1 - OF_CALLS[metric](Y, row > cutoff))
        assert_allclose(loss, loss.max() * ((row > cutoff) != Y))


def test_a_share_of_calls_has_jeffreys_interval_and_spans_that_at_the_matched_cutoff():
    def posterior(cutoff):
        found = (cutoff <= RISK).mean(axis=0)
        people = Y * WEIGHT / WEIGHT.mean() / (3 * KISH)
        return stats.beta(people @ found + 0.5, people @ (1 - found) + 0.5)

    found = calls.SENSITIVITY.measured(held_out(factor=3))
    assert_allclose(astuple(found.estimate)[1:], posterior(0.45).interval(0.95), atol=0.015)
    assert_allclose(found.variance, posterior(0.45).var(), rtol=0.06)
    both = calls.SENSITIVITY.estimate(held_out(factor=3, matched=np.full((1, 1, N), 0.8)))
    assert_allclose(
        [both.low, both.high], [posterior(0.8).ppf(0.025), found.estimate.high], atol=0.01
    )


def test_predictive_values_at_a_prevalence_are_those_of_reweighted_people():
    weight = WEIGHT * np.where(Y, 0.15 / (WEIGHT @ Y), 0.85 / (WEIGHT @ (1 - Y)))
    given = (np.tile(Y, 2), RISK.ravel() >= 0.45)
    npv, ppv = metrics.precision_score(*given, average=None, sample_weight=np.tile(weight, 2))
    found = calls.predictive_values(held_out(), 0.15)
    assert_allclose([each.estimate for each in found], [ppv, npv])


@pytest.mark.parametrize("commoner", [0, 1])
def test_guessing_the_majority_has_limits_within_zero_and_one(commoner):
    is_common = WEIGHT > 0.9
    value, variance = mean(1.0 * is_common[None])
    found = calls.MAJORITY_ACCURACY.measured(held_out(1.0 * (is_common == commoner), factor=4000))
    assert_measured(found, [value, 0, 1], 4000 * variance)


def spread_within_strata(y):
    return sm.WLS(y, np.eye(2)[STRATA], WEIGHT).fit().resid ** 2


def ratio_of_means(losses, spread):
    """With its variance, from each person's pull on it as their weight is nudged."""

    def ratio(weight):
        return losses.mean(axis=0) @ weight / (spread @ weight)

    pulls = (losses - ratio(WEIGHT) * spread) * WEIGHT.sum() / (spread @ WEIGHT)
    nudged = (ratio(WEIGHT + 1e-7 * np.eye(N)[0]) - ratio(WEIGHT)) / 1e-7
    assert_allclose(pulls[:, 0].mean() / WEIGHT.sum(), nudged, rtol=1e-4)
    return ratio(WEIGHT), mean(pulls)[1]


@FACTORS
def test_r2_and_its_difference_are_within_strata_and_by_the_delta_method(factor):
    y = 4 * LATENT + 5 * STRATA
    good, poor = 4 * logit([RISK, OTHER]) / 1.5 + 5 * STRATA
    first, second = (held_out(y, each, factor, weight=WEIGHT / 99) for each in (good, poor))
    unexplained, variance = ratio_of_means((good - y) ** 2, spread_within_strata(y))
    variance = factor * variance + (4 / N**2 if factor > 1 else 0)
    assert_measured(numbers.R2.measured(first), normal(1 - unexplained, variance), variance)
    gain, variance = ratio_of_means((poor - y) ** 2 - (good - y) ** 2, spread_within_strata(y))
    variance = factor * variance + (25 * unexplained**2 / N**2 if factor > 1 else 0)
    assert_tested(numbers.R2.compare(first, second), gain, variance)
    assert numbers.R2.estimate(replace(first, inflation=900)).high == 1
    assert numbers.R2.estimate(replace(first, y=0 * y)) == Estimate(None)


@pytest.mark.parametrize("factor", [1.7, 900])
def test_rmse_has_its_limits_on_the_log_scale(factor):
    value, variance = mean((RISK - LATENT) ** 2) * [1, factor]
    found = numbers.RMSE.measured(held_out(LATENT, factor=factor))
    limits = np.exp(normal(np.log(value), variance / value**2) / 2)
    losses = ((RISK - LATENT) ** 2).mean(axis=0)
    skew = stats.skew(WEIGHT * (losses - np.average(losses, weights=WEIGHT))) / N**0.5
    halls = np.polynomial.Polynomial([skew / 6 + Z, 1, skew / 3, skew**2 / 27]).roots()
    t = halls[np.abs(halls.imag).argmin()].real
    limits[2] = max(limits[2], (value - t * variance**0.5) ** 0.5)
    assert_measured(found, limits, variance * (0.5 / value**0.5) ** 2)


def test_the_interval_of_an_rmse_holds_with_skewed_errors():
    """On the log scale alone it holds in 85%."""
    errors = np.random.default_rng(0).exponential(size=(1000, 1, 70)) - 1
    nobody = np.zeros(70, int)
    held = OutOfFold(np.arange(70), 0.0 * nobody, errors[0], nobody[None], [], nobody, 1.0 + nobody)
    found = [
        numbers.RMSE.measured(replace(held, predictions=e, inflation=1)).estimate for e in errors
    ]
    assert np.mean([each.low < 1 < each.high for each in found]) > 0.9
    assert_measured(numbers.RMSE.measured(held_out(Y, np.array([Y, Y]))), [0, 0, 0], 0)


def comparable(predictions, groups, event=EVENT):
    """As (repeats, earlier, later): the pairs that are ranked rightly, and all pairs."""
    end = np.where(event == 2, 99, TIME + 0.5 * (event == 0))
    pairs = (
        (event == 1)[:, None] & (end[:, None] < end) & (groups[..., None] == groups[..., None, :])
    )
    ahead = predictions[:, :, None] - predictions[:, None]
    return pairs * np.heaviside(ahead, 0.5), np.broadcast_to(pairs, ahead.shape)


def harrell(predictions):
    """The share, and its derivative in each person's weight."""
    right, pairs = comparable(predictions, STRATA)

    def share(w):
        return (w @ right @ w) / (w @ pairs @ w)

    influence = [(share(1 + step) - share(1 - step)) / 2e-5 for step in 1e-5 * np.eye(N)]
    return np.divide(*np.sum(comparable(predictions, GROUPS), axis=(1, 2, 3))), np.array(influence)


@FACTORS
def test_concordance_has_the_infinitesimal_jackknifes_variance(factor):
    first, second = (held_out(TIME, each, factor, event=EVENT) for each in (RISK, OTHER))
    (share, influence), (other, its_influence) = harrell(RISK), harrell(OTHER)
    variance = near_chance(share, np.sum(influence**2) / 2, factor)
    best = times.CONCORDANCE.measured(first)
    assert_measured(best, on_log_odds(share, variance), variance)
    variance = factor * np.sum((influence - its_influence) ** 2) / 2 + luck(best, factor)
    assert_tested(times.CONCORDANCE.compare(first, second), share - other, variance)


def test_a_concordance_that_is_perfect_or_has_no_pairs_has_no_interval():
    for sign, share in ((-1, 1), (1, 0)):
        held = held_out(LATENT, sign * np.array([LATENT] * 2), event=np.ones(N))
        assert times.CONCORDANCE.estimate(held) == Estimate(share)
    assert times.CONCORDANCE.estimate(replace(held, event=np.zeros(N))) == Estimate(None)


def test_the_losses_of_times_take_a_competing_event_as_censoring():
    folds, happened = np.arange(N) % 3, EVENT == 1
    judged = Judged(TIME, folds, EVENT)
    right, pairs = comparable(RISK, folds, 1.0 * happened)
    wrong = (pairs - right).sum(axis=1) + (pairs - right).sum(axis=2)
    assert_allclose(times.CONCORDANCE.losses(RISK, judged), wrong * N / pairs.sum())
    # Tied events take turns, and those censored then outlive them.
    end = TIME + np.where(happened, -np.arange(N) / 100, 0.5)
    at_risk = np.less_equal.outer(end, end) & np.equal.outer(folds, folds)
    expected = happened * (logsumexp(RISK[:, None], axis=2, b=at_risk) - RISK)
    assert_allclose(times.PARTIAL_LIKELIHOOD.losses(RISK, judged), expected, atol=1e-12)


def test_observed_over_expected_has_greenwoods_interval_on_the_log_scale():
    held, curve = held_out(TIME, event=1.0 * (EVENT == 1)), SurvfuncRight(TIME, EVENT == 1)
    risk, error = 1 - curve.surv_prob[3], curve.surv_prob_se[3]
    found = site_calibration.observed_expected(curve.surv_times[3] + 0.5).measured(held)
    limits = np.exp(normal(np.log(risk / RISK.mean()), 1.7 * (error / risk) ** 2))
    assert_measured(found, limits, 1.7 * (error / RISK.mean()) ** 2)
    for years in (0.5, 9.5):
        assert site_calibration.observed_expected(years).estimate(held) == Estimate(None)


def of_classes(y=EVENT, **changes):
    risks = softmax(
        3 * np.array([RISK, OTHER, RISK[::-1] ** 2]) + 0.3 * (y == [[[0]], [[1]], [[2]]]), 0
    )
    return held_out(y, risks[-1], risks=risks, **changes)


def test_the_slope_of_several_classes_is_the_mean_of_each_against_the_rest():
    held = of_classes(matched=np.arange(3.0)[:, None, None] * np.ones(N))
    slopes = [
        probabilities.CALIBRATION_SLOPE.measured(held_out(1.0 * (k == EVENT), held.risks[k]))
        for k in range(3)
    ]
    value, variance = np.mean([(each.estimate.estimate, each.variance) for each in slopes], axis=0)
    assert_measured(site_calibration.MEAN_SLOPE.measured(held), normal(value, variance), variance)
    assert_allclose(classes.against_the_rest(held, 2).matched, np.full((1, 1, N), 2))


def test_the_auc_of_two_classes_is_that_of_a_yes_no_outcome():
    plain = [held_out(Y, each) for each in (RISK, OTHER, RISK + 0.52 * Y)]
    first, second, perfect = (
        replace(each, risks=np.array([-each.predictions, each.predictions])) for each in plain
    )
    for own, theirs in ((first, plain[0]), (perfect, plain[2])):
        expected = probabilities.AUC.measured(theirs)
        assert_measured(classes.AUC.measured(own), astuple(expected.estimate), expected.variance)
    difference, p = probabilities.AUC.compare(*plain[:2])
    found = classes.AUC.compare(first, second)
    assert_allclose([*astuple(found[0]), found[1]], [*astuple(difference), p])
    apart = replace(first, groups=GROUPS * 0 + Y.astype(int))
    assert classes.AUC.estimate(apart) == Estimate(None)


def test_a_perfect_auc_of_three_classes_is_as_sure_as_three_pairs_of_classes():
    y = np.repeat([0.0, 1, 2], [8, 14, 26])
    held = held_out(y, risks=np.array([[k == y] * 2 for k in range(3)], float), factor=1)
    counts = (3 * stats.hmean([[8, 8, 14], [14, 26, 26]], axis=1)).round()
    centre = 1 - 1 / (8 * (counts[0] + 1))
    assert_allclose(classes.AUC.measured(held).variance, 0.7 * by_counts(centre, *counts))


def test_briers_score_of_classes_lies_between_zero_and_two():
    held = of_classes(factor=9000)
    value, variance = mean(((held.risks.T - np.eye(3)[EVENT.astype(int), None]) ** 2).sum(axis=2).T)
    assert_measured(classes.BRIER.measured(held), [value, 0, 2], 9000 * variance)


def test_the_confusion_of_classes_is_a_mean_over_repeats():
    held = of_classes()
    tables = [
        metrics.confusion_matrix(EVENT, row, sample_weight=WEIGHT / WEIGHT.mean())
        for row in held.risks.argmax(axis=0)
    ]
    assert_allclose(classes.confusion(held), np.mean(tables, axis=0))
