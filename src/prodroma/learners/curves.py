"""The ways in which each number may act other than in a straight line. No outcome is seen."""

import math
from dataclasses import dataclass, field

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.stats.splines import bends, choose_knots

# A measure more skewed than this starts out as its logarithm.
SKEWED = 0.8
# Imputation can put a few values of a positive measure below zero.
BELOW_ZERO = 0.02
# So many people are enough to place knots; and the people needed for 4, 5, 6 and 7 of them.
MOST_PEOPLE = 5000
PEOPLE_FOR_KNOTS = (80, 400, 1500, 4000)
# Fewer people than this, apart from the commonest value, cannot show a bend or an interaction.
LEAST_APART = 20
FEW_VALUES = 5
TAIL = 2.5


def shifted_log(x: Floats, shift: float) -> Floats:
    return np.log(np.maximum(x, 0) + shift)


def _standard(values: Floats) -> Floats:
    centred = values - values.sum() / values.size
    return centred / math.sqrt(centred @ centred / values.size)


def _skewness(values: Floats) -> float:
    standard = _standard(values)
    return float(standard**2 @ standard / values.size)


def log_shift(ordered: Floats) -> float | None:
    """A power of ten that keeps zero finite, if the logarithm would make the values symmetric."""
    skewness = _skewness(ordered)
    if skewness < SKEWED or ordered[int(BELOW_ZERO * ordered.size)] < 0:
        return None
    positive = ordered[ordered > 0]
    low = positive[positive.size // 4] / (1 if ordered[0] <= 0 else 10)
    shift = float(f"1e{round(math.log10(low))}")
    return shift if abs(_skewness(shifted_log(ordered, shift))) < skewness else None


@dataclass(frozen=True, slots=True)
class Curve:
    """With a `shift`, the straight line is in log(x + shift).

    Each row of `directions` weighs x and its spline's columns into one departure from that line.
    They resemble a square, a cube and so on, smoothest first.
    """

    can_interact: bool = False
    shift: float | None = None
    knots: Floats = field(default_factory=lambda: np.empty(0))
    directions: Floats = field(default_factory=lambda: np.empty((0, 1)))

    @classmethod
    def of(cls, values: Floats) -> "Curve":
        ordered = np.sort(values[~np.isnan(values)])
        counts = np.bincount(np.searchsorted(ordered, ordered))
        if ordered.size - counts.max(initial=0) < LEAST_APART:
            return cls()
        distinct = int(np.count_nonzero(counts))
        if distinct < FEW_VALUES:
            return cls(can_interact=True)
        shift = log_shift(ordered)
        count = 3 + int(np.searchsorted(PEOPLE_FOR_KNOTS, ordered.size))
        knots = choose_knots(ordered, min(count, distinct - 1))
        line = _standard(ordered if shift is None else shifted_log(ordered, shift))
        # Where the line is in x itself, x is no departure from it.
        first = 1 if shift is None else 0
        basis = np.vstack([ordered, bends(ordered, knots)])[first:]
        centred = basis - basis.mean(axis=1, keepdims=True)
        spread = np.sqrt((centred * centred).mean(axis=1, keepdims=True)) + 1e-300
        powers = np.vander(line.clip(-TAIL, TAIL), len(basis) + 2, increasing=True)
        design = np.vstack([line, centred / spread])
        targets = design @ np.linalg.qr(powers)[0][:, 2:]
        products = design @ design.T + 1e-9 * ordered.size * np.eye(len(design))
        directions = np.zeros((len(basis), knots.size - 1))
        directions[:, first:] = (np.linalg.solve(products, targets)[1:] / spread).T
        return cls(True, shift, knots, directions * math.sqrt(ordered.size))


class Curves:
    """Of a training set's columns, in their own units. Each is worked out when first asked for."""

    def __init__(self, x: Floats, rows: Ints) -> None:
        self._x, self._rows = x, rows[:: math.ceil(rows.size / MOST_PEOPLE)]
        self._known: dict[int, Curve] = {}

    def __getitem__(self, column: int) -> Curve:
        if column not in self._known:
            self._known[column] = Curve.of(self._x[column, self._rows])
        return self._known[column]


@dataclass(frozen=True, slots=True)
class Measures:
    """What a sample's standardised columns were made from."""

    curves: Curves
    columns: Ints
    centre: Floats
    scale: Floats

    def __getitem__(self, some: Ints) -> "Measures":
        return Measures(self.curves, self.columns[some], self.centre[some], self.scale[some])

    def first_curves(self, count: int) -> list[Curve]:
        pairs = zip(self.columns[:count].tolist(), self.scale, strict=False)
        return [self.curves[column] if scale else Curve() for column, scale in pairs]

    def restore(self, x: Floats) -> Floats:
        return self.centre[:, None] + self.scale[:, None] * x
