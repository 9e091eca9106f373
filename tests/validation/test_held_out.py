"""How held-out predictions are gathered, pooled, weighted and turned into risks."""

from dataclasses import asdict, replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm, hadamard
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from statsmodels.duration.hazard_regression import PHReg

from prodroma.learners.base import Sample
from prodroma.stats.estimate import Estimate
from prodroma.stats.illness_death import IllnessDeath
from prodroma.stats.onsets import Onsets
from prodroma.validation.between_sites import between_sites
from prodroma.validation.cross_validation import fold_arguments, fold_seed, gather
from prodroma.validation.dataset import Dataset
from prodroma.validation.hazards import Hazards, fit_hazards
from prodroma.validation.importance import correlated_groups
from prodroma.validation.metrics.probabilities import AUC, BRIER
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.base import Splits
from prodroma.validation.weights import DropoutWeights, WorseningWeights

RNG, N = np.random.default_rng(0), 60
X, WEIGHT = RNG.normal(size=(2, N)), RNG.uniform(0.4, 3, N)
SITE = np.arange(N) % 3
Y = 1.0 * (X[0] + SITE - 1 + RNG.logistic(size=N) > 0)
HELD = OutOfFold.fixed(np.arange(N), Y, X[0] + 2 * SITE, np.array([0.3, 1.9]))


def test_every_fold_of_every_repeat_and_seed_has_a_seed_of_its_own():
    seeds = [fold_seed(*each) for each in product([*range(9), 2**62 - 1], range(9), range(40))]
    assert all(isinstance(seed, int) for seed in seeds)
    assert len(set(seeds)) == len(seeds) and 0 <= min(seeds) <= max(seeds) < 2**62


@pytest.mark.parametrize("horizons", [(), (2.0, 4.0, 5.0)])
def test_each_fold_gives_its_predictions_to_its_own_people(horizons):
    """A fold's model says 100 for each repeat, 10 for each fold, and the person's number."""
    folds = np.array([[0, 1, 0, 1, 2], [2, 2, 1, 0, 1]])
    splits, procedure = Splits(folds, (folds + 3) % 5), Procedure((), horizons=horizons, ranks=True)
    data = replace(Dataset.plain(X.T[:5], Y[:5]), scored=np.arange(5) < 4)
    calls, results = fold_arguments(procedure, data, splits, 7, ["swapped"]), []
    assert [call[4] for call in calls] == [["swapped"]] * 3 + [()] * 3
    for (repeat, fold), call in zip(splits, calls, strict=True):
        model = 100 * repeat + 10 * fold
        said = np.multiply.outer(horizons or 5, model + call[2])
        choice = SimpleNamespace(cutoffs=model + np.array([0.25, 0.5]))
        results.append(SimpleNamespace(predictions=said, choice=choice, ranks=call[2] / 5))
    held = gather(procedure, data, splits, results, np.arange(5) + 30)
    models = ([[0], [100]] + 10 * folds)[:, :4]
    assert_array_equal(held.predictions, 5 * (models + np.arange(4)))
    assert_array_equal(held.partners, 5 * (models + splits.partners[:, :4]))
    assert_array_equal(held.cutoffs, [models + 0.25, models + 0.5])
    assert_array_equal(held.ranks, [np.arange(4) / 5] * 2)
    assert_array_equal(held.risks, np.multiply.outer(horizons or [5], models + np.arange(4)))
    first = held.first_repeats(1)
    assert first.cutoffs.shape == (2, 1, 4) and first.people.tolist() == [30, 31, 32, 33]
    assert_array_equal(first.predictions, held.predictions[:1])


def test_pooled_strata_keep_their_people_in_order_and_their_folds_apart():
    folded = replace(HELD, groups=np.arange(N)[None] % 4)
    pooled = OutOfFold.pool([folded[site == SITE] for site in range(3)])
    for name in ("people", "y", "predictions", "cutoffs"):
        assert_array_equal(getattr(pooled, name), getattr(folded, name))
    assert_array_equal(pooled.strata, SITE)
    assert_array_equal(pooled.groups == pooled.groups.T, np.tile(np.eye(12), (5, 5)))
    assert_array_equal(OutOfFold.pool([folded]).groups, folded.groups)
    assert pooled.groups.dtype == np.int64 and pooled.groups.min() == 0


def test_the_effective_size_is_kishs_over_the_factor():
    held = replace(HELD, weight=WEIGHT, inflation=1.7)
    assert_allclose(held.effective_size, N / (1 + (WEIGHT.std() / WEIGHT.mean()) ** 2) / 1.7)
    assert HELD.effective_size == N and HELD.cutoffs.shape == (2, 1, N)


def test_matched_cutoffs_call_the_given_shares_of_those_whose_outcome_is_known():
    is_known, shares = np.arange(N) >= 20, np.array([0, 0.3, 0.85, 1])
    held = replace(HELD, y=np.where(is_known, Y, np.nan), risks=HELD.predictions[None])
    matched = held.matching(shares).matched
    assert matched.shape == (4, 1, N) and matched[[0, 3], 0, 0].tolist() == [np.inf, -np.inf]
    assert_allclose((held.predictions >= matched)[:, 0, is_known].mean(axis=1), shares)
    by_class = replace(held, risks=X[:, None]).matching(shares[1:3])
    assert_allclose((X[:, None] >= by_class.matched)[:, 0, is_known].mean(axis=1), shares[1:3])
    assert_array_equal(by_class.at_rule(1).matched, by_class.matched[1:])
    assert_array_equal(held.at_rule(1).called(), held.predictions >= 1.9)
    assert_array_equal(held.called(), held.predictions >= 0.3)


@pytest.mark.parametrize("n_sites", [2, 3])
def test_a_figure_within_sites_compares_only_people_of_one_site_and_fold(n_sites):
    folds, sites = np.arange(N) // 30, np.where(n_sites > SITE, SITE, -1)
    held = replace(HELD, sites=sites, groups=folds[None])
    cells = [(sites == site) & (folds == fold) for site in range(n_sites) for fold in (0, 1)]
    within = np.average(
        [roc_auc_score(Y[cell], X[0, cell]) for cell in cells],
        weights=[Y[cell].sum() * (1 - Y[cell]).sum() for cell in cells],
    )
    for overall, share in (
        (Estimate(0.95, 0.6, 1), (0.95 - within) / 0.45),
        (Estimate(0.52, 0.51, 1), 0),
        (Estimate(0.95, 0.4, 1), None),
        (Estimate(0.95), None),
    ):
        found = between_sites(AUC, held, overall)
        assert (found.sites, found.within.estimate, found.share) == pytest.approx(
            (n_sites, within, share)
        )
    overall = Estimate(0.9, 0.8, 1)
    assert between_sites(AUC, replace(held, y=1 - Y), overall).share == 1
    assert between_sites(AUC, held[sites < 1], overall) is None
    assert between_sites(BRIER, held, overall) is between_sites(AUC, HELD, overall) is None


def test_predictors_are_grouped_from_a_mean_correlation_of_six_tenths_with_any_of_their_columns():
    unit = hadamard(16)[1:]

    def near(column, correlation, noise):
        return correlation * unit[column] + np.sqrt(1 - correlation**2) * unit[noise]

    x = np.array([unit[0], unit[1], near(1, -0.62, 2), unit[3], near(3, 0.58, 4), unit[5], unit[5]])
    data = replace(Dataset.plain(x.T, Y[:16]), predictor_of=np.array([0, 0, 1, 2, 3, 4, 5]))
    assert sorted(group.tolist() for group in correlated_groups(data)) == [[0, 1], [4, 5]]
    assert correlated_groups(data.with_columns([0, 1])) == []


def test_dropout_weights_are_inverse_chances_from_a_ridge_as_strong_as_five_people():
    x, rows, exempt = X.copy(), np.arange(5, N), np.arange(N) % 7 == 0
    x[0, 8] = -7
    observed, counted = x[0] + X[1] / 2 > -0.3, ~exempt[5:]
    standard = scale(x[:, 5:][:, counted].T)
    fit = LogisticRegression(C=0.2, tol=1e-9).fit(standard, observed[5:][counted])
    expected = np.ones(N - 5)
    expected[counted] = np.clip(1 / fit.predict_proba(standard)[:, 1], 1, 20)
    assert expected.max() == 20
    assert_allclose(DropoutWeights(x, observed, exempt)(rows), expected, rtol=2e-3)
    for plain in (
        DropoutWeights(x[:0], observed),
        DropoutWeights(x, Y < 2),
        DropoutWeights(x, Y > 2),
    ):
        assert_array_equal(plain(rows), 1)
    assert DropoutWeights(x, np.arange(N) == 9)(rows).min() > 10


@pytest.mark.parametrize("has_deaths", [False, True])
def test_worsening_weights_give_each_state_its_share_by_the_illness_death_model(has_deaths):
    rng = np.random.default_rng(1)
    onset, end = rng.exponential(4 * np.exp(-X[0] / 2)), rng.uniform(0.5, 6, N) * (X[1] < 1.3)
    found, died = np.ceil(onset) < end, (end > 0) & (rng.random(N) < 0.5)
    onsets = Onsets(
        np.floor(np.fmin(onset, end)), np.where(found, np.ceil(onset), np.nan), end, died
    )
    worse = found & (onset < 3)
    dead = has_deaths & died & (end < 3) & ~worse
    dropout, rows = DropoutWeights(X, worse | dead | (end > 3)), np.arange(5, N)
    weights = WorseningWeights(dropout, onsets, worse, dead, 3.0)(rows)
    standard, followed = scale(X[:, rows].T).T, end[rows] > 0
    fit = IllnessDeath(standard[:, followed], onsets[rows][followed], np.ones(sum(followed))).fit(1)
    shares = fit.incidence(np.array([3.0]), standard).mean(axis=(1, 2)) * [1, has_deaths]
    groups = np.array([worse, dead, dropout.observed & ~worse & ~dead])[:, rows]
    assert_allclose(groups @ weights / rows.size, [*shares, 1 - shares.sum()])
    assert np.ptp((weights / dropout(rows))[groups[2]]) < 1e-12


HAZARDS = Hazards(
    times=np.array([1.0, 2, 3]),
    marks=np.array([0, 2]),
    event=np.array([0.2, 0.2, 0.7]),
    competing=np.array([0.1, 0.1, 0.4]),
    competing_coefficients=np.array([0.4]),
    covariance=np.array([[0.09]]),
    centres=np.array([[0.2], [-0.3]]),
    baseline_variance=np.array([0.05, 0.02]),
)


@pytest.mark.parametrize("competing", [(0, 0), (0, 0.3), (0.1, 0.3)])
def test_risks_are_the_transition_probabilities_of_a_markov_chain(competing):
    hazards = replace(HAZARDS, competing=np.cumsum([competing[0], 0, competing[1]]))
    x = np.array([[-1.2, 0.8]])
    for value, found in zip(x[0], hazards.risks(0.7 * x[0], x).T, strict=True):
        state, expected = np.array([1.0, 0, 0]), []
        for steps in np.transpose([[0.2, 0.5], competing]):
            rates = steps * np.exp(np.array([0.7, 0.4]) * value)
            state = state @ expm(np.pad([[-rates.sum(), *rates]], [(0, 2), (0, 0)]))
            expected.append(state[1])
        assert_allclose(found, expected)
    extreme = hazards.risks(np.array([-900, 900, 900]), np.array([[-9000, 0, 9000]]))
    assert np.isfinite(extreme).all() and extreme[:, 1] == pytest.approx(1)


def test_a_band_is_normal_on_the_log_cumulative_hazard():
    x, risks = np.array([[-1.2, 0.8, 1e9]]), np.array([[0.1, 0.3, 0.2], [0.4, 0.6, 0.5]])
    error = np.hypot(0.3 * (x[:, :2] - [[0.2], [-0.3]]), np.sqrt([[0.05], [0.02]]))
    limits = norm.interval(0.95, np.log(-np.log1p(-risks[:, :2])), error)
    found = np.array(HAZARDS.band(risks, x))
    assert_allclose(found[..., :2], -np.expm1(-np.exp(limits)))
    assert_allclose(found[..., 2], [[0, 0], [1, 1]], atol=1e-12)


def test_stored_hazards_must_agree_in_their_shapes():
    assert HAZARDS.fits(1) and HAZARDS.horizons.tolist() == [1, 3]
    for name, value in asdict(HAZARDS).items():
        assert not replace(HAZARDS, **{name: value[1:]}).fits(1), name
    for marks in ([-1, 2], [0, 3]):
        assert not replace(HAZARDS, marks=np.array(marks)).fits(1)
    none = {name: getattr(HAZARDS, name)[:0] for name in ("marks", "centres", "baseline_variance")}
    assert not replace(HAZARDS, **none).fits(1)


def test_hazards_are_breslows_on_a_grid_of_forty_steps_that_holds_the_horizons():
    time, event = np.exp(X[1] - X[0] / 2), np.arange(N) % 3 * 1.0
    slopes = PHReg(time, X[:1].T, event == 1).fit().params
    hazards = fit_hazards(
        Sample(X[:1], time, np.ones(N), "survival", event), slopes @ X[:1], (1.05, 4.04)
    )
    assert_allclose(hazards.times, sorted([1.05, *np.arange(1, 41) * 0.101]))
    (rival,) = hazards.competing_coefficients
    assert_allclose(PHReg(time, X[:1].T, event == 2).score([rival]), rival, rtol=1e-6)
    for kind, slope, found in ((1, slopes[0], hazards.event), (2, rival, hazards.competing)):
        steps = (event == kind) / (np.less_equal.outer(time, time) @ np.exp(slope * X[0]))
        assert_allclose(found, np.greater_equal.outer(hazards.times, time) @ steps)
    information = -PHReg(time, X[:1].T, event == 1).hessian(slopes)
    assert_allclose(1 / hazards.covariance, information + 0.01)
