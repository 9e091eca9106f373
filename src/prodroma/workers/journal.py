"""Finished work, appended to a file as it arrives so that a killed run loses none."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


class Journal:
    """Lines of `key<TAB>JSON`. A line that a kill cut short fails to parse and is done again."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(0)
        lines = (line.partition(b"\t") for line in file)
        self.entries = {key.decode("ascii", "replace"): stored for key, _, stored in lines}

    def record(self, key: str, stored: bytes) -> None:
        self._file.write(b"\n" + key.encode() + b"\t" + stored)
        self._file.flush()


@contextmanager
def open_journal(path: Path | None) -> Iterator[Journal | None]:
    if path is None:
        yield None
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        yield Journal(file)
