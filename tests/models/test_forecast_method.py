"""The forecast's parts on arrays, against other implementations and known truths."""

from dataclasses import fields

import numpy as np
import pytest
import statsmodels.api as sm
from histories import panel, training
from numpy.testing import assert_allclose
from scipy.stats import binomtest, norm
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from prodroma.models.forecast import regression
from prodroma.models.forecast.accuracy import errors_of, risk_accuracy
from prodroma.models.forecast.dementia import fit_risk, risk_terms
from prodroma.models.forecast.distribution import Distribution
from prodroma.models.forecast.reduced import without
from prodroma.models.forecast.scale import fit_scale, limits_of
from prodroma.models.forecast.validation import CrossValidation, assign_folds
from prodroma.stats.onsets import Onsets


def lines(n, visits, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    start, slope = rng.normal(0, 3, (n, 1)), rng.normal(-0.5, 1, (n, 1))
    return start + slope * np.arange(visits) + rng.normal(0, noise, (n, visits))


def gappy(scores, seed=0):
    return np.where(np.random.default_rng(seed).random(scores.shape) < 0.25, np.nan, scores)


def assessed(histories):
    validation = CrossValidation(training(histories), assign_folds(histories, 0))
    return validation.assess(None, None)


@pytest.mark.parametrize("method", ["history", "mixed", "no_change"])
def test_a_forecast_knows_nothing_of_later_visits_or_other_people(method):
    histories = panel(gappy(lines(60, 20)), gappy(lines(60, 20, 1), 1), gap=0.5)
    fit = training(histories)
    course = fit.fit(method)
    visits = np.random.default_rng(0).choice(histories.time.size, 8)
    together = course.distribution(histories, fit.known, visits, np.full(8, 2.0))
    for place, visit in enumerate(visits):
        own = histories[np.arange(histories.first[visit], visit + 1)]
        last = np.array([own.time.size - 1])
        alone = course.distribution(own, fit.summariser(own), last, np.array([2.0]))
        for each in fields(Distribution)[1:4]:
            assert getattr(alone, each.name) == pytest.approx(getattr(together, each.name)[place])


@pytest.mark.parametrize(
    ("step", "bounds"), [(1, (0, 30)), (0.5, (0, 18)), (1, (0, 900)), (0, None)]
)
def test_mean_band_and_chances_are_those_of_draws(step, bounds):
    rng = np.random.default_rng(0)
    scores = rng.gamma(1.2, 3, 500).clip(0, 18)
    scores = np.round(scores / step) * step if step else scores
    scale = fit_scale(scores, limits_of(scores, bounds))
    assert (scale.step, scale.root_from) == (step, "low")
    found = Distribution(scale, *np.array([[-0.4], [0.9], [0.4]]))
    latent = -0.4 + 0.9 * (np.sinh(np.arcsinh(rng.normal(size=200_000)) + 0.4) - np.sinh(0.4))
    draws = scale.nearest(scale.score(latent))
    assert found.mean() == pytest.approx(draws.mean(), abs=0.06)
    assert np.ravel(found.band()) == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.5)
    for score in np.array([[0], [2], [2.2], [18]]):
        assert found.chance("below", score) == pytest.approx((draws < score).mean(), abs=0.005)
        assert found.chance("above", score) == pytest.approx((draws > score).mean(), abs=0.005)


def test_the_regression_and_its_reduced_model_are_scikit_learns_ridge(monkeypatch):
    monkeypatch.setattr(regression, "PENALTIES", (30.0,))
    histories = panel(lines(80, 4), lines(80, 4, 1))
    design, pairs = regression.Design(training(histories).known), histories.pairs
    change = histories.score[pairs.later] - histories.score[pairs.landmark]
    weight, person = 1 / pairs.years, histories.person[pairs.landmark]
    fit, _ = regression.fit_change(design, person, pairs.landmark, pairs.years, change, weight)
    x = design.values[:, pairs.landmark].T * pairs.years[:, None] ** design.power
    for kept in (design.measure >= 0, design.measure != 1):
        root = np.sqrt(design.penalty[kept])
        theirs = Ridge(30, fit_intercept=False).fit(x[:, kept] / root, change, weight).coef_ / root
        assert_allclose(
            without(fit.coefficients, fit.covariance, ~kept)[0][kept], theirs, atol=1e-7
        )


def test_the_mixed_model_forecasts_as_statsmodels_does():
    histories = panel(gappy(lines(60, 5)))
    fit, last = training(histories), np.flatnonzero(histories.is_last)
    x = sm.add_constant(histories.time - histories.time[histories.first])
    theirs = sm.MixedLM(histories.score, x, histories.person, x).fit()
    own = np.array(list(theirs.random_effects.values())) + theirs.fe_params
    ours = fit.fit("mixed").distribution(histories, fit.known, last, np.full(last.size, 2.0))
    assert_allclose(ours.mean(), own[:, 0] + own[:, 1] * (x[last, 1] + 2), atol=0.02)


def test_the_simpler_method_is_saved_where_it_is_the_truth():
    steps = np.random.default_rng(0).normal(size=(60, 8))
    assert assessed(panel(steps.cumsum(axis=1)))[0] == "no_change"
    assert assessed(panel(lines(60, 10, noise=0.3)))[0] == "mixed"


def test_noise_is_forecast_no_better_than_by_its_mean_and_dementia_at_chance():
    rng = np.random.default_rng(0)
    histories = panel(*rng.normal(size=(6, 400, 4)))
    validation = CrossValidation(training(histories), assign_folds(histories, 0))
    errors = validation.assess(None, None)[1][0].history
    assert errors.rmse.estimate > 0.995 * histories.score[histories.pairs.later].std()
    assert errors.coverage.low < 0.95 < errors.coverage.high
    onset = rng.exponential(10, 400)
    end = np.minimum(onset, 9)
    onsets = Onsets(end, np.where(onset < 9, onset, np.nan), end, np.zeros(400, bool))
    auc = validation.assess_risk(onsets, 5).auc
    assert auc.low < 0.5 < auc.high


def test_weights_make_up_for_those_who_leave_after_a_bad_visit_but_not_for_the_dead():
    scores = lines(2500, 4, noise=0.5)
    stays = np.random.default_rng(1).random((2500, 3)) < np.where(scores[:, :3] < -1, 0.45, 0.97)
    seen = np.where(np.column_stack([np.ones(2500), stays.cumprod(axis=1)]), scores, np.nan)
    histories = panel(seen)
    first, last = np.unique(histories.first), histories.time[histories.is_last]

    def bias(died_at):
        fit = training(histories, died_at)
        then = fit.fit().distribution(histories, fit.known, first, np.full(2500, 3.0))
        return then.mean().mean() - scores[:, 3].mean()

    among_survivors = bias(np.where(last < 3, last + 0.5, np.nan))
    assert among_survivors > 0.3 and abs(bias(None)) < among_survivors / 3


def test_the_risk_of_dementia_allows_for_death_and_for_onsets_between_visits():
    rng, n = np.random.default_rng(0), 2500
    frailty = rng.normal(size=n)
    hazard = 0.06 * np.exp(-0.7 * frailty)
    onset, death = rng.exponential(1 / hazard), rng.exponential(1 / 0.15, n)
    times = 2.0 * np.arange(6)
    attended = times < death[:, None]
    last_without = np.where(attended & (times < onset[:, None]), times, 0).max(axis=1)
    is_found = (last_without + 2 < death) & (last_without < 10)
    first_with = np.where(is_found, last_without + 2, np.nan)
    onsets = Onsets(last_without, first_with, np.minimum(death, 10), death < 10)
    histories = panel(np.where(attended, frailty[:, None], np.nan), gap=2.0)
    terms = risk_terms(training(histories).known)
    risk = fit_risk(histories, terms, onsets, 5)
    ours = risk.within(np.array([5.0]), terms[np.unique(histories.first)])[0]
    truth = hazard / (hazard + 0.15) * -np.expm1(-5 * (hazard + 0.15))
    assert np.abs(ours - truth).mean() < 0.025 < np.mean(-np.expm1(-5 * hazard) - ours)


def test_a_band_that_held_all_of_five_people_is_not_known_to_hold_everyone():
    points = np.array([[0], [0], [-2], [2]]) * np.ones(10)
    held = errors_of(points, np.ones(10), np.arange(10) // 2, np.ones(10)).coverage
    assert (held.low, held.high) == pytest.approx(
        tuple(binomtest(5, 5).proportion_ci(method="wilson"))
    )


def test_figures_and_their_clustered_intervals_are_statsmodels_own():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(200), 3)
    score, weight = rng.normal(size=200)[person] + rng.normal(size=600), rng.uniform(1, 2, 600)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": person}}
    ours = errors_of(np.array([[0.1], [0], [-2], [2]]) * np.ones(600), score, person, weight)
    # Cross-validation makes a variance 1.5 times as large.
    alpha, one = 2 * norm.sf(1.959964 * 1.5**0.5), np.ones(600)
    for figure, errors, power in ((ours.mae, np.abs(score), 1), (ours.rmse, (score - 0.1) ** 2, 2)):
        fit = sm.WLS(errors, one, weight).fit(**clustered)
        limits = fit.params * np.exp(fit.conf_int(alpha)[0] / fit.params - 1)
        assert_allclose([figure.low, figure.high], limits ** (1 / power), rtol=1e-4)
    fit = sm.WLS(1.0 * (np.abs(score) <= 2), one, weight).fit(**clustered)
    worth = (fit.params * (1 - fit.params) / (1.5 * fit.bse**2))[0]
    limits = sm.stats.proportion_confint(fit.params[0] * worth, worth, method="wilson")
    assert_allclose([ours.coverage.low, ours.coverage.high], limits, rtol=1e-4)
    assert ours.rmse.estimate**2 == pytest.approx(np.average((score - 0.1) ** 2, weights=weight))
    found, risks = rng.logistic(size=600) < score, 1 / (1 + np.exp(-np.array([score, weight])))
    end = np.where(found, 1.0, 9.0)
    after = Onsets(end, np.where(found, end, np.nan), end, np.zeros(600, bool))
    ours = risk_accuracy(risks, after, 5, person, 0 * person)
    aucs = [ours.auc.estimate, ours.first_visit_auc.estimate]
    assert aucs == pytest.approx([roc_auc_score(found, row) for row in risks])
    fit = sm.Logit(found, sm.add_constant(score)).fit(disp=0, **clustered)
    theirs = fit.params[1] + np.sqrt(1.5) * (fit.conf_int(alpha)[1] - fit.params[1])
    assert_allclose([ours.calibration_slope.low, ours.calibration_slope.high], theirs, rtol=1e-3)
