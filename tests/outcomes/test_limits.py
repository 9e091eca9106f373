"""A person's interval and the regression behind it, against statsmodels and their definitions."""

from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, softmax
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime

from prodroma.learners.linear import Linear
from prodroma.learners.terms import Terms
from prodroma.outcomes import class_reference as of_classes
from prodroma.outcomes import reference
from prodroma.outcomes.class_reference import class_reference, departs_from_order
from prodroma.outcomes.limits import Basis, Reference, rate_variance
from prodroma.stats.calibration import ObservedRate, Recalibration
from prodroma.stats.conformal import Conformal
from prodroma.stats.missing import fit_normal
from prodroma.stats.posterior import logistic_posterior, misfit_variance
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.preparation import Reduction
from prodroma.validation.procedure import Member
from prodroma.validation.weights import FixedWeights

RNG, N, Z = np.random.default_rng(0), 150, stats.norm.ppf(0.975)
X = 3 + RNG.normal(size=(3, N)) + 0.7 * RNG.normal(size=N)
NOISE, WEIGHT = RNG.logistic(size=N), RNG.uniform(0.6, 2, N)
LATENT = X[0] - 0.8 * X[1] + NOISE
Y, BENT = 1.0 * (LATENT > 0.5), 1.0 * (1.5 * (X[0] - 3) ** 2 + X[0] + NOISE > 4.5)
CLASS, NAMES = 1.0 * np.digitize(LATENT, [-0.5, 1.5]), ("p", "q", "r")
NEW, UNKNOWN = X[:, :4].copy(), np.array([[0, 0.3, 0, 0.2], [0, 0.5, 0.4, 0]])
HELD = OutOfFold.fixed(np.arange(N), Y, expit(X[0] - 3), np.empty(0))
SIDES = np.array([[-1], [1]])


def basis(fit, unexplained=0.0, **fields):
    usual = {"widening": 1.0, "recalibration": None, "observed_rate": None, "conformal": None}
    own = Reference(pipeline=fit.pipeline, unexplained=unexplained)
    return Basis(reference=own, **usual | fields)


def with_member(fit, columns, predictor):
    members = (Member(Reduction(np.array(columns)), predictor),)
    return replace(fit, pipeline=replace(fit.pipeline, members=members))


def test_the_errors_of_a_risk_add_as_squares_and_pass_through_a_recalibration(fit_of):
    fit, model = fit_of(X, Y), sm.Logit(Y, sm.add_constant(X.T)).fit(disp=0)
    line = model.get_prediction(model.model.exog[:4], which="linear")
    reach = np.sqrt(Z**2 * (9 * line.var_pred + 0.3) + UNKNOWN**2)
    own, expected = basis(fit, 0.3, widening=3.0), line.predicted + SIDES * reach
    assert_allclose(logit(fit.kind.limits(own, NEW, UNKNOWN)), [expected], rtol=1e-6)
    own, expected = replace(own, recalibration=Recalibration(0.4, 0.7)), 0.4 + 0.7 * expected
    assert_allclose(logit(fit.kind.limits(own, NEW, UNKNOWN)), [expected], rtol=1e-6)
    covariance, centre = np.array([[0.09, -0.02], [-0.02, 0.04]]), 0.4 + 0.7 * line.predicted
    of_line = np.diag(sm.add_constant(centre) @ covariance @ sm.add_constant(centre).T)
    own = replace(own, observed_rate=ObservedRate(np.zeros(2), covariance))
    expected = centre + SIDES * np.hypot(0.7 * reach, Z * of_line**0.5)
    assert_allclose(logit(fit.kind.limits(own, NEW, UNKNOWN)), [expected], rtol=1e-6)
    assert rate_variance(-covariance, 0.5) == 0


def test_the_limits_of_a_number_and_of_a_risk_over_time_widen_with_what_is_missing(fit_of):
    fit, band = fit_of(X, LATENT, "number"), Conformal(0.0, (1.5, 0, 0), 0.1, (-2, 3))
    centre = sm.OLS(LATENT, sm.add_constant(X.T)).fit().predict()[:4]
    found = fit.kind.limits(basis(fit, conformal=band), NEW, UNKNOWN)
    assert_allclose(found, [centre + SIDES * np.hypot([[3], [4.5]], UNKNOWN)])
    fit = fit_of(
        X, np.exp(-LATENT), "survival", event=1.0 * (X[2] > 2), procedure={"horizons": (0.3, 1)}
    )
    link, risks = sm.families.links.CLogLog(), fit.pipeline.predict(NEW)
    low, high = link(np.array(fit.pipeline.hazards.band(risks, fit.pipeline.reduced(NEW))))
    reach = np.hypot((high - low)[:, None] / 2, UNKNOWN)
    found = fit.kind.limits(basis(fit), NEW, UNKNOWN)
    assert_allclose(found, link.inverse(link(risks)[:, None] + SIDES * reach))
    assert_allclose(fit.kind.limits(basis(fit), NEW, 1e4 + UNKNOWN)[0, :, 0], [0, 1])


def test_the_limits_of_a_class_are_by_the_delta_method_unless_a_value_is_missing(fit_of):
    fit, model = fit_of(X, CLASS, "classes", classes=NAMES), sm.MNLogit(CLASS, sm.add_constant(X.T))
    model = model.fit(disp=0)

    def log_odds(b):
        return logit(softmax([0, *b.reshape(2, 4) @ [1, *NEW[:, 0]]]))

    at = model.params.T.ravel()
    gradient = approx_fprime(at, log_odds, centered=True)
    variance = np.diag(gradient @ model.cov_params() @ gradient.T) + 0.3
    found = fit.kind.limits(basis(fit, 0.3), NEW, UNKNOWN)
    assert_allclose(
        logit(found[..., 0]).T, stats.norm.interval(0.95, log_odds(at), variance**0.5), rtol=1e-5
    )
    assert np.isnan(found[..., 1:]).all()


@pytest.mark.parametrize("y", [Y, BENT], ids=["straight", "bent"])
def test_dropped_candidates_count_as_missing_in_the_posterior_of_all(fit_of, y):
    x = np.vstack([X / 9, np.full(N, 2.0)])
    fit = with_member(fit_of(x, y, weightings=(FixedWeights(WEIGHT),)), [0, 2], Linear(np.ones(3)))
    found, standard = (
        reference.logistic_reference(fit),
        np.vstack([stats.zscore(X, 1), np.zeros(N)]),
    )
    _, among = fit_normal(standard, 5)
    mode, doubt = logistic_posterior(standard, among, y, WEIGHT)
    # The dropped marker given the kept ones, from its row of the precision matrix.
    precision = np.linalg.inv(among)[1]
    expected = standard.copy()
    expected[1] = -precision[[0, 2]] @ standard[[0, 2]] / precision[1]
    terms, own = np.vstack([np.ones(N), expected]), found.pipeline.linear
    reduced = sm.add_constant(found.pipeline.reduced(x[[0, 2]]).T)
    assert_allclose(reduced @ own.coefficients, mode @ terms)
    assert_allclose(reduced @ own.covariance @ reduced.T, terms.T @ doubt @ terms, atol=1e-12)
    misfit = misfit_variance(standard, mode, y, WEIGHT)
    assert bool(misfit) == (y is BENT)
    assert_allclose(found.unexplained, (mode[2] ** 2 + doubt[2, 2]) / precision[1] + misfit)


def test_a_splines_columns_are_made_uncorrelated_so_that_the_prior_keeps_its_bend(fit_of):
    x = np.array([np.where(np.arange(N) < 5, np.nan, X[0]), X[1]])
    fit = fit_of(x, BENT, terms=Terms(((0, 4),)), procedure={"impute": "mean"})
    before = fit.pipeline.scaling.keeping_gaps(fit.design.x)
    after = before.copy()
    matrix = reference._untangle_splines(after, fit.expansion, 2)
    assert_allclose(after[:, 5:], matrix @ before[:, 5:])
    own = after[[0, 2, 3], 5:]
    assert_allclose(own @ own.T / (N - 5), np.eye(3), atol=1e-4)
    assert_allclose(after[1], before[1])
    mode, _ = logistic_posterior(after, fit_normal(after, 5)[1], BENT, np.ones(N))
    found = reference.logistic_reference(fit).pipeline.predict(x[:, 5:])
    assert_allclose(logit(found), mode[0] + mode[1:] @ after[:, 5:])


def test_only_plain_regression_without_a_bend_is_its_own_reference(fit_of):
    def stored(fit):
        return {*fit.kind.stored(fit, HELD, {"main": 0.4})} - {"calls"}

    plain, gaps = fit_of(X, Y), np.where(np.eye(3, N), np.nan, X)
    assert stored(plain) == set()
    for fit in (
        fit_of(X, BENT),
        fit_of(gaps, Y),
        fit_of(X, Y, weightings=(FixedWeights(WEIGHT),)),
        with_member(plain, [0], Linear(np.ones(2))),
        replace(plain, procedure=replace(plain.procedure, select="lasso")),
    ):
        assert stored(fit) == {"reference"}
    trees = Member(Reduction(np.arange(3)), SimpleNamespace())
    averaged = replace(plain.pipeline, members=(*plain.pipeline.members, trees))
    assert stored(replace(plain, pipeline=averaged)) == {"group_rates"}
    assert stored(fit_of(gaps[:, :5], Y[:5])) == {"group_rates"}


@pytest.mark.parametrize("task", ["binary", "survival"])
def test_a_skewed_predictor_brings_its_logarithm_where_shapes_were_tried(fit_of, task):
    x, y = np.array([X[1], np.exp(X[0])]), Y if task == "binary" else np.exp(-LATENT)
    more = {} if task == "binary" else {"event": np.ones(N), "procedure": {"horizons": (1.0,)}}
    fit = fit_of(x, y, task, **more)
    assert not fit.kind.stored(fit, HELD, {"main": 0.4}).get("reference") or task == "binary"
    learners = (*fit.procedure.learners, SimpleNamespace(learns_shapes=True))
    shaped = replace(fit, procedure=replace(fit.procedure, learners=learners))
    found = fit.kind.stored(shaped, HELD, {"main": 0.4})["reference"].pipeline
    assert [each.column for each in found.preparation.expansion.logarithms] == [1]
    assert_allclose(found.reduced(x).std(axis=1), 1)
    symmetric = replace(shaped, data=replace(fit.data, x=X[:2]))
    assert reference.with_logarithms(symmetric) is symmetric


def test_a_saved_model_can_impute_if_there_are_two_people_for_each_column(fit_of):
    for people, can_impute in ((6, True), (5, False)):
        pipeline = reference.saved_pipeline(fit_of(X[:, :people], LATENT[:people], "number"))
        assert bool(pipeline.preparation.imputer) == can_impute


def test_odds_depart_from_proportion_where_the_likelihood_ratio_says_so(fit_of, monkeypatch):
    y, x = 1.0 * np.digitize(LATENT + 3 * (X[2] > 4) * (CLASS == 1), [-0.5, 0.7, 2]), X[[0, 2]]
    weightings = (FixedWeights(np.full(N, 3.0)),)
    fit = fit_of(x, y, "ordered", classes=(*"pqrs",), weightings=weightings)
    ordered = OrderedModel(y, x.T, distr="logit").fit(method="newton", disp=0)
    p = stats.chi2.sf(2 * (sm.MNLogit(y, sm.add_constant(x.T)).fit(disp=0).llf - ordered.llf), 4)
    for level, departs in ((1.01 * p, True), (0.99 * p, False), (2, True)):
        monkeypatch.setattr(of_classes, "CLEAR_DEPARTURE", level)
        assert departs_from_order(fit) == departs
        assert len(fit.kind.describe(fit, {}, None).notes) == departs
    assert not departs_from_order(
        replace(fit, data=replace(fit.data, y=np.where(np.arange(N) < 44, y, np.nan)))
    )
    assert not departs_from_order(fit_of(x, Y, "ordered", classes=NAMES[:2]))


def test_a_reference_of_classes_needs_five_people_for_each_coefficient_and_no_separation(fit_of):
    for people, has_one in ((20, True), (19, False)):
        fit = fit_of(X[:1, :people], CLASS[:people], "ordered", classes=NAMES)
        assert bool(class_reference(fit)) == has_one
    separated = fit_of([LATENT], CLASS, "classes", classes=NAMES)
    figures = separated.kind.describe(separated, {}, None)
    assert class_reference(separated) is None and figures.separated and figures.notes
    member = separated.pipeline.members[0]
    for other in (member, replace(member, predictor=SimpleNamespace())):
        averaged = replace(separated.pipeline, members=(member, other))
        assert not fit.kind.describe(replace(separated, pipeline=averaged), {}, None).separated
    averaged = replace(fit.pipeline, members=(member, other))
    assert (
        class_reference(replace(fit_of([X[0]], CLASS, "classes", classes=NAMES), pipeline=averaged))
        is None
    )


@pytest.mark.parametrize(("product", "bends"), [(0, 1), (1.2, 0), (1.2, 1)])
def test_what_classes_leave_unexplained_is_the_largest_misfit_of_any_pair(
    fit_of, monkeypatch, product, bends
):
    monkeypatch.setattr(
        of_classes, "misfit_variance", lambda *given: bends * misfit_variance(*given)
    )
    rng = np.random.default_rng(2)
    x, weight = rng.uniform(-1.7, 1.7, (5, 400)), rng.uniform(0.6, 2, 400)
    latent = [-1.2, 0, 0.7, -0.5, 0.6] @ x + product * x[0] * x[2] + rng.logistic(size=400)
    y = 1.0 * np.digitize(latent, [-1, 1])
    fit = fit_of(x, y, "classes", classes=NAMES, weightings=(FixedWeights(weight),))
    weight, standard, misfits = weight / np.average(weight, weights=weight), stats.zscore(x, 1), []
    for absent in range(3):
        own, own_x = y != absent, standard[:, y != absent]
        later, options = 1.0 * (y[own] == y[own].max()), {"var_weights": weight[own]}
        plain = sm.GLM(later, sm.add_constant(own_x.T), sm.families.Binomial(), **options).fit()
        strong = np.delete(own_x, np.abs(plain.params[1:]).argmin(), axis=0)
        terms = np.column_stack([plain.model.exog, *(a * b for a, b in combinations(strong, 2))])
        gain = plain.deviance - sm.GLM(later, terms, plain.family, **options).fit().deviance
        is_clear = stats.chi2.sf(gain, 6) < 0.05
        misfits.append(is_clear * (gain - 6) / (weight[own] @ plain.family.variance(plain.mu)))
        misfits.append(bends * misfit_variance(own_x, plain.params, later, weight[own]))
    assert bool(max(misfits)) == bool(product)
    assert_allclose(class_reference(fit).unexplained, max(misfits), rtol=1e-5)
