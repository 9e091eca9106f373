"""What goes to a journal, and what a validated test then feeds."""

import io
import tomllib

import docx
import numpy as np
import pandas as pd
import pytest

import prodroma
from prodroma.report.blocks import Document, Section, Table
from prodroma.report.blocks.word import word_file
from prodroma.study.request import from_file
from prodroma.trials.screening import Screening

from support import QUICK, SHARED, clinic, needs_shared, open_cohort

FAST = QUICK | {"jobs": 1}


def grid(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


def test_a_users_text_stays_text_in_word():
    rows = [["<w:p> & =1+1\x07", 0.25]]
    table = Table("t", "A <title>", {"Name & more": "", "Share": ".0%"}, rows)
    stated = Document(title="T", preface=[], answer=[], sections=[Section("S", [table])], footer=[])
    opened = docx.Document(io.BytesIO(word_file(stated, bytes)))
    assert grid(opened.tables[0]) == [["Name & more", "Share"], ["<w:p> & =1+1 ", "25%"]]
    assert "Table 1. A <title>" in [paragraph.text for paragraph in opened.paragraphs]


def test_a_run_has_a_word_file_and_unmasked_tables(tmp_path, blank_figures):
    table = clinic(120).assign(Gender=["F"] * 3 + ["M"] * 117)
    run = prodroma.fit(table, "amyloid", predictors=["age", "mmse"], output=tmp_path, **FAST)
    names = {path.name for path in (tmp_path / "tables").iterdir()}
    assert names == {path.name for path in (tmp_path / "private/tables").iterdir()}
    word = docx.Document(tmp_path / "report.docx")
    assert len(word.tables) == len(names)
    assert len(word.inline_shapes) == len(list((tmp_path / "figures").glob("*.png")))
    assert "masked" in str(grid(word.tables[0]))
    unmasked = (tmp_path / "private/tables/characteristics.csv").read_text("utf-8")
    assert "masked" not in unmasked and '"3 (2%)"' in unmasked
    assert pd.read_csv(tmp_path / "private/tables/subgroups.csv")["People"][0] == 3
    assert run.results.main.subgroups[0].n is None and not run.results.main.subgroups[0].hidden


def test_a_validation_sets_development_beside_its_own_people_and_predictions_have_zones():
    here, there = clinic(150).assign(level=np.geomspace(1, 900, 150)), clinic(100, 1)
    there = there.assign(Age=there.Age + 5, level=np.geomspace(2, 900, 100))
    run = prodroma.fit(here, "amyloid", predictors=["age", "apoe", "log(level)"], **FAST)
    beside = prodroma.validate(run, there).results.descriptions[-1]
    assert (beside.groups, beside.sizes) == (["Development", "Validation"], [150, 100])
    rows = {row.label: row for row in beside.characteristics}
    ages = [cell.mean for cell in rows["Age, years"].cells[0]]
    assert ages == pytest.approx([here.Age.mean(), there.Age.mean()])
    assert rows["level"].is_skewed and not rows["Age, years"].is_skewed
    scores, cutoffs = prodroma.predict(run, here), prodroma.load_model(run).parts[0].cutoffs
    edges = [0, cutoffs["rule_out"], cutoffs["rule_in"], 1]
    names = ["negative", "intermediate", "positive"]
    assert list(scores.call) == list(pd.cut(scores.probability, edges, right=False, labels=names))
    assert list(scores.main_cutoff == "above") == list(scores.probability >= cutoffs["main"])
    between = (scores.call == "intermediate").to_numpy().argmax()
    assert not {"positive", "negative"} & set(scores.iloc[between])
    person = here.iloc[between]
    values = {"age": person.Age, "apoe": str(person.APOE), "level": person.level}
    assert prodroma.calculate(run, values).call == "intermediate"


def test_a_typed_model_with_two_cutoffs_makes_three_calls(tmp_path):
    text = 'name = "M"\nsource = "S"\npopulation = "P"\nintercept = -14\ncutoff = [0.3, 0.7]\n'
    (tmp_path / "m.toml").write_text(f"{text}[coefficients]\nage = 0.2", "utf-8")
    scores = prodroma.predict(tmp_path / "m.toml", pd.DataFrame({"age": [60, 70, 80]}))
    assert list(scores.call) == ["negative", "intermediate", "positive"]


def test_a_blood_tests_file_feeds_the_funnel(tmp_path):
    (tmp_path / "own.toml").write_text(
        'name = "T"\nsource = "S"\npopulation = "P"\nages = [50, 90]\nstages = "mci"\n[counts]\n'
        "negative = { with_amyloid = 5, without_amyloid = 70 }\n"
        "intermediate = { with_amyloid = 15, without_amyloid = 20 }\n"
        "positive = { with_amyloid = 80, without_amyloid = 10 }",
        "utf-8",
    )
    (tmp_path / "study.toml").write_text(
        'data = "-"\noutcome = "-"\n[trial]\nendpoint = "cdr_sb"\nvisits = [0, 1]\n'
        '[trial.funnel]\nprevalence = 0.4\nblood = { test = "own.toml" }',
        "utf-8",
    )
    request = from_file(tmp_path / "study.toml")
    screening = Screening(request.study.trial.funnel, open_cohort(clinic(20)), None, ())
    assert screening.blood.passes == pytest.approx(np.array([[1, 1], [0.95, 0.3], [0.8, 0.1]]))
    copied = tomllib.loads(request.files(tmp_path / "run")["study.toml"].decode())
    assert copied["trial"]["funnel"]["blood"]["counts"]["positive"] == [80, 10]


def test_none_of_several_models_is_picked_unasked(tmp_path, blank_figures):
    sets = {"age": ["age"], "both": ["age", "apoe"]}
    run = prodroma.fit(clinic(150), "amyloid", predictor_sets=sets, output=tmp_path, **FAST)
    for source, again in ((run, run), (tmp_path, f"{tmp_path}/")):
        for use in (
            prodroma.load_model,
            prodroma.questions,
            lambda model: prodroma.calculate(model, {"age": 70}),
            lambda model: prodroma.forecast(model, clinic(20)),
        ):
            with pytest.raises(prodroma.ProdromaError, match="holds 2 models: age, both"):
                use(source)
        compared = prodroma.validate(source, clinic(100, 1), analysis="both", also=again)
        assert [each.name for each in compared.results.analyses] == ["both", "age"]


def test_a_product_with_a_condition_is_not_passed_off_as_an_interaction():
    def fitted(predictor, **keys):
        return prodroma.fit(clinic(150), "amyloid", predictors=[predictor], **keys, **FAST)

    assert "product alone" in " ".join(fitted("age * (mmse < 27)").results.main.cautions)
    named = fitted("age * low", derived={"low": "mmse < 27"}).results.main
    assert len(named.coefficients) == 4 and "product alone" not in " ".join(named.cautions)


@pytest.mark.parametrize(
    ("text", "mend"),
    [("rcs(age, 4)", "spline"), ("log2(age)", "per doubling"), ("age:apoe", r"age \* apoe")],
)
def test_rs_ways_to_write_a_term_get_ours(text, mend):
    with pytest.raises(prodroma.ProdromaError, match=mend):
        prodroma.fit(clinic(150), "amyloid", predictors=[text], **FAST)


def test_a_typed_model_takes_a_limit_and_says_whom_it_cannot_score(tmp_path):
    text = 'name = "M"\nsource = "S"\npopulation = "P"\nintercept = -14\n'
    (path := tmp_path / "m.toml").write_text(f"{text}[coefficients]\nage = 0.2", "utf-8")
    table = clinic(100)
    one = prodroma.predict(path, pd.DataFrame({"age": ["70", ">80"]})).probability[1]
    assert prodroma.calculate(path, {"age": ">80"}).probability == pytest.approx(one)
    found = prodroma.validate(path, table.assign(Age=table.Age.mask(table.index < 20)))
    assert any(note.startswith("20 people were set aside") for note in found.results.notes)


@needs_shared
def test_baders_models_agree_with_statsmodels_and_mice():
    import statsmodels.formula.api as smf

    path, clinical = SHARED / "data/bader-csf/bader_csf.csv", ["spline(age, 3)", "sex", "mmse"]
    sets = {
        "clinic": clinical,
        "tau": [*clinical, "log(csf_tau)"],
        "age": ["age"],
        "age_tau": ["age", "log(csf_tau)"],
    }
    results = prodroma.fit(path, "csf_ab42_40 < 0.065", predictor_sets=sets, **FAST).results
    tests = {(each.first, each.second): each.likelihood_ratio for each in results.comparisons}
    table = pd.read_csv(path).iloc[:, [1, 3, 7]].set_axis(["age", "tau", "ratio"], axis=1).dropna()
    table["y"] = (table.ratio < 0.065).astype(int)
    small, large = (smf.logit(f"y ~ age{more}", table).fit(disp=0) for more in ("", "+np.log(tau)"))
    assert tests["age_tau", "age"].chi_squared == pytest.approx(2 * (large.llf - small.llf), 1e-4)
    imputed = next(each for each in results.analyses if each.name == "tau")
    assert (imputed.n, imputed.fully_measured.n) == (121, 83) and tests["tau", "clinic"].p < 1e-6
    ratio = next(row.scaled_ratio for row in imputed.coefficients if row.per == "doubling")
    # From scripts/bader_reference.R. Both sides draw their imputations at random.
    assert (ratio.estimate, ratio.low, ratio.high) == pytest.approx((8.28, 3.52, 19.44), rel=0.1)
