"""Prodroma's learners as scikit-learn estimators."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from prodroma.arrays import Floats
from prodroma.learners.base import Task
from prodroma.study.procedures import learners_for, refuse_unscalable
from prodroma.study.schema import ModelOptions
from prodroma.validation.dataset import Dataset
from prodroma.validation.procedure import Procedure
from prodroma.validation.training import train
from prodroma.validation.weights import FixedWeights

# Identical rows are copies of one person if chance would give fewer such pairs than this.
COINCIDENCE = 1e-3


def _merge_copies(x: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """One row for each person, with their copies' weights added up.

    A copy in another fold would be predicted from itself. Where the predictors are so coarse that
    different people agree on all of them, identical rows are left as different people.
    """
    table = np.ascontiguousarray(np.column_stack([x, y]))
    _, first, person = np.unique(table.view(f"V{table[0].nbytes}").ravel(), True, True)
    if first.size == y.size:
        return x, y, weight
    shares = (np.unique(column, return_counts=True)[1] / first.size for column in x[first].T)
    if first.size**2 / 2 * math.prod(each @ each for each in shares) > COINCIDENCE:
        return x, y, weight
    return x[first], y[first], np.bincount(person, weight).astype(float)


class _Estimator(BaseEstimator):
    """`learner` is one name or several. Settings are tuned on inner folds, as in a study.

    `tuning` gives a single learner's settings their values, as in {"mtry": 3}. Missing values are
    imputed. A row is one person, who stays in one inner fold whatever their sample weight.
    """

    def __init__(
        self,
        learner: str | Sequence[str] = "glm",
        *,
        tuning: Mapping[str, Any] | None = None,
        select: str = "none",
        search: str = "race",
        tune_for: str = "squared_error",
        random_state: int | None = 0,
    ) -> None:
        self.learner, self.tuning, self.select = learner, tuning, select
        self.search, self.tune_for, self.random_state = search, tune_for, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _train(self, x: Floats, y: Floats, sample_weight: Any, task: Task) -> Self:
        weight = (
            np.ones(y.size)
            if sample_weight is None
            else check_array(sample_weight, ensure_2d=False, dtype=float)
        )
        check_consistent_length(y, weight)
        if weight.ndim != 1 or (weight < 0).any() or not weight.any():
            raise ValueError(
                "sample_weight needs one value of zero or more for each row, and not all zero."
            )
        x, y, weight = _merge_copies(x[weight > 0], y[weight > 0], weight[weight > 0])
        # Sorted, so that the fit does not depend on the order of the rows.
        rows = np.lexsort((*x.T[:8], y))
        if is_classifier(self) and np.ptp(y[rows]) == 0:
            raise ValueError("The rows with weight hold only one class.")
        if rows.size < 2:
            raise ValueError("Cannot fit 1 sample.")
        stated = {
            "learners": self.learner,
            "select": self.select,
            "search": self.search,
            "tune_for": self.tune_for,
        }
        options = ModelOptions.model_validate(
            stated | {"tuning": {self.learner: self.tuning} if self.tuning else {}}
        )
        procedure = Procedure(
            learners_for(options, task, {}),
            options.select,
            search=options.search,
            tune_for=options.tune_for or "squared_error",
        )
        refuse_unscalable(procedure, rows.size)
        data = Dataset.plain(x[rows], y[rows], task, (FixedWeights(weight[rows]),))
        trained = train(procedure, data, self.random_state or 0)
        self.pipeline_, self.choice_ = trained.pipeline, trained.choice
        return self

    def _score(self, x: Any) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, x, reset=False, dtype=float, ensure_all_finite="allow-nan")
        return self.pipeline_.predict(np.array(x.T, order="C"))


class Classifier(ClassifierMixin, _Estimator):
    """For two classes. The second of `classes_` is the positive one, as scikit-learn has it."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise ValueError(
                "Only binary classification is supported. The type of the target is "
                f"{type_of_target(y)}."
            )
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._train(x, codes.astype(float), sample_weight, "binary")

    def predict_proba(self, X: Any) -> Floats:
        probability = np.clip(self._score(X), 0, 1)
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Any) -> np.ndarray:
        positions = self.predict_proba(X).argmax(axis=1)
        return self.classes_[positions]


class Regressor(RegressorMixin, _Estimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan", y_numeric=True)
        return self._train(x, y.astype(float), sample_weight, "number")

    def predict(self, X: Any) -> Floats:
        return self._score(X)
