"""A finished run, and the folder that it is written to."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import pandas as pd

from prodroma.errors import StudyError
from prodroma.files import PRIVATE, RESULTS, Folder, Place
from prodroma.models.model import Model
from prodroma.report.spreadsheets import to_csv
from prodroma.validation.metrics.base import Performance

# `predict` takes a run or a file, and need not load the types of results for a file.
if TYPE_CHECKING:
    from prodroma.study.outputs import Outputs  # noqa: F401
    from prodroma.study.results import Results

PREDICTIONS = f"{PRIVATE}/predictions.csv"
# Checked before a run starts, so that it does not end in a refusal.
ALWAYS_WRITTEN = (RESULTS, "report.html", "report.docx", PREDICTIONS)
T = TypeVar("T")


@dataclass(repr=False)
class Reported(ABC, Generic[T]):
    """Results with a report, which may have been written to a `folder`."""

    _outputs: T
    folder: Path | None = None

    @property
    @abstractmethod
    def _report(self) -> dict[str, bytes]: ...

    @abstractmethod
    def files(self) -> dict[str, bytes]:
        """All that the folder holds but a study file, by name."""

    def written(self, output: Place | None, inputs: Iterable[Path]) -> Self:
        """Never over a study's results: replacing those would remove its models."""
        if output is not None:
            self.folder = path = Path(output)
            with Folder(path, inputs).locked() as folder:
                if (path / "study.toml").exists() and (path / RESULTS).exists():
                    raise StudyError(f"{path} holds a study's results. Choose another folder.")
                folder.replace_contents(self.files())
        return self

    def _repr_html_(self) -> str:
        page = escape(self._report["report.html"].decode())
        return (
            f'<iframe sandbox title="Report" srcdoc="{page}" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )


class Run(Reported["Outputs"]):
    """`results` holds only aggregates; `predictions` has a row for each person."""

    @property
    def results(self) -> "Results":
        return self._outputs.results

    @property
    def models(self) -> dict[str, Model]:
        return self._outputs.models

    @property
    def performance(self) -> Performance:
        """Of the study's first analysis."""
        return self.results.main.performance

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._outputs.predictions()

    @cached_property
    def _report(self) -> dict[str, bytes]:
        from prodroma.report.document import document, report_files

        return report_files(document(self.results), document(self._outputs.unmasked))

    def files(self) -> dict[str, bytes]:
        from prodroma.report.document import private_files
        from prodroma.study.held_out import HELD_OUT, held_out_table

        files = {a.model: self.models[a.name].to_json() for a in self.results.done if a.model}
        files[PREDICTIONS] = to_csv(self.predictions)
        files[RESULTS] = self.results.model_dump_json(indent=1).encode()
        files[HELD_OUT] = to_csv(held_out_table(self._outputs))
        return self._report | private_files(self.results, self.predictions) | files

    def __repr__(self) -> str:
        from prodroma.report.sections.answer import answer

        return f"<Run: {answer(self.results, self.results.main)[0]}>"


def load_results(run: Run | Place) -> "Results":
    """The aggregates of a run, or of the folder that it was written to."""
    from prodroma.study.results import Results

    if isinstance(run, Run):
        return run.results
    Folder(Path(run)).settle()
    try:
        return Results.model_validate_json((Path(run) / RESULTS).read_bytes())
    except (OSError, ValueError):
        raise StudyError(
            f"{run} has no readable {RESULTS}. Give the folder of a finished run."
        ) from None
