"""Boosting and extra trees on the most telling columns, with settings sized to the data."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.base import Count, Learner, Sample, Setting, Task
from prodroma.learners.classes import ClassTrees, ForEachClass
from prodroma.learners.trees.boosting import GradientBoosting, Schedule
from prodroma.learners.trees.ensemble import Trees
from prodroma.learners.trees.forests import RandomForest
from prodroma.learners.trees.grow import RANDOM_CUT, Growth

MOST_COLUMNS = 32
# The rows that one tree is grown on.
MOST_DRAWN = 10_000


class _Boosting(GradientBoosting):
    """Each split is chosen among half of the columns."""

    def plan(self, sample: Sample, setting: Setting) -> tuple[Growth, Schedule]:
        growth, schedule = super().plan(sample, setting)
        return (
            growth._replace(columns_tried=(len(sample.x) + 1) // 2),
            schedule._replace(drawn=min(schedule.drawn, MOST_DRAWN)),
        )


class _ExtraTrees(RandomForest):
    def growth(self, sample: Sample, setting: Setting) -> Growth:
        tried = max(len(sample.x) // 3, min(len(sample.x), 3))
        least = float(setting["min_leaf"])
        return Growth(RANDOM_CUT, tried, 3 * least, least, two_classes=False)

    def bootstrap(self, sample: Sample) -> tuple[Ints, Ints]:
        rows = sample.y.size
        return np.arange(rows), np.array([[0, rows, min(rows, MOST_DRAWN)]])


class _Screened(Learner):
    tasks: ClassVar[tuple[Task, ...]] = ("binary", "number")
    method: ClassVar[Learner]

    def _narrowed(self, sample: Sample) -> tuple[Ints, Sample]:
        if len(sample.x) <= min(sample.room, MOST_COLUMNS):
            return np.arange(len(sample.x)), sample
        columns = sample.telling_columns[:MOST_COLUMNS]
        return columns, sample.part(columns)

    def looks_at(self, sample: Sample) -> Ints:
        return self._narrowed(sample)[0]

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Trees | ClassTrees:
        columns, narrow = self._narrowed(sample)
        trees = self.method.fit(narrow, setting, seed)
        assert isinstance(trees, Trees | ClassTrees)
        return trees.on_columns(columns)

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        columns, narrow = self._narrowed(sample)
        return self.method.predict_grid(narrow, grid, x[columns], seed)


class Boost(_Screened):
    name = "boost"
    title = "boosted trees"
    settings = GradientBoosting.settings
    method: ClassVar[Learner] = _Boosting()

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        is_large = sample.y.size >= 3000
        return {
            "n_trees": [50, 100, 150, 200] if is_large else [25, 50, 75, 100],
            "interaction_depth": [8 if is_large else 3],
            "shrinkage": [0.1 if is_large else 0.07],
            "min_leaf": [40 if is_large else 10],
        }


class ExtraTrees(_Screened):
    """Geurts, Ernst and Wehenkel (2006), on bootstrap samples, with a mean in each leaf."""

    name = "extra_trees"
    title = "extremely randomised trees"
    settings = {"trees": Count, "min_leaf": Count}
    method: ClassVar[Learner] = _ExtraTrees()

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"trees": [200], "min_leaf": [3]}

    def has_out_of_bag(self, sample: Sample) -> bool:
        """Rows that helped to screen the columns would flatter it."""
        return self._narrowed(sample)[1] is sample

    def out_of_bag(self, sample: Sample, grid: Sequence[Setting], seed: int) -> Floats:
        return self.method.out_of_bag(sample, grid, seed)

    def lighter(self, setting: Setting) -> Setting:
        return setting | {"trees": min(setting["trees"], 50)}


class _ClassBoosting(ForEachClass):
    yes_no = Boost.method


class _ClassExtraTrees(ForEachClass):
    yes_no = ExtraTrees.method


class ClassBoost(Boost):
    tasks = ForEachClass.tasks
    method = _ClassBoosting()


class ClassExtraTrees(ExtraTrees):
    tasks = ForEachClass.tasks
    method = _ClassExtraTrees()
