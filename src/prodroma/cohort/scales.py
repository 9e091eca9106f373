"""Scores from their items, by the formulas of the dictionary."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from prodroma.arrays import Floats
from prodroma.cohort.dictionary import Variable
from prodroma.errors import CohortError
from prodroma.expressions.evaluate import evaluate
from prodroma.expressions.syntax import parse
from prodroma.expressions.values import Scope

# A composite's parts, each with its mean and SD among the unimpaired at baseline.
Norms = dict[str, tuple[float, float]]
NORMED_ON = "diagnosis == 'cn'"
LEAST_PARTS = 2
LEAST_NORMED = 10


class Variables(Scope, Protocol):
    def has(self, name: str) -> bool: ...


def _parts(variable: Variable, has: Callable[[str], bool]) -> list[str]:
    return [part for part in variable.composite if all(map(has, parse(part).names))]


def can_compose(variable: Variable, has: Callable[[str], bool], norms: Norms) -> bool:
    """Its last part sets a composite apart from the others, so that one is needed."""
    parts = _parts(variable, has)
    has_norms = has("diagnosis") or all(part in norms for part in parts)
    return len(parts) >= LEAST_PARTS and variable.composite[-1] in parts and has_norms


def _compose(variable: Variable, scope: Variables, norms: Norms) -> Floats:
    """The sum of z-scores, scaled up where some are missing (Donohue et al. 2014)."""
    scores = []
    for part in _parts(variable, scope.has):
        data = evaluate(part, scope, by_visit=True).data
        if part not in norms:
            baseline = scope.follow_up().baseline
            unimpaired = data[baseline][
                evaluate(NORMED_ON, scope, by_visit=True).data[baseline] == 1
            ]
            unimpaired = unimpaired[~np.isnan(unimpaired)]
            if unimpaired.size < LEAST_NORMED or not unimpaired.std():
                continue
            norms[part] = float(unimpaired.mean()), float(unimpaired.std(ddof=1))
        scores.append((data - norms[part][0]) / norms[part][1])
    if len(scores) < LEAST_PARTS:
        raise CohortError(
            f"{variable.name} is normed on unimpaired people at baseline, and there are fewer than "
            f"{LEAST_NORMED}. Supply it as a column, or leave it out."
        )
    count = (~np.isnan(scores)).sum(axis=0)
    total = len(variable.composite) * np.nansum(scores, axis=0) / np.maximum(count, 1)
    return np.where(count >= LEAST_PARTS, total, np.nan)


def compute(variable: Variable, scope: Variables, norms: Norms) -> Floats:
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
