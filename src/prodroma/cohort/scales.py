"""Scores from their items, by the formulas of the dictionary."""

from collections.abc import Callable

import numpy as np

from prodroma.arrays import Floats
from prodroma.cohort.dictionary import Variable
from prodroma.expressions.evaluate import evaluate
from prodroma.expressions.values import Scope

# A composite's parts, each with its mean and SD among the unimpaired at baseline.
Norms = dict[str, tuple[float, float]]
NORMED_ON = "diagnosis == 'cn'"
LEAST_PARTS = 2
LEAST_NORMED = 10


def can_compose(variable: Variable, has: Callable[[str], bool], norms: Norms) -> bool:
    has_norms = has("diagnosis") or all(part in norms for part in variable.composite)
    return has_norms and all(map(has, variable.inputs))


def _compose(variable: Variable, scope: Scope, norms: Norms) -> Floats:
    """The sum of z-scores, scaled up where a visit lacks some (Donohue et al. 2014)."""
    scores, baseline = [], scope.follow_up().baseline
    for part in variable.composite:
        data = evaluate(part, scope, by_visit=True).data
        if part not in norms:
            unimpaired = data[baseline][
                evaluate(NORMED_ON, scope, by_visit=True).data[baseline] == 1
            ]
            unimpaired = unimpaired[~np.isnan(unimpaired)]
            if unimpaired.size < LEAST_NORMED or not unimpaired.std():
                return np.full(data.size, np.nan)
            norms[part] = float(unimpaired.mean()), float(unimpaired.std(ddof=1))
        scores.append((data - norms[part][0]) / norms[part][1])
    count = (~np.isnan(scores)).sum(axis=0)
    total = len(scores) * np.nansum(scores, axis=0) / np.maximum(count, 1)
    return np.where(count >= LEAST_PARTS, total, np.nan)


def compute(variable: Variable, scope: Scope, norms: Norms) -> Floats:
    """At each visit. A score is missing if any of its items is."""
    if variable.composite:
        return _compose(variable, scope, norms)
    if variable.formula:
        return evaluate(variable.formula, scope, by_visit=True).data
    data = np.full(scope.size(True), np.nan)
    for level, condition in variable.cases.items():
        data[evaluate(condition, scope, by_visit=True).data == 1] = list(variable.levels).index(
            level
        )
    return data


def reconcile(variable: Variable, supplied: Floats, computed: Floats, notes: list[str]) -> Floats:
    """The supplied value stands, and the computed one fills its gaps."""
    if disagreeing := int((np.abs(supplied - computed) > variable.slack).sum()):
        notes.append(
            f"{variable.label} disagrees with its items at {disagreeing:,} visit(s); the supplied "
            "value is used."
        )
    return np.where(np.isnan(supplied), computed, supplied)
