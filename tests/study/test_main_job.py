"""From a table to a report and predictions, as a user goes about it."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import prodroma
from prodroma import ProdromaError

from support import QUICK, clinic, command, contents

FAST = ("--learners", "glm", "--set", "validation.repeats=2")


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    table = clinic()
    table["<b>$x$</b>"], table["ward"] = (
        np.arange(200) % 7 / 2,
        np.where(np.arange(200) % 2, "=CMD()", "<script>"),
    )
    table.to_csv(folder / "clinic.csv", index=False)
    prodroma.fit(
        folder / "clinic.csv",
        "amyloid",
        predictors=["age", "apoe", "MMSE", "<b>$x$</b>", "ward"],
        subgroups=["ward"],
        output=folder / "run",
        **QUICK,
    )
    prodroma.fit(clinic(), "amyloid", output=folder / "plain", **QUICK)
    return folder


def test_the_demo_runs_on_real_data(tmp_path):
    done = command("demo", "-o", tmp_path)
    assert done.returncode == 0 and "Positive class: csf_ab42 < 500" in done.stdout
    (analysis,) = json.loads((tmp_path / "results.json").read_text("utf-8"))["analyses"]
    assert (analysis["name"], analysis["n"], analysis["events"], analysis["model"]) == (
        "all",
        333,
        161,
        "model.json",
    )
    # Plain scikit-learn gets 0.745 with a count of ε4 alleles.
    assert (
        analysis["performance"]["auc"]["low"]
        < 0.745
        < analysis["performance"]["auc"]["estimate"]
        < 0.8
    )


def test_help_imports_nothing_heavy():
    imported = command("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "prodroma.cli" in imported and not re.search(
        r"\| +(numpy|pandas|numba|pydantic)\n", imported
    )


def test_no_identifier_leaves_private(fitted):
    files = contents(fitted / "run")
    assert {
        "study.toml",
        "results.json",
        "report.html",
        "model.json",
        "figures/roc.svg",
        "figures/roc.png",
    } <= files.keys()
    assert b"ZQX7013" in files["private/predictions.csv"]
    assert not [
        name
        for name, content in files.items()
        if not name.startswith("private/") and b"ZQX7" in content
    ]


def test_the_report_stands_alone_and_users_text_stays_text(fitted):
    page = (fitted / "run" / "report.html").read_text("utf-8")
    assert "not a medical device" in page and "TRIPOD+AI" in page and "&lt;script&gt;" in page
    assert (
        "<script" not in page
        and "<b>$x" not in page
        and not re.search(r'(src|href)="(?!data:|#)', page)
    )
    assert "'=CMD()" in set(pd.read_csv(fitted / "run" / "tables" / "subgroups.csv").Group)


@pytest.mark.parametrize("name", ["run", "plain"])
def test_the_written_study_repeats_the_run(fitted, name):
    stored = json.loads((fitted / name / "results.json").read_text("utf-8"))["analyses"]
    assert (
        json.loads(prodroma.run(fitted / name / "study.toml").results.model_dump_json())["analyses"]
        == stored
    )


def test_a_model_that_can_reveal_people_is_private(tmp_path):
    run = prodroma.fit(clinic(), "amyloid", output=tmp_path, **QUICK | {"learners": ["knn"]})
    assert run.results.main.model == "private/model.json" and not (tmp_path / "model.json").exists()
    predicted = prodroma.predict(tmp_path, clinic(30, 1))
    assert predicted.equals(prodroma.predict(run, clinic(30, 1)))
    assert predicted.low.isna().all()
    assert (predicted.observed_rate_low < predicted.observed_rate_high).all()


def test_predict_flags_and_refuses(fitted, tmp_path, cli):
    people = pd.DataFrame(
        {
            "ID": ["a", "=b", "c", "d"],
            "AGE": [70, 101, 75, None],
            "sex": ["f", "m", "f", None],
            "ApoE": ["E3E4", "33", None, None],
            "MMSE score": [27, 28, 29, None],
        }
    )
    people.to_csv(tmp_path / "new.csv", index=False)
    code, printed, _ = cli("predict", fitted / "plain", tmp_path / "new.csv")
    table = pd.read_csv(io.StringIO(printed)).fillna({"notes": ""})
    assert (
        code == 0
        and list(table.columns[:4]) == ["id", "probability", "low", "high"]
        and list(table.id) == ["a", "'=b", "c", "d"]
    )
    assert list(table.notes) == [
        "",
        "outside the training range: age",
        "imputed: apoe; no call: most of the evidence is imputed",
        "no prediction: every predictor is missing",
    ]
    assert list(table.probability.isna()) == [False, False, False, True]
    for broken, message in (
        (pd.concat([people.iloc[:, 1:]] * 2).assign(ApoE=None), "needs apoe"),
        (people.drop(columns="AGE"), "no column 'age'"),
        (people.head(1).assign(AGE=840), "outside the range"),
    ):
        with pytest.raises(ProdromaError, match=message):
            prodroma.predict(fitted / "plain", broken)
    with pytest.raises(ProdromaError, match="one of the inputs"):
        prodroma.predict(fitted / "plain", tmp_path / "new.csv", tmp_path / "new.csv")


def test_validate_scores_the_frozen_model_and_recalibrates(fitted, tmp_path, cli):
    site = clinic(2500, seed=2)
    site = site[(site.amyloid == "negative") | (site.index % 4 == 0)].reset_index(drop=True)
    site.to_csv(tmp_path / "site.csv", index=False)
    assert (
        cli(
            "validate",
            fitted / "plain",
            tmp_path / "site.csv",
            "--by",
            "apoe",
            "--recalibrate",
            "-o",
            tmp_path / "v",
        )[0]
        == 0
    )
    frozen, mended = json.loads((tmp_path / "v" / "results.json").read_text("utf-8"))["analyses"]
    positive = site.amyloid == "positive"
    assert_allclose(
        frozen["performance"]["auc"]["estimate"],
        roc_auc_score(positive, prodroma.predict(fitted / "plain", site).probability),
    )
    assert {"APOE", "Sex", "Age"} == {group["variable"] for group in frozen["subgroups"]}
    assert frozen["performance"]["calibration_intercept"]["high"] < -0.7
    assert abs(mended["performance"]["calibration_intercept"]["estimate"]) < 0.05
    assert_allclose(
        prodroma.predict(tmp_path / "v", site).probability.mean(), positive.mean(), atol=1e-4
    )


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda t: t, ("--predictors", "age,mmsee"), "no column 'mmsee'. Did you mean"),
        (lambda t: t.assign(amyloid="positive"), (), "one class only"),
        (lambda t: t.assign(amyloid=(t.index < 4) * 1), (), "Too few events"),
        (lambda t: t.assign(MMSE=t.MMSE.mask(t.index == 5, 33)), (), "column 'MMSE', row 7: '33'"),
        (lambda t: t.iloc[:0, :0], (), "is empty"),
        (lambda t: t, ("--predictors", "age,patient_id"), "only identifies people"),
        (
            lambda t: t.assign(chart_no=t.index * 17),
            ("--predictors", "chart_no"),
            "only identifies people",
        ),
        (lambda t: t, ("--outcome", "Gender"), "does not say which value is the positive class"),
        (
            lambda t: t,
            ("--outcome", "mmse < 27", "--predictors", "age,MMSE / 2"),
            "is made from it",
        ),
        (lambda t: t, ("--learners", "forrest"), "There is no learner"),
        (lambda t: t, ("--set", "validation.repeets=3"), "Did you mean 'repeats'"),
        (lambda t: t, ("--set", "repeats=3"), r"belongs under \[validation\]"),
        (lambda t: t, ("--select", "best"), "should be 'none', 'lasso' or 'forward_aic'"),
    ],
)
def test_a_mistake_gives_one_message_and_leaves_results_whole(
    fitted, tmp_path, cli, change, arguments, message
):
    before = contents(fitted / "run")
    change(clinic()).to_csv(tmp_path / "bad.csv", index=False)
    code, _, errors = cli(
        "fit", tmp_path / "bad.csv", "--outcome", "amyloid", *FAST, *arguments, "-o", fitted / "run"
    )
    assert code == 2 and errors.count("\n") == 1 and re.search(message, errors)
    assert contents(fitted / "run") == before


def test_default_predictors_leave_out_what_would_give_the_outcome_away():
    visits = prodroma.simulate(200).table[
        [
            "id",
            "years",
            "simulated",
            "age",
            "mmse",
            "csf_ab42",
            "csf_tau",
            "fdg",
            "centiloids",
            "plasma_nfl",
        ]
    ]
    assert prodroma.fit(visits, "amyloid", **QUICK).results.main.candidates == [
        "Age",
        "MMSE",
        "Plasma NfL",
    ]
    with pytest.raises(ProdromaError, match="measured after baseline"):
        prodroma.fit(visits, "amyloid", predictors=["change(mmse, 2)"], **QUICK)


def test_the_flow_counts_everyone_and_unknown_outcomes_are_predicted():
    table = clinic().astype({"MMSE": float})
    table.loc[:9, "MMSE"], table.loc[10:24, "amyloid"] = np.nan, None
    run = prodroma.fit(table, "amyloid", where="mmse >= 25", **QUICK)
    unknown = (table.amyloid.isna() & (table.MMSE >= 25)).sum()
    assert [step.people for step in run.results.main.flow] == [10, (table.MMSE < 25).sum(), unknown]
    assert (
        run.predictions.probability.notna().sum()
        == run.results.main.n + unknown
        == (table.MMSE >= 25).sum()
    )


def test_separation_is_flagged():
    table = clinic().assign(marker=lambda t: (t.amyloid == "positive") + np.arange(200) / 1000)
    analysis = prodroma.fit(
        table, "amyloid", predictors=["marker"], insist_on="marker", **QUICK
    ).results.main
    assert analysis.separated and "Firth" in analysis.notes[0]
    assert analysis.performance["auc"].estimate == 1 > analysis.performance["auc"].low


def test_strata_are_fitted_apart_and_people_routed_to_their_own():
    table = clinic(300).assign(site=lambda t: np.where(t.index < 8, "tiny", t.Gender))
    run = prodroma.fit(table, "amyloid", predictors=["age", "apoe"], strata=["site"], **QUICK)
    assert [(a.name, a.status) for a in run.results.analyses] == [
        ("all", "ok"),
        ("f", "ok"),
        ("m", "ok"),
        ("tiny", "skipped"),
    ]
    women = table[table.site == "F"]
    alone = prodroma.predict(
        prodroma.fit(women, "amyloid", predictors=["age", "apoe"], **QUICK), women
    )
    routed = prodroma.predict(run, table)
    assert_allclose(routed.probability[women.index], alone.probability)
    assert routed.probability[:8].isna().all() and run.results.main.n == 292


def test_a_model_is_not_validated_unasked_on_people_outside_its_population():
    cohort = prodroma.simulate(500).table.query("years == 0")
    run = prodroma.fit(cohort, "amyloid", where="diagnosis == 'mci'", predictors=["age"], **QUICK)
    others = cohort.query("diagnosis == 'cn'")
    with pytest.raises(prodroma.ProdromaError, match="--where"):
        prodroma.validate(run, others)
    assert prodroma.validate(run, others, where="age > 0").results.main.n > 50


def test_a_validation_is_told_of_people_in_the_mri_library():
    cohort = prodroma.simulate(300).table.query("years == 0")
    run = prodroma.fit(cohort, "amyloid", predictors=["hippocampal_grade"], **QUICK)
    marked = cohort.assign(in_mri_library=1 * (cohort["id"] <= 30))
    for where, is_told in ((None, True), ("not in_mri_library", False)):
        notes = prodroma.validate(run, marked, where=where).results.notes
        assert any("in the MRI library" in note for note in notes) == is_told
