"""The baseline's measurement error, in simulated cohorts where each person's own is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from prodroma import ProdromaError
from prodroma.trials import criteria
from prodroma.trials.fresh_baseline import Selection, _Bends, fresh_baseline

from support import open_cohort

N, YEARS = 3000, np.array([0, 1.2, 2.1])
RNG = np.random.default_rng(0)
# Uncorrelated exactly, so that chance hides no fault.
WHITE = iter(
    np.linalg.qr(np.column_stack([np.ones(N), RNG.normal(size=(N, 12))]))[0].T[1:] * N**0.5
)
LEVEL, SLOPE, OTHER_LEVEL, APART, TRAIT = (next(WHITE) for _ in range(5))
ERROR, OTHER_ERROR = (np.column_stack([next(WHITE) for _ in YEARS]) for _ in range(2))
ERROR = 1.5 * ERROR
SCORE = 30 + 2 * LEVEL[:, None] + np.outer(1 + 3 * SLOPE, YEARS) + ERROR
MEASURES = {
    "score": SCORE,
    # Another test, which shares the day's error; one taken only at baseline; and a steady trait.
    "other": 50 + 4 * OTHER_LEVEL[:, None] + 2 * ERROR + OTHER_ERROR,
    "once": np.where(YEARS == 0, (10 + 3 * APART - 2 * ERROR[:, 0])[:, None], np.nan),
    "trait": 7 + TRAIT[:, None] + 0.5 * YEARS,
    "twin": 3 * SCORE + 0.1 * OTHER_ERROR,
}


def cohort_of(people=slice(None), **changed):
    columns = {name: each[people].ravel() for name, each in (MEASURES | changed).items()}
    n = columns["score"].size // 3
    return open_cohort(
        pd.DataFrame({"id": np.arange(n).repeat(3), "years": np.tile(YEARS, n), **columns})
    )


@pytest.fixture(scope="module")
def cohort():
    return cohort_of()


def fresh(cohort, predictors=(), where=(), sign=1):
    members = criteria.meeting(cohort, where) == 1
    prognosis = sign * cohort.evaluate((*predictors, "trait")[0]).data[members]
    chosen = Selection(members, tuple(where), tuple(predictors), np.nan_to_num(prognosis))
    return fresh_baseline(cohort, "score", cohort.evaluate("score", True).data, chosen, 2.5)


def regressed(*names):
    x = stats.zscore(np.column_stack([MEASURES[name][:, 0] for name in names]))
    return x @ np.linalg.lstsq(x, ERROR[:, 0])[0]


@pytest.mark.parametrize(
    ("predictors", "measures"),
    [
        (["score"], ["score"]),
        (["twin"], ["score"]),
        (["other", "trait"], ["score", "other", "trait"]),
        (["once"], ["score", "once"]),
    ],
)
def test_the_expected_error_is_its_regression_on_what_selects(cohort, predictors, measures):
    found, expected = fresh(cohort, predictors), regressed(*measures)
    assert found.x.shape == (N, len(measures))
    assert_allclose(found.errors, expected, atol=0.06)
    assert_allclose([found.noise, found.explained], [2.25, expected.var()], rtol=0.03)
    # A squared normal has twice the squared variance. The baseline's SD is 2.5.
    # Weighting towards those likely to enrol costs a little more.
    assert 1 < found.shared_errors[0] / (2.25 * (2 / N) ** 0.5 / 2.5) < 1.3


def test_nothing_is_taken_out_where_selection_carries_no_error(cohort):
    assert fresh(cohort, ["trait"], ["trait > 6"]) is None
    # Measured once, a test is doubted only where its error would flatter the selection.
    assert fresh(cohort, ["once"], sign=-1) is None


@pytest.mark.parametrize(("where", "measures"), [("score > 31", []), ("other > 52", ["other"])])
def test_errors_average_zero_before_a_criterion_on_a_test(cohort, where, measures):
    criterion = f"{where} and trait > 4"
    members = cohort.condition(criterion).data == 1
    found = fresh(cohort, where=[criterion])
    assert_allclose(found.errors, regressed("score", *measures)[members], atol=0.08)
    assert found.offset == 0


def test_a_file_of_only_those_admitted_shows_its_error_in_the_bend():
    admitted = SCORE[:, 0] < 29
    found = fresh(cohort_of(admitted), where=["score < 29"])
    assert found.errors.mean() == pytest.approx(ERROR[admitted, 0].mean(), rel=0.1)
    # The opposite bend is also that of a decline that speeds up, and leaving it in is safe.
    found = fresh(cohort_of(SCORE[:, 0] > 31), where=["score > 31"])
    assert found.errors.mean() == pytest.approx(0, abs=1e-9)


def test_a_measure_that_some_lack_says_nothing_of_them():
    lacks = np.arange(N) % 3 == 0
    other = np.where(lacks[:, None], np.nan, MEASURES["other"])
    found = fresh(cohort_of(other=other), ["other"])
    x = np.nan_to_num(stats.zscore([SCORE[:, 0], other[:, 0]], axis=1, nan_policy="omit")).T
    assert_allclose(found.x, x, atol=1e-9)
    assert_allclose(found.shared, ERROR[:, 0] @ x / N, atol=0.04)


def test_without_third_visits_the_baseline_may_not_select():
    third = (np.arange(N)[:, None] >= 19) & (YEARS > 2)
    cohort = cohort_of(score=np.where(third, np.nan, SCORE))
    assert fresh(cohort, ["other"]) is None
    with pytest.raises(ProdromaError, match="too few have the three"):
        fresh(cohort, ["score"])


def test_an_error_that_grows_with_the_score_is_that_at_the_baseline_of_those_likely_to_enrol():
    true = 10 + RNG.uniform(0, 10, (20_000, 1)) + RNG.uniform(1, 3, (20_000, 1)) * YEARS
    scores = true + 0.01 * true * RNG.normal(size=true.shape)
    rows, likely = np.arange(true.size).reshape(-1, 3), true[:, 0] > 15
    bends = _Bends(rows, np.tile(YEARS, len(true)), scores.ravel(), likely)
    expected = np.mean((0.01 * true[likely, 0]) ** 2)
    assert np.mean(bends.at_baseline * bends.endpoint**2) == pytest.approx(expected, rel=0.04)


def test_criteria_are_split_and_a_failed_one_outweighs_an_unknown():
    table = pd.DataFrame({"id": range(4), "a": [3, 3, np.nan, np.nan], "b": [7, 5, 7, 5]})
    cohort = open_cohort(table.assign(sex=["female", "male"] * 2))
    parts = criteria.criteria_in(cohort, ["a > 2 and (b > 6 and sex != 'x')", "a > 2 or b > 9"])
    assert parts == ["a > 2", "b > 6", "sex != 'x'", "a > 2 or b > 9"]
    assert_allclose(criteria.meeting(cohort, parts[:2]), [1, 0, np.nan, 0])
    assert criteria.names_read(cohort, parts) == ["a", "b"]
    first, second = np.array([[1, 2, 4, np.nan, 3], [2, 5, 6, 1, np.nan]])
    assert criteria.correlation(first, second) == pytest.approx(
        stats.pearsonr(first[:3], second[:3])[0]
    )
    assert (
        criteria.correlation(first[1:], second[1:]) == criteria.correlation(first, 0 * first) == 0
    )


def test_visits_after_the_trial_count_only_if_most_people_need_them():
    """Errors are twice as large in those whose third visit is late."""
    for n_late, noise in ((1400, 2.25), (1600, 2.25 * (1 + 3 * 1600 / N))):
        late = (np.arange(N) < n_late)[:, None]
        years = np.where(late, 1.5 * YEARS, YEARS)
        score = 30 + 4 * LEVEL[:, None] + (1 + 3 * SLOPE[:, None]) * years + (1 + late) * ERROR
        assert fresh(cohort_of(years=years, score=score), ["score"]).noise == pytest.approx(
            noise, rel=0.1
        )


def test_the_answer_does_not_depend_on_a_measures_unit_or_origin(cohort):
    usual = fresh(cohort, ["other", "once"]).errors
    small = {name: 1e-3 * MEASURES[name] for name in ("score", "other")}
    found = fresh(cohort_of(**small, once=MEASURES["once"] + 1e4), ["other", "once"])
    assert_allclose(1e3 * found.errors, usual, atol=1e-6)


def test_a_measure_taken_once_is_not_doubted_for_a_chance_link_with_the_error():
    once = np.where(YEARS == 0, (APART - 0.012 * ERROR[:, 0])[:, None], np.nan)
    assert fresh(cohort_of(once=once), ["once"]) is None


def test_of_many_predictors_the_most_prognostic_are_kept_and_no_copies():
    many = {f"m{k}": RNG.normal(size=(N, 3)) for k in range(4)}
    many["falling"], many["copy"] = 2 * many["m0"] - MEASURES["other"], 2 * MEASURES["other"]
    found = fresh(cohort_of(slice(30), **many), ["other", *many])
    names = ("score", "other", "falling")
    expected = [stats.zscore((MEASURES | many)[name][:30, 0]) for name in names]
    assert_allclose(found.x.T, expected, atol=1e-9)
