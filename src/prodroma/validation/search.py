"""Choosing a learner, its setting and its inputs on the inner folds of a training set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prodroma.arrays import Flags, Floats, Ints, rows_of
from prodroma.learners.base import Learner, Setting
from prodroma.learners.blend import Blend, Part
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
# A regression that trails the best by z standard errors keeps exp(-z² / TOLERANCE) of its weight in
# a blend, and is left out if its share is then under `LEAST_SHARE`.
TOLERANCE, LEAST_SHARE = 4.0, 0.05
# So it stays in the race until it trails by `NO_SHARE`. Trees must end well ahead, and go sooner.
NO_SHARE, NO_LEAP = 3.5, 1.0
# Plain regression has confidence intervals, so it stands for a blend if its predictions differ by
# less than this share of their variance, from the blend's and from those of a better `gam`.
ALIKE = 0.01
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
        # Out-of-bag rows would flatter a forest if they helped to select the inputs, or if it
        # has seen their sites.
        if racing and self.procedure.select == "none" and not self.procedure.scheme.needs_sites:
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
        limit = np.repeat([self._limit(arm) for arm in arms], [len(arm.grid) for arm in arms])
        hopeful = mean - mean[leader] <= limit * standard_errors(loss, loss[leader], share)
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
            best = own.start + np.argmin(mean[own])
            errors = standard_errors(loss[own], loss[best], share)
            arms[index].shorten(mean[own] - mean[best] <= HOPELESS * errors)
        return [arms[index] for index in kept], np.split(loss @ share, starts[1:])

    def _limit(self, arm: Arm) -> float:
        """The standard errors by which it may trail and stay in the race."""
        if not self.procedure.average or not any(each.blend_prior for each in self.learners):
            return HOPELESS
        return NO_SHARE if arm.learner.is_coefficients else NO_LEAP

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
        alone = [self._candidate(arms[index], settings[index]) for index in entries]
        loss = loss[entries]
        if self.procedure.average:
            alone = self._with_blend(alone, loss, share)
            loss = self._losses_of([[each] for each in alone])
        field = [[each] for each in alone]
        ranked = [alone[index] for index in np.argsort((loss @ share).round(12), kind="stable")]
        if self.procedure.average and len(ranked) > 1:
            field.append(ranked[:AVERAGED])
            loss = np.concatenate([loss, self._losses_of(field[-1:])])
        mean, champion = (loss @ share).round(12), 0
        for challenger in range(1, len(field)):
            error = standard_errors(loss[[challenger]], loss[champion], share)[0]
            is_leap = _are_coefficients(field[champion]) and not _are_coefficients(
                field[challenger]
            )
            needed = max((LEAP if is_leap else 1) * error, NEGLIGIBLE * mean[champion])
            if mean[champion] - mean[challenger] > needed:
                champion = challenger
        plain = [index for index, each in enumerate(alone) if each.learner.is_coefficients]
        if plain and not _are_coefficients(field[champion]):
            best = min(plain, key=lambda index: mean[index])
            self.gain = Gain(float(mean[champion]), alone[best].learner.name, float(mean[best]))
        return field[champion]

    def _losses_of(self, teams: list[list[Candidate]]) -> Floats:
        return self._loss(np.array([held_out_mean(team) for team in teams]), np.arange(self.y.size))

    def _with_blend(self, field: list[Candidate], loss: Floats, share: Floats) -> list[Candidate]:
        """One regression in place of all. Inner folds are too noisy to pick it from among them."""
        penalised = [index for index, each in enumerate(field) if each.learner.blend_prior]
        if not penalised:
            return field
        best = min(penalised, key=lambda index: loss[index] @ share)
        sample = self.fold.view(field[best].view)[0]
        errors = standard_errors(loss, loss[best], share)
        behind = (loss - loss[best]) @ share / np.maximum(errors, 1e-12)
        weights = np.exp(-(np.maximum(behind, 0) ** 2) / TOLERANCE)
        for index, each in enumerate(field):
            # On a wide table, a ridge would have new people measured on everything.
            is_dense = not (each.learner.is_sparse or each.learner.learns_shapes)
            is_costly = is_dense and len(sample.x) > sample.y.size and index != best
            fits_in = each.view == field[best].view and not is_costly
            weights[index] *= each.learner.blend_prior if fits_in else 0
        weights[weights < LEAST_SHARE * weights.sum()] = 0
        blend = _blended(field, weights / weights.sum())
        others = [each for each in field if not each.learner.blend_prior]
        for index, each in enumerate(field):
            if isinstance(each.learner, Regression):
                others = [other for other in others if other is not each]
                better = [field[i] for i in np.flatnonzero(loss @ share < loss[index] @ share)]
                shaped = [other for other in better if other.learner.learns_shapes]
                is_alike = all(_are_alike(each, other) for other in (blend, *shaped))
                blend = each if is_alike or behind[index] < -LEAP else blend
        return [blend, *others]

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


def _blended(field: list[Candidate], shares: Floats) -> Candidate:
    kept = [field[index] for index in np.flatnonzero(shares)]
    if len(kept) == 1:
        return kept[0]
    pairs = list(zip(kept, shares[shares > 0].tolist(), strict=True))
    blend = Blend(parts=tuple(Part(each.learner, each.setting, share) for each, share in pairs))
    held_out = np.sum([share * held_out_mean([each]) for each, share in pairs], axis=0)
    return Candidate(blend, kept[0].view, blend.setting, None, held_out)


def _are_alike(one: Candidate, other: Candidate) -> bool:
    first, second = held_out_mean([one]), held_out_mean([other])
    return bool((first - second).var(axis=-1).sum() < ALIKE * second.var(axis=-1).sum())


def _are_coefficients(candidates: list[Candidate]) -> bool:
    return all(each.learner.is_coefficients for each in candidates)


def held_out_mean(candidates: list[Candidate]) -> Floats:
    return np.mean([c.held_out for c in candidates if c.held_out is not None], axis=0)
