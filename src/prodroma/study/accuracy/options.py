"""What `accuracy` is asked. docs/accuracy.md explains each key."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from prodroma.cohort.opening import Reading
from prodroma.config import Listed, Strict
from prodroma.errors import StudyError
from prodroma.expressions.derived import Derived
from prodroma.number_parsing import typed_number, typed_numbers
from prodroma.phrases import listing
from prodroma.risks.blood import Setting
from prodroma.risks.prevalence import Stage
from prodroma.study.schema import Texts
from prodroma.trials.options import Share

Side = Literal["above", "below"]
TargetShare = Annotated[float, Field(ge=0.5, lt=1)]
CHOOSE = "choose"
DEFAULT_TARGET = 0.95
_SIGN = re.compile(r"([<>]=?|[≤≥])\s*")


@dataclass(frozen=True, slots=True)
class StatedCutoffs:
    """One or two, each with the sign that it was written with, if any."""

    values: tuple[float, ...]
    signs: tuple[str, ...]

    @classmethod
    def read(cls, stated: Any, marker: str) -> Self:
        label = f"The cut-offs of {marker}"
        parts = [str(each) for each in np.ravel(stated)]
        signs = [s.replace("≤", "<=").replace("≥", ">=") for s in _SIGN.findall(" ".join(parts))]
        if isinstance(stated, str):
            values = typed_numbers(_SIGN.sub("", stated), label)
        else:
            values = [typed_number(_SIGN.sub("", part), label) for part in parts]
        has_decimal_comma = isinstance(stated, str) and re.fullmatch(r"\W*0,\d+", stated.strip())
        if has_decimal_comma or len(values) not in (1, 2):
            raise StudyError(
                f"{label}: give one number, or the lower and the upper, with decimal points, as "
                "in 0.22,0.34."
            )
        if values[0] > values[-1]:
            raise StudyError(
                f"{label} are crossed: {values[0]:g} is above {values[1]:g}. Give the lower first, "
                "whichever way the marker points; --positive says which end is positive."
            )
        is_outward = len(values) == 1 or [sign[0] for sign in signs] == ["<", ">"]
        if signs and not (len(signs) == len(values) and is_outward):
            raise StudyError(f"{label}: signs describe the outer zones, as in '<=0.22,>0.34'.")
        if values[0] == values[-1] and len(values) == 2:
            return cls((values[0],), ())
        return cls(tuple(values), tuple(signs))


class BloodTestOptions(Strict):
    """What the blood-test file says, where the cohort cannot."""

    ages: Annotated[tuple[float, float], AfterValidator(lambda ages: sorted(ages))] | None = None
    stages: Annotated[tuple[Stage, ...], Listed] = ()
    settings: Annotated[tuple[Setting, ...], Listed] = ()


class AccuracyOptions(Reading):
    title: str | None = None
    marker: Texts = Field(min_length=1, max_length=20)
    outcome: str
    where: str | None = None
    # Each for the only marker, or in a table by marker.
    cutoffs: Any = None
    positive: Side | dict[str, Side] | None = None
    sensitivity: TargetShare | None = None
    specificity: TargetShare | None = None
    choose_in: str | None = None
    by: Texts | None = None
    prevalence: Annotated[tuple[Share, ...], Listed, Field(max_length=100)] = (0.2, 0.5, 0.8)
    derived: Derived = {}
    insist_on: Texts = ()
    blood_test: BloodTestOptions = BloodTestOptions()

    @model_validator(mode="after")
    def _every_key_has_a_use(self) -> Self:
        if len(set(self.marker)) < len(self.marker):
            raise ValueError("a marker is named twice")
        for key, stated in (("cutoffs", self.cutoffs), ("positive", self.positive)):
            for name in stated if isinstance(stated, dict) else ():
                if name not in self.marker:
                    raise ValueError(f"{key} names {name!r}, not {listing(self.marker, 'or')}")
        if set(self.insist_on) - {self.outcome, self.outcome.strip("`"), f"`{self.outcome}`"}:
            raise ValueError(f"insist_on can name only the outcome, {self.outcome}")
        if len(self.marker) > 1 and not isinstance(self.cutoffs, dict | None):
            raise ValueError(
                "cut-offs are in one marker's unit. Give them for each marker in turn, with the "
                f"word {CHOOSE} for one that has none"
            )
        if self.asks_to_choose and all(self._stated(name) is not None for name in self.marker):
            raise ValueError(
                "sensitivity, specificity and choose_in are for choosing cut-offs. Leave them "
                "out, or leave out the cut-offs"
            )
        return self

    @property
    def asks_to_choose(self) -> bool:
        return bool(self.sensitivity or self.specificity or self.choose_in)

    def _stated(self, marker: str) -> Any:
        stated = self.cutoffs.get(marker) if isinstance(self.cutoffs, dict) else self.cutoffs
        return None if isinstance(stated, str) and stated == CHOOSE else stated

    def cutoffs_of(self, marker: str) -> StatedCutoffs | None:
        stated = self._stated(marker)
        return None if stated is None else StatedCutoffs.read(stated, marker)

    def side_of(self, marker: str) -> Side | None:
        return self.positive.get(marker) if isinstance(self.positive, dict) else self.positive

    @property
    def targets(self) -> dict[str, float]:
        """A cut-off is chosen for each."""
        both = {"sensitivity": self.sensitivity, "specificity": self.specificity}
        stated = {name: target for name, target in both.items() if target}
        return stated or dict.fromkeys(both, DEFAULT_TARGET)

    @property
    def expressions(self) -> list[str]:
        texts = [*self.marker, self.outcome, self.where, self.choose_in, *(self.by or ())]
        texts += [*self.derived.values(), *(self.amyloid.source if self.amyloid else ())]
        texts += [self.amyloid.reference if self.amyloid else None]
        return [text for text in texts if text]
