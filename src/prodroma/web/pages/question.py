"""Building a study from what the cohort has, and starting it."""

from typing import Any

from fastapi import APIRouter, Request, Response

from prodroma.api.trial import ANALYSES
from prodroma.cohort.dictionary import variables
from prodroma.errors import ProdromaError
from prodroma.models.outcome_words import outcome_words, population_words
from prodroma.study.recipe import load_recipe, recipe_names
from prodroma.study.survey import Survey
from prodroma.web import building
from prodroma.web.refusals import Control, Problem, problem_of, reading_controls
from prodroma.web.rendering import go_to, page, root_of
from prodroma.web.site import Here, NamedStudy
from prodroma.web.titles import question_title
from prodroma.web.uploads import Fields, Texts
from prodroma.web.workspace import Study

router = APIRouter(prefix="/studies/{study}")

_PREDICTORS = Control("predictors", "Predictors", "tick some under “Predictors”")
CONTROLS = {
    "where": Control("who", "Who is included", "choose other people under “Who is included”"),
    "least": Control("least", "Lowest included"),
    "most": Control("most", "Highest included"),
    "change_by": Control("change_by", "Counts as decline from"),
    "direction": Control("direction", "Direction of decline"),
    "predictors": _PREDICTORS,
    "predictor_sets": _PREDICTORS,
    "model": Control("learner", "Method"),
    "validation": Control("scheme", "How to validate"),
    "validation.folds": Control("folds", "Folds"),
    "validation.repeats": Control("repeats", "Repeats"),
    "trial": Control("endpoint", "Also size a trial of"),
    "trial.visits": Control("visits", "Its visits"),
    "trial.analysis": Control("trial_analysis", "Its analysis"),
    "trial.funnel": Control("funnel", "Who would be approached"),
    "more": Control("more", "Further keys"),
}


def question_problem(
    request: Request, study: Study, form: Texts, error: ProdromaError, own: dict[str, Control]
) -> Problem:
    """The expressions that the form built are put back into words."""
    asked = (
        Control("recipe", "Recipe") if form.get("recipe") else building.ASKS[building.ask_of(form)]
    )
    elsewhere = reading_controls(f"{root_of(request)}/studies/{study.id}")
    spelled = study.own_names
    try:
        if (where := building.population(form)) and not form.get("where"):
            spelled[where] = f"“{population_words(where)}”"
        if building.ask_of(form) != "expression" and not (text := building.outcome(form)).isalpha():
            spelled[text] = f"“{outcome_words(text)}”"
    except ProdromaError:
        pass
    return problem_of(error, elsewhere | {"outcome": asked, "": asked} | own, spelled)


def _predictors(survey: Survey) -> dict[str, dict[str, str]]:
    groups: dict[str, dict[str, str]] = {}
    for each in survey.inspection.variables:
        group = variables()[each.name].group
        if group not in ("time", "future") and each.name not in ("is_male", "is_female"):
            groups.setdefault(group, {})[each.name] = each.label
    return groups | {"other": {name: name for name in survey.other_columns}}


def opening_form(request: Request, study: Study, last: list[tuple[str, str]]) -> Texts:
    """That of the run which is to be repeated, or else `last`."""
    like = request.query_params.get("like")
    return Texts(study.run(like).form() if like else last)


def _page(request: Request, study: Study, form: Texts, **context: Any) -> Response:
    survey = study.survey()
    return page(
        request,
        "design.html",
        study=study,
        found=survey.inspection,
        menu=survey.menu,
        form=form,
        groups=_predictors(survey),
        analyses=[(name, each.label) for name, each in ANALYSES.items() if name != "logrank"],
        recipes={name: load_recipe(name).stated["title"] for name in recipe_names()},
        question_title=question_title,
        in_words=lambda text: problem_of(text, {}),
        **context,
    )


@router.get("/design")
def design(request: Request, study: NamedStudy) -> Response:
    try:
        study.survey()
    except ProdromaError:
        return go_to(request, f"/studies/{study.id}")
    last = study.draft("study") or study.choices.form
    return _page(request, study, opening_form(request, study, last))


@router.post("/design")
def start(request: Request, site: Here, study: NamedStudy, form: Fields) -> Response:
    """With `preview`, it only counts the people."""
    study.keep_draft("study", form.multi_items())
    try:
        asked, counts = study.ask(building.study_keys(form), form.get("recipe"))
        if "preview" in form:
            return _page(request, study, form, counts=counts)
        run = site.runs.start(study, lambda: study.add_study_run(asked, form.multi_items()))
    except ProdromaError as error:
        problem = question_problem(request, study, form, error, CONTROLS)
        return _page(request, study, form, error=problem)
    return go_to(request, run.address)
