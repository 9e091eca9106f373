"""What a kind of outcome is, and what it is given to work on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.expressions.values import Values
from prodroma.learners.base import Sample, Task
from prodroma.learners.terms import Expansion, Terms
from prodroma.outcomes.limits import Basis
from prodroma.outcomes.prescreening import Costs
from prodroma.outcomes.results import Coefficient, Figures
from prodroma.stats.cutoffs import CutoffRule
from prodroma.stats.estimate import Estimate
from prodroma.stats.onsets import Onsets
from prodroma.stats.pooling import Regressed
from prodroma.validation.completion import Completion
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics.base import Metric, Performance
from prodroma.validation.metrics.numbers import SQUARED_ERROR
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.procedure import Pipeline, Procedure
from prodroma.validation.schemes.base import Splits

if TYPE_CHECKING:
    from prodroma.outcomes.coefficients import Equation


@dataclass(frozen=True)
class Outcome:
    """An outcome expression as it turned out in one cohort."""

    text: str
    values: Values
    kind: "OutcomeKind"
    # For yes/no: who counts as yes, in words.
    positive_class: str | None = None
    # For an outcome over time: what told of deaths.
    death: str | None = None
    # For an event or a worsening that only visits reveal.
    onsets: Onsets | None = None
    # For an outcome at a later visit: those who died before it.
    died: Flags | None = None
    # Why it is unknown, for those of whom more can be said. The first reason that holds counts.
    unknown: tuple[tuple[str, Flags], ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def followed(self) -> Floats:
        """For a time to an event: how long each person was followed."""
        if self.onsets is None:
            return self.values.data
        return np.fmax(self.onsets.last_examined, self.values.data)


@dataclass(frozen=True, kw_only=True)
class Asked:
    """What a study or a validation asks for. A kind takes what applies to it."""

    # By name. The first is the one at which a person is called positive.
    rules: Mapping[str, CutoffRule]
    # For a frozen model, whose cut-offs no rule chooses.
    is_frozen: bool = False
    prevalences: tuple[float, ...]
    costs: Costs | None
    horizons: tuple[float, ...]
    as_published: bool = False
    seed: int


class Described(NamedTuple):
    """A predictor, as a reader meets it. A number has no `levels`."""

    label: str
    column_labels: Sequence[str]
    levels: tuple[str, ...] = ()
    unit: str | None = None
    is_logarithm: bool = False


@dataclass(frozen=True, kw_only=True)
class Fit:
    """The procedure run on everyone. `pipeline` takes all the candidates' columns."""

    kind: "OutcomeKind"
    procedure: Procedure
    data: Dataset
    splits: Splits
    pipeline: Pipeline
    learner: str
    described: Sequence[Described]
    seed: int

    @cached_property
    def labels(self) -> list[str]:
        return [each.label for each in self.described]

    @cached_property
    def column_labels(self) -> list[str]:
        return [label for each in self.described for label in each.column_labels]

    def predictor(self, column: int) -> Described:
        return self.described[int(self.data.predictor_of[column])]

    @cached_property
    def typical(self) -> Floats:
        """The inputs of someone with each number at its mean and each category at its first."""
        is_number = [not self.predictor(column).levels for column in range(len(self.data.x))]
        return np.where(is_number, self.pipeline.input_scaling.centre, 0)

    @cached_property
    def completion(self) -> Completion | None:
        if self.procedure.impute == "mean" or not np.isnan(self.data.x[:, self.data.known]).any():
            return None
        outcome = self.kind.for_imputation(self.data)
        return self.kind.completion(self.data, outcome, self.expansion, self.seed)

    def tables(self, needed: Ints | slice = slice(None)) -> Iterable[Floats]:
        """The inputs of those whose outcome is known: several times, if the needed have gaps."""
        x = self.data.x[:, self.data.known]
        return (np.isnan(x[needed]).any() and self.completion) or [x]

    @property
    def expansion(self) -> Expansion:
        return self.pipeline.preparation.expansion

    @cached_property
    def design(self) -> Dataset:
        """With the columns of its terms, and nothing imputed."""
        return self.data.expanded(self.expansion, self.data.x)

    @cached_property
    def predictors(self) -> Ints:
        """Those that it uses."""
        origins = self.expansion.origins(len(self.data.x))
        return np.unique(self.data.predictor_of[origins[:, self.pipeline.columns]])

    @cached_property
    def inputs(self) -> Ints:
        """Those predictors' own columns."""
        return np.flatnonzero(np.isin(self.data.predictor_of, self.predictors))

    @cached_property
    def kept_data(self) -> Dataset:
        """Of those predictors alone, with the model's terms, whether stated or learned."""
        data = self.data.with_columns(self.inputs)
        if data.terms or not self.expansion.size:
            return data
        learned = self.expansion.restricted(self.inputs, len(self.data.x))
        return replace(data, terms=Terms(learned=learned))

    @cached_property
    def columns(self) -> Ints:
        """Of `design`: all that are made from those."""
        return self.expansion.made_from(self.inputs, len(self.data.x))


class OutcomeKind(ABC):
    task: ClassVar[Task]
    words: ClassVar[str]
    # The first is its headline, on which analyses are compared.
    metrics: ClassVar[tuple[Metric, ...]]
    # What `tune_for` may name, and the loss by which predictors are weighed.
    criteria: ClassVar[tuple[Metric, ...]] = (SQUARED_ERROR,)
    importance_loss: ClassVar[Metric] = SQUARED_ERROR
    default_learners: ClassVar[tuple[str, ...]]
    # What "glm" is, and what its score is measured in.
    regression: ClassVar[str]
    score_unit: ClassVar[str]
    # The name of a prediction's column, and the values that it can take.
    predicts: ClassVar[str] = "probability"
    possible: ClassVar[tuple[float, float]] = (0, 1)
    # The study keys that only it uses, and how to say that no outcome is of this kind.
    own_keys: ClassVar[tuple[str, ...]] = ()
    absence: ClassVar[str] = ""
    # The keys that it has no use for, each with the reason.
    idle_keys: ClassVar[Mapping[str, str]] = {}
    completion: ClassVar[type[Completion]] = Completion
    # What it adds to an analysis; and which of hazards, conformal and classes its models hold.
    figures: ClassVar[type[Figures]] = Figures
    model_holds: ClassVar[frozenset[str]] = frozenset()

    @property
    def headline(self) -> Metric:
        return self.metrics[0]

    @property
    def line_unit(self) -> str:
        """What each of its `lines` is measured in."""
        return self.score_unit

    def criterion(self, tune_for: str) -> Metric:
        """What is tuned for when a study asks for this."""
        return next(metric for metric in self.criteria if metric.key == tune_for)

    @abstractmethod
    def claims(self, values: Values) -> bool:
        """Whether an outcome with these values is of this kind."""

    def positive_class(self, cohort: Cohort, text: str, values: Values) -> str | None:
        return None

    def require_yes_no(self, refusal: str) -> None:
        raise StudyError(refusal)

    def refuse_unfit(self, outcome: Outcome, people: Flags) -> None:
        """If the outcome, as these people have it, would mislead."""
        return

    def refuse_misleading(
        self, cohort: Cohort, outcome: Outcome, people: Flags, insist_on: tuple[str, ...]
    ) -> None:
        """If the cohort shows that a study should state it otherwise."""
        return

    def refuse_unweighable(self, cohort: Cohort, outcome: Outcome) -> None:
        """If weights cannot make up for those who lack it."""
        return

    def cautions(self, text: str, values: Values) -> tuple[str, ...]:
        """Of an outcome that has no time of its own."""
        return ()

    def can_be_lost(self, outcome: Outcome) -> bool:
        """Whether it is unknown for those who drop out."""
        return outcome.values.later

    def among(self, outcome: Outcome, people: Flags) -> Outcome:
        """The outcome as it is for one population."""
        return outcome

    def as_in_model(self, outcome: Outcome, people: Flags, names: Sequence[str]) -> Outcome:
        """The outcome in another cohort, coded as for a model that has these classes."""
        return outcome

    def classes(self, outcome: Outcome) -> dict[str, Flags]:
        """The groups into which the outcome sorts people, if it does."""
        return {}

    def contrasted(self, outcome: Outcome) -> list[Flags]:
        """The groups that a copy of the outcome would tell apart."""
        return list(self.classes(outcome).values())

    def events(self, outcome: Outcome, people: Flags) -> int | None:
        return None

    @abstractmethod
    def too_thin(self, outcome: Outcome, known: Flags, least: int) -> str | None:
        """Why these people cannot support an analysis that needs `least` of each class."""

    def thinness_mend(self, outcome: Outcome, known: Flags, least: int) -> str:
        return "Widen the population, or check the outcome."

    def arrays(self, outcome: Outcome, people: Ints) -> dict[str, Any]:
        """The fields of a `Dataset` that hold the outcome."""
        return {"task": self.task, "y": outcome.values.data[people]}

    def for_imputation(self, data: Dataset) -> Floats:
        """The known outcomes, as the columns that help to impute predictors."""
        return data.y[None, data.known]

    def plain_values(self, outcome: Outcome) -> Values | None:
        """Its values, if they can be summarised and correlated as they stand."""
        return outcome.values

    def bounds(self, values: Values) -> tuple[float, float] | None:
        """The ends of the scale on which it is predicted, if these values show them."""
        return None

    @abstractmethod
    def most_folds(self, data: Dataset) -> int:
        """So many that each still has outcomes to compare."""

    def adapt(
        self, procedure: Procedure, outcome: Outcome, known: Flags, asked: Asked
    ) -> Procedure:
        """Add what this kind fits beside a score, and refuse what it cannot do."""
        return procedure

    @abstractmethod
    def evaluate(
        self, held: OutOfFold, outcome: Outcome, asked: Asked, saved: Sequence[Mapping[str, float]]
    ) -> Figures:
        """Of held-out people whose outcome is known. `saved` has each stratum's cut-offs."""

    @abstractmethod
    def describe(self, fit: Fit, performance: Performance, asked: Asked) -> Figures:
        """Of the model that is saved."""

    @abstractmethod
    def regress(self, sample: Sample) -> Regressed:
        """Its plain regression, with coefficients in the order of `Pipeline.coefficients`."""

    def lines(self, fit: Fit) -> dict[str, Floats]:
        """By name, what picks each straight line's intercept and slopes from those coefficients."""
        return {"": np.eye(1 + fit.pipeline.members[0].reduction.size)}

    def score_names(self, fit: Fit) -> Sequence[str]:
        """Of the rows of a pipeline's score."""
        return ("",)

    def coefficients(self, equation: "Equation") -> list[Coefficient]:
        return equation.rows(ratios=True)

    def site_metrics(self, asked: Asked) -> tuple[Metric, ...]:
        """What shows a site's calibration, where `metrics` has nothing that does."""
        return ()

    def compare(self, first: OutOfFold, second: OutOfFold) -> dict[str, Any]:
        """The fields of a comparison of two analyses on the same people."""
        difference, p = self.headline.compare(first, second)
        return {"metric": self.headline.key, "difference": difference, "p": p}

    @abstractmethod
    def stored(self, fit: Fit, held: OutOfFold, cutoffs: Mapping[str, float]) -> dict[str, Any]:
        """The fields of a model's part from which a person's interval and call are judged."""

    @abstractmethod
    def limits(self, basis: Basis, x: Floats, unknown: Floats) -> Floats:
        """Each person's 95% limits, as (horizons, 2, people).

        `unknown` is how far their missing values may move the score, down and up.
        """

    def why_no_limits(self, has_reference: bool) -> str | None:
        """For a regression, where this kind has reasons of its own."""
        return None

    def call(self, values: Floats, cutoffs: Sequence[Mapping[str, float]], part: Ints) -> Ints:
        """Each person's place among the model's calls. Each part of it has its `cutoffs`."""
        raise NotImplementedError(f"No call is made of {self.words}.")

    def on_score_scale(self, score: Floats, surest: float) -> Floats:
        """A pipeline's score in `score_unit`. No probability is nearer than `surest` to 0 or 1."""
        return score

    def columns(self, held: OutOfFold, names: Sequence[str]) -> dict[str, Any]:
        """Of private/predictions.csv: the outcome and the mean held-out prediction."""
        return {"outcome": held.y, self.predicts: held.predictions.mean(axis=0)}

    def answer(self, figures: Sequence[Estimate], names: Sequence[str]) -> dict[str, Any]:
        """The calculator's headline, from one person's figure at each horizon or for each class."""
        last = figures[-1]
        return {self.predicts: last.estimate, "low": last.low, "high": last.high}

    def predictions(self, values: Floats, names: Sequence[str]) -> dict[str, Any]:
        """The first columns of `predict`, from (horizons or classes, 3, people) values."""
        return dict(zip((self.predicts, "low", "high"), values[-1], strict=True))
