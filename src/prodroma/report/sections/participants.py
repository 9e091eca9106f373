"""Who was studied: the flow chart, Table 1, and the cohort's course over time."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from prodroma.models.outcome_words import population_words
from prodroma.report.blocks import Block, Figure, Table
from prodroma.report.blocks.marks import (
    COLOURS,
    GREY,
    WIDE,
    Axes,
    Band,
    Canvas,
    bands,
    flow_arrow,
    flow_box,
    short,
)
from prodroma.report.sections.base import Shown, numbered
from prodroma.report.sections.cohort import description_table
from prodroma.study.results import Analysis, Course, Histogram, Results, SetAside


def flow_in_words(flow: list[SetAside], where: str | None) -> list[SetAside]:
    if not where:
        return flow
    stated, words = f" {where}", f" “{population_words(where)}”"
    return [s.model_copy(update={"reason": s.reason.replace(stated, words)}) for s in flow]


def exclusions(analysis: Analysis) -> list[SetAside]:
    """With the population in words."""
    return flow_in_words(analysis.flow, analysis.where)


def draw_flow(
    axes: Axes, total: int, flow: Sequence[SetAside], last: str, x: float, aside: float, width: int
) -> float:
    """Stages go down at `x`, and exclusions of `width` characters at `aside`, to the y returned."""
    stages = [f"{total:,} in the cohort", *(f"{step.left:,} left" for step in flow[:-1]), last]
    excluded = [f"{step.people:,} excluded: {short(step.reason, 2 * width - 4)}" for step in flow]
    axes.axis("off")
    for index, words in enumerate(stages):
        flow_box(axes, x, 2 * index, words)
    for index, words in enumerate(excluded or ["None excluded"]):
        y = 2 * index + 1
        flow_arrow(axes, (x, y - 0.5), (x, y + 0.5))
        flow_arrow(axes, (x, y), (aside - 0.01, y))
        flow_box(axes, aside, y, textwrap.fill(words, width), is_aside=True)
    return 2 * len(stages) - 2


def _flow(total: int, analysis: Analysis, canvas: Canvas) -> None:
    events = "" if analysis.events is None else f", {analysis.events:,} with the outcome"
    last = f"{analysis.flow[-1].left if analysis.flow else total:,} analysed{events}"
    axes = canvas.subplots()
    bottom = draw_flow(axes, total, exclusions(analysis), last, x=0.2, aside=0.42, width=62)
    axes.set(xlim=(0, 1), ylim=(bottom + 0.6, -0.6))


def _flow_figure(results: Results, analysis: Analysis) -> Iterator[Figure]:
    """The models of a validation are scored on the same people."""
    if results.kind != "validation" or analysis.name == results.done[0].name:
        size = (WIDE[0], 0.7 + 0.72 * max(len(analysis.flow), 1))
        yield Figure("flow", "Participant flow.", partial(_flow, results.people, analysis), size)


def _histogram(histogram: Histogram, canvas: Canvas) -> None:
    axes = canvas.subplots()
    below = [0] * (len(histogram.edges) - 1)
    for index, (name, counts) in enumerate(histogram.counts.items()):
        above = [base + (count or 0) for base, count in zip(below, counts, strict=True)]
        colour = COLOURS[index % len(COLOURS)]
        axes.stairs(
            above, histogram.edges, baseline=below, fill=True, label=short(name), color=colour
        )
        below = above
    if histogram.cutoff is not None:
        axes.axvline(histogram.cutoff, color=GREY, linestyle=":", label="Cut-off")
    axes.set(xlabel=short(histogram.label), ylabel="People")
    canvas.legend(loc="outside right center")


def _course(course: Course, canvas: Canvas) -> None:
    axes = canvas.subplots()
    bands(axes, [Band.of(line.years, line.values, line.label) for line in course.lines])
    axes.set(xlabel="Years from baseline", ylabel=short(course.score))
    canvas.legend(loc="outside right center")


def blocks(shown: Shown[Analysis]) -> Iterator[Block]:
    results = shown.results
    yield from shown.figures(partial(_flow_figure, results))
    if results.histogram:
        caption = f"{results.histogram.label} in the whole cohort. Counts under 5 are left out."
        yield Figure("histogram", caption, partial(_histogram, results.histogram), WIDE)
    for index, course in enumerate(course for course in results.courses if course.lines):
        caption = (
            f"Mean {course.score} of those still seen, with 95% confidence bands. Dropout flatters "
            "the later years."
        )
        yield Figure(numbered("course", index), caption, partial(_course, course), WIDE)
    for index, description in enumerate(results.descriptions):
        table = description_table(description, numbered("characteristics", index))
        yield replace(table, folded=index > 1)
    yield Table(
        "amyloid",
        "Amyloid status, in order of preference",
        {"Measure": "", "Assay": "", "Positive if": "", "Cut-off": ".4g", "Basis": ""}
        | {"People classed by it": ",d"},
        [[s.label, s.assay, s.positive, s.cutoff, s.basis, s.people] for s in results.amyloid],
    ).without_empty_columns()
    yield shown.table(
        "flow",
        "Exclusions",
        {"Reason": "", "Set aside": ",d", "Left": ",d"},
        lambda a: [[step.reason, step.people, step.left] for step in a.flow if a.is_whole],
        folded=True,
    )
