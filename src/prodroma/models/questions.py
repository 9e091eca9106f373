"""What a model needs to know of one person, and that person as their answers describe them."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from prodroma.arrays import Flags, Ints
from prodroma.cohort.decoding import describe_as
from prodroma.cohort.dictionary import YES_NO, Variable, candidates, variable_named, variables
from prodroma.config import Strict
from prodroma.errors import ModelError, UnknownNameError, nearest
from prodroma.expressions.evaluate import evaluate, evaluate_condition
from prodroma.expressions.syntax import parse
from prodroma.expressions.values import Direction, Values, Visits, fold_name, fold_text
from prodroma.models.inputs import Input
from prodroma.models.model import Model
from prodroma.models.typed import refuse_hyphen
from prodroma.number_parsing import typed_number

Answer = str | float | bool | None
_ONE_VISIT = Visits(np.zeros(1, dtype=np.int64), np.zeros(1), np.zeros(1, dtype=np.int64))
_FLAG, _OTHER = ("no", "yes"), "other"


class Question(Strict):
    """`possible` is the range of the scale, and `fitted` that of the people behind the model."""

    name: str
    label: str
    kind: Literal["number", "flag", "category"]
    choices: tuple[str, ...] = ()
    unit: str | None = None
    worse: Direction | None = None
    possible: tuple[float, float] | None = None
    fitted: tuple[float, float] | None = None
    # The prediction does without it.
    only_for_forecast: bool = False
    # It only tells whether the person is one of those whom the model is for.
    only_for_population: bool = False
    # A forecast takes it at earlier visits too.
    repeated: bool = False


def _key(model: Model, name: str) -> str:
    return model.bindings.get(name) or name.strip("`")


def _variable(model: Model, name: str) -> Variable | None:
    if name in model.bindings:
        return variables().get(model.bindings[name] or "")
    if name.lower() == "amyloid":
        return replace(variables()["amyloid_status"], label="Amyloid-positive")
    return variable_named(name)


def _asked(model: Model, text: str, within: tuple[str, ...] = ()) -> Iterator[str]:
    """The names in an expression, with derived variables opened up."""
    for name in parse(text).names:
        if name in model.derived and name not in within:
            yield from _asked(model, model.derived[name], (*within, name))
        else:
            yield name


@lru_cache(maxsize=1024)
def _compared_with(name: str, *texts: str) -> list[str]:
    nodes = (node for text in texts for node in ast.walk(parse(text).tree))
    return [
        each.value
        for node in nodes
        if isinstance(node, ast.Compare)
        and any(getattr(side, "id", None) == name for side in (node.left, *node.comparators))
        for each in ast.walk(node)
        if isinstance(each, ast.Constant) and isinstance(each.value, str)
    ]


def _choices(model: Model, name: str, variable: Variable | None, inputs: list[Input]) -> list[str]:
    """A category's values: those that the model knows, or that its expressions tell apart."""
    known = [level for each in inputs if each.expression == name for level in each.levels]
    strata = [part.stratum[name] for part in model.parts if name in part.stratum]
    known += [level for level in strata if not level.lstrip("-").replace(".", "", 1).isdigit()]
    texts = [*model.expressions, *model.derived.values(), *(each.expression for each in inputs)]
    words = _compared_with(name, *texts, *filter(None, [model.where]))
    if variable and variable.levels and (words or not known):
        return list(variable.levels)
    others = [_OTHER] if words and not known else []
    return list(dict.fromkeys([*known, *words, *others]))


def _question(model: Model, name: str, inputs: list[Input]) -> Question:
    key, variable = _key(model, name), _variable(model, name)
    own = [each for each in inputs if each.expression == name and name not in model.derived]
    choices = _choices(model, name, variable, inputs)
    if variable:
        kind = {"text": "category", "date": "number"}.get(variable.kind, variable.kind)
    elif own:
        kind = own[0].kind
    else:
        kind = "number" if not choices else "flag" if set(choices) <= set(_FLAG) else "category"
    seen = [end for each in own for end in (each.low, each.high) if end is not None]
    return Question.model_validate(
        {
            "name": key,
            "label": variable.label if variable else key,
            "kind": kind,
            "choices": {"flag": _FLAG, "number": ()}.get(kind, choices),
            "unit": variable and variable.unit,
            "worse": variable and variable.worse,
            "possible": variable and variable.range,
            "fitted": (min(seen), max(seen)) if seen else None,
        }
    )


def _level(question: Question, variable: Variable | None, text: str) -> Values:
    if question.kind == "flag" and not variable:
        variable = YES_NO
    if variable and variable.kind != "text":
        levels = list(_FLAG if variable.kind == "flag" else variable.levels)
        level = variable.readings.get(variable.spelling(text)) or _by_cases(variable, text)
        blank = describe_as(Values(np.array([np.nan])), variable)
    else:
        levels = list(question.choices)
        level = {fold_text(each): each for each in levels}.get(fold_text(text))
        blank = Values(np.array([np.nan]), "category", question.choices)
    if text and not level:
        raise ModelError(f"{question.label}: {text!r:.40} is not one of {', '.join(levels)}.")
    return replace(blank, data=np.array([float(levels.index(level))])) if level else blank


def _by_cases(variable: Variable, text: str) -> str | None:
    """A group from the finer value that decides it, as an APOE group from a genotype."""
    finer = (
        variables()[variable.inputs[0]] if variable.cases and len(variable.inputs) == 1 else None
    )
    if not (finer and finer.levels and (level := finer.readings.get(finer.spelling(text)))):
        return None
    return _case_of(variable.name, level)


@cache
def _case_of(name: str, level: str) -> str | None:
    variable = variables()[name]
    finer = variables()[variable.inputs[0]]
    values = describe_as(Values(np.array([float(list(finer.levels).index(level))])), finer)
    person = Person({finer.name: values}, {})
    return next((c for c, rule in variable.cases.items() if person.condition(rule).data[0]), None)


def _values(question: Question, variable: Variable | None, answer: Answer) -> Values:
    if isinstance(answer, bool):
        answer = "yes" if answer else "no"
    text = "" if answer is None or answer != answer else str(answer).strip()
    if question.kind != "number":
        return _level(question, variable, text.removesuffix(".0"))
    # A result beyond an assay's limit is taken at the limit, as in a table.
    value = typed_number(text.lstrip("<>≤≥"), question.label) if text else np.nan
    low, high = question.possible or (-np.inf, np.inf)
    if value < low or value > high:
        unit = f" {question.unit}" if question.unit else ""
        raise ModelError(
            f"{question.label}: {value:g} is outside its range, {low:g} to {high:g}{unit}."
        )
    values = Values(np.array([value]))
    return describe_as(values, variable) if variable else values


@dataclass
class Person:
    """Stands in for a cohort of one, seen once. `answers` are by the names in the expressions."""

    answers: Mapping[str, Values]
    derived: Mapping[str, str]
    name: str = "This person"

    def __post_init__(self) -> None:
        self.ids, self.visits = pd.RangeIndex(1), _ONE_VISIT

    def size(self, by_visit: bool) -> int:
        return 1

    def follow_up(self) -> Visits:
        return self.visits

    def lookup(self, name: str, by_visit: bool) -> Values:
        if name in self.derived:
            others = {other: text for other, text in self.derived.items() if other != name}
            return Person(self.answers, others).evaluate(self.derived[name])
        if name not in self.answers:
            raise UnknownNameError(f"{name} was not asked for.")
        return self.answers[name]

    def evaluate(self, text: str, by_visit: bool = False) -> Values:
        return evaluate(text, self, by_visit)

    def condition(self, text: str) -> Values:
        return evaluate_condition(text, self)

    def refuse_undefined(self, text: str, values: Values, among: Flags | Ints) -> None:
        if values.first_undefined(among) is not None:
            raise ModelError(f"{text} cannot be worked out from these values. Check them.")

    def has_all(self, text: str) -> bool:
        return all(name in self.answers or name in self.derived for name in parse(text).names)


class Form:
    """The questions for a model, each asked once however many expressions use it."""

    def __init__(self, model: Model) -> None:
        self.model, course = model, model.forecast or model.trajectory
        inputs = [each for part in model.parts for each in part.inputs]
        inputs += course.inputs if course else ()
        for text in model.expressions if model.published else ():
            if candidates(text)[0]:
                refuse_hyphen(text)
        needed = [name for text in model.expressions for name in _asked(model, text)]
        further = course.expressions if course else []
        further += filter(None, [model.scale.baseline if model.scale else None])
        used = [*needed, *(name for text in further for name in _asked(model, text))]
        of_population = _asked(model, model.where) if model.where else ()
        self._names = list(dict.fromkeys([*needed, *of_population, *used]))
        tests = model.forecast.measures.tests if model.forecast else ()
        repeated = {name for each in tests for name in _asked(model, each.expression)}
        self.questions: dict[str, Question] = {}
        for name in self._names:
            question = _question(model, name, inputs)
            uses = {
                "only_for_forecast": name in used and name not in needed,
                "only_for_population": name not in used,
                "repeated": name in repeated,
            }
            if (earlier := self.questions.get(question.name)) is None:
                self.questions[question.name] = question.model_copy(update=uses)
            elif name in repeated:
                self.questions[question.name] = earlier.model_copy(update={"repeated": True})

    @property
    def repeated(self) -> list[Question]:
        return [question for question in self.questions.values() if question.repeated]

    def key(self, name: str) -> str:
        """The question that a name in the model's expressions stands for."""
        return _key(self.model, name)

    def blank_in(self, texts: list[str], person: Person) -> list[Question]:
        """The questions behind these expressions that were not answered."""
        names = (name for text in texts for name in _asked(self.model, text))
        keys = {_key(self.model, name) for name in names if not person.answers[name].known[0]}
        return [question for question in self.questions.values() if question.name in keys]

    def person(self, answers: Mapping[str, Answer]) -> Person:
        by_fold = {fold_name(name): name for name in self.questions}
        given = {}
        for name, answer in answers.items():
            if not (key := name if name in self.questions else by_fold.get(fold_name(name))):
                raise ModelError(
                    f"The model does not use {name!r:.60}.{nearest(name[:60], self.questions)} It "
                    f"asks for {', '.join(self.questions)}."
                )
            given[key] = answer
        keys = {name: _key(self.model, name) for name in self._names}
        return Person(
            {
                name: _values(self.questions[key], _variable(self.model, name), given.get(key))
                for name, key in keys.items()
            },
            self.model.derived,
        )
