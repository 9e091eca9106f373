"""Building a study from what the cohort has, and starting it."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response

from prodroma.api.trial import ANALYSES
from prodroma.cohort.dictionary import variables
from prodroma.errors import ProdromaError
from prodroma.models.outcome_words import outcome_words, population_words
from prodroma.report.sections.participants import flow_in_words
from prodroma.study.recipe import load_recipe, recipe_names
from prodroma.study.survey import Survey
from prodroma.web import building
from prodroma.web.corrections import READING
from prodroma.web.reading_forms import ReadingForms
from prodroma.web.refusals import Control, Problem, problem_of
from prodroma.web.rendering import go_to, page
from prodroma.web.site import Here, NamedStudy
from prodroma.web.titles import question_title
from prodroma.web.uploads import Fields, Texts
from prodroma.web.workspace import Study

router = APIRouter(prefix="/studies/{study}")

_LEAK = "cannot be a predictor|gives the outcome away"
_PREDICTORS = Control("predictors", "Predictors", "tick some under “Predictors”", cue=_LEAK)
_METHOD = Control("learner", "Method", cue=" cannot learn ")
CONTROLS = {
    "where": Control("who", "Who is included", "choose other people under “Who is included”"),
    "least": Control("least", "Lowest included"),
    "most": Control("most", "Highest included"),
    "change_by": Control("change_by", "Counts as decline from"),
    "direction": Control("direction", "Direction of decline"),
    "predictors": _PREDICTORS,
    "predictor_sets": _PREDICTORS,
    "insist_on": Control(
        "insisted", "Truly known at baseline", "tick it under “Truly known at baseline”"
    ),
    "learners": _METHOD,
    "model": _METHOD,
    "validation": Control(
        "scheme",
        "How to validate",
        cue="Too few sites|Within each site|other sites cannot|no leave-one-out",
    ),
    "validation.folds": Control("folds", "Folds", cue="validation.folds would"),
    "validation.repeats": Control("repeats", "Repeats", cue="validation.repeats would"),
    "trial": Control("endpoint", "Also size a trial of"),
    "trial.visits": Control("visits", "Its visits"),
    "trial.analysis": Control("trial_analysis", "Its analysis", cue="^The analysis "),
    "trial.selected": Control("selected", "Share selected", cue="Select a larger share"),
    "trial.funnel": Control("funnel", "Who would be approached"),
    "trial.funnel.blood": Control("funnel_marker", "Blood test"),
    "more": Control("more", "Further keys"),
}
RUNNING = {"running": Control("stop", "Cancel that run", part="running")}
_UNIT = Control("event_unit", "It is given", cue="inside survival|^Read as its name")
# For a question that was built, whose owner has typed no expression or key.
_BUILT = {
    r"""^In the expression (['"]).*?\1: """: "",
    r"add unit=.*inside survival\(\)": "choose it under “It is given”",
    r"Subtract the baseline's, as in [^.]*\. If it is in months,": "If so, or if it is in months,",
    r'scheme = "\w+" has no use': "that way to validate has no use",
    r'Use scheme = "kfold"': "Choose cross-validation under “How to validate”",
    r"Change or remove what is named": "Leave it blank",
    r"^\w+ cannot learn ([^.]*)\. These can.*": r"That method cannot learn \1. Choose another.",
    r"(?<=real value, )write a condition such as .*": "write none there.",
    r'Write a condition, such as "centiloids > 24"': "Choose another under “Kind of outcome”",
    r"(?<=Give everyone the narrowest limits) with max\(\) or min\(\)": " in the file",
    r"Shorten the horizons, which are in years": "Choose another outcome",
    **{rf"\b{name}\b(?= does not suit)": f"“{each.label}”" for name, each in ANALYSES.items()},
    r"(?<=visits\.) Choose from: .*": " Choose another, or add visits.",
}


def question_problem(
    study: Study, form: Texts, error: ProdromaError, own: dict[str, Control]
) -> Problem:
    """The expressions that the form built are put back into words."""
    ask, more = building.ask_of(form), form.get("more", "")
    asked = Control("recipe", "Recipe") if form.get("recipe") else building.ASKS[ask]
    controls = READING | RUNNING | {"outcome": asked, "": asked} | own
    if ask == "columns":
        controls["unit_of_time"] = _UNIT
    if error.key == "predictors" and str(error).split()[0] in form.getlist("funnel_risk"):
        own_risk = replace(_PREDICTORS, id="funnel_risk", label="Predictors of a risk model")
        controls |= dict.fromkeys(("predictors", "predictor_sets"), own_risk)
    if form.get("recipe"):
        hidden = ("predictor", "insist_on", "learners", "model", "trial")
        controls |= {key: asked for key in own if key.startswith(hidden)}
    stated = re.findall(r"[a-z_]+(?= *=)", more)
    if {*stated} & {*re.findall(r"[a-z_]+", error.key or str(error))} and error.key not in own:
        controls = {"": own["more"]}
    spelled = study.own_names
    with suppress(ProdromaError):
        if (where := building.population(form)) and not form.get("where"):
            spelled[where] = f"“{population_words(where)}”"
        if ask != "expression" and not (text := building.outcome(form)).isalpha():
            spelled[text] = f"“{outcome_words(text)}”"
    is_typed = more or form.get("where") or (ask == "expression" and form.get("outcome"))
    return problem_of(error, controls, spelled, None if is_typed else _BUILT)


def grouped_columns(survey: Survey) -> dict[str, dict[str, str]]:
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


def way_back(study: Study, path: str, form: Texts) -> str:
    """To this question, once the data is mended. An unchanged repeat has no draft to return to."""
    like = f"?like={form['like']}" if form.get("like") else ""
    return f"/studies/{study.id}/{path}{like}"


def _page(request: Request, study: Study, form: Texts, **context: Any) -> Response:
    survey = study.survey()
    return page(
        request,
        "design.html",
        study=study,
        found=survey.inspection,
        menu=survey.menu,
        form=form,
        groups=grouped_columns(survey),
        analyses=[(name, each.label) for name, each in ANALYSES.items() if name != "logrank"],
        recipes={name: load_recipe(name).stated["title"] for name in recipe_names()},
        question_title=question_title,
        flow_in_words=flow_in_words,
        reading=ReadingForms(study),
        back=way_back(study, "design", form),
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
        problem = question_problem(study, form, error, CONTROLS)
        return _page(request, study, form, error=problem)
    return go_to(request, run.address)
