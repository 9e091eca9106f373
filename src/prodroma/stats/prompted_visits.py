"""Visits that an onset itself brought forward, among those at which a condition was first found.

On any schedule, onsets fall into gaps in proportion to their length, so the gap g before a
diagnosis has a density in proportion to g f(g), where f is that of routine gaps. An onset that
prompts a visit cuts its gap short, which gives a density in proportion to 1 - F(g).
"""

import numpy as np

from prodroma.arrays import Floats

# Routine gaps this near to a gap, as a share of the usual one, count towards its density.
NEAR = 0.05
SHARES = np.linspace(0, 0.999, 101)
LEAST_SHARE = 0.1
# The gain in log-likelihood over none being prompted; about p = 0.001.
LEAST_GAIN = 5.0
LEAST_GAPS = 20


def chance_prompted(before_diagnosis: Floats, routine: Floats) -> Floats:
    """For each gap before a diagnosis. All are 0 unless the gaps clearly show such visits."""
    none = np.zeros(before_diagnosis.size)
    if min(before_diagnosis.size, routine.size) < LEAST_GAPS:
        return none
    routine, near = np.sort(routine), NEAR * np.median(routine)
    from_lower = routine.size - np.searchsorted(routine, before_diagnosis - near)
    from_upper = routine.size - np.searchsorted(routine, before_diagnosis + near, "right")
    # The gap counts itself, so that no schedule is impossible for want of another like it.
    scheduled = before_diagnosis * (from_lower - from_upper + 1) / (2 * near)
    prompted = (from_lower + from_upper) / 2
    likelihood = np.array([np.log1p(share * (prompted / scheduled - 1)).sum() for share in SHARES])
    share = SHARES[likelihood.argmax()]
    if share < LEAST_SHARE or likelihood.max() < LEAST_GAIN:
        return none
    return share * prompted / (share * prompted + (1 - share) * scheduled)
