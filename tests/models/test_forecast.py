"""Forecasts as users meet them, on a simulated clinic of 150 people with two to five visits."""

import json

import numpy as np
import pandas as pd
import pytest
from histories import memory_clinic
from numpy.testing import assert_allclose

import prodroma
from prodroma import ProdromaError

from support import QUICK, ROOT

TODAY = {"age": 76, "education": 12, "mmse": 23, "semantic_fluency": 9}
EARLIER = [{"years_ago": 1, "mmse": 26}, {"years_ago": "2,5", "mmse": 29, "semantic_fluency": 16}]
VISITS = pd.DataFrame({"age": [73.5, 75, 76], "education": 12, "mmse": [29, 26, 23]}).assign(
    semantic_fluency=[16, np.nan, 9]
)


def fitted(outcome="change(mmse, 2)", **options):
    return prodroma.fit(memory_clinic(150), outcome, **QUICK | options)


@pytest.fixture(scope="module")
def run():
    return fitted()


@pytest.fixture(scope="module")
def file(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("forecast") / "model.json"
    path.write_bytes(prodroma.load_model(run).to_json())
    return path


def test_in_new_people_it_beats_no_change_and_its_band_holds_the_impaired(run, file):
    results, new = run.results.main.forecast, memory_clinic(1500, 1)
    overall = results.errors[0]
    assert results.method == "history" and results.tests == ["MMSE", "Semantic fluency"]
    assert overall.history.rmse.estimate < overall.mixed.rmse.estimate
    assert {row.by for row in results.errors} == {"all", "years_ahead", "past_visits", "severity"}
    is_last = ~new.id.duplicated(keep="last")
    past, then = new[~is_last], new[is_last].set_index("id")
    last = past.groupby("id").last()
    ahead = (then.years - last.years).round(1)
    table = prodroma.forecast(file, past, years=ahead.unique())
    rows = table[table.years_ahead.to_numpy() == ahead[table.id.astype(int)].to_numpy()].set_index(
        then.index
    )
    assert (rows.prediction - then.mmse).std() < 0.9 * (last.mmse - then.mmse).std()
    held = then.mmse.between(rows.low, rows.high)
    assert held[last.mmse < 24].mean() > 0.9 and held[last.mmse >= 28].mean() > 0.92
    assert np.isin(table[["median", "low", "high"]], np.arange(31)).all()
    assert table.dementia_risk.isna().equals(table.notes.str.contains("dementia"))


@pytest.mark.parametrize(
    ("outcome", "below", "read"),
    [
        ("change(mmse, 2)", None, lambda row: row.change),
        ("at(mmse, 2)", None, lambda row: row.prediction),
        ("change(mmse, 2) <= -2", 22, lambda row: row.chance_below_22),
        ("26 <= at(mmse, 2)", 26, lambda row: 1 - row.chance_below_26),
        ("worsens(mmse, 2)", 23, lambda row: row.chance_below_23),
    ],
)
def test_from_one_visit_it_is_the_runs_own_prediction(outcome, below, read):
    run, person = fitted(outcome, trajectory={"dementia": ""}), pd.DataFrame([TODAY])
    row = prodroma.forecast(run, person, years=[2], below=below).iloc[0]
    assert read(row) == pytest.approx(prodroma.predict(run, person).iloc[0, 1])
    found = prodroma.calculate(run, TODAY)
    assert found.history.outcome.estimate == pytest.approx(found.probability or found.prediction)
    start = found.forecast[0].value
    assert start.low < start.estimate == pytest.approx(23) and start.high > 23
    assert not found.history.dementia


def test_predict_gives_the_forecasts_band_as_its_interval(run):
    people = memory_clinic(40, 1).groupby("id").head(1).dropna(subset="mmse")
    own, then = prodroma.predict(run, people), prodroma.forecast(run, people, years=[2])
    for end in ("low", "high"):
        assert_allclose(own[end] + people.mmse.to_numpy(), then[end])
    typed, row = prodroma.calculate(run, TODAY), prodroma.predict(run, pd.DataFrame([TODAY]))
    assert (typed.low, typed.high) == (row.low[0], row.high[0])
    assert typed.low == typed.history.at_horizon.value.low - TODAY["mmse"]


def test_a_later_visit_with_no_test_is_noted(run):
    visits = VISITS.assign(id=1, mmse=[29, 26, np.nan], semantic_fluency=np.nan)
    assert "years count from the last test" in prodroma.forecast(run, visits).notes[0]


def test_a_score_to_pass_must_be_a_number(run):
    with pytest.raises(ProdromaError, match="Below: 'low' is not a number"):
        prodroma.calculate(run, TODAY, below="low")


def test_typed_visits_give_what_a_table_gives_and_one_answer(run):
    found = prodroma.calculate(run, TODAY, earlier=EARLIER, below=20)
    row = prodroma.forecast(run, VISITS.assign(id=1), years=[2], below=20).iloc[0]
    point = found.history.at_horizon
    ours = [found.prediction, point.value.low, point.median, point.chance_below]
    assert_allclose(ours, [row.change, row.low, row["median"], row.chance_below_20])
    assert found.history.dementia[1].value.estimate == pytest.approx(row.dementia_risk)
    assert [each.years for each in found.history.entered] == [-2.5, -1, 0]
    assert point.direction == "worse" and row.visits_used == 3


@pytest.mark.parametrize(
    ("visits", "message"),
    [
        ([{"mmse": 26}], "visit 1: Say how many years"),
        ([{}, {"years_ago": -1, "mmse": 26}], "visit 2: Years ago must"),
        ([{"years_ago": 1, "mmse": 31}], "outside its range"),
        ([{"years_ago": 1, "mmse": 26, "age": 70}], "age is asked for only once"),
        ([{"years_ago": 1, "mmse": "x"}], "visit 1: MMSE"),
        ([{"years_ago": 1}], "Give a value"),
        ([EARLIER[0], EARLIER[0]], "also 1 years ago"),
        ([EARLIER[0]] * 61, "at most 60"),
    ],
)
def test_a_mistyped_visit_is_named(run, visits, message):
    with pytest.raises(ProdromaError, match=message):
        prodroma.calculate(run, TODAY, earlier=visits)


def test_one_patients_visits_without_an_identifier_are_not_taken_for_people(run):
    for table in (VISITS, VISITS.assign(date=["2020-01-05", "2021-07-05", "2022-07-05"])):
        with pytest.raises(ProdromaError, match="--id none"):
            prodroma.forecast(run, table)
    assert len(prodroma.forecast(run, VISITS, id="none", years=[1])) == 3
    assert len(prodroma.forecast(run, VISITS.assign(sex=["F", "M", "F"]), years=[1])) == 3


def test_years_count_from_the_last_visit_though_it_has_no_score(run):
    table = VISITS.assign(id=1, mmse=[29, 26, np.nan])
    row = prodroma.forecast(run, table, years=[1]).iloc[0]
    assert (row.years, row.visits_used, row.prediction - row.change) == pytest.approx((3.5, 2, 26))


def test_without_the_other_tests_it_does_as_well_as_a_model_that_never_had_them(run):
    options = {"predictors": ["age", "education", "mmse"], "trajectory": {"tests": []}}
    new = memory_clinic(3000, 2)[["id", "years", "age", "mmse"]]
    is_last = ~new.id.duplicated(keep="last")
    runs = run, fitted(**options)
    bare, own = (prodroma.forecast(each, new[~is_last], years=[1.1]) for each in runs)
    impaired = bare.prediction - bare.change < 25
    errors = [(each.prediction - new.mmse[is_last].to_numpy())[impaired] for each in (bare, own)]
    assert np.mean(errors[0] ** 2) < 1.2 * np.mean(errors[1] ** 2)
    assert bare.notes.str.contains("forecast without: semantic_fluency").all()


def test_a_damaged_forecast_is_refused(file, tmp_path):
    stored = json.loads(file.read_text("utf-8"))
    stored["forecast"]["course"]["shape"]["spread"].pop()
    (tmp_path / "model.json").write_text(json.dumps(stored), "utf-8")
    with pytest.raises(ProdromaError, match="damaged"):
        prodroma.load_model(tmp_path / "model.json")


def test_a_model_from_the_first_release_forecasts_as_it_did():
    """The figures are what 0.1.0 prints."""
    stored = ROOT / "tests/stored/format-1/change/model.json"
    table = prodroma.forecast(stored, VISITS.assign(id=1), years=[1])
    assert list(table)[:6] == ["id", "years_ahead", "years", "prediction", "low", "high"]
    assert_allclose(
        table.iloc[0, 3:6].astype(float), [23.91557700342721, 20.3790086471738, 27.452145359680618]
    )
