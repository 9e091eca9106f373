"""The true figures of a model of several classes, as honesty_truths.py gives the others'."""

from itertools import combinations

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score

import honesty_truths as truths

# Regressions are fitted to this many of the new people.
MOST_FITTED = 10_000


def risks_of(people):
    return people.filter(regex=r"^probability_\d").to_numpy()


def pair_areas(people):
    y, risks = people.outcome.to_numpy(), risks_of(people)
    for pair in combinations(range(risks.shape[1]), 2):
        both = np.isin(y, pair)
        yield np.mean([truths.auc(1 * (y[both] == k), risks[both, k]) for k in pair])


def performance(people):
    y, risks = people.outcome.to_numpy().astype(int), risks_of(people)
    called = risks.argmax(axis=1)
    return {
        "auc": np.mean(list(pair_areas(people))),
        "brier": ((risks - np.eye(risks.shape[1])[y]) ** 2).sum(axis=1).mean(),
        "accuracy": np.mean(called == y),
        "balanced_accuracy": balanced_accuracy_score(y, called),
        "majority_accuracy": np.bincount(y).max() / y.size,
        "weighted_kappa": cohen_kappa_score(y, called, weights="quadratic"),
    }


def coefficients(analysis, people):
    """Of multinomial or proportional-odds regression on three classes, fitted to everyone."""
    rows, y = analysis["coefficients"], people.outcome.to_numpy().astype(int)
    x = truths.design(people, analysis["predictors"])
    mean = np.append(0, x[:, 1:].mean(axis=0))
    x, everyone = x - mean, np.arange(y.size)

    def multinomial(values):
        scores = np.column_stack([np.zeros(y.size), x @ values.reshape(2, -1).T])
        logs = log_softmax(scores, axis=1)
        return -logs[everyone, y].mean(), ((np.exp(logs) - np.eye(3)[y]).T @ x)[1:].ravel() / y.size

    def proportional(values):
        below = expit(values[:2] - (x[:, 1:] @ values[2:])[:, None])
        return -np.log(np.diff(below, prepend=0, append=1)[everyone, y]).mean()

    if analysis["task"] == "classes":
        values = minimize(multinomial, np.zeros(len(rows)), jac=True).x.reshape(2, -1)
        values[:, 0] -= values @ mean
    else:
        values = minimize(proportional, np.r_[-1, 1, np.zeros(len(rows) - 2)]).x
        values[:2] += values[2:] @ mean[1:]
    return truths.with_ratios(values.ravel(), rows)


def of_analysis(analysis, people, predict):
    def brier(table):
        return performance(table)["brier"]

    y, risks = people.outcome.to_numpy(), risks_of(people)
    by_class = []
    for k, row in enumerate(analysis["classes"]):
        own = people.assign(outcome=1.0 * (y == k), predicted=risks[:, k])
        figures = truths.yes_no(1.0 * (y == k), risks[:, k])
        bins = truths.by_rank(own, len(row["calibration"]))
        by_class.append(
            {
                "performance": figures | truths.calls(y == k, risks.argmax(axis=1) == k),
                "calibration": [{"observed": each.outcome.mean()} for each in bins],
            }
        )
    truth = truths.of_groups(analysis, people, performance) | {
        "importance": truths.importance(analysis, people, predict, brier),
        "classes": by_class,
        "pairs": [{"auc": area} for area in pair_areas(people)],
    }
    if any(row["coefficient"]["low"] is not None for row in analysis["coefficients"]):
        truth["coefficients"] = coefficients(analysis, people.head(MOST_FITTED))
    return truth
