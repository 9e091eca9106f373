"""Questions that fit no model: a marker's accuracy, and a saved model on this cohort."""

from typing import Any

from fastapi import APIRouter, Request, Response

import prodroma
from prodroma.config import merged
from prodroma.errors import ProdromaError
from prodroma.models.outcome_words import outcome_words
from prodroma.number_parsing import typed_number
from prodroma.study.results import Results
from prodroma.web import building, uploads
from prodroma.web.corrections import AS_WRITTEN
from prodroma.web.history import MODEL, Kind, Record
from prodroma.web.pages.question import (
    CONTROLS,
    grouped_columns,
    opening_form,
    question_problem,
    way_back,
)
from prodroma.web.reading_forms import ReadingForms
from prodroma.web.refusals import Control, Problem, problem_of
from prodroma.web.rendering import go_to, page
from prodroma.web.site import Here, NamedStudy, Site, own_predictors
from prodroma.web.titles import among, named
from prodroma.web.uploads import Fields, Texts
from prodroma.web.workspace import Study

router = APIRouter(prefix="/studies/{study}")

_WHO = {key: CONTROLS[key] for key in ("where", "least", "most")}
_OF_CUTOFFS = "^The cut-offs of|either side of a cut-off|cut-offs seem to be"
ACCURACY = _WHO | {
    "": Control("marker", "Marker"),
    "marker": Control("marker", "Marker"),
    "cutoffs": Control("lower", "Cut-off, or the lower of two", cue=_OF_CUTOFFS),
    "upper": Control("upper", "Upper cut-off"),
    "positive": Control("marker_positive", "Positive when"),
}
RIVAL_SIDE = Control("rival_positive", "The other is positive when")
VALIDATION = (
    _WHO
    | AS_WRITTEN
    | {
        "": Control("model", "Model"),
        "outcome": Control("model", "Model"),
    }
)


def _page(
    request: Request, site: Site, study: Study, kind: Kind, form: Texts, **context: Any
) -> Response:
    try:
        survey = study.survey()
    except ProdromaError:
        return go_to(request, f"/studies/{study.id}")
    offers = list(site.offers()) if kind == "validation" else []
    context |= {"found": survey.inspection, "menu": survey.menu, "offers": offers}
    reading = ReadingForms(study, own_predictors(site, form.get("model", "")))
    context |= {"reading": reading, "back": way_back(study, kind, form)}
    context["groups"] = grouped_columns(survey)
    return page(request, f"{kind}.html", study=study, form=form, **context)


@router.get("/accuracy")
def blank_accuracy(request: Request, site: Here, study: NamedStudy) -> Response:
    form = opening_form(request, study, study.draft("accuracy"))
    return _page(request, site, study, "accuracy", form)


def _accuracy_keys(form: Texts) -> dict[str, Any]:
    if not form.get("marker"):
        raise ProdromaError("Marker is needed.")
    markers = list(dict.fromkeys(filter(None, [form["marker"], form.get("rival")])))
    ends = [ACCURACY[key] for key in ("cutoffs", "upper")]
    cutoffs = [typed_number(form[end.id], end.label) for end in ends if form.get(end.id)]
    outcome, where = building.outcome(form), building.population(form)
    sides = zip(markers, (form.get("positive"), form.get(RIVAL_SIDE.id)), strict=False)
    return {
        "marker": markers,
        "outcome": outcome,
        "where": where,
        "cutoffs": {markers[0]: cutoffs} if cutoffs else None,
        "positive": {marker: side for marker, side in sides if side} or None,
        "title": f"Accuracy of {named(markers)} for {outcome_words(outcome)}{among(where)}",
    }


def _accuracy_problem(study: Study, form: Texts, error: ProdromaError) -> Problem:
    """The library has one key for both markers' sides, and its message starts with the marker."""
    problem, first = question_problem(study, form, error, ACCURACY), ACCURACY["positive"]
    if problem.control != first or form.get("rival", "") in ("", form.get("marker")):
        return problem
    label = study.survey().menu.numbers.get(form["rival"], form["rival"])
    if not str(error).casefold().startswith(f"{label} points".casefold()):
        return problem
    return Problem(problem.text.replace(first.label, RIVAL_SIDE.label), RIVAL_SIDE)


@router.post("/accuracy")
def accuracy(request: Request, site: Here, study: NamedStudy, form: Fields) -> Response:
    """The figures take a moment, so they are worked out here to count the people or refuse."""
    study.keep_draft("accuracy", form.multi_items())
    try:
        keys = merged(study.choices.keys, _accuracy_keys(form))
        with uploads.unplaced(study.folder):
            found = prodroma.accuracy(study.data, **keys).results
        if "preview" in form:
            counts = [(each.label, each.n, each.events) for each in found.analyses]
            return _page(request, site, study, "accuracy", form, counts=counts)
        record = Record(kind="accuracy", title=found.title, form=form.multi_items(), keys=keys)
        run = site.runs.start(study, lambda: study.add_run(record, lambda _: {}))
    except ProdromaError as error:
        problem = _accuracy_problem(study, form, error)
        return _page(request, site, study, "accuracy", form, error=problem)
    return go_to(request, run.address)


def overlap_warning(results: Results) -> list[str]:
    """That a validation's people are among those whom the model was fitted on."""
    return [results.about] if results.external is False and results.about else []


@router.get("/validation")
def blank_validation(request: Request, site: Here, study: NamedStudy, model: str = "") -> Response:
    form = opening_form(request, study, [("model", model)] if model else study.draft("validation"))
    return _page(request, site, study, "validation", form)


@router.post("/validation")
def validation(request: Request, site: Here, study: NamedStudy, form: Fields) -> Response:
    study.keep_draft("validation", form.multi_items())
    try:
        if not (offer := site.find(form.get("model", ""))):
            raise ProdromaError("Model is needed.")
        model = offer.load()
        keys = merged(study.choices.keys, {"as_written": form.getlist("vouched") or None})
        keys |= {"where": building.population(form), "recalibrate": "recalibrate" in form}
        with uploads.unplaced(study.folder):
            found = prodroma.validate(model, study.data, **keys).results
        if "preview" in form:
            counts = [(offer.title, found.main.n, found.main.events)]
            cautions = [problem_of(each, VALIDATION) for each in overlap_warning(found)]
            shown = {"counts": counts, "cautions": cautions, "rules": found.amyloid}
            return _page(request, site, study, "validation", form, **shown)
        title = f"Validation of “{offer.title}”{among(keys['where'])}"
        record = Record(kind="validation", title=title, form=form.multi_items(), keys=keys)
        files = {MODEL: model.to_json()}
        run = site.runs.start(study, lambda: study.add_run(record, lambda _: files))
    except ProdromaError as error:
        problem = question_problem(study, form, error, VALIDATION)
        return _page(request, site, study, "validation", form, error=problem)
    return go_to(request, run.address)
