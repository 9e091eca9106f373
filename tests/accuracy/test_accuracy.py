"""Diagnostic accuracy against R (scripts/accuracy_reference.R) and against known truths."""

import json
import tomllib
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import prodroma
from prodroma import ProdromaError
from prodroma.risks.blood import load_blood_test
from prodroma.stats import zones

from support import SHARED, needs_shared

R = json.loads((Path(__file__).parent / "reference.json").read_text("utf-8"))
TABLE = pd.DataFrame(R["data"])


def first(*arguments, **keys):
    return prodroma.accuracy(*arguments, **keys).results.analyses[0]


def test_zones_at_stated_cutoffs_agree_with_r():
    found = first(TABLE, "high", "y", cutoffs=(0.18, 0.3))
    assert (found.zones.lower, found.zones.upper) == (0.18, 0.3)
    for key in ("ppv", "npv", "intermediate"):
        assert_allclose(astuple(getattr(found.zones, key)), R[key], rtol=1e-9)
    ratios = [astuple(row.likelihood_ratio) for row in found.zones.table]
    assert_allclose(ratios, R["ratios"], rtol=1e-5)
    assert_allclose(astuple(zones.exact_share(3, 47)), R["exact"], rtol=1e-9)


def test_areas_chosen_cutoffs_and_comparisons_agree_with_proc():
    keys = {"positive": {"low": "below"}, "sensitivity": 0.9, "specificity": 0.9}
    results = prodroma.accuracy(TABLE, ["high", "low"], "y", **keys).results
    for each in results.analyses:
        assert_allclose(astuple(each.performance["auc"]), R["auc"][each.name], rtol=1e-9)
        assert_allclose([each.zones.lower, each.zones.upper], R["chosen"][each.name], rtol=1e-9)
    paired = results.comparisons[0]
    assert paired.p == pytest.approx(R["paired"]["p"], rel=1e-6)
    assert_allclose(astuple(paired.difference)[1:], R["paired"]["interval"], rtol=1e-9)
    row = next(r for r in results.descriptions[0].characteristics if r.label == "high")
    assert row.is_skewed and row.cells[0][0].quartiles == pytest.approx(R["quartiles"], rel=5e-3)


@given(st.integers(0, 10**6), st.sampled_from([0.5, 0.8, 0.95]), st.integers(0, 2))
def test_each_persons_cutoff_is_the_one_chosen_without_them(seed, target, digits):
    rng = np.random.default_rng(seed)
    positive = np.arange(30) < 14
    score = (rng.normal(size=30) + positive).round(digits)
    misses = int((1 - target) * 14 + 1e-9)
    found = zones.for_sensitivity(positive, score, target).without_each
    for person in range(30):
        others = np.arange(30) != person
        anchor = np.sort(score[others & positive])[misses]
        if (lower := score[others & (score < anchor)]).size:
            assert found[person] == pytest.approx((anchor + lower.max()) / 2)
        else:
            assert found[person] < anchor


def test_noise_is_no_better_than_chance_at_chosen_cutoffs():
    rng, sums = np.random.default_rng(0), []
    positive = np.arange(40) < 20
    for _ in range(1500):
        score = rng.normal(size=40)
        called = score >= zones.for_sensitivity(positive, score, 0.9).without_each
        sums.append(called[positive].mean() + (~called[~positive]).mean())
    # In the people who chose it, the sum is 1.04.
    assert np.mean(sums) == pytest.approx(1, abs=0.015)


def test_cutoffs_chosen_in_some_are_judged_in_the_others_alone():
    table = TABLE.assign(part=np.arange(len(TABLE)) % 2)
    found = first(table, "high", "y", choose_in="part == 0")
    own = first(table[table.part == 0], "high", "y").zones
    assert (found.zones.lower, found.zones.upper, found.n) == (own.lower, own.upper, 120)
    rest = table[table.part == 1]
    assert found.zones.ppv.estimate == pytest.approx(rest.y[rest.high >= own.upper].mean())


def test_predictive_values_at_the_cohorts_own_prevalence_are_its_own():
    found = first(TABLE, "high", "y", cutoffs="0.18,0.3", prevalence=TABLE.y.mean())
    for key in ("ppv", "npv", "intermediate"):
        there, here = getattr(found.prevalences[0], key), getattr(found.zones, key)
        assert there.estimate == pytest.approx(here.estimate) and there.low < here.estimate


@pytest.mark.parametrize(
    ("cutoffs", "negative", "positive"),
    [
        ("<0.18,>0.3", TABLE.high < 0.18, TABLE.high > 0.3),
        ("≤0.18, >0.3", TABLE.high <= 0.18, TABLE.high > 0.3),
        ("0,18; 0,3", TABLE.high <= 0.18, TABLE.high >= 0.3),
        (0.25, TABLE.high < 0.25, TABLE.high >= 0.25),
        (">0.25", TABLE.high <= 0.25, TABLE.high > 0.25),
    ],
)
def test_values_at_a_cutoff_fall_as_written(cutoffs, negative, positive):
    calls = prodroma.accuracy(TABLE, "high", "y", cutoffs=cutoffs).calls.call
    assert list(calls == "negative") == list(negative)
    assert list(calls == "positive") == list(positive)


@pytest.mark.parametrize("marker", ["high", "log(high)"])
def test_values_beyond_an_assays_limits_stay_ordered(marker):
    cells = TABLE.high.astype("str").mask(TABLE.high < 0.15, "<0.15").mask(TABLE.high > 0.4, ">0.4")
    ordered = TABLE.assign(high=TABLE.high.clip(0.149, 0.401))
    found = first(TABLE.assign(high=cells), marker, "y")
    assert found.performance == first(ordered, "high", "y").performance
    assert (
        found.performance
        != first(ordered.assign(high=cells.str.strip("<>")), "high", "y").performance
    )
    with pytest.raises(ProdromaError, match=r"such as <0\.15"):
        first(TABLE.assign(high=cells), "high", "y", cutoffs=(0.1, 0.3))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"marker": "low"}, "points the other way.*--positive below"),
        ({"positive": "below"}, "points the other way.*--positive above"),
        ({"cutoffs": (180, 300)}, "nearly everyone is negative.*another unit"),
        ({"cutoffs": "0.00018,0.0003"}, "nearly everyone is positive.*another unit"),
        ({"cutoffs": (0.3, 0.18)}, "are crossed"),
        ({"cutoffs": "0,25"}, "decimal points"),
        ({"cutoffs": 0.2, "sensitivity": 0.9}, "for choosing cut-offs"),
        ({"marker": ["high", "low"], "cutoffs": 0.2}, "one marker's unit"),
        ({"outcome": "low"}, "yes/no reference standard"),
        ({"outcome": "diagnosis == 'mci'", "blood_test": {"settings": "primary"}}, "gets none"),
        ({"where": "high > 0.9"}, "Among those to be scored"),
        ({"marker": "high * (1 + 999 * (site == 'B'))"}, "different units or assays"),
        ({"marker": "high * (1 + 9 * (site == 'B'))"}, "different units or assays"),
    ],
)
def test_mistakes_get_a_clear_message(keys, message):
    table = TABLE.assign(site=["A", "B"] * 120, diagnosis=["CN", "MCI"] * 120)
    with pytest.raises(ProdromaError, match=message):
        prodroma.accuracy(table, **{"marker": "high", "outcome": "y", **keys})


def test_a_yes_or_no_test_is_cut_between_its_values():
    found = first(TABLE, "high > 0.25", "y").zones
    assert found.sensitivity.estimate == pytest.approx((TABLE.high > 0.25)[TABLE.y == 1].mean())


def test_thin_zones_and_crossed_choices_are_explained():
    assert "Too few people" in " ".join(first(TABLE, "high", "y", cutoffs=(0.2, 1.0)).notes)
    crossed = first(TABLE, "high", "y", sensitivity=0.6, specificity=0.6)
    assert "crossed" in crossed.notes[0]
    assert crossed.zones.lower == crossed.zones.upper and crossed.zones.intermediate.estimate == 0


def test_the_criteria_follow_the_definite_results():
    # The counts of Elecsys pTau217: 93% and 92% of definite results, with 19.9% intermediate.
    counts = {(0, 1): 21, (0, 0): 424, (1, 1): 72, (1, 0): 119, (2, 1): 285, (2, 0): 37}
    table = pd.DataFrame([row for row, n in counts.items() for _ in range(n)], columns=["x", "y"])
    found = first(table, "x", "y", cutoffs=(0.5, 1.5))
    assert [(each.is_met, each.is_sure) for each in found.criteria] == [(True, False)] * 3
    single = first(table, "x", "y", cutoffs=0.5)
    assert [each.short_of for each in single.criteria] == [["specificity"]] * 3


def test_the_command_writes_a_blood_test_that_risk_reads(cli, tmp_path, blank_figures):
    TABLE.assign(age=np.linspace(61, 79, 240).round(1), diagnosis="MCI").to_csv(tmp_path / "a.csv")
    options = ["--marker", "high", "--outcome", "y", "--cutoffs", "0.14,0.3"]
    assert not cli("accuracy", tmp_path / "a.csv", *options, "-o", tmp_path / "out")[0]
    stored = json.loads((tmp_path / "out/results.json").read_text("utf-8"))["analyses"][0]
    missed = int((TABLE.y & (TABLE.high <= 0.14)).sum())
    assert 0 < missed < 5 and stored["zones"]["table"][0]["with_outcome"] is None
    assert pd.read_csv(tmp_path / "out/private/tables/zones.csv")["With the outcome"][0] == missed
    file = tmp_path / "out" / stored["blood_test"]
    assert file.parent.name == "private" and tomllib.loads(file.read_text("utf-8"))["ages"] == [
        61,
        79,
    ]
    risk = prodroma.risk(70, "mci", blood_test=file, blood_result="positive")
    assert risk.likelihood_ratio.estimate == pytest.approx(R["ratios"][2][0])
    with pytest.raises(ProdromaError, match="not studied"):
        prodroma.risk(70, "normal", blood_test=file, blood_result="positive")


def test_elecsys_has_its_counts_by_care_setting():
    test = load_blood_test("elecsys-ptau217")
    for result, whole in test.counts.items():
        parts = [each[result] for each in test.by_setting.values()]
        assert sum(part.with_amyloid for part in parts) == whole.with_amyloid
        assert sum(part.without_amyloid for part in parts) == whole.without_amyloid
    keys = {"blood_test": "elecsys-ptau217", "blood_result": "positive", "setting": "primary"}
    ratio = prodroma.risk(70, "mci", **keys).likelihood_ratio.estimate
    assert ratio == pytest.approx((36 / 51) / (10 / 187))


@needs_shared
def test_baders_csf_markers_agree_with_scikit_learn():
    from sklearn.metrics import roc_auc_score

    path = SHARED / "data/bader-csf/bader_csf.csv"
    outcome = "`primary biochemical AD classification` == 'biochemical AD'"
    found = prodroma.accuracy(path, ["csf_ptau", "csf_ab42"], outcome).results.analyses
    table = pd.read_csv(path)
    for each, column, sign in zip(found, ["p-tau [ng/L]", "Abeta-42 [ng/L]"], [1, -1], strict=True):
        known = table.dropna(subset=column)
        is_ad = known["primary biochemical AD classification"] == "biochemical AD"
        expected = roc_auc_score(is_ad, sign * known[column])
        assert each.performance["auc"].estimate == pytest.approx(expected)


def test_limits_that_differ_between_laboratories_are_not_ranked_as_values():
    def limited(limit, every):
        is_under = (TABLE.high < limit) & (TABLE.index % every == 0)
        return TABLE.assign(high=TABLE.high.astype("str").mask(is_under, f"<{limit}"))

    with pytest.raises(ProdromaError, match="as when laboratories differ"):
        first(limited(0.45, 2), "high", "y", cutoffs=0.5)
    common = first(limited(0.45, 2), "max(high, 0.45)", "y", cutoffs=0.5)
    assert common.performance == first(TABLE, "max(high, 0.45)", "y", cutoffs=0.5).performance
    with pytest.raises(ProdromaError, match=r"such as <0\.2,"):
        first(limited(0.2, 8), "high", "y")
    assert any("as if at the limit" in note for note in first(limited(0.2, 60), "high", "y").notes)


def test_a_site_with_more_disease_is_not_taken_for_another_unit():
    is_b = (TABLE.y == 1) ^ (TABLE.index % 8 == 0)
    table = TABLE.assign(site=np.where(is_b, "B", "A"), high=TABLE.high * (1 + 4 * TABLE.y))
    assert table.high[is_b].median() > 5 * table.high[~is_b].median()
    assert first(table, "high", "y").n == len(TABLE)


def test_markers_share_their_subgroups():
    age = np.linspace(55, 90, len(TABLE))
    table = TABLE.assign(age=age, low=TABLE.low.mask(age > 75))
    found = prodroma.accuracy(table, ["high", "low"], "y", positive={"low": "below"}).results
    one, other = ([row.group for row in each.subgroups] for each in found.analyses)
    assert one == other and len(one) == 2


def test_an_event_during_unequal_follow_up_is_no_reference_standard():
    years = np.random.default_rng(0).uniform(0.5, 9, len(TABLE))
    table = TABLE.assign(converted=TABLE.y, fu_years=years)
    with pytest.raises(ProdromaError, match="followed for different times"):
        first(table, "high", "converted")
    assert first(table, "high", "converted", insist_on="converted").n == first(TABLE, "high", "y").n
