"""Missing predictors, terms, and several models side by side. All simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import prodroma
from prodroma import ProdromaError
from prodroma.learners.catalogue import LEARNERS
from prodroma.learners.terms import Factor, Terms
from prodroma.models.contributions import contributions
from prodroma.report.blocks import Figure, Table
from prodroma.report.document import document
from prodroma.validation.cross_validation import cross_validate
from prodroma.validation.dataset import Dataset
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.kfold import repeated_folds
from prodroma.validation.training import train, validate_fold

from support import QUICK, write

ONCE = {"learners": ["glm"], "validation": {"repeats": 1, "folds": 3}, "progress": False, "jobs": 1}
TYPED = 'name = "Typed"\nsource = "Nobody"\npopulation = "nobody"\n'
LOGISTIC = TYPED + 'outcome = "y"\nintercept = -1\n[coefficients]\n'
TIME = "survival(fu_years, ev)"


def people(n, seed):
    """The twin goes with the marker, and has no effect of its own."""
    rng = np.random.default_rng(seed)
    marker, u = rng.normal(size=(2, n))
    onset, left = rng.exponential(8 / np.exp(marker)), rng.uniform(2, 9, n)
    return pd.DataFrame(
        {
            "marker": np.where(rng.random(n) < expit(u - 1), np.nan, marker),
            "twin": 0.8 * marker + 0.6 * rng.normal(size=n),
            "u": u,
            "smoker": rng.choice(["no", "yes"], n),
            "grade": rng.integers(1, 4, n),
            "y": 1 * (rng.logistic(size=n) < 1.5 * marker + 0.5 * u),
            "group": np.array(list("abc"))[np.digitize(marker + rng.logistic(size=n), [-1, 1])],
            "fu_years": np.minimum(onset, left),
            "ev": 1 * (onset < left),
        }
    )


@pytest.fixture(scope="module")
def run():
    sets = {
        "base": ["u", "twin"],
        "blood": ["u", "twin", "marker"],
        "other": ["spline(u) * smoker"],
    }
    return prodroma.fit(people(1500, 0), "y", predictor_sets=sets, **ONCE)


def test_a_missing_marker_lends_its_effect_to_its_twin_only_under_the_mean(run):
    keys = ONCE | {"predictors": ["u", "twin", "marker"], "model": {"impute": "mean"}}
    assert prodroma.fit(people(1500, 0), "y", **keys).results.main.coefficients[2].p < 0.001
    *_, twin, marker = run.results.analyses[1].coefficients
    assert twin.coefficient.low < 0 < twin.coefficient.high
    assert marker.coefficient.low < 1.5 < marker.coefficient.high
    spread = people(1500, 0).marker.std()
    assert marker.scaled_ratio.estimate == pytest.approx(marker.ratio.estimate**spread)


def test_a_new_person_is_imputed_from_their_other_values(run):
    new = pd.DataFrame({"u": 0.0, "twin": [1.5, 1.5, -1], "marker": [np.nan, 1.2, -0.5]})
    found = prodroma.predict(run, new, analysis="blood")
    # Given this twin, the marker is normal with a mean of 1.2 and an SD of 0.6.
    truth = expit(1.5 * np.random.default_rng(0).normal(1.2, 0.6, 10_000)).mean()
    assert found.probability[0] == pytest.approx(truth, abs=0.02)
    assert found.low[0] < found.low[1] and found.high[0] > found.high[1]


def noise(seed, n=120):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(n, 3)), rng.random(n) < 0.5])
    x[rng.random(x.shape) < 0.25] = np.nan
    terms = Terms(((0, 4),), ((Factor(0, True), Factor(3)),))
    everyone, y = np.ones(n, bool), 1.0 * (rng.random(n) < 0.5)
    return Dataset(x.T.copy(), y, "binary", np.arange(4), everyone, terms=terms)


def test_noise_scores_at_chance_with_imputation_and_terms():
    def auc(data):
        held = cross_validate(
            Procedure((LEARNERS["glm"](),)), data, repeated_folds(data, 4, 1, 0), 0
        )
        return roc_auc_score(held.y, held.predictions[0])

    assert np.mean([auc(noise(seed)) for seed in range(30)]) == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize("learner", ["glm", "lasso"])
def test_those_held_out_are_predicted_as_a_saved_model_would_and_shape_nothing(learner):
    data, test, procedure = noise(1), np.arange(30), Procedure((LEARNERS[learner](),))
    data.y[:] = np.nan_to_num(data.x[1]) + np.random.default_rng(0).normal(size=120) > 0
    rest = Dataset(
        data.x[:, 30:].copy(),
        data.y[30:],
        "binary",
        np.arange(4),
        data.scored[30:],
        terms=data.terms,
    )
    pipeline = train(procedure, rest, 0).pipeline
    inputs = np.unique(pipeline.preparation.expansion.origins(4)[:, pipeline.columns])
    expected = pipeline.restricted(inputs).predict(data.x[inputs][:, test])
    assert_allclose(validate_fold(procedure, data, test, 0).predictions, expected, atol=2e-3)


def test_the_report_covers_every_model_and_leads_with_the_likelihood_ratio(run):
    report = document(run.results)
    first = next(block for block in report.answer if isinstance(block, str))
    assert first.startswith("Adding marker to “base” improves the fit: likelihood-ratio")
    assert [each.first for each in run.results.comparisons if each.likelihood_ratio] == ["blood"]
    named = {b.name: b for b in report.blocks if isinstance(b, Figure | Table)}
    figures = {block.name: block for block in report.blocks if isinstance(block, Figure)}
    for name in ("roc", "calibration", "decision_curve", "cutoffs", "importance"):
        assert [analysis.name for analysis in figures[name].draw.args[0]][:2] == ["base", "blood"]
    assert "predictors_blood" in named
    assert {"shape", "term_tests", "fully_measured"} <= named.keys()
    items = {row[0]: row[2] for row in named["tripod_ai"].rows}
    for title in ("“base”", "“blood”", "“other”"):
        assert title in items["9b"] and title in items["23a"]


def test_several_classes_in_strata_get_shapes_and_one_pooled_test():
    sets = {"base": ["u"], "more": ["u", "spline(marker, 3)"]}
    keys = {"predictor_sets": sets, "strata": ["smoker"]}
    results = prodroma.fit(people(400, 1), "classes(group)", **keys, **ONCE).results
    tests = {each.first: each.likelihood_ratio for each in results.comparisons}
    assert tests["more"].df == 8 and tests["more"].p < 0.001
    assert [shape.of for shape in results.analyses[-1].shapes] == ["b against a", "c against a"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"predictors": ["spline(grade)"]}, "more than 4 different values"),
        ({"predictors": ["spline(u, 9)"]}, "3 to 7 knots"),
        ({"predictors": ["spline(u) * twin"]}, "only with a category"),
        ({"predictors": ["spline(u) + 1"]}, "only in a study's list of predictors"),
        ({"predictors": ["u * group"], "select": "lasso"}, "without its main effects"),
        ({"predictors": ["spline(y)"]}, "cannot be a predictor"),
    ],
)
def test_a_term_that_cannot_be_fitted_is_refused(keys, message):
    with pytest.raises(ProdromaError, match=message):
        prodroma.fit(people(100, 0), "y", **keys, **ONCE)


@pytest.mark.parametrize("use", [prodroma.predict, prodroma.validate])
def test_none_of_several_models_is_picked_unasked(run, use):
    with pytest.raises(ProdromaError, match=r"3 models: base, blood, other. Name one"):
        use(run, people(100, 1))


def test_models_are_compared_on_the_people_whom_all_can_score(run, tmp_path):
    table, typed = people(300, 2), write(tmp_path, "m.toml", LOGISTIC + "marker = 1.5")
    results = prodroma.validate(run, table, analysis="base", also=[typed]).results
    both = table.dropna()
    base = prodroma.predict(run, both, analysis="base").probability
    gain = roc_auc_score(both.y, both.marker) - roc_auc_score(both.y, base)
    assert [(each.name, each.n) for each in results.analyses] == [
        ("base", len(both)),
        ("typed", len(both)),
    ]
    assert results.comparisons[0].difference.estimate == pytest.approx(gain)
    other = write(tmp_path, "o.toml", LOGISTIC.replace('"y"', '"ev"') + "u = 1")
    with pytest.raises(ProdromaError, match=r"different outcomes.*--outcome"):
        prodroma.validate(typed, table, also=other)


def test_a_typed_cox_model_predicts_and_is_compared_at_the_shared_horizon(tmp_path):
    text = f'{TYPED}outcome = "{TIME}"\nhorizons = [2, 5]\nbaseline_survival = [0.8, 0.5]\n'
    terms = "[coefficients]\ntwin = { coefficient = 0.7, centre = 0.5 }\nu = 0.1"
    typed, table = write(tmp_path, "cox.toml", text + terms), people(300, 3)
    ratio = np.exp(0.7 * (table.twin - 0.5) + 0.1 * table.u)
    assert_allclose(prodroma.predict(typed, table).risk_2y, 1 - 0.8**ratio)
    fitted = prodroma.fit(people(200, 4), TIME, predictors=["u"], horizons=[2, 3], **ONCE)
    results = prodroma.validate(fitted, table, also=typed).results
    (horizon,) = results.analyses[1].horizons
    assert (horizon.years, horizon.predicted) == (2, pytest.approx(np.mean(1 - 0.8**ratio)))
    assert results.comparisons[0].p < 0.001 and document(results).sections


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("p-tau217 = 0.5", "read as a subtraction.*plasma_ptau217"),
        ("u = 0.5\ncutoff = 0.4", "cutoff stands below .coefficients."),
        ("[coefficients.group]\na = 0\nb = 1\ncutoff = 0.4", "cutoff stands below"),
        ("u = 0,5", "line 7: 0,5 has a decimal comma. Write 0.5"),
        ("u = { coefficient = -0,5 }\ntwin = 1", "line 7: -0,5 has a decimal comma"),
        ('u = "0,5"', "0,5 has a decimal comma"),
    ],
)
def test_a_typed_files_slip_is_named(tmp_path, lines, message):
    with pytest.raises(ProdromaError, match=message):
        prodroma.predict(write(tmp_path, "m.toml", LOGISTIC + lines), people(20, 0))


@pytest.mark.parametrize(("no", "yes"), [(0, 0.6), (-0.4, 0)])
def test_a_typed_files_yes_no_and_coded_categories_score_a_table(tmp_path, no, yes):
    lines = f"smoker = {{ no = {no}, yes = {yes} }}\ngrade = {{ 1 = 0, 2 = 0.2, 3 = 0.9 }}"
    table = people(40, 0)
    score = np.where(table.smoker == "yes", yes, no) + table.grade.map({1: 0, 2: 0.2, 3: 0.9})
    found = prodroma.predict(write(tmp_path, "m.toml", LOGISTIC + lines), table)
    assert_allclose(found.probability, expit(score - 1))


def test_the_saved_coefficients_give_a_measured_persons_risk_and_gaps_have_their_share(run):
    saved = [row.saved for row in run.results.analyses[1].coefficients]
    person = {"u": 0.5, "twin": 1.5, "marker": 0.9}
    found = prodroma.predict(run, pd.DataFrame([person]), analysis="blood").probability[0]
    assert found == pytest.approx(expit(np.dot(saved, [1, *person.values()])))
    model = prodroma.load_model(run, analysis="blood")
    part, x = model.parts[0], np.array([[0.5, 0.5], [1.5, 1.5], [0.9, np.nan]])
    shares = contributions(part, x, model.kind)
    assert np.diff(shares.sum(axis=0)) == pytest.approx(np.diff(logit(part.pipeline.predict(x))))
    assert_allclose(shares[:2, 0], shares[:2, 1])


def test_a_shape_that_the_default_learned_is_not_credited_to_the_added_marker():
    rng = np.random.default_rng(0)
    level, bend, useless = rng.normal(size=(3, 400))
    table = pd.DataFrame({"id": range(400), "skewed": np.exp(level), "bend": bend, "new": useless})
    table["y"] = 1 * (rng.logistic(size=400) < 2 * level + bend**2 - 1)
    sets = {"base": ["skewed", "bend"], "more": ["skewed", "bend", "new"]}
    run = prodroma.fit(table, "y", predictor_sets=sets, **QUICK | {"learners": ["gam"]})
    smaller, larger = (
        sm.Logit(table.y, sm.add_constant(table[s])).fit(disp=0) for s in sets.values()
    )
    test = run.results.comparisons[0].likelihood_ratio
    assert (test.df, test.chi_squared) == (
        1,
        pytest.approx(2 * (larger.llf - smaller.llf), abs=1e-4),
    )


def test_the_p_beside_a_ratio_is_that_of_the_ratio():
    """With an interaction, the ratio is at the other's mean and the coefficient at its zero."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(50, 1, 300), "smoker": rng.integers(0, 2, 300)})
    table["smoker"] = table.smoker.map({0: "never", 1: "still"})
    table["ill"] = 1 * (rng.logistic(size=300) < 1.5 * (table.smoker == "still") - 0.7)
    found = prodroma.fit(table, "ill", predictors=["a * smoker"], jobs=1, **QUICK).results
    centred, smokes = table.a - table.a.mean(), 1.0 * (table.smoker == "still")
    x = sm.add_constant(np.c_[centred, smokes, centred * smokes])
    expected = sm.Logit(table.ill, x).fit(disp=0).pvalues.iloc[2]
    row = found.main.coefficients[2]
    assert row.scaled_p == pytest.approx(expected, rel=0.02) and row.p > 0.05 > row.scaled_p
