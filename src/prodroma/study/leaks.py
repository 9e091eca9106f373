"""Predictors that would give an outcome away: by what they are, or by what they hold."""

import re
from itertools import combinations

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.dictionary import aliases, facts, family, variables, words_of
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.expressions.values import Values, fold_name
from prodroma.outcomes.base import Outcome

AMYLOID_GROUPS = ("csf", "pet")
STAGING = ("cdr_sb", "cdr_global", "diagnosis", "stage", "dementia_type")
# The best blood tests reach an AUC of 0.97, and a second reader of a scan agrees in about 95%.
COPY_AUC = 0.995
COPY_AGREEMENT = 0.97
RULE_AGREEMENT = 0.95
# Fewer people are separated by chance.
LEAST_COMPARED = 20
_CUTS = np.linspace(0.02, 0.98, 49)


def _is_named(outcome: Outcome, words: str) -> bool:
    """Of an outcome that is read from columns outside the dictionary."""
    sources = outcome.values.sources
    is_known = bool(sources & variables().keys())
    return not is_known and any(re.search(facts("keys")[words], name) for name in sources)


def is_biomarker(outcome: Outcome) -> bool:
    """Whether a baseline outcome comes from CSF or PET, which then make no default predictors."""
    sources = outcome.values.sources
    groups = {variables()[name].group for name in sources if name in variables()}
    is_measured = "amyloid" in sources or bool(groups & {*AMYLOID_GROUPS})
    return not outcome.values.later and (is_measured or _is_named(outcome, "biomarker_words"))


def is_staging(outcome: Outcome) -> bool:
    """Whether a baseline outcome is a diagnosis or a CDR, each of which defines the other."""
    is_stage = bool(outcome.values.sources & {*STAGING})
    return not outcome.values.later and (is_stage or _is_named(outcome, "diagnosis_words"))


def is_amyloid(outcome: Outcome) -> bool:
    """Whether it is amyloid status by some measure, which prescreening could spare."""
    measures = frozenset().union(*map(family, facts("amyloid")))
    known = outcome.values.sources & variables().keys()
    return is_biomarker(outcome) and bool(known) and known <= measures


def _ranks(values: Floats) -> Floats:
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[level]


def _reproduces_class(values: Values, x: Floats, positive: Flags) -> bool:
    sizes = np.bincount(positive, minlength=2)
    if sizes.min() < SMALL_COUNT:
        return False
    ordered = np.sort(x)
    n_levels = 1 + np.count_nonzero(ordered[1:] != ordered[:-1])
    if values.kind == "category" or n_levels <= SMALL_COUNT:
        levels, level = np.unique(x, return_inverse=True)
        shares = [
            np.bincount(level[positive == y], minlength=levels.size) / sizes[y] for y in (0, 1)
        ]
        return (
            levels.size <= x.size / SMALL_COUNT
            and np.max(shares, axis=0).sum() / 2 >= COPY_AGREEMENT
        )
    cases = np.sort(x[positive])
    below, through = (ordered.searchsorted(cases, side).sum() for side in ("left", "right"))
    auc = (below + through - sizes[1] ** 2) / (2 * sizes.prod())
    return bool(max(auc, 1 - auc) >= COPY_AUC)


def reproduces(values: Values, outcome: Outcome, people: Flags) -> bool:
    """Whether this alone all but gives the outcome, among those who have both."""
    both = people & values.known & outcome.values.known
    x, y = values.data[both], outcome.values.data[both]
    if x.size < LEAST_COMPARED or not np.ptp(x):
        return False
    pairs = list(combinations([members[both] for members in outcome.kind.contrasted(outcome)], 2))
    if pairs and all(_reproduces_class(values, x[a | b], b[a | b]) for a, b in pairs):
        return True
    # Ranks of an outcome with two values say no more than its pair did.
    has_ranks = ((y > y.min()) & (y < y.max())).any() if pairs else np.ptp(y) > 0
    is_comparable = values.kind == "number" and has_ranks
    return bool(is_comparable and abs(np.corrcoef(_ranks(x), _ranks(y))[0, 1]) >= COPY_AUC)


def follows_cutoffs(markers: list[Values], outcome: Outcome, people: Flags) -> bool:
    """Whether a cut-off on one marker, on a ratio or on each of two gives a yes/no outcome."""
    columns = [each.data for each in markers if each.kind == "number"]
    with np.errstate(all="ignore"):
        ratios = [(first / second,) * 2 for first, second in combinations(columns, 2)]
    for first, second in [*((each, each) for each in columns), *combinations(columns, 2), *ratios]:
        both = people & outcome.values.known & np.isfinite(first + second)
        positive = outcome.values.data[both] == 1
        if np.bincount(positive, minlength=2).min() < LEAST_COMPARED:
            continue
        above = [x[both] > np.quantile(x[both], _CUTS)[:, None] for x in (first, second)]
        one, other = (np.concatenate([each, ~each]).astype(np.float32) for each in above)
        # The share of each class that meets both cut-offs, for every pair of them.
        met = [one[:, rows] @ other[:, rows].T / rows.sum() for rows in (positive, ~positive)]
        if (1 + np.abs(met[0] - met[1]).max()) / 2 >= RULE_AGREEMENT:
            return True
    return False


def _identifies(cohort: Cohort, text: str, values: Values) -> bool:
    keys = {
        f"column:{fold_name(part.keys['id'])}" for part in cohort.store.parts if "id" in part.keys
    }
    if keys & values.sources:
        return True
    seen = values.data[values.known]
    if values.kind != "category" and (seen % 1).any():
        return False
    distinct = np.unique(seen)
    if values.kind == "category":
        return distinct.size > max(seen.size / 2, 10)
    if distinct.size < max(0.95 * seen.size, 10):
        return False
    return (
        fold_name(text) in map(fold_name, facts("keys")["ids"])
        or bool(set(words_of(text)[-1:]) & set(facts("keys")["identifier_words"]))
        or bool(np.ptp(distinct) < 1.1 * distinct.size)
    )


def _is_later_score(source: str) -> bool:
    score, has_time = re.subn(facts("keys")["later_score"], "", source.removeprefix("column:"))
    groups = {variable.group for variable in aliases().get(score, ())} if has_time else set()
    return source.startswith("column:") and bool(groups & {"cognitive", "clinical"})


def objection(cohort: Cohort, text: str, outcome: Outcome) -> str | None:
    values, made_of = cohort.evaluate(text), outcome.values
    if values.later:
        return "it is measured after baseline"
    is_follow_up = any(re.search(facts("keys")["follow_up_words"], s) for s in values.sources)
    if values.future_sources or values.sources & made_of.future_sources or is_follow_up:
        return "it tells of what happened during follow-up"
    if any(map(_is_later_score, values.sources)):
        return "its name says that it was measured after baseline (if it was not, rename it)"
    if not made_of.later and values.sources & made_of.sources:
        return f"the outcome {outcome.text} is made from it, or from the same measure"
    if _identifies(cohort, text, values):
        return "it only identifies people"
    return None
