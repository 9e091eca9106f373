"""From the fits of a planned analysis to its results and its model, whole and for each stratum."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from prodroma.cohort.cohort import Cohort
from prodroma.models.model import Fitted, Model
from prodroma.outcomes.base import Fit
from prodroma.outcomes.specification import specification
from prodroma.study import published, saving, stability
from prodroma.study.comparisons import Design
from prodroma.study.evaluation import evaluate, missingness
from prodroma.study.plan import Job, PlannedAnalysis
from prodroma.study.population import Population
from prodroma.study.results import Analysis, Fields, Heading, analysis_of, joined
from prodroma.study.schema import Study
from prodroma.study.trajectories import Trajectories
from prodroma.validation.cross_validation import gather
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.training import FoldResult, Trained

_RECORDED = (
    *("impute", "select", "lasso_rule", "pca", "search"),
    *("inner_folds", "near_constant", "average", "inflation"),
)
NO_PREDICTOR = "No predictor earned a place, so the saved model says the same of everyone."


class _Stratum(NamedTuple):
    """`held` has everyone eligible. `shortcut` has the predictions of a paper's own method."""

    fit: Fit
    part: Fitted
    held: OutOfFold
    shortcut: OutOfFold | None
    fields: Fields


@dataclass
class Assembler:
    """It keeps each analysis's model and held-out predictions, by name."""

    study: Study
    cohort: Cohort
    subgroups: tuple[str, ...]
    trajectories: Trajectories
    models: dict[str, Model] = field(default_factory=dict)
    held_out: dict[str, OutOfFold] = field(default_factory=dict)
    designs: dict[str, Design] = field(default_factory=dict)

    def analyses(
        self,
        plan: PlannedAnalysis,
        answers: Iterator[list[Any]],
        trial: Callable[[OutOfFold], Fields],
    ) -> list[Analysis]:
        """The whole, then its strata. A job's answers are its fit, its folds and a shortcut's."""
        said = {"notes": plan.notes, "cautions": plan.cautions}
        skipped = [
            analysis_of(heading, said, {"status": "skipped", "reason": reason})
            for heading, reason in [(plan.heading, plan.reason), *plan.skipped_strata]
            if reason
        ]
        if not plan.jobs:
            return skipped
        strata = [self._stratum(plan, job, *next(answers)) for job in plan.jobs]
        measured = [job.people[~np.isnan(job.data.x).any(axis=0)] for job in plan.jobs]
        for job, each, people in zip(plan.jobs, strata, measured, strict=True):
            self.designs[job.heading.name] = Design(plan.terms, [each.fit], people)
        fits = [each.fit for each in strata]
        self.designs[plan.heading.name] = Design(plan.terms, fits, np.concatenate(measured))
        whole, apart = strata[0].fields, []
        if self.study.strata:
            pairs = zip(plan.jobs, strata, strict=True)
            apart = [analysis_of(job.heading, said, each.fields) for job, each in pairs]
            held = OutOfFold.pool([each.held for each in strata])
            shortcuts = [each.shortcut for each in strata if each.shortcut]
            whole = {"method": whole["method"]} | self._scored(
                plan,
                plan.heading,
                plan.population,
                held,
                [each.part for each in strata],
                OutOfFold.pool(shortcuts) if shortcuts else None,
            )
        designed = trial(self.held_out[plan.heading.name])
        return [analysis_of(plan.heading, said, whole, designed), *apart, *skipped]

    def _scored(
        self,
        plan: PlannedAnalysis,
        heading: Heading,
        population: Population,
        everyone: OutOfFold,
        parts: list[Fitted],
        shortcut: OutOfFold | None,
    ) -> Fields:
        cohort, held = self.cohort, everyone.known
        fields = evaluate(
            cohort,
            plan.outcome,
            population,
            held,
            parts,
            asked=plan.asked if heading.is_whole else replace(plan.asked, costs=None),
            subgroups=self.subgroups if heading.is_whole else (),
            is_weighted=plan.jobs[0].scoring_weights is not None,
            scheme=plan.procedure.scheme,
        )
        fields["candidates"] = [cohort.label(text) for text in plan.texts]
        fields["terms"] = list(plan.terms.members.values())
        known = {cohort.label(text): cohort.evaluate(text).known for text in plan.texts}
        fields |= missingness(known, plan.outcome, held)
        if shortcut:
            fields |= published.beside(fields["performance"], heading.kind, shortcut)
            fields["shortcut"] = published.shortcut_words(plan.procedure)
        forecaster, forecast = (
            self.trajectories.of(plan, everyone) if heading.is_whole else (None, {})
        )
        self.held_out[heading.name] = everyone
        self.models[heading.name] = saving.saved_model(
            self.study, cohort, plan, heading.name, fields, parts, forecaster
        )
        return joined(fields, forecast)

    def _method(self, plan: PlannedAnalysis, job: Job) -> Fields:
        study, procedure = self.study, plan.procedure
        folds = int(job.splits.folds.max()) + 1
        method = {key: getattr(procedure, key) for key in _RECORDED} | {
            "tune_for": plan.tune_for,
            "learners": [learner.name for learner in procedure.learners],
            **study.named_training[job.heading.training or ""].model_dump(),
            "scheme": procedure.scheme.name,
            "folds": folds,
            "repeats": len(job.splits.folds),
            "paired": job.splits.partners is not None,
            "strata": study.strata,
        }
        notes = []
        if "folds" in study.validation.model_fields_set and folds < study.validation.folds:
            notes.append(
                f"There are {folds} folds, fewer than were asked for, so that each has outcomes "
                "to compare."
            )
        return {"method": method, "notes": notes}

    def _stratum(self, plan: PlannedAnalysis, job: Job, trained: Trained, *rest: Any) -> _Stratum:
        procedure, choice, kind = plan.procedure, trained.choice, plan.outcome.kind
        n_folds = len(list(job.splits))
        folds: list[FoldResult] = list(rest[:n_folds])
        everyone = gather(procedure, job.data, job.splits, folds, job.people)
        if job.scoring_weights is not None:
            everyone = replace(everyone, weight=job.scoring_weights)
        if trained.called.size:
            everyone = everyone.matching(trained.called)
        _, derived = self.cohort.bindings_of(plan.texts)
        fit = Fit(
            kind=kind,
            procedure=procedure,
            data=job.data,
            splits=job.splits,
            pipeline=trained.pipeline,
            learner=choice.learner,
            described=[each.described(derived) for each in job.inputs],
            seed=self.study.seed,
        )
        part = saving.fitted_part(plan, job, fit, choice, everyone.known)
        shortcut = None
        if self.study.as_published:
            shortcut = published.predictions(procedure, job, trained, list(rest[n_folds:]))
        scored = self._scored(plan, job.heading, job.population, everyone, [part], shortcut)
        settings: Fields = dict(zip(choice.learners, choice.settings, strict=True))
        chosen = {
            "predictors": [fit.labels[i] for i in choice.predictors if i in fit.predictors],
            "settings": settings | {"pca": choice.pca} if choice.pca else settings,
            "choices": stability.choices(job, plan.tune_for, bool(procedure.pca), folds),
            "importance": stability.importance(job, kind.importance_loss, folds),
            "notes": stability.gain_notes(procedure, choice) if part.inputs else [NO_PREDICTOR],
        }
        described = kind.describe(fit, scored["performance"], plan.asked)
        fields = joined(scored, self._method(plan, job), chosen, described, specification(fit))
        return _Stratum(fit, part, everyone, shortcut, fields)
