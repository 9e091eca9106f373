"""The candidates that won on a training set, fitted to all of it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.additive import Design, Shaped
from prodroma.learners.linear import ClassLinear, Linear
from prodroma.learners.trees.ensemble import Trees
from prodroma.validation.fold import Fold
from prodroma.validation.hazards import Hazards, fit_hazards
from prodroma.validation.preparation import Reduction, Scaling
from prodroma.validation.procedure import Member, Pipeline
from prodroma.validation.search import Candidate


class Winner:
    """A validation needs only predictions, which most learners give sooner than a stored fit."""

    def __init__(self, fold: Fold, candidate: Candidate) -> None:
        self.fold, self.candidate, self.learner = fold, candidate, candidate.learner
        self.sample, self.reduction = fold.view(candidate.view)[0], fold.reductions[candidate.view]

    @cached_property
    def _fitted(self) -> Any:
        return self.learner.fit(self.sample, self.candidate.setting, self.fold.seed)

    @property
    def design(self) -> Design | None:
        """If it has made terms of its own."""
        has_terms = self.learner.learns_shapes and self._fitted.design.expansion.size
        return self._fitted.design if has_terms else None

    @cached_property
    def member(self) -> Member:
        """Its terms come after the fold's columns. What it does not use need not be measured."""
        predictor, reduction = self._fitted, self.reduction
        if isinstance(predictor, Shaped):
            added = len(self.fold.x_train) + np.arange(predictor.design.expansion.size)
            predictor = predictor.line_on(reduction.size)
            reduction = replace(reduction, columns=np.append(reduction.columns, added))
        if reduction.rotation is None:
            used, predictor = self._without_idle_columns(predictor, reduction.size)
            reduction = Reduction(reduction.columns[used])
        return Member(reduction, predictor, self.candidate.calibration)

    def _without_idle_columns(self, predictor: Any, size: int) -> tuple[Ints, Any]:
        if isinstance(predictor, Linear | ClassLinear) and predictor.covariance is None:
            used = np.flatnonzero(np.atleast_2d(predictor.coefficients)[:, 1:].any(axis=0))
            kept = predictor.coefficients[..., np.append(0, 1 + used)]
            return used, replace(predictor, coefficients=np.ascontiguousarray(kept))
        if isinstance(predictor, Trees):
            used = np.sort(self.learner.looks_at(self.sample))
            return used, replace(predictor, columns=np.searchsorted(used, predictor.columns))
        return np.arange(size), predictor

    @property
    def columns(self) -> Ints:
        """Those of the fold that it depends on."""
        if self.reduction.rotation is not None:
            return self.reduction.columns
        if self.learner.is_sparse:
            return self.member.reduction.columns
        return self.reduction.columns[np.sort(self.learner.looks_at(self.sample))]

    def _with_terms(self, standard: Floats) -> Floats:
        if not self.design:
            return standard
        return np.vstack([standard, self.design.terms(self.reduction.apply(standard))])

    def inputs(self, standard: Floats) -> Floats:
        """What its stored predictor is given."""
        return self.member.reduction.apply(self._with_terms(standard))

    def predict(self, standard: Floats) -> Floats:
        learner, candidate, x = self.learner, self.candidate, self.reduction.apply(standard)
        if learner.is_sparse or learner.learns_shapes:
            return self.sample.family.completed(self.sample, self._fitted.predict(x))
        score = learner.predict_grid(self.sample, [candidate.setting], x, self.fold.seed)[0]
        return candidate.calibration.apply(score) if candidate.calibration else score


class Winners:
    """Their mean is the prediction. Columns are as the fold has standardised them."""

    def __init__(self, fold: Fold, candidates: list[Candidate]) -> None:
        self.fold, self.each = fold, [Winner(fold, candidate) for candidate in candidates]

    @property
    def columns(self) -> Ints:
        """In order of entry, if they were ordered. Some may come twice."""
        return np.concatenate([winner.columns for winner in self.each])

    def predict(self, standard: Floats) -> Floats:
        return np.mean([winner.predict(standard) for winner in self.each], axis=0)

    @cached_property
    def hazards(self) -> Hazards | None:
        fold = self.fold
        if not fold.procedure.horizons:
            return None
        sample = fold.data.sample(self.each[0].inputs(fold.x_train), fold.train, fold.weight)
        return fit_hazards(sample, self.predict(fold.x_train), fold.procedure.horizons)

    def pipeline(self) -> Pipeline:
        scaling, preparation = self.fold.scaling, self.fold.preparation
        for winner in self.each:
            if design := winner.design:
                own = winner.reduction.columns[design.columns]
                expansion = design.expansion.widened(own, scaling.centre.size)
                preparation = replace(preparation, expansion=expansion)
                centre = np.append(scaling.centre, design.centre)
                scaling = Scaling(centre, np.append(scaling.scale, design.scale))
        members = tuple(winner.member for winner in self.each)
        return Pipeline(scaling, members, self.hazards, preparation)
