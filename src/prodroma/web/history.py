"""A study's runs. Each has a numbered folder, with what it asked and, once it ends, its results."""

import io
import shutil
import zipfile
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from fastapi import HTTPException
from pydantic import BaseModel, Field, TypeAdapter

from prodroma.config import heading_of, read_toml, to_toml
from prodroma.files import PRIVATE, RESULTS, Folder, explained, write_file
from prodroma.study.accuracy.results import AccuracyResults
from prodroma.study.request import STUDY
from prodroma.study.results import Results

RECORD, MODEL = "run.json", "model.json"
Kind = Literal["study", "accuracy", "validation"]
_ANY_RESULTS: TypeAdapter[Results | AccuracyResults] = TypeAdapter(Results | AccuracyResults)


def _listed(texts: str | list[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else texts


def now() -> datetime:
    return datetime.now().astimezone()


class Record(BaseModel):
    """`form` is the question as it was typed, and `reading` how the files were read for it."""

    format: Literal[1] = 1
    kind: Kind = "study"
    title: str
    started: datetime = Field(default_factory=now)
    form: list[tuple[str, str]] = []
    reading: dict[str, Any] = {}
    # The arguments of `accuracy` or `validate`. A study has its study file instead.
    keys: dict[str, Any] = {}
    # Without results and without this, it was running when the server stopped.
    ended: Literal["cancelled", "failed"] | None = None
    message: str = ""


@lru_cache(maxsize=64)
def _results(folder: Path, written: int) -> Results | AccuracyResults:
    Folder(folder).settle()
    return _ANY_RESULTS.validate_json((folder / RESULTS).read_bytes())


@dataclass
class KeptRun:
    """`names` are the cohort's files as their owner named them."""

    folder: Path
    names: list[str]

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def study_id(self) -> str:
        return self.folder.parents[1].name

    @property
    def address(self) -> str:
        return f"/studies/{self.study_id}/runs/{self.number}"

    @property
    def output(self) -> Path:
        return self.folder / "results"

    @cached_property
    def record(self) -> Record:
        return Record.model_validate_json((self.folder / RECORD).read_bytes())

    def save(self, **changes: Any) -> None:
        """Over the record on disk, since a run may be renamed while it goes on."""
        self.__dict__.pop("record", None)
        self.record = self.record.model_copy(update=changes)
        write_file(self.folder / RECORD, self.record.model_dump_json().encode())

    @property
    def is_finished(self) -> bool:
        return (self.output / RESULTS).is_file()

    def finished(self) -> Results | AccuracyResults:
        if not self.is_finished:
            raise HTTPException(404, "This run has no results yet.")
        return _results(self.output, (self.output / RESULTS).stat().st_mtime_ns)

    @property
    def results(self) -> Results | None:
        """Those of a model: a study's or a validation's."""
        found = self.finished() if self.is_finished else None
        return found if isinstance(found, Results) else None

    def form(self) -> list[tuple[str, str]]:
        """The question as it was typed; or, if it came from a script, as its keys."""
        if self.record.form or self.record.kind != "study":
            return self.record.form
        stated = read_toml(self.folder / STUDY)
        fields = [(key, stated.pop(key)) for key in ("outcome", "where") if key in stated]
        others = stated.keys() - {"data", "title", *self.record.reading}
        more = to_toml({key: value for key, value in stated.items() if key in others})
        return [("ask", "expression"), *fields, ("more", more.decode())]

    def remarks(self) -> list[str]:
        """What fitting a recipe changed."""
        file = self.folder / STUDY
        return heading_of(file.read_text("utf-8")) if file.is_file() else []

    def study_file(self) -> bytes:
        """That of the results, as it reads from a folder that also holds the data."""
        self.finished()
        if self.record.kind != "study":
            raise HTTPException(404, "Only a run that fits a model has a study file.")
        names, stated = self.names, read_toml(self.output / STUDY)
        if "at_baseline" in stated:
            stored = (Path(each).name for each in _listed(stated["data"]))
            own = dict(zip(stored, names, strict=True))
            stated["at_baseline"] = [own.get(name, name) for name in _listed(stated["at_baseline"])]
        return to_toml(
            stated | {"data": names if len(names) > 1 else names[0]},
            [
                f"Put this beside {', '.join(names)}, then: prodroma run {STUDY} -o results",
                *self.remarks(),
            ],
        )

    def archive(self, private: bool) -> bytes:
        self.finished()
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            if self.record.kind == "study":
                archive.writestr(STUDY, self.study_file())
            for file in sorted(self.output.rglob("*")):
                name = PurePosixPath(file.relative_to(self.output).as_posix())
                left_out = (STUDY,) if private else (STUDY, PRIVATE)
                is_hidden = any(part.startswith(".") for part in name.parts)
                if file.is_file() and not is_hidden and name.parts[0] not in left_out:
                    archive.write(file, str(name))
        return packed.getvalue()

    def delete(self) -> None:
        with explained(self.folder):
            shutil.rmtree(self.folder)
        _results.cache_clear()
