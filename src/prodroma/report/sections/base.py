"""What a section is given, and what each kind of outcome must bring to the report."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import pandas as pd

from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.report.blocks import Block, Figure, Table
from prodroma.report.numbers import interval
from prodroma.study.results import Analysis, Results
from prodroma.validation.metrics.base import Performance
from prodroma.validation.metrics.catalogue import METRICS

A = TypeVar("A", bound=Analysis)
# Each outcome and population has figures, which overlay its analyses; tables cover them all.
MOST_FEATURED = 4
MOST_OVERLAID = 8
MOST_UNFOLDED_ROWS = 30
CI = "95% confidence interval "
MASKED = f"A dash stands for a count under {SMALL_COUNT}, or one that would give it away."


def side_by_side(results: Results) -> list[list[Analysis]]:
    """The whole analyses of each outcome and population. A recalibration stands alone."""
    groups: dict[tuple[object, ...], list[Analysis]] = {}
    for each in results.done:
        if each.is_whole:
            key = (each.outcome, each.population, each.is_recalibrated)
            groups.setdefault(key, []).append(each)
    return list(groups.values())


def own_titles(analyses: Sequence[Analysis], alone: str = "") -> list[str]:
    """Without the words that all of them share. `alone` stands for that of a single one."""
    if len(analyses) == 1:
        return [alone]
    shared = set.intersection(*(set(a.title.split(", ")) for a in analyses))
    own = ([words for words in a.title.split(", ") if words not in shared] for a in analyses)
    return [", ".join(words) or "all" for words in own]


def featured(results: Results) -> list[Analysis]:
    if results.kind == "validation":
        return list(results.done)
    return [group[0] for group in side_by_side(results)][:MOST_FEATURED]


def metric(analysis: Analysis, key: str, lead: str = "") -> str:
    return interval(analysis.performance[key], METRICS[key].format, lead)


def metric_columns(keys: Iterable[str]) -> dict[str, str | None]:
    return {METRICS[key].label: METRICS[key].format for key in keys}


def numbered(name: str, index: int) -> str:
    return f"{name}_{index + 1}" if index else name


@dataclass(frozen=True)
class Shown(Generic[A]):
    """The results, and those of their analyses that a section is to show."""

    results: Results
    analyses: Sequence[A]

    def only(self, wanted: Callable[[A], object]) -> Self:
        return replace(self, analyses=list(filter(wanted, self.analyses)))

    @property
    def featured(self) -> list[A]:
        names = {analysis.name for analysis in featured(self.results)}
        return [analysis for analysis in self.analyses if analysis.name in names]

    def overlaid(self, analysis: A) -> list[A]:
        """Those to draw in one figure, if this is the first of them; or else none."""
        group = next((g for g in side_by_side(self.results) if g[0].name == analysis.name), [])
        names = {each.name for each in group[:MOST_OVERLAID]}
        return [each for each in self.analyses if each.name in names]

    def overlay(
        self, name: str, caption: str, draw: Callable[..., object], analyses: Sequence[A]
    ) -> Figure:
        """`draw` takes the analyses and the canvas."""
        first, groups = analyses[0], side_by_side(self.results)
        if len(analyses) == 1:
            # It need not be the first of its group, if the others have nothing to draw.
            is_named = len(self.results.analyses) > 1
            caption = f"{first.title}. {caption}" if is_named else caption
            return Figure(name, caption, partial(draw, analyses), overlays=is_named)
        if len({(a.outcome, a.population) for a in self.results.done}) > 1:
            caption = f"{first.question}. {caption}"
        if any(group[0].name == first.name and len(group) > len(analyses) for group in groups):
            caption += f" The first {len(analyses)} analyses are drawn."
        return Figure(name, caption, partial(draw, analyses), overlays=True)

    def table(
        self,
        name: str,
        title: str,
        columns: Mapping[str, str | None],
        rows: Callable[[A], Iterable[list[Any]]],
        caption: str = "",
        folded: bool = False,
    ) -> Table:
        """Each analysis's rows. Where a study has several, a first column names them."""
        several = len(self.results.analyses) > 1
        body = [[a.title if several else "", *row] for a in self.analyses for row in rows(a)]
        folded = folded or len(body) > MOST_UNFOLDED_ROWS
        table = Table(name, title, {"Analysis": "", **columns}, body, caption, folded)
        return table.without_empty_columns()

    def figures(
        self, make: Callable[[A], Iterable[Figure]], of_each: bool = False
    ) -> Iterator[Figure]:
        """Each featured analysis's figures, named apart.

        With `of_each`, for what cannot be overlaid: those of every analysis, if there are few.
        """
        first, whole = featured(self.results)[0], [a for a in self.analyses if a.is_whole]
        for analysis in whole if of_each and len(whole) <= MOST_FEATURED else self.featured:
            for figure in make(analysis):
                if analysis.name != first.name:
                    figure = replace(figure, name=f"{figure.name}_{analysis.name}")
                if len(self.results.analyses) > 1 and not figure.overlays:
                    figure = replace(figure, caption=f"{analysis.title}. {figure.caption}")
                yield figure


class OutcomeSection(ABC, Generic[A]):
    """A kind of outcome's part of the report. Each `shown` holds only analyses of that kind."""

    # The tiles at the top, and the columns by subgroup.
    key_metrics: ClassVar[tuple[str, ...]]
    # What stands beside the headline where several analyses are tabled.
    summary_metrics: ClassVar[tuple[str, ...]] = ()
    # For TRIPOD: what the model gives for a person.
    output: ClassVar[str]
    # What is said of the people whom `events` counts.
    events_verb: ClassVar[str] = "had the event"

    @abstractmethod
    def finding(self, results: Results, analysis: A) -> list[str]:
        """In plain sentences, the first of which gives the headline."""

    @abstractmethod
    def methods(self, results: Results, analysis: A) -> list[str]:
        """Sentences on the measures of performance, fit for a paper."""

    def definition(self, analysis: A) -> list[str]:
        """What a reader must know of how the outcome is coded."""
        return []

    def key_figures(self, analysis: A) -> Performance:
        return analysis.performance

    def performance_caption(self, analysis: A) -> str:
        return ""

    def implications(self, analysis: A) -> list[str]:
        """Paragraphs of the answer that hold only if the model beats chance."""
        return []

    def once_weighted(self, analysis: A) -> list[str]:
        """Sentences on the outcome after weighting for dropout."""
        return []

    def tripod_items(self, results: Results, analysis: A) -> dict[str, str]:
        """Text to add to items, by their numbers."""
        return {}

    def performance(self, shown: Shown[A]) -> Iterable[Block]:
        return ()

    def decisions(self, shown: Shown[A]) -> Iterable[Block]:
        return ()

    def model(self, shown: Shown[A]) -> Iterable[Block]:
        return ()

    def private(self, shown: Shown[A], predictions: pd.DataFrame) -> Iterable[Figure]:
        """Figures that show individual people."""
        return ()


def unseen(results: Results) -> str:
    """A validation cannot know whether its people are new to the model."""
    return " whom it had not seen" if results.kind == "study" else ""
