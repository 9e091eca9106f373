"""The regression on every candidate predictor from which a person's interval is taken.

A penalty or a selection pulls a model away from the truth by an amount that its own standard
errors know nothing of.
"""

from dataclasses import replace

import numpy as np

from prodroma.arrays import Floats
from prodroma.learners.curves import Curves
from prodroma.learners.linear import Linear
from prodroma.learners.regression import Regression
from prodroma.learners.terms import Expansion, Logarithm
from prodroma.outcomes.base import Fit
from prodroma.outcomes.limits import Reference
from prodroma.stats.missing import expected_values, fit_normal
from prodroma.stats.posterior import logistic_posterior, misfit_variance
from prodroma.validation.dataset import Dataset
from prodroma.validation.preparation import (
    LEAST_APART,
    Imputer,
    Preparation,
    Reduction,
    Scaling,
    can_relate,
)
from prodroma.validation.procedure import Member, Pipeline, Procedure
from prodroma.validation.training import train

# The fit takes the cube of this.
MOST_CANDIDATES = 1000


def saved_pipeline(fit: Fit) -> Pipeline:
    """For the predictors that it uses. New people may lack a value that nobody here did."""
    pipeline, rows = fit.pipeline.restricted(fit.inputs), np.flatnonzero(fit.data.known)
    if pipeline.preparation.imputer or not (
        fit.inputs.size and can_relate(fit.inputs.size, rows.size)
    ):
        return pipeline
    return pipeline.imputing_by(Imputer.fit(fit.data.x[fit.inputs], rows, fit.procedure.impute))


def _untangle_splines(standard: Floats, expansion: Expansion, n_inputs: int) -> Floats:
    """Makes each curve's columns uncorrelated, in place, and returns the matrix that does so.

    They all but repeat each other, so a prior on their own coefficients would flatten the bend.
    """
    matrix, origins = np.eye(len(standard)), expansion.origins(n_inputs)
    for column in expansion.curved:
        own = np.flatnonzero((origins == column).all(axis=0))
        seen = standard[own][:, ~np.isnan(standard[own]).any(axis=0)]
        root = np.linalg.cholesky(seen @ seen.T / seen.shape[1] + 1e-8 * np.eye(own.size))
        matrix[np.ix_(own, own)] = np.linalg.inv(root)
        standard[own] = np.linalg.solve(root, standard[own])
    return matrix


def with_logarithms(fit: Fit) -> Fit:
    """Where a straight line only just beat a logarithm, a person's interval must allow for both."""
    if fit.expansion.size or not any(each.learns_shapes for each in fit.procedure.learners):
        return fit
    curves = Curves(fit.data.x, np.flatnonzero(fit.data.known))
    logarithms = tuple(
        Logarithm(column, shift)
        for column in fit.inputs.tolist()
        if (shift := curves[column].shift)
    )
    if not logarithms:
        return fit
    own, added = fit.pipeline, np.ones(len(logarithms))
    scaling = Scaling(np.append(own.scaling.centre, added), np.append(own.scaling.scale, added))
    preparation = replace(own.preparation, expansion=Expansion(logarithms=logarithms))
    return replace(fit, pipeline=replace(own, scaling=scaling, preparation=preparation))


def _doubting_chosen_terms(covariance: Floats, expansion: Expansion, n_inputs: int) -> Floats:
    """Bends and products were kept for looking strong, so their variance is doubled."""
    is_chosen = np.arange(len(covariance)) > n_inputs
    end = len(covariance) - len(expansion.products)
    is_chosen[end - len(expansion.logarithms) : end] = False
    shared = covariance[is_chosen]
    return covariance + shared.T @ np.linalg.solve(shared[:, is_chosen], shared)


def logistic_reference(fit: Fit) -> Reference | None:
    """Candidates that were dropped are not asked of new people, so they count as missing."""
    data, kept = fit.design, fit.columns
    scaling = fit.pipeline.scaling
    if fit.kept_data.terms.learned:
        # The model centres such terms on the mean person, not on their own means.
        scaling = Scaling.fit(data.x, np.flatnonzero(data.known))
    standard = scaling.keeping_gaps(data.x[:, data.known])
    untangled = _untangle_splines(standard, fit.expansion, len(fit.data.x))
    _, among = fit_normal(standard, LEAST_APART)
    weight = data.weights(np.arange(data.y.size))[data.known]
    if not (fitted := logistic_posterior(standard, among, data.y[data.known], weight)):
        return None
    coefficients, covariance = fitted
    if fit.kept_data.terms.learned:
        covariance = _doubting_chosen_terms(covariance, fit.expansion, len(fit.data.x))
    # Each candidate as a line on the kept ones, and what those lines leave over.
    lines = np.linalg.solve(among[np.ix_(kept, kept)], among[kept])
    left = among - among[:, kept] @ lines
    slopes, varies = coefficients[1:], scaling.scale > 0
    unexplained = slopes @ left @ slopes + (left * covariance[1:, 1:])[np.ix_(varies, varies)].sum()
    filled, _ = expected_values(standard, among, slopes)
    unexplained += misfit_variance(filled, coefficients, data.y[data.known], weight)
    onto = np.pad(untangled[np.ix_(kept, kept)].T @ lines, (1, 0))
    onto[0, 0] = 1
    linear = Linear(onto @ coefficients, "logit", onto @ covariance @ onto.T)
    members = (Member(Reduction(np.arange(kept.size)), linear),)
    preparation = Preparation(None, fit.expansion.restricted(fit.inputs, len(fit.data.x)))
    pipeline = Pipeline(scaling.restricted(kept), members, preparation=preparation)
    return Reference(pipeline=pipeline, unexplained=max(float(unexplained), 0))


def refitted(data: Dataset, horizons: tuple[float, ...] = ()) -> Pipeline:
    """Plain regression."""
    return train(Procedure((Regression(),), horizons=horizons), data, 0).pipeline


def is_plain_regression(fit: Fit) -> bool:
    """On every candidate, with nothing imputed or weighted."""
    linear, data = fit.pipeline.linear, fit.data
    if linear is None or linear.covariance is None or fit.procedure.select != "none":
        return False
    return not (data.weightings or np.isnan(data.x[fit.inputs][:, data.known]).any())


def can_have_reference(fit: Fit) -> bool:
    is_linear = all(isinstance(member.predictor, Linear) for member in fit.pipeline.members)
    can_store = can_relate(fit.columns.size, int(fit.data.known.sum()))
    return is_linear and len(fit.design.x) <= MOST_CANDIDATES and can_store
