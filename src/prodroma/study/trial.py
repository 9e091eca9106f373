"""What a study hands to trial design: who could be enrolled, and who would be approached."""

import re

import numpy as np

from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.learners.regression import Regression
from prodroma.models.inputs import encode, input_for, predictor_of
from prodroma.study import population as who
from prodroma.study.outcome import outcome_of
from prodroma.study.plan import PlannedAnalysis
from prodroma.study.predictors import choose_predictors
from prodroma.study.schema import Study
from prodroma.trials.candidates import Pilot
from prodroma.trials.designer import Designer
from prodroma.trials.options import FunnelOptions
from prodroma.trials.screening import Approached
from prodroma.validation.cross_validation import cross_validate
from prodroma.validation.dataset import Dataset
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.kfold import repeated_folds


def on_placebo(study: Study, cohort: Cohort) -> Study:
    """A trial's own data shows untreated decline only in its placebo arm."""
    if not (study.trial and cohort.store.has("arm")):
        return study
    arms = cohort.evaluate("arm")
    conditions = [text for each in study.named_populations.values() for text in each]
    placebo = [level for level in arms.levels if re.search("(?i)placebo|^pbo$|^control$", level)]
    if not placebo or any(cohort.condition(text).sources & arms.sources for text in conditions):
        return study
    cohort.notes.append(
        "This is a trial's data, so only its placebo arm is used. Name arm in where to choose "
        "otherwise."
    )
    only = f"arm in {placebo!r}"
    return study.model_copy(
        update={"where": f"({cohort.quoted(study.where)}) and {only}" if study.where else only}
    )


def _approached(funnel: FunnelOptions | None, cohort: Cohort, seed: int) -> Approached | None:
    if not (funnel and funnel.where):
        return None
    amyloid = outcome_of(cohort, "amyloid")
    members = who.eligible(cohort, (funnel.where,), amyloid).known(amyloid).members
    if reason := who.too_thin(amyloid, members):
        raise StudyError(
            f"[trial.funnel] where must hold people with and without amyloid. {reason}"
        )
    people = np.flatnonzero(members)
    positive = amyloid.values.data[people] == 1
    if not (funnel.risk and funnel.risk.predictors):
        return Approached(people, positive, None)
    chosen = choose_predictors(cohort, funnel.risk.predictors, (), "error", amyloid, members)
    inputs = tuple(input_for(cohort, text, members) for text in chosen.texts)
    x = encode(inputs, cohort, people)
    terms = chosen.terms.numbered([each.label for each in inputs])
    data = Dataset(x, positive * 1.0, "binary", predictor_of(inputs), members[people], terms=terms)
    splits = repeated_folds(data, 10, 10, seed)
    held = cross_validate(Procedure((Regression(),)), data, splits, seed)
    return Approached(people, positive, held.predictions)


def designer_for(study: Study, cohort: Cohort, plan: PlannedAnalysis) -> Designer:
    assert study.trial
    if study.trial.selected == "positive":
        plan.outcome.kind.require_yes_no(
            '[trial] selected = "positive" needs a yes/no outcome. Give a share, such as 0.3.'
        )
    visits = study.named_outcomes[plan.heading.outcome].visits or study.trial.visits
    pilot = Pilot(
        members=plan.population.members,
        conditions=plan.conditions,
        predictors=tuple(plan.texts),
        outcome_text=plan.outcome.text,
        outcome=plan.outcome.kind.plain_values(plan.outcome),
        approached=_approached(study.trial.funnel, cohort, study.seed),
    )
    return Designer(study.trial.model_copy(update={"visits": visits}), cohort, pilot, study.seed)
