"""A time to an event."""

from collections.abc import Iterator
from functools import partial

from prodroma.report.blocks import Block, Figure
from prodroma.report.blocks.marks import Band, Canvas, bands, percent
from prodroma.report.numbers import number, p_words
from prodroma.report.sections.base import CI, OutcomeSection, Shown, metric, metric_columns, unseen
from prodroma.report.sections.calibration import calibration_figure
from prodroma.report.sections.follow_up import competing_event
from prodroma.study.results import Results, SurvivalAnalysis
from prodroma.validation.metrics.catalogue import METRICS

CONCORDANCE = METRICS["concordance"]
_AT_A_HORIZON = ("auc", "brier", "calibration_slope")


def _risk_groups(analysis: SurvivalAnalysis, canvas: Canvas) -> None:
    axes = canvas.subplots()
    steps = not analysis.interval_censored
    bands(axes, [Band.of(g.years, g.values, g.label, steps) for g in analysis.risk_groups])
    axes.set(xlabel="Years from baseline", ylabel="Cumulative incidence", ylim=(0, None))
    percent(axes, "y")
    axes.legend(loc="upper left")


def _figures(shown: Shown[SurvivalAnalysis], analysis: SurvivalAnalysis) -> Iterator[Figure]:
    for horizon in analysis.horizons[-1:]:
        yield from calibration_figure(shown, analysis, True, f" At {horizon.years:g} years.")
    if analysis.risk_groups:
        method = "Kaplan-Meier"
        if analysis.interval_censored:
            method = "with interval-censored onset"
        elif analysis.competing_events:
            method = "Aalen-Johansen, with death competing"
        caption = f"Cumulative incidence by thirds of held-out risk ({method})."
        yield Figure("risk_groups", caption, partial(_risk_groups, analysis))


class Survival(OutcomeSection[SurvivalAnalysis]):
    key_metrics = ("concordance",)
    output = "A probability by each horizon"

    def finding(self, results: Results, analysis: SurvivalAnalysis) -> list[str]:
        share = number(analysis.performance["concordance"].estimate, ".0%")
        sentences = [
            f"Of two people{unseen(results)}, it picked the one with the earlier event {share} of "
            f"the time: {CONCORDANCE.phrase} {metric(analysis, 'concordance', CI)}, where "
            f"{CONCORDANCE.chance:.2f} is chance."
        ]
        for horizon in analysis.horizons[-1:]:
            observed = number(horizon.observed.estimate, ".0%")
            sentences.append(
                f"By {horizon.years:g} years it predicted the event in {horizon.predicted:.0%}, "
                f"and {'an estimated ' if analysis.interval_censored else ''}{observed} had it."
            )
        if analysis.competing_events:
            # A model from elsewhere may not.
            risks = "risks" if results.kind == "study" else "observed risks"
            sentences.append(f"The {risks} allow for {competing_event(analysis)}, which competes.")
        return sentences

    def methods(self, results: Results, analysis: SurvivalAnalysis) -> list[str]:
        sentences = [
            "Discrimination was measured by Harrell's concordance index with its 95% confidence "
            "interval, over pairs of participants scored by the same fitted model.",
            "The time-dependent AUC, Brier score and calibration slope at each horizon used "
            "inverse probability of censoring weighting.",
        ]
        model = "cause-specific Cox models"
        if analysis.interval_censored:
            model = "an illness-death model, which allows for onsets that no visit observed"
            sentences.append(
                "Onset was interval-censored between the last visit without the condition and the "
                "first with it, in a proportional hazards model with a smooth baseline hazard; for "
                "the concordance index, each onset was placed at the midpoint of its interval."
            )
        if analysis.competing_events:
            sentences.append(
                f"With {competing_event(analysis)} as a competing risk, cumulative incidence was "
                f"estimated from {model}."
            )
        for joint in analysis.proportional_hazards[-1:]:
            sentences.append(
                "The proportional hazards assumption was checked by the Grambsch-Therneau test "
                f"({p_words(joint.p)})."
            )
        return sentences

    def model(self, shown: Shown[SurvivalAnalysis]) -> Iterator[Block]:
        yield shown.table(
            "baseline_hazard",
            "Baseline hazard",
            {"Years": "g", "Cumulative hazard": "g"},
            lambda a: [[each.years, each.cumulative] for each in a.baseline_hazard],
            "Where every term is zero. With the saved model's coefficients, a person's risk is "
            "1 − exp(−cumulative hazard × exp(sum of terms)).",
        )

    def performance(self, shown: Shown[SurvivalAnalysis]) -> Iterator[Block]:
        yield from shown.figures(partial(_figures, shown), of_each=True)
        yield shown.table(
            "horizons",
            "Risk at each horizon",
            {"Years": "g", "Predicted": ".1%", "Observed": ".1%", **metric_columns(_AT_A_HORIZON)},
            lambda a: [
                [h.years, h.predicted, h.observed, *map(h.performance.get, _AT_A_HORIZON)]
                for h in a.horizons
            ],
            "AUC, Brier score and slope use inverse probability of censoring weighting.",
        )
        yield shown.table(
            "proportional_hazards",
            "Tests of proportional hazards",
            {"Predictor": "", "Chi-squared": ".2f", "df": ",d", "p": "p"},
            lambda a: [[t.predictor, t.chi_squared, t.df, t.p] for t in a.proportional_hazards],
            "Grambsch and Therneau's test. A small p says that a hazard ratio changes with time.",
        )
