"""Multiple imputation by chained equations, with predictive mean matching.

Each missing value is borrowed from one of the five people whose predicted value is nearest, under
coefficients drawn from their posterior. Source: van Buuren (2018), Flexible Imputation of Missing
Data, algorithms 3.3 and 4.3.
"""

from collections.abc import Callable, Iterator

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.compiled import kernel
from prodroma.stats.linear_algebra import (
    combine,
    dot,
    factorise,
    solve,
    solve_transposed,
    weighted_gram,
)

DONORS = 5
# How many values a person is offered when the outcome's own model weighs them.
OFFERS = 20
# Sweeps before the first table is kept, and between two, where several predictors have gaps.
WARM_UP, APART = 8, 2
# Half as many do where no predictor is missing for this share of people.
FEW_GAPS = 0.1
# The squares of the numbers of columns that predictors are imputed from add up to about this, and
# those with most gaps get most. Van Buuren (section 6.3.2) finds 15 to 25 columns enough.
MOST_WORK, LEAST_HELPERS = 60_000, 20
RIDGE = 1e-5
# With fewer donors in some group, everyone may borrow from anyone.
LEAST_IN_A_GROUP = 15
# In SDs of the predictor: so far apart, nobody is nearest to someone of another group.
BETWEEN_GROUPS = 1000.0


@kernel
def _predicted(
    others: Floats, values: Floats, donors: Ints, wanting: Ints, noise: Floats
) -> tuple[Floats, Floats]:
    """For the donors by least squares, and for those wanting by a draw from the posterior.

    `noise` has a row for each of `values`, of normal draws over the root of a chi-squared one.
    """
    size = len(others) + 1
    design, theirs = np.ones((size, donors.size)), np.ones((size, wanting.size))
    for j in range(1, size):
        column = others[j - 1]
        for i in range(donors.size):
            design[j, i] = column[np.uint64(donors[i])] - column[0]
        for i in range(wanting.size):
            theirs[j, i] = column[np.uint64(wanting[i])] - column[0]
    factor, slopes = np.empty((size, size)), np.empty(size)
    weighted_gram(design, np.ones(donors.size), factor)
    for j in range(size):
        factor[j, j] += RIDGE * (factor[j, j] + 1)
    factorise(factor)
    fitted, drawn = np.zeros(values.shape), np.zeros((len(values), wanting.size))
    for k in range(len(values)):
        for j in range(size):
            slopes[j] = dot(design[j], values[k])
        solve(factor, slopes)
        combine(design, slopes, fitted[k], fitted[k])
        squares = 0.0
        for i in range(donors.size):
            squares += (values[k, i] - fitted[k, i]) ** 2
        solve_transposed(factor, noise[k])
        for j in range(size):
            slopes[j] += np.sqrt(squares) * noise[k, j]
        combine(theirs, slopes, drawn[k], drawn[k])
    return fitted, drawn


def _regressed(
    others: Floats, values: Floats, donors: Ints, wanting: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """`values` are the donors', in units of their SD."""
    size = len(others) + 1
    noise = rng.normal(size=(len(values), size))
    noise /= np.sqrt(rng.chisquare(max(donors.size - size, 1), (len(values), 1)))
    return _predicted(others, values, donors, wanting, noise)


@kernel
def _nearest_in_order(ordered: Floats, places: Ints, wanted: Floats, count: int) -> Ints:
    """`places` are where the `wanted` would be inserted."""
    nearest = np.empty((wanted.size, count), np.int64)
    for i in range(wanted.size):
        below, above = places[i] - 1, places[i]
        for k in range(count):
            if above == ordered.size or (
                below >= 0 and wanted[i] - ordered[below] < ordered[above] - wanted[i]
            ):
                nearest[i, k] = below
                below -= 1
            else:
                nearest[i, k] = above
                above += 1
    return nearest


def _nearest(offered: Floats, wanted: Floats, count: int, rng: np.random.Generator) -> Ints:
    """As (wanted, count): for each column of `wanted`, the nearest columns of `offered`."""
    count = min(count, offered.shape[1])
    # Donors with the same prediction take turns.
    offered = offered + 1e-7 * rng.random(offered.shape)
    wanted = wanted + 1e-7 * rng.random(wanted.shape)
    if len(offered) > 1:
        from scipy.spatial import KDTree

        return KDTree(offered.T).query(wanted.T, range(1, count + 1))[1]
    order = offered[0].argsort()
    ordered = offered[0, order]
    return order[_nearest_in_order(ordered, ordered.searchsorted(wanted[0]), wanted[0], count)]


def _in_sds(values: Floats) -> Floats:
    return np.ascontiguousarray((values - values.mean()) / (values.std() or 1))


class _Incomplete:
    """A predictor with gaps. Its columns are borrowed together."""

    def __init__(self, x: Floats, own: Ints, groups: Ints) -> None:
        is_lacking = np.isnan(x[own[0]])
        self.donors, self.wanting = np.flatnonzero(~is_lacking), np.flatnonzero(is_lacking)
        self.gaps, self.values = np.ix_(own, self.wanting), x[own][:, self.donors]
        self.standard = _in_sds(self.values)
        counts = np.bincount(groups[self.donors], minlength=groups.max() + 1)
        is_grouped = counts[groups[self.wanting]].min() >= LEAST_IN_A_GROUP
        apart = BETWEEN_GROUPS * groups if is_grouped else np.zeros(groups.size)
        self.donors_apart, self.wanting_apart = apart[self.donors], apart[self.wanting]

    def borrowed(self, others: Floats, rng: np.random.Generator) -> Floats:
        offered, wanted = _regressed(others, self.standard, self.donors, self.wanting, rng)
        # The donors are a sample too, so each sweep has a bootstrap of them.
        pool = (self.donors.size * rng.random(self.donors.size)).astype(np.int64)
        offered = (offered + self.donors_apart).take(pool, axis=1)
        near = _nearest(offered, wanted + self.wanting_apart, DONORS, rng)
        chosen = (near.shape[1] * rng.random(len(near))).astype(np.int64)
        return self.values.take(pool[near[np.arange(len(near)), chosen]], axis=1)


def _unit_rows(x: Floats) -> Floats:
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300)


def _helpers(units: Floats, is_own: Flags, beside: Floats, share_of_gaps: float) -> Ints:
    """The columns to impute a predictor from: all, or those closest to it or to the outcome."""
    others = np.flatnonzero(~is_own)
    count = max(LEAST_HELPERS, int(np.sqrt(share_of_gaps * MOST_WORK)))
    if others.size <= count:
        return others
    related = np.abs(units @ np.vstack([units[is_own], _unit_rows(beside)]).T).max(axis=1)
    return others[np.argsort(-related[others])[:count]]


def imputations(
    x: Floats,
    predictor_of: Ints,
    beside: Callable[[Floats, int], Floats],
    groups: Ints,
    rng: np.random.Generator,
) -> Iterator[Floats]:
    """Endless completed copies of `x`, which is (columns, rows) with NaN for missing.

    `beside(table, predictor)` gives what else a predictor is imputed from, the outcome above all.
    People borrow within their `groups`, if those are large enough, since a value's spread and skew
    may differ between them.
    """
    gaps, table = np.isnan(x), np.ascontiguousarray(np.nan_to_num(x))
    incomplete = {
        predictor: _Incomplete(x, np.flatnonzero(predictor_of == predictor), groups)
        for predictor in np.unique(predictor_of[gaps.any(axis=1) & ~gaps.all(axis=1)]).tolist()
    }
    for each in incomplete.values():
        table[each.gaps] = rng.choice(each.values, each.wanting.size, axis=1)
    units, total = _unit_rows(table), sum(each.wanting.size for each in incomplete.values())
    helpers = {
        key: _helpers(units, predictor_of == key, beside(table, key), each.wanting.size / total)
        for key, each in incomplete.items()
    }
    sweeps, apart = WARM_UP, APART
    if len(incomplete) == 1:
        sweeps, apart = 1, 1
    elif gaps.mean(axis=1).max() < FEW_GAPS:
        sweeps, apart = WARM_UP // 2, APART // 2
    while True:
        for _ in range(sweeps):
            for predictor, each in incomplete.items():
                others = np.concatenate([table[helpers[predictor]], beside(table, predictor)])
                table[each.gaps] = each.borrowed(others, rng)
        yield table.copy()
        sweeps = apart


def make_compatible(
    table: Floats,
    gaps: Flags,
    predictor_of: Ints,
    log_likelihood: Callable[[Floats, Ints], Floats],
    rng: np.random.Generator,
) -> None:
    """Draw each imputed value again, weighing its likely values by the outcome's own model.

    `log_likelihood(x, people)` is of those people's outcomes, had they these values. Source:
    Bartlett et al. (2015), Statistical Methods in Medical Research 24:462.
    """
    everyone = np.arange(table.shape[1])
    for predictor in np.unique(predictor_of[gaps.any(axis=1)]):
        own = predictor_of == predictor
        people = np.flatnonzero(gaps[own.argmax()])
        values = table[own]
        offered, wanted = _regressed(table[~own], _in_sds(values), everyone, people, rng)
        near = _nearest(offered, wanted, OFFERS, rng)
        # The present value is on offer once, which keeps the draw true with so few offers.
        is_absent = (near != people[:, None]).all(axis=1)
        near[is_absent, -1] = people[is_absent]
        offers = values[:, near]
        if len(values) == 1 and np.unique(values).size > OFFERS:
            # So many neighbours are not all near, so a measure borrows only their residuals.
            apart = (wanted.T - offered[0, near]) * (near != people[:, None])
            offers = (offers + values.std() * apart).clip(values.min(), values.max())
        whose = np.repeat(people, near.shape[1])
        tried = table[:, whose]
        tried[own] = offers.reshape(len(values), -1)
        merit = log_likelihood(tried, whose).reshape(near.shape) + rng.gumbel(size=near.shape)
        table[np.ix_(own, people)] = offers[:, np.arange(people.size), merit.argmax(axis=1)]
