"""Observed risks, horizons and the checks of a time to an event, against statsmodels."""

from dataclasses import astuple, replace
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.duration.survfunc import SurvfuncRight

from prodroma.errors import StudyError
from prodroma.expressions.values import Seen, Values
from prodroma.outcomes import attendance, survival
from prodroma.outcomes.base import Asked, Outcome
from prodroma.outcomes.catalogue import KINDS
from prodroma.outcomes.survival import Proportionality
from prodroma.stats.cox import RiskSets, fit_cox, proportionality_tests
from prodroma.stats.estimate import risk_interval
from prodroma.stats.illness_death import IllnessDeath
from prodroma.stats.onsets import Onsets
from prodroma.stats.prompted_visits import chance_prompted
from prodroma.validation.dataset import Dataset
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.procedure import Procedure

RNG, N, KIND = np.random.default_rng(0), 60, KINDS["survival"]
X = RNG.normal(size=(2, N))
ONSET, END = RNG.exponential(4 * np.exp(-X[0])), RNG.uniform(1, 8, N)
TIME, EVENT = np.minimum(ONSET, END), 1.0 * (ONSET < END)
RISKS = expit(X[0] + np.array([[[-1.0]], [[0]], [[0.5]]]) + RNG.normal(0, 0.3, (2, N)))
FOUND = np.ceil(ONSET) < END
ONSETS = Onsets(np.floor(TIME), np.where(FOUND, np.ceil(ONSET), np.nan), END, X[1] > 0.8)


def asked(*horizons):
    return Asked(rules={}, prevalences=(), costs=None, horizons=horizons, seed=0)


def held_out(time, event, people=N):
    held = OutOfFold.fixed(np.arange(N), time, RISKS[-1, 0], np.empty(0))
    held = replace(held, predictions=RISKS[-1], groups=np.zeros((2, N), int), risks=RISKS)
    return replace(held, event=event)[np.arange(people)]


def timed(time, event, onsets=None):
    return Outcome("it", Values(time, "event", event=event), KIND, onsets=onsets)


def test_each_horizon_and_third_has_kaplan_meiers_risk():
    held, early = held_out(TIME, EVENT), np.sort(TIME[EVENT == 1])[3]
    figures = KIND.evaluate(held, timed(TIME, EVENT), asked(early, 3.0, 9.0), ())
    few, later = figures.horizons
    assert few.performance == {} and "followed for 9 years" in figures.notes[0]
    assert figures.competing_events is None and len(figures.calibration) == 2
    assert_allclose([few.predicted, later.predicted], RISKS[:2].mean(axis=(1, 2)))
    assert [*figures.held_out_columns(held)][::2] == ["event", "risk_3y"]
    thirds = np.searchsorted(
        np.quantile(RISKS[-1].sum(axis=0), [1 / 3, 2 / 3]), RISKS[-1].sum(axis=0)
    )
    for third, line in enumerate(figures.risk_groups):
        time, event = TIME[thirds == third], EVENT[thirds == third]
        assert line.years == pytest.approx([t for t in np.arange(31) * 0.3 if sum(time >= t) >= 5])
        curve = SurvfuncRight(time, event)
        free = np.append(1, curve.surv_prob)[np.searchsorted(curve.surv_times, line.years)]
        assert_allclose([each.estimate for each in line.values], 1 - free)
    few_free = KIND.evaluate(
        held_out(TIME, 1 + 0 * TIME), timed(TIME, EVENT), asked(np.sort(TIME)[-5]), ()
    )
    assert few_free.horizons[0].performance == {}
    for people, lines in ((30, 3), (29, 2)):
        few = KIND.evaluate(held_out(TIME, EVENT, people), timed(TIME, EVENT), asked(1.0), ())
        assert len(few.risk_groups) == lines


def test_before_the_first_event_the_limit_is_wilsons_for_none():
    found = survival._observed(held_out(TIME, EVENT), timed(TIME, EVENT), np.array([0, 1e-9]), X)
    none = sm.stats.proportion_confint(0, N, method="wilson")[1]
    assert_allclose([astuple(each) for each in found], [[0, 0, 0], [0, 0, none]])


def test_between_visits_the_observed_risk_is_refitted_on_the_held_out_risk():
    time, event = ONSETS.midpoints, ONSETS.event
    figures = KIND.evaluate(held_out(time, event), timed(time, event, ONSETS), asked(2.0, 4.0), ())
    score = sm.families.links.CLogLog()(RISKS[-1].mean(axis=0))[None]
    score -= score.mean()
    fit = IllnessDeath(score, ONSETS, np.ones(N)).settled_fit()
    expected = map(risk_interval, *fit.mean_incidence(np.array([2.0, 4]), score))
    assert_allclose([astuple(row.observed) for row in figures.horizons], [*map(astuple, expected)])
    assert figures.competing_events == sum(ONSETS.died & ~FOUND)


def test_completed_onsets_are_spread_evenly_among_people_of_like_risk(monkeypatch):
    monkeypatch.setattr(IllnessDeath, "completed", lambda self, fit, quantile: (quantile, quantile))
    quantile, _ = survival._completed(ONSETS, X[:1])
    for event in (0, 1):
        own = quantile[event == ONSETS.event][np.argsort(X[0, event == ONSETS.event])]
        assert max(stats.kstest(own[k : k + 8], "uniform").statistic for k in range(9)) < 0.2
    assert quantile[np.lexsort((X[0], ONSETS.event))[0]] == 0.5


@pytest.mark.parametrize(
    ("stated", "longest", "expected"),
    [((), 7.6, (2, 3, 5)), ((), 7.4, (1, 2, 3)), ((), 0.3, (0.1,)), ((4, 1, 4), 4.8, (1, 4))],
)
def test_horizons_are_the_longest_round_times_that_a_third_reach(stated, longest, expected):
    outcome, everyone = timed(np.linspace(0, longest, 61), np.ones(61)), np.ones(61, bool)
    assert KIND.adapt(Procedure(()), outcome, everyone, asked(*stated)).horizons == expected


def test_a_horizon_needs_ten_people_followed_so_long():
    outcome, everyone = timed(np.arange(1.0, 31), np.ones(30)), np.ones(30, bool)
    assert KIND.adapt(Procedure(()), outcome, everyone, asked(21)).horizons == (21,)
    for procedure, horizons in ((Procedure(()), (1, 21.5)), (Procedure((), "lasso"), (1,))):
        with pytest.raises(StudyError):
            KIND.adapt(procedure, outcome, everyone, asked(*horizons))
    (metric,) = KIND.site_metrics(asked(2, 3, 4.5))
    assert metric.estimate(held_out(np.arange(N) + 1.0, np.ones(N))).estimate == pytest.approx(
        4 / N / RISKS[-1].mean()
    )


@pytest.mark.parametrize(
    ("with_time", "without", "is_refused"),
    [
        ([0, 9, 8], [np.nan] * 2, True),
        ([0, 9, 9], [np.nan] * 2, False),
        ([1, 9, 0], [np.nan] * 9, False),
        ([3, 9, 0], [0] * 3, False),
        ([3, 9, 0], [0] * 4, True),
        ([3, 0, 9], [0] * 4, False),
    ],
)
def test_times_for_the_events_alone_are_refused(with_time, without, is_refused):
    """`with_time` counts the censored, the events and the deaths. Three more are not studied."""
    event = np.array([*np.repeat(range(3), with_time), *without, 0, 0, 1])
    time = np.repeat([1, np.nan, 1], [sum(with_time), len(without) + 1, 2])
    try:
        KIND.refuse_unfit(timed(time, event), np.arange(event.size) < event.size - 3)
    except StudyError:
        assert is_refused
    else:
        assert not is_refused


def test_imputation_is_helped_by_each_causes_indicator_and_nelson_aalen_hazard():
    time, event = np.ceil(ONSETS.midpoints), ONSETS.event
    data = replace(Dataset.plain(X.T, np.where(np.arange(N), time, np.nan)), event=event)
    time, causes = time[1:], [event[1:] == 1, event[1:] == 2]
    later = np.less_equal.outer(time, time)
    hazards = [(cause / later.sum(axis=1)) @ later for cause in causes]
    assert_allclose(KIND.for_imputation(data), [*causes, *hazards])


@pytest.mark.parametrize("onsets", [None, ONSETS])
def test_each_predictor_and_then_all_are_tested_for_proportional_hazards(fit_of, onsets):
    more = {"event": EVENT, "onsets": onsets, "procedure": {"horizons": (2.0,)}}
    for x, expected in ((X, [("a", 1), ("b", 1), ("All together", 2)]), (X[:1], [("a", 1)])):
        rows = survival._proportionality(fit_of(x, TIME, "survival", **more))
        assert [(row.predictor, row.df) for row in rows] == expected
        assert_allclose(rows[-1].p, stats.chi2.sf(rows[-1].chi_squared, len(x)))
    exact = RiskSets(X[:1], TIME, EVENT == 1, np.ones(N))
    ((value, _),) = proportionality_tests(exact, fit_cox(exact).coefficients, [np.array([True])])
    assert onsets or rows[0].chi_squared == pytest.approx(value)
    assert onsets or not survival._proportionality(fit_of([EVENT], TIME, "survival", **more))


@pytest.mark.parametrize(
    ("ps", "named"),
    [([0.5, 0.02, 0.009], "b"), ([0.009], "a"), ([0.001, 0.005, 0.01], None), ([], None)],
)
def test_the_worst_predictor_is_named_if_the_joint_p_is_under_a_hundredth(ps, named):
    tests = [
        Proportionality(predictor=k, chi_squared=0, df=1, p=p)
        for k, p in zip("abc", ps, strict=False)
    ]
    notes = survival._proportionality_notes(tests)
    assert f"effect of {named} changes" in notes[0] if named else not notes


def test_prompted_onsets_move_to_their_visit_and_the_rest_gain_that_share_of_half_a_gap():
    routine, gaps = np.linspace(1.4, 1.8, 50), np.linspace(0.1, 1.7, 30)
    without, found = np.array([*np.full(30, 2.0), 3, 5.9]), np.array([*2 + gaps, np.nan, np.nan])
    values = Values(without, seen=Seen(without, found, np.fmax(without, found), routine, routine))
    (moved, (note,)), chance = (
        attendance.with_prompted_visits(values),
        chance_prompted(gaps, routine),
    )
    expected = [*2 + chance * gaps, 3 + 0.8 * chance.mean(), 5.9]
    assert_allclose(moved.seen.last_without, expected)
    assert f"{chance.mean():.0%}" in note


@pytest.mark.parametrize(
    ("diagnosed", "lost", "is_noted"), [(20, 8, True), (20, 7, False), (19, 19, False)]
)
def test_leaving_is_noted_if_a_quarter_more_of_the_diagnosed_leave(diagnosed, lost, is_noted):
    """Of 24 others, 3 leave. Those who died or never came back are not counted."""
    first_with = np.repeat([1.5, 2.7, np.nan, np.nan, 1], [diagnosed, 4, 20, 9, 9])
    last_without = np.repeat([0.5, 0, 0.5], [diagnosed + 24, 9, 9])
    data = np.repeat([np.nan, 1, np.nan], [lost, diagnosed - lost + 21, 21])
    seen = Seen(last_without, first_with, last_without, np.ones(1), np.ones(1))
    asked_for = {"worsens(diagnosis, 3)": Values(data, seen=seen)}
    cohort = SimpleNamespace(store=SimpleNamespace(has=lambda _: True), evaluate=asked_for.get)
    values = Values(data, window=(2.5, 3, 3.5), sources=frozenset({"diagnosis"}))
    outcome = Outcome("it", values, KINDS["binary"], died=np.arange(data.size) >= data.size - 9)
    note = attendance.leaving_note(cohort, outcome)
    assert "40% have no outcome, against 12% of" in note if is_noted else note is None
    if is_noted:
        with pytest.raises(StudyError, match="near year 3"):
            attendance.refuse_lost_diagnoses(cohort, outcome)
        other = replace(outcome, values=replace(values, sources=frozenset({"mmse"})))
        assert attendance.refuse_lost_diagnoses(cohort, other) is None
        assert attendance.leaving_note(cohort, replace(outcome, onsets=ONSETS)) is None
