"""Trees for several classes. They predict a probability for each, as (classes, rows)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.base import Learner, Sample, Setting, Task
from prodroma.learners.linear import between_cuts
from prodroma.learners.trees.ensemble import Trees
from prodroma.learners.trees.forests import RandomForest

# Added to each class's share of a forest's votes, so that none is called impossible.
LEAST_SHARE = 1e-3


def _shares(votes: Floats, ordered: bool) -> Floats:
    """From each forest's share of votes, as (..., forests, rows)."""
    shares = np.maximum(between_cuts(votes) if ordered else votes, 0) + LEAST_SHARE
    return shares / shares.sum(axis=-2, keepdims=True)


@dataclass(frozen=True, slots=True)
class ClassTrees:
    forests: tuple[Trees, ...]
    ordered: bool
    kind: Literal["class_trees"] = "class_trees"

    @property
    def n_classes(self) -> int:
        return len(self.forests) + self.ordered

    def predict(self, x: Floats) -> Floats:
        return _shares(np.array([forest.predict(x) for forest in self.forests]), self.ordered)

    def on_columns(self, places: Ints) -> "ClassTrees":
        return replace(self, forests=tuple(each.on_columns(places) for each in self.forests))

    def fits(self, n_columns: int) -> bool:
        return bool(self.forests) and all(forest.fits(n_columns) for forest in self.forests)


def _questions(sample: Sample) -> list[Sample]:
    questions = sample.family.questions(sample)
    for question in questions:
        question.bins = sample.bins
    return questions


class ForEachClass(Learner):
    """Trees for each class against the rest, or for each cut between ordered classes.

    All draw the same samples, so a row is out of the same bags in each. Source: Lechner and Okasa
    (2019), Random forest estimation of the ordered choice model, arXiv:1907.02436.
    """

    tasks: ClassVar[tuple[Task, ...]] = ("classes", "ordered")
    yes_no: ClassVar[Learner]

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Any:
        forests: list[Any] = [self.yes_no.fit(each, setting, seed) for each in _questions(sample)]
        return ClassTrees(tuple(forests), sample.family.ordered)

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        votes = [self.yes_no.predict_grid(each, grid, x, seed) for each in _questions(sample)]
        return _shares(np.stack(votes, axis=1), sample.family.ordered)

    def out_of_bag(self, sample: Sample, grid: Sequence[Setting], seed: int) -> Floats:
        votes = [self.yes_no.out_of_bag(each, grid, seed) for each in _questions(sample)]
        return _shares(np.stack(votes, axis=1), sample.family.ordered)


class ClassForest(ForEachClass, RandomForest):
    yes_no = RandomForest()
