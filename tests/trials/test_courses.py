"""An endpoint's course and the figures that state it, against integrals and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit, logit

from prodroma import ProdromaError
from prodroma.expressions.values import Values
from prodroma.trials import normal_scores
from prodroma.trials.course import EventCourse, ScoreCourse, arms, exposure, retention
from prodroma.trials.endpoints import EventSample, windows_of
from prodroma.trials.options import Design
from prodroma.trials.stated import StatedCourse, figures_of, refuse_months

YEARS = np.array([0, 0.6, 1.5, 2.5])
DESIGN = Design(visits=tuple(YEARS + 0.25), slowing=0.35)
FACTOR = np.tril(np.random.default_rng(0).uniform(0.4, 1.5, (4, 4)))
CHANGE = np.array([0, 0.4, 1.3, 2.9])
SCORE = ScoreCourse(YEARS, CHANGE, CHANGE, FACTOR @ FACTOR.T).beyond(0.3)
EVENT = EventCourse(YEARS, np.array([0, 0.1, 0.25, 0.45]))
LINE = {"slope": -0.7, "slope_variance": 0.3, "residual_variance": 0.45, "intercept_variance": 1.7}


def test_arms_are_whole_and_people_leave_from_the_first_visit():
    assert arms(DESIGN.but(ratio=1.5), 10.2) == (11, 17)
    assert arms(DESIGN.but(ratio=1.1), 50 + 1e-9) == (50, 55)
    assert_allclose(retention(DESIGN.but(dropout=0.2)), stats.expon.sf(YEARS * -np.log(0.8)))


def test_exposure_is_the_time_on_a_treatment_that_works():
    design = DESIGN.but(delay=0.8, discontinuation=0.3)
    worked = [integrate.quad(lambda t: 0.7**t, 0.8, max(end, 0.8))[0] for end in YEARS]
    assert_allclose(exposure(design) * np.diff(YEARS), np.diff(worked))
    stopped = exposure(design, np.array([0.5, 1.1, 2.0]))
    assert_allclose(stopped, [[0, 0, 0], [0, 1 / 3, 0], [0, 7 / 9, 0.5]])
    assert_allclose(SCORE.benefit(DESIGN), 0.35 * (CHANGE - 0.3 * YEARS))


def test_dilution_gives_the_moments_of_the_mixture():
    others = ScoreCourse(YEARS, 0.2 * YEARS, 0 * YEARS, 1.3 * np.eye(4))
    ageing = ScoreCourse(YEARS, 0.3 * YEARS, 0 * YEARS, SCORE.covariance)
    for stated, rest in ((others, others), (None, ageing)):
        mean = np.average([SCORE.change, rest.change], axis=0, weights=[0.7, 0.3])
        squares = [each.covariance + np.outer(each.change, each.change) for each in (SCORE, rest)]
        second = np.average(squares, axis=0, weights=[0.7, 0.3])
        mixed = SCORE.diluted(0.7, stated)
        assert_allclose(mixed.change, mean)
        assert_allclose(mixed.covariance, second - np.outer(mean, mean))
        assert_allclose(mixed.benefit(DESIGN), 0.7 * SCORE.benefit(DESIGN))


def test_a_straight_course_is_the_same_line_at_other_visits():
    stated, later = StatedCourse(**LINE, covariance=0.2, ageing_slope=-0.1), (0, 1, 2.2, 4)
    moved, expected = stated.course(DESIGN).at(np.array(later)), stated.course(Design(visits=later))
    for name in ("change", "treatable", "covariance"):
        assert_allclose(getattr(moved, name), getattr(expected, name), atol=1e-9)
    assert_allclose(expected.treatable, 0.6 * np.array(later))
    assert expected.covariance[3, 3] == pytest.approx(1.7 + 8 * 0.2 + 16 * 0.3 + 0.45)
    adjusted = stated.course(Design(visits=later), adjustment=0.4).covariance[3, 3]
    assert adjusted == pytest.approx(expected.covariance[3, 3] - 16 * 0.3 * 0.4)


def test_a_pilots_error_is_that_of_its_mean():
    last_change = np.linalg.norm(FACTOR[-1] - FACTOR[0])
    assert SCORE.pilot_error() == pytest.approx(last_change / (2.9 - 0.75))
    roots = np.sqrt(np.random.default_rng(0).binomial(10_000, 0.45, 20_000))
    assert EVENT.pilot_error() == pytest.approx(100 * roots.std() / roots.mean(), rel=0.02)


def test_treatment_raises_an_events_survival_to_the_hazard_ratio():
    free, others = 1 - EVENT.risk, EventCourse(YEARS, EVENT.risk / 3)
    assert_allclose([EVENT.free(), EVENT.free(DESIGN)], [free, free**0.65])
    assert_allclose(EVENT.diluted(0.8).free(DESIGN), 0.8 * free**0.65 + 0.2 * free)
    assert_allclose(EVENT.diluted(0.8, others).free(), 1 - EVENT.risk * (0.8 + 0.2 / 3))
    assert np.isfinite(EventCourse(YEARS, np.array([0, 0.5, 1, 1])).hazards).all()
    steady = StatedCourse(event_risk=0.45).course(DESIGN)
    assert_allclose(steady.at(np.array([0, 1, 5])).risk, 1 - 0.55 ** np.array([0, 0.4, 2]))


def test_printed_figures_are_those_of_changes_and_give_the_course_back():
    figures = figures_of(SCORE, -1)
    changes = np.vstack([FACTOR[0], FACTOR[1:] - FACTOR[0]])
    assert_allclose(figures["visit_covariance"], (changes @ changes.T)[np.tril_indices(4)], 1e-4)
    again = StatedCourse(**figures, ageing_slope=-0.3).course(DESIGN, adjustment=0.25)
    assert_allclose([again.change, again.treatable], [SCORE.change, SCORE.treatable])
    assert_allclose(again.covariance, 0.75 * SCORE.covariance, rtol=1e-3)
    assert_allclose(StatedCourse(**figures_of(EVENT, 1)).course(DESIGN).risk, EVENT.risk)
    spread = StatedCourse(mean_change=0.5, sd=3).course(DESIGN)
    assert_allclose(spread.change, 0.2 * YEARS)
    assert spread.pilot_error() == pytest.approx(3 / 0.5)


@pytest.mark.parametrize(
    ("figures", "visits", "analyses"),
    [
        ({"mean_change": 1, "sd": 2}, 2, ["ancova", "mmrm"]),
        ({"mean_change": 1, "sd": 2}, 3, ["ancova"]),
        (LINE | {"intercept_variance": None}, 3, ["slopes"]),
        (LINE, 2, ["slopes", "mmrm", "ancova"]),
        ({"event_risk": 0.2}, 3, ["logrank"]),
    ],
)
def test_figures_allow_only_the_analyses_that_they_suffice_for(figures, visits, analyses):
    assert StatedCourse(**figures).analyses(visits) == analyses


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        (LINE | {"covariance": -0.72}, "larger than"),
        ({"mean_change": [1, 2], "sd": 2}, "each of the 3 visits"),
        ({"mean_change": 1, "visit_covariance": [1, 0, 1]}, "has 10 figures"),
        ({"mean_change": 1, "visit_covariance": [1, 2, 1, 0, 0, 1, 0, 0, 0, 1]}, "not positive"),
        ({"event_risk": [0.1, 0.3, 0.25]}, "never fall"),
        ({"event_risk": 0}, "above 0"),
    ],
)
def test_figures_that_describe_no_course_are_refused(figures, message):
    with pytest.raises(ProdromaError, match=message):
        StatedCourse(**figures).course(DESIGN)


def test_figures_at_their_limits_are_taken():
    line = StatedCourse(**LINE, covariance=-0.7145).line()
    assert line.between[0, 1] == pytest.approx(-np.sqrt(0.51), rel=1e-9)
    bare = StatedCourse(slope=0.4, slope_variance=0, residual_variance=3)
    assert not bare.line().between.any() and bare.sign == 1
    assert StatedCourse(mean_change=[0.1, 0.2, -0.3], sd=1).sign == -1
    assert StatedCourse(event_risk=[0, 0, 0.2]).course(DESIGN).risk[-1] == pytest.approx(0.2)
    refuse_months(Design(visits=(1, 11)))
    with pytest.raises(ValueError, match="for a score"):
        StatedCourse(event_risk=0.2, ageing_slope=0.1)


@pytest.mark.parametrize(
    ("visits", "windows"),
    [
        ((0, 0.5, 1.2, 3), [[0, 0], [0.25, 0.85], [0.85, 1.7], [2.5, 3.5]]),
        ((0.4, 1.6), [[0, 0.8], [1.2, 2]]),
    ],
)
def test_a_window_reaches_halfway_to_the_next_visit_and_no_further_than_the_slack(visits, windows):
    assert_allclose(windows_of(Design(visits=visits)), windows, atol=1e-5)


def test_an_events_sample_is_the_weighted_kaplan_meier_curve():
    rng, design = np.random.default_rng(0), Design(visits=(0, 1.5, 3))
    time = rng.choice([0.6, 0.9, 1.2, 1.7, 2.25, 2.7, 3.3, 4], 90)
    event, weights = rng.choice([0.0, 1, 2], 90), rng.integers(1, 4, 90)
    sample = EventSample(design, Values(time, "event", event=event), np.ones(90, bool))
    planned = np.select([abs(time - 1.5) < 0.5, abs(time - 3) < 0.5], [1.5, 3], time)
    curve = stats.ecdf(
        stats.CensoredData.right_censored(planned.repeat(weights), (event != 1).repeat(weights))
    )
    assert_allclose(sample.course(1.0 * weights).risk, curve.cdf.evaluate([0, 1.5, 3]))
    record = sample.record("all", 1.0 * weights)
    assert record.people == weights.sum()
    assert_allclose(record.event_risk, curve.cdf.evaluate([1.5, 3]), rtol=1e-4)
    has_it, lasts = (event == 1) & (planned <= 3), planned >= 3
    for scarce in (has_it, lasts):
        sample.refuse_too_few(np.where(scarce, 10.01 / scarce.sum(), 5), "them")
    for scarce in (has_it, lasts):
        with pytest.raises(ProdromaError, match="fewer than 10"):
            sample.refuse_too_few(np.where(scarce, 9.9 / scarce.sum(), 5), "them")


def test_cutoffs_on_normal_scores_follow_bayes_rule():
    auc = stats.norm.cdf(1.3 / 2**0.5)
    risk = expit(logit(0.3) + stats.norm.logpdf(0.4, 1.3) - stats.norm.logpdf(0.4))
    found = stats.norm.sf(0.4, 1.3)
    assert normal_scores.sensitivity_at(risk, auc, 0.3) == pytest.approx(found)
    assert normal_scores.cutoff_at(found, auc, 0.3) == pytest.approx(risk)
    assert normal_scores.auc_through(found, stats.norm.cdf(0.4)) == pytest.approx(auc)


def test_selection_is_a_truncated_bivariate_normal():
    edge, risks = stats.norm.isf(0.35), np.array([0.1, 0.45])
    mean, variance = stats.truncnorm.stats(edge, np.inf)
    assert_allclose(normal_scores.selection(0.35, 0.6), [0.6 * mean, 0.36 * (1 - variance)])
    joint = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]])
    both = [joint.cdf([-edge, stats.norm.ppf(risk)]) for risk in risks]
    assert_allclose(0.35 * normal_scores.risk_if_selected(risks, 0.35, 0.6), both, atol=5e-5)
    assert normal_scores.selection(1, 0.6) == (0, 0)
    assert_allclose(normal_scores.risk_if_selected(risks, 1, 0.6), risks, rtol=1e-12)
