"""The planner's keys, and the course and the funnel that they describe."""

from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from prodroma.arrays import Floats
from prodroma.number_parsing import refuse_fraction_among_commas
from prodroma.trials.course import Course, EventCourse, outer
from prodroma.trials.funnel import SENSITIVITIES, SHARES, Budget, Funnel, Test, or_assumed
from prodroma.trials.normal_scores import risk_if_selected, selection, sensitivity_at
from prodroma.trials.options import Amount, Design, Figures, Protocol, Rate, Share, key
from prodroma.trials.results import STAGES
from prodroma.trials.stated import BY_VISIT, StatedCourse, is_given

Auc = Annotated[float, Field(gt=0.5, lt=1)]
UpToAll = Annotated[float, Field(gt=0, le=1)]
Capacity = Annotated[float, Field(ge=1, le=1e12)]
USUAL_INTERVAL = 0.5
RISK_CUTOFFS = np.arange(0.05, 0.96, 0.05).round(2)
EXAMPLE = {
    "slope": 0.6,
    "slope_variance": 0.4,
    "residual_variance": 0.4,
    "intercept_variance": 0.6,
    "covariance": 0,
}
_CLASSES = np.array([True, False])


def describes_otherwise(keys: dict[str, Any]) -> bool:
    """Whether the keys give a course that is no straight line."""
    return any(is_given(keys.get(name)) for name in (*BY_VISIT, "event_risk"))


def _with_clear_commas(visits: object) -> object:
    """Late visits are dropped, so 0,5 meant as half a year would pass unseen."""
    if isinstance(visits, str):
        refuse_fraction_among_commas(visits, "the list")
    return visits


class Assumptions(StatedCourse, Protocol):
    """The defaults are an example, and come from no study. docs/trials.md explains each key."""

    duration: Annotated[float, Field(ge=0.1, le=1000)] = key(
        2, "Duration", "In years; the last visit."
    )
    earlier_visits: Annotated[Figures, BeforeValidator(_with_clear_commas)] = key(
        (), "Visits before the last", "By default, every six months."
    )
    dropout: Rate = key(0.1, "Dropout a year", "The share lost each year.")

    prevalence: UpToAll = key(0.5, "Amyloid among those approached", "As a share.")
    eligible: UpToAll = key(1, "Meet the other entry criteria", "The share of those approached.")
    risk_auc: Auc = key(0.8, "AUC of the risk model", "For amyloid.")
    risk_cutoff: Share | None = key(None, "Risk model cut-off", "Those at this risk or more go on.")
    blood_auc: Auc = key(0.92, "AUC of the blood test", "For amyloid.")
    blood_sensitivity: Share | None = key(None, "Blood test, lower cut-off", "As its sensitivity.")
    blood_rule_in: Share | None = key(
        None, "Blood test, upper cut-off", "As its sensitivity; those above it skip the scan."
    )
    confirm: bool = key(True, "Confirm amyloid by PET or CSF", "")
    least_purity: UpToAll = key(
        0.9, "Least share amyloid-positive", "In the cheapest and fastest designs."
    )
    selected: Annotated[float, Field(ge=0.01, le=1)] = key(
        1, "Selected by prognosis", "As a share."
    )
    correlation: Annotated[float, Field(gt=-1, lt=1)] = key(
        0.4, "Correlation of prognosis with decline", ""
    )
    adjust: bool = key(False, "Adjust for the prognostic score", "")

    prices: dict[str, Amount] = Field(default={}, validate_default=True)
    capacities: dict[str, Capacity] = Field(default={}, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _with_example(cls, stated: Any) -> Any:
        return (
            EXAMPLE | stated
            if isinstance(stated, dict) and not describes_otherwise(stated)
            else stated
        )

    @field_validator("prices", "capacities")
    @classmethod
    def _for_every_stage(cls, stated: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        if stated.keys() - STAGES:
            raise ValueError(f"the stages are {', '.join(STAGES)}")
        return or_assumed(stated, info.field_name or "")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.blood_rule_in and not self.confirm:
            raise ValueError("the blood test's upper cut-off spares a scan, so it needs PET or CSF")
        if (self.blood_rule_in or 0) > (self.blood_sensitivity or 1):
            raise ValueError(
                "no more people can pass the blood test's upper cut-off than pass its lower one"
            )
        if self.adjust and self.event_risk:
            raise ValueError("adjust is for a score, not an event")
        if min(self.earlier_visits, default=0) < 0:
            raise ValueError("earlier_visits are years after baseline")
        if max(self.earlier_visits, default=0) >= max(6, 3 * self.duration):
            raise ValueError("earlier_visits look like months. Give years, as in 0, 0.5, 1")
        return self

    @property
    def visits(self) -> tuple[float, ...]:
        """Baseline, each earlier visit that the trial lasts beyond, and the last."""
        earlier = self.earlier_visits or np.arange(0, self.duration, USUAL_INTERVAL).tolist()
        return (*sorted({0.0, *(t for t in earlier if t < self.duration - 1e-3)}), self.duration)

    @property
    def trial(self) -> Design:
        return self.design(self.visits)

    @property
    def budget(self) -> Budget:
        return Budget(self.prices, self.capacities, self.trial)

    def _loadings(self, years: Floats, covariance: Floats) -> Floats:
        """Each visit's covariance with true decline in SDs: the slope, or else the last change."""
        if self.slope is None:
            towards = covariance[:, -1] - covariance[:, 0]
            return towards / np.sqrt(towards[-1] - towards[0])
        between = self.line().between
        loadings = (between[0, 1] + between[1, 1] * years) / np.sqrt(between[1, 1] or 1)
        # A run's own covariance may hold less than its straight line does.
        return loadings / np.sqrt(max(loadings @ np.linalg.solve(covariance, loadings), 1))

    def selecting(self, course: Course, share: float) -> Course:
        """The course of this share with the worst prognosis, as the analysis sees it."""
        if share == 1 and not self.adjust:
            return course
        if isinstance(course, EventCourse):
            return replace(course, risk=risk_if_selected(course.risk, share, self.correlation))
        faster, lost = selection(share, self.correlation)
        loadings = self._loadings(course.years, course.covariance)
        extra = faster * (loadings - loadings[0])
        explained = self.correlation**2 if self.adjust else lost
        return replace(
            course,
            change=course.change + extra,
            treatable=course.treatable + extra,
            covariance=course.covariance - explained * outer(loadings),
        )

    def funnel(self, with_grid: bool = False) -> tuple[Funnel, list[float], tuple[int, ...]]:
        """Of the stated cut-offs and share, and of a grid of others to search.

        Also the shares selected, and the place of the stated design.
        """

        def offered(grid: Floats, *stated: float | None) -> list[float]:
            return sorted({*(grid.tolist() if with_grid else ()), *filter(None, stated)})

        stated = [self.blood_sensitivity, self.blood_rule_in]
        cutoffs = offered(RISK_CUTOFFS, self.risk_cutoff)
        levels = offered(SENSITIVITIES, *stated)[::-1]
        shares = offered(SHARES, 1.0, self.selected)[::-1]
        found = np.maximum(
            [sensitivity_at(each, self.risk_auc, self.prevalence) for each in cutoffs], 1e-300
        )
        risk = Test.binormal(self.risk_auc, _CLASSES, found)
        funnel = Funnel(
            weight=np.array([self.prevalence, 1 - self.prevalence]),
            positive=_CLASSES,
            eligible=np.full(2, self.eligible),
            risk=replace(risk, cutoffs=(None, *cutoffs)),
            blood=Test.binormal(self.blood_auc, _CLASSES, np.array(levels)),
            rules_in=self.confirm,
            confirms=self.confirm,
            prognosis=np.outer(shares, np.ones(2)),
            least_purity=self.least_purity,
        )
        blood = [[None, *levels].index(each) for each in stated]
        at = (funnel.risk.cutoffs.index(self.risk_cutoff), *blood, shares.index(self.selected))
        return funnel, shares, at
