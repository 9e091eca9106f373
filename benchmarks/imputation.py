"""Coefficients and tests with 30% of a marker missing at random, and what imputing costs.

    python benchmarks/imputation.py coverage [COHORTS]
    python benchmarks/imputation.py time

All simulated, by generators that share no code with Prodroma's simulator. Whether the marker is
missing depends on a covariate and on the outcome.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

import prodroma
from prodroma.learners.catalogue import learners_of
from prodroma.learners.terms import Factor, Terms
from prodroma.outcomes.base import Described, Fit
from prodroma.outcomes.catalogue import KINDS
from prodroma.outcomes.coefficients import Equation
from prodroma.outcomes.likelihood import columns_of, likelihood_ratio
from prodroma.validation.dataset import Dataset
from prodroma.validation.procedure import Procedure
from prodroma.validation.training import train

from timing import cpu_seconds, print_heading, print_row

PEOPLE = 500
# The twin goes with the marker (r = 0.7), and has no effect of its own.
NAMES = ("marker", "twin", "age", "carrier")
MARKER, TWIN, CARRIER = 0, 1, 3


@dataclass(frozen=True)
class Setting:
    task: str
    effect: float = 0.8
    skewed: bool = False
    interaction: float = 0.0
    # Each of the others is also missing for a tenth, completely at random.
    scattered: bool = False


def draw(setting, seed):
    """All the values, and those that were measured."""
    rng = np.random.default_rng(seed)
    age, carrier = rng.normal(size=PEOPLE), 1.0 * (rng.random(PEOPLE) < 0.4)
    marker = 0.3 * age + 0.5 * (carrier - 0.4) + 0.92 * rng.normal(size=PEOPLE)
    twin = 0.7 * marker + 0.71 * rng.normal(size=PEOPLE)
    if setting.skewed:
        marker = np.exp(0.5 * marker) / 0.6 - 1.9
    score = (setting.effect + setting.interaction * carrier) * marker + 0.4 * age + 0.6 * carrier
    fields = {}
    match setting.task:
        case "binary":
            y = 1.0 * (rng.logistic(size=PEOPLE) < score - 0.7)
        case "number":
            y = score + rng.gamma(4, 0.5, PEOPLE)
        case "survival":
            onset, left = rng.exponential(8 / np.exp(score)), rng.uniform(2, 9, PEOPLE)
            y, fields = np.minimum(onset, left), {"event": 1.0 * (onset < left)}
        case "ordered":
            y = 1.0 * np.digitize(score + rng.logistic(size=PEOPLE), [-0.5, 1])
            fields = {"classes": ("a", "b", "c")}
        case "classes":
            y = 1.0 * (np.outer([0, 1, 0.5], score) + rng.gumbel(size=(3, PEOPLE))).argmax(axis=0)
            fields = {"classes": ("a", "b", "c")}
    x = np.array([marker, twin, age, carrier])
    terms = Terms((), ((Factor(MARKER), Factor(CARRIER)),) if setting.interaction else ())
    whole = Dataset(x, y, setting.task, np.arange(4), np.ones(PEOPLE, bool), terms=terms, **fields)
    seen = fields.get("event", y)
    gaps = np.zeros(x.shape, bool)
    if setting.scattered:
        gaps[[TWIN, CARRIER]] = rng.random((2, PEOPLE)) < 0.1
    gaps[MARKER] = rng.random(PEOPLE) < expit(
        -1 + 0.7 * age + 0.5 * (seen - seen.mean()) / seen.std()
    )
    return whole, replace(whole, x=np.where(gaps, np.nan, x))


def fitted(data, impute="regression"):
    procedure = Procedure((learners_of(data.task)["glm"](),), impute=impute)
    return Fit(
        kind=KINDS[data.task],
        procedure=procedure,
        data=data,
        splits=None,
        pipeline=train(procedure, data, 0).pipeline,
        learner="glm",
        described=[Described(name, [name]) for name in NAMES],
        seed=0,
    )


def coefficients(fit):
    """By term; of several classes, for the second against the first."""
    kind = KINDS[fit.data.task]
    rows = reversed(kind.coefficients(Equation.of(fit)))
    return {row.term.removeprefix("b against a: "): row.coefficient for row in rows}


def one_cohort(setting, seed):
    whole, measured = draw(setting, seed)
    fit = fitted(measured)
    pooled, full, by_mean = map(coefficients, (fit, fitted(whole), fitted(measured, "mean")))
    truths = {"marker": setting.effect, "twin": 0, "age": 0.4}
    if setting.interaction:
        truths["marker × carrier"] = setting.interaction
    for term, truth in truths.items():
        yield {
            "term": term,
            "truth": truth,
            "nothing missing": full[term].estimate,
            "estimate": pooled[term].estimate,
            "coverage": pooled[term].low <= truth <= pooled[term].high,
            "by the mean": by_mean[term].estimate,
            "its coverage": by_mean[term].low <= truth <= by_mean[term].high,
        }


def coverage(setting, cohorts):
    rows = [row for seed in range(cohorts) for row in one_cohort(setting, seed)]
    return pd.DataFrame(rows).groupby("term", sort=False).mean()


def false_alarms(task, cohorts):
    """How often the likelihood-ratio test finds a marker that has no effect, at p < 0.05."""
    found = []
    for seed in range(cohorts):
        fit = fitted(draw(Setting(task, effect=0), seed)[1])
        without = columns_of(fit, [1, 2, 3], Terms())
        found.append(likelihood_ratio([(fit, without)]).p < 0.05)
    return np.mean(found)


SETTINGS = {
    "logistic": Setting("binary"),
    "logistic, skewed marker": Setting("binary", skewed=True),
    "logistic, three predictors with gaps": Setting("binary", scattered=True),
    "logistic, interaction": Setting("binary", interaction=0.6),
    "linear": Setting("number"),
    "linear, interaction": Setting("number", interaction=0.6),
    "Cox": Setting("survival"),
    "proportional odds": Setting("ordered"),
    "multinomial": Setting("classes"),
}


def print_coverage(cohorts):
    for number, (title, setting) in enumerate(SETTINGS.items()):
        table = coverage(setting, cohorts)
        if not number:
            print_heading("model", "term", *table)
        for term, row in table.iterrows():
            print_row(title, term, *(f"{value:.3f}" for value in row))
    print_heading("a marker with no effect", "likelihood-ratio p < 0.05")
    for task in ("binary", "survival"):
        print_row(task, f"{false_alarms(task, cohorts):.3f}")


def wide_cohort(people, predictors, share):
    rng = np.random.default_rng(0)
    x = 0.8 * rng.normal(size=(people, predictors)) + 0.6 * rng.normal(size=(people, 1))
    table = pd.DataFrame(np.where(rng.random(x.shape) < share, np.nan, x)).add_prefix("m")
    return table.assign(y=1 * (rng.logistic(size=people) < x[:, 0] + 0.5 * x[:, 1]))


def seconds(table, **model):
    keys = {"predictors": list(table)[:-1], "model": model, "jobs": 1, "progress": False}
    return cpu_seconds(lambda: prodroma.fit(table, "y", **keys))[0]


def print_times():
    """A default fit, with 30% of every predictor missing."""
    seconds(wide_cohort(60, 3, 0.1))
    print_heading("people", "predictors", "by the mean, s", "by regression, s", "ratio")
    for people, predictors in ((200, 6), (500, 20)):
        table = wide_cohort(people, predictors, 0.3)
        plain, imputing = seconds(table, impute="mean"), seconds(table)
        print_row(people, predictors, plain, imputing, imputing / plain)


if __name__ == "__main__":
    if sys.argv[1:2] == ["time"]:
        print_times()
    else:
        print_coverage(int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
