"""The size and power of a two-arm trial, by the normal approximation.

Sources: Ard and Edland (2011), J Alzheimers Dis 26(S3):369, for slopes; Lu, Luo and Chen (2008),
Int J Biostat 4(1), for MMRM. Tests are two-sided, and the far tail is ignored.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from prodroma.arrays import Floats

Analysis = Literal["slopes", "mmrm"]


def score_covariance(visits: Floats, between: Floats, within: Floats | float) -> Floats:
    """Of one person's scores. Leading axes of `between` and `within` are kept."""
    z = np.column_stack([np.ones(visits.size), visits])
    return z @ between @ z.T + np.multiply.outer(within, np.eye(visits.size))


def _information(
    covariance: Floats, design: Floats, retention: Floats, least_visits: int
) -> Floats:
    last_seen = retention - np.append(retention[1:], 0)
    parts = (
        last_seen[k - 1] * design[:k].T @ np.linalg.inv(covariance[..., :k, :k]) @ design[:k]
        for k in range(least_visits, retention.size + 1)
    )
    return np.sum(list(parts), axis=0)


def slope_variance(
    visits: Floats, retention: Floats, between: Floats, within: Floats | float
) -> Floats:
    """Of an arm's mean slope, times its size. Those seen only at baseline add nothing.

    `retention` is the share still seen at each visit.
    """
    design = np.column_stack([np.ones(visits.size), visits])
    return np.linalg.inv(
        _information(score_covariance(visits, between, within), design, retention, 2)
    )[..., 1, 1]


def last_visit_variance(covariance: Floats, retention: Floats) -> Floats:
    """Of an arm's mean at the last visit under MMRM, times its size."""
    return np.linalg.inv(_information(covariance, np.eye(retention.size), retention, 1))[
        ..., -1, -1
    ]


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    """`dropout` is the share lost each year, and `ratio` the treated people for each control.

    An effect is the difference in slopes over `spread`. Then
    controls = (1 + 1 / ratio) * ((z[1 - alpha / 2] + z[power]) / effect)².
    """

    visits: tuple[float, ...]
    dropout: float = 0.0
    ratio: float = 1.0
    alpha: float = 0.05
    power: float = 0.8
    analysis: Analysis = "slopes"

    @property
    def retention(self) -> Floats:
        return (1 - self.dropout) ** (np.array(self.visits) - self.visits[0])

    def spread(self, between: Floats, within: Floats | float) -> Floats:
        """One person's SD in units of slope. MMRM adjusts for baseline and tests the last visit."""
        visits = np.array(self.visits, dtype=float)
        if self.analysis == "slopes":
            return np.sqrt(slope_variance(visits, self.retention, between, within))
        full = score_covariance(visits, between, within)
        adjusted = full[..., 1:, 1:] - full[..., 1:, :1] * full[..., :1, 1:] / full[..., :1, :1]
        return np.sqrt(last_visit_variance(adjusted, self.retention[1:])) / np.ptp(visits)

    @property
    def _z(self) -> float:
        return float(ndtri(1 - self.alpha / 2) + ndtri(self.power))

    def controls(self, effect: float) -> float:
        """Infinite if there is no effect to find."""
        return (1 + 1 / self.ratio) * (self._z / effect) ** 2 if effect > 1e-100 else np.inf

    def power_at(self, effect: float, controls: float) -> float:
        return float(
            ndtr(effect * np.sqrt(controls / (1 + 1 / self.ratio)) - ndtri(1 - self.alpha / 2))
        )

    def detectable(self, controls: float) -> float:
        return self._z * float(np.sqrt((1 + 1 / self.ratio) / controls))
