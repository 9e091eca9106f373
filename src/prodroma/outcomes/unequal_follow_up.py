"""An event during unequal follow-up is no yes/no outcome: early leavers would count as no."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.dictionary import facts
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.errors import ProdromaError, StudyError, concerning
from prodroma.expressions.durations import is_a_moment
from prodroma.expressions.syntax import parse
from prodroma.expressions.values import Values, fold_name, pick
from prodroma.outcomes.base import Outcome

# Someone left early if followed for under this share of the time by which most events had come.
EARLY = 0.75
MOST_EVENTS = 0.9
# The share of those without the event who may have left early.
TOLERATED = 0.1


def _is_event(values: Values) -> bool:
    is_named = any(re.search(facts("keys")["event_words"], name) for name in values.sources)
    return is_named or bool(values.future_sources)


def _stated_times(cohort: Cohort, flags: list[str], is_event: bool) -> list[str]:
    """Columns that may hold the time of the event or, for everyone else, the end of follow-up.

    Any flag is an event if a time is named after it, as `years_to_stroke` is after `stroke`.
    """
    words = [f"(time|years|months|days)(to|until){fold_name(flag)}$" for flag in flags]
    headers: list[str] = []
    if is_event:
        words += [f"^age(at)?{fold_name(flag)}$" for flag in flags]
        words += [facts("keys")["follow_up_words"], facts("keys")["end_words"]]
        headers = [h for _, each in cohort.store.supplied("age_at_dementia") for h in each.headers]
    if words:
        headers += [h for h in cohort.store.own_headers if re.search("|".join(words), fold_name(h))]
    return list(dict.fromkeys(headers))


def _spans_of_dates(cohort: Cohort) -> list[str]:
    """From the date of baseline to that of the event or the last contact, as expressions."""
    names = {
        header: re.subn("date(of)?", "", fold_name(header)) for header in cohort.store.own_headers
    }
    dates = {cohort.quoted(header): name for header, (name, is_date) in names.items() if is_date}
    starts, ends = (
        [text for text, name in dates.items() if re.search(facts("keys")[key], name)]
        for key in ("start_dates", "end_dates")
    )
    # The event's date, which fewer people have, goes before that of the last contact.
    ends.sort(key=lambda text: cohort.evaluate(text).known.sum())
    spans = [", ".join(f"{end} - {start}" for end in ends) for start in starts if ends]
    return [f"first_of({each})" for each in spans] if len(ends) > 1 else spans


def _follow_up(
    cohort: Cohort, flags: list[str], is_event: bool
) -> Iterator[tuple[str | None, Floats]]:
    """Each account of how long people were followed, with its expression if a column gives it."""
    stated = [cohort.quoted(header) for header in _stated_times(cohort, flags, is_event)]
    for text in stated + (_spans_of_dates(cohort) if is_event else []):
        # A column that cannot be read shows nothing, and the study never asked for it.
        with suppress(ProdromaError):
            values = cohort.evaluate(text)
            if "age" in fold_name(text) and is_a_moment(values):
                text = f"{text} - age"
                values = cohort.evaluate(text)
            if values.kind == "number" and not values.is_yes_no:
                yield text, values.data
    if is_event and not cohort.store.timeline.untimed:
        visits = cohort.visits
        yield None, pick(visits.time, visits.first(visits.time >= 0, -visits.time))


def _many_left_early(time: Floats, had: Flags, free: Flags) -> bool:
    known = ~np.isnan(time)
    # Where only those free of it have a time, they are compared with each other.
    reach = time[known & (had if (had & known).any() else free)]
    if not reach.size:
        return False
    early = (time[free] < EARLY * np.quantile(reach, MOST_EVENTS)).sum()
    return bool(early >= SMALL_COUNT and early > TOLERATED * free.sum())


def _choice(outcome: str, event: str, time: str | None) -> str:
    shown = f"({time})" if time else "(by their last visits)"
    timed = (
        f'outcome = "survival({time}, {event})"'
        if time
        else "the outcome as time_to(condition), or as survival(years, happened)"
    )
    return (
        f"{outcome} tells of an event during follow-up, and people were followed for different "
        f"times {shown}. As yes or no, those who left early would count as free of it. Write "
        f"{timed}; for the risk by a fixed year, add horizons = [3]. If it is known at baseline, "
        f'or you want yes or no all the same, set insist_on = ["{outcome}"].'
    )


@concerning("outcome")
def refuse_unequal_follow_up(
    cohort: Cohort, outcome: Outcome, people: Flags, insist_on: tuple[str, ...]
) -> None:
    values, text = outcome.values, outcome.text
    if values.later or cohort.label(text) in map(cohort.label, insist_on):
        return
    read = {name: cohort.evaluate(name) for name in parse(text).names}
    flags = [name for name, each in read.items() if each.is_yes_no]
    had, free, event = people & (values.data == 1), people & (values.data == 0), text
    if len(read) == len(flags) == 1 and (read[flags[0]].data[had] == 0).all():
        had, free, event = free, had, flags[0]
    for time_text, time in _follow_up(cohort, flags, _is_event(values)):
        if _many_left_early(time, had, free):
            raise StudyError(_choice(text, event, time_text))
