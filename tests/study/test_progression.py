"""Outcomes over time, end to end. All but the paquid tests use simulated cohorts."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.metrics import r2_score

import prodroma
from prodroma import ProdromaError

from support import QUICK, SHARED, clinic, contents, needs_shared, open_cohort

PREDICTORS = ["age", "adas13", "cdr_sb", "plasma_ptau217"]
COLUMNS = ["id", "years", "simulated", "diagnosis", "mmse", "gds", "csf_ab42_40", *PREDICTORS]


def visits(n, seed=0, **options):
    return prodroma.simulate(n, seed=seed, **options).table[COLUMNS]


@pytest.fixture(scope="module")
def decline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decline")
    return prodroma.fit(
        visits(1500), "change(mmse, 4)", predictors=[*PREDICTORS, "gds"], output=folder, **QUICK
    )


def test_intervals_cover_new_people_and_stay_on_the_scale(decline):
    new = visits(3000, 1, dropout=False)
    baseline = new[new.years == 0]
    predicted, truth = (
        prodroma.predict(decline.folder, baseline),
        open_cohort(new).evaluate("change(mmse, 4)").data,
    )
    assert list(predicted.columns[:4]) == ["id", "prediction", "low", "high"]
    assert 0.93 < np.mean((predicted.low <= truth) & (truth <= predicted.high)) < 0.98
    assert (baseline.mmse.to_numpy() + predicted.high).max() == 30 and (
        baseline.mmse.to_numpy() + predicted.low
    ).min() >= 0
    assert_allclose(
        prodroma.validate(decline, new).performance["r2"].estimate,
        r2_score(truth, predicted.prediction),
    )


def test_weighting_brings_the_mean_nearer_the_truth(decline):
    truth = open_cohort(visits(1500, dropout=False)).evaluate("change(mmse, 4)").data.mean()
    dropout = decline.results.main.dropout
    assert abs(dropout.mean_outcome.estimate - truth) < 0.4 * abs(
        dropout.mean_outcome_complete_case.estimate - truth
    )
    assert dropout.lost == 1500 - decline.results.main.n and decline.results.descriptions[
        1
    ].groups == ["All", "Followed", "Lost"]


def test_importance_finds_what_matters_and_people_are_plotted_only_in_private(decline):
    rows = {tuple(row.predictors): row.increase for row in decline.results.main.importance}
    assert rows["CDR sum of boxes",].low > 0 and rows["Geriatric Depression Scale",].low < 0
    assert {"ADAS-Cog 13", "CDR sum of boxes"} <= set(next(iter(rows)))
    assert {"private/figures/true_against_predicted.png", "figures/course.svg"} <= contents(
        decline.folder
    ).keys()


def test_a_forecast_follows_the_visits(decline, tmp_path, cli):
    table, output, plot = tmp_path / "a.csv", tmp_path / "f.csv", tmp_path / "f.png"
    table.write_text("id,years,age,mmse\n1,0,75,24\n2,0,75,24\n2,1,76,22\n2,2,77,19\n", "utf-8")
    options = ("--years", "1,3", "--below", "20", "-o", output, "--plot", plot)
    assert cli("forecast", decline.folder, table, *options)[0] == 0
    rows = pd.read_csv(output).set_index(["id", "years"])
    once, thrice = rows.loc[1, 3], rows.loc[2, 3]
    assert thrice.prediction < min(once.prediction, 19) and plot.stat().st_size
    assert thrice.chance_below_20 > once.chance_below_20


@pytest.mark.parametrize("learner", ["glm", "gbm"])
def test_contributions_add_up_to_the_prediction(learner):
    run = prodroma.fit(clinic(), "amyloid", **QUICK | {"learners": [learner]})
    table = prodroma.predict(run, clinic(20, 1), explain=True)
    rest = logit(table.probability) - table.filter(like="contribution_").sum(axis=1)
    assert (
        np.ptp(rest) < 1e-9 and np.corrcoef(table.contribution_age, clinic(20, 1).Age)[0, 1] > 0.5
    )


@pytest.mark.parametrize(
    ("outcome", "name", "chance"), [("y", "r2", -0.02), ("survival(t, e)", "concordance", 0.5)]
)
def test_noise_scores_at_chance(outcome, name, chance):
    figures = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(120, 5)), columns=list("abcdy")).assign(
            t=rng.exponential(4, 120), e=rng.integers(0, 2, 120)
        )
        keys = {
            "model": {"inner_folds": 3, "learners": ["glm", "ridge"]},
            "validation": {"repeats": 1, "folds": 5},
        }
        figures.append(
            prodroma.fit(table, outcome, predictors=list("abcd"), progress=False, **keys)
            .performance[name]
            .estimate
        )
    assert abs(np.mean(figures) - chance) < 0.03


def test_time_to_an_event_with_deaths_competing(tmp_path):
    rng = np.random.default_rng(0)
    age = rng.normal(75, 6, 1500).round(1)
    waits = [
        rng.uniform(3, 12, 1500),
        rng.exponential(10 / np.exp(0.1 * (age - 75))),
        rng.exponential(6, 1500),
    ]
    ending = np.argmin(waits, axis=0)
    table = pd.DataFrame(
        {"age": age, "end": age + np.min(waits, axis=0), "dem": ending == 1, "died": ending == 2}
    )
    keys = QUICK | {"horizons": [2, 5]}
    run = prodroma.fit(table, "survival(end - age, dem)", output=tmp_path, **keys)
    analysis, truth = run.results.main, 0.1 / (0.1 + 1 / 6) * -np.expm1(-(0.1 + 1 / 6) * 5)
    assert analysis.candidates == ["Age"] and analysis.competing_events == (ending == 2).sum()
    assert (
        analysis.horizons[1].observed.low
        < analysis.horizons[1].predicted
        < analysis.horizons[1].observed.high
    )
    assert analysis.risk_groups[0].values[-1].high < analysis.risk_groups[2].values[-1].low
    person = prodroma.predict(tmp_path, pd.DataFrame({"age": [75]})).iloc[0]
    assert (
        person.risk_2y < person.risk_5y == person.probability
        and abs(person.probability - truth) < 0.03
    )
    ignoring = prodroma.fit(table, "survival(end - age, dem)", death="", **keys)
    assert prodroma.predict(ignoring, pd.DataFrame({"age": [75]})).probability[0] > truth + 0.08
    assert prodroma.validate(run, table).results.main.horizons[1].performance["auc"].low > 0.55
    for future in ("end", "dem", "died"):
        with pytest.raises(ProdromaError, match="during follow-up"):
            prodroma.fit(table, "survival(end - age, dem)", predictors=["age", future], **keys)
    with pytest.raises(ProdromaError, match="followed for 30 years"):
        prodroma.fit(table, "survival(end - age, dem)", horizons=30, **QUICK)


def test_dansson_trains_three_ways_and_scores_only_positives(tmp_path, blank_figures):
    prodroma.simulate(500, tmp_path / "a.csv")
    keys = {
        "validation": {"repeats": 1, "folds": 3},
        "model": {"inner_folds": 2, "tuning": {"gbm": {"n_trees": 30}}},
    }
    prodroma.run(
        prodroma.init("dansson-2021", tmp_path / "a.csv", tmp_path / "s.toml", **keys),
        tmp_path / "out",
        jobs=1,
    )
    analyses = {
        a["name"]: a
        for a in json.loads((tmp_path / "out" / "results.json").read_text("utf-8"))["analyses"]
    }
    assert len(analyses) == 36 and {a["status"] for a in analyses.values()} == {"ok"}
    alone, wide, weighted = (
        analyses[f"mmse_2_years-all-{way}-glm"] for way in ("positives", "everyone", "weighted")
    )
    assert (
        alone["n"] == wide["n"] == alone["n_trained"] < wide["n_trained"] == weighted["n_trained"]
    )
    assert wide["performance"] != weighted["performance"] and "MMSE" not in alone["candidates"]
    worse = analyses["worse_diagnosis-cognitive-positives-gbm"]
    assert "weighted_f1" in worse["performance"] and any(
        "already" in step["reason"] for step in worse["flow"]
    )
    assert {
        "figures/histogram.png",
        "private/figures/decline_against_conversion.png",
        "tables/performance_3.csv",
    } <= contents(tmp_path / "out").keys()


@needs_shared
def test_paquid_runs_end_to_end():
    data, outcome = SHARED / "data" / "paquid", "change(mmse, 4, window=(3, 6))"
    keys = {"predictors": ["age", "CEP", "MMSE", "IST", "BVRT"], "validation": {"repeats": 3}}
    plain, default = (
        prodroma.fit(data, outcome, learners=each, **keys).results.main for each in (["glm"], None)
    )
    # scikit-learn's IterativeImputer and LinearRegression give 0.136 on other folds.
    assert plain.n == 324
    assert plain.complete_case["r2"].estimate == pytest.approx(0.136, abs=0.02)
    assert default.performance["r2"].estimate > plain.performance["r2"].estimate - 0.01
    dementia = prodroma.fit(
        data, "survival(agedem - age, dem)", validation={"repeats": 1}
    ).results.main
    assert not [label for label in dementia.candidates if "ementia" in label]
    assert 0.72 < dementia.performance["concordance"].estimate < 0.82
