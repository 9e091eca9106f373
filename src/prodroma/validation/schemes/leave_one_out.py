"""Leave-one-out, in which a yes/no outcome is held out in pairs.

A person of the other class is held out with each one. That keeps the class shares the same in
every training set, and gives a pair that one model has ranked. Without it, pure noise scores an
AUC far below a half.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from prodroma.arrays import Ints
from prodroma.validation.dataset import Dataset
from prodroma.validation.schemes.base import Resampling, Scheme, Splits

MOST_USUAL_REPEATS = 3


def _partners(data: Dataset, repeats: int, seed: int) -> Ints:
    rng, partners = np.random.default_rng(seed), np.full((repeats, data.y.size), -1)
    classes = [data.scored & (data.y == value) for value in (0, 1)]
    for own, other in (classes, classes[::-1]):
        for row in partners:
            row[own] = np.resize(rng.permutation(np.flatnonzero(other)), own.sum())
    return partners


class LeaveOneOut(Scheme):
    name = "leave_one_out"
    keys = ("repeats",)
    holds_out_one = True

    def outer(self, data: Dataset, asked: Resampling, seed: int) -> Splits:
        alone = np.where(data.scored, np.cumsum(data.scored) - 1, -1)[None]
        if data.family.is_held_out_in_pairs:
            repeats = asked.repeats or min(asked.usual_repeats, MOST_USUAL_REPEATS)
            return Splits(alone.repeat(repeats, axis=0), _partners(data, repeats, seed))
        return Splits(alone)

    def sentence(self, method: Mapping[str, Any]) -> str:
        paired = ", with one person of the other class also held out"
        return (
            "Performance was estimated by leave-one-out "
            f"cross-validation{paired if method.get('paired') else ''}."
        )
