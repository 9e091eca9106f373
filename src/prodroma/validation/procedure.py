"""The statement of a procedure, and the pipeline that running it yields."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.base import Learner
from prodroma.learners.catalogue import StoredPredictor
from prodroma.learners.linear import ClassLinear, Linear
from prodroma.stats.calibration import Recalibration
from prodroma.stats.cutoffs import CutoffRule
from prodroma.validation.gaps import averaged
from prodroma.validation.hazards import Hazards
from prodroma.validation.preparation import Impute, Imputer, Preparation, Reduction, Scaling
from prodroma.validation.schemes.base import Scheme
from prodroma.validation.schemes.kfold import KFold

Select = Literal["none", "lasso", "forward_aic"]
Search = Literal["race", "grid"]
LassoRule = Literal["1se", "min"]


@dataclass(frozen=True, slots=True)
class Procedure:
    """Everything that looks at data. `learners` come simplest first, which settles ties."""

    learners: tuple[Learner, ...]
    select: Select = "none"
    impute: Impute = field(default="regression", kw_only=True)
    lasso_rule: LassoRule = "1se"
    pca: tuple[float, ...] = ()
    search: Search = "race"
    # The keys of the metrics whose losses choose among candidates, and weigh predictors.
    tune_for: str = "squared_error"
    importance_by: str = "squared_error"
    scheme: Scheme = field(default_factory=KFold)
    inner_folds: int = 10
    # Candidates are compared on at most so many people. The rest train in every inner fold.
    most_judged: int | None = field(default=None, kw_only=True)
    # Drop a predictor on which fewer than this many people differ from the rest.
    near_constant: int = 0
    average: bool = False
    cutoffs: tuple[CutoffRule, ...] = ()
    # For a time to an event: the times at which a risk is given, in rising order.
    horizons: tuple[float, ...] = ()
    # Whether to place each held-out person among the scores of the training set.
    ranks: bool = False

    @property
    def inflation(self) -> float:
        return self.scheme.variance_factor(after_lasso=self.select == "lasso")


@dataclass(frozen=True, slots=True)
class Member:
    reduction: Reduction
    predictor: StoredPredictor
    calibration: Recalibration | None = None

    def predict(self, standard: Floats) -> Floats:
        score = self.predictor.predict(self.reduction.apply(standard))
        return self.calibration.apply(score) if self.calibration else score


@dataclass(frozen=True, slots=True)
class Pipeline:
    """From raw columns to a prediction: the mean over its members, of which there is often one."""

    scaling: Scaling
    members: tuple[Member, ...]
    # On the first member's inputs.
    hazards: Hazards | None = None
    # It comes before the scaling, which covers the columns that it adds.
    preparation: Preparation = field(default_factory=Preparation)
    # Whether a person with a gap gets the mean of their risks over its plausible values.
    averages_gaps: bool = False

    @property
    def n_inputs(self) -> int:
        return self.scaling.centre.size - self.preparation.expansion.size

    @property
    def input_scaling(self) -> Scaling:
        """Of the predictors' own columns."""
        return self.scaling.restricted(np.arange(self.n_inputs))

    def standardise(self, x: Floats) -> Floats:
        return self.scaling.apply_once(self.preparation.apply(x))

    def score(self, standard: Floats) -> Floats:
        return np.mean([member.predict(standard) for member in self.members], axis=0)

    def score_of(self, x: Floats) -> Floats:
        return self.score(self.standardise(x))

    def predict(self, x: Floats) -> Floats:
        """With hazards, the risks as (horizons, rows)."""
        if self.averages_gaps and self.preparation.imputer and np.isnan(x).any():
            return averaged(self.predict, self.preparation.imputer, x)
        standard = self.standardise(x)
        score = self.score(standard)
        if self.hazards:
            return self.hazards.risks(score, self.members[0].reduction.apply(standard))
        return score

    @property
    def columns(self) -> Ints:
        """Those that a prediction depends on."""
        return np.unique(np.concatenate([member.reduction.columns for member in self.members]))

    @property
    def linear(self) -> Linear | None:
        """The predictor, if it is a single set of coefficients on the inputs themselves."""
        first, *others = self.members
        is_plain = not others and first.reduction.rotation is None and first.calibration is None
        return first.predictor if is_plain and isinstance(first.predictor, Linear) else None

    @property
    def coefficients(self) -> Floats | None:
        """Likewise, in one row, for an outcome of any kind."""
        first, *others = self.members
        if others or first.reduction.rotation is not None or first.calibration:
            return None
        line = first.predictor
        return line.coefficients.ravel() if isinstance(line, Linear | ClassLinear) else None

    def reduced(self, x: Floats) -> Floats:
        """What the first member is given."""
        return self.members[0].reduction.apply(self.standardise(x))

    def restricted(self, inputs: Ints) -> "Pipeline":
        """The same pipeline for input that has only these columns, in rising order."""
        columns = self.preparation.expansion.made_from(inputs, self.n_inputs)
        members = tuple(
            replace(
                m,
                reduction=replace(
                    m.reduction, columns=np.searchsorted(columns, m.reduction.columns)
                ),
            )
            for m in self.members
        )
        preparation = self.preparation.restricted(inputs, self.n_inputs)
        scaling = self.scaling.restricted(columns)
        return replace(self, scaling=scaling, members=members, preparation=preparation)

    def imputing_by(self, imputer: Imputer | None) -> "Pipeline":
        return replace(self, preparation=replace(self.preparation, imputer=imputer))

    def fits(self, n_inputs: int) -> bool:
        """Whether all its shapes and indices agree with each other and with the input."""
        n_columns = n_inputs + self.preparation.expansion.size

        def member_fits(reduction: Reduction, predictor: StoredPredictor) -> bool:
            columns, rotation = reduction.columns, reduction.rotation
            return (
                columns.ndim == 1
                and bool(np.all((columns >= 0) & (columns < n_columns)))
                and (rotation is None or rotation.shape[1:] == columns.shape)
                and predictor.fits(reduction.size)
            )

        return (
            self.scaling.centre.shape == self.scaling.scale.shape == (n_columns,)
            and self.preparation.fits(n_inputs)
            and bool(self.members)
            and (self.hazards is None or self.hazards.fits(self.members[0].reduction.size))
            and all(member_fits(m.reduction, m.predictor) for m in self.members)
        )
