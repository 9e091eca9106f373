"""The default model beside its peers, on the same folds: AUC, R² or concordance.

Needs the shared data, LightGBM, and R with Publish, TH.data, ipred, pROC, quantreg and timereg.
`tune` is the half on which the default was tuned. The peers take most of the time, so a file may be
named in which their results are kept.

python benchmarks/default_model.py [report | tune] [PEERS.json]
"""

import json
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from default_peers import PEERS
from default_tables import real_tables, simulated_tables
from sklearn.metrics import r2_score, roc_auc_score

from prodroma.outcomes.catalogue import KINDS
from prodroma.study.procedures import learners_for, procedure_for
from prodroma.study.schema import Study
from prodroma.validation.dataset import Dataset
from prodroma.validation.defaults import sized
from prodroma.validation.preparation import can_relate
from prodroma.validation.training import validate_fold

from timing import print_heading, print_row

RANKED = ["default", "average", "LightGBM", "penalised"]


def procedure_of(data, **model):
    """What a study would run, with these keys in its [model]."""
    if not can_relate(len(data.x), data.y.size):
        model["impute"] = "mean"
    study, kind = Study(data="table.csv", outcome="y", model=model), KINDS[data.task]
    learners = learners_for(study.model, data.task, {})
    procedure = procedure_for(study, kind, learners, None, kind.criteria[0].key)
    return procedure if study.model.learners else sized(procedure, data)


def score(task, y, predicted):
    if task == "number":
        return r2_score(y, predicted)
    if task == "survival":
        is_pair = (y[:, :1] < y[:, 0]) & (y[:, 1:] == 1)
        return (np.sign(predicted[:, None] - predicted)[is_pair].mean() + 1) / 2
    return roc_auc_score(y, predicted, multi_class="ovo")


def dataset_of(table, rows=slice(None)):
    y = table.y[rows]
    if table.task == "survival":
        return replace(Dataset.plain(table.x[rows], y[:, 0], table.task), event=y[:, 1].copy())
    classes = tuple(map(str, np.unique(y))) if table.task in ("classes", "ordered") else ()
    return replace(Dataset.plain(table.x[rows], y, table.task), classes=classes)


def of_default(table):
    data, procedure = dataset_of(table), procedure_of(dataset_of(table, table.folds[0][0]))
    trees = {each.name for each in procedure.learners if not each.is_coefficients}
    found = []
    for seed, (_, test) in enumerate(table.folds):
        result = validate_fold(procedure, data, test, seed)
        own = score(table.task, table.y[test], result.predictions.T)
        found.append((own, trees.isdisjoint(result.choice.learners)))
    return dict(zip(("default", "coefficients"), np.mean(found, axis=0), strict=True))


def of_peers(table):
    task, x, y = table.task, table.x, table.y
    with warnings.catch_warnings(action="ignore"):
        return {
            name: np.mean([score(task, y[b], peer(task, x[a], y[a], x[b])) for a, b in table.folds])
            for name, peer in PEERS.items()
        }


def print_means(title, found):
    ranks = found[RANKED].rank(axis=1, ascending=False).mean()
    means = found.mean(numeric_only=True)
    cells = [f"{means[name]:.3f} ({ranks[name]:.2f})" for name in RANKED]
    last = f"{means['plain']:.3f}", f"{means['coefficients']:.0%}"
    print_row(f"{title} ({len(found)})", *cells, *last)


def main(half="report", kept=None):
    peers = json.loads(Path(kept).read_text("utf-8")) if kept and Path(kept).exists() else {}
    columns, rows = [*RANKED, "plain", "coefficients"], []
    print_heading("Real table", *columns)
    for table in (each for each in (*real_tables(), *simulated_tables()) if each.half == half):
        if (name := f"{table.name}, {table.task}") not in peers:
            peers[name] = of_peers(table)
        kind = table.task.replace("ordered", "classes")
        rows.append({"kind": kind, "family": table.family} | of_default(table) | peers[name])
        if table.family == "real":
            print_row(name, *(f"{rows[-1][column]:.3f}" for column in columns))
    if kept:
        Path(kept).write_text(json.dumps(peers), "utf-8")
    found = pd.DataFrame(rows)
    print_heading("Mean score (rank)", *columns)
    for keys in (["kind", "family"], ["kind"], ["family"]):
        for names, own in found.groupby(keys):
            print_means(", ".join(names), own)
    print_means("all", found)


if __name__ == "__main__":
    main(*sys.argv[1:])
