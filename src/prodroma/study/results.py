"""What a run finds, as plain aggregates. It is stored as results.json; the report only draws it."""

from collections.abc import Sequence
from copy import copy
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Discriminator, Tag, TypeAdapter, model_validator

from prodroma.cohort.amyloid import AmyloidSource
from prodroma.cohort.describe import Description, hidden_cells
from prodroma.disclosure import Frozen
from prodroma.models.forecast.results import ForecastResults, TrajectorySummary
from prodroma.models.outcome_words import outcome_words
from prodroma.outcomes.base import OutcomeKind
from prodroma.outcomes.binary import BinaryFigures
from prodroma.outcomes.catalogue import KINDS, KnownTask
from prodroma.outcomes.classes import ClassFigures
from prodroma.outcomes.results import Figures, LikelihoodRatio, Line
from prodroma.outcomes.survival import SurvivalFigures
from prodroma.stats.estimate import Estimate
from prodroma.trials.results import TrialResults
from prodroma.validation.between_sites import BetweenSites
from prodroma.validation.metrics.base import Performance
from prodroma.validation.schemes.leave_site_out import Pooled, Site

POOLED = "pooled"
RECALIBRATED = "recalibrated"
# Every analysis has these keys, empty where they do not apply, so that results read as one table.
_EMPTY = BinaryFigures().model_dump() | SurvivalFigures().model_dump()


class SetAside(Frozen):
    reason: str
    people: int
    left: int


class Subgroup(Frozen):
    """Counts and figures are left out where they would be masked."""

    variable: str
    group: str
    n: int | None
    events: int | None = None
    performance: Performance = {}

    @classmethod
    def with_masks(cls, rows: Sequence[Self]) -> list[Self]:
        """The groups of one variable."""
        sizes, events = np.array([(row.n, row.events or 0) for row in rows], int).reshape(-1, 2).T
        hide_size = hidden_cells(sizes[None])[0]
        hide_events = hidden_cells(np.array([events, sizes - events])).any(axis=0) | hide_size
        return [row.masking(n=hide_size[k], events=hide_events[k]) for k, row in enumerate(rows)]


class Choices(Frozen):
    """The share of training sets in which each learner and each predictor was chosen."""

    learners: dict[str, float]
    predictors: dict[str, float]
    # By learner: the tuning criterion on inner folds, for 1, 2, 3... predictors.
    by_size: dict[str, list[float]] = {}
    criterion: str


class Importance(Frozen):
    """The rise in held-out loss when these predictors are swapped for someone else's."""

    predictors: list[str]
    increase: Estimate


class Dropout(Frozen):
    eligible: int
    lost: int
    mean_outcome: Estimate
    mean_outcome_complete_case: Estimate
    effective_n: float


class Course(Frozen):
    score: str
    lines: list[Line]


class Histogram(Frozen):
    label: str
    edges: list[float]
    counts: dict[str, list[int | None]]
    cutoff: float | None


class Heading(Frozen):
    """Which analysis of a study this is."""

    name: str
    title: str
    outcome: str
    outcome_title: str | None = None
    outcome_expression: str | None = None
    task: KnownTask
    positive_class: str | None = None
    class_names: tuple[str, ...] = ()
    population: str = "all"
    population_title: str | None = None
    # The population's conditions, as one expression.
    where: str | None = None
    stratum: str | None = None
    predictor_set: str | None = None
    training: str | None = None

    @property
    def kind(self) -> OutcomeKind:
        return KINDS[self.task]

    @property
    def question(self) -> str:
        """Its outcome and population, in words."""
        outcome = self.outcome_title or outcome_words(self.outcome)
        return f"{outcome}, {self.population_title}" if self.population_title else outcome

    @property
    def is_whole(self) -> bool:
        """Whether it covers its population, and not one stratum of it."""
        return self.stratum in (None, POOLED)

    @property
    def is_recalibrated(self) -> bool:
        """In a validation. A study's analyses have a predictor set, and may have any name."""
        return self.predictor_set is None and self.name == RECALIBRATED


class Analysis(Figures, Heading):
    """What all kinds of outcome share. One with figures of its own has a subclass."""

    model_config = ConfigDict(extra="allow")

    status: Literal["ok", "skipped"] = "ok"
    reason: str | None = None
    n: int | None = None
    events: int | None = None
    n_trained: int | None = None
    learner: str | None = None
    settings: dict[str, Any] = {}
    model: str | None = None
    candidates: list[str] = []
    predictors: list[str] = []
    # Its splines and interactions, in words.
    terms: list[str] = []
    imputed: dict[str, float] = {}
    # Those who lack no predictor, where others do.
    fully_measured: Subgroup | None = None
    method: dict[str, Any] = {}
    performance: Performance = {}
    complete_case: Performance | None = None
    as_published: Performance | None = None
    shortcut: str | None = None
    optimism: dict[str, float] = {}
    flow: list[SetAside] = []
    subgroups: list[Subgroup] = []
    between_sites: BetweenSites | None = None
    # Where sites were left out. `performance` is then pooled from them.
    sites: list[Site] = []
    smaller_sites: Site | None = None
    pooled: dict[str, Pooled] = {}
    choices: Choices | None = None
    importance: list[Importance] = []
    dropout: Dropout | None = None
    # What told of deaths or another competing event.
    death: str | None = None
    # Whether onset is known only to lie between visits.
    interval_censored: bool = False
    # The years within which a later visit counts.
    window: tuple[float, float] | None = None
    trajectory: TrajectorySummary | None = None
    forecast: ForecastResults | None = None
    trial: TrialResults | None = None
    # What a reader must know before the answer.
    cautions: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _with_every_key(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        empty = {key: copy(value) for key, value in _EMPTY.items() if key not in cls.model_fields}
        return empty | {key: value for key, value in given.items() if key in cls.model_fields}


class BinaryAnalysis(BinaryFigures, Analysis):
    pass


class SurvivalAnalysis(SurvivalFigures, Analysis):
    pass


class ClassesAnalysis(ClassFigures, Analysis):
    pass


def _figures_of(given: Any) -> str:
    task = given.get("task") if isinstance(given, dict) else getattr(given, "task", None)
    return KINDS[task].figures.__name__ if task in KINDS else str(task)


AnyAnalysis = Annotated[
    Annotated[Analysis, Tag("Figures")]
    | Annotated[BinaryAnalysis, Tag("BinaryFigures")]
    | Annotated[SurvivalAnalysis, Tag("SurvivalFigures")]
    | Annotated[ClassesAnalysis, Tag("ClassFigures")],
    Discriminator(_figures_of),
]
_ANALYSIS: TypeAdapter[Analysis] = TypeAdapter(AnyAnalysis)
# Some of an analysis's fields, by name.
Fields = dict[str, Any]


def joined(*parts: Fields | Frozen) -> Fields:
    """A later part replaces what an earlier one states, but their notes add up."""
    fields: Fields = {"notes": []}
    for part in parts:
        if isinstance(part, Frozen):
            part = {key: getattr(part, key) for key in part.model_fields_set}
        fields |= part | {"notes": [*fields["notes"], *part.get("notes", ())]}
    return fields


def analysis_of(*parts: Fields | Frozen) -> Analysis:
    return _ANALYSIS.validate_python(joined(*parts))


class Comparison(Frozen):
    """The first analysis minus the second, on the people whom both scored."""

    first: str
    second: str
    metric: str
    difference: Estimate
    p: float
    people: int | None = None
    # Where the second is nested in the first: what the first adds, and the test of that.
    added: list[str] = []
    likelihood_ratio: LikelihoodRatio | None = None
    difference_fully_measured: Estimate | None = None
    aic_difference: float | None = None
    accuracy_difference: float | None = None
    mcnemar_p: float | None = None
    binomial_p: float | None = None


class InputFile(Frozen):
    name: str
    sha256: str


class BaseResults(Frozen):
    """What every results.json says of its cohort, and of how it was made."""

    format: Literal[1] = 1
    title: str
    simulated: bool = False
    people: int
    descriptions: list[Description] = []
    amyloid: list[AmyloidSource] = []
    amyloid_window: float | None = None
    notes: list[str] = []
    versions: dict[str, str]
    inputs: list[InputFile]


class Results(BaseResults):
    kind: Literal["study", "validation"] = "study"
    # For a validation: whether none of its people are known to have trained the model.
    external: bool | None = None
    about: str | None = None
    analyses: list[AnyAnalysis]
    comparisons: list[Comparison] = []
    courses: list[Course] = []
    histogram: Histogram | None = None
    seed: int

    @property
    def done(self) -> list[Analysis]:
        return [analysis for analysis in self.analyses if analysis.status == "ok"]

    @property
    def titles(self) -> dict[str, str]:
        return {analysis.name: analysis.title for analysis in self.analyses}

    @property
    def main(self) -> Analysis:
        """The first whole analysis in the study's own order, never the best-scoring one."""
        return next((analysis for analysis in self.done if analysis.is_whole), self.done[0])
