"""Checks that the rows of users' own tables are joined to the right person and the right time."""

from contextlib import suppress

import numpy as np
import pandas as pd

from prodroma.arrays import Floats, Ints
from prodroma.cohort.baselines import holds_only_markers
from prodroma.cohort.dictionary import variables
from prodroma.cohort.sources.layouts import ClockKind
from prodroma.cohort.sources.parts import Part
from prodroma.cohort.sources.structure import INBORN, SEX, trait_headers
from prodroma.errors import CohortError
from prodroma.expressions.values import fold_name

# Of the smaller table's people, on both sides.
MOST_UNJOINED = 0.1
# In years: two ages in whole years may be a year out between them.
AGE_SLACK = 2.0


def readable(part: Part, name: str) -> Floats | None:
    """A bad cell is reported when its column is used."""
    with suppress(CohortError):
        return next((source.read().data for source in part.matches.variables.get(name, [])), None)
    return None


def _first_clash(person: Ints, values: Floats, slack: float) -> tuple[int, int] | None:
    rows = np.flatnonzero(~np.isnan(values))
    _, first, own = np.unique(person[rows], return_index=True, return_inverse=True)
    differs = np.abs(values[rows] - values[rows[first[own]]]) > slack
    at = int(np.argmax(differs)) if differs.any() else None
    return None if at is None else (rows[first[own[at]]], rows[at])


def _traits(part: Part) -> dict[str, tuple[Floats, float]]:
    """What cannot change in a person, by header, each with the difference that is allowed."""
    found = {}
    for header in trait_headers(part.table, SEX + INBORN):
        cells = part.rows.raw(header) if part.table.headers.count(header) == 1 else None
        if cells and not cells.numbers.unreadable.any():
            found[header] = cells.numbers.values[cells.codes], 0.0
    for name in SEX + INBORN:
        if (values := readable(part, name)) is not None:
            found[part.matches.variables[name][0].title] = values, 0.01
    age, date = readable(part, "age"), readable(part, "date")
    if age is not None and date is not None and part.ids:
        # Many tables repeat the age at baseline on every row.
        moves = pd.Series(age).groupby(part.ids.codes).transform("nunique").to_numpy() > 1
        found[part.matches.variables["age"][0].title] = (
            np.where(moves, date - age, np.nan),
            AGE_SLACK,
        )
    return found


def refuse_contradictions(part: Part, person: Ints, is_time_stated: bool) -> None:
    """Two rows that cannot be of one person must not share an identifier."""
    counts = np.bincount(person)
    if part.layout or part.is_wave or not part.ids or counts.max() < 2:
        return
    rows, place = part.ids.rows, f"one identifier ({part.ids.header!r})"
    for header, (values, slack) in _traits(part).items():
        if clash := _first_clash(person, values, slack):
            raise CohortError(
                f"{part.table.name}, rows {rows[clash[0]]} and {rows[clash[1]]}: they have {place} "
                f"but contradict each other in column {header!r}, so they are not one person. "
                "Correct the cell, give each person their own identifier, or name the right "
                "column with --id."
            )
    by_age_alone = set(part.clocks) == {"age"} and not (part.visits or is_time_stated)
    is_rare = np.count_nonzero(counts > 1) <= MOST_UNJOINED * np.count_nonzero(counts)
    age = readable(part, "age") if by_age_alone and is_rare else None
    if age is not None and (clash := _first_clash(person, age, 0)):
        raise CohortError(
            f"{part.table.name}, rows {rows[clash[0]]} and {rows[clash[1]]}: they have {place}, "
            "though nearly everyone has one row. If they are two people, give each their own "
            f'identifier. If they are two visits, give --time "{part.keys["age"]}".'
        )


def _contents(part: Part) -> set[str]:
    """What a table holds, but for who and when."""
    fields = {name: sources[0] for name, sources in part.matches.variables.items()}
    used = {header for source in fields.values() for header in source.headers}
    others = set(filter(None, part.table.headers)) - used - set(part.keys.values())
    return (set(fields) | set(map(fold_name, others))) - {"date"}


def _holds_other_people(part: Part, other: Part) -> bool:
    """As two sites' tables of the same measures do."""
    ours, theirs = _contents(part), _contents(other)
    return len(ours & theirs) > min(len(ours), len(theirs)) / 2 and (
        len(ours & theirs) >= max(len(ours), len(theirs)) / 2
    )


def _digits(ids: pd.Index) -> pd.Index:
    return ids.str.replace(r"\D+", "", regex=True).str.lstrip("0")


def check_joins(
    parts: list[Part], people: list[Ints], ids: pd.Index, is_partial: bool, notes: list[str]
) -> None:
    """One table may hold more people than another. If both have strangers, the join has failed."""
    tables = [(part, own) for part, own in zip(parts, people, strict=True) if not part.is_wave]
    for part, own in reversed(tables):
        others = [(p, persons) for p, persons in tables if p is not part]
        if part.layout or not (part.ids and others):
            continue
        if any(_holds_other_people(part, other) for other, _ in others):
            continue
        ours = np.unique(own)
        theirs = np.unique(np.concatenate([persons for _, persons in others]))
        only_ours, only_theirs = ids[np.setdiff1d(ours, theirs)], ids[np.setdiff1d(theirs, ours)]
        if not len(only_ours):
            continue
        alike = only_ours[_digits(only_ours).isin(_digits(only_theirs).drop("", errors="ignore"))]
        strangers = min(len(only_ours), len(only_theirs))
        is_many = strangers > max(MOST_UNJOINED * min(ours.size, theirs.size), 2)
        if len(only_ours) == ours.size or ((is_many or len(alike)) and not is_partial):
            count = "none" if len(only_ours) == ours.size else f"{len(only_ours):,}"
            state = "is in" if count == "none" else "are not in"
            shown = alike.append(only_ours).unique()[:3]
            beside = only_theirs[_digits(only_theirs).isin(_digits(shown))].append(only_theirs)
            raise CohortError(
                f"{part.table.name}, column {part.ids.header!r}: {count} of these identifiers "
                f"{state} the other tables. It has {', '.join(map(repr, shown))}, where they "
                f"have {', '.join(map(repr, beside.unique()[:3]))}. Write them the same way, or "
                "set id under [columns]. If the tables are meant to share only some people, set "
                'join = "partial".'
            )
        if len(only_theirs):
            notes.append(
                f"{part.table.name}: {len(only_ours):,} of its people are in no other table."
            )


def _timekeepers(part: Part, kind: ClockKind | None) -> set[str]:
    """Visits 1 and 2 are not months 12 and 24, but all tables agree on baseline."""
    found: set[str] = {kind} if kind in part.clocks else set()
    if part.visits and not np.nansum(np.abs(part.visits.keys)) and part.visits.are_times:
        found |= {"baseline"}
    elif part.visits:
        found |= {"baseline", "times" if part.visits.are_times else "order"}
    return found


def _meet(ours: set[str], theirs: set[str]) -> bool:
    shared = ours & theirs
    return bool(shared - {"baseline"}) or (bool(shared) and not {"times", "order"} <= ours | theirs)


def _no_common_clock(part: Part, first: Part) -> CohortError:
    def timing(each: Part) -> str:
        headers = [repr(header) for role, header in each.keys.items() if role != "id"]
        return " and ".join(headers) or "the endings of its column names"

    return CohortError(
        f"{part.table.name} is timed by {timing(part)} and {first.table.name} by {timing(first)}. "
        "The tables share no clock, so it is not known which visit a value belongs to. Give "
        "both dates, or both the same visit codes. If all of it was measured at baseline, set "
        f'at_baseline = "{part.table.name}".'
    )


def untimed_after_all(
    timed: list[Part], kind: ClockKind | None, people: dict[Part, Ints]
) -> list[Part]:
    """Those of a user's tables that share no clock with the first, and need none.

    What never changes needs none, and nor does a cohort that was seen once.
    """
    if not timed:
        return []
    joined = [part for part in timed if part.layout or part.is_wave] or timed[:1]
    apart = [part for part in timed if part not in joined]
    while True:
        kept = set().union(*(_timekeepers(part, kind) for part in joined))
        if not (near := [part for part in apart if _meet(_timekeepers(part, kind), kept)]):
            break
        joined, apart = joined + near, [part for part in apart if part not in near]
    is_followed = any(p.is_wave or np.bincount(people[p]).max(initial=0) > 1 for p in timed)
    constants = {name for name, variable in variables().items() if variable.constant}
    for part in apart:
        if is_followed and _contents(part) - constants:
            raise _no_common_clock(part, joined[0])
    return apart


def _ages_at(part: Part, placed: Ints, baseline: Ints) -> pd.Series | None:
    ages = readable(part, "age")
    return None if ages is None else pd.Series(ages).groupby(placed).first().reindex(baseline)


def _seems_added(part: Part) -> tuple[bool, bool]:
    """Scans and samples are added to a cohort, and so is a table without times."""
    return holds_only_markers(part), not part.is_timed


def refuse_other_baselines(parts: list[Part], placed: dict[Part, Ints], baseline: Ints) -> None:
    """Without dates, tables are taken to share their baseline, unless their ages say otherwise."""
    constants = {name for name, variable in variables().items() if variable.constant}
    own = [p for p in parts if not (p.layout or p.is_wave) and _contents(p) - constants - {"age"}]
    for part in reversed(own) if len(parts) > 1 else ():
        ages = _ages_at(part, placed[part], baseline)
        for other in parts if ages is not None else ():
            is_dated = "date" in part.clocks and "date" in other.clocks
            if other.table is part.table or is_dated or not (other.is_timed or other in own):
                continue
            theirs = _ages_at(other, placed[other], baseline)
            if theirs is not None and ((ages - theirs).abs().dropna() > 1).mean() > MOST_UNJOINED:
                first, later = sorted((other, part), key=_seems_added)
                raise CohortError(
                    f"The ages in {later.table.name} are not those at baseline in "
                    f"{first.table.name}, so the tables share no clock: give both dates, or count "
                    "both from the same visit. If all of it was measured at baseline, set "
                    f'at_baseline = "{later.table.name}".'
                )


def refuse_other_visits(part: Part, dates: Floats, visits_dates: Floats) -> None:
    """A sub-study may have a baseline of its own, years after the cohort's."""
    gaps = np.abs(dates - visits_dates)
    is_far = gaps > 1
    if part.ids and not part.layout and is_far.sum() > MOST_UNJOINED * np.sum(~np.isnan(gaps)):
        raise CohortError(
            f"{part.table.name}, row {part.ids.rows[is_far][0]}: its date is over a year from "
            f"that of the same visit in another table, as in {is_far.sum():,} row(s) in all. To "
            f"join by dates, remove the column {part.keys.get('visit', 'visit')!r}; or correct it."
        )


def refuse_partial_reading(name: str, parts: list[Part], placed: dict[Part, Ints]) -> None:
    """A variable that one site's table or one visit's column does not bear out is not missing."""
    sound = [placed[part] for part in parts if name in part.matches.variables]
    for part in parts:
        if part.layout or not sound or name in part.matches.variables:
            continue
        doubt = next((s.doubt for s in part.matches.suspects if s.variable == name), None)
        if doubt and np.isin(placed[part], np.concatenate(sound)).mean() < 0.5:
            raise CohortError(str(doubt))
