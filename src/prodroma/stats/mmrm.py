"""The mixed model for repeated measures: an unstructured covariance, by REML or ML.

It works from sums over the people who share a pattern of visits, for a batch of trials at once.
Degrees of freedom are Satterthwaite's. Source: Mallinckrodt et al. (2008), Drug Inf J 42:303.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prodroma.arrays import Flags, Floats, Ints

MOST_STEPS = 100
MOST_HALVINGS = 12
SETTLED = 1e-7
# A covariance whose least eigenvalue is below this share of its greatest.
SINGULAR = 1e-6
NUDGE = 1e-5


@dataclass(frozen=True, slots=True)
class MmrmFit:
    """A row for each trial; the coefficients are NaN where its fit failed or did not converge."""

    coefficients: Floats
    covariance: Floats
    sigma: Floats
    log_likelihood: Floats
    # For each coefficient.
    freedom: Floats


class PatternSums(NamedTuple):
    """For each trial and pattern of visits, the products of (covariates, scores) over its people.

    The first covariate is 1, and a missing score counts as 0.
    """

    # (patterns, visits)
    seen: Ints
    # (trials, patterns, covariates + visits, covariates + visits)
    products: Floats

    @classmethod
    def of(cls, y: Floats, covariates: Floats) -> "PatternSums":
        """`y` is (trials, people, visits), NaN where missing; `covariates` (trials, people, q)."""
        # People last, so that each step runs along a long row.
        both = np.ascontiguousarray(np.concatenate([covariates.mT, y.mT], axis=1))
        visits, missing = np.arange(y.shape[2]), np.isnan(both[:, covariates.shape[2] :])
        np.copyto(both[:, covariates.shape[2] :], 0, where=missing)
        code = 2.0**visits @ ~missing
        patterns = np.setdiff1d(np.unique_values(code), [0]).astype(np.int64)
        products = [(both * (code == each)[:, None]) @ both.mT for each in patterns]
        return cls((patterns[:, None] >> visits) & 1, np.stack(products, axis=1))


def _invertible(matrices: Floats) -> Floats:
    """So that one trial without information cannot stop the batch.

    The ridge is relative, since the information of a volume in mm³ is tiny in itself.
    """
    return matrices + 1e-12 * np.where(matrices, matrices, 1) * np.eye(matrices.shape[-1])


class _Trials:
    def __init__(self, sums: PatternSums, terms: Floats, reml: bool) -> None:
        seen, products = sums
        n_trials, n_visits = len(products), seen.shape[1]
        q = products.shape[-1] - n_visits
        self.cc, self.cy = products[..., :q, :q], products[..., :q, q:]
        self.yy, self.count = products[..., q:, q:], products[..., :1, :1]
        self.mask = seen[:, :, None] * seen[:, None]
        self.terms, self.reml = terms.reshape(*terms.shape[:-2], -1), reml
        self.n_terms = terms.shape[-3]
        rows, columns = np.tril_indices(n_visits)
        self.directions = np.zeros((rows.size, n_visits, n_visits))
        self.directions[np.arange(rows.size), rows, columns] = self.directions[
            np.arange(rows.size), columns, rows
        ] = 1
        self.n_trials, self.q, self.m = n_trials, q, n_visits

    def evaluate(self, sigma: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The coefficients, their covariance, the gradient, the inverses and the log-likelihood."""
        t, q, m = self.n_trials, self.q, self.m
        padded = sigma[:, None] * self.mask + np.eye(m) * (1 - self.mask)
        inverse = np.linalg.inv(padded) * self.mask
        flat_cc = self.cc.reshape(t, -1, q * q)
        kronecker = (flat_cc.mT @ inverse.reshape(t, -1, m * m)).reshape(t, q, q, m, m)
        information = (
            self.terms @ kronecker.transpose(0, 1, 3, 2, 4).reshape(t, q * m, q * m) @ self.terms.mT
        )
        covariance = np.linalg.inv(_invertible(information))
        coefficients = (
            covariance @ self.terms @ (self.cy @ inverse).sum(axis=1).reshape(t, -1, 1)
        )[..., 0]
        means = (coefficients[:, None] @ self.terms).reshape(t, 1, q, m)
        explained = means.mT @ self.cy
        residual = self.yy - explained - explained.mT + means.mT @ self.cc @ means
        correction = np.zeros(1)
        if self.reml:
            doubt = (self.terms.mT @ covariance @ self.terms).reshape(t, q, m, q, m)
            doubt = doubt.transpose(0, 1, 3, 2, 4).reshape(t, q * q, m * m)
            correction = (flat_cc @ doubt).reshape(residual.shape)
        slope = (inverse @ (residual + correction) @ inverse - self.count * inverse).sum(axis=1) / 2
        n_values = (self.count[..., 0, 0] * np.trace(self.mask, axis1=1, axis2=2)).sum(axis=1)
        deviance = (self.count[..., 0, 0] * np.linalg.slogdet(padded)[1]).sum(axis=1) + (
            inverse * residual
        ).sum(axis=(1, 2, 3))
        deviance += n_values * np.log(2 * np.pi)
        if self.reml:
            deviance += np.linalg.slogdet(information)[1] - self.n_terms * np.log(2 * np.pi)
        return (
            coefficients,
            covariance,
            slope.reshape(t, -1) @ self.directions.reshape(-1, m * m).T,
            inverse,
            -deviance / 2,
        )

    def scoring_step(self, gradient: Floats, inverse: Floats) -> Floats:
        t, m, flat = self.n_trials, self.m, self.directions.reshape(len(self.directions), -1)
        each = inverse.reshape(t, -1, m * m)
        products = (
            ((self.count[..., 0] * each).mT @ each).reshape(t, m, m, m, m).transpose(0, 1, 3, 2, 4)
        )
        information = _invertible(flat @ products.reshape(t, m * m, m * m) @ flat.T / 2)
        return (np.linalg.solve(information, gradient[..., None])[..., 0] @ flat).reshape(t, m, m)


def _unit(sigma: Floats) -> Floats:
    return np.diagonal(sigma, axis1=1, axis2=2).mean(axis=1)[:, None, None]


def _is_singular(sigma: Floats) -> Flags:
    values = np.linalg.eigvalsh(sigma)
    return values[:, 0] <= SINGULAR * values[:, -1]


def _satterthwaite(trials: _Trials, sigma: Floats, gradient: Floats, covariance: Floats) -> Floats:
    variance, nudge = np.diagonal(covariance, axis1=1, axis2=2), NUDGE * _unit(sigma)
    nudged = [trials.evaluate(sigma + nudge * direction) for direction in trials.directions]
    curvature = np.stack([gradient - each[2] for each in nudged], axis=1) / nudge
    moved = [np.diagonal(each[1], axis1=1, axis2=2) - variance for each in nudged]
    change = np.stack(moved, axis=1) / nudge
    spread = (change * np.linalg.solve(_invertible(curvature), change)).sum(axis=1)
    with np.errstate(all="ignore"):
        return 2 * variance**2 / spread


def fit_patterns(
    sums: PatternSums,
    terms: Floats,
    settled: float = SETTLED,
    reml: bool = True,
    with_freedom: bool = True,
    start: Floats | None = None,
) -> MmrmFit:
    """`terms` is (coefficients, covariates, visits), for all trials or for each.

    It says how much each coefficient adds to the slope on each covariate at each visit. Without
    `with_freedom`, the degrees of freedom are those of the people seen at the last visit.
    """
    trials = _Trials(sums, terms, reml)
    if start is None:
        n_values = trials.count[..., 0, 0] @ sums.seen.sum(axis=1)
        mean = trials.cy[:, :, 0].sum(axis=(1, 2)) / n_values
        variance = np.einsum("tpvv->t", trials.yy) / n_values - mean**2
        start = np.maximum(variance, 1e-12)[:, None, None] * np.eye(trials.m)
    sigma = start
    failed = converged = np.zeros(trials.n_trials, bool)
    for _ in range(MOST_STEPS):
        _, _, gradient, inverse, _ = trials.evaluate(sigma)
        step = trials.scoring_step(gradient, inverse)
        # Before any halving: a step cut short at a singular covariance is no sign of a maximum.
        converged = np.abs(step / _unit(sigma)).max(axis=(1, 2)) < settled
        for _ in range(MOST_HALVINGS):
            if not (singular := _is_singular(sigma + step) & ~failed).any():
                break
            step[singular] /= 2
        # A failed trial waits at the start, where it cannot make the batch's algebra singular.
        failed = failed | singular
        sigma = np.where(failed[:, None, None], start, sigma + step)
        if (converged | failed).all():
            break
    coefficients, covariance, gradient, _, log_likelihood = trials.evaluate(sigma)
    if with_freedom:
        freedom = _satterthwaite(trials, sigma, gradient, covariance)
    else:
        completers = trials.count[..., 0, 0] @ sums.seen[:, -1]
        freedom = np.repeat(completers[:, None] - trials.q, trials.n_terms, axis=1)
    coefficients[failed | ~converged] = freedom[failed | ~converged] = np.nan
    return MmrmFit(coefficients, covariance, sigma, log_likelihood, freedom)


def fit_mmrm(y: Floats, covariates: Floats, terms: Floats, settled: float = SETTLED) -> MmrmFit:
    """By REML, from people's scores as `PatternSums.of` takes them."""
    return fit_patterns(PatternSums.of(y, covariates), terms, settled)
