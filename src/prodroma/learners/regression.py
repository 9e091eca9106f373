"""Regression without a penalty."""

from collections.abc import Sequence
from typing import ClassVar

from prodroma.arrays import Floats
from prodroma.learners.base import Learner, Sample, Setting, Task
from prodroma.learners.linear import ClassLinear, Linear


class Regression(Learner):
    """Logistic, least squares, Cox, multinomial or proportional odds, by the sample's family."""

    name = "glm"
    title = "regression"
    is_linear = True
    tasks: ClassVar[tuple[Task, ...]] = ("binary", "number", "survival", "classes", "ordered")
    rigid = True

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Linear | ClassLinear:
        return sample.family.regress(sample)

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        return sample.family.predict_path(sample, sample.family.coefficients(sample)[None], x)
