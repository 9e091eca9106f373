"""The table of characteristics ("Table 1"). With its masks it is safe to share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.grouping import SMALL_COUNT, pooled_levels
from prodroma.expressions.values import Values
from prodroma.stats.group_tests import NumberTest, category_p, number_p

MOST_LEVELS = 30
# Beyond this skewness, a mean and SD misdescribe a measure.
MOST_SKEWNESS = 1.0
# With fewer, the quartiles are most of the people's own values.
LEAST_FOR_QUARTILES = 2 * SMALL_COUNT


@dataclass(frozen=True, slots=True)
class Summary:
    """A mean, SD and quartiles, or a count with its share. All are `None` where masked."""

    mean: float | None = None
    sd: float | None = None
    count: int | None = None
    share: float | None = None
    quartiles: tuple[float, ...] | None = None


@dataclass(frozen=True, slots=True)
class Characteristic:
    """`cells` has a row for each level (one for a number); everyone, then each group, across."""

    label: str
    levels: list[str]
    cells: list[list[Summary]]
    missing_share: float
    test: str | None
    p: float | None
    p_bonferroni: float | None
    is_skewed: bool = False


@dataclass(frozen=True, slots=True)
class Description:
    title: str
    groups: list[str]
    sizes: list[int | None]
    characteristics: list[Characteristic]


def hidden_cells(counts: Ints | Floats) -> Flags:
    """Small counts, and enough others that none can be had by subtraction."""
    hidden = counts < SMALL_COUNT
    while True:
        before = hidden.sum()
        for lines, marks in ((counts, hidden), (counts.T, hidden.T)):
            for line, mark in zip(lines, marks, strict=True):
                if mark.sum() == 1 and line.size > 1:
                    mark[np.argmin(np.where(mark, np.inf, line))] = True
        if hidden.sum() == before:
            return hidden


def masked_row(counts: Floats) -> list[float | None]:
    """A row of a confusion matrix, whose total is known. To work out a 0 tells of nobody."""
    is_small = counts < SMALL_COUNT
    hidden = hidden_cells(counts[None])[0] if counts[is_small].any() else is_small
    return [None if hide else n for n, hide in zip(counts.round(1).tolist(), hidden, strict=True)]


def _category(
    values: Values, columns: list[Flags], masks: bool
) -> tuple[list[str], list[list[Summary]], float | None]:
    levels = pooled_levels(values, columns[0]) or {}
    if values.kind == "flag":
        levels = {"no": values.data == 0, "yes": values.data == 1}
    counts = np.array(
        [[(members & column).sum() for column in columns] for members in levels.values()]
    )
    cells = [
        [
            Summary()
            if (masks and is_hidden) or not total
            else Summary(count=int(count), share=float(count / total))
            for count, total, is_hidden in zip(row, counts.sum(axis=0), marks, strict=True)
        ]
        for row, marks in zip(counts, hidden_cells(counts), strict=True)
    ]
    p = category_p(counts[:, 1:]) if len(columns) > 2 else None
    return (["yes"], cells[1:], p) if values.kind == "flag" else (list(levels), cells, p)


def _summary(sample: Floats, masks: bool) -> Summary:
    if sample.size < (SMALL_COUNT if masks else 1):
        return Summary()
    quartiles: tuple[float, ...] | None = None
    if sample.size >= LEAST_FOR_QUARTILES or not masks:
        # As `np.quantile`, which takes five times as long.
        places = np.arange(1, 4) * (sample.size - 1) / 4
        exact = np.interp(places, np.arange(sample.size), np.sort(sample)).tolist()
        quartiles = tuple(float(f"{value:.3g}") if masks else value for value in exact)
    sd = float(sample.std(ddof=1)) if sample.size > 1 else None
    return Summary(float(sample.mean()), sd, quartiles=quartiles)


def _is_skewed(sample: Floats) -> bool:
    centred = sample - sample.mean()
    squares = centred**2
    return bool(abs(squares @ centred) / sample.size > MOST_SKEWNESS * squares.mean() ** 1.5 > 0)


def describe(
    title: str,
    variables: Mapping[str, Values],
    everyone: Flags,
    groups: Mapping[str, Flags],
    test: NumberTest = "rank",
    comparisons: int | None = None,
    masks: bool = True,
) -> Description:
    """Bonferroni's factor is `comparisons`, or else the number of tests in the table."""
    columns = [everyone, *groups.values()]
    names = {"rank": ("Mann-Whitney", "Kruskal-Wallis"), "mean": ("t test", "ANOVA")}[test]
    rows = []
    for label, values in variables.items():
        seen = values.data[everyone & values.known]
        if not seen.size or (values.kind == "category" and np.unique(seen).size > MOST_LEVELS):
            continue
        # A score is no yes/no answer, though nobody here has more than 1.
        is_score = values.bounds is not None and values.bounds[1] > 1
        if values.kind == "category" or (values.is_yes_no and not is_score):
            flagged = values if values.kind == "category" else Values(values.data, "flag")
            levels, cells, p = _category(flagged, columns, masks)
            name = "chi-squared"
        else:
            samples = [values.data[column & values.known] for column in columns]
            levels, cells = [], [[_summary(sample, masks) for sample in samples]]
            name = names[len(groups) > 2]
            p = number_p(samples[1:], test) if len(groups) > 1 else None
        row = Characteristic(
            label=label,
            levels=levels,
            cells=cells,
            missing_share=float(1 - seen.size / everyone.sum()),
            test=None if p is None else name,
            p=p,
            p_bonferroni=None,
            # A paper that compares means prints means.
            is_skewed=not levels and test == "rank" and _is_skewed(seen),
        )
        rows.append(row)
    factor = comparisons or sum(row.p is not None for row in rows)
    sizes = np.array([column.sum() for column in columns])
    hidden = hidden_cells(sizes[None])[0] & masks
    return Description(
        title,
        ["All", *groups],
        [None if hide else int(size) for size, hide in zip(sizes, hidden, strict=True)],
        [r if r.p is None else replace(r, p_bonferroni=min(1.0, r.p * factor)) for r in rows],
    )


def side_by_side(title: str, cohorts: Mapping[str, Description]) -> Description:
    """Everyone of each cohort, in what all of them describe alike."""
    by_label = [{row.label: row for row in each.characteristics} for each in cohorts.values()]
    rows = []
    for label in by_label[0]:
        found = [each[label] for each in by_label if label in each]
        if len(found) < len(cohorts) or len({bool(row.levels) for row in found}) > 1:
            continue
        levels = list(dict.fromkeys(level for row in found for level in row.levels))
        by_level = [dict(zip(row.levels or [""], row.cells, strict=True)) for row in found]
        absent = [Summary(count=0, share=0.0)]
        cells = [[each.get(level, absent)[0] for each in by_level] for level in levels or [""]]
        is_skewed = any(row.is_skewed for row in found)
        rows.append(Characteristic(label, levels, cells, 0.0, None, None, None, is_skewed))
    return Description(title, list(cohorts), [each.sizes[0] for each in cohorts.values()], rows)
