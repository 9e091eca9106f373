"""Running the procedure once: on an outer fold to validate it, or on everyone to save it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from prodroma.arrays import Floats, Ints, StoredFloats, StoredInts, rows_of
from prodroma.stats.cutoffs import choose_cutoffs
from prodroma.validation.dataset import Dataset
from prodroma.validation.fold import Fold
from prodroma.validation.metrics.base import Judged
from prodroma.validation.metrics.catalogue import METRICS
from prodroma.validation.procedure import Pipeline, Procedure
from prodroma.validation.search import Gain, Search, held_out_mean
from prodroma.validation.winners import Winners

MOST_SWAPPED = 200


@dataclass(frozen=True, slots=True)
class Choice:
    """What the procedure settled on. `predictors` are in order of entry, if they were ordered."""

    learners: tuple[str, ...]
    settings: tuple[dict[str, Any], ...]
    predictors: StoredInts
    pca: float | None
    cutoffs: StoredFloats
    gain: Gain | None = None

    @property
    def learner(self) -> str:
        return "+".join(sorted(self.learners))


@dataclass(frozen=True, slots=True)
class FoldResult:
    # For a time to an event, (horizons, people).
    predictions: StoredFloats
    choice: Choice
    # By learner, then view: each setting's mean loss on the first inner folds.
    first_lap: dict[str, list[StoredFloats]]
    # (sets of swapped predictors, some held-out people): the rise in each person's loss.
    harm: StoredFloats
    ranks: StoredFloats


@dataclass(frozen=True, slots=True)
class Trained:
    pipeline: Pipeline
    choice: Choice
    # The share of people whom it calls positive at each cut-off, or calls by each class.
    called: StoredFloats


def _training_scores(search: Search, winners: Winners) -> Floats:
    """Held out on inner folds where those were run; a rigid learner's own fit otherwise."""
    were_run = search.winners[0].held_out is not None
    return winners.training_scores(held_out_mean(search.winners) if were_run else None)


def _ranks(fold: Fold, search: Search, winners: Winners, predictions: Floats) -> Floats:
    """The share of training scores below each prediction. Ties are broken at random."""
    if not fold.procedure.ranks:
        return np.empty(0)
    ordered = np.sort(_training_scores(search, winners))
    below, through = (np.searchsorted(ordered, predictions, side) for side in ("left", "right"))
    drawn = np.random.default_rng(fold.seed).random(below.size)
    return (below + drawn * (through - below + 1)) / (ordered.size + 1)


def _choice(fold: Fold, search: Search, winners: Winners) -> Choice:
    procedure, chosen = fold.procedure, search.winners
    rules = procedure.cutoffs
    if all(rule.aim == "fixed" for rule in rules):
        cutoffs = np.array([rule.value for rule in rules])
    else:
        cutoffs = choose_cutoffs(
            search.y == 1, _training_scores(search, winners), rules, search.weight
        )
    return Choice(
        learners=tuple(winner.learner.name for winner in chosen),
        settings=tuple(winner.setting for winner in chosen),
        predictors=np.array(
            list(dict.fromkeys(fold.data.predictor_of[winners.columns].tolist())), np.int64
        ),
        pca=procedure.pca[chosen[0].view % len(procedure.pca)] if procedure.pca else None,
        cutoffs=cutoffs,
        gain=search.gain,
    )


def _harm(fold: Fold, winners: Winners, swapped: Sequence[Ints]) -> Floats:
    """Held-out people get a training person's values of each set of predictors in turn."""
    data, rng = fold.data, np.random.default_rng(fold.seed)
    chosen = rng.permutation(np.flatnonzero(data.known[fold.test]))[:MOST_SWAPPED]
    if not (len(swapped) and chosen.size):
        return np.empty((len(swapped), 0))
    inputs, owner = data.x[: len(fold.measured.x)], fold.measured.predictor_of
    own = inputs[:, fold.test[chosen]]
    donated = inputs[:, fold.train[rng.choice(fold.judged, chosen.size)]]
    swaps = np.repeat(own[:, None], len(swapped) + 1, axis=1)
    for version, each in enumerate(swapped, 1):
        columns = (owner == each[:, None]).any(axis=0)
        swaps[columns, version] = donated[columns]
    predicted = winners.predict(fold.standardise(swaps.reshape(len(own), -1)))
    predicted = np.array(np.split(predicted, len(swapped) + 1, axis=-1))
    people = fold.test[chosen]
    judged = Judged(data.y[people], np.zeros_like(people), rows_of(data.event, people))
    loss = METRICS[fold.procedure.importance_by].losses(predicted, judged)
    return loss[1:] - loss[0]


def validate_fold(
    procedure: Procedure, data: Dataset, test: Ints, seed: int, swapped: Sequence[Ints] = ()
) -> FoldResult:
    """Predict `test` from a procedure that has seen nothing of those people."""
    fold = Fold.outer(procedure, data, test, seed)
    search = Search(fold)
    winners = Winners(fold, search.winners)
    x = data.x.take(test, axis=1)
    predictions = winners.of_new_people(winners.predict, x)
    ranks = _ranks(fold, search, winners, predictions)
    if winners.hazards:
        predictions = winners.of_new_people(winners.risks, x)
    first_lap: dict[str, list[Floats]] = {}
    if procedure.select == "forward_aic":
        for arm, means in zip(search.arms, search.first_lap, strict=False):
            first_lap.setdefault(arm.learner.name, []).append(means)
    harm = _harm(fold, winners, swapped) if len(swapped) else np.empty((0, 0))
    return FoldResult(predictions, _choice(fold, search, winners), first_lap, harm, ranks)


def _own_scores(search: Search, winners: Winners) -> Floats:
    """A flexible model's scores of its own training rows say little of those of new people."""
    if all(winner.learner.is_linear for winner in search.winners):
        return winners.training_scores(None)
    return _training_scores(search, winners)


def train(procedure: Procedure, data: Dataset, seed: int) -> Trained:
    fold = Fold.outer(procedure, data, np.empty(0, np.int64), seed)
    search = Search(fold)
    winners = Winners(fold, search.winners)
    choice = _choice(fold, search, winners)
    called = data.family.called_shares(partial(_own_scores, search, winners), choice.cutoffs)
    return Trained(winners.pipeline(), choice, called)
