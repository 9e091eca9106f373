"""A simulated pilot's design, the planner that opens on it, and the planner's own selection."""

from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import prodroma
from prodroma.report.sections.trial_words import protocol_paragraph, trial_answer
from prodroma.stats.estimate import Estimate
from prodroma.trials import funnel_search, words
from prodroma.trials.assumptions import Assumptions
from prodroma.trials.course import DesignError
from prodroma.trials.designer import Designer
from prodroma.trials.options import Trial
from prodroma.trials.planner import Planner
from prodroma.trials.results import Checked, Rejections
from prodroma.trials.run_start import RunStart
from prodroma.trials.simulation import Simulator

from pilot_cohort import (
    AMYLOID,
    APPROACHED,
    SCORE,
    SEX,
    TRIAL,
    effect,
    held_out,
    pilot_of,
    simulated_cohort,
)

Z = stats.norm.isf([0.025, 0.2]).sum()
INFLATIONS = {"everyone": 1.2, "enriched": 1.5, "funnel": 1.1}
CHOSEN = held_out().ranks[0] >= 0.6
FUNNEL = {
    "risk": {"auc": 0.85},
    "blood": {"marker": "blood", "cutoffs": 2},
    "confirm": {},
    "prognosis": {"cost": 1},
}
LINE = {"slope": 0.9, "slope_variance": 0.36, "intercept_variance": 1.5, "covariance": 0.3}


def checked(self, name, controls, trials, follows=True, with_null=True):
    """In place of simulating: each design turns out to need its own factor more people."""
    power = Rejections(share=0.8, error=0, failed=0)
    return Checked(
        design=name,
        per_arm=round(controls),
        trials=trials,
        inflation=INFLATIONS.get(name, 1.3) if follows else 1,
        source=self.source,
        analysis=self.design.analysis,
        power=power,
        type_one_error=power if with_null else None,
        estimate=self.pool and np.ptp(self.pool.y.mean(axis=0)),
    )


def designed(**keys):
    options = Trial(**TRIAL | {"selected": 0.4} | keys)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Simulator, "check", checked)
        patch.setattr(funnel_search, "DRAWS", 10)
        pilot = pilot_of(approached=APPROACHED._replace(risks=None))
        return Designer(options, simulated_cohort(), pilot, 0).design(held_out(), True)


@pytest.fixture(scope="module")
def plain():
    return designed(mean_change=3, sd=2.5)


@pytest.fixture(scope="module")
def screened():
    return designed(funnel=FUNNEL, endpoint="falling", ageing=-0.1, ratio=1.5)


def planned(trial, **keys):
    return Planner(RunStart(trial, True), {"trials": 0} | keys).with_alternatives


def test_each_groups_sizes_take_the_factor_of_its_own_simulation(plain):
    effects = np.array([effect(SCORE[AMYLOID]), effect(SCORE[AMYLOID][CHOSEN])])
    sizes = [1.2, 1.5] * (Z / effects) ** 2 * 2
    found = [plain.unenriched_per_arm.estimate, plain.enriched_per_arm.estimate]
    assert found == np.ceil(sizes).tolist()
    assert plain.fold_reduction.estimate == pytest.approx(sizes[0] / sizes[1], rel=1e-3)
    assert plain.by_slowing[-1] == (0.5, *np.ceil(sizes / 4))
    assert plain.figures["inflation"] == 1.5
    assert prodroma.power(**plain.figures).per_arm == found[1]
    assert plain.published_per_arm == np.ceil(2 * (Z * 2.5 / 0.75) ** 2)
    # The interval of the size and the assurance come from the same draws of the effect.
    low, high = np.array(astuple(plain.enriched_per_arm)[1:]) ** -0.5 * found[1] ** 0.5 * Z
    chance = stats.norm.cdf(Z - 1.96, scale=np.hypot(1, (low - high) / 3.92))
    assert plain.assurance.chance == pytest.approx(chance, abs=0.006)
    for row in plain.exclusions:
        own = SEX[AMYLOID] == row.group
        assert (row.n, row.excluded.estimate) == (own.sum(), pytest.approx(1 - CHOSEN[own].mean()))
    assert len(plain.exclusions) == 2


def test_published_figures_lose_the_cohorts_ageing():
    options = Trial(**TRIAL | {"endpoint": "falling"}, ageing=-0.2, mean_change=-3, sd=2.5)
    found = Designer(options, simulated_cohort(), pilot_of(), 0).published
    assert found == np.ceil(2 * (Z * 2.5 / (0.25 * 2.4)) ** 2)


def test_the_planner_finds_the_correlation_that_gives_the_runs_gain(plain):
    plan = planned(plain)
    assert plan.per_arm == plain.enriched_per_arm.estimate
    assert plan.unselected_size.per_arm == plain.unenriched_per_arm.estimate
    assert (plan.visits, plan.funnel.purity, plan.funnel.counts["confirm"]) == ((0, 1.5, 3), 1, 0)
    start = RunStart(plain, True)
    stated = start.opening
    formula = [start._formula(stated, share, 1) for share in (1, plain.selected_share + 1e-9)]
    gain = plain.unenriched_per_arm.estimate / plain.enriched_per_arm.estimate
    assert formula[0] / formula[1] == pytest.approx(gain, rel=1e-3)


def test_a_changed_course_no_longer_follows_the_run(plain):
    line = LINE | {"residual_variance": 0.4, "selected": 1, "dropout": 0}
    expected = prodroma.plan(**line, duration=3, earlier_visits=[1.5], analysis="ancova")
    assert planned(plain, **line).per_arm == expected.per_arm


def test_the_planner_opens_on_the_runs_funnel_and_reprices_it(screened):
    funnel, plan = screened.funnel, planned(screened)
    best, stated = funnel.best, plan.assumptions
    assert best.selected < 1 and {"risk", "blood"} <= best.cutoffs.keys()
    for own, reported in ((plan.funnel, best), (plan.no_screening, funnel.no_screening)):
        assert own.counts == pytest.approx(reported.counts)
    assert (plan.cheapest.cost, plan.fastest.years) == pytest.approx(
        (best.cost, funnel.frontier[-1].years)
    )
    assert (stated.prevalence, stated.ageing_slope) == pytest.approx((AMYLOID.mean(), -0.1))
    assert (stated.risk_auc, stated.blood_auc) == pytest.approx(tuple(funnel.aucs.values()))
    # The same design from the planner's own normal scores.
    modelled = planned(screened, eligible=0.999999).funnel
    assert modelled.sensitivities == pytest.approx(best.sensitivities, abs=0.002)
    assert modelled.per_arm_unrounded == pytest.approx(best.per_arm_unrounded, rel=0.02)
    halved = planned(screened, slowing=0.5).funnel
    assert halved.per_arm_unrounded == pytest.approx(best.per_arm_unrounded / 4)
    assert planned(screened, least_purity=1).cheapest.purity == 1
    assert planned(screened, selected=1).funnel.selected == 1


def test_a_design_is_put_in_words(screened):
    def said(selected, **cutoffs):
        stated = {"cutoffs": cutoffs, "selected": selected, "sensitivities": {"blood": 0.9}}
        return words.screening(screened.funnel.best.model_copy(update=stated))

    assert said(0.4, risk=0.25, blood=None) == (
        "a risk model at 25%, a blood test to rule out at 90% sensitivity and the 40% with the "
        "worst prognosis"
    )
    assert said(1, blood=7.5, blood_rule_in=7.5) == "a blood test in place of the scan at 7.5"
    assert said(1, risk=0.3, blood=7.5).endswith("30% and a blood test to rule out at 7.5")
    assert words.side_by_side({"mmrm": 1200, "slopes": 900, "spline": None}) == [
        "Controls needed, by analysis: MMRM at the last visit 1,200; difference in slopes 900."
    ]
    assert words.side_by_side({"mmrm": 1200}) == []


@pytest.mark.parametrize("adjust", [False, True])
@pytest.mark.parametrize("is_line", [True, False])
def test_selection_gives_the_course_of_simulated_people(is_line, adjust):
    rng, years, n = np.random.default_rng(0), np.array([0, 0.5, 2.5]), 200_000
    lines = rng.multivariate_normal([0, 0.9], [[1.5, 0.3], [0.3, 0.36]], n)
    y = lines[:, :1] + np.outer(lines[:, 1], years) + rng.normal(0, 0.4**0.5, (n, 3))
    decline = stats.zscore(lines[:, 1] if is_line else y[:, 2] - y[:, 0])
    prognosis = 0.6 * decline + 0.8 * rng.normal(size=n)
    keys = {"duration": 2.5, "earlier_visits": [0.5], "correlation": 0.6, "adjust": adjust}
    stated = Assumptions(**LINE, **keys, ageing_slope=0.2)
    everyone = stated.course(stated.trial)
    found = stated.model_copy(update={} if is_line else {"slope": None}).selecting(everyone, 0.3)
    chosen = prognosis > stats.norm.isf(0.3)
    change = (y - y[:, :1])[chosen].mean(axis=0)
    assert_allclose([found.change, found.treatable], [change, change - 0.2 * years], atol=0.02)
    y -= adjust * np.outer(prognosis, np.polyfit(prognosis, y, 1)[0])
    assert_allclose(found.covariance, np.cov(y[chosen].T), rtol=0.02)


def test_the_planners_visits_are_those_within_its_duration():
    assert Assumptions(duration=1.2).visits == (0, 0.5, 1, 1.2)
    assert Assumptions(duration=1, earlier_visits=[0.9, 1, 5.9]).visits == (0, 0.9, 1)
    assert Assumptions(duration=3, earlier_visits=[8.9]).visits == (0, 3)
    for keys in (
        {"duration": 1, "earlier_visits": [6]},
        {"duration": 3, "earlier_visits": [9]},
        {"earlier_visits": [-0.5, 1]},
        {"blood_rule_in": 0.5, "confirm": False},
        {"event_risk": 0.3, "adjust": True},
    ):
        with pytest.raises(ValueError):
            Assumptions(**keys)
    assert Assumptions(blood_rule_in=0.95).blood_sensitivity is None


def said(trial, **changes):
    analysis = SimpleNamespace(trial=trial.model_copy(update=changes))
    return " ".join(trial_answer(analysis) + protocol_paragraph(analysis))


def test_each_group_is_simulated_from_its_own_people(plain):
    changes = (SCORE[:, 2] - SCORE[:, 0])[AMYLOID]
    checks = plain.unenriched_simulation, plain.simulation
    assert [each.estimate for each in checks] == pytest.approx(
        [changes.mean(), changes[CHOSEN].mean()], abs=0.01
    )
    assert [each.type_one_error is None for each in checks] == [True, False]
    assert [(each.design, each.effect) for each in plain.scenarios[2::4]] == [
        ("enriched", "proportional"),
        ("enriched", "absolute"),
    ]
    # Another analysis is checked for interest, and leaves the size alone.
    other = designed(simulation={"analysis": "mmrm"})
    assert (other.simulation.analysis, "inflation" in other.figures) == ("mmrm", False)
    assert other.enriched_per_arm.estimate == np.ceil(2 * (Z / effect(SCORE[AMYLOID][CHOSEN])) ** 2)


def test_a_changed_design_is_simulated_in_place_of_the_runs_own_check(plain, monkeypatch):
    monkeypatch.setattr(Simulator, "check", checked)
    found = planned(plain, trials=100, slowing=0.5)
    assert found.per_arm == pytest.approx(plain.enriched_per_arm.estimate * 1.3 / 1.5 / 4, abs=1)
    assert planned(plain).trial.simulation is None


def test_an_events_trial_is_planned_and_worded_by_its_risks():
    trial = designed(
        endpoint="time_to(score > 13)", analysis="logrank", hazard_ratio=0.7, delay=0.5
    )
    plan, risks = planned(trial), trial.declines[1].event_risk
    assert plan.assumptions.event_risk == (trial.declines[0].event_risk[-1],)
    assert plan.per_arm == trial.enriched_per_arm.estimate
    text = said(trial)
    assert text.count("a hazard ratio of 0.7 for") == 2 and "normal ageing" not in text
    assert f"each later visit was {risks[0]:g} and {risks[1]:g}." in text
    assert "starts to work after 0.5 years" in text


def test_a_trial_that_starts_at_a_later_visit_is_planned_from_it():
    trial = designed(visits=(1.5, 3), simulation={"trials": 0})
    plan = planned(trial)
    assert (plan.visits, plan.per_arm) == ((0, 1.5), trial.enriched_per_arm.estimate)


def test_the_words_follow_what_the_design_has(plain, screened):
    text, absolute = said(plain), plain.scenarios[6].per_arm.estimate
    for phrase in (
        "Nothing was subtracted",
        f"give {plain.published_per_arm} per arm",
        f"the selected trial needs {absolute:.0f} (",
        f"In {CHOSEN.sum()} such people, selected out of fold, the mean change at each later visit",
        f"{plain.enriched_per_arm.estimate:.0f} participants per arm",
    ):
        assert text.count(phrase) == 1, phrase
    assert "regression to the mean" not in text
    assert "regression to the mean" in said(plain, later_visits_only=True)
    corrected = [plain.declines[0], plain.declines[1].model_copy(update={"baseline_error": 0.2})]
    assert "regression to the mean" in said(plain, declines=corrected)
    for low, is_doubted in ((0.9, True), (None, None), (1.1, False)):
        fold = Estimate(low and 2, low, low and 3)
        assert ("do not show that selecting" in said(plain, fold_reduction=fold)) == bool(
            is_doubted
        )
    for changes, is_line in (
        ({}, True),
        ({"adjusted": True}, False),
        ({"figures": plain.figures | {"delay": 1}}, False),
    ):
        assert ("slope variance" in said(plain, analysis="slopes", **changes)) == is_line
    assert "slope variance" in said(plain, figures={})
    unequal = said(screened, enriched_per_arm=Estimate(101, 80, None))
    assert "101 control and 152 treated participants (253 in total)" in unequal
    assert "Nothing was subtracted" not in unequal and "picked on this cohort" in unequal
    best = screened.funnel.best
    assert f"million ({best.cost_interval.low / 1e6:.1f} to" in unequal
    for purity in (0.99, 0.996):
        alone = best.model_copy(update={"purity": purity, "cost_interval": None})
        funnel = screened.funnel.model_copy(update={"best": alone, "no_screening": alone})
        text = said(screened, funnel=funnel)
        assert ("would have amyloid" in text) == (purity < 0.995) and "picked on" not in text


def test_the_planner_gives_each_size_for_its_own_people():
    keys = {"prevalence": 0.7, "confirm": False, "selected": 0.5, "pilot": 400}
    plan = prodroma.plan(**keys)
    assert plan.size.per_arm == prodroma.plan(**keys | {"prevalence": 1}).per_arm
    assert plan.unselected_size.per_arm == prodroma.plan(**keys | {"selected": 1}).per_arm
    for each in (plan.trial, plan.size, plan.unselected_size):
        assert (each.by_analysis["slopes"], each.power) == (each.per_arm, 0.8)
    assert (
        plan.trial.assurance.chance < prodroma.plan(**keys | {"pilot": 800}).trial.assurance.chance
    )
    slow = prodroma.plan(capacities={"visits": 100})
    assert "would take" in slow.notes[0] and "would take" not in plan.notes[0]
    assert "70% have amyloid" in plan.answer and "amyloid" not in prodroma.plan(prevalence=1).answer


def test_the_sentences_on_looks_and_simulations_give_their_figures(plain):
    found = prodroma.power(difference=1, sd=4, visits=[0, 2], looks=[0.4, 0.7], futility="pocock")
    first, second, last = found.interim.looks
    (text,) = words.properties(found)
    assert "at 40%, 70% of the information" in text
    assert f"below {first.efficacy_p:.3g}, {second.efficacy_p:.3g}, and succeeds" in text
    assert f"if it is below {last.efficacy_p:.3g}." in text
    assert f"enrols {np.ceil(found.interim.expected_per_arm):.0f} controls" in text
    assert "2,000 trials resampled" in words.simulation(plain.simulation)[0]
    assert "1.5 times the formula's" in words.simulation(plain.simulation)[1]
    assert len(words.simulation(plain.simulation.model_copy(update={"inflation": 1}))) == 1


def test_a_funnel_follows_the_cohorts_amyloid_negative_people_and_everyones_factor(monkeypatch):
    searches = []

    def search(self):
        searches.append(self)
        raise DesignError("")

    monkeypatch.setattr(funnel_search.FunnelSearch, "search", search)
    trial = designed(funnel=FUNNEL, endpoint="falling", ageing=-0.1)
    (found,) = searches
    assert found.inflation == 1.2 and trial.figures["ageing_slope"] == -0.1
    assert found.others.change[-1] == pytest.approx((SCORE[:, 2] - SCORE[:, 0])[~AMYLOID].mean())


def test_the_planners_correlation_gives_the_gain_of_the_funnels_own_selection(screened):
    start, funnel = RunStart(screened, True), screened.funnel
    sizes = [start._formula(start.opening, share, 1) for share in (1, funnel.best.selected)]
    plain, best = (d.per_arm_unrounded * d.purity**2 for d in (funnel.no_screening, funnel.best))
    assert sizes[0] / sizes[1] == pytest.approx(plain / best, rel=1e-3)


def test_the_sizes_beside_a_runs_keep_the_designs_power(plain):
    plan = planned(plain)
    assert (plan.trial.power, plan.unselected_size.power) == pytest.approx((0.8, 0.8))
    assert plan.cheapest.cost <= plan.funnel.cost


@pytest.mark.parametrize(
    "keys",
    [
        {"mean_change": 3},
        {"sd": 2},
        {"dropout": 0.1, "dropout_hazard_ratio": 2, "simulation": {"trials": 0}},
        {"dropout": 0.1, "dropout_hazard_ratio": 2, "simulation": {"analysis": "mmrm"}},
    ],
    ids=str,
)
def test_a_trial_that_cannot_be_sized_as_stated_is_refused(keys):
    with pytest.raises(prodroma.ProdromaError, match=r"go together|by simulating"):
        designed(**keys)
