"""classes() and ordered(), from a table to the report, the saved model and its validation."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import prodroma
from prodroma import ProdromaError
from prodroma.learners.catalogue import learners_of
from prodroma.validation.cross_validation import cross_validate
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics import classes
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.kfold import repeated_folds

from support import QUICK, SHARED, needs_shared

STAGES = np.array(["mild", "moderate", "severe"])
ORDERED = "ordered(severity, 'mild', 'moderate', 'severe')"


def people(n=150, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 2)).round(2), columns=["a", "b"])
    level = np.digitize(1.5 * table.a - table.b + rng.logistic(size=n), [-1, 1])
    return table.assign(severity=STAGES[level], sex=rng.choice(["F", "M"], n))


def fit(table, outcome="classes(severity)", **keys):
    return prodroma.fit(table, outcome, **QUICK | {"predictors": ["a", "b"], "jobs": 1} | keys)


@pytest.fixture(scope="module")
def run():
    return fit(people())


@pytest.mark.parametrize("outcome", ["classes(severity)", ORDERED])
def test_validation_agrees_with_scikit_learn(outcome):
    model, new = fit(people(), outcome, learners=["ridge"]), people(300, 1)
    table = prodroma.predict(model, new)
    chances = table[[f"probability_{name}" for name in STAGES]].to_numpy()
    found = prodroma.validate(model, new).results.main
    expected = {
        "auc": metrics.roc_auc_score(new.severity, chances, multi_class="ovo"),
        "brier": metrics.brier_score_loss(new.severity, chances),
        "accuracy": metrics.accuracy_score(new.severity, table.call),
        "balanced_accuracy": metrics.balanced_accuracy_score(new.severity, table.call),
        "majority_accuracy": new.severity.value_counts(normalize=True).max(),
        "weighted_kappa": metrics.cohen_kappa_score(new.severity, table.call, weights="quadratic"),
    }
    for key, figure in found.performance.items():
        assert figure.low < figure.estimate == pytest.approx(expected[key])
    assert np.mean([pair.auc.estimate for pair in found.pairs]) == pytest.approx(expected["auc"])
    counts = metrics.confusion_matrix(new.severity, table.call)
    for row, own in zip(found.classes, counts, strict=True):
        shown = np.array(row.called, dtype=float)
        is_masked = np.isnan(shown)
        assert (shown == own)[~is_masked].all() and is_masked[own < 5].all()
        assert is_masked.sum() != 1 or own[is_masked] == 0
    for row, chance in zip(found.classes, chances.T, strict=True):
        alone = metrics.roc_auc_score(new.severity == row.name, chance)
        assert row.performance["auc"].estimate == pytest.approx(alone)


def test_coefficients_agree_with_statsmodels(run):
    from statsmodels.api import MNLogit, add_constant
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    table = people()
    x, y = table[["a", "b"]], np.searchsorted(STAGES, table.severity)
    theirs, ours = MNLogit(y, add_constant(x)).fit(disp=0), run.results.main.coefficients
    assert ours[4].term == "severe against mild: a"
    assert_allclose([c.coefficient.estimate for c in ours], theirs.params.T.stack(), rtol=1e-5)
    assert_allclose([c.p for c in ours], theirs.pvalues.T.stack(), rtol=1e-3)
    model = OrderedModel(y, x, distr="logit")
    slopes = model.fit(method="newton", disp=0).params
    expected = [*model.transform_threshold_params(slopes)[1:-1], *slopes[:2]]
    ours = fit(table, ORDERED).results.main.coefficients
    assert_allclose([c.coefficient.estimate for c in ours], expected, rtol=1e-4)


@pytest.mark.parametrize("task", ["classes", "ordered"])
def test_noise_scores_at_chance(task):
    learners = [learners_of(task)[name]() for name in ("glm", "lasso")]
    learners.append(learners_of(task)["rf"]({"trees": [10]}))
    procedure, areas = Procedure(tuple(learners), inner_folds=3, average=True), []
    for seed in range(12):
        x = np.random.default_rng(seed).normal(size=(8, 90))
        y, everyone = np.repeat([0.0, 1, 2], [45, 30, 15]), np.ones(90, bool)
        data = Dataset(x, y, task, np.arange(8), everyone, classes=tuple("abc"))
        held = cross_validate(procedure, data, repeated_folds(data, 5, 1, seed), seed)
        areas.append(classes.AUC.estimate(held).estimate)
    assert np.mean(areas) == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize("learner", ["lasso", "rf"])
def test_the_calculator_gives_what_predict_does_from_the_saved_file(learner, tmp_path):
    tuning = {"tuning": {"rf": {"trees": [5]}}} if learner == "rf" else {}
    fitted = fit(people(), ORDERED, learners=[learner], model=tuning, strata=["sex"])
    (file := tmp_path / "model.json").write_bytes(prodroma.load_model(fitted).to_json())
    assert prodroma.load_model(file).reveals_people == (learner == "rf")
    new = people(20, 1)
    new.loc[1, "b"] = np.nan
    table = prodroma.predict(file, new, explain=True)
    assert_allclose(table.filter(like="probability_").sum(axis=1), 1)
    assert table.low_mild.isna().tolist() == [learner == "rf" or row == 1 for row in range(20)]
    found = prodroma.calculate(file, new.loc[0, ["a", "b", "sex"]].to_dict())
    assert found.call == table.call[0]
    for name, chance in found.probabilities.items():
        assert chance.estimate == pytest.approx(table[f"probability_{name}"][0])
    assert {d.label: d.contribution for d in found.drivers}["a"] == pytest.approx(
        table.contribution_a[0]
    )


def test_a_wrong_order_is_noticed():
    right, wrong = (
        " ".join(fit(people(300), outcome).results.main.notes)
        for outcome in (ORDERED, "ordered(severity, 'moderate', 'mild', 'severe')")
    )
    assert "not proportional" in wrong and "not proportional" not in right


def test_a_damaged_model_is_refused(run, tmp_path):
    stored = json.loads(prodroma.load_model(run).to_json())
    (file := tmp_path / "model.json").write_text(
        json.dumps(stored | {"classes": ["x", "y"]}), "utf-8"
    )
    with pytest.raises(ProdromaError, match="damaged"):
        prodroma.load_model(file)


def test_classes_are_matched_by_name_at_validation(run):
    new = people(200, 1)
    whole = prodroma.validate(run, new).results.main
    fewer = new[new.severity != "mild"].assign(severity=lambda t: t.severity.str.upper())
    results = prodroma.validate(run, fewer).results
    assert results.main.performance["auc"].estimate == pytest.approx(whole.pairs[2].auc.estimate)
    assert "Nobody here is in the class mild" in " ".join(results.notes)
    new.loc[:9, "severity"] = "extreme"
    with pytest.raises(ProdromaError, match="'extreme', and the model knows only") as error:
        prodroma.validate(run, new)
    assert prodroma.validate(run, new, where=str(error.value).split('"')[1]).results.main.n == 190


def test_a_rare_class_is_not_named_and_its_mend_works():
    table = people()
    table.loc[:1, "severity"] = "see Dr Hartmann's letter"
    with pytest.raises(ProdromaError, match="a rare value has fewer than the 10") as error:
        fit(table)
    assert "Hartmann" not in str(error.value)
    found = fit(table, where=str(error.value).split('"')[1]).results
    assert found.main.class_names == tuple(STAGES)
    assert "Hartmann" not in found.model_dump_json()


def test_types_of_dementia_stay_apart_unless_the_classes_are_ordered():
    names = dict(zip(STAGES, ["Control", "FTD", "AD"], strict=True))
    table, new = (t.assign(diagnosis=t.severity.map(names)) for t in (people(), people(90, 1)))
    run = fit(table, "classes(diagnosis)")
    assert run.results.main.class_names == ("cn", "ad", "ftd")
    checked = prodroma.validate(run, new[new.diagnosis != "FTD"]).results.main
    assert [(pair.first, pair.second) for pair in checked.pairs] == [("cn", "ad")]
    assert fit(table, "ordered(diagnosis)").results.main.class_names == ("cn", "dementia")


@pytest.mark.parametrize(
    ("outcome", "keys", "message"),
    [
        ("severity", {}, r"write classes\(severity\)"),
        ("ordered(severity)", {}, "no known order"),
        ("ordered(severity, 'mild', 'moderat', 'severe')", {}, "also holds 'moderate'"),
        ("classes(a)", {}, "the limit is 12 classes"),
        ("ordered(code)", {}, "as a code for missing would"),
        ("classes(severity)", {"predictors": ["a", "copy"]}, "gives the outcome away"),
        ("classes(severity)", {"learners": ["gbm"]}, "These can: glm, ridge, lasso"),
        ("classes(severity)", {"select": "lasso"}, "take no select"),
        ("classes(severity)", {"validation": {"scheme": "leave_one_out"}}, "no leave-one-out"),
        ("classes(severity)", {"model": {"cutoff": 0.3}}, "cutoff would do nothing"),
        ("classes(severity)", {"trial": {"endpoint": "a", "visits": [0, 1]}}, r"no \[trial\]"),
    ],
)
def test_what_cannot_be_done_is_refused(outcome, keys, message):
    table = people()
    level = np.searchsorted(STAGES, table.severity)
    table["code"] = np.where(table.index < 12, 9, level)
    table["copy"] = level + np.linspace(0, 0.9, level.size)
    with pytest.raises(ProdromaError, match=message):
        fit(table, outcome, **keys)


@needs_shared
def test_real_groups_in_an_r_file_are_told_apart():
    file, scores = SHARED / "data" / "washu-battery" / "AL.rda", ["ktemp", "kpar", "kfront"]
    found = fit(file, "ordered(group, 'D-', 'D0', 'D+')", predictors=scores).results.main
    assert [row.n for row in found.classes] == [45, 44, 29]
    assert found.performance["auc"].low > 0.7
