"""A cohort's scores at a trial's visits: their means and covariance, and people to resample.

Each visit is regressed on the earlier ones among those who came to it. That is maximum likelihood
for an unstructured covariance when people leave at random, given their scores so far.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.expressions.values import Visits, pick
from prodroma.stats.estimate import Z95, Estimate
from prodroma.stats.mixed import MixedModel, fit_mixed
from prodroma.trials.analyses.slopes import line_of, slope_of
from prodroma.trials.course import DesignError, Line, ScoreCourse, outer, retention, years_of
from prodroma.trials.endpoints import LEAST_FOLLOWED, Sample, slack_of, windows_of
from prodroma.trials.fresh_baseline import FreshBaseline
from prodroma.trials.options import Design
from prodroma.trials.results import Decline
from prodroma.trials.simulation import POOL, Pool
from prodroma.trials.stated import figures_of

LEAST_TO_CURVE = 20
_EXACT = 1e-4


class Scores(NamedTuple):
    """The endpoint at each of the cohort's visits within the trial's duration."""

    person: Ints
    time: Floats
    value: Floats
    n_people: int

    @classmethod
    def of(cls, visits: Visits, values: Floats, members: Flags, design: Design) -> "Scores":
        """People are numbered among the members."""
        person, time = visits.person, visits.time
        rows = ~np.isnan(values) & members[person]
        rows &= (time >= 0) & (time <= design.visits[-1] + slack_of(design))
        return cls(
            (np.cumsum(members) - 1)[person[rows]], time[rows], values[rows], int(members.sum())
        )

    def line(self) -> MixedModel | None:
        return fit_mixed(self.person, self.time, np.array([self.time**0, self.time]), self.value)

    def changes(self) -> Floats:
        """Each person's last score minus their first; NaN without two. Visits are in order."""
        people, first, counts = np.unique(self.person, return_index=True, return_counts=True)
        changes = np.full(self.n_people, np.nan)
        changes[people] = np.where(
            counts > 1, self.value[first + counts - 1] - self.value[first], np.nan
        )
        return changes

    def rows_at(self, design: Design) -> Ints:
        """The visit that stands for each of the trial's, as (people, visits); -1 for none."""
        visits = Visits(self.person, self.time, np.zeros(self.n_people, np.int64))
        windows, free = windows_of(design), np.ones(self.time.size, dtype=bool)
        if (self.time >= windows[-1, 0]).sum() < LEAST_TO_CURVE:
            windows[-1, 0] = design.visits[-1] - slack_of(design)
        rows = np.empty((self.n_people, len(windows)), np.int64)
        for k in reversed(range(len(windows))):
            rows[:, k] = visits.nearest(free, design.visits[k], tuple(windows[k]))
            free[rows[rows[:, k] >= 0, k]] = False
        return rows


def fitted(model: MixedModel | None) -> MixedModel:
    if model is None:
        raise DesignError(
            "The mixed model of the endpoint could not be fitted: too few have repeated visits "
            "within the trial's duration, or the fit did not converge."
        )
    return model


def _on_schedule(
    scores: Scores, rows: Ints, design: Design, prognosis: Floats | None, seed: int
) -> Floats:
    """As (people, visits), missing only after a person's last visit.

    A mixed model moves each score to its planned time, and draws those of visits that were skipped.
    """
    planned = np.array(design.visits)
    is_midway = np.abs(scores.time / planned[-1] - 0.5) < 0.3
    powers = np.arange(3 if is_midway.sum() >= LEAST_TO_CURVE else 2)[:, None]

    def terms(person: Ints, time: Floats) -> Floats:
        curve = time**powers
        return curve if prognosis is None else np.vstack([curve, curve * prognosis[person]])

    x = terms(scores.person, scores.time)
    model = fitted(fit_mixed(scores.person, scores.time, x, scores.value))
    if model.within < _EXACT * scores.value.var() and np.bincount(scores.person).max() > 2:
        raise DesignError(
            "The endpoint follows an exact line in each person, as age does and no measured "
            "score can. Check [trial] endpoint."
        )
    everyone = np.arange(scores.n_people)
    means = model.coefficients @ terms(
        everyone.repeat(planned.size), np.tile(planned, everyone.size)
    )
    residuals, seen = pick(scores.value - model.coefficients @ x, rows), rows >= 0
    skipped = ~seen & np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
    covariance, rng = (
        Line(model.between, np.array(model.within)).covariance(planned),
        np.random.default_rng(seed),
    )
    drawn = rng.standard_normal(rows.shape) @ np.linalg.cholesky(covariance).T
    for pattern in np.unique(seen[skipped.any(axis=1)], axis=0):
        own = (seen == pattern).all(axis=1)
        weights = np.linalg.solve(covariance[np.ix_(pattern, pattern)], covariance[pattern])
        drawn[own] += (residuals[own] - drawn[own])[:, pattern] @ weights
    return means.reshape(rows.shape) + np.where(skipped, drawn, residuals)


class ScoreSample(Sample):
    """`scores` and `ageing` are turned so that higher is worse."""

    def __init__(
        self,
        design: Design,
        scores: Scores,
        sign: int,
        ageing: Estimate,
        seed: int,
        prognosis: Floats | None = None,
        fresh: FreshBaseline | None = None,
    ) -> None:
        self.design, self.sign = design, sign
        self.ageing, self.fresh = ageing, fresh
        rows = scores.rows_at(design)
        self.observed = sign * pick(scores.value, rows)
        self.y = _on_schedule(scores, rows, design, prognosis, seed)
        self.y -= np.nanmean(self.y[:, 0])
        self.seen = ~np.isnan(self.y)
        # The variance that a fresh baseline has around its expected value.
        self._blur: Floats = np.zeros(scores.n_people)
        if fresh:
            self.y[:, 0], self._blur = fresh.replaced(self.y)

    def _columns(self, scores: Floats | None) -> Floats:
        """1, any prognostic score, and the endpoint at each visit."""
        given = [] if scores is None else [(scores - scores.mean()) / (scores.std() or 1)]
        return np.column_stack([np.ones(len(self.y)), *given, np.nan_to_num(self.y)])

    def _regressions(self, weights: Floats, columns: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Of each column but the first on those before it: coefficients and residual variance."""
        first = columns.shape[1] - self.y.shape[1]
        for j in range(1, columns.shape[1]):
            own = weights * self.seen[:, max(j - first, 0)]
            products = outer(columns[:, : j + 1]).reshape(len(columns), -1)
            sums = (own @ products).reshape(*own.shape[:-1], j + 1, j + 1)
            if j >= first:
                sums[..., first, first] += own @ self._blur
            sums += (1e-9 * sums + 1e-100) * np.eye(j + 1)
            slopes = np.linalg.solve(sums[..., :j, :j], sums[..., :j, j:])[..., 0]
            squares = sums[..., j, j] - (slopes * sums[..., :j, j]).sum(axis=-1)
            yield slopes, squares / np.maximum(sums[..., 0, 0] - min(first, j), 1)

    def doubts(self, rng: np.random.Generator, draws: int) -> tuple[Floats, Floats | float]:
        ageing = self.ageing.estimate or 0.0
        error = ((self.ageing.high or ageing) - ageing) / Z95
        return rng.normal(ageing, error, draws), self.fresh.doubts(
            rng, draws
        ) if self.fresh else 0.0

    def course(
        self, weights: Floats, scores: Floats | None = None, doubts: Any = None
    ) -> ScoreCourse:
        columns, m = self._columns(scores), self.y.shape[1]
        d, shape = columns.shape[1] - 1, weights.shape[:-1]
        means, factor = np.zeros((*shape, d)), np.zeros((*shape, d, d))
        for j, (slopes, variance) in enumerate(self._regressions(weights, columns)):
            means[..., j] = slopes[..., 0] + (slopes[..., 1:] * means[..., :j]).sum(axis=-1)
            factor[..., j, :] = (slopes[..., 1:, None] * factor[..., :j, :]).sum(axis=-2)
            factor[..., j, j] = np.sqrt(variance)
        if scores is not None:
            # A held-out score that points the wrong way has only learnt who was held out.
            helps = factor[..., -1, 0] > factor[..., 1, 0]
            factor[..., 0] *= ~helps[..., None]
        change, factor = means[..., -m:] - means[..., -m, None], factor[..., -m:, :]
        ageing, errors = doubts or (self.ageing.estimate or 0.0, 0.0)
        change[..., 1:] += ((weights * errors).sum(axis=-1) / weights.sum(axis=-1))[..., None]
        course = ScoreCourse(years_of(self.design), change, change, factor @ factor.mT)
        return course.beyond(np.maximum(ageing, 0))

    def refuse_too_few(self, weights: Floats, whom: str) -> None:
        least = max(LEAST_FOLLOWED, self.y.shape[1] + 5)
        if weights @ self.seen[:, -1] < least:
            raise DesignError(
                f"Of {whom}, fewer than {least} are followed to the trial's last visit. Select a "
                "larger share, widen the population or shorten the trial."
            )

    def pool(self, weights: Floats, scores: Floats | None, rng: np.random.Generator) -> Pool:
        """Each person in proportion to their weight.

        A visit after someone left is what their scores predict, plus a residual of one who stayed.
        """
        shares = np.cumsum(weights * self.seen[:, 0])
        people = np.searchsorted(shares, shares[-1] * (np.arange(POOL) + 0.5) / POOL)
        columns, m = self._columns(scores), self.y.shape[1]
        drawn, first = columns[people], columns.shape[1] - m
        drawn[:, first] += np.sqrt(self._blur[people]) * rng.standard_normal(POOL)
        for j, (slopes, _) in enumerate(self._regressions(weights, columns), start=1):
            left = ~self.seen[people, max(j - first, 0)]
            expected = drawn[:, :j] @ slopes
            residuals = (drawn[:, j] - expected)[~left]
            drawn[left, j] = expected[left] + rng.choice(residuals, left.sum())
        return Pool(
            drawn[:, first:] - drawn[:, first].mean(), None if scores is None else drawn[:, 1]
        )

    def _summary(self, column: Floats, weights: Floats) -> tuple[float, float] | None:
        seen = ~np.isnan(column)
        if weights[seen].sum() < SMALL_COUNT:
            return None
        mean = np.average(column[seen], weights=weights[seen])
        return float(mean), np.sqrt(np.average((column[seen] - mean) ** 2, weights=weights[seen]))

    def record(self, group: str, weights: Floats) -> Decline:
        course, kept = self.course(weights), retention(self.design)
        line = line_of(course, kept)
        slope = slope_of(course.change, line, course.years, kept)[0]
        # Its standard error is from the visits that the cohort really had.
        variance = slope_of(course.change, line, course.years, weights @ self.seen)[1]
        error = float(np.average(self.fresh.errors, weights=weights)) if self.fresh else 0.0
        figures: dict[str, Any] = figures_of(course, self.sign)
        return Decline(
            group=group,
            people=weights.sum(),
            slope=Estimate.normal(float(self.sign * slope), float(variance)),
            slope_variance=line.between[1, 1],
            residual_variance=float(line.within),
            intercept_variance=line.between[0, 0],
            covariance=line.between[0, 1],
            scores=[self._summary(column, weights) for column in self.observed.T],
            baseline_error=self.sign * error if error**2 > _EXACT * course.covariance[0, 0] else 0,
            **figures,
        )
