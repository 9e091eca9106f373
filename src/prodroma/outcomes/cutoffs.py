"""Calling people positive at a cut-off: what a report says of it, and what a model keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from prodroma.cohort.describe import masked_row
from prodroma.config import Strict
from prodroma.disclosure import Frozen
from prodroma.outcomes.base import Asked
from prodroma.stats.cutoffs import CutoffRule
from prodroma.stats.decision import GRID, called_shares, net_benefit
from prodroma.stats.estimate import Estimate, share_interval
from prodroma.validation.metrics import calls
from prodroma.validation.metrics.base import Performance, mean_of, performance
from prodroma.validation.out_of_fold import OutOfFold

_AT_A_CUTOFF = (calls.SENSITIVITY, calls.SPECIFICITY, calls.PPV, calls.NPV, calls.CALLED_POSITIVE)


class CutoffRow(Frozen):
    """`performance` is of held-out predictions at the saved cut-off, or at each stratum's own.

    `in_folds` is at the cut-off that each training set chose, where that can differ.
    """

    name: str
    rule: str
    cutoff: float | None
    performance: Performance
    in_folds: Performance | None = None


class PredictiveValues(Frozen):
    prevalence: float
    ppv: Estimate
    npv: Estimate


class Curves(Frozen):
    cutoffs: list[float]
    sensitivity: list[float]
    false_positive_rate: list[float]
    net_benefit: list[float]
    net_benefit_of_all: list[float]


class Curve(Strict):
    """Among held-out people, when those at or above each cut-off are called positive."""

    cutoffs: tuple[float, ...] = Field(min_length=1)
    sensitivity: tuple[float, ...]
    specificity: tuple[float, ...]

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if not len(self.cutoffs) == len(self.sensitivity) == len(self.specificity):
            raise ValueError("its curve needs a sensitivity and a specificity for each cut-off")
        return self


class Calls(Strict):
    """Among a part's own held-out people: by cut-off, and at the one that it has saved."""

    curve: Curve
    sensitivity: Estimate
    specificity: Estimate


def _rule_words(rule: CutoffRule) -> str:
    return {
        "fixed": "fixed",
        "youden": "Youden's index",
        "harmonic_mean": "harmonic mean of sensitivity and specificity",
        "prevalence": "the share of positives",
    }.get(rule.aim, f"{rule.value:.0%} {rule.aim}")


def curves_of(held: OutOfFold) -> Curves:
    sensitivity, false_rate = called_shares(held.positive, held.predictions, held.weight, GRID)
    prevalence = float(np.average(held.y, weights=held.weight))
    return Curves(
        cutoffs=GRID.tolist(),
        sensitivity=sensitivity.round(5).tolist(),
        false_positive_rate=false_rate.round(5).tolist(),
        net_benefit=net_benefit(GRID, sensitivity, false_rate, prevalence).round(5).tolist(),
        net_benefit_of_all=net_benefit(GRID, 1.0, 1.0, prevalence).round(5).tolist(),
    )


def curve_of(curves: Curves) -> Curve:
    return Curve(
        cutoffs=tuple(curves.cutoffs),
        sensitivity=tuple(curves.sensitivity),
        specificity=tuple(round(1 - rate, 5) for rate in curves.false_positive_rate),
    )


def calls_of(held: OutOfFold, cutoff: float) -> Calls:
    at_cutoff = replace(held, cutoffs=np.full((1, 1, held.y.size), cutoff), matched=None)
    return Calls(
        curve=curve_of(curves_of(held)),
        sensitivity=calls.SENSITIVITY.estimate(at_cutoff),
        specificity=calls.SPECIFICITY.estimate(at_cutoff),
    )


def _share_between(held: OutOfFold, rule_out: int, rule_in: int) -> Estimate:
    between = held.called(rule_out) & ~held.called(rule_in)
    share = share_interval(mean_of(between * 1.0, held)[0], held.effective_size)
    if held.matched is None:
        return share
    matched = replace(held, cutoffs=held.matched, matched=None)
    return share.reaching(_share_between(matched, rule_out, rule_in))


def at_cutoffs(
    held: OutOfFold, asked: Asked, saved: Sequence[Mapping[str, float]]
) -> dict[str, Any]:
    """Fields of the results. `saved` has each stratum's cut-offs, in the order of `held`'s."""
    names = list(saved[0])
    if not names:
        return {}
    at_saved = held
    if not asked.is_frozen:
        by_stratum = np.array([[part[name] for part in saved] for name in names])
        cutoffs = by_stratum[:, None, held.strata]
        if held.matched is not None:
            # A saved model that calls everyone alike does so whatever the folds' models say.
            matched = held.matched[: len(names)]
            cutoffs = np.where(np.isinf(matched), matched, cutoffs)
        at_saved = replace(held, cutoffs=cutoffs)
    rows = []
    for index, name in enumerate(names):
        differs = (held.called(index) != at_saved.called(index)).any()
        rows.append(
            CutoffRow(
                name=name,
                rule="as in the model" if asked.is_frozen else _rule_words(asked.rules[name]),
                cutoff=saved[0][name] if len(saved) == 1 else None,
                performance=performance(_AT_A_CUTOFF, at_saved.at_rule(index)),
                in_folds=performance(_AT_A_CUTOFF, held.at_rule(index)) if differs else None,
            )
        )
    values = []
    for prevalence in asked.prevalences:
        ppv, npv = calls.predictive_values(at_saved, prevalence)
        values.append(PredictiveValues(prevalence=prevalence, ppv=ppv, npv=npv))
    zone = [names.index(name) for name in ("rule_out", "rule_in") if name in names]
    counts = calls.Confusion.of(held)._asdict()
    positives, negatives = np.reshape(list(counts.values()), (2, 2))
    return {
        "confusion": dict(zip(counts, masked_row(positives) + masked_row(negatives), strict=True)),
        "hidden": {"confusion": {name: round(float(n), 1) for name, n in counts.items()}},
        "cutoffs": rows,
        "predictive_values": values,
        "share_between": _share_between(at_saved, *zone) if len(zone) == 2 else None,
    }
