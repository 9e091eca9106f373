"""Joining the rows of all tables into people and their visits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from prodroma.arrays import Floats, Ints
from prodroma.cohort.joining import (
    check_joins,
    refuse_contradictions,
    refuse_other_visits,
    untimed_after_all,
)
from prodroma.cohort.sources.enrolment import short_ids
from prodroma.cohort.sources.layouts import ClockKind
from prodroma.cohort.sources.parts import Part
from prodroma.cohort.sources.timing import SAME_VISIT
from prodroma.errors import CohortError
from prodroma.expressions.values import Visits

_KINDS: tuple[ClockKind, ...] = ("elapsed", "date", "age")
MOST_UNFOLLOWED = 0.1


@dataclass(frozen=True)
class Timeline:
    ids: pd.Index
    visits: Visits
    # For each part, the visit of each of its rows; -1 where it has none.
    placed: dict[Part, Ints]
    timed_by: str | None
    # Why outcomes over time cannot be computed, if they cannot.
    untimed: str | None


def _people(parts: list[Part]) -> tuple[pd.Index, list[Ints]]:
    """Identifiers in order of appearance, and each part's rows as positions among them."""
    if parts[0].ids is None:
        numbers = np.arange(parts[0].rows.size())
        return pd.Index(numbers + 1).astype(str), [numbers] * len(parts)
    if len(parts) == 1 and not parts[0].layout:
        cells = parts[0].ids
        person = pd.factorize(cells.tidy_codes)[0]
        is_first = np.diff(np.maximum.accumulate(person), prepend=-1) > 0
        return pd.Index(cells.labels.array.take(cells.codes[is_first])), [person]
    patterns = {part.layout.id_pattern for part in parts if part.layout and part.layout.id_pattern}
    spelled, positions = [], []
    keys: list[pd.Series] = []
    for part in parts:
        assert part.ids
        position, used = pd.factorize(part.ids.codes)
        labels = short_ids(part.ids.labels.iloc[used], patterns)
        key = labels.str.upper()
        # A spreadsheet drops the zeros of 007 in one file and not in another.
        if (
            len(parts) > 1
            and (bare := key.str.replace(r"^0+(\d+)$", r"\1", regex=True)).nunique()
            == key.nunique()
        ):
            key = bare
        positions.append(position + sum(len(earlier) for earlier in keys))
        spelled.append(labels)
        keys.append(key)
    person, _ = pd.factorize(pd.concat(keys))
    ids = pd.Index(pd.concat(spelled).iloc[np.unique(person, return_index=True)[1]])
    return ids, [person[position] for position in positions]


def _clock_kind(timed: list[Part]) -> ClockKind | None:
    """The kind that most tables have. Labels that state a time beat ages, which are coarse."""
    kind = max(_KINDS, key=lambda kind: sum(kind in part.clocks for part in timed))
    stated = all(part.visits and part.visits.are_times for part in timed)
    return None if (kind == "age" and stated) or not any(kind in p.clocks for p in timed) else kind


def _attach(
    visits: pd.DataFrame, rows: pd.DataFrame, taken: Ints, anchor: bool
) -> tuple[pd.DataFrame, Ints]:
    """Give rows that have only a clock the nearest free visit, or else a new one."""
    clock, clocks = pd.factorize(rows.clock.to_numpy())
    group = pd.factorize(rows.person.to_numpy() * clocks.size + clock)[0]
    is_first = np.diff(np.maximum.accumulate(group), prepend=-1) > 0
    distinct = rows[is_first].reset_index(drop=True)
    if visits.empty:
        return distinct.assign(key=np.nan, anchor=anchor), group
    target = np.full(len(distinct), -1)
    if len(dated := visits.dropna(subset="clock")):
        near = pd.merge_asof(
            distinct.reset_index().sort_values("clock"),
            dated.assign(visit=dated.index, at=dated.clock).sort_values("clock"),
            on="clock",
            by="person",
            direction="nearest",
            tolerance=SAME_VISIT,
        ).dropna(subset="visit")
        near = (
            near.assign(gap=(near.clock - near["at"]).abs())
            .sort_values("gap")
            .drop_duplicates("visit")
        )
        near = near[~near.visit.isin(taken)]
        target[near["index"]] = near.visit
    new = target < 0
    target[new] = len(visits) + np.arange(new.sum())
    added = distinct[new].assign(key=np.nan, anchor=anchor)
    return pd.concat([visits, added], ignore_index=True), target[group]


def _keyed_visits(records: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[Ints]]:
    """One visit for each person and label. Its clock is the first table's, screening last."""
    if all(np.isnan(record.key.to_numpy()).all() for record in records):
        none = {"person": np.int64, "key": float, "clock": float, "anchor": bool}
        visits = pd.DataFrame({name: np.empty(0, kind) for name, kind in none.items()})
        return visits, [np.full(len(record), -1) for record in records]
    joined = pd.concat(records, ignore_index=True)
    keyed = joined.dropna(subset="key").sort_values("screening", kind="stable")
    groups = keyed.groupby(["person", "key"], sort=False)
    placed = np.full(len(joined), -1)
    placed[keyed.index] = groups.ngroup()
    visits = groups.clock.first().reset_index().assign(anchor=True)
    return visits, np.split(placed, np.cumsum([len(record) for record in records])[:-1])


def _untimed(parts: list[Part], by_order: bool, visits: Visits) -> str | None:
    if (visits.time > 0).any():
        return None
    if by_order:
        return (
            "The visits have an order but no times. Under [columns], name a column of dates or "
            "times "
            "with time, or give each visit's years: visit = { codes = { W1 = 0, W2 = 2 } }."
        )
    return (
        f"{parts[0].table.name} has one visit for each person, so nothing can be followed over "
        "time. Give a table with a row for each visit, and name its columns with --id and --time."
    )


def _lost_follow_up(part: Part, visits: Visits, placed: Ints, notes: list[str]) -> str | None:
    """Without the time of a baseline, no later visit has one. Among many people, that stops."""
    count = np.bincount(visits.person)
    timed = np.bincount(visits.person, ~np.isnan(visits.time))
    is_lost = (count > 1) & (timed == 1)
    rows = np.flatnonzero(np.isin(placed, visits.baseline[is_lost]))
    if not (rows.size and part.ids):
        return None
    column = next((part.keys[kind] for kind in _KINDS if kind in part.keys), "time")
    problem = (
        f"{part.table.name}, column {column!r}: {is_lost.sum():,} of the people with several "
        "visits cannot be followed, since their baseline or all their later visits have no time"
    )
    if is_lost.sum() <= max(MOST_UNFOLLOWED * (count > 1).sum(), 2):
        notes.append(f"{problem}.")
        return None
    return (
        f"{problem}, as at row {part.ids.rows[rows[0]]}. Fill in the blanks, or name another "
        "column with --time."
    )


def build_timeline(
    parts: list[Part], notes: list[str], is_partial: bool, is_time_stated: bool
) -> Timeline:
    """The first timed part sets the visits. Baseline is the visit so named, or else the first."""
    ids, people = _people(parts)
    check_joins(parts, people, ids, is_partial, notes)
    person_of = dict(zip(parts, people, strict=True))
    for part in parts:
        refuse_contradictions(part, person_of[part], is_time_stated)
    timed = [part for part in parts if part.is_timed]
    for part in untimed_after_all(timed, _clock_kind(timed), person_of):
        timed.remove(part)
    kind = _clock_kind(timed)
    for part in [p for p in timed if not p.visits and kind not in p.clocks]:
        if np.unique(person_of[part]).size < person_of[part].size:
            raise CohortError(
                f"{part.table.name} is timed by {', '.join(part.clocks)}, but other tables are "
                "not, so its rows cannot be placed. Give all tables dates, or all the same visit "
                "codes."
            )
        notes.append(
            f"{part.table.name} shares no measure of time with the rest; it is taken as baseline."
        )
        timed.remove(part)
    if not timed:
        everyone = np.arange(len(ids))
        visits = Visits(everyone, np.zeros(len(ids)), everyone)
        doubt = next(filter(None, (part.time_doubt for part in parts)), None)
        return Timeline(ids, visits, person_of, None, doubt or _untimed(parts, False, visits))

    records, unit_unknown = [], None
    for part in timed:
        clock: Floats = np.full(person_of[part].size, np.nan)
        if kind in part.clocks:
            clock, reason = part.clocks[kind]()
            unit_unknown = unit_unknown or reason
        keys, screening = (
            (part.visits.keys, part.visits.screening) if part.visits else (np.nan, False)
        )
        records.append(
            pd.DataFrame(
                {"person": person_of[part], "key": keys, "clock": clock, "screening": screening}
            )
        )
    table, places = _keyed_visits(records)
    for number, (record, place) in enumerate(zip(records, places, strict=True)):
        if kind == "date" and number and not timed[number].is_wave and (place >= 0).any():
            dates = np.append(table.clock.to_numpy(float), np.nan)[place]
            refuse_other_visits(timed[number], record.clock.to_numpy(), dates)
        if (loose := (place < 0) & record.clock.notna().to_numpy()).any():
            before = table
            table, place[loose] = _attach(
                table, record.loc[loose, ["person", "clock"]], place, number == 0
            )
            is_apart = (place >= len(before)) & record.person.isin(before.person).to_numpy()
            if number and not timed[number].layout and is_apart.any():
                notes.append(
                    f"{timed[number].table.name}: {is_apart.sum():,} of its rows have no visit of "
                    "the other tables within 90 days, so they count as visits of their own."
                )
    unseen = np.flatnonzero(np.bincount(table.person, minlength=len(ids)) == 0)
    if unseen.size:
        alone = pd.DataFrame({"person": unseen, "anchor": True})
        table = pd.concat([table, alone], ignore_index=True)

    person, key, clock = (
        table.person.to_numpy(np.int64),
        table.key.to_numpy(float),
        table.clock.to_numpy(float),
    )
    keys_are_times = all(part.visits.are_times for part in timed if part.visits)
    named = (key == 0) & keys_are_times | (clock == 0) & np.isnan(key) & (kind == "elapsed")
    is_dated = np.bincount(person, np.isnan(clock))[person] == 0
    order = np.lexsort(
        (clock, key, np.where(is_dated, clock, 0), ~table.anchor.to_numpy(bool), ~named, person)
    )
    start = order[np.unique(person[order], return_index=True)[1]][person]
    time = np.full(person.size, np.nan) if unit_unknown else clock - clock[start]
    time = np.where(np.isnan(time) & keys_are_times, key - key[start], time)
    time[start] = 0.0

    order = np.lexsort((clock, key, time, person))
    position = np.append(np.argsort(order), -1)
    visits = Visits(
        person[order], time[order], position[start[np.unique(person, return_index=True)[1]]]
    )
    placed = {part: visits.baseline[person_of[part]] for part in parts}
    for part, place in zip(timed, places, strict=True):
        # A person's only row needs no time.
        only = (place < 0) & np.isin(person_of[part], unseen) & (part is timed[0])
        placed[part] = np.where(only, placed[part], position[place])
        if lost := int((placed[part] < 0).sum()):
            part.set_aside["rows with neither a scheduled visit nor a time"] = lost
    source = next((p for p in timed if kind in p.clocks), timed[0])
    # A header such as "DX baseline" names a visit, but alone it times nothing.
    by_headers = "the endings of column names" if person.size > len(ids) else None
    timed_by = source.keys.get(kind or "visit", by_headers)
    doubt = next(filter(None, (part.time_doubt for part in timed)), None)
    if not (doubt or unit_unknown or source.layout) and kind:
        doubt = _lost_follow_up(source, visits, placed[source], notes)
    untimed = doubt or unit_unknown or _untimed(parts, person.size > len(ids), visits)
    return Timeline(ids, visits, placed, timed_by, untimed)
