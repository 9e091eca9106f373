"""Boundaries of a one-sided group sequential test, by alpha and beta spending.

Futility is non-binding: the efficacy boundaries are set as if it were never obeyed. Sources: Lan
and DeMets (1983), Biometrika 70:659; Jennison and Turnbull (2000), chapters 7 and 19.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from prodroma.arrays import Floats
from prodroma.stats.roots import root

# The error spent by each fraction of the information.
SPENDING: dict[str, Callable[[float, Floats], Floats]] = {
    "obrien_fleming": lambda error, t: 2 * ndtr(ndtri(error / 2) / np.sqrt(t)),
    "pocock": lambda error, t: error * np.log1p((np.e - 1) * t),
}
FAR = 12.0


@cache
def _nodes() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(120)


class _Running:
    """The density of the score statistic among trials that have not stopped."""

    def __init__(self, drift: float) -> None:
        self.drift, self.fraction = drift, 0.0
        self.scores, self.mass = np.zeros(1), np.ones(1)

    def _steps(self, z: Floats | float, fraction: float) -> Floats:
        gap = fraction - self.fraction
        ahead = np.subtract.outer(z * np.sqrt(fraction), self.scores)
        return (ahead - self.drift * gap) / np.sqrt(gap)

    def below(self, z: float, fraction: float) -> float:
        return float(ndtr(self._steps(z, fraction)) @ self.mass)

    def above(self, z: float, fraction: float) -> float:
        return float(ndtr(-self._steps(z, fraction)) @ self.mass)

    def upper_bound(self, spent: float, fraction: float) -> float:
        return root(lambda z: spent - self.above(z, fraction), 0, FAR)

    def lower_bound(self, spent: float, fraction: float, upper: float) -> float:
        return root(lambda z: self.below(z, fraction) - spent, -FAR, upper)

    def go_on(self, lower: float, upper: float, fraction: float) -> None:
        nodes, weights = _nodes()
        lower = min(max(lower, self.drift * np.sqrt(fraction) - 8), upper)
        z = lower + (upper - lower) * (nodes + 1) / 2
        density = np.exp(-(self._steps(z, fraction) ** 2) / 2) @ self.mass
        scale = np.sqrt(fraction / (2 * np.pi * (fraction - self.fraction)))
        self.mass = density * scale * weights * (upper - lower) / 2
        self.scores, self.fraction = z * np.sqrt(fraction), fraction


@dataclass(frozen=True, slots=True)
class Boundaries:
    """On the scale of z, at each look and at the end, where the two meet."""

    fractions: Floats
    efficacy: Floats
    futility: Floats

    def stopping(self, drift: float) -> Floats:
        """The chance of stopping for efficacy, and for futility, as (2, looks).

        `drift` is the expected z at full information.
        """
        running, chances = _Running(drift), []
        for fraction, lower, upper in zip(
            self.fractions, self.futility, self.efficacy, strict=True
        ):
            chances.append((running.above(upper, fraction), running.below(lower, fraction)))
            running.go_on(lower, upper, fraction)
        return np.transpose(chances)

    def power(self, drifts: Floats | float) -> Floats:
        if self.fractions.size == 1:
            return ndtr(drifts - self.efficacy[0])
        if np.ndim(drifts) == 0:
            return self.stopping(float(drifts))[0].sum()
        grid = np.linspace(-1, 7, 17)
        probits = ndtri(np.clip([self.power(each) for each in grid], 1e-12, 1 - 1e-12))
        return ndtr(np.interp(drifts, grid, probits))

    def drift(self, power: float) -> float:
        if self.fractions.size == 1:
            return float(self.efficacy[0] + ndtri(power))
        return root(lambda drift: float(self.power(drift)) - power, 0, FAR)


@lru_cache(maxsize=64)
def boundaries(
    looks: tuple[float, ...], alpha: float, power: float, spending: str, futility: str | None
) -> tuple[Boundaries, float]:
    """Also the drift that gives `power`. `looks` are before the end; `alpha` is one-sided."""
    fractions = np.array([*looks, 1.0])
    efficacy, running = -ndtri([alpha] * fractions.size), _Running(0.0)
    if looks:
        for k, spent in enumerate(np.diff(SPENDING[spending](alpha, fractions), prepend=0)):
            efficacy[k] = running.upper_bound(spent, fractions[k])
            running.go_on(-np.inf, efficacy[k], fractions[k])
    never = np.append(np.full(len(looks), -np.inf), efficacy[-1])
    if not futility:
        found = Boundaries(fractions, efficacy, never)
        return found, found.drift(power)

    def at(drift: float) -> Boundaries:
        lower, running = never.copy(), _Running(drift)
        for k, spent in enumerate(
            np.diff(SPENDING[futility](1 - power, fractions[:-1]), prepend=0)
        ):
            lower[k] = running.lower_bound(spent, fractions[k], efficacy[k])
            running.go_on(lower[k], efficacy[k], fractions[k])
        return Boundaries(fractions, efficacy, lower)

    drift = root(lambda each: float(at(each).power(each)) - power, 0, FAR)
    return at(drift), drift
