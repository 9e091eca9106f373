"""The yearly rate of atrophy over a person's scans.

Each scan is segmented by itself, so no scan is a reference for another, and reversing their
order only changes the rate's sign.
"""

from typing import NamedTuple

import numpy as np

from prodroma.arrays import Floats
from prodroma.cohort.sources.timing import SAME_VISIT
from prodroma.mri.structures import Kind

# The SD of one scan's total volume, in percent: assumed. docs/mri.md gives the evidence.
REPEATABILITY: dict[Kind, float] = {"hippocampus": 1.0, "entorhinal": 3.5}
# Of a time that is known only to the year.
ROUNDING_VARIANCE = 1 / 12


class Rate(NamedTuple):
    """In percent of the volume lost a year."""

    estimate: float
    standard_error: float


def atrophy_rate(years: Floats, volumes: Floats, kind: Kind, is_rounded: bool) -> Rate | None:
    """The slope of the log volume. Its error is the usual one, or the person's own if greater."""
    if np.ptp(years) <= SAME_VISIT:
        return None
    times, loss = years - years.mean(), -100 * np.log(volumes)
    slope = float(times @ loss / (times @ times))
    variance = REPEATABILITY[kind] ** 2 + (slope**2 * ROUNDING_VARIANCE if is_rounded else 0)
    if years.size > 2:
        residuals = loss - loss.mean() - slope * times
        variance = max(variance, residuals @ residuals / (years.size - 2))
    return Rate(slope, float(np.sqrt(variance / (times @ times))))
