"""The shan-2021 recipe on 720 simulated people: its time and memory, and what racing costs.

python benchmarks/shan.py        the default run
python benchmarks/shan.py grid   racing against the full grid, on new people (about 6 minutes)
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np

import prodroma
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.reading import read_store
from prodroma.cohort.tables.discovery import discover
from prodroma.stats.roc import delong
from prodroma.study.plan import Planner
from prodroma.study.recipe import load_recipe
from prodroma.study.schema import Study
from prodroma.validation.dataset import Dataset
from prodroma.validation.training import train

from timing import cpu_seconds, measure, print_heading, print_row
from timing import prodroma as command

PEOPLE = 720
# As many as one of its training sets holds.
TRAINED = 96
DRAWS = 8


def run(folder):
    table = prodroma.simulate(1100).table
    scanned = table[
        (table.years == 0) & table.av45_suvr.notna() | (table.years == 0) & table.csf_ab42.notna()
    ]
    chosen = scanned[scanned.stage.isin(["smc", "emci", "lmci"])].id[:PEOPLE]
    table[table.id.isin(chosen)].to_csv(folder / "cohort.csv", index=False)
    study = prodroma.init("shan-2021", folder / "cohort.csv", folder / "study.toml")
    seconds, megabytes = measure(command("run", study, "-o", folder / "out"))
    analyses = json.loads((folder / "out" / "results.json").read_text("utf-8"))["analyses"]
    pooled = [each for each in analyses if each["stratum"] == "pooled"]
    assert [each["n"] for each in pooled] == [PEOPLE, PEOPLE]
    return (
        seconds,
        megabytes,
        [np.mean([a["performance"][m]["estimate"] for a in pooled]) for m in ("auc", "accuracy")],
    )


def race_and_grid(procedure, data, seed):
    """Each one's AUC on the rest of the stratum, and its CPU seconds."""
    rows, rest = np.split(np.random.default_rng(seed).permutation(data.y.size), [TRAINED])
    few = Dataset(
        data.x[:, rows].copy(), data.y[rows], "binary", data.predictor_of, data.scored[rows]
    )
    found = []
    for search in ("race", "grid"):
        chosen = replace(procedure, search=search)
        seconds, trained = cpu_seconds(lambda chosen=chosen: train(chosen, few, seed), 1)
        predictions = trained.pipeline.predict(data.x[:, rest].copy())
        found += [delong(data.y[rest] == 1, predictions).estimate, seconds]
    return found


def racing():
    study = Study.model_validate(load_recipe("shan-2021").stated | {"data": "simulated"})
    inputs = discover(prodroma.simulate(20_000).table)
    plans = Planner(study, Cohort(inputs, read_store(inputs, {}), study.amyloid), {}).plans()
    strata = [(plan.procedure, job.data) for plan in plans for job in plan.jobs] * DRAWS
    race, race_seconds, grid, grid_seconds = np.array(
        joblib.Parallel(-1)(
            joblib.delayed(race_and_grid)(*each, seed) for seed, each in enumerate(strata)
        )
    ).T
    print_heading("training sets", "race AUC", "grid AUC", "cost", "its SE", "times faster")
    cost = grid - race
    error = cost.std(ddof=1) / np.sqrt(cost.size)
    speed = grid_seconds.sum() / race_seconds.sum()
    print_row(cost.size, race.mean(), grid.mean(), cost.mean(), error, speed)


if __name__ == "__main__":
    if "grid" in sys.argv:
        racing()
    else:
        with tempfile.TemporaryDirectory() as name:
            seconds, megabytes, figures = run(Path(name))
        print_heading(
            "seconds", "peak MB of a process", "AUC", "accuracy", "hours for 1,000 splits"
        )
        print_row(seconds, round(megabytes), *figures, seconds * 1001 / 26 / 3600)
