"""What can be asked of a cohort: its groups, its measures, and the outcomes that it can serve."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from prodroma.cohort.cohort import Cohort
from prodroma.cohort.dictionary import variables
from prodroma.cohort.grouping import common_levels
from prodroma.errors import ProdromaError
from prodroma.expressions.values import Values
from prodroma.models.outcome_words import level_words, outcome_words
from prodroma.study import population as who
from prodroma.study.outcome import outcome_of

# Expressions, each with its words.
Options = dict[str, str]
MOST_LEVELS = 8
YEARS = (0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10)
GROUPINGS = ("diagnosis", "amyloid", "sex", "stage", "apoe4_carrier", "site", "arm")
STAGES = ("diagnosis", "cdr_global")
EVENTS = (
    "time_to(diagnosis == 'dementia')",
    "survival(age_at_dementia - age, ever_dementia)",
    "time_to(diagnosis != 'cn')",
    "time_to(cdr_global >= 0.5)",
    "time_to(cdr_global >= 1)",
)
_NOT_AT_BASELINE = ("time", "future")
_NEVER_OUTCOMES = ("demographic", "genetic")


@dataclass(frozen=True)
class Menu:
    """`groups` has, by each variable's label, the condition for each of its levels."""

    groups: dict[str, Options]
    numbers: Options
    flags: Options
    # For a time to an event from two columns.
    times: Options
    statuses: Options
    classes: Options
    # Numbers and stages that are measured again, and the years at which enough people are seen.
    scores: Options
    stages: Options
    years: list[float]
    events: Options
    has_sites: bool


def _values(cohort: Cohort, names: Iterable[str]) -> dict[str, Values]:
    found = {}
    for name in names:
        with suppress(ProdromaError):
            found[cohort.quoted(name)] = cohort.evaluate(name)
    return {name: values for name, values in found.items() if values.known.any()}


def _levels(name: str, values: Values) -> Options:
    levels = common_levels(values, values.known)
    if not 2 <= len(levels) <= MOST_LEVELS:
        return {}
    if values.kind == "flag":
        return {name: "yes", f"not {name}": "no"}
    return {
        f"{name} == {repr(each) if values.levels else each}": level_words(each) for each in levels
    }


def _is_answerable(cohort: Cohort, text: str) -> bool:
    try:
        outcome = outcome_of(cohort, text)
        return not who.too_thin(outcome, who.eligible(cohort, (), outcome).members)
    except ProdromaError:
        return False


def _is_repeated(cohort: Cohort, name: str) -> bool:
    """Whether enough people have a later value that differs from their first."""
    visits, values = cohort.visits, cohort.evaluate(name, by_visit=True).data
    moved = (visits.time > 0) & (np.abs(values - values[visits.baseline][visits.person]) > 0)
    return np.unique(visits.person[moved]).size >= who.LEAST_OF_A_CLASS


def _years(cohort: Cohort) -> list[float]:
    """A visit speaks only for its nearest year, or one at 4 years would have 5 offered too."""
    visits, listed = cohort.visits, np.array(YEARS)
    nearest = listed[np.abs(visits.time[:, None] - listed).argmin(axis=1)]
    is_near = np.abs(visits.time - nearest) <= nearest / 4
    seen = (np.unique(visits.person[is_near & (nearest == t)]).size for t in YEARS)
    least = max(2 * who.LEAST_OF_A_CLASS, len(cohort.ids) / 10)
    return [years for years, people in zip(YEARS, seen, strict=True) if people >= least]


def _group(name: str) -> str:
    return variables()[name].group if name in variables() else "column"


def menu_of(cohort: Cohort, names: Iterable[str]) -> Menu:
    """`names` are the variables and the other columns that may be offered."""
    every = _values(cohort, ["amyloid", *names])
    found = {name: each for name, each in every.items() if _group(name) not in _NOT_AT_BASELINE}
    numbers = [name for name, each in found.items() if each.kind == "number" and not each.is_yes_no]
    subjects = {
        name: each
        for name, each in found.items()
        if _group(name) not in _NEVER_OUTCOMES and not re.match("amyloid_", name)
    }
    categories = {n: each for n, each in subjects.items() if each.kind == "category"}
    statuses = [name for name, each in subjects.items() if each.is_yes_no]
    statuses += [text for name, each in categories.items() for text in _levels(name, each)]
    classes = [
        f"{'ordered' if each.worse else 'classes'}({name})"
        for name, each in categories.items()
        if len(_levels(name, each)) > 2
    ]
    is_followed = not cohort.store.timeline.untimed
    repeated = [
        name
        for name in subjects
        if is_followed and (name in numbers or name in STAGES) and _is_repeated(cohort, name)
    ]

    def labelled(texts: Iterable[str]) -> Options:
        return {
            text: "Amyloid-positive" if text == "amyloid" else cohort.label(text) for text in texts
        }

    def answerable(texts: Iterable[str]) -> Options:
        return {text: outcome_words(text) for text in texts if _is_answerable(cohort, text)}

    columns = [name for name in found if _group(name) == "column"]
    grouping = labelled(name for name in (*GROUPINGS, *columns) if name in found)
    groups = {label: _levels(name, found[name]) for name, label in grouping.items()}
    return Menu(
        groups={label: levels for label, levels in groups.items() if levels},
        numbers=labelled(numbers),
        flags=labelled(name for name, each in every.items() if each.is_yes_no),
        times=labelled(
            name
            for name in every
            if _group(name) in ("column", "future")
            and not every[name].is_yes_no
            and every[name].kind == "number"
        ),
        statuses=answerable(statuses),
        classes=answerable(classes),
        scores=labelled(
            sorted((n for n in repeated if n in numbers), key=lambda n: _group(n) != "cognitive")
        ),
        stages=labelled(name for name in repeated if name in STAGES),
        years=_years(cohort) if is_followed else [],
        events=answerable(EVENTS),
        has_sites="site" in found,
    )
