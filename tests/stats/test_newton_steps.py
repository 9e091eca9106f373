"""Each solver's steps, against derivatives of its objective written out plainly.

A wrong curvature or line search still ends at the optimum when given thousands of steps, but a
rough fit, as used to compare penalties, ends after one or two.
"""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.sparse.linalg import cg
from scipy.special import expit, log_expit, log_softmax
from sklearn.linear_model import ElasticNet, LogisticRegression
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from prodroma.stats import (
    class_likelihoods,
    class_regression,
    descent,
    linear_algebra,
    logistic,
    ridge,
)
from prodroma.stats.class_regression import ClassRegression, OrderedRegression
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.cox import RiskSets

RNG, N = np.random.default_rng(0), 24
X = RNG.normal(size=(3, N)) + RNG.normal(size=N)
DESIGN, WEIGHT = np.vstack([np.ones(N), X]), RNG.uniform(0.4, 2.5, N)
LATENT = 0.9 * X[0] - 0.7 * X[2] + RNG.logistic(size=N)
Y, CLASS = 1.0 * (LATENT > 0.3), np.digitize(LATENT, np.quantile(LATENT, [0.2, 0.5, 0.75]))
TIME, HAPPENED = np.ceil(6 * expit(-LATENT)), RNG.random(N) < 0.7


def gradient(function, at):
    return approx_fprime(at, function, 1e-5, centered=True).ravel()


def newtons_step(function, at):
    return at - np.linalg.solve(approx_hess(at, function), gradient(function, at))


def logistic_likelihood(b):
    return WEIGHT @ log_expit((2 * Y - 1) * (b @ DESIGN))


def efrons_likelihood(slopes):
    total, risk = (WEIGHT * HAPPENED) @ (slopes @ X), WEIGHT * np.exp(slopes @ X)
    for when in np.unique(TIME[HAPPENED]):
        tied = HAPPENED & (when == TIME)
        left = risk[when <= TIME].sum() - np.arange(tied.sum()) / tied.sum() * risk[tied].sum()
        total -= WEIGHT[tied].mean() * np.log(left).sum()
    return total


def class_likelihood(linear, y, weight, ordered):
    if ordered:
        below = np.pad(expit(linear[1:] - linear[0]), [(1, 1), (0, 0)], constant_values=(0, 1))
        return weight @ np.log(np.diff(below, axis=0)[y, np.arange(y.size)])
    return weight @ log_softmax(linear, axis=0)[y, np.arange(y.size)]


def test_the_small_solves_match_numpy(interpret):
    interpret(linear_algebra)
    x = np.vstack([X, X**2 / 10])
    design, factor = linear_algebra.with_intercept(x), np.zeros((7, 7))
    assert_allclose(design, sm.add_constant(x.T).T)
    gram = design @ np.diag(WEIGHT) @ design.T
    linear_algebra.weighted_gram(design, WEIGHT, factor)
    assert_allclose(factor, np.tril(gram))
    assert linear_algebra.factorise(factor) == 7
    assert_allclose(factor, np.linalg.cholesky(gram))
    assert_allclose(linear_algebra.invert(factor), np.linalg.inv(gram))
    out, slopes = np.empty(N), np.array([1, 0, -0.7])
    linear_algebra.combine(X, slopes, WEIGHT, out)
    assert_allclose([*out, linear_algebra.dot(Y, out)], [*WEIGHT + slopes @ X, Y @ out])


@pytest.mark.parametrize("unit", [1e-7, 1e5])
def test_a_column_that_others_explain_is_left_out_in_any_unit(interpret, unit):
    interpret(linear_algebra)
    x = unit * np.array([X[0], X[1], X[0] - X[1] + 1e-6 * Y, X[2]])
    factor, expected = x @ x.T, np.zeros((4, 4))
    kept = np.ix_([0, 1, 3], [0, 1, 3])
    expected[kept] = np.linalg.inv(factor[kept])
    assert linear_algebra.factorise(factor) == 3 and not factor[2:, 2].any()
    assert_allclose(linear_algebra.invert(factor), expected)


def test_coordinate_descent_matches_scikit_learn(interpret):
    interpret(descent, MOST_SWEEPS=200)
    design, found = np.vstack([DESIGN, np.zeros(N)]) / np.sqrt(2), np.zeros(5)
    gram, pull = design @ design.T / N, design @ LATENT / N
    assert descent.descend(gram, pull, found, 1, 0.09, 0.06, 1e-20)
    theirs = ElasticNet(0.15, l1_ratio=0.6, tol=1e-12).fit(design[1:].T, LATENT)
    assert_allclose(found, [np.sqrt(2) * theirs.intercept_, *theirs.coef_], atol=1e-8)


@pytest.mark.parametrize(("settled", "has_settled"), [(0.74, False), (0.76, True)])
def test_descent_has_settled_when_no_change_gains_much(interpret, settled, has_settled):
    """The one change is 0.5, under a curvature of 3."""
    interpret(descent, MOST_SWEEPS=1)
    arguments = (np.array([[3.0]]), np.array([1.5]), np.zeros(1), 1, 0.0, 0.0, settled)
    assert descent.descend(*arguments) == has_settled


def test_a_logistic_step_is_newtons(interpret):
    interpret(logistic)
    start = np.array([0.2, 0.5, -0.3, -0.1])
    found, log_odds = start.copy(), start @ DESIGN
    assert logistic.newton(DESIGN, Y, WEIGHT, log_odds, found, 1.7, False, np.inf)
    expected = newtons_step(lambda b: logistic_likelihood(b) - 1.7 * b[1:] @ b[1:] / 2, start)
    assert_allclose([*found, *log_odds], [*expected, *expected @ DESIGN], atol=1e-5)
    assert_allclose(logistic.log_likelihood(Y, WEIGHT, log_odds), logistic_likelihood(found))


def test_firths_step_is_newtons_for_the_data_with_half_a_leverage_added_to_each_class(interpret):
    interpret(logistic)
    start = np.array([0.2, 0.5, -0.3, -0.1])
    found, risk = start.copy(), expit(start @ DESIGN)
    logistic.newton(DESIGN, Y, WEIGHT, start @ DESIGN, found, 0.0, True, np.inf)
    rooted = DESIGN * np.sqrt(WEIGHT * risk * (1 - risk))
    half = np.diag(np.linalg.pinv(rooted) @ rooted) / 2

    def with_halves(b):
        return logistic_likelihood(b) + half @ (log_expit(b @ DESIGN) + log_expit(-b @ DESIGN))

    assert_allclose(found, newtons_step(with_halves, start), atol=1e-5)


def test_a_logistic_step_is_cut_to_ten_or_to_half_the_log_odds_of_the_certain(interpret):
    interpret(logistic)
    for sign in (1, -1):
        for third, expected in ((-6.0, 10), (50.0, 25), (-50.0, 10)):
            y, offset = 0.5 + sign * np.array([0.5, -0.5, 0.5]), sign * np.array([-6, -6, third])
            found = np.zeros(1)
            logistic.newton(np.ones((1, 3)), y, np.ones(3), offset, found, 0.0, False, np.inf)
            assert_allclose(found, sign * expected)


@pytest.mark.parametrize("penalty", [0.0, 0.05, 3.0])
def test_logistic_steps_from_afar_never_lose_and_end_soon(interpret, monkeypatch, penalty):
    calls, heights = interpret(logistic), []
    found, solve = np.array([3.0, -4, 2, 3]), logistic.solve

    def watched(*arguments):
        heights.append(logistic_likelihood(found) - penalty * found[1:] @ found[1:] / 2)
        solve(*arguments)

    monkeypatch.setattr(logistic, "solve", watched)
    assert logistic.newton(DESIGN, Y, WEIGHT, found @ DESIGN, found, penalty, False, 1e-6)
    assert_allclose(gradient(logistic_likelihood, found), [0, *penalty * found[1:]], atol=1e-7)
    assert np.diff(heights).min() > -1e-12 and calls["factorise"] <= 14


@pytest.mark.parametrize("family", [ridge.SQUARED, ridge.LOGISTIC, ridge.COX])
def test_a_ridge_path_takes_newtons_step_to_each_penalty_and_ends_at_the_optimum(interpret, family):
    def path(settled):
        if family == ridge.COX:
            return RiskSets(X, TIME, HAPPENED, WEIGHT).ridge_path(penalties, settled)
        return ridge.ridge_path(family, X, Y, WEIGHT, penalties, settled)

    def objective(penalty):
        likelihood = {
            ridge.SQUARED: lambda b: -WEIGHT @ (Y - b @ DESIGN) ** 2 / 2,
            ridge.LOGISTIC: logistic_likelihood,
            ridge.COX: lambda b: efrons_likelihood(b[1:]) - b[0] ** 2,
        }[family]
        return lambda b: likelihood(b) - penalty * b[1:] @ b[1:] / 2

    penalties = np.array([9.0, 1.7])
    interpret(ridge, MOST_STEPS=12)
    for penalty, found in zip(penalties, path(1e-14), strict=True):
        assert_allclose(gradient(objective(penalty), found), 0, atol=1e-6)
    # Each step's gain is below this, yet it is found exactly.
    interpret(ridge, CLOSE_ENOUGH=0.0)
    first, second = path(50.0)
    assert_allclose(first, newtons_step(objective(9), np.zeros(4)), atol=2e-3)
    assert_allclose(second, newtons_step(objective(1.7), first), atol=2e-3)


@pytest.mark.parametrize("unit", [0, 1, 30])
def test_a_wide_ridge_with_a_repeated_person_solves_its_normal_equations(unit):
    x, y, weight = unit * np.random.default_rng(1).normal(size=(11, 5)), LATENT[:5], WEIGHT[:5]
    x[:, 4] = x[:, 3]
    design = np.vstack([np.ones(5), x])
    gram = (design * weight) @ design.T + np.diag([0, *[0.7] * 11])
    found = ridge.ridge_path(ridge.SQUARED, x, y, weight, np.array([0.7]), 1e-16)
    assert_allclose(found[0], np.linalg.solve(gram, design @ (weight * y)), atol=1e-5)


def test_a_ridge_that_runs_out_of_steps_gives_no_answer(interpret):
    interpret(ridge, MOST_STEPS=4)
    ridge.ridge_path(ridge.LOGISTIC, X, Y, WEIGHT, np.array([1e6]), 1e-14)
    with pytest.raises(ConvergenceError):
        ridge.ridge_path(ridge.LOGISTIC, X, Y, WEIGHT, np.array([1e6, 0.1]), 1e-14)


@pytest.mark.parametrize("ordered", [False, True])
def test_class_likelihoods_have_their_derivatives(interpret, ordered):
    interpret(class_likelihoods)
    loss = (
        class_likelihoods.proportional_odds_loss if ordered else class_likelihoods.multinomial_loss
    )
    y, weight = np.array([0, 1, 2, 3, 1, 2]), WEIGHT[:6]
    linear = np.vstack([X[0, :6], np.tile([[-0.8], [-0.1], [1.3]], 6)])
    pull, curvature = np.full((4, 6), 9.0), np.full((4, 4, 6), 9.0)
    found = loss(linear, y, weight, pull, curvature)
    assert_allclose(-found, class_likelihood(linear, y, weight, ordered))
    for i in range(6):

        def own(values, i=i):
            return class_likelihood(values[:, None], y[[i]], weight[[i]], ordered)

        assert_allclose(pull[:, i], gradient(own, linear[:, i]), atol=1e-7)
        assert_allclose(curvature[..., i], -approx_hess(linear[:, i], own), atol=1e-4)
    if ordered:
        assert loss(linear[[0, 2, 1, 3]], y, weight, pull, curvature) == np.inf
    else:
        for top in range(4):
            far = linear + 900 * (np.arange(4) == top)[:, None]
            found = loss(far, y, weight, pull, curvature)
            assert_allclose(-found, class_likelihood(far, y, weight, False))


def regression(ordered, x=X, y=CLASS, weight=WEIGHT):
    return (OrderedRegression if ordered else ClassRegression)(x, y, weight)


def class_objective(model, penalty, has_reference=False):
    """Of the coefficients that are free, and which those are."""
    free = np.zeros((4, 4), bool)
    free[1:, 0] = free[: 1 if model.ordered else 4, 1:] = True
    free[0] &= not has_reference

    def objective(values):
        b = np.zeros((4, 4))
        b[free] = values
        mean = class_likelihood(b @ DESIGN, CLASS, WEIGHT / WEIGHT.sum(), model.ordered)
        return mean - penalty * np.sum(b[:, 1:] ** 2) / 2

    return objective, free


@pytest.mark.parametrize("ordered", [False, True])
def test_a_step_of_class_regression_is_newtons_however_it_is_solved(interpret, ordered):
    model = regression(ordered)
    start = np.pad(model.start[:, None], [(1, 0), (0, 3)])
    (strong, free), (weak, _) = class_objective(model, 0.9), class_objective(model, 0.3)
    assert_allclose(gradient(strong, start[free])[np.nonzero(free)[1] == 0], 0, atol=1e-9)
    first = newtons_step(strong, start[free])
    expected = [first, newtons_step(weak, first)]
    calls = interpret(class_regression, CLOSE_ENOUGH=1e-7)
    for most_terms in (80, 0):
        calls.clear()
        interpret(class_regression, MANY_TERMS=most_terms)
        found = model.path(np.array([0.9, 0.3]), 0.0, np.inf)
        assert_allclose(found[:, free], expected, atol=1e-5)
        assert calls["factorise" if most_terms else "_ridge_step"] == 2


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("alpha", [0.6, 1.0])
def test_an_elastic_net_of_classes_soon_meets_its_optimality_conditions(interpret, ordered, alpha):
    interpret(class_regression, MOST_STEPS=7, SEPARATED_AFTER=1)
    model = regression(ordered)
    largest = model.largest_penalty() / alpha
    assert_allclose(regression(ordered, -X).largest_penalty(), alpha * largest)
    penalties = largest * np.array([1.001, 0.99, 0.3])
    path = model.path(penalties, alpha)
    assert [np.count_nonzero(b[:, 1:]) for b in path[:2]] == [0, 1]
    objective, free = class_objective(model, penalties[2] * (1 - alpha))
    found, l1 = path[2][free], alpha * penalties[2] * (np.nonzero(free)[1] > 0)
    pull = gradient(objective, found)
    assert_allclose(pull, np.where(found, l1 * np.sign(found), np.clip(pull, -l1, l1)), atol=1e-6)


@pytest.mark.parametrize("ordered", [False, True])
def test_class_regression_is_at_the_top_and_has_its_curvature(interpret, ordered):
    interpret(class_regression, SEPARATED_AFTER=8)
    model = regression(ordered)
    fit, (objective, free) = model.fit(), class_objective(model, 0, has_reference=not ordered)
    assert not fit.separated and not fit.coefficients[~free].any()
    assert_allclose(gradient(objective, fit.coefficients[free]), 0, atol=1e-7)
    information = np.linalg.inv(fit.covariance[np.ix_(free.ravel(), free.ravel())])
    curvature = approx_hess(fit.coefficients[free], objective)
    assert_allclose(information, -WEIGHT.sum() * curvature, atol=1e-3)


@pytest.mark.parametrize("ordered", [False, True])
def test_separated_classes_get_a_normal_prior_and_are_noticed_early(interpret, ordered):
    calls, y = interpret(class_regression), np.repeat([0, 1, 2], 3)
    x, weight = np.array([y - 1 + 0.1 * X[0, :9]]), WEIGHT[:9]
    fit = regression(ordered, x, y, weight).fit()
    found = fit.coefficients if ordered else fit.coefficients - fit.coefficients.mean(axis=0)

    def posterior(b):
        slopes = b[1::2] / 2.5
        linear = b[::2, None] + b[1::2, None] * x
        return class_likelihood(linear, y, weight, ordered) - slopes @ slopes / 2

    used = [1, 2, 4] if ordered else slice(None)
    assert_allclose(gradient(posterior, found.ravel())[used], 0, atol=1e-6)
    assert fit.separated and fit.covariance is None and calls["_loss"] < 16
    assert ordered or not fit.coefficients[0].any()


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("start", [[-6, 0.5, 3], [2, 3, 7], [-5, -4, -3]])
def test_a_step_of_class_regression_from_afar_is_halved_until_it_gains(interpret, ordered, start):
    interpret(class_regression)
    model = regression(ordered)
    model.start, (objective, free) = np.array(start, float), class_objective(model, 0.05)
    here = np.pad(model.start[:, None], [(1, 0), (0, 3)])[free]
    step = newtons_step(objective, here) - here
    with np.errstate(invalid="ignore"):
        part = next(p for p in 0.5 ** np.arange(20) if objective(here + p * step) > objective(here))
    assert part < 1
    (found,) = model.path(np.array([0.05]), 0.0, np.inf)
    assert_allclose(found[free], here + part * step, atol=0.02)


def test_the_penalty_on_classes_is_glmnets(interpret):
    interpret(class_regression)
    assert_allclose(class_regression._penalty(np.array([3.0, -4]), 0.3, 0.7), 0.3 * 7 + 0.7 * 12.5)


def test_a_rough_ridge_step_ends_once_a_twentieth_of_the_gradient_is_left(interpret):
    calls, rng = interpret(class_regression), np.random.default_rng(0)
    design, pull = rng.normal(size=(12, N)), rng.normal(size=12)
    terms, step = np.array([(0, j) for j in range(12)]), pull.copy()
    class_regression._ridge_step(design, terms, WEIGHT[None, None].copy(), 1, 3.0, step)
    matrix = (design * WEIGHT) @ design.T + np.diag([0, *[3] * 11])
    assert_allclose(step, cg(matrix, pull, rtol=0.05)[0])
    assert calls["_add_terms"] < 12


@pytest.mark.parametrize("alpha", [0.0, 0.5])
def test_classes_with_more_columns_than_people_are_rotated_only_for_a_ridge(alpha):
    x, y, weight = DESIGN[:, :8].T.copy(), np.array([0, 1, 2, 1]), WEIGHT[:4]
    (found,) = ClassRegression(x, y, weight).path(np.array([0.05]), alpha)
    options = {"solver": "saga", "tol": 1e-9, "max_iter": 10**5, "random_state": 0}
    theirs = LogisticRegression(C=20 / weight.sum(), l1_ratio=alpha, **options).fit(x.T, y, weight)
    assert_allclose(found[:, 1:], theirs.coef_, atol=1e-4)


def test_a_path_of_which_any_fit_has_not_settled_is_no_answer(interpret):
    interpret(class_regression, MOST_STEPS=2)
    with pytest.raises(ConvergenceError, match="multinomial"):
        regression(False).path(np.array([1e6, 0.01]), 0.0)


def test_a_slight_overlap_of_classes_is_no_separation():
    x, y = np.array([[-2, -1, 1, 2, 1.5, 0.01, -0.01]]), np.array([0, 0, 1, 1, 1, 0, 1])
    weight = np.array([1, 1, 1, 1, 1, 0.5, 0.5])
    fit = ClassRegression(x, y, weight).fit()
    theirs = sm.GLM(y, sm.add_constant(x.T), sm.families.Binomial(), var_weights=weight).fit()
    assert not fit.separated and fit.coefficients[1] == pytest.approx(theirs.params)


@pytest.mark.parametrize("family", [ridge.SQUARED, ridge.LOGISTIC])
def test_a_rough_ridge_step_is_that_of_preconditioned_conjugate_gradients(interpret, family):
    """It ends once a tenth of the gradient is left, in the norm of the preconditioner."""
    interpret(ridge)
    x = np.random.default_rng(0).normal(size=(12, N)) * np.arange(1, 13)[:, None] / 6
    design, (variance, mean) = np.vstack([np.ones(N), x]), [(1, 0), (0.25, 0.5)][family]
    matrix = (design * WEIGHT * variance) @ design.T + np.diag([0, *[2.0] * 12])
    unit = np.sqrt(np.diag(matrix))
    step = cg(matrix / np.outer(unit, unit), design @ (WEIGHT * (Y - mean)) / unit, rtol=0.1)[0]
    assert_allclose(ridge.ridge_path(family, x, Y, WEIGHT, np.array([2.0]), 99.0)[0], step / unit)


@pytest.mark.parametrize("penalty", [0.0, 0.4, 3.0, 9.0])
def test_a_long_logistic_step_is_halved_until_it_is_safe_or_short_of_the_peak(interpret, penalty):
    interpret(logistic, SEPARATED_AFTER=2, MOST_RIDGE_STEPS=2)

    def objective(b):
        return logistic_likelihood(b) - penalty * b[1:] @ b[1:] / 2

    def cut_step(start):
        risk = expit(start @ DESIGN)
        information = (DESIGN * WEIGHT * risk * (1 - risk)) @ DESIGN.T
        step = np.linalg.solve(
            information + np.diag([0, *[penalty] * 3]), gradient(objective, start)
        )
        return step * min(1, 10 / np.abs(step @ DESIGN).max())

    for start in np.random.default_rng(0).normal(0, 0.8, (25, 4)):
        found, step = start.copy(), cut_step(start)
        logistic.newton(DESIGN, Y, WEIGHT, start @ DESIGN, found, penalty, False, 1e-6)
        while np.abs(step @ DESIGN).max() > 1.5 and gradient(objective, start + step) @ step < 0:
            step /= 2
        assert_allclose(found, start + step + cut_step(start + step), atol=1e-6)
