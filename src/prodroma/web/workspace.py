"""The folder in which the web app keeps uploads and results, closed to other users."""

import re
import secrets
import shutil
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from pydantic import BaseModel, Field, TypeAdapter
from starlette.datastructures import UploadFile

import prodroma
from prodroma.cohort.inspection import Inspection
from prodroma.cohort.opening import Reading
from prodroma.config import check, merged, read_toml
from prodroma.errors import ProdromaError
from prodroma.files import explained, write_file
from prodroma.study.request import STUDY, Request
from prodroma.study.survey import Count, Survey, counts, request_for
from prodroma.web import uploads
from prodroma.web.history import RECORD, KeptRun, Kind, Record, now
from prodroma.web.migration import migrate
from prodroma.web.titles import study_title, unused
from prodroma.web.trial_start import Start
from prodroma.web.uploads import CHOICES

DESIGNS, DESIGN = "designs", "design.json"
_MIGRATING = threading.Lock()
EXAMPLE_PEOPLE = 800
_FORM = TypeAdapter(list[tuple[str, str]])


class Choices(BaseModel):
    """`reading` has a study file's keys on reading; `form` is the last design as typed."""

    files: list[str]
    # The same files as their owner named them.
    names: list[str] = []
    created: datetime = Field(default_factory=now)
    # A deleted run's number is not used again, so an address never comes to mean another model.
    runs_started: int = 0
    reading: dict[str, Any] = {}
    form: list[tuple[str, str]] = []
    # Further keys on how the files are read, as typed.
    settings: str = ""

    @property
    def keys(self) -> dict[str, Any]:
        corrected = {name: table for name, table in self.reading.items() if table}
        return merged(corrected, uploads.settings_of(self.settings, Reading))

    def headers(self, folder: Path) -> list[str]:
        """Every column's name, even of tables that cannot be read as a cohort yet."""
        files = [folder / name for name in self.files]
        tables = check(Reading, self.keys, "The settings").open_inputs(files).tables
        return list(dict.fromkeys(header for table in tables for header in table.headers if header))


class SavedDesign(BaseModel):
    """The planner's form, as it was typed, with the figures of any run that it started from."""

    title: str
    saved: datetime = Field(default_factory=now)
    form: dict[str, str]
    start: Start | None = None


@lru_cache(maxsize=2)
def _survey(folder: Path, stored: str) -> Survey:
    choices = Choices.model_validate_json(stored)
    return Survey([folder / name for name in choices.files], choices.keys)


@dataclass
class Study:
    """The uploaded files, how they are read, and every run on them."""

    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @cached_property
    def choices(self) -> Choices:
        with _MIGRATING:
            found = Choices.model_validate_json((self.folder / CHOICES).read_bytes())
            if (self.folder / STUDY).is_file():
                found.runs_started = migrate(self.folder, found.files, found.keys, found.form)
                write_file(self.folder / CHOICES, found.model_dump_json().encode())
                (self.folder / STUDY).unlink()
        return found

    @property
    def names(self) -> list[str]:
        return self.choices.names or self.choices.files

    @property
    def title(self) -> str:
        first, *others = self.names
        return f"{first} and {len(others)} more" if others else first

    @property
    def own_names(self) -> dict[str, str]:
        """By the names under which the files are stored, which messages use."""
        return dict(zip(self.choices.files, self.names, strict=True))

    @property
    def data(self) -> list[Path]:
        return [self.folder / name for name in self.choices.files]

    def runs(self) -> list[KeptRun]:
        """Newest first."""
        names = self.names
        found = [KeptRun(file.parent, names) for file in self.folder.glob(f"runs/*/{RECORD}")]
        return sorted(found, key=lambda run: run.number, reverse=True)

    def run(self, number: int | str) -> KeptRun:
        if run := next((each for each in self.runs() if str(each.number) == str(number)), None):
            return run
        raise HTTPException(404, "There is no such run. It may have been deleted.")

    def latest(self) -> KeptRun | None:
        return next(iter(self.runs()), None)

    def latest_finished(self) -> KeptRun:
        if run := next((each for each in self.runs() if each.results), None):
            return run
        raise HTTPException(404, "This study has no results yet. Run it first.")

    def is_outdated(self, run: KeptRun) -> bool:
        """Whether the files are now read otherwise than they were for this run."""
        return run.record.reading != self.choices.keys

    def save(self) -> None:
        write_file(self.folder / CHOICES, self.choices.model_dump_json().encode())

    def _draft_file(self, kind: Kind) -> Path:
        return self.folder / "drafts" / f"{kind}.json"

    def draft(self, kind: Kind) -> list[tuple[str, str]]:
        """The form for this kind of question, as it was left."""
        file = self._draft_file(kind)
        return _FORM.validate_json(file.read_bytes()) if file.is_file() else []

    def keep_draft(self, kind: Kind, form: Sequence[tuple[str, str]]) -> None:
        """One with `like` is an earlier run's, which has not been changed."""
        if "like" not in dict(form):
            typed = [(name, text) for name, text in form if name != "preview"]
            write_file(self._draft_file(kind), _FORM.dump_json(typed))

    def headers(self) -> list[str]:
        with uploads.unplaced(self.folder):
            return self.choices.headers(self.folder)

    def survey(self) -> Survey:
        stored = self.choices.model_dump_json(include={"files", "created", "reading", "settings"})
        with uploads.unplaced(self.folder):
            return _survey(self.folder, stored)

    def inspect(self) -> Inspection:
        return self.survey().inspection

    def ask(self, keys: Mapping[str, Any], recipe: str | None) -> tuple[Request, list[Count]]:
        """The study and its numbers of people, if it can start."""
        if "data" in keys:
            raise ProdromaError("The key data cannot be set here: it is the files that you gave.")
        keys = merged(self.choices.keys, keys if recipe else {**keys, "title": study_title(keys)})
        with uploads.unplaced(self.folder):
            request = request_for(self.data, keys, recipe)
            return request, counts(request)

    def add_run(self, record: Record, files: Callable[[Path], Mapping[str, bytes]]) -> KeptRun:
        """`files` gives, for the run's folder, whatever else it starts from."""
        self.choices = Study(self.folder).choices
        self.choices.runs_started += 1
        if record.kind == "study" and record.form:
            self.choices.form = record.form
        self.save()
        folder = self.folder / "runs" / str(self.choices.runs_started)
        record = record.model_copy(update={"reading": self.choices.keys})
        contents = {**files(folder), RECORD: record.model_dump_json().encode()}
        for name, content in contents.items():
            write_file(folder / name, content)
        return KeptRun(folder, self.names)

    def add_study_run(self, request: Request, form: Sequence[tuple[str, str]] = ()) -> KeptRun:
        """Asked again, a run that did not finish goes on from its last fit."""
        if (last := self.latest()) and last.record.kind == "study" and not last.is_finished:
            stated = read_toml(last.folder / STUDY) | {"data": None}
            if stated == request.stated | {"data": None} and not self.is_outdated(last):
                return last
        record = Record(title=study_title(request.stated), form=list(form))
        return self.add_run(record, request.files)

    def delete(self) -> None:
        for run in self.runs():
            run.delete()
        with explained(self.folder):
            shutil.rmtree(self.folder)
        _survey.cache_clear()


class Workspace:
    """Shelves of studies, models, blood tests and designs. Each has a folder, named here."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def prepared(self) -> Path:
        with explained(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder

    @contextmanager
    def _new(self, shelf: str) -> Iterator[Path]:
        """A folder that gets its name only once it is whole."""
        folder = self.prepared() / shelf / secrets.token_hex(8)
        unfinished = folder.with_name(f".{folder.name}")
        with explained(folder):
            folder.parent.mkdir(mode=0o700, exist_ok=True)
            unfinished.mkdir(mode=0o700)
            # The workspace may lie inside a repository, and cohorts must stay out of those.
            (folder.parent / ".gitignore").write_text("*\n", "utf-8")
        try:
            with uploads.unplaced(unfinished):
                yield unfinished
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)

    def _shelved(self, shelf: str) -> list[Path]:
        found = (self.folder / shelf).glob("*")
        return sorted(path for path in found if re.fullmatch("[0-9a-f]{16}", path.name))

    def files(self, shelf: str) -> dict[str, Path]:
        return {f.name: file for f in self._shelved(shelf) for file in f.glob("[!.]*")}

    def add_file(
        self, shelf: str, upload: UploadFile, suffixes: Collection[str], read: Callable[[Path], Any]
    ) -> str:
        """Kept only if it can be `read`."""
        with self._new(shelf) as folder:
            read(uploads.store(upload, folder, suffixes))
        return folder.name.lstrip(".")

    def delete_file(self, shelf: str, id: str) -> None:
        if file := self.files(shelf).get(id):
            with explained(file):
                shutil.rmtree(file.parent)

    def designs(self) -> dict[str, SavedDesign]:
        """Newest first, and no two with one title, though they may be stored so."""
        stored = [
            (id, SavedDesign.model_validate_json(file.read_bytes()))
            for id, file in self.files(DESIGNS).items()
        ]
        found: dict[str, SavedDesign] = {}
        for id, design in sorted(stored, key=lambda each: each[1].saved):
            design.title = unused(design.title, {each.title for each in found.values()})
            found[id] = design
        return dict(reversed(found.items()))

    def add_design(self, design: SavedDesign) -> None:
        design.title = unused(design.title, {each.title for each in self.designs().values()})
        with self._new(DESIGNS) as folder:
            write_file(folder / DESIGN, design.model_dump_json().encode())

    def change_design(self, id: str, design: SavedDesign) -> None:
        write_file(self.files(DESIGNS)[id], design.model_dump_json().encode())

    def studies(self) -> list[Study]:
        found = [
            Study(folder) for folder in self._shelved("studies") if (folder / CHOICES).is_file()
        ]
        return sorted(found, key=lambda study: study.choices.created, reverse=True)

    def study(self, id: str) -> Study:
        for folder in self._shelved("studies"):
            if folder.name == id:
                return Study(folder)
        raise HTTPException(404, "There is no such study. It may have been deleted.")

    def _add_study(self, fill: Callable[[Path], list[Path]], **stated: Any) -> Study:
        with self._new("studies") as folder:
            choices = Choices(files=[file.name for file in fill(folder)], **stated)
            choices.headers(folder)
            write_file(folder / CHOICES, choices.model_dump_json().encode())
        return self.study(folder.name.lstrip("."))

    def add_study(self, files: Sequence[UploadFile], **reading: Any) -> Study:
        if len(files) > uploads.MOST_FILES:
            raise ProdromaError(
                f"That is more than {uploads.MOST_FILES} files. Give them as a zip."
            )
        return self._add_study(
            lambda at: [uploads.store(f, at, uploads.COHORTS) for f in files],
            reading=reading,
            names=[uploads.own_name(file) for file in files],
        )

    def add_example(self) -> Study:
        def simulate(folder: Path) -> list[Path]:
            prodroma.simulate(EXAMPLE_PEOPLE, folder / "simulated-cohort.csv")
            return [folder / "simulated-cohort.csv"]

        return self._add_study(simulate)
