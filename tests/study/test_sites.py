"""Leaving out sites, and how much of a figure lies between them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import prodroma
from prodroma import ProdromaError
from prodroma.learners.catalogue import LEARNERS
from prodroma.report.document import document
from prodroma.report.sections.answer import answer
from prodroma.stats.estimate import Z95
from prodroma.stats.meta_analysis import random_effects
from prodroma.validation.cross_validation import cross_validate
from prodroma.validation.dataset import Dataset
from prodroma.validation.fold import Fold
from prodroma.validation.metrics.calls import CALLED_POSITIVE
from prodroma.validation.metrics.probabilities import AUC
from prodroma.validation.procedure import Procedure
from prodroma.validation.schemes.catalogue import SCHEMES

from support import QUICK, SHARED, needs_shared

SCHEME = SCHEMES["leave_site_out"]


def people(sizes=(60, 80, 50, 70), seed=0):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    table = pd.DataFrame(rng.normal(size=(site.size, 2)).round(2), columns=["a", "b"])
    score = table.a * (0.8 + 0.3 * (site % 4)) + rng.logistic(size=site.size)
    names = [f"Clinic {number:02}" for number in site]
    return table.assign(site=names, score=score, ill=1 * (score > 0), unit=100 + site)


def fit(table, outcome="ill", validation=(), **keys):
    validation = {"scheme": "leave_site_out"} | dict(validation)
    usual = {"predictors": ["a", "b"], "learners": ["glm"], "jobs": 1, "progress": False}
    return prodroma.fit(table, outcome, validation=validation, **usual | keys).results


def test_each_site_is_predicted_from_the_others_and_pooled():
    table = people()
    # People who only widen training must leave with their site.
    found = fit(table, where="b > -1", training={"wide": {"train_on": "everyone"}}).main
    for site in found.sites:
        others, own = table[table.site != site.name], table.query("site == @site.name and b > -1")
        model = LogisticRegression(C=np.inf, tol=1e-9).fit(others[["a", "b"]], others.ill)
        risk = model.predict_proba(own[["a", "b"]])[:, 1]
        assert site.n == len(own)
        assert site.performance["auc"].estimate == pytest.approx(roc_auc_score(own.ill, risk))
        assert site.performance["brier"].estimate == pytest.approx(((risk - own.ill) ** 2).mean())
    areas = [site.performance["auc"] for site in found.sites]
    centre, high = logit(np.transpose([(area.estimate, area.high) for area in areas]))
    expected = random_effects(centre, ((high - centre) / Z95) ** 2)
    pooled, new = found.performance["auc"], found.pooled["auc"].new_site
    assert pooled.estimate == pytest.approx(expit(expected.mean))
    assert (pooled.low, pooled.high) == pytest.approx(expit(expected.confidence))
    assert (new.low, new.high) == pytest.approx(expit(expected.prediction))
    plug_in = found.pooled["auc"].plug_in
    assert (plug_in.low, plug_in.high) == pytest.approx(expit(expected.plug_in))


def test_a_pooled_interval_holds_the_share_that_the_saved_model_calls_positive():
    """All the folds' cut-offs may err one way, which the sites' scatter does not show."""
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=(1200, 1)), np.arange(1200) % 6
    data, glm = by_site(x, 1.0 * (rng.logistic(size=1200) < x[:, 0]), site), LEARNERS["glm"]()
    splits = SCHEME.outer(data, None, 0)
    held = cross_validate(Procedure((glm,), scheme=SCHEME), data, splits, 0)
    own, saved = (np.full((1, *held.predictions.shape), cutoff) for cutoff in (0.5, 0.3))
    found = SCHEME.summarise([CALLED_POSITIVE], replace(held, cutoffs=own, matched=saved), _fine)
    share = found["performance"]["called_positive"]
    assert share.estimate == pytest.approx((held.predictions >= 0.5).mean(), abs=0.01)
    assert share.high > (held.predictions >= 0.3).mean() > 0.75


def _fine(people):
    return None


def by_site(x, y, site):
    names = tuple(map(str, np.unique(site)))
    return replace(Dataset.plain(x, y), sites=site, site_names=names)


def test_inner_folds_hold_whole_sites():
    site = np.arange(240) % 12
    data = by_site(np.arange(240.0)[:, None], np.arange(240) // 120, site)
    procedure = Procedure((LEARNERS["ridge"](),), scheme=SCHEME, inner_folds=4)
    inner = Fold.outer(procedure, data, np.flatnonzero(site == 0), 0).inner
    assert len(inner) == 4
    assert not any({*site[fold.train]} & {0, *site[fold.test]} for fold in inner)


def test_noise_that_marks_the_sites_scores_at_chance():
    learners = tuple(LEARNERS[name]() for name in ("glm", "lasso", "knn"))
    procedure, areas = Procedure(learners, scheme=SCHEME), []
    for seed in range(15):
        rng, site = np.random.default_rng(seed), np.arange(250) % 5
        x = rng.normal(size=(250, 4)) + site[:, None]
        data = by_site(x, rng.random(250) < 0.2 + 0.15 * site, site)
        held = cross_validate(procedure, data, SCHEME.outer(data, None, 0), seed)
        areas.append(SCHEME.summarise([AUC], held, lambda _: None)["performance"]["auc"].estimate)
    assert np.mean(areas) == pytest.approx(0.5, abs=0.03)


def test_sites_that_cannot_be_scored_get_reasons_and_small_ones_are_masked():
    table = people((60, 80, 30, 9, 9, 9, 3))
    table.loc[table.site == "Clinic 02", "ill"] = 0
    table.loc[:6, "site"] = None
    results = fit(table)
    found = results.main
    assert [bool(site.performance) for site in found.sites] == [True, True] + [False] * 5
    assert "one class only" in found.sites[2].reason and "Too few" in found.sites[3].reason
    assert found.sites[-1].n is None and "Clinic 06" not in results.model_dump_json()
    assert (found.smaller_sites.n, found.pooled["auc"].sites) == (60, 3)
    assert [(step.reason, step.people) for step in found.flow] == [("site unknown", 7)]


def test_the_reason_of_a_tiny_site_does_not_give_its_outcome():
    table = people((60, 80, 50, 3))
    found = fit(table.assign(ill=table.ill.where(table.unit < 103, 1))).main
    assert found.sites[-1].reason == "Too few people: fewer than 5."


def test_a_masked_cell_of_the_confusion_matrix_is_not_its_rows_total_less_the_other():
    table = people()
    table["a"] = np.where(table.ill, 3, -3) * np.where(table.index < 8, -1, 1) + table.b
    found = fit(table, predictors=["a"], insist_on=["a"]).main.confusion
    assert 0 < table.ill[:8].sum() < 5 or 0 < (1 - table.ill[:8]).sum() < 5
    for row in (("true_positive", "false_negative"), ("false_positive", "true_negative")):
        assert (found[row[0]] is None) == (found[row[1]] is None)
    assert None in found.values()


def test_two_sites_with_figures_give_no_prediction_interval():
    table = people((60, 80, 30))
    found = fit(table.assign(ill=table.ill * (table.site != "Clinic 02"))).main
    assert found.pooled["auc"].new_site.low is None
    assert "Only two sites" in " ".join(found.notes)


@pytest.mark.parametrize(
    "outcome", ["score", "survival(exp(-score / 4), b > -1)", "classes((score > 1) + (score > -1))"]
)
def test_every_kind_of_outcome_can_leave_out_sites(outcome):
    results = fit(people(), outcome, {"by": "unit"}, predictors=["a"], learners=["ridge"])
    headline = results.main.kind.headline
    assert [site.name for site in results.main.sites] == ["100", "101", "102", "103"]
    assert results.main.performance[headline.key].estimate > headline.chance + 0.1
    ideal = {"mean_error": 0, "observed_expected": 1, "calibration_slope": 1}
    (key,) = ideal.keys() & results.main.pooled.keys()
    assert results.main.performance[key].low < ideal[key] < results.main.performance[key].high
    assert "Sites" in [section.title for section in document(results).sections]


def test_a_class_that_only_one_site_has_is_absent_from_a_fold():
    table = people()
    table["kind"] = np.where((table.site == "Clinic 00") & (table.b > 0), 2, table.ill)
    found = fit(table, "classes(kind)", learners=["glm", "lasso"]).main
    assert [bool(site.reason) for site in found.sites] == [False, True, True, True]
    assert found.classes[2].performance["sensitivity"].estimate == 0
    assert "nothing is pooled" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({}, {"where": "unit < 102"}, "needs at least 3, and these people come from 2"),
        ({"ill": lambda t: t.unit % 2}, {}, "Within each site everyone has the same outcome"),
        ({}, {"predictors": ["a", "site"]}, "site cannot be a predictor when sites are left out"),
        ({}, {"validation": {"folds": 5}}, "folds would do nothing"),
        ({}, {"validation": {"scheme": "kfold", "by": "unit"}}, "by would do nothing"),
    ],
)
def test_what_cannot_be_done_is_refused(change, keys, message):
    with pytest.raises(ProdromaError, match=message):
        fit(people().assign(**change), **keys)


def test_a_cohort_without_sites_is_told_how_to_name_them():
    with pytest.raises(ProdromaError, match="set by ="):
        fit(people().drop(columns="site"))


@pytest.mark.parametrize(("predictor", "low", "high"), [("a", 0, 0.1), ("scanner", 0.8, 1)])
def test_the_default_report_says_what_lies_between_sites(predictor, low, high):
    table, rng = people([200] * 4), np.random.default_rng(1)
    if predictor == "scanner":
        table["scanner"] = table.unit + rng.normal(0, 0.3, len(table))
        table["ill"] = 1 * (rng.random(len(table)) < 0.15 + 0.23 * (table.unit - 100))
    results = fit(table, validation={"scheme": "kfold", "repeats": 2}, predictors=[predictor])
    assert low <= results.main.between_sites.share <= high
    assert "lies between sites" in str(document(results).answer)


@needs_shared
def test_baders_four_sites():
    outcome = "`primary biochemical AD classification` == 'biochemical AD'"
    found = fit(SHARED / "data" / "bader-csf" / "bader_csf.csv", outcome, predictors=["age"]).main
    sites = {site.name: (site.n, bool(site.reason)) for site in found.sites}
    assert sites == {
        "Berlin": (83, False),
        "Kiel": (16, True),
        "Magdeburg": (38, False),
        "Sweden": (60, False),
    }


def test_a_site_with_all_the_cases_cannot_be_left_out():
    table = people().assign(ill=lambda t: t.ill * (t.site == "Clinic 01"))
    with pytest.raises(ProdromaError, match="cannot train a model for Clinic 01"):
        fit(table)


@pytest.mark.parametrize(
    "names",
    [
        ("St. Mary's", "St Mary’s"),
        ("Malmö", "Malmo"),
        ("Site 1", "site_01"),
        ("New York", "New-York"),
    ],
)
def test_one_site_under_two_spellings_is_refused(names):
    with pytest.raises(ProdromaError, match="may be one site"):
        fit(people().replace({"Clinic 00": names[0], "Clinic 02": names[1]}))


def test_sites_that_differ_in_their_numbers_are_apart():
    names = {"Clinic 00": "S1-1", "Clinic 01": "S11", "Clinic 02": "S101", "Clinic 03": "S110"}
    assert len(fit(people().replace(names)).main.sites) == 4


def test_a_forest_earns_nothing_by_recognising_sites():
    """Each site has its own level of the outcome and of b, which says nothing of a new site."""
    rng, table = np.random.default_rng(0), people((50,) * 6)
    site = table.unit - 100
    table = table.assign(
        b=table.b / 10 + site, score=table.a + 3 * (site % 2) + rng.normal(size=300)
    )
    learners = ["glm", "extra_trees"]
    assert fit(table, "score", learners=learners).main.learner == "glm"


def test_inner_folds_leave_out_the_unjudged_with_their_site():
    rng, site = np.random.default_rng(0), np.arange(200) % 4
    data = replace(Dataset.plain(rng.normal(size=(200, 2)), rng.random(200) < 0.5), sites=site)
    procedure = Procedure((LEARNERS["ridge"],), scheme=SCHEME, most_judged=60)
    for inner in Fold.outer(procedure, data, np.flatnonzero(site == 0), 0).inner:
        assert inner.test.size and not set(site[inner.train]) & set(site[inner.test])


def test_an_interval_below_chance_is_not_said_to_include_it():
    table = people((200,) * 3).assign(ill=lambda t: 1 * (t.a + t.b / 9 > 0))
    run = prodroma.fit(table.assign(a=table.a + table.b), "ill", predictors=["a"], **QUICK, jobs=1)
    results = prodroma.validate(run, table.assign(a=-table.a)).results
    assert "worse than chance" in answer(results, results.main)[0]
