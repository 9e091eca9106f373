"""The answer in plain words, which opens the report and closes a command."""

from collections.abc import Iterator, Mapping

from prodroma.outcomes.base import OutcomeKind
from prodroma.phrases import listing, some_of
from prodroma.report.blocks import Block, Bullets, Heading, KeyFigures, Paragraph
from prodroma.report.numbers import interval, number
from prodroma.report.sections import added_value, sites
from prodroma.report.sections.base import (
    MOST_FEATURED,
    featured,
    metric,
    side_by_side,
)
from prodroma.report.sections.follow_up import follow_up
from prodroma.report.sections.kinds import SECTIONS, learner_title
from prodroma.report.sections.trial_words import trial_answer
from prodroma.stats.estimate import Estimate
from prodroma.study.results import Analysis, Results
from prodroma.validation.metrics.catalogue import METRICS

MOST_NAMED = 8
MOST_IN_FULL = 3


def _opening(results: Results, analysis: Analysis) -> str:
    names = analysis.predictors if results.kind == "validation" else analysis.candidates
    source = listing(names or ["no predictor"])
    if len(names) > MOST_NAMED:
        source = f"{len(names)} predictors"
    who = f"{analysis.n:,} people"
    if analysis.events is not None and analysis.n:
        verb = SECTIONS[analysis.task].events_verb
        who += f", of whom {analysis.events:,} ({analysis.events / analysis.n:.0%}) {verb}"
    if results.kind == "validation":
        return f"The model, which uses {source}, was tested on {who}."
    return f"A model from {source} was tested on {who}."


def _dropout(analysis: Analysis) -> list[str]:
    if not ((dropout := analysis.dropout) and analysis.complete_case):
        return []
    sentences = []
    allowed_for = []
    if dropout.lost:
        sentences.append(
            f"{dropout.lost:,} of {dropout.eligible:,} eligible people have no known outcome."
        )
        allowed_for.append("them")
    if analysis.interval_censored and analysis.competing_events:
        allowed_for.append("worsening that came unseen before a death")
    headline = analysis.kind.headline
    unweighted = number(analysis.complete_case[headline.key].estimate, headline.format)
    sentences.append(
        f"The figures are weighted to allow for {' and for '.join(allowed_for) or 'dropout'}; "
        f"unweighted, {headline.label} is {unweighted}."
    )
    return [" ".join([*sentences, *SECTIONS[analysis.task].once_weighted(analysis)])]


def _fully_measured(analysis: Analysis) -> list[str]:
    if not (measured := analysis.fully_measured):
        return []
    headline = analysis.kind.headline
    figure = interval(measured.performance[headline.key], headline.format)
    return [f"In the {measured.n:,} with every predictor measured, {headline.label} is {figure}."]


def _beats_chance(analysis: Analysis) -> bool:
    headline = analysis.kind.headline
    low = analysis.performance[headline.key].low
    assert headline.chance is not None
    return low is not None and low > headline.chance


def _against_chance(analysis: Analysis) -> str:
    headline = analysis.kind.headline
    high = analysis.performance[headline.key].high
    is_worse = high is not None and high < (headline.chance or 0)
    return "That is worse than chance" if is_worse else "The interval includes chance"


def chance_caution(kind: OutcomeKind, performance: Mapping[str, Estimate]) -> list[str]:
    """For wherever a model is used apart from its report."""
    headline = kind.headline
    if not (figure := performance.get(headline.key)) or headline.chance is None:
        return []
    if figure.low is not None and figure.low > headline.chance:
        return []
    return [
        f"The model's {headline.label} is not clearly better than chance, so these data do not "
        "show that the model works."
    ]


def _recalibration(results: Results, analysis: Analysis) -> str:
    line = analysis.settings
    return (
        f"The recalibrated model multiplies the log-odds by {number(line['slope'], '.2f')} and "
        f"adds {number(line['intercept'], '.2f')}, which changes no ranking. Cross-validated here, "
        f"its Brier score is {metric(analysis, 'brier')}, against {metric(results.main, 'brier')} "
        "for the frozen model; lower is better."
    )


def _saved_model(analysis: Analysis, learner: str) -> str:
    kept = analysis.predictors
    text = f"The saved model is {learner_title(learner, analysis.kind)}."
    if not kept:
        text = "The saved model kept no predictor, so it says the same of everyone."
    elif set(kept) != set(analysis.candidates) and len(kept) <= MOST_NAMED:
        text = f"{text[:-1]} on {listing(kept)}."
    if (size := analysis.sample_size) and size.needed > (analysis.n_trained or 0):
        terms = f"{size.parameters} candidate terms call"
        if size.parameters == 1:
            terms = "one candidate term calls"
        text += (
            f" By Riley's criteria, {terms} for {size.needed:,} people, more than this study has: "
            "expect the model to change with more data."
        )
    return text


def answer(results: Results, analysis: Analysis) -> list[str]:
    """Paragraphs; the first holds the finding."""
    if analysis.is_recalibrated:
        return [_recalibration(results, analysis)]
    section = SECTIONS[analysis.task]
    headline, *more = section.finding(results, analysis)
    finding = [_opening(results, analysis), headline]
    if not _beats_chance(analysis):
        finding.append(
            f"{_against_chance(analysis)}, so these data do not show that the model works."
        )
    finding += [*more, *_fully_measured(analysis), *(plain for plain, _ in follow_up(analysis))]
    paragraphs = [" ".join(finding), *sites.finding(analysis)]
    paragraphs += [*trial_answer(analysis), *_dropout(analysis)]
    if _beats_chance(analysis):
        paragraphs += section.implications(analysis)
    if results.kind == "study" and analysis.learner:
        paragraphs.append(_saved_model(analysis, analysis.learner))
    return paragraphs


def _key_figures(analysis: Analysis) -> KeyFigures:
    section = SECTIONS[analysis.task]
    figures = section.key_figures(analysis)
    shown = [METRICS[key] for key in section.key_metrics if key in figures]
    return KeyFigures([(each.label, each.format, figures[each.key]) for each in shown])


def _in_full(results: Results, analysis: Analysis, with_tiles: bool) -> Iterator[Block]:
    if len(results.analyses) > 1:
        yield Heading(analysis.title)
    for caution in analysis.cautions:
        yield Paragraph(caution, "caution")
    if with_tiles:
        yield _key_figures(analysis)
    if not analysis.is_recalibrated:
        yield from SECTIONS[analysis.task].definition(analysis)
    yield from answer(results, analysis)


def blocks(results: Results) -> Iterator[Block]:
    groups = side_by_side(results)
    everyone = [analysis for group in groups for analysis in group]
    shown = everyone if len(everyone) <= MOST_IN_FULL else featured(results)
    names = {analysis.name for analysis in shown}
    for index, group in enumerate(groups[:MOST_FEATURED]):
        if len(group) > 1:
            if len(groups) > 1 and results.kind == "study":
                yield Heading(group[0].question)
            yield from added_value.finding(results, group, with_tiles=not index)
        for analysis in (each for each in group if each.name in names):
            yield from _in_full(results, analysis, with_tiles=not index and len(group) == 1)
    if others := [analysis for group in groups[MOST_FEATURED:] for analysis in group]:
        yield Heading("The other analyses")
        yield Bullets([added_value.headline(analysis) for analysis in others])
    if len(everyone) > len(shown):
        yield Paragraph(
            "The analyses that are described in full come first in the study file; they were not "
            "picked for their scores.",
            "small",
        )
    given = {caution for analysis in shown for caution in analysis.cautions}
    for analysis in results.done:
        for caution in analysis.cautions:
            if analysis.is_whole and caution not in given:
                given.add(caution)
                yield Paragraph(f"{analysis.title}: {caution}", "caution")


def all_notes(results: Results) -> list[str]:
    """Each once, naming its analyses unless it holds for them all."""
    concerned: dict[str, list[str]] = {}
    for analysis in results.analyses:
        for note in [f"Skipped. {analysis.reason}"] if analysis.reason else analysis.notes:
            concerned.setdefault(note, []).append(analysis.title)
    named = [
        note
        if len(titles) >= len(results.done) and not note.startswith("Skipped")
        else f"{some_of(titles, '; ')}: {note}"
        for note, titles in concerned.items()
    ]
    return [*results.notes, *named]
