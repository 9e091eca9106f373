"""Figures from the four counts of a yes/no call."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from scipy.special import betainc

from prodroma.arrays import Flags, Floats
from prodroma.stats.estimate import Estimate

DRAWS = 4000


def confusion_metrics(
    tp: Floats, fn: Floats, fp: Floats, tn: Floats, prevalence: float | None = None
) -> dict[str, Floats]:
    """NaN where undefined, but MCC and F1 are then 0, as in scikit-learn."""
    with np.errstate(invalid="ignore", divide="ignore"):
        total, sick, well = tp + fn + fp + tn, tp + fn, fp + tn
        sensitivity, specificity = tp / sick, tn / well
        f1_sick = np.nan_to_num(2 * tp / (sick + tp + fp))
        f1_well = np.nan_to_num(2 * tn / (well + tn + fn))
        metrics: dict[str, Floats] = {
            "accuracy": (tp + tn) / total,
            "sensitivity": sensitivity,
            "specificity": specificity,
            "ppv": tp / (tp + fp),
            "npv": tn / (tn + fn),
            "mcc": np.nan_to_num(
                (tp * tn - fp * fn) / np.sqrt(sick * well * (tp + fp) * (tn + fn))
            ),
            "harmonic_mean": np.nan_to_num(2 / (1 / sensitivity + 1 / specificity)),
            "weighted_f1": (sick * f1_sick + well * f1_well) / total,
            "called_positive": (tp + fp) / total,
        }
        if prevalence is not None:
            found, cleared = prevalence * sensitivity, (1 - prevalence) * specificity
            metrics["ppv_at_prevalence"] = found / (found + 1 - prevalence - cleared)
            metrics["npv_at_prevalence"] = cleared / (cleared + prevalence - found)
    return metrics


@dataclass(frozen=True, slots=True)
class Confusion:
    """Counts of people; they are means, so not whole, where validation was repeated."""

    true_positive: float
    false_negative: float
    false_positive: float
    true_negative: float

    @classmethod
    def count(cls, positive: Flags, called: Flags, weight: Floats) -> Self:
        """`called` is (repeats, people)."""
        share = called.mean(axis=0)
        yes, no = weight * positive, weight * ~positive
        cells = (yes @ share, yes @ (1 - share), no @ share, no @ (1 - share))
        return cls(*map(float, cells))

    def estimates(
        self, inflation: float = 1.0, prevalence: float | None = None
    ) -> dict[str, Estimate]:
        """With Jeffreys intervals, as if there were `inflation` times fewer people."""
        cells = np.array(astuple(self))
        draws = np.random.default_rng(0).gamma(cells[:, None] / inflation + 0.5, size=(4, DRAWS))
        drawn = confusion_metrics(draws[0], draws[1], draws[2], draws[3], prevalence)
        seen = confusion_metrics(cells[0], cells[1], cells[2], cells[3], prevalence)
        return {name: Estimate.from_draws(float(seen[name]), drawn[name]) for name in seen}


def mcnemar_p(only_first_right: float, only_second_right: float) -> float:
    """McNemar's exact two-sided test. Mean counts over repeats need not be whole."""
    fewer, more = sorted((only_first_right, only_second_right))
    return min(1.0, 2 * float(betainc(more, fewer + 1, 0.5))) if more > 0 else 1.0


def binomial_p(right: float, n: int, chance: float) -> float:
    """The chance of at least `right` successes in `n`."""
    return float(betainc(right, n - right + 1, chance)) if right > 0 else 1.0
