"""A user's own scikit-learn estimator as a learner."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from prodroma.arrays import Floats
from prodroma.errors import StudyError
from prodroma.learners.base import Learner, Sample, Setting


@dataclass(frozen=True, slots=True)
class _Fitted:
    estimator: Any

    def predict(self, x: Floats) -> Floats:
        if not is_classifier(self.estimator):
            return np.asarray(self.estimator.predict(x.T), dtype=float)
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(x.T)[:, -1], dtype=float)
        return expit(self.estimator.decision_function(x.T))

    def fits(self, n_columns: int) -> bool:
        return True


@dataclass(frozen=True)
class Foreign(Learner):
    estimator: Any = None

    def fit(self, sample: Sample, setting: Setting, seed: int) -> _Fitted:
        estimator = clone(self.estimator)
        unseeded = [
            key
            for key, value in estimator.get_params().items()
            if key.endswith("random_state") and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, seed % (1 << 32)))
        weights = (
            {"sample_weight": sample.weight}
            if np.ptp(sample.weight) and has_fit_parameter(estimator, "sample_weight")
            else {}
        )
        y = sample.y.astype(int) if is_classifier(estimator) else sample.y
        return _Fitted(estimator.fit(sample.x.T, y, **weights))


def wrap(estimator: Any, name: str) -> Learner:
    if isinstance(estimator, type) or not (
        hasattr(estimator, "fit") and hasattr(estimator, "get_params")
    ):
        raise StudyError(f"{estimator!r} is neither a learner's name nor a scikit-learn estimator.")
    learner = Foreign(estimator=estimator)
    vars(learner).update(
        name=name,
        title=name,
        tasks=("binary" if is_classifier(estimator) else "number",),
        gives_probability=hasattr(estimator, "predict_proba") or not is_classifier(estimator),
    )
    return learner
