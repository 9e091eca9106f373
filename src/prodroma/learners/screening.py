"""Which of many columns deserve a flexible learner's attention, judged on its training rows."""

import math

import numpy as np

from prodroma.arrays import Floats, Ints

MOST_ROWS = 20_000
ROUNDS = 3
# A column's evidence of a U shape counts beyond this chi-squared.
CHANCE_BEND = 3.0
# Every pair is tried among so many columns.
MOST_PAIRED = 300


def expected_events(time: Floats, happened: Floats, weight: Floats, score: Floats) -> Floats:
    """Each row's cumulative hazard at its own time, by Breslow's estimator."""
    risk, place = np.exp(score.clip(-30, 30)), np.unique(time, return_inverse=True)[1]
    at_risk = np.cumsum(np.bincount(place, weight * risk)[::-1])[::-1]
    return risk * np.cumsum(np.bincount(place, weight * happened) / (at_risk + 1e-300))[place]


def _of_pairs(x: Floats, pull: Floats) -> Floats:
    """For each column: the chi-squared of its best product with another, if beyond chance."""
    single = x.astype(np.float32)
    pulled = single * pull.astype(np.float32)
    evidence = (pulled @ single.T) ** 2 / (pulled**2 @ (single**2).T + 1e-30)
    np.fill_diagonal(evidence, 0)
    best = evidence.max(axis=1)
    return best * (best > 4 * math.log(len(x)))


def screen(x: Floats, responses: Floats, weight: Floats, count: int) -> Ints:
    """The `count` most telling columns. `responses` is (responses, rows).

    Each round takes those that say most of what the earlier ones leave unexplained (Fan and Lv
    2008, JRSS B 70:849), in a straight line, as a U or in a product.
    """
    some = slice(None, None, math.ceil(weight.size / MOST_ROWS))
    x, responses, weight = x[:, some], responses[:, some], weight[some]
    responses = responses - (responses @ weight / weight.sum())[:, None]

    def standard(left: Floats) -> Floats:
        pull = left * weight
        return pull / (np.linalg.norm(pull, axis=1, keepdims=True) + 1e-300)

    sizes = np.abs(x)
    bend = (standard(responses) @ sizes.T) ** 2 / np.maximum(1 - sizes.mean(axis=1) ** 2, 0.1)
    bend = np.maximum(bend.max(axis=0) - CHANCE_BEND, 0)
    if len(x) <= MOST_PAIRED:
        bend += np.max([_of_pairs(x, pull) for pull in standard(responses)], axis=0)
    chosen, left = np.empty(0, np.int64), responses
    for part in np.array_split(np.arange(count), ROUNDS):
        if chosen.size:
            known = x[chosen]
            products = (known * weight) @ known.T + 0.1 * weight.sum() * np.eye(chosen.size)
            left = responses - np.linalg.solve(products, known @ (responses * weight).T).T @ known
        evidence = ((standard(left) @ x.T) ** 2).max(axis=0) + bend
        evidence[chosen] = -1
        chosen = np.append(chosen, np.argsort(-evidence, kind="stable")[: part.size])
    return chosen
