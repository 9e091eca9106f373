"""From a cohort's visits to a trial's course, on simulated people whose truth is known."""

from dataclasses import astuple

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from prodroma import ProdromaError
from prodroma.expressions.values import Visits
from prodroma.stats.estimate import Estimate
from prodroma.trials import enrichment, sizing
from prodroma.trials.fresh_baseline import FreshBaseline
from prodroma.trials.options import Design
from prodroma.trials.trajectories import Scores, ScoreSample

DESIGN = Design(visits=(0, 1.5, 3), analysis="ancova")
YEARS = np.array(DESIGN.visits)
NO_AGEING = Estimate(0.0)


def people(n, seed=0):
    """Scores at the planned visits, and a prognosis."""
    rng = np.random.default_rng(seed)
    prognosis = rng.normal(3, 1.5, n)
    slopes = 0.3 * prognosis + rng.normal(0, 0.5, n)
    return rng.normal(9, 2, (n, 1)) + np.outer(slopes, YEARS) + rng.normal(
        0, 0.6, (n, 3)
    ), prognosis


def scores_of(y, time=YEARS):
    person, seen = np.nonzero(~np.isnan(y))[0], ~np.isnan(y)
    return Scores(person, np.broadcast_to(time, y.shape)[seen], y[seen], len(y))


def sample_of(y, sign=1, ageing=NO_AGEING, design=DESIGN, **more):
    return ScoreSample(design, scores_of(y), sign, ageing, 0, **more)


def leaving(y):
    """Those who decline most by the second visit miss the third."""
    return np.where((y[:, 1:2] - y[:, :1] > 2) & (YEARS == 3), np.nan, y)


def test_scores_are_the_members_within_the_trial():
    person = np.array([0, 0, 1, 1, 1, 1, 1, 2, 2, 3, 3])
    time = np.array([0, 1, -1, 0, 1, 3.4, 3.6, 0, 1, 0, 2])
    values = np.array([5, 6, 1, 2, np.nan, 7, 9, 4, np.nan, 8, 5])
    visits = Visits(person, time, np.array([0, 3, 7, 9]))
    scores = Scores.of(visits, values, np.arange(4) > 0, DESIGN)
    assert (scores.person.tolist(), scores.value.tolist()) == ([0, 0, 1, 2, 2], [2, 7, 4, 8, 5])
    assert_allclose(scores.changes(), [5, np.nan, -3])
    assert scores.rows_at(DESIGN).tolist() == [[0, -1, 1], [2, -1, -1], [3, 4, -1]]


@pytest.mark.parametrize(("late", "rows"), [(19, [0, -1, 1]), (20, [0, 1, -1])])
def test_where_few_reach_the_last_window_it_widens_and_a_visit_counts_once(late, rows):
    time = np.array([0, 2.6] + [0, 3] * late)
    scores = Scores(np.arange(late + 1).repeat(2), time, time, late + 1)
    assert scores.rows_at(Design(visits=(0, 2.5, 3)))[0].tolist() == rows


def test_the_course_of_complete_scores_is_their_weighted_mean_and_covariance():
    (y, _), counts = people(60), np.random.default_rng(0).integers(0, 4, 60)
    course = sample_of(y, ageing=Estimate(0.2)).course(1.0 * counts)
    repeated = y.repeat(counts, axis=0)
    assert_allclose(course.change, (repeated - repeated[:, :1]).mean(axis=0), atol=1e-6)
    assert_allclose(course.treatable, course.change - 0.2 * YEARS)
    assert_allclose(course.covariance, np.cov(repeated.T), rtol=1e-6)
    helped = sample_of(y, ageing=Estimate(-0.2)).course(1.0 * counts)
    assert_allclose(helped.treatable, course.change)


def test_those_who_left_are_given_what_the_stayers_regression_predicts():
    y = leaving(people(200)[0])
    stays = ~np.isnan(y[:, 2])
    last = sm.OLS(y[stays, 2], sm.add_constant(y[stays, :2])).fit()
    completed = np.column_stack([y[:, :2], last.predict(sm.add_constant(y[:, :2]))])
    covariance = np.cov(completed.T) + np.diag([0, 0, last.ssr / (stays.sum() - 1)])
    sample, weights = sample_of(y), np.ones(200)
    course = sample.course(weights)
    assert_allclose(course.change, completed.mean(axis=0) - y[:, 0].mean(), atol=1e-6)
    assert_allclose(course.covariance, covariance, rtol=1e-6)
    pool = sample.pool(weights, None, np.random.default_rng(0))
    assert_allclose(pool.y.mean(axis=0), course.change, atol=0.02)
    assert_allclose(np.cov(pool.y.T), covariance, rtol=0.02)
    sample.refuse_too_few(np.where(stays, 10.1 / stays.sum(), 1), "them")
    with pytest.raises(ProdromaError, match="fewer than 10"):
        sample.refuse_too_few(np.where(stays, 9.9 / stays.sum(), 1), "them")


def test_a_prognostic_score_is_adjusted_for_only_if_it_points_the_right_way():
    (y, prognosis), weights = people(80), np.ones(80)
    sample = sample_of(y)
    left = sm.OLS(y, sm.add_constant(prognosis)).fit()
    residual = y - sm.add_constant(prognosis) @ left.params
    changes = np.array([[-1, 1, 0], [-1, 0, 1]])
    found = sample.course(weights, prognosis).covariance
    assert_allclose(changes @ found @ changes.T, np.cov(changes @ residual.T, ddof=2), rtol=1e-6)
    assert_allclose(sample.course(weights, -prognosis).covariance, np.cov(y.T), rtol=0.02)
    chosen = 1.0 * (prognosis > 3)
    pool = sample.pool(chosen, prognosis, np.random.default_rng(0))
    assert pool.scores.mean() == pytest.approx(stats.zscore(prognosis)[chosen > 0].mean(), abs=1e-3)
    assert_allclose(np.cov(pool.y.T), np.cov(y[chosen > 0].T, ddof=0), rtol=2e-3)


def test_visits_off_schedule_are_moved_along_each_persons_curve():
    rng, n = np.random.default_rng(0), 1500
    prognosis, time = rng.normal(size=n), YEARS + rng.uniform(0, 0.45, (n, 3)) * (YEARS > 0)
    own = rng.normal(9, 1, (n, 1)) + rng.normal(0, 0.1, (n, 3))

    def at(when):
        return own + 0.5 * when**2 + prognosis[:, None] * (when + 0.2 * when**2)

    moved = ScoreSample(DESIGN, scores_of(at(time), time), 1, NO_AGEING, 0, prognosis).y
    assert_allclose(moved, at(YEARS) - own[:, 0].mean(), atol=0.015)


def test_a_skipped_visit_is_drawn_given_the_others():
    y = people(3000)[0]
    skips = np.arange(3000) % 2 == 0
    filled = sample_of(np.where(skips[:, None] & (YEARS == 1.5), np.nan, y)).y + y[:, 0].mean()
    assert_allclose(filled[:, ::2], y[:, ::2])
    drawn, true = (
        sm.OLS(each[skips, 1], sm.add_constant(y[skips, ::2])).fit() for each in (filled, y)
    )
    assert_allclose([*drawn.params[1:], drawn.scale], [*true.params[1:], true.scale], atol=0.05)
    assert drawn.fittedvalues.mean() == pytest.approx(true.fittedvalues.mean(), abs=0.06)


def test_a_record_turns_a_falling_score_back():
    y = leaving(people(120)[0])
    weights = np.where(np.isnan(y[:, 2]), 1.5, 0.5)
    rising, falling = (sample_of(y, sign).record("all", weights) for sign in (1, -1))
    assert rising.slope.estimate > 0 and rising.people == weights.sum()
    assert astuple(falling.slope) == pytest.approx(-np.array(astuple(rising.slope))[[0, 2, 1]])
    for column, (mean, sd) in zip(y.T, falling.scores, strict=True):
        seen = sm.stats.DescrStatsW(column[~np.isnan(column)], weights[~np.isnan(column)])
        assert (mean, sd) == pytest.approx((-seen.mean, seen.std))
    few = np.where(np.isnan(y[:, 2]), 1.5, 4.9 / np.isfinite(y[:, 2]).sum())
    assert sample_of(y).record("all", few).scores[2] is None


def test_a_fresh_baseline_takes_out_its_error_and_adds_its_own():
    y, weights = people(15)[0], np.ones(15)
    x = stats.zscore(y[:, :1])
    fresh = FreshBaseline(x, x, np.array([0.3]), np.array([0.05]), -0.4, 0.5, 0.09)
    sample = sample_of(y, -1, Estimate.normal(0.2, 0.03**2), fresh=fresh)
    y[:, 0] -= 0.3 * x[:, 0] - 0.4
    course = sample.course(weights)
    assert_allclose(course.change, (y - y[:, :1]).mean(axis=0), atol=1e-6)
    assert_allclose(course.covariance, np.cov(y.T) + np.diag([0.91 * 15 / 14, 0, 0]), rtol=1e-6)
    assert sample.record("all", weights).baseline_error == pytest.approx(0.4)
    pool = sample.pool(weights, None, np.random.default_rng(0))
    assert pool.y[:, 0].var() == pytest.approx(y[:, 0].var() + 0.91, rel=0.03)
    chosen = np.tile(1.5 * (x[:, 0] > 0), (4000, 1))
    ageing, errors = doubts = sample.doubts(np.random.default_rng(0), 4000)
    assert_allclose([ageing.mean(), ageing.std()], [0.2, 0.03], rtol=0.03)
    drawn = sample.course(chosen, None, doubts)
    moved = drawn.change - sample.course(chosen[0]).change
    assert_allclose(moved, np.outer(errors[:, x[:, 0] > 0].mean(axis=1), [0, 1, 1]), atol=1e-9)
    assert_allclose(drawn.change - drawn.treatable, np.outer(ageing, YEARS), atol=1e-9)


def test_the_bootstrap_of_an_effect_has_its_textbook_spread():
    y, prognosis = people(400)
    ranks = np.array([stats.rankdata(prognosis) / 400] * 3)
    found = enrichment.Enrichment(sample_of(y), ranks, np.array([prognosis] * 3), DESIGN)
    moved, rng = found.deviations(ranks > 0.6, 0), np.random.default_rng(1)

    def effect(scores):
        left = np.linalg.det(np.cov(scores[:, ::2].T)) / scores[:, 0].var(ddof=1)
        return 0.25 * (scores[:, 2] - scores[:, 0]).mean() / left**0.5

    draws = [
        [effect(y[rows]), effect(y[rows][ranks[0, rows] > 0.6])]
        for rows in rng.integers(0, 400, (400, 400))
    ]
    plain, selected = np.transpose(draws)
    assert moved.shape == (8, 400) and abs(moved[0].mean()) < 0.3 * plain.std()
    spreads = [plain.std(), 1.5**0.5 * (selected - plain).std()]
    assert_allclose([moved[0].std(), (moved[2] - moved[0]).std()], spreads, rtol=0.12)
    courses = found.courses(1.0 * (ranks[0] > 0.6))
    assert sizing.effect_of(courses["enriched", "proportional"], DESIGN) == pytest.approx(
        effect(y[ranks[0] > 0.6])
    )
    assert_allclose(courses["enriched", "absolute"].treatable, (y - y[:, :1]).mean(axis=0))


def test_limits_of_a_size_and_a_fold_reduction_are_quantiles_of_the_effect():
    draws = np.linspace(0.1, 0.5, 41)
    sizes = np.ceil(2 * (stats.norm.isf([0.025, 0.2]).sum() / np.array([0.3, 0.49, 0.11])) ** 2)
    assert astuple(enrichment.size_of(DESIGN, 0.3, draws)) == tuple(sizes)
    assert enrichment.size_of(DESIGN, 0.3, draws - 0.2).low == sizes[0]
    assert enrichment.size_of(DESIGN, 0.3, draws + 0.2).high == sizes[0]
    plain = np.full(41, 0.2)
    found = astuple(enrichment.fold_reduction(0.3, 0.2, draws, plain))
    assert found == pytest.approx((2.25, 0.55**2, 2.45**2))
    assert astuple(enrichment.fold_reduction(-0.1, 0.2, draws - 0.3, plain))[:2] == (0, 0)
    assert enrichment.fold_reduction(0.3, 0.2, draws, draws - 0.12).estimate is None
    assert enrichment.fold_reduction(0.3, -0.01, draws, draws).estimate is None


@pytest.mark.parametrize("unit", [1e-6, 1e5])
def test_a_course_does_not_depend_on_the_scores_unit(unit):
    y, weights = leaving(people(100)[0]), np.ones(100)
    usual, scaled = (sample_of(each).record("all", weights) for each in (y, unit * y))
    assert_allclose(scaled.visit_covariance, unit**2 * np.array(usual.visit_covariance), rtol=1e-3)
    assert_allclose(astuple(scaled.slope), unit * np.array(astuple(usual.slope)), rtol=1e-3)


def test_a_slopes_interval_counts_only_the_visits_that_people_had():
    y = people(300)[0]
    y[:120, 2] = np.nan
    found = sample_of(y).record("all", np.ones(300))
    scores = scores_of(y)
    theirs = scores.line()
    assert_allclose(found.slope.high - found.slope.low, 3.92 * theirs.covariance[1, 1] ** 0.5, 0.02)
    line = [found.intercept_variance, found.covariance, found.slope_variance]
    assert_allclose(line, theirs.between[np.triu_indices(2)], atol=0.05)
