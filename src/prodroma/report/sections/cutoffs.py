"""Acting on a probability: cut-offs, predictive values and the decision curve."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from prodroma.outcomes.cutoffs import Curves, CutoffRow
from prodroma.report.blocks import Block, Figure
from prodroma.report.blocks.marks import (
    GREY,
    Axes,
    Canvas,
    legend,
    panels,
    panels_size,
    percent,
    short,
    trade_off,
)
from prodroma.report.numbers import number
from prodroma.report.sections.base import MASKED, Shown, metric_columns, own_titles
from prodroma.study.results import BinaryAnalysis
from prodroma.validation.metrics.base import Performance

CHOSEN_IN_FOLDS = "Calls use the cut-off that each training set chose."
_AT_A_CUTOFF = ("sensitivity", "specificity", "ppv", "npv", "called_positive")
_USES = {
    "main": "Main",
    "youden": "Youden",
    "rule_out": "Rule out, below",
    "rule_in": "Rule in, at or above",
}


def _found_and_cleared(figures: Performance) -> list[str]:
    return [number(figures[key].estimate, ".0%") for key in ("sensitivity", "specificity")]


def finding(analysis: BinaryAnalysis) -> Iterator[str]:
    for row in analysis.cutoffs[:1]:
        at = "At each stratum's own cut-off"
        if row.cutoff is not None:
            at = f"At its cut-off of {number(row.cutoff, '.1%' if row.cutoff < 0.1 else '.0%')}"
        found, cleared = _found_and_cleared(row.performance)
        yield f"{at} it found {found} of the positives and cleared {cleared} of the negatives."
        if row.in_folds and (in_folds := _found_and_cleared(row.in_folds)) != [found, cleared]:
            yield (
                "Those people helped to choose it; with a cut-off chosen in each training set "
                f"instead, sensitivity was {in_folds[0]} and specificity {in_folds[1]}."
            )
    if analysis.share_between and analysis.share_between.estimate:
        yield (
            "Using one cut-off to rule out and another to rule in leaves "
            f"{analysis.share_between.estimate:.0%} undecided."
        )


def _by_cutoff(rows: Sequence[CutoffRow], curves: Curves, axes: Axes) -> None:
    specificity = [1 - rate for rate in curves.false_positive_rate]
    saved = {row.name: row.cutoff for row in rows if row.cutoff is not None}
    lower, upper = saved.get("rule_out", 1), saved.get("rule_in", 0)
    if lower < upper:
        axes.axvspan(lower, upper, color=GREY, alpha=0.15, linewidth=0, label="Undecided")
    trade_off(axes, curves.cutoffs, curves.sensitivity, specificity)


def _by_cutoffs(analyses: Sequence[BinaryAnalysis], canvas: Canvas) -> None:
    grid = panels(canvas, len(analyses), sharey=True)
    for axes, analysis, title in zip(grid, analyses, own_titles(analyses), strict=True):
        assert analysis.curves
        _by_cutoff(analysis.cutoffs, analysis.curves, axes)
        if len(analyses) > 1:
            axes.set_title(short(title, 30), fontsize=9)


def _decision_curve(analyses: Sequence[BinaryAnalysis], canvas: Canvas) -> None:
    axes = canvas.subplots()
    labels = own_titles(analyses, "Model")
    drawn = [(a.curves, label) for a, label in zip(analyses, labels, strict=True) if a.curves]
    for curves, label in drawn:
        axes.plot(curves.cutoffs, curves.net_benefit, label=short(label, 30))
    curves = drawn[0][0]
    axes.plot(curves.cutoffs, curves.net_benefit_of_all, "--", color=GREY, label="Treat all")
    axes.axhline(0, color=GREY, linestyle=":", label="Treat none")
    top = curves.net_benefit_of_all[0]
    axes.set(xlabel="Threshold probability", ylabel="Net benefit")
    axes.set(xlim=(0, 1), ylim=(-0.15 * top, 1.1 * top))
    percent(axes, "x")
    legend(canvas, axes, "upper right")


def _figures(shown: Shown[BinaryAnalysis], analysis: BinaryAnalysis) -> Iterator[Figure]:
    drawn = [each for each in shown.overlaid(analysis) if each.curves]
    if drawn:
        caption = "Sensitivity and specificity at each cut-off."
        figure = shown.overlay("cutoffs", caption, _by_cutoffs, drawn)
        yield replace(figure, size=panels_size(len(drawn))) if len(drawn) > 1 else figure
    # Net benefit can be compared only among the same people.
    if alike := [each for each in drawn if each.n == analysis.n]:
        caption = "Decision curve. A model helps wherever its line is above both grey ones."
        yield shown.overlay("decision_curve", caption, _decision_curve, alike)


def blocks(shown: Shown[BinaryAnalysis]) -> Iterator[Block]:
    yield from shown.figures(partial(_figures, shown))
    yield shown.table(
        "cutoffs",
        "Cut-offs",
        {"Use": "", "Chosen by": "", "Probability": ".1%", **metric_columns(_AT_A_CUTOFF)},
        lambda a: [
            [_USES.get(r.name, r.name), r.rule, r.cutoff, *map(r.performance.get, _AT_A_CUTOFF)]
            for r in a.cutoffs
        ],
        "Held-out predictions at the saved model's cut-offs. Where one cut-off meets the targets "
        "both to rule out and to rule in, it serves for both.",
    )
    whole = shown.only(lambda a: a.is_whole)
    yield whole.table(
        "cutoffs_in_folds",
        "With each training set's own cut-offs",
        {"Use": "", **metric_columns(_AT_A_CUTOFF)},
        lambda a: [
            [_USES.get(r.name, r.name), *map(r.in_folds.get, _AT_A_CUTOFF)]
            for r in a.cutoffs
            if r.in_folds
        ],
        "These people had no part in choosing their cut-off. The confusion matrix counts the same "
        "way, and so does the performance table, unless it is pooled over sites.",
        folded=True,
    )
    yield shown.only(lambda a: a.confusion).table(
        "confusion",
        "Confusion matrix at the main cut-off",
        dict.fromkeys(("True positive", "False negative", "False positive", "True negative"), ""),
        lambda a: [["–" if n is None else f"{n:g}" for n in a.confusion.values()]],
        "People, with any weights for dropout and averaged over repeats, at each training set's "
        f"own cut-off. {MASKED}",
    )
    yield whole.table(
        "predictive_values",
        "Predictive values at other prevalences",
        {"Prevalence": ".0%", **metric_columns(("ppv", "npv"))},
        lambda a: [[row.prevalence, row.ppv, row.npv] for row in a.predictive_values],
        "At the main cut-off, assuming that sensitivity and specificity carry over.",
    )
