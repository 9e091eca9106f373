"""Stopping on a table whose units or codes cannot be those that a model was fitted on."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.dictionary import YES_NO, Variable, variables
from prodroma.cohort.sources.parts import Part
from prodroma.errors import ModelError, ProdromaError, nearest
from prodroma.expressions.syntax import parse
from prodroma.expressions.values import Values, fold_name
from prodroma.models.doubts import Doubt, doubt_about, reversed_column
from prodroma.models.inputs import Input, encode, predictor_of
from prodroma.models.model import Model
from prodroma.models.profile import Profile, measured_by, pooled
from prodroma.models.scoring import members
from prodroma.models.typed import refuse_hyphen
from prodroma.validation.preparation import Scaling

CODES_SHOWN = 8
# To tell the sign of a correlation.
ENOUGH_PEOPLE = 5000
# With so large a share in levels that it never saw, and one of its own absent, the words differ.
UNSEEN_SHARE = 0.25


def _from_inputs(
    model: Model, inputs: tuple[Input, ...], scaling: Scaling
) -> Iterator[tuple[str, Profile]]:
    owner = predictor_of(inputs)
    for number, each in enumerate(inputs):
        low, high = (0, 1) if each.kind == "flag" else (each.low, each.high)
        if each.kind == "category" or low is None or high is None:
            continue
        mean = scaling.centre[owner == number][0]
        sd = abs(scaling.scale[owner == number][0])
        if model.published:
            mean, sd = (low + high) / 2, (high - low) / 4
        yield each.expression, Profile(kind=each.kind, low=low, high=high, mean=mean, sd=sd)


def profiles_of(model: Model) -> dict[str, Profile]:
    """Those that it stores; or else what its ranges, means and SDs tell, by expression."""
    if model.profiles:
        return model.profiles
    found: dict[str, list[Profile]] = {}
    for part in model.parts:
        for text, profile in _from_inputs(model, part.inputs, part.pipeline.input_scaling):
            found.setdefault(text, []).append(profile)
    profiles = {text: pooled(each) for text, each in found.items()}
    if course := model.trajectory:
        mean = float(course.mixed.coefficients[0])
        sd = float(np.sqrt(abs(course.mixed.between[0, 0] + course.mixed.within)))
        low = max(mean - 3 * sd, 0) if mean > 2 * sd else mean - 3 * sd
        at_baseline = Profile(low=low, high=mean + 3 * sd, mean=mean, sd=sd, whole=False)
        covariates = dict(_from_inputs(model, course.inputs, course.scaling))
        profiles = {course.score: at_baseline} | covariates | profiles
    return profiles


def fitted_words(profile: Profile, unit: str | None) -> str:
    if profile.kind == "flag":
        return "no and yes"
    if profile.has_two_values:
        return f"{profile.low:g} and {profile.high:g}"
    span = f"{profile.low:.4g} to {profile.high:.4g} {unit or ''}".strip()
    return f"{span} (mean {profile.mean:.3g})"


@dataclass
class _Column:
    """What a model calls `text`, as it stands in the user's table."""

    cohort: Cohort
    text: str
    among: Flags

    def __post_init__(self) -> None:
        cohort, store = self.cohort, self.cohort.store
        self.values: Values = cohort.evaluate(self.text)
        self.people = np.flatnonzero(self.among & self.values.known)
        self.seen: Floats = self.values.data[self.people]
        # A formula's mend lies with the first column that it reads.
        bindings = cohort.bindings_of([self.text])[0]
        self.keys = [bound or name.strip("`") for name, bound in bindings.items()] or [self.text]
        self.key = self.keys[0]
        self.is_plain = (
            list(parse(self.text).names) == [self.text] and self.text not in cohort.derived
        )
        self.variable: Variable | None = (
            variables().get(store.named(self.key)[0]) if self.is_plain else None
        )
        supplied = [(part, source.headers[0]) for part, source in store.supplied(self.key)]
        self.sources: list[tuple[Part, str]] = supplied or store.holders(self.key)
        self.header = self.sources[0][1] if self.sources else self.key

    def place(self, wrong: Flags | None = None) -> str:
        """The file and column, and the row of the first wrong value."""
        if not (self.sources and self.is_plain):
            return f"{self.cohort.name}, {self.text.strip('`')}"
        if wrong is not None:
            visit = self.cohort.visits.baseline[self.people[np.argmax(wrong)]]
            for part, header in self.sources:
                rows = part.rows.raw(header).rows[self.cohort.store.timeline.placed[part] == visit]
                if rows.size:
                    return f"{part.table.name}, column {header!r}, row {rows[0]}"
        return f"{self.sources[0][0].table.name}, column {self.header!r}"

    def shown(self, value: float) -> str:
        if self.values.kind == "number":
            return f"{value:.6g}"
        return (self.values.levels or ("no", "yes"))[int(value)][:40]

    def setting(self, option: str) -> str:
        key = self.key if self.key.isascii() and self.key.isidentifier() else f'"{self.key}"'
        return f"--set 'columns.{key}.{option}'"

    def formula(self, pattern: str) -> str:
        header = self.header if self.header.isidentifier() else f"`{self.header}`"
        return self.setting(f"formula={pattern.format(header)}")

    def recoding(self, meanings: str) -> str:
        codes = ", ".join(f'"{self.shown(v)}"="?"' for v in np.unique(self.seen)[:CODES_SHOWN])
        return f"{self.setting(f'codes={{{codes}}}')}, with {meanings} for each ?"

    @property
    def or_confirm(self) -> str:
        return f"If the values are right as written, say so: --set 'as_written={self.key}'."

    def refusal(self, wrong: Flags, fitted: str, mend: str) -> ModelError:
        first = self.shown(self.seen[np.argmax(wrong)])
        others = f" So it is for {wrong.sum() - 1:,} more." if wrong.sum() > 1 else ""
        return ModelError(
            f"{self.place(wrong)}: the value is {first!r}, but the model was fitted on "
            f"{fitted}.{others} {mend}"
        )


def _reversal(column: _Column, profile: Profile | None, sign: str) -> ModelError:
    if profile and profile.has_two_values:
        mend = column.recoding(fitted_words(profile, None).replace(" and ", " or "))
    else:
        mend = f"{column.formula('TOP - {}')}, with the scale's two ends added up for TOP"
    return ModelError(
        f"{column.place()}: the coding may be the reverse of the model's, since {sign}. If so, "
        f"state it: {mend}. {column.or_confirm}"
    )


def _explain(column: _Column, profile: Profile, doubt: Doubt) -> ModelError:
    unit = profile.unit or (column.variable.unit if column.variable else None)
    fitted = fitted_words(profile, unit)
    if doubt.about == "direction":
        sign = f"its mean is {column.seen.mean():.3g} here and was {profile.mean:.3g} in training"
        return _reversal(column, profile, sign)
    if doubt.wrong is None:
        mend = f"{column.formula('{} * FACTOR')}, with a number for FACTOR"
        if column.variable and column.variable.units:
            known = ", ".join(column.variable.units)
            mend = f"{column.setting('unit=UNIT')} ({known}), or {mend}"
        return ModelError(
            f"{column.place()}: the typical value is {np.median(column.seen):.3g}, but the model "
            f"was fitted on {fitted}. If the unit or assay differs, state it: {mend}. "
            f"{column.or_confirm}"
        )
    if doubt.about == "cell":
        code = column.setting(f"missing={column.shown(column.seen[np.argmax(doubt.wrong)])}")
        mend = f"Correct the cell or, if it means 'not measured', add {code}."
    else:
        meanings = fitted.replace(" and ", " or ") if profile.has_two_values else "the model's code"
        mend = f"Correct the table, or say what each code means: {column.recoding(meanings)}."
    confirm = "" if profile.kind == "flag" else f" {column.or_confirm}"
    return column.refusal(doubt.wrong, fitted, mend + confirm)


def _check_assay(column: _Column, profile: Profile) -> None:
    for aspect, here in measured_by(column.cohort, column.text).items():
        if here and (then := getattr(profile, aspect)) and fold_name(here) != fold_name(then):
            raise ModelError(
                f"{column.place()}: it is measured {'by' if aspect == 'assay' else 'in'} {here}, "
                f"but the model was fitted on {then}. Fit a model on this {aspect}, or convert "
                f"the values. {column.or_confirm}"
            )


def _check_measure(column: _Column, profile: Profile, is_confirmed: bool) -> None:
    if not is_confirmed:
        _check_assay(column, profile)
    if column.values.kind == "category" and column.seen.size:
        is_answer = [YES_NO.spelling(level) in YES_NO.readings for level in column.values.levels]
        wrong = ~np.array(is_answer)[column.seen.astype(int)]
        raise _explain(column, profile, Doubt("coding", wrong if wrong.any() else ~wrong))
    doubt = doubt_about(profile, column.seen, column.values.kind == "flag", column.variable)
    # A yes or no has no third value, whatever the user says.
    if doubt and (not is_confirmed or (profile.kind == "flag" and doubt.about == "coding")):
        raise _explain(column, profile, doubt)


def _check_category(column: _Column, inputs: list[Input], is_confirmed: bool) -> None:
    levels = list(dict.fromkeys(level for each in inputs for level in each.levels))
    fitted = ", ".join(levels[:CODES_SHOWN]) + (", ..." if len(levels) > CODES_SHOWN else "")

    def refusal(wrong: Flags, otherwise: str = "") -> ModelError:
        mend = f"Correct the table, or say what each means: {column.recoding('one of those')}."
        return column.refusal(wrong, fitted, f"{mend} {otherwise}".strip())

    if column.values.kind != "category" and not all(map(str.isdecimal, levels)):
        raise refusal(np.ones(column.seen.size, dtype=bool))
    if is_confirmed or (column.variable and column.variable.levels):
        return
    positions = inputs[0].model_copy(update={"levels": tuple(levels)}).positions(column.values)
    unseen = np.isnan(positions[column.people])
    n_present = np.unique(positions[column.people][~unseen]).size
    if unseen.mean() > UNSEEN_SHARE and n_present < len(levels):
        raise refusal(unseen, column.or_confirm)


def _check_directions(model: Model, cohort: Cohort, among: Flags, confirmed: set[str]) -> None:
    for part in model.parts:
        if not (imputer := part.pipeline.preparation.imputer):
            continue
        x = encode(part.inputs, cohort, members(part, cohort, among)[:ENOUGH_PEOPLE])
        against = reversed_column(imputer.standardise(x), imputer.correlation, part.n)
        owners = predictor_of(part.inputs)[against]
        columns = [_Column(cohort, part.inputs[owner].expression, among) for owner in owners]
        if any(confirmed.intersection(column.keys) for column in columns):
            continue
        for column in columns:
            if column.values.kind == "number":
                sign = "it goes against the other predictors where it went with them in training"
                raise _reversal(column, model.profiles.get(column.text), sign)


def measure_keys(cohort: Cohort, texts: list[str]) -> dict[str, str]:
    """A measure may be named as the model or the table has it."""
    everyone = np.ones(len(cohort.ids), dtype=bool)
    keys: dict[str, str] = {}
    for name in cohort.bindings_of(texts)[0]:
        column = _Column(cohort, name, everyone)
        keys |= {fold_name(each): column.key for each in (name, column.header, column.key)}
    return keys


def _confirmed(cohort: Cohort, texts: list[str], stated: Collection[str]) -> set[str]:
    keys = measure_keys(cohort, texts) if stated else {}
    for name in stated:
        if fold_name(name) not in keys:
            raise ModelError(
                f"as_written names {name!r}, which the model does not use."
                f"{nearest(name, keys.values())}"
            )
    return {keys[fold_name(name)] for name in stated}


def _population(model: Model, cohort: Cohort) -> Flags:
    """Those who are not known to be outside it, if there are any."""
    with suppress(ProdromaError):
        if model.where and (inside := cohort.condition(model.where).data != 0).any():
            return inside
    return np.ones(len(cohort.ids), dtype=bool)


def refuse_misread(
    model: Model, cohort: Cohort, texts: list[str], as_written: Collection[str] = ()
) -> None:
    """Checks what these expressions read. `as_written` names measures that the user vouches for."""
    for text in texts if model.published else ():
        if not cohort.has_all(text):
            refuse_hyphen(text)
    texts = list(filter(cohort.has_all, texts))
    used = {*texts, *cohort.bindings_of(texts)[0]}
    among = _population(model, cohort)
    confirmed = _confirmed(cohort, texts, as_written)
    for text, profile in profiles_of(model).items():
        if text in used:
            column = _Column(cohort, text, among)
            _check_measure(column, profile, bool(confirmed.intersection(column.keys)))
    inputs = [each for part in model.parts for each in part.inputs if each.kind == "category"]
    for text in texts:
        own = [each for each in inputs if each.expression == text]
        if own and (column := _Column(cohort, text, among)).seen.size:
            _check_category(column, own, bool(confirmed.intersection(column.keys)))
    if set(model.expressions) <= set(texts):
        _check_directions(model, cohort, among, confirmed)
