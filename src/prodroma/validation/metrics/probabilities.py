"""Metrics of predicted probabilities: discrimination, overall accuracy and calibration."""

from collections.abc import Callable
from functools import partial

import numpy as np

from prodroma.arrays import Floats
from prodroma.stats import roc
from prodroma.stats.calibration import NEARLY_CERTAIN, calibration_intercept, calibration_slope
from prodroma.stats.estimate import Estimate
from prodroma.validation.metrics.base import (
    Judged,
    Measured,
    Metric,
    luck_of_fits,
    mean_of,
    widened_near_chance,
    z_test,
)
from prodroma.validation.out_of_fold import OutOfFold

# DeLong's variance falls to nothing when few pairs are wrong or most are tied, so it is held to
# at least this share of what the counts alone would give.
VARIANCE_FLOOR = 0.7
# The saved model's slope tends the other way from the cross-validated one, so it needs this more.
SLOPE_INFLATION = 1.5


def pair_outcomes(held: OutOfFold) -> tuple[Floats, Floats]:
    """Pairs ranked rightly, and all pairs, as (repeats, people). One model ranked each pair."""
    if held.partners is not None:
        right = 0.5 + 0.5 * np.sign(held.predictions - held.partners) * np.where(
            held.positive, 1, -1
        )
        pairs = np.ones(right.shape)
    else:
        each = zip(held.predictions, held.groups, strict=True)
        right, pairs = np.stack([roc.wins(held.positive, p, g, held.weight) for p, g in each], 1)
    return right * held.weight, pairs * held.weight


def placements(held: OutOfFold) -> Floats:
    return np.array(
        [roc.placements(held.positive, p, held.strata, held.weight) for p in held.predictions]
    )


def _auc_variance(held: OutOfFold, placed: Floats, right: Floats) -> float:
    variances = [roc.delong_variance(held.positive, p, held.weight) for p in placed]
    # Leave-one-out sees a random few of the pairs, which adds an error of its own.
    of_pairing = right.var() / right.size if held.partners is not None else 0.0
    return float(held.inflation * np.mean(variances) + of_pairing)


def _auc(held: OutOfFold) -> Measured:
    """Over pairs from one fold and stratum; pooling across models would bias it."""
    return _auc_of_pairs(held, *pair_outcomes(held), placements(held))


def _auc_of_pairs(held: OutOfFold, right: Floats, pairs: Floats, placed: Floats) -> Measured:
    counts = int(held.positive.sum()), int((~held.positive).sum())
    if not (pairs.any() and all(counts)):
        return Measured(Estimate(None))
    variance = _auc_variance(held, placed, right)
    return area_with_interval(held, float(right.sum() / pairs.sum()), variance, counts)


def area_with_interval(
    held: OutOfFold, area: float, variance: float, counts: tuple[int, int]
) -> Measured:
    """`counts` are the people in each of the two classes."""
    edge = 1 / (2 * min(counts) + 2) / 4
    centre = min(max(area, edge), 1 - edge)
    if held.inflation > 1 or centre != area or not variance:
        floor = VARIANCE_FLOOR * held.inflation * roc.expected_variance(centre, *counts)
        variance = max(variance, floor)
    variance = widened_near_chance(held, area, variance)
    around = roc.logit_interval(centre, variance)
    low, high = min(around.low or 0.0, area), max(around.high or 1.0, area)
    return Measured(Estimate(area, low, high), variance)


def _paired_delong(first: OutOfFold, second: OutOfFold) -> tuple[Estimate, float]:
    right, pairs = pair_outcomes(first)
    other_right, other_pairs = pair_outcomes(second)
    difference = float(right.sum() / pairs.sum() - other_right.sum() / other_pairs.sum())
    placed, other_placed = placements(first), placements(second)
    variance = _auc_variance(first, placed - other_placed, right - other_right)
    own = _auc_of_pairs(first, right, pairs, placed)
    other = _auc_of_pairs(second, other_right, other_pairs, other_placed)
    return z_test(difference, variance + luck_of_fits(first, own, other))


def _misranked(predicted: Floats, judged: Judged) -> Floats:
    positive, folds = judged.y == 1, judged.folds
    groups = np.arange(len(predicted))[:, None] * (folds.max() + 1) + folds
    placed = roc.placements(np.tile(positive, len(predicted)), predicted.ravel(), groups.ravel())
    class_share = np.where(positive, positive.mean(), 1 - positive.mean())
    return (1 - placed.reshape(predicted.shape)) / (2 * class_share)


def _log_loss(predicted: Floats, judged: Judged) -> Floats:
    of_truth = 1 - np.abs(judged.errors(predicted)).max(axis=1)
    return -np.log(np.maximum(of_truth, NEARLY_CERTAIN))


def _calibration(
    fit: Callable[..., tuple[float, float]], further: float, held: OutOfFold
) -> Measured:
    weight = held.weight / held.weight.mean()
    value, variance = np.mean([fit(held.y, p, weight) for p in held.predictions], axis=0)
    factor = further * held.inflation if held.inflation > 1 else held.inflation
    return Measured.normal(value, factor * held.design_effect * variance)


AUC = Metric(
    key="auc",
    label="AUC",
    chance=0.5,
    scale="logit",
    measure=_auc,
    difference=_paired_delong,
    loss=_misranked,
    of_pairs=True,
    as_published=True,
)
BRIER = Metric(
    key="brier",
    label="Brier score",
    in_a_sentence="Brier score",
    format=".3f",
    better="lower",
    scale="logit",
    measure=lambda held: Measured.normal(*mean_of((held.predictions - held.y) ** 2, held), 0, 1),
)
CALIBRATION_INTERCEPT = Metric(
    key="calibration_intercept",
    label="Calibration intercept",
    better=None,
    measure=partial(_calibration, calibration_intercept, 1.0),
)
CALIBRATION_SLOPE = Metric(
    key="calibration_slope",
    label="Calibration slope",
    better=None,
    measure=partial(_calibration, calibration_slope, SLOPE_INFLATION),
)
LOG_LOSS = Metric(
    key="log_loss", label="Log loss", better="lower", loss=_log_loss, needs_probability=True
)
