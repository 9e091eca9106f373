import numpy as np
import pytest

from prodroma.learners.regression import Regression
from prodroma.outcomes.base import Described, Fit
from prodroma.outcomes.catalogue import KINDS
from prodroma.validation.dataset import Dataset
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.kfold import repeated_folds
from prodroma.validation.training import train


@pytest.fixture
def fit_of():
    """Plain regression on columns named a, b, c and so on, without the cost of a study."""

    def fit(x, y, task="binary", described=None, procedure=(), **fields):
        usual = {"predictor_of": np.arange(len(x)), "scored": np.ones(y.size, bool)}
        data = Dataset(np.array(x, float), y, task, **usual | fields)
        chosen = Procedure(**{"learners": (Regression(),)} | dict(procedure))
        return Fit(
            kind=KINDS[task],
            procedure=chosen,
            data=data,
            splits=repeated_folds(data, 3, 1, 0),
            pipeline=train(chosen, data, 0).pipeline,
            learner=chosen.learners[0].name,
            described=described or [Described(name, [name]) for name in "abcdefgh"[: len(x)]],
            seed=0,
        )

    return fit
