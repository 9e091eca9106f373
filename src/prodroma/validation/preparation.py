"""Imputing, scaling and reducing columns, with figures taken from training rows alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prodroma.arrays import Floats, Ints, StoredFloats, StoredInts
from prodroma.compiled import kernel


@kernel
def _moments(x: Floats, rows: Ints) -> tuple[Floats, Floats]:
    centre, scale = np.zeros(len(x)), np.zeros(len(x))
    values = np.empty(rows.size)
    for j in range(len(x)):
        for i in range(rows.size):
            values[i] = x[j, np.uint64(rows[i])]
        total, seen, squares = 0.0, 0, 0.0
        for i in range(rows.size):
            total += values[i] if values[i] == values[i] else 0.0
            seen += values[i] == values[i]
        mean = total / max(seen, 1)
        for i in range(rows.size):
            squares += (values[i] - mean) ** 2 if values[i] == values[i] else 0.0
        spread = np.sqrt(squares / rows.size)
        centre[j], scale[j] = mean, spread if spread > 1e-12 * abs(mean) else 0.0
    return centre, scale


@kernel
def _standardise(x: Floats, rows: Ints, centre: Floats, scale: Floats) -> Floats:
    standard = np.zeros((len(x), rows.size))
    for j in range(len(x)):
        mean, inverse = centre[j], 1.0 / scale[j] if scale[j] > 0.0 else 0.0
        for i in range(rows.size):
            value = (x[j, np.uint64(rows[i])] - mean) * inverse
            standard[j, i] = value if value == value else 0.0
    return standard


@dataclass(frozen=True, slots=True)
class Scaling:
    """A missing value becomes the training mean. A column that never varied has scale 0."""

    centre: StoredFloats
    scale: StoredFloats

    @classmethod
    def fit(cls, x: Floats, rows: Ints) -> Self:
        return cls(*_moments(x, rows))

    def apply(self, x: Floats, rows: Ints) -> Floats:
        return _standardise(x, rows, self.centre, self.scale)

    def apply_once(self, x: Floats) -> Floats:
        """To all rows, without the kernel: a prediction is done sooner than numba is loaded."""
        inverse = 1 / np.where(self.scale > 0, self.scale, np.inf)
        standard = (x - self.centre[:, None]) * inverse[:, None]
        return np.ascontiguousarray(np.where(np.isnan(standard), 0, standard))


@dataclass(frozen=True, slots=True)
class Reduction:
    """The standardised columns that a learner is given, or principal components of them."""

    columns: StoredInts
    rotation: StoredFloats | None = None

    def apply(self, standard: Floats) -> Floats:
        chosen = standard.take(self.columns, axis=0)
        return chosen if self.rotation is None else self.rotation @ chosen

    @property
    def size(self) -> int:
        return self.columns.size if self.rotation is None else len(self.rotation)


def principal_components(
    standard: Floats, columns: Ints, shares: tuple[float, ...]
) -> list[Reduction]:
    """For each share of the variance, the fewest components that explain it."""
    chosen = standard[columns]
    variances, directions = np.linalg.eigh(chosen @ chosen.T)
    variances, directions = variances[::-1], directions.T[::-1]
    explained = np.cumsum(variances) / max(variances.sum(), 1e-300)
    counts = np.searchsorted(explained, np.array(shares) - 1e-9) + 1
    return [Reduction(columns, directions[:count].copy()) for count in counts]
