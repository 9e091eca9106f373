"""Validating a frozen model on another cohort, and recalibrating it to that cohort."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from prodroma.arrays import Flags, Floats, Ints, rows_of
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.errors import ProdromaError, StudyError
from prodroma.expressions.syntax import all_of
from prodroma.files import FileNames
from prodroma.models import scoring
from prodroma.models.applying import Applying
from prodroma.models.model import Model
from prodroma.models.overlap import share_seen
from prodroma.outcomes.base import Asked, Outcome
from prodroma.outcomes.prescreening import Costs
from prodroma.phrases import share_words
from prodroma.stats.calibration import ObservedRate, Recalibration, fit_recalibration, log_odds
from prodroma.stats.logistic import fit_logistic
from prodroma.study import population as who
from prodroma.study.characteristics import validation_tables
from prodroma.study.comparisons import compare_all
from prodroma.study.evaluation import evaluate, missingness, subgroup_texts
from prodroma.study.leaks import is_amyloid
from prodroma.study.outcome import outcome_of
from prodroma.study.outputs import Outputs, Title
from prodroma.study.predictors import library_note
from prodroma.study.results import RECALIBRATED, Fields, Heading, analysis_of
from prodroma.study.saving import performance_of, standing_for
from prodroma.study.schema import ReportOptions, Texts
from prodroma.study.together import Entrant, refuse_unlike, shared_horizons
from prodroma.study.weighting import dropout_weighting, needs_weights
from prodroma.validation.out_of_fold import INFLATION, OutOfFold
from prodroma.validation.schemes.base import deal

RECALIBRATION_FOLDS = 10
RECALIBRATION_REPEATS = 10
ENOUGH_EVENTS = 100
SAME_FILE = (
    "The model was fitted on this same file. Unless the people scored here were left out of that "
    "fit, these figures are optimistic."
)
SAME_PEOPLE = (
    "This is no validation: these are the people whom the model was fitted on. Give another "
    "cohort, or pick other people with --where."
)
SOME_PEOPLE = (
    "This is no fair validation: about {:.0%} of these people are among those whom the model was "
    "fitted on, so the figures are optimistic. Leave them out with --where."
)


class Validating(Applying):
    where: str | None = None
    outcome: str | None = None
    by: Texts = ()
    recalibrate: bool = False
    seed: int = 0
    report: ReportOptions = ReportOptions()
    cost: Costs | None = None


def _conditions(
    model: Model, cohort: Cohort, where: str | None, notes: list[str]
) -> tuple[str, ...]:
    if where or not model.where:
        return (where,) if where else ()
    try:
        meets = cohort.condition(model.where).data
    except ProdromaError:
        meets = np.empty(0)
    if (meets == 1).any():
        return (model.where,)
    if (meets == 0).any():
        raise StudyError(
            f"Nobody here is in the model's population ({model.where}). To test it on other "
            "people, name them with --where."
        )
    notes.append(
        f"The model's population ({model.where}) cannot be found in this cohort, so everyone is "
        "scored."
    )
    return ()


def _recalibrated_out_of_fold(held: OutOfFold, seed: int) -> OutOfFold:
    """The line is fitted without the people whom it is then judged on."""
    rng = np.random.default_rng(seed)
    n_folds = min(RECALIBRATION_FOLDS, int(held.positive.sum()), int((~held.positive).sum()))
    folds = np.array([deal(held.positive * 1, n_folds, rng) for _ in range(RECALIBRATION_REPEATS)])
    predictions, cutoffs = np.empty(folds.shape), np.empty((len(held.cutoffs), *folds.shape))
    for repeat, fold in np.ndindex(len(folds), n_folds):
        out = folds[repeat] == fold
        line = fit_recalibration(held.y[~out], held.predictions[0, ~out], held.weight[~out])
        predictions[repeat, out] = line.apply(held.predictions[0, out])
        cutoffs[:, repeat, out] = line.apply(held.cutoffs[:, 0, out])
    groups = folds * (held.strata.max() + 1) + held.strata
    return replace(
        held, predictions=predictions, cutoffs=cutoffs, groups=groups, inflation=INFLATION
    )


def _recalibrated_model(model: Model, held: OutOfFold, line: Recalibration) -> Model:
    fit = fit_logistic(log_odds(line.apply(held.predictions)), held.y, held.weight)
    rate, parts = ObservedRate(fit.coefficients, fit.covariance), []
    for part in model.parts:
        whole = line.after(part.recalibration) if part.recalibration else line
        cutoffs = {name: float(line.apply(np.array(at))) for name, at in part.cutoffs.items()}
        changes = {"recalibration": whole, "cutoffs": cutoffs, "observed_rate": rate}
        parts.append(part.model_copy(update=changes))
    published = model.published
    if published:
        since = f"Its intercept and slope have since been refitted on {held.y.size:,} people."
        published = published.model_copy(update={"note": f"{published.note or ''} {since}".strip()})
    return model.model_copy(update={"published": published, "parts": tuple(parts)})


def _frozen_predictions(
    model: Model, outcome: Outcome, scores: scoring.Scores, people: Ints, horizons: Sequence[float]
) -> OutOfFold:
    predicted = scores.values[[model.horizons.index(at) for at in horizons] or slice(None)]
    stratum, values = scores.part[people], outcome.values
    cutoffs = np.array([list(part.cutoffs.values()) for part in model.parts]).T[:, None, stratum]
    held = OutOfFold.fixed(people, values.data[people], predicted[-1, 0, people], np.empty(0))
    return replace(
        held,
        cutoffs=cutoffs,
        groups=stratum[None],
        strata=stratum,
        event=rows_of(values.event, people),
        risks=predicted[:, :1, people],
    )


def _cautions(scores: scoring.Scores, people: Ints, events: int | None) -> list[str]:
    notes = [
        f"{kind.capitalize()}: {subject}, for {share_words(concerned[people].mean())} of people."
        for (kind, subject), concerned in scores.cautions.items()
        if kind != scoring.NO_CALL and concerned[people].any()
    ]
    if events is not None and min(events, people.size - events) < ENOUGH_EVENTS:
        notes.append(
            f"A precise validation needs about {ENOUGH_EVENTS} people with the outcome and as "
            "many without."
        )
    return notes


def _other_amyloid_rule(model: Model, cohort: Cohort, outcome: Outcome) -> list[str]:
    """Another cut-off on the same measure moves the prevalence, and so the calibration."""
    if not (model.amyloid and is_amyloid(outcome)):
        return []
    before = {each.measure: each.cutoff for each in model.amyloid}
    return [
        f"The model was fitted with a cut-off of {then:.4g} for {now.label}, and here it is "
        f"{now.cutoff:.4g}. That alone can make its probabilities too high or too low."
        for now in cohort.amyloid_sources
        if now.people and now.cutoff is not None
        if (then := before.get(now.measure)) not in (None, now.cutoff)
    ]


def _about(model: Model, seen: float) -> str | None:
    """A warning that the model has seen that share of these people, and its source."""
    sentences = []
    if seen > 0.95:
        sentences.append(SAME_PEOPLE)
    elif seen:
        sentences.append(SOME_PEOPLE.format(max(round(seen, 1), 0.1)))
    if model.published:
        sentences.append(str(model.published))
    return " ".join(sentences) or None


def _overlap(entrant: Entrant, scored: Flags, is_narrowed: bool) -> tuple[float, bool]:
    """The share of these people whom the model has learned from, and whether from this file."""
    files = {digest for _, digest in entrant.cohort.inputs.fingerprints()}
    fitted_on = set(entrant.model.fitted_on)
    is_same_table = not is_narrowed and files <= fitted_on
    seen = 1.0 if is_same_table else share_seen(entrant.model, entrant.cohort, scored)
    return seen, bool(files & fitted_on)


def _gaps(entrant: Entrant, outcome: Outcome, held: OutOfFold) -> Fields:
    parts = entrant.model.parts
    known = {
        each.label: entrant.cohort.evaluate(each.expression).known
        for part in parts
        for each in part.inputs
    }
    imputer = parts[0].pipeline.preparation.imputer
    method = {"impute": imputer.method if imputer else "mean"}
    return missingness(known, outcome, held) | {"method": method}


def validate_model(entrants: Sequence[Entrant], options: Validating) -> Outputs:
    """The first model defines the outcome, and is the one that is recalibrated."""
    (_, model, cohort), is_alone = entrants[0], len(entrants) == 1
    where, outcome, seed = options.where, options.outcome, options.seed
    refuse_unlike(entrants, has_outcome=bool(outcome))
    horizons = shared_horizons(entrants)
    lacks_death = bool(model.death and not cohort.has_all(model.death))
    found = outcome_of(cohort, outcome or model.outcome, None if lacks_death else model.death)
    if found.kind is not model.kind:
        raise StudyError(
            f"The model predicts {model.kind.words}, but {found.text} is {found.kind.words}."
        )
    if options.recalibrate:
        model.kind.require_yes_no(
            "Only a model of a yes/no outcome can be recalibrated. Fit a new one on this cohort."
        )
    notes, known = list(found.notes), found.values.known
    notes += _other_amyloid_rule(model, cohort, found)
    if lacks_death and not found.death:
        notes.append(
            f"This cohort lacks the model's competing event ({model.death}), so the observed risks "
            "do not allow for it and run higher."
        )
    stated = (text for each in entrants for text in _conditions(each.model, cohort, where, notes))
    conditions = tuple(dict.fromkeys(stated))
    population = who.eligible(cohort, conditions, found)
    cohort.refuse_undefined(found.text, found.values, population.members)
    found = found.kind.as_in_model(found, population.members, model.classes)
    notes += [note for note in found.notes if note not in notes]
    if reason := who.too_thin(found, population.members, who.LEAST_IN_A_STRATUM):
        raise StudyError(reason)
    among = population.known(found).members
    all_scores = [
        scoring.score(each.model.model_copy(update={"where": None}), each.cohort, among)
        for each in entrants
    ]
    scored = np.logical_and.reduce([scores.part >= 0 for scores in all_scores])
    whose = "the model" if is_alone else "one of the models"
    if (unscored := int((among & ~scored).sum())) >= SMALL_COUNT:
        notes.append(f"{unscored:,} people were set aside, as {whose} has no prediction for them.")
    population = population.keep(scored | ~known, f"{whose} has no prediction for them")
    if reason := who.too_thin(found, eligible := population.members, who.LEAST_IN_A_STRATUM):
        raise StudyError(reason)
    about, is_external = [], True
    for each in entrants:
        seen, is_same_file = _overlap(each, scored, is_narrowed=bool(where))
        lead = "" if is_alone else f"{each.title}: "
        notes += [lead + SAME_FILE] if is_same_file else []
        if said := _about(each.model, seen):
            about.append(said if said.startswith(each.title) else lead + said)
        is_external &= not (seen or is_same_file)
    unknown = int((eligible & ~known).sum())
    if unknown >= SMALL_COUNT and not found.values.later:
        notes.append(f"{unknown:,} people were set aside, since their outcome is unknown.")
    expressions = list(dict.fromkeys(text for each in entrants for text in each.model.expressions))
    expressions = list(filter(cohort.has_all, expressions))
    notes += library_note(cohort, expressions, scored)

    people = np.flatnonzero(scored)
    weight: Floats = np.ones(people.size)
    if is_weighted := needs_weights(found, eligible):
        weighting = dropout_weighting(cohort, expressions, found, eligible)
        weight = weighting(np.arange(eligible.sum()))[known[eligible]]
    asked = Asked(
        rules={},
        is_frozen=True,
        prevalences=options.report.prevalence,
        costs=options.cost or (Costs() if is_amyloid(found) else None),
        horizons=horizons,
        seed=seed,
    )
    subgroups = tuple(
        dict.fromkeys(subgroup_texts(cohort, options.by) + subgroup_texts(cohort, None))
    )
    evaluated = partial(
        evaluate,
        cohort,
        found,
        population,
        asked=asked,
        subgroups=subgroups,
        is_weighted=is_weighted,
    )
    heading = Heading(
        name="all",
        title="Frozen model",
        outcome=found.text,
        outcome_expression=found.text,
        task=model.task,
        class_names=model.classes,
        positive_class=found.positive_class,
        population=all_of(conditions) or "all",
        where=all_of(conditions),
    )
    analyses, remarks, names = [], [], FileNames(RECALIBRATED)
    held_out, models = {}, {}
    for each, scores in zip(entrants, all_scores, strict=True):
        held = replace(
            _frozen_predictions(each.model, found, scores, people, horizons), weight=weight
        )
        cautions = _cautions(scores, people, found.kind.events(found, scored))
        remarks.append(_gaps(each, found, held) | {"notes": cautions})
        named = {} if is_alone else {"name": names.take([each.title], "model"), "title": each.title}
        analyses.append(analysis_of(heading, named, remarks[-1], evaluated(held, each.model.parts)))
        held_out[analyses[-1].name] = held
    comparisons = compare_all(analyses, held_out, {})
    frozen, held = analyses[0], held_out[analyses[0].name]
    simulated = cohort.simulated or any(each.model.simulated for each in entrants)
    if options.recalibrate:
        line = fit_recalibration(held.y, held.predictions[0], held.weight)
        updated = _recalibrated_model(model, held, line)
        refitted = held_out[RECALIBRATED] = _recalibrated_out_of_fold(held, seed)
        figures = evaluated(refitted, updated.parts)
        figures |= {"name": RECALIBRATED, "title": "Recalibrated", "settings": asdict(line)}
        analyses.append(analysis_of(heading, {"notes": remarks[0]["notes"]}, figures))
        # It now stands for the people whom it was recalibrated on.
        changes = performance_of(figures) | {
            "where": frozen.where,
            "fitted_on": (*model.fitted_on, *(sha for _, sha in cohort.inputs.fingerprints())),
            "simulated": simulated,
        }
        models[RECALIBRATED] = standing_for(updated.model_copy(update=changes), cohort, refitted)
    subject = "a model" if is_alone else "models"
    return Outputs.of(
        cohort,
        models,
        held_out,
        notes=notes,
        kind="validation",
        title=Title(f"Validating {subject} of", model.outcome),
        about=" ".join(about) or None,
        external=is_external,
        simulated=simulated,
        seed=seed,
        analyses=analyses,
        comparisons=comparisons,
        described=partial(
            validation_tables, cohort, options.report, found, scored, expressions, model
        ),
    )
