"""The candidates that won on a training set, fitted to all of it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.additive import Design, Shaped
from prodroma.learners.classes import ClassTrees
from prodroma.learners.linear import ClassLinear, Linear
from prodroma.learners.trees.ensemble import Trees
from prodroma.validation.fold import Fold
from prodroma.validation.gaps import MOST_REFITS, Predict, averaged, new_factors
from prodroma.validation.hazards import Hazards, fit_hazards
from prodroma.validation.preparation import Imputer, Reduction, Scaling
from prodroma.validation.procedure import Member, Pipeline
from prodroma.validation.search import Candidate


class Winner:
    """A validation needs only predictions, which most learners give sooner than a stored fit."""

    def __init__(self, fold: Fold, candidate: Candidate, weight: Floats | None = None) -> None:
        self.fold, self.candidate, self.learner = fold, candidate, candidate.learner
        self.sample, self.reduction = fold.view(candidate.view)[0], fold.reductions[candidate.view]
        if weight is not None:
            self.sample = replace(self.sample, weight=weight)

    @cached_property
    def _fitted(self) -> Any:
        return self.learner.fit(self.sample, self.candidate.setting, self.fold.seed)

    @property
    def design(self) -> Design | None:
        """If it has made terms of its own."""
        is_shaped = self.learner.is_coefficients and isinstance(self._fitted, Shaped)
        return self._fitted.design if is_shaped and self._fitted.design.expansion.size else None

    @cached_property
    def member(self) -> Member:
        """Its terms come after the fold's columns. What it does not use need not be measured."""
        predictor, reduction = self._fitted, self.reduction
        if isinstance(predictor, Shaped):
            added = len(self.fold.x_train) + np.arange(predictor.design.expansion.size)
            predictor = predictor.line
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
        if isinstance(predictor, Trees | ClassTrees):
            used = np.sort(self.learner.looks_at(self.sample))
            return used, predictor.on_columns(np.searchsorted(used, np.arange(size)))
        return np.arange(size), predictor

    @property
    def columns(self) -> Ints:
        """Those of the fold that it depends on."""
        if self.reduction.rotation is not None:
            return self.reduction.columns
        if self.learner.is_sparse:
            own = self.member.reduction.columns
            shaped = self.reduction.columns[self.design.columns] if self.design else own[:0]
            return np.append(own[own < len(self.fold.x_train)], np.sort(shaped))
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
        # Where there are gaps it is asked many times.
        if learner.is_sparse or learner.learns_shapes or self.fold.preparation.imputer:
            score = self.sample.family.completed(self.sample, self._fitted.predict(x))
        else:
            score = learner.predict_grid(self.sample, [candidate.setting], x, self.fold.seed)[0]
        return candidate.calibration.apply(score) if candidate.calibration else score

    def from_inputs(self, x: Floats) -> Floats:
        return self.predict(self.fold.standardise(x))


class Winners:
    """Their mean is the prediction. Columns are as the fold has standardised them."""

    def __init__(self, fold: Fold, candidates: list[Candidate]) -> None:
        self.fold, self.weight = fold, fold.weight
        self.each = [Winner(fold, candidate) for candidate in candidates]
        # Gaps are weighed by a regression, since trees' fits to their own rows are too close.
        regressions = (i for i, each in enumerate(candidates) if each.learner.is_coefficients)
        self._pilot = next(regressions, None) if fold.procedure.impute == "regression" else None
        self._unweighed = self.each
        if self._pilot is not None and fold.preparation.imputer:
            self._weigh_gaps(self._pilot, fold.preparation.imputer)

    def _weigh_gaps(self, index: int, imputer: Imputer) -> None:
        """These weights know the outcome, so the inner folds never see them."""
        fold = self.fold
        factors: Floats = np.ones(self.weight.size)
        x = fold.measured.x[:, fold.train]
        for _ in range(MOST_REFITS):
            pilot = self.each[index]
            fitted = pilot.predict(fold.x_train)
            new = new_factors(pilot.from_inputs, imputer, x, pilot.sample, fitted, factors)
            if new is None:
                return
            factors, self.weight = new, fold.weight * new / np.average(new, weights=fold.weight)
            self.each = [Winner(fold, each.candidate, self.weight) for each in self.each]

    def training_scores(self, held_out: Floats | None) -> Floats:
        """Of the judged rows: from inner folds, or their own fit. Both move as gaps are weighed."""
        fold, imputer = self.fold, self.fold.preparation.imputer
        if self.each is self._unweighed:
            return self.predict(fold.x_train)[..., fold.judged] if held_out is None else held_out
        assert imputer and self._pilot is not None
        x = fold.measured.x[:, fold.train[fold.judged]]
        if held_out is None:
            return self.of_new_people(self.predict, x)
        before = self._unweighed[self._pilot].predict(fold.x_train)[..., fold.judged]
        after = averaged(self.each[self._pilot].from_inputs, imputer, x)
        return fold.data.family.moved(held_out, before, after)

    def of_new_people(self, predict: Predict, x: Floats) -> Floats:
        """They are imputed only from the predictors that the saved model would ask for."""
        fold, owner = self.fold, self.fold.measured.predictor_of
        if not (fold.preparation.imputer and np.isnan(x).any()):
            return predict(fold.standardise(x))
        origins = fold.preparation.expansion.origins(len(x))[:, self.columns]
        asked = np.flatnonzero(np.isin(owner, owner[origins]))
        imputer = fold.preparation.imputer.restricted(asked)

        def of_complete(own: Floats) -> Floats:
            every = np.zeros((len(x), own.shape[1]))
            every[asked] = own
            return predict(fold.standardise(every))

        if self._pilot is None:
            return of_complete(imputer.fill(x[asked], compiled=True))
        return averaged(of_complete, imputer, x[asked])

    def risks(self, standard: Floats) -> Floats:
        assert self.hazards
        return self.hazards.risks(self.predict(standard), self.each[0].inputs(standard))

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
        sample = fold.data.sample(self.each[0].inputs(fold.x_train), fold.train, self.weight)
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
        return Pipeline(scaling, members, self.hazards, preparation, self._pilot is not None)
