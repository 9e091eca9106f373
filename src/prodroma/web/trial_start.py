"""What a design takes from a run. It is all from results.json, so it holds nothing personal."""

from pydantic import BaseModel

from prodroma.api.trial import TrialResults
from prodroma.models.outcome_words import outcome_words, population_words
from prodroma.report.sections.answer import chance_caution
from prodroma.report.sections.trial_words import trial_answer
from prodroma.web.history import KeptRun
from prodroma.web.titles import analysis_titles


class Start(BaseModel, frozen=True):
    """`query` names the study, the run and its analysis."""

    query: dict[str, str]
    title: str
    trial: TrialResults
    is_simulated: bool
    is_outdated: bool
    facts: dict[str, str]
    answer: list[str]
    cautions: list[str]
    notes: list[str]
    # The run's page, and its other analyses with a trial, for as long as it is there.
    address: str = ""
    others: dict[str, str] = {}

    def __hash__(self) -> int:
        return hash(tuple(self.query.values()))

    def without_run(self) -> "Start":
        return self.model_copy(update={"address": "", "others": {}})


def start_of(run: KeptRun, which: str | None, is_outdated: bool) -> Start | None:
    """By default, from its first analysis with a trial."""
    results = run.results
    trials = {a.name: a for a in (results.done if results else ()) if a.trial and a.trial.declines}
    analysis = trials.get(which or next(iter(trials), ""))
    if not (results and analysis and analysis.trial):
        return None
    titles = analysis_titles(results)
    return Start(
        query={"study": run.study_id, "run": str(run.number), "which": analysis.name},
        title=run.record.title,
        trial=analysis.trial,
        is_simulated=results.simulated,
        is_outdated=is_outdated,
        facts={
            "Run": f"{run.record.title} (run {run.number})",
            "Endpoint": outcome_words(analysis.trial.endpoint),
            "Population": population_words(analysis.where) if analysis.where else "Everyone",
            "Selected by": titles[analysis.name],
        },
        answer=trial_answer(analysis),
        cautions=[*analysis.cautions, *chance_caution(analysis.kind, analysis.performance)],
        notes=analysis.notes,
        address=run.address,
        others={name: titles[name] for name in trials if name != analysis.name},
    )
