"""An outcome that is a number."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import pandas as pd

from prodroma.models.outcome_words import outcome_words
from prodroma.report.blocks import Block, Figure
from prodroma.report.blocks.marks import COLOURS, GREY, Canvas, percent, short
from prodroma.report.numbers import number
from prodroma.report.sections.base import CI, OutcomeSection, Shown, featured, metric, unseen
from prodroma.report.sections.calibration import calibration_figure
from prodroma.study.results import Analysis, Results
from prodroma.validation.metrics.catalogue import METRICS

R2 = METRICS["r2"]
MOST_DOTS = 5000


def _words(analysis: Analysis) -> str:
    return outcome_words(analysis.outcome_expression or analysis.outcome)


def _against(people: pd.DataFrame, analysis: Analysis, canvas: Canvas) -> None:
    axes = canvas.subplots()
    axes.scatter(people.prediction, people.outcome, s=9, alpha=0.45, linewidths=0)
    middle = people.prediction.mean()
    axes.axline((middle, middle), slope=1, color=GREY, linestyle=":")
    axes.set(xlabel="Predicted, held out", ylabel=short(f"Observed {_words(analysis)}"))


def _decline_and_conversion(
    both: pd.DataFrame, decline: Analysis, conversion: Analysis, canvas: Canvas
) -> None:
    axes = canvas.subplots()
    for outcome, label in enumerate(("Did not", "Did")):
        group = both[both.outcome == outcome]
        style = {"s": 9, "alpha": 0.55, "linewidths": 0, "color": COLOURS[outcome]}
        axes.scatter(group.prediction, group.probability, label=label, **style)  # type: ignore[arg-type]
    axes.set_xlabel(short(f"Predicted {_words(decline)}"))
    axes.set_ylabel(short(f"Risk of {_words(conversion)}"))
    percent(axes, "y")
    axes.legend()


class Continuous(OutcomeSection[Analysis]):
    key_metrics = ("r2", "mae")
    summary_metrics = ("rmse",)
    output = "A number"

    def finding(self, results: Results, analysis: Analysis) -> list[str]:
        whom = f"people{unseen(results)}" if unseen(results) else "them"
        share = max(analysis.performance["r2"].estimate or 0, 0)
        error = number(analysis.performance["mae"].estimate, ".2g")
        return [
            f"In {whom}, it explained {share:.0%} of the differences in {_words(analysis)}: "
            f"{R2.label} {metric(analysis, 'r2', CI)}, where {R2.chance:g} is no better than the "
            "mean.",
            f"A prediction was off by {error} on average.",
        ]

    def methods(self, results: Results, analysis: Analysis) -> list[str]:
        return [
            "Performance was measured by the coefficient of determination (R²), root mean squared "
            "error and mean absolute error, with 95% confidence intervals from the variance "
            "between participants by the delta method."
        ]

    def performance(self, shown: Shown[Analysis]) -> Iterator[Block]:
        return shown.figures(partial(calibration_figure, shown, of_risks=False))

    def private(self, shown: Shown[Analysis], predictions: pd.DataFrame) -> Iterator[Figure]:
        def rows(analysis: Analysis) -> pd.DataFrame:
            return predictions[predictions.analysis == analysis.name].head(MOST_DOTS)

        for index, analysis in enumerate(shown.featured):
            name = f"true_against_predicted_{analysis.name}" if index else "true_against_predicted"
            yield Figure(name, "", partial(_against, rows(analysis), analysis))
        who, first = predictions.columns[0], shown.featured[:1]
        for decline, other in product(first, featured(shown.results)):
            risks = rows(other).reindex(columns=[who, "probability", "outcome"])
            is_risk = risks.probability.notna().any() and risks.outcome.dropna().isin((0, 1)).all()
            if is_risk and other.population == decline.population:
                both = rows(decline)[[who, "prediction"]].merge(risks)
                draw = partial(_decline_and_conversion, both, decline, other)
                yield Figure("decline_against_conversion", "", draw)
                return
