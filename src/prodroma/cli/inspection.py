"""What `inspect` prints."""

import json
from dataclasses import asdict
from textwrap import shorten

from prodroma.cli.terminal import print_table, say
from prodroma.cohort.inspection import Inspection
from prodroma.report.characteristics import description_table
from prodroma.report.numbers import SIMULATED

MOST_OTHER_COLUMNS = 30


def print_inspection(found: Inspection, as_json: bool) -> None:
    if as_json:
        print(json.dumps(asdict(found), indent=1))
        return
    if found.simulated:
        say(SIMULATED)
    timing = (
        f", {found.visits:,} visits timed by {found.timed_by}"
        if found.timed_by
        else ", one visit each"
    )
    say(f"{found.people:,} people{timing}.")
    for table in found.tables:
        keys = "".join(f"; {role}: {header}" for role, header in table.keys.items())
        say(
            f"- {table.name}: {table.layout or 'a table'} of {table.rows:,} rows and "
            f"{table.columns:,} columns{keys}"
        )
    print_table(
        ["Variable", "From", "Unit or assay", "Missing at baseline", "Censored"],
        [
            [
                v.name,
                shorten(", ".join(v.columns), 56, placeholder=" ..."),
                ", ".join(filter(None, [v.unit, v.assay])),
                f"{v.missing_at_baseline:.0%}",
                f"{v.censored or ''}",
            ]
            for v in found.variables
        ],
    )
    if others := list(
        dict.fromkeys(header for table in found.tables for header in table.other_columns)
    ):
        more = f" and {len(others) - MOST_OTHER_COLUMNS:,} more" * (
            len(others) > MOST_OTHER_COLUMNS
        )
        print()
        say(f"Other columns, usable by name: {', '.join(others[:MOST_OTHER_COLUMNS])}{more}.")
    if found.suggestions:
        print_table(
            ["Column not used", "May be", "Doubtful because"],
            [[s.column, s.variable, s.reason] for s in found.suggestions],
        )
        example = found.suggestions[0]
        say(
            f"To use one, name it under [columns] in the study file: {example.variable} = "
            f'"{example.column}". Coded values need codes too.'
        )
    if found.schedule:
        print()
        say(
            "People seen, by years from baseline: "
            + ", ".join(f"{v.years:g}: {v.people:,}" for v in found.schedule)
            + "."
        )
    if found.amyloid:
        print()
    for source in found.amyloid:
        rule = f" {source.positive} {source.cutoff:.4g}" if source.cutoff is not None else ""
        say(
            f"Amyloid-positive: {source.label}{rule} ({source.basis}), for {source.people:,} "
            "people."
        )
    table_one = description_table(found.table_one, "")
    if table_one.rows:
        print_table(table_one.columns, table_one.printed)
        say(table_one.caption)
    if found.notes:
        print()
    for note in found.notes:
        say(f"- {note}")
