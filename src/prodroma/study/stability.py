"""How steadily the folds chose each learner and predictor, and how much each predictor matters."""

import json
from collections import Counter

import numpy as np

from prodroma.arrays import Ints
from prodroma.learners.blend import Blend
from prodroma.stats.estimate import Estimate
from prodroma.study.plan import Job
from prodroma.study.results import Choices, Importance
from prodroma.validation.importance import correlated_groups
from prodroma.validation.metrics.base import INFLATION_AT_CHANCE, Metric
from prodroma.validation.metrics.catalogue import METRICS
from prodroma.validation.procedure import Procedure
from prodroma.validation.training import Choice, FoldResult

MOST_SWAPPED = 200


def choices(job: Job, tune_for: str, has_pca: bool, results: list[FoldResult]) -> Choices:
    learners = Counter(result.choice.learner for result in results)
    chosen = np.bincount(
        np.concatenate([r.choice.predictors for r in results]), minlength=len(job.inputs)
    )
    by_size = {}
    for name in results[0].first_lap if not has_pca else ():
        laps = [result.first_lap[name] for result in results]
        # The best setting is picked after averaging over training sets, so luck hardly counts.
        by_size[name] = [
            float(np.mean([losses[: min(map(len, view))] for losses in view], axis=0).min())
            for view in zip(*laps, strict=False)
        ]
    return Choices(
        learners={name: count / len(results) for name, count in learners.most_common()},
        predictors={
            job.inputs[i].label: chosen[i] / len(results)
            for i in np.argsort(-chosen, kind="stable")
        },
        by_size=by_size,
        criterion=tune_for,
    )


def gain_notes(procedure: Procedure, choice: Choice) -> list[str]:
    """What a saved model gained by not being coefficients alone."""
    if not (gain := choice.gain):
        return []
    names = [gain.learner]
    if gain.learner == Blend.name:
        names = [each.name for each in procedure.learners if each.blend_prior]
    keys = f"learners = {json.dumps(names)}" + (" and average = true" if len(names) > 1 else "")
    return [
        f"The saved model is more than coefficients, so it cannot be printed or shared. On inner "
        f"folds its loss ({METRICS[procedure.tune_for].phrase}) was {gain.loss:.4g}, against "
        f"{gain.its_loss:.4g} for the best model that can be. For that one, set {keys}."
    ]


def sets_to_swap(job: Job) -> list[Ints]:
    predictors = np.unique(job.data.predictor_of)
    return (
        [*predictors[:, None], *correlated_groups(job.data)]
        if 1 < predictors.size <= MOST_SWAPPED
        else []
    )


def importance(job: Job, metric: Metric, results: list[FoldResult]) -> list[Importance]:
    """Greatest first."""
    if not (swapped := sets_to_swap(job)):
        return []
    harm = np.concatenate([r.harm for r in results if r.harm.size], axis=1)
    # Each person is in a pair from either side.
    factor = INFLATION_AT_CHANCE * (2 if metric.of_pairs else 1)
    rows = [
        Importance(
            predictors=[job.inputs[i].label for i in members],
            increase=Estimate.normal(row.mean(), factor * row.var() / row.size),
        )
        for members, row in zip(swapped, harm, strict=True)
    ]
    return sorted(rows, key=lambda row: -(row.increase.estimate or 0))
