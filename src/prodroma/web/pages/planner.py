"""The trial planner. A design is its address, and can be saved, compared and downloaded."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from html import escape
from typing import Any
from urllib.parse import parse_qsl, urlencode

import pandas as pd
from fastapi import APIRouter, HTTPException, Request, Response
from markupsafe import Markup

from prodroma.api.trial import Assumptions, Planner, RunStart
from prodroma.errors import ProdromaError
from prodroma.notices import FOR_RESEARCH, SIMULATED
from prodroma.phrases import listing
from prodroma.report.sections.trial_words import STAGE_NAMES
from prodroma.report.spreadsheets import to_csv
from prodroma.web import plan_form
from prodroma.web.plan_form import ENTRIES
from prodroma.web.refusals import Control, Problem, problem_of
from prodroma.web.rendering import confirm, download, drawn, go_to, page
from prodroma.web.saved_starts import find_start, is_orphan
from prodroma.web.site import OUTDATED, Here, Site
from prodroma.web.trial_start import Start
from prodroma.web.uploads import Fields
from prodroma.web.workspace import DESIGNS, SavedDesign

router = APIRouter(prefix="/planner")

LONGEST_TITLE = 100
BESIDE = Control("beside", "Set beside")


@lru_cache(maxsize=16)
def _run_start(start: Start | None) -> RunStart | None:
    return RunStart(start.trial, start.is_simulated) if start else None


@lru_cache(maxsize=16)
def _opening(source: RunStart | None) -> dict[str, str]:
    if source:
        return plan_form.filled_in(source.opening)
    return plan_form.filled_in(Assumptions.model_validate({})) | {"analysis": ""}


@lru_cache(maxsize=16)
def _planner(source: RunStart | None, typed: tuple[str, ...]) -> Planner:
    """Kept, since the alternatives are asked for next, and a simulation should not run twice."""
    opening = _opening(source)
    changed = plan_form.changes(dict(zip(opening, typed, strict=True)), opening)
    return Planner(source, plan_form.keys_of(changed))


@lru_cache(maxsize=256)
def _drawn_field(name: str, text: str, problem: Problem | None) -> str:
    return str(drawn("plan_field.html", name=name, entry=ENTRIES[name], text=text, error=problem))


def _field(name: str, text: str, problem: Problem | None) -> str:
    """A box is drawn once and then filled in, since drawing fifty takes longer than the plan."""
    if isinstance(ENTRIES[name], plan_form.Choice):
        return _drawn_field(name, text, problem)
    return _drawn_field(name, "", problem).replace('value=""', f'value="{escape(text)}"')


@lru_cache(maxsize=64)
def _fields(typed: tuple[tuple[str, str], ...], problem: Problem | None) -> Markup:
    """A change leaves most groups of fields as they were."""
    return Markup("".join(_field(name, text, problem) for name, text in typed))


class Design:
    """Whatever the query leaves out is as the planner opens."""

    def __init__(self, site: Site, query: Mapping[str, str]) -> None:
        self.start = find_start(site.kept, query)
        self._source = _run_start(self.start)
        self._opening = _opening(self._source)
        self.form = {name: query.get(name, text).strip() for name, text in self._opening.items()}

    @property
    def query(self) -> dict[str, str]:
        return (self.start.query if self.start else {}) | self.form

    @cached_property
    def address(self) -> str:
        """The shortest query for it."""
        changed = {name: text for name, text in self.form.items() if text != self._opening[name]}
        return urlencode((self.start.query if self.start else {}) | changed)

    @cached_property
    def planner(self) -> Planner:
        return _planner(self._source, tuple(self.form.values()))

    @property
    def inputs(self) -> dict[str, str]:
        return (self.start.facts if self.start else {}) | plan_form.listed(self.form)

    @property
    def run_cautions(self) -> list[str]:
        start = self.start
        return [*([OUTDATED] if start.is_outdated else []), *start.cautions] if start else []

    @property
    def visits_left_out(self) -> list[str]:
        """A note and not a refusal, so that a shorter duration can be tried on the same visits."""
        stated = self.planner.as_stated.assumptions
        if not (late := [f"{t:g}" for t in stated.earlier_visits if t > stated.duration]):
            return []
        visits = "visit at {} years is" if len(late) == 1 else "visits at {} years are"
        return [f"The {visits.format(listing(late))} after the trial's end, and so left out."]

    @property
    def figures(self) -> dict[str, str]:
        plan, funnel = self.planner.as_stated, self.planner.chosen
        return {
            "Visits at, years": ", ".join(f"{years:.3g}" for years in plan.visits),
            "Controls": f"{plan.per_arm:,}",
            "Enrolled": f"{plan.total:,}",
            "Approached": f"{funnel.counts['approach']:,.0f}",
            "Cost": f"{funnel.cost:,.0f}",
            "Years to finish": f"{funnel.years:.1f}",
        }

    def best(self, name: str) -> str | None:
        """The query of the cheapest or the fastest. A run's own have the cohort's cut-offs."""
        if self.start and self.start.trial.funnel:
            return None
        found = getattr(self.planner.with_alternatives, name)
        cutoffs = {
            "risk_cutoff": found.cutoffs.get("risk"),
            "blood_sensitivity": found.sensitivities.get("blood"),
            "blood_rule_in": found.sensitivities.get("blood_rule_in"),
            "selected": found.selected,
        }
        shown = {key: ENTRIES[key].shown(value) if value else "" for key, value in cutoffs.items()}
        return urlencode(self.query | shown)


def _side_by_side(this: Design, other: Design) -> list[tuple[str, str, str]]:
    """Every figure, and the inputs that differ."""
    ours, theirs = this.inputs, other.inputs
    differing = [label for label in ours | theirs if ours.get(label) != theirs.get(label)]
    rows = [(label, figure, other.figures[label]) for label, figure in this.figures.items()]
    return rows + [(label, ours.get(label, "–"), theirs.get(label, "–")) for label in differing]


def _page(request: Request, site: Site, template: str) -> Response:
    query = dict(request.query_params.multi_items())
    design, beside = Design(site, query), query.get("beside", "")
    saved = site.kept.designs() if beside or template == "planner.html" else {}
    context: dict[str, Any] = {}
    try:
        context["plan"] = design.planner.as_stated
        if "alternatives" in query:
            context["whole"] = design.planner.with_alternatives
        if beside in saved:
            context["rows"] = _side_by_side(design, Design(site, saved[beside].form))
    except ProdromaError as error:
        context["error"] = plan_form.problem_in(design.form, error)
    except HTTPException:
        context["error"] = problem_of("The saved design's run has been deleted.", {"": BESIDE})

    def entered(names: str) -> Markup:
        typed = tuple((name, design.form[name]) for name in names.split())
        return _fields(typed, context.get("error"))

    return page(
        request,
        template,
        design=design,
        start=design.start,
        beside=beside,
        saved=saved,
        entered=entered,
        entries=ENTRIES,
        courses=plan_form.COURSES,
        stages=STAGE_NAMES,
        unsaved=query.get("unsaved"),
        is_orphan=lambda each: is_orphan(site.kept, each),
        **context,
    )


@router.get("")
def planner(request: Request, site: Here) -> Response:
    """With `alternatives` in its query, the page has those too."""
    return _page(request, site, "planner.html")


@router.get("/result")
def result(request: Request, site: Here) -> Response:
    """The part of the page that follows the form."""
    return _page(request, site, "plan_result.html")


@router.get("/design.csv")
def table(request: Request, site: Here) -> Response:
    design = Design(site, request.query_params)
    plan, start = design.planner.with_alternatives, design.start
    notes = [plan.answer, plan.trial.answer, *plan.details, *plan.notes]
    notes += [*design.visits_left_out, *design.run_cautions, *(start.notes if start else ())]
    notes += [SIMULATED, FOR_RESEARCH] if plan.simulated else [FOR_RESEARCH]
    rows = [("Input", *each) for each in design.inputs.items()]
    rows += [("Result", *each) for each in design.figures.items()]
    rows += [("Cost", STAGE_NAMES[s], f"{cost:,.0f}") for s, cost in plan.funnel.costs.items()]
    rows += [("Note", "", note) for note in notes]
    content = to_csv(pd.DataFrame(rows, columns=["part", "name", "value"]))
    return download(content, "design.csv", "text/csv")


@router.post("/designs")
def save(request: Request, site: Here, form: Fields) -> Response:
    design = Design(site, dict(parse_qsl(form.get("design", ""), keep_blank_values=True)))
    title = form.get("title", "")[:LONGEST_TITLE]
    try:
        usual = f"{design.planner.as_stated.total:,} enrolled, {design.form['slowing']}% slowing"
    except ProdromaError:
        return go_to(request, f"/planner?{urlencode(design.query | {'unsaved': title})}")
    start = design.start.without_run() if design.start else None
    site.kept.add_design(SavedDesign(title=title or usual, form=design.query, start=start))
    return go_to(request, f"/planner?{urlencode(design.query)}#saved")


@router.get("/designs/{id}/delete")
def ask_to_delete(request: Request, site: Here, id: str) -> Response:
    if not (design := site.kept.designs().get(id)):
        raise HTTPException(404, "There is no such design. It may have been deleted.")
    return confirm(
        request, f"Delete “{design.title}”?", "This deletes the saved design.", "/planner"
    )


@router.post("/designs/{id}/delete")
def delete(request: Request, site: Here, id: str) -> Response:
    site.kept.delete_file(DESIGNS, id)
    return go_to(request, "/planner")
