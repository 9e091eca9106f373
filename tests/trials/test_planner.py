"""The planner, against simulated people and against the sizes of `power` and of a run."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logit, ndtri

import prodroma
from prodroma.trials.normal_scores import selection

from support import QUICK

DECLINE = {"slope": 0.5, "slope_variance": 0.1, "residual_variance": 0.16, "dropout": 0}


def test_without_screening_the_size_is_that_of_power_and_the_cost_a_plain_sum(cli):
    keys = DECLINE | {"earlier_visits": [1], "intercept_variance": 0, "prevalence": 0.25}
    plan = prodroma.plan(**keys)
    total = prodroma.power(**DECLINE, visits=[0, 1, 2], slowing=0.25).total
    assert plan.total == total
    assert plan.funnel.cost == pytest.approx(4 * total * (100 + 4000) + 3 * total * 1500)
    settings = [part for key, value in keys.items() for part in ("--set", f"{key}={value}")]
    assert json.loads(cli("plan", *settings, "--json")[1]) == plan.model_dump(mode="json")


def test_the_funnel_is_that_of_simulated_people():
    rng, n = np.random.default_rng(0), 400_000
    amyloid = rng.random(n) < 0.3
    apart = np.sqrt(2) * ndtri(np.array([0.8, 0.92]))
    score, blood = rng.normal(size=(2, n)) + np.outer(apart, amyloid)
    at_risk = expit(logit(0.3) + apart[0] * score - apart[0] ** 2 / 2) >= 0.4
    lower, upper = np.quantile(blood[amyloid], [0.1, 0.4])
    scanned, spared = at_risk & (blood >= lower) & (blood < upper), at_risk & (blood >= upper)
    eligible = spared | (scanned & amyloid)
    plan = prodroma.plan(
        prevalence=0.3, risk_cutoff=0.4, blood_sensitivity=0.9, blood_rule_in=0.6, selected=0.5
    )
    counts = plan.funnel.counts
    shares = [counts[stage] / counts["approach"] for stage in ("blood", "confirm", "prognosis")]
    assert shares == pytest.approx([at_risk.mean(), scanned.mean(), eligible.mean()], rel=0.02)
    assert plan.funnel.purity == pytest.approx(amyloid[eligible].mean(), abs=0.005)
    assert plan.total == pytest.approx(counts["prognosis"] / 2, abs=2)


def test_selection_has_the_moments_of_simulated_slopes_and_noise_gains_nothing():
    slope, prognosis = (
        np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 400_000).T
    )
    chosen = slope[prognosis > np.quantile(prognosis, 0.7)]
    assert selection(0.3, 0.6) == pytest.approx((chosen.mean(), 1 - chosen.var()), abs=0.01)
    assert prodroma.plan(selected=0.3, correlation=0).per_arm == prodroma.plan().per_arm


def test_a_score_that_falls_is_planned_like_one_that_rises():
    assert prodroma.plan(slope=-0.6, selected=0.4).per_arm == prodroma.plan(selected=0.4).per_arm


def test_it_opens_on_the_sizes_of_a_run():
    run = prodroma.fit(
        prodroma.simulate(700).table,
        "change(cdr_sb, 2)",
        where="diagnosis == 'mci'",
        predictors=["adas13", "faq", "plasma_ptau217"],
        trial={
            "endpoint": "cdr_sb",
            "visits": [0, 1, 2],
            "dropout": 0.1,
            "simulation": {"trials": 0},
        },
        **QUICK,
    )
    plan, trial = prodroma.plan(run), run.results.main.trial
    assert plan.simulated and plan.per_arm == trial.enriched_per_arm.estimate
    assert plan.unselected_size.per_arm == pytest.approx(trial.unenriched_per_arm.estimate, abs=1)
    assert prodroma.plan(run, slowing=0.5).per_arm == pytest.approx(plan.per_arm / 4, abs=1)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"risk_cutoff": 0.999, "risk_auc": 0.51}, "Almost nobody"),
        ({"blood_sensitivity": 0.5, "blood_rule_in": 0.9}, "upper cut-off"),
        ({"prices": {"pet": 1}}, "the stages are"),
        ({"slope": 0}, "no decline"),
        ({"ageing_slope": -0.2}, "opposite sign"),
        ({"dropout": 15}, "0.15 for 15%"),
        ({"duration": 18}, "18 months"),
        ({"earlier_visits": "6,12,18"}, "look like months"),
        ({"earlier_visits": "0,5"}, "could be a decimal one"),
        ({"slowing": 0.01}, "would take"),
    ],
)
def test_an_impossible_plan_is_refused(keys, reason):
    with pytest.raises(prodroma.ProdromaError, match=reason):
        prodroma.plan(**keys)


def test_a_correlation_of_one_survives_rounding():
    """A mixed model often ends on that boundary, and the planner's page keeps five digits."""
    exact = prodroma.plan(intercept_variance=2, slope_variance=1, covariance=np.sqrt(2))
    rounded = prodroma.plan(intercept_variance=2, slope_variance=1, covariance=1.4143)
    assert rounded.per_arm == exact.per_arm
    with pytest.raises(prodroma.ProdromaError, match="covariance"):
        prodroma.plan(intercept_variance=2, slope_variance=1, covariance=1.43)


def test_visits_may_be_typed_without_brackets():
    assert prodroma.plan(earlier_visits="0,0.25,1").visits == (0, 0.25, 1, 2)


def test_people_without_amyloid_add_variance_as_well_as_dilution():
    keys = DECLINE | {"earlier_visits": [1], "prevalence": 0.5, "confirm": False}
    slope_variance = 0.1 + 0.25 * 0.5**2 + 0.16 / 2
    size = np.ceil(2 * 2.80159**2 * slope_variance / (0.5 * 0.25 * 0.5) ** 2)
    assert prodroma.plan(**keys).per_arm == size
    assert prodroma.plan(**keys, selected=0.5).unselected_size.per_arm == size


def test_no_stated_design_beats_the_cheapest_or_the_fastest():
    found, rng = prodroma.plan(), np.random.default_rng(0)
    for best in (found.cheapest, found.fastest):
        keys = {"risk_cutoff": best.cutoffs.get("risk"), "selected": best.selected}
        keys |= {"blood_sensitivity": best.sensitivities.get("blood")}
        again = prodroma.plan(**keys, blood_rule_in=best.sensitivities.get("blood_rule_in")).funnel
        assert (again.cost, again.years) == pytest.approx((best.cost, best.years))
    for risk, upper, lower, share in np.sort(rng.integers(4, 20, (8, 4)), axis=1) / 20:
        tried = prodroma.plan(
            risk_cutoff=risk, blood_sensitivity=lower, blood_rule_in=upper, selected=round(share, 1)
        ).funnel
        assert tried.purity < 0.9 or (
            tried.cost >= found.cheapest.cost and tried.years >= found.fastest.years
        )


@pytest.mark.parametrize(
    "figures",
    [
        {"event_risk": 0.3, "hazard_ratio": 0.7, "looks": [0.5], "pilot": 200},
        {"mean_change": 1.5, "sd": 2, "slowing": 0.25, "delay": 0.5},
        DECLINE
        | {"intercept_variance": 1, "slowing": 0.25, "analysis": "spline", "discontinuation": 0.1},
    ],
)
def test_it_sizes_each_kind_of_trial_as_power_does(figures):
    figures = figures | {"dropout": 0.1}
    plan = prodroma.plan(**figures)
    power = prodroma.power(**figures, visits=plan.visits)
    assert (plan.per_arm, plan.trial.assurance) == (power.per_arm, power.assurance)
    assert prodroma.plan(**figures, selected=0.4).per_arm < plan.per_arm


def test_a_stored_funnel_that_lacks_a_stage_is_refused(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "format-1" / "trial" / "results.json"
    results = json.loads(stored.read_text("utf-8"))
    del results["analyses"][0]["trial"]["funnel"]["frontier"][0]["counts"]["risk"]
    (tmp_path / "results.json").write_text(json.dumps(results), "utf-8")
    with pytest.raises(prodroma.ProdromaError):
        prodroma.plan(tmp_path)
