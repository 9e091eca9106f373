"""Running a study: plan its analyses, fit every fold, then score and explain."""

import hashlib
import io
import pickle
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import Any

from prodroma.cohort.cohort import Cohort
from prodroma.cohort.describe import Description
from prodroma.learners.base import Learner
from prodroma.phrases import listing
from prodroma.study import published, stability, trial
from prodroma.study.analyses import Assembler
from prodroma.study.characteristics import characteristics, histogram
from prodroma.study.comparisons import compare_all
from prodroma.study.courses import mean_course
from prodroma.study.evaluation import subgroup_texts
from prodroma.study.idle_keys import moot_keys, refuse_idle_keys
from prodroma.study.outputs import Outputs, Title, versions
from prodroma.study.plan import Job, PlannedAnalysis, Planner
from prodroma.study.results import Fields
from prodroma.study.schema import Study
from prodroma.study.trajectories import Trajectories
from prodroma.study.weighting import lost
from prodroma.validation.cross_validation import fold_arguments
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.training import train, validate_fold
from prodroma.workers.pool import Task, Workers


def _digest(arguments: tuple[Any, ...]) -> str:
    pickler = pickle.Pickler(pickled := io.BytesIO(), 4)
    # Equal values then give equal bytes, whether or not they are one object.
    pickler.fast = True
    pickler.dump(arguments)
    return hashlib.sha1(pickled.getbuffer()).hexdigest()


def _tasks(study: Study, plan: PlannedAnalysis, job: Job) -> list[Task]:
    """The fit on everyone, then each fold, then whatever a paper's shortcut needs."""
    procedure, data = plan.procedure, job.data
    folds = fold_arguments(procedure, data, job.splits, study.seed, stability.sets_to_swap(job))
    # Repeats can be added to a killed run: a fold's key holds its own people, not the whole split.
    shared = _digest((procedure, replace(data), versions()))
    calls: list[tuple[Any, tuple[Any, ...]]] = [(train, (procedure, data, study.seed))]
    calls += [(validate_fold, arguments) for arguments in folds]
    calls += published.calls(procedure, data, folds, study.seed) if study.as_published else []
    return [
        Task(f"{shared}-{call.__name__}-{_digest(arguments[2:])}", call, arguments)
        for call, arguments in calls
    ]


def plan_study(
    study: Study, cohort: Cohort, custom: Mapping[str, Learner]
) -> list[PlannedAnalysis]:
    """Whatever is wrong with a study shows here, before the long wait."""
    plans = Planner(study, cohort, custom).plans()
    refuse_idle_keys(study, cohort, plans)
    return plans


def _descriptions(
    study: Study, cohort: Cohort, plans: list[PlannedAnalysis], masks: bool
) -> list[Description]:
    """For each outcome and population."""
    groups: dict[tuple[str, str], list[PlannedAnalysis]] = {}
    for plan in plans:
        groups.setdefault((plan.heading.outcome, plan.heading.population), []).append(plan)
    varies = (len(study.named_outcomes) > 1, len(study.named_populations) > 1)
    found: list[Description] = []
    for keys, group in groups.items():
        about = ", ".join(map(study.title_of, compress(keys, varies)))
        texts = list(dict.fromkeys(text for plan in group for text in plan.texts))
        outcome, population = group[0].outcome, group[0].population
        is_weighted = group[0].jobs[0].scoring_weights is not None
        unseen = population.members & lost(outcome) if is_weighted else None
        scored = population.known(outcome).members
        found += characteristics(cohort, study.report, about, outcome, scored, texts, unseen, masks)
    return found


def run_study(
    study: Study, cohort: Cohort, workers: Workers, custom: Mapping[str, Learner]
) -> Outputs:
    """`custom` holds learners that are not in the catalogue, by the names that the study uses."""
    study = trial.on_placebo(study, cohort)
    with workers.phase("Checking the predictors", is_logged=False):
        plans = plan_study(study, cohort, custom)
    active = [plan for plan in plans if plan.jobs]
    trajectories = Trajectories(study, cohort)
    assembler = Assembler(study, cohort, subgroup_texts(cohort, study.subgroups), trajectories)
    described = cache(partial(_descriptions, study, cohort, active))
    # Now, so that a mistake in a table's keys shows before the long wait.
    described(masks=True)
    scores = dict.fromkeys(filter(None, map(trajectories.score_of, active)))
    courses = [mean_course(cohort, score) for score in scores]
    drawn = histogram(cohort, study.report.histogram) if study.report.histogram else None
    designers = {plan: trial.designer_for(study, cohort, plan) for plan in active if study.trial}
    checked = set()

    def design(plan: PlannedAnalysis, held: OutOfFold) -> Fields:
        """The funnel is for the first design of each outcome and population."""
        if not (designer := designers.get(plan)):
            return {}
        key = (plan.heading.outcome, plan.heading.population)
        results = designer.design(held, in_full=key not in checked)
        checked.add(key)
        return {"trial": results, "notes": designer.notes}

    batches = [_tasks(study, plan, job) for plan in plans for job in plan.jobs]
    done = iter(workers.run([task for batch in batches for task in batch]))
    answers = ([next(done) for _ in batch] for batch in batches)
    with workers.phase("Scoring and describing the models"):
        analyses = [
            each
            for plan in plans
            for each in assembler.analyses(plan, answers, partial(design, plan))
        ]
        known = {name: held.known for name, held in assembler.held_out.items()}
        comparisons = compare_all(analyses, known, assembler.designs)
    title = Title("Predicting", study.outcome)
    if study.title or study.outcomes:
        title = Title(study.title or f"Predicting {listing(map(study.title_of, study.outcomes))}")
    return Outputs.of(
        cohort,
        assembler.models,
        assembler.held_out,
        notes=moot_keys(study, cohort, plans),
        title=title,
        about=study.about,
        simulated=cohort.simulated,
        seed=study.seed,
        analyses=analyses,
        comparisons=comparisons,
        described=described,
        courses=courses,
        histogram=drawn,
    )
