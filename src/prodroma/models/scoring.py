"""A model's prediction for each person, with its interval and what to beware of."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.grouping import levels_of
from prodroma.errors import ModelError, ProdromaError
from prodroma.expressions.values import fold_text
from prodroma.models.forecast.forecaster import Outlook
from prodroma.models.inputs import People, encode
from prodroma.models.intervals import Intervals
from prodroma.models.model import Fitted, Model, Scale


@dataclass
class Scores:
    """For everyone in the cohort; NaN where the model has nothing to say."""

    # (horizons or classes, 3, people): prediction, low and high. Most models have one row.
    values: Floats
    part: Ints
    # (3, people), for a model that has no interval: the rate among held-out people with such a
    # prediction, and its limits.
    observed_rate: Floats | None = None
    # Each caution, with whom it concerns.
    cautions: dict[tuple[str, str], Flags] = field(default_factory=dict)

    def caution(self, kind: str, subject: str, people: Ints) -> None:
        if people.size:
            nobody = np.zeros(self.part.size, dtype=bool)
            self.cautions.setdefault((kind, subject), nobody)[people] = True

    def concerned(self, *kinds: str) -> Flags:
        found = [people for (kind, _), people in self.cautions.items() if kind in kinds]
        return np.logical_or.reduce([np.zeros(self.part.size, dtype=bool), *found])

    def calls(self, model: Model) -> Ints:
        """Each person's place in `model.calls`, or -1 for no call.

        It is their likeliest class, or their side of the cut-off of their stratum.
        """
        if model.has_zones:
            return self.zones(model)
        cutoffs = [part.cutoffs for part in model.parts]
        return self._unless_withheld(model.kind.call(self.values, cutoffs, self.part))

    def zones(self, model: Model) -> Ints:
        """Each person's place in ZONES, by the rule-out and rule-in cut-offs of their stratum."""
        pairs = np.array([(p.cutoffs["rule_out"], p.cutoffs["rule_in"]) for p in model.parts])
        return self._unless_withheld((self.values[0, 0] >= pairs[self.part].T).sum(axis=0))

    def _unless_withheld(self, calls: Ints) -> Ints:
        return np.where((self.part < 0) | self.concerned(NO_CALL, OTHER_POPULATION), -1, calls)


# Few enough to stay in the processor's cache.
PEOPLE_AT_ONCE = 8192
IMPUTED = "imputed"
OUTSIDE = "outside the training range"
UNSEEN = "value not seen in training, so imputed"
NO_PREDICTION = "no prediction"
NO_CALL = "no call"
MOSTLY_IMPUTED = "most of the evidence is imputed"
OTHER_POPULATION = "outside the model's population"
# So many widths of the training range beyond it, a person is unlike anyone whom the model knows.
FAR = 1.5
ROUNDING = 1e-6
# Among more people, a column that is blank for all is a slip in the table, and not a gap.
FEW_PEOPLE = 5


def _limits(scale: Scale, cohort: People) -> tuple[Floats | float, Floats | float]:
    """Without a person's baseline score, any start on the scale is possible."""
    if not scale.baseline:
        return scale.low, scale.high
    is_known = cohort.has_all(scale.baseline)
    start = cohort.evaluate(scale.baseline).data if is_known else np.array(np.nan)
    highest = np.nan_to_num(start, nan=scale.high)
    lowest = np.nan_to_num(start, nan=scale.low)
    return scale.low - highest, scale.high - lowest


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
        cohort.refuse_undefined(name, values, among)
        is_blank_by_chance = among.sum() <= FEW_PEOPLE and not values.known[among].any()
        if np.isnan(each.positions(values)[among]).all() and not is_blank_by_chance:
            unseen = (
                f" It knows only {', '.join(each.levels)}." if values.known[among].any() else ""
            )
            raise ModelError(
                f"{cohort.name}: the model needs {name}, and nobody here has a usable "
                f"value.{unseen} Add it, or fit a model without it."
            )


def _check_inputs(model: Model, part: Fitted, cohort: People, people: Ints, scores: Scores) -> Ints:
    """Record cautions; returns those of the people who have enough predictors."""
    imputes = not model.published
    has_any = np.full(people.size, not part.inputs)
    has_all = np.ones(people.size, dtype=bool)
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
            if model.calls and imputes and each.high > each.low:
                beyond = np.maximum(each.low - positions, positions - each.high)
                far = people[beyond > FAR * (each.high - each.low)]
                scores.caution(NO_CALL, f"{name} is far outside the training range", far)
    if not imputes:
        return people[has_all]
    scores.caution(NO_PREDICTION, "every predictor is missing", people[~has_any])
    return people[has_any]


def _predict(intervals: Intervals, x: Floats, people: Ints, scores: Scores) -> None:
    for start in range(0, people.size, PEOPLE_AT_ONCE):
        some = slice(start, start + PEOPLE_AT_ONCE)
        scores.values[..., people[some]] = intervals.predict(x[:, some].copy())
    gaps = np.isnan(x).any(axis=0)
    guessed = people[gaps][intervals.imputation.is_most(x[:, gaps])] if gaps.any() else people[:0]
    if intervals.model.calls:
        scores.caution(NO_CALL, MOSTLY_IMPUTED, guessed)
    else:
        scores.caution("doubtful", MOSTLY_IMPUTED, guessed)
    if (rate := intervals.observed_rate(scores.values[-1, 0, people])) is not None:
        if scores.observed_rate is None:
            scores.observed_rate = np.full(scores.values.shape[1:], np.nan)
        scores.observed_rate[:, people] = rate
        # The held-out people had their values, so they are not like these.
        scores.observed_rate[:, guessed] = np.nan


def take_forecasts_band(model: Model, cohort: People, scores: Scores) -> None:
    """A score has one prediction interval: the forecast's, which keeps to the scale's steps and
    widens with severity. Someone without the score at baseline keeps the model's own."""
    own = model.forecast
    if not (own and own.agreement) or own.agreement.side:
        return
    histories, predicted = own.measures.at_baseline(cohort), scores.values[-1, 0]
    people = np.flatnonzero(~np.isnan(histories.score + predicted))
    if people.size:
        scores.values[-1][1:, people] = Outlook(own, histories[people], predicted).outcome()[1:]


def mark_other_population(model: Model, cohort: People, among: Flags, scores: Scores) -> None:
    # A table for prediction often lacks the columns that defined the population.
    with suppress(ProdromaError):
        if model.where:
            outside = among & (cohort.condition(model.where).data == 0)
            scores.caution(OTHER_POPULATION, model.where, np.flatnonzero(outside))


def score(
    model: Model, cohort: People, among: Flags | None = None, refuse_absent: bool = True
) -> Scores:
    """With `refuse_absent`, a predictor that nobody has is an error, unless they are few."""
    size = len(cohort.ids)
    among = np.ones(size, dtype=bool) if among is None else among
    n_risks = max(len(model.horizons), len(model.classes), 1)
    scores = Scores(np.full((n_risks, 3, size), np.nan), np.full(size, -1))
    placed = np.zeros(size, dtype=bool)
    for number, part in enumerate(model.parts):
        own = members(part, cohort, among)
        placed[own] = True
        if refuse_absent:
            _refuse_absent(part, cohort, among)
        people = _check_inputs(model, part, cohort, own, scores)
        scores.part[people] = number
        _predict(Intervals(model, part), encode(part.inputs, cohort, people), people, scores)
    (lowest, highest), predicted = model.kind.possible, scores.values[:, 0]
    if ((predicted < lowest - ROUNDING) | (predicted > highest + ROUNDING)).any():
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
    mark_other_population(model, cohort, among, scores)
    return scores
