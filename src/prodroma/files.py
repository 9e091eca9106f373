"""Writing outputs: whole or not at all, and never over an input or a stranger's file."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath

from prodroma.errors import OutputError

Place = str | os.PathLike[str]
PRIVATE = "private"
# Lists what the last run wrote, with digests, and so what the next may replace.
MANIFEST = ".prodroma-files.json"
RESULTS = "results.json"
# So much of a file's name fits into that of its receipt.
LONGEST_RECEIPT = 200
# Windows allows no file these names, whatever their ending.
DEVICE_NAMES = {
    "con",
    "prn",
    "aux",
    "nul",
    *(f"{port}{n}" for port in ("com", "lpt") for n in range(10)),
}


@contextmanager
def explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write {target}: {error.strerror or error}. Free some space, close the file if "
            "another program has it open, or choose another place."
        ) from error


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _write(path: Path, content: bytes, private: bool = False) -> None:
    with open(
        path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if private else 0o666)
    ) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _replace(path: Path, content: bytes, private: bool) -> None:
    draft = path.parent / f".{path.name[:40]}.{uuid.uuid4().hex}"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _write(draft, content, private)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _refuse_unfit(path: Path, inputs: Iterable[Path]) -> None:
    if _is_among(path, inputs):
        raise OutputError(f"{path} is one of the inputs. Choose another name for the output.")
    # Moving the draft into place would replace a device or a pipe, not write to it.
    if path.exists() and not path.is_file():
        raise OutputError(f"{path} is a folder, a device or a pipe. Name a file to write.")


def write_file(
    path: Path, content: bytes, inputs: Iterable[Path] = (), private: bool = False
) -> None:
    """It replaces what is there. For a place that the user chose, use `write_outputs`."""
    with explained(path):
        _refuse_unfit(path, inputs)
        _replace(path, content, private)


def _receipt(path: Path) -> Path:
    """A hidden file beside an output, which says what a command last wrote there."""
    return path.with_name(f".{path.name[:LONGEST_RECEIPT]}.prodroma")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _refuse_stranger(path: Path, command: str, digest: str, mend: str) -> list[str]:
    """Returns the entry of its receipt that vouches for the file, if one is needed."""
    if not (path.exists() and path.stat().st_size):
        return []
    if (present := _digest(path)) == digest:
        return []
    entry, receipt = f"{command} {present}", _receipt(path)
    if not (receipt.is_file() and entry.encode() in receipt.read_bytes().splitlines()):
        raise OutputError(
            f"{path} exists, and was not written by {command} or has been changed since. {mend}"
        )
    return [entry]


def write_outputs(
    contents: Mapping[Path, bytes],
    command: str,
    inputs: Iterable[Path] = (),
    *,
    private: Iterable[Path] = (),
    force: bool = False,
    mend: str = "Choose another name, or add --force to replace it.",
) -> None:
    """Each replaces only what this command wrote there, unchanged; with `force`, all but an input.

    If one is refused, none is written. Those that are `private` are closed to other users.
    """
    inputs, private, receipts = list(inputs), set(private), {}
    for path, content in contents.items():
        with explained(path):
            _refuse_unfit(path, inputs)
            digest = hashlib.sha256(content).hexdigest()
            earlier = [] if force else _refuse_stranger(path, command, digest, mend)
            receipts[path] = "\n".join([*earlier, f"{command} {digest}"]).encode()
    for path, content in contents.items():
        # The receipt goes first and names both versions, so a kill leaves a file that it knows.
        with explained(path):
            _replace(_receipt(path), receipts[path], path in private)
            _replace(path, content, path in private)


class Folder:
    """A run's folder. New files are staged, marked complete, then moved into place.

    A kill before the mark leaves the earlier results. After it, the next command finishes the move.
    With `private`, all its files are of people, and are closed to other users.
    """

    def __init__(self, path: Path, inputs: Iterable[Path] = (), private: bool = False) -> None:
        self.path, self.inputs, self.private = path, list(inputs), private
        self._staged = path / PRIVATE / ".staged"
        self.journal = path / PRIVATE / ".finished-fits"

    def _holds(self, name: str) -> bool:
        return (self.path / name).resolve().is_relative_to(self.path.resolve())

    def _listed(self, manifest: Path) -> list[str]:
        with suppress(OSError, ValueError, TypeError):
            names = [str(PurePosixPath(name)) for name in json.loads(manifest.read_bytes())]
            return list(filter(self._holds, names))
        return []

    def written(self) -> list[str]:
        """The files of the last run."""
        return self._listed(self.path / MANIFEST)

    def _digests(self) -> dict[str, str]:
        """The folders of version 0.1.0 list only names."""
        with suppress(OSError, ValueError):
            if isinstance(listed := json.loads((self.path / MANIFEST).read_bytes()), dict):
                return listed
        return {}

    def refuse_strangers(self, names: Iterable[str]) -> None:
        """The last run's files are replaced or removed, so none may hold the user's edits."""
        ours, digests = set(self.written()), self._digests()
        for name in ours:
            target = self.path / name
            is_checked = digests.get(name) and target.is_file()
            if (
                is_checked
                and not _is_among(target, self.inputs)
                and _digest(target) != digests[name]
            ):
                raise OutputError(
                    f"{target} has been changed since Prodroma wrote it. Move it, or choose "
                    "another folder."
                )
        for name in names:
            target = self.path / name
            if _is_among(target, self.inputs):
                raise OutputError(
                    f"{target} is one of the inputs. Choose another folder for the results."
                )
            if not self._holds(name):
                raise OutputError(
                    f"{target} leads outside {self.path}, through a link. Remove the link, or "
                    "put the whole folder there."
                )
            if name not in ours and target.exists():
                raise OutputError(
                    f"{target} was not written by Prodroma. Move it, or choose another folder."
                )

    @contextmanager
    def locked(self) -> Iterator["Folder"]:
        from filelock import FileLock, Timeout

        with explained(self.path):
            is_new = not self.path.exists()
            (self.path / PRIVATE).mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = FileLock(self.path / PRIVATE / ".lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                raise OutputError(
                    f"Another run is writing to {self.path}. Wait, or choose another folder."
                ) from None
        try:
            with explained(self.path):
                self._finish()
                yield self
        finally:
            lock.release()
            # A run that was refused leaves no folder behind.
            if is_new and all(
                file.name == ".lock" for file in self.path.rglob("*") if file.is_file()
            ):
                shutil.rmtree(self.path / PRIVATE, ignore_errors=True)
                with suppress(OSError):
                    self.path.rmdir()

    def settle(self) -> None:
        """Before reading: finish a move that was cut short."""
        if (self._staged / MANIFEST).exists():
            with self.locked():
                pass

    def replace_contents(self, contents: dict[str, bytes]) -> None:
        self.refuse_strangers(contents)
        earlier = self._digests()
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
        for name in self.written():
            if _is_among(self.path / name, self.inputs):
                digests[name] = earlier.get(name, "")
        try:
            for name, content in contents.items():
                (self._staged / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                _write(self._staged / name, content, self.private)
            write_file(self._staged / MANIFEST, json.dumps(digests, indent=0).encode())
        finally:
            self._finish()
        self.journal.unlink(missing_ok=True)

    def _finish(self) -> None:
        if (self._staged / MANIFEST).exists():
            names = self._listed(self._staged / MANIFEST)
            for name in sorted(names, key=lambda name: name == RESULTS):
                if (self._staged / name).exists():
                    (self._staged / name).replace(self.path / name)
            for name in set(self.written()) - set(names):
                (self.path / name).unlink(missing_ok=True)
                with suppress(OSError):
                    (self.path / name).parent.rmdir()
            (self._staged / MANIFEST).replace(self.path / MANIFEST)
        shutil.rmtree(self._staged, ignore_errors=True)


class FileNames:
    """Names that are safe on every system, and differ from each other and from the `reserved`."""

    def __init__(self, *reserved: str) -> None:
        self._taken = {*DEVICE_NAMES, *reserved}

    def take(self, words: Iterable[str], blank: str = "x") -> str:
        safe = (re.sub(r"[^a-z0-9]+", "_", word.lower()).strip("_")[:40] or blank for word in words)
        name = stem = "-".join(safe)
        numbers = count(2)
        while name in self._taken:
            name = f"{stem}-{next(numbers)}"
        self._taken.add(name)
        return name
