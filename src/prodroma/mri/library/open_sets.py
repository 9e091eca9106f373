"""Open sets of labelled scans, fetched from a pinned commit and checked against their digests."""

import os
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path

import pandas as pd

from prodroma.config import Strict
from prodroma.errors import ScanError, nearest
from prodroma.files import explained
from prodroma.workers.pool import Workers

DEFAULT_SET = "ixi"


class OpenSet(Strict):
    """All its people are controls. `files` gives each file's SHA-256, by its path at `address`."""

    name: str
    about: str
    megabytes: int
    licence: str
    address: str
    # What the paths of the label maps end in; and the table of ages and sexes.
    labels: str
    people: str | None = None
    files: dict[str, str]

    @property
    def home(self) -> Path:
        import pooch

        return Path(os.environ.get("PRODROMA_CACHE") or pooch.os_cache("prodroma")) / self.name

    @property
    def source(self) -> str:
        mirror = os.environ.get("PRODROMA_MRI_MIRROR")
        return f"{mirror.rstrip('/')}/{self.name}/" if mirror else self.address

    @property
    def offer(self) -> str:
        return (
            f"Prodroma can download {self.about} ({self.megabytes} MB) from {self.source} to "
            f"{self.home}, and build a library from them once. Licence: {self.licence} Nothing of "
            "yours is sent."
        )

    def path(self, name: str) -> Path:
        return self.home / "download" / name

    @property
    def scans(self) -> list[Path]:
        images = (name for name in self.files if name != self.people)
        return [self.path(name) for name in images if not name.endswith(self.labels)]

    @property
    def label_maps(self) -> list[Path]:
        return [self.path(name) for name in self.files if name.endswith(self.labels)]

    def controls(self) -> pd.DataFrame:
        if self.people:
            return pd.read_csv(self.path(self.people)).assign(group="CN")
        return pd.DataFrame({"scan": [scan.name for scan in self.scans], "group": "CN"})

    def lacking(self) -> list[str]:
        """The files that are absent or damaged."""
        from pooch import file_hash

        return [
            name
            for name, digest in self.files.items()
            if not (self.path(name).is_file() and file_hash(str(self.path(name))) == digest)
        ]

    def _fetch(self, name: str) -> None:
        import pooch
        from requests import RequestException

        path = self.path(name)
        with explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                pooch.retrieve(self.source + name, self.files[name], path.name, path.parent)
                return
            except RequestException as error:
                answer = error.response
                cause = "no whole answer came" if answer is None else f"error {answer.status_code}"
            except ValueError:
                cause = "it arrived damaged, or is not the file expected"
        raise ScanError(
            f"{self.source}{name} could not be downloaded: {cause}. Run the command again; the "
            f"files that arrived are kept. Or fetch it yourself, and save it as {path}."
        )

    def download(self, progress: bool) -> None:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        Workers(1, progress=progress).on_threads("Downloading", self._fetch, self.lacking())


@cache
def open_sets() -> dict[str, OpenSet]:
    stated = tomllib.loads((files("prodroma.mri.library") / "open_sets.toml").read_text("utf-8"))
    return {name: OpenSet(name=name, **each) for name, each in stated.items()}


def are_of_an_open_set(scans: set[str]) -> bool:
    """By their file names."""
    return any(scans <= {Path(name).name for name in each.files} for each in open_sets().values())


def open_set(name: str) -> OpenSet:
    if (found := open_sets().get(name.strip().lower())) is None:
        names = " or ".join(open_sets())
        raise ScanError(f"There is no open set {name!r}.{nearest(name, open_sets())} Use {names}.")
    return found
