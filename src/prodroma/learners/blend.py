"""A weighted mean of several regressions' coefficients, which is again one equation."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from prodroma.learners.additive import Shaped
from prodroma.learners.base import Learner, Sample, Setting


class Part(NamedTuple):
    learner: Learner
    setting: Setting
    share: float


@dataclass(frozen=True)
class Blend(Learner):
    """The shares add up to 1, and at most one part learns shapes. A search makes it."""

    parts: tuple[Part, ...] = ()

    name = "blend"
    title = "a blend of penalised regressions"
    is_linear = True
    is_sparse = True

    @property
    def setting(self) -> Setting:
        """For the report: each part's share, and its own setting."""
        return {
            f"{part.learner.name} {key}": value
            for part in self.parts
            for key, value in ({"share": round(part.share, 2)} | part.setting).items()
            if key != "alpha"
        }

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Any:
        fits: list[Any] = [part.learner.fit(sample, part.setting, seed) for part in self.parts]
        lines = [(fit.line if isinstance(fit, Shaped) else fit).coefficients for fit in fits]
        mean = np.zeros(max(line.shape for line in lines))
        for part, line in zip(self.parts, lines, strict=True):
            mean[..., : line.shape[-1]] += part.share * line
        blended = sample.family.line(mean)
        return next(
            (replace(fit, line=blended) for fit in fits if isinstance(fit, Shaped)), blended
        )
