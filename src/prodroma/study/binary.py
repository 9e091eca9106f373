"""What is reported of yes/no predictions beyond their scores: cut-offs, curves and costs."""

from dataclasses import asdict

import numpy as np

from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.stats.cutoffs import CutoffRule
from prodroma.stats.decision import called_shares, net_benefit, recruitment
from prodroma.stats.estimate import Estimate
from prodroma.study.results import Analysis, CostCurve, Curves, CutoffRow, PredictiveValues
from prodroma.study.schema import Costs
from prodroma.validation import scoring
from prodroma.validation.out_of_fold import OutOfFold

GRID = np.arange(100) / 100
# A cost that rests on fewer positives above the cut-off is too unsure to show.
LEAST_PASSING = 10
# The curve is flat and noisy near its least, where a higher cut-off only adds prescreening.
NEARLY_CHEAPEST = 0.05
_AT_A_CUTOFF = ("sensitivity", "specificity", "ppv", "npv", "called_positive")


def rule_words(rule: CutoffRule) -> str:
    return {
        "fixed": "fixed",
        "youden": "Youden's index",
        "harmonic_mean": "harmonic mean of sensitivity and specificity",
        "prevalence": "the share of positives",
    }.get(rule.aim, f"{rule.value:.0%} {rule.aim}")


def _curves(held: OutOfFold) -> Curves:
    sensitivity, false_rate = called_shares(held.positive, held.predictions, held.weight, GRID)
    prevalence = float(np.average(held.y, weights=held.weight))
    return Curves(
        cutoffs=GRID.tolist(),
        sensitivity=sensitivity.round(5).tolist(),
        false_positive_rate=false_rate.round(5).tolist(),
        net_benefit=net_benefit(GRID, sensitivity, false_rate, prevalence).round(5).tolist(),
        net_benefit_of_all=net_benefit(GRID, 1.0, 1.0, prevalence).round(5).tolist(),
    )


def cost_curve(held: OutOfFold, costs: Costs) -> CostCurve:
    sensitivity, false_rate = called_shares(held.positive, held.predictions, held.weight, GRID)
    prevalence = float(np.average(held.y, weights=held.weight))
    points = [
        recruitment(
            cutoff,
            found,
            false,
            prevalence,
            enrol=costs.enrol,
            scan_cost=costs.scan,
            prescreen_cost=costs.prescreen,
        )
        for cutoff, found, false in zip(
            GRID.tolist(), sensitivity.tolist(), false_rate.tolist(), strict=True
        )
        if cutoff == 0 or found * held.positive.sum() >= LEAST_PASSING
    ]
    least = min(point.cost for point in points)
    economical = next(point for point in points if point.cost <= (1 + NEARLY_CHEAPEST) * least)
    return CostCurve(**costs.model_dump(), points=points, economical=economical)


def add_calls(
    analysis: Analysis,
    held: OutOfFold,
    rules: dict[str, str],
    saved: dict[str, float],
    prevalences: tuple[float, ...],
) -> None:
    """`rules` puts each cut-off into words, in the order of `held.cutoffs`."""
    analysis.curves = _curves(held)
    if not rules:
        return
    main = scoring.confusion(held)
    analysis.confusion = {
        name: round(n, 1) if n >= SMALL_COUNT else None for name, n in asdict(main).items()
    }
    for index, (name, words) in enumerate(rules.items()):
        figures = scoring.confusion(held, index).estimates(held.inflation * held.design_effect)
        performance = {metric: figures[metric] for metric in _AT_A_CUTOFF}
        analysis.cutoffs.append(
            CutoffRow(name=name, rule=words, cutoff=saved.get(name), performance=performance)
        )
    for prevalence in prevalences:
        figures = main.estimates(held.inflation * held.design_effect, prevalence)
        values = PredictiveValues(
            prevalence=prevalence,
            ppv=figures["ppv_at_prevalence"],
            npv=figures["npv_at_prevalence"],
        )
        analysis.predictive_values.append(values)
    if {"rule_out", "rule_in"} <= rules.keys():
        names = list(rules)
        between = held.called(names.index("rule_out")) & ~held.called(names.index("rule_in"))
        analysis.share_between = Estimate.normal(*scoring.mean_of(between * 1.0, held), 0, 1)
