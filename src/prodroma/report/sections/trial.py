"""A trial's design: its protocol, figures and tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from prodroma.report.blocks import Block, Paragraph, Table
from prodroma.report.numbers import number
from prodroma.report.sections.base import Shown
from prodroma.report.sections.plan import LOOK_COLUMNS, look_rows
from prodroma.report.sections.trial_figures import trial_figures
from prodroma.report.sections.trial_words import (
    STAGE_NAMES,
    arm_words,
    power_command,
    protocol_paragraph,
)
from prodroma.study.results import Analysis
from prodroma.trials.analyses.catalogue import ANALYSES
from prodroma.trials.results import TrialResults
from prodroma.trials.words import screening

_DESIGN_NAMES = {
    "everyone": "Everyone",
    "adjusted": "Everyone, adjusted for prognosis",
    "enriched": "Selected",
    "enriched_adjusted": "Selected and adjusted",
}
# By heading: a cell, and its format.
Row = dict[str, tuple[Any, str | None]]
_SIMULATED = {"everyone": "Everyone", "enriched": "Selected", "funnel": "Best of the funnel"}
UNBOUNDED = (
    "A dash as an upper limit means that the decline could be zero, so the size has no bound."
)


def _sizes(trial: TrialResults) -> Iterator[Row]:
    yield {
        "Selected": (trial.selected_share, ".0%"),
        f"Everyone, {arm_words(trial)}": (trial.unenriched_per_arm, ",.0f"),
        f"Selected, {arm_words(trial)}": (trial.enriched_per_arm, ",.0f"),
        "Fold reduction": (trial.fold_reduction, ".1f"),
        "No size because": (trial.reason, ""),
    }


def _designs(trial: TrialResults) -> Iterator[Row]:
    for design in dict.fromkeys(each.design for each in trial.scenarios):
        first, *others = (each for each in trial.scenarios if each.design == design)
        other = others[0] if others else None
        yield {
            "Design": (_DESIGN_NAMES[design], ""),
            f"Proportional effect, {arm_words(trial)}": (first.per_arm, ",.0f"),
            "Fold reduction": (first.fold_reduction, ".2f"),
            f"Constant absolute effect, {arm_words(trial)}": (other and other.per_arm, ",.0f"),
            "Its fold reduction": (other and other.fold_reduction, ".2f"),
        }


def _analyses(trial: TrialResults) -> Iterator[Row]:
    for each in trial.by_analysis:
        yield {
            "Analysed by": (ANALYSES[each.analysis].label, ""),
            f"Everyone, {arm_words(trial)}": (each.unenriched_per_arm, ",d"),
            f"Selected, {arm_words(trial)}": (each.enriched_per_arm, ",d"),
        }


def _declines(trial: TrialResults) -> Iterator[Row]:
    for each in (each for each in trial.declines if not each.event_risk):
        yield {
            "Group": (each.group, ""),
            "People": (each.people, ",.0f"),
            "Change a year": (each.slope, "g"),
            "Slope variance": (each.slope_variance, "g"),
            "Residual variance": (each.residual_variance, "g"),
            "Baseline error removed": (each.baseline_error or None, "g"),
            "Normal ageing": (trial.ageing_slope, "g"),
        }


def _visits(trial: TrialResults) -> Iterator[Row]:
    groups = dict(zip(("everyone", "selected"), trial.declines, strict=False))
    for k, years in enumerate(trial.visits if groups else ()):
        row: Row = {"Years": (years, "g")}
        for name, each in groups.items():
            seen = each.scores[k] if each.scores else None
            row[name.title()] = (seen and f"{number(seen[0], 'g')} ({number(seen[1], 'g')})", "")
        for name, each in groups.items():
            change = each.mean_change[k - 1] if k and each.mean_change else None
            risk = each.event_risk[k - 1] if k and each.event_risk else None
            row |= {f"Mean change, {name}": (change, "g"), f"Risk, {name}": (risk, ".1%")}
        yield row


def _simulations(trial: TrialResults) -> Iterator[Row]:
    checks = [trial.unenriched_simulation, trial.simulation, trial.funnel_simulation]
    for check in filter(None, checks):
        null = check.type_one_error
        yield {
            "Design": (_SIMULATED[check.design], ""),
            f"People {arm_words(trial)}": (check.per_arm, ",d"),
            "Times the formula's": (check.inflation, ".2f"),
            "Drawn from": ("The cohort" if check.source == "resample" else "The model", ""),
            "Analysis by": (check.analysis, ""),
            "Trials": (check.trials, ",d"),
            "Power": (check.power.share, ".1%"),
            "Its Monte Carlo SE": (check.power.error, ".1%"),
            "Type I error": (null and null.share, ".1%"),
            "Monte Carlo SE": (null and null.error, ".1%"),
            "Failed fits": (check.power.failed + (null.failed if null else 0), ",d"),
        }


def _stages(trial: TrialResults) -> Iterator[Row]:
    for name, label in STAGE_NAMES.items():
        if (funnel := trial.funnel) and (name in funnel.basis or funnel.no_screening.counts[name]):
            yield {
                "Stage": (label, ""),
                "Pass rates from": (funnel.basis.get(name), ""),
                "Price": (funnel.prices[name], ",.0f"),
                "Capacity a year": (funnel.capacities[name], ",.0f"),
                "Chosen design": (funnel.best.counts[name], ",.0f"),
                "No screening": (funnel.no_screening.counts[name], ",.0f"),
            }


def _frontier(trial: TrialResults) -> Iterator[Row]:
    for design in trial.funnel.frontier if trial.funnel else ():
        yield {
            "Screening": (screening(design), ""),
            "Approached": (design.counts["approach"], ",.0f"),
            "Enrolled, in total": (design.enrolled, ",.0f"),
            "Amyloid-positive": (design.purity, ".0%"),
            "Cost": (design.cost, ",.0f"),
            "Years": (design.years, ".2f"),
        }


def trial_tables(shown: Shown[Analysis]) -> Iterator[Table]:
    trials = {each.name: each.trial for each in shown.analyses if each.trial}
    shown = shown.only(lambda a: a.trial)

    def table(
        name: str, title: str, make: Callable[[TrialResults], Iterable[Row]], caption: str = ""
    ) -> Table:
        rows = {key: list(make(trial)) for key, trial in trials.items()}
        first = next(chain(*rows.values()), {})
        columns = {heading: style for heading, (_, style) in first.items()}
        cells = {key: [[c for c, _ in row.values()] for row in own] for key, own in rows.items()}
        return shown.table(name, title, columns, lambda a: cells[a.name], caption)

    if len(trials) > 1:
        yield table("trial_sizes", "Sizes", _sizes, UNBOUNDED)
    yield table(
        "trial_designs",
        "Selecting people, or adjusting for their prognosis",
        _designs,
        "With 95% confidence intervals. Adjusting excludes nobody, and helps under either kind "
        f"of effect. {UNBOUNDED}",
    )
    yield table(
        "trial_analyses",
        "The size by analysis",
        _analyses,
        "Only the trial's own analysis is simulated; any factor that it finds is applied to all.",
    )
    yield shown.table(
        "trial_looks", "Interim analyses", LOOK_COLUMNS, lambda a: look_rows(trials[a.name])
    )
    yield table("trial_declines", "Straight lines through the endpoint's course", _declines)
    caption = "A score is the mean (SD) of those seen. Changes and risks allow for dropout."
    yield table("trial_scores", "The endpoint by year", _visits, caption)
    yield shown.table(
        "trial_exclusions",
        "Whom selection excludes",
        {"Variable": "", "Group": "", "Eligible": ",d", "Excluded": ".0%"},
        lambda a: [[e.variable, e.group, e.n, e.excluded] for e in trials[a.name].exclusions],
    )
    yield table(
        "trial_simulation",
        "Simulated trials",
        _simulations,
        "Where the simulated power disagrees with the formula, the size follows the simulation.",
    )
    yield table(
        "funnel",
        "Stages of screening",
        _stages,
        "Prices and capacities that the study file does not give are assumptions. The capacity "
        "for visits is people enrolled a year.",
    )
    yield replace(table("frontier", "The cost-time frontier", _frontier), folded=True)


def blocks(shown: Shown[Analysis]) -> Iterator[Block]:
    for analysis in shown.featured:
        paragraphs = [Paragraph(text, "quote") for text in protocol_paragraph(analysis)]
        yield from paragraphs[:1]
        if analysis.trial and analysis.trial.figures:
            yield Paragraph(f"To get that size again: {power_command(analysis.trial)}", "small")
        yield from paragraphs[1:]
    yield from shown.figures(trial_figures)
    yield from trial_tables(shown)
