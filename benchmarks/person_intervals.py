"""How often a person's 95% interval holds their true risk, or a number's value. All simulated.

    python benchmarks/person_intervals.py [COHORTS [OLD_SOURCE]]

The generators here share no code with Prodroma's simulator. Each cohort has coefficients of its
own, and its model is tried on 4,000 new people: with every value, and without the main predictor.
OLD_SOURCE is the src folder of version 0.1.0, which then fits the models that this version applies.
"""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

import prodroma

from timing import print_heading, print_row

NEW_PEOPLE = 4000
HORIZON = 4
# The empirical factors were chosen on cohorts with lower seeds.
FIRST_SEED = 1000


@dataclass(frozen=True)
class Setting:
    """`lost` is the share of the training cohort that lacks the main predictor."""

    task: str
    people: int
    predictors: int
    options: dict = field(default_factory=dict)
    lost: float = 0.0
    # Every predictor has a small effect, and not only the first four.
    dense: bool = False
    # The main predictor acts through its logarithm, so that no straight line is right.
    curved: bool = False

    @property
    def names(self):
        return [f"m{k}" for k in range(self.predictors)]


def draw(rng, setting, slopes, n):
    """Correlated measures, of which one is skewed and one a flag; the truth; and the outcome."""
    x = 0.8 * rng.normal(size=(n, slopes.size)) + 0.6 * rng.normal(size=(n, 1))
    x[:, 1] = np.exp(0.5 * x[:, 1]) / 0.6 - 1.9
    x[:, 2] = x[:, 2] > 0.7
    score = x @ slopes
    if setting.curved:
        x[:, 0] = np.exp(0.5 * x[:, 0])
    table = pd.DataFrame(x, columns=setting.names)
    table.insert(0, "id", [f"P{number}" for number in rng.permutation(n)])
    if setting.task == "number":
        outcome = score + 0.5 * (rng.gamma(4, 0.5, n) - 2)
        return table.assign(y=outcome), outcome
    if setting.task == "binary":
        risk = expit(score - 0.7)
        return table.assign(y=(rng.random(n) < risk) * 1), risk
    rate = 0.04 * np.exp(0.6 * score)
    onset, left = (rng.exponential(size=n) / rate) ** (1 / 1.5), rng.uniform(2, 9, n)
    table = table.assign(fu_years=np.minimum(onset, left), ev=(onset < left) * 1)
    return table, -np.expm1(-rate * HORIZON**1.5)


def cohorts_of(setting, seed):
    """The arguments of `fit`, some new people, and their truth."""
    rng = np.random.default_rng([seed, setting.people, setting.predictors])
    slopes = rng.normal(0, 0.2 if setting.dense else 0, setting.predictors)
    slopes[:4] = np.array([1.3, 0.5, 0.8, -0.4]) * rng.uniform(0.6, 1.4, 4)
    table, _ = draw(rng, setting, slopes, setting.people)
    table["m0"] = table.m0.mask(rng.random(setting.people) < setting.lost)
    arguments = {
        "data": table,
        "outcome": "survival(fu_years, ev)" if setting.task == "survival" else "y",
        "predictors": rng.permutation(setting.names).tolist(),
        "validation": {"repeats": 1, "folds": 5},
        "jobs": 1,
        "progress": False,
        **({"horizons": [HORIZON]} if setting.task == "survival" else {}),
        **setting.options,
    }
    return arguments, *draw(rng, setting, slopes, NEW_PEOPLE)


FIT_ELSEWHERE = """
import pathlib, pickle, sys, prodroma
for number, arguments in enumerate(pickle.load(sys.stdin.buffer)):
    run, folder = prodroma.fit(**arguments), pathlib.Path(sys.argv[1], str(number))
    (folder / "private").mkdir(parents=True)
    (folder / run.results.main.model).write_bytes(prodroma.load_model(run).to_json())
    (folder / "results.json").write_text(run.results.model_dump_json(), "utf-8")
"""


def fitted(each_arguments, old_source):
    if not old_source:
        return [prodroma.load_model(prodroma.fit(**arguments)) for arguments in each_arguments]
    with TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-c", FIT_ELSEWHERE, folder],
            input=pickle.dumps(each_arguments),
            env=os.environ | {"PYTHONPATH": old_source},
            check=True,
        )
        return [prodroma.load_model(f"{folder}/{k}") for k in range(len(each_arguments))]


def held(table, truth, low="low", high="high"):
    """The share held and the mean width; NaN where there is no such interval."""
    if low not in table or not (given := table[low].notna()).any():
        return np.nan, np.nan
    inside = (table[low] <= truth) & (truth <= table[high])
    return inside[given].mean(), (table[high] - table[low]).mean()


def one_cohort(model, new, truth):
    # Among so many, a skewed measure now and then looks like a slip.
    skewed = [each.name for each in prodroma.questions(model) if each.name in ("m0", "m1")]
    predict = partial(prodroma.predict, model, as_written=skewed)
    whole = predict(new)
    # A predictor that nobody has is refused, so the first person keeps theirs.
    imputed = predict(new.assign(m0=new.m0.where(new.index == 0)))
    # The true rate among people with a similar prediction: the nearest twentieth of them.
    order = np.argsort(whole.iloc[:, 1].to_numpy())
    similar = pd.Series(truth[order], order).rolling(NEW_PEOPLE // 20, center=True, min_periods=1)
    rate = held(whole, similar.mean().sort_index(), "observed_rate_low", "observed_rate_high")
    return *held(whole, truth), *held(imputed, truth), rate[0]


def coverage(setting, cohorts, old_source=None):
    """Means over cohorts, with the share of them whose model gives an interval."""
    seeds = range(FIRST_SEED, FIRST_SEED + cohorts)
    arguments, new, truth = zip(*(cohorts_of(setting, seed) for seed in seeds), strict=True)
    found = pd.DataFrame(
        map(one_cohort, fitted(arguments, old_source), new, truth),
        columns=["held", "width", "held imputed", "width imputed", "observed rate held"],
    )
    return pd.Series({"given": found.held.notna().mean(), **found.mean()})


def only(learner, select="none"):
    return {"learners": [learner], "select": select}


SETTINGS = {
    "logistic": Setting("binary", 200, 6, only("glm")),
    "logistic, many predictors": Setting("binary", 150, 27, only("glm")),
    "logistic, 30% imputed in training": Setting("binary", 1000, 6, only("glm"), lost=0.3),
    "the same, with a spline": Setting(
        "binary",
        400,
        6,
        only("glm") | {"predictors": ["spline(m0)", "m1", "m2", "m3", "m4", "m5"]},
        lost=0.3,
        curved=True,
    ),
    "ridge": Setting("binary", 200, 10, only("ridge")),
    "ridge, small": Setting("binary", 70, 10, only("ridge")),
    "lasso": Setting("binary", 200, 10, only("lasso")),
    "lasso, all predictors matter": Setting("binary", 300, 27, only("lasso"), dense=True),
    "logistic after the lasso": Setting("binary", 150, 27, only("glm", "lasso")),
    "the same, all matter": Setting("binary", 400, 12, only("glm", "lasso"), dense=True),
    "logistic after forward AIC": Setting("binary", 150, 10, only("glm", "forward_aic")),
    "forest": Setting("binary", 200, 6, only("rf")),
    "forest, large": Setting("binary", 1500, 6, only("rf")),
    "boost": Setting("binary", 200, 6, only("boost")),
    "extra trees": Setting("binary", 200, 6, only("extra_trees")),
    "default learners": Setting("binary", 200, 8),
    "default learners, curved truth": Setting("binary", 200, 8, curved=True),
    "the same, large": Setting("binary", 2000, 8, curved=True),
    "learned shapes": Setting("binary", 500, 8, only("gam"), curved=True),
    "a number, least squares": Setting("number", 200, 6, only("glm")),
    "a number, ridge": Setting("number", 200, 10, only("ridge")),
    "a number, lasso": Setting("number", 200, 10, only("lasso")),
    "a number, boosting": Setting("number", 200, 6, only("gbm")),
    "a number, learned shapes": Setting("number", 200, 6, only("gam")),
    "a number, boost": Setting("number", 200, 6, only("boost")),
    "a number, extra trees": Setting("number", 200, 6, only("extra_trees")),
    "a number, after the lasso": Setting("number", 150, 27, only("glm", "lasso")),
    "Cox": Setting("survival", 300, 6, only("glm")),
    "Cox, ridge": Setting("survival", 200, 10, only("ridge")),
    "Cox, default learners": Setting("survival", 300, 8),
    "Cox, learned shapes": Setting("survival", 500, 6, only("gam"), curved=True),
}


def print_coverage(cohorts, old_source=None):
    print_heading(
        *("a person's interval", "people", "predictors", "models that give one"),
        *("coverage", "width", "coverage, main predictor imputed", "width"),
        "coverage of the observed rate",
    )
    for title, setting in SETTINGS.items():
        figures = coverage(setting, cohorts, old_source)
        cells = ["" if np.isnan(figure) else figure for figure in figures]
        print_row(title, setting.people, setting.predictors, *cells)


if __name__ == "__main__":
    print_coverage(int(sys.argv[1]) if len(sys.argv) > 1 else 100, *sys.argv[2:3])
