"""Enrichment end to end; benchmarks/trials.py has the long versions. All but two are simulated."""

import json

import numpy as np
import pandas as pd
import pytest

import prodroma
from prodroma import ProdromaError

from support import QUICK, SHARED, contents, needs_shared

TRIAL = {"endpoint": "score", "visits": [0, 1, 2], "simulation": {"trials": 0}}


def cohort(seed, link=0.0, slope=0.6, n=300):
    """Slopes have an SD of 0.7, of which `link` is their correlation with the marker."""
    rng = np.random.default_rng(seed)
    marker, own, start = rng.normal(size=(3, n))
    slopes = slope + 0.7 * (link * marker + np.sqrt(1 - link**2) * own)
    scores = 10 + 0.5 * start[:, None] + np.outer(slopes, [0, 1, 2]) + rng.normal(0, 0.9, (n, 3))
    return pd.DataFrame(
        {
            "id": np.repeat(np.arange(n), 3),
            "years": np.tile([0, 1, 2], n),
            "score": scores.ravel(),
            "marker": marker.repeat(3),
        }
    )


def design(table, predictors=("marker",), **trial):
    keys = QUICK | {"validation": {"repeats": 1, "folds": 5}, "trial": TRIAL | trial}
    return prodroma.fit(table, "change(score, 2)", predictors=predictors, **keys).results.main.trial


@pytest.mark.parametrize("predictors", [["marker"], ["marker", "score"], ["copy"]])
def test_useless_predictors_reduce_nothing_even_with_the_baseline_among_them(predictors):
    tables = (cohort(seed).assign(copy=lambda t: t.score) for seed in range(24))
    trials = [design(table, predictors) for table in tables]
    folds = [trial.fold_reduction for trial in trials]
    assert 0.75 < np.median([fold.estimate for fold in folds]) < 1.3
    assert np.mean([fold.low <= 1 <= fold.high for fold in folds]) > 0.85
    assert trials[0].later_visits_only == (predictors != ["marker"])


def test_a_known_reduction_is_recovered_and_vanishes_under_an_absolute_effect():
    trial = design(cohort(0, link=0.6, n=6000))
    # The top 30% of a normal marker have a mean of 1.159 and a variance of 0.265.
    variances = 0.49 * np.array([1, 1 - 0.36 * 0.735, 1 - 0.36]) + 0.81 / 2
    sizes = 2 * 2.8016**2 * variances / (0.25 * np.array([0.6, 0.6 + 0.42 * 1.159, 0.6])) ** 2
    found = {(s.design, s.effect): s.per_arm for s in trial.scenarios}
    for key, truth in zip(("everyone", "enriched", "adjusted"), sizes, strict=True):
        assert (
            found[key, "proportional"].low < truth < found[key, "proportional"].high < 1.3 * truth
        )
    assert found["enriched", "absolute"].estimate > 0.8 * sizes[0]
    assert design(cohort(0, link=0.6, n=1500), ageing=0.3).unenriched_per_arm.low > 3 * sizes[0]


def test_a_slope_that_could_be_zero_has_no_bound_and_no_fold():
    trial = design(cohort(1, slope=0.04))
    assert trial.unenriched_per_arm.high is None and trial.fold_reduction.estimate is None


def test_what_cannot_be_sized_gives_a_message():
    improving = cohort(0).rename(columns={"score": "mmse"})
    trial = prodroma.fit(
        improving,
        "change(mmse, 2)",
        predictors=["marker"],
        trial=TRIAL | {"endpoint": "mmse"},
        **QUICK,
    ).results.main.trial
    assert "no decline to slow" in trial.reason and trial.enriched_per_arm.estimate is None
    assert "Too few people are selected" in design(cohort(0), selected=0.02).reason
    with pytest.raises(ProdromaError, match="lasts 5 years"):
        design(cohort(0), visits=[0, 5])


@pytest.mark.parametrize("outcome", ["-change(score, 2)", "change(score, 2) < 1"])
def test_decliners_are_selected_whichever_way_the_outcome_points(outcome):
    run = prodroma.fit(cohort(0, link=0.6), outcome, predictors=["marker"], trial=TRIAL, **QUICK)
    everyone, selected = run.results.main.trial.declines
    assert selected.slope.low > everyone.slope.estimate


def test_an_endpoint_without_noise_gets_no_size():
    table = cohort(0).assign(clock=lambda t: t.years + t.marker)
    trial = design(table, endpoint="clock")
    assert trial.reason and trial.unenriched_per_arm.estimate is None


def test_a_blood_marker_of_ones_own_may_point_either_way():
    table = cohort(0, n=600).assign(amyloid_status=lambda t: t.id % 2 == 0)
    blood = 2 * table.amyloid_status + np.random.default_rng(1).normal(size=600).repeat(3)
    stages = {"where": "id >= 0", "blood": {"marker": "blood"}, "confirm": {}}
    up, down = (design(table.assign(blood=sign * blood), funnel=stages).funnel for sign in (1, -1))
    assert down.best.cost == pytest.approx(up.best.cost, rel=0.02)
    assert down.best.cost < 0.9 * down.no_screening.cost


def test_visits_after_the_trial_would_end_are_not_used():
    table = cohort(0)
    late = table[table.years == 2].assign(years=8, score=100.0)
    assert design(pd.concat([table, late])) == design(table)


@pytest.mark.parametrize(
    "options",
    [{"source": "model", "analysis": "slopes"}, {"source": "resample", "analysis": "ancova"}],
)
def test_simulation_checks_the_design(options):
    check = design(cohort(0, link=0.6, n=900), simulation={"trials": 600, **options}).simulation
    assert (
        0.72 < check.power.share < 0.93
        and check.type_one_error.share < 0.08
        and 0 < check.power.error < 0.02
    )


def test_a_funnel_from_stated_accuracy():
    stages = {
        "prevalence": 0.3,
        "risk": {"auc": 0.8},
        "blood": {"sensitivity": 0.9, "specificity": 0.9, "cost": 200},
        "confirm": {},
    }
    funnel = design(cohort(0, link=0.6), funnel=stages).funnel
    plain = funnel.no_screening
    assert funnel.basis["blood"] == "stated accuracy" and funnel.best.cost < 0.7 * plain.cost
    assert plain.counts["confirm"] == pytest.approx(plain.enrolled / 0.3)


def test_the_funnels_best_design_is_simulated_too():
    stages = {"prevalence": 0.5, "blood": {"sensitivity": 0.95, "specificity": 0.92}}
    trial = design(cohort(0, link=0.6, n=1500), funnel=stages, simulation={"trials": 800})
    best, check = trial.funnel.best, trial.funnel_simulation
    assert 0.9 < best.purity < 0.95 and check.per_arm == pytest.approx(best.enrolled / 2, abs=1)
    assert 0.73 < check.power.share < 0.87 and check.type_one_error.share < 0.08


def test_the_demo_shows_the_whole_chain(tmp_path, cli):
    code, printed, _ = cli("demo", "trial", "-o", tmp_path)
    trial = json.loads((tmp_path / "results.json").read_text("utf-8"))["analyses"][0]["trial"]
    assert code == 0 and "per arm" in printed and trial["fold_reduction"]["low"] > 1
    assert (
        trial["funnel"]["basis"]["blood"] == "the cohort"
        and trial["funnel"]["best"]["cost"] < trial["funnel"]["no_screening"]["cost"]
    )
    assert {"Sex", "Age", "Race", "Education"} == {row["variable"] for row in trial["exclusions"]}
    assert {"figures/funnel.png", "figures/frontier.png", "tables/trial_designs.csv"} <= contents(
        tmp_path
    ).keys()


def test_shafiee_skips_the_sets_that_need_grades(tmp_path):
    prodroma.simulate(1500, tmp_path / "adni", layout="adni")
    keys = {
        "validation": {"repeats": 1, "folds": 3},
        "model": {"tuning": {"balanced_rf": {"trees": 50}}},
        "trial": {"simulation": {"trials": 0}},
    }
    results = prodroma.run(
        prodroma.init("shafiee-2021", tmp_path / "adni", tmp_path / "s.toml", **keys), jobs=1
    ).results
    assert (len(results.analyses), len(results.done), results.main.name) == (
        26,
        10,
        "two_years-moca_adas_mmse",
    )
    assert (
        results.done[-1].trial.visits == [0, 1, 2, 3] and results.main.trial.ageing_slope.high < 0.2
    )
    assert (
        results.main.trial.later_visits_only and "hippocampal_grade" in results.analyses[0].reason
    )


@needs_shared
def test_paquid_where_decline_is_negative():
    trial = {"endpoint": "mmse", "visits": [0, 2, 4], "simulation": {"trials": 0}}
    run = prodroma.fit(
        SHARED / "data" / "paquid",
        "change(mmse, 4, window=(3, 6))",
        predictors=["age", "IST", "BVRT", "MMSE"],
        trial=trial,
        **QUICK,
    )
    found = run.results.main.trial
    assert found.declines[1].slope.estimate < found.declines[0].slope.estimate < 0
    assert found.unenriched_per_arm.estimate == pytest.approx(2662, rel=0.01)


@needs_shared
def test_a_trials_data_defaults_to_its_placebo_arm():
    trial = {
        "endpoint": "adas11",
        "visits": [0, 0.154, 0.307, 0.46],
        "selected": 0.5,
        "simulation": {"trials": 0},
    }
    found = prodroma.fit(
        SHARED / "data" / "cdisc-pilot",
        "change(adas11, 0.46)",
        predictors=["age", "mmse"],
        trial=trial,
        **QUICK,
    ).results.main.trial
    assert found.declines[0].people == 86 and found.unenriched_per_arm.estimate > 500
