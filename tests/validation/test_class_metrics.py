"""Metrics of several classes, against scikit-learn and the posterior that defines their limits."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import beta
from sklearn import metrics

from prodroma.validation.metrics import calls, classes
from prodroma.validation.out_of_fold import OutOfFold

RNG, N = np.random.default_rng(0), 60
Y = RNG.choice(3, N, p=[0.2, 0.5, 0.3])
RISKS, OTHER = softmax(RNG.normal(size=(2, N, 3)) + 1.2 * np.eye(3)[Y], axis=2)
CALL, WEIGHT = RISKS.argmax(axis=1), RNG.uniform(0.2, 3, N)


def held_out(risks, **changes):
    held = OutOfFold.fixed(np.arange(N), 1.0 * Y, risks[:, -1], np.empty(0))
    return replace(held, risks=risks.T[:, None], **changes)


def test_weighted_figures_match_scikit_learn():
    held, weighted = held_out(RISKS, weight=WEIGHT), {"sample_weight": WEIGHT}
    for metric, expected in (
        (classes.ACCURACY, metrics.accuracy_score(Y, CALL, **weighted)),
        (classes.BALANCED_ACCURACY, metrics.balanced_accuracy_score(Y, CALL, **weighted)),
        (
            classes.WEIGHTED_KAPPA,
            metrics.cohen_kappa_score(Y, CALL, weights="quadratic", **weighted),
        ),
        (calls.MAJORITY_ACCURACY, np.average(Y == 1, weights=WEIGHT)),
        (classes.BRIER, np.average(((RISKS - np.eye(3)[Y]) ** 2).sum(axis=1), weights=WEIGHT)),
    ):
        assert_allclose(metric.measure(held).estimate.estimate, expected, err_msg=metric.key)
    table = metrics.confusion_matrix(Y, CALL, **weighted)
    assert_allclose(classes.confusion(held), table / WEIGHT.mean())


@pytest.mark.parametrize("n_classes", [3, 4])
def test_accuracy_has_a_beta_posterior_to_which_an_absent_class_adds_nothing(n_classes):
    risks = np.pad(RISKS, [(0, 0), (0, n_classes - 3)])
    # So large a factor lets the prior show.
    held = held_out(risks, weight=WEIGHT, inflation=6.0)
    size = WEIGHT.sum() ** 2 / (WEIGHT**2).sum() / 6
    right = np.average(Y == CALL, weights=WEIGHT)
    posterior = beta(size * right + 1.5, size * (1 - right) + 1.5)
    found = classes.ACCURACY.measure(held)
    assert_allclose(astuple(found.estimate)[1:], posterior.interval(0.95), atol=0.015)
    assert_allclose(found.variance, posterior.var(), rtol=0.06)


def test_a_class_that_is_absent_adds_no_doubt_to_balanced_accuracy():
    three, four = (
        classes.BALANCED_ACCURACY.measure(held_out(np.pad(RISKS, [(0, 0), (0, more)])))
        for more in (0, 1)
    )
    assert_allclose(astuple(four.estimate), astuple(three.estimate), atol=0.012)


def jackknife_variance(statistic):
    """Within each class, which for a mean of AUCs is DeLong's variance."""
    without = np.array([statistic(np.arange(N) != person) for person in range(N)])
    return sum((np.sum(k == Y) - 1) * without[k == Y].var() for k in range(3))


def area(risks, kept):
    return np.mean(
        [
            (risks[kept & (a == Y), a][:, None] > risks[kept & (b == Y), a]).mean()
            for a in range(3)
            for b in {0, 1, 2} - {a}
        ]
    )


def test_the_mean_auc_and_a_difference_have_the_jackknifes_variance():
    first, second = (metrics.roc_auc_score(Y, each, multi_class="ovo") for each in (RISKS, OTHER))
    found = classes.AUC.measure(held_out(RISKS))
    assert_allclose(found.estimate.estimate, first)
    assert_allclose(found.variance, jackknife_variance(lambda kept: area(RISKS, kept)))
    difference, _ = classes.AUC.difference(held_out(RISKS), held_out(OTHER))
    error = jackknife_variance(lambda kept: area(RISKS, kept) - area(OTHER, kept)) ** 0.5
    assert_allclose(
        astuple(difference), first - second + 1.959964 * error * np.array([0, -1, 1]), atol=1e-7
    )


def test_one_class_is_called_where_it_is_the_likeliest():
    held = classes.against_the_rest(held_out(RISKS), 1)
    assert_allclose(
        [held.y, held.called()[0], held.predictions[0]], [Y == 1, CALL == 1, RISKS[:, 1]]
    )


def test_a_fold_that_lacks_a_class_leaves_the_auc_to_the_other_folds():
    kept = np.arange(N) >= 20
    groups = np.where(kept, 0, 1 + Y)[None]
    found = classes.AUC.measure(held_out(RISKS, groups=groups))
    assert_allclose(found.estimate.estimate, area(RISKS, kept))
