"""The JSON API. Each route hands its request to a public function."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Response, UploadFile
from pydantic import BaseModel, Field

import prodroma
from prodroma.api.trial import Assumptions, Power, PowerQuestion, TrialPlan
from prodroma.cohort.inspection import Inspection
from prodroma.config import Strict
from prodroma.models.applying import Applying
from prodroma.models.calculation import Calculation, source_of
from prodroma.models.questions import Answer, Question
from prodroma.notices import Source
from prodroma.risks.blood import BloodTest
from prodroma.risks.person import Risk
from prodroma.study.accuracy.results import AccuracyResults
from prodroma.study.results import Results
from prodroma.web.batch import scored
from prodroma.web.history import Kind
from prodroma.web.runs import Status
from prodroma.web.site import Here, NamedModel, NamedRun, NamedStudy
from prodroma.web.uploads import settings_of


class Refusal(BaseModel):
    detail: str = Field(description="What to mend.")


_REFUSALS: Any = {"4XX": {"model": Refusal, "description": "Refused"}}
figures = APIRouter(tags=["From published or stated figures"], responses=_REFUSALS)
models = APIRouter(prefix="/models", tags=["Models"], responses=_REFUSALS)
studies = APIRouter(prefix="/studies", tags=["Studies"], responses=_REFUSALS)


def _example(**body: Any) -> Any:
    return Body(examples=[body])


class RiskQuestion(Strict):
    age: float | str = Field(description="From 50 to 90.", examples=[72])
    stage: str = Field(description="normal, mci or ad_dementia.", examples=["mci"])
    apoe: str | bool | None = Field(None, description="A genotype, carrier or non-carrier.")
    blood_test: str | None = Field(None, description="A name from /api/blood-tests.")
    blood_result: str | None = Field(None, description="negative, intermediate or positive.")
    setting: str | None = Field(None, description="primary or specialist.")
    approximation: bool = Field(False, description="From Table 1; not the authors' model.")
    recall_errors: float | str | None = Field(None, description="For the approximation: 0 to 10.")
    mmse_subscore: float | str | None = Field(None, description="For the approximation: 0 to 13.")


class Entries(Strict):
    values: dict[str, Answer] = Field(description="By the names of the model's questions.")
    earlier: list[dict[str, Answer]] = Field(
        [], description="Past visits, each with years_ago and any questions that are repeated."
    )
    below: float | None = Field(None, description="Add the chance of a score below this.")
    above: float | None = Field(None, description="Add the chance of a score above this.")
    impute: bool = Field(False, description="Impute a blank, as the model was trained to.")
    as_written: bool = Field(False, description="Accept a value that looks to be in another unit.")


class Listed(BaseModel):
    id: str
    title: str


class Described(Listed):
    outcome: str
    source: Source
    simulated: bool
    questions: list[Question]


class ListedRun(Status):
    kind: Kind
    title: str
    started: datetime
    outdated: bool = Field(description="Whether the files are now read otherwise.")


class Design(Strict):
    recipe: str | None = Field(None, description="A paper, such as palmqvist-2019.")
    keys: dict[str, Any] = Field({}, description="Those of a study file, without data.")


@figures.post("/risk")
async def risk(
    site: Here, asked: Annotated[RiskQuestion, _example(age=72, stage="mci", apoe="3/4")]
) -> Risk:
    """The probability of amyloid from published figures."""
    stated = asked.model_dump(exclude={"blood_test"})
    return prodroma.risk(**stated, blood_test=site.blood_test(asked.blood_test))


@figures.get("/risk")
async def risk_by_query(site: Here, asked: Annotated[RiskQuestion, Query()]) -> Risk:
    """The same, from a query string."""
    return await risk(site, asked)


@figures.get("/blood-tests")
def blood_tests(site: Here) -> dict[str, BloodTest]:
    """The blood tests on offer, with their counts and sources."""
    return site.blood_tests()


@figures.post("/power")
def power(
    asked: Annotated[
        PowerQuestion,
        _example(
            slope=0.5, slope_variance=0.1, residual_variance=0.16, visits=[0, 1, 2], slowing=0.25
        ),
    ],
) -> Power:
    """A trial's size, power or detectable effect."""
    return prodroma.power(**asked.model_dump(exclude_unset=True))


@figures.post("/plan")
def plan(
    asked: Annotated[Assumptions, _example(slowing=0.3, risk_cutoff=0.5, prices={"confirm": 3000})],
) -> TrialPlan:
    """A trial's size, screening funnel and cost."""
    return prodroma.plan(**asked.model_dump(exclude_unset=True))


@models.get("")
def list_models(site: Here) -> list[Listed]:
    """The models on offer."""
    return [Listed(id=offer.id, title=offer.title) for offer in site.offers()]


@models.get("/{model}")
def describe_model(offer: NamedModel) -> Described:
    """What a model predicts, and the values that it asks for."""
    model = offer.load()
    return Described(
        id=offer.id,
        title=offer.title,
        outcome=model.outcome,
        source=source_of(model),
        simulated=model.simulated,
        questions=prodroma.questions(model),
    )


@models.post("/{model}/calculate")
def calculate(offer: NamedModel, asked: Entries) -> Calculation:
    """One person's prediction, with what drove it."""
    return prodroma.calculate(offer.load(), **dict(asked))


@models.post("/{model}/predict")
async def predict(
    site: Here,
    offer: NamedModel,
    file: UploadFile,
    explain: bool = False,
    format: Literal["json", "csv", "xlsx"] = "json",
    settings: str = "",
) -> Response:
    """A row for each person in an uploaded table. Its settings are lines of key=value."""
    return await scored(site, offer, file, explain, format, settings_of(settings, Applying))


@studies.get("")
def list_studies(site: Here) -> list[Listed]:
    """The studies in the workspace, newest first."""
    return [Listed(id=study.id, title=study.title) for study in site.kept.studies()]


@studies.post("", status_code=201)
def add_study(site: Here, files: list[UploadFile]) -> Listed:
    """Upload a cohort: one or more tables, or a zip."""
    study = site.kept.add_study(files)
    return Listed(id=study.id, title=study.title)


@studies.get("/{study}")
def status(site: Here, study: NamedStudy) -> Status:
    """How far its latest run has come."""
    return site.runs.status(study.latest())


@studies.delete("/{study}", status_code=204)
def delete_study(site: Here, study: NamedStudy) -> None:
    """Delete its files and every run."""
    site.delete(study)


@studies.get("/{study}/inspection")
def inspect(study: NamedStudy) -> Inspection:
    """What was recognised in its files."""
    return study.inspect()


@studies.post("/{study}/run", status_code=202)
def run(
    site: Here, study: NamedStudy, asked: Annotated[Design, _example(keys={"outcome": "amyloid"})]
) -> Status:
    """Start a run, from a recipe or from the keys of a study file."""
    request, _ = study.ask(asked.keys, asked.recipe)
    return site.runs.status(site.runs.start(study, lambda: study.add_study_run(request)))


@studies.post("/{study}/cancel")
def cancel(site: Here, study: NamedStudy) -> Status:
    """Stop its run. Earlier results stay."""
    site.runs.cancel(study.folder)
    return site.runs.status(study.latest())


@studies.get("/{study}/results")
def results(study: NamedStudy) -> Results | None:
    """The aggregates of the last model that it fitted or validated, as in results.json."""
    return study.latest_finished().results


@studies.get("/{study}/runs")
def list_runs(site: Here, study: NamedStudy) -> list[ListedRun]:
    """Every run, newest first."""
    return [
        ListedRun(
            **dict(site.runs.status(each)),
            **each.record.model_dump(include={"kind", "title", "started"}),
            outdated=study.is_outdated(each),
        )
        for each in study.runs()
    ]


@studies.get("/{study}/runs/{run}")
def run_status(site: Here, run: NamedRun) -> Status:
    """How far one run has come."""
    return site.runs.status(run)


@studies.get("/{study}/runs/{run}/results")
def run_results(run: NamedRun) -> Results | AccuracyResults:
    """The aggregates of one run."""
    return run.finished()
