"""Who the people are: tables of characteristics, and the histogram of a measure."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from prodroma.arrays import Flags
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.describe import Description, describe, side_by_side
from prodroma.cohort.dictionary import variables
from prodroma.cohort.grouping import SMALL_COUNT, crossed, groups_of
from prodroma.expressions.terms import logarithm_of
from prodroma.expressions.values import Values
from prodroma.models.model import Model
from prodroma.outcomes.base import Outcome
from prodroma.study.results import Histogram
from prodroma.study.schema import HistogramOptions, ReportOptions

HISTOGRAM_BINS = 24
MOST_KEPT, MOST_DESCRIBED = 40, 100


def _readable(cohort: Cohort, predictors: Sequence[str]) -> Sequence[str]:
    """A table of a whole panel would not be read, so it has the first that were listed.

    A marker is shown in its own unit, not as the logarithm that the model takes.
    """
    shown = predictors if len(predictors) <= MOST_DESCRIBED else predictors[:MOST_KEPT]
    return [logarithm_of(cohort.quoted(text)) or text for text in shown]


def labelled(cohort: Cohort, texts: Iterable[str]) -> dict[str, Values]:
    units = {v.label: f"{v.label}, {v.unit}" for v in variables().values() if v.unit}
    found = {cohort.label(text): cohort.evaluate(text) for text in filter(cohort.has_all, texts)}
    return {units.get(label, label): values for label, values in found.items()}


def _outcome_row(outcome: Outcome, label: str) -> dict[str, Values]:
    values = outcome.kind.plain_values(outcome)
    return {label: values} if values else {}


def characteristics(
    cohort: Cohort,
    options: ReportOptions,
    about: str,
    outcome: Outcome,
    people: Flags,
    predictors: Sequence[str],
    lost: Flags | None = None,
    masks: bool = True,
) -> Iterator[Description]:
    """`people` are those scored, and `about` names them in each title. `lost` get a table too."""
    table_of = partial(describe, test=options.test, comparisons=options.bonferroni, masks=masks)
    classes = outcome.kind.classes(outcome)
    for table in options.tables:
        dividers = list(filter(None, [*table.by, table.within]))
        if not all(map(cohort.has_all, dividers)):
            continue
        texts = table.variables or ("age", "sex", *_readable(cohort, predictors))
        described = labelled(cohort, (text for text in texts if text not in dividers))
        if table.by or not classes:
            described = _outcome_row(outcome, f"Outcome: {outcome.text}") | described
        parts = groups_of(cohort, table.within, people) if table.within else {"": people}
        for part, members in parts.items():
            groups = {name: members & own for name, own in classes.items()}
            if table.by:
                cells = crossed(cohort, table.by, members)
                groups = {", ".join(labels.values()): own for labels, own in cells}
            by = " and ".join(table.by) or ("outcome" if groups else "")
            title = f"Characteristics by {by}" if by else "Characteristics"
            yield table_of(
                ", ".join(filter(None, [title, about, part])), described, members, groups
            )
    if lost is not None and lost.any():
        described = labelled(cohort, ("age", "sex", "diagnosis", *_readable(cohort, predictors)))
        groups = {"Followed": people, "Lost": lost}
        title = ", ".join(filter(None, ["Who was lost to follow-up", about]))
        yield table_of(title, described, people | lost, groups)


def whole_cohort(
    cohort: Cohort, outcome: Outcome, people: Flags, predictors: Sequence[str], masks: bool = True
) -> Description:
    """What a model keeps of its development cohort, and what a validation sets beside that."""
    described = labelled(
        cohort, ("age", "sex", "diagnosis", *_readable(cohort, predictors[:MOST_KEPT]))
    )
    described = _outcome_row(outcome, "Outcome") | described
    return describe("Characteristics", described, people, {}, masks=masks)


def validation_tables(
    cohort: Cohort,
    options: ReportOptions,
    outcome: Outcome,
    people: Flags,
    predictors: Sequence[str],
    model: Model,
    masks: bool,
) -> Iterator[Description]:
    yield from characteristics(cohort, options, "", outcome, people, predictors, None, masks)
    if model.development:
        here = whole_cohort(cohort, outcome, people, predictors, masks)
        cohorts = {"Development": model.development, "Validation": here}
        yield side_by_side("Development beside validation", cohorts)


def histogram(cohort: Cohort, options: HistogramOptions) -> Histogram | None:
    """Of the whole cohort; small counts are masked, and the axis ends at no one's value."""
    if not all(map(cohort.has_all, filter(None, (options.of, options.by)))):
        return None
    values = cohort.evaluate(options.of)
    if values.kind != "number" or np.unique(values.data[values.known]).size < 2:
        return None
    low, high = np.nanquantile(values.data, [0.005, 0.995])
    width = float(f"{(high - low) / HISTOGRAM_BINS:.1g}") or 1.0
    edges = width * np.arange(np.floor(low / width), np.ceil(high / width) + 1.5)
    groups = (
        groups_of(cohort, options.by, values.known) if options.by else {"Everyone": values.known}
    )
    counts = {
        name: np.histogram(values.data[members], edges)[0].tolist()
        for name, members in groups.items()
    }
    return Histogram(
        label=cohort.label(options.of),
        edges=edges.round(12).tolist(),
        counts={
            name: [n if n >= SMALL_COUNT else None for n in row] for name, row in counts.items()
        },
        cutoff=next((s.cutoff for s in cohort.amyloid_sources if s.measure == options.of), None),
    )
