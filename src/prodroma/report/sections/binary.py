"""A yes/no outcome: discrimination, calibration, and what each predictor adds."""

from collections.abc import Iterator
from functools import partial

from prodroma.phrases import listing
from prodroma.report.blocks import Block, Figure
from prodroma.report.blocks.marks import (
    COLOURS,
    GREY,
    Canvas,
    interval_rows,
    legend,
    percent,
    rows_size,
    short,
)
from prodroma.report.numbers import interval, number
from prodroma.report.sections import cutoffs, prescreening
from prodroma.report.sections.base import (
    CI,
    OutcomeSection,
    Shown,
    metric,
    metric_columns,
    own_titles,
    unseen,
)
from prodroma.report.sections.calibration import calibration_figure
from prodroma.study.results import BinaryAnalysis, Results
from prodroma.validation.metrics.base import Performance
from prodroma.validation.metrics.catalogue import METRICS

AUC = METRICS["auc"]
MARKED_CUTOFFS = (30, 50, 70)
_CALLS = ("accuracy", "majority_accuracy", "mcc", "sensitivity", "specificity", "ppv", "npv")


def _roc(analyses: list[BinaryAnalysis], canvas: Canvas) -> None:
    axes = canvas.subplots()
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    is_alone = len(analyses) == 1
    for analysis, own in zip(analyses, own_titles(analyses), strict=True):
        if not (curves := analysis.curves):
            continue
        label = f"{AUC.label} {metric(analysis, 'auc')}" if is_alone else short(own, 30)
        axes.plot([*curves.false_positive_rate, 0], [*curves.sensitivity, 0], label=label)
        for index in MARKED_CUTOFFS if is_alone else ():
            point = (curves.false_positive_rate[index], curves.sensitivity[index])
            axes.plot(*point, "o", color=COLOURS[0], markersize=4)
            cutoff = f"{curves.cutoffs[index]:.0%}"
            axes.annotate(cutoff, point, (5, -10), textcoords="offset points", fontsize=8)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
    percent(axes)
    legend(canvas, axes, "lower right")


def _performance_figures(
    shown: Shown[BinaryAnalysis], analysis: BinaryAnalysis
) -> Iterator[Figure]:
    # Recalibrating changes no ranking, and so no ROC curve.
    alike = shown.overlaid(analysis)
    if alike and analysis.curves and not analysis.is_recalibrated:
        caption = "ROC curves of held-out predictions."
        if len(alike) == 1:
            caption = "ROC curve of held-out predictions. Dots mark cut-offs of the probability."
        yield shown.overlay("roc", caption, _roc, alike)
    yield from calibration_figure(shown, analysis, of_risks=True)


def _step_figures(analysis: BinaryAnalysis) -> Iterator[Figure]:
    def draw(canvas: Canvas) -> None:
        left, right = canvas.subplots(1, 2, sharex=True)
        added = [(f"+ {short(step.predictor, 30)}", step.auc) for step in analysis.steps]
        alone = [(short(step.predictor, 30), step.auc) for step in analysis.alone]
        interval_rows(left, added, f"{AUC.label}, added in turn", AUC.chance)
        interval_rows(right, alone, f"{AUC.label}, alone", AUC.chance)

    if len(analysis.alone) > 1:
        caption = "What each predictor adds, and what it achieves alone."
        yield Figure("predictors", caption, draw, rows_size(len(analysis.alone)))


def _miscalibration(performance: Performance) -> list[str]:
    slope = performance["calibration_slope"]
    shift = performance["calibration_intercept"]
    if (shift.low or 0) > 0:
        return ["Its probabilities run too low for these people."]
    if (shift.high or 0) < 0:
        return ["Its probabilities run too high for these people."]
    if (slope.high or 1) < 1:
        return ["Its probabilities are too extreme."]
    return ["Its probabilities are too cautious."] if (slope.low or 0) > 1 else []


class Binary(OutcomeSection[BinaryAnalysis]):
    key_metrics = ("auc", "sensitivity", "specificity")
    summary_metrics = ("brier", "calibration_slope")
    output = "A probability"
    events_verb = "were positive"

    def definition(self, analysis: BinaryAnalysis) -> list[str]:
        return [f"Positive class: {analysis.positive_class}"]

    def key_figures(self, analysis: BinaryAnalysis) -> Performance:
        """As the answer's sentence has them: at the saved cut-off."""
        return analysis.performance | (analysis.cutoffs[0].performance if analysis.cutoffs else {})

    def performance_caption(self, analysis: BinaryAnalysis) -> str:
        return cutoffs.CHOSEN_IN_FOLDS if analysis.cutoffs and analysis.cutoffs[0].in_folds else ""

    def finding(self, results: Results, analysis: BinaryAnalysis) -> list[str]:
        sentences = [
            f"Given one positive and one negative person{unseen(results)}, it ranked them rightly "
            f"{number(analysis.performance['auc'].estimate, '.0%')} of the time: {AUC.label} "
            f"{metric(analysis, 'auc', CI)}, where {AUC.chance:.2f} is chance.",
            *cutoffs.finding(analysis),
            *_miscalibration(analysis.performance),
        ]
        if results.kind == "validation":
            sentences.append(
                f"The calibration intercept is {metric(analysis, 'calibration_intercept')} and the "
                f"slope {metric(analysis, 'calibration_slope')}, where 0 and 1 are ideal."
            )
        return sentences

    def implications(self, analysis: BinaryAnalysis) -> list[str]:
        return prescreening.finding(analysis.cost) if analysis.cost else []

    def once_weighted(self, analysis: BinaryAnalysis) -> list[str]:
        assert analysis.dropout
        share = interval(analysis.dropout.mean_outcome, ".0%", CI)
        return [f"With the weights, {share} are positive."]

    def methods(self, results: Results, analysis: BinaryAnalysis) -> list[str]:
        sentences = [
            "Discrimination was measured by the area under the receiver operating characteristic "
            "curve (AUC), over pairs of participants scored by the same fitted model, with a 95% "
            "confidence interval from DeLong's variance on the logit scale.",
            "Calibration was assessed by its intercept, slope and plot, overall accuracy by the "
            "Brier score, and clinical utility by decision curve analysis.",
        ]
        if results.kind == "study" and analysis.cutoffs:
            main = analysis.cutoffs[0]
            how = f"chosen in each training set ({main.rule})"
            if not main.in_folds:
                how = f"fixed at {main.cutoff:g}" if main.cutoff is not None else "fixed"
            sentences.append(f"The classification threshold was {how}.")
        return sentences

    def tripod_items(self, results: Results, analysis: BinaryAnalysis) -> dict[str, str]:
        items = {}
        if "balanced_rf" in analysis.method.get("learners", ()):
            items["13"] = "Only the balanced forest resamples classes."
        elif results.kind == "study":
            items["13"] = "No resampling of classes."
        if saved := [row for row in analysis.cutoffs if row.cutoff is not None]:
            stated = (f"{number(row.cutoff, '.0%')} ({row.rule})" for row in saved)
            items["15"] = f"Cut-offs: {listing(stated)}."
        return items

    def performance(self, shown: Shown[BinaryAnalysis]) -> Iterator[Block]:
        yield from shown.figures(partial(_performance_figures, shown))
        if len(shown.results.analyses) > 1:
            tuned_for = {a.method.get("tune_for") for a in shown.analyses}
            tuned_calls = [key for key, m in METRICS.items() if key in tuned_for and m.of_calls]
            keys = list(dict.fromkeys([*_CALLS, *tuned_calls]))
            yield shown.table(
                "classification",
                "Classification at the main cut-off",
                metric_columns(keys),
                lambda a: [list(map(a.performance.get, keys))],
                cutoffs.CHOSEN_IN_FOLDS if shown.results.kind == "study" else "",
            )

    def decisions(self, shown: Shown[BinaryAnalysis]) -> Iterator[Block]:
        yield from cutoffs.blocks(shown)
        yield from prescreening.blocks(shown)

    def model(self, shown: Shown[BinaryAnalysis]) -> Iterator[Block]:
        yield from shown.figures(_step_figures, of_each=True)
        scores = {"AIC": ".1f", AUC.label: AUC.format}
        apparent = {f"Apparent {AUC.label}": AUC.format}
        yield shown.table(
            "added_variables",
            "Adding the model's predictors one by one",
            {"Added": "", **scores, "p for the gain": "p", **apparent},
            lambda a: [[s.predictor, s.aic, s.auc, s.p, s.apparent_auc] for s in a.steps],
            "Each step is cross-validated, but the predictors and their order were chosen on "
            "everyone. Quote the performance table.",
        )
        yield shown.table(
            "single_variables",
            "Each predictor alone",
            {"Predictor": "", **scores, **apparent},
            lambda a: [[s.predictor, s.aic, s.auc, s.apparent_auc] for s in a.alone],
            "Cross-validated univariable logistic regression.",
        )
