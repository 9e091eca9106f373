"""Choosing a learner, its setting and its inputs on the inner folds of a training set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prodroma.arrays import Flags, Floats, Ints, rows_of
from prodroma.learners.base import Learner, Setting
from prodroma.learners.regression import Regression
from prodroma.stats.calibration import Recalibration, fit_recalibration
from prodroma.validation.fold import Fold
from prodroma.validation.metrics.base import Judged
from prodroma.validation.metrics.calls import ACCURACY
from prodroma.validation.metrics.catalogue import METRICS

# The race starts once this share of people is judged, and drops what trails by `HOPELESS`
# standard errors. After each further fold at most `SURVIVING` of the arms go on, down to
# `FINALISTS`.
FIRST_LAP = 0.2
HOPELESS = 2.0
SURVIVING = 0.5
FINALISTS = 12
# A learner displaces a simpler one only by more than a standard error and this share of the loss.
# To displace a linear one, a flexible one needs `LEAP` standard errors: its luck varies more.
NEGLIGIBLE = 0.01
LEAP = 2.0
AVERAGED = 3
# Learned shapes have passed tests of their own, so they need only lower the loss by this share.
SLIGHT = 0.0025
_INTERCEPT = Regression()
# An arm that races on lighter fits is forgiven the noise that they add to its loss.
FORGIVEN = 0.03


@dataclass
class Arm:
    """One learner on one view, with its whole grid, since a grid shares its work."""

    learner: Learner
    view: int
    grid: list[Setting]
    # (settings, judged people), filled fold by fold.
    held_out: Floats
    from_bag: bool = False

    @cached_property
    def raced(self) -> list[Setting]:
        return [self.learner.lighter(setting) for setting in self.grid]

    def shorten(self, hopeful: Flags) -> None:
        """The lightest penalties of a path cost the most, so they go once they are hopeless."""
        if self.learner.is_sparse:
            end = np.flatnonzero(hopeful)[-1] + 2
            self.raced, self.grid = self.raced[:end], self.grid[:end]
            self.held_out = self.held_out[:end]


@dataclass(frozen=True)
class Candidate:
    learner: Learner
    view: int
    setting: Setting
    calibration: Recalibration | None = None
    held_out: Floats | None = None


@dataclass(frozen=True, slots=True)
class Gain:
    """Losses on inner folds: of a winner that cannot be printed, and of the best that can."""

    loss: float
    learner: str
    its_loss: float


class Search:
    """`winners` is the outcome: one candidate, or a few to be averaged."""

    def __init__(self, fold: Fold) -> None:
        self.fold, self.procedure = fold, fold.procedure
        self.criterion = METRICS[fold.procedure.tune_for]
        self.y = fold.data.y[fold.train[fold.judged]]
        self.weight = fold.weight[fold.judged]
        # Where the lasso has kept nothing, there is only an intercept to fit.
        self.learners = self.procedure.learners if fold.reductions[0].size else (_INTERCEPT,)
        shape = (*fold.data.family.score_shape(len(fold.data.classes)), self.y.size)
        self.arms = [
            Arm(learner, view, grid, np.empty((len(grid), *shape)))
            for view in range(len(fold.reductions))
            for learner in self.learners
            for grid in [learner.grid(fold.view(view)[0])]
        ]
        # Every arm's mean losses on the people of the first lap, before any is dropped.
        self.first_lap: list[Floats] = []
        self.gain: Gain | None = None

    @cached_property
    def winners(self) -> list[Candidate]:
        first, procedure = self.arms[0], self.procedure
        needs_scores = procedure.ranks or any(rule.aim != "fixed" for rule in procedure.cutoffs)
        if (
            len(self.arms) == len(first.grid) == 1
            and procedure.search == "race"
            and first.learner.gives_probability
            and (first.learner.rigid or not needs_scores)
        ):
            return [Candidate(first.learner, first.view, first.grid[0])]
        return self._pick(self._run())

    def _run(self) -> list[Arm]:
        """Score arms fold by fold; returns those that finished."""
        fold, running = self.fold, self.arms
        racing = self.procedure.search == "race"
        # Out-of-bag rows helped to select the inputs, which would flatter a forest.
        if racing and self.procedure.select == "none":
            for arm in running:
                if arm.learner.has_out_of_bag(fold.view(arm.view)[0]):
                    self._from_bag(arm, arm.raced)
        only_calls = self.criterion is ACCURACY
        for number, inner in enumerate(fold.inner):
            people = np.flatnonzero(fold.inner_of == number)
            for arm in running:
                if not arm.from_bag:
                    sample, x = inner.view(arm.view)
                    learner = arm.learner if len(x) else _INTERCEPT
                    predict = learner.predict_calls if only_calls else learner.predict_grid
                    grid = arm.raced if racing else arm.grid
                    arm.held_out[..., people] = predict(sample, grid, x, inner.seed)
            inner.forget_views()
            seen = np.flatnonzero(fold.inner_of <= number)
            if len(running) > 1 and number + 1 >= FIRST_LAP * len(fold.inner):
                is_first = not self.first_lap
                if is_first or racing:
                    ahead, means = self._standings(running, seen)
                    self.first_lap = means if is_first else self.first_lap
                    running = ahead if racing else running
        for arm in running:
            if arm.from_bag:
                loss, share, _ = self._losses([arm], np.arange(self.y.size))
                arm.grid = [arm.grid[np.argmin(loss @ share)]]
                self._from_bag(arm, arm.grid)
        return running

    def _from_bag(self, arm: Arm, grid: list[Setting]) -> None:
        scores = arm.learner.out_of_bag(self.fold.view(arm.view)[0], grid, self.fold.seed)
        arm.held_out, arm.from_bag = scores[..., self.fold.judged], True

    def _loss(self, scores: Floats, people: Ints) -> Floats:
        fold = self.fold
        events = rows_of(fold.data.event, fold.train[fold.judged[people]])
        return self.criterion.losses(scores, Judged(self.y[people], fold.inner_of[people], events))

    def _losses(self, arms: list[Arm], people: Ints) -> tuple[Floats, Floats, Ints]:
        """Losses of all the arms' settings, the people's shares, and where each arm starts."""
        scores = []
        for arm in arms:
            score = arm.held_out[..., people]
            if self.criterion.needs_probability and not arm.learner.gives_probability:
                y, weight = self.y[people], self.weight[people]
                score = np.array([fit_recalibration(y, row, weight).apply(row) for row in score])
            scores.append(score)
        loss = self._loss(np.concatenate(scores), people)
        starts = np.cumsum([0] + [len(arm.grid) for arm in arms[:-1]])
        return loss, self.weight[people] / self.weight[people].sum(), starts

    def _standings(self, arms: list[Arm], people: Ints) -> tuple[list[Arm], list[Floats]]:
        loss, share, starts = self._losses(arms, people)
        racing = self.procedure.search == "race"
        mean = loss @ share
        mean *= np.repeat(
            [1 - FORGIVEN * (racing and arm.raced != arm.grid) for arm in arms],
            [len(arm.grid) for arm in arms],
        )
        leader = np.argmin(mean)
        hopeful = mean - mean[leader] <= HOPELESS * standard_errors(loss, loss[leader], share)
        ranking = np.argsort(np.minimum.reduceat(mean.round(12), starts), kind="stable")
        places = ranking[np.logical_or.reduceat(hopeful, starts)[ranking]]
        # The rest must beat the simplest learner to be chosen. Were it dropped, luck would win.
        simplest = self.learners[0]
        standard = [
            index for index in ranking if arms[index].learner is simplest and simplest.rigid
        ]
        standard = standard[:FINALISTS]
        # Nor is the best regression dropped, since trees are averaged with it and weighed by it.
        if self.procedure.average:
            standard += [index for index in ranking if arms[index].learner.is_coefficients][:1]
        kept = sorted({*places[: max(FINALISTS, round(SURVIVING * len(arms)))], *standard})
        for index in kept if racing else ():
            own = slice(starts[index], starts[index] + len(arms[index].grid))
            arms[index].shorten(hopeful[own] | (mean[own] == mean[own].min()))
        return [arms[index] for index in kept], np.split(loss @ share, starts[1:])

    def _pick(self, arms: list[Arm]) -> list[Candidate]:
        loss, share, starts = self._losses(arms, np.arange(self.y.size))
        mean = (loss @ share).round(12)
        # Within an arm the best setting wins, and the simplest of equals, as in caret.
        settings = [int(np.argmin(part)) for part in np.split(mean, starts[1:])]
        loss, mean = loss[starts + settings], mean[starts + settings]
        # Each learner is entered once, on its best view.
        entries = [
            min(own, key=lambda index: mean[index])
            for learner in self.learners
            if (own := [index for index, arm in enumerate(arms) if arm.learner is learner])
        ]
        field = [[self._candidate(arms[index], settings[index])] for index in entries]
        loss, mean = loss[entries], mean[entries]
        ranked = [field[index][0] for index in np.argsort(mean, kind="stable")]
        if self.procedure.average and len(team := self._team(ranked)) > 1:
            pooled = held_out_mean(team)[None]
            team_loss = self._loss(pooled, np.arange(self.y.size))
            field, loss = [*field, team], np.concatenate([loss, team_loss])
            mean = (loss @ share).round(12)
        champion = 0
        for challenger in range(1, len(field)):
            error = standard_errors(loss[[challenger]], loss[champion], share)[0]
            fall = mean[champion] - mean[challenger]
            if self._displaces(field[challenger], field[champion], fall, error, mean[champion]):
                champion = challenger
        plain = [index for index, entry in enumerate(field) if _are_coefficients(entry)]
        if plain and champion not in plain:
            best = min(plain, key=lambda index: mean[index])
            self.gain = Gain(float(mean[champion]), field[best][0].learner.name, float(mean[best]))
        return field[champion]

    def _team(self, ranked: list[Candidate]) -> list[Candidate]:
        """Regressions are much alike, so beside other learners only the best has a place."""
        regressions = [each for each in ranked if each.learner.is_coefficients]
        if not all(learner.is_coefficients for learner in self.learners):
            ranked = [each for each in ranked if not any(each is r for r in regressions[1:])]
        return ranked[:AVERAGED]

    def _displaces(
        self, new: list[Candidate], old: list[Candidate], fall: float, error: float, loss: float
    ) -> bool:
        if self.criterion.has_long_tail:
            is_leap = _are_coefficients(old) and not _are_coefficients(new)
            return fall > max((LEAP if is_leap else 1) * error, NEGLIGIBLE * loss)
        is_leap = _are_coefficients(old) and not any(each.learner.is_coefficients for each in new)
        if fall > max((LEAP if is_leap else 1) * error, NEGLIGIBLE * loss):
            return True
        (first, *others) = new
        if others or not first.learner.learns_shapes or fall <= SLIGHT * loss:
            return False
        return not first.learner.is_straight(self.fold.view(first.view)[0])

    def _candidate(self, arm: Arm, setting: int) -> Candidate:
        score, calibration = arm.held_out[setting], None
        if not arm.learner.gives_probability:
            calibration = fit_recalibration(self.y, score, self.weight)
            score = calibration.apply(score)
        return Candidate(arm.learner, arm.view, arm.grid[setting], calibration, score)


def standard_errors(loss: Floats, leader: Floats, weight: Floats) -> Floats:
    """Of each candidate's mean loss minus the leader's. The weights add up to 1."""
    gap = loss - leader
    return np.sqrt((gap - (gap @ weight)[:, None]) ** 2 @ weight**2)


def _are_coefficients(candidates: list[Candidate]) -> bool:
    return all(each.learner.is_coefficients for each in candidates)


def held_out_mean(candidates: list[Candidate]) -> Floats:
    return np.mean([c.held_out for c in candidates if c.held_out is not None], axis=0)
