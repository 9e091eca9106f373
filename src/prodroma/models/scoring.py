"""A model's prediction for each person, with its interval and what to beware of."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.grouping import levels_of
from prodroma.errors import ModelError, ProdromaError
from prodroma.expressions.values import fold_text
from prodroma.models.inputs import People, encode
from prodroma.models.model import Fitted, Model, Scale
from prodroma.stats.calibration import wald_band


@dataclass
class Scores:
    """For everyone in the cohort; NaN where the model has nothing to say."""

    # (horizons, 3, people): prediction, low and high. Only a time to an event has several horizons.
    values: Floats
    part: Ints
    # Each caution, with whom it concerns.
    cautions: dict[tuple[str, str], Flags] = field(default_factory=dict)

    def caution(self, kind: str, subject: str, people: Ints) -> None:
        if people.size:
            self.cautions.setdefault((kind, subject), np.zeros(self.part.size, dtype=bool))[
                people
            ] = True


# Few enough to stay in the processor's cache.
PEOPLE_AT_ONCE = 8192
IMPUTED = "imputed"
OUTSIDE = "outside the training range"
UNSEEN = "value not seen in training, so imputed"
NO_PREDICTION = "no prediction"
ROUNDING = 1e-6


def _probabilities(part: Fitted, x: Floats) -> Floats:
    probability = low = high = part.pipeline.predict(x)
    linear = part.linear
    if linear and linear.covariance is not None:
        standard = part.pipeline.members[0].reduction.apply(part.pipeline.standardise(x))
        terms = np.concatenate([np.ones((1, x.shape[1])), standard])
        low, high = wald_band(linear.linear_term(standard), terms, linear.covariance)
    low_high = np.array([probability, low, high])
    if part.recalibration:
        probability = part.recalibration.apply(probability)
        low_high = part.recalibration.apply(low_high)
    if part.observed_rate:
        low, high = part.observed_rate.interval(probability)
        low_high[1:] = np.minimum(low_high[1], low), np.maximum(low_high[2], high)
    elif not (linear and linear.covariance is not None):
        # Typed coefficients without their covariance have no interval.
        low_high[1:] = np.nan
    return low_high


def _with_interval(part: Fitted, x: Floats) -> Floats:
    pipeline = part.pipeline
    if pipeline.hazards:
        risks, inputs = (
            pipeline.predict(x),
            pipeline.members[0].reduction.apply(pipeline.standardise(x)),
        )
        return np.stack([risks, *pipeline.hazards.band(risks, inputs)], axis=1)
    if part.conformal:
        predicted = pipeline.predict(x)
        return np.array([[predicted, *part.conformal.interval(predicted)]])
    return _probabilities(part, x)[None]


def _limits(scale: Scale, cohort: People) -> tuple[Floats | float, Floats | float]:
    """Without a person's baseline score, any start on the scale is possible."""
    if not scale.baseline:
        return scale.low, scale.high
    start = (
        cohort.evaluate(scale.baseline).data if cohort.has_all(scale.baseline) else np.array(np.nan)
    )
    return scale.low - np.nan_to_num(start, nan=scale.high), scale.high - np.nan_to_num(
        start, nan=scale.low
    )


def members(part: Fitted, cohort: People, among: Flags) -> Ints:
    """Those in its stratum."""
    inside = among.copy()
    for text, level in part.stratum.items():
        groups = levels_of(cohort.evaluate(text), among) or {}
        inside &= {fold_text(name): group for name, group in groups.items()}.get(
            fold_text(level), False
        )
    return np.flatnonzero(inside)


def _refuse_absent(part: Fitted, cohort: People, among: Flags) -> None:
    for each in part.inputs:
        values, name = cohort.evaluate(each.expression), each.expression.strip("`")
        if np.isnan(each.positions(values)[among]).all():
            unseen = (
                f" It knows only {', '.join(each.levels)}." if values.known[among].any() else ""
            )
            raise ModelError(
                f"{cohort.name}: the model needs {name}, and nobody here has a usable "
                f"value.{unseen} Add it, or fit a model without it."
            )


def _check_inputs(
    part: Fitted, cohort: People, people: Ints, scores: Scores, imputes: bool
) -> Ints:
    """Record cautions; returns those of the people who have enough predictors."""
    has_any, has_all = np.full(people.size, not part.inputs), np.ones(people.size, dtype=bool)
    for each in part.inputs:
        values, name = cohort.evaluate(each.expression), each.expression.strip("`")
        positions, known = each.positions(values)[people], values.known[people]
        is_usable = ~np.isnan(positions)
        has_any |= is_usable
        has_all &= is_usable
        if imputes:
            scores.caution(IMPUTED, name, people[~known])
            scores.caution(UNSEEN, name, people[known & ~is_usable])
        else:
            scores.caution(NO_PREDICTION, f"no usable {name}", people[~is_usable])
        if each.low is not None and each.high is not None:
            scores.caution(OUTSIDE, name, people[(positions < each.low) | (positions > each.high)])
    if not imputes:
        return people[has_all]
    scores.caution(NO_PREDICTION, "every predictor is missing", people[~has_any])
    return people[has_any]


def score(
    model: Model, cohort: People, among: Flags | None = None, refuse_absent: bool = True
) -> Scores:
    """With `refuse_absent`, a predictor that nobody has is an error, and not imputed."""
    size = len(cohort.ids)
    among = np.ones(size, dtype=bool) if among is None else among
    scores = Scores(np.full((max(len(model.horizons), 1), 3, size), np.nan), np.full(size, -1))
    placed = np.zeros(size, dtype=bool)
    for number, part in enumerate(model.parts):
        own = members(part, cohort, among)
        placed[own] = True
        if refuse_absent:
            _refuse_absent(part, cohort, among)
        people = _check_inputs(part, cohort, own, scores, imputes=not model.published)
        scores.part[people] = number
        x = encode(part.inputs, cohort, people)
        for start in range(0, people.size, PEOPLE_AT_ONCE):
            some = slice(start, start + PEOPLE_AT_ONCE)
            scores.values[..., people[some]] = _with_interval(part, x[:, some].copy())
    if model.task != "number" and (np.abs(scores.values[:, 0] - 0.5) > 0.5 + ROUNDING).any():
        raise ModelError(
            "The model is damaged: it gives a probability outside 0 to 1. Use the file that a run "
            "wrote, or run the study again."
        )
    if model.scale:
        scores.values = np.clip(scores.values, *_limits(model.scale, cohort))
    for (kind, _), concerned in scores.cautions.items():
        concerned &= (scores.part >= 0) | (kind == NO_PREDICTION)
    strata = " and ".join(model.parts[0].stratum)
    scores.caution(NO_PREDICTION, f"no model for this {strata}", np.flatnonzero(among & ~placed))
    # A table for prediction often lacks the columns that defined the population.
    with suppress(ProdromaError):
        if model.where:
            outside = among & (cohort.condition(model.where).data == 0)
            scores.caution("outside the model's population", model.where, np.flatnonzero(outside))
    return scores
