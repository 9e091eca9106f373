"""Short versions of benchmarks/honesty.py, and checks that nothing leaks into a fold."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from prodroma.learners.catalogue import LEARNERS
from prodroma.outcomes.binary import Binary
from prodroma.stats.cutoffs import CutoffRule
from prodroma.stats.roc import delong
from prodroma.validation import selection
from prodroma.validation.cross_validation import cross_validate
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics.probabilities import AUC
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.preparation import Scaling, principal_components
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.base import Resampling, deal
from prodroma.validation.schemes.catalogue import SCHEMES
from prodroma.validation.schemes.kfold import repeated_folds
from prodroma.validation.training import train, validate_fold

from support import arrays


def procedure(*names, tuning=None, **options):
    return Procedure(tuple(LEARNERS[name](tuning or {}) for name in names), **options)


def splits_of(data, scheme, repeats, seed):
    asked = Resampling(repeats=repeats, most_folds=5, people=data.y.size)
    return SCHEMES[scheme].outer(data, asked, seed)


def noise(chosen, seed, p, scheme="kfold", events=27, n=70):
    rng = np.random.default_rng(seed)
    data = Dataset.plain(rng.normal(size=(n, p)), np.arange(n) < events)
    return cross_validate(chosen, data, splits_of(data, scheme, 1, seed), seed)


@pytest.mark.parametrize(
    ("chosen", "p", "scheme"),
    [
        (procedure("glm", select="lasso", inner_folds=5), 27, "kfold"),
        (procedure("glm", "knn", select="forward_aic", inner_folds=3), 12, "monte_carlo"),
        (
            procedure("svmLinear", pca=(0.7, 1.0), tune_for="harmonic_mean", inner_folds=3),
            6,
            "kfold",
        ),
        (procedure("gam", tuning={"shrinkage": [2.0]}), 26, "monte_carlo"),
        (procedure("glm", "ridge", "lasso", "knn", average=True, inner_folds=3), 6, "kfold"),
        (procedure("ridge", tuning={"penalty": [1000.0]}), 3, "leave_one_out"),
        (procedure("glm"), 3, "leave_one_out"),
    ],
)
def test_noise_scores_at_chance_and_its_interval_says_so(chosen, p, scheme):
    figures = [AUC.estimate(noise(chosen, seed, p, scheme)) for seed in range(100)]
    assert abs(np.mean([f.estimate for f in figures]) - 0.5) < 0.03
    assert np.mean([f.low <= 0.5 <= f.high for f in figures]) >= 0.88


@pytest.mark.parametrize("name", [n for n in LEARNERS if "binary" in LEARNERS[n].tasks])
def test_each_learner_scores_noise_at_chance(name):
    chosen = procedure(
        name, tuning={"trees": [20]} if "trees" in LEARNERS[name].settings else {}, inner_folds=2
    )
    assert (
        abs(np.mean([AUC.estimate(noise(chosen, seed, 3)).estimate for seed in range(40)]) - 0.5)
        < 0.05
    )


def test_strata_of_unequal_prevalence_earn_nothing_by_it():
    pooled = [
        OutOfFold.pool(
            [noise(procedure("glm"), 2 * s + k, 3, events=e) for k, e in enumerate((18, 46))]
        )
        for s in range(200)
    ]
    assert abs(np.mean([AUC.estimate(held).estimate for held in pooled]) - 0.5) < 0.03
    assert np.mean([delong(held.positive, held.predictions[0]).estimate for held in pooled]) > 0.6


def test_the_interval_holds_the_saved_models_true_auc():
    (x_new, y_new), held_it = arrays(10_000, 6, seed=999), []
    for seed in range(100):
        data = Dataset.plain(*arrays(150, 6, seed))
        figure = AUC.estimate(
            cross_validate(procedure("glm"), data, repeated_folds(data, 10, 2, seed), seed)
        )
        truth = delong(
            y_new == 1, train(procedure("glm"), data, seed).pipeline.predict(x_new.T.copy())
        ).estimate
        held_it.append((figure.low <= truth <= figure.high, figure.high - figure.low))
    coverage, width = np.mean(held_it, axis=0)
    assert coverage >= 0.9 and width <= 0.25


@pytest.mark.parametrize(
    "options",
    [
        {"select": "lasso"},
        {"select": "forward_aic", "near_constant": 5},
        {"pca": (0.8, 1.0)},
        {"average": True},
    ],
)
def test_held_out_people_change_nothing_about_the_fit(options):
    x, y = arrays(100)
    x[::7, 0] = np.nan
    chosen, test = (
        procedure(
            "glm",
            "svmRadial",
            "rf",
            tuning=None,
            cutoffs=(CutoffRule("youden"),),
            inner_folds=3,
            **options,
        ),
        np.arange(20),
    )
    before = validate_fold(chosen, Dataset.plain(x, y), test, 0)
    x[1:20], y[:20] = 1000 * x[1:20] + 5, 1 - y[:20]
    after = validate_fold(chosen, Dataset.plain(x, y), test, 0)
    assert_allclose(after.predictions[0], before.predictions[0], rtol=1e-12)
    assert (
        after.choice.cutoffs == before.choice.cutoffs
        and after.choice.settings == before.choice.settings
    )


def test_cross_validation_with_mean_imputation_matches_scikit_learn():
    x, y = arrays()
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    data = Dataset.plain(x, y)
    splits = repeated_folds(data, 5, 1, 0)
    theirs = make_pipeline(SimpleImputer(), LogisticRegression(C=np.inf, tol=1e-10))
    expected = cross_val_predict(
        theirs, x, y, cv=PredefinedSplit(splits.folds[0]), method="predict_proba"
    )[:, 1]
    assert_allclose(
        cross_validate(procedure("glm", impute="mean"), data, splits, 0).predictions[0],
        expected,
        atol=1e-5,
    )


def test_people_with_no_outcome_are_predicted_and_unscored_people_only_train():
    x, y = arrays()
    y[:10] = np.nan
    data = replace(Dataset.plain(x, y), scored=np.arange(150) < 90)
    held = cross_validate(procedure("glm"), data, splits_of(data, "monte_carlo", 10, 0), 0)
    assert (
        held.predictions.shape == (2, 90)
        and np.isfinite(held.predictions).all()
        and held.known.y.size == 80
    )


@given(st.lists(st.integers(0, 3), min_size=10, max_size=200), st.integers(2, 10))
def test_every_kind_is_dealt_evenly(kinds, n_folds):
    kinds = np.array(kinds)
    folds = deal(kinds, n_folds, np.random.default_rng(0))
    assert all(
        np.ptp(np.bincount(folds[kinds == kind], minlength=n_folds)) <= 1 for kind in set(kinds)
    )


def test_the_simple_learner_wins_a_tie_and_loses_to_a_real_pattern():
    chosen, (x, y) = procedure(*Binary.default_learners, average=True), arrays(400, 3)
    assert train(chosen, Dataset.plain(x, y), 0).choice.learners == ("glm",)
    crossed = x[:, 0] * x[:, 1] > np.random.default_rng(0).logistic(size=400)
    assert train(chosen, Dataset.plain(x, crossed), 0).choice.learners == ("gam",)
    x = arrays(800, 3)[0]
    x -= np.median(x, axis=0)
    choice = train(chosen, Dataset.plain(x, x.prod(axis=1) > 0), 0).choice
    assert "extra_trees" in choice.learners and choice.gain.loss < 0.9 * choice.gain.its_loss


def test_a_category_enters_whole_and_a_near_constant_is_dropped():
    x, y = arrays(200, 5)
    x[:, 3] = np.arange(200) < 4
    data = replace(Dataset.plain(x, y), predictor_of=np.array([0, 0, 1, 2, 3]))
    trained = train(procedure("glm", select="forward_aic", near_constant=5), data, 0)
    assert set(trained.pipeline.members[0].reduction.columns) in ({0, 1, 4}, {0, 1, 2, 4})
    assert list(selection.near_constant(data.x, data.predictor_of, 5)) == [2]
    assert not selection.near_constant(data.x, data.predictor_of, 4).size


def test_components_match_scikit_learn():
    x = arrays()[0] @ np.triu(np.ones((6, 6)))
    ours, everything = principal_components(x.T, np.arange(6), (0.9, 1.0))
    assert_allclose(np.abs(ours.apply(x.T)), np.abs(PCA(0.9).fit_transform(x).T), atol=1e-8)
    assert everything.size == 6


def test_the_race_never_drops_the_simplest_learner():
    """Thirty prefixes of three learners, judged at first on the accuracy of a dozen people."""
    learners = tuple(LEARNERS[name]({}) for name in ("glm", "rpart", "knn"))
    chosen = Procedure(learners, select="forward_aic", tune_for="accuracy")
    winners = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        data = Dataset.plain(rng.normal(size=(60, 30)), np.arange(60) % 2.0)
        racing, full = (
            train(replace(chosen, search=search), data, seed).choice for search in ("race", "grid")
        )
        winners.append((racing.learners, full.learners))
    assert sum(racing == ("glm",) for racing, _ in winners) >= sum(
        full == ("glm",) for _, full in winners
    )


def test_new_people_are_scaled_as_training_rows_are():
    x = np.array([[1.0, np.nan, 4, 9], [2, 2, 2, 7], [np.nan, np.nan, np.nan, 1]])
    scaling = Scaling.fit(x, np.arange(3))
    assert np.allclose(scaling.apply_once(x), scaling.apply(x, np.arange(4)))
    assert np.allclose(scaling.apply_once(x)[1:], 0)
