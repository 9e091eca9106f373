"""Imputing, expanding, scaling and reducing columns, with figures from training rows alone.

None of it looks at the outcome.
"""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from prodroma.arrays import Floats, Ints, StoredFloats, StoredInts
from prodroma.compiled import kernel
from prodroma.learners.curves import SKEWED, log_shift, shifted_log
from prodroma.learners.terms import Expansion, Logarithm
from prodroma.stats.missing import (
    DRAWS,
    conditional_draws,
    expectation,
    expected_values,
    fit_normal,
)
from prodroma.validation.dataset import Dataset

Impute = Literal["regression", "mean"]
# A column on which fewer people differ from the rest tells nothing of the others.
LEAST_APART = 5
# A model file holds the square of the columns that are imputed from each other.
MOST_RELATED, PEOPLE_A_COLUMN = 200, 2


def can_relate(n_columns: int, n_people: int) -> bool:
    return n_columns <= min(MOST_RELATED, n_people / PEOPLE_A_COLUMN)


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
    """A value that is still missing becomes the mean. A column that never varied has scale 0."""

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

    def keeping_gaps(self, x: Floats) -> Floats:
        return np.ascontiguousarray(np.where(np.isnan(x), np.nan, self.apply_once(x)))

    def restore(self, standard: Floats) -> Floats:
        return self.centre[:, None] + self.scale[:, None] * standard

    def restricted(self, columns: Ints) -> "Scaling":
        return Scaling(self.centre[columns], self.scale[columns])


def _logarithms(x: Floats) -> tuple[Logarithm, ...]:
    """For columns that are never negative, are no flag, and have a long upper tail."""
    known = ~np.isnan(x)
    standard = Scaling.fit(x, np.arange(x.shape[1])).apply_once(x)
    squares = standard * standard
    cubes = (squares * standard).sum(axis=1) * np.sqrt(known.sum(axis=1))
    has_tail = cubes > SKEWED * squares.sum(axis=1) ** 1.5
    is_measure = ~(x < 0).any(axis=1) & ((x > 0) & (x != 1)).any(axis=1)
    return tuple(
        Logarithm(column, shift)
        for column in np.flatnonzero(has_tail & is_measure).tolist()
        if (shift := log_shift(np.sort(x[column, known[column]])))
    )


def _logged(x: Floats, logarithms: tuple[Logarithm, ...]) -> Floats:
    x = x.copy() if logarithms else x
    for each in logarithms:
        x[each.column] = shifted_log(x[each.column], each.shift)
    return x


@dataclass(frozen=True, slots=True)
class Imputer:
    """A missing value becomes its regression on the person's known ones.

    Skewed measures take part as their `logarithms`, to which the scaling and correlations refer.
    With the method "mean" a gap is left for `Scaling`, and the correlations only tell of the doubt.
    """

    scaling: Scaling
    correlation: StoredFloats
    method: Impute = "regression"
    logarithms: tuple[Logarithm, ...] = ()

    @classmethod
    def fit(cls, x: Floats, rows: Ints, method: Impute = "regression") -> Self:
        x = x.take(rows, axis=1)
        logarithms = _logarithms(x) if method == "regression" else ()
        x = _logged(x, logarithms)
        seen = Scaling.fit(x, np.arange(rows.size))
        mean, covariance = fit_normal(seen.keeping_gaps(x), LEAST_APART)
        spread = np.sqrt(np.diag(covariance))
        scaling = Scaling(seen.centre + seen.scale * mean, seen.scale * spread)
        correlation = (covariance / np.outer(spread, spread)).round(4)
        return cls(scaling, correlation, method, logarithms)

    def standardise(self, x: Floats) -> Floats:
        """To what it takes as jointly normal, with the gaps kept."""
        return self.scaling.keeping_gaps(_logged(x, self.logarithms))

    def _unlogged(self, values: Floats) -> Floats:
        for each in self.logarithms:
            values[each.column] = np.maximum(np.exp(values[each.column]) - each.shift, 0)
        return values

    def restore(self, standard: Floats) -> Floats:
        return self._unlogged(self.scaling.restore(standard))

    def fill(self, x: Floats, compiled: bool = False) -> Floats:
        """`compiled` is quicker, once numba is loaded."""
        if self.method == "mean" or not (gaps := np.isnan(x)).any():
            return x
        standard = self.standardise(x)
        if compiled:
            filled, _ = expectation(standard, np.linalg.inv(self.correlation), False)
        else:
            filled, _ = expected_values(standard, self.correlation, np.zeros(len(x)))
        return np.ascontiguousarray(np.where(gaps, self.restore(filled), x))

    def plausible(self, x: Floats) -> Floats:
        """As (columns, draws, people): each gap filled as the person's other values allow."""
        centre, scale = self.scaling.centre, self.scaling.scale
        versions = np.repeat(_logged(x, self.logarithms)[:, None], DRAWS, axis=1)
        precision = np.linalg.inv(self.correlation)
        for people, lacking, standard in conditional_draws(self.standardise(x), precision):
            draws = centre[lacking, None] + scale[lacking, None] * standard
            versions[lacking, :, people[:, None]] = draws
        return self._unlogged(versions)

    def variance(self, x: Floats, per_unit: Floats) -> Floats:
        """For each person: by how much, squared, imputing errs in `per_unit @ x`.

        A skewed measure's unit is that of its logarithm.
        """
        slopes = per_unit * self.scaling.scale
        if self.method == "mean":
            lacking = np.isnan(x) * slopes[:, None]
            return (self.correlation @ lacking * lacking).sum(axis=0)
        return expected_values(self.standardise(x), self.correlation, slopes)[1]

    def restricted(self, columns: Ints) -> "Imputer":
        among = self.correlation[np.ix_(columns, columns)]
        shifts = {each.column: each.shift for each in self.logarithms}
        logarithms = tuple(
            Logarithm(place, shifts[column])
            for place, column in enumerate(columns.tolist())
            if column in shifts
        )
        return Imputer(self.scaling.restricted(columns), among, self.method, logarithms)

    def fits(self, size: int) -> bool:
        return (
            self.scaling.centre.shape == self.scaling.scale.shape == (size,)
            and self.correlation.shape == (size, size)
            and all(0 <= each.column < size and each.shift > 0 for each in self.logarithms)
            and bool((np.linalg.eigvalsh(self.correlation + self.correlation.T) > 0).all())
        )


@dataclass(frozen=True, slots=True)
class Preparation:
    """From the predictors' own columns to those of the model, in their own units."""

    imputer: Imputer | None = None
    expansion: Expansion = field(default_factory=Expansion)

    @classmethod
    def fit(cls, data: Dataset, rows: Ints, impute: Impute) -> Self:
        """It has an imputer only if one of these people needs it."""
        imputer = Imputer.fit(data.x, rows) if impute == "regression" and data.has_gaps else None
        if not data.terms:
            return cls(imputer)
        return cls(imputer, Expansion.fit(data.terms, data.x[:, rows], data.predictor_of))

    def fill(self, x: Floats, compiled: bool = False) -> Floats:
        return self.imputer.fill(x, compiled) if self.imputer else x

    def apply(self, x: Floats) -> Floats:
        return self.expansion.apply(self.fill(x))

    def prepared(self, data: Dataset) -> Dataset:
        if not (self.imputer or data.terms or self.expansion.size):
            return data
        return data.expanded(self.expansion, self.fill(data.x, compiled=True))

    def restricted(self, inputs: Ints, n_inputs: int) -> "Preparation":
        imputer = self.imputer.restricted(inputs) if self.imputer and inputs.size else None
        return Preparation(imputer, self.expansion.restricted(inputs, n_inputs))

    def fits(self, n_inputs: int) -> bool:
        return self.expansion.fits(n_inputs) and (not self.imputer or self.imputer.fits(n_inputs))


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
