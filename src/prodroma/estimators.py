"""Prodroma's learners as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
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

MOST_REPEATED_ROWS = 1_000_000


class _Estimator(BaseEstimator):
    """`learner` is one name or several. Settings are tuned on inner folds, as in a study.

    `tuning` gives a single learner's settings their values, as in {"mtry": 3}. Missing values are
    imputed. Whole-number sample weights count as repeated rows.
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
        are_counts = not (weight % 1).any() and weight.sum() <= MOST_REPEATED_ROWS
        # Sorted, so that the fit does not depend on the order of the rows.
        order = np.lexsort((*x.T[:8], y))
        rows = np.repeat(order, (weight if are_counts else weight > 0).astype(int)[order])
        if task == "binary" and np.ptp(y[rows]) == 0:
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
        data = Dataset.plain(
            x[rows], y[rows], task, () if are_counts else (FixedWeights(weight[rows]),)
        )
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
