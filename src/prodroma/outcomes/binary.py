"""A yes/no outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.cohort import Cohort
from prodroma.expressions.values import Values
from prodroma.learners.base import Sample
from prodroma.outcomes.attendance import refuse_lost_diagnoses
from prodroma.outcomes.base import Asked, Fit, Outcome, OutcomeKind
from prodroma.outcomes.calibration import calibration, observed_share
from prodroma.outcomes.coefficients import separation_notes
from prodroma.outcomes.cutoffs import (
    Curves,
    CutoffRow,
    PredictiveValues,
    at_cutoffs,
    calls_of,
    curves_of,
)
from prodroma.outcomes.limits import Basis, rate_variance
from prodroma.outcomes.prescreening import CostCurve, cheapest_rule, cost_curve, cutoffs_from_others
from prodroma.outcomes.reference import (
    can_have_reference,
    is_plain_regression,
    logistic_reference,
    with_logarithms,
)
from prodroma.outcomes.results import Figures, SampleSize
from prodroma.outcomes.steps import Step, logistic_steps
from prodroma.outcomes.unequal_follow_up import refuse_unequal_follow_up
from prodroma.stats import sample_size
from prodroma.stats.calibration import log_odds
from prodroma.stats.confusion import binomial_p, mcnemar_p
from prodroma.stats.estimate import Z95, Estimate
from prodroma.stats.logistic import fit_logistic
from prodroma.stats.observed import group_rates
from prodroma.stats.pooling import Regressed
from prodroma.stats.posterior import misfit_variance
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics import calls, numbers, probabilities
from prodroma.validation.metrics.base import Performance, reported_by
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.procedure import Procedure

# With fewer events a column, the coefficients run large and Wald's interval holds too seldom.
EVENTS_FOR_WALD = 3


class BinaryFigures(Figures):
    confusion: dict[str, float | None] = {}
    cutoffs: list[CutoffRow] = []
    share_between: Estimate | None = None
    predictive_values: list[PredictiveValues] = []
    curves: Curves | None = None
    cost: CostCurve | None = None
    steps: list[Step] = []
    alone: list[Step] = []

    def held_out_columns(self, held: OutOfFold) -> dict[str, Any]:
        names = [*(row.name for row in self.cutoffs), "prescreening"]
        return {f"cutoff_{name}": row for name, row in zip(names, held.cutoffs, strict=False)}


def _is_own_reference(fit: Fit) -> bool:
    """Plain regression, with enough events and no clear bend."""
    if not (fit.pipeline.linear and is_plain_regression(fit)):
        return False
    x, y = fit.pipeline.reduced(fit.data.x[:, fit.data.known]), fit.data.y[fit.data.known]
    if min(y.sum(), y.size - y.sum()) < EVENTS_FOR_WALD * len(x):
        return False
    return not misfit_variance(x, fit.pipeline.linear.coefficients, y, np.ones(y.size))


class Binary(OutcomeKind):
    task = "binary"
    words = "a yes/no outcome"
    metrics = reported_by(probabilities, calls)
    criteria = (
        *(numbers.SQUARED_ERROR, probabilities.LOG_LOSS, probabilities.AUC),
        *(metric for metric in reported_by(calls) if metric.loss),
    )
    default_learners = ("glm", "ridge", "lasso", "gam", "boost", "extra_trees")
    regression = "logistic regression"
    score_unit = "log-odds"
    own_keys = (
        *("cost", "model.cutoff", "report.prevalence"),
        *("report.rule_out_sensitivity", "report.rule_in_specificity"),
    )
    absence = "no outcome is yes/no"
    figures = BinaryFigures

    def claims(self, values: Values) -> bool:
        """A change that happens to be 0 or 1 in everyone is still a number."""
        is_change = values.later and values.worse
        return values.kind == "flag" or bool(
            values.is_yes_no and values.known.any() and not is_change
        )

    def positive_class(self, cohort: Cohort, text: str, values: Values) -> str:
        meaning = cohort.meaning(text)
        if meaning is None:
            return text
        if meaning[0] == "derived":
            return f"{text} ({cohort.derived[meaning[1]]})"
        if meaning[0] != "amyloid":
            return f"{text} is {'yes' if values.kind == 'flag' else '1'}"
        cuts = [
            f"{s.label} {s.positive} {s.cutoff:.4g}" if s.cutoff is not None else s.label
            for s in cohort.amyloid_sources
        ]
        return f"amyloid-positive ({'; else '.join(cuts)})"

    def require_yes_no(self, refusal: str) -> None:
        return

    refuse_misleading = staticmethod(refuse_unequal_follow_up)
    refuse_unweighable = staticmethod(refuse_lost_diagnoses)

    def cautions(self, text: str, values: Values) -> tuple[str, ...]:
        note = (
            f"{text} tells of follow-up, but not by when. As yes or no, it counts someone who left "
            "early as free of it, so these are not risks by any stated year. If people were "
            "followed for different times, use survival(years, happened)."
        )
        return (note,) if values.future_sources else ()

    def classes(self, outcome: Outcome) -> dict[str, Flags]:
        return {"Negative": outcome.values.data == 0, "Positive": outcome.values.data == 1}

    def call(self, values: Floats, cutoffs: Sequence[Mapping[str, float]], part: Ints) -> Ints:
        main = np.array([next(iter(each.values())) for each in cutoffs])
        return 1 * (values[0, 0] >= main[part])

    def events(self, outcome: Outcome, people: Flags) -> int:
        return int((outcome.values.data[people] == 1).sum())

    def too_thin(self, outcome: Outcome, known: Flags, least: int) -> str | None:
        events = self.events(outcome, known)
        fewest = min(events, int(known.sum()) - events)
        if not fewest:
            whom = "everyone" if events else "nobody"
            return f"The outcome {outcome.text} has one class only: it holds for {whom}."
        if fewest < least:
            which = "events" if fewest == events else "people without the outcome"
            return f"Too few {which} for {outcome.text}: fewer than the {least} needed."
        return None

    def most_folds(self, data: Dataset) -> int:
        return int(min((data.y[data.scored] == value).sum() for value in (0, 1)))

    def adapt(
        self, procedure: Procedure, outcome: Outcome, known: Flags, asked: Asked
    ) -> Procedure:
        """Where prescreening is priced, its cut-off comes last."""
        for_prescreening = [cheapest_rule(asked.costs)] if asked.costs else []
        return replace(procedure, cutoffs=(*asked.rules.values(), *for_prescreening))

    def evaluate(
        self, held: OutOfFold, outcome: Outcome, asked: Asked, saved: Sequence[Mapping[str, float]]
    ) -> Figures:
        cost = None
        if costs := asked.costs:
            is_frozen = asked.is_frozen
            chosen = cutoffs_from_others(held, costs, asked.seed) if is_frozen else held.cutoffs[-1]
            cost = cost_curve(held, costs, chosen)
        return BinaryFigures(
            calibration=calibration(held, observed_share),
            curves=curves_of(held),
            cost=cost,
            **at_cutoffs(held, asked, saved),
        )

    def describe(self, fit: Fit, performance: Performance, asked: Asked) -> Figures:
        auc = performance[self.headline.key].estimate or 0
        size, share = len(fit.design.x), fit.data.y[fit.data.known].mean()
        needed = None
        if auc > 0.55:
            r2 = sample_size.cox_snell_from_auc(min(auc, 0.97), share)
            needed = SampleSize.of(size, sample_size.size_for_binary(size, share, r2))
        notes = separation_notes(fit, fit.data.y == 1, auc, "Firth's correction")
        steps, alone = logistic_steps(fit, asked.seed, asked.as_published)
        return BinaryFigures(
            sample_size=needed,
            separated=bool(notes),
            notes=notes,
            steps=steps,
            alone=alone,
            aic=steps[-1].aic if steps else None,
        )

    def regress(self, sample: Sample) -> Regressed:
        fit = fit_logistic(sample.x, sample.y, sample.weight)
        return Regressed(fit.coefficients, fit.covariance, fit.log_likelihood)

    def compare(self, first: OutOfFold, second: OutOfFold) -> dict[str, Any]:
        if not (len(first.cutoffs) and len(second.cutoffs)):
            return super().compare(first, second)
        right, other = (each.called() == each.positive for each in (first, second))
        only_first, only_second = (right & ~other).sum(axis=1), (other & ~right).sum(axis=1)
        return super().compare(first, second) | {
            "accuracy_difference": right.mean() - other.mean(),
            "mcnemar_p": mcnemar_p(only_first.mean(), only_second.mean()),
            "binomial_p": binomial_p(right.sum(axis=1).mean(), first.y.size, other.mean()),
        }

    def stored(self, fit: Fit, held: OutOfFold, cutoffs: Mapping[str, float]) -> dict[str, Any]:
        fields = {"calls": calls_of(held, cutoffs["main"])}
        fit, as_fitted = with_logarithms(fit), fit
        if fit is as_fitted and _is_own_reference(fit):
            return fields
        if can_have_reference(fit) and (reference := logistic_reference(fit)):
            return fields | {"reference": reference}
        rates = group_rates(held.y, held.predictions, held.weight, held.inflation)
        return fields | {"group_rates": rates}

    def limits(self, basis: Basis, x: Floats, unknown: Floats) -> Floats:
        reference = basis.reference
        linear = reference.pipeline.members[0].predictor
        terms = np.vstack([np.ones(x.shape[1]), reference.pipeline.reduced(x)])
        centre = linear.coefficients @ terms  # type: ignore[union-attr]
        variance = ((linear.covariance @ terms) * terms).sum(axis=0)  # type: ignore[union-attr]
        variance = basis.widening**2 * np.maximum(variance, 0) + reference.unexplained
        squares = Z95**2 * variance + unknown**2
        if line := basis.recalibration:
            centre, squares = line.intercept + line.slope * centre, line.slope**2 * squares
            if rate := basis.observed_rate:
                squares = squares + Z95**2 * rate_variance(rate.covariance, centre)
        return expit(centre + np.array([[-1], [1]]) * np.sqrt(squares))[None]

    def on_score_scale(self, score: Floats, surest: float) -> Floats:
        return log_odds(score, surest)
