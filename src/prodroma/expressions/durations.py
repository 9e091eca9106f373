"""The unit of a time: from the name of its column, and checked against its values."""

import re
from functools import lru_cache

import numpy as np

from prodroma.arrays import Floats
from prodroma.errors import ExpressionError
from prodroma.expressions.values import Values, lineage, pick

PER_YEAR = {"years": 1.0, "months": 12.0, "weeks": 365.25 / 7, "days": 365.25}
_SPELLINGS = {
    "years": r"\w*years\w*|\w*yrs|year|yr|age\w*|ans|années|jahren?|años",
    "months": r"\w*months\w*|\w*month|mos?|mths?|mois|monaten?|meses",
    "weeks": r"\w*weeks\w*|week|wks?|semaines|wochen|semanas",
    "days": r"\w*days\w*|day|jours|tagen?|d[ií]as",
}
# Few cohorts follow a quarter of their people for longer, and none one in twenty for the second.
USUAL_YEARS, MOST_YEARS = 15, 60
YOUNGEST, OLDEST = 16, 125
_CALENDAR = (1850, 2200)


@lru_cache(maxsize=4096)
def named_per_year(name: str) -> float | None:
    """How many of a column's units make a year, if its name says so."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    units = {
        unit
        for word in words
        for unit, spelling in _SPELLINGS.items()
        if re.fullmatch(spelling, word)
    }
    # In age_days or days_to_year_5, the years are not the unit.
    units = units - {"years"} or units
    return PER_YEAR[units.pop()] if len(units) == 1 else None


def is_a_moment(values: Values) -> bool:
    """Whether they look like ages or calendar years, of which a difference is in years."""
    seen = values.data[values.known]
    if not seen.size:
        return False
    is_age = seen.min() >= YOUNGEST and seen.max() <= OLDEST and np.median(seen) > 2 * USUAL_YEARS
    return bool(is_age or (seen.min() >= _CALENDAR[0] and seen.max() <= _CALENDAR[1]))


def dated(dates: Values) -> Floats:
    assert dates.read_dates
    years = dates.read_dates()
    if not years.keys() >= set(dates.levels):
        raise ExpressionError("To subtract dates, keep each column of them in one table.")
    level = np.nan_to_num(dates.data, nan=-1).astype(int)
    return pick(np.array([years[label] for label in dates.levels]), level)


def between_dates(start: Values, end: Values) -> Values:
    return Values(dated(end) - dated(start), per_year=1.0, **lineage(start, end))


def in_years(time: Values, text: str, mend: str, unit: str | None = None) -> Floats:
    """Years from baseline. `mend` says how to state the unit, where it is in doubt."""
    per_year = PER_YEAR[unit] if unit else time.per_year
    if unit and time.per_year and not np.isclose(per_year or 0, time.per_year, rtol=0.05):
        raise ExpressionError(
            f"By its name, {text} is not in {unit}. Leave out unit, or rename the column."
        )
    # Whoever divided by 365 or by 360 meant years.
    years = time.data if not per_year or abs(per_year - 1) < 0.05 else time.data / per_year
    seen = years[years > 0]
    if not seen.size:
        return years
    if is_a_moment(Values(seen)):
        raise ExpressionError(
            f"{text} looks like ages or dates, not years from baseline. Subtract the baseline's, "
            f"as in {text} - age. If it is in months, {mend}."
        )
    usual, long = np.quantile(seen, [0.75, 0.95])
    is_whole = not (seen % 1).any()
    if per_year is None and (usual > USUAL_YEARS or long > (23 if is_whole else MOST_YEARS)):
        raise ExpressionError(
            f"The unit of {text} is not known: its name gives none, and its values are large for "
            f"years. To state it, {mend}."
        )
    if long > MOST_YEARS or seen.max() < 0.1:
        raise ExpressionError(
            f"Read as its name or unit says, {text} is a follow-up of "
            f"{'over 60 years' if long > MOST_YEARS else 'a few weeks at most'}. Check its unit, "
            "and that no code for a missing value is among the times."
        )
    return years
