"""From a trained procedure to the model that is saved."""

import numpy as np

from prodroma.cohort.cohort import Cohort
from prodroma.models.model import Curve, Fitted, Model, Scale
from prodroma.models.trajectory import Trajectory
from prodroma.stats.calibration import ObservedRate, log_odds
from prodroma.stats.conformal import fit_conformal
from prodroma.stats.logistic import fit_logistic
from prodroma.study.explanation import learner_name
from prodroma.study.follow_up import followed_score
from prodroma.study.job import Job
from prodroma.study.plan import Plan
from prodroma.study.population import Target
from prodroma.study.results import Analysis, Results
from prodroma.study.schema import Study
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.training import Trained


def observed_rate(held: OutOfFold) -> ObservedRate:
    fits = [fit_logistic(log_odds(p)[None], held.y, held.weight) for p in held.predictions]
    coefficients = np.mean([fit.coefficients for fit in fits], axis=0)
    return ObservedRate(
        coefficients, held.inflation * np.mean([fit.covariance for fit in fits], axis=0)
    )


def fitted_part(plan: Plan, job: Job, trained: Trained, held: OutOfFold) -> Fitted:
    """It asks new people only for the predictors that it uses."""
    used = np.unique(job.data.predictor_of[trained.pipeline.columns])
    part = Fitted(
        stratum=job.stratum,
        learner=learner_name(trained.choice),
        n=int(job.data.known.sum()),
        inputs=tuple(job.inputs[index] for index in used),
        pipeline=trained.pipeline.restricted(np.flatnonzero(np.isin(job.data.predictor_of, used))),
        cutoffs=dict(zip(plan.rules, trained.choice.cutoffs.tolist(), strict=True)),
    )
    if plan.target.task == "number":
        return part.model_copy(
            update={"conformal": fit_conformal(held.y, held.predictions, held.weight)}
        )
    if plan.target.task == "binary" and not (part.linear and part.linear.covariance is not None):
        return part.model_copy(update={"observed_rate": observed_rate(held)})
    return part


def _scale(cohort: Cohort, target: Target) -> Scale | None:
    score = followed_score(cohort, target.text) if target.task == "number" else None
    baseline = score.text if score and score.is_change else None
    bounds = cohort.evaluate(baseline).bounds if baseline else target.values.bounds
    return (
        Scale(low=bounds[0], high=bounds[1], baseline=baseline)
        if bounds and target.task == "number"
        else None
    )


def curve_of(analysis: Analysis) -> Curve | None:
    if not (curves := analysis.curves):
        return None
    return Curve(
        cutoffs=tuple(curves.cutoffs),
        sensitivity=tuple(curves.sensitivity),
        specificity=tuple(round(1 - rate, 5) for rate in curves.false_positive_rate),
    )


def saved_model(
    study: Study,
    cohort: Cohort,
    results: Results,
    plan: Plan,
    analysis: Analysis,
    parts: list[Fitted],
    trajectory: Trajectory | None,
) -> Model:
    inputs = [each for part in parts for each in part.inputs]
    texts = [each.expression for each in (*inputs, *(trajectory.inputs if trajectory else ()))]
    texts += filter(
        None, [plan.target.text, plan.target.death, trajectory.score if trajectory else None]
    )
    conditions = [cohort.quoted(text) for text in plan.conditions]
    bindings, derived = cohort.bindings_of([*texts, *study.strata, *conditions])
    return Model(
        name=analysis.name,
        task=plan.target.task,
        outcome=plan.target.text,
        where=" and ".join(f"({text})" if len(conditions) > 1 else text for text in conditions)
        or None,
        simulated=cohort.simulated,
        columns=study.columns,
        derived=derived,
        bindings=bindings,
        norms=cohort.store.norms,
        amyloid=tuple(cohort.amyloid_sources),
        amyloid_window=study.amyloid.window,
        death=study.death,
        scale=_scale(cohort, plan.target),
        trajectory=trajectory,
        parts=tuple(parts),
        performance=analysis.performance,
        curve=curve_of(analysis),
        fitted_on=tuple(each.sha256 for each in results.inputs),
    )
