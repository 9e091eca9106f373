"""Metrics of yes/no calls, made at the first of the held-out cut-offs."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from prodroma.arrays import Floats
from prodroma.stats.estimate import Estimate
from prodroma.validation.metrics.base import Judged, Measured, Metric, mean_of
from prodroma.validation.out_of_fold import OutOfFold

DRAWS = 4000


class Confusion(NamedTuple):
    """Counts of people, or arrays of them. They are means where validation was repeated."""

    true_positive: Any
    false_negative: Any
    false_positive: Any
    true_negative: Any

    @classmethod
    def of(cls, held: OutOfFold) -> "Confusion":
        called, weight = held.called(), held.weight * (held.y.size / held.weight.sum())
        share, yes = called.sum(axis=0) / len(called), weight * held.positive
        no = weight - yes
        return cls(yes @ share, yes @ (1 - share), no @ share, no @ (1 - share))


Formula = Callable[[Floats, Floats, Floats, Floats], Floats]


@lru_cache(maxsize=2)
def _draws(counts: Confusion, inflation: float) -> Floats:
    shapes = np.array(counts)[:, None] / inflation + 0.5
    return np.random.default_rng(0).gamma(shapes, size=(4, DRAWS))


def _jeffreys(formula: Formula, held: OutOfFold) -> Measured:
    """As if there were fewer people, by the variance factor and the design effect.

    The interval also holds that of calling as many people as the saved model does.
    """
    counts = Confusion.of(held)
    with np.errstate(invalid="ignore", divide="ignore"):
        seen = formula(*counts)
        drawn = formula(*_draws(counts, held.inflation * held.design_effect))
    estimate = Estimate.from_draws(float(seen), drawn)
    if held.matched is not None:
        matched = replace(held, cutoffs=held.matched, matched=None)
        estimate = estimate.reaching(_jeffreys(formula, matched).estimate)
    return Measured(estimate, float(drawn.var()))


def _shortfall(formula: Formula, cutoff: float | None, predicted: Floats, judged: Judged) -> Floats:
    """Each error bears an equal part of the shortfall from 1. `None` cuts at the prevalence."""
    positive = judged.y == 1
    wrong = (predicted > (cutoff or positive.mean())) != positive
    missed, false = wrong[:, positive].sum(axis=1), wrong[:, ~positive].sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        score = formula(positive.sum() - missed, missed, false, (~positive).sum() - false)
    return wrong * ((1 - score) * positive.size / np.maximum(wrong.sum(axis=1), 1))[:, None]


def _of_counts(key: str, label: str, formula: Formula, **more: Any) -> Metric:
    usual: dict[str, Any] = {"format": ".0%", "scale": "logit", "as_published": True}
    return Metric(
        key=key, label=label, measure=partial(_jeffreys, formula), of_calls=True, **usual | more
    )


# Where they are undefined, these three are 0, as in scikit-learn.
def _mcc(tp: Floats, fn: Floats, fp: Floats, tn: Floats) -> Floats:
    margins = (tp + fn) * (fp + tn) * (tp + fp) * (tn + fn)
    return np.nan_to_num((tp * tn - fp * fn) / np.sqrt(margins))


def _harmonic_mean(tp: Floats, fn: Floats, fp: Floats, tn: Floats) -> Floats:
    return np.nan_to_num(2 / (1 / (tp / (tp + fn)) + 1 / (tn / (fp + tn))))


def _weighted_f1(tp: Floats, fn: Floats, fp: Floats, tn: Floats) -> Floats:
    of_yes, of_no = (np.nan_to_num(2 * right / (2 * right + fn + fp)) for right in (tp, tn))
    return ((tp + fn) * of_yes + (fp + tn) * of_no) / (tp + fn + fp + tn)


def _majority(held: OutOfFold) -> Measured:
    commonest = np.bincount(held.y.astype(np.int64), held.weight).argmax()
    return Measured.normal(*mean_of(1.0 * (held.y[None] == commonest), held), 0, 1)


def _ppv(tp: Floats, fn: Floats, fp: Floats, tn: Floats) -> Floats:
    return tp / (tp + fp)


def _npv(tp: Floats, fn: Floats, fp: Floats, tn: Floats) -> Floats:
    return tn / (tn + fn)


def predictive_values(held: OutOfFold, prevalence: float) -> tuple[Estimate, Estimate]:
    """The PPV and NPV among people with this prevalence."""

    def rescaled(formula: Formula, tp: Floats, fn: Floats, fp: Floats, tn: Floats) -> Floats:
        yes, no = prevalence / (tp + fn), (1 - prevalence) / (fp + tn)
        return formula(tp * yes, fn * yes, fp * no, tn * no)

    ppv, npv = (_jeffreys(partial(rescaled, each), held).estimate for each in (_ppv, _npv))
    return ppv, npv


ACCURACY = _of_counts(
    "accuracy",
    "Accuracy",
    lambda tp, fn, fp, tn: (tp + tn) / (tp + fn + fp + tn),
    loss=lambda predicted, judged: ((predicted > 0.5) != (judged.y == 1)).astype(float),
    cutoff=0.5,
)
SENSITIVITY = _of_counts("sensitivity", "Sensitivity", lambda tp, fn, fp, tn: tp / (tp + fn))
SPECIFICITY = _of_counts("specificity", "Specificity", lambda tp, fn, fp, tn: tn / (fp + tn))
PPV = _of_counts("ppv", "PPV", _ppv, as_published=False)
NPV = _of_counts("npv", "NPV", _npv, as_published=False)
MCC = _of_counts("mcc", "MCC", _mcc, format=".2f", scale="identity", chance=0.0)
HARMONIC_MEAN = _of_counts(
    "harmonic_mean",
    "Harmonic mean",
    _harmonic_mean,
    in_a_sentence="the harmonic mean of sensitivity and specificity",
    format=".2f",
    loss=partial(_shortfall, _harmonic_mean, None),
    needs_probability=True,
    cutoff="harmonic_mean",
)
WEIGHTED_F1 = _of_counts(
    "weighted_f1",
    "Weighted F1",
    _weighted_f1,
    format=".2f",
    loss=partial(_shortfall, _weighted_f1, 0.5),
    cutoff=0.5,
)
CALLED_POSITIVE = _of_counts(
    "called_positive",
    "Called positive",
    lambda tp, fn, fp, tn: (tp + fp) / (tp + fn + fp + tn),
    better=None,
    as_published=False,
)
MAJORITY_ACCURACY = Metric(
    key="majority_accuracy",
    label="Accuracy of guessing the majority",
    format=".0%",
    better=None,
    scale="logit",
    measure=_majority,
)
