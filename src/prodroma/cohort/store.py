"""The variables and columns of a cohort at every visit, each worked out when first asked for."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from prodroma.arrays import Floats
from prodroma.cohort import scales
from prodroma.cohort.decoding import describe_as
from prodroma.cohort.dictionary import Variable, family, variables
from prodroma.cohort.joining import refuse_partial_reading
from prodroma.cohort.merging import merge, refuse_differing_downloads
from prodroma.cohort.sources.fields import Field
from prodroma.cohort.sources.matching import Suspect, kin
from prodroma.cohort.sources.parts import Part
from prodroma.cohort.sources.study_cells import filled_rows
from prodroma.cohort.specs import STUDY_RULING, ColumnSpec, StudySpec
from prodroma.cohort.timeline import Timeline
from prodroma.expressions.values import Values, Visits, fold_name, pick

Sources = list[tuple[Part, Field]]
# The share of the commonest assay's people that a preferred one must have, to be the one used.
LEAST_COVERAGE = 0.5


def _column_key(header: str) -> str:
    return f"column:{fold_name(header)}"


def _by_assay(sources: Sources) -> dict[str, Sources]:
    """Where there is a choice, an assay without any value is none."""
    found: dict[str, Sources] = {}
    for part, source in sources:
        if source.spec.assay:
            found.setdefault(source.spec.assay, []).append((part, source))
    if len(found) < 2:
        return found
    filled = {a: own for a, own in found.items() if not all(source.is_empty for _, source in own)}
    return filled or found


def _people(sources: Sources) -> int:
    """In the largest of these tables."""
    counts = [0]
    for part, source in sources:
        # Regions fail quality control apart, yet one version should serve for them all.
        rows = slice(None) if part.layout and part.layout.quality else filled_rows(source.cells)
        counts += [np.unique(part.ids.codes[rows]).size] if part.ids else []
    return max(counts)


def _leading_assay(by_assay: dict[str, Sources]) -> str | None:
    """The first in the study's order, unless it would hide one that far more people have."""
    if len(by_assay) < 2:
        return next(iter(by_assay), None)
    people = {assay: _people(sources) for assay, sources in by_assay.items()}
    return next(a for a, n in people.items() if n >= LEAST_COVERAGE * max(people.values()))


def _has_rival_of_study(sources: Sources) -> bool:
    """Whether the user added a column of unknown assay to those that a known study has."""
    fields = [source for _, source in sources]
    studys = [field for field in fields if isinstance(field.spec, StudySpec)]
    return any(field.spec.assay for field in studys) and any(
        not (field in studys or field.spec.assay or field.is_empty) for field in fields
    )


@dataclass
class Store:
    """As a scope, it knows only dictionary variables, at every visit: what formulas need."""

    parts: list[Part]
    timeline: Timeline
    notes: list[str]
    # The means and SDs behind composite scores: this cohort's, unless a model brought its own.
    norms: scales.Norms = field(default_factory=dict)
    _cache: dict[str, Values] = field(default_factory=dict)
    _remarks: dict[tuple[Part, str], str] = field(default_factory=dict)
    _supplied: dict[str, Sources] = field(default_factory=dict)
    _standing: dict[str, Sources] = field(default_factory=dict)
    _holders: dict[str, list[tuple[Part, str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in dict.fromkeys(name for part in self.parts for name in part.matches.variables):
            refuse_differing_downloads(self._read_from(name), self.timeline)
        self._note_set_aside(self.parts)

    def _note_set_aside(self, parts: Iterable[Part]) -> None:
        """Cells are read when they are first needed, and so are the bad ones found."""
        for part in parts:
            for reason, remark in part.rows.remarks().items():
                if (earlier := self._remarks.get((part, reason), "")) in self.notes:
                    self.notes[self.notes.index(earlier)] = remark
                else:
                    self.notes.append(remark)
                self._remarks[part, reason] = remark

    def _read_from(self, name: str) -> Sources:
        found = [
            (part, source) for part in self.parts for source in part.matches.variables.get(name, [])
        ]
        # The user's own status stands in place of the study's.
        return [pair for pair in found if pair[1].spec.assay != STUDY_RULING] or found

    @property
    def own_headers(self) -> list[str]:
        """Not those of a known study's tables, which would have to be opened."""
        return [h for part in self.parts if not part.layout for h in part.table.headers]

    def assays(self, name: str) -> list[str]:
        """Those by which a variable was measured here, in the study's order of preference."""
        return list(_by_assay(self._read_from(name)))

    def named(self, name: str) -> tuple[str, str | None]:
        """A name such as plasma_nfl_quanterix is a variable by one assay."""
        for at in [
            at for at, letter in enumerate(name) if letter == "_" and name not in variables()
        ]:
            if name[at + 1 :] in self.assays(name[:at]) and not self._read_from(name):
                return name[:at], name[at + 1 :]
        return name, None

    def supplied(self, name: str) -> Sources:
        """Where a variable is read from. Assays are never pooled."""
        if name not in self._supplied:
            variable, assay = self.named(name)
            found = self._read_from(variable)
            kept = [assay]
            if not (assay or _has_rival_of_study(found)):
                kept.append(_leading_assay(_by_assay(found)))
            self._supplied[name] = [(p, source) for p, source in found if source.spec.assay in kept]
        return self._supplied[name]

    def unit(self, name: str) -> str | None:
        specs = (source.spec for _, source in self.supplied(name))
        own = (spec.reported_in for spec in specs if isinstance(spec, StudySpec))
        variable = variables().get(self.named(name)[0])
        return next(filter(None, own), variable.unit if variable else None)

    def has(self, name: str) -> bool:
        return bool(self.supplied(name)) or (
            name in variables() and self.can_compute(variables()[name])
        )

    def can_compute(self, variable: Variable) -> bool:
        if variable.composite:
            return scales.can_compose(variable, self.has, self.norms)
        return bool(variable.inputs) and all(map(self.has, variable.inputs))

    def assay(self, name: str) -> str | None:
        stated = (source.spec.assay for _, source in self.supplied(name))
        return next(filter(None, stated), variables()[name].assay if name in variables() else None)

    def suspects(self) -> list[Suspect]:
        return [suspect for part in self.parts for suspect in part.matches.suspects]

    def variable(self, name: str) -> Values:
        if name not in self._cache:
            own, assay = self.named(name)
            refuse_partial_reading(own, self.parts, self.timeline.placed)
            sources = self.supplied(name)
            self._cache[name] = self._work_out(variables().get(own) or Variable(own, own), sources)
            self._note_set_aside(part for part, _ in sources)
            if not assay and self._cache[name].known.any():
                self._note_other_assays(name)
        return self._cache[name]

    def _note_other_assays(self, name: str) -> None:
        used = self.assay(name)
        if others := [f"{name}_{assay}" for assay in self.assays(name) if assay != used]:
            origin = f"by {used}" if used else f"from {self.supplied(name)[0][0].table.name}"
            self.notes.append(
                f"{name} is {origin} alone, as assays and versions are never pooled. The others "
                f"go by the names {', '.join(others)}."
            )

    def _work_out(self, variable: Variable, sources: Sources) -> Values:
        name = variable.name
        may_differ = variable.advances or variable.kind == "date"
        values = merge(sources, self.timeline, may_differ) if sources else None
        if self.can_compute(variable) and (
            values is None or variable.fills or (variable.cases.keys() and variable.constant)
        ):
            computed = self._possible(variable, scales.compute(variable, self, self.norms))
            if values is None:
                values = describe_as(Values(computed), variable)
            else:
                values = replace(
                    values, data=scales.reconcile(variable, values.data, computed, self.notes)
                )
        assert values
        visits = self.timeline.visits
        if variable.constant and variable.group == "future" and variable.kind == "flag":
            # Someone who was alive at baseline and died later has died.
            ever = np.full(visits.baseline.size, np.nan)
            np.fmax.at(ever, visits.person, values.data)
            values = replace(values, data=ever[visits.person])
        elif variable.constant:
            values = replace(values, data=self._first_known(values.data)[visits.person])
        elif variable.advances:
            values = replace(
                values,
                data=self._first_known(values.data - visits.time)[visits.person] + visits.time,
            )
        headers = {
            _column_key(h) for _, source in sources for h in source.headers if not source.spec.where
        }
        lineage = (family(name) or {name}) | headers
        future = frozenset(lineage if variable.group == "future" else ())
        return replace(values, sources=frozenset(lineage), future_sources=future - family("age"))

    def _possible(self, variable: Variable, computed: Floats) -> Floats:
        """In a published study, a mistyped year of birth gives an age that nobody can correct."""
        if not variable.range or not any(p.layout and p.layout.published for p in self.parts):
            return computed
        outside = (computed < variable.range[0] - 1e-9) | (computed > variable.range[1] + 1e-9)
        if outside.any():
            self.notes.append(
                f"{variable.label}: set aside {outside.sum():,} computed value(s) (impossible)."
            )
        return np.where(outside, np.nan, computed)

    def _first_known(self, data: Floats) -> Floats:
        """At baseline, or else at the nearest visit that has it."""
        visits = self.timeline.visits
        if visits.person.size == visits.baseline.size:
            return data
        return pick(data, visits.first(~np.isnan(data), np.abs(visits.time)))

    def holders(self, name: str) -> list[tuple[Part, str]]:
        """The parts that have a column of this name, each with its own spelling."""
        if name not in self._holders:
            found = [(part, header) for part in self.parts if (header := part.table.find(name))]
            self._holders[name] = [(p, h) for p, h in found if p.is_wave] or found
        return self._holders[name]

    def as_they_stand(self, name: str) -> Sources:
        """The columns of this name, with no meaning attached."""
        if name not in self._standing:
            self._standing[name] = [
                (part, Field(part.rows, [header], ColumnSpec(), guessed=True))
                for part, header in self.holders(name)
            ]
        return self._standing[name]

    def column(self, name: str) -> Values:
        """A column as it stands, with no meaning attached."""
        key = f"`{name}`"
        if key not in self._cache:
            holders = self.holders(name)
            sources = self._of_one_assay(name, self.as_they_stand(name))
            refuse_differing_downloads(sources, self.timeline)
            later = any(header in part.later for part, header in holders)
            related = [*kin(name), *(n for n, _ in self.feeding(name))] if not later else []
            lineage = frozenset({_column_key(name)}).union(*map(family, related))
            future = (
                lineage
                if later or any(variables()[n].group == "future" for n in kin(name))
                else frozenset()
            )
            values = merge(sources, self.timeline)
            self._note_set_aside(part for part, _ in sources)
            self._cache[key] = replace(
                values, sources=lineage, later=later, future_sources=future - family("age")
            )
        return self._cache[key]

    def _of_one_assay(self, name: str, sources: Sources) -> Sources:
        """Tables of different assays or software versions share their headers, not their scale."""
        if len(sources) < 2:
            return sources
        assayed = [
            (
                part,
                replace(source, spec=ColumnSpec(assay=part.layout.assay if part.layout else None)),
            )
            for part, source in sources
        ]
        if len(by_assay := _by_assay(assayed)) < 2:
            return sources
        leading = _leading_assay(by_assay)
        kept = [(part, source) for part, source in assayed if source.spec.assay in (leading, None)]
        self.notes.append(
            f"Column {name!r} is read from {', '.join(part.table.name for part, _ in kept)} "
            "alone, as assays and versions are never pooled."
        )
        return kept

    def feeding(self, name: str) -> list[tuple[str, Field]]:
        """The variables that are read from the column of this name."""
        return [
            (variable, source)
            for part, header in self.holders(name)
            for variable, sources in part.matches.variables.items()
            for source in sources
            if header in source.headers
        ]

    def size(self, by_visit: bool) -> int:
        return self.timeline.visits.person.size

    def lookup(self, name: str, by_visit: bool) -> Values:
        return self.variable(name)

    def follow_up(self) -> Visits:
        return self.timeline.visits
