"""The home page: the risk of amyloid from published figures."""

from typing import Any

from fastapi import APIRouter, Request, Response, UploadFile

import prodroma
from prodroma.errors import ProdromaError
from prodroma.risks.blood import load_blood_test
from prodroma.risks.prevalence import stage_labels
from prodroma.web.refusals import Control, Problem, problem_of
from prodroma.web.rendering import confirm, go_to, page
from prodroma.web.site import BLOOD_TESTS, Here, Site
from prodroma.web.uploads import Fields

router = APIRouter()
CONTROLS = {
    "": Control("blood_test", "Blood test"),
    "age": Control("age", "Age", cue="cover ages|only for ages"),
    "stage": Control("stage", "Stage"),
    "apoe": Control("apoe", "APOE"),
    "setting": Control("setting", "Seen in", cue="as the setting"),
    "blood_result": Control("blood_result", "Its reported result", cue="its result|reports no"),
    "recall_errors": Control("recall_errors", "Delayed recall errors"),
    "mmse_subscore": Control("mmse_subscore", "MMSE orientation and memory"),
}
_REWORDED = {
    "Give primary as the setting": "Choose primary care under “Seen in”",
    r"\(stage mci\)": "(MCI)",
}


def _page(request: Request, site: Site, **context: Any) -> Response:
    return page(request, "risk.html", stages=stage_labels(), tests=site.blood_tests(), **context)


@router.get("/")
def blank(request: Request, site: Here) -> Response:
    return _page(request, site, form={"blood_test": request.query_params.get("blood_test", "")})


@router.post("/")
async def answer(request: Request, site: Here, form: Fields) -> Response:
    """It takes less time than handing it to a thread would."""
    score = form.get("basis", "")
    scores = {score: form.get(score)} if score in ("recall_errors", "mmse_subscore") else {}
    try:
        if not form.get("stage"):
            raise ProdromaError("Stage is needed.")
        test = site.blood_test(form.get("blood_test"))
        found = prodroma.risk(
            form.get("age", ""),
            form.get("stage", ""),
            form.get("apoe"),
            blood_test=test,
            blood_result=form.get("blood_result") if test else None,
            setting=form.get("setting"),
            approximation=bool(scores),
            **scores,
        )
    except ProdromaError as error:
        return _page(
            request, site, form=form, error=problem_of(error, CONTROLS, reworded=_REWORDED)
        )
    return _page(request, site, form=form, risk=found)


@router.post("/blood-tests")
def add_test(request: Request, site: Here, file: UploadFile) -> Response:
    try:
        id = site.kept.add_file(BLOOD_TESTS, file, [".toml"], load_blood_test)
    except ProdromaError as error:
        problem = Problem(str(error), Control("file", "The test's file"))
        return _page(request, site, form={}, error=problem)
    return go_to(request, f"/?blood_test={id}")


@router.get("/blood-tests/{id}/delete")
def ask_to_delete(request: Request, site: Here, id: str) -> Response:
    test = site.blood_test(id)
    assert test
    return confirm(request, f"Remove {test.name}?", "This deletes the workspace's copy.", "/")


@router.post("/blood-tests/{id}/delete")
def delete_test(request: Request, site: Here, id: str) -> Response:
    site.kept.delete_file(BLOOD_TESTS, id)
    return go_to(request, "/")
