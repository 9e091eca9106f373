"""The lasso, ridge and elastic net, each along a path of penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from prodroma.arrays import Floats
from prodroma.learners.base import Learner, Sample, Setting, Size, Task, sharing
from prodroma.learners.linear import ClassLinear, Linear


def lasso_penalties(sample: Sample, count: int) -> Floats:
    """From the least penalty that keeps every term out, down to a hundredth of it."""
    return sample.family.largest_penalty(sample) * 0.01 ** np.linspace(0, 1, count)


class ElasticNet(Learner):
    name = "elastic_net"
    title = "elastic net"
    is_linear = True
    is_sparse: ClassVar[bool] = True
    blend_prior = 1
    tasks: ClassVar[tuple[Task, ...]] = ("binary", "number", "classes", "ordered")
    settings: ClassVar[dict[str, Any]] = {
        "alpha": Annotated[float, Field(ge=0, le=1)],
        "penalty": Size,
    }

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"penalty": (2 * lasso_penalties(sample, 16)[1:]).tolist(), "alpha": [0.5]}

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Linear | ClassLinear:
        return sample.family.line(self.path(sample, [setting], False)[0])

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        return sample.family.predict_path(sample, self.path(sample, grid, len(grid) > 1), x)

    def path(self, sample: Sample, grid: Sequence[Setting], roughly: bool) -> Floats:
        """Each setting's coefficients; `roughly` is close enough to compare them."""
        found: dict[int, Floats] = {}
        for group in sharing(grid, "penalty"):
            group.sort(key=lambda position: -grid[position]["penalty"])
            penalties = np.array([grid[position]["penalty"] for position in group], dtype=float)
            path = self._solve(sample, penalties, grid[group[0]]["alpha"], roughly)
            found.update(zip(group, path, strict=True))
        return np.array([found[position] for position in range(len(grid))])

    def _solve(self, sample: Sample, penalties: Floats, alpha: float, roughly: bool) -> Floats:
        return sample.family.penalty_path(sample, penalties, alpha, roughly)


@dataclass(frozen=True)
class Lasso(ElasticNet):
    """It goes so many `steps` down its path."""

    steps: int = 15

    name = "lasso"
    title = "lasso"
    settings: ClassVar[dict[str, Any]] = {"penalty": Size}

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"penalty": lasso_penalties(sample, 16)[1 : self.steps + 1].tolist(), "alpha": [1.0]}


class Ridge(Lasso):
    name = "ridge"
    title = "ridge regression"
    is_sparse = False
    blend_prior = 2
    tasks: ClassVar[tuple[Task, ...]] = (*Lasso.tasks, "survival")

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        heavier = [100.0, 30.0] if len(sample.x) > sample.y.size else []
        usual = [10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001]
        return {"penalty": [*heavier, *usual][: len(usual)], "alpha": [0.0]}

    def _solve(self, sample: Sample, penalties: Floats, alpha: float, roughly: bool) -> Floats:
        return sample.family.ridge_path(sample, penalties, roughly)
