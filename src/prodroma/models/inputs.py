"""A model's predictors, and their coding as columns."""

from collections.abc import Mapping
from typing import Literal, Protocol

import numpy as np
import pandas as pd

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.dictionary import variables
from prodroma.cohort.grouping import coarse, common_levels
from prodroma.config import Strict
from prodroma.errors import ModelError
from prodroma.expressions.terms import is_logarithm
from prodroma.expressions.values import Direction, Values, Visits
from prodroma.outcomes.base import Described


class People(Protocol):
    """Whom a model is applied to: a cohort, or one person whose values were typed in."""

    visits: Visits

    @property
    def ids(self) -> pd.Index: ...
    @property
    def name(self) -> str: ...
    def evaluate(self, text: str, by_visit: bool = False) -> Values: ...
    def condition(self, text: str) -> Values: ...
    def has_all(self, text: str) -> bool: ...
    def refuse_undefined(self, text: str, values: Values, among: Flags | Ints) -> None: ...


class Input(Strict):
    """A category has a 0/1 column for each level but the first. The range is rounded outward."""

    expression: str
    label: str
    kind: Literal["number", "flag", "category"]
    levels: tuple[str, ...] = ()
    unit: str | None = None
    worse: Direction | None = None
    low: float | None = None
    high: float | None = None

    @property
    def column_labels(self) -> list[str]:
        if self.kind != "category":
            return [self.label + (f", {self.unit}" if self.unit else "")]
        return [f"{self.label}: {level} (against {self.levels[0]})" for level in self.levels[1:]]

    def described(self, derived: Mapping[str, str]) -> Described:
        levels = ("no", "yes") if self.kind == "flag" else self.levels
        is_log = is_logarithm(derived.get(self.expression, self.expression))
        return Described(self.label, self.column_labels, levels, self.unit, is_log)

    @property
    def _codes(self) -> list[int]:
        """Its levels as numbers, if they all are, as in a typed model."""
        return [int(level) for level in self.levels] if all(map(str.isdecimal, self.levels)) else []

    def positions(self, values: Values) -> Floats:
        """A number as it is; a category as an index into `levels`, NaN for any other value."""
        if self.kind == "category" and values.kind != "category" and (codes := self._codes):
            return np.select([values.data == code for code in codes], range(len(codes)), np.nan)
        if (values.kind == "category") != (self.kind == "category") and values.known.any():
            fitted, found = ("text", "numbers") if self.kind == "category" else ("numbers", "text")
            raise ModelError(
                f"{self.expression} held {fitted} when the model was fitted, but holds {found} "
                "here."
            )
        if self.kind != "category":
            return values.data
        own = np.full(len(values.levels) + 1, np.nan)
        for index, level in enumerate(self.levels):
            if (theirs := values.level_index(level)) is not None:
                own[theirs] = index
        return own[np.nan_to_num(values.data, nan=-1).astype(int)]

    def columns(self, positions: Floats) -> Floats:
        if self.kind != "category":
            return positions[None]
        return np.where(
            np.isnan(positions), np.nan, positions == np.arange(1, len(self.levels))[:, None]
        )


def input_for(cohort: Cohort, text: str, among: Flags) -> Input:
    values = cohort.evaluate(text)
    meaning = cohort.meaning(cohort.quoted(text))
    variable = variables().get(meaning[1]) if meaning and meaning[0] == "variable" else None
    seen = values.data[among & values.known]
    is_scale = values.kind == "number" and seen.size
    return Input(
        expression=cohort.quoted(text),
        label=cohort.label(text),
        kind=values.kind,  # type: ignore[arg-type]
        levels=tuple(common_levels(values, among)) if values.kind == "category" else (),
        unit=variable.unit if variable else None,
        worse=values.worse,
        low=coarse(seen.min(), float(np.ptp(seen)))[0] if is_scale else None,
        high=coarse(seen.max(), float(np.ptp(seen)))[1] if is_scale else None,
    )


def predictor_of(inputs: tuple[Input, ...]) -> Ints:
    """For each column, the position of its input."""
    return np.repeat(np.arange(len(inputs)), [len(each.column_labels) for each in inputs])


def encode(inputs: tuple[Input, ...], cohort: People, people: Ints) -> Floats:
    """As (columns, people)."""
    owner = predictor_of(inputs)
    x = np.empty((owner.size, people.size))
    for start, each in zip(np.searchsorted(owner, range(len(inputs))), inputs, strict=True):
        values = cohort.evaluate(each.expression)
        cohort.refuse_undefined(each.expression, values, people)
        columns = each.columns(each.positions(values)[people])
        x[start : start + len(columns)] = columns
    return x
