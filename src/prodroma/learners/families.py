"""The likelihood of each task, as R's `glm` has a family: all that a learner knows of a response.

A family lacks what makes no sense for it, so a learner that is given the wrong one fails at once.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from scipy.special import expit

from prodroma.arrays import Flags, Floats, Ints
from prodroma.learners.linear import ClassLinear, Linear, Link, class_probabilities, least_squares
from prodroma.learners.screening import expected_events
from prodroma.stats.calibration import NEARLY_CERTAIN, log_odds
from prodroma.stats.class_regression import ROUGHLY_SETTLED, ClassRegression, OrderedRegression
from prodroma.stats.cox import fit_cox
from prodroma.stats.elastic_net import elastic_net_path
from prodroma.stats.logistic import SETTLED, fit_coefficients, fit_logistic
from prodroma.stats.ridge import LOGISTIC, SQUARED, ridge_path

if TYPE_CHECKING:
    from prodroma.learners.base import Sample

Task = Literal["binary", "number", "survival", "classes", "ordered"]
# Up to so many columns, a ridge is as quick by the lasso's kernel.
FEW_COLUMNS = 16
# From some rows' predictions, as (..., draws, rows), and those rows.
Ratio = Callable[[Floats, Ints], Floats]


class Family(ABC):
    """A path is the coefficients at each of some falling penalties, intercept first."""

    # Whether leave-one-out must also hold out a person of the other class.
    is_held_out_in_pairs: ClassVar[bool]
    # Of a family with one linear score.
    link: ClassVar[Link]
    # Of a family that the kernels know: its loss, and how a forest grows on it.
    loss: ClassVar[int]
    least_to_split: ClassVar[float]
    two_classes: ClassVar[bool]
    # Of a family of classes.
    ordered: ClassVar[bool]

    @abstractmethod
    def strata(self, y: Floats, event: Floats | None, scored: Flags) -> Ints:
        """What folds should be balanced on. Where `y` is unknown, it may say anything."""

    @abstractmethod
    def regress(self, sample: "Sample") -> Linear | ClassLinear:
        """Without a penalty."""

    def coefficients(self, sample: "Sample") -> Floats:
        """Those of `regress`, if they can be had sooner alone."""
        return self.regress(sample).coefficients

    def largest_penalty(self, sample: "Sample") -> float:
        """The least at which the lasso keeps every term out."""
        raise NotImplementedError

    def penalty_path(
        self, sample: "Sample", penalties: Floats, alpha: float = 1.0, roughly: bool = True
    ) -> Floats:
        """Of the elastic net. `roughly` is close enough to compare the penalties."""
        raise NotImplementedError

    def ridge_path(self, sample: "Sample", penalties: Floats, roughly: bool) -> Floats:
        return self.penalty_path(sample, penalties, 0.0, roughly)

    def intercepts(self, path: Floats, means: Floats) -> Floats:
        """Of a path that was fitted to columns less their `means`, for the columns themselves."""
        return path[..., :1] - path[..., 1:] @ means[:, None]

    def line(self, coefficients: Floats) -> Linear | ClassLinear:
        return Linear(coefficients, self.link)

    def mean(self, score: Floats) -> Floats:
        """The inverse of the link."""
        return score

    def linked(self, mean: float) -> float:
        return mean

    def predict_path(self, sample: "Sample", path: Floats, x: Floats) -> Floats:
        return self.mean(path[:, :1] + path[:, 1:] @ x)

    def score_shape(self, n_classes: int) -> tuple[int, ...]:
        """Of one person's score. People are always on the last axis."""
        return ()

    def completed(self, sample: "Sample", predicted: Floats) -> Floats:
        """The predictions of a fit to this sample, in the shape that every fold gives them."""
        return predicted

    def deviance(self, y: Floats, predicted: Floats) -> Floats:
        raise NotImplementedError

    def questions(self, sample: "Sample") -> list["Sample"]:
        """Samples of one linear score each."""
        return [sample]

    def screened(self, sample: "Sample") -> Floats:
        """What a telling column is correlated with, as (responses, rows)."""
        return np.array([question.y for question in self.questions(sample)])

    def working(self, sample: "Sample", line: Floats) -> tuple[Floats, Floats, Floats]:
        """A line's slopes, and each row's pull and curvature there, at a dispersion of 1."""
        raise NotImplementedError

    @abstractmethod
    def likelihood_ratio(self, sample: "Sample", fitted: Floats) -> Ratio:
        """Of each row's outcome: under its `fitted` prediction, against a mixture of others."""

    def moved(self, scores: Floats, before: Floats, after: Floats) -> Floats:
        """By as much as other scores of the same people have moved."""
        return scores + after - before

    def called_shares(self, scores: Callable[[], Floats], cutoffs: Floats) -> Floats:
        """The share of people who are given each call. Their scores take time to find."""
        return (scores() >= cutoffs[:, None]).mean(axis=1) if cutoffs.size else cutoffs


class _Exponential(Family):
    """What logistic regression and least squares share."""

    @abstractmethod
    def scale(self, sample: "Sample") -> float:
        """Of the loss, against which a fit is judged to have settled."""

    def largest_penalty(self, sample: "Sample") -> float:
        share = sample.weight / sample.weight.sum()
        return float(np.abs(sample.x @ (share * (sample.y - share @ sample.y))).max(initial=1e-9))

    def penalty_path(
        self, sample: "Sample", penalties: Floats, alpha: float = 1.0, roughly: bool = True
    ) -> Floats:
        settled = (1e-6 if roughly else 1e-9) * self.scale(sample)
        return elastic_net_path(
            sample.x, sample.y, sample.weight, self.loss, alpha, penalties, settled
        )

    def ridge_path(self, sample: "Sample", penalties: Floats, roughly: bool) -> Floats:
        if len(sample.x) <= FEW_COLUMNS:
            return super().ridge_path(sample, penalties, roughly)
        settled = (1e-2 if roughly else 1e-8) * self.scale(sample)
        total = sample.weight.sum()
        return ridge_path(self.loss, sample.x, sample.y, sample.weight, total * penalties, settled)


class Binomial(_Exponential):
    is_held_out_in_pairs = True
    link = "logit"
    loss = LOGISTIC
    least_to_split = 0.0
    two_classes = True

    def strata(self, y: Floats, event: Floats | None, scored: Flags) -> Ints:
        return (y == 1).astype(np.int64)

    def scale(self, sample: "Sample") -> float:
        return 1.0

    def regress(self, sample: "Sample") -> Linear:
        fit = fit_logistic(sample.x, sample.y, sample.weight)
        return Linear(fit.coefficients, self.link, fit.covariance, fit.separated)

    def coefficients(self, sample: "Sample") -> Floats:
        return fit_coefficients(sample.x, sample.y, sample.weight, np.zeros(sample.y.size))[0]

    def mean(self, score: Floats) -> Floats:
        return expit(score)

    def linked(self, mean: float) -> float:
        return float(np.log((mean + 1e-9) / (1 - mean + 1e-9)))

    def deviance(self, y: Floats, predicted: Floats) -> Floats:
        of_truth = np.where(y == 1, predicted, 1 - predicted)
        return -2 * np.log(np.maximum(of_truth, 10 * NEARLY_CERTAIN))

    def working(self, sample: "Sample", line: Floats) -> tuple[Floats, Floats, Floats]:
        risk = expit(line[0] + line[1:] @ sample.x)
        return line[1:], sample.weight * (sample.y - risk), sample.weight * risk * (1 - risk)

    def likelihood_ratio(self, sample: "Sample", fitted: Floats) -> Ratio:
        def ratio(risks: Floats, rows: Ints) -> Floats:
            own, mixed = np.abs(1 - sample.y[rows] - [fitted[rows], risks.mean(axis=0)])
            return (own + NEARLY_CERTAIN) / (mixed + NEARLY_CERTAIN)

        return ratio

    def moved(self, scores: Floats, before: Floats, after: Floats) -> Floats:
        return expit(log_odds(scores) + log_odds(after) - log_odds(before))


class Gaussian(_Exponential):
    is_held_out_in_pairs = False
    link = "identity"
    loss = SQUARED
    least_to_split = 6.0
    two_classes = False

    def strata(self, y: Floats, event: Floats | None, scored: Flags) -> Ints:
        return np.digitize(y, np.nanquantile(y[scored], [0.25, 0.5, 0.75]))

    def scale(self, sample: "Sample") -> float:
        return float(sample.y.var()) + 1e-300

    def regress(self, sample: "Sample") -> Linear:
        return Linear(least_squares(sample.x, sample.y, sample.weight), self.link)

    def deviance(self, y: Floats, predicted: Floats) -> Floats:
        return (predicted - y) ** 2

    def working(self, sample: "Sample", line: Floats) -> tuple[Floats, Floats, Floats]:
        weight, left = sample.weight, sample.y - (line[0] + line[1:] @ sample.x)
        spread = math.sqrt(weight @ left**2 / max(weight.sum() - line.size, 1)) + 1e-300
        return line[1:] / spread, weight * left / spread, weight

    def likelihood_ratio(self, sample: "Sample", fitted: Floats) -> Ratio:
        """Only the mixture's mean matters to least squares, so a straight line has ratios of 1."""
        squares = (sample.y - fitted) ** 2

        def ratio(numbers: Floats, rows: Ints) -> Floats:
            variance = max(squares.mean(), squares[rows].mean(), 1e-300)
            gain = (sample.y[rows] - numbers.mean(axis=0)) ** 2 - squares[rows]
            return np.exp(np.minimum(gain / variance / 2, 30))

        return ratio


class Cox(Family):
    """Its score is a log hazard ratio, with an intercept of 0."""

    is_held_out_in_pairs = False
    link = "identity"

    def strata(self, y: Floats, event: Floats | None, scored: Flags) -> Ints:
        return np.asarray(event == 1, np.int64)

    def regress(self, sample: "Sample") -> Linear:
        fit = fit_cox(sample.risk_sets)
        covariance = np.pad(fit.covariance, (1, 0))
        return Linear(np.append(0, fit.coefficients), self.link, covariance, fit.separated)

    def ridge_path(self, sample: "Sample", penalties: Floats, roughly: bool) -> Floats:
        total = sample.weight.sum()
        return sample.risk_sets.ridge_path(total * penalties, 1e-2 if roughly else 1e-8)

    def intercepts(self, path: Floats, means: Floats) -> Floats:
        return np.zeros((len(path), 1))

    def _events(self, sample: "Sample", score: Floats) -> tuple[Floats, Floats]:
        """Each row's, as observed and as expected."""
        happened = np.asarray(sample.event == 1, float)
        return happened, expected_events(sample.y, happened, sample.weight, score)

    def screened(self, sample: "Sample") -> Floats:
        happened, expected = self._events(sample, np.zeros(sample.y.size))
        return (happened - expected)[None]

    def working(self, sample: "Sample", line: Floats) -> tuple[Floats, Floats, Floats]:
        happened, expected = self._events(sample, line[0] + line[1:] @ sample.x)
        return line[1:], sample.weight * (happened - expected), sample.weight * expected

    def likelihood_ratio(self, sample: "Sample", fitted: Floats) -> Ratio:
        happened, expected = self._events(sample, fitted)

        def ratio(scores: Floats, rows: Ints) -> Floats:
            change = np.clip(scores - fitted[rows], -30, 30)
            gain = happened[rows] * change - expected[rows] * np.expm1(change)
            return 1 / np.exp(gain.clip(-30, 30)).mean(axis=0)

        return ratio


class Multinomial(Family):
    """It predicts (classes, rows). A class that the training rows lack has a probability of 0."""

    is_held_out_in_pairs = False
    ordered = False
    regression: ClassVar[type[ClassRegression]] = ClassRegression

    def strata(self, y: Floats, event: Floats | None, scored: Flags) -> Ints:
        return np.nan_to_num(y).astype(np.int64)

    def _present(self, sample: "Sample") -> Ints:
        return np.flatnonzero(np.bincount(sample.y.astype(np.int64), sample.weight))

    def _regression(self, sample: "Sample") -> ClassRegression:
        """Of the classes that are present, numbered afresh."""
        present = self._present(sample)
        y = np.minimum(np.searchsorted(present, sample.y), present.size - 1)
        return self.regression(sample.x, y, sample.weight)

    def regress(self, sample: "Sample") -> ClassLinear:
        fit = self._regression(sample).fit()
        return ClassLinear(fit.coefficients, self.ordered, fit.covariance, fit.separated)

    def coefficients(self, sample: "Sample") -> Floats:
        return self._regression(sample).fit(with_covariance=False).coefficients

    def largest_penalty(self, sample: "Sample") -> float:
        return self._regression(sample).largest_penalty()

    def penalty_path(
        self, sample: "Sample", penalties: Floats, alpha: float = 1.0, roughly: bool = True
    ) -> Floats:
        settled = ROUGHLY_SETTLED if roughly else SETTLED
        return self._regression(sample).path(penalties, alpha, settled)

    def line(self, coefficients: Floats) -> ClassLinear:
        return ClassLinear(coefficients, self.ordered)

    def predict_path(self, sample: "Sample", path: Floats, x: Floats) -> Floats:
        return self.completed(sample, class_probabilities(path, x, self.ordered))

    def score_shape(self, n_classes: int) -> tuple[int, ...]:
        return (n_classes,)

    def completed(self, sample: "Sample", predicted: Floats) -> Floats:
        every = np.zeros((*predicted.shape[:-2], sample.n_classes, predicted.shape[-1]))
        every[..., self._present(sample), :] = predicted
        return every

    def likelihood_ratio(self, sample: "Sample", fitted: Floats) -> Ratio:
        def ratio(probabilities: Floats, rows: Ints) -> Floats:
            y = sample.y[rows].astype(np.int64)
            mixed = probabilities.mean(axis=1)[y, np.arange(y.size)]
            return (fitted[y, rows] + NEARLY_CERTAIN) / (mixed + NEARLY_CERTAIN)

        return ratio

    def answers(self, sample: "Sample") -> Flags:
        """Is it this class?"""
        return np.equal(sample.y, np.arange(sample.n_classes)[:, None])

    def questions(self, sample: "Sample") -> list["Sample"]:
        answers = self.answers(sample)
        return [replace(sample, y=1.0 * each, task="binary", n_classes=0) for each in answers]

    def called_shares(self, scores: Callable[[], Floats], cutoffs: Floats) -> Floats:
        probabilities = scores()
        return np.mean(probabilities == probabilities.max(axis=0), axis=1)


class ProportionalOdds(Multinomial):
    ordered = True
    regression = OrderedRegression

    def answers(self, sample: "Sample") -> Flags:
        """Is it this class or a lower one?"""
        return sample.y <= np.arange(sample.n_classes - 1)[:, None]

    def intercepts(self, path: Floats, means: Floats) -> Floats:
        """The shared line has none: the thresholds stand for it."""
        intercepts = super().intercepts(path, means)
        return intercepts - intercepts[:, :1]


FAMILIES: dict[Task, Family] = {
    "binary": Binomial(),
    "number": Gaussian(),
    "survival": Cox(),
    "classes": Multinomial(),
    "ordered": ProportionalOdds(),
}
