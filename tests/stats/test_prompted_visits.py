"""Visits that an onset brought forward, among simulated gaps whose kind is known."""

import numpy as np
import pytest
from scipy import stats

from prodroma.stats.prompted_visits import chance_prompted

# Routine gaps are gamma, so those that hold an onset are gamma with a shape one larger.
ROUTINE = stats.gamma(12, scale=0.15)


def gaps(share, n):
    rng = np.random.default_rng(0)
    holding = rng.gamma(13, 0.15, n)
    cut_short = np.where(rng.random(n) < share, holding * rng.random(n), holding)
    return cut_short, ROUTINE.rvs(20 * n, rng)


def test_the_chance_follows_bayes_rule():
    before, routine = gaps(0.4, 3000)
    prompted, scheduled = 0.4 * ROUTINE.sf(before), 0.6 * before * ROUTINE.pdf(before)
    assert chance_prompted(before, routine) == pytest.approx(
        prompted / (prompted + scheduled), abs=0.06
    )


@pytest.mark.parametrize(("share", "n"), [(0, 3000), (0.05, 3000), (0.2, 25), (1, 19)])
def test_without_clear_evidence_no_visit_is_taken_for_prompted(share, n):
    assert not chance_prompted(*gaps(share, n)).any()
