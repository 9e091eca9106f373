"""A logistic or Cox model from coefficients that someone typed in."""

import re
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from prodroma.cohort.dictionary import YES_NO, Variable, candidates, variable_named
from prodroma.config import Listed, Strict
from prodroma.errors import ModelError
from prodroma.expressions.syntax import parse
from prodroma.learners.families import FAMILIES, Task
from prodroma.learners.linear import Linear
from prodroma.models.inputs import Input
from prodroma.models.model import Fitted, Model
from prodroma.notices import Source
from prodroma.validation.hazards import Hazards
from prodroma.validation.preparation import Reduction, Scaling
from prodroma.validation.procedure import Member, Pipeline


def _with_a_point(figure: Any) -> Any:
    if isinstance(figure, str) and re.fullmatch(r"\s*[-+]?\d+,\d+\s*", figure):
        raise ValueError(f"{figure} has a decimal comma. Write {figure.replace(',', '.')}")
    return figure


Figure = Annotated[float, Field(ge=-1e12, le=1e12), BeforeValidator(_with_a_point)]
Share = Annotated[float, Field(gt=0, lt=1), BeforeValidator(_with_a_point)]


_SCALES = ("cognitive", "item", "clinical")
_ROUND_VALUES = {"age": 70, "education": 12}


def refuse_hyphen(text: str) -> None:
    """For a key that could not be found: it may be a name such as p-tau217."""
    if not re.fullmatch(r"\w+(-\w+)+", text):
        return
    known = " or ".join(variable.name for variable in candidates(text)[0])
    raise ModelError(
        f"The model's {text} is read as a subtraction, {text.replace('-', ' minus ')}, since no "
        f"column has that name. Write {known or 'the name of the variable'} in its place, or your "
        'column\'s header in backticks and quotes, as in "`my-column`".'
    )


class Term(Strict):
    """A number's `coefficient` times its distance from `centre`; or a category's `levels`."""

    coefficient: Figure | None = None
    centre: Figure | None = None
    range: tuple[Figure, Figure] | None = None
    levels: dict[str, Figure] = {}

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.levels) == (self.coefficient is not None):
            raise ValueError("give a coefficient, or one for each level of a category")
        if self.levels and (len(self.levels) < 2 or 0 not in self.levels.values()):
            raise ValueError("list every level, and give the reference level 0")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("give the lowest value of the range first")
        return self

    @property
    def answers(self) -> tuple[float, float] | None:
        """The coefficients of no and of yes, if those are its levels."""
        read = {YES_NO.readings.get(YES_NO.spelling(k)): v for k, v in self.levels.items()}
        is_yes_no = len(self.levels) == 2 and read.keys() == {"no", "yes"}
        return (read["no"], read["yes"]) if is_yes_no else None

    def typical(self, text: str) -> float:
        """The value that contributions are measured from."""
        if self.centre is not None:
            return self.centre
        return sum(self.range) / 2 if self.range else _usual_value(text) or 0


def _usual_value(text: str) -> float | None:
    """For a term with no centre or range: a scale's best score, or a round age or schooling."""
    variable = variable_named(text) if text.isidentifier() else None
    if not (variable and variable.kind == "number" and variable.range):
        return 0
    if variable.worse and variable.group in _SCALES:
        return variable.range[variable.worse == "lower"]
    has_zero = variable.range[0] < 0 or variable.group == "genetic"
    return _ROUND_VALUES.get(variable.name, 0 if has_zero else None)


def can_be_measured_from_zero(term: Input) -> bool:
    """Nobody has a marker or a volume of 0, so its distance from 0 says nothing of a person."""
    return _usual_value(term.expression) is not None


def _spelled_out(term: Any) -> Any:
    if not isinstance(term, dict):
        return {"coefficient": term}
    return term if term.keys() & Term.model_fields.keys() else {"levels": term}


def _known_levels(text: str, levels: list[str], variable: Variable) -> tuple[str, ...]:
    own = [variable.synonyms.get(variable.spelling(level)) for level in levels]
    if None in own or len(set(own)) < len(own):
        raise ValueError(
            f"the levels of {text} are {', '.join(map(repr, variable.levels))}. List each once"
        )
    return tuple(filter(None, own))


def _column(text: str, term: Term) -> tuple[Input, list[float]]:
    """The input, and the coefficient of each of its columns."""
    parse(text)
    variable = variable_named(text) if text.isidentifier() else None
    described = Input(
        expression=text,
        label=variable.label if variable else text.strip("`"),
        kind="flag" if variable and variable.kind == "flag" else "number",
        unit=variable.unit if variable else None,
        worse=variable.worse if variable else None,
        low=term.range[0] if term.range else None,
        high=term.range[1] if term.range else None,
    )
    if term.answers and (not variable or variable.kind == "flag"):
        return described.model_copy(update={"kind": "flag"}), [term.answers[1] - term.answers[0]]
    if variable and bool(term.levels) != (variable.kind in ("category", "text")):
        raise ValueError(
            f"{text} takes one coefficient, not levels"
            if term.levels
            else f"{text} is a category, so give each level's coefficient, with 0 for the reference"
        )
    if term.coefficient is not None:
        return described, [term.coefficient]
    reference = next(level for level, value in term.levels.items() if value == 0)
    levels = [reference, *(level for level in term.levels if level != reference)]
    named = _known_levels(text, levels, variable) if variable and variable.levels else tuple(levels)
    return described.model_copy(update={"kind": "category", "levels": named}), [
        term.levels[level] for level in levels[1:]
    ]


class TypedModel(Source):
    """In log-odds; or, with a baseline survival, in log hazard ratios.

    `covariance` is of the intercept, then each coefficient that is no reference.
    """

    format: Literal[1] = 1
    outcome: str = "amyloid"
    where: str | None = None
    # One, or the two between which a person is intermediate.
    cutoff: Annotated[tuple[Share, ...], Listed, Field(max_length=2)] = ()
    intercept: Figure | None = None
    # In years; and at each, the share free of the event where every term is zero.
    horizons: Annotated[
        tuple[Annotated[Figure, Field(gt=0)], ...], Listed, Field(max_length=20)
    ] = ()
    baseline_survival: Annotated[tuple[Share, ...], Listed] = ()
    coefficients: Annotated[
        dict[str, Annotated[Term, BeforeValidator(_spelled_out)]], Field(min_length=1)
    ]
    covariance: list[list[Figure]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_no_late_key(cls, stated: Any) -> Any:
        """In TOML, all that follows a [table] belongs to it."""
        terms = stated.get("coefficients") if isinstance(stated, dict) else None
        if not isinstance(terms, dict):
            return stated
        tables = [terms, *(term for term in terms.values() if isinstance(term, dict))]
        for key, value in (each for table in tables for each in table.items()):
            if key in cls.model_fields and key not in stated and not isinstance(value, dict):
                raise ValueError(
                    f"{key} stands below [coefficients], where it would be read as a predictor. "
                    f'Move it above that line. If it is a column, write "`{key}`"'
                )
        return stated

    @model_validator(mode="after")
    def _is_logistic_or_cox(self) -> Self:
        if not (self.horizons or self.baseline_survival):
            if self.intercept is None:
                raise ValueError(
                    "the key 'intercept' is needed; or, for a Cox model, horizons and "
                    "baseline_survival"
                )
            return self
        if unused := sorted({"intercept", "cutoff", "covariance"} & self.model_fields_set):
            raise ValueError(f"a Cox model takes no {unused[0]}. Remove the key")
        if "outcome" not in self.model_fields_set:
            raise ValueError(
                "a Cox model needs its outcome, such as time_to(diagnosis == 'dementia')"
            )
        if len(self.horizons) != len(self.baseline_survival):
            raise ValueError("give one baseline_survival for each of the horizons, in years")
        if (np.diff(self.horizons) <= 0).any() or (np.diff(self.baseline_survival) > 0).any():
            raise ValueError(
                "the horizons must rise, and baseline_survival must fall: it is the share who are "
                "still free of the event"
            )
        return self

    @model_validator(mode="after")
    def _can_be_used(self) -> Self:
        for text in filter(None, [self.outcome, self.where]):
            parse(text)
        if list(self.cutoff) != sorted(self.cutoff):
            raise ValueError("the cut-offs are crossed. Give the lower first, as in [0.2, 0.8]")
        size = 1 + sum(len(_column(*each)[1]) for each in self.coefficients.items())
        if self.covariance is None:
            return self
        if [len(row) for row in self.covariance] != [size] * size:
            raise ValueError(
                f"covariance needs {size} rows of {size}: the intercept, then each coefficient "
                "in order, without reference levels"
            )
        matrix = np.array(self.covariance)
        least = np.linalg.eigvalsh(matrix)[0]
        if not np.allclose(matrix, matrix.T) or least < -1e-6 * np.abs(matrix).max():
            raise ValueError("covariance must be symmetric and positive definite. Check its digits")
        return self

    def _cutoffs(self) -> dict[str, float]:
        if len(self.cutoff) == 2:
            return {"main": self.cutoff[1], "rule_out": self.cutoff[0], "rule_in": self.cutoff[1]}
        return {"main": self.cutoff[0]} if self.cutoff else {}

    def _hazards(self, size: int) -> Hazards | None:
        if not (count := len(self.horizons)):
            return None
        return Hazards(
            times=np.array(self.horizons),
            marks=np.arange(count),
            event=-np.log(self.baseline_survival),
            competing=np.zeros(count),
            competing_coefficients=np.zeros(size),
            covariance=np.zeros((size, size)),
            centres=np.zeros((count, size)),
            baseline_variance=np.zeros(count),
        )

    def as_model(self) -> Model:
        task: Task = "survival" if self.horizons else "binary"
        inputs, signs = [], [1.0]
        stated, typical, moved = [], [], []
        for text, term in self.coefficients.items():
            each, own = _column(text, term)
            # Where yes is the reference, the stated coefficient is that of the fall from it to no.
            is_from_yes = each.kind == "flag" and bool(term.answers and term.answers[0])
            inputs.append(each)
            stated += [-own[0]] if is_from_yes else own
            signs += [-1.0 if is_from_yes else 1.0] * len(own)
            typical += [1.0 if is_from_yes else term.typical(text)] * len(own)
            moved += [term.typical(text) - (term.centre or 0)] * len(own)
        # The intercept moves to the typical values, which leaves every prediction as it was.
        shift = np.diag(signs)
        shift[0, 1:] = moved
        linear = Linear(
            shift @ np.array([self.intercept or 0, *stated]),
            FAMILIES[task].link,
            None if self.covariance is None else shift @ self.covariance @ shift.T,
        )
        part = Fitted(
            learner="glm",
            n=0,
            inputs=tuple(inputs),
            pipeline=Pipeline(
                Scaling(np.array(typical, dtype=float), np.ones(len(stated))),
                (Member(Reduction(np.arange(len(stated))), linear),),
                self._hazards(len(stated)),
            ),
            cutoffs=self._cutoffs(),
        )
        return Model(
            name=self.name,
            task=task,
            outcome=self.outcome,
            where=self.where,
            parts=(part,),
            published=self.credit,
        )
