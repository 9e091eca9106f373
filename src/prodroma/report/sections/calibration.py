"""The calibration plot, which each kind of outcome draws on its own scale."""

from collections.abc import Iterator, Sequence

import numpy as np

from prodroma.outcomes.results import CalibrationBin
from prodroma.report.blocks import Figure
from prodroma.report.blocks.marks import COLOURS, GREY, Axes, Canvas, legend, percent, short
from prodroma.report.sections.base import A, Shown, own_titles

CALIBRATION_CAPTION = (
    "Calibration plot, in groups of similar predictions, with 95% confidence intervals. "
    "The dotted line is perfect calibration."
)


def draw_calibration(
    axes: Axes, groups: Sequence[CalibrationBin], of_risks: bool, index: int = 0, label: str = ""
) -> None:
    """`index` is its place among the models that share the axes."""
    predicted, observed, low, high = np.array(
        [
            (group.predicted, group.observed.estimate, group.observed.low, group.observed.high)
            for group in groups
        ],
        dtype=float,
    ).T
    axes.vlines(predicted, low, high, color=COLOURS[index], linewidth=1, alpha=0.45 if label else 1)
    axes.plot(predicted, observed, "o-", color=COLOURS[index], markersize=4, label=short(label, 30))
    axes.axline((predicted[0], predicted[0]), slope=1, color=GREY, linestyle=":")
    axes.set(xlabel="Predicted", ylabel="Observed")
    if of_risks:
        axes.set(xlim=(0, 1), ylim=(0, 1))
        percent(axes)


def calibration_figure(
    shown: Shown[A], analysis: A, of_risks: bool, remark: str = ""
) -> Iterator[Figure]:
    def draw(analyses: Sequence[A], canvas: Canvas) -> None:
        axes = canvas.subplots()
        for index, (each, label) in enumerate(zip(analyses, own_titles(analyses), strict=True)):
            draw_calibration(axes, each.calibration, of_risks, index, label)
        if len(analyses) > 1:
            legend(canvas, axes, "upper left")

    if analyses := [each for each in shown.overlaid(analysis) if each.calibration]:
        yield shown.overlay("calibration", CALIBRATION_CAPTION + remark, draw, analyses)
