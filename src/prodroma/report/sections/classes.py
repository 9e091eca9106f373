"""Several classes: the AUC of each pair, the confusion matrix, and each class's calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from prodroma.outcomes.classes import AGAINST_THE_REST
from prodroma.phrases import listing
from prodroma.report.blocks import Block, Figure
from prodroma.report.blocks.marks import Canvas, legend, panels, panels_size, short
from prodroma.report.numbers import interval, number
from prodroma.report.sections.base import (
    CI,
    MASKED,
    OutcomeSection,
    Shown,
    metric,
    metric_columns,
    own_titles,
    unseen,
)
from prodroma.report.sections.calibration import CALIBRATION_CAPTION, draw_calibration
from prodroma.study.results import ClassesAnalysis, Results
from prodroma.validation.metrics.catalogue import METRICS

AUC = METRICS["auc"]
_count = partial(number, style=",.0f")


def _confusion(analysis: ClassesAnalysis, canvas: Canvas) -> None:
    axes, rows = canvas.subplots(), analysis.classes
    shares = np.array([np.array(row.called, dtype=float) / max(row.n, 1) for row in rows])
    # A masked cell shows this grey, and so is not taken for an empty one.
    axes.set_facecolor("0.88")
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for (true, called), share in np.ndenumerate(shares):
        text, colour = _count(rows[true].called[called]), "white" if share > 0.6 else "black"
        axes.text(called + 0.5, true + 0.5, text, ha="center", va="center", color=colour)
    names, middles = [short(row.name, 18) for row in rows], np.arange(len(rows)) + 0.5
    axes.set_xticks(middles, names, rotation=45 if max(map(len, names)) * len(names) > 30 else 0)
    axes.set_yticks(middles, names)
    axes.set(xlabel="Likeliest class", ylabel="True class", ylim=(len(rows), 0))
    axes.grid(False)


def _calibration(analyses: Sequence[ClassesAnalysis], canvas: Canvas) -> None:
    names = [row.name for row in analyses[0].classes if row.calibration]
    labels = own_titles(analyses)
    for axes, name in zip(panels(canvas, len(names), sharey=True), names, strict=True):
        for index, (analysis, label) in enumerate(zip(analyses, labels, strict=True)):
            for row in analysis.classes:
                if row.name == name and row.calibration:
                    draw_calibration(axes, row.calibration, True, index, label)
        axes.set_title(short(name, 30))
    if len(analyses) > 1:
        legend(canvas, canvas.axes[0], "upper left")


def _figures(shown: Shown[ClassesAnalysis], analysis: ClassesAnalysis) -> Iterator[Figure]:
    caption = f"Confusion matrix: each class, by the one that the model found likeliest. {MASKED}"
    yield Figure("confusion", caption, partial(_confusion, analysis))
    count = sum(bool(row.calibration) for row in analysis.classes)
    size = panels_size(count)
    caption = f"Each class against the rest. {CALIBRATION_CAPTION}"
    if analyses := shown.overlaid(analysis):
        yield replace(shown.overlay("calibration", caption, _calibration, analyses), size=size)


class Classes(OutcomeSection[ClassesAnalysis]):
    key_metrics = ("auc", "accuracy", "balanced_accuracy")
    summary_metrics = ("brier",)
    output = "A probability for each class"

    def finding(self, results: Results, analysis: ClassesAnalysis) -> list[str]:
        sizes = listing(f"{row.name} ({row.n:,})" for row in analysis.classes if row.n)
        sentences = [
            f"The classes are {sizes}. Given two people{unseen(results)}, of different classes, "
            f"it ranked them rightly {number(analysis.performance['auc'].estimate, '.0%')} of the "
            f"time: mean pairwise {AUC.label} {metric(analysis, 'auc', CI)}, where "
            f"{AUC.chance:.2f} is chance."
        ]
        if len(analysis.pairs) > 1:
            hardest = min(analysis.pairs, key=lambda pair: pair.auc.estimate or 1)
            sentences.append(
                f"Hardest to tell apart were {hardest.first} and {hardest.second}, at "
                f"{interval(hardest.auc, AUC.format)}."
            )
        right, guessed = (analysis.performance[key] for key in ("accuracy", "majority_accuracy"))
        sentences.append(
            f"The likeliest class was right for {number(right.estimate, '.0%')}, against "
            f"{number(guessed.estimate, '.0%')} for always naming the commonest."
        )
        return sentences

    def methods(self, results: Results, analysis: ClassesAnalysis) -> list[str]:
        return [
            "Discrimination was measured by the area under the receiver operating characteristic "
            "curve (AUC) of each pair of classes and by the mean over pairs (Hand and Till 2001), "
            "with 95% confidence intervals from DeLong's variance on the logit scale.",
            "Participants were assigned to their most probable class for the confusion matrix. "
            "Calibration was assessed for each class against the rest by its intercept, slope and "
            "plot, and overall accuracy by the multiclass Brier score.",
        ]

    def performance(self, shown: Shown[ClassesAnalysis]) -> Iterator[Block]:
        yield from shown.figures(partial(_figures, shown), of_each=True)
        yield shown.table(
            "class_pairs",
            "Each pair of classes",
            {"Class": "", "Against": "", AUC.label: AUC.format},
            lambda a: [[pair.first, pair.second, pair.auc] for pair in a.pairs],
            f"The overall {AUC.label} is the mean over pairs.",
        )
        keys = [each.key for each in AGAINST_THE_REST]
        yield shown.table(
            "classes",
            "Each class against the rest",
            {"Class": "", "People": ",d", **metric_columns(keys)},
            lambda a: [[row.name, row.n, *map(row.performance.get, keys)] for row in a.classes],
            "A person is called by their likeliest class.",
        )
        names = list(dict.fromkeys(row.name for a in shown.analyses for row in a.classes))

        def matrix(analysis: ClassesAnalysis) -> Iterator[list[str]]:
            own = [row.name for row in analysis.classes]
            for row in analysis.classes:
                counts = dict(zip(own, map(_count, row.called), strict=True))
                yield [row.name, *(counts.get(name, "") for name in names)]

        yield shown.table(
            "confusion_matrix",
            "Confusion matrix",
            {"True class": "", **{f"Called {name}": "" for name in names}},
            matrix,
            f"Means over any repeats. {MASKED}",
            folded=True,
        )


class Ordered(Classes):
    key_metrics = ("auc", "accuracy", "weighted_kappa")

    def methods(self, results: Results, analysis: ClassesAnalysis) -> list[str]:
        return [
            *super().methods(results, analysis),
            f"The classes were ordered as {' < '.join(analysis.class_names)}, and agreement was "
            "measured by Cohen's kappa with quadratic weights.",
        ]
