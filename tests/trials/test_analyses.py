"""Each analysis against R's on one trial, and against its own formula on many.

benchmarks/trials.R made analyses.json.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import prodroma
from prodroma.trials.analyses.base import TrialData
from prodroma.trials.analyses.catalogue import ANALYSES
from prodroma.trials.power import PowerQuestion
from prodroma.trials.simulation import Simulator

STORED = json.loads(Path(__file__).with_name("analyses.json").read_text("utf-8"))
LINE = {"slope": 1, "slope_variance": 0.6, "residual_variance": 0.35, "intercept_variance": 0.7}
TRIAL = {"visits": [0, 1, 2], "dropout": 0.15, "slowing": 0.4}


@pytest.mark.parametrize("name", STORED["fits"])
def test_each_analysis_matches_r(name):
    table = pd.DataFrame(STORED["trial"])
    y, people = (
        table.pivot(index="id", columns="k", values="y").to_numpy(),
        table.groupby("id").first(),
    )
    if name == "logrank":
        y = np.where(np.isnan(y), np.nan, np.logical_or.accumulate(y - y[:, :1] > 1.5, axis=1))
    scores = people.score.to_numpy()[None] if "adjusted" in name else None
    data = TrialData(np.arange(5) / 2, y[None], people.arm.to_numpy() * 1.0, scores)
    fit, expected = ANALYSES[name.removesuffix("_adjusted")].fit(data, 1e-8), STORED["fits"][name]
    found = np.hstack([fit.estimate, fit.error, fit.freedom])[: len(expected)]
    assert found == pytest.approx(expected, rel=1e-3)
    if not name.startswith("progression"):
        assert fit.z == pytest.approx(expected[0] / expected[1], rel=2e-3)
    if name.startswith("slopes"):
        # Those with a later visit, less the terms that tell people apart.
        assert fit.freedom == np.isfinite(y[:, 1]).sum() - (2 if scores is None else 3)


@pytest.mark.parametrize(
    "keys",
    [
        *({"analysis": name} for name in ANALYSES),
        {"analysis": "mmrm", "looks": [0.5], "futility": "pocock", "enrolment_rate": 60},
        {"analysis": "slopes", "delay": 0.5, "discontinuation": 0.1, "slowing": 0.6, "ratio": 2},
        {"analysis": "logrank", "delay": 0.3, "discontinuation": 0.1, "slowing": 0.6},
        {"analysis": "ancova", "slowing": 0.1},
        {"analysis": "progression", "delay": 1, "slowing": 0.5},
    ],
    ids=str,
)
def test_simulated_trials_agree_with_the_formula(keys):
    figures = TRIAL | ({"event_risk": 0.6} if keys["analysis"] == "logrank" else LINE) | keys
    size = prodroma.power(**figures).per_arm
    check = prodroma.power(**figures, per_arm=size, trials=1000).simulation
    assert check.power.share == pytest.approx(0.8, abs=0.045) and not check.power.failed
    assert check.type_one_error.share == pytest.approx(0.05, abs=0.021)


def test_when_decliners_leave_the_size_follows_the_simulation():
    figures = TRIAL | LINE | {"analysis": "ancova", "dropout": 0.3, "dropout_hazard_ratio": 6}
    asked = PowerQuestion(**figures)
    y = (
        Simulator(asked.course(asked), asked, np.random.default_rng(0))
        .draw(1, np.zeros(50_000), 0)
        .y[0]
    )
    assert (~np.isnan(y)).mean(axis=0) == pytest.approx([1, 0.7, 0.49], abs=0.01)
    assert np.nanmean(y[:, 2] - y[:, 0]) < 1.2
    found, formula = (
        prodroma.power(**figures),
        prodroma.power(**figures | {"dropout_hazard_ratio": 1}),
    )
    assert found.per_arm > 1.1 * formula.per_arm and found.simulation.per_arm == found.per_arm
    assert found.simulation.power.share == pytest.approx(0.8, abs=0.025)
    assert prodroma.power(**figures, per_arm=formula.per_arm).power < 0.76


def test_the_progression_test_is_that_of_the_first_step_from_no_slowing():
    asked = PowerQuestion(**TRIAL | LINE, analysis="progression")
    simulator = Simulator(asked.course(asked), asked, np.random.default_rng(0))
    data, analysis = simulator.draw(3, np.arange(200.0) % 2, 0.4), ANALYSES["progression"]
    test, fit = analysis.test(data), analysis.fit(data)
    assert fit.z == pytest.approx(test.z) and test.z == pytest.approx(test.estimate / test.error)
    assert (np.abs(fit.estimate - 0.4) < np.abs(test.estimate - 0.4)).any()
