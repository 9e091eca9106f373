"""A linear mixed model with a random intercept and slope for each person."""

from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Floats, Ints, StoredFloats


def _by_person(person: Ints, time: Floats, columns: Floats, n_people: int) -> Floats:
    """Z'A for each person, where Z is (1, time): (people, 2, columns)."""
    sums = [[np.bincount(person, z * column, n_people) for column in columns] for z in (1, time)]
    return np.moveaxis(np.array(sums), 2, 0)


def _with_time(time: Floats) -> Floats:
    return np.stack([np.ones(time.size), time])


@dataclass(frozen=True, slots=True)
class MixedModel:
    """`between` is the covariance of people's intercepts and slopes; `within` the residual
    variance."""

    coefficients: StoredFloats
    covariance: StoredFloats
    between: StoredFloats
    within: float
    log_likelihood: float

    def fits(self, n_terms: int) -> bool:
        shapes = (self.coefficients.shape, self.covariance.shape, self.between.shape)
        return shapes == ((n_terms,), (n_terms, n_terms), (2, 2)) and self.within > 0

    def _posterior(
        self, person: Ints, time: Floats, x: Floats, y: Floats, n_people: int
    ) -> tuple[Floats, Floats]:
        """Each person's covariance of random effects, and that times Z'(residual, x) / within."""
        sums = _by_person(
            person, time, np.vstack([_with_time(time), y - self.coefficients @ x, x]), n_people
        )
        shrunk = np.eye(2) + self.between @ sums[..., :2] / self.within
        spread = np.linalg.solve(shrunk, np.broadcast_to(self.between, shrunk.shape))
        return spread, spread @ sums[..., 2:] / self.within

    def effects(self, person: Ints, time: Floats, x: Floats, y: Floats, n_people: int) -> Floats:
        """The best linear unbiased predictions of intercept and slope, as (people, 2)."""
        return self._posterior(person, time, x, y, n_people)[1][..., 0]

    def forecast(
        self, seen: tuple[Ints, Floats, Floats, Floats], person: Ints, time: Floats, x: Floats
    ) -> tuple[Floats, Floats]:
        """The mean and variance of new scores, given past (person, time, x, y), of which there may
        be none."""
        n_people = max(person.max(initial=0), seen[0].max(initial=0)) + 1
        spread, pulled = self._posterior(*seen, n_people)
        z = _with_time(time).T
        own = np.einsum("ij,ijk->ik", z, pulled[person])
        unexplained = x.T - own[:, 1:]
        variance = np.einsum("ij,ijk,ik->i", z, spread[person], z) + self.within
        return self.coefficients @ x + own[:, 0], variance + (
            (unexplained @ self.covariance) * unexplained
        ).sum(axis=1)


def fit_mixed(
    person: Ints, time: Floats, x: Floats, y: Floats, reml: bool = True
) -> MixedModel | None:
    """`x` is (terms, visits) and holds the intercept. `None` where the data cannot identify it.

    The likelihood is profiled down to the three entries of the Cholesky factor of between / within,
    as in Bates et al. (2015), Journal of Statistical Software 67:1.
    """
    from scipy.optimize import minimize

    people, person = np.unique(person, return_inverse=True)
    n_terms, unit = len(x), time.std()
    if y.size <= people.size + n_terms or not unit or np.linalg.matrix_rank(x) < n_terms:
        return None
    both = np.vstack([x, y])
    sums = _by_person(person, time / unit, np.vstack([_with_time(time / unit), both]), people.size)
    crossed, freedom = both @ both.T, y.size - n_terms * reml

    def profile(entries: Floats) -> tuple[float, Floats, Floats]:
        factor = np.array([[entries[0], 0], [entries[1], entries[2]]])
        m = factor.T @ sums[..., :2] @ factor + np.eye(2)
        first, second = np.moveaxis(factor.T @ sums[..., 2:], 1, 0)
        ratio = m[:, 1, 0] / m[:, 0, 0]
        rest, second = m[:, 1, 1] - ratio * m[:, 1, 0], second - ratio[:, None] * first
        root = np.linalg.cholesky(crossed - first.T / m[:, 0, 0] @ first - second.T / rest @ second)
        deviance = np.log(m[:, 0, 0] * rest).sum() + freedom * (
            1 + np.log(2 * np.pi * root[-1, -1] ** 2 / freedom)
        )
        return deviance + 2 * reml * np.log(np.diag(root)[:-1]).sum(), root, factor

    try:
        best = minimize(
            lambda entries: profile(entries)[0] / y.size,
            [1.0, 0.0, 0.5],
            jac="3-point",
            options={"gtol": 1e-8},
        )
        deviance, root, factor = profile(best.x)
    except np.linalg.LinAlgError:
        return None
    inverse, within = np.linalg.inv(root[:-1, :-1]), float(root[-1, -1] ** 2 / freedom)
    factor[1] /= unit
    return MixedModel(
        inverse.T @ root[-1, :-1],
        within * inverse.T @ inverse,
        within * factor @ factor.T,
        within,
        -deviance / 2,
    )
