"""Every learner by name, and every kind of predictor that can be saved."""

from typing import Annotated

from pydantic import Field

from prodroma.learners.additive import Additive
from prodroma.learners.base import Learner, Task
from prodroma.learners.classes import (
    ClassForest,
    ClassTrees,
)
from prodroma.learners.discriminant import Discriminant, FactorDiscriminant
from prodroma.learners.linear import ClassLinear, Linear
from prodroma.learners.neighbours import NearestNeighbours, Neighbours
from prodroma.learners.penalised import ElasticNet, Lasso, Ridge
from prodroma.learners.regression import Regression
from prodroma.learners.svm_kernel import KernelMachine, PolynomialSvm, RadialSvm
from prodroma.learners.svm_linear import LinearSvm
from prodroma.learners.trees.boosting import AdaBoost, GradientBoosting, LogitBoost
from prodroma.learners.trees.c50 import C50
from prodroma.learners.trees.cart import PrunedTree
from prodroma.learners.trees.ensemble import Trees
from prodroma.learners.trees.forests import BaggedTrees, BalancedForest, RandomForest, Ranger
from prodroma.learners.trees.rules import Rules
from prodroma.learners.trees.screened import Boost, ClassBoost, ClassExtraTrees, ExtraTrees

# Simplest first: this order settles ties.
_LEARNERS: tuple[type[Learner], ...] = (
    *(Regression, Discriminant, Ridge, Lasso, ElasticNet, FactorDiscriminant, LinearSvm),
    Additive,
    *(PrunedTree, NearestNeighbours, RadialSvm, PolynomialSvm, LogitBoost, GradientBoosting),
    *(AdaBoost, C50, BaggedTrees, RandomForest, BalancedForest, Ranger, Boost, ExtraTrees),
)
LEARNERS = {learner.name: learner for learner in _LEARNERS}
# Each takes the place of its namesake, for its own tasks.
_FOR_ONE_TASK: tuple[type[Learner], ...] = (ClassForest, ClassBoost, ClassExtraTrees)
SYNONYMS = {
    "logistic": "glm",
    "linear": "glm",
    "cox": "glm",
    "multinom": "glm",
    "polr": "glm",
    "glmnet": "elastic_net",
    "c50": "C5.0",
}

StoredPredictor = Annotated[
    Linear | Trees | Rules | Neighbours | KernelMachine | ClassLinear | ClassTrees,
    Field(discriminator="kind"),
]


def learners_of(task: Task) -> dict[str, type[Learner]]:
    """Those that can learn it, simplest first. One name may stand for a method of each task."""
    return {each.name: each for each in (*_LEARNERS, *_FOR_ONE_TASK) if task in each.tasks}
