"""A cohort: its Table 1, what `inspect` found in it, and what `simulate` drew."""

from collections.abc import Iterator
from textwrap import shorten
from typing import TYPE_CHECKING

from prodroma.cohort.describe import Description, Summary
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.notices import SIMULATED
from prodroma.phrases import counted, some_of
from prodroma.report.blocks import Block, Bullets, Table
from prodroma.report.numbers import number

if TYPE_CHECKING:
    from prodroma.cohort.inspection import Inspection
    from prodroma.cohort.simulator.draw import Simulation

MOST_OTHER_COLUMNS = 30
FIRST_ROWS = 5
FIRST_COLUMNS = 8


def _summary_text(cell: Summary, is_skewed: bool) -> str:
    if is_skewed and cell.quartiles:
        low, median, high = (number(value, "g") for value in cell.quartiles)
        return f"{median} [{low}, {high}]"
    if cell.mean is not None:
        return f"{number(cell.mean, 'g')} ({number(cell.sd, 'g')})"
    return "masked" if cell.count is None else f"{cell.count:,} ({number(cell.share, '.0%')})"


def description_table(description: Description, name: str) -> Table:
    headings = [
        f"{g} (n {'masked' if n is None else f'= {n:,}'})"
        for g, n in zip(description.groups, description.sizes, strict=True)
    ]
    rows = []
    for each in description.characteristics:
        tests = [each.missing_share or None, each.test, each.p, each.p_bonferroni]
        if len(each.cells) > 1:
            rows.append([each.label, *[""] * len(headings), *tests])
        for level, cells in zip(each.levels or [""], each.cells, strict=True):
            label = (
                f"\u2003{level}"
                if len(each.cells) > 1
                else each.label + (f": {level}" if level not in ("", "yes") else "")
            )
            texts = [_summary_text(cell, each.is_skewed) for cell in cells]
            rows.append([label, *texts, *([""] * 4 if len(each.cells) > 1 else tests)])
    columns = {
        "Characteristic": "",
        **dict.fromkeys(headings, ""),
        "Missing": ".0%",
        "Test": "",
        "p": "p",
        "p, Bonferroni": "p",
    }
    caption = (
        "Mean (SD), median [interquartile range] of a skewed measure, or count (share). Counts "
        f"under {SMALL_COUNT} are masked, with any that would give them away."
    )
    return Table(name, description.title, dict(columns), rows, caption).without_empty_columns()


def _variables(found: "Inspection") -> Table:
    headings = ["Variable", "From", "Unit or assay", "Missing at baseline", "Censored"]
    rows = [
        [
            v.name,
            shorten(", ".join(v.columns), 56, placeholder=" ..."),
            ", ".join(filter(None, [v.unit, v.assay])),
            f"{v.missing_at_baseline:.0%}",
            f"{v.censored or ''}",
        ]
        for v in found.variables
    ]
    return Table("variables", "What was recognised", dict.fromkeys(headings, ""), rows)


def inspection_blocks(found: "Inspection") -> Iterator[Block]:
    timing = f"{found.visits:,} visits timed by {found.timed_by}"
    yield f"{counted(found.people, 'person')}, {timing if found.timed_by else 'one visit each'}."
    yield Bullets(
        [
            f"{table.name}: {table.layout or 'a table'} of {counted(table.rows, 'row')} and "
            f"{table.columns:,} columns"
            + "".join(f"; {role}: {header}" for role, header in table.keys.items())
            for table in found.tables
        ]
    )
    yield _variables(found)
    if others := list(dict.fromkeys(h for table in found.tables for h in table.other_columns)):
        yield f"Other columns, usable by name: {some_of(others, most=MOST_OTHER_COLUMNS)}."
    if found.suggestions:
        yield Table(
            "suggestions",
            "Doubtful matches",
            dict.fromkeys(["Column not used", "May be", "Doubtful because"], ""),
            [[s.column, s.variable, s.reason] for s in found.suggestions],
            'If one is right, say so under [columns] in the study file: variable = "its column". '
            "Coded values need codes too.",
        )
    if found.schedule:
        seen = ", ".join(f"{v.people:,} at {v.years:g}" for v in found.schedule)
        yield f"People seen, by years from baseline: {seen}."
    for source in found.amyloid:
        rule = (
            "" if source.cutoff is None else f": positive if {source.positive} {source.cutoff:.4g}"
        )
        yield (
            f"Amyloid status of {counted(source.people, 'person')} is from {source.label}{rule} "
            f"({source.basis})."
        )
    yield description_table(found.table_one, "")
    yield Bullets(found.notes)


def inspection_with_problems(found: "Inspection") -> list[Block]:
    return [*inspection_blocks(found), *found.problems]


def simulation_blocks(drawn: "Simulation") -> Iterator[Block]:
    yield f"{SIMULATED} There are {len(drawn.truth):,} people; see .tables and .truth."
    shapes = [[name, *table.shape] for name, table in drawn.tables.items()]
    yield Table("", "Tables", {"Name": "", "Rows": ",d", "Columns": ",d"}, shapes)
    name, first = next(iter(drawn.tables.items()))
    corner = first.iloc[:FIRST_ROWS, :FIRST_COLUMNS].astype("str").fillna("")
    yield Table("", f"The start of {name}", dict.fromkeys(corner, ""), corner.to_numpy().tolist())
