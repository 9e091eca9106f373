"""Comparisons, mean courses, choices and recalibration, on small inputs counted here."""

from dataclasses import astuple, replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logit

from prodroma.expressions.values import Values
from prodroma.outcomes.base import Outcome
from prodroma.outcomes.catalogue import KINDS
from prodroma.stats.estimate import risk_interval
from prodroma.stats.illness_death import IllnessDeath
from prodroma.stats.onsets import Onsets
from prodroma.study import comparisons, evaluation, external, stability
from prodroma.study.comparisons import Design, compare_all, on_shared_people
from prodroma.study.courses import mean_course
from prodroma.study.results import Analysis
from prodroma.study.schema import ValidationOptions
from prodroma.study.sites import sites_of
from prodroma.study.terms import StatedTerms
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics.numbers import SQUARED_ERROR
from prodroma.validation.metrics.times import CONCORDANCE
from prodroma.validation.out_of_fold import OutOfFold

from support import open_cohort

RNG, N = np.random.default_rng(0), 40
X, WEIGHT = RNG.normal(size=(3, N)), RNG.uniform(0.4, 3, N)
Y = 1.0 * (X[0] + RNG.logistic(size=N) > 0)
HELD = replace(OutOfFold.fixed(np.arange(N), Y, expit(X[0]), np.array([0.4])), weight=WEIGHT)


def test_a_pair_is_judged_on_the_smaller_ones_people_with_its_weights():
    twice = replace(HELD, predictions=expit(X[:2]))
    fewer = replace(HELD[np.arange(5, 30)], weight=WEIGHT[:25])
    for pair in ((twice, fewer), (fewer, twice)):
        for each in on_shared_people(*pair):
            assert_array_equal([*each.predictions, each.weight], [expit(X[0, 5:30]), WEIGHT[:25]])
    assert on_shared_people(fewer, HELD[np.arange(6, N)]) is None


@pytest.mark.parametrize(("count", "pairs"), [(8, 28), (9, 8)])
def test_up_to_eight_analyses_are_all_compared_and_more_with_the_first(count, pairs):
    analyses = [
        Analysis(
            name=f"{k}",
            title="",
            outcome="it",
            task="number",
            n=N - (k == 2),
            aic=k**2 + 7 if k != 3 else None,
        )
        for k in range(count)
    ]
    found = compare_all(analyses, {each.name: HELD for each in analyses}, {})
    assert len(found) == pairs and [each.first + each.second for each in found[:2]] == ["10", "20"]
    assert [each.aic_difference for each in found[:4]] == [1, None, None, 16]


@pytest.mark.parametrize(
    ("years", "step"),
    [(0.6, 1 / 12), (1.3, 1 / 6), (1.4, 0.5), (4.2, 1), (8, 1), (8.6, 2), (17, 3)],
)
def test_a_mean_course_has_up_to_eight_steps_and_takes_visits_within_a_quarter_of_one(years, step):
    """Of twelve people, one comes too early for the first step and one too late."""
    first, scores = step * np.array([0.74, 1.26, 0.76, 1.24, *np.ones(8)]), 20 + X[:, :12]
    times = np.concatenate([np.zeros(12), first, np.full(12, years)])
    table = pd.DataFrame({"id": np.tile(np.arange(12), 3), "years": times, "score": scores.ravel()})
    (line,) = mean_course(open_cohort(table), "score").lines
    last = round(years / step) * step
    is_near = abs(last - years) <= step / 4
    assert line.years == pytest.approx([0, step, last][: 2 + is_near]) and line.label == "Everyone"
    for found, seen in zip(line.values, (scores[0], scores[1, 2:], scores[2]), strict=False):
        limits = stats.norm.ppf([0.5, 0.025, 0.975], seen.mean(), stats.sem(seen))
        assert_allclose(astuple(found), limits)


def test_a_course_has_a_line_for_each_group_of_ten_that_is_seen_twice():
    amyloid = np.repeat(["positive", "negative"], [10, 10])
    table = pd.DataFrame(
        {"id": np.tile(np.arange(20), 2), "years": np.arange(N) // 20, "score": X[0]}
    )
    table = table.assign(amyloid=np.tile(amyloid, 2), diagnosis="MCI")
    lines = mean_course(open_cohort(table[:-1]), "score").lines
    assert [(line.label, len(line.years)) for line in lines] == [("amyloid-positive", 2)]


def test_a_site_of_under_five_people_loses_its_name():
    table = pd.DataFrame({"id": range(11), "site": [*"aaaaabbbb", None, None]})
    sites = sites_of(open_cohort(table), ValidationOptions())
    assert (
        sites.names == ("a", "Unnamed site 2")
        and sites.index.tolist() == [0] * 5 + [1] * 4 + [-1] * 2
    )


def job(columns=X):
    inputs = [SimpleNamespace(label=name) for name in "abc"[: len(columns)]]
    return SimpleNamespace(inputs=inputs, data=Dataset.plain(columns.T, Y))


def test_choices_are_shares_of_folds_and_each_size_has_the_best_mean_loss():
    laps = ([[5, 1, 0], [4, 2]], [[1, 7], [6, 2]], [[3, 7, 0], [2, 2], [0]])
    results = [
        SimpleNamespace(
            choice=SimpleNamespace(learner=name, predictors=kept), first_lap={"glm": lap}
        )
        for name, kept, lap in zip(("rf", "glm", "glm"), ([1], [0, 1], [1]), laps, strict=True)
    ]
    found = stability.choices(job(), "auc", False, results)
    assert [*found.learners.items()] == [("glm", 2 / 3), ("rf", 1 / 3)]
    assert [*found.predictors.items()] == [("b", 1), ("a", 1 / 3), ("c", 0)]
    assert found.by_size == {"glm": [3, 2]}
    assert stability.choices(job(), "auc", True, results).by_size == {}


@pytest.mark.parametrize(("metric", "factor"), [(SQUARED_ERROR, 2), (CONCORDANCE, 4)])
def test_importance_is_the_mean_harm_over_folds_greatest_first(metric, factor):
    harm = np.array([X[2] / 9 + 0.3, 0 * X[2], X[2] / 9 + 0.6])
    results = [SimpleNamespace(harm=part) for part in (harm[:, :15], np.empty(0), harm[:, 15:])]
    rows = stability.importance(job(), metric, results)
    assert [row.predictors for row in rows] == [["c"], ["a"], ["b"]]
    error = factor**0.5 * stats.sem(harm[2], ddof=0)
    assert_allclose(
        astuple(rows[0].increase), stats.norm.ppf([0.5, 0.025, 0.975], harm[2].mean(), error)
    )
    assert [len(stability.sets_to_swap(job(X[:count]))) for count in (1, 2)] == [0, 2]


@pytest.mark.parametrize(("lacking", "is_shown"), [(4, False), (5, True), (32, False)])
def test_the_fully_measured_are_shown_unless_they_or_the_others_are_few(lacking, is_shown):
    outcome, held = Outcome("it", Values(Y, "flag"), KINDS["binary"]), HELD[np.arange(2, N)]
    known = {"a": np.arange(N) >= 2 + lacking, "b": np.arange(N) >= 2}
    found = evaluation.missingness(known, outcome, held)
    assert found["imputed"] == pytest.approx({"a": lacking / 38})
    assert found["fully_measured"].n == 38 - lacking if is_shown else "fully_measured" not in found


def test_the_share_who_worsen_has_the_variance_of_the_illness_death_model():
    onset, end = np.exp(1 - X[0]), np.where(np.arange(N) < 3, 0, np.linspace(0.2, 6, N))
    first_with = np.where(np.ceil(onset) < end, np.ceil(onset), np.nan)
    onsets, eligible = (
        Onsets(np.floor(np.fmin(onset, end)), first_with, end, Y < 0),
        np.arange(N) < 36,
    )
    values = Values(np.where(np.arange(N) % 9, Y, np.nan), "flag", window=(1.5, 2, 2.5))
    held = HELD[eligible & values.known]
    found = evaluation._dropout(
        held, Outcome("it", values, KINDS["binary"], onsets=onsets), eligible
    )
    fit = IllnessDeath(X[:0, 3:36], onsets[np.arange(3, 36)], np.ones(33)).settled_fit()
    _, (variance,) = fit.mean_incidence(np.array([2.0]), X[:0, 3:36])
    expected = risk_interval(np.average(held.y, weights=held.weight), variance)
    assert_allclose(astuple(found["dropout"].mean_outcome), astuple(expected))
    plain = stats.norm.interval(0.95, held.y.mean(), stats.sem(held.y))
    assert_allclose(astuple(found["dropout"].mean_outcome_complete_case)[1:], plain)
    assert_allclose(found["dropout"].effective_n, held.weight.sum() ** 2 / sum(held.weight**2))
    assert (found["dropout"].eligible, found["dropout"].lost) == (36, 4)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_recalibration_is_judged_on_folds_that_each_have_both_classes(sign):
    y = 1.0 * (np.isin(np.argsort(np.argsort(X[0])), [8, 15, 25, 30, 33, 36, 38]) == (sign > 0))
    held = replace(HELD, y=y, predictions=expit(sign * X[:1]), strata=np.arange(N) % 3)
    found = external._recalibrated_out_of_fold(held, 0)
    folds = found.groups[9] // 3
    assert_array_equal(found.groups % 3, [held.strata] * 10)
    assert np.unique(folds).tolist() == [*range(7)] and found.inflation == 1.5
    x, test = sm.add_constant(sign * X[0]), folds == 6
    line = sm.GLM(y[~test], x[~test], sm.families.Binomial(), var_weights=WEIGHT[~test]).fit()
    assert_allclose(found.predictions[9, test], line.predict(x[test]), rtol=1e-5)
    assert_allclose(found.cutoffs[0, 9, test], line.predict([1, logit(0.4)])[0], rtol=1e-5)


def test_a_frozen_model_is_scored_at_the_shared_horizons_and_each_parts_cutoffs():
    values, people = RNG.random((3, 3, N)), np.arange(4, N)
    parts = [SimpleNamespace(cutoffs={"main": at, "rule_out": at / 2}) for at in (0.4, 0.6)]
    model, part = SimpleNamespace(horizons=(1, 2, 3), parts=parts), np.arange(N) % 2
    outcome = Outcome("it", Values(WEIGHT, "event", event=Y), KINDS["survival"])
    for horizons, used in (((1, 2), [0, 1]), ((), [0, 1, 2])):
        scores = SimpleNamespace(values=values, part=part)
        held = external._frozen_predictions(model, outcome, scores, people, horizons)
        assert_array_equal(held.risks, values[used][:, [0], 4:])
        assert_array_equal(held.predictions, held.risks[-1])
    assert_allclose(held.cutoffs[:, 0], np.outer([1, 0.5], 0.4 + 0.2 * part[4:]))


@pytest.mark.parametrize(
    ("events", "is_few"), [(99, True), (100, False), (150, False), (151, True), (None, False)]
)
def test_a_validation_says_whom_a_caution_concerns_and_whether_events_are_few(events, is_few):
    concerned = {("imputed", "a"): np.arange(300) < 100, ("imputed", "b"): np.arange(300) < 50}
    notes = external._cautions(SimpleNamespace(cautions=concerned), np.arange(50, 300), events)
    assert notes[0] == "Imputed: a, for 20% of people." and len(notes) == 1 + is_few


@pytest.mark.parametrize(
    ("seen", "words"), [(0.96, "no validation"), (0.93, "about 90%"), (0.01, "about 10%")]
)
def test_people_whom_the_model_has_seen_are_stated_to_the_nearest_tenth(seen, words):
    assert words in external._about(SimpleNamespace(published=None), seen)
    assert external._about(SimpleNamespace(published=None), 0) is None


@pytest.mark.parametrize(
    ("changes", "added"),
    [
        ({}, ["c"]),
        ({"n": 39}, ["c"]),
        ({"n": 41}, []),
        ({"training": "other"}, []),
        ({"candidates": ["b", "c"]}, []),
    ],
)
def test_a_model_adds_to_another_if_it_holds_its_predictors_and_no_other_people(changes, added):
    smaller = Analysis(name="few", title="", outcome="it", task="number", n=N, candidates=["a"])
    larger = smaller.model_copy(update={"name": "more", "candidates": ["c", "a"]} | changes)
    designs = dict.fromkeys(("few", "more"), Design(StatedTerms(), []))
    assert comparisons._added(larger, smaller, designs) == added


def test_a_usual_subgroup_needs_two_groups_and_a_stated_one_does_not():
    outcome = Outcome("it", Values(Y, "flag"), KINDS["binary"])
    cohort = open_cohort(pd.DataFrame({"id": range(N), "sex": ["F", "M"] * 20, "ward": "x"}))
    for text, people, sizes in (("sex", 1, [20, 20]), ("sex", 2, []), ("ward", 2, [20])):
        rows = evaluation._subgroups(cohort, text, outcome, HELD, np.arange(N) % people == 0)
        assert [row.n for row in rows] == sizes


@pytest.mark.parametrize(
    ("best", "keys"), [("blend", '["glm", "gam"] and average = true.'), ("gam", '["gam"].')]
)
def test_a_model_that_is_more_than_coefficients_names_the_best_that_is_not(best, keys):
    priors = {"glm": 1, "gam": 1, "boost": 0}
    learners = [SimpleNamespace(name=name, blend_prior=prior) for name, prior in priors.items()]
    choice = SimpleNamespace(gain=SimpleNamespace(learner=best, loss=0.1, its_loss=0.2))
    (note,) = stability.gain_notes(SimpleNamespace(learners=learners, tune_for="auc"), choice)
    assert "was 0.1, against 0.2" in note and note.endswith(f"set learners = {keys}")
