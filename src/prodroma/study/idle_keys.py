"""Keys that a study states but none of its analyses would use. None is accepted in silence."""

from collections.abc import Iterator, Sequence
from functools import reduce

from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.expressions.syntax import names_of
from prodroma.outcomes.catalogue import KINDS
from prodroma.study.follow_up import followed_score
from prodroma.study.plan import PlannedAnalysis
from prodroma.study.procedures import canonical
from prodroma.study.schema import Study
from prodroma.trials.options import FunnelOptions, Trial
from prodroma.validation.metrics.catalogue import METRICS
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.catalogue import SCHEMES

# A key, and why it would do nothing.
Idle = Iterator[tuple[str, str]]
Planned = Sequence[PlannedAnalysis]


def _stated(study: Study, why: str, *keys: str) -> Idle:
    for key in keys:
        *tables, last = key.split(".")
        options = reduce(getattr, tables, study)
        if last in options.model_fields_set and getattr(options, last) not in ((), "", None, {}):
            yield key, why


def _by_outcome(study: Study, cohort: Cohort, plans: Planned) -> Idle:
    outcomes = [plan.outcome for plan in plans]
    used = {key for outcome in outcomes for key in outcome.kind.own_keys}
    for kind in KINDS.values():
        yield from _stated(study, kind.absence, *(key for key in kind.own_keys if key not in used))
    for name, why in outcomes[0].kind.idle_keys.items():
        if all(name in outcome.kind.idle_keys for outcome in outcomes):
            yield from _stated(study, why, name)
    if not any(outcome.death for outcome in outcomes):
        why = "no outcome is over time, as time_to(), survival(), worsens() and change() are"
        yield from _stated(study, why, "death")
    if not any(outcome.kind.can_be_lost(outcome) for outcome in outcomes):
        why = "no outcome is taken at a later visit"
        yield from _stated(study, why, "validation.dropout")
    if not (study.trajectory.score or any(followed_score(cohort, each.text) for each in outcomes)):
        why = "no outcome follows a score, and trajectory.score names none"
        keys = (f"trajectory.{key}" for key in ("covariates", "tests", "dementia"))
        yield from _stated(study, why, *keys)
    for name, options in study.outcomes.items():
        if options.visits and not study.trial:
            yield f"outcomes.{name}.visits", "there is no [trial]"


def _by_scheme(study: Study, plans: Planned) -> Idle:
    scheme = SCHEMES[study.validation.scheme]
    unused = {key for each in SCHEMES.values() for key in each.keys} - set(scheme.keys)
    why = f'scheme = "{scheme.name}" has no use for it'
    yield from _stated(study, why, *(f"validation.{key}" for key in sorted(unused)))
    is_random = any(job.splits.partners is not None for plan in plans for job in plan.jobs)
    if scheme.holds_out_one and not is_random and study.validation.repeats != 1:
        why = "leave-one-out gives the same each time for a number"
        yield from _stated(study, why, "validation.repeats")


def _by_procedure(study: Study, procedures: list[Procedure]) -> Idle:
    if all(procedure.select != "lasso" for procedure in procedures):
        yield from _stated(study, 'select is not "lasso"', "model.lasso_rule")
    learners = {learner.name for procedure in procedures for learner in procedure.learners}
    for name in study.model.tuning:
        if canonical(name, {}) not in learners:
            yield f"model.tuning.{name}", f"{name} is not among the learners"
    if study.model.average and all(len(each.learners) == 1 for each in procedures):
        yield "model.average", "each analysis has one learner"


def _by_name(study: Study, cohort: Cohort) -> Iterator[tuple[str, str]]:
    """Names that only shape the report or the list of predictors."""
    named = [("insist_on", text) for text in study.insist_on]
    for name, outcome in study.outcomes.items():
        named += [(f"outcomes.{name}.without", text) for text in outcome.without]
    drawn = study.report.histogram
    if drawn and cohort.has_all(drawn.of) and cohort.evaluate(drawn.of).kind != "number":
        yield "report.histogram", f"{drawn.of} is not a number"
    for key, text in named + study.report.expressions:
        if not cohort.has_all(text):
            yield key, f"the cohort has no {text}"


def _in_funnel(study: Study, funnel: FunnelOptions) -> Idle:
    table = "trial.funnel"
    if not (funnel.risk or funnel.blood or funnel.confirm):
        why = "the funnel has no risk, blood or confirm stage"
        keys = (f"{table}.{key}" for key in ("where", "prevalence", "least_purity"))
        yield from _stated(study, why, *keys)
    for name, stage in (("risk", funnel.risk), ("blood", funnel.blood)):
        if stage and stage.auc and stage.sensitivity:
            yield f"{table}.{name}.auc", "its sensitivity and specificity are given"
        if stage and not funnel.where:
            key = f"{table}.{name}.{'predictors' if name == 'risk' else 'marker'}"
            yield from _stated(study, f"{table}.where names nobody", key)
    if funnel.blood and funnel.blood.cutoffs == 2 and not funnel.confirm:
        yield f"{table}.blood.cutoffs", "there is no confirm stage for those in between"


def _in_trial(study: Study, trial: Trial) -> Idle:
    if not trial.simulation.trials:
        why = "no trials are simulated"
        yield from _stated(study, why, "trial.simulation.source", "trial.simulation.analysis")
    if trial.funnel:
        yield from _in_funnel(study, trial.funnel)


def refuse_idle_keys(study: Study, cohort: Cohort, planned: Planned) -> None:
    idle = [
        *_by_outcome(study, cohort, planned),
        *_by_scheme(study, planned),
        *_by_procedure(study, [plan.procedure for plan in planned]),
        *(_by_name(study, cohort) if study.if_absent == "error" else ()),
        *(_in_trial(study, study.trial) if study.trial else ()),
    ]
    if idle:
        said = "; ".join(f"{key} would do nothing, since {why}" for key, why in idle)
        raise StudyError(f"In this study, {said}. Change or remove what is named.")


def _searches(procedure: Procedure) -> bool:
    is_plain = [learner.name for learner in procedure.learners] == ["glm"]
    has_options = procedure.select != "none" or len(procedure.pca) > 1
    return not is_plain or has_options or procedure.search == "grid"


def moot_keys(study: Study, cohort: Cohort, planned: Planned) -> list[str]:
    """Notes on keys that are obeyed as far as they can be, but find nothing to act on."""
    moot = list(_by_name(study, cohort))
    if not any(_searches(plan.procedure) for plan in planned):
        why = "there is one candidate, with nothing to tune"
        moot += _stated(study, why, "model.inner_folds")
        if study.model.tune_for and not METRICS[study.model.tune_for].cutoff:
            moot += _stated(study, why, "model.tune_for")
    if study.model.apart and len(study.model.learners) == 1:
        moot.append(("model.apart", "there is one learner"))
    if not cohort.amyloid_sources:
        moot += _stated(study, "nothing uses amyloid status", "amyloid")
    named = {*study.outcomes, *study.populations, *study.predictor_sets, *study.training}
    moot += [(f"titles.{name}", "nothing has that name") for name in study.titles.keys() - named]
    used = {name.strip("`") for name in names_of(study.expressions)}
    for name in study.derived.keys() - used:
        if not cohort.store.has(name):
            moot.append((f"derived.{name}", "nothing names it"))
    return sorted(f"The key {key} has no effect here, since {why}." for key, why in moot)
