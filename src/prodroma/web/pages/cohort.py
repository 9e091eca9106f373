"""Dropping in a cohort, then seeing and correcting what was recognised."""

from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Request, Response, UploadFile

from prodroma.cohort.dictionary import variables
from prodroma.cohort.opening import Reading
from prodroma.config import check
from prodroma.errors import ProdromaError
from prodroma.report.sections.cohort import description_table
from prodroma.web import uploads
from prodroma.web.corrections import (
    FILES,
    READING,
    added_to,
    amyloid_of,
    column_of,
    correction_words,
    file_options_of,
    header_of,
    with_earlier_scale,
)
from prodroma.web.reading_forms import ReadingForms
from prodroma.web.refusals import Control, problem_of
from prodroma.web.rendering import back_of, confirm, go_to, page
from prodroma.web.saved_starts import what_stays
from prodroma.web.site import Here, NamedStudy, Site, own_predictors
from prodroma.web.uploads import Fields
from prodroma.web.workspace import Study

router = APIRouter(prefix="/studies")

UPLOADING = {key: replace(FILES[key], part="") for key in ("encoding", "sheet")} | {
    "": Control("files", "The files")
}
SETTINGS = Control("settings", "Settings", part="files")
CORRECTING = READING | {"": READING["columns"]}


def _studies(request: Request, site: Site, **context: Any) -> Response:
    return page(
        request,
        "studies.html",
        studies=[(study, site.runs.status(study.latest())) for study in site.kept.studies()],
        suffixes=uploads.COHORTS,
        most_files=uploads.MOST_FILES,
        **context,
    )


@router.get("")
def choose(request: Request, site: Here) -> Response:
    return _studies(request, site, form={})


@router.post("")
def upload(
    request: Request,
    site: Here,
    files: list[UploadFile],
    encoding: Annotated[str, Form()] = "",
    sheet: Annotated[str, Form()] = "",
    model: Annotated[str, Form()] = "",
) -> Response:
    """With a `model`, the files are a second cohort to validate it on."""
    form = {"encoding": encoding, "sheet": sheet}
    try:
        study = site.kept.add_study(files, **file_options_of(form))
    except ProdromaError as error:
        problem = problem_of(error, UPLOADING)
        return _studies(request, site, error=problem, form=form, model=model)
    onward = f"/validation?{urlencode({'model': model})}" if model else ""
    return go_to(request, f"/studies/{study.id}{onward}")


@router.post("/example")
def example(request: Request, site: Here) -> Response:
    return go_to(request, f"/studies/{site.kept.add_example().id}")


@router.get("/{study}/delete")
def ask_to_delete(request: Request, site: Here, study: NamedStudy) -> Response:
    loss = f"This deletes the copy of its data, and every run on it ({len(study.runs())})."
    return confirm(
        request, f"Delete {study.title}?", loss, "/studies", what_stays(site.kept, study)
    )


@router.post("/{study}/delete")
def delete(request: Request, site: Here, study: NamedStudy) -> Response:
    site.delete(study)
    return go_to(request, "/studies")


def _recognised(
    request: Request, study: Study, own_names: tuple[str, ...] = (), **context: Any
) -> Response:
    try:
        found = study.inspect()
        context |= {"found": found}
        context["table_one"] = description_table(found.table_one, "")
        context["notes"] = [problem_of(each, CORRECTING, study.own_names) for each in found.notes]
        context["problems"] = [
            problem_of(each, CORRECTING, study.own_names) for each in found.problems
        ]
    except ProdromaError as error:
        context["problems"] = [problem_of(error, CORRECTING, study.own_names)]
    marked = context.get("error") or next(iter(context["problems"]), None)
    return page(
        request,
        "cohort.html",
        study=study,
        reading=ReadingForms(study, own_names),
        correction_words=correction_words,
        marked=marked,
        known=variables(),
        **context,
    )


@router.get("/{study}")
def recognised(request: Request, study: NamedStudy) -> Response:
    return _recognised(request, study, form=request.query_params)


def _with_measure(study: Study, rule: dict[str, Any]) -> dict[str, Any]:
    """A cut-off alone is for the measure in the histogram, if no other decides anyone's status."""
    if "source" in rule or not ("positive" in rule or isinstance(rule.get("cutoff"), float)):
        return rule
    survey = ReadingForms(study).survey
    if survey and survey.spreads and "source" not in study.choices.reading.get("amyloid", {}):
        shown = survey.spreads[0].source.measure
        if all(each.measure == shown for each in survey.inspection.amyloid if each.people):
            return {"source": shown} | rule
    raise ProdromaError("Measure: choose the one that this rule is for.")


def _refuse_unapplied(study: Study, rule: dict[str, Any]) -> None:
    """So that the form never shows a rule other than the one that decides."""
    if rule:
        with uploads.unplaced(study.folder):
            study.survey().refuse_undefined_amyloid()


@router.post("/{study}/settings")
def set_reading(request: Request, study: NamedStudy, form: Fields) -> Response:
    before = study.choices
    kept = {key: value for key, value in before.reading.items() if key not in FILES}
    options, stored = file_options_of(form), dict(zip(study.names, before.files, strict=True))
    if "at_baseline" in options:
        options["at_baseline"] = [stored.get(name, name) for name in options["at_baseline"]]
    stated = {"reading": kept | options, "settings": form.get("settings", "")}
    study.choices = before.model_copy(update=stated)
    try:
        study.headers()
    except ProdromaError as error:
        study.choices = before
        usual = SETTINGS if form.get("settings") else FILES["sheet"]
        problem = problem_of(error, FILES | {"": usual})
        return _recognised(request, study, form=form, error=problem, back=back_of(form))
    study.save()
    return go_to(request, back_of(form) or f"/studies/{study.id}")


def _with_column(columns: dict[str, Any], name: str, spec: dict[str, Any]) -> dict[str, Any]:
    """A column holds one thing. What was said of it before stays, unless it is said anew."""
    header = header_of(spec)
    others = {n: s for n, s in columns.items() if not header or header_of(s) != header}
    earlier = columns.get(name)
    is_same = isinstance(earlier, dict) and header_of(earlier) == header
    return others | {name: added_to(earlier, spec) if is_same else spec}


@router.post("/{study}")
def correct(request: Request, site: Here, study: NamedStudy, form: Fields) -> Response:
    reading, back = study.choices.reading, back_of(form)
    own_names = own_predictors(site, dict(study.draft("validation")).get("model", ""))
    columns, amyloid = reading.get("columns", {}), reading.get("amyloid", {})
    try:
        if "undo" in form:
            columns = {name: spec for name, spec in columns.items() if name != form["undo"]}
        elif "cutoff" in form:
            amyloid = _with_measure(study, amyloid_of(form))
        else:
            stated = column_of(with_earlier_scale(form, columns), own_names)
            columns = _with_column(columns, *stated)
        study.choices.reading = reading | {"columns": columns, "amyloid": amyloid}
        check(Reading, study.choices.keys, "The correction")
        if "cutoff" in form:
            _refuse_unapplied(study, amyloid)
    except ProdromaError as error:
        study.choices.reading = reading
        problem = problem_of(error, CORRECTING, study.own_names)
        return _recognised(request, study, own_names, form=form, error=problem, back=back)
    study.save()
    return go_to(request, back or f"/studies/{study.id}{'#amyloid' if 'cutoff' in form else ''}")
