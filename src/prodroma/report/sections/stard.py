"""What STARD 2015 asks of a study of diagnostic accuracy: the flow chart, methods and checklist.

Source: Bossuyt et al. (2015), BMJ 351:h5527. The items are named here in our own words.
"""

from collections.abc import Iterator
from functools import partial

from prodroma.phrases import listing, uncapitalised
from prodroma.report.blocks import Block, Figure, Paragraph, Table
from prodroma.report.blocks.marks import WIDE, Canvas, flow_arrow, flow_box
from prodroma.report.sections.accuracy import count, zones_in_words
from prodroma.report.sections.base import numbered
from prodroma.report.sections.cohort import description_table
from prodroma.report.sections.participants import draw_flow, flow_in_words
from prodroma.study.accuracy.results import AccuracyResults, MarkerAnalysis

LEFT_TO_AUTHORS = (
    "The run cannot fill the other items: the abstract, background and aims (2 to 4); how people "
    "were found and enrolled (5, 7 to 9); why this reference standard (11); blinding (13); the "
    "planned sample size (18); other diagnoses (21b); adverse events (25); the discussion (26, "
    "27); and registration, protocol and funding (28 to 30)."
)


def _flow(results: AccuracyResults, analysis: MarkerAnalysis, canvas: Canvas) -> None:
    axes = canvas.subplots()
    last, rows = f"{analysis.n:,} with both tests", analysis.zones.table
    flow = flow_in_words(analysis.flow, results.where)
    top = draw_flow(axes, results.people, flow, last, x=0.5, aside=0.62, width=42)
    for index, row in enumerate(rows):
        x = (index + 0.5) / len(rows)
        flow_arrow(axes, (0.5, top + 0.4), (x, top + 1.3))
        flow_box(axes, x, top + 1.9, f"Index test {row.zone}\n{row.values}")
        flow_arrow(axes, (x, top + 2.5), (x, top + 3.2))
        present, absent = count(row.with_outcome), count(row.without_outcome)
        flow_box(axes, x, top + 3.8, f"Outcome present: {present}\nOutcome absent: {absent}")
    axes.set(xlim=(0, 1), ylim=(top + 4.6, -0.6))


def participants(results: AccuracyResults) -> Iterator[Block]:
    for index, analysis in enumerate(results.analyses):
        size = (WIDE[0], 2.3 + 0.8 * max(len(analysis.flow), 1))
        draw = partial(_flow, results, analysis)
        yield Figure(numbered("flow", index), f"STARD flow chart for {analysis.label}.", draw, size)
    for index, description in enumerate(results.descriptions):
        yield description_table(description, numbered("characteristics", index))


def _reference_standard(results: AccuracyResults) -> str:
    rules = [
        source.label
        + ("" if source.cutoff is None else f" {source.positive} {source.cutoff:.4g}")
        + f" ({source.basis})"
        for source in results.amyloid
    ]
    defined = f", defined by {', or else '.join(rules)}" if rules else ""
    return f"The reference standard was {results.outcome}{defined}."


def _cutoffs(results: AccuracyResults, analysis: MarkerAnalysis) -> str:
    zones = analysis.zones
    aims = listing(f"{100 * target:g}% {aim}" for aim, target in zones.targets.items())
    basis = {
        "stated": "as stated before this analysis",
        "leave_one_out": f"as chosen in these people for {aims}",
        "chosen_elsewhere": f"as chosen for {aims} in {analysis.n_chosen_in or 0:,} other people "
        f"({results.choose_in})",
    }[zones.basis]
    return f"{analysis.label} was {zones_in_words(analysis)}, {basis}."


def _analysis(results: AccuracyResults) -> list[str]:
    bases = {analysis.zones.basis for analysis in results.analyses}
    sentences = ["The area under the ROC curve (AUC) has DeLong's 95% confidence interval."]
    if bases - {"stated"}:
        sentences.append(
            "A chosen cut-off has the distribution-free interval of a quantile, from order "
            "statistics."
        )
    if "leave_one_out" in bases:
        sentences.append(
            "Its performance was estimated by leave-one-out cross-validation, with Clopper-Pearson "
            "intervals for proportions, and intervals for likelihood ratios recovered from those "
            "(MOVER)."
        )
    if bases - {"leave_one_out"}:
        sentences.append(
            "At cut-offs that did not come from the people scored, proportions have Wilson "
            "intervals, and likelihood ratios Katz's."
        )
    sentences.append("Predictive values at other prevalences follow from Bayes' rule.")
    if results.comparisons:
        sentences.append(
            "Markers were compared in the people who had both, by DeLong's paired test and "
            "McNemar's exact test."
        )
    return sentences


def methods(results: AccuracyResults) -> Iterator[Block]:
    analyses = results.analyses
    who = f"People were eligible if {results.where}." if results.where else ""
    tests = listing(f"{a.label} ({a.assay})" if a.assay else a.label for a in analyses)
    reference = _reference_standard(results)
    cutoffs = " ".join(_cutoffs(results, analysis) for analysis in analyses)
    statistics = " ".join(_analysis(results))
    missing = "People without the marker or the reference standard were left out."
    between = (
        "Intermediate results were reported as such, and values beyond an assay's limits were "
        "ranked beyond them."
    )
    variables = dict.fromkeys(uncapitalised(g.variable) for a in analyses for g in a.subgroups)
    varied = f"Accuracy was also estimated by {listing(variables)}." if variables else ""
    window = results.amyloid_window
    gap = "" if window is None else f"Amyloid was measured within {window:g} years of baseline."
    software = f"The analysis used Prodroma {results.versions['prodroma']}."
    text = [who, reference, gap, cutoffs, missing, between, statistics, varied, software]
    yield Paragraph(" ".join(filter(None, text)), "quote")
    items = [
        ("1", "Named as a study of diagnostic accuracy", results.title),
        ("6", "Who was eligible", who or "Everyone in the data."),
        ("10a", "The index test", f"{tests}. Add how samples were handled and assayed."),
        ("10b, 12b", "The reference standard and its cut-offs", reference),
        ("12a", "The index test's cut-offs", cutoffs),
        ("14", "How accuracy was estimated and compared", statistics),
        ("15", "Indeterminate results", between),
        ("16", "Missing data", missing),
        ("17", "Variation in accuracy", varied and f"{varied} Say which were planned."),
        ("19", "The flow of participants", "The flow chart."),
        ("20, 21a", "Characteristics, and severity", "The table of characteristics."),
        ("22", "Time between the two tests", gap),
        ("23", "Results against the reference standard", "The table of that name."),
        ("24", "Accuracy, with its precision", "The tables of discrimination and accuracy."),
    ]
    columns = {"Item": "", "Subject": "", "From this run": ""}
    rows = [item for item in items if item[-1]]
    yield Table("stard", "STARD 2015 checklist", columns, rows, LEFT_TO_AUTHORS, folded=True)
