"""What building an MRI library and grading against one share: a batch of scans."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from prodroma.errors import OutputError
from prodroma.files import Folder, Place
from prodroma.mri import summary
from prodroma.mri.grading import Measures
from prodroma.mri.library import Library
from prodroma.mri.people import Person
from prodroma.mri.summary import Scan

Places: TypeAlias = Place | Sequence[Place]
GRADES, QUALITY = "grades.csv", "quality.html"


@dataclass(repr=False)
class Batch:
    """What became of some scans. `table` has a row for each."""

    table: pd.DataFrame
    folder: Path
    quality_page: Path
    notes: list[str]

    @property
    def failures(self) -> dict[str, str]:
        """Why each scan that failed did."""
        failed = self.table[self.table["scan_status"] == "failed"]
        return dict(zip(failed["scan"], failed["scan_notes"], strict=True))

    def __repr__(self) -> str:
        return f"<{len(self.table)} scans in {self.folder}, {len(self.failures)} failed>"

    def _repr_html_(self) -> str:
        return str(self.table._repr_html_())


def as_paths(places: Places) -> list[Path]:
    return [Path(p) for p in ([places] if isinstance(places, str | os.PathLike) else places)]


def measured_scan(
    name: str, person: Person, measures: Measures, image: bytes, library: Library
) -> Scan:
    doubts = summary.doubts(measures, library)
    return Scan(name, person, "doubtful" if doubts else "ok", doubts, measures, image)


def unlisted_note(names: list[str]) -> list[str]:
    return [f"Scans not in the table of people: {len(names):,}, such as {n}." for n in names[:1]]


def refuse_other_work(folder: Folder, mark: str) -> None:
    if (written := folder.written()) and mark not in written:
        raise OutputError(f"{folder.path} holds results of another kind. Choose another folder.")
