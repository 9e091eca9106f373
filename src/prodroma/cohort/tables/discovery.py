"""From what the user points at (files, folders, archives, DataFrames) to tables."""

import hashlib
import os
import shutil
import weakref
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import TypeAlias

import pandas as pd

from prodroma.cohort.tables import formats, limits
from prodroma.cohort.tables.delimited import read_delimited
from prodroma.cohort.tables.table import Table
from prodroma.errors import CohortError, nearest

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Data: TypeAlias = Source | Sequence[Source]

READERS: dict[str, Callable[[Path, str], list[Table]]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), formats.read_workbook),
    **dict.fromkeys((".sav", ".zsav", ".dta", ".sas7bdat", ".xpt"), formats.read_statistical),
    **dict.fromkeys((".parquet", ".pq"), formats.read_parquet),
}
# Hidden folders, and the web app's copies of uploads.
_NOT_DATA = (".", "__", "prodroma-workspace")


def as_list(data: Data) -> list[Source]:
    return [data] if isinstance(data, str | os.PathLike | pd.DataFrame) else list(data)


@dataclass(eq=False)
class Inputs:
    """The tables found, and the files and DataFrames that they came from."""

    tables: list[Table] = field(default_factory=list)
    origins: list[Path | pd.DataFrame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        return [origin for origin in self.origins if isinstance(origin, Path)]

    def fingerprints(self) -> list[tuple[str, str]]:
        """Each origin's name and SHA-256."""
        found = []
        for origin in self.origins:
            if isinstance(origin, Path):
                with origin.open("rb") as file:
                    found.append((origin.name, hashlib.file_digest(file, "sha256").hexdigest()))
            else:
                rows = pd.util.hash_pandas_object(origin).to_numpy().tobytes()
                found.append(
                    ("DataFrame", hashlib.sha256(rows + str(list(origin)).encode()).hexdigest())
                )
        return found

    def add(self, source: Source) -> None:
        if isinstance(source, pd.DataFrame):
            self.origins.append(source)
            self.tables.append(formats.read_frame(source, f"DataFrame {len(self.origins)}"))
            return
        path = Path(source)
        if path.is_dir():
            self._add_folder(path)
        elif not path.is_file():
            beside = (other.name for other in path.parent.glob("*"))
            raise CohortError(f"{path} does not exist.{nearest(path.name, beside)}")
        elif path.suffix.lower() == ".zip":
            self.origins.append(path)
            self._add_archive(path)
        else:
            self.origins.append(path)
            self.tables += _read(path, path.name)

    def _add_folder(self, folder: Path) -> None:
        found = []
        for parent, children, names in os.walk(folder):
            # The results of a run are not data.
            if "results.json" in names and Path(parent) != folder:
                children[:], names = [], []
            children[:] = sorted(child for child in children if not child.startswith(_NOT_DATA))
            found += [Path(parent, name) for name in sorted(names) if _is_table(name)]
            limits.refuse_over(str(folder), len(found), limits.MOST_FILES, "tables")
        self.origins += found
        self._add_optional(folder, [(path, path.relative_to(folder).as_posix()) for path in found])

    def _add_archive(self, path: Path) -> None:
        scratch = Path(mkdtemp(prefix="prodroma-"))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        found = []
        try:
            with zipfile.ZipFile(path) as archive:
                members = [m for m in archive.infolist() if _is_table(Path(m.filename).name)]
                unpacked = sum(member.file_size for member in members)
                plausible = max(limits.MOST_COMPRESSION * path.stat().st_size, 16 << 20)
                limits.refuse_over(path.name, len(members), limits.MOST_FILES, "tables")
                limits.refuse_over(
                    path.name, unpacked, min(limits.MOST_BYTES, plausible), "bytes when unpacked"
                )
                for number, member in enumerate(sorted(members, key=lambda m: m.filename)):
                    # A member's own name never becomes a path.
                    copy = scratch / f"{number}{Path(member.filename).suffix}"
                    with archive.open(member) as packed, copy.open("wb") as file:
                        shutil.copyfileobj(packed, file)
                    found.append((copy, f"{path.name}/{member.filename}"))
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise CohortError(
                f"{path.name} cannot be unpacked ({error}). Unpack it yourself."
            ) from None
        self._add_optional(path, found)

    def _add_optional(self, holder: Path, found: list[tuple[Path, str]]) -> None:
        if not found:
            raise CohortError(f"{holder} holds no tables. Prodroma reads {', '.join(READERS)}.")
        for path, name in found:
            for table in _read(path, name):
                table.optional |= len(found) > 1
                self.tables.append(table)


def _is_table(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    return suffix in READERS and suffix != ".txt" and not name.startswith((".", "~$"))


def _read(path: Path, name: str) -> list[Table]:
    limits.refuse_over(name, path.stat().st_size, limits.MOST_BYTES, "bytes")
    try:
        return READERS.get(path.suffix.lower(), read_delimited)(path, name)
    except CohortError:
        raise
    # Each library has its own family of errors for a damaged file.
    except Exception as error:
        raise CohortError(f"{name} cannot be read ({error}). Export it again.") from error


def discover(data: Data) -> Inputs:
    inputs = Inputs()
    for source in as_list(data):
        inputs.add(source)
    if not inputs.tables:
        raise CohortError("No data was given. Name a table, a folder or a zip of tables.")
    return inputs
