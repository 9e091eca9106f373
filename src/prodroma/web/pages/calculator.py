"""A form for any saved model, and the list of those on offer."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Request, Response, UploadFile
from starlette.concurrency import run_in_threadpool

import prodroma
from prodroma.config import merged
from prodroma.errors import ProdromaError
from prodroma.models.applying import Applying
from prodroma.models.calculation import source_of
from prodroma.models.model import Model
from prodroma.models.questions import Question
from prodroma.models.typed_history import MOST_EARLIER
from prodroma.number_parsing import typed_number
from prodroma.report.sections.answer import chance_caution
from prodroma.web import uploads
from prodroma.web.batch import scored
from prodroma.web.corrections import (
    AS_WRITTEN,
    COLUMN_FIELDS,
    COLUMNS,
    READING,
    ROLES,
    added_to,
    column_of,
    correction_words,
    file_options_of,
)
from prodroma.web.refusals import Control, Problem, problem_of
from prodroma.web.rendering import confirm, go_to, page
from prodroma.web.site import MODELS, Here, NamedModel, Offer, Site
from prodroma.web.uploads import Fields, Texts

router, shelf, alone = APIRouter(), APIRouter(), APIRouter()
SCORING = (
    {key: each for key, each in READING.items() if key in ("encoding", "sheet", *COLUMNS)}
    | AS_WRITTEN
    | {"": Control("file", "A table with a row for each person")}
)


def _earlier_visits(form: Mapping[str, str]) -> list[dict[str, str]]:
    """From fields named as visit2:mmse, up to the last visit that has anything in it."""
    visits: dict[int, dict[str, str]] = {}
    for key, text in form.items():
        if text and (match := re.fullmatch(r"visit([1-9]\d{0,2}):(.+)", key)):
            visits.setdefault(int(match[1]), {})[match[2]] = text
    return [visits.get(number, {}) for number in range(1, max(visits, default=0) + 1)]


def _page(request: Request, offer: Offer, **context: Any) -> Response:
    model = offer.load()
    if "questions" not in context:
        context["questions"] = prodroma.questions(model)
    headline, visits = model.kind.headline, _earlier_visits(context["form"])
    return page(
        request,
        "calculator.html",
        offer=offer,
        model=model,
        source=source_of(model),
        metric=(headline.label, headline.format, model.performance.get(headline.key)),
        cautions=[*offer.cautions, *chance_caution(model.kind, model.performance)],
        visits=visits,
        n_visits=min(len(visits) + 1, MOST_EARLIER),
        suffixes=uploads.TABLES,
        **context,
    )


@router.get("/calculator/{model}")
def blank(request: Request, offer: NamedModel) -> Response:
    return _page(request, offer, form={})


def _controls(questions: list[Question], error: ProdromaError) -> dict[str, Control]:
    """Those of an earlier visit, if the error names one."""
    visit = re.match(r"Earlier visit (\d+)", str(error))
    prefix = f"v{visit[1]}-" if visit else ""
    listed = [each for each in questions if each.repeated or not visit]
    found = {q.name: Control(f"{prefix}q{k}", q.label) for k, q in enumerate(listed, start=1)}
    found[""] = next(iter(found.values()), Control("as_written", "The form"))
    if visit:
        return found | {"years_ago": Control(f"{prefix}ago", "Years ago", cue="(?i)years ago")}
    return found | {"below": Control("below", "Below"), "above": Control("above", "Above")}


def _calculated(model: Model, form: Mapping[str, str]) -> dict[str, Any]:
    """The questions, with the result or the error."""
    questions = prodroma.questions(model)
    values = {each.name: form.get(f"value:{each.name}") for each in questions}
    try:
        result = prodroma.calculate(
            model,
            values,
            earlier=_earlier_visits(form),
            below=typed_number(form["below"], "Below") if form.get("below") else None,
            above=typed_number(form["above"], "Above") if form.get("above") else None,
            impute="impute" in form,
            as_written="as_written" in form,
        )
    except ProdromaError as error:
        return {"questions": questions, "error": problem_of(error, _controls(questions, error))}
    return {"questions": questions, "result": result}


@router.post("/calculator/{model}")
def answer(request: Request, offer: NamedModel, form: Fields) -> Response:
    return _page(request, offer, form=form, **_calculated(offer.load(), form))


def _batch_keys(sent: Texts, own_names: list[str]) -> dict[str, Any]:
    """Each of `earlier` is a correction from an earlier try, as a query."""
    columns: dict[str, Any] = {}
    for each in _corrections(sent):
        name, spec = column_of(each, own_names)
        columns[name] = added_to(columns.get(name, {}), spec)
    stated = file_options_of(sent) | {"columns": columns, "as_written": sent.getlist("vouched")}
    return merged(stated, uploads.settings_of(sent.get("settings", ""), Applying))


def _corrections(sent: Texts) -> list[dict[str, str]]:
    """The fields open with what a refusal said of a column, so some may correct nothing."""
    latest = {name: sent[name] for name in COLUMN_FIELDS if sent.get(name)}
    found = [dict(parse_qsl(each)) for each in sent.getlist("earlier")]
    is_left_open = latest.get("codes", "").count("?") == latest.get("codes", "").count("=") > 0
    is_stated = "column" in latest and not (is_left_open and sent.get("vouched"))
    return [*found, latest] if is_stated and latest not in found else found


def _refused_table(request: Request, offer: Offer, sent: Texts, error: ProdromaError) -> Response:
    """`person` is the form above the table, as a query, so that a refusal does not clear it."""
    model, form = offer.load(), dict(parse_qsl(sent.get("person", "")))
    questions, earlier = prodroma.questions(model), {}
    typed = {name: sent.get(name, "") for name in COLUMN_FIELDS}
    is_of_settings = sent.get("settings") and str(error).startswith(("The settings", "--set"))
    controls = {"": Control("settings", "Settings")} if is_of_settings else SCORING
    problem, names = problem_of(error, controls), [each.name for each in questions]
    with suppress(ProdromaError):
        for each in _corrections(sent):
            earlier[urlencode(each)] = correction_words(*column_of(each, names))
        # One button sends every mend, so a value must not open as a code for missing.
        typed = dict(problem.filled) | {"missing": ""}
    roles = [(role, ROLES[role]) for role in ("id", "time")]
    return _page(
        request,
        offer,
        form=form,
        result=_calculated(model, form).get("result") if form else None,
        error=problem,
        batch=sent,
        correction=typed,
        earlier=earlier,
        meanings=[*((each.name, each.label) for each in questions), *roles],
    )


@router.post("/calculator/{model}/batch")
async def batch(request: Request, site: Here, offer: NamedModel, file: UploadFile) -> Response:
    fields = (await request.form()).multi_items()
    sent = Texts([(name, text.strip()) for name, text in fields if isinstance(text, str)])
    format = "xlsx" if sent.get("format") == "xlsx" else "csv"
    try:
        questions = await run_in_threadpool(lambda: prodroma.questions(offer.load()))
        keys = _batch_keys(sent, [each.name for each in questions])
        return await scored(site, offer, file, "explain" in sent, format, keys)
    except ProdromaError as error:
        return await run_in_threadpool(_refused_table, request, offer, sent, error)


@alone.get("/")
def only(request: Request, site: Here) -> Response:
    return blank(request, site.given[0])


@shelf.get("/calculator")
def choose(request: Request, site: Here) -> Response:
    return _shelf(request, site)


def _shelf(request: Request, site: Site, **context: Any) -> Response:
    offers, own = list(site.offers()), site.kept.files(MODELS)
    return page(request, "models.html", offers=offers, own=own, **context)


@shelf.post("/calculator")
def add_model(request: Request, site: Here, file: UploadFile) -> Response:
    try:
        id = site.kept.add_file(MODELS, file, [".json", ".toml"], prodroma.questions)
    except ProdromaError as error:
        return _shelf(request, site, error=Problem(str(error), Control("file", "Model file")))
    return go_to(request, f"/calculator/{id}")


@shelf.get("/calculator/{model}/delete")
def ask_to_delete(request: Request, offer: NamedModel) -> Response:
    loss = "This deletes the workspace's copy of the model, and its calculator."
    return confirm(request, f"Remove {offer.title}?", loss, "/calculator")


@shelf.post("/calculator/{id}/delete")
def delete_model(request: Request, site: Here, id: str) -> Response:
    site.kept.delete_file(MODELS, id)
    return go_to(request, "/calculator")
