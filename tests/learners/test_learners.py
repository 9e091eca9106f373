import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pydantic import TypeAdapter
from scipy.special import logit
from sklearn import discriminant_analysis, ensemble, linear_model, neighbors, svm, tree
from sklearn.metrics import roc_auc_score

from prodroma.learners.base import Sample
from prodroma.learners.catalogue import LEARNERS, StoredPredictor
from prodroma.learners.discriminant import nearest_factor_model
from prodroma.learners.trees.bins import bin_columns
from prodroma.learners.trees.c50 import pessimistic_errors
from prodroma.learners.trees.grow import (
    COLUMN,
    GAIN_RATIO,
    THRESHOLD,
    VARIANCE,
    Growth,
    grow,
    new_tree,
)
from prodroma.validation.dataset import Dataset
from prodroma.validation.procedure import Procedure
from prodroma.validation.training import validate_fold

from support import arrays, needs_shared, reference

seeds = st.integers(0, 10_000)
every_learner = pytest.mark.parametrize(
    "name", [n for n in LEARNERS if "binary" in LEARNERS[n].tasks]
)


def split(seed, n=120, p=5):
    x, y = arrays(n + 200, p, seed)
    weight = np.random.default_rng(seed).uniform(0.5, 1.5, n)
    return Sample(x[:n].T.copy(), y[:n], weight / weight.mean()), x[n:].T.copy(), y[n:]


def predict(name, sample, x, **setting):
    return LEARNERS[name]().fit(sample, setting, 0).predict(x)


@every_learner
def test_the_grid_predicts_what_each_saved_fit_does(name):
    sample, x, y = split(1)
    learner, codec = LEARNERS[name](), TypeAdapter(StoredPredictor)
    grid = learner.grid(sample)
    shared = learner.predict_grid(sample, grid, x, 7)
    for setting, expected in list(zip(grid, shared, strict=True))[:: max(len(grid) // 5, 1)]:
        fitted = learner.fit(sample, setting, 7)
        fitted = fitted.line if learner.learns_shapes else fitted
        stored = codec.validate_json(codec.dump_json(fitted))
        assert stored.fits(len(x))
        # Warm starts stop at a slightly different point.
        assert_allclose(
            stored.predict(x),
            expected,
            atol=2e-3 if "C" in setting or "penalty" in setting else 1e-9,
        )
    assert max(roc_auc_score(y, scores) for scores in shared) > 0.65


@every_learner
def test_one_predictor_and_forty_rows_give_probabilities(name):
    x, y = arrays(240, 1, seed=3, strength=2)
    procedure = Procedure((LEARNERS[name](),), search="grid")
    predicted = validate_fold(procedure, Dataset.plain(x, y), np.arange(40, 240), 0).predictions
    assert predicted.min() >= 0 and predicted.max() <= 1 + 1e-12
    assert np.mean((predicted - y[40:]) ** 2) < 0.95 * y[40:].var()


@every_learner
def test_weights_move_the_prediction_toward_the_heavy_class(name):
    sample, x, _ = split(2)
    learner, weight = LEARNERS[name](), np.where(sample.y == 1, 1.9, 0.3)
    rounded = Sample(sample.x[:2].round(), sample.y, np.ones(weight.size))
    setting = learner.grid(rounded)[-1]
    scores = [
        learner.fit(Sample(rounded.x, sample.y, w), setting, 0).predict(x[:2].round()).mean()
        for w in (rounded.weight, weight)
    ]
    assert scores[1] > scores[0] + 0.02


@given(seeds)
def test_linear_learners_match_scikit_learn(seed):
    sample, x, _ = split(seed)
    data, n = (sample.x.T, sample.y, sample.weight), sample.y.size
    for name, alpha in (("ridge", 0.0), ("elastic_net", 0.5), ("lasso", 1.0)):
        theirs = linear_model.LogisticRegression(
            C=1 / (0.03 * n), l1_ratio=alpha, solver="saga", tol=1e-9, max_iter=5000
        ).fit(*data)
        assert_allclose(
            predict(name, sample, x, penalty=0.03, alpha=alpha),
            theirs.predict_proba(x.T)[:, 1],
            atol=2e-4,
        )
    numbers = Sample(sample.x, sample.x[0] + sample.y, sample.weight, "number")
    theirs = linear_model.ElasticNet(0.05, l1_ratio=0.5, tol=1e-10).fit(
        sample.x.T, numbers.y, sample.weight
    )
    assert_allclose(
        predict("elastic_net", numbers, x, penalty=0.05, alpha=0.5), theirs.predict(x.T), atol=1e-3
    )
    assert_allclose(
        predict("glm", numbers, x),
        linear_model.LinearRegression().fit(sample.x.T, numbers.y, sample.weight).predict(x.T),
        atol=1e-9,
    )


@given(seeds)
def test_support_vector_machines_match_libsvm(seed):
    sample, x, _ = split(seed, 80)
    for name, setting, options in (
        ("svmLinear", {}, {"kernel": "linear"}),
        ("svmRadial", {"sigma": 0.2}, {"gamma": 0.2}),
        ("svmPoly", {"degree": 3, "scale": 0.1}, {"kernel": "poly", "gamma": 0.1, "coef0": 1}),
    ):
        theirs = svm.SVC(C=0.5, tol=1e-6, **options).fit(sample.x.T, sample.y, sample.weight)
        assert_allclose(
            logit(predict(name, sample, x, C=0.5, **setting)),
            theirs.decision_function(x.T),
            atol=0.02,
        )


@given(seeds)
def test_discriminant_and_neighbours_match_scikit_learn(seed):
    weighted, x, _ = split(seed, 300)
    sample = Sample(weighted.x, weighted.y, np.ones(300))
    theirs = discriminant_analysis.LinearDiscriminantAnalysis().fit(sample.x.T, sample.y)
    # They may divide the pooled covariance by n, where we divide by n - 2.
    assert_allclose(predict("lda", sample, x), theirs.predict_proba(x.T)[:, 1], atol=0.004)
    theirs = neighbors.KNeighborsClassifier(7).fit(sample.x.T, sample.y)
    assert_allclose(predict("knn", sample, x, k=7), theirs.predict_proba(x.T)[:, 1])


def test_every_tied_neighbour_votes():
    sample = Sample(np.array([[0.0, 1, 1, 1, 5]]), np.array([1.0, 0, 0, 1, 0]), np.ones(5))
    assert predict("knn", sample, np.zeros((1, 1)), k=2) == [0.5]


def test_a_factor_model_is_recovered():
    loadings = np.array([[0.8], [0.7], [0.6], [0.3], [-0.5]])
    truth = loadings @ loadings.T + np.diag(1 - loadings[:, 0] ** 2)
    assert_allclose(nearest_factor_model(truth, np.full((5, 1), 0.4)), truth, atol=0.005)


@given(st.lists(st.integers(-400, 400), min_size=1, max_size=700))
def test_bins_keep_order_and_are_exact_when_they_can_be(numbers):
    x = np.array([numbers * 2, np.arange(2 * len(numbers))], dtype=float)
    bins = bin_columns(x)
    for values, codes, highest in zip(*bins[:3], strict=True):
        assert np.all(np.diff(codes[np.argsort(values)].astype(int)) >= 0) and np.all(
            values <= highest[codes]
        )
        assert np.unique(codes).size == min(np.unique(values).size, 256)


def grown(sample, x, growth):
    nodes = new_tree(*sample.x.shape, x.shape[1])
    nodes.mass[:] = np.column_stack([sample.weight, sample.weight * sample.y])
    grow(sample.bins, x, growth, nodes, len(x), x.shape[1], True, np.uint64(0))
    return nodes


@given(seeds)
def test_the_grower_matches_scikit_learn_best_first(seed):
    weighted, x, _ = split(seed)
    sample = Sample(weighted.x, weighted.y + weighted.x[1] ** 2, weighted.weight, "number")
    nodes = grown(
        sample, x, Growth(VARIANCE, 5, least_in_leaf=8.0, most_splits=5, two_classes=False)
    )
    theirs = tree.DecisionTreeRegressor(max_leaf_nodes=6, min_weight_fraction_leaf=8 / 120).fit(
        sample.x.T, sample.y, sample.weight
    )
    leaves = nodes.measures[nodes.leaf_of_query]
    assert_allclose(leaves[:, 2] / leaves[:, 1], theirs.predict(x.T))


@given(seeds)
def test_gain_ratio_cuts_one_column_where_entropy_does(seed):
    x, y = arrays(150, 1, seed, strength=3)
    nodes = grown(
        Sample(x.T.copy(), y, np.ones(150)), x.T.copy(), Growth(GAIN_RATIO, 1, most_depth=1)
    )
    theirs = tree.DecisionTreeClassifier(criterion="entropy", max_depth=1).fit(x, y).tree_
    assert nodes.links[0, COLUMN] == 0
    assert_allclose(nodes.measures[0, THRESHOLD], theirs.threshold[0], atol=1e-6)


def test_pessimistic_errors_match_quinlans_worked_example():
    # C4.5: Programs for Machine Learning, chapter 4.
    rates = [
        pessimistic_errors(n, e) / n for n, e in ((6.0, 0.0), (9.0, 0.0), (1.0, 0.0), (16.0, 1.0))
    ]
    assert_allclose(rates, [0.206, 0.143, 0.750, 0.157], atol=0.001)


def test_pruning_goes_from_the_root_alone_to_a_larger_tree():
    sample, x, _ = split(4, 300)
    learner = LEARNERS["rpart"]()
    sizes = [
        np.unique(row).size for row in learner.predict_grid(sample, learner.grid(sample), x, 0)
    ]
    assert sizes[0] == 1 < sizes[1] < sizes[2]


def test_forests_and_boosting_agree_with_scikit_learn():
    weighted, x, _ = split(5, 250)
    sample = Sample(weighted.x, weighted.y, np.ones(250))
    theirs = ensemble.RandomForestClassifier(
        400, max_features=2, random_state=0, oob_score=True
    ).fit(sample.x.T, sample.y)
    setting = {"mtry": 2, "trees": 2000}
    assert (
        np.abs(predict("rf", sample, x, **setting) - theirs.predict_proba(x.T)[:, 1]).mean() < 0.025
    )
    assert (
        np.abs(
            LEARNERS["rf"]().out_of_bag(sample, [setting], 0) - theirs.oob_decision_function_[:, 1]
        ).mean()
        < 0.04
    )
    theirs = ensemble.ExtraTreesClassifier(400, max_features=2, bootstrap=True, random_state=0).fit(
        sample.x.T, sample.y
    )
    assert (
        np.abs(
            predict("ranger", sample, x, splitrule="extratrees", **setting)
            - theirs.predict_proba(x.T)[:, 1]
        ).mean()
        < 0.025
    )
    theirs = ensemble.GradientBoostingClassifier(
        n_estimators=600,
        learning_rate=0.01,
        subsample=0.5,
        max_leaf_nodes=3,
        min_samples_leaf=10,
        random_state=0,
    )
    ours = predict("gbm", sample, x, n_trees=600, shrinkage=0.01, interaction_depth=2, min_leaf=10)
    assert np.abs(ours - theirs.fit(sample.x.T, sample.y).predict_proba(x.T)[:, 1]).mean() < 0.02


def test_stopping_at_a_settled_vote_changes_far_fewer_classes_than_another_seed():
    sample, x, _ = split(6)
    forest = LEARNERS["ranger"]()
    early, whole = (
        predict(sample, forest.grid(sample), x, 0)
        for predict in (forest.predict_calls, forest.predict_grid)
    )
    another = forest.predict_grid(sample, forest.grid(sample), x, 1)
    changed, by_luck = (((each > 0.5) != (whole > 0.5)).sum() for each in (early, another))
    assert changed <= by_luck / 5 and 0 < np.abs(early - whole).mean() < 0.04


def test_a_balanced_forest_ignores_the_class_shares():
    x, _ = arrays(600, 4, strength=0)
    sample = Sample(x[:400].T.copy(), (np.arange(400) < 40) * 1.0, np.ones(400))
    plain, balanced = (
        predict(name, sample, x[400:].T.copy(), mtry=2, trees=300).mean()
        for name in ("rf", "balanced_rf")
    )
    assert plain < 0.15 and balanced > 0.3


@needs_shared
@pytest.mark.parametrize("name", ["lda", "glm", "svmLinear"])
def test_predictions_match_caret(name):
    table, stored = (
        reference("bench.csv"),
        reference("caret_predictions.csv").query("method == @name"),
    )
    x, y, disagreeing = table.iloc[:, 2:].to_numpy(), (table.Class == "Impaired").to_numpy(float), 0
    for _, rows in stored.groupby("split"):
        out = table.row.isin(rows.row).to_numpy()
        standard = ((x - x[~out].mean(axis=0)) / x[~out].std(axis=0, ddof=1)).T
        scores = predict(
            name, Sample(standard[:, ~out].copy(), y[~out], np.ones(114)), standard[:, out], C=1.0
        )
        disagreeing += ((scores > 0.5) != (rows.sort_values("row").pred == "Impaired")).sum()
    # Of 810; kernlab stops at a tolerance of 0.001.
    assert disagreeing <= (name == "svmLinear")
