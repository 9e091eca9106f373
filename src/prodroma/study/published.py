"""The shortcuts that papers take, scored beside the honest figure to show what they add.

A procedure with several views on offer has its winner picked on the test sets. Any other is
scored on the people whom it was fitted to.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from prodroma.study import assessment
from prodroma.study.job import Job
from prodroma.study.plan import Plan
from prodroma.study.results import Analysis
from prodroma.validation import shortcut
from prodroma.validation.dataset import Dataset
from prodroma.validation.out_of_fold import OutOfFold, gather
from prodroma.validation.procedure import Procedure
from prodroma.validation.training import Trained

_COMPARED = (
    "auc",
    "accuracy",
    "sensitivity",
    "specificity",
    "harmonic_mean",
    "mcc",
    "weighted_f1",
    "r2",
    "concordance",
)


def _picks_on_test(procedure: Procedure, data: Dataset) -> bool:
    return data.task != "survival" and (procedure.select == "forward_aic" or len(procedure.pca) > 1)


def calls(
    procedure: Procedure, data: Dataset, folds: list[Any], seed: int
) -> list[tuple[Any, tuple[Any, ...]]]:
    if not _picks_on_test(procedure, data):
        return []
    subsets = shortcut.subsets_from_everyone(procedure, data, seed)
    return [(shortcut.predict_every_arm, (*arguments[:4], subsets)) for arguments in folds]


def record(analysis: Analysis, held: OutOfFold, words: str | None) -> None:
    figures = assessment.performance(analysis.task or "binary", held.known)
    analysis.as_published = {name: figures[name] for name in _COMPARED if name in figures}
    analysis.shortcut = words
    for name, figure in analysis.as_published.items():
        honest = analysis.performance[name].estimate
        if figure.estimate is not None and honest is not None:
            analysis.optimism[name] = figure.estimate - honest


def score(plan: Plan, job: Job, trained: Trained, answers: list[Any]) -> OutOfFold:
    data = job.data
    if answers:
        held = shortcut.best_on_test(
            plan.procedure,
            [
                gather(replace(plan.procedure, ranks=False), data, job.splits, arm, job.people)
                for arm in zip(*answers, strict=True)
            ],
            data.task,
        )
        words = "predictors ordered on everyone, and the winner picked on the test sets"
        words = (
            words
            if plan.procedure.select == "forward_aic"
            else "the winner picked on the test sets"
        )
    else:
        fitted = np.atleast_2d(trained.pipeline.predict(data.x))[-1]
        apparent = OutOfFold.fixed(job.people, data.y, fitted, trained.choice.cutoffs)
        held = replace(apparent, event=data.event)[np.flatnonzero(data.scored)]
        words = "scored on the people whom the model was fitted to"
    held = replace(
        held,
        inflation=1.0,
        weight=held.weight if job.scoring_weights is None else job.scoring_weights,
    )
    record(job.analysis, held, words)
    return held
