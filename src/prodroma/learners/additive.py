"""Penalised regression on the logarithms, splines and interactions that the data support."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.base import ROWS_A_COLUMN, Learner, Sample, Setting, Size, Task
from prodroma.learners.curves import Measures
from prodroma.learners.linear import ClassLinear, Linear
from prodroma.learners.penalised import Ridge
from prodroma.learners.shapes import ShapeSearch
from prodroma.learners.terms import Expansion

# Shapes are sought in about so many cells. More would find none that matters.
MOST_SEARCHED = 1_000_000
# So many of the most telling columns may bend or interact; fewer if most were screened out.
MOST_SHAPED, SHAPED_IF_WIDE = 40, 12


@dataclass(frozen=True, slots=True)
class Design:
    """Some of a sample's columns, then the terms made from them, all zero for the mean person."""

    columns: Ints
    measures: Measures | None
    expansion: Expansion
    # Of the terms' columns.
    centre: Floats
    scale: Floats

    def terms(self, x: Floats) -> Floats:
        assert self.measures
        added = self.expansion.apply(self.measures.restore(x[self.columns]))[self.columns.size :]
        return (added - self.centre[:, None]) / self.scale[:, None]

    def apply(self, x: Floats) -> Floats:
        own = x[self.columns]
        return np.vstack([own, self.terms(x)]) if self.expansion.size else own


@dataclass(frozen=True, slots=True)
class Shaped:
    """It is never stored: a pipeline takes over its terms, and keeps its line as the predictor."""

    design: Design
    # On all of the sample's columns, and then the terms.
    line: Linear | ClassLinear

    def predict(self, x: Floats) -> Floats:
        has_terms = self.design.expansion.size
        return self.line.predict(np.vstack([x, self.design.terms(x)]) if has_terms else x)


def _design(sample: Sample) -> tuple[Design, Floats]:
    """And what turns its columns into those on which a ridge has a prior SD of 1."""
    columns = sample.telling_columns
    measures = sample.measures[columns] if sample.measures else None
    most_shaped = SHAPED_IF_WIDE if len(sample.x) > 2 * columns.size else MOST_SHAPED
    search = ShapeSearch(sample.part(columns, MOST_SEARCHED // columns.size), most_shaped)
    shapes = search.shapes()
    if not measures:
        return Design(columns, None, shapes.expansion, np.empty(0), np.empty(0)), shapes.onto
    added = shapes.expansion.apply(np.column_stack([measures.centre, search.raw]))[columns.size :]
    scale = added.std(axis=1) + 1e-300
    design = Design(columns, measures, shapes.expansion, added[:, 0].copy(), scale)
    return design, shapes.onto * np.append(measures.scale, scale)


class Additive(Learner):
    """`shrinkage` divides the prior variance of every coefficient."""

    name = "gam"
    title = "penalised regression with learned shapes"
    tasks: ClassVar[tuple[Task, ...]] = ("binary", "number", "survival", "classes", "ordered")
    settings: ClassVar[dict[str, Any]] = {"shrinkage": Size}
    learns_shapes = True
    blend_prior = 3

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        """Columns that were picked from many look stronger than they are."""
        is_picked = len(sample.x) > max(sample.room, sample.y.size // ROWS_A_COLUMN)
        return {"shrinkage": [40.0, 10.0, 2.0] if is_picked else [2.0]}

    def looks_at(self, sample: Sample) -> Ints:
        return sample.telling_columns

    def _path(self, sample: Sample, grid: Sequence[Setting]) -> tuple[Design, Floats]:
        design, onto = _design(sample)
        x = onto @ design.apply(sample.x)
        means = x.mean(axis=1)
        x -= means[:, None]
        total = sample.weight.sum()
        settings = [{"penalty": each["shrinkage"] / total, "alpha": 0.0} for each in grid]
        path = Ridge().path(replace(sample, x=x, measures=None), settings, len(grid) > 1)
        intercepts = sample.family.intercepts(path, means)
        return design, np.concatenate([intercepts, path[..., 1:] @ onto], axis=-1)

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Shaped:
        design, path = self._path(sample, [setting])
        added = len(sample.x) + np.arange(design.expansion.size)
        coefficients = np.zeros((*path.shape[1:-1], 1 + len(sample.x) + added.size))
        coefficients[..., 1 + np.concatenate([[-1], design.columns, added])] = path[0]
        return Shaped(design, sample.family.line(coefficients))

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        design, path = self._path(sample, grid)
        return sample.family.predict_path(sample, path, design.apply(x))
