"""The outcome: its kind, and how follow-up and death bear on it."""

from dataclasses import replace

import numpy as np

from prodroma.arrays import Flags
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.grouping import SMALL_COUNT, levels_of
from prodroma.errors import StudyError, concerning
from prodroma.expressions.values import Values, pick
from prodroma.outcomes.attendance import leaving_note, with_prompted_visits
from prodroma.outcomes.base import Outcome
from prodroma.outcomes.catalogue import KINDS
from prodroma.study.deaths import (
    DEATH_WINDOW,
    Deaths,
    dated_by_table,
    onsets_of,
    read_deaths,
    with_deaths,
)

UNKNOWN_CODES = (7, 8, 9, 66, 77, 88, 97, 98, 99, 777, 888, 998, 999, 8888, 9999)
HIGHEST_CLASS = 4
MOST_OFFERED = 8


def _refuse_unknown_codes(cohort: Cohort, text: str, values: Values) -> None:
    """A few classes and one far-off code are no scale."""
    if values.kind != "number" or values.bounds or cohort.meaning(text) is None:
        return
    present = np.unique(values.data[values.known])
    is_code = np.isin(present, UNKNOWN_CODES) | ((present < 0) & (present % 1 == 0))
    classes, codes = present[~is_code], present[is_code]
    are_classes = classes.size > 0 and np.isin(classes, np.arange(HIGHEST_CLASS + 1)).all()
    if are_classes and 0 < codes.size <= 2 and classes.size <= (2 if -1 in codes else 4):
        name, listed = text.strip("`"), ", ".join(f"{code:g}" for code in codes)
        raise StudyError(
            f"The outcome {text} holds {', '.join(f'{value:g}' for value in present)}. Does "
            f"{listed} mean unknown? If so, under [columns] set "
            f'"{name}" = {{ column = "{name}", missing = [{listed}] }}. If it is a real value, '
            f"write a condition such as {text} == {classes[-1]:g}, or {text} * 1 to predict the "
            "number."
        )


def _classified(cohort: Cohort, text: str, values: Values) -> Outcome:
    _refuse_unknown_codes(cohort, text, values)
    for kind in KINDS.values():
        if kind.claims(values):
            return Outcome(text, values, kind, kind.positive_class(cohort, text, values))
    levels = levels_of(values, values.known) or ()
    options = [repr(name) if values.levels else name for name in levels]
    choices = " or ".join(f"{text} == {option}" for option in options)
    choices = choices if len(options) <= MOST_OFFERED else f"{text} == '...'"
    several = f" To predict each, write classes({text})." if len(options) > 2 else ""
    raise StudyError(
        f"The outcome {text} does not say which value is the positive class. Write {choices}."
        f"{several}"
    )


def _exact_times(outcome: Outcome, deaths: Deaths) -> Outcome:
    values = with_deaths(outcome.values, deaths)
    uncounted = ((values.event == 0) & (deaths.years > 0)).sum()
    note = (
        f"{uncounted:,} deaths came over {DEATH_WINDOW:g} years after the last contact. "
        "Nobody knows whether the event came first, so those people count only until that "
        "contact. To use these deaths too, give survival() its last_without."
    )
    return replace(outcome, values=values, notes=(note,) if uncounted >= SMALL_COUNT else ())


def _time_to_event(outcome: Outcome, deaths: Deaths | None) -> Outcome:
    values = outcome.values
    if values.seen is None:
        return _exact_times(outcome, deaths) if deaths else outcome
    onsets = onsets_of(values.seen, deaths)
    middle = np.where(onsets.end > 0, onsets.midpoints, np.nan)
    return replace(outcome, values=replace(values, data=middle, event=onsets.event), onsets=onsets)


def _worse_by(outcome: Outcome, deaths: Deaths | None) -> Outcome:
    """With no visit in the window: yes if last seen worse, and no if dead before being seen so."""
    values = outcome.values
    assert values.seen and values.window and values.ineligible is not None
    _, years, latest = values.window
    onsets = onsets_of(values.seen, deaths)
    until = np.fmax(latest, onsets.last_examined)
    onsets = replace(
        onsets, end=np.minimum(onsets.end, until), died=onsets.died & (onsets.end <= until)
    )
    died = onsets.died & ~onsets.found & (onsets.end <= years)
    # A competing event can come before a visit in the window.
    cases = [died, values.known, onsets.first_with <= latest, onsets.last_without > latest]
    data = np.select(cases, [0, values.data, 1, 0], np.nan)
    data[values.ineligible] = np.nan
    return replace(outcome, values=replace(values, data=data), onsets=onsets, died=died)


def _died_before(cohort: Cohort, values: Values, deaths: Deaths) -> Flags:
    """An undated death counts if it followed a visit after which the window's was the next."""
    assert values.window
    visits = cohort.visits
    earliest, years, _ = values.window
    last = pick(visits.time, visits.first(visits.time >= 0, -visits.time))
    return ~values.known & ((deaths.years <= years) | (deaths.undated & (last < earliest)))


def _why_unknown(cohort: Cohort, outcome: Outcome) -> tuple[tuple[str, Flags], ...]:
    values, everyone = outcome.values, np.ones(len(cohort.ids), dtype=bool)
    reasons = []
    if values.no_start is not None:
        reasons.append(("no value at baseline for the outcome to start from", values.no_start))
    if not values.window:
        return (*reasons, ("no follow-up of the outcome", everyone))
    visits = cohort.visits
    earliest, years, latest = values.window
    window = f"the window of {earliest:g} to {latest:g} years"
    if outcome.died is not None:
        reasons.append((f"died before year {years:g}", outcome.died))
    attended = visits.nearest(visits.time > 0, years, (earliest, latest)) >= 0
    return (
        *reasons,
        (f"seen in {window}, but not measured", attended),
        (f"no visit in {window}, though seen after it", visits.first(visits.time > latest) >= 0),
        (f"last seen before {window}", everyone),
    )


def _death_notes(outcome: Outcome, deaths: Deaths) -> tuple[str, ...]:
    if not (deaths.undated.any() or (~np.isnan(deaths.years)).any()):
        return (f"Nobody has the competing event ({deaths.text}), so it changes nothing.",)
    if deaths.undated.any() and outcome.onsets is not None:
        return (
            "Deaths without a date are placed half a usual gap after the last visit. If you have "
            "their times, give those as death.",
        )
    return outcome.notes


def _over_time(cohort: Cohort, text: str, values: Values, death: str | None) -> Outcome:
    deaths = read_deaths(cohort, death, values)
    if deaths:
        barred = [each.ineligible for each in (values, deaths.values)]
        present = [each for each in barred if each is not None]
        values = replace(
            values,
            future_sources=values.future_sources | deaths.future_sources,
            ineligible=np.logical_or.reduce(present) if present else None,
        )
    if deaths and values.seen and values.no_start is None:
        deaths = dated_by_table(values.seen, deaths)
    values, prompted = with_prompted_visits(values)
    outcome = _classified(cohort, text, values)
    if values.kind == "event":
        outcome = _time_to_event(outcome, deaths)
    elif values.seen and values.known.any():
        outcome = _worse_by(outcome, deaths)
    elif deaths:
        outcome = replace(outcome, died=_died_before(cohort, values, deaths))
    if deaths:
        outcome = replace(outcome, death=deaths.text, notes=_death_notes(outcome, deaths))
    notes = (*outcome.notes, *prompted, *filter(None, [leaving_note(cohort, outcome)]))
    return replace(outcome, unknown=_why_unknown(cohort, outcome), notes=notes)


@concerning("outcome")
def outcome_of(cohort: Cohort, text: str, death: str | None = None) -> Outcome:
    """The outcome's type picks its kind. Which of two labels is positive is never guessed."""
    text, values = cohort.quoted(text), cohort.evaluate(text)
    if values.kind == "event" or values.window:
        return _over_time(cohort, text, values, death)
    outcome = _classified(cohort, text, values)
    return replace(outcome, notes=outcome.kind.cautions(text, values))
