"""The tables of known studies, as the TOML files beside this one describe them."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Annotated, Literal

from prodroma.cohort.specs import Code, Listed, Spec, Strict
from prodroma.cohort.tables.table import Table

Names = Annotated[tuple[str, ...], Listed]
ClockKind = Literal["elapsed", "date", "age"]


class Filter(Strict):
    """Rows to set aside, if the table has the column: those with `drop`, or all but `keep`."""

    column: str
    reason: str
    drop: tuple[Code, ...] = ()
    keep: tuple[Code, ...] = ()


class Layout(Strict):
    """One table. A study's file states once what its tables share."""

    study: str
    name: str
    # Headers that together identify it; `A|B` is either.
    requires: Names
    id: Names
    # Its group in a match is the person's identifier.
    id_pattern: str | None = None
    visit: Names = ()
    # Codes for the baseline and screening visits; `months` matches those that state a time.
    # Without them, visit labels are read as in any table.
    baseline: Names = ()
    screening: Names = ()
    months: str | None = None
    clocks: dict[ClockKind, Spec] = {}
    # Its group in a match is the elapsed time, where that is part of a longer text.
    elapsed_pattern: str | None = None
    # One row, or several alike, for each person.
    static: bool = False
    missing: tuple[Code, ...] = ()
    filters: tuple[Filter, ...] = ()
    # With several rows for one visit: refuse, take the first, or take the greatest.
    repeats: Literal["refuse", "first", "any"] = "refuse"
    # Whether other headers are matched to the dictionary, or would only match by accident.
    aliases: bool = False
    # The first way of reading a variable that gives a value wins.
    variables: dict[str, Annotated[tuple[Spec, ...], Listed]] = {}

    def fits(self, table: Table) -> bool:
        return all(any(map(table.find, either.split("|"))) for either in self.requires)


@cache
def layouts() -> tuple[Layout, ...]:
    found = []
    for file in sorted(files(__package__).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".toml"):
            shared = tomllib.loads(file.read_text("utf-8"))
            for name, table in shared.pop("tables").items():
                found.append(Layout.model_validate(shared | table | {"name": name}))
    return tuple(found)


def layout_of(table: Table) -> Layout | None:
    """The most specific one that fits."""
    fitting = [layout for layout in layouts() if layout.fits(table)]
    return max(fitting, key=lambda layout: len(layout.requires), default=None)


def tables_holding(study: str, names: frozenset[str]) -> list[str]:
    """What to download to get any of these variables."""
    holding = [t for t in layouts() if t.study == study and names & t.variables.keys()]
    # A merged table is only the last resort.
    return [layout.name for layout in sorted(holding, key=lambda layout: layout.aliases)]
