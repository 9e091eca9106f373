"""The figures of one marker, whole and by subgroup, and of two side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.stats.confusion import mcnemar_p
from prodroma.stats.estimate import Estimate, two_sided_p
from prodroma.stats.roc import delong, delong_variance, expected_variance, placements
from prodroma.stats.zones import INTERMEDIATE, NEGATIVE, POSITIVE, ZONES, ZoneTable, zone_counts
from prodroma.study.accuracy.cutting import Cut
from prodroma.study.accuracy.markers import Marker
from prodroma.study.accuracy.results import Comparison, MarkerSubgroup, Measures, Roc, ZoneRow
from prodroma.study.population import LEAST_IN_A_STRATUM, LEAST_OF_A_CLASS
from prodroma.study.results import SetAside

# With fewer, even a predictive value of 100% has an interval that reaches down to about 80%.
FEW_IN_A_ZONE = 20
ROC_POINTS = 101
_RESTS_ON = {NEGATIVE: "NPV", INTERMEDIATE: "likelihood ratio", POSITIVE: "PPV"}


def _auc(positive: Flags, score: Floats) -> Estimate:
    """DeLong's interval has no width where the classes do not overlap, so the counts give one."""
    found = delong(positive, score)
    if found.estimate != 1:
        return found
    sizes = int(positive.sum()), int((~positive).sum())
    areas = np.linspace(0.5, 1, 2001)
    fits = [Estimate.normal(area, expected_variance(area, *sizes)).high or 0 for area in areas]
    return Estimate.of(1, areas[np.argmax(np.array(fits) >= 1)], 1)


@dataclass(frozen=True)
class Tested:
    """`people` have the marker and the outcome, and are those whom the figures describe."""

    marker: Marker
    cut: Cut
    positive: Flags
    people: Flags
    flow: list[SetAside]

    def table(self, among: Flags) -> ZoneTable:
        counts = zone_counts(self.positive[among], self.cut.zone[among])
        return ZoneTable(counts, is_exact=self.cut.found["basis"] == "leave_one_out")

    def performance(self, among: Flags) -> dict[str, Estimate]:
        return {"auc": _auc(self.positive[among], self.marker.score[among])}

    def measures(self, among: Flags) -> dict[str, Any]:
        table, rows = self.table(among), []
        for zone, values in self.cut.words(self.marker).items():
            row = ZoneRow(
                zone=ZONES[zone],
                values=values,
                with_outcome=table.counts[zone, 0],
                without_outcome=table.counts[zone, 1],
                share=table.share(table.counts[zone], table.counts),
                likelihood_ratio=table.likelihood_ratio(zone),
            )
            is_small = table.counts[zone] < SMALL_COUNT
            rows.append(row.masking(with_outcome=is_small[0], without_outcome=is_small[1]))
        return table.measures() | {"table": rows}

    def thin_zones(self) -> Iterator[str]:
        sizes, label = self.table(self.people).counts.sum(axis=1), self.marker.label
        for zone in self.cut.words(self.marker):
            if not sizes[zone]:
                yield (
                    f"Nobody is in the {ZONES[zone]} zone of {label}, so it has no "
                    f"{_RESTS_ON[zone]}."
                )
            elif sizes[zone] < FEW_IN_A_ZONE:
                yield (
                    f"Too few people (under {FEW_IN_A_ZONE}) are in the {ZONES[zone]} zone of "
                    f"{label} to rely on its {_RESTS_ON[zone]}. Go by the interval."
                )

    def roc(self) -> Roc:
        """On a grid, so that its steps are nobody's rank."""
        score, positive = self.marker.score[self.people], self.positive[self.people]
        place = np.unique(-score, return_inverse=True)[1]
        hits, alarms = (
            np.append(0, np.cumsum(np.bincount(place, members))) / members.sum()
            for members in (positive, ~positive)
        )
        grid = np.linspace(0, 1, ROC_POINTS)
        return Roc(
            false_positive_rate=[0, *grid.round(2)],
            sensitivity=[0, *np.interp(grid, alarms, hits).round(3)],
        )

    def quartiles(self) -> list[list[float]]:
        classes = (self.people & self.positive, self.people & ~self.positive)
        found = [np.quantile(self.marker.values[each], [0.25, 0.5, 0.75]) for each in classes]
        return [[float(f"{value:.3g}") for value in row] for row in found]

    def subgroup(self, variable: str, name: str, members: Flags) -> MarkerSubgroup:
        """At the cut-offs of the whole."""
        counts = self.table(members).counts.sum(axis=0)
        is_enough = counts.min() >= LEAST_IN_A_STRATUM
        return MarkerSubgroup(
            variable=variable,
            group=name,
            n=counts.sum(),
            events=counts[0],
            performance=self.performance(members) if is_enough else {},
            zones=Measures(**self.measures(members)) if is_enough else None,
        )

    def marks(self, among: Flags) -> dict[str, Flags]:
        zone = self.cut.zone[among]
        is_wrong = np.where(self.positive[among], zone == NEGATIVE, zone == POSITIVE)
        return {"intermediate": zone == INTERMEDIATE, "wrong": is_wrong}


def _paired_difference(first: Flags, second: Flags) -> Estimate:
    """Bonett and Price's (2012) interval, which adds one to each kind of discordant pair."""
    n = first.size + 2
    gained, lost = ((first & ~second).sum() + 1) / n, ((second & ~first).sum() + 1) / n
    adjusted = Estimate.normal(gained - lost, (gained + lost - (gained - lost) ** 2) / n, -1, 1)
    return Estimate(float(first.mean() - second.mean()), adjusted.low, adjusted.high)


def compare(first: Tested, second: Tested, names: tuple[str, str]) -> Iterator[Comparison]:
    both = first.people & second.people
    positive = first.positive[both]
    if min(positive.sum(), (~positive).sum()) < LEAST_OF_A_CLASS:
        return
    placed = [placements(positive, each.marker.score[both]) for each in (first, second)]
    areas = [float(each[positive].mean()) for each in placed]
    gain, variance = areas[0] - areas[1], delong_variance(positive, placed[0] - placed[1])
    found = {"auc": (areas, Estimate.normal(gain, variance, -1, 1), two_sided_p(gain, variance))}
    others = second.marks(both)
    for metric, own in first.marks(both).items():
        other = others[metric]
        if own.any() or other.any():
            p = mcnemar_p(float((own & ~other).sum()), float((other & ~own).sum()))
            found[metric] = ([own.mean(), other.mean()], _paired_difference(own, other), p)
    for metric, (estimates, difference, p) in found.items():
        yield Comparison(
            first=names[0],
            second=names[1],
            metric=metric,
            people=positive.size,
            first_estimate=estimates[0],
            second_estimate=estimates[1],
            difference=difference,
            p=p,
        )
