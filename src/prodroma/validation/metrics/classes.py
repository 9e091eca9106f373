"""Metrics of a probability for each of several classes. A person is called by the likeliest.

The AUC is the mean over pairs of classes (Hand and Till 2001, Machine Learning 45:171).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from prodroma.arrays import Floats
from prodroma.stats.estimate import Estimate
from prodroma.validation.metrics import calls, probabilities
from prodroma.validation.metrics.base import Measured, Metric, luck_of_fits, mean_of, z_test
from prodroma.validation.out_of_fold import OutOfFold

Pair = tuple[int, int]


def by_class(held: OutOfFold) -> Floats:
    """As (classes, repeats, people)."""
    assert held.risks is not None
    return held.risks


def against_the_rest(held: OutOfFold, index: int) -> OutOfFold:
    """One class as a yes/no outcome, which is called wherever it is the likeliest."""
    is_called = by_class(held).argmax(axis=0) == index
    return replace(
        held,
        y=1.0 * (held.y == index),
        predictions=by_class(held)[index],
        cutoffs=np.where(is_called, -np.inf, np.inf)[None],
        matched=None if held.matched is None else held.matched[[index]],
        risks=None,
    )


def pairs_in(held: OutOfFold) -> list[Pair]:
    return list(combinations(np.unique(held.y).astype(int).tolist(), 2))


def _mean_area(held: OutOfFold, pairs: Sequence[Pair]) -> tuple[float, Floats]:
    """With each person's influence on it, as (repeats, people). Each class of a pair has a turn."""
    areas, influence = [], np.zeros(held.predictions.shape)
    for pair in pairs:
        members = np.isin(held.y, pair)
        for index in pair:
            turn = replace(held, predictions=by_class(held)[index], risks=None)[members]
            turn = replace(turn, y=1.0 * (turn.y == index))
            right, compared = probabilities.pair_outcomes(turn)
            if not compared.any():
                continue
            areas.append(right.sum() / compared.sum())
            placed = probabilities.placements(turn)
            for side in (turn.positive, ~turn.positive):
                share = turn.weight[side] / turn.weight[side].sum()
                centred = placed[:, side] - (placed[:, side] @ share)[:, None]
                unbiased = np.sqrt(share.size / max(share.size - 1, 1))
                influence[:, np.flatnonzero(members)[side]] += unbiased * share * centred
    return (float(np.mean(areas)), influence / len(areas)) if areas else (np.nan, influence)


def _variance(held: OutOfFold, influence: Floats) -> float:
    return held.inflation * float((influence**2).sum(axis=1).mean())


def auc_of(held: OutOfFold, pairs: Sequence[Pair]) -> Measured:
    area, influence = _mean_area(held, pairs)
    if np.isnan(area):
        return Measured(Estimate(None))
    # The counts of one pair of classes that would tell as much as all of these do.
    sizes = np.bincount(held.y.astype(np.int64))[np.array(pairs)]
    first, second = np.round(len(pairs) / (1 / sizes).mean(axis=0)).astype(int).tolist()
    return probabilities.area_with_interval(held, area, _variance(held, influence), (first, second))


def _auc_difference(first: OutOfFold, second: OutOfFold) -> tuple[Estimate, float]:
    one, influence = _mean_area(first, pairs_in(first))
    other, its_influence = _mean_area(second, pairs_in(second))
    luck = luck_of_fits(first, *(auc_of(held, pairs_in(held)) for held in (first, second)))
    return z_test(one - other, _variance(first, influence - its_influence) + luck)


def _brier(held: OutOfFold) -> Measured:
    """Summed over the classes, as Brier defined it, so it runs from 0 to 2."""
    truth = held.y == np.arange(len(by_class(held)))[:, None, None]
    return Measured.normal(*mean_of(((by_class(held) - truth) ** 2).sum(axis=0), held), 0, 2)


def confusion(held: OutOfFold) -> Floats:
    """People by true class, then by call. They are means where validation was repeated."""
    classes = np.arange(len(by_class(held)))[:, None]
    called = (by_class(held).argmax(axis=0) == classes[..., None]).mean(axis=1)
    return (held.y == classes) * (held.weight / held.weight.mean()) @ called.T


def _of_confusion(formula: Callable[[Floats], Floats], held: OutOfFold) -> Measured:
    """Each class that is present gets Jeffreys' prior on being called rightly."""
    counts = confusion(held)
    prior = np.where(np.eye(len(counts)), 0.5, 0.5 / (len(counts) - 1))
    shapes = counts / (held.inflation * held.design_effect) + prior * counts.any(
        axis=1, keepdims=True
    )
    tables = np.random.default_rng(0).gamma(shapes, size=(calls.DRAWS, *shapes.shape))
    with np.errstate(invalid="ignore", divide="ignore"):
        seen, drawn = formula(counts[None])[0], formula(tables)
    return Measured(Estimate.from_draws(float(seen), drawn), float(drawn.var()))


def _accuracy(tables: Floats) -> Floats:
    return tables.trace(axis1=1, axis2=2) / tables.sum(axis=(1, 2))


def _balanced_accuracy(tables: Floats) -> Floats:
    return np.nanmean(tables.diagonal(axis1=1, axis2=2) / tables.sum(axis=2), axis=1)


def _weighted_kappa(tables: Floats) -> Floats:
    """Cohen's, with quadratic weights."""
    places = np.arange(tables.shape[1])
    apart = (places - places[:, None]) ** 2
    by_chance = ((tables.sum(axis=2) @ apart) * tables.sum(axis=1)).sum(axis=1)
    return 1 - (tables * apart).sum(axis=(1, 2)) * tables.sum(axis=(1, 2)) / by_chance


AUC = replace(
    probabilities.AUC,
    measure=lambda held: auc_of(held, pairs_in(held)),
    difference=_auc_difference,
    loss=None,
)
BRIER = replace(probabilities.BRIER, measure=_brier, scale="log")
ACCURACY = replace(
    calls.ACCURACY, measure=partial(_of_confusion, _accuracy), of_calls=False, loss=None
)
BALANCED_ACCURACY = Metric(
    key="balanced_accuracy",
    label="Balanced accuracy",
    format=".0%",
    scale="logit",
    measure=partial(_of_confusion, _balanced_accuracy),
)
WEIGHTED_KAPPA = Metric(
    key="weighted_kappa",
    label="Weighted kappa",
    chance=0.0,
    measure=partial(_of_confusion, _weighted_kappa),
)
