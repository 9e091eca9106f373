"""What the known predictors say of the missing ones, taking them all as jointly normal."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.special import ndtri

from prodroma.arrays import Flags, Floats, Ints
from prodroma.compiled import kernel
from prodroma.stats.linear_algebra import factorise, invert, solve

# Two columns that fewer people share are taken as unrelated.
LEAST_PAIRS = 10
LEAST_SHRINKAGE = 0.02
CELLS_AT_ONCE = 1 << 22
# Of the EM algorithm: its rounds, the change in SDs at which it ends, and its work for each cell.
MOST_ROUNDS, SETTLED, MOST_WORK = 30, 0.005, 2000
# It also ends at a change of this many standard errors.
WITHIN_ERROR = 0.3
# How many plausible values stand for a missing one.
DRAWS = 32


def _related(standard: Floats, pairs: Floats, least_apart: int) -> Flags:
    """A column on which few people differ from the rest would spell out those people's values."""
    ordered, counts = np.sort(standard, axis=1), np.diag(pairs).astype(np.int64)
    varies = np.zeros(len(standard), dtype=bool)
    for column, (values, count) in enumerate(zip(ordered, counts, strict=True)):
        # Whether no run of equal values leaves out fewer than `least_apart`.
        if count > least_apart:
            varies[column] = (values[:least_apart] < values[count - least_apart : count]).all()
    return np.outer(varies, varies) & (pairs >= LEAST_PAIRS)


def _steadied(covariance: Floats, related: Flags, shrinkage: float) -> Floats:
    """Shrunk toward independence, and positive definite."""
    spread = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), 1))
    correlation = np.where(related, covariance / np.outer(spread, spread), 0)
    np.fill_diagonal(correlation, 1)
    try:
        np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(correlation)
        correlation = (vectors * np.maximum(values, 0)) @ vectors.T
    shrunk = (1 - shrinkage) * correlation + shrinkage * np.eye(spread.size)
    return shrunk * np.outer(spread, spread)


@kernel
def expectation(centred: Floats, precision: Floats, with_doubt: bool) -> tuple[Floats, Floats]:
    """The columns with each NaN at its conditional mean, and the summed conditional covariance."""
    n_columns, n_rows = centred.shape
    filled, doubt = centred.copy(), np.zeros((n_columns, n_columns))
    lacking, known = np.empty(n_columns, np.int64), np.empty(n_columns)
    for i in range(n_rows):
        count = 0
        for j in range(n_columns):
            known[j] = centred[j, i]
            if known[j] != known[j]:
                lacking[count], known[j] = j, 0.0
                count += 1
        if not count:
            continue
        factor, values = np.empty((count, count)), np.zeros(count)
        for a in range(count):
            for j in range(n_columns):
                values[a] -= precision[lacking[a], j] * known[j]
            for b in range(count):
                factor[a, b] = precision[lacking[a], lacking[b]]
        factorise(factor)
        solve(factor, values)
        for a in range(count):
            filled[lacking[a], i] = values[a]
        if with_doubt:
            inverse = invert(factor)
            for a in range(count):
                for b in range(count):
                    doubt[lacking[a], lacking[b]] += inverse[a, b]
    return filled, doubt


def fit_normal(standard: Floats, least_apart: int) -> tuple[Floats, Floats]:
    """The mean and covariance of centred (columns, rows) with NaN for missing.

    By the EM algorithm (Dempster, Laird and Rubin 1977), so that they hold where values are
    missing at random. A column on which fewer than `least_apart` people differ from the rest is
    taken as unrelated to the others.
    """
    known = ~np.isnan(standard)
    zeroed = np.where(known, standard, 0)
    pairs = known.astype(float) @ known.T.astype(float)
    related = _related(standard, pairs, least_apart)
    shrinkage = LEAST_SHRINKAGE + (1 - LEAST_SHRINKAGE) * len(standard) / sum(standard.shape) / 2
    mean = np.zeros(len(standard))
    covariance = _steadied(zeroed @ zeroed.T / np.maximum(pairs, 1), related, shrinkage)
    work = int(((~known).sum(axis=0) ** 3).sum())
    settled = max(SETTLED, WITHIN_ERROR / np.sqrt(standard.shape[1]))
    for _ in range(min(MOST_ROUNDS, MOST_WORK * standard.size // work) if work else 0):
        filled, doubt = expectation(standard - mean[:, None], np.linalg.inv(covariance), True)
        shift, before = filled.mean(axis=1), covariance
        moments = (filled @ filled.T + doubt) / filled.shape[1] - np.outer(shift, shift)
        mean, covariance = mean + shift, _steadied(moments, related, shrinkage)
        if max(np.abs(shift).max(), np.abs(covariance - before).max()) < settled:
            break
    return mean, covariance


def _alike(missing: Flags) -> Iterator[tuple[Ints, Ints]]:
    """Rows that lack equally many columns, and those columns as (rows, count)."""
    counts = missing.sum(axis=0)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + alike.size * count**2 // CELLS_AT_ONCE):
            yield rows, np.nonzero(missing[:, rows].T)[1].reshape(-1, count)


def expected_values(standard: Floats, covariance: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """The columns with each NaN at its conditional mean, and each row's variance of slopes @ x.

    It does without `expectation`: a prediction is done sooner than numba is loaded.
    """
    missing = np.isnan(standard)
    filled, variance = np.where(missing, 0, standard), np.zeros(standard.shape[1])
    precision = np.linalg.inv(covariance)
    pulls = precision @ filled
    for rows, lacking in _alike(missing):
        sides = np.stack([-pulls[lacking, rows[:, None]], slopes[lacking]], axis=-1)
        solved = np.linalg.solve(precision[lacking[:, :, None], lacking[:, None, :]], sides)
        filled[lacking, rows[:, None]] = solved[..., 0]
        variance[rows] = (slopes[lacking] * solved[..., 1]).sum(axis=1)
    return filled, variance


@cache
def _normal_points(count: int) -> Floats:
    """As (count, DRAWS), in opposite pairs. Up to DRAWS / 2 rows are exactly uncorrelated.

    The first has evenly spaced quantiles. NumPy promises that `RandomState` never changes.
    """
    half, rng, blocks = DRAWS // 2, np.random.RandomState(0), []
    quantiles = ndtri(0.5 + (np.arange(half) + 0.5) / DRAWS)
    for _ in range(0, count, half):
        shuffled = [rng.permutation(quantiles) * rng.choice([-1, 1], half) for _ in range(half)]
        blocks.append(np.linalg.qr(np.transpose(shuffled))[0].T * np.sqrt(half))
    points = np.vstack(blocks)[:count]
    return np.hstack([points, -points])


def conditional_draws(standard: Floats, precision: Floats) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Rows, the columns that they lack, and values for those as (rows, count, DRAWS).

    Nothing is random: the same known values always get the same draws.
    """
    missing = np.isnan(standard)
    pulls = precision @ np.where(missing, 0, standard)
    for rows, lacking in _alike(missing):
        doubt = np.linalg.inv(precision[lacking[:, :, None], lacking[:, None, :]])
        means = doubt @ -pulls[lacking, rows[:, None]][..., None]
        yield rows, lacking, means + np.linalg.cholesky(doubt) @ _normal_points(lacking.shape[1])
