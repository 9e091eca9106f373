"""A saved design outlasts its run, since it keeps the figures that it started from."""

from collections.abc import Mapping
from contextlib import suppress

from fastapi import HTTPException

from prodroma.phrases import listing
from prodroma.web.history import KeptRun
from prodroma.web.trial_start import Start, start_of
from prodroma.web.workspace import SavedDesign, Study, Workspace


def find_start(workspace: Workspace, query: Mapping[str, str]) -> Start | None:
    """From the run that the query names; or once that is deleted, from a saved design."""
    if not query.get("study"):
        return None
    try:
        study = workspace.study(query["study"])
        run = study.run(query["run"]) if query.get("run") else study.latest_finished()
    except HTTPException:
        for each in workspace.designs().values():
            if each.start and each.start.query.items() <= dict(query).items():
                return each.start
        raise
    if start := start_of(run, query.get("which"), study.is_outdated(run)):
        return start
    raise HTTPException(404, "This run has no such trial. Repeat it, and size a trial too.")


def is_orphan(workspace: Workspace, design: SavedDesign) -> bool:
    """Whether it kept no figures, and its run is gone."""
    try:
        if not design.start:
            find_start(workspace, design.form)
    except HTTPException:
        return True
    return False


def _saved_from(workspace: Workspace, study: Study, run: KeptRun | None) -> dict[str, SavedDesign]:
    source = {"study": study.id} | ({"run": str(run.number)} if run else {})
    return {id: d for id, d in workspace.designs().items() if source.items() <= d.form.items()}


def keep_starts(workspace: Workspace, study: Study, run: KeptRun | None = None) -> None:
    """Before a deletion, since older designs were saved without their run's figures."""
    for id, design in _saved_from(workspace, study, run).items():
        with suppress(HTTPException):
            if start := find_start(workspace, design.form):
                workspace.change_design(
                    id, design.model_copy(update={"start": start.without_run()})
                )


def what_stays(workspace: Workspace, study: Study, run: KeptRun | None = None) -> str:
    """For the page that asks before a deletion."""
    if not (titles := [f"“{d.title}”" for d in _saved_from(workspace, study, run).values()]):
        return ""
    return (
        f"Saved designs stay, with the summary figures that they started from: {listing(titles)}. "
        "Those hold nothing personal, and can be deleted in the planner."
    )
