"""P-values for a difference between groups, as tables of characteristics print them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from prodroma.arrays import Floats, Ints

NumberTest = Literal["rank", "mean"]


def number_p(groups: Sequence[Floats], test: NumberTest) -> float | None:
    """Mann-Whitney or Kruskal-Wallis on ranks; on means, analysis of variance (t for two)."""
    # Imported here since it takes longer than most commands do.
    from scipy import stats

    groups = [group for group in groups if group.size > 1]
    if len(groups) < 2 or all(np.ptp(group) == 0 for group in groups):
        return None
    if test == "mean":
        return float(stats.f_oneway(*groups).pvalue)
    if len(groups) == 2:
        return float(stats.mannwhitneyu(*groups).pvalue)
    return float(stats.kruskal(*groups).pvalue)


def category_p(counts: Ints) -> float | None:
    """Pearson's chi-squared test of a (levels, groups) table, without continuity correction."""
    from scipy import stats

    counts = counts[counts.sum(axis=1) > 0][:, counts.sum(axis=0) > 0]
    if min(counts.shape) < 2:
        return None
    return float(stats.chi2_contingency(counts, correction=False).pvalue)
