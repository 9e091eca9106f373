"""Log-normal markers with gaps and zeros, against a known truth. All simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import prodroma
from prodroma import ProdromaError
from prodroma.validation.preparation import Imputer

ONCE = {"validation": {"repeats": 1, "folds": 3}, "progress": False, "jobs": 1}
GLM = ONCE | {"learners": ["glm"]}
LOGGED = ["u", "log(marker)"]


def people(n, seed, lost=0.0):
    """The twin goes with the marker, and has no effect of its own."""
    rng = np.random.default_rng(seed)
    u, level, own = rng.normal(size=(3, n))
    risk = expit(0.5 * u + 1.7 * level)
    marker = np.where(rng.random(n) < lost, np.nan, np.exp(0.7 * level))
    table = pd.DataFrame({"id": [f"P{k}" for k in range(n)], "u": u, "marker": marker})
    return table.assign(twin=0.8 * level + 0.6 * own, y=1 * (rng.random(n) < risk)), risk


def test_a_skewed_marker_is_imputed_at_its_conditional_median():
    table, _ = people(20_000, 0, lost=0.3)
    imputer = Imputer.fit(table[["twin", "marker"]].to_numpy().T.copy(), np.arange(20_000))
    twin = np.array([-2.0, 0, 2])
    filled = imputer.fill(np.array([twin, np.full(3, np.nan)]))
    assert_allclose(filled[1], np.exp(0.7 * 0.8 * twin), rtol=0.07)


def test_without_the_marker_an_interval_holds_and_still_says_something():
    table, (new, risk) = people(1200, 1, lost=0.3)[0], people(1500, 2, lost=0.5)
    run = prodroma.fit(table, "y", predictors=["u", "marker"], **ONCE)
    found, lacks = prodroma.predict(run, new, as_written=["marker"]), new.marker.isna()
    assert ((found.low <= risk) & (risk <= found.high))[lacks].mean() > 0.92
    # The true risks' middle 95% spans 0.92.
    assert (found.high - found.low)[lacks].mean() < 0.97


@pytest.mark.parametrize("seed", range(4))
def test_the_default_keeps_the_logarithm_where_a_straight_line_comes_close(seed):
    table, (new, risk) = people(1200, seed)[0], people(1000, 9)
    run = prodroma.fit(table, "y", predictors=["u", "marker"], **ONCE)
    assert run.results.main.learner != "glm"
    assert (
        prodroma.predict(run, new, as_written=["marker"]).probability - risk
    ).abs().mean() < 0.035


def test_a_marker_that_only_stands_in_gains_nothing_in_the_fully_measured(tmp_path):
    table, _ = people(1000, 3, lost=0.3)
    sets = {"base": LOGGED, "more": [*LOGGED, "twin"]}
    run = prodroma.fit(table, "y", predictor_sets=sets, output=tmp_path / "run", **GLM)
    (found,) = run.results.comparisons
    held = pd.read_csv(tmp_path / "run/private/held_out.csv")
    held = held[held.id.isin(table.id[table.marker.notna()])]
    areas = {name: roc_auc_score(r.outcome, r.prediction) for name, r in held.groupby("analysis")}
    measured = found.difference_fully_measured
    assert measured.estimate == pytest.approx(areas["more"] - areas["base"], abs=2e-3)
    assert measured.low < 0 < measured.high and found.difference.low > 0
    assert found.aic_difference is None
    assert "none can stand in" in (tmp_path / "run/report.html").read_text("utf-8")


@pytest.fixture
def with_zero():
    table, _ = people(200, 4)
    return table.assign(marker=table.marker.mask(table.index == 7, 0))


@pytest.mark.parametrize(
    "keys",
    [
        {"outcome": "y", "predictors": LOGGED},
        {"outcome": "y", "predictors": ["u / marker"]},
        {"outcome": "y", "predictors": ["level"], "derived": {"level": "2 * log(marker)"}},
        {"outcome": "log(marker)", "predictors": ["u"]},
    ],
)
def test_what_cannot_be_worked_out_is_not_taken_for_missing(with_zero, keys):
    with pytest.raises(ProdromaError, match=r"row 8: .* cannot be worked out"):
        prodroma.fit(with_zero, **keys, **GLM)


def test_nor_is_it_in_new_people_or_a_markers_accuracy(with_zero):
    run = prodroma.fit(with_zero, "y", predictors=LOGGED, where="marker > 0", **GLM)
    assert run.results.main.n == 199
    for attempt in (
        lambda: prodroma.predict(run, with_zero),
        lambda: prodroma.calculate(run, {"u": 0, "marker": 0}, impute=True),
        lambda: prodroma.accuracy(with_zero, "log(marker)", "y"),
    ):
        with pytest.raises(ProdromaError, match="cannot be worked out"):
            attempt()


@pytest.mark.parametrize("mended", ["log(max(marker, 0.05))", "first_of(log(marker), -3)"])
def test_a_stated_limit_mends_it(with_zero, mended):
    run = prodroma.fit(with_zero, "y", predictors=[mended], **GLM)
    assert run.results.main.n == 200 and not run.results.main.imputed


def test_nor_is_it_in_a_change():
    table, _ = people(100, 5)
    visits = pd.concat([table.assign(years=0), table.assign(years=2, marker=table.marker * 2)])
    visits.iloc[103, visits.columns.get_loc("marker")] = 0
    with pytest.raises(ProdromaError, match="cannot be worked out"):
        prodroma.fit(visits, "change(log(marker), 2)", predictors=["u"], **GLM)


def test_one_patient_with_a_blank_is_scored_as_among_others():
    run = prodroma.fit(people(300, 6)[0], "y", predictors=["twin", *LOGGED], **GLM)
    new = people(40, 7)[0].assign(u=lambda table: table.u.mask(table.index == 0))
    alone, together = (prodroma.predict(run, each).probability[0] for each in (new[:1], new))
    assert alone == pytest.approx(together)
    with pytest.raises(ProdromaError, match="nobody here has a usable value"):
        prodroma.predict(run, new.assign(u=np.nan))
