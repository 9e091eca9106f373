"""A study's runs: following, reading, comparing, renaming, resuming and deleting them."""

from dataclasses import replace
from html import escape
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from prodroma.errors import ProdromaError
from prodroma.report.sections import accuracy, added_value
from prodroma.report.sections.answer import all_notes, answer
from prodroma.report.sections.base import side_by_side
from prodroma.study.held_out import Finished, compare_runs
from prodroma.study.request import STUDY
from prodroma.study.results import Results
from prodroma.web import uploads
from prodroma.web.corrections import READING
from prodroma.web.history import KeptRun
from prodroma.web.pages.evaluation import overlap_warning
from prodroma.web.pages.question import CONTROLS, RUNNING
from prodroma.web.refusals import Control, problem_of
from prodroma.web.rendering import back_of, confirm, download, go_to, page, root_of
from prodroma.web.repeating import command_for
from prodroma.web.saved_starts import what_stays
from prodroma.web.site import OUTDATED, Here, NamedRun, NamedStudy, Site, offers_of
from prodroma.web.titles import analysis_titles
from prodroma.web.uploads import Fields
from prodroma.web.workspace import Study

router = APIRouter(prefix="/studies/{study}")

LONGEST_TITLE = 300
AGAIN = Control("again", "Repeat with changes")
COMPARING = {"first": Control("first", "First"), "": Control("second", "Compare with")}
FORMS = {"study": "design", "accuracy": "accuracy", "validation": "validation"}
# The report's styles and pictures are inside it, and it runs nothing.
REPORT_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
)


def _analyses(study: Study) -> dict[str, tuple[str, Finished]]:
    """Those that can be compared, oldest first, each with its words."""
    found = {}
    for run in reversed(study.runs()):
        if results := run.results:
            titles = analysis_titles(results)
            for each in (analysis for analysis in results.done if analysis.is_whole):
                title = titles[each.name] if len(results.done) > 1 else run.record.title
                finished = Finished(run.output, results, each)
                found[f"{run.number}:{each.name}"] = f"Run {run.number}: {title}", finished
    return found


@router.get("/runs")
def runs(
    request: Request, site: Here, study: NamedStudy, first: str = "", second: str = ""
) -> Response:
    analyses = _analyses(study)
    context: dict[str, Any] = {}
    if first in analyses and second in analyses:
        try:
            if first == second:
                raise ProdromaError("Choose two different ones.")
            context["paired"] = compare_runs(analyses[first][1], analyses[second][1])
        except ProdromaError as error:
            context["error"] = problem_of(error, COMPARING)
    elif len(analyses) > 1:
        *_, first, second = analyses
    return page(
        request,
        "runs.html",
        study=study,
        runs=[(run, site.runs.status(run)) for run in study.runs()],
        analyses=analyses,
        form={"first": first, "second": second},
        **context,
    )


def _compared(results: Results) -> list[str]:
    """What the report opens with, where sets of predictors were compared."""
    models = side_by_side(results)[0]
    blocks = added_value.finding(results, models, with_tiles=False) if len(models) > 1 else ()
    return [each for each in blocks if isinstance(each, str)]


def _findings(run: KeptRun) -> dict[str, Any]:
    results = run.finished()
    if not isinstance(results, Results):
        paragraphs = [each for each in accuracy.answer(results) if isinstance(each, str)]
        return {"results": results, "paragraphs": paragraphs, "notes": results.notes}
    titles = analysis_titles(results)
    whole = [each for each in results.done if each.is_whole]
    return {
        "results": results,
        "paragraphs": [*_compared(results), *answer(results, results.main)],
        "cautions": [*overlap_warning(results), *results.main.cautions],
        "notes": all_notes(results),
        "analyses": [(titles[each.name], each) for each in whole],
        "trials": {a.name: titles[a.name] for a in results.done if a.trial and a.trial.declines},
    }


def _again(control: Control, place: str) -> Control:
    """The way to any other control is to ask again, where a refusal brings it up."""
    return replace(AGAIN, advice=f"{control.mend}, {place}")


def _page(request: Request, site: Site, study: Study, run: KeptRun, **context: Any) -> Response:
    status, home = site.runs.status(run), f"{root_of(request)}/studies/{study.id}"
    again = f"{home}/{FORMS[run.record.kind]}?like={run.number}"
    controls = {key: _again(each, "in a repeat of the run") for key, each in CONTROLS.items()}
    controls |= {key: _again(each, "on the page “Check the data”") for key, each in READING.items()}
    controls[""] = AGAIN
    if status.state == "finished":
        context |= _findings(run) | {"offers": list(offers_of(study, run))}
    return page(
        request,
        "run.html",
        study=study,
        run=run,
        progress=status,
        again=again,
        command=command_for(run.record, study.own_names),
        back=run.address,
        outdated=study.is_outdated(run) and OUTDATED,
        in_words=lambda text: problem_of(text, controls),
        suffixes=uploads.COHORTS,
        **context,
    )


@router.get("/runs/{run}")
def one(request: Request, site: Here, study: NamedStudy, run: NamedRun) -> Response:
    return _page(request, site, study, run)


@router.post("/runs/{run}/cancel")
def cancel(request: Request, site: Here, run: NamedRun, form: Fields) -> Response:
    site.runs.cancel(run.folder)
    return go_to(request, back_of(form) or run.address)


@router.post("/runs/{run}/resume")
def resume(request: Request, site: Here, study: NamedStudy, run: NamedRun) -> Response:
    try:
        if not run.is_finished:
            site.runs.start(study, lambda: run)
    except ProdromaError as error:
        return _page(request, site, study, run, error=problem_of(error, RUNNING))
    return go_to(request, run.address)


@router.post("/runs/{run}/rename")
def rename(request: Request, run: NamedRun, form: Fields) -> Response:
    run.save(title=form.get("title", "")[:LONGEST_TITLE] or run.record.title)
    return go_to(request, run.address)


@router.get("/runs/{run}/delete")
def ask_to_delete(request: Request, site: Here, study: NamedStudy, run: NamedRun) -> Response:
    loss = "This deletes its report, its results and its calculators. The data stays."
    stays = what_stays(site.kept, study, run)
    return confirm(request, f"Delete “{run.record.title}”?", loss, run.address, stays)


@router.post("/runs/{run}/delete")
def delete(request: Request, site: Here, study: NamedStudy, run: NamedRun) -> Response:
    site.delete(study, run)
    return go_to(request, f"/studies/{study.id}/runs")


@router.get("/runs/{run}/report")
def report(request: Request, study: NamedStudy, run: NamedRun) -> Response:
    run.finished()
    back = f'<p class="back"><a href="{root_of(request)}{run.address}">Back to the run</a></p>'
    warning = f'<p class="caution">{escape(OUTDATED)}</p>' if study.is_outdated(run) else ""
    html = (run.output / "report.html").read_text("utf-8")
    html = html.replace("<main>", f"<main>{back}{warning}", 1).replace("</main>", f"{back}</main>")
    return HTMLResponse(html, headers={"content-security-policy": REPORT_POLICY})


@router.get("/runs/{run}/study.toml")
def study_file(run: NamedRun) -> Response:
    return download(run.study_file(), STUDY, "application/toml")


@router.get("/runs/{run}/results.zip")
def archive(run: NamedRun, private: bool = False) -> Response:
    name = "results-with-private.zip" if private else "results.zip"
    return download(run.archive(private), name, "application/zip")
