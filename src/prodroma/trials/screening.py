"""From a study's [trial.funnel] and its cohort to who passes each stage of screening."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.cohort import Cohort
from prodroma.errors import ProdromaError, StudyError
from prodroma.expressions.values import Values
from prodroma.stats.roc import delong
from prodroma.stats.zones import ZONES
from prodroma.trials.criteria import criteria_in, meeting
from prodroma.trials.funnel import Budget, Funnel, Test, or_assumed
from prodroma.trials.normal_scores import auc_through
from prodroma.trials.options import BloodStage, Design, FunnelOptions, Screen, Stage
from prodroma.trials.results import STAGES

LEAST_PASSING = 10


class Approached(NamedTuple):
    """`risks` are of amyloid, out of fold, as (repeats, people)."""

    people: Ints
    positive: Flags
    risks: Floats | None


class Screening:
    """Those approached are the cohort's people who meet the funnel's `where`."""

    def __init__(
        self,
        options: FunnelOptions,
        cohort: Cohort,
        approached: Approached | None,
        conditions: tuple[str, ...],
    ) -> None:
        self.options, self.cohort, self.n_people = options, cohort, len(cohort.ids)
        self.basis = {"prognosis": "the cohort, out of fold"}
        self.aucs: dict[str, float] = {}
        self.people: Ints | None = None
        self.amyloid: Values | None = None
        self.positive = np.ones(1, dtype=bool)
        if options.risk or options.blood or options.confirm:
            if not (approached or options.prevalence):
                raise StudyError(
                    "[trial.funnel] needs where, for who in the cohort would be approached before "
                    "any amyloid test, or else prevalence."
                )
            self.people = approached.people if approached else None
            self.positive = approached.positive if approached else np.array([True, False])
            with suppress(ProdromaError):
                self.amyloid = cohort.condition("amyloid")
        sources = self.amyloid.sources if self.amyloid else frozenset()
        others = [
            c for c in criteria_in(cohort, conditions) if not cohort.condition(c).sources & sources
        ]
        self.meets_others = meeting(cohort, others)
        self.risk = self._test("risk", options.risk, approached.risks if approached else None)
        self.blood = self._test("blood", options.blood, self._blood_scores())

    def _blood_scores(self) -> Floats | None:
        blood = self.options.blood
        if (
            self.people is None
            or not (blood and blood.marker)
            or (not self.cohort.has_all(blood.marker) and (blood.auc or blood.sensitivity))
        ):
            return None
        values = self.cohort.evaluate(blood.marker)
        known = values.known[self.people]
        if (
            values.kind != "number"
            or min((known & self.positive).sum(), (known & ~self.positive).sum()) < LEAST_PASSING
        ):
            raise StudyError(
                f"[trial.funnel.blood] marker must be a number that {LEAST_PASSING} people with "
                f"amyloid and {LEAST_PASSING} without have."
            )
        marker = values.data[self.people]
        # A marker outside the dictionary points whichever way it does in this cohort.
        is_lower = np.median(marker[known & self.positive]) < np.median(marker[known])
        self._blood_sign = -1 if (values.worse == "lower" if values.worse else is_lower) else 1
        return self._blood_sign * marker[None]

    def _test(self, name: str, stage: Screen | None, scores: Floats | None) -> Test:
        if stage is None:
            return Test.unused(self.positive.size)
        self.basis[name] = (
            "stated accuracy"
            if scores is None
            else {"risk": "the cohort, out of fold", "blood": "the cohort"}[name]
        )
        if scores is not None:
            known = ~np.isnan(scores[0])
            areas = [delong(self.positive[known], each[known]).estimate or 0.5 for each in scores]
            self.aucs[name] = float(np.mean(areas))
            return Test.measured(scores, self.positive)
        if isinstance(stage, BloodStage) and stage.counts:
            counts = np.array([stage.counts[zone] for zone in ZONES if zone in stage.counts])
            below = counts.cumsum(axis=0)[:-1] / counts.sum(axis=0)
            self.basis[name] = "the test's counts"
            self.aucs[name] = auc_through(*np.clip([1 - below[0, 0], below[0, 1]], 0.001, 0.999))
            return Test.stated(1 - below[:, 0], below[:, 1], self.positive)
        if stage.sensitivity and stage.specificity:
            self.aucs[name] = auc_through(stage.sensitivity, stage.specificity)
            return Test.stated(
                np.array([stage.sensitivity]), np.array([stage.specificity]), self.positive
            )
        if stage.auc:
            self.aucs[name] = stage.auc
            return Test.binormal(stage.auc, self.positive)
        measure = "predictors" if name == "risk" else "marker"
        raise StudyError(
            f"[trial.funnel.{name}] needs {measure} from the cohort, or auc, or sensitivity and "
            "specificity."
        )

    def weights(self, counts: Floats) -> Floats:
        """Of those approached, when each of the cohort's people counts this many times."""
        own = np.ones(self.positive.size) if self.people is None else counts[self.people]
        if not (share := self.options.prevalence) or self.positive.all():
            return own / own.sum()
        totals = np.maximum([own @ self.positive, own @ ~self.positive], 1)
        return own * np.where(self.positive, share / totals[0], (1 - share) / totals[1])

    def _eligible(self) -> Floats:
        """Those of whom it is not known pass as their class does."""
        stated = self.options.eligible or 1.0
        if self.people is None:
            return np.full(self.positive.size, stated)
        met = self.meets_others[self.people]
        for members in (self.positive, ~self.positive):
            known = members & ~np.isnan(met)
            met[members & ~known] = met[known].mean() if known.any() else 1
        return stated * met

    def funnel(self, scored: Ints, chosen: Floats, positive: Floats) -> Funnel:
        """`chosen` is (shares, scored): who is selected by prognosis. `positive` weights them."""
        options = self.options
        passes = np.repeat(
            (chosen @ positive / positive.sum())[:, None], self.positive.size, axis=1
        )
        if self.people is not None:
            _, here, there = np.intersect1d(self.people, scored, return_indices=True)
            passes[:, here] = chosen[:, there]
        return Funnel(
            weight=self.weights(np.ones(self.n_people)),
            positive=self.positive,
            eligible=self._eligible(),
            risk=self.risk,
            blood=self.blood,
            rules_in=bool(options.confirm and options.blood and options.blood.cutoffs == 2),
            confirms=options.confirm is not None,
            prognosis=passes,
            least_purity=options.least_purity,
            least_yield=0.0 if self.people is None else LEAST_PASSING / self.people.size,
        )

    def passing(self, scored: Ints, risk: int, blood: int) -> Floats:
        """Each one's chance of passing these cut-offs. Those not approached pass as others do."""
        own = self.risk.passes[risk] * self.blood.passes[blood]
        found = np.full(self.n_people, own[self.positive].mean())
        if self.people is not None:
            found[self.people] = own
        return found[scored]

    def budget(self, design: Design) -> Budget:
        stages: dict[str, Stage] = {name: getattr(self.options, name) or Stage() for name in STAGES}
        prices = {name: stage.cost for name, stage in stages.items()}
        capacities = {name: stage.capacity for name, stage in stages.items()}
        return Budget(or_assumed(prices, "prices"), or_assumed(capacities, "capacities"), design)

    def in_own_units(self, choices: dict[str, Any]) -> dict[str, Any]:
        """A marker that is low in amyloid was turned for the search."""
        cutoffs = {
            name: cutoff if name == "risk" or cutoff is None else self._blood_sign * cutoff
            for name, cutoff in choices["cutoffs"].items()
        }
        return choices | {"cutoffs": cutoffs}
