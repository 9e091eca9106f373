"""Speed and accuracy beside R's caret: the same outer and inner folds, grids and tree counts.

Our inner folds stop asking a forest's trees once a vote is all but sure.

    python benchmarks/caret.py [--splits N] [--ours-only]

Needs Rscript with caret and its twelve methods that Debian has, and the shared reference tables.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from prodroma.learners.catalogue import LEARNERS
from prodroma.validation.dataset import Dataset
from prodroma.validation.fold import Fold
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.kfold import repeated_folds
from prodroma.validation.training import validate_fold

from timing import ROOT, SHARED, cpu_seconds, print_heading, print_row

# CPU seconds for one train() on the reference table, as first measured with caret 6.0-93.
NOTED = {"lda": 0.07, "RFlda": 0.21, "glm": 0.08, "ranger": 1.84, "rpart": 0.11, "knn": 0.09}
NOTED |= {"svmRadial": 0.17, "svmLinear": 0.09, "svmPoly": 0.97, "rf": 0.90, "gbm": 0.32}
NOTED |= {"LogitBoost": 0.14, "C5.0": 0.60, "treebag": 0.57, "ada": 18.55}
SEEDS = 4
IN_DEBIAN = [method for method in NOTED if method not in ("RFlda", "C5.0", "ada")]


def procedure(method):
    return Procedure((LEARNERS[method](),), search="grid", tune_for="accuracy")


def tables(n_splits):
    """Each table's name, predictors, outcome and test rows."""
    bench = pd.read_csv(SHARED / "reference" / "bench.csv")
    splits = pd.read_csv(SHARED / "reference" / "splits.csv").query("role == 'test'")
    tests = [group.row.to_numpy() - 1 for _, group in splits.groupby("split")]
    yield "bench", bench.iloc[:, 2:], bench.Class == "Impaired", tests[:n_splits]

    paquid = pd.read_csv(SHARED / "data" / "paquid" / "paquid.csv").groupby("ID").head(1).dropna()
    bader = (
        pd.read_csv(SHARED / "data" / "bader-csf" / "bader_csf.csv")
        .iloc[:, [1, 2, 3, 5, 8]]
        .dropna()
    )
    bader.columns = ["age", "male", "tau", "ab42", "label"]
    others = {
        "paquid": (
            paquid[["age", "MMSE", "BVRT", "IST", "HIER", "CESD", "CEP", "male"]],
            paquid.dem == 1,
        ),
        "bader": (
            bader[["age", "tau", "ab42"]].assign(male=(bader.male == "m") * 1),
            bader.label == "biochemical AD",
        ),
    }
    for name, (x, y) in others.items():
        dealt = repeated_folds(Dataset.plain(x.to_numpy(), y.to_numpy()), 5, -(-n_splits // 5), 0)
        yield name, x, y, [dealt.held_out(*where) for where in dealt][: n_splits // 2]


def ours(method, data, tests):
    """Tuning on ten inner folds, the refit, and the prediction of the test rows.

    Accuracy is the mean over several seeds, since one seed's varies by about 0.007.
    """
    calls = [
        (test, split + 1000 * again) for again in range(SEEDS) for split, test in enumerate(tests)
    ]
    validate_fold(procedure(method), data, *calls[0])
    seconds, results = cpu_seconds(
        lambda: [validate_fold(procedure(method), data, *c) for c in calls]
    )
    right = [
        (r.predictions >= 0.5) == data.y[test] for r, (test, _) in zip(results, calls, strict=True)
    ]
    return seconds / len(calls), float(np.mean([each.mean() for each in right]))


def theirs(x, data, tests):
    inner = np.full((data.y.size, len(tests)), -1)
    for seed, test in enumerate(tests):
        fold = Fold.outer(procedure("glm"), data, test, seed)
        inner[fold.train, seed] = fold.inner_of
    with tempfile.TemporaryDirectory() as folder:
        table, folds, output = (
            Path(folder, name) for name in ("table.csv", "folds.csv", "output.csv")
        )
        x.assign(y=data.y).to_csv(table, index=False)
        pd.DataFrame(inner).to_csv(folds, index=False)
        command = ["Rscript", ROOT / "benchmarks" / "caret.R", table, folds, output, *IN_DEBIAN]
        subprocess.run(
            command,
            check=True,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "TZ": "UTC"},
        )
        return pd.read_csv(output).groupby("method").mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=30)
    parser.add_argument("--ours-only", action="store_true", help="compare with the noted times")
    options = parser.parse_args()
    stored = pd.read_csv(SHARED / "reference" / "caret_accuracy.csv")
    for name, x, y, tests in tables(options.splits):
        data = Dataset.plain(x.to_numpy(), y.to_numpy())
        caret = (
            pd.DataFrame({"seconds": NOTED, "accuracy": np.nan}).loc[IN_DEBIAN]
            if options.ours_only
            else theirs(x, data, tests)
        )
        pace = caret.seconds.sum() / sum(NOTED[method] for method in IN_DEBIAN)
        print_heading(
            name,
            "caret s",
            "ours ms",
            "times faster",
            "caret accuracy",
            "stored accuracy",
            "our accuracy",
        )
        total = 0.0
        for method in NOTED:
            kept = (
                stored.query("method == @method and split <= @options.splits").accuracy
                if name == "bench"
                else []
            )
            seconds, accuracy = ours(method, data, tests[: len(kept) or None])
            known = method in IN_DEBIAN or name == "bench"
            peer = caret.seconds.get(method, NOTED[method] * pace) if known else np.nan
            total += seconds * (method in IN_DEBIAN)
            print_row(
                method,
                peer,
                1000 * seconds,
                peer / seconds,
                caret.accuracy.get(method, np.nan),
                np.mean(kept) if len(kept) else "",
                accuracy,
            )
        print_row(
            "Debian's 12",
            caret.seconds.sum(),
            1000 * total,
            caret.seconds.sum() / total,
            "",
            "",
            "",
        )


if __name__ == "__main__":
    main()
