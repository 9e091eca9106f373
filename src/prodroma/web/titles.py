"""Runs and models, named in words by what they ask."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Any

from prodroma.cohort.dictionary import variables
from prodroma.models.outcome_words import outcome_words, population_words
from prodroma.phrases import listing, some_of, uncapitalised
from prodroma.report.sections.kinds import learner_title
from prodroma.study.results import Analysis, Heading, Results

MOST_NAMED = 4


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def when(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def unused(title: str, taken: Collection[str]) -> str:
    numbered = (f"{title} ({number})" for number in count(2))
    return next(each for each in numbered if each not in taken) if title in taken else title


def named(names: Sequence[str]) -> str:
    """Variables by their labels, and other columns by their headers."""
    known = variables()
    words = [uncapitalised(known[n].label) if n in known else n.strip("`") for n in names]
    return listing(words) if len(words) <= MOST_NAMED else some_of(words, most=MOST_NAMED - 1)


def among(where: str | None) -> str:
    return f", where {population_words(where)}" if where else ""


def study_title(stated: Mapping[str, Any]) -> str:
    """From the keys of a study file."""
    if title := stated.get("title"):
        return str(title)
    outcome = outcome_words(str(stated.get("outcome", "several outcomes")))
    predictors = stated.get("predictors") or []
    source = named([predictors] if isinstance(predictors, str) else list(map(str, predictors)))
    source = f" from {source}" if predictors else ""
    return f"Predicting {outcome}{source}{among(str(stated.get('where') or ''))}"


def question_title(heading: Heading, predictors: Sequence[str]) -> str:
    outcome = outcome_words(heading.outcome_expression or heading.outcome)
    source = f" from {named(list(map(uncapitalised, predictors)))}" if predictors else ""
    return f"{capitalised(outcome)}{source}{among(heading.where)}"


def analysis_titles(results: Results) -> dict[str, str]:
    """By name. Those that would read alike also say how they differ."""

    def plain(analysis: Analysis) -> str:
        title = question_title(analysis, analysis.candidates or analysis.predictors)
        title += "" if analysis.is_whole else f": {analysis.stratum} only"
        return title + (", recalibrated" if analysis.is_recalibrated else "")

    def with_method(analysis: Analysis) -> str:
        method = learner_title(analysis.learner, analysis.kind) if analysis.learner else "pooled"
        return f"{plain(analysis)}, by {method}"

    titles = {each.name: plain(each) for each in results.done}
    for fuller in (with_method, lambda each: f"{plain(each)} ({each.title})"):
        taken = list(titles.values())
        titles |= {a.name: fuller(a) for a in results.done if taken.count(titles[a.name]) > 1}
    return titles
