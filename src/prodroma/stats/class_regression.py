"""Multinomial and proportional-odds regression, plain or penalised, by Newton's method.

The objective is glmnet's: mean negative log-likelihood + penalty * (alpha * |b|₁ + (1 - alpha) *
|b|₂² / 2) over the slopes. Coefficients are (classes, 1 + columns), intercept first, with a row
for each linear predictor of `class_likelihoods`. Every class from 0 up must occur in `y`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from prodroma.arrays import Floats, Ints
from prodroma.compiled import kernel
from prodroma.stats.class_likelihoods import multinomial_loss, proportional_odds_loss
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.descent import descend
from prodroma.stats.linear_algebra import dot, factorise, invert, solve, with_intercept
from prodroma.stats.logistic import SEPARATED_AFTER, SETTLED

MOST_STEPS = 500
MOST_HALVINGS = 60
# On any row's linear predictors. A step this short is taken on trust: the fall in the objective
# can be lost in rounding.
TRUSTED_STEP = 1e-3
# Along a path of penalties, which serves only to compare them.
ROUGHLY_SETTLED = 3e-2
# Beyond so many terms a ridge's steps are found roughly, until this share of the gradient is left.
MANY_TERMS, CLOSE_ENOUGH = 80, 0.05
# Where classes are separated, each slope of a standardised column gets a normal prior this wide.
PRIOR_SD = 2.5


@kernel
def _loss(
    ordered: bool, linear: Floats, y: Ints, share: Floats, pull: Floats, curvature: Floats
) -> float:
    if ordered:
        return proportional_odds_loss(linear, y, share, pull, curvature)
    return multinomial_loss(linear, y, share, pull, curvature)


@kernel
def _information(design: Floats, terms: Ints, curvature: Floats) -> Floats:
    """Each row of `terms` is a linear predictor and a column of the design."""
    size, n_rows = len(terms), design.shape[1]
    information, scaled = np.empty((size, size)), np.empty(n_rows)
    for s in range(size):
        for t in range(s + 1):
            if t == 0 or terms[t, 0] != terms[t - 1, 0]:
                weight, column = curvature[terms[s, 0], terms[t, 0]], design[terms[s, 1]]
                for i in range(n_rows):
                    scaled[i] = weight[i] * column[i]
            other, total = terms[t, 1], 0.0
            for i in range(n_rows):
                total += scaled[i] * design[other, i]
            information[s, t] = information[t, s] = total
    return information


@kernel
def _penalty(slopes: Floats, l1: float, l2: float) -> float:
    total = 0.0
    for slope in slopes:
        total += l1 * abs(slope) + l2 * slope * slope / 2
    return total


@kernel
def _add_terms(design: Floats, terms: Ints, values: Floats, linear: Floats) -> None:
    for t in range(len(terms)):
        row, column, value = terms[t, 0], terms[t, 1], values[t]
        for i in range(design.shape[1] if value != 0.0 else 0):
            linear[row, i] += value * design[column, i]


@kernel
def _ridge_step(
    design: Floats, terms: Ints, curvature: Floats, n_free: int, l2: float, step: Floats
) -> None:
    """Turn the gradient in `step` into Newton's step by conjugate gradients, with no matrix."""
    n_classes, _, n_rows = curvature.shape
    residual, direction, product = step.copy(), step.copy(), np.empty(step.size)
    move, pushed = np.empty((n_classes, n_rows)), np.empty((n_classes, n_rows))
    step[:] = 0.0
    first = size = dot(residual, residual)
    for _ in range(step.size):
        if size <= CLOSE_ENOUGH**2 * first:
            break
        move[:] = 0.0
        pushed[:] = 0.0
        _add_terms(design, terms, direction, move)
        for k in range(n_classes):
            for m in range(n_classes):
                for i in range(n_rows):
                    pushed[k, i] += curvature[k, m, i] * move[m, i]
        for t in range(step.size):
            ridge = l2 if t >= n_free else 0.0
            product[t] = dot(design[terms[t, 1]], pushed[terms[t, 0]]) + ridge * direction[t]
        length, before = size / dot(direction, product), size
        for t in range(step.size):
            step[t] += length * direction[t]
            residual[t] -= length * product[t]
        size = dot(residual, residual)
        for t in range(step.size):
            direction[t] = residual[t] + size / before * direction[t]


@kernel
def _newton_path(
    design: Floats,
    y: Ints,
    share: Floats,
    ordered: bool,
    terms: Ints,
    start: Floats,
    alpha: float,
    penalties: Floats,
    settled: float,
) -> Floats:
    """The terms' values at each penalty; NaN from the first fit that does not converge.

    `start` has the intercepts, which are the first terms.
    """
    n_terms, n_free, n_rows = len(terms), start.size, y.size
    path, values = np.full((penalties.size, n_terms), np.nan), np.zeros(n_terms)
    for t in range(n_free):
        values[t] = start[t]
    linear, move = np.zeros((n_free + 1, n_rows)), np.empty((n_free + 1, n_rows))
    pull = np.empty(linear.shape)
    curvature = np.empty((n_free + 1, n_free + 1, n_rows))
    _add_terms(design, terms, values, linear)
    loss = _loss(ordered, linear, y, share, pull, curvature)
    members, working = np.empty(n_terms, np.int64), np.empty((n_terms, 2), np.int64)
    gradient, step = np.empty(n_terms), np.empty(n_terms)
    flat_linear, flat_move = linear.ravel(), move.ravel()
    # Below this loss everyone's own class is the likeliest, so the classes are separated.
    all_called_rightly = np.log(2.0) * share.min()
    for index in range(penalties.size):
        l1, l2 = penalties[index] * alpha, penalties[index] * (1 - alpha)
        full_rank = 0
        for _ in range(MOST_STEPS if penalties[index] > 0.0 else SEPARATED_AFTER):
            # Only terms that are in the model, or pull hard enough to enter, take a step.
            size = 0
            for t in range(n_terms):
                gradient[size] = dot(design[terms[t, 1]], pull[terms[t, 0]])
                if t < n_free or values[t] != 0.0 or abs(gradient[size]) >= l1 * (1 + 1e-9):
                    members[size], step[size] = t, values[t]
                    working[size, 0], working[size, 1] = terms[t, 0], terms[t, 1]
                    size += 1
            is_solved = True
            if l1 > 0.0:
                information = _information(design, working[:size], curvature)
                closely = 1e-5 * settled**2
                is_solved = descend(
                    information, gradient[:size], step[:size], n_free, l1, l2, closely
                )
                for s in range(size):
                    step[s] -= values[members[s]]
            elif l2 > 0.0 and size > MANY_TERMS:
                for s in range(size):
                    step[s] = gradient[s] - (l2 * step[s] if s >= n_free else 0.0)
                _ridge_step(design, working[:size], curvature, n_free, l2, step[:size])
            else:
                information = _information(design, working[:size], curvature)
                for s in range(size):
                    ridge = l2 if s >= n_free else 0.0
                    information[s, s] += ridge
                    step[s] = gradient[s] - ridge * step[s]
                rank = factorise(information)
                if rank < full_rank:
                    return path
                full_rank = rank
                solve(information, step[:size])

            move[:] = 0.0
            _add_terms(design, working[:size], step, move)
            longest = 0.0
            for moved in flat_move:
                longest = max(longest, abs(moved))
            before = loss + _penalty(values[n_free:], l1, l2)
            # Take the whole step, then go back by halves until the objective has fallen.
            part = change = 1.0
            for _ in range(MOST_HALVINGS):
                for s in range(size):
                    values[members[s]] += change * step[s]
                for i in range(flat_move.size):
                    flat_linear[i] += change * flat_move[i]
                loss = _loss(ordered, linear, y, share, pull, curvature)
                has_fallen = loss + _penalty(values[n_free:], l1, l2) <= before
                if has_fallen or (part * longest < TRUSTED_STEP and loss < np.inf):
                    break
                part /= 2
                change = -part
            if penalties[index] == 0.0 and 0.0 < loss < all_called_rightly:
                return path
            if is_solved and longest < settled and loss < np.inf:
                break
        else:
            return path
        for t in range(n_terms):
            path[index, t] = values[t]
    return path


@dataclass(frozen=True, slots=True)
class ClassFit:
    """Maximum likelihood. The multinomial's first class is the reference, with zero coefficients.

    Where the predictors separate the classes the maximum is at infinity. The slopes then get a
    weak ridge penalty, and `separated` is set. `covariance` is of the flattened coefficients.
    """

    coefficients: Floats
    covariance: Floats | None
    separated: bool


class ClassRegression:
    """Multinomial. `x` is (columns, rows), without an intercept."""

    name = "multinomial"
    ordered = False

    def __init__(self, x: Floats, y: Ints, weight: Floats) -> None:
        self.x, self.y = x, y
        self.total_weight = float(weight.sum())
        self.share = weight / self.total_weight
        shares = np.bincount(y, self.share)
        self.n_classes = shares.size
        self.start = self._intercepts(shares.astype(float))

    def _intercepts(self, shares: Floats) -> Floats:
        return np.log(shares[1:] / shares[0])

    def _with_slopes(self, penalised: bool) -> range:
        """A penalty falls on every class alike, so that no class is the reference."""
        return range(0 if penalised else 1, self.n_classes)

    def _as_unpenalised(self, coefficients: Floats) -> Floats:
        return coefficients - coefficients[0]

    def _terms(self, n_columns: int, penalised: bool) -> Ints:
        terms = [(k, 0) for k in range(1, self.n_classes)]
        terms += [(k, j + 1) for k in self._with_slopes(penalised) for j in range(n_columns)]
        return np.array(terms, np.int64).reshape(-1, 2)

    def _solve(self, x: Floats, penalties: Floats, alpha: float, settled: float) -> Floats:
        terms = self._terms(len(x), penalised=bool(penalties[0] > 0))
        model = (with_intercept(x), self.y, self.share, self.ordered, terms, self.start)
        path = np.zeros((penalties.size, self.n_classes, len(x) + 1))
        path[:, terms[:, 0], terms[:, 1]] = _newton_path(*model, alpha, penalties, settled)
        return path

    def path(self, penalties: Floats, alpha: float, settled: float = SETTLED) -> Floats:
        """Coefficients for each penalty. Give the penalties in falling order."""
        if alpha == 0 and len(self.x) > self.y.size:
            # A ridge is the same in any rotation, and the rows span fewer directions.
            rotation, rotated = np.linalg.qr(self.x)
            short = self._solve(np.ascontiguousarray(rotated), penalties, alpha, settled)
            path = np.concatenate([short[..., :1], short[..., 1:] @ rotation.T], axis=-1)
        else:
            path = self._solve(self.x, penalties, alpha, settled)
        if np.isnan(path).any():
            raise ConvergenceError(
                f"Penalised {self.name} regression did not converge. Give it a larger penalty, or "
                "leave out predictors that all but repeat each other."
            )
        return path

    def largest_penalty(self) -> float:
        """The least penalty at which the lasso keeps every slope out."""
        pull, _ = self._derivatives(np.append(0, self.start)[:, None], np.ones((1, self.y.size)))
        return float(np.abs(pull[self._with_slopes(True)] @ self.x.T).max(initial=1e-9))

    def _derivatives(self, coefficients: Floats, design: Floats) -> tuple[Floats, Floats]:
        linear = coefficients @ design
        pull = np.empty(linear.shape)
        curvature = np.empty((self.n_classes, *linear.shape))
        _loss(self.ordered, linear, self.y, self.share, pull, curvature)
        return pull, curvature

    def _covariance(self, coefficients: Floats) -> Floats:
        design = with_intercept(self.x)
        terms = self._terms(len(self.x), penalised=False)
        information = _information(design, terms, self._derivatives(coefficients, design)[1])
        factorise(information)
        flat = terms[:, 0] * len(design) + terms[:, 1]
        covariance = np.zeros((coefficients.size, coefficients.size))
        covariance[np.ix_(flat, flat)] = invert(information) / self.total_weight
        return covariance

    def _shrunk(self) -> ClassFit:
        (shrunk,) = self.path(np.array([1 / (PRIOR_SD**2 * self.total_weight)]), 0.0)
        return ClassFit(self._as_unpenalised(shrunk), None, True)

    def _is_crowded(self) -> bool:
        """Many slopes often separate the classes, which a ridge shows sooner than plain steps."""
        return 2 * len(self.x) * (self.n_classes - 1) > self.y.size

    def fit(self, with_covariance: bool = True) -> ClassFit:
        if len(self.x) >= self.y.size:
            return self._shrunk()
        shrunk = None
        if self._is_crowded():
            shrunk = self._shrunk()
            if ((shrunk.coefficients @ with_intercept(self.x)).argmax(axis=0) == self.y).all():
                return shrunk
        (plain,) = self._solve(self.x, np.zeros(1), 0.0, SETTLED)
        if np.isnan(plain).any():
            return shrunk or self._shrunk()
        return ClassFit(plain, self._covariance(plain) if with_covariance else None, False)


class OrderedRegression(ClassRegression):
    name = "proportional-odds"
    ordered = True

    def _intercepts(self, shares: Floats) -> Floats:
        return logit(shares.cumsum()[:-1])

    def _with_slopes(self, penalised: bool) -> range:
        return range(1)

    def _is_crowded(self) -> bool:
        return False

    def _as_unpenalised(self, coefficients: Floats) -> Floats:
        return coefficients
