"""The likelihood of a mixed model with random intercept and slope, from sums, and its maximum.

People who share their visit times share one set of sums, so a planned trial of any size costs
only as much as its patterns of visits. The likelihood is profiled down to the three entries of
the Cholesky factor of between / within, as in Bates et al. (2015), J Stat Softw 67:1.
"""

from typing import NamedTuple

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.compiled import kernel
from prodroma.stats.linear_algebra import dot, factorise, solve

MOST_STEPS = 1000
MOST_DOUBLINGS = 20
SETTLED_IF_DAMPED = 1e-5
NUDGE = 1e-4


class Sums(NamedTuple):
    """For each unit of people, with Z = (1, time) and A = (x, y), as A's lower triangle."""

    people: Floats
    # (3, units): the sums of 1, time and time² of one of its people.
    times: Floats
    # (entries, units): A'A.
    crossed: Floats
    # (entries, 3, units): the products of the rows of Z'A: first, mixed and second.
    blocks: Floats


@kernel
def accumulate(person: Ints, time: Floats, columns: Floats, unit_of: Ints, n_units: int) -> Sums:
    """`columns` is (terms + 1, visits); `unit_of` gives each person's unit."""
    size = len(columns)
    n_entries = size * (size + 1) // 2
    people, times = np.zeros(n_units), np.zeros((3, n_units))
    crossed, blocks = np.zeros((n_entries, n_units)), np.zeros((n_entries, 3, n_units))
    own, own_times = np.zeros((unit_of.size, 2, size)), np.zeros((unit_of.size, 3))
    for visit in range(person.size):
        who, t, entry = person[visit], time[visit], 0
        own_times[who, 0] += 1.0
        own_times[who, 1] += t
        own_times[who, 2] += t * t
        for j in range(size):
            own[who, 0, j] += columns[j, visit]
            own[who, 1, j] += t * columns[j, visit]
            for k in range(j + 1):
                crossed[entry, unit_of[who]] += columns[j, visit] * columns[k, visit]
                entry += 1
    for who in range(unit_of.size):
        unit, entry = unit_of[who], 0
        people[unit] += own_times[who, 0] > 0
        for power in range(3):
            times[power, unit] = own_times[who, power]
        for j in range(size):
            for k in range(j + 1):
                blocks[entry, 0, unit] += own[who, 0, j] * own[who, 0, k]
                blocks[entry, 1, unit] += (
                    own[who, 0, j] * own[who, 1, k] + own[who, 1, j] * own[who, 0, k]
                )
                blocks[entry, 2, unit] += own[who, 1, j] * own[who, 1, k]
                entry += 1
    return Sums(people, times, crossed, blocks)


@kernel
def _deviance(
    theta: Floats,
    people: Floats,
    times: Floats,
    crossed: Floats,
    blocks: Floats,
    within: float,
    reml: bool,
    pull: Floats,
    root: Floats,
) -> float:
    """Leaves the Cholesky factor of A'V⁻¹A in `root`. `within` is profiled out if it is 0."""
    a, b, c = theta[0], theta[1], theta[2]
    n_units, size, total = people.size, len(root), 0.0
    for u in range(n_units):
        first = 1 + a * a * times[0, u] + 2 * a * b * times[1, u] + b * b * times[2, u]
        mixed, second = c * (a * times[1, u] + b * times[2, u]), 1 + c * c * times[2, u]
        determinant = first * second - mixed * mixed
        total += people[u] * np.log(determinant)
        pull[u] = a * a * second / determinant
        pull[n_units + u] = a * (b * second - c * mixed) / determinant
        pull[2 * n_units + u] = (b * b * second - 2 * b * c * mixed + c * c * first) / determinant
    entry = 0
    for j in range(size):
        for k in range(j + 1):
            root[j, k] = crossed[entry] - dot(blocks[entry], pull)
            entry += 1
    if factorise(root) < size:
        return np.inf
    for j in range(size - 1 if reml else 0):
        total += 2 * np.log(root[j, j])
    freedom, squares = dot(people, times[0]) - (size - 1) * reml, root[size - 1, size - 1] ** 2
    variance = within if within else squares / freedom
    return total + freedom * np.log(2 * np.pi * variance) + squares / variance


@kernel
def maximise(
    sums: Sums, weight: Floats, theta: Floats, within: float, reml: bool, settled: float
) -> tuple[float, Floats]:
    """Damped Newton steps on `theta`, in place, with each unit counted `weight` times.

    Returns the deviance, infinite if the fit failed or did not converge, and the factor of A'V⁻¹A.
    """
    used, n_entries = np.flatnonzero(weight * sums.people), len(sums.crossed)
    people, times = np.empty(used.size), np.empty((3, used.size))
    crossed, blocks = np.empty(n_entries), np.empty((n_entries, 3 * used.size))
    for entry in range(n_entries):
        crossed[entry] = dot(sums.crossed[entry], weight)
    for at in range(used.size):
        people[at] = weight[used[at]] * sums.people[used[at]]
        for part in range(3):
            times[part, at] = sums.times[part, used[at]]
            for entry in range(n_entries):
                blocks[entry, part * used.size + at] = (
                    weight[used[at]] * sums.blocks[entry, part, used[at]]
                )
    size = int(np.sqrt(2 * n_entries))
    pull, root, tried = np.empty(3 * used.size), np.zeros((size, size)), np.empty(3)
    ahead, gradient = np.empty(3), np.empty(3)
    step, scale = np.empty(3), np.ones(3)
    curvature, damped = np.empty((3, 3)), np.empty((3, 3))

    def near(i: int, by: float, j: int, other_by: float) -> float:
        for k in range(3):
            tried[k] = theta[k] + scale[k] * (by * (k == i) + other_by * (k == j))
        return _deviance(tried, people, times, crossed, blocks, within, reml, pull, root)

    def along(length: float) -> float:
        for k in range(3):
            tried[k] = theta[k] - length * scale[k] * step[k]
        return _deviance(tried, people, times, crossed, blocks, within, reml, pull, root)

    here = near(0, 0.0, 0, 0.0)
    for _ in range(MOST_STEPS):
        if not np.isfinite(here):
            break
        # Steps are relative: for a precise measure, such as a volume, theta runs into hundreds.
        scale[0], scale[2] = max(abs(theta[0]), 1.0), max(abs(theta[2]), 1.0)
        scale[1] = max(abs(theta[1]), scale[2])
        for i in range(3):
            ahead[i], behind = near(i, NUDGE, 0, 0.0), near(i, -NUDGE, 0, 0.0)
            gradient[i], curvature[i, i] = (
                (ahead[i] - behind) / (2 * NUDGE),
                (ahead[i] + behind - 2 * here) / NUDGE**2,
            )
            for j in range(i):
                curvature[i, j] = (near(i, NUDGE, j, NUDGE) - ahead[i] - ahead[j] + here) / NUDGE**2
        damping, there, tries = 1e-6, np.inf, 0
        while damping < 1e9 and not there <= here:
            for i in range(3):
                step[i] = gradient[i]
                for j in range(i + 1):
                    damped[i, j] = curvature[i, j] + damping * (i == j)
            damping, tries = max(4 * damping, 0.001 * people.sum()), tries + 1
            if factorise(damped) == 3:
                solve(damped, step)
                there = along(1.0)
        if not there <= here:
            # Not even a short step down the gradient gains anything.
            return near(0, 0.0, 0, 0.0), root
        length = 1.0
        if tries > 1:
            # A damped step gains little beside a saddle too, so go on while the deviance falls.
            for _ in range(MOST_DOUBLINGS):
                further = along(2 * length)
                if not further < there:
                    break
                length, there = 2 * length, further
            along(length)
        for i in range(3):
            theta[i] = tried[i]
        gain, here = here - there, there
        if gain < (settled if tries == 1 else min(settled, SETTLED_IF_DAMPED)):
            return here, root
    return np.inf, root
