"""Which predictors an analysis gets."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse

import numpy as np

from prodroma.arrays import Flags
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.dictionary import family, variables
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.cohort.suggestions import unmatched
from prodroma.errors import ProdromaError, StudyError, concerning
from prodroma.expressions.syntax import parse
from prodroma.expressions.values import Values
from prodroma.outcomes.base import Outcome
from prodroma.study import leaks
from prodroma.study.patterns import spelt_out
from prodroma.study.schema import IfAbsent
from prodroma.study.terms import StatedTerms, bare_products, measures_in, terms_in

MOST_MISSING_BY_DEFAULT = 0.5
MOST_PREDICTORS = 20_000
OFTEN_IMPUTED = 0.25
MOST_NAMED = 12
MOST_TRIED = 200
COPY = "alone, it all but reproduces the outcome"


@dataclass
class Chosen:
    texts: list[str] = field(default_factory=list)
    terms: StatedTerms = field(default_factory=StatedTerms)
    notes: list[str] = field(default_factory=list)
    # What the reader must see before any figure.
    cautions: list[str] = field(default_factory=list)
    # Why the analysis is to be skipped.
    reason: str | None = None


def _some(names: list[str], unseen: int = 0) -> str:
    more = len(names[MOST_NAMED:]) + unseen
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more else "")


def _too_few(values: Values, people: Flags) -> str | None:
    """Its mean and its coefficient would be those of one or two people."""
    _, counts = np.unique(values.data[people & values.known], return_counts=True)
    if counts.sum() < SMALL_COUNT:
        return f"fewer than {SMALL_COUNT} people have a value"
    if values.kind == "category" and not values.synonyms:
        is_told_apart = counts.size == 1 or np.count_nonzero(counts >= SMALL_COUNT) > 1
        return (
            None if is_told_apart else f"it has no two values that {SMALL_COUNT} people each share"
        )
    return "it is the same for nearly everyone" if counts.sum() - counts.max() == 1 else None


def _defining(cohort: Cohort, names: list[str], outcome: Outcome, people: Flags) -> list[str]:
    """Those that the outcome is likely to have been defined by."""
    markers = [name for name in names if variables()[name].group in leaks.AMYLOID_GROUPS]
    is_own_class = len(outcome.kind.classes(outcome)) == 2 and not outcome.values.later
    is_cut = (
        is_own_class
        and not outcome.values.sources & variables().keys()
        and leaks.follows_cutoffs([cohort.evaluate(name) for name in markers], outcome, people)
    )
    found = markers if leaks.is_biomarker(outcome) or is_cut else []
    return found + [name for name in names if name in leaks.STAGING and leaks.is_staging(outcome)]


def _unused_columns(cohort: Cohort, outcome: Outcome, people: Flags) -> str | None:
    """Those that could be predictors if they were asked for."""

    def is_usable(text: str) -> bool:
        try:
            values = cohort.evaluate(text)
            return (
                not leaks.objection(cohort, text, outcome)
                and np.unique(values.data[people & values.known]).size > 1
            )
        # It is still worth naming, and asking for it gives the cause.
        except ProdromaError:
            return True

    store = cohort.store
    optional = [
        name
        for name, variable in variables().items()
        if variable.group == "kidney" or name in ("bmi", "race", "site")
        if store.supplied(name)
    ]
    own = [part for part in store.parts if not (part.layout or part.is_wave)]
    headers = list(
        dict.fromkeys(h for part in own for h in unmatched(part, cohort) if "`" not in h)
    )
    # A large file is not read again for this.
    loaded = {header for part in own for header in part.table.loaded}
    usable = [h for h in headers[:MOST_TRIED] if h not in loaded or is_usable(f"`{h}`")]
    names = [*filter(is_usable, optional), *(h for h in usable if h != "simulated")]
    return _some(names, len(headers[MOST_TRIED:])) if names else None


def _defaults(cohort: Cohort, outcome: Outcome, people: Flags, chosen: Chosen) -> list[str]:
    offered = [name for name, v in variables().items() if v.default and cohort.store.has(name)]
    is_biomarker = leaks.is_biomarker(outcome)
    offered = [
        name
        for name in offered
        if (is_biomarker and variables()[name].group in leaks.AMYLOID_GROUPS)
        or not leaks.objection(cohort, name, outcome)
    ]
    defining = _defining(cohort, offered, outcome, people)
    sparse = [
        name
        for name in offered
        if name not in defining
        and cohort.evaluate(name).known[people].mean() < 1 - MOST_MISSING_BY_DEFAULT
    ]
    names = [name for name in offered if name not in (*defining, *sparse)]
    left_out = {
        "not among the defaults": _unused_columns(cohort, outcome, people),
        "missing for most people": _some(sparse),
        "they may define the outcome": _some(
            [n for n in defining if n not in outcome.values.sources]
        ),
    }
    if said := [f"{which} ({why})" for why, which in left_out.items() if which]:
        chosen.cautions.append(
            f"The default predictors leave out {'; '.join(said)}. To use any, list the predictors."
        )
    for suspect in cohort.store.suspects():
        if variables()[suspect.variable].default and not cohort.store.has(suspect.variable):
            note = f"Column {suspect.header!r} is not used: {suspect.doubt.reason}."
            chosen.notes += [] if note in chosen.notes else [note]
    return [name for name in names if variables()[name].unless not in names]


def _imputed(cohort: Cohort, texts: list[str], people: Flags) -> list[str]:
    shares = {text: 1 - cohort.evaluate(text).known[people].mean() for text in texts}
    often = [
        f"{cohort.label(text)} ({share:.0%})"
        for text, share in sorted(shares.items(), key=lambda each: -each[1])
        if share >= OFTEN_IMPUTED
    ]
    return [f"Missing for many people, and so imputed: {_some(often)}."] if often else []


def _stand_in(cohort: Cohort, text: str, chosen: Chosen) -> str:
    name = text.lower()
    if (
        name in variables()
        and not cohort.store.has(name)
        and not any(
            s.variable in family(name) and s.header.lower() == name for s in cohort.store.suspects()
        )
    ):
        for other in filter(cohort.store.has, variables()[name].stand_ins):
            chosen.notes.append(
                f"{variables()[other].label} stands in for {name}, which the cohort lacks."
            )
            return other
    return text


def _unfit(
    cohort: Cohort, text: str, outcome: Outcome, people: Flags, insisted: set[str]
) -> str | None:
    """A pattern is not refused for a column that it happens to take in."""
    values = cohort.evaluate(text)
    if reason := _too_few(values, people) or leaks.objection(cohort, text, outcome):
        return reason
    is_copy = cohort.label(text) not in insisted and leaks.reproduces(values, outcome, people)
    return COPY if is_copy else None


def mends_for(cohort: Cohort, texts: Iterable[str]) -> list[str]:
    """How the cohort might yet supply what these lack."""
    names = (name for text in texts for name in parse(cohort.quoted(text)).names)
    return list(dict.fromkeys(filter(None, map(cohort.mend, filterfalse(cohort.has, names)))))


def library_note(cohort: Cohort, texts: list[str], people: Flags) -> list[str]:
    """For a study or a validation that scores people whose scans helped to grade the others."""
    is_graded = any("grade" in name for text in texts for name in cohort.evaluate(text).sources)
    if not (is_graded and cohort.store.has("in_mri_library")):
        return []
    note = (
        "Some of the people scored are in the MRI library. Each was left out of their own grading, "
        "but their scans and diagnoses shaped the others' grades, so the figures may be too "
        "hopeful. Exclude them with: not in_mri_library."
    )
    return [note] if (cohort.evaluate("in_mri_library").data[people] == 1).any() else []


@concerning("predictors")
def choose_predictors(
    cohort: Cohort,
    listed: tuple[str, ...] | None,
    without: tuple[str, ...],
    if_absent: IfAbsent,
    outcome: Outcome,
    people: Flags,
    insist_on: tuple[str, ...] = (),
) -> Chosen:
    chosen, absent = Chosen(), []
    is_matched = spelt_out(cohort, listed or ())
    if len(is_matched) > MOST_PREDICTORS:
        raise StudyError(f"There are more than {MOST_PREDICTORS:,} predictors, which is the limit.")
    is_default, insisted = listed is None, {cohort.label(text) for text in insist_on}
    listed = tuple(_defaults(cohort, outcome, people, chosen) if is_default else is_matched)
    passed_over: dict[str, list[str]] = {}
    left_out = {cohort.label(text) for text in without}
    # Each that is kept, by its label.
    labels: dict[str, str] = {}
    standing = {
        text: _stand_in(cohort, text, chosen) for text in dict.fromkeys(measures_in(cohort, listed))
    }
    for text in standing.values():
        if is_matched.get(text):
            if reason := _unfit(cohort, text, outcome, people, insisted):
                passed_over.setdefault(reason, []).append(text)
            elif cohort.label(text) not in left_out:
                labels.setdefault(cohort.label(text), text)
        elif if_absent != "error" and not cohort.has_all(text):
            absent.append(text)
        elif not cohort.evaluate(text).known[people].any():
            if if_absent == "error":
                raise StudyError(
                    f"The predictor {text} is missing for everyone in the population. Leave it out."
                )
            absent.append(text)
        elif reason := leaks.objection(cohort, text, outcome):
            if if_absent == "error":
                raise StudyError(f"{text} cannot be a predictor: {reason}. Leave it out.")
            chosen.notes.append(f"{text} is left out: {reason}.")
        elif cohort.label(text) in left_out or cohort.label(text) in labels:
            continue
        elif reason := _too_few(cohort.evaluate(text), people):
            chosen.cautions.append(f"{text} is left out: {reason}.")
        elif cohort.label(text) not in insisted and leaks.reproduces(
            cohort.evaluate(text), outcome, people
        ):
            mend = f'If it truly is known beforehand, set insist_on = ["{text}"].'
            if if_absent == "error" and not is_default:
                raise StudyError(
                    f"{text} gives the outcome away: {COPY}, {outcome.text}. Leave it out. {mend}"
                )
            chosen.cautions.append(f"{text} is left out: {COPY}. {mend}")
        else:
            labels[cohort.label(text)] = text
    chosen.texts = list(labels.values())
    chosen.cautions += [
        f"Of the columns that were matched, these are left out: {_some(texts)} ({reason})."
        for reason, texts in passed_over.items()
    ]
    kept = {
        stated: text
        for stated, text in standing.items()
        if text not in absent and cohort.label(text) in labels
    }
    chosen.terms = terms_in(cohort, listed, kept, people)
    chosen.cautions += bare_products(cohort, listed, set(labels))
    if absent:
        note = " ".join([f"cohort lacks {', '.join(absent)}.", *mends_for(cohort, absent)])
        if if_absent == "skip":
            chosen.reason = f"The {note}"
        else:
            chosen.notes.append(f"Left out, since the {note}")
    chosen.cautions += _imputed(cohort, chosen.texts, people)
    chosen.notes += library_note(cohort, chosen.texts, people)
    if not chosen.texts and not chosen.reason:
        mend = "No usable predictor was found. List some with --predictors."
        chosen.reason = " ".join([mend, *chosen.cautions, *chosen.notes])
    return chosen
