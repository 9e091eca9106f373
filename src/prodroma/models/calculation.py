"""A saved model applied to one person, whose values are typed in."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel, Field

from prodroma.cohort.dictionary import variables
from prodroma.errors import ModelError
from prodroma.models import scoring
from prodroma.models.checking import fitted_words, profiles_of
from prodroma.models.contributions import contributions
from prodroma.models.doubts import doubt_about
from prodroma.models.forecast.distribution import Side
from prodroma.models.inputs import encode
from prodroma.models.intervals import why_no_interval
from prodroma.models.model import Curve, Fitted, Model
from prodroma.models.outcome_words import outcome_words, population_words
from prodroma.models.questions import Answer, Form, Person, Question
from prodroma.models.trajectory import Trajectory
from prodroma.models.typed import can_be_measured_from_zero
from prodroma.models.typed_history import (
    FORECAST_STEPS,
    FORECAST_YEARS,
    EarlierVisits,
    History,
    Point,
    ScorePoint,
    earlier_visits,
    person_forecast,
)
from prodroma.notices import FOR_RESEARCH, Source
from prodroma.stats.estimate import Estimate

FROM_HISTORY = "It is the forecast's, from all the visits entered."
# A variance of the log-odds that alone spreads an interval round 50% from 20% to 80%.
MUCH_UNEXPLAINED = 0.5
WIDENED = (
    "The interval is wide partly because the model leaves out a predictor or a bend that its data "
    "show. The default method, or the logarithm of a skewed marker, may narrow it."
)


class AtCutoff(BaseModel):
    """Among held-out people, when those at or above `cutoff` are called positive."""

    cutoff: float
    sensitivity: Estimate
    specificity: Estimate


class Driver(BaseModel):
    """In log-odds, the outcome's unit or log hazard. `against` is given for a typed model."""

    label: str
    contribution: float
    against: str | None = None


class Calculation(BaseModel):
    """A `probability` (by the last horizon, for a time to an event), a `prediction`, or
    `probabilities`."""

    probability: float | None = None
    prediction: float | None = None
    probabilities: dict[str, Estimate] = Field({}, description="Of each of several classes.")
    low: float | None
    high: float | None
    no_interval: str | None = Field(None, description="Why `low` and `high` are empty.")
    observed_rate: Estimate | None = Field(
        default=None,
        description="Among held-out people with such a probability.",
    )
    call: str | None = None
    stratum: dict[str, str] = Field({}, description="Whom the figures at a cut-off are about.")
    at_this_probability: AtCutoff | None = None
    at_model_cutoff: AtCutoff | None = None
    driver_unit: str
    drivers: list[Driver] = Field(description="Largest first.")
    risks: list[Point] = Field(description="At each horizon of a time to an event.")
    forecast: list[ScorePoint] = Field(
        default=[], description="Of the score that the outcome follows."
    )
    history: History | None = Field(default=None, description="What else a forecast gives.")
    notes: list[str]
    source: Source
    simulated: bool
    notice: str = FOR_RESEARCH


class Questions(list[Question]):
    """A list with a type of its own, by which a notebook knows to show it as a table."""


def source_of(model: Model) -> Source:
    """Where a model comes from, whether it was typed in or fitted."""
    count = sum(part.n for part in model.parts)
    people = f"{count:,} simulated people" if model.simulated else f"{count:,} people"
    # Training may have drawn on more people than those whom it is for.
    meant_for = (
        f", and meant for those for whom {population_words(model.where)}" if model.where else ""
    )
    return model.published or Source(
        name=f"Model of {outcome_words(model.outcome)}",
        source="Fitted and cross-validated with Prodroma",
        population=people + meant_for,
    )


def _refuse_blanks(form: Form, person: Person, impute: bool) -> None:
    """Only the predictors of this person's stratum are needed."""
    model = form.model
    needed = list(model.parts[0].stratum)
    if not impute or model.published:
        parts = [p for p in model.parts if scoring.members(p, person, np.ones(1, dtype=bool)).size]
        needed += [each.expression for part in parts for each in part.inputs]
    lacking = [text for text in needed if not person.evaluate(text).known[0]]
    if labels := [question.label for question in form.blank_in(lacking, person)]:
        raise ModelError(f"The model needs a value for: {', '.join(labels)}.")
    if lacking:
        raise ModelError(f"{lacking[0]} cannot be worked out from these values. Check them.")


def _caution(kind: str, subject: str) -> str:
    if kind == scoring.OTHER_POPULATION:
        subject = f"it is meant for those for whom {population_words(subject)}"
    return f"{kind.capitalize()}: {subject}."


def _drivers(model: Model, part: Fitted, person: Person) -> list[Driver]:
    x = encode(part.inputs, person, np.zeros(1, dtype=np.int64))
    shares = contributions(part, x, model.kind)[:, 0]
    drivers, column = [], 0
    for each, share in zip(part.inputs, shares.tolist(), strict=True):
        against = None
        if model.published:
            against = each.levels[0] if each.levels else f"{part.pipeline.scaling.centre[column]:g}"
        if against != "0" or can_be_measured_from_zero(each):
            drivers.append(Driver(label=each.label, contribution=share, against=against))
        column += len(each.column_labels)
    return sorted(drivers, key=lambda driver: -abs(driver.contribution))


def _points(years: list[float], values: np.ndarray) -> list[Point]:
    """`values` is (years, 3)."""
    return [Point(years=t, value=Estimate.of(*row)) for t, row in zip(years, values, strict=False)]


def _mixed_forecast(course: Trajectory, person: Person) -> list[ScorePoint]:
    if not all(person.evaluate(text).known[0] for text in course.expressions):
        return []
    years = np.linspace(0, min(course.longest, FORECAST_YEARS), FORECAST_STEPS)
    band = course.forecast(person, np.zeros(years.size, dtype=np.int64), years)
    return [ScorePoint(**dict(point)) for point in _points(years.tolist(), band.T)]


def _with_forecast(
    found: Calculation, model: Model, points: list[ScorePoint], history: History
) -> Calculation:
    """Earlier scores are news to the run's model, so with them the forecast gives the answer."""
    has_earlier = len(history.entered) > 1
    if found.risks and not has_earlier:
        # The model's own risks already answer that.
        history = history.model_copy(update={"dementia": []})
    found = found.model_copy(update={"forecast": points, "history": history})
    outcome = history.outcome
    if outcome and outcome.low is not None:
        # One score has one interval, here and in `predict`.
        band = {"low": outcome.low, "high": outcome.high, "no_interval": None}
        found = found.model_copy(update=band)
    if not has_earlier:
        return found
    if not outcome:
        note = "The prediction is from today's values alone; only the forecast uses earlier visits."
        return found.model_copy(update={"notes": [*found.notes, note]})
    of_today = ("observed_rate", "call", "at_this_probability", "at_model_cutoff")
    answer: dict[str, object] = {
        model.kind.predicts: outcome.estimate,
        "low": outcome.low,
        "high": outcome.high,
        "no_interval": FROM_HISTORY if outcome.low is None else None,
        "drivers": [],
    }
    return found.model_copy(update=dict.fromkeys(of_today) | answer)


def _on_curve(curve: Curve | None, cutoff: float) -> AtCutoff:
    sensitivity, specificity = (
        Estimate(float(np.interp(cutoff, curve.cutoffs, getattr(curve, name))) if curve else None)
        for name in ("sensitivity", "specificity")
    )
    return AtCutoff(cutoff=cutoff, sensitivity=sensitivity, specificity=specificity)


def _add_cutoffs(found: Calculation, model: Model, part: Fitted, probability: float) -> None:
    """The model's `performance` is not used: it is of each fold's cut-off, and of all strata."""
    curve = part.calls.curve if part.calls else model.curve if len(model.parts) == 1 else None
    if curve:
        nearest = min(curve.cutoffs, key=lambda cutoff: abs(cutoff - probability))
        found.at_this_probability = _on_curve(curve, nearest)
    if part.cutoffs:
        found.at_model_cutoff = _on_curve(curve, next(iter(part.cutoffs.values())))
        if part.calls:
            found.at_model_cutoff.sensitivity = part.calls.sensitivity
            found.at_model_cutoff.specificity = part.calls.specificity


def _refuse_doubtful(form: Form, person: Person) -> None:
    for name, profile in profiles_of(form.model).items():
        question = form.questions.get(form.key(name))
        if not (question and question.kind == "number" and person.has_all(name)):
            continue
        values = person.evaluate(name)
        variable = variables().get(question.name)
        if doubt_about(profile, values.data[values.known], False, variable):
            raise ModelError(
                f"{question.label}: {values.data[0]:g} is unlike what the model was fitted on, "
                f"{fitted_words(profile, question.unit)}. Check its unit or code. If it is right, "
                "say so with as_written."
            )


def calculation(
    model: Model,
    values: Mapping[str, Answer],
    impute: bool,
    as_written: bool,
    earlier: EarlierVisits,
    passing: Mapping[Side, float],
) -> Calculation:
    form = Form(model)
    person = form.person(values)
    _refuse_blanks(form, person, impute)
    visits = earlier_visits(form, earlier)
    for each in () if as_written else (person, *(then for _, then in visits)):
        _refuse_doubtful(form, each)
    scores = scoring.score(model, person, refuse_absent=False)
    notes = [_caution(kind, subject) for kind, subject in scores.cautions]
    if scores.part[0] < 0 or not np.isfinite(scores.values[-1, 0, 0]):
        raise ModelError(" ".join(notes) or "The model has no prediction for these values.")
    part = model.parts[scores.part[0]]
    if part.reference and part.reference.unexplained > MUCH_UNEXPLAINED:
        notes.append(WIDENED)
    figures = [Estimate.of(*row) for row in scores.values[..., 0]]
    result = Calculation(
        **model.kind.answer(figures, model.classes),
        no_interval=why_no_interval(model) if figures[-1].low is None else None,
        stratum=part.stratum,
        driver_unit=model.kind.score_unit,
        drivers=_drivers(model, part, person),
        risks=_points(list(model.horizons), scores.values[..., 0]),
        forecast=_mixed_forecast(model.trajectory, person) if model.trajectory else [],
        notes=notes,
        source=source_of(model),
        simulated=model.simulated,
    )
    if result.probability is not None:
        _add_cutoffs(result, model, part, result.probability)
    if model.calls:
        result.call = (*model.calls, None)[scores.calls(model)[0]]
    if scores.observed_rate is not None and np.isfinite(scores.observed_rate[0, 0]):
        result.observed_rate = Estimate.of(*scores.observed_rate[:, 0])
    if model.forecast and (
        found := person_forecast(model.forecast, person, visits, scores.values[-1, 0, 0], passing)
    ):
        return _with_forecast(result, model, *found)
    return result
