"""Coefficients, ratios, shapes and likelihood-ratio tests, against statsmodels."""

from dataclasses import astuple, replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.miscmodels.ordinal_model import OrderedModel

from prodroma.learners.base import Sample
from prodroma.learners.linear import Linear
from prodroma.learners.terms import Expansion, Factor, Logarithm, Product, Terms
from prodroma.outcomes.base import Described
from prodroma.outcomes.catalogue import KINDS
from prodroma.outcomes.coefficients import Equation, separation_notes
from prodroma.outcomes.likelihood import columns_of, likelihood_ratio, term_tests
from prodroma.outcomes.specification import specification
from prodroma.stats.estimate import Estimate
from prodroma.stats.splines import bends
from prodroma.validation.preparation import Reduction
from prodroma.validation.procedure import Member
from prodroma.validation.weights import FixedWeights

RNG, N = np.random.default_rng(0), 90
AGE, MARKER, WEIGHT = RNG.normal(7, 0.6, N), RNG.lognormal(-1, 0.7, N), RNG.uniform(0.4, 3, N)
COPIES, LEVEL = RNG.integers(0, 3, N), np.arange(N) % 3
LATENT = AGE - 7 + MARKER + 0.5 * LEVEL + RNG.logistic(size=N)
Y, CLASS = 1.0 * (LATENT > 1), 1.0 * np.digitize(LATENT, [0.2, 1.8])
NUMBER, GROUP = Described("age", ["age"], unit="decades"), Described("g", ["g 1", "g 2"], (*"012",))
BY_GROUP = {
    "x": [AGE, LEVEL == 1, LEVEL == 2],
    "described": [NUMBER, GROUP],
    "predictor_of": np.array([0, 1, 1]),
}
CROSSED = Terms(interactions=((Factor(0), Factor(1)),))
CURVED = Terms(((0, 3),), ((Factor(0, True), Factor(1)),))


def columns(*each):
    return sm.add_constant(np.column_stack(each).astype(float))


def logistic(*each, y=Y, **options):
    return sm.GLM(y, columns(*each), sm.families.Binomial(), **options).fit(tol=1e-12)


def limits(model, alpha=0.05):
    return np.column_stack([model.params, model.conf_int(alpha)])


def stated(rows, field="coefficient"):
    return [astuple(getattr(row, field)) for row in rows]


def test_ratios_are_for_an_sd_a_doubling_a_unit_or_a_level(fit_of):
    x = [AGE, np.log(MARKER), COPIES, LEVEL == 1, LEVEL == 2]
    logged, count = Described("m", ["m"], is_logarithm=True), Described("n", ["n"])
    fit = fit_of(
        x,
        Y,
        described=[NUMBER, logged, count, GROUP],
        predictor_of=np.array([0, 1, 2, 3, 3]),
        weightings=(FixedWeights(WEIGHT),),
    )
    figures, model = specification(fit), logistic(*x, var_weights=WEIGHT / WEIGHT.mean())
    intercept, *rows = figures.coefficients
    assert_allclose(stated([intercept, *rows]), limits(model), rtol=1e-5)
    assert_allclose([row.p for row in rows], model.pvalues[1:], rtol=1e-5)
    assert_allclose(np.log(stated(rows, "ratio")), limits(model)[1:], rtol=1e-5)
    steps = np.array([stats.tstd(AGE), np.log(2), 1, 1, 1])[:, None]
    assert_allclose(np.log(stated(rows, "scaled_ratio")), steps * limits(model)[1:], rtol=1e-5)
    sd = f"SD ({stats.tstd(AGE):.3g} decades)"
    assert [row.per for row in rows] == [sd, "doubling", "unit", None, None]
    assert [row.term for row in [intercept, *rows]] == ["Intercept", "age", "m", "n", "g 1", "g 2"]
    assert intercept.ratio is intercept.saved is figures.imputations is None
    assert figures.shapes == []


def test_a_ratio_too_large_to_hold_has_no_figure(fit_of):
    _, tiny = specification(fit_of([AGE / 1e4, AGE * 0], Y)).coefficients
    assert tiny.ratio == Estimate(None) and tiny.scaled_ratio.high < 10


def test_an_interaction_is_in_plain_units_and_its_ratio_is_for_an_sd(fit_of):
    fit = fit_of(y=Y, terms=CROSSED, **BY_GROUP)
    _, *dummies = BY_GROUP["x"]
    model, rows = logistic(AGE, *dummies, *(AGE * dummies)), specification(fit).coefficients
    assert_allclose(stated(rows), limits(model), rtol=1e-5)
    assert [row.term for row in rows[4:]] == ["age × g 1", "age × g 2"]
    steps = stats.tstd(AGE) * limits(model)[[1, 4, 5]]
    assert_allclose(np.log(stated([rows[1], *rows[4:]], "scaled_ratio")), steps, rtol=1e-5)
    # A level's ratio is at the mean age.
    at_mean = model.params[2:4] + AGE.mean() * model.params[4:]
    assert_allclose(np.log(stated(rows[2:4], "scaled_ratio"))[:, 0], at_mean, rtol=1e-5)


def test_a_learned_logarithm_has_the_ratio_of_doubling_the_mean(fit_of):
    learned = Expansion(products=(Product(0, 1, 6.5, 0.3),), logarithms=(Logarithm(1, 0.2),))
    fit = fit_of([AGE, MARKER], Y, terms=Terms(learned=learned))
    model = logistic(AGE, MARKER, np.log(MARKER + 0.2), AGE * MARKER)
    rows = Equation.of(fit).rows(ratios=True)
    assert_allclose(stated(rows), limits(model), rtol=1e-4)
    assert [row.term for row in rows[3:]] == ["log(b + 0.2)", "a × b"]
    mean = MARKER.mean()
    for row, rise in ((rows[2], stats.tstd(MARKER)), (rows[3], mean)):
        moved = [0, 0, rise, np.log1p(rise / (mean + 0.2)), AGE.mean() * rise]
        expected = model.t_test(moved).conf_int()[0]
        assert_allclose(np.log(astuple(row.scaled_ratio)[1:]), expected, rtol=1e-4)
    assert rows[2].per.endswith("from the mean") and rows[3].per == "doubling of the mean"


def test_after_a_selection_the_level_allows_for_the_share_kept(fit_of):
    fit = fit_of([AGE, MARKER, COPIES, WEIGHT, LEVEL], Y)
    model, kept = logistic(AGE, COPIES), Member(Reduction(np.array([0, 2])), Linear(np.zeros(3)))
    fit = replace(fit, pipeline=replace(fit.pipeline, members=(kept,)))
    fit = replace(fit, procedure=replace(fit.procedure, select="lasso"))
    rows = specification(fit).coefficients
    assert_allclose(stated(rows), limits(model, 0.05 * 2 / 5), rtol=1e-5)
    assert_allclose([row.p for row in rows], np.minimum(model.pvalues * 5 / 2, 1), rtol=1e-4)
    nothing = replace(fit.pipeline, members=(Member(Reduction(np.arange(0)), Linear(np.zeros(1))),))
    alone = sm.GLM(Y, np.ones(N), sm.families.Binomial()).fit(tol=1e-12)
    rows = specification(replace(fit, pipeline=nothing)).coefficients
    assert_allclose(stated(rows), limits(alone, 0.05 / 5), rtol=1e-5)


def test_a_penalised_product_brings_its_factors_a_coefficient_without_limits(fit_of):
    fit = fit_of([AGE, LEVEL == 1], Y, terms=CROSSED)
    member = Member(Reduction(np.array([2])), Linear(np.array([0.3, 0.8])))
    fit = replace(fit, learner="lasso", pipeline=replace(fit.pipeline, members=(member,)))
    rows = {row.term: row.coefficient for row in specification(fit).coefficients}
    values = {"Intercept": 1, "a × b": AGE * (LEVEL == 1), "a": AGE, "b": LEVEL == 1}
    assert [*rows] == [*values] and all(each.low is None for each in rows.values())
    risk = expit(sum(rows[name].estimate * value for name, value in values.items()))
    assert_allclose(risk, fit.pipeline.predict(fit.data.x))


def with_tables(fit, tables):
    """As if these were its imputations."""
    vars(fit)["completion"] = [np.array(table) for table in tables]
    return fit


def test_coefficients_and_tests_are_pooled_over_the_imputed_tables(fit_of):
    gone = np.arange(N) < 25
    tables = [[AGE, np.where(gone, np.roll(MARKER, shift), MARKER)] for shift in (0, 30)]
    fit = with_tables(fit_of([AGE, np.where(gone, np.nan, MARKER)], Y), tables)
    figures, models = specification(fit), [logistic(*table) for table in tables]
    assert figures.imputations == 2
    pooled = np.mean([model.params for model in models], axis=0)
    assert_allclose(np.array(stated(figures.coefficients))[:, 0], pooled, rtol=1e-5)
    saved = [row.saved for row in figures.coefficients]
    assert_allclose(expit(columns(AGE, MARKER) @ saved)[25:], fit.pipeline.predict(fit.data.x)[25:])
    without = logistic(AGE).llf
    stacked = logistic(*np.hstack(tables), y=np.tile(Y, 2)).llf - 2 * without
    rise = 3 * (sum(model.llf - without for model in models) - stacked)
    test = likelihood_ratio([(fit, np.array([True, False]))])
    assert (test.df, test.imputations) == (1, 2)
    assert_allclose(test.chi_squared, stacked / (1 + rise), rtol=1e-5)


def test_only_gaps_among_known_outcomes_are_imputed_and_not_under_the_mean(fit_of):
    x, y = [AGE, np.where(np.arange(N) < 1, np.nan, MARKER)], np.where(np.arange(N) < 1, np.nan, Y)
    assert fit_of(x, y).completion is None
    assert fit_of(x, Y, procedure={"impute": "mean"}).completion is None
    fit = fit_of(x, Y)
    assert [len(fit.tables(np.array([column]))) for column in (0, 1)] == [1, 30]


def test_a_spline_by_group_has_its_shapes_and_tests(fit_of):
    fit, (_, *dummies) = fit_of(y=Y, terms=CURVED, **BY_GROUP), BY_GROUP["x"]
    figures, knots = specification(fit), fit.expansion.splines[0].knots

    def terms(age, *flags):
        curve = [age, *bends(age, knots)]
        return [age, *flags, curve[1], *(part * flag for part in curve for flag in flags)]

    each, (shape,) = terms(AGE, *dummies), figures.shapes
    model, ages = logistic(*each), np.array(shape.x)
    assert_allclose(stated(figures.coefficients), limits(model), rtol=1e-3)
    assert figures.coefficients[4].term == "age \u2032"
    assert all(row.scaled_ratio is None for row in figures.coefficients[4:])
    low, high = np.percentile(AGE, [2.5, 97.5])
    assert_allclose(ages, np.linspace(np.floor(100 * low), np.ceil(100 * high), 41) / 100)
    assert (shape.predictor, shape.by, shape.of, shape.knots) == ("age", "g", None, [*knots])
    typical = np.ravel(terms(AGE.mean(keepdims=True), [0], [0]))
    for level, line in shape.lines.items():
        moved = np.transpose(terms(ages, *(np.full(41, level == k) for k in "12"))) - typical
        test = model.t_test(np.pad(moved, [(0, 0), (1, 0)]))
        expected = np.column_stack([test.effect, test.conf_int()])
        assert_allclose([astuple(value) for value in line], expected, atol=1e-4)
    simpler = {"Non-linearity of age": [*each[:3], *each[4:6]], "Interaction of age × g": each[:4]}
    for name, kept in simpler.items():
        gain, df = 2 * (model.llf - logistic(*kept).llf), 8 - len(kept)
        test = figures.term_tests[name]
        assert_allclose(
            [test.chi_squared, test.df, test.p], [gain, df, stats.chi2.sf(gain, df)], rtol=1e-6
        )
        assert test.imputations == 0


def test_an_average_of_models_has_its_shape_without_limits(fit_of):
    fit = fit_of([MARKER, AGE], Y, terms=Terms(((1, 4),)))
    averaged = replace(fit, pipeline=replace(fit.pipeline, members=2 * fit.pipeline.members))
    plain, figures = specification(fit), specification(averaged)
    assert (figures.coefficients, figures.imputations) == ([], None)
    assert [row.term for row in plain.coefficients[3:]] == ["b \u2032", "b \u2032\u2032"]
    ((own,), (theirs,)) = figures.shapes, plain.shapes
    assert (own.predictor, own.by) == ("b", None)
    assert own.lines[""] == [Estimate(pytest.approx(each.estimate)) for each in theirs.lines[""]]


def test_each_interaction_is_tested_beside_the_others(fit_of):
    flag, pairs = LEVEL == 1, tuple((Factor(k), Factor(2)) for k in (0, 1))
    fit = fit_of([AGE, MARKER, flag], Y, terms=Terms(((0, 3),), pairs))
    assert columns_of(fit, [1, 2], Terms((), pairs[1:])).tolist() == [0, 1, 1, 0, 0, 1]
    each = [AGE, MARKER, flag, *bends(AGE, fit.expansion.splines[0].knots), AGE * flag]
    gain = 2 * (logistic(*each, MARKER * flag).llf - logistic(*each).llf)
    assert_allclose(term_tests(fit)["Interaction of b × c"].chi_squared, gain, rtol=1e-6)


def test_the_tests_of_strata_add_up_and_need_five_people_for_each_column(fit_of):
    kept, scored = np.array([True, False, False]), np.arange(N) >= 10
    x, y = np.array([AGE, MARKER, 2 * MARKER]), np.where(np.arange(N) < 80, Y, np.nan)
    first = fit_of(x, y, scored=scored)
    second = fit_of(x, CLASS, "classes", classes=(*"pqr",))
    gain = 2 * np.diff([logistic(*x[:k, 10:80], y=Y[10:80]).llf for k in (1, 2)])
    gain += 2 * np.diff([sm.MNLogit(CLASS, columns(*x[:k])).fit(disp=0).llf for k in (1, 2)])
    test = likelihood_ratio([(first, kept), (second, kept)])
    assert_allclose([test.chi_squared, test.df], [*gain, 3], rtol=1e-6)
    for people, is_tested in ((15, True), (14, False)):
        few = replace(first, data=replace(first.data, scored=np.arange(N) < people))
        assert bool(likelihood_ratio([(few, kept), (second, kept)])) == is_tested
    assert likelihood_ratio([(first, np.array([True, True, False]))]) is None


def test_multinomial_and_ordered_coefficients_match_statsmodels(fit_of):
    rows = specification(fit_of([AGE, MARKER], CLASS, "classes", classes=(*"pqr",))).coefficients
    model = sm.MNLogit(CLASS, columns(AGE, MARKER)).fit(disp=0)
    assert_allclose(np.array(stated(rows))[:, 1:], np.vstack(model.conf_int()), rtol=1e-5)
    assert rows[4].term == "r against p: a"
    assert_allclose(np.log(rows[4].ratio.estimate), model.params[1, 1], rtol=1e-5)
    rows = specification(fit_of([AGE, MARKER], CLASS, "ordered", classes=(*"pqr",))).coefficients
    model = OrderedModel(CLASS, np.column_stack([AGE, MARKER]), distr="logit")
    model = model.fit(method="newton", disp=0)
    assert_allclose(np.log(stated(rows[2:], "ratio")), limits(model)[:2], rtol=1e-3)
    assert_allclose(stated(rows)[0], limits(model)[2], rtol=1e-3)
    assert_allclose(np.diff(stated(rows[:2]), axis=0)[0, 0], np.exp(model.params[3]), rtol=1e-3)
    assert (rows[1].term, rows[1].p, rows[1].ratio) == ("Threshold between q and r", None, None)


def test_a_cox_model_has_no_intercept(fit_of):
    time, event = np.exp(-LATENT), 1.0 * (COPIES > 0)
    fit = fit_of([AGE, MARKER], time, "survival", event=event, procedure={"horizons": (1.0,)})
    model, rows = PHReg(time, np.column_stack([AGE, MARKER]), event).fit(), specification(fit)
    assert_allclose(np.log(stated(rows.coefficients, "ratio")), limits(model), rtol=1e-5)
    regressed = fit.kind.regress(Sample(fit.data.x, time, np.ones(N), "survival", event))
    assert_allclose(
        [*regressed.coefficients, regressed.log_likelihood], [0, *model.params, model.llf]
    )


@pytest.mark.parametrize("weight", [np.full(N, 1.7), WEIGHT])
def test_least_squares_leaves_out_a_repeated_column_and_has_a_sandwich_under_weights(weight):
    x = np.array([AGE, 2 * AGE, MARKER])
    found = KINDS["number"].regress(Sample(x, LATENT, weight, "number"))
    kind = "HC1" if np.ptp(weight) else "nonrobust"
    model = sm.WLS(LATENT, columns(AGE, MARKER), weight).fit(cov_type=kind)
    expected = np.insert(np.insert(model.cov_params(), 2, 0, 0), 2, 0, 1)
    assert_allclose(found.covariance, expected, atol=1e-9)
    spread = np.average(model.resid**2, weights=weight) ** 0.5
    plain = weight @ stats.norm.logpdf(model.resid, scale=spread)
    assert_allclose(found.log_likelihood - plain, weight.sum() * stats.norm.entropy())
    assert found.freedom == model.df_resid
    exact = KINDS["number"].regress(Sample(x[:1, :2].copy(), LATENT[:2], np.ones(2), "number"))
    assert exact.freedom == 1


def test_a_linear_model_has_no_ratios(fit_of):
    rows = specification(fit_of([AGE], LATENT, "number")).coefficients
    assert_allclose(stated(rows), limits(sm.OLS(LATENT, columns(AGE)).fit()))
    assert rows[1].ratio is None


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize(
    ("n", "cell", "share", "strength", "is_leak"),
    [
        (100, 25, 0.5, 0.7, True),
        (100, 24, 0.5, 0.7, False),
        (100, 24, 0.5, 0.97, True),
        (200, 30, 0.5, 0.7, True),
        (200, 29, 0.5, 0.7, False),
        (100, 25, 0.57, 0.7, True),
        (100, 25, 0.58, 0.7, False),
    ],
)
def test_only_a_large_and_unlikely_cell_of_one_outcome_hints_at_a_leak(
    fit_of, n, cell, share, strength, is_leak, value
):
    """0.57 to the power of 25 is just under one in a million."""
    happened = np.arange(n) < round(share * n)
    fit = fit_of([np.where(np.arange(n) < cell, value, 1 - value)], 1.0 * happened)
    (note,) = separation_notes(fit, happened, strength, "a remedy")
    assert ("gives the outcome away" in note) == is_leak


def test_the_shape_for_classes_is_against_the_first_or_shared_by_ordered_ones(fit_of):
    for task, names in (("classes", ["q against p", "r against p"]), ("ordered", [None])):
        fit = fit_of([AGE], CLASS, task, classes=(*"pqr",), terms=Terms(((0, 3),)))
        member = fit.pipeline.members[0]
        # A penalised model has no reference class.
        shift = 0.3 if task == "classes" else 0
        moved = replace(member.predictor, coefficients=member.predictor.coefficients + shift)
        pipeline = replace(fit.pipeline, members=(replace(member, predictor=moved),))
        shapes = specification(replace(fit, learner="ridge", pipeline=pipeline)).shapes
        assert [shape.of for shape in shapes] == names
        p, q, r = pipeline.predict(np.array([[AGE.mean(), *shapes[0].x]]))
        log_odds = np.log(r / p if task == "classes" else (q + r) / p)
        found = [each.estimate for each in shapes[-1].lines[""]]
        assert_allclose(found, log_odds[1:] - log_odds[0])
