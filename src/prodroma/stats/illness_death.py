"""Proportional hazards for an interval-censored onset, with death competing.

This is the illness-death model of Joly et al. (2002), Biostatistics 3:433. Someone who died
undiagnosed may have had an onset that no visit saw, and the likelihood sums over that. The hazards
of onset and of death are constant within pieces of time, and a penalty keeps their logarithms
smooth. Onset multiplies the hazard of death by a factor. With no deaths, it is ordinary
interval-censored regression.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import exprel

from prodroma.arrays import Floats
from prodroma.stats.cox import LIGHT_RIDGE, RESCUE, CoxFit, fit_cox, unsettled
from prodroma.stats.onsets import Onsets
from prodroma.stats.survival import COMPETING

PIECES = 12
MOST_STEPS = 200
# A mean over people is taken at this many quantiles of their predictor.
QUANTILES = 100
# The gain in log-likelihood that Newton's method still expects.
SETTLED = 1e-7
# The penalties, as standard deviations on the log scale: of a hazard's level, of its step and its
# bend from piece to piece, and of the factor on death after onset.
LEVEL_SD, STEP_SD = 10.0, 1.0
BEND_SD, FACTOR_SD = 0.25, 1.0
# Holds that factor at 1.
HELD_SD = 1e-3

# The baseline's parameters: log hazards of onset, log hazards of death, and the log factor.
_ONSET = slice(0, PIECES)
_DEATH = slice(PIECES, 2 * PIECES)
_FACTOR = 2 * PIECES
_BASELINE = 2 * PIECES + 1


def _exposure(times: Floats, knots: Floats) -> Floats:
    """The time spent in each piece, as (times, pieces). The last piece has no end."""
    return np.clip(times[:, None] - knots, 0, np.diff(knots, append=np.inf))


def _within(fall: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a time between 0 and 1 whose density is as exp(-fall * time)."""
    is_flat = np.abs(fall) < 1e-3
    safe = np.where(is_flat, 1.0, fall)
    bounded = np.clip(safe, -500, 500)
    mean = 1 / safe - 1 / np.expm1(bounded)
    variance = 1 / safe**2 - 0.25 / np.sinh(bounded / 2) ** 2
    return np.where(is_flat, 0.5 - fall / 12, mean), np.where(is_flat, 1 / 12, variance)


@dataclass(frozen=True, slots=True)
class IllnessDeathFit:
    """`parameters` are the baseline's, then the log hazard ratios of onset, then those of death."""

    knots: Floats
    has_deaths: bool
    parameters: Floats
    covariance: Floats
    log_likelihood: float

    @property
    def of_onset(self) -> slice:
        return slice(_BASELINE, (_BASELINE + self.parameters.size) // 2)

    @property
    def of_death(self) -> slice:
        return slice(self.of_onset.stop, None)

    def _rates(self, parameters: Floats) -> tuple[Floats, Floats]:
        return np.exp(parameters[_ONSET]), self.has_deaths * np.exp(parameters[_DEATH])

    def cumulative_hazards(self, at: Floats) -> tuple[Floats, Floats]:
        """Of onset and of death before onset, where x is 0."""
        onset, death = self._rates(self.parameters)
        exposure = _exposure(at, self.knots)
        return exposure @ onset, exposure @ death

    def log_hazard_gradient(self, at: Floats) -> Floats:
        """Of the log cumulative hazard of onset where x is 0, as (times, parameters)."""
        parts = _exposure(at, self.knots) * np.exp(self.parameters[_ONSET])
        gradient = np.zeros((at.size, self.parameters.size))
        gradient[:, _ONSET] = parts / parts.sum(axis=1, keepdims=True)
        return gradient

    def incidence(self, at: Floats, x: Floats, parameters: Floats | None = None) -> Floats:
        """The risks of onset and of death before onset, as (2, times, people)."""
        parameters = self.parameters if parameters is None else parameters
        ratios = np.exp([parameters[self.of_onset] @ x, parameters[self.of_death] @ x])
        rates = np.array(self._rates(parameters))[:, None, :, None] * ratios[:, None, None, :]
        total = rates.sum(axis=0)
        spent = total * _exposure(at, self.knots)[:, :, None]
        leaving = np.exp(spent - np.cumsum(spent, axis=1)) * -np.expm1(-spent)
        return (leaving * rates / total).sum(axis=2)

    def mean_incidence(self, at: Floats, x: Floats) -> tuple[Floats, Floats]:
        """The mean risk of onset in people with one predictor or none, and its variance."""
        n_people, nudge = x.shape[1], 1e-6
        middles = (np.arange(QUANTILES) + 0.5) / QUANTILES
        typical = np.quantile(x, middles, axis=1).T if len(x) else x[:, :1]
        risks = self.incidence(at, typical)[0]
        nudged = [
            self.incidence(at, typical, self.parameters + step)[0]
            for step in nudge * np.eye(self.parameters.size)
        ]
        gradient = (np.array(nudged) - risks).mean(axis=2) / nudge
        of_fit = (gradient * (self.covariance @ gradient)).sum(axis=0)
        return risks.mean(axis=1), of_fit + risks.var(axis=1) / n_people


@dataclass(frozen=True, slots=True)
class _Courses:
    """How likely each course is, given what was seen of its person."""

    parameters: Floats
    log_likelihood: float
    chance: Floats
    # By piece, then by person.
    onset_rate: Floats
    death_rate: Floats
    onset_ratio: Floats
    death_ratio: Floats
    # How far the log density of onset falls across the course's span.
    fall: Floats


class IllnessDeath:
    """The likelihood of one sample. `x` is (columns, rows).

    A person's likelihood is a sum over the courses that they may have taken: an onset in each
    piece that their interval touches or, if never diagnosed, none.
    """

    def __init__(self, x: Floats, onsets: Onsets, weight: Floats) -> None:
        self.x, self.onsets, self.weight = x, onsets, weight
        self.has_deaths = bool(onsets.died.any())
        seen = onsets.last_examined
        span = np.quantile(seen[seen > 0], 0.98) if (seen > 0).any() else 1.0
        # Early pieces are short, since hazards change fastest and people are most numerous there.
        self.knots = span * (np.arange(PIECES) / PIECES) ** 2
        earliest = onsets.last_without[:, None]
        latest = np.where(onsets.found, onsets.first_with, onsets.end)[:, None]
        edges = np.append(self.knots[1:], np.inf)
        starts = np.maximum(earliest, self.knots)
        spans = np.minimum(latest, edges) - starts
        is_exact = onsets.found[:, None] & (spans == 0) & (earliest == latest) & (latest < edges)
        possible = np.column_stack([(spans > 0) | is_exact, ~onsets.found])
        self._person, course = np.nonzero(possible)
        self._first = np.flatnonzero(np.diff(self._person, prepend=-1))
        self._is_ill, self._piece = course < PIECES, np.minimum(course, PIECES - 1)
        self._start = np.column_stack([starts, onsets.end])[possible]
        self._span = np.column_stack([spans, np.zeros(weight.size)])[possible]
        self._well = _exposure(self._start, self.knots)
        self._ill = _exposure(onsets.end, self.knots)[self._person] - self._well
        # Where the last fit ended, which is near where the next will.
        self._reached: Floats | None = None
        self._died = onsets.died[self._person]
        self._death_piece = np.searchsorted(self.knots, onsets.end, "right")[self._person] - 1

    @cached_property
    def _crude(self) -> Floats:
        """Constant hazards: where the search starts, and what the penalty leans to."""
        onsets, weight = self.onsets, self.weight
        crude = np.zeros(_BASELINE + 2 * len(self.x))
        crude[_ONSET] = np.log((weight @ onsets.found + 0.5) / (weight @ onsets.midpoints + 0.5))
        crude[_DEATH] = np.log((weight @ onsets.died + 0.5) / (weight @ onsets.end + 0.5))
        return crude

    def _penalty(self, ridge: float) -> Floats:
        # A command that only predicts need not load this.
        from scipy.linalg import block_diag

        pieces, columns = np.eye(PIECES), np.eye(len(self.x))
        step = np.diff(pieces, axis=0) / STEP_SD
        bend = np.diff(pieces, 2, axis=0) / BEND_SD
        smooth = pieces / LEVEL_SD**2 + step.T @ step + bend.T @ bend
        # A column that others explain would leave the system singular.
        ratios = ((ridge + 1e-6) * columns, max(ridge, LIGHT_RIDGE) * columns)
        # With none of the ill followed, only the timing of other deaths would tell the factor, and
        # a guessed or rounded date would pass for the delay of an unseen onset.
        factor_sd = HELD_SD if self.onsets.ends_at_diagnosis else FACTOR_SD
        return block_diag(smooth, smooth, factor_sd**-2, *ratios)

    def _courses(self, parameters: Floats) -> _Courses:
        person, piece, factor = self._person, self._piece, np.exp(parameters[_FACTOR])
        onset_score, death_score = parameters[_BASELINE:].reshape(2, len(self.x)) @ self.x
        onset_rate = np.exp(parameters[_ONSET])
        death_rate = self.has_deaths * np.exp(parameters[_DEATH])
        onset_ratio, death_ratio = np.exp(onset_score), np.exp(death_score)
        own, rival = onset_ratio[person], death_ratio[person]
        fall = self._span * (own * onset_rate[piece] + rival * (1 - factor) * death_rate[piece])
        log_mass = -own * (self._well @ onset_rate) - rival * (
            self._well @ death_rate + factor * (self._ill @ death_rate)
        )
        log_mass += self._is_ill * (parameters[_ONSET][piece] + onset_score[person])
        log_mass += np.log(np.where(self._span > 0, self._span * exprel(-np.abs(fall)), 1))
        log_mass += np.maximum(-fall, 0) + self._died * (
            parameters[_DEATH][self._death_piece]
            + death_score[person]
            + self._is_ill * parameters[_FACTOR]
        )
        each = np.logaddexp.reduceat(log_mass, self._first)
        chance = np.exp(log_mass - each[person])
        rates = (onset_rate, death_rate, onset_ratio, death_ratio)
        return _Courses(parameters, float(self.weight @ each), chance, *rates, fall)

    def _derivatives(self, courses: _Courses) -> tuple[Floats, Floats, Floats]:
        """The gradient; the information if each course were known; and what is lost as it is not.

        The observed information is their difference (Louis 1982).
        """
        person = self._person
        piece = self._piece
        rows = np.arange(self._person.size)
        factor = np.exp(courses.parameters[_FACTOR])
        mean, variance = _within(courses.fall)
        well, ill = self._well.copy(), self._ill.copy()
        well[rows, piece] += mean * self._span
        ill[rows, piece] -= mean * self._span
        own, rival = courses.onset_ratio[person], courses.death_ratio[person]
        onsets = well * courses.onset_rate * own[:, None]
        ill_deaths = ill * courses.death_rate * (factor * rival[:, None])
        deaths = well * courses.death_rate * rival[:, None] + ill_deaths

        # Events less those expected: the gradient of each course, for the baseline.
        residual = -np.column_stack([onsets, deaths, ill_deaths.sum(axis=1)])
        residual[rows, piece] += self._is_ill
        residual[rows, PIECES + self._death_piece] += self._died
        residual[:, _FACTOR] += self._died & self._is_ill
        share = courses.chance * self.weight[person]
        expected = np.add.reduceat(courses.chance[:, None] * residual, self._first)
        gradient = self._with_ratios(expected, self.x).T @ self.weight

        # Information is lost to doubt about the course, and about the onset's place in its span.
        x, doubtful = self.x[:, person], np.flatnonzero(courses.chance < 1)
        spread = self._with_ratios(residual[doubtful] - expected[person[doubtful]], x[:, doubtful])
        spread *= np.sqrt(share[doubtful])[:, None]
        spans = np.flatnonzero(self._span > 0)
        scale = self._span[spans] * np.sqrt(share[spans] * variance[spans])
        dying = scale * rival[spans] * courses.death_rate[piece[spans]]
        drift, each = np.zeros((spans.size, _BASELINE)), np.arange(spans.size)
        drift[each, piece[spans]] = -scale * own[spans] * courses.onset_rate[piece[spans]]
        drift[each, PIECES + piece[spans]], drift[:, _FACTOR] = (factor - 1) * dying, factor * dying
        moving = self._with_ratios(drift, x[:, spans])
        lost = spread.T @ spread + moving.T @ moving

        size, columns = gradient.size, np.arange(len(x))
        known = np.zeros((size, size))
        for pieces, ratios, counts in (
            (np.arange(PIECES), _BASELINE + columns, onsets),
            (PIECES + np.arange(PIECES), _BASELINE + len(x) + columns, deaths),
        ):
            cross = (x * share) @ counts
            known[pieces, pieces] = share @ counts
            known[np.ix_(ratios, pieces)], known[np.ix_(pieces, ratios)] = cross, cross.T
            known[np.ix_(ratios, ratios)] = (x * (share * counts.sum(axis=1))) @ x.T
        with_factor = np.zeros(size)
        with_factor[_DEATH] = share @ ill_deaths
        with_factor[_FACTOR] = with_factor[_DEATH].sum()
        with_factor[_BASELINE + len(x) :] = x @ (share * ill_deaths.sum(axis=1))
        known[_FACTOR] = known[:, _FACTOR] = with_factor
        return gradient, known, lost

    @staticmethod
    def _with_ratios(gradients: Floats, x: Floats) -> Floats:
        """From each row's gradient for the baseline to its gradient for all the parameters."""
        ratios = ((x * gradients[:, part].sum(axis=1)).T for part in (_ONSET, _DEATH))
        return np.column_stack([gradients, *ratios])

    def fit(self, ridge: float = 0.0, held_at: Floats | None = None) -> IllnessDeathFit | None:
        """By Newton's method with step halving; `None` if it does not settle.

        `held_at` fixes the log hazard ratios of onset, though the covariance still has their doubt.
        """
        is_near = held_at is not None and self._reached is not None
        penalty = self._penalty(ridge)
        start = np.array(self._reached if is_near else self._crude)
        free = np.ones(start.size, dtype=bool)
        if held_at is not None:
            start[_BASELINE : _BASELINE + held_at.size] = held_at
            free[_BASELINE : _BASELINE + held_at.size] = False

        def objective(courses: _Courses) -> float:
            away = courses.parameters - self._crude
            return float(courses.log_likelihood - away @ penalty @ away / 2)

        with np.errstate(all="ignore"):
            here, step = self._courses(start), np.zeros(start.size)
            for _ in range(MOST_STEPS):
                gradient, known, lost = self._derivatives(here)
                gradient -= penalty @ (here.parameters - self._crude)
                curvature = _curvature(known + penalty, lost)
                if curvature is None:
                    return None
                step[free] = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
                if step @ gradient < SETTLED:
                    covariance, self._reached = np.linalg.inv(curvature), here.parameters
                    found = (here.parameters, covariance, here.log_likelihood)
                    return IllnessDeathFit(self.knots, self.has_deaths, *found)
                for halvings in range(40):
                    there = self._courses(here.parameters + step / 2**halvings)
                    if objective(there) >= objective(here) - 1e-9:
                        break
                else:
                    return None
                here = there
        return None

    def settled_fit(self, ridge: float = RESCUE, held_at: Floats | None = None) -> IllnessDeathFit:
        if fit := self.fit(ridge, held_at):
            return fit
        raise unsettled()

    def ridge_path(self, penalties: Floats, settled: float) -> Floats:
        return np.array([np.append(0, fit_cox(self, each).coefficients) for each in penalties])

    def maximise(self, penalty: float, start: Floats | None = None) -> CoxFit | None:
        """The hazard ratios of onset alone, as a learner asks for them."""
        if not (fit := self.fit(penalty)):
            return None
        own = fit.of_onset
        return CoxFit(fit.parameters[own], fit.covariance[own, own], fit.log_likelihood)

    def completed(self, fit: IllnessDeathFit, quantile: Floats) -> tuple[Floats, Floats]:
        """A time and event for each person, with the onset at that quantile of what is possible."""
        chance = self._courses(fit.parameters).chance
        through = np.cumsum(chance)
        wanted = (through - chance)[self._first] + quantile
        last = np.append(self._first[1:], chance.size) - 1
        course = np.clip(np.searchsorted(through, wanted), self._first, last)
        across = 1 - (through[course] - wanted) / np.maximum(chance[course], 1e-12)
        time = self._start[course] + self._span[course] * np.clip(across, 0, 1)
        return time, np.select([self._is_ill[course], self.onsets.died], [1.0, COMPETING], 0.0)


def _curvature(known: Floats, lost: Floats) -> Floats | None:
    """The observed information or, far from the maximum, the nearest that is positive definite."""
    for share in (1.0, 0.95, 0.8, 0.5, 0.0):
        try:
            np.linalg.cholesky(curvature := np.asarray_chkfinite(known - share * lost))
        except (np.linalg.LinAlgError, ValueError):
            continue
        return curvature
    return None
