"""A study's analyses: outcomes by populations by predictor sets by ways to train."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.grouping import crossed
from prodroma.errors import StudyError, concerning
from prodroma.expressions.syntax import all_of
from prodroma.files import FileNames
from prodroma.learners.base import Learner
from prodroma.models.inputs import Input, encode, input_for, predictor_of
from prodroma.models.outcome_words import level_words
from prodroma.outcomes.base import Asked, Outcome
from prodroma.outcomes.prescreening import Costs
from prodroma.study import population as who
from prodroma.study.leaks import is_amyloid
from prodroma.study.outcome import outcome_of
from prodroma.study.patterns import spelt_out
from prodroma.study.predictors import choose_predictors
from prodroma.study.procedures import (
    canonical,
    cutoff_rules,
    learners_for,
    procedure_for,
    refuse_unscalable,
)
from prodroma.study.results import POOLED, Heading
from prodroma.study.schema import Study, Training
from prodroma.study.sites import Sites, reason_to_keep_in, refuse_as_predictor, sites_of
from prodroma.study.terms import StatedTerms, measures_in
from prodroma.study.weighting import dropout_weighting, needs_weights, stated_weighting
from prodroma.validation.dataset import Dataset
from prodroma.validation.defaults import sized
from prodroma.validation.preparation import MOST_RELATED, PEOPLE_A_COLUMN, can_relate
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.base import Resampling, Splits

MOST_ANALYSES = 2000
TOO_MANY_TO_RELATE = (
    "There are too many predictors to impute each from the others, so a missing value gets the "
    f"mean. The limit is {MOST_RELATED} columns, and one for every {PEOPLE_A_COLUMN} people."
)


@dataclass(eq=False)
class Job:
    """One procedure on one stratum. `people` are its rows' positions in the cohort."""

    heading: Heading
    stratum: dict[str, str]
    population: who.Population
    people: Ints
    inputs: tuple[Input, ...]
    data: Dataset
    splits: Splits
    # For each scored person, where dropout is allowed for.
    scoring_weights: Floats | None


@dataclass(eq=False)
class PlannedAnalysis:
    """An analysis of a whole population: one job, or one for each stratum that is then pooled."""

    heading: Heading
    outcome: Outcome
    conditions: tuple[str, ...]
    population: who.Population
    procedure: Procedure
    # As the study has it; the kind of outcome may tune for something else.
    tune_for: str
    asked: Asked
    # Those who have what the predictor set requires to be measured.
    measured: Flags | None = None
    # The measures that its predictors are made of, and their splines and interactions.
    texts: list[str] = field(default_factory=list)
    terms: StatedTerms = field(default_factory=StatedTerms)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    # Why it is skipped, if it is; and why each of its strata that is.
    reason: str | None = None
    skipped_strata: list[tuple[Heading, str]] = field(default_factory=list)

    def skip(self, reason: str) -> "PlannedAnalysis":
        self.reason, self.jobs = reason, []
        return self


@dataclass
class Planner:
    study: Study
    cohort: Cohort
    custom: Mapping[str, Learner]
    _names: FileNames = field(default_factory=FileNames)

    @cached_property
    def sites(self) -> Sites | None:
        return sites_of(self.cohort, self.study.validation)

    def plans(self) -> list[PlannedAnalysis]:
        study = self.study
        plans: list[PlannedAnalysis] = []
        axes: tuple[dict[str, Any], ...] = (
            study.named_outcomes,
            study.named_populations,
            study.named_sets,
            study.named_training,
        )
        if np.prod([len(axis) for axis in axes]) > MOST_ANALYSES:
            raise StudyError(
                f"The study asks for more than {MOST_ANALYSES} analyses, which is the limit. "
                "Split it."
            )
        for keys in product(*axes):
            outcome = outcome_of(self.cohort, axes[0][keys[0]].outcome, study.death)
            if study.validation.dropout == "weight":
                outcome.kind.refuse_unweighable(self.cohort, outcome)
            learners = learners_for(study.model, outcome.kind.task, self.custom)
            varying = [key for key, axis in zip(keys, axes, strict=True) if len(axis) > 1]
            for team in [(each,) for each in learners] if study.model.apart else [learners]:
                apart = team[:1] if len(team) < len(learners) else ()
                words = [*varying, *(each.name for each in apart)]
                titles = [*map(study.title_of, varying), *(each.title for each in apart)]
                heading = Heading(
                    name=self._names.take(words or ["all"]),
                    title=", ".join(titles) or "All",
                    outcome=keys[0],
                    outcome_title=study.title_of(keys[0]) if study.outcomes else None,
                    outcome_expression=outcome.text,
                    task=outcome.kind.task,
                    positive_class=outcome.positive_class,
                    population=keys[1],
                    population_title=study.title_of(keys[1]) if study.populations else None,
                    where=all_of(map(self.cohort.quoted, axes[1][keys[1]])),
                    stratum=POOLED if study.strata else None,
                    predictor_set=keys[2],
                    training=keys[3],
                )
                plan = self._plan(heading, outcome, team)
                if twin := next((earlier for earlier in plans if _same(earlier, plan)), None):
                    plan.skip(f"With the columns at hand it is the same as {twin.heading.title}.")
                plans.append(plan if plan.reason else self._add_jobs(plan, axes[3][keys[3]]))
        if not any(plan.jobs for plan in plans):
            with concerning(None if plans[0].population.members.any() else "where"):
                raise StudyError(plans[0].reason)
        return plans

    def _plan(
        self, heading: Heading, outcome: Outcome, team: tuple[Learner, ...]
    ) -> PlannedAnalysis:
        study, kind = self.study, outcome.kind
        options = study.named_outcomes[heading.outcome]
        offered = study.named_sets[heading.predictor_set or ""]
        conditions = study.named_populations[heading.population]
        population = who.eligible(self.cohort, conditions, outcome)
        self.cohort.refuse_undefined(outcome.text, outcome.values, population.members)
        kind.refuse_misleading(self.cohort, outcome, population.members, study.insist_on)
        tune_for = options.tune_for or study.model.tune_for or kind.criteria[0].key
        procedure = procedure_for(study, kind, team, offered.select, tune_for)
        asked = Asked(
            rules=cutoff_rules(study, kind.criterion(tune_for)),
            prevalences=study.report.prevalence,
            costs=study.cost or (Costs() if is_amyloid(outcome) else None),
            horizons=study.horizons,
            as_published=study.as_published,
            seed=study.seed,
        )
        plan = PlannedAnalysis(heading, outcome, conditions, population, procedure, tune_for, asked)
        if_absent = offered.if_absent or study.if_absent
        for text in offered.measured:
            if if_absent == "error" or self.cohort.has_all(text):
                has_it = self.cohort.evaluate(text).known
                if if_absent == "error" or (has_it & population.members).any():
                    plan.measured = has_it if plan.measured is None else plan.measured & has_it
                    reason_out = f"{self.cohort.label(text)} was not measured"
                    plan.population = plan.population.keep(has_it, reason_out)
        left_out = self.sites if procedure.scheme.needs_sites else None
        if left_out:
            plan.population = plan.population.keep(left_out.index >= 0, "site unknown")
        plan.outcome = outcome = kind.among(outcome, plan.population.members)
        plan.heading = heading.model_copy(update={"class_names": outcome.values.levels})
        if reason := who.too_thin(outcome, plan.population.members):
            return plan.skip(reason)
        people = plan.population.known(outcome).members
        with concerning("validation"):
            plan.procedure = kind.adapt(procedure, outcome, people, asked)
        plan.asked = replace(asked, horizons=plan.procedure.horizons)
        chosen = choose_predictors(
            self.cohort,
            offered.predictors,
            options.without,
            if_absent,
            outcome,
            people,
            insist_on=study.insist_on,
        )
        if left_out:
            refuse_as_predictor(self.cohort, left_out, chosen.texts)
        if chosen.terms.interactions and plan.procedure.select != "none":
            raise StudyError(
                "select could keep an interaction without its main effects. Remove the key, or "
                'use the learner "lasso". For a plain product, define it under [derived].'
            )
        plan.texts, plan.terms = chosen.texts, chosen.terms
        plan.notes = [*outcome.notes, *chosen.notes]
        plan.cautions = chosen.cautions
        return plan.skip(chosen.reason) if chosen.reason else plan

    def _add_jobs(self, plan: PlannedAnalysis, training: Training) -> PlannedAnalysis:
        trained = plan.population.members
        if training.train_on:
            wider = () if training.train_on == "everyone" else (training.train_on,)
            trained = trained | who.eligible(self.cohort, wider, plan.outcome).members
            trained &= True if plan.measured is None else plan.measured
        if not self.study.strata:
            reason = self._add_job(plan, plan.heading, {}, plan.population, trained)
            return plan.skip(reason) if reason else plan
        covered = np.zeros(trained.size, dtype=bool)
        for labels, members in crossed(self.cohort, self.study.strata, trained):
            if not (members & plan.population.members).any():
                continue
            words = [
                level if level not in ("yes", "no") else f"{text} {level}"
                for text, level in labels.items()
            ]
            name, label = plan.heading.name, ", ".join(words)
            title = ", ".join(map(level_words, words))
            changes = {
                "name": self._names.take(words if name == "all" else [*name.split("-"), *words]),
                "title": title if name == "all" else f"{plan.heading.title}, {title}",
                "stratum": label,
            }
            heading = plan.heading.model_copy(update=changes)
            population = plan.population.keep(members, f"not in the stratum {label}")
            reason = who.too_thin(plan.outcome, population.members, who.LEAST_IN_A_STRATUM)
            if reason := reason or self._add_job(plan, heading, labels, population, members):
                plan.skipped_strata.append((heading, reason))
            else:
                covered |= members
        plan.population = plan.population.keep(covered, "stratum unknown, or too thin to fit")
        if reason := who.too_thin(plan.outcome, plan.population.members):
            first = next((why for _, why in plan.skipped_strata), reason)
            plan.skip(f"The strata are too thin. {first}")
        return plan

    def _add_job(
        self,
        plan: PlannedAnalysis,
        heading: Heading,
        stratum: dict[str, str],
        population: who.Population,
        trained: Flags,
    ) -> str | None:
        """`population` is scored and `trained` learned from. Returns why not, if it cannot be."""
        study, cohort = self.study, self.cohort
        outcome, texts = plan.outcome, plan.texts
        known, people = outcome.values.known, np.flatnonzero(trained)
        inputs = tuple(input_for(cohort, text, trained & known) for text in texts)
        x = encode(inputs, cohort, people)
        if not len(x):
            raise StudyError(
                f"Every predictor ({', '.join(texts)}) is the same for everyone in {heading.title}."
            )
        weightings = stated_weighting(cohort, study.named_training[heading.training or ""], people)
        scoring_weights = None
        usable = set(texts)
        # Every predictor set gets the same weights, so that they stay comparable.
        offered = [
            text
            for each in study.named_sets.values()
            for text, is_matched in spelt_out(cohort, each.predictors or texts).items()
            if not is_matched or text in usable
        ]
        if study.validation.dropout == "weight" and needs_weights(outcome, plan.population.members):
            dropout = dropout_weighting(cohort, measures_in(cohort, offered), outcome, trained)
            weightings = (*weightings, dropout)
            scoring_weights = dropout(np.flatnonzero(population.members[people]))
        data = Dataset(
            x=x,
            predictor_of=predictor_of(inputs),
            terms=plan.terms.numbered([each.label for each in inputs]),
            scored=population.members[people],
            weightings=weightings,
            sites=self.sites.index[people] if self.sites else None,
            site_names=self.sites.names if self.sites else (),
            **outcome.kind.arrays(outcome, people),
        )
        scheme, options = plan.procedure.scheme, study.validation
        if reason := scheme.objection(data):
            return reason
        left_out = self.sites if scheme.needs_sites else None
        if left_out and (reason := reason_to_keep_in(left_out, outcome, trained)):
            return reason
        asked = Resampling(
            folds=options.folds if "folds" in options.model_fields_set else None,
            repeats=options.repeats,
            most_folds=outcome.kind.most_folds(data),
            people=int((plan.population.members & known).sum()),
        )
        splits = scheme.outer(data, asked, study.seed)
        if not (study.model.learners or study.model.apart):
            stated = {
                *study.model.model_fields_set,
                *(canonical(n, {}) for n in study.model.tuning),
            }
            plan.procedure = sized(plan.procedure, data, stated)
        refuse_unscalable(plan.procedure, int(data.known.sum()))
        if plan.procedure.impute != "mean" and not can_relate(len(x), int(data.known.sum())):
            plan.procedure = replace(plan.procedure, impute="mean")
            if data.has_gaps or "impute" in study.model.model_fields_set:
                plan.notes.append(TOO_MANY_TO_RELATE)
        job = Job(heading, stratum, population, people, inputs, data, splits, scoring_weights)
        plan.jobs.append(job)
        return None


def _same(first: PlannedAnalysis, second: PlannedAnalysis) -> bool:
    def essence(plan: PlannedAnalysis) -> tuple[object, ...]:
        return (
            plan.heading.outcome,
            plan.heading.population,
            plan.heading.training,
            set(plan.texts),
            plan.terms.members,
            None if plan.measured is None else plan.measured.tobytes(),
            plan.procedure.select,
            [each.name for each in plan.procedure.learners],
        )

    return not (first.reason or second.reason) and essence(first) == essence(second)
