"""The tables on which the default model is compared: real ones, and simulated ones of known form.

The default is tuned on one half, and the other is reported. A table's outcomes share a half.
"""

import subprocess
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold

from timing import ROOT, SHARED

DATA = SHARED / "data"
FOLDS, REPEATS, TESTED = 5, 2, 4000
# People and predictors of each simulated table. Each half has all of them, by seeds of its own.
SHAPES = ((150, 6), (300, 12), (600, 8), (600, 25), (2000, 10))
REPORTED = {
    "paq1000",
    "bader clinical",
    "cdisc",
    "pearl",
    "biopsy",
    "colon",
    "kyphosis",
    "melanoma",
}
REPORTED |= {"pbc", "stagec", "washu", "flchain", "nodal", "dystrophy", "wpbc", "mammography"}
REPORTED |= {"diabetes", "uis"}


class Table(NamedTuple):
    name: str
    task: str
    family: str
    half: str
    x: np.ndarray
    # A time is (people, 2): its length, and whether it ended in the event. Classes count from 0.
    y: np.ndarray
    folds: list


def bader_proteins():
    table = pd.read_excel(DATA / "bader-csf" / "Alzheimer.xlsx", engine="calamine")
    status = table["_primary biochemical AD classification"].dropna()
    proteins = table.loc[status.index, ~table.columns.str.startswith("_")]
    return proteins.loc[:, proteins.notna().mean() >= 0.5], status == "biochemical AD"


def _paquid():
    visits = pd.read_csv(DATA / "paquid" / "paquid.csv")
    d = visits.groupby("ID").head(1).set_index("ID")
    baseline = d.drop(columns=["agedem", "dem", "age_init"])
    yield "paquid", "binary", baseline, d["dem"]
    years = (d["agedem"] - d["age"]).where(d["agedem"] > d["age"])
    yield "paquid", "survival", baseline, pd.concat([years, d["dem"]], axis=1)
    yield "paquid", "ordered", baseline.drop(columns="HIER"), d["HIER"].clip(upper=2)
    later = visits[(visits["age"] - visits["ID"].map(d["age"])).between(3, 7)].groupby("ID").last()
    for score in ("MMSE", "IST", "BVRT"):
        yield f"paquid: {score}", "number", baseline, later[score] - d[score]
    d = pd.read_csv(DATA / "paq1000" / "Paq1000.txt", sep=" ")
    baseline = d[["e", "certif", "gender"]]
    yield "paq1000", "binary", baseline, d["dementia"]
    yield "paq1000", "survival", baseline, pd.concat([d["t"] - d["e"], d["death"]], axis=1)


def _cdisc():
    d = pd.read_csv(DATA / "cdisc-pilot" / "adsl.csv", index_col="USUBJID")
    baseline = d[["ARM", "AGE", "SEX", "BMIBL", "WEIGHTBL", "EDUCLVL", "DURDIS", "MMSETOT"]]
    left = d["DISCONFL"] == "Y"
    yield "cdisc", "binary", baseline, left
    yield "cdisc", "survival", baseline, pd.concat([d["TRTDUR"], left], axis=1)
    yield "cdisc", "classes", baseline, 1 * left + (d["DSRAEFL"] == "Y")
    scores = pd.read_csv(DATA / "cdisc-pilot" / "adqsadas.csv", index_col="USUBJID")
    end = scores.query("PARAMCD == 'ACTOT' and AVISITN == 24 and ANL01FL == 'Y'")
    yield "cdisc", "number", baseline.join(end["BASE"]), end["CHG"].reindex(d.index)


def _shared():
    yield from _paquid()
    yield from _cdisc()
    proteins, status = bader_proteins()
    yield "bader proteins", "binary", proteins, status
    d = pd.read_csv(DATA / "bader-csf" / "bader_csf.csv")
    markers, diagnosis = d.iloc[:, 1:7], d["clinical AD diagnosis"]
    yield "bader clinical", "binary", markers, (diagnosis == "AD").where(diagnosis.notna())
    yield "bader clinical", "number", markers, d["MMSE score"]
    d = pd.read_csv(DATA / "dlbs" / "participants.csv").dropna(subset="MMSE_W2")
    baseline = d[["AgeCog_W1", "Sex", "EduYrsEstCap", "BMI_W1", "MMSE_W1"]]
    yield "dlbs", "binary", baseline, d["MMSE_W2"] < 29
    yield "dlbs", "number", baseline, d["MMSE_W2"]
    d = pd.read_csv(DATA / "openneuro" / "ds004504_participants.tsv", sep="\t")
    yield "ds004504", "binary", d[["Gender", "Age", "MMSE"]], d["Group"] == "A"
    yield "ds004504", "classes", d[["Gender", "Age", "MMSE"]], d["Group"]
    d = pd.read_csv(DATA / "openneuro" / "pearl_participants.tsv", sep="\t")
    asked = d.loc[:, "age":"MINI-COPE_14"]
    yield "pearl", "binary", asked.drop(columns="hypertension"), d["hypertension"].clip(upper=1)
    yield "pearl", "number", asked.drop(columns="BDI"), d["BDI"]
    d = pd.read_csv(ROOT / "src" / "prodroma" / "api" / "demo_data" / "craig-schapiro-2011.csv")
    baseline = d[["age", "sex", "apoe", "csf_ab42"]]
    yield "craig-schapiro", "binary", baseline, d["impairment"] == "yes"
    yield "craig-schapiro", "number", baseline.join(d["csf_tau"]), d["csf_ptau"]


def _of_r():
    with tempfile.TemporaryDirectory() as folder:
        script = ROOT / "benchmarks" / "default_tables.R"
        subprocess.run(["Rscript", script, folder, DATA / "washu-battery" / "AL.rda"], check=True)
        for path in sorted(Path(folder).iterdir()):
            table = pd.read_csv(path)
            outcome = table.filter(["y", "event"])
            yield *path.stem.split("."), table.drop(columns=outcome.columns), outcome


def real_tables():
    splitter = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=0)
    for name, task, predictors, outcome in [*_shared(), *_of_r()]:
        known = pd.DataFrame(outcome).dropna()
        x = pd.get_dummies(predictors.loc[known.index], drop_first=True).to_numpy(float)
        y = known.to_numpy().squeeze()
        y = np.unique(y, return_inverse=True)[1] if task in ("classes", "ordered") else y
        y = y.astype(float)
        strata = np.zeros(len(y)) if task == "number" else y.reshape(len(y), -1)[:, -1]
        half = "report" if name.partition(":")[0] in REPORTED else "tune"
        yield Table(name, task, "real", half, x, y, [*splitter.split(x, strata)])


def _linear(z, rng):
    return z, z @ (rng.normal(size=z.shape[1]) * 0.8 ** np.arange(z.shape[1]))


def _skewed(z, rng):
    """Log-normal markers, some with a floor, that act through their logarithms."""
    x, score = _linear(z, rng)
    markers = np.exp(x * rng.uniform(0.5, 1.3, z.shape[1])) + rng.choice([0, 0, 0.5], z.shape[1])
    return np.where(np.arange(z.shape[1]) % 3 < 2, markers, x), score


def _curved(z, rng):
    shapes = (np.square, np.abs, lambda v: np.sin(1.5 * v), lambda v: np.maximum(v - 0.5, 0))
    shapes += (lambda v: np.tanh(3 * v), lambda v: 1.0 * (v > 0.3))
    parts = [shapes[k](z[:, j]) for j, k in enumerate(rng.permutation(len(shapes))[:3])]
    return z, sum(part / part.std() for part in parts) + 0.6 * z[:, 3] - 0.4 * z[:, 4]


def _interacting(z, rng):
    x = z.copy()
    x[:, 4] = z[:, 4] > 0.4
    corner = (z[:, 1] > 0) & (z[:, 3] > 0)
    sizes = rng.uniform(0.4, 1.2, 3)
    crossed = sizes @ [z[:, 0] * z[:, 1], 2 * z[:, 2] * x[:, 4], 2 * corner]
    return x, crossed + 0.6 * z[:, 0] - 0.5 * z[:, 3]


FAMILIES = {"linear": _linear, "skewed": _skewed, "curved": _curved, "interacting": _interacting}


def _yes_no(score, other, rng):
    return 1.0 * (rng.logistic(size=score.size) < 1.6 * score - 0.6)


def _number(score, other, rng):
    return score + rng.standard_t(6, score.size)


def _time(score, other, rng):
    onset, left = rng.weibull(1.5, score.size) * np.exp(-0.6 * score), rng.uniform(0, 2, score.size)
    return np.column_stack([np.minimum(onset, left), onset < left])


def _class(score, other, rng):
    odds = np.array([0 * score, 1.6 * score - 0.3, 0.5 * score + other - 0.3])
    return 1.0 * np.argmax(odds + rng.gumbel(size=odds.shape), axis=0)


OUTCOMES = {"binary": _yes_no, "number": _number, "survival": _time, "classes": _class}


def simulated_tables():
    """Each is trained on once, and tested on many more people."""
    halves = enumerate(("tune", "report"))
    for (kind, family), (side, half), task in product(enumerate(FAMILIES), halves, OUTCOMES):
        for number, (n, p) in enumerate(2 * SHAPES if task == "binary" else SHAPES):
            rng = np.random.default_rng([kind, side, number])
            z = 0.87 * rng.normal(size=(n + TESTED, p)) + 0.5 * rng.normal(size=(n + TESTED, 1))
            x, score = FAMILIES[family](z, rng)
            y = OUTCOMES[task]((score - score.mean()) / score.std(), z[:, 5], rng)
            folds = [(np.arange(n), np.arange(n, len(y)))]
            yield Table(f"{family} {half} {number}: {n} by {p}", task, family, half, x, y, folds)
