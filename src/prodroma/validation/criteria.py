"""What the search inside a fold minimises.

Each criterion is written as a mean of losses, one for each person, so that the difference
between two candidates has a standard error.
"""

from typing import Literal

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.stats.calibration import NEARLY_CERTAIN
from prodroma.stats.confusion import confusion_metrics
from prodroma.stats.roc import placements
from prodroma.stats.survival import concordant_pairs

Criterion = Literal["squared_error", "log_loss", "auc", "accuracy", "harmonic_mean", "weighted_f1"]
NEEDS_PROBABILITY = ("squared_error", "log_loss", "harmonic_mean")


def losses(
    criterion: Criterion, predicted: Floats, y: Floats, folds: Ints, event: Floats | None = None
) -> Floats:
    """From (candidates, people) predictions to losses of the same shape.

    For a time to an event, "auc" is discordance and any other criterion the partial likelihood
    within each fold; competing events count as censoring.
    """
    if event is not None and criterion != "auc":
        loss = np.empty(predicted.shape)
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            rows = rows[np.lexsort((event[rows] == 1, -y[rows]))]
            at_risk = np.logaddexp.accumulate(predicted[:, rows], axis=1)
            loss[:, rows] = (at_risk - predicted[:, rows]) * (event[rows] == 1)
        return loss
    if event is not None:
        counted = [concordant_pairs(y, event * (event == 1), row, folds) for row in predicted]
        return np.array([(pairs - right) / max(pairs.mean(), 1e-9) for right, pairs in counted])
    positive = y == 1
    match criterion:
        case "squared_error":
            return (predicted - y) ** 2
        case "log_loss":
            return -np.log(np.maximum(np.where(positive, predicted, 1 - predicted), NEARLY_CERTAIN))
        case "accuracy":
            return ((predicted > 0.5) != positive).astype(float)
        case "auc":
            groups = np.arange(len(predicted))[:, None] * (folds.max() + 1) + folds
            placed = placements(
                np.tile(positive, len(predicted)), predicted.ravel(), groups.ravel()
            )
            class_share = np.where(positive, positive.mean(), 1 - positive.mean())
            return (1 - placed.reshape(predicted.shape)) / (2 * class_share)
    # The rest are no means over people; each error bears an equal part of the shortfall from 1.
    cutoff = positive.mean() if criterion == "harmonic_mean" else 0.5
    wrong = (predicted > cutoff) != positive
    missed, false_alarms = wrong[:, positive].sum(axis=1), wrong[:, ~positive].sum(axis=1)
    found, cleared = positive.sum() - missed, (~positive).sum() - false_alarms
    score = confusion_metrics(found, missed, false_alarms, cleared)[criterion]
    return wrong * ((1 - score) * y.size / np.maximum(wrong.sum(axis=1), 1))[:, None]


def standard_errors(loss: Floats, leader: Floats, weight: Floats) -> Floats:
    """Of each candidate's mean loss minus the leader's. The weights add up to 1."""
    gap = loss - leader
    return np.sqrt((gap - (gap @ weight)[:, None]) ** 2 @ weight**2)
