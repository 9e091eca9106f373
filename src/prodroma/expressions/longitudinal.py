"""From values at each visit to one value for each person."""

from dataclasses import replace

import numpy as np

from prodroma.arrays import Floats
from prodroma.expressions.values import Seen, Values, Visits, lineage, pick

Window = tuple[float, float]
# A number with no more values than this is a stage, as the global CDR is, and not a score.
MOST_STAGES = 5


def _seen(holds: Floats, visits: Visits, last_without: Floats) -> Seen:
    """`holds` is 0, 1 or NaN at each visit. A visit with it counts only after `last_without`."""
    counts = (holds == 1) & (visits.time > last_without[visits.person])
    examined = np.flatnonzero((visits.time >= 0) & ~np.isnan(holds))
    gaps = np.diff(visits.time[examined])
    is_gap = (np.diff(visits.person[examined]) == 0) & (gaps > 0)
    routine = gaps[is_gap & (holds[examined[1:]] == 0)]
    last_visit = pick(visits.time, visits.first(~np.isnan(holds), -visits.time))
    first_with = pick(visits.time, visits.first(counts))
    return Seen(last_without, first_with, last_visit, gaps[is_gap], routine)


def _last_without(holds: Floats, visits: Visits, until: Floats) -> Floats:
    """With no `until` for a person, at any time."""
    counts = (holds == 0) & (visits.time >= 0) & ~(visits.time > until[visits.person])
    return pick(visits.time, visits.first(counts, -visits.time))


def at(series: Values, visits: Visits, years: float, window: Window) -> Values:
    """At the later visit nearest to `years` within the window; the earlier one wins a tie."""
    rows = visits.nearest(series.known & (visits.time > 0), years, window)
    span = (window[0], years, window[1])
    then = replace(series, data=pick(series.data, rows), censored=None, later=True, window=span)
    if series.narrower:
        finer = replace(series.narrower, data=pick(series.narrower.data, rows))
        return replace(then, narrower=replace(finer, later=True, window=span))
    return then


def change(series: Values, visits: Visits, years: float, window: Window) -> Values:
    then = at(series, visits, years, window)
    # Rounded so that 4.1 - 2.1 reaches a threshold of 2.
    difference = (then.data - series.data[visits.baseline]).round(12)
    changed = Values(difference, worse=series.worse, **lineage(then))
    return replace(changed, no_start=~series.known[visits.baseline])


def worsens(series: Values, visits: Visits, years: float, window: Window) -> Values:
    """Someone with no visit in the window is unknown, whatever was seen before it."""
    changed = change(series, visits, years, window)
    sign = -1 if series.worse == "lower" else 1
    moved = changed.data * sign
    low, high = series.bounds or ((0, len(series.levels) - 1) if series.levels else (0, 1))
    worst = series.data[visits.baseline] == (low if series.worse == "lower" else high)
    ineligible = worst & bool(series.bounds or series.kind != "number")
    data = np.where(np.isnan(moved) | ineligible, np.nan, moved > 0)
    worse = replace(Values(data, "flag", **lineage(changed)), ineligible=ineligible)
    if series.kind == "number" and np.unique(series.data[series.known]).size > MOST_STAGES:
        return worse
    # A worsening dates from the last visit without it, up to the one that decides: the window's,
    # or else the first after it. One that passed off before then does not count.
    step = sign * (series.data - series.data[visits.baseline][visits.person])
    holds = np.where(np.isnan(step), np.nan, step > 0)
    inside = visits.nearest(series.known & (visits.time > 0), years, window)
    after = visits.first(series.known & (visits.time > window[1]))
    deciding = pick(visits.time, np.where(inside >= 0, inside, after))
    seen = _seen(holds, visits, _last_without(holds, visits, deciding))
    first_with = np.where(seen.first_with > deciding, np.nan, seen.first_with)
    return replace(worse, seen=replace(seen, first_with=first_with))


def time_to(condition: Values, visits: Visits) -> Values:
    """Years to the first visit at which it holds, or to the last at which it is known not to."""
    after = visits.time > 0
    reached = visits.first(after & (condition.data == 1))
    last_seen = visits.first(after & condition.known, -visits.time)
    start = condition.data[visits.baseline]
    years = np.where(
        start == 0, pick(visits.time, np.where(reached >= 0, reached, last_seen)), np.nan
    )
    timed = Values(years, "event", event=(reached >= 0).astype(float), **lineage(condition))
    before = _last_without(condition.data, visits, pick(visits.time, reached))
    seen = _seen(condition.data, visits, np.where(start == 0, before, np.nan))
    return replace(timed, later=True, ineligible=start == 1, no_start=np.isnan(start), seen=seen)


def survival(
    years: Values, happened: Values, end_sources: frozenset[str], last_without: Floats | None = None
) -> Values:
    """An event at or before baseline makes a person ineligible; no follow-up makes them unknown.

    With `last_without`, the event lies between then and `years`.
    """
    followed = np.where((years.data > 0) & happened.known, years.data, np.nan)
    seen = None
    if last_without is not None:
        found = np.where(happened.data == 1, followed, np.nan)
        end = np.where(happened.known & (years.data >= 0), years.data, np.nan)
        # With no visit stated, an event came at some time since baseline.
        unstated = np.where(happened.data == 1, 0, end)
        start = np.clip(np.where(np.isnan(last_without), unstated, last_without), 0, end)
        seen = Seen(start, found, end, (found - start)[found > start], np.empty(0))
    return replace(
        Values(followed, "event", event=happened.data, seen=seen, **lineage(years, happened)),
        later=True,
        future_sources=end_sources | happened.sources,
        ineligible=(years.data <= 0) & (happened.data == 1),
    )
