"""The way in: from the user's files and [columns] to a cohort."""

from collections.abc import Iterable
from pathlib import Path

from prodroma.cohort.baselines import holds_only_markers, time_flat_tables
from prodroma.cohort.hidden_visits import refuse_hidden_visits
from prodroma.cohort.joining import refuse_other_baselines
from prodroma.cohort.merging import refuse_repeated_visits
from prodroma.cohort.sources import redcap
from prodroma.cohort.sources.downloads import (
    choose_layouts,
    without_codebooks,
    without_unneeded_files,
)
from prodroma.cohort.sources.fields import headers_for
from prodroma.cohort.sources.instruments import export_parts
from prodroma.cohort.sources.matching import KEYS
from prodroma.cohort.sources.parts import Part, read_parts
from prodroma.cohort.sources.people import Identified, identify_people, rows_are_people
from prodroma.cohort.sources.study_rules import apply_study_rules
from prodroma.cohort.specs import Columns
from prodroma.cohort.store import Store
from prodroma.cohort.tables.discovery import Inputs
from prodroma.cohort.tables.table import Table
from prodroma.cohort.timeline import build_timeline
from prodroma.errors import CohortError, UnknownNameError, nearest


def _refuse_absent(parts: list[Part], columns: Columns) -> None:
    for name, spec in columns.items():
        if name == "id" and rows_are_people(columns, [part.table for part in parts]):
            continue
        if (spec.column or spec.formula) and not any(
            headers_for(part.table, spec) for part in parts
        ):
            asked = spec.formula or spec.column[0]
            headers = [header for part in parts for header in part.table.headers]
            raise UnknownNameError(
                f"{parts[0].table.name} has no column {asked!r}, which was given for "
                f"{name}.{nearest(asked, headers)}"
            )


def _leads(part: Part) -> bool:
    """Tables of clinical visits set the timeline; scans and samples are fitted to it."""
    return bool(part.layout or part.is_wave or part.is_clinical or not part.is_timed)


def _at_baseline(inputs: Inputs, tables: list[Table]) -> list[Table]:
    """The tables that the user has said were measured at baseline, whatever dates they hold."""
    found = []
    for name in inputs.options.at_baseline:
        endings = (name.casefold(), f" {name!r}".casefold())
        named = [
            t
            for t in tables
            if Path(t.name).name.casefold() == endings[0]
            or t.name.casefold() == endings[0]
            or t.name.casefold().endswith(endings[1])
        ]
        if not named:
            names = "; ".join(table.name for table in tables)
            raise CohortError(f"at_baseline names {name!r}, but the tables are: {names}.")
        found += named
    return found


def _parts_of(
    found: Identified, columns: Columns, wanted: set[str], alone: bool, at_baseline: bool
) -> list[Part]:
    def read(table: Table, is_static: bool, alone: bool = False) -> list[Part]:
        static = is_static or at_baseline
        return read_parts(table, found.layout, columns, found.id_header, wanted, alone, static)

    has_repeats = redcap.header_of(found.table, redcap.EVENT + redcap.INSTANCE)
    if has_repeats and found.id_header and not found.layout:
        return export_parts(found.table, found.id_header, columns, read)
    return read(found.table, False, alone)


def _rows_set_aside(parts: list[Part]) -> list[str]:
    """A sentence for each reason, since a study's rule may touch all its tables."""
    counts: dict[str, list[tuple[str, int]]] = {}
    for part in parts:
        for reason, count in part.set_aside.items():
            counts.setdefault(reason, []).append((part.table.name, count))
    return [
        f"{each[0][0]}: set aside {each[0][1]:,} ({reason})."
        if len(each) == 1
        else f"Set aside ({reason}): {'; '.join(f'{n:,} in {name}' for name, n in each)}."
        for reason, each in counts.items()
    ]


def read_store(inputs: Inputs, columns: Columns, wanted: Iterable[str] = ()) -> Store:
    """`wanted` names further columns to take in the same pass over a large file."""
    notes = list(inputs.notes)
    names = {name.strip("`") for name in wanted}
    named = {header for name in columns.keys() - KEYS for header in columns[name].names}
    tables = without_codebooks(without_unneeded_files(inputs.tables, notes))
    chosen = identify_people(
        choose_layouts(tables, names | named, notes),
        columns,
        names,
        notes,
    )
    static = [table.name for table in _at_baseline(inputs, [each.table for each in chosen])]
    all_parts = [
        part
        for each in chosen
        for part in _parts_of(each, columns, names, len(chosen) == 1, each.table.name in static)
    ]
    _refuse_absent(all_parts, columns)
    # A study's filters may leave a table no row.
    if not (parts := [part for part in all_parts if part.rows.size()]):
        raise CohortError(f"No row is left to read. {' '.join(_rows_set_aside(all_parts))}")
    if len(parts) == 1 and not (chosen[0].is_stated or "id" in columns):
        refuse_hidden_visits(parts[0])
    apply_study_rules(parts, notes)
    parts.sort(key=lambda part: not _leads(part))
    placeable = [part for part in parts if part.table.name not in static]
    time_flat_tables(placeable)
    timeline = build_timeline(parts, notes, inputs.options.join == "partial", "time" in columns)
    # That a cohort's own table is at baseline says nothing of its scans and samples.
    if all(map(holds_only_markers, placeable)):
        placeable += [p for p in parts if placeable and not holds_only_markers(p)]
    refuse_other_baselines(placeable, timeline.placed, timeline.visits.baseline)
    for part in parts:
        refuse_repeated_visits(part, timeline.placed[part])
    notes += [note for part in all_parts for note in part.table.notes] + _rows_set_aside(all_parts)
    return Store(parts, timeline, notes)


def applicable(columns: Columns, inputs: Inputs) -> Columns:
    """The entries of another cohort's [columns] that name something in these tables."""
    return {
        name: spec
        for name, spec in columns.items()
        if not (spec.column or spec.formula)
        or any(headers_for(table, spec) for table in without_unneeded_files(inputs.tables, []))
    }
