"""What `accuracy` finds, as plain aggregates. Masked counts are `None`."""

from typing import Literal

from prodroma.disclosure import Frozen
from prodroma.stats.estimate import Estimate
from prodroma.study.results import BaseResults, SetAside, Subgroup


class ZoneRow(Frozen):
    zone: str
    # The marker's values that fall in it, in words.
    values: str
    with_outcome: int | None
    without_outcome: int | None
    share: Estimate
    likelihood_ratio: Estimate


class Measures(Frozen):
    """`sensitivity` counts an intermediate result as not missed, and `specificity` as no false
    alarm. The definite measures leave intermediate results out."""

    ppv: Estimate
    npv: Estimate
    intermediate: Estimate
    sensitivity: Estimate
    specificity: Estimate
    sensitivity_definite: Estimate
    specificity_definite: Estimate
    accuracy_definite: Estimate
    table: list[ZoneRow]


class Zones(Measures):
    """With one cut-off, `lower` and `upper` are the same."""

    lower: float
    upper: float
    lower_interval: Estimate | None = None
    upper_interval: Estimate | None = None
    basis: Literal["stated", "leave_one_out", "chosen_elsewhere"]
    targets: dict[str, float] = {}


class AtPrevalence(Frozen):
    prevalence: float
    ppv: Estimate
    npv: Estimate
    intermediate: Estimate


class MarkerSubgroup(Subgroup):
    zones: Measures | None = None


class Criterion(Frozen):
    """`is_sure` is whether the confidence intervals meet it too."""

    use: str
    source: str
    asks: str
    is_met: bool
    is_sure: bool
    short_of: list[str]


class Roc(Frozen):
    false_positive_rate: list[float]
    sensitivity: list[float]


class MarkerAnalysis(Frozen):
    name: str
    status: Literal["ok"] = "ok"
    marker: str
    label: str
    unit: str | None
    assay: str | None
    positive: Literal["above", "below"]
    n: int
    events: int
    # Where cut-offs were chosen in other people.
    n_chosen_in: int | None = None
    flow: list[SetAside]
    performance: dict[str, Estimate]
    roc: Roc
    # Quartiles among those with the outcome, then those without.
    quartiles: list[list[float]]
    zones: Zones
    prevalences: list[AtPrevalence]
    subgroups: list[MarkerSubgroup]
    criteria: list[Criterion]
    blood_test: str | None = None
    notes: list[str]


class Comparison(Frozen):
    """The first marker minus the second, in the people who have both."""

    first: str
    second: str
    # "auc", or the share of people who are "intermediate" or "wrong".
    metric: str
    people: int
    first_estimate: float
    second_estimate: float
    difference: Estimate
    p: float


class AccuracyResults(BaseResults):
    kind: Literal["accuracy"] = "accuracy"
    outcome: str
    where: str | None
    choose_in: str | None
    analyses: list[MarkerAnalysis]
    comparisons: list[Comparison]
