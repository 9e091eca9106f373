"""The shortcuts that papers take, scored beside the validated figure to show what they add.

A procedure with several views on offer has its winner picked on the test sets. Any other is
scored on the people whom it was fitted to.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from prodroma.arrays import Ints
from prodroma.outcomes.base import OutcomeKind
from prodroma.study.plan import Job
from prodroma.study.results import Fields
from prodroma.validation.cross_validation import gather
from prodroma.validation.dataset import Dataset
from prodroma.validation.fold import Fold
from prodroma.validation.metrics.base import Judged, Performance, performance
from prodroma.validation.metrics.catalogue import METRICS
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.procedure import Procedure
from prodroma.validation.training import FoldResult, Trained, validate_fold


def _picks_on_test(procedure: Procedure) -> bool:
    return not procedure.horizons and (procedure.select == "forward_aic" or len(procedure.pca) > 1)


def predict_every_arm(
    procedure: Procedure, data: Dataset, test: Ints, seed: int, subsets: list[Ints]
) -> list[FoldResult]:
    """Each learner on each view, tuned on inner folds as usual."""
    alone = replace(
        procedure,
        select="none",
        near_constant=0,
        average=False,
        ranks=False,
        cutoffs=procedure.cutoffs[:1],
    )
    shares: list[tuple[float, ...]] = [(each,) for each in procedure.pca] or [()]
    return [
        validate_fold(
            replace(alone, learners=(learner,), pca=share), data.with_columns(columns), test, seed
        )
        for columns in subsets
        for share in shares
        for learner in procedure.learners
    ]


def _best_on_test(procedure: Procedure, arms: list[OutOfFold]) -> OutOfFold:
    criterion = METRICS[procedure.tune_for]

    def mean_loss(held: OutOfFold) -> float:
        scores = held.called() * 1.0 if criterion.of_calls else held.predictions
        judged = Judged(held.y, np.zeros(held.y.size, np.int64))
        return float(criterion.losses(scores, judged).mean())

    return min(arms, key=lambda held: mean_loss(held.known))


def calls(
    procedure: Procedure, data: Dataset, folds: list[Any], seed: int
) -> list[tuple[Any, tuple[Any, ...]]]:
    if not _picks_on_test(procedure):
        return []
    # Selected with the test people in sight.
    fold = Fold.outer(replace(procedure, pca=()), data, np.empty(0, np.int64), seed)
    subsets = [each.columns[each.columns < len(data.x)] for each in fold.reductions]
    return [(predict_every_arm, (*arguments[:4], subsets)) for arguments in folds]


def beside(validated: Performance, kind: OutcomeKind, held: OutOfFold) -> Fields:
    figures = performance((metric for metric in kind.metrics if metric.as_published), held.known)
    optimism = {
        key: figure.estimate - other
        for key, figure in figures.items()
        if figure.estimate is not None and (other := validated[key].estimate) is not None
    }
    return {"as_published": figures, "optimism": optimism}


def shortcut_words(procedure: Procedure) -> str:
    if not _picks_on_test(procedure):
        return "scored on the people whom the model was fitted to"
    if procedure.select == "forward_aic":
        return "predictors ordered on everyone, and the winner picked on the test sets"
    return "the winner picked on the test sets"


def predictions(procedure: Procedure, job: Job, trained: Trained, answers: list[Any]) -> OutOfFold:
    data = job.data
    if answers:
        unranked = replace(procedure, ranks=False)
        arms = [
            gather(unranked, data, job.splits, arm, job.people)
            for arm in zip(*answers, strict=True)
        ]
        held = _best_on_test(procedure, arms)
    else:
        fitted = np.atleast_2d(trained.pipeline.predict(data.x))[-1]
        apparent = OutOfFold.fixed(job.people, data.y, fitted, trained.choice.cutoffs)
        held = replace(apparent, event=data.event)[np.flatnonzero(data.scored)]
    weight = held.weight if job.scoring_weights is None else job.scoring_weights
    return replace(held, inflation=1.0, weight=weight)
