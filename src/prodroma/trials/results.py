"""What is found about a trial. Sizes are per arm; with unequal arms, of the control arm."""

from typing import Any, Self

from pydantic import Field, model_validator

from prodroma.disclosure import Frozen
from prodroma.stats.estimate import Estimate

UNDEFINED = Estimate(None)

STAGES = ("approach", "risk", "blood", "confirm", "prognosis", "visits")


class Found(Frozen):
    pass


class Scenario(Found):
    """`effect` is "proportional" to a group's decline, or the same "absolute" benefit for all."""

    design: str
    effect: str
    per_arm: Estimate
    fold_reduction: Estimate


class Decline(Found):
    """A group's course from a fresh baseline, and the straight line that a mixed model fits to it.

    `scores` are the mean and SD of those seen at each visit. An event has only `event_risk`.
    """

    group: str
    people: float
    slope: Estimate = UNDEFINED
    slope_variance: float | None = None
    residual_variance: float | None = None
    intercept_variance: float = 0.0
    covariance: float = 0.0
    scores: list[tuple[float, float] | None] = []
    mean_change: list[float] = []
    visit_covariance: list[float] = []
    event_risk: list[float] = []
    # The mean measurement error in the cohort's baseline, which was taken out.
    baseline_error: float = 0.0


class Exclusion(Found):
    variable: str
    group: str
    n: int | None
    excluded: Estimate | None


class Rejections(Found):
    """The share of trials that were significant, with its Monte Carlo standard error."""

    share: float
    error: float
    failed: int


class Checked(Found):
    """`per_arm` is `inflation` times the formula's size. `estimate` is the trials' mean."""

    design: str
    per_arm: int
    source: str
    analysis: str
    trials: int
    power: Rejections
    type_one_error: Rejections | None
    inflation: float = 1.0
    estimate: float | None = None


class Assurance(Found):
    """The `chance` of success at the size given, and the size that reaches `target`, if any."""

    chance: float
    target: float
    per_arm: int | None


class Look(Found):
    """`per_arm` have been enrolled by then. The chances of stopping are with the stated effect."""

    information: float
    years: float
    per_arm: float
    efficacy_z: float
    efficacy_p: float
    futility_z: float | None
    stops_for_efficacy: float
    stops_for_futility: float


class Interim(Found):
    """`inflation` is the largest size over that of a trial without looks."""

    spending: str
    futility: str | None
    enrolling_years: float
    inflation: float
    looks: list[Look]
    expected_per_arm: float
    expected_years: float
    expected_per_arm_without_effect: float
    expected_years_without_effect: float


class Properties(Found):
    """What a protocol says of a sized trial, where it applies."""

    # Expected in both arms together.
    events: float | None = None
    time_slowing: float | None = None
    months_saved: float | None = None
    interim: Interim | None = None
    assurance: Assurance | None = None
    simulation: Checked | None = None


class ScreeningDesign(Found):
    """By stage, `counts` are people, but visits for the last. `enrolled` is both arms."""

    cutoffs: dict[str, float | None] = {}
    sensitivities: dict[str, float] = {}
    selected: float
    counts: dict[str, float]
    costs: dict[str, float] = {}
    enrolled: float
    per_arm_unrounded: float | None = None
    purity: float = Field(description="The share of those enrolled who are amyloid-positive.")
    cost: float
    years: float
    cost_interval: Estimate | None = None
    years_interval: Estimate | None = None

    @model_validator(mode="after")
    def _counts_every_stage(self) -> Self:
        if missing := [stage for stage in STAGES if stage not in self.counts]:
            raise ValueError(f"counts lacks {', '.join(missing)}")
        return self


class FunnelResults(Found):
    objective: str
    prevalence: float
    # The share of the amyloid-positive who meet the other entry criteria.
    eligible: float = 1.0
    least_purity: float = 0.9
    # For each stage: where its pass rates come from, its price and its capacity.
    basis: dict[str, str]
    prices: dict[str, float]
    capacities: dict[str, float]
    # Of the risk model and the blood test, where they were on offer.
    aucs: dict[str, float] = {}
    # Of the eligible people who are amyloid-positive.
    decline: Decline | None = None
    # The best design's cost on the people on whom its cut-offs were picked.
    apparent_cost: float | None = None
    best: ScreeningDesign
    no_screening: ScreeningDesign
    frontier: list[ScreeningDesign]


class AnalysisSizes(Found):
    analysis: str
    unenriched_per_arm: int | None
    enriched_per_arm: int | None


class TrialResults(Properties):
    """The properties are those of the enriched trial."""

    unenriched_per_arm: Estimate = UNDEFINED
    enriched_per_arm: Estimate = UNDEFINED
    fold_reduction: Estimate = UNDEFINED
    # Why there are no sizes.
    reason: str | None = None
    endpoint: str
    visits: list[float] = Field(min_length=2)
    slowing: float
    power: float
    alpha: float
    dropout: float
    ratio: float
    analysis: str
    adjusted: bool = False
    # The arguments with which `power` gives the enriched size.
    figures: dict[str, Any] = {}
    ageing_slope: Estimate | None = None
    # True only in runs of release 0.1.0, which left out a baseline that helped to select.
    later_visits_only: bool = False
    selected_share: float | None = None
    scenarios: list[Scenario] = []
    # Each slowing, with the unenriched and enriched sizes.
    by_slowing: list[tuple[float, float | None, float | None]] = []
    by_analysis: list[AnalysisSizes] = []
    published_per_arm: int | None = None
    declines: list[Decline] = []
    exclusions: list[Exclusion] = []
    unenriched_simulation: Checked | None = None
    funnel_simulation: Checked | None = None
    funnel: FunnelResults | None = None
