"""Before a run: what a cohort can be asked, and how many people a question has."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from prodroma.cohort.amyloid import AmyloidSource
from prodroma.cohort.dictionary import facts
from prodroma.cohort.inspection import Inspection, inspect_cohort
from prodroma.cohort.marker_spread import Spread, spread_of
from prodroma.cohort.opening import Reading
from prodroma.cohort.tables.discovery import Data, as_list
from prodroma.config import check
from prodroma.errors import ProdromaError
from prodroma.study.menu import Menu, menu_of
from prodroma.study.request import Request, from_recipe
from prodroma.study.results import Heading, SetAside
from prodroma.study.run import plan_study
from prodroma.study.trial import designer_for, on_placebo

MOST_OTHER_COLUMNS = 200


class Survey:
    """A cohort that is read once, for all that is shown of it before a run."""

    def __init__(self, data: Data, keys: Mapping[str, Any]) -> None:
        reading = check(Reading, keys, "The options")
        self._cohort = reading.open_cohort(data)
        self.inspection: Inspection = inspect_cohort(self._cohort)
        others = [header for table in self.inspection.tables for header in table.other_columns]
        own = [name for name in reading.columns if name.startswith("own_")]
        self.other_columns = list(dict.fromkeys([*own, *others]))[:MOST_OTHER_COLUMNS]

    @cached_property
    def menu(self) -> Menu:
        names = [each.name for each in self.inspection.variables]
        return menu_of(self._cohort, [*names, *self.other_columns])

    def refuse_undefined_amyloid(self) -> None:
        self._cohort.evaluate("amyloid")

    @cached_property
    def spreads(self) -> list[Spread]:
        """Of the measures of amyloid with a cut-off; without one, of the first that needs it."""
        cohort = self._cohort
        sources = [each for each in self.inspection.amyloid if each.cutoff is not None]
        if not self.inspection.amyloid:
            names = filter(cohort.has, cohort.rule.source or facts("amyloid"))
            sources = [AmyloidSource(name, cohort.label(name)) for name in names][:1]
        found = []
        for source in sources:
            with suppress(ProdromaError):
                found.append(spread_of(cohort, source))
        return list(filter(None, found))


@dataclass(frozen=True)
class Count:
    """Those whom an analysis would score, or the `reason` why it would be skipped."""

    heading: Heading
    people: int
    events: int | None
    predictors: list[str]
    flow: list[SetAside]
    reason: str | None


def request_for(data: Data, keys: Mapping[str, Any], recipe: str | None) -> Request:
    if not recipe:
        return Request(dict(keys), as_list(data))
    request, problem = from_recipe(recipe, data, keys)
    if problem:
        raise problem
    return request


def counts(request: Request) -> list[Count]:
    """It refuses whatever the run would refuse before its first fit."""
    cohort = request.open()
    study = on_placebo(request.study, cohort)
    found = []
    for plan in plan_study(study, cohort, {}):
        if study.trial and plan.jobs:
            designer_for(study, cohort, plan)
        known = plan.population.known(plan.outcome)
        found.append(
            Count(
                heading=plan.heading,
                people=int(known.members.sum()),
                events=plan.outcome.kind.events(plan.outcome, known.members),
                predictors=[cohort.label(text) for text in plan.texts],
                flow=known.flow,
                reason=plan.reason,
            )
        )
    return found
