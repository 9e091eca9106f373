"""The people of a cohort who could be enrolled, and their endpoint as a sample to size from."""

from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.expressions.values import Values
from prodroma.stats.estimate import Estimate
from prodroma.trials.course import DesignError, EventCourse, ScoreCourse
from prodroma.trials.criteria import correlation
from prodroma.trials.endpoints import LEAST_FOLLOWED, EventSample, Sample, slack_of
from prodroma.trials.enrichment import LEAST_SELECTED, Enrichment
from prodroma.trials.fresh_baseline import Selection, fresh_baseline
from prodroma.trials.options import Trial
from prodroma.trials.screening import Approached
from prodroma.trials.trajectories import Scores, ScoreSample
from prodroma.validation.out_of_fold import OutOfFold

# In standard errors.
BEYOND_DOUBT = 3


@dataclass(frozen=True, kw_only=True)
class Pilot:
    """The people of a cohort who could be enrolled, and what selects among them."""

    members: Flags
    conditions: tuple[str, ...]
    predictors: tuple[str, ...]
    outcome_text: str
    # For everyone in the cohort; `None` where a higher prediction is always worse.
    outcome: Values | None
    approached: Approached | None


def _turned(figure: Estimate, sign: int) -> Estimate:
    ends = (figure.low, figure.high)[::sign]
    return Estimate(*(None if each is None else sign * each for each in (figure.estimate, *ends)))


class Candidates:
    def __init__(self, options: Trial, cohort: Cohort, pilot: Pilot, seed: int) -> None:
        self.options, self.cohort = options, cohort
        self.pilot, self.seed = pilot, seed
        self.notes: list[str] = []
        self.design, self.ageing = options.but(), Estimate(0.0)
        self.endpoint = cohort.evaluate(options.endpoint)
        self.kind: type = EventCourse if self.endpoint.kind == "event" else ScoreCourse
        if self.kind is EventCourse:
            if options.ageing is not None or options.adjust:
                raise StudyError(
                    "[trial] ageing and adjust are for a score, not a time to an event."
                )
            if "analysis" not in options.model_fields_set:
                self.design = options.but(analysis="logrank")
            followed = self.endpoint.data[pilot.members] >= options.visits[-1] - slack_of(options)
            self._refuse_extrapolation(int(followed.sum()))
            return
        self.visits, self.endpoint = (
            cohort.follow_up(),
            cohort.evaluate(options.endpoint, by_visit=True),
        )
        if self.endpoint.kind != "number":
            raise StudyError(
                "[trial] endpoint must be a score, or a time such as time_to(cdr_global >= 1), "
                "and "
                f"{options.endpoint} is neither."
            )
        in_pilot = np.isin(self.visits.person, np.arange(len(cohort.ids))[pilot.members])
        cohort.refuse_undefined(options.endpoint, self.endpoint, in_pilot)
        self.scores = self._scores(pilot.members)
        reaching = self.scores.person[self.scores.time >= options.visits[-1] - slack_of(options)]
        self._refuse_extrapolation(np.unique(reaching).size)
        trend = self.scores.line()
        is_rising = trend is None or trend.coefficients[1] > 0
        self.sign = {"higher": 1, "lower": -1}.get(
            self.endpoint.worse or "", 1 if is_rising else -1
        )
        self.ageing = self._ageing()

    def _refuse_extrapolation(self, followed: int) -> None:
        if followed < LEAST_FOLLOWED:
            raise StudyError(
                f"The trial lasts {self.options.visits[-1]:g} years, but fewer than "
                f"{LEAST_FOLLOWED} eligible people have {self.options.endpoint} at about that "
                "time. "
                "Decline is not extrapolated: give [trial] visits in years, ending where the "
                "cohort has a visit."
            )

    def _scores(self, members: Flags, sign: int = 1) -> Scores:
        return Scores.of(self.visits, sign * self.endpoint.data, members, self.design)

    def _ageing(self) -> Estimate:
        stated = self.options.ageing
        if not isinstance(stated, str):
            if self.sign * (stated or 0) < 0:
                raise StudyError(
                    f"[trial] ageing is {stated:g}, but decline "
                    f"{'raises' if self.sign > 0 else 'lowers'} "
                    f"{self.options.endpoint}. That sign would add to what treatment can slow."
                )
            return Estimate(stated or 0.0)
        if not (model := self._scores(self.cohort.condition(stated).data == 1).line()):
            raise StudyError(
                f"[trial] ageing: too few people with {stated} have repeated visits. Give a slope "
                "instead, or remove the key."
            )
        if self.sign * model.coefficients[1] < 0:
            self.notes.append(
                f"People with {stated} do not decline, so nothing is subtracted for ageing."
            )
            return Estimate(0.0)
        return Estimate.normal(model.coefficients[1], model.covariance[1, 1])

    def _is_high_good(self, held: OutOfFold) -> bool:
        """Whether a high outcome goes with less decline, as `change(mmse, 2)` and "stable" do.

        The outcome is compared with the endpoint, never a prediction, so noise cannot gain by it.
        """
        if (values := self.pilot.outcome) is None:
            return False
        event, outcome = self.endpoint.event, values.data[held.people]
        decline = self.sign * self.scores.changes() if event is None else event[held.people]
        z = correlation(outcome, decline) * np.sqrt((~np.isnan(outcome + decline)).sum())
        if abs(z) > BEYOND_DOUBT:
            return bool(z < 0)
        return not values.is_yes_no and values.worse == "lower"

    def _score_sample(self, prognosis: Floats) -> ScoreSample:
        pilot, design, fresh = self.pilot, self.design, None
        if not design.visits[0]:
            chosen = Selection(pilot.members, pilot.conditions, pilot.predictors, prognosis)
            turned, until = self.sign * self.endpoint.data, design.visits[-1] + slack_of(design)
            fresh = fresh_baseline(self.cohort, self.options.endpoint, turned, chosen, until)
        scores, ageing = self._scores(pilot.members, self.sign), _turned(self.ageing, self.sign)
        varying = prognosis - prognosis.mean() if prognosis.std() > 0.01 else None
        return ScoreSample(design, scores, self.sign, ageing, self.seed, varying, fresh)

    def enrichment(self, held: OutOfFold) -> Enrichment:
        assert held.ranks is not None
        ranks, scores = held.ranks, held.predictions
        if self._is_high_good(held):
            if self.options.selected == "positive":
                raise DesignError(
                    f"Those with {self.pilot.outcome_text} decline less than the rest. Make "
                    "decline the outcome, or give [trial] selected as a share."
                )
            ranks, scores = 1 - ranks, -scores
        if self.kind is EventCourse:
            sample: Sample = EventSample(self.design, self.endpoint, self.pilot.members)
        else:
            sample = self._score_sample(ranks.mean(axis=0))
        return Enrichment(sample, ranks, scores, self.design)

    def others(self, members: Flags, sign: int) -> tuple[Sample, Floats] | None:
        """Another group and its weights, if enough of it are followed."""
        weights = np.ones(members.sum())
        if weights.size < LEAST_SELECTED:
            return None
        try:
            if self.kind is EventCourse:
                sample: Sample = EventSample(self.design, self.endpoint, members)
            else:
                sample = ScoreSample(
                    self.design, self._scores(members, sign), sign, Estimate(0.0), self.seed
                )
            sample.refuse_too_few(weights, "them")
        except DesignError:
            return None
        return sample, weights
