"""An outcome that is a number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.grouping import levels_of
from prodroma.expressions.values import Values
from prodroma.learners.base import Sample
from prodroma.learners.linear import least_squares
from prodroma.outcomes.base import Asked, Fit, Outcome, OutcomeKind
from prodroma.outcomes.calibration import calibration, observed_mean
from prodroma.outcomes.coefficients import Equation
from prodroma.outcomes.limits import Basis, widened
from prodroma.outcomes.results import Coefficient, Figures, SampleSize
from prodroma.stats import sample_size
from prodroma.stats.conformal import fit_conformal
from prodroma.stats.pooling import Regressed
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics import numbers, site_calibration
from prodroma.validation.metrics.base import Metric, Performance, reported_by
from prodroma.validation.out_of_fold import OutOfFold

LEAST_PEOPLE = 20


class Continuous(OutcomeKind):
    task = "number"
    words = "a numeric outcome"
    metrics = reported_by(numbers)
    default_learners = ("glm", "ridge", "lasso", "gam", "boost", "extra_trees")
    regression = "linear regression"
    score_unit = "the outcome's unit"
    model_holds = frozenset({"conformal"})
    predicts = "prediction"
    possible = (-np.inf, np.inf)

    def claims(self, values: Values) -> bool:
        """Two values are classes, of which it is not known which is the positive one."""
        return values.kind == "number" and len(levels_of(values, values.known) or ()) != 2

    def too_thin(self, outcome: Outcome, known: Flags, least: int) -> str | None:
        if np.ptp(outcome.values.data[known]) == 0:
            return f"The outcome {outcome.text} is the same for everyone."
        if known.sum() < LEAST_PEOPLE:
            return f"Too few people: the outcome is known for fewer than {LEAST_PEOPLE}."
        return None

    def bounds(self, values: Values) -> tuple[float, float] | None:
        return values.bounds

    def most_folds(self, data: Dataset) -> int:
        return int((data.scored & data.known).sum())

    def evaluate(
        self, held: OutOfFold, outcome: Outcome, asked: Asked, saved: Sequence[Mapping[str, float]]
    ) -> Figures:
        return Figures(calibration=calibration(held, observed_mean))

    def site_metrics(self, asked: Asked) -> tuple[Metric, ...]:
        return (site_calibration.MEAN_ERROR,)

    def describe(self, fit: Fit, performance: Performance, asked: Asked) -> Figures:
        r2 = min(performance[self.headline.key].estimate or 0, 0.95)
        size, spread = len(fit.design.x), fit.data.y[fit.data.known].std()
        needed = None
        if r2 > 0.02:
            # The mean of a change may be near zero, which no sample pins down to a tenth of itself.
            needed = SampleSize.of(size, sample_size.size_for_number(size, r2, 0, spread))
        return Figures(sample_size=needed)

    def regress(self, sample: Sample) -> Regressed:
        """Under unequal weights, the covariance is the sandwich estimate."""
        weight, coefficients = sample.weight, least_squares(sample.x, sample.y, sample.weight)
        design = np.vstack([np.ones(weight.size), sample.x])
        residual = sample.y - coefficients @ design
        # A column that others explain has a coefficient of 0, and no interval.
        design *= np.append(True, coefficients[1:] != 0)[:, None]
        bread = np.linalg.pinv((design * weight) @ design.T, hermitian=True)
        freedom, squares = max(weight.size - int(design.any(axis=1).sum()), 1), weight @ residual**2
        covariance = bread * squares / freedom
        if np.ptp(weight):
            meat = (design * (weight * residual) ** 2) @ design.T
            covariance = bread @ meat @ bread * weight.size / freedom
        log_likelihood = -weight.sum() / 2 * np.log(max(squares / weight.sum(), 1e-300))
        return Regressed(coefficients, covariance, log_likelihood, freedom)

    def coefficients(self, equation: Equation) -> list[Coefficient]:
        return equation.rows(ratios=False)

    def stored(self, fit: Fit, held: OutOfFold, cutoffs: Mapping[str, float]) -> dict[str, Any]:
        return {"conformal": fit_conformal(held.y, held.predictions, held.weight)}

    def limits(self, basis: Basis, x: Floats, unknown: Floats) -> Floats:
        assert basis.conformal
        predicted = basis.reference.pipeline.predict(x)
        band = np.array([basis.conformal.interval(predicted)])
        return widened(predicted, band, unknown, np.asarray, np.asarray)
