"""Cox's proportional hazards regression, with Efron's rule for tied times."""

from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Flags, Floats

MOST_STEPS = 25
SETTLED = 1e-5
# Where a coefficient runs off to infinity, this ridge brings it back.
RESCUE = 0.5


class RiskSets:
    """The partial likelihood of one sample. `x` is (columns, rows)."""

    def __init__(self, x: Floats, time: Floats, happened: Flags, weight: Floats) -> None:
        self.order = np.argsort(time, kind="stable")
        self.x, self.weight = x[:, self.order], weight[self.order]
        self.events = np.flatnonzero(happened[self.order])
        self.times = time[self.order][self.events]
        self._at_risk_from = np.searchsorted(time[self.order], self.times)
        self._events_by = np.searchsorted(self.times, time[self.order], "right")
        _, self._ties, self._tie, size = np.unique(self.times, True, True, True)
        self._gone = (np.arange(self.times.size) - self._ties[self._tie]) / size[self._tie]
        self._share = self._over_ties(self.weight[self.events]) / size[self._tie]

    def _over_ties(self, values: Floats) -> Floats:
        return (
            np.add.reduceat(values, self._ties, axis=-1)[..., self._tie]
            if self._ties.size
            else values
        )

    def _at_risk(self, values: Floats) -> Floats:
        later = np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]
        return later[..., self._at_risk_from] - self._gone * self._over_ties(
            values[..., self.events]
        )

    def evaluate(self, score: Floats) -> "Evaluation":
        """`score` is each row's log hazard ratio, in the order of `self.x`."""
        risk = self.weight * np.exp(np.clip(score, -200, 200))
        total = self._at_risk(risk)
        hazard, means = self._share / total, self._at_risk(self.x * risk) / total
        exposure = np.append(0, np.cumsum(hazard))[self._events_by]
        exposure[self.events] -= self._over_ties(self._gone * hazard)
        expected, observed = risk * exposure, self.weight[self.events]
        return Evaluation(
            log_likelihood=float(observed @ score[self.events] - self._share @ np.log(total)),
            gradient=self.x[:, self.events] @ observed - self.x @ expected,
            information=(self.x * expected) @ self.x.T - (means * self._share) @ means.T,
            hazard=hazard,
            means=means,
        )


@dataclass(frozen=True, slots=True)
class Evaluation:
    log_likelihood: float
    gradient: Floats
    information: Floats
    # At each event: the step of the baseline hazard, and the mean of x among those at risk.
    hazard: Floats
    means: Floats


@dataclass(frozen=True, slots=True)
class CoxFit:
    coefficients: Floats
    covariance: Floats
    log_likelihood: float
    # The likelihood had no maximum, so a light ridge was added.
    separated: bool = False


def fit_cox(sets: RiskSets, penalty: float = 0.0, start: Floats | None = None) -> CoxFit:
    """Maximises the log partial likelihood less penalty * |b|² / 2, by Newton with step halving."""
    coefficients = np.zeros(len(sets.x)) if start is None else start
    # A column that others explain would leave the system singular.
    ridge = (penalty + 1e-8) * np.eye(len(sets.x))
    here = sets.evaluate(coefficients @ sets.x)
    for _ in range(MOST_STEPS):
        step = np.linalg.solve(here.information + ridge, here.gradient - penalty * coefficients)
        is_last = np.abs(step @ sets.x).max() < SETTLED
        for _ in range(20):
            moved = coefficients + step
            there = sets.evaluate(moved @ sets.x)
            cost = penalty * (moved @ moved - coefficients @ coefficients) / 2
            if there.log_likelihood - cost >= here.log_likelihood - 1e-9:
                break
            step /= 2
        coefficients, here = moved, there
        if is_last:
            break
    if not penalty and (not is_last or np.ptp(coefficients @ sets.x) > 40):
        rescued = fit_cox(sets, RESCUE)
        return CoxFit(rescued.coefficients, rescued.covariance, rescued.log_likelihood, True)
    return CoxFit(coefficients, np.linalg.inv(here.information + ridge), here.log_likelihood)
