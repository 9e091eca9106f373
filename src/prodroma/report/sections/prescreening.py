"""What it costs to enrol positives, with and without the model as a prescreen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from prodroma.outcomes.prescreening import CostCurve
from prodroma.report.blocks import Block, Figure
from prodroma.report.blocks.marks import COLOURS, GREY, WIDE, Canvas, legend, percent, short
from prodroma.report.numbers import interval
from prodroma.report.sections.base import CI, Shown, own_titles
from prodroma.study.results import BinaryAnalysis


def finding(cost: CostCurve) -> list[str]:
    if not (cost.saving and cost.validated and cost.economical.cutoff):
        return []
    needed = cost.validated
    doubt = " These data do not show that it saves anything." if (cost.saving.low or 0) <= 0 else ""
    return [
        f"To enrol {cost.enrol:,} positives, prescreening {round(needed.prescreened, -1):,.0f} "
        f"people would take about {round(needed.scans, -1):,.0f} scans instead of "
        f"{round(cost.points[0].scans, -1):,.0f} and save {interval(cost.saving, '.0%', CI)} of "
        f"the cost.{doubt} That is with the cut-off chosen without the people counted; chosen on "
        f"everyone, it is to scan those at {cost.economical.cutoff:.0%} or more."
    ]


def _draw(analyses: Sequence[BinaryAnalysis], canvas: Canvas) -> None:
    money, people = canvas.subplots(1, 2)
    costs = [each.cost for each in analyses if each.cost]
    labels = own_titles(analyses) if len(costs) > 1 else ["With prescreening"]
    for cost, label, colour in zip(costs, labels, COLOURS, strict=False):
        plain, *points = cost.points
        cutoffs = [point.cutoff for point in points]
        money.plot(cutoffs, [point.cost for point in points], color=colour, label=short(label, 30))
        people.plot(cutoffs, [point.prescreened for point in points], "--", color=colour)
        people.plot(cutoffs, [point.scans for point in points], color=colour)
    money.axhline(plain.cost, color=GREY, linestyle=":", label="Without prescreening")
    money.set(ylabel=f"Cost to enrol {cost.enrol:,}", ylim=(0, 1.25 * plain.cost))
    people.plot([], [], "--", color=GREY, label="Prescreened")
    people.plot([], [], color=GREY, label="Scanned")
    people.set(ylabel="People", ylim=(0, min(people.get_ylim()[1], 8 * plain.scans)))
    for axes in (money, people):
        axes.set_xlabel("Scan only at or above this probability")
        axes.yaxis.set_major_formatter("{x:,.0f}")
        percent(axes, "x")
    legend(canvas, money, "lower right")
    people.legend(loc="upper left")


def _figures(shown: Shown[BinaryAnalysis], analysis: BinaryAnalysis) -> Iterator[Figure]:
    # Costs can be compared only among the same people.
    alike = [each for each in shown.overlaid(analysis) if each.n == analysis.n]
    drawn = [each for each in alike if each.cost and len(each.cost.points) > 1]
    if drawn and (cost := drawn[0].cost):
        caption = (
            f"Enrolling {cost.enrol:,} positives, at {cost.scan:,.0f} a scan and "
            f"{cost.prescreen:,.0f} a prescreen."
        )
        yield replace(shown.overlay("cost", caption, _draw, drawn), size=WIDE)


def blocks(shown: Shown[BinaryAnalysis]) -> Iterator[Block]:
    yield from shown.figures(partial(_figures, shown))
    amounts = dict.fromkeys(("Prescreened", "Scans", "Negative scans", "Cost"), ",.0f")
    yield shown.table(
        "cost",
        "Recruitment with prescreening",
        {"Cut-off": ".0%", **amounts},
        lambda a: [
            [p.cutoff, p.prescreened, p.scans, p.negative_scans, p.cost]
            for p in (a.cost.points if a.cost else ())
            if round(100 * p.cutoff) % 10 == 0
        ],
        "A cut-off of 0% is the design without prescreening. The cheapest row is partly luck.",
    )
