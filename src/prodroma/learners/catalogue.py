"""Every learner by name, and every kind of predictor that can be saved."""

from typing import Annotated

from pydantic import Field

from prodroma.learners.base import Learner, Task
from prodroma.learners.linear import Linear, Regression
from prodroma.learners.penalised import ElasticNet, Lasso, Ridge
from prodroma.learners.trees.ensemble import Trees
from prodroma.learners.trees.forests import RandomForest

# Simplest first: this order settles ties.
_LEARNERS: tuple[type[Learner], ...] = (Regression, Ridge, Lasso, ElasticNet, RandomForest)
LEARNERS = {learner.name: learner for learner in _LEARNERS}

SYNONYMS = {"logistic": "glm", "linear": "glm", "glmnet": "elastic_net", "forest": "rf"}

DEFAULT_LEARNERS: dict[Task, tuple[str, ...]] = {
    "binary": ("glm", "ridge", "lasso", "rf"),
    "number": ("glm", "ridge", "lasso", "rf"),
}

StoredPredictor = Annotated[Linear | Trees, Field(discriminator="kind")]
