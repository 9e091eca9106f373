"""Paired tests between analyses on the people whom both scored."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from prodroma.arrays import Ints
from prodroma.outcomes.base import Fit
from prodroma.outcomes.likelihood import columns_of, likelihood_ratio
from prodroma.study.results import Analysis, Comparison, Fields
from prodroma.study.terms import StatedTerms
from prodroma.validation.out_of_fold import OutOfFold

# With more analyses than this in a group, each is compared with the first alone.
MOST_FOR_ALL_PAIRS = 8


class Design(NamedTuple):
    """An analysis's terms, its fit in each stratum, and who has all its predictors."""

    terms: StatedTerms
    fits: list[Fit]
    # As positions in the cohort.
    fully_measured: Ints | None = None

    @property
    def is_imputed(self) -> bool:
        return any(fit.procedure.impute == "regression" and fit.data.has_gaps for fit in self.fits)


def _added(larger: Analysis, smaller: Analysis, designs: Mapping[str, Design]) -> list[str]:
    """What the larger adds, if it holds all that the smaller has, and scores no other people."""
    if not designs or larger.training != smaller.training or (larger.n or 0) > (smaller.n or 0):
        return []
    more, fewer = (
        {label: label for label in each.candidates} | designs[each.name].terms.members
        for each in (larger, smaller)
    )
    is_nested = fewer.keys() <= more.keys()
    return [name for key, name in more.items() if is_nested and key not in fewer]


def _added_value(larger: Analysis, smaller: Analysis, designs: Mapping[str, Design]) -> Fields:
    if not (added := _added(larger, smaller, designs)):
        return {}
    fits, labels = designs[larger.name].fits, larger.candidates
    kept = [labels.index(label) for label in smaller.candidates]
    terms = designs[smaller.name].terms.numbered(labels)
    test = likelihood_ratio([(fit, columns_of(fit, kept, terms)) for fit in fits])
    return {"added": added, "likelihood_ratio": test}


def on_shared_people(one: OutOfFold, other: OutOfFold) -> tuple[OutOfFold, OutOfFold] | None:
    """Where one scored only some of the other's people, both are judged on those."""
    both, here, there = np.intersect1d(one.people, other.people, return_indices=True)
    if both.size < min(one.y.size, other.y.size):
        return None
    repeats = min(len(one.predictions), len(other.predictions))
    weight = one.weight if both.size == one.y.size else other.weight
    return (
        replace(one[here].first_repeats(repeats), weight=weight),
        replace(other[there].first_repeats(repeats), weight=weight),
    )


def _in_fully_measured(
    larger: Analysis, one: OutOfFold, other: OutOfFold, design: Design
) -> Fields:
    """Part of a gain in everyone may come from standing in for a predictor that is missing."""
    if not larger.fully_measured or design.fully_measured is None:
        return {}
    measured = np.isin(one.people, design.fully_measured)
    compared = larger.kind.compare(one[measured], other[measured])
    return {"difference_fully_measured": compared["difference"]}


def _aic_difference(first: Analysis, second: Analysis, designs: Mapping[str, Design]) -> Fields:
    """None after imputation, since a likelihood would take the imputed values as measured."""
    same_rows = first.training == second.training and first.n == second.n
    is_imputed = designs and (designs[first.name].is_imputed or designs[second.name].is_imputed)
    if not same_rows or is_imputed or first.aic is None or second.aic is None:
        return {}
    return {"aic_difference": first.aic - second.aic}


def _compare(
    first: Analysis,
    second: Analysis,
    one: OutOfFold,
    other: OutOfFold,
    designs: Mapping[str, Design],
) -> Comparison:
    if added_value := _added_value(first, second, designs):
        added_value |= _in_fully_measured(first, one, other, designs[first.name])
    return Comparison(
        first=first.name,
        second=second.name,
        people=one.y.size,
        **_aic_difference(first, second, designs),
        **added_value,
        **first.kind.compare(one, other),
    )


def compare_all(
    analyses: list[Analysis], held: dict[str, OutOfFold], designs: Mapping[str, Design]
) -> list[Comparison]:
    """The `first` of a pair is the one meant to improve: the larger if nested, or else the later.

    Frozen models have no `designs`.
    """
    groups: dict[tuple[str | None, ...], list[Analysis]] = {}
    for analysis in analyses:
        if analysis.name in held:
            key = (analysis.outcome, analysis.population, analysis.stratum)
            groups.setdefault(key, []).append(analysis)
    found = []
    for group in groups.values():
        is_large = len(group) > MOST_FOR_ALL_PAIRS
        pairs = product(group[:1], group[1:]) if is_large else combinations(group, 2)
        for earlier, later in pairs:
            is_reversed = _added(earlier, later, designs)
            first, second = (earlier, later) if is_reversed else (later, earlier)
            if both := on_shared_people(held[first.name], held[second.name]):
                found.append(_compare(first, second, *both, designs))
    return found
