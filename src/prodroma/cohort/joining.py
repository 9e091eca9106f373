"""Checks that the rows of users' own tables are joined to the right person and the right time."""

from contextlib import suppress

import numpy as np
import pandas as pd

from prodroma.arrays import Floats, Ints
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


def refuse_late_ages(parts: list[Part], placed: dict[Part, Ints]) -> None:
    """A table with no times is taken as baseline, unless its own ages say otherwise."""
    for part in parts:
        if part.layout or part.is_timed or (age := readable(part, "age")) is None:
            continue
        constants = {name for name, variable in variables().items() if variable.constant}
        for other in parts if _contents(part) - constants - {"age"} else ():
            if not other.is_timed or (ages := readable(other, "age")) is None:
                continue
            then = pd.Series(ages).groupby(placed[other]).first().reindex(placed[part]).to_numpy()
            gaps = np.abs(age - then)[~np.isnan(age - then)]
            if gaps.size and np.mean(gaps > 1) > MOST_UNJOINED:
                raise CohortError(
                    f"{part.table.name} has no dates or visits, and its ages are not those at "
                    f"baseline in {other.table.name}. The tables share no clock: give both dates, "
                    "or both the same visit codes. If all of it was measured at baseline, set "
                    f'at_baseline = "{part.table.name}".'
                )


def refuse_other_starts(parts: list[Part], placed: dict[Part, Ints], baseline: Ints) -> None:
    """Two tables may each count time from their own first visit, as their ages then show."""
    own = [p for p in parts if not p.layout and "elapsed" in p.clocks and "date" not in p.clocks]
    starts = [
        (part, pd.Series(ages).groupby(placed[part]).first().reindex(baseline))
        for part in (own if len(own) > 1 else ())
        if (ages := readable(part, "age")) is not None
    ]
    for part, ages in starts[1:]:
        gaps = (ages - starts[0][1]).abs().dropna()
        if (gaps > 1).mean() > MOST_UNJOINED:
            raise CohortError(
                f"{part.table.name}, column {part.keys['elapsed']!r}: its ages at baseline are not "
                f"those in {starts[0][0].table.name}, so the tables count time from different "
                "visits. Give both dates, or count both from the same baseline."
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
