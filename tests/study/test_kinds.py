"""Each kind of outcome has its own frozen results, and none is taken for another."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from statsmodels.stats.proportion import proportion_confint

import prodroma
from prodroma.outcomes.catalogue import KINDS
from prodroma.outcomes.cutoffs import calls_of
from prodroma.study.recipe import load_recipe, recipe_names
from prodroma.study.results import Results
from prodroma.validation.out_of_fold import OutOfFold

from support import QUICK, clinic

OUTCOMES = {"binary": "amyloid", "number": "mmse", "survival": "survival(years, ill)"}


@pytest.fixture(scope="module")
def runs():
    rng = np.random.default_rng(0)
    table = clinic(120).assign(years=rng.uniform(0.5, 6, 120), ill=rng.integers(0, 2, 120))
    return {
        task: prodroma.fit(table, outcome, predictors=["age", "sex"], **QUICK)
        for task, outcome in OUTCOMES.items()
    }


@pytest.mark.parametrize("task", OUTCOMES)
def test_results_are_frozen_and_open_again_as_their_own_type(runs, task):
    results = runs[task].results
    assert results.main.kind is KINDS[task]
    assert list(results.main.performance) == [metric.key for metric in KINDS[task].metrics]
    again = Results.model_validate_json(results.model_dump_json())
    assert type(again.main) is type(results.main)
    assert again.model_dump_json() == results.model_dump_json()
    with pytest.raises(ValidationError, match="frozen"):
        results.main.n = 1


def test_every_kind_has_the_same_flat_keys(runs):
    binary, number, survival = (run.results.model_dump()["analyses"][0] for run in runs.values())
    assert binary.keys() == number.keys() == survival.keys()
    assert binary["cutoffs"] and survival["horizons"]
    assert number["cutoffs"] == number["horizons"] == survival["cutoffs"] == []


def test_no_other_task_opens(runs):
    stored = runs["binary"].results.model_dump()
    stored["analyses"][0]["task"] = "count"
    with pytest.raises(ValidationError, match="count"):
        Results.model_validate(stored)


def test_a_predictor_set_named_recalibrated_is_like_any_other():
    def figures(name):
        sets = {name: ["age", "apoe"], "other": ["age"]}
        run = prodroma.fit(clinic(120), "amyloid", predictor_sets=sets, **QUICK)
        assert not run.results.main.is_recalibrated
        return {path.replace(name, "") for path in run.files() if path.startswith("figures/")}

    found = figures("recalibrated")
    assert any("roc" in path for path in found)
    assert found == figures("brief")


def test_predictions_of_a_table_without_identifiers_name_its_rows():
    table = clinic(120).drop(columns="patient_id")
    table.loc[:9, "Age"] = 50
    found = prodroma.fit(table, "mmse", predictors=["age"], where="age > 50", **QUICK).predictions
    rows = prodroma.predict(prodroma.fit(table, "mmse", predictors=["age"], **QUICK), table).row
    assert "id" not in found and found.row.tolist() == rows[10:].tolist()
    assert found.outcome.tolist() == table.MMSE[10:].tolist()


def test_weights_add_no_people_to_the_intervals_that_a_model_keeps():
    y, called = np.arange(100) % 2, np.arange(100) % 10 < 7
    held = OutOfFold.fixed(np.arange(100), y * 1.0, called * 1.0, np.empty(0))
    found = calls_of(replace(held, weight=np.full(100, 3.0)), 0.5).sensitivity
    expected = proportion_confint(called[y == 1].sum(), 50, method="jeffreys")
    assert (found.low, found.high) == pytest.approx(expected, abs=0.01)


def test_titles_are_words_and_names_stay():
    sets = {"full": ["age", "apoe"], "age_alone": ["age"]}
    titles = {"full": "All tests", "gone": "Nothing"}
    found = prodroma.fit(clinic(120), "mmse < 27", predictor_sets=sets, titles=titles, **QUICK)
    assert found.results.titles == {"full": "All tests", "age_alone": "age alone"}
    assert found.results.title == "Predicting MMSE below 27"
    assert "titles.gone has no effect" in " ".join(found.results.notes)


def test_a_title_in_words_names_no_rare_value():
    table = clinic(120).assign(job=["astronaut", *["nurse", "cook"] * 59, "cook"])
    found = prodroma.fit(table, "job in ('nurse', 'astronaut')", predictors=["age"], **QUICK)
    assert "astronaut" not in found.results.model_dump_json()


@pytest.mark.parametrize("name", recipe_names())
def test_a_recipe_has_a_title_for_each_name(name):
    stated = load_recipe(name).stated
    tables = ("outcomes", "populations", "predictor_sets", "training")
    assert stated["titles"].keys() == {key for table in tables for key in stated.get(table, ())}
