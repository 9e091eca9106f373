"""The untreated course of an endpoint at a trial's visits, and what treatment does to it.

Scores are turned so that higher is worse. Leading axes, such as bootstrap draws, are kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from prodroma.arrays import Floats
from prodroma.errors import StudyError
from prodroma.trials.options import Design

ROUNDING_ERROR = 5e-7


class DesignError(StudyError):
    """The figures cannot support a size. A study goes on without one."""


def years_of(design: Design) -> Floats:
    """Since the first visit."""
    return np.array(design.visits, dtype=float) - design.visits[0]


def arms(design: Design, controls: Floats | float) -> tuple[Floats, Floats]:
    """Whole numbers of controls and of treated people, in the design's ratio."""
    whole = np.ceil(controls - ROUNDING_ERROR)
    return whole, np.ceil(whole * design.ratio - ROUNDING_ERROR)


def retention(design: Design) -> Floats:
    """The share still seen at each visit."""
    return (1 - design.dropout) ** years_of(design)


def exposure(design: Design, stops: Floats | None = None) -> Floats:
    """The share of each gap between visits in which treatment works.

    For people who stop it at these times, or else on average.
    """
    years = years_of(design)
    edges = np.maximum(years, design.delay)
    if stops is not None:
        edges = np.minimum(edges, stops[..., None])
    elif design.discontinuation:
        rate = np.log1p(-design.discontinuation)
        edges = np.exp(rate * edges) / rate
    return np.diff(edges) / np.diff(years)


def accumulated(steps: Floats) -> Floats:
    """At each visit, from what each gap adds."""
    return np.concatenate([np.zeros((*steps.shape[:-1], 1)), steps.cumsum(axis=-1)], axis=-1)


def outer(vector: Floats) -> Floats:
    return vector[..., :, None] * vector[..., None, :]


def _interpolation(old: Floats, new: Floats) -> Floats:
    """As (new, old). Past the last visit it follows the line from the first through the last."""
    weights = np.transpose([np.interp(new, old, each) for each in np.eye(old.size)])
    beyond = np.maximum(new / old[-1] - 1, 0)
    weights[:, 0] -= beyond
    weights[:, -1] += beyond
    return weights


class Line(NamedTuple):
    """A mixed model's covariance of intercepts and slopes, and its residual variance."""

    between: Floats
    within: Floats

    def covariance(self, years: Floats) -> Floats:
        z = np.column_stack([np.ones(years.size), years])
        return z @ self.between @ z.T + np.multiply.outer(self.within, np.eye(years.size))


@dataclass(frozen=True, slots=True)
class ScoreCourse:
    """`change` is the mean change since the first visit, of which `treatable` can be slowed."""

    years: Floats
    change: Floats
    treatable: Floats
    covariance: Floats

    def benefit(self, design: Design, stops: Floats | None = None) -> Floats:
        """Those who stop treatment keep what they had gained."""
        return design.slowing * accumulated(np.diff(self.treatable) * exposure(design, stops))

    def beyond(self, ageing: Floats | float) -> Self:
        """With this much decline a year out of a treatment's reach."""
        return replace(self, treatable=self.change - np.multiply.outer(ageing, self.years))

    def diluted(self, share: Floats | float, others: "ScoreCourse | None" = None) -> "ScoreCourse":
        """With only this share amyloid-positive. By default the others age, and vary as much."""
        rest = others or replace(self, change=self.change - self.treatable)
        p, gap = np.asarray(share)[..., None], self.change - rest.change
        within = p[..., None] * self.covariance + (1 - p[..., None]) * rest.covariance
        covariance = within + (p * (1 - p))[..., None] * outer(gap)
        return ScoreCourse(self.years, rest.change + p * gap, p * self.treatable, covariance)

    def at(self, years: Floats) -> "ScoreCourse":
        """At other visits, each with a measurement error of its own."""
        weights, noise = _interpolation(self.years, years), np.linalg.eigvalsh(self.covariance)[0]
        true = weights @ (self.covariance - noise * np.eye(self.years.size)) @ weights.T
        covariance = true + noise * np.eye(years.size)
        return ScoreCourse(years, weights @ self.change, weights @ self.treatable, covariance)

    def pilot_error(self) -> float:
        """The relative standard error of the treatable decline, in a pilot of one person."""
        variance = self.covariance[-1, -1] + self.covariance[0, 0] - 2 * self.covariance[0, -1]
        return float(np.sqrt(variance) / self.treatable[-1])


@dataclass(frozen=True, slots=True)
class EventCourse:
    """`risk` is the share found to have had the event by each visit.

    Only the share `responding` follows it and gains from treatment; the rest follow `other_risk`.
    """

    years: Floats
    risk: Floats
    responding: Floats | float = 1.0
    other_risk: Floats | float = 0.0

    @property
    def hazards(self) -> Floats:
        """Cumulative, over each gap between visits."""
        return np.diff(-np.log1p(-np.minimum(self.risk, 1 - 1e-9)))

    def free(self, design: Design | None = None) -> Floats:
        """The share still free of the event at each visit: untreated, or treated by `design`."""
        spared = design.slowing * exposure(design) if design else 0
        own = np.exp(-accumulated(self.hazards * (1 - spared)))
        return self.responding * own + (1 - self.responding) * (1 - self.other_risk)

    def diluted(self, share: Floats | float, others: "EventCourse | None" = None) -> "EventCourse":
        """By default the others have the event as often, which is the costlier case."""
        return EventCourse(
            self.years, self.risk, np.asarray(share)[..., None], (others or self).risk
        )

    def at(self, years: Floats) -> "EventCourse":
        hazard = _interpolation(self.years, years) @ accumulated(self.hazards)
        return EventCourse(years, -np.expm1(-hazard))

    def pilot_error(self) -> float:
        """The effect goes with the root of the risk."""
        return float(np.sqrt((1 - self.risk[-1]) / self.risk[-1]) / 2)


Course = ScoreCourse | EventCourse


def stacked(courses: Sequence[Course]) -> Course:
    """Undiluted courses at the same visits, on a first axis. A second is left for diluting them."""

    def each(name: str) -> Floats:
        return np.array([getattr(course, name) for course in courses])[:, None]

    first = courses[0]
    if isinstance(first, EventCourse):
        return EventCourse(first.years, each("risk"))
    return ScoreCourse(first.years, each("change"), each("treatable"), each("covariance"))


def diluted(course: Course, share: Floats | float, others: Course | None = None) -> Course:
    return course.diluted(share, others)  # type: ignore[arg-type]
