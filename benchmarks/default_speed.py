"""CPU time of the default model on wide and long tables, beside glmnet and LightGBM.

Only Bader's table is real. `studies` times whole commands, here and in OLD_SOURCE, the src folder
of version 0.1.0.

python benchmarks/default_speed.py folds | long | longest | wide | studies [OLD_SOURCE]
"""

import os
import resource
import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pandas as pd
from default_model import procedure_of
from default_peers import lightgbm
from default_tables import bader_proteins
from sklearn.metrics import roc_auc_score

from prodroma.validation.dataset import Dataset
from prodroma.validation.training import validate_fold

import timing
from timing import ROOT, cpu_seconds, measure, print_heading, print_row, simulated_table


def held_out(data, fold):
    return np.arange(fold, data.y.size, 10)


def of_a_fold(data, folds, **model):
    """The least over the folds, so that the first may load the kernels."""
    procedure = replace(procedure_of(data, **model), horizons=() if data.event is None else (1.0,))
    timed = [
        cpu_seconds(lambda k=k: validate_fold(procedure, data, held_out(data, k), k))
        for k in range(folds)
    ]
    return min(seconds for seconds, _ in timed), timed[0][1].predictions


def of_glmnet(data, folds):
    fold = np.arange(data.y.size) % 10
    known = pd.DataFrame(
        {"fold": np.where(fold < folds, fold, -1), "y": data.y, "event": data.event}
    )
    known.join(pd.DataFrame(data.x.T)).to_csv("glmnet.csv", index=False)
    command = ["Rscript", ROOT / "benchmarks" / "default_speed.R", "glmnet.csv"]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def folds():
    print_heading("Seconds a fold", "Prodroma", "cv.glmnet's lasso", "Ratio")
    proteins, status = bader_proteins()
    bader = Dataset.plain(proteins.to_numpy(float), status.to_numpy(float))
    x, _ = simulated_table(300, 250, 0)
    rng = np.random.default_rng(0)
    onset, left = rng.exponential(np.exp(0.4 * x[:, 1] - 0.6 * x[:, 0])), rng.uniform(0.5, 3, 300)
    times = replace(
        Dataset.plain(x, np.minimum(onset, left), "survival"), event=1.0 * (onset < left)
    )
    theirs = of_glmnet(bader, 3)
    for title, ours, peer in [
        (f"Bader, {len(bader.x):,} proteins, default", of_a_fold(bader, 3)[0], theirs),
        ("The lasso alone", of_a_fold(bader, 3, learners=["lasso"])[0], theirs),
        ("Time to an event, 300 by 250, default", of_a_fold(times, 3)[0], of_glmnet(times, 1)),
    ]:
        print_row(title, ours, peer, peer / ours)


def long():
    print_heading("One fold", "Seconds", "Tuned LightGBM", "Ratio", "AUC", "LightGBM's AUC")
    x, y = simulated_table(50_000, 20, 0)
    level = np.random.default_rng(0).integers(200, size=y.size)
    for title, table in [
        ("50,000 by 20", x),
        (
            "With a category of 200 levels",
            np.column_stack([x, level[:, None] == np.arange(1, 200)]),
        ),
    ]:
        data = Dataset.plain(table, y)
        data = replace(data, predictor_of=data.predictor_of.clip(max=20))
        test = held_out(data, 0)
        ours, predicted = of_a_fold(data, 2)
        rest = np.delete(table, test, axis=0), np.delete(y, test), table[test]
        theirs, its = cpu_seconds(lambda rest=rest: lightgbm("binary", *rest))
        aucs = (roc_auc_score(y[test], each) for each in (predicted, its))
        print_row(title, ours, theirs, theirs / ours, *aucs)


def command(n, p, *options, source=None):
    """CPU seconds and peak megabytes of a whole `fit`."""
    x, y = simulated_table(n, p, 0)
    table = pd.DataFrame(x.round(3)).add_prefix("x").assign(y=y.astype(int))
    table.to_csv("table.csv", index_label="id")
    listed = ",".join(table.columns[:-1]) if p <= 150 else "x*"
    arguments = "fit", "table.csv", "--outcome", "y", "--predictors", listed, "--jobs", 1, *options
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, megabytes = measure(
        timing.prodroma(*arguments, "-o", tempfile.mkdtemp(dir=".")),
        env=os.environ | ({"PYTHONPATH": source} if source else {}),
        stderr=subprocess.DEVNULL,
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, round(megabytes)


def wide():
    print_heading("fit, 300 people, 10 folds", "Seconds", "Peak MB")
    for p in (700, 7000, 20_000):
        print_row(f"{p:,} predictors", *command(300, p, "--set", "validation.repeats=1"))


def longest():
    print_heading("fit, 20 predictors, 10 folds", "Seconds", "Peak MB")
    for n in (50_000, 500_000):
        print_row(f"{n:,} people", *command(n, 20))


def studies(old_source=None):
    """Run it twice: the first time may compile."""
    print_heading("fit", "Seconds", "Version 0.1.0")
    for title, job in [
        ("700 by 150, default", (700, 150)),
        ("70 by 27, forward AIC", (70, 27, "--select", "forward_aic", "--learners", "glm,lda")),
    ]:
        print_row(
            title, command(*job)[0], command(*job, source=old_source)[0] if old_source else ""
        )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (folds, long, longest, wide, studies)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        parts[sys.argv[1]](*sys.argv[2:])
