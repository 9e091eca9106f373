"""What every kind of outcome reports."""

from typing import Any

from prodroma.disclosure import Frozen
from prodroma.stats.estimate import Estimate
from prodroma.validation.out_of_fold import OutOfFold


class CalibrationBin(Frozen):
    people: int
    predicted: float
    observed: Estimate


class Coefficient(Frozen):
    """In the predictor's own unit. `ratio` is its exponential, for odds or hazards."""

    term: str
    coefficient: Estimate
    ratio: Estimate | None = None
    p: float | None = None
    # The ratio for a step that means something, and that step: an SD or a doubling.
    scaled_ratio: Estimate | None = None
    per: str | None = None
    # Its test, where a spline or an interaction makes that differ from the coefficient's.
    scaled_p: float | None = None
    # Where `coefficient` is pooled over imputations: the one in the model's file.
    saved: float | None = None


class Shape(Frozen):
    """The score along a predictor, less that of a typical person; a line for each group of `by`."""

    predictor: str
    by: str | None
    # Which of several classes it is of.
    of: str | None
    knots: list[float]
    x: list[float]
    lines: dict[str, list[Estimate]]


class LikelihoodRatio(Frozen):
    chi_squared: float
    df: int
    p: float
    # How many imputed tables it is pooled over.
    imputations: int = 0


class SampleSize(Frozen):
    parameters: int
    needed: int
    criteria: dict[str, int]

    @classmethod
    def of(cls, parameters: int, criteria: dict[str, int]) -> "SampleSize":
        """By Riley's criteria, for all candidate columns at the model's validated strength."""
        return cls(parameters=parameters, needed=max(criteria.values()), criteria=criteria)


class Line(Frozen):
    label: str
    years: list[float]
    values: list[Estimate]


class Figures(Frozen):
    """What a kind says of an analysis beyond its metrics. It may add fields in a subclass."""

    calibration: list[CalibrationBin] = []
    coefficients: list[Coefficient] = []
    # How many imputed tables the coefficients are pooled over.
    imputations: int | None = None
    shapes: list[Shape] = []
    term_tests: dict[str, LikelihoodRatio] = {}
    aic: float | None = None
    separated: bool = False
    sample_size: SampleSize | None = None
    competing_events: int | None = None
    notes: list[str] = []

    def held_out_columns(self, held: OutOfFold) -> dict[str, Any]:
        """What else is needed to recompute these figures, for private/held_out.csv."""
        return {}
