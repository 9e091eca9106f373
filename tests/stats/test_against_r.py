"""Agreement with R's packages; reference/README.md in the shared folder has each call."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import prodroma
from prodroma.learners.base import Sample
from prodroma.learners.penalised import lasso_penalties
from prodroma.stats import calibration, decision, roc, sample_size
from prodroma.stats.cutoffs import CutoffRule, choose_cutoffs
from prodroma.stats.elastic_net import elastic_net_path
from prodroma.stats.logistic import fit_logistic
from prodroma.stats.mixture import fit_mixture
from prodroma.stats.ridge import LOGISTIC
from prodroma.validation import selection
from prodroma.validation.metrics.probabilities import AUC
from prodroma.validation.out_of_fold import OutOfFold

from support import QUICK, SHARED, needs_shared, reference

pytestmark = needs_shared


def bench():
    table = reference("bench.csv")
    x = table.iloc[:, 2:].to_numpy().T
    standard = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    return (
        table,
        x,
        Sample(
            standard.copy(order="C"),
            (table.Class == "Impaired").to_numpy(float),
            np.ones(len(table)),
        ),
    )


@pytest.mark.parametrize("name", ["small", "full"])
def test_a_fitted_model_matches_glm_from_table_to_intervals(name):
    stored = reference("glm.json")[name]
    run = prodroma.fit(
        SHARED / "reference" / "bench.csv",
        "Class == 'Impaired'",
        predictors=stored["terms"][1:],
        **QUICK,
    )
    analysis = run.results.main
    assert_allclose(
        [c.coefficient.estimate for c in analysis.coefficients], stored["coef"], rtol=1e-6
    )
    assert_allclose([c.p for c in analysis.coefficients], stored["p"], rtol=1e-4)
    assert_allclose(analysis.aic, stored["aic"], rtol=1e-9)
    predicted = prodroma.predict(run, SHARED / "reference" / "holdout.csv").head(10)
    for ours, theirs in (("probability", "prob"), ("low", "lower"), ("high", "upper")):
        assert_allclose(predicted[ours], [row[theirs] for row in stored["predict"]], atol=1e-6)
    checked = prodroma.validate(run, SHARED / "reference" / "holdout.csv").performance
    expected = reference("calibration.json")[f"p_{name}"]
    assert_allclose(checked["auc"].estimate, expected["val_prob"]["C (ROC)"], atol=1e-6)
    assert_allclose(checked["brier"].estimate, expected["brier"], atol=1e-6)
    assert_allclose(checked["calibration_slope"].estimate, expected["slope"], atol=1e-4)


def test_lasso_path_matches_glmnet():
    stored, (_, x, sample) = reference("glmnet_lasso.json"), bench()
    penalties = np.array(stored["lambda"])
    path = elastic_net_path(sample.x, sample.y, sample.weight, LOGISTIC, 1.0, penalties, 1e-16)
    assert_allclose(
        path[:, 1:] / x.std(axis=1), np.array(stored["coef"])[:, 1:], rtol=1e-4, atol=1e-5
    )
    assert_allclose(lasso_penalties(sample, 2)[0], stored["lambda_max"], rtol=1e-8)


def test_lasso_penalty_is_chosen_as_cv_glmnet_does():
    stored, (_, x, sample) = reference("glmnet_lasso.json")["cv"], bench()
    penalties, losses = np.array(stored["lambda"]), []
    for fold in range(10):
        out = np.arange(sample.y.size) % 10 == fold
        standard = (x - x[:, ~out].mean(axis=1, keepdims=True)) / x[:, ~out].std(
            axis=1, keepdims=True
        )
        inner = Sample(standard[:, ~out].copy(), sample.y[~out], sample.weight[~out])
        losses.append(selection.lasso_losses(inner, penalties, standard[:, out], sample.y[out]))
    assert_allclose(
        penalties[list(selection.one_standard_error(losses))],
        [stored["lambda_min"], stored["lambda_1se"]],
    )


def test_forward_order_matches_step():
    stored, (table, _, sample) = reference("step_forward.json")["all_features"], bench()
    order, aics = selection.forward_order(sample, np.arange(12))
    assert list(table.columns[2:][order]) == stored["order"]
    assert_allclose(aics, stored["aic"], atol=0.01)


def test_roc_matches_proc():
    stored, table = reference("proc.json"), reference("asah.csv")
    poor = table.poor.to_numpy() == 1
    for name, marker in stored["markers"].items():
        figure = roc.delong(poor, table[name].to_numpy(float))
        assert_allclose(
            [figure.estimate, figure.low, figure.high], [marker["auc"], *marker["ci"]], rtol=1e-8
        )
        assert_allclose(
            choose_cutoffs(poor, table[name].to_numpy(float), [CutoffRule("youden")]),
            marker["youden"][0]["threshold"],
        )
    for pair in stored["paired"]:
        scores = (table[pair[each]].to_numpy(float) for each in "ab")
        difference, p = AUC.compare(
            *(OutOfFold.fixed(np.arange(poor.size), poor * 1.0, s, np.empty(0)) for s in scores)
        )
        assert_allclose(
            [p, difference.low, difference.high], [pair["p"], *pair["diff_ci"]], rtol=1e-7
        )


def test_calibration_and_net_benefit_match_rms_and_dcurves():
    table = reference("holdout_predictions.csv")
    y, ones = table.y.to_numpy(float), np.ones(len(table))
    for name, stored in reference("calibration.json").items():
        shift, variance = calibration.calibration_intercept(y, table[name].to_numpy(), ones)
        assert_allclose(
            [shift, variance**0.5], [stored["in_the_large"], stored["in_the_large_se"]], rtol=1e-4
        )
        slope, variance = calibration.calibration_slope(y, table[name].to_numpy(), ones)
        assert_allclose([slope, variance**0.5], [stored["slope"], stored["slope_se"]], rtol=1e-4)
    rows = [row for row in reference("net_benefit.json") if row["variable"] in table]
    assert rows
    for row in rows:
        cutoff = np.array([row["threshold"]])
        shares = decision.called_shares(
            y == 1, table[row["variable"]].to_numpy()[None], ones, cutoff
        )
        assert_allclose(
            decision.net_benefit(cutoff, *shares, y.mean()), row["net_benefit"], atol=1e-9
        )


def test_sample_sizes_match_pmsampsize():
    for case in reference("pmsampsize.json"):
        given = case["args"]
        if given["type"] == "b":
            sizes = sample_size.size_for_binary(
                given["parameters"], given["prevalence"], case["cox_snell_r2_used"]
            )
        elif given["type"] == "c":
            sizes = sample_size.size_for_number(
                given["parameters"], given["rsquared"], given["intercept"], given["sd"]
            )
        else:
            sizes = sample_size.size_for_survival(
                given["parameters"], given["rate"] * given["meanfup"], given["csrsquared"]
            )
        assert max(sizes.values()) == case["n"]
        if "cstatistic" in given:
            # R simulates this figure.
            assert_allclose(
                sample_size.cox_snell_from_auc(given["cstatistic"], given["prevalence"]),
                case["cox_snell_r2_used"],
                atol=0.002,
            )


@pytest.mark.parametrize("name", ["unequal_variance", "equal_variance"])
def test_mixture_matches_mclust(name):
    stored = reference("mixture.json")
    values = np.concatenate([reference(f).Ab_42 for f in ("bench.csv", "holdout.csv")])
    fit, expected = fit_mixture(values, equal_variance=name == "equal_variance"), stored[name]
    assert_allclose(
        [*fit.weights, *fit.means, *fit.sds],
        expected["weight"] + expected["mean"] + expected["sd"],
        rtol=1e-3,
    )
    assert_allclose(fit.log_likelihood, expected["loglik"], atol=1e-5)
    assert_allclose(fit.crossing(), expected["posterior_half_cut"], atol=1e-3)
    assert_allclose(
        fit.evidence,
        expected["bic_mclust_sign"] - stored["one_component_bic_mclust_sign"],
        atol=1e-3,
    )


def test_unscaled_columns_give_the_same_regression():
    _, x, sample = bench()
    fit = fit_logistic(x, sample.y)
    assert_allclose(
        expit(fit.coefficients[0] + fit.coefficients[1:] @ x).sum(), sample.y.sum(), rtol=1e-6
    )
    assert_allclose(fit.log_likelihood, reference("glm.json")["full"]["loglik"], rtol=1e-8)
