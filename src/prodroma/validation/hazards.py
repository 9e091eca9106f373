"""From a log hazard ratio to the risk of the event by each horizon, with death competing."""

from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Floats, Ints, StoredFloats, StoredInts
from prodroma.learners.base import Sample
from prodroma.stats.cox import LIGHT_RIDGE, RiskSets, fit_cox
from prodroma.stats.estimate import Z95
from prodroma.stats.survival import COMPETING
from prodroma.validation.dataset import IntervalSample

# Hazards are kept on a grid, not at people's own event times.
STEPS = 40
# A ridge that keeps the covariance finite where columns repeat each other.
STEADYING = 0.01


@dataclass(frozen=True, slots=True)
class Hazards:
    """Cause-specific cumulative hazards on a grid, on which `marks` are the horizons."""

    times: StoredFloats
    marks: StoredInts
    event: StoredFloats
    competing: StoredFloats
    competing_coefficients: StoredFloats
    # For the interval: the coefficients' covariance and, at each horizon, the inputs at which
    # they add no doubt and the variance of the log baseline hazard.
    covariance: StoredFloats
    centres: StoredFloats
    baseline_variance: StoredFloats

    @property
    def horizons(self) -> Floats:
        return self.times[self.marks]

    def fits(self, n_columns: int) -> bool:
        return bool(
            self.times.shape == self.event.shape == self.competing.shape == (self.times.size,)
            and self.marks.shape == self.baseline_variance.shape == (self.marks.size,) != (0,)
            and np.all((self.marks >= 0) & (self.marks < self.times.size))
            and self.competing_coefficients.shape == (n_columns,)
            and self.covariance.shape == (n_columns, n_columns)
            and self.centres.shape == (self.marks.size, n_columns)
        )

    def risks(self, score: Floats, x: Floats) -> Floats:
        """As (horizons, rows)."""
        own = np.exp(np.clip(score, -30, 30))
        other = np.exp(np.clip(self.competing_coefficients @ x, -30, 30))
        if not self.competing.any():
            return -np.expm1(-self.event[self.marks, None] * own)
        risks = np.empty((self.marks.size, score.size))
        so_far, free = np.zeros(score.size), np.ones(score.size)
        steps = np.diff([self.event, self.competing], prepend=0).T
        for index, (step, other_step) in enumerate(steps):
            total = step * own + other_step * other + 1e-300
            leaving = free * -np.expm1(-total)
            so_far, free = so_far + leaving * step * own / total, free - leaving
            risks[self.marks == index] = so_far
        return risks

    def band(self, risks: Floats, x: Floats) -> tuple[Floats, Floats]:
        """95% limits, by the delta method on the log cumulative hazard."""
        gaps = x - self.centres[:, :, None]
        variances = [((self.covariance @ gap) * gap).sum(axis=0) for gap in gaps]
        error = np.sqrt(np.maximum(variances + self.baseline_variance[:, None], 0))
        factor = np.exp(np.minimum(Z95 * error, 30))
        return 1 - (1 - risks) ** (1 / factor), 1 - (1 - risks) ** factor


def _between_visits(sample: IntervalSample, score: Floats, times: Floats, marks: Ints) -> Hazards:
    # Every learner of a time to an event is linear, so its score gives back its coefficients.
    coefficients = np.linalg.lstsq(sample.x.T, score, rcond=None)[0]
    fit = sample.risk_sets.settled_fit(STEADYING, held_at=coefficients)
    own, gradient = fit.of_onset, fit.log_hazard_gradient(times[marks])
    covariance, shared = fit.covariance[own, own], gradient @ fit.covariance[:, own]
    centres = -np.linalg.solve(covariance, shared.T).T
    at_zero = (gradient @ fit.covariance * gradient).sum(axis=1)
    event, competing = fit.cumulative_hazards(times)
    return Hazards(
        times=times,
        marks=marks,
        event=event,
        competing=competing,
        competing_coefficients=fit.parameters[fit.of_death],
        covariance=covariance,
        centres=centres.copy(),
        baseline_variance=at_zero + (centres * shared).sum(axis=1),
    )


def fit_hazards(sample: Sample, score: Floats, horizons: tuple[float, ...]) -> Hazards:
    """`score` is the fitted log hazard ratio of the training rows."""
    assert sample.event is not None
    times = np.unique(np.append(np.linspace(0, max(horizons), STEPS + 1)[1:-1].round(6), horizons))
    marks = np.searchsorted(times, horizons)
    if isinstance(sample, IntervalSample):
        return _between_visits(sample, score, times, marks)

    def accumulate(sets: RiskSets, steps: Floats) -> Floats:
        so_far = np.cumsum(np.insert(steps, 0, 0, axis=-1), axis=-1)
        return so_far[..., np.searchsorted(sets.times, times, "right")]

    sets = RiskSets(sample.x, sample.y, sample.event == 1, sample.weight)
    fitted = sets.evaluate(score[sets.order])
    others = RiskSets(sample.x, sample.y, sample.event == COMPETING, sample.weight)
    other_coefficients = fit_cox(others, LIGHT_RIDGE).coefficients
    event = accumulate(sets, fitted.hazard)
    reached = np.maximum(event[marks], 1e-12)
    return Hazards(
        times=times,
        marks=marks,
        event=event,
        competing=accumulate(others, others.evaluate(other_coefficients @ others.x).hazard),
        competing_coefficients=other_coefficients,
        covariance=np.linalg.inv(fitted.information + STEADYING * np.eye(len(sample.x))),
        centres=(accumulate(sets, fitted.means * fitted.hazard)[:, marks] / reached).T.copy(),
        baseline_variance=accumulate(sets, fitted.hazard**2)[marks] / reached**2,
    )
