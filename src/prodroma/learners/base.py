"""What every learner is given and what it gives back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Annotated, Any, ClassVar, Protocol

import numpy as np
from pydantic import Field

from prodroma.arrays import Floats, Ints, rows_of
from prodroma.errors import StudyError
from prodroma.learners.curves import Measures
from prodroma.learners.families import FAMILIES, Family, Task
from prodroma.learners.screening import screen
from prodroma.learners.trees.bins import Bins, bin_columns
from prodroma.stats.cox import Likelihood, RiskSets

Setting = dict[str, Any]
# What a user may give for a setting. Far larger values overflow a kernel, or never finish.
Count = Annotated[int, Field(ge=1, le=100_000)]
Size = Annotated[float, Field(gt=0, le=1e12)]
MOST_SETTINGS = 10_000
# A flexible learner has room for a column with each so many rows, within these limits.
ROWS_A_COLUMN, LEAST_ROOM, MOST_ROOM = 30, 24, 100


@dataclass
class Sample:
    """Training rows. `x` is (columns, rows): complete, and standardised by the caller.

    `y` is 0 or 1, a number, a time, or a class from 0 to `n_classes - 1`; `event` is 1 where a
    time ended in the event.
    """

    x: Floats
    y: Floats
    weight: Floats
    task: Task = "binary"
    event: Floats | None = None
    n_classes: int = field(default=0, kw_only=True)
    # Given where the columns are the predictors' own, so that a learner may make terms of them.
    measures: Measures | None = field(default=None, kw_only=True)

    @property
    def family(self) -> Family:
        return FAMILIES[self.task]

    @cached_property
    def bins(self) -> Bins:
        return bin_columns(self.x)

    @cached_property
    def risk_sets(self) -> Likelihood:
        return RiskSets(self.x, self.y, np.asarray(self.event == 1), self.weight)

    @property
    def room(self) -> int:
        return min(max(LEAST_ROOM, self.y.size // ROWS_A_COLUMN), MOST_ROOM)

    @cached_property
    def telling_columns(self) -> Ints:
        """As many as there is room for; the most telling first, if there are many."""
        if len(self.x) <= LEAST_ROOM:
            return np.arange(len(self.x))
        responses = self.family.screened(self)
        return screen(self.x, responses, self.weight, min(self.room, len(self.x)))

    def part(self, columns: Ints, most_rows: int | None = None) -> "Sample":
        """Of evenly spaced rows. An onset between visits is taken at their midpoint."""
        rows = slice(None, None, math.ceil(self.y.size / (most_rows or self.y.size)))
        return Sample(
            np.ascontiguousarray(self.x[columns, rows]),
            self.y[rows].copy(),
            self.weight[rows].copy(),
            self.task,
            rows_of(self.event, rows),
            n_classes=self.n_classes,
            measures=self.measures[columns] if self.measures else None,
        )


class Predictor(Protocol):
    """A fitted learner."""

    def predict(self, x: Floats) -> Floats:
        """For (columns, rows): a probability, a number, or a log hazard ratio, by the task.

        For several classes, their probabilities as (classes, rows).
        """


@dataclass(frozen=True)
class Learner(ABC):
    """A method with its grid of settings. `tuning` replaces the values of some of the axes."""

    tuning: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    name: ClassVar[str]
    title: ClassVar[str]
    tasks: ClassVar[tuple[Task, ...]] = ("binary",)
    # Each setting's name, and a check of a value that a user gives for it.
    settings: ClassVar[Mapping[str, Any]] = {}
    # If not, its score lies between 0 and 1 and splits the classes at a half, but is no risk.
    gives_probability: ClassVar[bool] = True
    # If so, its fit to its own training rows is close enough to choose a cut-off from.
    rigid: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False
    # If so, it may give a column no coefficient.
    is_sparse: ClassVar[bool] = False
    # If so, it is linear in terms of its own making, and `fit` gives a `Shaped`.
    learns_shapes: ClassVar[bool] = False
    # Its weight in a blend of regressions, before their losses are seen. With 0 it takes no part.
    blend_prior: ClassVar[int] = 0
    most_rows: ClassVar[int | None] = None

    def __post_init__(self) -> None:
        if (size := math.prod(map(len, self.tuning.values()))) > MOST_SETTINGS:
            raise StudyError(
                f"The tuning of {self.name} has {size:,} combinations, and the limit is "
                f"{MOST_SETTINGS:,}. List fewer values."
            )

    @property
    def is_coefficients(self) -> bool:
        """Whether a fit can be printed and shared."""
        return self.is_linear or self.learns_shapes

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        """The values of each setting, simplest first."""
        return {}

    def grid(self, sample: Sample) -> list[Setting]:
        """Every combination of the axes, simplest first."""
        axes = self.axes(sample) | dict(self.tuning)
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    @abstractmethod
    def fit(self, sample: Sample, setting: Setting, seed: int) -> Predictor: ...

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        """What `fit` would predict for `x` under each setting, as (settings, rows).

        Learners override this to share work across the grid.
        """
        return np.array([self.fit(sample, setting, seed).predict(x) for setting in grid])

    def predict_calls(
        self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int
    ) -> Floats:
        """Likewise, but a score need only be near its value and on the right side of a half."""
        return self.predict_grid(sample, grid, x, seed)

    def looks_at(self, sample: Sample) -> Ints:
        """The columns that a fit may use."""
        return np.arange(len(sample.x))

    def has_out_of_bag(self, sample: Sample) -> bool:
        return False

    def out_of_bag(self, sample: Sample, grid: Sequence[Setting], seed: int) -> Floats:
        """Held-out predictions of the training rows from one fit, if `has_out_of_bag`."""
        raise NotImplementedError

    def lighter(self, setting: Setting) -> Setting:
        """A cheaper setting that predicts the same but for a little noise, to race with."""
        return setting


def sharing(grid: Sequence[Setting], *but: str) -> list[list[int]]:
    """Positions in the grid, grouped by all settings but those named: one fit serves a group."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for position, setting in enumerate(grid):
        key = tuple(value for name, value in setting.items() if name not in but)
        groups.setdefault(key, []).append(position)
    return list(groups.values())
