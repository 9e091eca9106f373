import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import prodroma
from prodroma.estimators import Classifier, Regressor
from prodroma.learners.catalogue import LEARNERS

from support import QUICK, clinic


def quick(name):
    return {"trees": 30} if "trees" in LEARNERS[name].settings else None


@pytest.mark.parametrize("name", [n for n in LEARNERS if "binary" in LEARNERS[n].tasks])
def test_classifiers_pass_scikit_learns_checks(name):
    check_estimator(Classifier(name, tuning=quick(name)), on_skip=None)


@pytest.mark.parametrize("name", [n for n in LEARNERS if "number" in LEARNERS[n].tasks])
def test_regressors_pass_scikit_learns_checks(name):
    check_estimator(Regressor(name, tuning=quick(name)), on_skip=None)


@pytest.mark.parametrize("estimator", [ExtraTreesClassifier(5, min_samples_leaf=5), LinearSVC()])
def test_any_estimator_can_be_validated_and_used(estimator):
    run = prodroma.fit(
        clinic(), "amyloid", **QUICK | {"learners": [estimator], "model": {"inner_folds": 3}}
    )
    assert run.results.main.learner == type(estimator).__name__ and run.results.main.model is None
    assert run.performance["auc"].estimate > 0.65
    assert np.all(prodroma.predict(run, clinic(20, 1)).probability.between(0, 1))
