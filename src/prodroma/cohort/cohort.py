"""A cohort: its people, and the meaning of each name that an expression may use."""

import keyword
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from prodroma.arrays import Flags, Ints
from prodroma.cohort.amyloid import AmyloidRule, AmyloidSource, amyloid_status, moved_baseline
from prodroma.cohort.dictionary import candidates, family, propose, variables
from prodroma.cohort.missing_codes import refuse_codes
from prodroma.cohort.sources.fields import Field
from prodroma.cohort.sources.layouts import tables_holding
from prodroma.cohort.sources.parts import Part
from prodroma.cohort.specs import Columns, ColumnSpec
from prodroma.cohort.store import Store
from prodroma.cohort.tables.discovery import Inputs
from prodroma.errors import CohortError, UnknownNameError, nearest
from prodroma.expressions.evaluate import evaluate, evaluate_condition
from prodroma.expressions.syntax import parse
from prodroma.expressions.values import UNDEFINED, Values, Visits
from prodroma.phrases import counted

Meaning = tuple[Literal["derived", "amyloid", "variable", "column"], str]
MOST_HEADERS_SHOWN = 25


@dataclass
class Cohort:
    """`bindings` holds names to what they meant to a fitted model: a variable, or a column."""

    inputs: Inputs
    store: Store
    rule: AmyloidRule = field(default_factory=AmyloidRule)
    derived: Mapping[str, str] = field(default_factory=dict)
    bindings: Mapping[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.visits = self.store.timeline.visits
        self._deriving: list[str] = []
        self._checked: set[tuple[str, str]] = set()
        # Every expression that it has been asked.
        self.asked: set[str] = set()
        self._derived: dict[tuple[str, bool], Values] = {}
        # With one visit each there is nowhere to move to.
        if self.rule.move_baseline and self.size(by_visit=True) > self.size(by_visit=False):
            status, used = self.amyloid
            self.visits, moved, used = moved_baseline(status, used, self)
            self.amyloid = moved, used
            self._derived.clear()
            if count := int(moved.known.sum() - status.known.sum()):
                self.notes.append(
                    f"For {counted(count, 'person')}, baseline was moved to the nearest visit with "
                    "an amyloid measure and the same diagnosis."
                )

    @property
    def ids(self) -> pd.Index:
        return self.store.timeline.ids

    @property
    def notes(self) -> list[str]:
        return self.store.notes

    @property
    def name(self) -> str:
        names = list(dict.fromkeys(part.table.name for part in self.store.parts))
        return names[0] if len(names) == 1 else f"The cohort ({len(names)} tables)"

    @property
    def simulated(self) -> bool:
        return bool(self.store.holders("simulated"))

    @cached_property
    def amyloid(self) -> tuple[Values, list[AmyloidSource]]:
        self._deriving.append("amyloid")
        try:
            return amyloid_status(self.rule, self, self.notes)
        finally:
            self._deriving.pop()

    @property
    def amyloid_sources(self) -> list[AmyloidSource]:
        """Empty unless something has asked for amyloid status."""
        return [s for s in self.amyloid[1] if s.people] if "amyloid" in vars(self) else []

    def _at_baseline(self, part: Part) -> Ints:
        """Each person's row of this part at their baseline; -1 for none."""
        visit, rows = self.store.timeline.placed[part], np.full(len(self.ids), -1)
        is_baseline = np.flatnonzero((visit >= 0) & np.isin(visit, self.visits.baseline))[::-1]
        rows[self.visits.person[visit[is_baseline]]] = is_baseline
        return rows

    def source_rows(self) -> Ints:
        """The row of each person's baseline, as a spreadsheet counts it."""
        found = np.zeros(len(self.ids), dtype=np.int64)
        for part in reversed(self.store.parts):
            rows = self._at_baseline(part)
            numbers = (part.ids or part.rows.raw(next(iter(part.table.loaded)))).rows
            found[rows >= 0] = numbers[rows[rows >= 0]]
        return found

    def baseline_labels(self) -> list[str] | None:
        """Each person's baseline in the table's own words; `None` where all have one visit."""
        if self.size(by_visit=True) == self.size(by_visit=False):
            return None
        labels = np.full(len(self.ids), "first", dtype=object)
        for part in reversed(self.store.parts):
            rows = self._at_baseline(part)
            for role in ("age", "elapsed", "date", "visit"):
                if (header := part.keys.get(role)) in part.table.headers:
                    cells = part.rows.raw(header)
                    known = np.flatnonzero((rows >= 0) & cells.filled[cells.codes[rows]])
                    texts = f"{header} " + cells.labels.take(cells.codes[rows[known]])
                    labels[known] = texts.to_numpy()
        return list(labels)

    def quoted(self, text: str) -> str:
        """An expression; a header that stands alone needs no backticks."""
        text = text.strip()
        is_header = any(
            text.casefold() == header.casefold() for _, header in self.store.holders(text)
        )
        return f"`{text}`" if is_header and not _is_name(text) else text

    def evaluate(self, text: str, by_visit: bool = False) -> Values:
        self.asked.add(self.quoted(text))
        return evaluate(self.quoted(text), self, by_visit)

    def condition(self, text: str) -> Values:
        self.asked.add(self.quoted(text))
        return evaluate_condition(self.quoted(text), self)

    def refuse_undefined(self, text: str, values: Values, among: Flags | Ints) -> None:
        """Taken as missing, the logarithm of a value too low to measure would be imputed."""
        if (first := values.first_undefined(among)) is not None:
            is_by_visit = values.data.size != len(self.ids)
            row = self.source_rows()[self.visits.person[first] if is_by_visit else first]
            raise CohortError(f"{self.name}, the person in row {row}: {text} {UNDEFINED}")

    def meaning(self, name: str) -> Meaning | None:
        bare, store = name.strip("`"), self.store
        is_column = bool(store.holders(bare))
        if name in self.bindings:
            if variable := self.bindings[name]:
                if store.has(variable):
                    return "variable", variable
                # The model's own column, in whichever fluid it is taken to be.
                return ("column", bare) if is_column and propose(bare).usual is not None else None
            if (is_column and not store.supplied(bare)) or (is_column and bare in variables()):
                return "column", bare
        if not (is_column and name != bare):
            if bare in self.derived and bare not in self._deriving:
                return "derived", bare
            if bare.lower() == "amyloid":
                return (
                    ("variable", "amyloid_status")
                    if "amyloid" in self._deriving and store.has("amyloid_status")
                    else ("amyloid", "amyloid")
                )
            for spelling in (bare, bare.lower()):
                if store.has(spelling):
                    return "variable", spelling
            if any(s.variable == bare.lower() and not s.doubt.usable for s in store.suspects()):
                return None
        if is_column:
            fed = store.feeding(bare)
            if len({variable for variable, _ in fed}) == 1 and _is_verbatim(fed[0][1]):
                return "variable", fed[0][0]
            return "column", bare
        found = [variable.name for variable in candidates(bare)[0] if store.has(variable.name)]
        is_either_fluid = len(found) > 1 and propose(bare).usual is not None
        return ("variable", found[0]) if found and not is_either_fluid else None

    def has(self, name: str) -> bool:
        match self.meaning(name):
            case "derived", key:
                self._deriving.append(key)
                found = self.has_all(self.derived[key])
                self._deriving.pop()
                return found
            case "amyloid", _:
                return "amyloid" not in self._deriving
        return self.meaning(name) is not None

    def has_all(self, text: str) -> bool:
        return all(map(self.has, parse(self.quoted(text)).names))

    def bindings_of(self, texts: Iterable[str]) -> tuple[dict[str, str | None], dict[str, str]]:
        """What each name in these expressions means here, and the derived variables they use."""
        bound: dict[str, str | None] = {}
        derived: dict[str, str] = {}
        for name in (name for text in texts for name in parse(self.quoted(text)).names):
            match self.meaning(name):
                case "derived", key:
                    self._deriving.append(key)
                    inner = self.bindings_of([self.derived[key]])
                    self._deriving.pop()
                    bound |= {n: v for n, v in inner[0].items() if n not in self.derived}
                    derived |= inner[1] | {key: self.quoted(self.derived[key])}
                case "variable", key:
                    bound[name] = key
                case "column", _:
                    bound[name] = None
        return bound, derived

    def assay(self, name: str) -> str | None:
        meaning = self.meaning(name)
        return self.store.assay(meaning[1]) if meaning and meaning[0] == "variable" else None

    def _related(self, *names: str) -> frozenset[str]:
        bare = (self.bindings.get(name) or name.strip("`") for name in names)
        inner = [
            n
            for name in bare
            for n in (parse(self.derived[name]).names if name in self.derived else [name])
        ]
        return frozenset().union(
            *(family(name.lower()) for name in inner if not self.store.has(name))
        )

    def _download(self, related: frozenset[str]) -> str | None:
        known = [part.layout for part in self.store.parts if part.layout]
        present = {layout.name for layout in known}
        tables = (
            [t for t in tables_holding(known[0].study, related) if t not in present]
            if known
            else []
        )
        return f"Download {known[0].study}'s table {' or '.join(tables[:4])}." if tables else None

    def mend(self, name: str) -> str | None:
        """How to get a variable that is lacking, in words that hold no cell of the data."""
        related = self._related(name)
        if suspect := next((s for s in self.store.suspects() if s.variable in related), None):
            return (
                f"Column {suspect.header!r} is not used as {suspect.variable}: "
                f"{suspect.doubt.reason}."
            )
        return self._download(related)

    def lack(self, name: str, *others: str) -> CohortError:
        """Why a name, or any of several, cannot be used."""
        related = self._related(name, *others)
        name = self.bindings.get(name) or name.strip("`")
        if suspect := next((s for s in self.store.suspects() if s.variable in related), None):
            return suspect.doubt
        if download := self._download(related):
            return UnknownNameError(
                f"{self.name} has {'none of these' if others else f'no {name}'}. {download}"
            )
        headers = list(dict.fromkeys(h for p in self.store.parts for h in p.table.headers if h))
        usable = [*headers, *self.derived, *filter(self.store.has, variables())]
        shown = ", ".join(headers[:MOST_HEADERS_SHOWN]) + (
            ", ..." if len(headers) > MOST_HEADERS_SHOWN else ""
        )
        hint = ("" if others else nearest(name, usable)) or f" Its columns are: {shown}."
        missing = "none of these" if others else f"no column {name!r}"
        mend = (
            f' If it has another name, set {name} = "that name" under [columns].'
            if name in variables()
            else ""
        )
        return UnknownNameError(f"{self.name} has {missing}.{hint}{mend}")

    def size(self, by_visit: bool) -> int:
        return (self.visits.person if by_visit else self.visits.baseline).size

    def lookup(self, name: str, by_visit: bool) -> Values:
        match self.meaning(name):
            case None:
                raise self.lack(name)
            case "derived", key:
                return self._derive(key, by_visit)
            case "amyloid", _:
                if "amyloid" in self._deriving:
                    raise CohortError(
                        "[amyloid] cannot refer to amyloid. Name a measure or a column."
                    )
                status = self.amyloid[0]
                return replace(status, data=status.data[self.visits.person]) if by_visit else status
            case kind, key:
                values = self.store.variable(key) if kind == "variable" else self.store.column(key)
                self._check(kind, key, values)
        if not by_visit and values.data.size != self.visits.baseline.size:
            censored = None if values.censored is None else values.censored[self.visits.baseline]
            values = replace(values, data=values.data[self.visits.baseline], censored=censored)
        if key == "diagnosis" and kind == "variable" and self.store.has("dementia_type"):
            return replace(values, narrower=self.lookup("dementia_type", by_visit))
        return values

    def _check(self, kind: str, key: str, values: Values) -> None:
        """Once, when it is first used. A known study's own rules stand in for these."""
        if (kind, key) in self._checked:
            return
        store = self.store
        if kind == "variable":
            sources = [each for name in family(key) or {key} for each in store.supplied(name)]
            is_whole = key in variables() and store.supplied(key) and not variables()[key].fills
            sources = store.supplied(key) if is_whole else sources
        else:
            sources = [
                (part, source)
                for part, source in store.as_they_stand(key)
                if source.headers[0] not in part.keys.values()
            ]
        own = [source for part, source in sources if not part.layout]
        for source in own:
            refuse_codes(source)
        if own and (kind, key) == ("variable", "age") and not store.supplied("age"):
            self._refuse_impossible_ages(values)
        self._checked.add((kind, key))

    def _refuse_impossible_ages(self, ages: Values) -> None:
        low, high = variables()["age"].range or (0, 0)
        if (wrong := np.flatnonzero((ages.data < low) | (ages.data > high))).size:
            (part, birth), *_ = self.store.supplied("birth_date")
            raise CohortError(
                f"{part.table.name}, column {birth.title!r}, row "
                f"{self.source_rows()[self.visits.person[wrong[0]]]}: this date of birth gives an "
                f"age of {ages.data[wrong[0]]:.0f}. Correct it, with all four digits of the year."
            )

    @property
    def settled_columns(self) -> Columns:
        """How markers that name no fluid were read, so that a model reads one person's alike."""
        return {
            name: ColumnSpec(column=(header,))
            for part in self.store.parts
            for name, header in part.matches.settled.items()
            if ("variable", name) in self._checked and name in part.matches.variables
        }

    def _derive(self, name: str, by_visit: bool) -> Values:
        """Within its own definition, a derived name means whatever it replaces."""
        if (name, by_visit) not in self._derived:
            self._deriving.append(name)
            try:
                self._derived[name, by_visit] = self.evaluate(self.derived[name], by_visit)
            finally:
                self._deriving.pop()
        return self._derived[name, by_visit]

    def follow_up(self) -> Visits:
        if reason := self.store.timeline.untimed:
            raise CohortError(reason)
        return self.visits

    def label(self, text: str) -> str:
        """Words for an expression, for a reader."""
        quoted = self.quoted(text)
        meaning = (
            self.meaning(quoted)
            if _is_name(quoted) or quoted != text.strip() or _is_quoted(quoted)
            else None
        )
        if meaning and meaning[0] == "variable" and meaning[1] in variables():
            return variables()[meaning[1]].label
        return meaning[1] if meaning else text


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _is_quoted(text: str) -> bool:
    return text.count("`") == 2 and text[0] == text[-1] == "`"


def _is_verbatim(source: Field) -> bool:
    """Whether the variable says just what the column does, so that its header can stand for it."""
    variable, spec = source.variable, source.spec
    if variable is None or spec.formula or spec.where:
        return False
    if variable.kind == "number":
        return variable.factor(spec.unit) == 1 and not variable.unit_shows
    cells = source.rows.raw(source.headers[0])
    labels = cells.labels[cells.filled]
    if variable.kind == "category" and not cells.numbers.unreadable.any():
        return False
    return variable.kind == "text" or all(
        variable.spelling(label) in variable.synonyms for label in labels
    )
