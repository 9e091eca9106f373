"""Logistic models of each predictor alone, and of the predictors added one by one."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from prodroma.arrays import Flags, Floats, Ints
from prodroma.disclosure import Frozen
from prodroma.outcomes.base import Fit
from prodroma.stats import roc
from prodroma.stats.estimate import Estimate
from prodroma.stats.logistic import fit_coefficients, fit_logistic
from prodroma.stats.missing import expectation
from prodroma.validation.dataset import Dataset
from prodroma.validation.fold import Fold
from prodroma.validation.metrics.probabilities import AUC
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.preparation import Impute, Scaling
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.base import Splits
from prodroma.validation.schemes.kfold import repeated_folds
from prodroma.validation.selection import forward_order

MOST_STEPS = 40


class Step(Frozen):
    """A logistic model of this predictor, alone or with all before it. `p` tests its AUC gain."""

    predictor: str
    aic: float
    auc: Estimate
    p: float | None = None
    apparent_auc: Estimate | None = None


class _Split:
    """A training set, prepared once for all the steps. Its rows come before those held out."""

    def __init__(self, data: Dataset, test: Ints, impute: Impute) -> None:
        fold = Fold.outer(Procedure((), impute=impute), data, test, 0)
        train, preparation, self.weight = fold.train, fold.preparation, fold.weight
        self.y, self.x = data.y[train], data.x.take(np.append(train, test), axis=1)
        self.imputer, self.expansion = preparation.imputer, preparation.expansion
        self.origins = self.expansion.origins(len(self.x))
        design = self.expansion.apply(self.x)
        self.scaling = Scaling.fit(design, np.arange(train.size))
        self.by_the_mean = self.scaling.apply_once(design)
        self.with_gaps = self.imputer.standardise(self.x) if self.imputer else self.x

    def design(self, inputs: Flags, can_impute: bool) -> Floats:
        """Imputed from these inputs alone."""
        columns = inputs[self.origins].all(axis=0)
        if not (self.imputer and can_impute):
            return self.by_the_mean[columns]
        precision = np.linalg.inv(self.imputer.correlation[inputs][:, inputs])
        filled, _ = expectation(self.with_gaps[inputs], precision, False)
        if not (self.expansion.size or self.imputer.logarithms):
            return filled
        standard = self.with_gaps.copy()
        standard[inputs] = filled
        x = np.where(np.isnan(self.x), self.imputer.restore(standard), self.x)
        return self.scaling.apply_once(self.expansion.apply(x))[columns]

    def predict(self, inputs: Flags, can_impute: bool) -> Floats:
        x, size = self.design(inputs, can_impute), self.y.size
        line, _ = fit_coefficients(x[:, :size].copy(), self.y, self.weight, np.zeros(size))
        return expit(line[0] + line[1:] @ x[:, size:])


def _held_out(
    data: Dataset, splits: Splits, impute: Impute, models: list[tuple[Flags, bool]]
) -> list[OutOfFold]:
    predictions = np.full((len(models), *splits.folds.shape), np.nan)
    for repeat, fold in splits:
        split = _Split(data, splits.held_out(repeat, fold), impute)
        own = np.flatnonzero(splits.folds[repeat] == fold)
        predictions[:, repeat, own] = [split.predict(*model)[: own.size] for model in models]
    size = data.y.size
    everyone = OutOfFold(
        people=np.arange(size),
        y=data.y,
        predictions=predictions[0],
        groups=splits.folds,
        cutoffs=np.empty((0, *splits.folds.shape)),
        strata=np.zeros(size, np.int64),
        weight=np.ones(size),
    )
    return [replace(everyone, predictions=each)[data.scored & data.known] for each in predictions]


def logistic_steps(fit: Fit, seed: int, apparent: bool) -> tuple[list[Step], list[Step]]:
    """The kept predictors added in order of AIC, and every candidate alone."""
    if not (fit.learner == "glm" and fit.pipeline.linear and 0 < fit.predictors.size <= MOST_STEPS):
        return [], []
    data, impute = fit.data, fit.procedure.impute
    whole = _Split(data, np.empty(0, np.int64), impute)
    x = whole.design(np.ones(len(data.x), dtype=bool), can_impute=True)
    sample = data.sample(x[fit.columns], np.flatnonzero(data.known), whole.weight)
    order, _ = forward_order(sample, fit.design.predictor_of[fit.columns])
    candidates = np.unique(fit.design.predictor_of[whole.scaling.scale > 0])
    alone = candidates if candidates.size <= MOST_STEPS else order
    sets = [*(order[: size + 1] for size in range(order.size)), *alone[:, None]]
    models = [(np.isin(data.predictor_of, each), each.size > 1) for each in sets]
    splits = fit.splits if fit.splits.partners is None else repeated_folds(data, 5, 10, seed)
    held, steps = _held_out(data, splits, impute, models), []
    for index, predictors in enumerate(sets):
        x = whole.design(*models[index])
        model = fit_logistic(x, whole.y, whole.weight)
        step = Step(
            predictor=fit.labels[predictors[-1]],
            aic=model.aic,
            auc=AUC.estimate(held[index]),
            p=AUC.compare(held[index], held[index - 1])[1] if predictors.size > 1 else None,
            apparent_auc=roc.delong(whole.y == 1, model.coefficients[1:] @ x) if apparent else None,
        )
        steps.append(step)
    return steps[: order.size], steps[order.size :]
