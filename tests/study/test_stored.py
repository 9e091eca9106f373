"""What a release has stored opens, whole, in every later one. scripts/store_format.py made it."""

import json
import math
from pathlib import Path

import pandas as pd
import pytest
from scipy.special import logit

import prodroma
from prodroma.study.file import read_toml
from prodroma.study.keys import check
from prodroma.study.results import Results
from prodroma.study.schema import Study

STORED = Path(__file__).parents[1] / "stored"
RUNS = sorted(path.parent for path in STORED.glob("*/*/model.json"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_opens_and_predicts_as_it_did(run):
    now = prodroma.predict(run / "model.json", run.parent / "people.csv")
    then = pd.read_csv(run / "predictions.csv").select_dtypes("float").dropna(axis=1)
    assert {"low", "high"} <= set(then)
    pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-3)
    stored = (run / "results.json").read_text("utf-8")
    assert Results.model_validate_json(stored).people == json.loads(stored)["people"]
    assert check(Study, read_toml(run / "study.toml"), "study.toml").outcome


@pytest.mark.parametrize("typed", sorted(STORED.glob("*/typed")), ids=lambda path: path.parent.name)
def test_stored_typed_files_give_what_their_figures_say(typed):
    found = prodroma.calculate(typed / "model.toml", {"age": 80, "mmse": 25, "apoe": "4/4"})
    assert logit(found.probability) == pytest.approx(3.25 + 0.7 - 3.75 + 2.5)
    risk = prodroma.risk(70, "mci", blood_test=typed / "blood-test.toml", blood_result="positive")
    assert logit(risk.probability) == pytest.approx(logit(0.487) + math.log(0.8 / 0.1))
