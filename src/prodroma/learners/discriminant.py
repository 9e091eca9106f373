"""Linear discriminant analysis, with the full covariance or a factor model of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtr

from prodroma.arrays import Floats
from prodroma.compiled import kernel
from prodroma.learners.base import Count, Learner, Sample, Setting
from prodroma.learners.linear import Linear
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.linear_algebra import dot, factorise, solve, weighted_gram

# A column that is constant within each class still separates them.
LEAST_VARIANCE = 1e-8
LEAST_UNIQUENESS = 0.01
MOST_SWEEPS = 100_000
SETTLED = 1e-3


@kernel
def _class_moments(x: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Each class's weight and means, and the pooled covariance within classes."""
    positive = weight * y
    sizes = np.array([max(weight.sum() - positive.sum(), 1e-9), max(positive.sum(), 1e-9)])
    means, centred = np.empty((2, len(x))), np.empty(x.shape)
    for j in range(len(x)):
        total = dot(x[j], positive)
        means[0, j], means[1, j] = (dot(x[j], weight) - total) / sizes[0], total / sizes[1]
        for i in range(y.size):
            centred[j, i] = x[j, i] - means[0, j] - y[i] * (means[1, j] - means[0, j])
    covariance = np.empty((len(x), len(x)))
    weighted_gram(centred, weight / max(sizes.sum() - 2, 1.0), covariance)
    for j in range(len(x)):
        covariance[j, j] = max(covariance[j, j], LEAST_VARIANCE)
        for k in range(j):
            covariance[k, j] = covariance[j, k]
    return sizes, means, covariance


def _rule(sizes: Floats, means: Floats, covariance: Floats, gap: Floats) -> Linear:
    """The log-odds of the posterior, with the class shares as priors. Overwrites its last two."""
    factorise(covariance)
    solve(covariance, gap)
    return Linear(np.append(np.log(sizes[1] / sizes[0]) - gap @ (means[0] + means[1]) / 2, gap))


class Discriminant(Learner):
    name = "lda"
    title = "linear discriminant analysis"
    is_linear = True
    rigid = True

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Linear:
        sizes, means, covariance = _class_moments(sample.x, sample.y, sample.weight)
        return _rule(sizes, means, covariance, means[1] - means[0])


@kernel
def nearest_factor_model(correlation: Floats, loadings: Floats) -> Floats:
    """BB' + D nearest to the correlations in Frobenius norm, by coordinate descent from B."""
    size, n_factors = loadings.shape
    residual = np.empty((size, size))
    for j in range(size):
        for k in range(size):
            residual[j, k] = correlation[j, k] - dot(loadings[j], loadings[k]) if j != k else 0.0
    for _ in range(MOST_SWEEPS):
        largest = 0.0
        for j in range(size):
            for f in range(n_factors):
                pull = 0.0
                spread = 1e-9 - loadings[j, f] ** 2
                old = loadings[j, f]
                for k in range(size):
                    pull += residual[j, k] * loadings[k, f]
                    spread += loadings[k, f] ** 2
                room = np.sqrt(
                    max(1 - LEAST_UNIQUENESS - dot(loadings[j], loadings[j]) + old * old, 0.0)
                )
                loadings[j, f] = min(max(old + pull / max(spread, 1e-9), -room), room)
                change = loadings[j, f] - old
                for k in range(size):
                    residual[k, j] = residual[j, k] = residual[j, k] - change * loadings[k, f]
                residual[j, j] = 0.0
                largest = max(largest, abs(change))
        if largest < SETTLED:
            return correlation - residual
    raise ConvergenceError("The factor model of RFlda did not converge. Give it a smaller q.")


class FactorDiscriminant(Learner):
    """Duarte Silva (2011): screen columns by t test, then model their correlation by q factors."""

    name = "RFlda"
    title = "factor-based discriminant analysis"
    is_linear = True
    settings = {"q": Count}

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"q": [1, 2, 3]}

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Linear:
        return self._rules(sample, [setting])[0]

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        return np.array([rule.predict(x) for rule in self._rules(sample, grid)])

    def _rules(self, sample: Sample, grid: Sequence[Setting]) -> list[Linear]:
        sizes, means, covariance = _class_moments(sample.x, sample.y, sample.weight)
        spread, gap = np.sqrt(np.diag(covariance)), means[1] - means[0]
        p = 2 * stdtr(max(sizes.sum() - 2, 1), -np.abs(gap) / spread / np.sqrt((1 / sizes).sum()))
        order, ranks = np.argsort(p, kind="stable"), np.arange(1, p.size + 1)
        # Benjamini and Yekutieli's rule at a false discovery rate of a half.
        kept = order[: ranks[p[order] < 0.5 * ranks / (p.size * (1 / ranks).sum())].max(initial=1)]
        block, scale = np.ix_(kept, kept), np.outer(spread[kept], spread[kept])
        correlation = covariance[block] / scale
        values, vectors = np.linalg.eigh(correlation)
        leading = (vectors * np.sqrt(np.maximum(values, 0) * (1 - LEAST_UNIQUENESS)))[:, ::-1]
        rules = []
        for setting in grid:
            modelled = np.zeros(covariance.shape)
            modelled[block] = scale * nearest_factor_model(
                correlation, leading[:, : setting["q"]].copy()
            )
            rules.append(_rule(sizes, means, modelled, gap.copy()))
        return rules
