"""A methods paragraph written from the run, and the TRIPOD+AI items that the run can fill."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from prodroma.models.outcome_words import outcome_words, population_words
from prodroma.phrases import listing, share_words, some_of, uncapitalised
from prodroma.report.blocks import Block, Heading, Paragraph, Table
from prodroma.report.sections import added_value
from prodroma.report.sections.base import (
    CI,
    Shown,
    metric,
    own_titles,
    side_by_side,
)
from prodroma.report.sections.follow_up import follow_up
from prodroma.report.sections.forecast import forecast_methods
from prodroma.report.sections.kinds import SECTIONS, learner_title
from prodroma.report.sections.participants import exclusions
from prodroma.study.results import Analysis, Results
from prodroma.validation.schemes.catalogue import SCHEMES

MOST_IN_FULL = 100
MOST_NAMED = 30


def _participants(results: Results, analysis: Analysis) -> Iterator[str]:
    cohort = f"{results.people:,} {'simulated ' if results.simulated else ''}participants"
    events = "" if analysis.events is None else f" ({analysis.events:,} events)"
    if analysis.n == results.people:
        yield f"All {cohort} were analysed{events}."
    else:
        yield f"Of {cohort}, {analysis.n:,} were eligible and had a known outcome{events}."
    if analysis.where:
        yield f"The inclusion criteria were: {population_words(analysis.where)}."


def _outcome(results: Results, analysis: Analysis) -> Iterator[str]:
    expression = analysis.outcome_expression or analysis.outcome
    words = "amyloid status" if expression == "amyloid" else outcome_words(expression)
    yield f"The outcome was {words}."
    yield from (formal for _, formal in follow_up(analysis))
    if analysis.positive_class not in (None, expression):
        yield f"The positive class was defined as: {analysis.positive_class}."
    if results.amyloid_window and "amyloid" in f"{expression} {analysis.flow}":
        yield f"Amyloid was measured within {12 * results.amyloid_window:g} months of baseline."


def _predictors(analysis: Analysis, in_full: bool = False) -> str:
    names = list(map(uncapitalised, analysis.candidates or analysis.predictors))
    role = "candidate predictors" if analysis.candidates else "model's predictors"
    if len(names) > (MOST_IN_FULL if in_full else MOST_NAMED):
        return f"The {len(names):,} {role} were measured at baseline."
    return f"The {role}, measured at baseline, were {listing(names or ['none'])}."


def _missing(results: Results, analysis: Analysis) -> Iterator[str]:
    shares = [f"{uncapitalised(name)} ({share_words(s)})" for name, s in analysis.imputed.items()]
    if not shares:
        yield "No predictor value was missing."
        return
    which = listing(shares) if len(shares) <= 12 else f"{len(shares)} predictors"
    yield f"Values were missing for {which}."
    where = "each training set" if results.kind == "study" else "the development data"
    if analysis.method.get("impute", "mean") == "mean":
        yield f"Missing values were imputed by the mean in {where}."
    else:
        yield (
            "Missing values were imputed for prediction by regression on the other predictors, "
            f"without the outcome, from a multivariate normal model fitted to {where}."
        )
        if results.kind == "study":
            yield (
                "A regression's predictions were averaged over the conditional distribution of "
                "missing values, and its fit was weighted where imputation would otherwise have "
                "attenuated the coefficients."
            )
    if analysis.imputations:
        yield (
            f"Coefficients were pooled by Rubin's rules over {analysis.imputations} imputations by "
            "chained equations, with predictive mean matching on the predictors and the outcome."
        )
    if analysis.fully_measured:
        yield "Performance was also estimated in participants with no missing predictor."


def _terms(analysis: Analysis) -> Iterator[str]:
    if analysis.terms:
        yield f"The further terms were {listing(analysis.terms)}."
    if counts := sorted({len(shape.knots) for shape in analysis.shapes} - {0}):
        yield (
            f"Splines were restricted cubic, with {listing(map(str, counts), 'or')} knots at "
            "quantiles of each training set."
        )


def _selection(method: Mapping[str, Any]) -> Iterator[str]:
    yield "Categorical predictors were dummy-coded, and all predictors were standardised."
    if method["near_constant"]:
        yield (
            f"A predictor was dropped if fewer than {method['near_constant']} participants "
            "differed from the rest."
        )
    if method["select"] == "lasso":
        rule = "the penalty of least cross-validated error"
        if method["lasso_rule"] == "1se":
            rule = "the one-standard-error rule"
        yield f"Predictors were selected by the lasso with {rule}, and the model refitted on them."
    if method["select"] == "forward_aic":
        yield (
            "Predictors were ranked by forward selection on the Akaike information criterion, and "
            "the number retained was tuned."
        )
    if method["pca"]:
        shares = listing((f"{share:.0%}" for share in method["pca"]), "or")
        yield f"They were reduced to principal components explaining {shares} of the variance."


def _building(analysis: Analysis) -> Iterator[str]:
    method = analysis.method
    yield from _terms(analysis)
    yield from _selection(method)
    learners = [learner_title(name, analysis.kind) for name in method["learners"]]
    several = len(learners) > 1
    yield f"The {'candidate algorithms were' if several else 'algorithm was'} {listing(learners)}."
    if several and method["average"]:
        yield (
            "The coefficients of any penalised regressions were averaged, with weights from their "
            "inner cross-validation loss (model averaging). An unweighted average of up to three "
            "of the best algorithms was a further candidate."
        )
    if "gam" in method["learners"] and not analysis.terms:
        yield (
            "Within each training set, skewed predictors were log-transformed for the regression "
            "with learned shapes, and restricted cubic splines and two-way interactions entered it "
            "by score tests, with ridge shrinkage."
        )
    if method["learners"] != ["glm"] or method["select"] == "forward_aic" or len(method["pca"]) > 1:
        criterion = analysis.kind.criterion(method["tune_for"])
        chosen = "The algorithm and its hyperparameters" if several else "Hyperparameters"
        folds = method["inner_folds"]
        folds = min(folds, len(analysis.sites) - 1) if analysis.sites else folds
        racing = ", with clearly inferior candidates eliminated early (racing)"
        how = f"{folds}-fold inner cross-validation{racing if method['search'] == 'race' else ''}"
        if method["inner_folds"] == 1:
            how = "a random part of each training set, held out for that purpose"
        yield f"{chosen} were chosen by {criterion.phrase} in {how}."
    if several:
        yield "The simpler model was preferred unless clearly outperformed."
    if method["strata"]:
        yield f"A separate model was fitted for each {listing(method['strata'])}."
    if method["train_on"]:
        yield (
            f"Training was extended to a wider group ({population_words(method['train_on'])}); "
            "only the target population was evaluated."
        )
    if isinstance(weights := method["weights"], str):
        yield f"Training observations were weighted by {weights}."
    elif weights:
        yield (
            "Training observations were weighted by their similarity to the abnormal component of "
            f"a mixture model of {weights['mixture']}."
        )


def _validation(results: Results, analysis: Analysis) -> Iterator[str]:
    if results.kind == "study":
        yield SCHEMES[analysis.method["scheme"]].sentence(analysis.method)
        yield (
            "Data were split by participant, and imputation, scaling and any selection or tuning "
            "were repeated within each training set. The final model was obtained by applying the "
            "same procedure to all participants."
        )
        return
    purpose = "For external validation" if results.external else "In this evaluation"
    yield f"{purpose}, the model was applied without refitting."
    if results.external is False:
        yield "Participants may overlap with the development data, so performance is optimistic."
    if any(each.is_recalibrated for each in results.done):
        yield (
            "It was then updated by logistic recalibration (intercept and slope), which was "
            "evaluated by 10-fold cross-validation."
        )


def _measures(results: Results, analysis: Analysis) -> Iterator[str]:
    yield from SECTIONS[analysis.task].methods(results, analysis)
    if (inflation := analysis.method.get("inflation")) and not analysis.pooled:
        yield (
            f"Variances were multiplied by {inflation}, an empirical factor for the dependence "
            "between cross-validation folds."
        )
    if analysis.dropout:
        yield (
            "Loss to follow-up was handled by inverse probability weighting, with probabilities "
            "of follow-up from a ridge logistic regression on baseline values."
        )
    if analysis.dropout and analysis.interval_censored:
        yield "The weights were rescaled to the cumulative incidence from an illness-death model."
    if len(analysis.importance) > 1:
        yield "Predictors were ranked by permutation importance in the held-out data."


def _software(results: Results) -> str:
    return f"Analyses used Prodroma {results.versions['prodroma']} (random seed {results.seed})."


def _of_each(models: Sequence[Analysis], say: Callable[[Analysis], Iterable[str]]) -> Iterator[str]:
    """A sentence is said once, and names its models unless it holds for them all."""
    said: dict[str, list[str]] = {}
    places: dict[str, int] = {}
    for model, title in zip(models, own_titles(models), strict=True):
        for place, sentence in enumerate(filter(None, say(model))):
            said.setdefault(sentence, []).append(f"“{title}”")
            places[sentence] = max(place, places.get(sentence, 0))
    for sentence in sorted(said, key=lambda each: places[each]):
        if len(titles := said[sentence]) == len(models):
            yield sentence
        else:
            first, rest = sentence.split(" ", 1)
            whose = listing(titles) if len(titles) <= MOST_NAMED else some_of(titles)
            yield f"For {whose}, {'a' if first == 'A' else uncapitalised(first)} {rest}"


def methods_paragraph(results: Results, models: Sequence[Analysis]) -> str:
    """Of the models of one outcome and population."""
    each = partial(_of_each, models)
    sentences = [
        *each(partial(_participants, results)),
        *each(partial(_outcome, results)),
        *([f"In all, {len(models)} models were compared."] if len(models) > 1 else []),
        *each(lambda a: [_predictors(a)]),
        *each(partial(_missing, results)),
        *(each(_building) if results.kind == "study" else ()),
        *each(partial(_validation, results)),
        *each(partial(_measures, results)),
        *added_value.methods(results, models),
        *([forecast_methods(models[0].forecast)] if models[0].forecast else []),
        _software(results),
    ]
    return " ".join(sentences)


def _size(analysis: Analysis) -> Iterator[str]:
    yield f"There were {analysis.n:,} people."
    if riley := analysis.sample_size:
        yield f"The criteria of Riley et al. ask for {riley.needed:,} at the validated strength."


def _items(
    results: Results, analysis: Analysis, beside: Sequence[Analysis]
) -> dict[tuple[str, str], list[str]]:
    is_study = results.kind == "study"
    section = SECTIONS[analysis.task]
    headline = analysis.kind.headline
    sources = listing(each.name for each in results.inputs)
    excluded = listing(step.reason for step in exclusions(analysis))
    subgroups = listing(dict.fromkeys(group.variable for group in analysis.subgroups))
    updated = [a for a in results.done if a.is_recalibrated and analysis is results.main]
    items: list[tuple[str, str, Iterable[str]]] = [
        ("5a", "Data sources", [f"{sources} (simulated)." if results.simulated else f"{sources}."]),
        ("6b", "Eligibility", [f"Excluded: {excluded}." if analysis.flow else "All in the data."]),
        ("8a", "Outcome", _outcome(results, analysis)),
        ("9b", "Predictors", [_predictors(analysis, in_full=True)]),
        ("10", "Sample size", _size(analysis)),
        ("11", "Missing data", _missing(results, analysis)),
        ("12a", "Use of the data", _validation(results, analysis)),
        ("12b, 12c", "Model building", _building(analysis) if is_study else ()),
        ("12e", "Measures", [*_measures(results, analysis), *added_value.methods(results, beside)]),
        ("13", "Class imbalance", ()),
        ("14", "Fairness", [f"Performance is given by {subgroups}."] if analysis.subgroups else ()),
        ("15", "Model output", [f"{section.output}."]),
        ("18f", "Code", [_software(results), "study.toml repeats the run." if is_study else ""]),
        ("20a, 20b", "Participants", ["See the flow chart and the table of characteristics."]),
        ("22", "Model specification", [f"See {analysis.model}." if analysis.model else ""]),
        ("23a", "Performance", [f"{headline.label} {metric(analysis, headline.key, CI)}."]),
        ("24", "Model updating", [f"Recalibrated in {a.model}." for a in updated]),
    ]
    own = section.tripod_items(results, analysis)
    return {(item, topic): [*sentences, own.get(item, "")] for item, topic, sentences in items}


def tripod_table(results: Results, groups: Sequence[Sequence[Analysis]]) -> Table:
    models = [model for group in groups for model in group]
    items = {model.name: _items(results, model, group) for group in groups for model in group}

    def row(key: tuple[str, str]) -> list[str]:
        return [*key, " ".join(_of_each(models, lambda model: items[model.name][key]))]

    rows = [row(key) for key in items[models[0].name]]
    return Table(
        "tripod_ai",
        "TRIPOD+AI",
        {"Item": "", "Topic": "", "From this run": ""},
        [row for row in rows if row[2]],
        "Items of Collins et al. (2024), BMJ 385:e078378. The rest are yours to write: background, "
        "setting and dates, how outcome and predictors were measured, ethics, funding, patient "
        "involvement and discussion.",
    )


def blocks(shown: Shown[Analysis]) -> Iterator[Block]:
    results = shown.results
    groups = [group for group in side_by_side(results) if not group[0].is_recalibrated]
    for group in groups:
        if len(groups) > 1:
            yield Heading(group[0].question)
        yield Paragraph(methods_paragraph(results, group), "quote")
    yield tripod_table(results, groups)
