"""The keys of a study file. docs/study-file.md explains each."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from prodroma.cohort.amyloid import AmyloidRule
from prodroma.cohort.opening import Reading
from prodroma.config import Listed, Strict
from prodroma.expressions.derived import Derived
from prodroma.outcomes.catalogue import KINDS
from prodroma.outcomes.prescreening import Costs
from prodroma.stats.group_tests import NumberTest
from prodroma.trials.options import Schedule, Share, Trial
from prodroma.validation.preparation import Impute
from prodroma.validation.procedure import LassoRule, Search, Select
from prodroma.validation.schemes.catalogue import SCHEMES

Texts = Annotated[tuple[str, ...], Listed]
IfAbsent = Literal["error", "drop", "skip"]
if TYPE_CHECKING:
    Criterion = str
    SchemeName = str
else:
    Criterion = Literal[*(metric.key for kind in KINDS.values() for metric in kind.criteria)]
    SchemeName = Literal[*SCHEMES]


def _short_for(key: str) -> BeforeValidator:
    """Lets a table with one essential key be written as that key's value."""
    return BeforeValidator(
        lambda value: value if isinstance(value, dict | Strict) else {key: value}
    )


class OutcomeOptions(Strict):
    outcome: str
    # Predictors to leave out for this outcome alone.
    without: Texts = ()
    tune_for: Criterion | None = None
    # The trial's visits for this outcome alone.
    visits: Schedule | None = None


class PredictorSet(Strict):
    predictors: Texts | None = None
    select: Select | None = None
    # Only people who have all of these are studied, so that none of them is imputed.
    measured: Texts = ()
    if_absent: IfAbsent | None = None


class ByMixture(Strict):
    mixture: str
    floor: Annotated[float, Field(gt=0, le=1)] = 0.2


class Training(Strict):
    """`train_on` widens training beyond the people scored: a condition, or "everyone"."""

    train_on: str | None = None
    weights: str | ByMixture | None = None

    @property
    def weighed_by(self) -> str | None:
        return self.weights.mixture if isinstance(self.weights, ByMixture) else self.weights


class CutoffAim(Strict):
    sensitivity: Share | None = None
    specificity: Share | None = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.sensitivity is None) == (self.specificity is None):
            raise ValueError("give either sensitivity or specificity")
        return self


class ModelOptions(Strict):
    learners: Texts = ()
    apart: bool = False
    average: bool | None = None
    select: Select = "none"
    impute: Impute = "regression"
    lasso_rule: LassoRule = "1se"
    search: Search = "race"
    tune_for: Criterion | None = None
    inner_folds: int = Field(default=10, ge=2, le=100)
    pca: Annotated[
        tuple[Annotated[float, Field(gt=0, le=1)], ...], Listed, Field(max_length=100)
    ] = ()
    near_constant: int = Field(default=0, ge=0)
    cutoff: Share | Literal["youden", "harmonic_mean", "prevalence"] | CutoffAim | None = None
    tuning: dict[str, dict[str, Annotated[tuple[Any, ...], Listed]]] = {}


class ValidationOptions(Strict):
    scheme: SchemeName = "kfold"
    folds: int = Field(default=10, ge=2, le=1000)
    repeats: int | None = Field(default=None, ge=1, le=10_000)
    # What names each person's site, if not `site`.
    by: str | None = None
    dropout: Literal["weight", "ignore"] = "weight"

    @model_validator(mode="after")
    def _can_end(self) -> Self:
        if self.folds * (self.repeats or 1) > 100_000:
            raise ValueError("folds times repeats may be at most 100,000")
        return self


class TableOptions(Strict):
    """Without `by`, groups are those of the outcome."""

    by: Texts = ()
    within: str | None = None
    variables: Texts = ()


class HistogramOptions(Strict):
    of: str
    by: str | None = None


class TrajectoryOptions(Strict):
    score: str | None = None
    covariates: Texts | None = None
    tests: Texts | None = None
    # A time to an event; "" for none.
    dementia: str | None = None


class ReportOptions(Strict):
    prevalence: Annotated[tuple[Share, ...], Listed, Field(max_length=100)] = (0.1, 0.3, 0.5)
    rule_out_sensitivity: Share = 0.9
    rule_in_specificity: Share = 0.9
    tables: tuple[TableOptions, ...] = (TableOptions(),)
    test: NumberTest = "rank"
    bonferroni: PositiveInt | None = None
    histogram: HistogramOptions | None = None

    @property
    def expressions(self) -> list[tuple[str, str]]:
        """Each with its key."""
        tabled = [text for each in self.tables for text in (*each.by, each.within, *each.variables)]
        drawn = [self.histogram.of, self.histogram.by] if self.histogram else []
        keys = {"report.tables": tabled, "report.histogram": drawn}
        return [(key, text) for key, texts in keys.items() for text in texts if text]


class Study(Reading):
    title: str | None = None
    about: str | None = None
    data: Texts = Field(min_length=1)
    where: str | None = None
    outcome: str | None = None
    predictors: Texts | None = None
    # Predictors to keep although one alone all but reproduces the outcome, or an outcome to keep
    # as yes/no although follow-up is unequal.
    insist_on: Texts = ()
    if_absent: IfAbsent = "error"
    strata: Texts = Field(default=(), max_length=6)
    subgroups: Texts | None = None
    train_on: str | None = None
    weights: str | ByMixture | None = None
    horizons: Annotated[tuple[PositiveFloat, ...], Listed, Field(max_length=20)] = ()
    death: str | None = None
    as_published: bool = False
    seed: int = Field(default=0, ge=0, lt=1 << 32)

    outcomes: dict[str, Annotated[OutcomeOptions, _short_for("outcome")]] = {}
    populations: dict[str, str] = {}
    predictor_sets: dict[str, Annotated[PredictorSet, _short_for("predictors")]] = {}
    training: dict[str, Training] = {}
    # What the report calls any of those names.
    titles: dict[str, str] = {}
    derived: Derived = {}
    amyloid: AmyloidRule = AmyloidRule()
    model: ModelOptions = ModelOptions()
    validation: ValidationOptions = ValidationOptions()
    report: ReportOptions = ReportOptions()
    trajectory: TrajectoryOptions = TrajectoryOptions()
    cost: Costs | None = None
    trial: Trial | None = None

    @model_validator(mode="after")
    def _states_each_thing_once(self) -> Self:
        if bool(self.outcome) == bool(self.outcomes):
            raise ValueError("give either outcome, or several under [outcomes]")
        if self.predictors is not None and self.predictor_sets:
            raise ValueError("give either predictors or [predictor_sets], not both")
        if (self.train_on or self.weights) and self.training:
            raise ValueError("give either train_on and weights, or [training], not both")
        return self

    def title_of(self, name: str) -> str:
        return self.titles.get(name) or name.replace("_", " ")

    @property
    def named_outcomes(self) -> dict[str, OutcomeOptions]:
        return self.outcomes or {self.outcome or "": OutcomeOptions(outcome=self.outcome or "")}

    @property
    def named_populations(self) -> dict[str, tuple[str, ...]]:
        """The conditions of each; `where` applies to them all."""
        shared = (self.where,) if self.where else ()
        return {name: (*shared, text) for name, text in self.populations.items()} or {"all": shared}

    @property
    def named_sets(self) -> dict[str, PredictorSet]:
        name = "default" if self.predictors is None else "listed"
        return self.predictor_sets or {name: PredictorSet(predictors=self.predictors)}

    @property
    def named_training(self) -> dict[str, Training]:
        name = "widened" if self.train_on else "population"
        return self.training or {name: Training(train_on=self.train_on, weights=self.weights)}

    @property
    def expressions(self) -> list[str]:
        """Every text that may name a column."""
        report, trajectory = self.report, self.trajectory
        texts = [*self.strata, self.validation.by, *self.insist_on, *(self.subgroups or ())]
        texts += [*self.derived.values(), *self.amyloid.source, self.amyloid.reference, self.death]
        texts += [outcome.outcome for outcome in self.named_outcomes.values()]
        texts += [text for conditions in self.named_populations.values() for text in conditions]
        for each in self.named_sets.values():
            texts += [*(each.predictors or ()), *each.measured]
        for way in self.named_training.values():
            texts += [way.train_on, way.weighed_by]
        texts += [trajectory.score, trajectory.dementia]
        texts += [*(trajectory.covariates or ()), *(trajectory.tests or ())]
        texts += [text for _, text in report.expressions]
        return [text for text in texts if text] + (self.trial.expressions if self.trial else [])
