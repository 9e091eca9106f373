"""Cox regression, curves and onsets between visits at their edges, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar
from statsmodels.duration.hazard_regression import PHReg

from prodroma.stats import cox, illness_death, survival
from prodroma.stats.cox import CoxFit, RiskSets, fit_cox
from prodroma.stats.illness_death import IllnessDeath
from prodroma.stats.onsets import Onsets
from prodroma.stats.prompted_visits import chance_prompted

RNG, N = np.random.default_rng(0), 30
X = RNG.normal(size=(2, N))
TIME, EVENT = np.ceil(RNG.exponential(4 * np.exp(-X[0]))), RNG.choice(3, N, p=[0.2, 0.6, 0.2]) * 1.0
SETS = RiskSets(X, TIME, EVENT == 1, np.ones(N))
PLAIN = PHReg(TIME, X.T, EVENT == 1, ties="efron")


@pytest.mark.parametrize("penalty", [0.0, 1.7])
@pytest.mark.parametrize("start", [None, [4.0, -3.0]])
def test_cox_regression_soon_reaches_its_maximum_from_afar(monkeypatch, penalty, start):
    monkeypatch.setattr(cox, "MOST_STEPS", 8)
    monkeypatch.setattr(cox, "MOST_PENALISED_STEPS", 8)
    fit = SETS.maximise(penalty, start and np.array(start))
    b = fit.coefficients
    assert_allclose(PLAIN.score(b), penalty * b, atol=1e-8)
    assert_allclose(np.linalg.inv(fit.covariance), penalty * np.eye(2) - PLAIN.hessian(b))
    assert_allclose(fit.log_likelihood, PLAIN.loglike(b))


def test_a_repeated_column_shares_its_coefficient_and_has_a_positive_variance():
    fit = fit_cox(RiskSets(X[[0, 0, 1]], TIME, EVENT == 1, np.ones(N)))
    assert_allclose(fit.coefficients * [2, 2, 1], PLAIN.fit().params[[0, 0, 1]], rtol=1e-5)
    assert not fit.separated and np.diag(fit.covariance).min() > 0


@pytest.mark.parametrize(
    ("coefficients", "error", "runs_off"),
    [
        ([-3.4, 0], 6.9, True),
        ([-3.4, 0], 6.7, False),
        ([-3.3, 0], 99, False),
        ([-13.2, 0], 1, False),
        ([-13.4, 0], 1, True),
    ],
)
def test_a_hazard_ratio_runs_off_if_huge_and_under_half_its_error(coefficients, error, runs_off):
    """The column's range is 3, so it passes 10 between the second and third, and 40 at the end."""
    fit = CoxFit(np.array(coefficients), np.diag([error**2, 1]), 0.0)
    assert cox._runs_off(fit, np.array([[1.0, 4, 2], [0, 1, 0]])) == runs_off


def test_a_group_without_events_gets_the_rescuing_ridge():
    x = np.array([X[0], EVENT == 0])
    fit = fit_cox(RiskSets(x, TIME, EVENT == 1, np.ones(N)))
    score = PHReg(TIME, x.T, EVENT == 1, ties="efron").score(fit.coefficients)
    assert fit.separated and score == pytest.approx(0.5 * fit.coefficients)


def test_incidence_has_the_multinomial_variance_to_the_last_person():
    time, event = np.arange(1.0, 8), np.array([1.0, 2, 1, 1, 2, 1, 1])
    risk, variance = survival.cumulative_incidence(time, event, np.arange(8) + 0.5)
    assert_allclose(risk, np.array([0, 1, 1, 2, 3, 3, 4, 5]) / 7)
    assert_allclose(variance, risk * (1 - risk) / 7, atol=1e-15)


def test_censoring_weights_pass_each_censored_persons_share_to_those_who_outlast_them():
    for horizon in (1, 3, 4.5, TIME.max()):
        mass = np.ones(N)
        for when in np.unique(TIME[horizon > TIME]):
            gone, left = (when == TIME) & (EVENT == 0), when < TIME
            mass[left] *= 1 + mass[gone].sum() / mass[left].sum()
            mass[gone] = np.nan
        status, weight = survival.status_at(TIME, EVENT, horizon)
        assert_allclose(weight + 0 * status, mass)
        assert_allclose(status, (horizon >= TIME) * (EVENT == 1) + 0 * mass)
    last_two = survival.status_at(np.array([1.0, 2, 3]), np.array([1.0, 0, 1]), 4)
    assert_allclose(last_two, [[1, np.nan, 1], [1, 1, 2]])


def test_pairs_are_counted_as_by_brute_force(interpret):
    interpret(survival)
    score, group, end = X[0].round(1), np.arange(N) % 2, np.where(EVENT == 2, 99, TIME - EVENT / 2)
    pairs = (EVENT == 1)[:, None] & np.less.outer(end, end) & np.equal.outer(group, group)
    right = pairs * np.heaviside(np.subtract.outer(score, score), 0.5)
    expected = [(each + each.T).sum(axis=0) for each in (right, 1 * pairs)]
    assert_allclose(survival.concordant_pairs(TIME, EVENT, score, group), expected)


def test_each_person_has_one_time_and_event_to_be_ranked_by():
    onsets = Onsets(
        np.array([1.0, 2, 3]),
        np.array([4, np.nan, np.nan]),
        np.array([5.0, 6, 7]),
        np.arange(3) < 2,
    )
    assert (onsets.midpoints.tolist(), onsets.event.tolist()) == ([2.5, 6, 3], [1, 2, 0])


@pytest.mark.parametrize("fall", [-900, -3, -9e-4, 1e-9, 9e-4, 0.5, 900])
def test_an_onsets_place_in_its_span_is_a_truncated_exponential(fall):
    nodes, weights = np.polynomial.legendre.leggauss(30)
    place = (nodes + 1) / 2 * min(1, 30 / abs(fall))
    density = weights * np.exp(-abs(fall) * place)
    place = place if fall > 0 else 1 - place
    expected = np.average(place, weights=density), np.cov(place, aweights=density, ddof=0)
    assert_allclose(np.ravel(illness_death._within(np.array([fall], float))), expected, rtol=1e-7)


def test_exact_onsets_have_the_likelihood_of_a_piecewise_exponential():
    time, found = np.append(TIME[1:] / 9, 0), (EVENT == 1) | (np.arange(N) == N - 1)
    onsets = Onsets(time, np.where(found, time, np.nan), time, np.zeros(N, bool))
    likelihood = IllnessDeath(X, onsets, np.ones(N))
    fit = likelihood.fit(0.7)
    logs, slopes = fit.parameters[:12], fit.parameters[fit.of_onset]
    assert_allclose(slopes, fit.parameters[25:27])
    spent = np.diff(np.minimum(np.append(fit.knots, 99), time[:, None]))
    at_onset = logs[np.digitize(time, fit.knots) - 1] + slopes @ X
    expected = at_onset[found].sum() - np.exp(slopes @ X) @ spent @ np.exp(logs)
    assert_allclose(fit.log_likelihood, expected)
    assert_allclose(likelihood.ridge_path(np.array([0.7]), 1e-9), [[0, *slopes]])
    # With no deaths, their hazard stays where the penalty leans: half a death over the years.
    assert_allclose(np.exp(fit.parameters[12:24]), 0.5 / (time.sum() + 0.5))


def test_with_nobody_examined_the_hazard_of_onset_rests_on_half_a_case_in_half_a_year():
    onsets = Onsets(np.zeros(3), np.full(3, np.nan), np.zeros(3), np.zeros(3, bool))
    fit = IllnessDeath(np.empty((0, 3)), onsets, np.ones(3)).fit()
    assert_allclose(fit.knots, np.arange(12) ** 2 / 144)
    risk, _ = fit.mean_incidence(np.array([0.3, 2]), np.empty((0, 3)))
    assert_allclose(risk, stats.expon.cdf([0.3, 2]))


def gaps(share, n=60, seed=0):
    """Routine gaps, and gaps before a diagnosis of which this share were cut short."""
    rng = np.random.default_rng(seed)
    routine, before = (rng.normal(2, 0.3, size) for size in (200, n))
    return before * np.where(np.arange(n) < share * n, rng.random(n), 1), routine


@pytest.mark.parametrize(("share", "n"), [(0.3, 60), (0.8, 20)])
def test_the_chance_that_a_visit_was_prompted_is_a_posterior_in_the_likeliest_mixture(share, n):
    before, routine = gaps(share, n)
    width = np.median(routine) / 10
    is_near = np.abs(routine - before[:, None]) <= width / 2
    scheduled = before * (is_near.sum(axis=1) + 1) / width
    prompted = np.where(is_near, 0.5, routine > before[:, None]).sum(axis=1)
    best = minimize_scalar(
        lambda s: -np.log(s * prompted + (1 - s) * scheduled).sum(), bounds=(0, 1)
    )
    odds = chance_prompted(before, routine) / (1 - chance_prompted(before, routine))
    prior_odds = (odds * scheduled)[prompted > 0] / prompted[prompted > 0]
    assert_allclose(prior_odds, prior_odds[0])
    assert_allclose(prior_odds[0] / (1 + prior_odds[0]), best.x, atol=0.005)


@pytest.mark.parametrize(("share", "n"), [(0, 60), (0.8, 19), (0.05, 600), (0.1, 20)])
def test_no_visit_is_taken_as_prompted_unless_many_clearly_were(share, n):
    assert not chance_prompted(*gaps(share, n)).any()


def test_a_column_that_tells_nothing_keeps_the_variance_of_its_prior(monkeypatch):
    monkeypatch.setattr(illness_death, "FACTOR_SD", 0.7)
    onsets = Onsets(TIME - 1, np.where(EVENT == 1, TIME, np.nan), TIME + 1, np.zeros(N, bool))
    fit = IllnessDeath(np.zeros((1, N)), onsets, np.ones(N)).fit()
    assert_allclose(np.diag(fit.covariance)[24:], [0.49, 1e6, 1])


@pytest.mark.parametrize("penalty", [0.0, 0.6])
def test_a_cox_step_is_halved_until_it_gains(monkeypatch, penalty):
    tried, evaluate = [], SETS.evaluate
    monkeypatch.setattr(SETS, "evaluate", lambda score: tried.append(score) or evaluate(score))
    for name in ("MOST_STEPS", "MOST_PENALISED_STEPS"):
        monkeypatch.setattr(cox, name, 1)
    for start in np.random.default_rng(1).normal(0, 2.5, (12, 2)):
        step = np.linalg.solve(
            penalty * np.eye(2) - PLAIN.hessian(start), PLAIN.score(start) - penalty * start
        )

        def height(part, start=start, step=step):
            return (
                PLAIN.loglike(start + part * step)
                - penalty * np.sum((start + part * step) ** 2) / 2
            )

        part = next(part for part in 0.5 ** np.arange(20) if height(part) > height(0))
        assert SETS.maximise(penalty, start) is None
        assert_allclose(tried[-1], (start + part * step) @ SETS.x, rtol=1e-4)
