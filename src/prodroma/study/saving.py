"""From a trained procedure to the model that is saved."""

from collections.abc import Iterable

import numpy as np

from prodroma.arrays import Flags
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.models.forecast.forecaster import Forecaster
from prodroma.models.model import Fitted, Model, Scale
from prodroma.models.overlap import with_people
from prodroma.models.profile import Profile, measured_by, profile_of
from prodroma.outcomes.base import Fit, Outcome
from prodroma.outcomes.cutoffs import calls_of, curve_of
from prodroma.outcomes.reference import saved_pipeline
from prodroma.stats.observed import group_rates
from prodroma.study.characteristics import whole_cohort
from prodroma.study.follow_up import followed_score
from prodroma.study.plan import Job, PlannedAnalysis
from prodroma.study.results import Fields
from prodroma.study.schema import Study
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.training import Choice


def fitted_part(
    plan: PlannedAnalysis, job: Job, fit: Fit, choice: Choice, held: OutOfFold
) -> Fitted:
    """It asks new people only for the predictors that it uses."""
    # The cut-off for prescreening depends on a study's prices, and is not the model's to keep.
    cutoffs = dict(zip(plan.asked.rules, choice.cutoffs.tolist(), strict=False))
    return Fitted(
        stratum=job.stratum,
        learner=fit.learner,
        n=int(job.data.known.sum()),
        inputs=tuple(job.inputs[index] for index in fit.predictors),
        pipeline=saved_pipeline(fit),
        cutoffs=cutoffs,
    ).model_copy(update=plan.outcome.kind.stored(fit, held, cutoffs))


def standing_for(model: Model, cohort: Cohort, held: OutOfFold) -> Model:
    """A recalibrated model, with what it has now learned from and how each stratum does there."""
    among, parts = np.isin(np.arange(len(cohort.ids)), held.people), []
    for number, part in enumerate(model.parts):
        own = held[held.strata == number]
        can_tell = part.cutoffs and min(own.positive.sum(), (~own.positive).sum()) >= SMALL_COUNT
        calls = calls_of(own, part.cutoffs["main"]) if can_tell else None
        rates = None
        if part.group_rates:
            rates = group_rates(held.y, held.predictions, held.weight, held.inflation)
        updated = part.model_copy(update={"calls": calls, "group_rates": rates})
        parts.append(with_people(updated, cohort, among))
    return model.model_copy(update={"parts": tuple(parts)})


def _learned_from(plan: PlannedAnalysis, size: int) -> Flags:
    people = [job.people[job.data.known] for job in plan.jobs]
    return np.isin(np.arange(size), np.concatenate(people))


def _profiles(cohort: Cohort, names: Iterable[str], among: Flags) -> dict[str, Profile]:
    found = {}
    for name in names:
        values = cohort.evaluate(name)
        seen, is_flag = values.data[among & values.known], values.kind == "flag"
        if (is_flag or values.kind == "number") and (profile := profile_of(seen, is_flag)):
            found[name] = profile.model_copy(update=measured_by(cohort, name))
    return found


def _scale(cohort: Cohort, outcome: Outcome) -> Scale | None:
    score = followed_score(cohort, outcome.text)
    baseline = score.text if score and score.is_change else None
    bounds = outcome.kind.bounds(cohort.evaluate(baseline) if baseline else outcome.values)
    return Scale(low=bounds[0], high=bounds[1], baseline=baseline) if bounds else None


def performance_of(figures: Fields) -> Fields:
    """What a model keeps of its evaluation."""
    curves = figures.get("curves")
    return {"performance": figures["performance"], "curve": curve_of(curves) if curves else None}


def saved_model(
    study: Study,
    cohort: Cohort,
    plan: PlannedAnalysis,
    name: str,
    figures: Fields,
    parts: list[Fitted],
    forecaster: Forecaster | None,
) -> Model:
    inputs = [each for part in parts for each in part.inputs]
    texts = [each.expression for each in (*inputs, *(forecaster.inputs if forecaster else ()))]
    measures, _ = cohort.bindings_of(texts)
    learned_from = _learned_from(plan, len(cohort.ids))
    development = whole_cohort(cohort, plan.outcome, learned_from, texts)
    texts += filter(
        None, [plan.outcome.text, plan.outcome.death, forecaster and forecaster.condition]
    )
    conditions = [cohort.quoted(text) for text in plan.conditions]
    bindings, derived = cohort.bindings_of([*texts, *study.strata, *conditions])
    return Model(
        name=name,
        task=plan.heading.task,
        outcome=plan.outcome.text,
        classes=plan.heading.class_names,
        where=plan.heading.where,
        simulated=cohort.simulated,
        columns=cohort.settled_columns | study.columns,
        derived=derived,
        bindings=bindings,
        norms=cohort.store.norms,
        amyloid=tuple(cohort.amyloid_sources),
        amyloid_window=study.amyloid.window,
        death=study.death,
        scale=_scale(cohort, plan.outcome),
        forecast=forecaster,
        parts=tuple(with_people(part, cohort, learned_from) for part in parts),
        fitted_on=tuple(digest for _, digest in cohort.inputs.fingerprints()),
        selected=plan.procedure.select != "none",
        profiles=_profiles(cohort, measures, learned_from),
        development=development,
        **performance_of(figures),
    )
