"""Boundaries and power with interim looks, against the joint normal distribution of their z."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from prodroma.stats.group_sequential import boundaries, root

SPENT = {
    "obrien_fleming": lambda error, t: 2 * norm.sf(norm.isf(error / 2) / t**0.5),
    "pocock": lambda error, t: error * np.log(1 - t + np.e * t),
}
# Without the cache, so that each test computes its own.
afresh = boundaries.__wrapped__


def stopping(fractions, lower, upper, drift):
    """The chances of ending above and below at each of three looks, on a grid of the first two."""
    nodes, weights = np.polynomial.legendre.leggauss(50)
    ends = np.array([np.maximum(lower, -8), upper]) * np.sqrt(fractions)
    half = (ends[1] - ends[0]) / 2
    first, second = (ends[0, k] + half[k] * (nodes + 1) for k in (0, 1))
    gaps = np.diff(fractions, prepend=0)
    steps = [
        (start + drift * gap, gap**0.5) for start, gap in zip((0, first, second), gaps, strict=True)
    ]
    masses = [1, half[0] * weights * norm.pdf(first, *steps[0])]
    masses.append(half[1] * weights * (norm.pdf(second[:, None], *steps[1]) @ masses[1]))
    return np.array(
        [
            [np.sum(masses[k] * tail(ends[side, k], *steps[k])) for k in range(3)]
            for side, tail in ((1, norm.sf), (0, norm.cdf))
        ]
    )


@pytest.mark.parametrize(
    ("spending", "futility"), [("obrien_fleming", None), ("pocock", "obrien_fleming")]
)
def test_boundaries_spend_their_errors_and_give_their_power(spending, futility):
    found, drift = afresh((0.35, 0.7), 0.025, 0.85, spending, futility)
    t = np.array([0.35, 0.7, 1])
    by_chance = stopping(t, np.full(3, -np.inf), found.efficacy, 0)[0]
    assert_allclose(by_chance.cumsum(), SPENT[spending](0.025, t), rtol=1e-6)
    expected = stopping(t, found.futility, found.efficacy, drift)
    assert_allclose(found.stopping(drift), expected, atol=1e-8)
    missed = SPENT[futility](0.15, t) if futility else [0, 0, 0.15]
    assert_allclose(expected[1].cumsum(), missed, atol=1e-8)


def test_power_at_many_drifts_is_that_at_each():
    found, _ = afresh((0.4,), 0.025, 0.8, "pocock", None)
    drifts = np.array([-0.9, 0.3, 2.2, 4.4, 6.8])
    each = [found.power(drift) for drift in drifts]
    assert_allclose(norm.ppf(found.power(drifts)), norm.ppf(each), atol=3e-3)


def test_without_a_look_it_is_the_z_test():
    found, drift = afresh((), 0.025, 0.85, "pocock", None)
    assert_allclose([*found.efficacy, *found.futility], norm.isf(0.025))
    assert_allclose([norm.sf(norm.isf(0.025), drift), found.power(drift)], 0.85)
    assert_allclose(found.power(np.array([0.3, 9])), norm.sf(norm.isf(0.025), [0.3, 9]))


@pytest.mark.parametrize(("zero", "expected"), [(0.9, 1), (1.3, 1.3), (1.9, 1.9), (2.1, 2)])
def test_a_root_beyond_its_bracket_is_the_nearer_end(zero, expected):
    assert_allclose(root(lambda at: np.log(at / zero), 1, 2), expected, rtol=1e-9)


@pytest.mark.parametrize("futility", [None, "pocock"])
def test_lenient_error_rates_give_boundaries_and_a_drift_below_one(futility):
    found, drift = afresh((0.35, 0.7), 0.4, 0.6, "pocock", futility)
    t = np.array([0.35, 0.7, 1])
    assert_allclose(stopping(t, np.full(3, -np.inf), found.efficacy, 0)[0].sum(), 0.4)
    assert_allclose(stopping(t, found.futility, found.efficacy, drift)[0].sum(), 0.6)
