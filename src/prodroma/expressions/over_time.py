"""From values at each visit to one value for each person."""

from dataclasses import replace

import numpy as np

from prodroma.expressions.values import Values, Visits, lineage, pick

Window = tuple[float, float]


def at(series: Values, visits: Visits, years: float, window: Window) -> Values:
    """At the later visit nearest to `years` within the window; the earlier one wins a tie."""
    rows = visits.nearest(series.known & (visits.time > 0), years, window)
    return replace(series, data=pick(series.data, rows), censored=None, later=True)


def change(series: Values, visits: Visits, years: float, window: Window) -> Values:
    then = at(series, visits, years, window)
    # Rounded so that 4.1 - 2.1 reaches a threshold of 2.
    difference = (then.data - series.data[visits.baseline]).round(12)
    return Values(difference, worse=series.worse, **lineage(then))


def worsens(series: Values, visits: Visits, years: float, window: Window) -> Values:
    """Someone with no visit in the window is unknown, whatever was seen before it."""
    changed = change(series, visits, years, window)
    moved = changed.data * (-1 if series.worse == "lower" else 1)
    low, high = series.bounds or ((0, len(series.levels) - 1) if series.levels else (0, 1))
    worst = series.data[visits.baseline] == (low if series.worse == "lower" else high)
    ineligible = worst & bool(series.bounds or series.kind != "number")
    data = np.where(np.isnan(moved) | ineligible, np.nan, moved > 0)
    return replace(Values(data, "flag", **lineage(changed)), ineligible=ineligible)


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
    return replace(timed, later=True, ineligible=start == 1)


def survival(years: Values, happened: Values, end_sources: frozenset[str]) -> Values:
    """An event at or before baseline makes a person ineligible; no follow-up makes them unknown."""
    followed = np.where((years.data > 0) & happened.known, years.data, np.nan)
    return replace(
        Values(followed, "event", event=np.nan_to_num(happened.data), **lineage(years, happened)),
        later=True,
        future_sources=end_sources | happened.sources,
        ineligible=(years.data <= 0) & (happened.data == 1),
    )
