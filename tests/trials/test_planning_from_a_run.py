"""A simulated pilot's design, the planner that opens on it, and the planner's own selection."""

from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import prodroma
from prodroma.trials import funnel_search, words
from prodroma.trials.assumptions import Assumptions
from prodroma.trials.designer import Designer
from prodroma.trials.options import Trial
from prodroma.trials.planner import plan_trial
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


def checked(self, name, controls, trials, *_):
    """In place of simulating: each design turns out to need its own factor more people."""
    power = Rejections(share=0.8, error=0, failed=0)
    found = {"source": "", "analysis": "", "power": power, "type_one_error": None}
    return Checked(design=name, per_arm=1, trials=trials, inflation=INFLATIONS[name], **found)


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
    return plan_trial(RunStart(trial), {"trials": 0} | keys, True)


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
    start = RunStart(plain)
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
