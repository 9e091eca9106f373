"""What one server has on offer: its models, its blood tests and its studies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, HTTPException, Request

import prodroma
from prodroma.api.model import ModelSource, analyses_of
from prodroma.api.run_folder import load_results
from prodroma.cohort.dictionary import variables
from prodroma.errors import ProdromaError
from prodroma.files import RESULTS, Place
from prodroma.models.approximation import approximation_names
from prodroma.models.calculation import source_of
from prodroma.models.model import Model
from prodroma.phrases import uncapitalised
from prodroma.risks.blood import BloodTest, load_blood_test, shipped_tests
from prodroma.web import uploads
from prodroma.web.history import KeptRun
from prodroma.web.runs import Runs
from prodroma.web.saved_starts import keep_starts
from prodroma.web.titles import analysis_titles, named, when
from prodroma.web.workspace import Study, Workspace

MODELS, BLOOD_TESTS = "models", "blood-tests"
TABLES_AT_ONCE = 2
OUTDATED = (
    "The amyloid rule, or how the files are read, has changed since this run. Its figures are "
    "those of the earlier reading."
)


@lru_cache(maxsize=8)
def _read(file: Path, written: int) -> Model:
    return prodroma.load_model(file)


def _model_in(file: Path) -> Model:
    return _read(file, file.stat().st_mtime_ns)


@dataclass(frozen=True)
class Offer:
    """A model, which is read only when it is used."""

    id: str
    title: str
    origin: str
    load: Callable[[], Model]
    # For a model that was fitted here: its run, and what the report says to beware of.
    run: KeptRun | None = None
    cautions: Sequence[str] = ()


def _offer(id: str, model: Model, origin: str) -> Offer:
    return Offer(id, source_of(model).name, origin, lambda: model)


def _given(number: int, source: ModelSource, analysis: str | None) -> Offer:
    """A run's folder also has its study's title and cautions."""
    model = prodroma.load_model(source, analysis)
    offer = _offer(f"model-{number}", model, "Given at start-up")
    if not model.published:
        inputs = dict.fromkeys(each.label for part in model.parts for each in part.inputs)
        offer = replace(offer, title=f"{offer.title} from {named([*map(uncapitalised, inputs)])}")
    if not (isinstance(source, str | Path) and (Path(source) / RESULTS).is_file()):
        return offer
    results = load_results(source)
    cautions = [text for each in results.done if each.name == model.name for text in each.cautions]
    return replace(offer, origin=f"From the study “{results.title}”", cautions=cautions)


def offers_of(study: Study, run: KeptRun) -> Iterator[Offer]:
    if not (results := run.results):
        return
    titles, record = analysis_titles(results), run.record
    # The first run's models keep the addresses that release 0.1.0 gave them.
    stem = study.id if run.number == 1 else f"{study.id}-{run.number}"
    outdated = [OUTDATED] if study.is_outdated(run) else []
    for number, analysis in enumerate(results.done):
        if analysis.model:
            yield Offer(
                f"{stem}-{number}",
                titles[analysis.name],
                f"From “{record.title}”, run {run.number} on {study.title}, {when(record.started)}",
                partial(_model_in, run.output / analysis.model),
                run,
                [*outdated, *analysis.cautions],
            )


class Site:
    """Without a workspace it is a public calculator, and keeps nothing."""

    def __init__(
        self,
        workspace: Workspace | None,
        models: Sequence[ModelSource] = (),
        blood_tests: Sequence[Place] = (),
        analysis: str | None = None,
    ) -> None:
        self.workspace, self.runs = workspace, Runs()
        self.scoring = CapacityLimiter(TABLES_AT_ONCE)
        self.most_upload_bytes = (
            uploads.MOST_UPLOAD_BYTES if workspace else uploads.MOST_PUBLIC_UPLOAD_BYTES
        )
        # A public calculator shows only the model that was meant.
        offers_all = workspace and not analysis
        named_models = [
            (source, name)
            for source in models
            for name in (analyses_of(source) if offers_all else [analysis])
        ]
        self.given = [_given(number, *each) for number, each in enumerate(named_models, start=1)]
        self._tests = shipped_tests() | {
            f"test-{number}": load_blood_test(file) for number, file in enumerate(blood_tests, 1)
        }

    @property
    def kept(self) -> Workspace:
        assert self.workspace
        return self.workspace

    def offers(self, near: str = "") -> Iterator[Offer]:
        """The approximations come last. With `near`, only that model's study is opened."""
        yield from self.given
        if not self.workspace:
            return
        for id, file in self.workspace.files(MODELS).items():
            added = when(datetime.fromtimestamp(file.stat().st_mtime).astimezone())
            yield Offer(id, file.name, f"Uploaded {added}", partial(_model_in, file))
        for study in self.workspace.studies():
            for run in study.runs() if not near or near.startswith(study.id) else ():
                yield from offers_of(study, run)
        for name in approximation_names():
            yield _offer(
                name, prodroma.load_model(name), "An approximation, not the authors' model"
            )

    def find(self, id: str) -> Offer | None:
        return next((each for each in self.offers(id) if each.id == id), None) if id else None

    def offer(self, id: str) -> Offer:
        if offer := self.find(id):
            return offer
        raise HTTPException(404, "There is no such model. It may have been deleted.")

    def delete(self, study: Study, run: KeptRun | None = None) -> None:
        """The run, or else the whole study."""
        self.runs.cancel((run or study).folder)
        keep_starts(self.kept, study, run)
        (run or study).delete()

    def blood_tests(self) -> dict[str, BloodTest]:
        uploaded = self.kept.files(BLOOD_TESTS)
        return self._tests | {id: load_blood_test(file) for id, file in uploaded.items()}

    def blood_test(self, id: str | None) -> BloodTest | None:
        """By its name here, and never by a path."""
        if not id:
            return None
        if test := self._tests.get(id) or self.blood_tests().get(id):
            return test
        raise ProdromaError(
            f"There is no blood test {id!r:.60}. Give one of {', '.join(self.blood_tests())}."
        )


def own_predictors(site: Site, id: str) -> tuple[str, ...]:
    """What a model asks for that is not among the known variables."""
    offer = site.find(id)
    names = [each.name for each in prodroma.questions(offer.load())] if offer else []
    return tuple(name for name in names if name not in variables())


async def _site(request: Request) -> Site:
    return request.app.state.site


Here = Annotated[Site, Depends(_site)]


async def _named_offer(model: str, site: Here) -> Offer:
    """Only those in the workspace wait for the disk, and so need a thread."""
    given = next((each for each in site.given if each.id == model), None)
    return given or await to_thread.run_sync(site.offer, model)


def _named_study(study: str, site: Here) -> Study:
    return site.kept.study(study)


NamedModel = Annotated[Offer, Depends(_named_offer)]
NamedStudy = Annotated[Study, Depends(_named_study)]


def _named_run(study: NamedStudy, run: int) -> KeptRun:
    return study.run(run)


NamedRun = Annotated[KeptRun, Depends(_named_run)]
