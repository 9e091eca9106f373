"""Risks over time against a known truth. The clinics are those of benchmarks/onsets.py."""

import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import prodroma
from prodroma import ProdromaError
from prodroma.report.sections.answer import answer
from prodroma.study.outcome import outcome_of
from prodroma.study.population import eligible

from support import QUICK, ROOT, SHARED, needs_shared, open_cohort

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "onsets.py"))
CLINICS, attend, fitted = (BENCHMARK[name] for name in ("CLINICS", "attend", "fitted"))
DEMENTIA = "time_to(diagnosis == 'dementia')"


def risks(run):
    return [(each.predicted, each.observed.estimate) for each in run.results.main.horizons]


@pytest.mark.parametrize(
    "name",
    [
        "half prompted, dropout",
        "death, faster after onset",
        "death, undated",
        "death by register, leaving",
    ],
)
def test_risks_are_within_a_point_and_a_half_of_the_truth(name):
    assert np.abs(BENCHMARK["errors"](CLINICS[name], 3000, 0)).max() < BENCHMARK["TOLERANCE"]


def test_noise_scores_at_chance_between_visits():
    figures = []
    for seed in range(12):
        table, _ = attend(CLINICS["death by register, dropout"], 300, seed)
        noise = np.random.default_rng(100 + seed).normal(size=(300, 2))
        table[["marker", "frailty"]] = noise[table.id]
        timed = fitted(table, DEMENTIA, horizons=[3]).results.main
        worse = fitted(table, "worsens(diagnosis, 3)").performance["auc"]
        found = (timed.performance["concordance"], timed.horizons[0].performance["auc"], worse)
        figures.append([each.estimate for each in found])
    assert_allclose(np.mean(figures, axis=0), 0.5, atol=0.03)


def test_a_table_can_state_the_last_visit_without():
    table, onset = attend(CLINICS["death, two-yearly"], 2500, 1)
    is_ill = table.diagnosis == "dementia"
    people = table.groupby("id")[["marker", "frailty", "years_to_death"]].first()
    people["well"] = 365.25 * table[~is_ill].groupby("id").years.max()
    people["found"] = 365.25 * table[is_ill].groupby("id").years.min()
    people["alive"] = people.pop("years_to_death").fillna(6)
    outcome = "survival(first_of(found, well), not missing(found), last_without=well, unit='days')"
    run = fitted(people, outcome, horizons=[3], death="survival(alive, alive < 6)")
    assert run.results.main.n == 2500 and run.results.main.interval_censored
    assert_allclose(risks(run), np.mean(onset <= 3), atol=0.015)
    with pytest.raises(ProdromaError, match="who died but not when"):
        fitted(people, outcome, death="alive < 6")
    with pytest.raises(ProdromaError, match="last_without comes after"):
        fitted(people, "survival(well, marker > 0, last_without=found, unit='days')")


def test_another_diagnosis_can_compete():
    rng = np.random.default_rng(0)
    own, rival = rng.exponential([[6], [4]], (2, 2500))
    person, years = np.repeat(np.arange(2500), 6), np.tile(np.arange(6.0), 2500)
    cause = np.where(own < rival, "ours", "other")[person]
    table = pd.DataFrame(rng.normal(size=(2500, 2))[person], columns=["marker", "frailty"]).assign(
        id=person,
        years=years,
        state=np.where(years < np.minimum(own, rival)[person], "well", cause),
    )
    run = fitted(table, "time_to(state == 'ours')", death="state == 'other'", horizons=[3.5])
    assert_allclose(risks(run), np.mean((own < rival) & (own <= 3.5)), atol=0.015)


@pytest.mark.parametrize("told_by", ["a row", "a whole age"])
def test_deaths_count_however_they_are_told(told_by):
    table, onset = attend(CLINICS["death"], 2000, 2)
    died = table.pop("years_to_death")
    if told_by == "a row":
        rows = table.assign(years=died, diagnosis="dead").dropna().drop_duplicates("id")
        table = pd.concat([table, rows]).rename(columns={"diagnosis": "state"})
        run = fitted(table, "time_to(state == 'dementia')", death="state == 'dead'", horizons=[3])
    else:
        start = 70 + table.id % 100 / 7
        table = table.assign(age=start + table.years, age_at_death=np.floor(start + died))
        run = fitted(table, DEMENTIA, horizons=[3])
    assert run.results.main.n > 1990
    assert_allclose(risks(run), np.mean(onset <= 3), atol=0.015)


def test_leaving_after_diagnosis_is_noted_where_it_cannot_be_allowed_for():
    for name, is_noted in (("leaving after diagnosis", True), ("missed visits and dropout", False)):
        cohort = open_cohort(attend(CLINICS[name], 400, 0)[0])
        assert bool(outcome_of(cohort, "at(diagnosis, 3) == 'dementia'").notes) == is_noted


@pytest.mark.parametrize("outcome", ["at(diagnosis, 3) == 'dementia'", "not worsens(diagnosis, 3)"])
def test_a_later_diagnosis_is_refused_where_the_diagnosed_leave(outcome):
    table = attend(CLINICS["leaving after diagnosis"], 300, 0)[0]
    with pytest.raises(ProdromaError, match=r"worsens\(diagnosis == 'dementia', 3\)"):
        fitted(table, outcome)
    keys = {"predictors": ["marker"], "learners": ["glm"], "jobs": 1, "progress": False}
    came = prodroma.fit(table, outcome, validation={"dropout": "ignore", "repeats": 1}, **keys)
    assert came.results.main.n == table.years.between(2.25, 3.75).sum()


def test_only_visits_that_symptoms_bring_forward_move_an_onset():
    for name, clinic in CLINICS.items():
        notes = outcome_of(open_cohort(attend(clinic, 500, 0)[0]), DEMENTIA).notes
        assert any("brought them forward" in note for note in notes) == bool(clinic.prompted), name


def test_deaths_long_after_the_last_contact_are_counted_in_a_note():
    table = timed_table()
    late = (table.status == 0) & (table.index % 2 == 0)
    cohort = open_cohort(table.assign(death_years=(table.t + 3).where(late)))
    (note,) = outcome_of(cohort, "survival(t, status == 1)", "death_years").notes
    assert note.startswith(f"{late.sum()} deaths came over 2 years")


VISITS = pd.DataFrame(
    [
        *[("left ill", 0, "mci", 27, None), ("left ill", 1, "dementia", 22, None)],
        *[("left well", 0, "mci", 27, None), ("left well", 1, "mci", 27, None)],
        *[("missed", 0, "mci", 27, None), ("missed", 5, "dementia", 20, None)],
        *[("back", 0, "cn", 29, None), ("back", 1, "mci", 26, None), ("back", 3, "cn", 29, None)],
        *[("no start", 0, None, None, None), ("no start", 3, "mci", 25, None)],
        *[("untested", 0, "mci", 28, None), ("untested", 3, None, None, None)],
        ("died early", 0, "mci", 26, 0.5),
    ],
    columns=["id", "years", "diagnosis", "mmse", "years_to_death"],
)


def outcomes(text):
    cohort = open_cohort(VISITS)
    target = outcome_of(cohort, text)
    known = {who: y for who, y in zip(cohort.ids, target.values.data, strict=True) if y == y}
    return known, [step.reason for step in eligible(cohort, (), target).known(target).flow]


def test_each_person_is_counted_or_set_aside_for_their_own_reason():
    window = "the window of 2.25 to 3.75 years"
    reasons = [
        "no value at baseline for the outcome to start from",
        f"seen in {window}, but not measured",
        f"no visit in {window}, though seen after it",
        f"last seen before {window}",
    ]
    assert outcomes("worsens(diagnosis, 3)") == (
        {"left ill": 1, "back": 0, "died early": 0},
        reasons,
    )
    known, flow = outcomes("change(mmse, 3) < 0")
    assert known == {"back": 0} and flow == [reasons[0], "died before year 3", *reasons[1:]]
    known = outcomes(DEMENTIA)[0]
    assert (known["left ill"], known["missed"], known["died early"]) == (0.5, 2.5, 0.5)


def test_the_report_states_the_window():
    run = fitted(attend(CLINICS["death"], 300, 0)[0], "worsens(diagnosis, 2)")
    assert "1.5 to 2.5 years" in answer(run.results, run.results.main)[0]


def timed_table(n=300, crossing=False):
    rng = np.random.default_rng(0)
    marker, frailty = rng.normal(size=(2, n))
    shape = np.where(marker > 0, 3, 0.7) if crossing else 1
    onset = 4 * (rng.exponential(size=n) / np.exp(0.6 * frailty)) ** (1 / shape)
    waits = np.array([rng.uniform(2, 9, n), onset, rng.exponential(8, n)])
    table = pd.DataFrame({"marker": marker, "frailty": frailty, "age": rng.normal(72, 6, n)})
    return table.assign(t=waits.min(axis=0), status=waits.argmin(axis=0))


def test_any_condition_competes_and_one_that_never_holds_is_said():
    table = timed_table().assign(gone=lambda t: t.status == 2)
    first, second, without, never = (
        fitted(table, "survival(t, status == 1)", death=death, horizons=[4])
        for death in ("status == 2", "gone", "", "status == 3")
    )
    assert risks(first) == risks(second) and risks(first)[0][1] < risks(without)[0][1] - 0.05
    assert "Nobody has the competing event" in never.results.main.notes[0]


def test_hazards_that_cross_are_noted():
    plain, crossing = (
        fitted(timed_table(500, each), "survival(t, status == 1)").results.main
        for each in (False, True)
    )
    assert [row.df for row in plain.proportional_hazards] == [1, 1, 2] and not plain.notes
    assert "the effect of marker changes" in crossing.notes[0]


@pytest.mark.parametrize(
    ("header", "factor", "time"),
    [
        ("fu_days", 365.25, "fu_days"),
        ("fu_days", 365.25, "fu_days / 365.25"),
        ("fu_days", 365.25, "fu_days / 7"),
        ("Follow-up (mo)", 12, "`Follow-up (mo)`"),
        ("SurvWeeks", 365.25 / 7, "min(SurvWeeks, 9999)"),
        ("span", 12, "span / 12"),
        ("span", 1, "(age + span) - age"),
    ],
)
def test_a_time_is_read_in_its_own_unit(header, factor, time):
    table = timed_table().assign(**{header: lambda t: t.t * factor})
    assert_allclose(open_cohort(table).evaluate(f"survival({time}, status == 1)").data, table.t)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y"])
@pytest.mark.parametrize("time", ["stop - start", "(stop - start) / 365.25"])
def test_a_time_can_be_a_difference_of_dates(spelling, time):
    table = timed_table()
    start = pd.Series(pd.date_range("2005-01-01", periods=len(table), freq="3D"))
    days = np.ceil(table.t * 365.25)
    stop = start + pd.to_timedelta(days, "D")
    dated = table.assign(start=start.dt.strftime(spelling), stop=stop.dt.strftime(spelling))
    cohort = open_cohort(dated.assign(stop=dated.stop.mask(table.index == 3)))
    found = cohort.evaluate(f"survival({time}, status == 1)").data
    assert_allclose(found, days.mask(table.index == 3) / 365.25)
    with pytest.raises(ProdromaError, match="stop holds dates"):
        cohort.evaluate("stop - age")


@pytest.mark.parametrize(
    ("column", "outcome", "message"),
    [
        ("t * 365", "survival(span, status == 1)", "unit of span is not known"),
        ("t * 12", "survival(span, status == 1)", "unit of span is not known"),
        ("t * 365", "survival(span, status == 1, unit='years')", "over 60 years"),
        ("t", "survival(span, status == 1, unit='days')", "a few weeks at most"),
        ("t", "survival(span, status == 1, unit='hours')", "unit must be"),
        ("age + t", "survival(span, status == 1)", "looks like ages"),
        ("2010 + t", "survival(span, status == 1)", "looks like ages or dates"),
        ("t.where(status == 1)", "survival(span, status == 1)", "without the event have no time"),
        ("t * (status == 1)", "survival(span, status == 1)", "without the event have no time"),
        ("t.where(status == 1)", "survival(span, span > 0)", "have no time"),
        ("1 + (status == 1)", "survival(t, span)", "one of: span == 1, span == 2$"),
        ("status", "survival(t, span)", "one of: span == 0, span == 1, span == 2$"),
        ("1 + (status == 1)", "survival(t, span > 0)", "nobody would be censored"),
        ("status + 7 * (status == 2)", "span", r"missing = \[9\]"),
        ("status + 6 * (status == 2)", "span", r"missing = \[8\]"),
        ("status - 3 * (status == 2)", "span", r"missing = \[-1\]"),
    ],
)
def test_an_outcome_that_could_be_misread_stops(column, outcome, message):
    table = timed_table()
    with pytest.raises(ProdromaError, match=message):
        fitted(table.assign(span=table.eval(column, engine="python")), outcome)


@needs_shared
def test_paq1000_has_more_dementia_than_its_diagnoses_show():
    keys = {"predictors": ["e", "certif"], "horizons": [10], "learners": ["glm"], "progress": False}
    keys["validation"] = {"repeats": 1, "folds": 3}
    table = pd.read_csv(SHARED / "data" / "paq1000" / "Paq1000.txt", sep=" ")
    table["until"] = ((table.l + table.r) / 2).where(table.dementia == 1, table.t)
    diagnosed = prodroma.fit(table, "survival(until - e, dementia)", **keys)
    # With onset at mid-interval, R's survfit gives this too.
    assert round(risks(diagnosed)[0][1], 3) == 0.113
    outcome = "survival(r - e, dementia, last_without=l - e)"
    run = prodroma.fit(table, outcome, death="survival(t - e, death)", **keys)
    assert run.results.main.n == 1000 and 0.15 < risks(run)[0][1] < 0.25


def test_worsening_by_a_year_that_falls_between_most_visits():
    table, onset = attend(BENCHMARK["Clinic"](gap=2, jitter=0.3, dropout_rate=0.08), 3000, 0)
    run = fitted(table, "worsens(diagnosis, 3)")
    risk = prodroma.predict(run, table[table.years == 0]).probability.mean()
    assert risk == pytest.approx(np.mean(onset <= 3), abs=0.015)


@pytest.mark.parametrize("learner", ["glm", "ridge"])
def test_the_printed_equation_gives_the_risks(learner):
    table = attend(CLINICS["two-yearly"], 300, 0)[0].assign(marker=lambda t: t.marker + 5)
    keys = {"predictors": ["marker", "frailty"], "horizons": [3], "jobs": 1}
    run = prodroma.fit(table, DEMENTIA, **QUICK | keys | {"learners": [learner]})
    people, found = table[table.years == 0], run.results.main
    score = sum(row.coefficient.estimate * people[row.term] for row in found.coefficients)
    by_hand = 1 - np.exp(-found.baseline_hazard[0].cumulative * np.exp(score))
    assert_allclose(prodroma.predict(run, people).probability, by_hand, atol=1e-3)


@pytest.mark.parametrize("name", ["last_mmse", "final_cdr", "MMSE_y3", "n_visits", "days_in_study"])
def test_a_predictor_named_after_follow_up_is_refused(name):
    table = attend(CLINICS["two-yearly"], 100, 0)[0].assign(**{name: lambda t: t.id % 3})
    with pytest.raises(ProdromaError, match=f"{name} cannot be a predictor"):
        prodroma.fit(table, DEMENTIA, predictors=[name], **QUICK)
