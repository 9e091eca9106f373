"""The coefficients of a saved model that consists of nothing else, and its ratios."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.grouping import FEW_VALUES
from prodroma.outcomes.base import Fit
from prodroma.outcomes.results import Coefficient
from prodroma.stats.estimate import Estimate
from prodroma.stats.pooling import Pooled, Regressed

LARGE_CELL = 0.15
LEAST_IN_A_LARGE_CELL = 25
NEARLY_PERFECT = 0.97


def _exponential(value: Estimate) -> Estimate:
    ends = (value.estimate, value.low, value.high)
    return Estimate.of(*(math.nan if end is None or end >= 700 else math.exp(end) for end in ends))


def column_names(fit: Fit) -> list[str]:
    """Of the inputs, then of the columns that terms add, which have primes as in R's rms."""
    names = list(fit.column_labels)
    for spline in fit.expansion.splines:
        names += [names[spline.column] + " " + "\u2032" * (k + 1) for k in range(spline.size)]
    names += [f"log({names[each.column]} + {each.shift:g})" for each in fit.expansion.logarithms]
    return names + [f"{names[p.first]} × {names[p.second]}" for p in fit.expansion.products]


@dataclass(frozen=True)
class Equation:
    """A model's coefficients with what is known of their errors, by the pipeline's own columns."""

    fit: Fit
    saved: Floats
    pooled: Pooled

    @classmethod
    def of(cls, fit: Fit) -> "Equation | None":
        """Plain regression is fitted again to each imputed table. Others have no intervals."""
        if (saved := fit.pipeline.coefficients) is None:
            return None
        if fit.learner != "glm":
            return cls(fit, saved, Pooled.of([Regressed(saved)]))
        data, rows = fit.data, np.flatnonzero(fit.data.known)
        weight = data.weights(np.arange(data.y.size))[rows]
        weight = weight * (weight.size / weight.sum())
        samples = (
            data.sample(fit.pipeline.reduced(x), rows, weight) for x in fit.tables(fit.inputs)
        )
        return cls(fit, saved, Pooled.of([fit.kind.regress(sample) for sample in samples]))

    @cached_property
    def _kept_share(self) -> float:
        """Selection keeps what looked strong, so the level allows for the share that it kept.

        Source: Benjamini and Yekutieli (2005), JASA 100:71.
        """
        if self.fit.procedure.select == "none":
            return 1.0
        return max(self.fit.pipeline.columns.size, 1) / len(self.fit.design.x)

    def estimate(self, contrast: Floats) -> tuple[Estimate, float | None]:
        estimate, p = self.pooled.estimate(contrast, 0.05 * self._kept_share)
        return estimate, None if p is None else min(p / self._kept_share, 1.0)

    def between(self, x: Floats, start: Floats) -> Floats:
        """As (people, a line's coefficients): what leads from the inputs `start` to `x`."""
        reduced = self.fit.pipeline.reduced
        return np.pad((reduced(x) - reduced(start[:, None])).T, ((0, 0), (1, 0)))

    @cached_property
    def to_units(self) -> Floats:
        """From a line's coefficients to the intercept and each column's, with nothing centred."""
        scaling, products = self.fit.pipeline.scaling, self.fit.expansion.products
        per_unit = 1 / np.where(scaling.scale > 0, scaling.scale, np.inf)
        own = self.fit.pipeline.members[0].reduction.columns
        matrix = np.zeros((1 + per_unit.size, 1 + own.size))
        matrix[0] = np.append(1, -scaling.centre[own] * per_unit[own])
        matrix[1 + own, 1 + np.arange(own.size)] = per_unit[own]
        for row, each in enumerate(products, start=len(matrix) - len(products)):
            matrix[0] += each.first_centre * each.second_centre * matrix[row]
            matrix[1 + each.first] -= each.second_centre * matrix[row]
            matrix[1 + each.second] -= each.first_centre * matrix[row]
        return matrix

    def _step(self, column: int) -> tuple[float, str]:
        """The rise in an input for which its ratio is given, and its name."""
        fit = self.fit
        predictor, values = fit.predictor(column), fit.data.x[column, fit.data.known]
        seen = values[~np.isnan(values)]
        if predictor.levels:
            return 1.0, ""
        if predictor.is_logarithm:
            return math.log(2), "doubling"
        if np.unique(seen).size <= FEW_VALUES:
            return 1.0, "unit"
        spread = float(seen.std(ddof=1))
        return spread, f"SD ({spread:.3g}{f' {predictor.unit}' if predictor.unit else ''})"

    def _contrasts(self, column: int) -> Iterator[tuple[Floats, str]]:
        """Behind a column's ratio, if one can be read alone; with the step that it is for."""
        fit, size = self.fit, len(self.fit.data.x)
        first_product = len(fit.design.x) - len(fit.expansion.products)
        if column < size:
            step, per = self._step(column)
            if column in fit.expansion.curved:
                per += " from the mean"
            moved = fit.typical + step * (np.arange(size) == column)
            yield self.between(moved[:, None], fit.typical)[0], per
        elif first_product - len(fit.expansion.logarithms) <= column < first_product:
            doubled = fit.typical * (
                1 + (np.arange(size) == fit.expansion.origins(size)[0, column])
            )
            yield self.between(doubled[:, None], fit.typical)[0], "doubling of the mean"
        elif column >= first_product:
            product = fit.expansion.products[column - first_product]
            origins = fit.expansion.origins(size)
            # A product with a spline has several columns, of which none means anything alone.
            is_alone = (origins == origins[:, [column]]).all(axis=0).sum() == 1
            if is_alone and product.first < size:
                step, per = self._step(product.first)
                yield step * self.to_units[1 + column], per

    def rows(self, onto: Floats | None = None, *, ratios: bool) -> list[Coefficient]:
        """The intercept comes first. Of several lines, `onto` picks one from the coefficients."""
        onto = np.eye(self.saved.size) if onto is None else onto
        names, own = column_names(self.fit), self.fit.pipeline.members[0].reduction.columns
        # A product brings its factors a coefficient, though the lasso gave them none.
        implied = np.setdiff1d(np.flatnonzero(self.to_units[1:].any(axis=1)), own)
        rows = []
        for column in [-1, *own.tolist(), *implied.tolist()]:
            contrast = self.to_units[1 + column] @ onto
            estimate, p = self.estimate(contrast)
            fields: dict[str, object] = {}
            if len(self.pooled.each) > 1:
                fields["saved"] = float(contrast @ self.saved)
            if ratios and column >= 0:
                fields["ratio"] = _exponential(estimate)
                for scaled, per in self._contrasts(column):
                    step, its_p = self.estimate(scaled @ onto)
                    fields["scaled_ratio"] = _exponential(step)
                    if (
                        p is not None
                        and its_p is not None
                        and not math.isclose(p, its_p, rel_tol=1e-6)
                    ):
                        fields["scaled_p"] = its_p
                    fields["per"] = per or None
            term = names[column] if column >= 0 else "Intercept"
            row = Coefficient(term=term, coefficient=estimate, p=p)
            rows.append(row.model_copy(update=fields))
        return rows


def separation_notes(fit: Fit, happened: Flags, strength: float, remedy: str) -> list[str]:
    """A small category with one outcome comes by chance. Only more than that hints at a leak."""
    if not (fit.pipeline.linear and fit.pipeline.linear.separated):
        return []
    happened = happened[fit.data.known]
    cells = (column == value for column in fit.data.x[:, fit.data.known] for value in (0, 1))
    is_large = any(
        cell.sum() >= max(LARGE_CELL * cell.size, LEAST_IN_A_LARGE_CELL)
        and np.ptp(happened[cell] * 1) == 0
        and np.mean(happened == happened[cell][0]) ** cell.sum() < 1e-6
        for cell in cells
    )
    if is_large or strength >= NEARLY_PERFECT:
        return [
            f"The predictors separate the outcomes, in everyone or in a large group, so {remedy} "
            "keeps the coefficients finite. Check that no predictor gives the outcome away."
        ]
    return [
        f"In some small group everyone has the same outcome, so {remedy} keeps the coefficients "
        "finite. That group's coefficient is rough."
    ]
