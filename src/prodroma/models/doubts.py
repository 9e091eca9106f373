"""Whether a measure's values can be in the unit and coding that a model was fitted on.

Populations differ, so the limits are wide: a marker may run three or four times higher in a
memory clinic than in volunteers. What lies beyond them is far more often a slip.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.dictionary import Variable
from prodroma.models.profile import Profile

# The ratio of medians that is taken for another unit: in a cohort, in a few people, and for a
# measure that varies as little as height does.
RATIO, RATIO_OF_FEW, RATIO_IF_TIGHT = 5.0, 4.0, 1.8
TIGHT_SDS = 4.3
FEW, SEVERAL, MANY = 5, 3, 10
# One cell is wrong if it lies so many widths beyond the range, and so many SDs from the mean.
CELL_WIDTHS, CELL_SDS = 3, 5
MOST_CODES = 7
# So many values place a quantile well enough.
MOST_SORTED = 20_000
# The log likelihood ratio at which two codes are taken to have changed places.
SWAPPED = 10
_SCORES = ("cognitive", "clinical", "item", "genetic")


@dataclass(frozen=True)
class Doubt:
    """`wrong` marks the values at fault, unless it is the column as a whole."""

    about: Literal["unit", "coding", "direction", "cell"]
    wrong: Flags | None = None


def _is_whole(values: Floats) -> bool:
    return bool((values == np.round(values)).all())


def _outside(profile: Profile, seen: Floats) -> Flags:
    return (seen < profile.low) | (seen > profile.high)


def _two_codes(profile: Profile, seen: Floats, in_words: bool) -> Doubt | None:
    if in_words:
        return Doubt("coding", np.ones(seen.size, dtype=bool)) if profile.low else None
    if (wrong := (seen != profile.low) & (seen != profile.high)).any():
        return Doubt("coding", wrong)
    then = np.clip(profile.mean - profile.low, 0.01, 0.99)
    now = seen.mean() - profile.low
    evidence = seen.size * (2 * now - 1) * np.log((1 - then) / then)
    is_mirrored = abs(now - (1 - then)) < 0.05 + 2 * np.sqrt(then * (1 - then) / seen.size)
    is_telling = abs(then - 0.5) >= 0.2 and 0 < now < 1
    return Doubt("direction") if is_telling and is_mirrored and evidence > SWAPPED else None


def _shifted_codes(profile: Profile, seen: Floats) -> Doubt | None:
    """Such as 1 to 3 for 0 to 2."""
    has_codes = profile.whole is not False and profile.low in (0, 1)
    if not (has_codes and profile.high - profile.low < MOST_CODES and _is_whole(seen)):
        return None
    wrong = _outside(profile, seen)
    fits_shifted = any(not _outside(profile, seen + step).any() for step in (-1, 1))
    return Doubt("coding", wrong) if fits_shifted and wrong.mean() >= 0.05 else None


def _score(profile: Profile, seen: Floats, ends: list[float]) -> Doubt | None:
    """Any value of a known scale can be true, but not for everyone at once."""
    if seen.size < SEVERAL or _outside(profile, seen).mean() <= 0.5:
        return None
    median = np.median(seen)
    if 0 < median * RATIO < profile.mean and not _is_whole(2 * seen):
        return Doubt("unit")
    is_mirrored = abs(sum(ends) - median - profile.mean) < profile.sd
    is_far = abs(median - profile.mean) > (ends[1] - ends[0]) / 2
    return Doubt("direction") if is_mirrored and is_far else None


def _amounts(profile: Profile, seen: Floats) -> Doubt | None:
    """Concentrations, volumes and times: another unit multiplies them."""
    if (seen < 0).mean() > 0.5:
        return Doubt("unit")
    centre, spread = profile.log_moments
    positive = seen > 0
    gaps = np.log(np.where(positive, seen, np.nan)) - centre
    if n := int(positive.sum()):
        gap, outside = abs(np.nanmedian(gaps)), _outside(profile, seen[positive])
        ratio = RATIO if n >= FEW else RATIO_OF_FEW
        is_far = gap > max(np.log(ratio), spread * (1 + 2.3 / np.sqrt(n)))
        is_far_for_it = gap > max(np.log(RATIO_IF_TIGHT), spread * TIGHT_SDS)
        if outside.mean() > 0.5 and (is_far or is_far_for_it):
            return Doubt("unit")
        # A range that was rounded down to zero holds any fraction of the true values.
        is_known_well = n >= SEVERAL or (profile.logs is not None and spread < 0.7)
        if is_far and is_known_well and (outside.any() or not _is_whole(seen)):
            return Doubt("unit")
    beyond = seen > profile.high + CELL_WIDTHS * (profile.high - profile.low)
    wrong = (beyond & (gaps > CELL_SDS * spread)) | ((seen < 0) & (seen == np.round(seen)))
    if profile.logs and profile.low > 0:
        wrong |= positive & (seen < profile.low / 50)
    return Doubt("cell", wrong) if wrong.any() else None


def _signed(profile: Profile, seen: Floats) -> Doubt | None:
    low, median, high = np.quantile(seen[:: 1 + seen.size // MOST_SORTED], [0.1, 0.5, 0.9])
    gap = abs(median - profile.mean) / profile.sd
    if gap > 3.5 + 2 / np.sqrt(seen.size) and _outside(profile, seen).mean() > 0.5:
        return Doubt("unit")
    spread = (high - low) / 2.56 / profile.sd
    if seen.size >= MANY and spread and not 1 / 7 < spread < RATIO:
        return Doubt("unit")
    beyond = np.maximum(profile.low - seen, seen - profile.high)
    wrong = beyond > CELL_WIDTHS * (profile.high - profile.low)
    return Doubt("cell", wrong) if wrong.any() else None


def doubt_about(
    profile: Profile, seen: Floats, in_words: bool, variable: Variable | None
) -> Doubt | None:
    """`seen` are the known values; `in_words`, that they were read as yes and no."""
    if not seen.size or not profile.sd or profile.high <= profile.low:
        return None
    if variable and variable.range and variable.kind == "number":
        if variable.group == "demographic" or (variable.group in _SCORES and not variable.unit):
            return _score(profile, seen, variable.range)
    elif profile.has_two_values:
        return _two_codes(profile, seen, in_words)
    elif in_words:
        return Doubt("coding", np.ones(seen.size, dtype=bool))
    elif doubt := _shifted_codes(profile, seen):
        return doubt
    is_amount = profile.low >= 0 and profile.mean > 0
    return _amounts(profile, seen) if is_amount else _signed(profile, seen)


def reversed_column(standard: Floats, covariance: Floats, n_fitted: int) -> list[int]:
    """Columns that go against the others here as firmly as they went with them, worst first.

    `standard` is (columns, people) with NaN for missing, and `covariance` is the training one.
    """
    precision, zeroed = np.linalg.inv(covariance), np.nan_to_num(standard)
    expected = zeroed - precision @ zeroed / np.diag(precision)[:, None]
    explained = 1 - 1 / (np.diag(precision) * np.diag(covariance))
    found = {}
    for column in np.flatnonzero(n_fitted * explained > len(covariance) + 10):
        known = ~np.isnan(standard[column])
        own, others = standard[column, known], expected[column, known]
        if own.size >= 2 * MANY and own.std() > 1e-9 and others.std() > 1e-9:
            correlation = np.corrcoef(own, others)[0, 1]
            if correlation < -max(3.5 / np.sqrt(own.size), np.sqrt(explained[column]) / 2):
                found[int(column)] = correlation
    return sorted(found, key=found.__getitem__)
