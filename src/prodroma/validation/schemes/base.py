"""What a resampling scheme is, and the splits that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from prodroma.arrays import Flags, Ints
from prodroma.validation.between_sites import between_sites
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics.base import Metric, performance
from prodroma.validation.out_of_fold import INFLATION, INFLATION_WITH_LASSO, OutOfFold


def deal(kinds: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each person, with every kind spread as evenly as it can be."""
    shuffled = rng.permutation(kinds.size)
    folds = np.empty(kinds.size, np.int64)
    folds[shuffled[np.argsort(kinds[shuffled], kind="stable")]] = np.arange(kinds.size) % n_folds
    return folds


@dataclass(frozen=True)
class Splits:
    """`folds` is (repeats, people): where each person is held out, or -1 for never.

    `partners`, if given, names a person of the other class who is held out with each one.
    """

    folds: Ints
    partners: Ints | None = None

    def __iter__(self) -> Iterator[tuple[int, int]]:
        for repeat, folds in enumerate(self.folds):
            for fold in np.unique(folds[folds >= 0]):
                yield repeat, int(fold)

    def held_out(self, repeat: int, fold: int) -> Ints:
        """The people of the fold, then the partner if there is one."""
        people = np.flatnonzero(self.folds[repeat] == fold)
        if self.partners is None or self.partners[repeat, people[0]] < 0:
            return people
        return np.append(people, self.partners[repeat, people[0]])


@dataclass(frozen=True, kw_only=True)
class Resampling:
    """What was asked for, if anything; the most folds that the outcome allows; and the people
    in all strata together."""

    folds: int | None = None
    repeats: int | None = None
    most_folds: int
    people: int

    @property
    def usual_repeats(self) -> int:
        """Repeats average out the luck of the split, which matters less among more people."""
        return min(max(round(5000 / self.people), 1), 10)


@dataclass(frozen=True)
class Scheme(ABC):
    name: ClassVar[str]
    # The keys of [validation] that it uses.
    keys: ClassVar[tuple[str, ...]] = ("folds", "repeats")
    needs_sites: ClassVar[bool] = False
    holds_out_one: ClassVar[bool] = False

    def objection(self, data: Dataset) -> str | None:
        """Why these people cannot be split this way, if they cannot."""
        return None

    @abstractmethod
    def outer(self, data: Dataset, asked: Resampling, seed: int) -> Splits:
        """These depend on the scored people and their outcomes alone, so analyses share them."""

    def inner(self, data: Dataset, rows: Ints, n_folds: int, seed: int) -> Ints:
        """A fold, counted from 0, for each of these training rows."""
        return deal(data.kinds[rows], min(n_folds, rows.size), np.random.default_rng(seed))

    def staying(self, data: Dataset, rows: Ints, held_out: Ints) -> Flags:
        """Which of these rows train an inner fold. `held_out` are positions among them."""
        kept = np.ones(rows.size, dtype=bool)
        kept[held_out] = False
        return kept

    def variance_factor(self, after_lasso: bool) -> float:
        return INFLATION_WITH_LASSO if after_lasso else INFLATION

    def summarise(
        self, metrics: Sequence[Metric], held: OutOfFold, too_thin: Callable[[Ints], str | None]
    ) -> dict[str, Any]:
        """The fields of a result that say how well the procedure did.

        `too_thin` says why some of `held.people` cannot be scored alone, if they cannot.
        """
        found, headline = performance(metrics, held), metrics[0]
        between = None if self.holds_out_one else between_sites(headline, held, found[headline.key])
        return {"performance": found, "between_sites": between}

    @abstractmethod
    def sentence(self, method: Mapping[str, Any]) -> str:
        """For a paper's methods, from what an analysis records as its `method`."""
