"""Performance, as every kind of outcome has it: overall, compared, weighted and by subgroup."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from prodroma.report.blocks import Block, Figure, Table
from prodroma.report.blocks.marks import Canvas, interval_rows, rows_size
from prodroma.report.sections import added_value
from prodroma.report.sections.base import Shown, metric_columns, numbered
from prodroma.report.sections.kinds import SECTIONS, by_kind
from prodroma.study.results import Analysis, Results
from prodroma.validation.metrics.base import Metric, Performance
from prodroma.validation.metrics.catalogue import METRICS

MOST_ROWS = 60


def metrics_table(
    title: str, performance: Performance, beside: dict[str, Performance | None]
) -> Table:
    shown = [each for key, each in METRICS.items() if key in performance]
    others = [other or {} for other in beside.values()]
    return Table(
        "performance",
        title,
        {"Metric": "", "Estimate (95% CI)": None, **dict.fromkeys(beside)},
        [[m.label, performance[m.key], *(other.get(m.key) for other in others)] for m in shown],
        row_styles=[each.format for each in shown],
    ).without_empty_columns()


def _overview(analyses: Sequence[Analysis], headline: Metric, canvas: Canvas) -> None:
    rows = [(a.title, a.performance[headline.key]) for a in analyses]
    interval_rows(canvas.subplots(), rows, headline.label, headline.chance)


def _overviews(shown: Shown[Analysis]) -> Iterator[Figure]:
    for headline in dict.fromkeys(a.kind.headline for a in shown.analyses):
        alike = [a for a in shown.analyses if a.kind.headline is headline][:MOST_ROWS]
        if len(alike) > 1:
            caption = f"{headline.label} of each analysis, with its 95% confidence interval."
            draw = partial(_overview, alike, headline)
            yield Figure(f"overview_{headline.key}", caption, draw, rows_size(len(alike)))


def _of_one(analysis: Analysis) -> Table:
    beside = {"Complete cases": analysis.complete_case, "With the shortcut": analysis.as_published}
    if measured := analysis.fully_measured:
        beside[f"Fully measured ({measured.n:,} people)"] = measured.performance
    table = metrics_table("Performance", analysis.performance, beside)
    return replace(table, caption=SECTIONS[analysis.task].performance_caption(analysis))


def _of_several(shown: Shown[Analysis]) -> Iterator[Table]:
    keys = [a.kind.headline.key for a in shown.analyses]
    keys += [key for section, _ in by_kind(shown) for key in section.summary_metrics]
    if shown.results.kind == "validation":
        # It is what recalibration mends, and at a new site it is seldom 0.
        keys.append("calibration_intercept")
    keys = list(dict.fromkeys(keys))
    by_outcome: dict[str, list[Analysis]] = {}
    for analysis in shown.analyses:
        title = f"Performance: {analysis.outcome_title or analysis.outcome}"
        by_outcome.setdefault(title, []).append(analysis)
    if not len(shown.analyses) > 2 * len(by_outcome) > 2:
        by_outcome = {"Performance": list(shown.analyses)}
    for index, (title, analyses) in enumerate(by_outcome.items()):
        yield Shown(shown.results, analyses).table(
            numbered("performance", index),
            title,
            {"People": ",d", "Events": ",d", "Saved learner": "", **metric_columns(keys)},
            lambda a: [[a.n, a.events, a.learner, *map(a.performance.get, keys)]],
            "With 95% confidence intervals.",
        )


def _fully_measured(shown: Shown[Analysis]) -> Table:
    def rows(analysis: Analysis) -> Iterator[list[Any]]:
        if measured := analysis.fully_measured:
            key = analysis.kind.headline.key
            whole = [analysis.n, analysis.performance[key]]
            yield [METRICS[key].label, *whole, measured.n, measured.performance[key]]

    return shown.table(
        "fully_measured",
        "Performance in those with every predictor measured",
        {"Metric": "", "People": ",d", "In everyone": ".2f"}
        | {"Fully measured": ",d", "In those": ".2f"},
        rows,
        "The same held-out predictions, without the people for whom a value was imputed.",
    )


def _as_published(shown: Shown[Analysis]) -> Table:
    shortcut = next((a.shortcut for a in shown.analyses if a.shortcut), "")
    return shown.table(
        "as_published",
        "What the paper's shortcut would report",
        {"Metric": "", "Cross-validated": ".2f", "With the shortcut": ".2f", "Optimism": "+.3f"},
        lambda a: [
            [METRICS[key].label, a.performance[key], a.as_published[key].estimate, gain]
            for key, gain in a.optimism.items()
            if a.as_published and key in (a.kind.headline.key, "accuracy")
        ],
        f"The shortcut: {shortcut}. Quote the cross-validated figure, for which every step was "
        "repeated within the training sets.",
    )


def _comparisons(results: Results) -> Table:
    by_name = {analysis.name: analysis for analysis in results.analyses}
    is_uneven = any(by_name[c.first].n != by_name[c.second].n for c in results.comparisons)
    rows = [
        [
            by_name[c.first].title,
            by_name[c.second].title,
            METRICS[c.metric].label,
            c.difference,
            c.p,
            c.people if is_uneven else None,
            c.aic_difference,
            c.accuracy_difference,
            c.mcnemar_p,
            c.binomial_p,
        ]
        for c in results.comparisons
    ]
    columns = {"This": "", "Minus this": "", "Metric": "", "Difference": ".3f", "p": "p"}
    columns |= {"People": ",d", "ΔAIC": ".1f", "Δ accuracy": "+.1%"}
    columns |= {"McNemar p": "p", "Binomial p": "p"}
    caption = (
        "Paired on the people whom both scored; AUCs by DeLong's test. The p-values are not "
        "adjusted for multiple comparisons. The one-sided binomial test treats the second accuracy "
        "as known, so it overstates the evidence; prefer McNemar's."
    )
    table = Table("comparisons", "Comparisons", columns, rows, caption, len(rows) > 12)
    return table.without_empty_columns()


def _dropout_rows(analysis: Analysis) -> Iterator[list[Any]]:
    if (dropout := analysis.dropout) and analysis.complete_case:
        headline = analysis.kind.headline
        yield [
            dropout.eligible,
            dropout.lost,
            dropout.mean_outcome,
            dropout.mean_outcome_complete_case,
            headline.label,
            analysis.performance[headline.key],
            analysis.complete_case[headline.key],
        ]


def blocks(shown: Shown[Analysis]) -> Iterator[Block]:
    yield from _overviews(shown)
    if len(shown.results.analyses) == 1:
        yield _of_one(shown.results.main)
    else:
        yield from _of_several(shown)
        yield _fully_measured(shown)
    for section, own in by_kind(shown):
        yield from section.performance(own)
    yield _as_published(shown)
    yield added_value.table(shown.results)
    yield _comparisons(shown.results)
    yield shown.table(
        "dropout",
        "Inverse probability weighting for dropout",
        {"Eligible": ",d", "Lost": ",d", "Mean outcome": ".2f", "Mean, complete cases": ".2f"}
        | {"Metric": "", "Weighted": ".2f", "Complete cases": ".2f"},
        _dropout_rows,
        "Those who stayed are weighted to stand for those like them who left. Weights use "
        "baseline values only, so dropout caused by a later fall in a score is not undone.",
    )


def decisions(shown: Shown[Analysis]) -> Iterator[Block]:
    for section, own in by_kind(shown):
        yield from section.decisions(own)


def subgroups(shown: Shown[Analysis]) -> Iterator[Block]:
    wanted = {key for section, _ in by_kind(shown) for key in section.key_metrics}
    keys = [key for key in METRICS if key in wanted or key == "calibration_intercept"]
    yield shown.table(
        "subgroups",
        "Performance by subgroup",
        {"Variable": "", "Group": "", "People": ",d", "Events": ",d", **metric_columns(keys)},
        lambda a: [
            [s.variable, s.group, s.n, s.events, *map(s.performance.get, keys)] for s in a.subgroups
        ],
        "A dash stands for a masked count, or a group too small to score.",
    )
