"""The column that tells of deaths, where a study names none."""

import re
from dataclasses import replace

from prodroma.cohort.baselines import start_date_header
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.dictionary import facts
from prodroma.errors import StudyError
from prodroma.expressions.durations import between_dates, dated
from prodroma.expressions.values import Values, fold_name, fold_text, lineage

_ALIVE = {"alive", "living", "a"}
_DEAD = {"dead", "died", "deceased", "d"}
NEARLY_EVERYONE = 0.9


def _is_for_the_living_too(times: Values) -> bool:
    return bool(times.known.mean() > NEARLY_EVERYONE)


def _named(cohort: Cohort, key: str) -> str | None:
    headers = (h for h in cohort.store.own_headers if re.search(facts("keys")[key], fold_name(h)))
    texts = map(cohort.quoted, headers)
    return next((text for text in texts if cohort.evaluate(text).known.any()), None)


def _dead_by_status(cohort: Cohort, text: str) -> str:
    values = cohort.evaluate(text)
    levels = {fold_text(level) for level in values.levels}
    if values.kind != "category" or not levels <= _ALIVE | _DEAD:
        raise StudyError(
            f"{cohort.name}: it is not clear which values of {text} mean that a person died, and "
            "the risks depend on that. Write alive or dead in each cell."
        )
    dead = [level for level in values.levels if fold_text(level) in _DEAD]
    return " or ".join(f"{text} == {level!r}" for level in dead)


def _who_died(cohort: Cohort) -> str | None:
    if cohort.store.has("died"):
        return "died"
    status = _named(cohort, "vital_status")
    return status and _dead_by_status(cohort, status)


def flag_beside(cohort: Cohort, text: str, times: Values) -> str | None:
    """What says who died, if a column of times of death may serve the living too."""
    is_usable = cohort.store.has("died") or _is_for_the_living_too(times)
    return _who_died(cohort) if _is_time_of_death(text) and is_usable else None


def _is_time_of_death(text: str) -> bool:
    return text == "years_to_death" or bool(
        re.search(facts("keys")["death_times"], fold_name(text))
    )


def _refuse_unclear_times(cohort: Cohort, text: str) -> None:
    values = cohort.evaluate(text)
    if values.read_dates:
        return
    if not re.search("to|until", fold_name(text)):
        raise StudyError(
            f"{cohort.name}: {text} does not hold dates, and the risks depend on when people "
            "died. Write them as 2020-01-31, and leave the cell blank for the living."
        )
    if _is_for_the_living_too(values) and not _who_died(cohort):
        raise StudyError(
            f"{cohort.name}: nearly everyone has a {text}, which for the living may be the end of "
            "follow-up. Add a column died, with yes or no."
        )


def usual_death(cohort: Cohort) -> str | None:
    """One that says when comes before one that says only who."""
    if cohort.store.has("years_to_death"):
        return "years_to_death"
    if text := _named(cohort, "death_times"):
        _refuse_unclear_times(cohort, text)
    return text or _who_died(cohort)


def is_of_death(sources: frozenset[str]) -> bool:
    patterns = "|".join(facts("keys")[key] for key in ("death_times", "vital_status"))
    is_named = any(re.search(patterns, each.removeprefix("column:")) for each in sources)
    return is_named or bool(sources & {"died", "years_to_death", "age_at_death"})


def since_baseline(cohort: Cohort, text: str, dates: Values) -> Values:
    """Dates of death as years."""
    if cohort.store.has("date"):
        years = dated(dates) - cohort.evaluate("date").data
        return Values(years, per_year=1.0, **lineage(dates))
    starts = (start_date_header(part.table) for part in cohort.store.parts if not part.layout)
    if start := next(filter(None, starts), None):
        return replace(
            between_dates(cohort.evaluate(cohort.quoted(start)), dates), **lineage(dates)
        )
    raise StudyError(
        f"{cohort.name}: {text} dates deaths, but no column dates the baseline, and the risks "
        "depend on the time between. Add a column baseline_date, or one years_to_death."
    )
