"""What the forms on how a study's files are read have to offer, and what they open with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from prodroma.cohort.dictionary import variables
from prodroma.cohort.marker_spread import Spread
from prodroma.errors import ProdromaError
from prodroma.study.survey import Survey
from prodroma.web.corrections import NO_ONE_COLUMN, OTHER, ROLES, Form
from prodroma.web.refusals import Problem
from prodroma.web.workspace import Study

Options = list[tuple[str, str]]


@dataclass
class ReadingForms:
    """`own_names` are the predictors of a model that are not among the known variables."""

    study: Study
    own_names: tuple[str, ...] = ()

    @cached_property
    def survey(self) -> Survey | None:
        try:
            return self.study.survey()
        except ProdromaError:
            return None

    @property
    def headers(self) -> Options:
        return [*((each, each) for each in self.study.headers()), *NO_ONE_COLUMN.items()]

    @property
    def meanings(self) -> Options:
        known = sorted(variables().values(), key=lambda each: each.label.lower())
        own = [(name, f"The model's {name}") for name in self.own_names]
        return [*ROLES.items(), *own, *((each.name, each.label) for each in known)]

    @property
    def spreads(self) -> list[Spread]:
        return self.survey.spreads if self.survey else []

    @property
    def measures(self) -> Options:
        if not self.survey:
            return []
        found = self.survey.inspection.variables
        markers = [v for v in found if variables()[v.name].group in ("pet", "csf", "plasma")]
        others = self.survey.other_columns
        return [*((each.name, each.label) for each in markers), *zip(others, others, strict=True)]

    def column_form(self, form: Form, problem: Problem | None) -> Form:
        """As it was sent; or else with what the problem says of a column."""
        if "column" in form or not problem:
            return form
        filled = dict(problem.filled)
        is_listed = filled.get("holds", "") in {"", *dict(self.meanings)}
        return filled if is_listed else filled | {"holds": OTHER}

    def rule(self, form: Form) -> Form:
        if "cutoff" in form:
            return form
        rule: dict[str, Any] = self.study.choices.reading.get("amyloid", {})
        if not rule and self.spreads and self.spreads[0].source.cutoff is None:
            return {"source": self.spreads[0].source.measure}
        cutoff = rule.get("cutoff", "")
        return rule | {"cutoff": cutoff if isinstance(cutoff, str) else f"{cutoff:.12g}"}

    def file_form(self, form: Form) -> Form:
        if "settings" in form:
            return form
        choices = self.study.choices
        lists = {key: "; ".join(choices.reading.get(key, [])) for key in ("sheet", "at_baseline")}
        return choices.reading | lists | {"settings": choices.settings}
