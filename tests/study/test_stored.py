"""What a release has stored opens, whole, in every later one. scripts/store_format.py made it."""

import json
from pathlib import Path

import pandas as pd
import pytest

import prodroma
from prodroma.study.file import read_toml
from prodroma.study.keys import check
from prodroma.study.results import Results
from prodroma.study.schema import Study

RUNS = sorted(path.parent for path in Path(__file__).parents[1].glob("stored/*/*/model.json"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_opens_and_predicts_as_it_did(run):
    now = prodroma.predict(run / "model.json", run.parent / "people.csv")
    then = pd.read_csv(run / "predictions.csv").select_dtypes("float").dropna(axis=1)
    assert {"low", "high"} <= set(then)
    pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-3)
    stored = (run / "results.json").read_text("utf-8")
    assert Results.model_validate_json(stored).people == json.loads(stored)["people"]
    assert check(Study, read_toml(run / "study.toml"), "study.toml").outcome
