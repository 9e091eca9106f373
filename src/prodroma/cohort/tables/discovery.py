"""From what the user points at (files, folders, archives, DataFrames) to tables."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Protocol, TypeAlias

import pandas as pd
import pyarrow as pa

from prodroma.cohort.options import FileOptions
from prodroma.cohort.tables import formats, imaging, limits
from prodroma.cohort.tables.codebooks import apply_codebook, read_codebook
from prodroma.cohort.tables.delimited import read_delimited
from prodroma.cohort.tables.stored import ZIP_ERRORS, Stored
from prodroma.cohort.tables.table import DeferredTable, EmptyTableError, Table
from prodroma.errors import CohortError, nearest


class ArrowStream(Protocol):
    """A table of polars, Arrow or any other library that can hand over its columns."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Data: TypeAlias = Source | ArrowStream | Sequence[Source | ArrowStream]


def _read_r(stored: Stored) -> list[Table]:
    # Its library is slow to import.
    from prodroma.cohort.tables.r_data import read_r

    return read_r(stored)


READERS: dict[str, Callable[[Stored], list[Table]]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat"), read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), formats.read_workbook),
    **dict.fromkeys((".sav", ".zsav", ".dta", ".sas7bdat", ".xpt"), formats.read_statistical),
    **dict.fromkeys((".parquet", ".pq"), formats.read_parquet),
    **dict.fromkeys((".rds", ".rda", ".rdata"), _read_r),
    ".stats": imaging.read_aseg,
}
# So many R files are a package's, which has one table in each.
MANY_FILES = 10
CODEBOOK = ".json"
# In a folder these are mostly notes, so they count only where there is nothing else.
_PLAIN_TEXT = (".txt", ".dat")
# Hidden folders, and the web app's copies of uploads.
_NOT_DATA = (".", "__", "prodroma-workspace")


def _as_source(data: Any) -> Source:
    if isinstance(data, str | os.PathLike | pd.DataFrame):
        return data
    if hasattr(data, "__arrow_c_stream__"):
        # As floats, long identifiers would lose their last digits.
        return pa.table(data).to_pandas(integer_object_nulls=True)
    raise CohortError(
        f"Data cannot be a {type(data).__name__}. Give a path, or a table of pandas, polars or "
        "Arrow; collect a lazy one first."
    )


def as_list(data: Data) -> list[Source]:
    is_several = isinstance(data, Iterable) and not isinstance(data, str | dict)
    if is_several and not hasattr(data, "__arrow_c_stream__"):
        return list(map(_as_source, data))  # type: ignore[arg-type]
    return [_as_source(data)]


@dataclass(eq=False)
class Inputs:
    """The tables found, and the files and DataFrames that they came from."""

    options: FileOptions = field(default_factory=FileOptions)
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
            others = (other.name for other in path.parent.glob("*"))
            raise CohortError(f"{path} does not exist.{nearest(path.name, others)}")
        elif path.suffix.lower() == ".zip":
            self.origins.append(path)
            self._add_archive(path)
        elif path.suffix.lower() == CODEBOOK:
            if path not in self.paths and not self._add_codebook(self._stored(path), self.tables):
                raise CohortError(
                    f"{path.name} is not the BIDS code book of any table given. Name the table too."
                )
        else:
            self.origins.append(path)
            beside = path.with_suffix(CODEBOOK)
            self._add_files(
                [self._stored(path)], [self._stored(beside)] if beside.is_file() else []
            )

    def _stored(self, path: Path, name: str | None = None) -> Stored:
        return Stored(name or path.name, path.stat().st_size, path, None, self.options.encoding)

    def _add_folder(self, folder: Path) -> None:
        found, unfinished = [], []
        for parent, children, names in os.walk(folder):
            # The results of a run are not data.
            if "results.json" in names and Path(parent) != folder:
                children[:], names = [], []
            # Of a FreeSurfer subject's hundreds of files, one is read.
            if Path(parent).name.startswith("fsaverage"):
                children[:], names = [], []
            elif Path(parent, "stats", imaging.ASEG).is_file():
                children[:], names = [], [f"stats/{imaging.ASEG}"]
            elif "mri" in children and {"surf", "touch"}.intersection(children):
                unfinished.append(Path(parent).name)
            children[:] = sorted(child for child in children if not child.startswith(_NOT_DATA))
            paths = (Path(parent, name) for name in sorted(names) if _may_be_data(name))
            found += [self._stored(path, path.relative_to(folder).as_posix()) for path in paths]
            count = sum(stored.suffix != CODEBOOK for stored in found)
            limits.refuse_over(str(folder), count, limits.MOST_FILES, "tables")
        if unfinished:
            self.notes.append(
                f"FreeSurfer subjects without stats/{imaging.ASEG}, which were not read: "
                f"{len(unfinished):,}, such as {unfinished[0]}."
            )
        tables = self._tables_among(folder, found)
        self.origins += [stored.path for stored in tables]
        self._add_files(tables, found)

    def _add_archive(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                members = [m for m in archive.infolist() if _may_be_data(Path(m.filename).name)]
        except ZIP_ERRORS as error:
            raise CohortError(
                f"{path.name} cannot be unpacked ({error}). Unpack it yourself."
            ) from None
        unpacked = sum(member.file_size for member in members)
        plausible = max(limits.MOST_COMPRESSION * path.stat().st_size, 16 << 20)
        limits.refuse_over(path.name, len(members), limits.MOST_FILES, "tables")
        limits.refuse_over(
            path.name, unpacked, min(limits.MOST_BYTES, plausible), "bytes when unpacked"
        )
        found = [
            Stored(
                f"{path.name}/{m.filename}", m.file_size, path, m.filename, self.options.encoding
            )
            for m in sorted(members, key=lambda member: member.filename)
        ]
        self._add_files(self._tables_among(path, found), found)

    def _tables_among(self, holder: Path, found: list[Stored]) -> list[Stored]:
        plain = [stored for stored in found if stored.suffix in _PLAIN_TEXT]
        sure = [stored for stored in found if stored.suffix not in (*_PLAIN_TEXT, CODEBOOK)]
        if not (sure or plain):
            raise CohortError(f"{holder} holds no tables. Prodroma reads {', '.join(READERS)}.")
        if sure and plain:
            names = ", ".join(stored.name for stored in plain[:10])
            self.notes.append(f"Plain text was not read: {names}. To read such a file, name it.")
        return sure or plain

    def _add_files(self, files: list[Stored], beside: list[Stored]) -> None:
        by_name = {stored.name: stored for stored in beside}
        for stored in files:
            try:
                if len(files) > MANY_FILES and READERS[stored.suffix] is _read_r:
                    tables: list[Table] = [DeferredTable(stored.name, partial(_only_table, stored))]
                else:
                    tables = self._chosen_sheets(_read(stored))
            except EmptyTableError:
                if len(files) == 1:
                    raise
                self.notes.append(f"{stored.name} has no rows, and was not read.")
                continue
            for table in tables:
                table.optional |= len(files) > 1
            self.tables += tables
            if codebook := by_name.get(str(PurePosixPath(stored.name).with_suffix(CODEBOOK))):
                self._add_codebook(codebook, tables)

    def _add_codebook(self, stored: Stored, tables: list[Table]) -> bool:
        codebook = read_codebook(stored)
        described = [table for table in tables if any(map(table.find, codebook))]
        for table in described:
            apply_codebook(codebook, table)
        if described and not stored.member:
            self.origins.append(stored.path)
        return bool(described)

    def _chosen_sheets(self, tables: list[Table]) -> list[Table]:
        if not self.options.sheet or len(tables) == 1:
            return tables
        endings = tuple(f" {title!r}".casefold() for title in self.options.sheet)
        if not (chosen := [table for table in tables if table.name.casefold().endswith(endings)]):
            raise CohortError(
                f"There is no sheet {self.options.sheet[0]!r}. The tables are: "
                f"{'; '.join(table.name for table in tables)}."
            )
        for table in chosen:
            table.optional = False
        return chosen


def _may_be_data(name: str) -> bool:
    if name.endswith(".stats"):
        return name.endswith(imaging.ASEG)
    return Path(name).suffix.lower() in (*READERS, CODEBOOK) and not name.startswith((".", "~$"))


def _read(stored: Stored) -> list[Table]:
    limits.refuse_over(stored.name, stored.size, limits.MOST_BYTES, "bytes")
    try:
        return READERS.get(stored.suffix, read_delimited)(stored)
    except CohortError:
        raise
    # Each library has its own family of errors for a damaged file.
    except Exception as error:
        raise CohortError(f"{stored.name} cannot be read ({error}). Export it again.") from error


def _only_table(stored: Stored) -> Table:
    table, *others = _read(stored)
    if others:
        raise CohortError(f"{stored.name} holds several tables. Name that file by itself.")
    return table


def _is_codebook(source: Source) -> bool:
    return not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() == CODEBOOK


def discover(data: Data, options: FileOptions | None = None) -> Inputs:
    inputs = Inputs(options or FileOptions())
    for source in sorted(as_list(data), key=_is_codebook):
        inputs.add(source)
    if not inputs.tables:
        raise CohortError("No data was given. Name a table, a folder or a zip of tables.")
    inputs.tables = imaging.with_imaging(inputs.tables)
    return inputs
