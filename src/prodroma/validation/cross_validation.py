"""Cross-validation as a list of tasks, whose results add up to held-out predictions."""

from collections.abc import Sequence

import numpy as np

from prodroma.arrays import Ints
from prodroma.validation.dataset import Dataset
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.base import Splits
from prodroma.validation.training import FoldResult, validate_fold


def fold_seed(seed: int, repeat: int, fold: int) -> int:
    return (seed * 1_000_003 + repeat * 1_000_033_007 + fold * 1009) % (1 << 62)


def gather(
    procedure: Procedure, data: Dataset, splits: Splits, results: Sequence[FoldResult], people: Ints
) -> OutOfFold:
    """Join the results of the folds, given in the order of `splits`."""
    n_risks = len(np.atleast_2d(results[0].predictions))
    predictions = np.full((n_risks, *splits.folds.shape), np.nan)
    partners, ranks = predictions[0].copy(), predictions[0].copy()
    cutoffs = np.empty((results[0].choice.cutoffs.size, *partners.shape))
    for (repeat, fold), result in zip(splits, results, strict=True):
        own = np.flatnonzero(splits.folds[repeat] == fold)
        predictions[:, repeat, own] = result.predictions[..., : own.size]
        cutoffs[:, repeat, own] = result.choice.cutoffs[:, None]
        partners[repeat, own] = result.predictions.flat[-1]
        ranks[repeat, own] = result.ranks[: own.size] if procedure.ranks else np.nan
    everyone = OutOfFold(
        people=people,
        y=data.y,
        predictions=predictions[-1],
        groups=splits.folds,
        cutoffs=cutoffs,
        strata=np.zeros(people.size, np.int64),
        weight=np.ones(people.size),
        partners=None if splits.partners is None else partners,
        event=data.event,
        risks=predictions,
        sites=data.sites,
        site_names=data.site_names,
        ranks=ranks if procedure.ranks else None,
        inflation=procedure.inflation,
    )
    return everyone[data.scored]


def fold_arguments(
    procedure: Procedure, data: Dataset, splits: Splits, seed: int, swapped: Sequence[Ints] = ()
) -> list[tuple[Procedure, Dataset, Ints, int, Sequence[Ints]]]:
    """What `validate_fold` is called with, fold by fold. One repeat is enough for importance."""
    calls = []
    for repeat, fold in splits:
        test, own_seed = splits.held_out(repeat, fold), fold_seed(seed, repeat, fold)
        calls.append((procedure, data, test, own_seed, () if repeat else swapped))
    return calls


def cross_validate(procedure: Procedure, data: Dataset, splits: Splits, seed: int) -> OutOfFold:
    """In this process. A study runs the same folds as parallel, resumable tasks."""
    results = [validate_fold(*call) for call in fold_arguments(procedure, data, splits, seed)]
    return gather(procedure, data, splits, results, np.arange(data.y.size))
