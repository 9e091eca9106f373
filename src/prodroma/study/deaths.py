"""Death, or any other event after which the outcome can no longer come."""

import re
from dataclasses import dataclass, replace

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.expressions.durations import in_years
from prodroma.expressions.values import Seen, Values, pick
from prodroma.stats.onsets import STAYING, Onsets
from prodroma.stats.survival import COMPETING
from prodroma.study.death_columns import flag_beside, is_of_death, since_baseline, usual_death

# A death counts only this soon after the last contact, or within the longest usual gap between
# visits. Later ones are of people who had left, and the survivors among those are not known.
DEATH_WINDOW = 2.0
# Ages at death are often whole years, so such a death may seem to precede the last visit.
AGE_ROUNDING = 1.0
# The frail die first, so even a complete register shows somewhat fewer late deaths than expected.
COMPLETE_REGISTER = 0.8
_DEATH_WORDS = re.compile("(?i)dead|death|died|deceased")


@dataclass(frozen=True)
class Deaths:
    """`years` is from baseline, and NaN for someone who is not known to have died or is `undated`.

    `watched` is how long each person was followed for it, where the data says so.
    """

    text: str
    values: Values
    years: Floats
    undated: Flags
    watched: Floats | None = None
    # Where a row records the death: the visit before it, since that row is no examination.
    last_alive: Floats | None = None

    def precedes(self, times: Floats) -> Flags:
        slack = AGE_ROUNDING if "age" in self.values.sources else 1e-6
        return self.years < times - slack

    @property
    def future_sources(self) -> frozenset[str]:
        """What it is read from, but for anything that is a baseline value in its own right."""
        if self.values.later:
            return self.values.future_sources
        columns = {s for s in self.values.sources if s.startswith("column:") and s != "column:age"}
        return self.values.future_sources | columns


def _at_visits(cohort: Cohort, text: str, values: Values, outcome: Values) -> Deaths | None:
    """A condition that comes to hold at a later row: a record of death, or another diagnosis."""
    if values.later or cohort.size(by_visit=True) == cohort.size(by_visit=False):
        return None
    visits, holds = cohort.visits, cohort.evaluate(text, by_visit=True).data
    first = pick(visits.time, visits.first((holds == 1) & (visits.time >= 0)))
    if not (first > 0).any():
        return None
    nobody = np.zeros(first.size, dtype=bool)
    before = np.fmax(
        pick(visits.time, visits.first(visits.time < first[visits.person], -visits.time)), 0
    )
    is_examined = outcome.seen is not None and (first <= outcome.seen.last_visit).any()
    is_death = bool(_DEATH_WORDS.search(text))
    if not is_examined or (is_death and values.sources & outcome.sources):
        last_alive = np.where(np.isnan(first), np.inf, before)
        return Deaths(text, replace(values, later=True), first, nobody, last_alive=last_alive)
    if is_death:
        return Deaths(text, values, np.full(first.size, np.nan), first >= 0)
    watched = pick(visits.time, visits.first(~np.isnan(holds), -visits.time))
    later = replace(values, later=True, ineligible=first == 0)
    return Deaths(text, later, (before + first) / 2, nobody, watched)


def _from_ages(cohort: Cohort, years: Floats) -> Floats:
    """Someone who died aged 80 was 80.5 on average, unless ages at baseline are whole too."""
    at_death, at_baseline = (cohort.evaluate(name).data for name in ("age_at_death", "age"))
    is_cut = not np.nansum(at_death % 1) and bool(np.nansum(at_baseline % 1))
    return np.fmax(years, np.maximum(at_death + is_cut / 2 - at_baseline, 0))


def read_deaths(cohort: Cohort, stated: str | None, outcome: Values) -> Deaths | None:
    """`stated` gives years to it, a time to an event, or a condition. "" ignores deaths."""
    # Death does not compete with an outcome that it is part of.
    if stated is None and is_of_death(outcome.sources):
        return None
    if not (text := usual_death(cohort) if stated is None else stated):
        return None
    values = cohort.evaluate(text)
    if stated is None and values.sources & outcome.future_sources:
        return None
    if values.read_dates:
        values = since_baseline(cohort, text, values)
    if values.kind == "category":
        raise StudyError(
            f"death = {text!r} must be a time, a date, or yes/no. Compare it with a value."
        )
    nobody = np.zeros(values.data.size, dtype=bool)
    if values.event is not None:
        found = values.data
        if values.seen:
            found = (values.seen.last_without + values.seen.first_with) / 2
        return Deaths(text, values, np.where(values.event == 1, found, np.nan), nobody, values.data)
    if values.is_yes_no:
        flagged = Deaths(text, values, np.full(nobody.size, np.nan), values.data == 1)
        return _at_visits(cohort, text, values, outcome) or flagged
    mend = "divide it into years in death, or name its unit in its header"
    years = in_years(values, text, mend)
    if text == "years_to_death" and cohort.store.has(text) and not cohort.store.supplied(text):
        years = _from_ages(cohort, years)
    if flag := flag_beside(cohort, text, values):
        died = cohort.evaluate(flag).data
        undated = (died == 1) & np.isnan(years)
        return Deaths(text, values, np.where(died == 0, np.nan, years), undated)
    return Deaths(text, values, years, nobody)


def with_deaths(outcome: Values, deaths: Deaths) -> Values:
    """For exact times. An undated death is what ended follow-up."""
    assert outcome.event is not None
    # Someone who died before any follow-up still counts.
    last = np.nan_to_num(outcome.data)
    years = np.where(deaths.undated & (outcome.event == 0), last, deaths.years)
    came_first = deaths.precedes(outcome.data) & (years > 0)
    competes = came_first | ((outcome.event != 1) & (years >= 0) & (years <= last + DEATH_WINDOW))
    years = np.where(came_first, years, np.maximum(years, last))
    return replace(
        outcome,
        data=np.where(competes, years, outcome.data),
        event=np.where(competes, COMPETING, outcome.event),
    )


def _share_registered(lag: Floats, before: Floats, room: Floats, window: float) -> float:
    """How many of those who left were still followed for death, to judge by the late deaths.

    `lag` is from the last visit to death, `before` the time followed until that visit, and `room`
    the time from it to the end of the data.
    """
    watched = np.fmin(lag, room)
    rate = (lag <= window).sum() / (before + np.minimum(watched, window)).sum()
    expected = rate * np.clip(watched - window, 0, window).sum()
    late = ((lag > window) & (lag <= 2 * window)).sum()
    return min(late / max(COMPLETE_REGISTER * expected, 1), 1.0)


def _watched_until(seen: Seen, years: Floats, gap: float, window: float) -> Floats:
    """Deaths are counted after the last visit, so the living must be credited with that time too.

    That is the whole window if a register reports deaths, and half a gap if only the study does.
    """
    end, found = seen.last_visit.copy(), ~np.isnan(seen.first_with)
    room = np.nanmax(np.fmax(years, seen.last_visit)) - seen.last_visit
    lag, before = years - seen.last_visit, seen.last_visit - np.nan_to_num(seen.first_with)
    for group in (found, ~found & ~np.isnan(seen.last_without)):
        if (lag[group] > 0).any():
            share = _share_registered(lag[group], before[group], room[group], window)
            credited = group & ((seen.last_visit > 0) | (share > 0.5))
            end[credited] += np.minimum(share * window + (1 - share) * gap / 2, room[credited])
    return end


def dated_by_table(seen: Seen, deaths: Deaths) -> Deaths:
    """In survival(), the time of someone who died undiagnosed is that of their death."""
    dead = deaths.undated & np.isnan(seen.first_with) & ~np.isnan(seen.last_without)
    if not dead.any():
        return deaths
    if np.mean(seen.last_visit[dead] > seen.last_without[dead]) < 0.5:
        raise StudyError(
            f"{deaths.text} says who died but not when, and with last_without the risks depend on "
            'that. Set death = "survival(years to death or last news, died)", or death = "" to '
            "ignore deaths."
        )
    years = np.where(dead, seen.last_visit, deaths.years)
    return replace(deaths, years=years, undated=np.zeros(dead.size, bool), watched=seen.last_visit)


def _with_dates(seen: Seen, deaths: Deaths, gap: float) -> Floats:
    """Where people leave at diagnosis, a later death without a date could have come at any time,
    and is left out."""
    found, undated = ~np.isnan(seen.first_with), deaths.undated
    if (seen.last_visit > seen.first_with).sum() < STAYING * found.sum():
        undated = undated & ~found
    years = np.where(undated, seen.last_visit + gap / 2, deaths.years)
    if deaths.watched is not None:
        return years
    # Only rounding puts a death at or just before a visit.
    is_rounded = (years <= seen.last_visit) & ~deaths.precedes(seen.last_visit)
    return np.where(is_rounded, seen.last_visit + min(gap, AGE_ROUNDING) / 2, years)


def onsets_of(seen: Seen, deaths: Deaths | None) -> Onsets:
    """For times that lie between visits."""
    if deaths is None:
        examined = np.fmax(seen.last_without, seen.first_with)
        return Onsets(seen.last_without, seen.first_with, examined, np.zeros(examined.size, bool))
    if deaths.last_alive is not None:
        seen = replace(
            seen,
            last_without=np.minimum(seen.last_without, deaths.last_alive),
            last_visit=np.minimum(seen.last_visit, deaths.last_alive),
        )
    gap, longest = np.quantile(seen.gaps, [0.5, 0.98]) if seen.gaps.size else (1.0, 1.0)
    window = max(DEATH_WINDOW, longest)
    years = _with_dates(seen, deaths, gap)
    if deaths.watched is None:
        end = _watched_until(seen, years, gap, window)
        died = years <= seen.last_visit + window
    else:
        end, died = np.fmax(deaths.watched, seen.last_visit), ~np.isnan(years)
    came_first = deaths.precedes(seen.last_without) & (years > 0)
    last_without = np.where(came_first, years, seen.last_without)
    first_with = np.where(came_first, np.nan, seen.first_with)
    died &= ~np.isnan(last_without)
    end = np.fmax(np.where(died, years, end), np.fmax(last_without, first_with))
    return Onsets(last_without, first_with, np.where(np.isnan(last_without), np.nan, end), died)
