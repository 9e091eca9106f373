"""The variables and columns of a cohort at every visit, each worked out when first asked for."""

from dataclasses import dataclass, field, replace

import numpy as np

from prodroma.arrays import Floats
from prodroma.cohort import scales
from prodroma.cohort.decoding import describe_as
from prodroma.cohort.dictionary import Variable, family, variables
from prodroma.cohort.merging import merge
from prodroma.cohort.sources.fields import Field
from prodroma.cohort.sources.matching import Suspect, kin
from prodroma.cohort.sources.parts import Part
from prodroma.cohort.specs import ColumnSpec
from prodroma.cohort.timeline import Timeline
from prodroma.expressions.values import Values, Visits, fold_name, pick

Sources = list[tuple[Part, Field]]


def _column_key(header: str) -> str:
    return f"column:{fold_name(header)}"


@dataclass
class Store:
    """As a scope, it knows only dictionary variables, at every visit: what formulas need."""

    parts: list[Part]
    timeline: Timeline
    notes: list[str]
    # The means and SDs behind composite scores: this cohort's, unless a model brought its own.
    norms: scales.Norms = field(default_factory=dict)
    _cache: dict[str, Values] = field(default_factory=dict)

    def supplied(self, name: str) -> Sources:
        """Where a variable is read from. Assays are never pooled: the first one is used."""
        found = [
            (part, source) for part in self.parts for source in part.matches.variables.get(name, [])
        ]
        assay = next((source.spec.assay for _, source in found if source.spec.assay), None)
        return [(part, source) for part, source in found if source.spec.assay in (assay, None)]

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
            self._cache[name] = self._work_out(variables().get(name) or Variable(name, name))
        return self._cache[name]

    def _work_out(self, variable: Variable) -> Values:
        name, sources = variable.name, self.supplied(variable.name)
        may_differ = variable.advances or variable.kind == "date"
        values = merge(sources, self.timeline, may_differ) if sources else None
        if self.can_compute(variable) and (
            values is None or variable.fills or (variable.cases.keys() and variable.constant)
        ):
            computed = scales.compute(variable, self, self.norms)
            if values is None:
                values = describe_as(Values(computed), variable)
            else:
                values = replace(
                    values, data=scales.reconcile(variable, values.data, computed, self.notes)
                )
        assert values
        visits = self.timeline.visits
        if variable.constant:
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

    def _first_known(self, data: Floats) -> Floats:
        """At baseline, or else at the nearest visit that has it."""
        visits = self.timeline.visits
        return pick(data, visits.first(~np.isnan(data), np.abs(visits.time)))

    def holders(self, name: str) -> list[tuple[Part, str]]:
        """The parts that have a column of this name, each with its own spelling."""
        found = [(part, header) for part in self.parts if (header := part.table.find(name))]
        return [(p, h) for p, h in found if p.is_wave] or found

    def column(self, name: str) -> Values:
        """A column as it stands, with no meaning attached."""
        key = f"`{name}`"
        if key not in self._cache:
            holders = self.holders(name)
            sources = [(p, Field(p.rows, [h], ColumnSpec(), guessed=True)) for p, h in holders]
            later = any(header in part.later for part, header in holders)
            related = [*kin(name), *(n for n, _ in self.feeding(name))] if not later else []
            lineage = frozenset({_column_key(name)}).union(*map(family, related))
            future = (
                lineage
                if later or any(variables()[n].group == "future" for n in kin(name))
                else frozenset()
            )
            values = merge(sources, self.timeline)
            self._cache[key] = replace(
                values, sources=lineage, later=later, future_sources=future - family("age")
            )
        return self._cache[key]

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
