"""Small simulated studies, as a reader of their folder sees them, and a check of every number."""

import io
import json
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
import pytest

import prodroma
from prodroma.report.spreadsheets import to_csv
from prodroma.study.held_out import held_out_table

PREDICTORS = ["age", "marker", "memory"]
FOLDS = {"repeats": 2, "folds": 4}


def people(n, seed):
    """Baseline values, and the `severity` that outcomes are drawn from."""
    rng = np.random.default_rng(seed)
    age, marker = rng.normal(72, 6, n).round(1), rng.normal(5, 2, n)
    memory = rng.normal(size=n) - 0.1 * (marker - 5)
    table = pd.DataFrame(
        {
            "id": [f"P{number:04}" for number in range(n)],
            "age": age,
            "sex": rng.choice(["female", "male"], n),
            "marker": np.where(rng.random(n) < 0.05, np.nan, marker),
            "memory": memory,
        }
    )
    return rng, table, 0.06 * (age - 72) + 0.5 * (marker - 5) - 0.4 * memory


def fit(table, outcome, **keys):
    usual = {
        "model": {"impute": "mean"},
        "learners": ["glm"],
        "validation": FOLDS,
        "subgroups": ["sex"],
    }
    return prodroma.fit(table, outcome, jobs=1, progress=False, **usual | keys)


@dataclass
class Written:
    """A run's results.json and private/held_out.csv, beside its people's baseline table."""

    run: prodroma.Run
    table: pd.DataFrame

    def __post_init__(self):
        self.results = json.loads(self.run.results.model_dump_json())
        text = to_csv(held_out_table(self.run._outputs))
        self.held_out = pd.read_csv(io.BytesIO(text))
        self.analyses = {each["name"]: each for each in self.results["analyses"]}

    def rows(self, name, known=True):
        rows = self.held_out[self.held_out.analysis == name].merge(self.table, on="id")
        return rows[rows.outcome.notna()] if known else rows


def near(value, within):
    return pytest.approx(value, abs=within)


def estimate(value, low=None, high=None):
    return {"estimate": value, "low": low, "high": high}


def _holds_a_number(stated):
    if isinstance(stated, dict | list):
        return any(map(_holds_a_number, stated.values() if isinstance(stated, dict) else stated))
    return isinstance(stated, Real) and not isinstance(stated, bool)


def check(stated, expected, path=""):
    """Every number in `stated` must be expected. `...` marks one that another test recomputes."""
    if expected is ...:
        return
    if isinstance(expected, dict):
        assert isinstance(stated, dict), path
        forgotten = [key for key in stated.keys() - expected if _holds_a_number(stated[key])]
        assert not forgotten, f"{path} has numbers that are not recomputed: {forgotten}"
        for key, part in expected.items():
            check(stated[key], part, f"{path}.{key}")
    elif isinstance(expected, list | tuple | np.ndarray):
        assert len(stated) == len(expected), path
        for index, (own, part) in enumerate(zip(stated, expected, strict=True)):
            check(own, part, f"{path}[{index}]")
    elif isinstance(expected, Real):
        assert stated == pytest.approx(expected, rel=1e-5, abs=1e-7), f"{path}: {stated} {expected}"
    else:
        assert stated == expected, f"{path}: {stated} {expected}"
