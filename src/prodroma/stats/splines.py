"""Restricted cubic splines: cubic between the knots, and straight beyond the outer ones.

The basis and the knots' places are those of Harrell (2015), Regression Modeling Strategies,
section 2.4, and so of R's rms::rcs.
"""

import math

import numpy as np

from prodroma.arrays import Floats

USUAL_KNOTS = 4
# By the number of knots: the quantile of the first. The others are evenly spaced.
FIRST_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}


def _distinct(ordered: Floats) -> Floats:
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def _quantiles(ordered: Floats, shares: Floats) -> Floats:
    """As `np.quantile`, whose overhead would be a tenth of a default fit's time."""
    return np.interp(shares * (ordered.size - 1), np.arange(ordered.size), ordered)


def choose_knots(values: Floats, count: int = USUAL_KNOTS) -> Floats:
    """At quantiles of the known values, rounded so that none is a person's own.

    Ties may leave fewer than `count`. With fewer than three distinct values there are none.
    """
    seen = np.sort(values[~np.isnan(values)])
    if (distinct := _distinct(seen)).size < 3:
        return np.empty(0)
    shares = np.linspace(FIRST_QUANTILE[count], 1 - FIRST_QUANTILE[count], count)
    knots = _distinct(_quantiles(seen, shares))
    if knots.size < 3:
        knots = _quantiles(distinct, shares)
    return knots.round(1 - math.floor(math.log10(np.diff(knots).min())))


def bends(x: Floats, knots: Floats) -> Floats:
    """The columns that a spline adds to `x` itself, as (knots - 2, rows), in the unit of `x`."""
    beyond = np.maximum(x - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    share = ((knots[-1] - knots[:-2]) / (knots[-1] - knots[-2]))[:, None]
    return (cubes[:-2] - share * cubes[-2] + (share - 1) * cubes[-1]) / (knots[-1] - knots[0]) ** 2
