"""The area under the ROC curve and DeLong's variance.

A higher score points to the positive class, always; the direction is never taken from the data.
Ties count half. Source: DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44:837.
"""

import math

import numpy as np
from scipy.special import expit, logit

from prodroma.arrays import Flags, Floats, Ints
from prodroma.stats.estimate import Z95, Estimate


def _runs(is_new: Flags) -> Ints:
    """Where each one's run starts and ends. The first run's start is not flagged."""
    edges = np.concatenate([[0], np.flatnonzero(is_new), [is_new.size]])
    return np.array([edges[:-1], edges[1:]]).repeat(edges[1:] - edges[:-1], axis=1)


def wins(
    positive: Flags, score: Floats, group: Ints | None = None, weight: Floats | None = None
) -> tuple[Floats, Floats]:
    """For each person, the pairs ranked rightly and all pairs, with the other class in `group`.

    A pair counts as much as the other person's weight.
    """
    order = np.argsort(score)
    is_new_group = np.zeros(score.size, dtype=bool)
    if group is not None:
        # Small integers are sorted by counting.
        small = group.astype(np.int16) if np.abs(group).max(initial=0) < 1 << 15 else group
        order = order[np.argsort(small[order], kind="stable")]
        is_new_group[1:] = np.diff(group[order]) != 0
    ranked, is_positive = score[order], positive[order]
    is_new_score = is_new_group.copy()
    is_new_score[1:] |= ranked[1:] != ranked[:-1]
    # The running weight of the positives, then of the negatives. A person reads the other class's.
    so_far = np.zeros((2, score.size + 1))
    mass = np.array([is_positive, ~is_positive]) * (1.0 if weight is None else weight[order])
    np.cumsum(mass, axis=1, out=so_far[:, 1:])
    other = is_positive * (score.size + 1)
    start, end = so_far.take(other + _runs(is_new_group))
    below, through = so_far.take(other + _runs(is_new_score))
    middle = (below + through) / 2
    right, pairs = np.empty(score.size), np.empty(score.size)
    right[order], pairs[order] = np.where(is_positive, middle - start, end - middle), end - start
    return right, pairs


def placements(
    positive: Flags, score: Floats, group: Ints | None = None, weight: Floats | None = None
) -> Floats:
    """Each person's share of pairs ranked rightly; one half where there is no pair."""
    right, pairs = wins(positive, score, group, weight)
    return np.divide(right, pairs, out=np.full(right.size, 0.5), where=pairs > 0)


def delong_variance(positive: Flags, placed: Floats, weight: Floats | None = None) -> float:
    """Of an AUC from its placements, or of a paired difference from their differences."""
    total = 0.0
    for members in (positive, ~positive):
        own = placed[members]
        share = np.ones(members.sum()) if weight is None else weight[members]
        share = share / share.sum()
        total += (
            share**2 @ (own - share @ own) ** 2 * own.size / (own.size - 1)
            if own.size > 1
            else 0.25
        )
    return float(total)


def expected_variance(auc: float, n_positive: int, n_negative: int) -> float:
    """Hanley and McNeil's variance from the counts alone, in Newcombe's (2006) symmetric form."""
    others = (n_positive + n_negative) / 2 - 1
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return auc * (1 - auc) * (1 + others * shape) / (n_positive * n_negative)


def logit_interval(auc: float, variance: float) -> Estimate:
    """An interval that stays within 0 and 1."""
    margin = Z95 * math.sqrt(variance) / (auc * (1 - auc))
    return Estimate.of(auc, expit(logit(auc) - margin), expit(logit(auc) + margin))


def delong(positive: Flags, score: Floats) -> Estimate:
    """The AUC of a fixed score, with the interval that pROC gives."""
    placed = placements(positive, score)
    return Estimate.normal(placed[positive].mean(), delong_variance(positive, placed), 0, 1)
