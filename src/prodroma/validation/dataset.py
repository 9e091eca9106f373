"""The arrays that a procedure sees, with one row for each person."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from prodroma.arrays import Flags, Floats, Ints, rows_of
from prodroma.learners.base import Sample, Task
from prodroma.learners.families import FAMILIES, Family
from prodroma.learners.terms import Expansion, Terms
from prodroma.stats.illness_death import IllnessDeath
from prodroma.stats.onsets import Onsets


class Weighting(Protocol):
    def __call__(self, rows: Ints) -> Floats:
        """A weight for each of these training rows, from them alone."""


@dataclass
class IntervalSample(Sample):
    """Learners fit it as they fit exact times, by another likelihood."""

    onsets: Onsets | None = None

    @cached_property
    def risk_sets(self) -> IllnessDeath:
        assert self.onsets
        return IllnessDeath(self.x, self.onsets, self.weight)


@dataclass(frozen=True)
class Dataset:
    """`x` is (columns, people) with NaN for missing; `y` is NaN where the outcome is unknown.

    A category spans several 0/1 columns, which share a number in `predictor_of`. People outside
    `scored` only widen the training set.
    """

    x: Floats
    y: Floats
    task: Task
    predictor_of: Ints
    scored: Flags
    event: Floats | None = None
    weightings: tuple[Weighting, ...] = ()
    # For an event that lies between visits. `y` then has the midpoints.
    onsets: Onsets | None = None
    # The names of several classes, which `y` counts from 0.
    classes: tuple[str, ...] = ()
    # Each person's place in `site_names`, or -1.
    sites: Ints | None = None
    site_names: tuple[str, ...] = ()
    # The splines and interactions that each training set is to add.
    terms: Terms = field(default_factory=Terms)

    @classmethod
    def plain(
        cls, x: Floats, y: Floats, task: Task = "binary", weightings: tuple[Weighting, ...] = ()
    ) -> "Dataset":
        """From (people, columns), where everyone counts and each column is a predictor."""
        everyone = np.ones(y.size, dtype=bool)
        columns = np.ascontiguousarray(x.T, dtype=float)
        return cls(
            columns, y.astype(float), task, np.arange(len(columns)), everyone, None, weightings
        )

    def with_columns(self, columns: Flags | Ints) -> "Dataset":
        return replace(self, x=self.x[columns], predictor_of=self.predictor_of[columns])

    def expanded(self, expansion: Expansion, x: Floats) -> "Dataset":
        """With `x` in place of its own, and the columns of its terms."""
        owners = expansion.owners(self.predictor_of)
        return replace(self, x=expansion.apply(x), predictor_of=owners, terms=Terms())

    @property
    def family(self) -> Family:
        return FAMILIES[self.task]

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.x).any())

    @cached_property
    def known(self) -> Flags:
        return ~np.isnan(self.y)

    @cached_property
    def kinds(self) -> Ints:
        """What folds should be balanced on: the class, the event, or the outcome's quarter."""
        kind = self.family.strata(self.y, self.event, self.scored)
        unknown = max(len(self.classes), 4)
        return np.where(self.known, kind, unknown) + (unknown + 1) * ~self.scored

    def weights(self, rows: Ints) -> Floats:
        weight = np.ones(rows.size)
        for weighting in self.weightings:
            weight *= weighting(rows)
        return weight

    def sample(self, x: Floats, rows: Ints, weight: Floats, is_rough: bool = False) -> Sample:
        """A rough sample has midpoints for intervals, which is enough to compare settings by."""
        event = rows_of(self.event, rows)
        if self.onsets and not is_rough:
            return IntervalSample(x, self.y[rows], weight, self.task, event, self.onsets[rows])
        return Sample(x, self.y[rows], weight, self.task, event, n_classes=len(self.classes))
