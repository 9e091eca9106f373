"""Figures taken from the literature: where they come from, and their intervals."""

import math
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import Field

from prodroma.cohort.specs import Strict

FACTS = files("prodroma.models") / "facts"


class Source(Strict):
    """`second_hand` says how the figures came, if not from the source itself."""

    name: str = Field(min_length=1)
    source: str = Field(min_length=1)
    population: str = Field(min_length=1)
    second_hand: str | None = None
    note: str | None = None

    def __str__(self) -> str:
        second_hand = self.second_hand and f"Second-hand: {self.second_hand}"
        named = f"{self.name}. Source: {self.source}. Population: {self.population}."
        return " ".join(filter(None, [named, second_hand, self.note]))

    @property
    def credit(self) -> "Source":
        """Without the fields of a subclass."""
        return Source(**self.model_dump(include=set(Source.model_fields)))


class Probability(Strict):
    """With its 95% interval."""

    probability: float
    low: float
    high: float

    @classmethod
    def from_log_odds(cls, *values: float) -> "Probability":
        probability, low, high = (1 / (1 + math.exp(-value)) for value in values)
        return cls(probability=probability, low=low, high=high)

    @property
    def log_odds(self) -> list[float]:
        return [math.log(p / (1 - p)) for p in (self.probability, self.low, self.high)]


@cache
def published(name: str) -> dict[str, Any]:
    return tomllib.loads((FACTS / f"{name}.toml").read_text("utf-8"))
