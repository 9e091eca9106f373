"""A cohort's screening funnel, from held-out scores made here. The people are simulated."""

from contextlib import nullcontext
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score

from prodroma import ProdromaError
from prodroma.expressions.values import Values
from prodroma.trials import funnel_search, sizing
from prodroma.trials.candidates import Candidates
from prodroma.trials.funnel import PLAIN
from prodroma.trials.funnel_search import FunnelSearch
from prodroma.trials.options import FunnelOptions, Trial
from prodroma.trials.screening import Approached, Screening

from pilot_cohort import (
    AMYLOID,
    APPROACHED,
    BLOOD,
    PROGNOSIS,
    RISKS,
    SCORE,
    SLOPE,
    TRIAL,
    WALK,
    YEARS,
    N,
    effect,
    held_out,
    pilot_of,
    simulated_cohort,
)
from support import open_cohort

cohort = pytest.fixture(simulated_cohort, scope="module", name="cohort")


def screening_of(cohort, approached=APPROACHED, conditions=(), **options):
    return Screening(FunnelOptions(**options), cohort, approached, conditions)


def candidates_of(cohort, outcome=None, **keys):
    return Candidates(Trial(**TRIAL | keys), cohort, pilot_of(outcome), 0)


def search_of(cohort, inflation=1.3, followed=False, **options):
    stages = {"blood": {"marker": "blood", "cutoffs": 2}, "confirm": {}, "least_purity": 0.8}
    candidates, held = candidates_of(cohort), held_out()
    return FunnelSearch(
        candidates.options,
        screening_of(cohort, **stages | options),
        candidates.enrichment(held),
        held.people,
        np.ones(held.y.size),
        candidates.others(~AMYLOID, 1) if followed else None,
        inflation,
        0,
    )


def test_the_direction_of_decline_and_the_ageing_slope_are_the_cohorts(cohort):
    own = np.polyfit(YEARS, SCORE[~AMYLOID].T, 1)[0]
    limits = stats.norm.interval(0.95, own.mean(), stats.sem(own))
    for endpoint, sign in (("score", 1), ("falling", -1)):
        found = candidates_of(cohort, endpoint=endpoint, ageing="not amyloid")
        assert found.sign == sign
        sample = found.enrichment(held_out()).sample
        assert astuple(sample.ageing) == pytest.approx((own.mean(), *limits), rel=1e-3)
        course = found.others(~AMYLOID, sign)[0].course(np.ones(N - AMYLOID.sum()))
        assert_allclose(course.treatable, (SCORE - SCORE[:, :1])[~AMYLOID].mean(axis=0), atol=1e-6)
        with pytest.raises(ProdromaError, match="That sign would add"):
            candidates_of(cohort, endpoint=endpoint, ageing=-0.3 * sign)
    improving = candidates_of(cohort, ageing="rate < 0")
    assert improving.ageing.estimate == 0 and "do not decline" in improving.notes[0]
    assert [found.others(np.arange(N) < n, 1) is None for n in (19, 20)] == [True, False]


def test_a_trial_may_end_within_half_a_year_of_the_cohorts_last_visit(cohort):
    candidates_of(cohort, visits=(0, 3.4))
    with pytest.raises(ProdromaError, match="not extrapolated"):
        candidates_of(cohort, visits=(0, 3.6))


@pytest.mark.parametrize(
    ("outcome", "is_turned"),
    [
        (Values(SLOPE, worse="lower"), False),
        (Values(-SLOPE), True),
        (Values(BLOOD, worse="lower"), True),
        (Values(BLOOD), False),
        (Values(1.0 * (BLOOD > 7), "flag", worse="lower"), False),
    ],
)
def test_ranks_are_turned_where_a_high_outcome_is_good(cohort, outcome, is_turned):
    held = held_out()
    found = candidates_of(cohort, outcome).enrichment(held)
    assert_allclose(
        found.ranks, held.ranks.max() + held.ranks.min() - held.ranks if is_turned else held.ranks
    )
    assert_allclose(found.scores, -held.predictions if is_turned else held.predictions)


def test_measured_tests_pass_those_beyond_their_cutoffs(cohort):
    found = screening_of(cohort, risk={}, blood={"marker": "blood"})
    areas = [
        np.mean([roc_auc_score(AMYLOID, each) for each in RISKS]),
        roc_auc_score(AMYLOID, -BLOOD),
    ]
    assert found.aucs == pytest.approx(dict(zip(("risk", "blood"), areas, strict=True)))
    cutoffs = {"risk": found.risk.cutoffs[4], "blood": found.blood.cutoffs[4]}
    own = found.in_own_units({"cutoffs": cutoffs})["cutoffs"]
    assert_allclose(found.risk.passes[4], (own["risk"] <= RISKS).mean(axis=0))
    assert_allclose(found.blood.passes[4], own["blood"] >= BLOOD)
    assert found.blood.passes[4, AMYLOID].mean() == pytest.approx(0.9, abs=0.02)
    known = ~np.isnan(WALK)
    area = screening_of(cohort, blood={"marker": "walk"}).aucs["blood"]
    assert area == pytest.approx(roc_auc_score(AMYLOID[known], WALK[known]))


def test_stated_tests_pass_each_class_at_its_rate(cohort):
    counts = {"negative": (8, 70), "intermediate": (12, 25), "positive": (80, 5)}
    risk = {"sensitivity": 0.85, "specificity": 0.6}
    found = screening_of(cohort, None, prevalence=0.3, risk=risk, blood={"counts": counts})
    assert_allclose(found.risk.passes, [[1, 1], [0.85, 0.4]])
    assert_allclose(found.blood.passes, [[1, 1], [0.92, 0.3], [0.8, 0.05]])
    distances = stats.norm.ppf([[0.85, 0.6], [0.92, 0.7]]).sum(axis=1)
    assert_allclose(list(found.aucs.values()), stats.norm.cdf(distances, scale=2**0.5))
    assert_allclose(found.weights(np.ones(N)), [0.3, 0.7])
    absent = screening_of(cohort, blood={"marker": "absent", "auc": 0.9})
    assert (absent.aucs, absent.basis["blood"]) == ({"blood": 0.9}, "stated accuracy")


def test_those_approached_have_the_stated_prevalence_and_meet_other_criteria_as_their_class(cohort):
    conditions = ("amyloid and walk > 0.2",)
    found = screening_of(cohort, conditions=conditions, confirm={}, prevalence=0.3, eligible=0.8)
    counts = np.arange(N) % 3
    weights = found.weights(counts)
    assert_allclose([weights[AMYLOID].sum(), weights.sum()], [0.3, 1])
    assert_allclose(weights[~AMYLOID] / 0.7, counts[~AMYLOID] / counts[~AMYLOID].sum())
    chosen = np.array([np.ones(N), PROGNOSIS > 0.5])[:, AMYLOID]
    funnel = found.funnel(np.flatnonzero(AMYLOID), chosen, np.ones(AMYLOID.sum()))
    meets = pd.Series(1.0 * (WALK > 0.2)).mask(np.isnan(WALK))
    assert_allclose(funnel.eligible, 0.8 * meets.fillna(meets.groupby(AMYLOID).transform("mean")))
    assert_allclose(funnel.prognosis[1], np.where(AMYLOID, PROGNOSIS > 0.5, chosen[1].mean()))
    assert (funnel.least_yield, funnel.rules_in, funnel.confirms) == (10 / N, False, True)


def test_effects_are_smoothed_over_the_shares_and_sizes_allow_for_dilution(cohort):
    search, ranks = search_of(cohort), held_out().ranks[0]
    raw = np.array([effect(SCORE[AMYLOID][ranks >= 1 - share]) for share in search.shares])
    assert_allclose(search._raw, raw, rtol=1e-6)
    # A parabola held to everyone's effect.
    smooth = np.polyval(np.polyfit(search.shares, raw, 2, w=[1e6, *[1] * 8]), search.shares)
    assert_allclose(search._smooth(raw), smooth, rtol=1e-6)
    designs = search._designs(search.funnel.rates(), raw)
    z = stats.norm.isf([0.025, 0.2]).sum()
    assert_allclose(designs.controls[0, 0, 0], 1.3 * 2 * (z / raw) ** 2)
    at = (0, 1, 2, 0)
    purity, change = designs.rates.purity[at], (SCORE[:, 2] - SCORE[:, 0])[AMYLOID].mean()
    variance = (0.25 * change / raw[0]) ** 2 + purity * (1 - purity) * change**2
    expected = 1.3 * 2 * variance * (z / (0.25 * purity * change)) ** 2
    assert purity < 0.85 and designs.controls[at] == pytest.approx(expected, rel=0.005)


def test_a_bootstrap_sample_is_analysed_as_the_cohort_is(cohort, monkeypatch):
    counts = 1.0 * np.random.default_rng(0).integers(0, 3, (1, N))
    monkeypatch.setattr(funnel_search, "bootstrap", lambda *_: counts)
    monkeypatch.setattr(funnel_search, "DRAWS", 1)
    search = search_of(cohort)
    ((rates, effects),) = search._draws
    drawn = SCORE[AMYLOID].repeat(counts[0, AMYLOID].astype(int), axis=0)
    assert effects[0] == pytest.approx(effect(drawn))
    assert rates.enrolled[PLAIN] == pytest.approx(np.average(AMYLOID, weights=counts[0]))
    passes = (
        BLOOD[AMYLOID].repeat(counts[0, AMYLOID].astype(int)) <= -search.funnel.blood.cutoffs[6]
    )
    gain = effect(drawn[passes]) - effect(drawn)
    assert search._gain_of_tests((0, 6, 9, 0)) == pytest.approx([gain], abs=4e-4)


@pytest.mark.parametrize("stages", [{}, {"confirm": None}], ids=["confirmed", "by blood alone"])
@pytest.mark.parametrize("sign", [1, -1], ids=["flattering", "unflattering"])
def test_the_optimism_of_the_bootstrap_is_taken_off(cohort, monkeypatch, stages, sign):
    """Each sample overstates all screened designs by the same known amounts."""
    search = search_of(cohort, prognosis={"cost": 1}, **stages)
    rates, effects = search.funnel.rates(), search._smooth(search._raw)
    _, lower, upper, share = search.funnel.axes()
    tested, selects = lower + upper > 0, share.ravel() > 0
    unsure = upper > 0 if search.funnel.confirms else tested

    def overstated(by):
        purity, enrolled = rates.purity + 0.01 * by * unsure, rates.enrolled * 1.1 ** (by * tested)
        return rates._replace(purity=purity, enrolled=enrolled), effects + 0.007 * by * selects

    # What a sample adds to every design alike is luck, and no optimism.
    lucky = [
        (drawn._replace(enrolled=0.9 * drawn.enrolled), drawn_effects + 0.03)
        for drawn, drawn_effects in map(overstated, sign * np.array([0.5, 1.5]))
    ]
    monkeypatch.setattr(search, "_draws", lucky)
    (found, found_effects), (expected, expected_effects) = (
        search._corrected(rates, effects, "cost"),
        overstated(min(-sign, 0)),
    )
    assert_allclose([found.purity, found.enrolled], [expected.purity, expected.enrolled])
    assert_allclose(found_effects, expected_effects)


def test_a_designs_interval_is_the_range_of_its_cost_over_the_samples(cohort, monkeypatch):
    search = search_of(cohort)
    rates, effects = search.funnel.rates(), search._smooth(search._raw)
    found, at = search._designs(rates, effects), (0, 2, 9, 4)
    designs = {each: search._described(found, each, 1000) for each in (PLAIN, at)}
    assert designs[at].per_arm_unrounded == pytest.approx(1000 * found.controls[at])
    assert designs[at].selected == 0.6

    def intervals(factors):
        """A size goes with the inverse square of the effect and of the share with amyloid."""
        drawn = [(rates._replace(purity=0.5 * rates.purity), effects / f**0.5) for f in factors]
        monkeypatch.setattr(search, "_draws", drawn)
        gains = {each: effects[each[3]] / factors**0.5 for each in designs}
        monkeypatch.setattr(search, "_gain_of_tests", gains.get)
        return search._with_intervals(designs)

    factors = np.linspace(0.6, 1.9, 100)
    for design in intervals(factors).values():
        ends = np.array([1, *np.quantile(factors, [0.025, 0.975])])
        assert_allclose(astuple(design.cost_interval), design.cost * ends, rtol=1e-4)
        assert_allclose(astuple(design.years_interval), 3 + (design.years - 3) * ends, rtol=1e-4)
    assert intervals(factors / 2)[at].cost_interval.high == designs[at].cost
    endless = intervals(factors * 1e7)[at].cost_interval
    assert (endless.low, endless.high) == (designs[at].cost, None)


@pytest.mark.parametrize("followed", [True, False])
def test_the_simulated_trial_mixes_in_those_without_amyloid_and_has_the_sized_effect(
    cohort, monkeypatch, followed
):
    search, at = search_of(cohort, followed=followed), (0, 1, 2, 3)
    found = search._designs(search.funnel.rates(), 0.9 * search._raw)
    monkeypatch.setattr(funnel_search.Simulator, "check", lambda *arguments: arguments)
    simulator, _, controls, _, follows = search._check(found, at)
    assert (controls, follows) == (found.controls[at], True)
    size = sizing.controls_for(
        sizing.effect_of(simulator.course, simulator.design), simulator.design
    )
    assert 1.3 * size == pytest.approx(controls)
    change, purity = SCORE[:, 2] - SCORE[:, 0], found.rates.purity[at]
    own = change[AMYLOID][held_out().ranks[0] >= 0.3].mean()
    expected = purity * own + (1 - purity) * followed * change[~AMYLOID].mean()
    assert simulator.course.change[-1] == pytest.approx(expected)
    assert np.diff(simulator.pool.y[:, ::2]).mean() == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    "blood",
    [
        {"setting": "primary"},
        {"test": "x", "marker": "blood"},
        {"test": "x", "auc": 0.9},
        {"test": "x", "counts": {"negative": (1, 9), "positive": (9, 1)}},
        {"counts": {"negative": (1, 0), "positive": (9, 1)}},
        {"counts": {"negative": (1, 9), "positive": (0, 1)}},
        {"counts": {"negative": (1, 9)}},
        {"counts": {"positive": (9, 1)}},
        {"sensitivity": 0.9},
    ],
    ids=str,
)
def test_a_blood_test_has_one_whole_source(blood):
    FunnelOptions(blood={"test": "x", "setting": "primary"})
    FunnelOptions(blood={"counts": {"negative": (0, 9), "positive": (9, 0)}})
    with pytest.raises(ValueError):
        FunnelOptions(blood=blood)


def test_an_event_must_be_followed_to_the_trials_end_too(cohort):
    candidates_of(cohort, endpoint="time_to(score > 15)", visits=(0, 1.5, 3.4))
    with pytest.raises(ProdromaError, match="not extrapolated"):
        candidates_of(cohort, endpoint="time_to(score > 15)", visits=(0, 1.5, 3.6))


def test_only_the_amyloid_positive_size_the_funnel_where_others_are_eligible_too(cohort):
    whole, positive = search_of(cohort), 1.0 * (np.arange(AMYLOID.sum()) % 2)
    ranks = np.vstack([held_out().ranks] * 2)
    search = replace(whole, positive=positive, enrichment=replace(whole.enrichment, ranks=ranks))
    assert search.shares[-1] in (0.3, 0.4) and whole.shares[-1] == 0.2
    assert search._raw[5] == pytest.approx(effect(SCORE[AMYLOID][positive * ranks[0] >= 0.5]))


@pytest.mark.parametrize(("endpoint", "sign"), [("score", 1), ("falling", -1)])
def test_a_baseline_that_selects_is_corrected_in_the_direction_of_decline(cohort, endpoint, sign):
    options, pilot = (
        Trial(**TRIAL | {"endpoint": endpoint}),
        replace(pilot_of(), predictors=("score",)),
    )
    sample = Candidates(options, cohort, pilot, 0).enrichment(held_out()).sample
    assert sample.fresh.noise == pytest.approx(0.25, rel=0.3)
    assert np.corrcoef(sample.fresh.errors, SCORE[AMYLOID, 0])[0, 1] == pytest.approx(1)
    later = Candidates(options.model_copy(update={"visits": (1.5, 3)}), cohort, pilot, 0)
    assert later.enrichment(held_out()).sample.fresh is None


@pytest.mark.parametrize(("name", "sign"), [("mmse", -1), ("adas13", 1)])
def test_a_known_test_worsens_its_own_way_whatever_the_cohort_does(name, sign):
    scores = (20 - sign * SCORE / 3).round()
    people = {"id": np.arange(N).repeat(3), "years": np.tile(YEARS, N), name: scores.ravel()}
    assert candidates_of(open_cohort(pd.DataFrame(people)), endpoint=name).sign == sign


@pytest.mark.parametrize("keys", [{"ageing": 0.1}, {"adjust": True}], ids=str)
def test_an_event_has_no_ageing_and_no_adjustment(cohort, keys):
    with pytest.raises(ProdromaError, match="for a score"):
        candidates_of(cohort, endpoint="time_to(score > 15)", **keys)


@pytest.mark.parametrize("scarce", [AMYLOID, ~AMYLOID], ids=["positives", "negatives"])
def test_a_marker_needs_ten_of_each_class(cohort, scarce):
    measured = np.flatnonzero(scarce & ~np.isnan(WALK))
    for n in (10, 9):
        people = np.setdiff1d(np.arange(N), measured[n:])
        with pytest.raises(ProdromaError, match="10 without") if n < 10 else nullcontext():
            screening_of(
                cohort, Approached(people, AMYLOID[people], None), blood={"marker": "walk"}
            )
