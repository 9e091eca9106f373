"""A training set made ready for learners, with the people whom it holds out."""

import weakref
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.base import Sample
from prodroma.learners.curves import Curves, Measures
from prodroma.learners.penalised import lasso_penalties
from prodroma.validation import selection
from prodroma.validation.dataset import Dataset
from prodroma.validation.preparation import Preparation, Reduction, Scaling, principal_components
from prodroma.validation.procedure import Procedure


@dataclass(eq=False)
class Fold:
    """Each view is one set of inputs on offer: a prefix of the forward order, a share of PCA.

    An inner fold redoes the scaling and selection without its own held-out people. It takes from
    its parent the prepared columns and knots, which owe nothing to the outcome, the weights, the
    usable predictors and how far along the lasso path to go.
    """

    procedure: Procedure
    data: Dataset
    train: Ints
    test: Ints
    seed: int
    weight: Floats
    parent: "Fold | None" = None

    def __post_init__(self) -> None:
        # `data` becomes the imputed predictors with the columns of their terms.
        self.measured: Dataset = self.parent.measured if self.parent else self.data
        if self.parent:
            self.preparation: Preparation = self.parent.preparation
        else:
            self.preparation = Preparation.fit(self.data, self.train, self.procedure.impute)
            self.data = self.preparation.prepared(self.data)
        self.scaling = Scaling.fit(self.data.x, self.train)
        self.x_test = self.scaling.apply(self.data.x, self.test)
        self._views: dict[int, tuple[Sample, Floats]] = {}

    @classmethod
    def outer(cls, procedure: Procedure, data: Dataset, test: Ints, seed: int) -> "Fold":
        """Train on everyone who is not in `test`."""
        available = np.ones(data.y.size, dtype=bool)
        available[test] = False
        rows = np.flatnonzero(available)
        known = data.known[rows]
        weight = data.weights(rows)[known]
        return cls(procedure, data, rows[known], test, seed, weight * (weight.size / weight.sum()))

    @cached_property
    def x_train(self) -> Floats:
        return self.scaling.apply(self.data.x, self.train)

    @cached_property
    def judged(self) -> Ints:
        """Positions in `train` of the people on whom candidates are compared."""
        scored = np.flatnonzero(self.data.scored[self.train])
        if (most := self.procedure.most_judged) and scored.size > most:
            return np.sort(np.random.default_rng(self.seed).choice(scored, most, replace=False))
        return scored if scored.size >= 10 else np.arange(self.train.size)

    @cached_property
    def inner_of(self) -> Ints:
        """The inner fold of each judged person."""
        procedure, rows = self.procedure, self.train[self.judged]
        return procedure.scheme.inner(self.data, rows, procedure.inner_folds, self.seed)

    @cached_property
    def inner(self) -> list["Fold"]:
        # In a cycle, a wide table's copies would wait for the garbage collector.
        folds, parent = [], weakref.proxy(self)
        for number in range(self.inner_of.max() + 1):
            held_out = self.judged[self.inner_of == number]
            kept = self.procedure.scheme.staying(self.data, self.train, held_out)
            train, test, seed = self.train[kept], self.train[held_out], self.seed + number + 1
            folds.append(
                Fold(self.procedure, self.data, train, test, seed, self.weight[kept], parent)
            )
        return folds

    @cached_property
    def usable(self) -> Ints:
        """The columns that vary enough. If none does, the first stands in, as a constant."""
        if self.parent:
            return self.parent.usable
        varies = self.scaling.scale > 0
        if least := self.procedure.near_constant:
            rare = selection.near_constant(
                self.measured.x[:, self.train], self.measured.predictor_of, least
            )
            varies &= ~np.isin(self.data.predictor_of, rare)
        return np.flatnonzero(varies) if varies.any() else np.zeros(1, np.int64)

    @cached_property
    def whole(self) -> Sample:
        return self.data.sample(self.x_train[self.usable], self.train, self.weight)

    @cached_property
    def lasso_step(self) -> int:
        if self.parent:
            return self.parent.lasso_step
        penalties = lasso_penalties(self.whole, selection.LASSO_STEPS)
        losses = [
            selection.lasso_losses(f.whole, penalties, f.x_test[self.usable], self.data.y[f.test])
            for f in self.inner
        ]
        best, sparser = selection.one_standard_error(losses)
        # If the sparser choice would keep nothing, the best one gets its say.
        return (sparser or best) if self.procedure.lasso_rule == "1se" else best

    @cached_property
    def reductions(self) -> list[Reduction]:
        predictor_of = self.data.predictor_of[self.usable]
        match self.procedure.select:
            case "none":
                subsets = [self.usable]
            case "lasso":
                kept = selection.lasso_keeps(self.whole, predictor_of, self.lasso_step)
                subsets = [self.usable[np.isin(predictor_of, kept)]]
            case "forward_aic":
                order, _ = selection.forward_order(
                    self.whole, predictor_of, self.parent is not None
                )
                places, entering = np.nonzero(order[:, None] == predictor_of)
                columns = self.usable[entering]
                subsets = [columns[:end] for end in np.bincount(places).cumsum().tolist()]
        if (shares := self.procedure.pca) and subsets[0].size:
            return [r for s in subsets for r in principal_components(self.x_train, s, shares)]
        return [Reduction(subset) for subset in subsets]

    @cached_property
    def _learns_shapes(self) -> bool:
        """Whoever states terms has said what the shapes are."""
        is_able = any(learner.learns_shapes for learner in self.procedure.learners)
        return is_able and not self.measured.terms

    @cached_property
    def curves(self) -> Curves:
        return self.parent.curves if self.parent else Curves(self.measured.x, self.train)

    def view(self, index: int) -> tuple[Sample, Floats]:
        """The training sample and the held-out columns under one reduction."""
        if index not in self._views:
            reduction = self.reductions[index]
            x, is_inner = reduction.apply(self.x_train), self.parent is not None
            sample = self.data.sample(x, self.train, self.weight, is_rough=is_inner)
            if self._learns_shapes and reduction.rotation is None:
                own = self.scaling.restricted(reduction.columns)
                sample.measures = Measures(self.curves, reduction.columns, own.centre, own.scale)
            self._views[index] = sample, reduction.apply(self.x_test)
        return self._views[index]

    def standardise(self, x: Floats) -> Floats:
        """Of further people, from their predictors with any gaps filled."""
        return self.scaling.apply(self.preparation.expansion.apply(x), np.arange(x.shape[1]))

    def forget_views(self) -> None:
        self._views.clear()
        for name in ("x_train", "whole"):
            vars(self).pop(name, None)
