"""One person's scans, with what each of them tells of the others."""

from collections.abc import Sequence

from pydantic import BaseModel

from prodroma.cohort.joining import AGE_SLACK
from prodroma.cohort.sources.timing import LONGEST_FOLLOW_UP
from prodroma.cohort.tables.scan_sessions import session_date, session_years
from prodroma.errors import ScanError
from prodroma.mri.step1_read.names import Words, same_id
from prodroma.mri.step1_read.sessions import dated


class Person(BaseModel):
    id: str
    age: float | None = None
    sex: str | None = None
    # A level of the diagnosis, such as cn or dementia.
    group: str | None = None
    visit: str | None = None
    # When the scan was made: in years from baseline or, if it was given as a date, from 1970.
    years: float | None = None
    date: str | None = None


def scans_by_person(people: Sequence[Person]) -> list[list[int]]:
    found: dict[Words, list[int]] = {}
    for i, person in enumerate(people):
        found.setdefault(same_id(person.id), []).append(i)
    return list(found.values())


def times_of(series: Sequence[Person]) -> dict[int, float]:
    """In years, by place in the series. Ages stand in where fewer than two scans have a time."""
    times = {i: each.years for i, each in enumerate(series) if each.years is not None}
    ages = {i: each.age for i, each in enumerate(series) if each.age is not None}
    return times if len(times) > 1 else ages


def since_baseline(series: Sequence[Person]) -> list[float | None]:
    """In years. The first date, or year 0, is baseline unless its visit says otherwise."""
    starts = [(s.years or 0, s.visit or "") for s in series if s.date or s.years == 0]
    first, visit = min(starts, default=(0, ""))
    origin = first - (session_years(visit) or 0)
    return [None if each.years is None else each.years - origin for each in series]


def _time_by_visits(series: Sequence[Person]) -> None:
    is_timed = any(each.years is not None for each in series)
    for each in series:
        is_open = not is_timed or any(other.date for other in series)
        if is_open and not each.date and (day := session_date(each.visit)):
            each.years, each.date = dated(day).values()
    # Dates and years from baseline are not on one scale.
    is_dated = any(each.date for each in series)
    for each in series:
        if is_dated and not each.date:
            each.years = None
        elif not (is_dated or is_timed):
            each.years = session_years(each.visit)


def _refuse_contradictions(series: dict[str, Person], is_one_age: bool) -> None:
    def differing(values: dict[str, float], slack: float) -> str | None:
        ends = sorted(values, key=values.__getitem__)
        is_far = ends and values[ends[-1]] - values[ends[0]] > slack
        return f"{ends[0]} and {ends[-1]} are one person's scans, but" if is_far else None

    sexes = {name: float(each.sex == "male") for name, each in series.items() if each.sex}
    times = {name: each.years for name, each in series.items() if each.years is not None}
    births = {name: time - age for name, time in times.items() if (age := series[name].age)}
    mend = "Correct the table of people."
    if scans := differing(sexes, 0):
        raise ScanError(f"{scans} their sexes differ. {mend}")
    if scans := differing(times, LONGEST_FOLLOW_UP):
        raise ScanError(f"{scans} their times are over {LONGEST_FOLLOW_UP} years apart. {mend}")
    if not is_one_age and (scans := differing(births, AGE_SLACK)):
        raise ScanError(f"{scans} their ages do not fit their times. {mend}")


def ages_stand_still(people: Sequence[Person]) -> bool:
    """Whether all who were followed for a year have one age, which is then that at baseline."""
    still = []
    for own in scans_by_person(people):
        series = [people[i].model_copy() for i in own]
        _time_by_visits(series)
        times = [each.years for each in series if each.years is not None]
        if times and max(times) - min(times) >= 1:
            still.append(len({each.age for each in series}) == 1)
    return bool(still) and all(still)


def complete(series: dict[str, Person], has_own_ages: bool) -> None:
    """By the scans' names. `has_own_ages` if the ages are from rows that each stand for a scan."""
    scans = list(series.values())
    _time_by_visits(scans)
    stated = [each.age for each in scans if each.age]
    _refuse_contradictions(series, is_one_age=len(set(stated)) == 1)
    for each in scans:
        each.sex = next((other.sex for other in scans if other.sex), None)
    timed = [(s, t) for s, t in zip(scans, since_baseline(scans), strict=True) if t is not None]
    if not (aged := sorted((time, each.age) for each, time in timed if each.age)):
        return
    (first, age), is_one_age = aged[0], len(set(stated)) == 1
    # An age that stands still for a year, or is the person's and not a scan's, is that at baseline.
    if is_one_age and (aged[-1][0] - first >= 1 or not has_own_ages):
        first = 0
    for each, time in timed:
        if is_one_age or not each.age:
            each.age = round(age + time - first, 2)
