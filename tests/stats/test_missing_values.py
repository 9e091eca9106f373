"""Imputation, against the conditional distributions that it should draw from."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.linalg import hadamard
from scipy.spatial.distance import cdist

from prodroma.stats import chained, missing
from prodroma.stats.chained import imputations, make_compatible
from prodroma.stats.missing import conditional_draws, expected_values, fit_normal

COVARIANCE = np.array([[1.5, 0.8, -0.5], [0.8, 1, 0.1], [-0.5, 0.1, 0.7]])


def with_gaps(n=40, share=0.15):
    rng = np.random.default_rng(0)
    x = rng.multivariate_normal([-0.4, -0.2, 0], COVARIANCE, n).T
    return np.where(rng.random(x.shape) < share, np.nan, x).copy()


def conditional(person, mean, covariance):
    seen = ~np.isnan(person)
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    return mean + gain @ (person - mean)[seen], covariance - gain @ covariance[seen]


def em_rounds(x):
    """From the moments of available pairs, with every correlation shrunk."""
    kept = 0.98 * (1 - 3 / (3 + x.shape[1]) / 2)
    shrinking = np.where(np.eye(3), 1, kept)
    mean, covariance = np.zeros(3), shrinking * np.nanmean(x[:, None] * x, axis=2)
    while True:
        yield np.vstack([mean, covariance])
        filled, doubts = zip(
            *(conditional(person, mean, covariance) for person in x.T), strict=True
        )
        mean = np.mean(filled, axis=0)
        covariance = shrinking * (np.cov(filled, rowvar=False, ddof=0) + np.mean(doubts, axis=0))


@pytest.mark.parametrize("shift", [0.4, -0.6, 0.9, -2])
def test_em_goes_on_until_nothing_moves_by_a_third_of_a_standard_error(interpret, shift):
    interpret(missing)
    x = with_gaps() + np.array([[shift], [0], [0]])
    rounds = np.array([*islice(em_rounds(x), 9)])
    is_still = np.abs(np.diff(rounds, axis=0)).max(axis=(1, 2)) < 0.3 / 40**0.5
    assert_allclose(np.vstack(fit_normal(x, 5)), rounds[1 + is_still.argmax()])


@pytest.mark.parametrize(
    ("rounds", "work", "taken"), [(0, 99, 0), (2, 99, 2), (9, 2, 2), (9, 3, 3)]
)
def test_em_keeps_to_its_rounds_and_its_work(interpret, rounds, work, taken):
    """A round costs the cube of each row's gaps, which here is just under the number of cells."""
    x = with_gaps(share=0)
    x[1:, :14] = np.nan
    interpret(missing, MOST_ROUNDS=rounds, MOST_WORK=work, WITHIN_ERROR=0, SETTLED=0)
    assert_allclose(np.vstack(fit_normal(x, 5)), [*islice(em_rounds(x), 4)][taken])


def test_complete_constant_or_seldom_shared_columns_need_no_em():
    x = with_gaps(share=0)
    assert_allclose(np.vstack(fit_normal(x, 5)), next(em_rounds(x)))
    x[0, 9:] = x[1, :9] = np.nan
    x[2] = 0
    covariance = fit_normal(x, 5)[1]
    assert_allclose(covariance, np.diag([*np.diag(covariance)[:2], 1]), atol=1e-12)


def test_correlations_that_cannot_all_hold_lose_their_negative_part():
    impossible = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    found = missing._steadied(impossible, np.ones((3, 3), bool), 0.1)
    assert_allclose(np.linalg.eigvalsh(found), [0.1, 0.9 * 1.9 + 0.1, 0.9 * 1.9 + 0.1])


def test_draws_have_exactly_the_conditional_mean_and_covariance_in_batches(monkeypatch):
    x, slopes, seen = with_gaps(60, 0.5), np.array([1.0, -2, 0.5]), []
    whole = expected_values(x, COVARIANCE, slopes)
    monkeypatch.setattr(missing, "CELLS_AT_ONCE", 40)
    for rows, lacking, draws in conditional_draws(x, np.linalg.inv(COVARIANCE)):
        assert 20 <= lacking.size * lacking.shape[1] <= 45 or lacking.shape[1] == 1
        for row, columns, own in zip(rows, lacking, draws, strict=True):
            mean, covariance = conditional(x[:, row], np.zeros(3), COVARIANCE)
            assert_allclose(own.mean(axis=1), mean[columns], atol=1e-12)
            assert_allclose(np.cov(own, ddof=0), covariance[np.ix_(columns, columns)].squeeze())
        seen += rows.tolist()
    assert sorted(seen) == np.flatnonzero(np.isnan(x).any(axis=0)).tolist()
    assert_allclose(np.vstack(expected_values(x, COVARIANCE, slopes)), np.vstack(whole))


@pytest.mark.parametrize("count", [1, 16, 17])
def test_the_first_draws_are_evenly_spaced_quantiles_and_the_others_uncorrelated(count):
    points = missing._normal_points.__wrapped__(count)
    quantiles = stats.norm.ppf(np.linspace(1 / 64, 63 / 64, 32))
    assert points.shape == (count, 32)
    assert_allclose(np.sort(points[0]), stats.zscore(quantiles))
    assert_allclose(points[:16] @ points[:16].T / 32, np.eye(min(count, 16)), atol=1e-12)


def test_predictions_for_matching_are_least_squares_and_a_draw_from_their_posterior(interpret):
    interpret(chained)
    rng = np.random.default_rng(0)
    others, values = 3 * rng.normal(size=(2, 12)) + 900, rng.normal(size=9)
    fit = sm.OLS(values, sm.add_constant(others[:, :9].T)).fit()
    new = sm.add_constant(others[:, 9:].T)
    arguments = (others, np.tile(values, (3, 1)), np.arange(9), np.arange(9, 12))
    # Each of three unit draws gives one column of a root of the covariance.
    fitted, drawn = chained._predicted(*arguments, np.eye(3) / np.sqrt(fit.df_resid))
    assert_allclose(fitted[2], fit.fittedvalues, atol=1e-4)
    apart = drawn - fit.predict(new)
    assert_allclose(apart.T @ apart, new @ fit.cov_params() @ new.T, rtol=1e-3)


@pytest.mark.parametrize(("donors", "freedom"), [(2, 1), (3, 1), (5, 3)])
def test_drawn_predictions_follow_students_t(donors, freedom):
    x, values = np.array([[0.0, 0, 0, 0, 0, 0]]), np.array([0.3, -1.2, 0.8, 2.1, -0.4])[:donors]
    arguments = (x, np.tile(values, (8000, 1)), np.arange(donors), np.array([5]))
    _, drawn = chained._regressed(*arguments, np.random.default_rng(0))
    student = stats.t(freedom, values.mean(), values.std() / np.sqrt(freedom))
    assert stats.kstest(drawn[:, 0], student.cdf).statistic < 0.015


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("count", [4, 30])
def test_the_nearest_donors_are_those_of_a_full_search(interpret, columns, count):
    interpret(chained)
    rng = np.random.default_rng(0)
    offered, wanted = rng.normal(size=(columns, 12)), rng.normal(0, 2, (columns, 25))
    expected = cdist(wanted.T, offered.T).argsort(axis=1)[:, :count]
    assert_array_equal(chained._nearest(offered, wanted, count, rng), expected)
    tied = chained._nearest(np.zeros((columns, 40)), np.zeros((columns, 60)), 1, rng)
    assert np.unique(tied).size > 15


def tables(x, count=1, predictor_of=None, groups=None, beside=None):
    n_columns, n = x.shape
    drawn = imputations(
        x,
        np.arange(n_columns) if predictor_of is None else np.array(predictor_of),
        beside or (lambda table, predictor: np.empty((0, n))),
        np.zeros(n, np.int64) if groups is None else groups,
        np.random.default_rng(0),
    )
    return np.array([*islice(drawn, count)])


@pytest.mark.parametrize("unit", [1e-9, 1e6])
def test_imputed_values_keep_the_regression_where_high_ones_go_missing(unit):
    rng = np.random.default_rng(0)
    age, outcome, noise = rng.normal(size=(3, 1500))
    marker = 1e4 + 0.8 * age - 0.6 * outcome + 0.5 * noise
    gone = rng.logistic(size=1500) < age / 2 - 0.8
    x = np.array([unit * np.where(gone, np.nan, marker), age])
    (table,) = tables(x, beside=lambda table, predictor: outcome[None])
    assert_array_equal(table[:, ~gone], x[:, ~gone])
    assert np.isin(table[0, gone], x[0]).all()
    fit = sm.OLS(table[0, gone] / unit, sm.add_constant(np.array([age, outcome]).T[gone])).fit()
    assert_allclose([*fit.params, fit.scale**0.5], [1e4, 0.8, -0.6, 0.5], atol=0.09, rtol=0)


def test_a_category_is_borrowed_whole_and_a_column_without_values_is_left_at_zero():
    level = np.arange(90) % 3
    x = np.vstack([level == 1, level == 2, level == 1, level == 2, np.full(90, np.nan), level * 0])
    x[:2, :9] = x[5, 20:25] = np.nan
    for table in tables(x, 3, [0, 0, 1, 1, 2, 3]):
        assert_array_equal(table[:2], table[2:4])
        assert not table[4:].any()


@pytest.mark.parametrize(("donors", "is_within"), [(15, True), (14, False)])
def test_people_borrow_within_their_group_if_each_has_fifteen_donors(donors, is_within):
    groups = np.repeat([1, 2, 0, 1, 2], [donors, 40, 3, 10, 10])
    x = np.where(np.arange(groups.size) < groups.size - 20, groups, np.nan)[None]
    assert (tables(x, 3, groups=groups) == groups).all() == is_within
    groups[-1] = 3
    assert (tables(x, 3, groups=groups)[..., -20:-1] != groups[-20:-1]).any()


def test_each_of_the_five_nearest_in_a_bootstrap_of_the_donors_is_as_likely():
    """The first donor is as near as can be, and each of the others further than the last."""
    x = np.tile(np.append(np.arange(1.0, 13), np.zeros(40)), (2, 1))
    x[0, 12:] = np.nan
    found = tables(x, 150)[:, 0, 12:]
    among_five = np.minimum(np.arange(13), 5) / 5
    at_most = [stats.binom.pmf(np.arange(13), 12, k / 12) @ among_five for k in range(1, 13)]
    assert_allclose([np.mean(found <= k) for k in range(1, 13)], at_most, atol=0.04)


@pytest.mark.parametrize(
    ("gaps", "warm_up", "apart"), [((9, 0), 1, 1), ((3, 2), 4, 1), ((3, 5), 8, 2)]
)
def test_more_gaps_get_more_sweeps(gaps, warm_up, apart):
    x, asked = with_gaps(share=0), []
    x[0, : gaps[0]] = x[1, 9 : 9 + gaps[1]] = np.nan

    def beside(table, predictor):
        asked.append(predictor)
        return np.empty((0, 40))

    tables(x, 3, beside=beside)
    # It is asked once more, to choose the columns to impute from.
    assert asked.count(0) == 1 + warm_up + 2 * apart


def test_a_wide_table_imputes_from_the_columns_closest_to_the_predictor_or_the_outcome(monkeypatch):
    used, regressed = [], chained._regressed

    def watched(others, *arguments):
        used.append(others[:-1, -2:])
        return regressed(others, *arguments)

    for name, value in (("MOST_WORK", 20), ("LEAST_HELPERS", 3), ("_regressed", watched)):
        monkeypatch.setattr(chained, name, value)
    rng, unit = np.random.default_rng(0), hadamard(64)[1:]
    loadings = np.array([[0, 0.1, -3, 0.2, 0, 1, 0.3], [0.1, 2, 0, 0, -0.7, 0, 0]]).T
    x = np.vstack([unit[0], loadings @ unit[:2] + unit[2:9]])
    x = x * rng.uniform(0.1, 50, (8, 1)) + rng.normal(0, 99, (8, 1))
    whole = x.copy()
    x[0, :9] = x[1, 9] = np.nan
    tables(x, beside=lambda table, predictor: 40 + 9.0 * unit[[1]])
    assert set(used[0][:, 0]) == set(whole[[2, 3, 5, 6], -2])
    assert len(used[1]) == 3


def test_compatible_values_are_drawn_in_proportion_to_the_outcomes_likelihood():
    """With nothing to predict from, all five people's values are on offer."""
    rng, drawn, chances = np.random.default_rng(0), [], np.array([0.05, 0.1, 0.15, 0.3, 0.4])
    gaps = np.array([[False] * 5, [True, True, False, True, True], [True, True, False, True, True]])

    def log_likelihood(x, people):
        assert (x[0] == people % 2).all() and (x[2] == -x[1]).all()
        return np.log(chances[(x[1].astype(int) + people) % 5])

    for _ in range(150):
        table = np.array([np.arange(5) % 2, np.arange(5.0), -np.arange(5.0)])
        make_compatible(table, gaps, np.array([0, 1, 1]), log_likelihood, rng)
        assert table[1, 2] == 2 and (table[2] == -table[1]).all()
        drawn += ((table[1] + np.arange(5)) % 5)[gaps[1]].tolist()
    assert_allclose(pd.Series(drawn).value_counts(normalize=True).sort_index(), chances, atol=0.04)


def test_the_present_value_is_on_offer_once_in_place_of_the_furthest():
    table, offers = np.tile(np.arange(200.0), (2, 1)), []
    table[1, 100] = 103.5
    gaps = np.zeros(table.shape, bool)
    gaps[1, [100, 150]] = True

    def log_likelihood(x, people):
        offers.extend(x[1].reshape(2, 20))
        return np.zeros(people.size)

    make_compatible(table, gaps, np.arange(2), log_likelihood, np.random.default_rng(0))
    assert offers[0].tolist().count(103.5) == offers[1].tolist().count(150) == 1
    table[0] = 0
    make_compatible(table.copy(), gaps, np.arange(2), log_likelihood, np.random.default_rng(0))
    assert [own[-1] for own in offers[2:]] == table[1, [100, 150]].tolist()


@pytest.mark.parametrize("kind", ["measure", "few values", "two columns"])
def test_a_measure_borrows_its_neighbours_residuals_and_others_their_values(kind):
    age, offers = np.arange(200.0), []
    marker = 3 * age + (-1) ** age if kind != "few values" else age // 10
    table = np.array([age, marker, -marker][: 3 if kind == "two columns" else 2])
    gaps = np.zeros(table.shape, bool)
    gaps[1:, 150] = True

    def log_likelihood(x, people):
        offers.extend(x[1])
        return np.zeros(people.size)

    owners = np.array([0, 1, 1][: len(table)])
    make_compatible(table, gaps, owners, log_likelihood, np.random.default_rng(0))
    if kind == "measure":
        assert_allclose(np.abs(np.array(offers) - 450), 1, atol=0.3)
    else:
        assert np.isin(offers, marker).all()
