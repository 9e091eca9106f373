"""How much a person's prediction rests on values that were imputed."""

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.learners.linear import Linear
from prodroma.models.inputs import Input, predictor_of
from prodroma.models.model import Fitted
from prodroma.stats.estimate import Z95
from prodroma.validation.preparation import Imputer, Scaling
from prodroma.validation.procedure import Pipeline

PROBES = 32
# Trees and neighbours flatten slopes, and have no standard errors to show it. Empirical.
FLATTENED_BY = 1.3


class _Probe:
    """A pipeline's response to its inputs, which vary as the imputer supposes."""

    def __init__(self, pipeline: Pipeline, imputer: Imputer | None) -> None:
        self.pipeline, self.imputer = pipeline, imputer
        self.logged = [each.column for each in imputer.logarithms] if imputer else []

    def scaling(self, own: Scaling) -> Scaling:
        """With that of its logarithm for each skewed measure."""
        centre, scale = own.centre.copy(), own.scale.copy()
        if self.imputer:
            centre[self.logged] = self.imputer.scaling.centre[self.logged]
            scale[self.logged] = self.imputer.scaling.scale[self.logged]
        return Scaling(centre, scale)

    def _inputs(self, standard: Floats) -> Floats:
        x = self.pipeline.input_scaling.restore(standard)
        if self.imputer and self.logged:
            x[self.logged] = self.imputer.restore(standard)[self.logged]
        return x

    def _steps(self) -> Floats:
        """As (the first member's columns, inputs): what one SD of each input moves."""
        one = np.eye(self.pipeline.n_inputs)
        up, down = (self.pipeline.reduced(self._inputs(sign * one)) for sign in (1, -1))
        return (up - down) / 2

    def slopes(self) -> Floats:
        """What a standard deviation of each input does to the score.

        For a model that is no straight line, it is the root mean square over made-up people.
        """
        pipeline = self.pipeline
        size, (first, *others) = pipeline.n_inputs, pipeline.members
        line = first.predictor if not others and isinstance(first.predictor, Linear) else None
        if line and not (pipeline.preparation.expansion.size or self.logged):
            return line.coefficients[1:] @ self._steps()
        people = np.random.default_rng(0).normal(size=(size, PROBES))
        slopes = np.empty(size)
        for column in range(size):
            moved = np.tile(people, 3)
            moved[column] = np.repeat([-Z95, 0, Z95], PROBES)
            x = self._inputs(moved)
            score = line.linear_term(pipeline.reduced(x)) if line else pipeline.score_of(x)
            low, middle, high = np.split(score, 3, axis=-1)
            furthest = np.maximum(np.abs(high - middle), np.abs(low - middle))
            slopes[column] = np.copysign(np.sqrt(np.mean(furthest**2)) / Z95, np.mean(high - low))
        return slopes

    def standard_errors(self) -> Floats:
        """Of the slopes; zero where the model has none."""
        predictor = self.pipeline.members[0].predictor
        if not isinstance(predictor, Linear) or (covariance := predictor.covariance) is None:
            return np.zeros(self.pipeline.n_inputs)
        onto = self._steps()
        return np.sqrt(np.maximum(((covariance[1:, 1:] @ onto) * onto).sum(axis=0), 0))


def _spread(each: Input, per_unit: Floats, centre: Floats, scale: Floats) -> Floats:
    """The SD of an input's contribution; and, if it has levels, its reach down and up."""
    if each.kind == "category":
        effects = np.append(0, per_unit) - per_unit @ centre
        deviation = np.sqrt(max(np.append(1 - centre.sum(), centre) @ effects**2, 0))
    else:
        ends = (0, 1) if each.kind == "flag" else (each.low or 0, each.high or 0)
        is_two_valued = ends in ((0, 1), (1, 2))
        effects = per_unit * (np.array(ends) - centre) if is_two_valued else np.zeros(1)
        deviation = abs(per_unit @ scale)
    return np.array([deviation, -effects.min(), effects.max()])


class Imputation:
    """For a part's inputs, as they act in `pipeline`: its own, or its reference."""

    def __init__(self, part: Fitted, pipeline: Pipeline) -> None:
        self.imputer = part.pipeline.preparation.imputer
        probe = _Probe(pipeline, self.imputer)
        scaling = probe.scaling(part.pipeline.input_scaling)
        centre, scale = scaling.centre, scaling.scale
        theirs = probe.scaling(pipeline.input_scaling).scale
        theirs[theirs == 0] = np.inf
        per_unit = probe.slopes() / theirs
        # The true slopes may be steeper than those fitted.
        steepest = np.hypot(per_unit, Z95 * probe.standard_errors() / theirs)
        if not all(isinstance(member.predictor, Linear) for member in pipeline.members):
            steepest *= FLATTENED_BY
        self.per_unit = np.copysign(steepest, per_unit)
        owner = predictor_of(part.inputs)
        self.membership = owner == np.arange(len(part.inputs))[:, None]
        self.deviation, *self.reach = np.array(
            [
                _spread(each, per_unit[own], centre[own], scale[own])
                for each, own in zip(part.inputs, self.membership, strict=True)
            ]
        ).T

    def _lacking(self, x: Floats) -> Flags:
        return self.membership @ np.isnan(x)

    def lacking_variance(self, x: Floats) -> Floats:
        """As (inputs, people): that of each missing input's contribution."""
        return self._lacking(x) * self.deviation[:, None] ** 2

    def is_most(self, x: Floats) -> Flags:
        """Whether most of a person's predictors are missing, by number or by their variance."""
        lacking, variance = self._lacking(x), self.deviation**2
        return (lacking.mean(axis=0) > 0.5) | (variance @ lacking > variance.sum() / 2)

    def reach_of(self, x: Floats) -> Floats:
        """How far the true values may move the score from the imputed one, down and up (95%)."""
        lacking = self._lacking(x)
        if self.imputer:
            variance = self.imputer.variance(x, self.per_unit)
        else:
            # Not knowing how the missing ones go together, take the worst case.
            variance = (self.deviation @ lacking) ** 2
        # An uncommon level lies further out than a normal distribution reaches.
        beyond = np.maximum(np.square(self.reach) - (Z95 * self.deviation) ** 2, 0)
        return np.sqrt(Z95**2 * variance + beyond @ lacking)
