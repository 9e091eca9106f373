"""Running a study: plan its analyses, fit every fold, then score and explain."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np

from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.learners.base import Learner
from prodroma.models.model import Fitted
from prodroma.study import assessment, binary, explanation, published, saving
from prodroma.study.comparisons import compare_all
from prodroma.study.descriptions import characteristics
from prodroma.study.outputs import Outputs, blank_results, versions
from prodroma.study.plan import Job, Plan, Planner
from prodroma.study.predictors import is_amyloid
from prodroma.study.results import Analysis
from prodroma.study.schema import Costs, Study
from prodroma.validation.out_of_fold import OutOfFold, fold_arguments, gather
from prodroma.validation.training import FoldResult, Trained, train, validate_fold
from prodroma.workers.pool import Task, Workers


def _tasks(study: Study, plan: Plan, job: Job) -> list[Task]:
    """The fit on everyone, then each fold, then whatever a paper's shortcut needs."""
    procedure, data = plan.procedure, job.data
    folds = fold_arguments(procedure, data, job.splits, study.seed)
    # Repeats can be added to a killed run: a fold's key holds its own people, not the whole split.
    shared = joblib.hash((procedure, replace(data), versions()), "sha1")
    calls: list[tuple[Any, tuple[Any, ...]]] = [(train, (procedure, data, study.seed))]
    calls += [(validate_fold, arguments) for arguments in folds]
    calls += published.calls(procedure, data, folds, study.seed) if study.as_published else []
    return [
        Task(
            f"{shared}-{function.__name__}-{joblib.hash(arguments[2:], 'sha1')}",
            function,
            arguments,
        )
        for function, arguments in calls
    ]


@dataclass
class _Run:
    study: Study
    cohort: Cohort
    outputs: Outputs
    subgroups: tuple[str, ...]

    def finish(self, plan: Plan, answers: Iterator[list[Any]]) -> None:
        parts, shortcuts = [], []
        for job in plan.jobs:
            trained, *rest = next(answers)
            n_folds = len(list(job.splits))
            parts.append(self._finish_job(plan, job, trained, rest[:n_folds]))
            if self.study.as_published:
                shortcuts.append(published.score(plan, job, trained, rest[n_folds:]))
        if plan.jobs and self.study.strata:
            held = OutOfFold.pool([self.outputs.held_out[job.analysis.name] for job in plan.jobs])
            self._assess(plan, plan.analysis, plan.population, held, parts)
            plan.analysis.method = plan.jobs[0].analysis.method
            if shortcuts:
                published.record(
                    plan.analysis, OutOfFold.pool(shortcuts), plan.jobs[0].analysis.shortcut
                )
        strata = [job.analysis for job in plan.jobs if job.analysis is not plan.analysis]
        self.outputs.results.analyses += [plan.analysis, *strata, *plan.skipped_strata]

    def _assess(
        self,
        plan: Plan,
        analysis: Analysis,
        population: Any,
        everyone: OutOfFold,
        parts: list[Fitted],
    ) -> None:
        study, held = self.study, everyone.known
        assessment.assess(
            analysis,
            self.cohort,
            plan.target,
            population,
            held,
            self.subgroups if analysis.is_whole else (),
        )
        analysis.learner = ", ".join(dict.fromkeys(part.learner for part in parts))
        analysis.n_trained = sum(part.n for part in parts)
        analysis.candidates = [self.cohort.label(text) for text in plan.texts]
        analysis.predictors = list(
            dict.fromkeys(each.label for part in parts for each in part.inputs)
        )
        for text, label in zip(plan.texts, analysis.candidates, strict=True):
            if share := 1 - float(self.cohort.evaluate(text).known[held.people].mean()):
                analysis.imputed[label] = share
        if plan.target.task == "binary":
            rules = {name: binary.rule_words(rule) for name, rule in plan.rules.items()}
            binary.add_calls(
                analysis,
                held,
                rules,
                parts[0].cutoffs if len(parts) == 1 else {},
                study.report.prevalence,
            )
            if analysis.is_whole and (study.cost or is_amyloid(plan.target)):
                analysis.cost = binary.cost_curve(held, study.cost or Costs())
        self.outputs.held_out[analysis.name] = everyone
        self.outputs.models[analysis.name] = saving.saved_model(
            study, self.cohort, self.outputs.results, plan, analysis, parts
        )

    def _finish_job(
        self, plan: Plan, job: Job, trained: Trained, folds: list[FoldResult]
    ) -> Fitted:
        analysis, procedure, choice = job.analysis, plan.procedure, trained.choice
        everyone = gather(job.data, job.splits, folds, job.people)
        part = saving.fitted_part(plan, job, trained, everyone.known)
        self._assess(plan, analysis, job.population, everyone, [part])
        in_order = [job.inputs[index].label for index in choice.predictors]
        analysis.predictors = [label for label in in_order if label in analysis.predictors]
        analysis.settings = dict(zip(choice.learners, choice.settings, strict=True)) | (
            {"pca": choice.pca} if choice.pca else {}
        )
        analysis.method = {
            "learners": [learner.name for learner in procedure.learners],
            **{
                key: getattr(procedure, key)
                for key in (
                    "select",
                    "lasso_rule",
                    "pca",
                    "search",
                    "tune_for",
                    "inner_folds",
                    "near_constant",
                    "average",
                )
            },
            **self.study.named_training[analysis.training or ""].model_dump(),
            "scheme": self.study.validation.scheme,
            "folds": int(job.splits.folds.max()) + 1,
            "repeats": len(job.splits.folds),
            "strata": self.study.strata,
        }
        analysis.coefficients = explanation.coefficients(
            part, is_ratio=plan.target.task != "number"
        )
        analysis.choices = explanation.choices(job, procedure, folds)
        analysis.sample_size = explanation.riley_check(job, analysis.performance)
        if part.linear and part.linear.separated:
            analysis.separated = True
            analysis.notes.append(
                "The predictors separate the classes, in everyone or within a category, so "
                "Firth's correction "
                "keeps the coefficients finite. Check that no predictor gives the outcome away."
            )
        kept = np.unique(job.data.predictor_of[trained.pipeline.columns])
        if (
            plan.target.task == "binary"
            and part.learner == "glm"
            and part.linear
            and kept.size <= explanation.MOST_STEPS
        ):
            analysis.steps, analysis.alone = explanation.logistic_steps(
                job, kept, self.study.seed, self.study.as_published
            )
            analysis.aic = analysis.steps[-1].aic
        return part

    def describe(self, plans: list[Plan]) -> None:
        groups: dict[tuple[str, str], list[Plan]] = {}
        for plan in plans:
            if plan.jobs:
                groups.setdefault((plan.analysis.outcome, plan.analysis.population), []).append(
                    plan
                )
        axes = (self.study.named_outcomes, self.study.named_populations)
        for keys, (first, *others) in groups.items():
            about = ", ".join(
                key.replace("_", " ") for key, axis in zip(keys, axes, strict=True) if len(axis) > 1
            )
            texts = list(dict.fromkeys(text for plan in (first, *others) for text in plan.texts))
            people = first.population.known(first.target).members
            self.outputs.results.descriptions += characteristics(
                self.cohort, self.study.report, about, first.target, people, texts
            )


def run_study(
    study: Study, cohort: Cohort, workers: Workers, custom: Mapping[str, Learner]
) -> Outputs:
    """`custom` holds learners that are not in the catalogue, by the names that the study uses."""
    if study.trial:
        raise StudyError(
            "[trial]: this version of Prodroma does not design trials. Remove the table."
        )
    plans = Planner(study, cohort, custom).plans()
    title = study.title or f"Predicting {', '.join(study.named_outcomes).replace('`', '')}"
    outputs = Outputs(blank_results(cohort, title, study.seed), cohort)
    outputs.results.about = study.about
    run = _Run(study, cohort, outputs, assessment.subgroup_texts(cohort, study.subgroups))
    run.describe(plans)

    batches = [_tasks(study, plan, job) for plan in plans for job in plan.jobs]
    done = iter(workers.run([task for batch in batches for task in batch]))
    answers = ([next(done) for _ in batch] for batch in batches)
    for plan in plans:
        run.finish(plan, answers)
    known = {name: held.known for name, held in outputs.held_out.items()}
    outputs.results.comparisons = compare_all(outputs.results.analyses, known)
    return outputs.close()
