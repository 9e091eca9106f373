"""What a question offers and keeps, and the command that repeats it."""

import html
import json
import re
import shlex

import pandas as pd
import pytest

import prodroma

from serving import csv, problem_in, upload, words
from support import QUICK, clinic

AMYLOID = {"ask": "status", "status": "amyloid"}
QUICKLY = AMYLOID | {"predictors": ["age"], "learner": "glm", "repeats": "1", "folds": "5"}


def test_looking_at_an_old_run_keeps_the_draft(app):
    study = upload(app, clinic().assign(Gender=[1, 2] * 100))
    app.post(f"{study}/design", data=QUICKLY | {"folds": "7", "preview": "on"})
    looked = {"preview": "on", "like": "1", "predictors": ["sex"]}
    refused = app.post(f"{study}/design", data=QUICKLY | looked)
    assert f'name="back" value="{study}/design?like=1"' in refused.text
    assert 'value="7"' in app.get(f"{study}/design").text


def test_each_marker_has_its_own_positive_side(app):
    study = upload(
        app, clinic().assign(memory=lambda t: 50 - 9 * (t.amyloid == "positive") + t.index % 11)
    )
    asked = AMYLOID | {"marker": "age", "rival": "memory", "preview": "on"}
    refused = app.post(f"{study}/accuracy", data=asked)
    assert "Change “The other is positive when”" in problem_in(refused)
    assert re.search('id="rival_positive"[^>]*aria-invalid', refused.text)
    assert app.post(f"{study}/accuracy", data=asked | {"rival_positive": "below"}).is_success


@pytest.mark.parametrize("kind", ["accuracy", "validation"])
def test_the_command_on_a_runs_page_repeats_it(app, cli, tmp_path, monkeypatch, fitted, kind):
    table, name = clinic(seed=1).rename(columns={"MMSE": "Tést 'A'"}), "A & B.csv"
    study = upload(app, table, name)
    app.post(study, data={"column": "Tést 'A'", "holds": "mmse", "missing": "-9"})
    files = {"file": ("m.json", prodroma.load_model(fitted).to_json())}
    asked = AMYLOID | {"marker": "mmse", "lower": "26,5", "positive": "below", "rival": "age"}
    asked |= {"model": app.post("/calculator", files=files).url.path.rpartition("/")[2]}
    asked |= {"who:Sex": "sex == 'female'", "recalibrate": "on"}
    shown = re.search(
        '<pre id="command".*?>(.*)</pre>', app.post(f"{study}/{kind}", data=asked).text
    )
    (tmp_path / name).write_bytes(csv(table))
    monkeypatch.chdir(tmp_path)
    cli(*(fitted if w == "MODEL" else w for w in shlex.split(html.unescape(shown[1]))[1:]))
    again = json.loads((tmp_path / "results/results.json").read_text("utf-8"))
    (own,) = tmp_path.glob("studies/*/runs/1/results/results.json")
    assert again["analyses"] == json.loads(own.read_text("utf-8"))["analyses"]


def test_a_year_that_nobody_reached_is_not_offered(app):
    visits = [clinic().assign(years=t, MMSE=lambda v, t=t: v.MMSE - t) for t in range(5)]
    page = app.get(f"{upload(app, pd.concat(visits))}/design").text
    assert ">4 years<" in page and ">5 years<" not in page


def test_a_cutoff_alone_is_for_the_measure_in_the_histogram(app):
    table = clinic().drop(columns="amyloid").assign(centiloids=lambda t: t.index % 100)
    assert "positive if above 40" in words(app.post(upload(app, table), data={"cutoff": "40"}))


def test_the_data_and_those_set_aside_are_described_in_words(app):
    study = upload(app, clinic().assign(**{"DX baseline": "MCI"}))
    assert "timed by" not in app.get(study).text
    asked = {"ask": "number", "number": "mmse", "who:Amyloid": "amyloid", "preview": "on"}
    assert "do not meet “amyloid is present”" in words(app.post(f"{study}/design", data=asked))
    coded = upload(app, clinic().assign(Gender=[1, 2] * 100))
    refused = app.post(f"{coded}/design", data=QUICKLY | {"predictors": ["sex"]})
    assert "in place of each question mark" in problem_in(refused)


def test_a_later_correction_keeps_a_columns_scale(app):
    table = clinic()
    study = upload(app, table.drop(columns="MMSE").assign(Errors=10 * (30 - table.MMSE)))
    for stated in ({"reversed": "30"}, {"factor": "0.1"}, {"missing": "999"}):
        page = app.post(study, data={"column": "Errors", "holds": "mmse"} | stated)
    assert "“30 - Errors * 0.1”: MMSE; missing: 999" in words(page)


def test_a_column_in_another_unit_is_not_offered_a_code_for_missing(app):
    study = upload(app, clinic().assign(Age=lambda t: t.Age.where(t.index > 60, 12 * t.Age)))
    refused = app.post(f"{study}/design", data=QUICKLY)
    assert "Multiply by" in problem_in(refused)
    assert re.search('value="Age"[^>]*selected', refused.text)
    assert not re.search(r'id="missing"[^>]*value="\d', refused.text)


def test_a_validation_names_its_amyloid_rule(app):
    table = clinic().assign(
        centiloids=lambda t: 40 * (t.pop("amyloid") == "positive") + t.index % 50
    )
    run = prodroma.fit(
        table, "amyloid", predictors=["age"], amyloid={"cutoff": 30}, jobs=1, **QUICK
    )
    other = prodroma.validate(run, table, amyloid={"cutoff": 50}).results
    assert any("cut-off of 30" in note and "here it is 50" in note for note in other.notes)
    files = {"file": ("m.json", prodroma.load_model(run).to_json())}
    model = app.post("/calculator", files=files).url.path.rpartition("/")[2]
    page = app.post(f"{upload(app, table)}/validation", data={"model": model, "preview": "on"})
    assert "positive if above 30" in words(page)


def test_a_trials_share_is_a_field(app):
    visits = [
        clinic().assign(years=t, MMSE=lambda v, t=t: v.MMSE - t * (v.index % 3)) for t in range(3)
    ]
    study = upload(app, pd.concat(visits))
    asked = QUICKLY | {"endpoint": "mmse", "visits": "0, 1, 2", "selected": "50", "preview": "on"}
    refused = app.post(f"{study}/design", data=asked)
    assert re.search('id="selected"[^>]*aria-invalid', refused.text)
    assert app.post(f"{study}/design", data=asked | {"selected": "0,5"}).is_success
