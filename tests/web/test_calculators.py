"""What a calculator's page shows."""

import math

import numpy as np
import pytest

import prodroma
from prodroma.outcomes.catalogue import KINDS
from prodroma.stats.estimate import Estimate
from prodroma.web.rendering import _TEMPLATES, chance

from support import QUICK, clinic

PERSON = {"age": 74, "apoe": "3/4", "mmse": 26}


def test_the_calculator_shows_a_probability_for_each_class(client):
    found = client.post("/api/models/model-4/calculate", json={"values": PERSON}).json()
    form = {f"value:{name}": value for name, value in PERSON.items()}
    page = client.post("/calculator/model-4", data=form).text
    assert list(found["probabilities"]) == ["cn", "mci", "dementia"]
    assert f"{found['probabilities']['mci']['estimate']:.1%}" in page
    assert "<span>Cognitively normal</span>" in page and "<span>mci" not in page


@pytest.mark.parametrize(("model", "plot"), [(2, "The expected score"), (3, "The risk at each")])
def test_a_model_of_progression_plots_its_forecast(client, model, plot):
    form = {f"value:{name}": value for name, value in PERSON.items()}
    assert f'aria-label="{plot}' in client.post(f"/calculator/model-{model}", data=form).text


def test_a_typed_model_warns_of_its_population_and_draws_a_low_score_as_a_risk(client):
    typed = """name = "Mine"\nsource = "Nobody"\npopulation = "MCI"\nwhere = "diagnosis == 'mci'"
        intercept = 3\n[coefficients]\nmmse = -0.2\nplasma_nfl = 0.01"""
    model = client.post("/calculator", files={"file": ("m.toml", typed)}).headers["location"]
    person = {"mmse": 18, "plasma_nfl": 20, "diagnosis": "dementia"}
    address = f"/api/models/{model.rpartition('/')[2]}/calculate"
    found = client.post(address, json={"values": person}).json()
    assert found["probability"] == pytest.approx(1 / (1 + math.exp(-(3 - 3.6 + 0.2))))
    assert found["drivers"] == [
        {"label": "MMSE", "contribution": pytest.approx(2.4), "against": "30"}
    ]
    shown = client.post(model, data={f"value:{name}": value for name, value in person.items()})
    assert "population: it is meant for those for whom diagnosis is MCI" in shown.text
    assert not client.post(address, json={"values": person | {"diagnosis": "mci"}}).json()["notes"]
    assert "Remove m.toml?" in client.get(f"{model}/delete").text


def test_every_kind_of_outcome_has_its_headline():
    assert set(_TEMPLATES.get_template("headlines.html").module.by_task) == set(KINDS)


def test_a_risk_is_never_printed_as_certain():
    assert chance(Estimate.of(0.99999, 0.9999, 1.0)) == ">99.9%"
    assert chance(Estimate.of(0.9995, 0.98, 1.0)) == ">99.9% (98.0% to >99.9%)"


def test_the_result_lists_the_earlier_visits_so_that_they_are_printed(client):
    person = {"value:age": 76, "value:mmse": 23, "visit1:years_ago": "2,5", "visit1:mmse": 26}
    result = client.post("/calculator/model-5", data=person).text.partition('id="result"')[2]
    assert "Earlier visit, 2,5 years ago: MMSE 26" in result


def test_a_model_that_is_no_better_than_chance_says_so(app, fitted):
    noise = clinic().assign(noise=np.random.default_rng(0).normal(size=200))
    useless = prodroma.fit(noise, "mmse", predictors=["noise"], **QUICK)
    for run, is_doubted in ((useless, True), (fitted, False)):
        files = {"file": ("m.json", prodroma.load_model(run).to_json())}
        page = app.post("/calculator", files=files).text
        assert ("do not show that the model works" in page) == is_doubted
