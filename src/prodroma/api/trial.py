"""A trial's size, and its funnel and cost, from stated figures or from a run's."""

from typing import TYPE_CHECKING, Any

from prodroma.config import check, merged
from prodroma.errors import StudyError
from prodroma.files import Place
from prodroma.trials.analyses.catalogue import ANALYSES
from prodroma.trials.assumptions import Assumptions
from prodroma.trials.planner import Planner, TrialPlan
from prodroma.trials.power import Power, PowerQuestion, solve
from prodroma.trials.results import TrialResults
from prodroma.trials.run_start import RunStart

if TYPE_CHECKING:
    from prodroma.api.run_folder import Run

# With the types of their questions and answers, from which the web app makes forms and schemas.
__all__ = [
    "ANALYSES",
    "Assumptions",
    "Planner",
    "Power",
    "PowerQuestion",
    "RunStart",
    "TrialPlan",
    "TrialResults",
    "plan",
    "power",
    "run_start",
]


def power(**figures: Any) -> Power:
    """Solve for the size; given `per_arm`, for the power; given no `slowing`, for that."""
    return solve(check(PowerQuestion, merged({}, figures), "The trial"))


def run_start(run: "Run | Place", which: str | None) -> RunStart:
    from prodroma.api.run_folder import load_results

    results = load_results(run)
    trials = {a.name: a.trial for a in results.done if a.trial and a.trial.declines}
    if not (trial := trials.get(which or next(iter(trials), ""))):
        named = f" for {which!r}" if which else ""
        raise StudyError(f"The run has no trial{named}. Add [trial] to its study file.")
    return RunStart(trial, results.simulated)


def plan(run: "Run | Place | None" = None, which: str | None = None, /, **keys: Any) -> TrialPlan:
    """Size, funnel and cost. `keys` are those of docs/trials.md, over any that `run` supplies.

    `which` names one of the run's analyses; by default, the first with a trial.
    """
    return Planner(None if run is None else run_start(run, which), keys).with_alternatives
