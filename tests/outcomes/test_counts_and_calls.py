"""What each kind of outcome counts, calls and saves, on small arrays, against counts made here."""

from dataclasses import astuple, replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from prodroma.errors import StudyError
from prodroma.expressions.values import Values
from prodroma.learners.terms import Factor, Terms
from prodroma.outcomes.base import Asked, Outcome
from prodroma.outcomes.calibration import calibration, observed_mean
from prodroma.outcomes.catalogue import KINDS
from prodroma.outcomes.cutoffs import Curve, at_cutoffs, calls_of, curves_of
from prodroma.outcomes.prescreening import Costs, cheapest_rule, cost_curve, cutoffs_from_others
from prodroma.outcomes.steps import logistic_steps
from prodroma.stats import sample_size
from prodroma.stats.cutoffs import CutoffRule
from prodroma.stats.decision import cheapest_cutoff
from prodroma.stats.estimate import Estimate
from prodroma.validation.cross_validation import cross_validate
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics.probabilities import AUC
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.schemes.base import Splits, deal

RNG, N = np.random.default_rng(0), 60
X, WEIGHT = RNG.normal(size=(3, N)), RNG.uniform(0.4, 3, N)
LATENT = 1.5 * X[1] - X[0] + RNG.logistic(size=N)
Y, CLASS = 1.0 * (LATENT > 0.4), 1.0 * np.digitize(LATENT, [-1, 1.5])
RISK, OTHER = expit(X[1] + RNG.normal(0, 0.7, (2, 2, N)))
RULES = {
    "main": CutoffRule("youden"),
    "rule_out": CutoffRule("sensitivity", 0.9),
    "rule_in": CutoffRule("specificity", 0.8),
}
ASKED = Asked(rules=RULES, prevalences=(0.2,), costs=None, horizons=(), seed=0)
BINARY, NUMBER, SURVIVAL, CLASSES = (KINDS[k] for k in ("binary", "number", "survival", "classes"))
NAMES = ("p", "q", "r")


def held_out(predictions=RISK, y=Y, cutoffs=(0.5, 0.3, 0.7), **changes):
    held = OutOfFold.fixed(np.arange(N), y, predictions[0], np.array(cutoffs))
    return replace(held, predictions=predictions, groups=np.zeros((2, N), int), **changes)


def outcome(task, data, **fields):
    return Outcome("it", Values(np.array(data, float), **fields), KINDS[task])


def test_folds_are_as_many_as_the_rarest_outcome_among_those_scored():
    y = np.array([0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, np.nan])
    data = replace(Dataset.plain(X.T[:12], y), scored=np.arange(12) != 4, event=y % 2)
    found = [kind.most_folds(data) for kind in (BINARY, NUMBER, SURVIVAL, CLASSES)]
    assert found == [3, 10, 3, 3]
    assert BINARY.most_folds(replace(data, y=1 - y)) == 3
    assert CLASSES.most_folds(replace(data, scored=np.arange(12) != 9)) == 2


@pytest.mark.parametrize(
    ("task", "counts", "words"),
    [
        ("binary", [5, 5], None),
        ("binary", [9, 4], "few events"),
        ("binary", [4, 9], "few people without"),
        ("binary", [0, 9], "for everyone"),
        ("binary", [9, 0], "for nobody"),
        ("number", [9, 9, 2], None),
        ("number", [9, 9, 1], "fewer than 20"),
        ("number", [0, 30], "same for everyone"),
        ("survival", [0, 5], None),
        ("survival", [9, 4, 9], "few events"),
        ("classes", [5, 5], None),
        ("classes", [0, 9], "one class only"),
        ("classes", [5, 9, 4], ": '2.5' has"),
        ("classes", [4, 9, 4], ": 'none', '2.5' have"),
    ],
)
def test_each_kind_says_when_people_are_too_few(task, counts, words):
    data = np.append(np.repeat(np.arange(len(counts)), counts), [0, 1, 1, 1])
    own = outcome(task, data, event=data, levels=("none", "mild", "2.5"))
    found = own.kind.too_thin(own, np.arange(data.size) < sum(counts), 5)
    assert words in found if words else found is None


def test_thin_classes_can_be_left_out_only_if_two_remain():
    own, everyone = (
        outcome("classes", np.repeat([0, 1, 2], [5, 6, 4]), levels=NAMES),
        np.ones(15, bool),
    )
    assert "it in ('p', 'q')" in CLASSES.thinness_mend(own, everyone, 5)
    assert "Widen" in CLASSES.thinness_mend(own, everyone, 6)
    for name in ("r", "1000"):
        own = replace(own, values=replace(own.values, levels=("p", "q", name)))
        assert ": a rare value has" in CLASSES.too_thin(own, everyone, 5)


def test_the_groups_of_an_outcome():
    data = np.array([1, 0, 2, np.nan])
    assert_array_equal(BINARY.contrasted(outcome("binary", data)), [[0, 1, 0, 0], [1, 0, 0, 0]])
    timed = outcome("survival", [1, 2, 3, np.nan], event=np.array([1, 0, 2, 1]))
    assert_array_equal(SURVIVAL.contrasted(timed), [[0, 1, 1, 0], [1, 0, 0, 1]])
    assert SURVIVAL.events(timed, np.ones(4, bool)) == 1 and not SURVIVAL.can_be_lost(timed)
    dataset = replace(Dataset.plain(X.T[:4], data), classes=NAMES)
    assert_array_equal(CLASSES.for_imputation(dataset), [[1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("data", "fields", "task"),
    [
        ([0, 1, np.nan], {}, "binary"),
        ([0, 1], {"later": True}, "binary"),
        ([0, 1], {"worse": "higher"}, "binary"),
        ([0, 1], {"later": True, "worse": "higher"}, None),
        ([3, 4], {}, None),
        ([3, 4, 5], {}, "number"),
        ([np.nan], {}, "number"),
        ([0, 1, 2], {"kind": "category", "levels": NAMES, "classes": "ordered"}, "ordered"),
    ],
)
def test_one_kind_at_most_claims_an_outcome(data, fields, task):
    values = Values(np.array(data, float), **fields)
    assert [name for name, kind in KINDS.items() if kind.claims(values)] == ([task] if task else [])


def test_a_persons_figures_are_those_of_the_last_horizon_or_of_each_class():
    values = np.array([[[0.2, 0.6], [0.1, 0.5], [0.3, 0.9]], [[0.4, 0.7], [0.3, 0.2], [0.5, 0.8]]])
    values = np.concatenate([values, [[[0.3, 0.1], [0.2, 0], [0.7, 0.2]]]])
    assert_array_equal([*SURVIVAL.predictions(values, ()).values()], values[2])
    assert_array_equal(CLASSES.predictions(values, NAMES)["low_q"], [0.3, 0.2])
    figures = [Estimate(*row) for row in values[..., 0]]
    assert SURVIVAL.answer(figures, ()) == {"probability": 0.3, "low": 0.2, "high": 0.7}
    assert CLASSES.answer(figures, NAMES)["probabilities"]["q"] == Estimate(0.4, 0.3, 0.5)
    assert CLASSES.call(values, (), np.zeros(2, int)).tolist() == [1, 1]
    cutoffs = [{"main": 0.6, "rule_out": 0.1}, {"main": 0.25, "rule_out": 0.1}]
    assert BINARY.call(values[:1], cutoffs, np.array([1, 0])).tolist() == [0, 1]
    assert_allclose(NUMBER.columns(held_out(), ())["prediction"], (RISK[0] + RISK[1]) / 2)


def test_each_class_has_its_row_and_each_pair_its_auc():
    risks = softmax(np.array([-RISK, OTHER, RISK, RISK - 9]), axis=0)
    held, names = held_out(risks[-1], CLASS, (), risks=risks, weight=WEIGHT), (*NAMES, "absent")
    held = replace(held, cutoffs=np.empty((0, 2, N)))
    figures = CLASSES.evaluate(held, outcome("classes", CLASS, levels=names), ASKED, ())
    given, weight = (np.tile(CLASS, 2), risks.argmax(axis=0).ravel()), np.tile(WEIGHT, 2)
    table = metrics.confusion_matrix(*given, labels=range(4), sample_weight=weight / weight.mean())
    recalls = metrics.recall_score(*given, average=None, sample_weight=weight)
    for k, row in enumerate(figures.classes[:3]):
        assert row.n == sum(k == CLASS) and len(row.calibration) == 2
        assert_allclose(row.performance["sensitivity"].estimate, recalls[k])
        assert_allclose(row.hidden.get("called", row.called), (table[k] / 2).round(1))
    assert (figures.classes[3].performance, figures.classes[3].calibration) == ({}, [])
    assert [pair.first + pair.second for pair in figures.pairs] == ["pq", "pr", "qr"]
    saved = CLASSES.columns(held, names)
    assert_allclose(saved["probability_r"], risks[2].sum(axis=0) / 2)
    assert saved["outcome"].tolist() == [names[int(k)] for k in CLASS]
    assert_array_equal(figures.held_out_columns(held)["probability_q"], risks[1])


@pytest.mark.parametrize(("n", "bins"), [(9, 2), (99, 3), (400, 10)])
def test_calibration_has_bins_of_twenty_five_people_or_more(n, bins):
    held = OutOfFold.fixed(np.arange(n), np.arange(n) * 1.0, -1.0 * np.arange(n), np.empty(0))
    found = calibration(held, observed_mean)
    assert len(found) == bins and found[0].predicted < -n / 2
    assert_allclose(found[0].observed.estimate, -found[0].predicted)
    assert calibration(replace(held, predictions=held.predictions[[0, 0]]), observed_mean) == found


def test_a_saved_cutoff_keeps_its_rates_and_its_curve():
    found = calls_of(held_out(weight=WEIGHT), 0.42)
    cleared, detected = metrics.recall_score(
        np.tile(Y, 2), RISK.ravel() >= 0.42, average=None, sample_weight=np.tile(WEIGHT, 2)
    )
    assert_allclose([found.sensitivity.estimate, found.specificity.estimate], [detected, cleared])
    curve, curves = found.curve, curves_of(held_out(weight=WEIGHT))
    sick = np.average(Y, weights=WEIGHT)
    benefits = [
        sick * hit - (1 - sick) * false * 42 / 58
        for hit, false in ((detected, 1 - cleared), (1, 1))
    ]
    assert [curves.net_benefit[42], curves.net_benefit_of_all[42]] == [*np.round(benefits, 5)]
    assert curves.false_positive_rate[42] == round(1 - cleared, 5)
    assert (curve.sensitivity[42], curve.specificity[42]) == (round(detected, 5), round(cleared, 5))
    with pytest.raises(ValueError, match="for each cut-off"):
        Curve(cutoffs=(0.1,), sensitivity=(0.5,), specificity=())


def test_each_stratum_is_called_at_its_own_saved_cutoffs():
    strata, saved = (
        np.arange(N) % 2,
        [dict(zip(RULES, (at, 0.3, 0.8), strict=True)) for at in (0.4, 0.6)],
    )
    found = at_cutoffs(held_out(strata=strata, weight=WEIGHT), ASKED, saved)
    main, rule_out, _ = found["cutoffs"]
    for figures, cutoff in ((main.performance, 0.4 + 0.2 * strata), (main.in_folds, 0.5)):
        called = np.average((cutoff <= RISK).mean(axis=0), weights=WEIGHT)
        assert_allclose(figures["called_positive"].estimate, called)
    assert (main.cutoff, rule_out.in_folds, rule_out.rule) == (None, None, "90% sensitivity")
    between = np.average(((RISK >= 0.3) & (RISK < 0.8)).mean(axis=0), weights=WEIGHT)
    size = WEIGHT.sum() ** 2 / (WEIGHT @ WEIGHT)
    limits = proportion_confint(between * size, size, method="wilson")
    assert_allclose(astuple(found["share_between"]), [between, *limits])
    counts = metrics.confusion_matrix(
        np.tile(Y, 2), RISK.ravel() >= 0.5, sample_weight=np.tile(WEIGHT, 2)
    )
    assert [*found["hidden"]["confusion"].values()] == [
        *(counts / 2 / WEIGHT.mean()).round(1).flat
    ][::-1]
    alone = at_cutoffs(held_out(), ASKED, [{"main": 0.4}])
    assert (alone["cutoffs"][0].cutoff, alone["share_between"]) == (0.4, None)
    assert at_cutoffs(held_out(), ASKED, [{}]) == {}


def test_two_models_calls_are_compared_by_exact_tests():
    first, second = (held_out(np.array([each[0]] * 2)) for each in (RISK, OTHER))
    right, other = ((each[0] >= 0.5) == Y for each in (RISK, OTHER))
    found, wins = BINARY.compare(first, second), sum(right > other)
    assert_allclose(found["accuracy_difference"], (right.sum() - other.sum()) / N)
    assert_allclose(found["mcnemar_p"], stats.binomtest(wins, sum(right != other)).pvalue)
    assert_allclose(found["binomial_p"], stats.binom.sf(right.sum() - 1, N, other.mean()))
    assert "mcnemar_p" not in BINARY.compare(first, held_out(cutoffs=()))


def test_a_frozen_models_prescreening_cutoff_comes_from_the_other_nine_tenths():
    held, costs = held_out(weight=WEIGHT), Costs(scan=900, prescreen=9)
    folds = deal(Y.astype(int), 10, np.random.default_rng(3))
    expected = [
        cheapest_cutoff(Y[rest] == 1, RISK[:, rest], WEIGHT[rest], 0.01)
        for rest in np.not_equal.outer(folds, folds)
    ]
    assert_array_equal(cutoffs_from_others(held, costs, 3), expected)
    for is_frozen, cutoffs in ((True, expected), (False, 0.7)):
        asked = replace(ASKED, costs=costs, is_frozen=is_frozen, seed=3)
        found = BINARY.evaluate(held, None, asked, [{}]).cost
        assert found == cost_curve(held, costs, np.array(cutoffs))
    passing = [
        np.average((cutoff <= RISK).mean(axis=0), weights=WEIGHT * Y)
        for cutoff in found.points[-1].cutoff + np.array([0, 0.01])
    ]
    assert passing[1] < 10 / Y.sum() <= passing[0]


def test_nothing_is_saved_without_a_prescreen_a_price_or_a_positive_who_passes():
    held = held_out()
    none = cost_curve(held, Costs(), np.zeros(N))
    assert_allclose(astuple(none.saving), 0, atol=1e-12)
    assert_allclose(astuple(none.validated)[1:], astuple(none.points[0])[1:])
    assert cost_curve(held, Costs(), np.ones(N)).saving is None
    assert cost_curve(held, Costs(scan=0), np.zeros(N)).saving is None
    assert cheapest_rule(Costs(scan=0)).value == 1
    few = cost_curve(held[np.arange(12)], Costs(), np.zeros(12))
    assert [point.cutoff for point in few.points] == [0]


@pytest.mark.parametrize(
    ("task", "key", "weakest", "strongest"),
    [
        ("binary", "auc", 0.55, 0.97),
        ("number", "r2", 0.02, 0.95),
        ("survival", "concordance", 0.55, 0.95),
    ],
)
def test_rileys_size_is_for_the_validated_strength_within_limits(
    fit_of, task, key, weakest, strongest
):
    y, more = (Y if task == "binary" else np.exp(-LATENT)), {}
    if task == "survival":
        more = {"event": Y, "procedure": {"horizons": (1.0,)}}
    fit, share = fit_of(X[:1], y, task, **more), Y.mean()
    fit = replace(fit, learner="ridge")

    def size(value):
        return fit.kind.describe(fit, {key: Estimate(value)}, ASKED).sample_size

    assert size(None) is size(weakest) is None
    for given, used in ((weakest + 0.01,) * 2, (0.999, strongest)):
        if task == "binary":
            sizes = sample_size.size_for_binary(
                1, share, sample_size.cox_snell_from_auc(used, share)
            )
        elif task == "number":
            sizes = sample_size.size_for_number(1, used, 0, 1)
        else:
            r2 = sample_size.cox_snell_from_concordance(used, share)
            sizes = sample_size.size_for_survival(1, share, r2)
        assert (size(given).criteria, size(given).needed) == (sizes, max(sizes.values()))


def test_logistic_steps_come_in_order_of_aic_with_their_held_out_auc(fit_of):
    fit = fit_of(X[:2], Y)
    figures = BINARY.describe(fit, {"auc": Estimate(0.8)}, replace(ASKED, as_published=True))
    rows, (folds,) = [*figures.steps, *figures.alone], fit.splits.folds
    assert [row.predictor for row in rows] == ["b", "a", "a", "b"]
    assert [row.p is None for row in rows] == [True, False, True, True]
    assert figures.aic == figures.steps[-1].aic and not figures.separated
    for row, used in zip(rows, ([1], [0, 1], [0]), strict=False):
        x = sm.add_constant(X[used].T)
        model, risk = sm.Logit(Y, x).fit(disp=0), np.empty(N)
        for test in (folds == fold for fold in range(3)):
            risk[test] = sm.Logit(Y[~test], x[~test]).fit(disp=0).predict(x[test])
        is_pair = np.greater.outer(Y, Y) & np.equal.outer(folds, folds)
        apparent = metrics.roc_auc_score(Y, model.predict())
        expected = [model.aic, np.greater.outer(risk, risk)[is_pair].mean(), apparent]
        assert_allclose([row.aic, row.auc.estimate, row.apparent_auc.estimate], expected)


def test_each_step_imputes_from_its_own_predictors_alone(fit_of):
    x = np.array([np.where(np.arange(N) < 20, np.nan, X[1]), X[1] + X[2] / 2])
    steps, alone = logistic_steps(fit_of(x, Y), 0, False)
    by_mean, alone_by_mean = logistic_steps(fit_of(x, Y, procedure={"impute": "mean"}), 0, False)
    assert alone == alone_by_mean and steps[0].apparent_auc is None
    assert steps[1].aic != by_mean[1].aic and steps[1].auc != by_mean[1].auc


def test_steps_after_leave_one_out_are_by_five_folds_ten_times(fit_of, monkeypatch):
    fit, asked = fit_of(X[:1], Y), []
    monkeypatch.setattr(
        "prodroma.outcomes.steps.repeated_folds",
        lambda *given: asked.append(given[1:3]) or fit.splits,
    )
    leaving_one = replace(fit, splits=Splits(np.arange(N)[None], np.arange(N)[None]))
    assert len(logistic_steps(leaving_one, 0, False)[0]) == 1 and asked == [(5, 10)]


def diagnoses(broad, finer=None, source="column:dx"):
    """Each letter is a person: (c)n, (m)ci or (d)ementia; and finer, (a)d or (f)td."""

    def coded(letters, levels, **fields):
        place = {level[0]: k for k, level in enumerate(levels)}
        data = np.array([place.get(letter, np.nan) for letter in letters], float)
        return Values(data, "category", levels, sources=frozenset({"column:dx", "a"}), **fields)

    narrower = finer and replace(
        coded(finer, ("cn", "mci", "ad", "ftd")), sources=frozenset({source})
    )
    values = coded(broad, ("cn", "dementia", "mci"), synonyms={"ad": "dementia"}, narrower=narrower)
    return Outcome("dx", values, CLASSES)


def letters(found):
    return "".join(
        "-" if np.isnan(k) else found.values.levels[int(k)][0] for k in found.values.data
    )


@pytest.mark.parametrize(
    ("people", "source", "levels", "expected"),
    [
        ("111111", "column:dx", ("cn", "ad", "ftd", "mci"), "cmaaf-"),
        ("101101", "column:dx", ("cn", "dementia"), "c-ddd-"),
        ("111111", "column:other", ("cn", "dementia", "mci"), "cmddd-"),
    ],
)
def test_a_class_is_split_where_these_people_have_several_of_its_types(
    people, source, levels, expected
):
    found = CLASSES.among(diagnoses("cmddd-", "cmaaf-", source), np.array([*people]) == "1")
    assert (found.values.levels, letters(found)) == (levels, expected)


def test_another_cohorts_classes_are_matched_to_the_models_by_name():
    people = np.array([*"111101"]) == "1"
    found = CLASSES.as_in_model(diagnoses("cmd-dd"), people, ("MCI", "AD", "CN", "LBD"))
    assert letters(found) == "CMA--A" and len(found.notes) == 2
    assert "dementia is taken as the model's AD" in found.notes[0] and "LBD" in found.notes[1]
    found = CLASSES.as_in_model(
        diagnoses("cmd-dd", "cma-ff"), people, ("mci", "ad", "cn", "dementia")
    )
    assert letters(found) == "cma--d"
    for names, mend in ((("cn", "mci"), "Leave them out"), (("cn", "lbd"), "Recode them")):
        with pytest.raises(StudyError, match=f"here are 'dementia'.*{mend}"):
            CLASSES.as_in_model(diagnoses("cmd-dd"), people, names)


@pytest.mark.parametrize("terms", [Terms(), Terms(interactions=((Factor(0), Factor(1)),))])
def test_the_last_step_imputes_as_the_whole_model_does(fit_of, terms):
    x = np.array([np.where(np.arange(N) % 9, X[1], np.nan), X[1] + X[2] > 0])
    fit = fit_of(x, np.where(np.arange(N) % 11, Y, np.nan), terms=terms, scored=np.arange(N) > 3)
    (_, last), alone = logistic_steps(fit, 0, False)
    known = fit.data.known
    model = sm.Logit(Y[known], sm.add_constant(fit.pipeline.reduced(x[:, known]).T)).fit(disp=0)
    assert_allclose(last.aic, model.aic)
    by_mean = np.nan_to_num(x[0] - np.nanmean(x[0, known]))[known]
    assert_allclose(alone[0].aic, sm.Logit(Y[known], sm.add_constant(by_mean)).fit(disp=0).aic)


def test_each_step_is_tested_against_the_one_before_among_those_scored(fit_of):
    fit = fit_of(X, np.where(np.arange(N) % 11, Y, np.nan), scored=np.arange(N) > 3)
    steps, _ = logistic_steps(fit, 0, False)
    order = ["abc".index(step.predictor) for step in steps]
    held = [
        cross_validate(
            fit.procedure, fit.data.with_columns(sorted(order[:size])), fit.splits, 0
        ).known
        for size in (1, 2, 3)
    ]
    assert_allclose(
        [step.p for step in steps[1:]], [AUC.compare(*held[k : k + 2])[1] for k in (0, 1)]
    )
    assert_allclose(astuple(steps[2].auc), astuple(AUC.estimate(held[2])))
    assert logistic_steps(replace(fit, learner="ridge"), 0, False) == ([], [])
