"""An event during unequal follow-up is not taken for a yes/no outcome. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest

import prodroma
from prodroma import ProdromaError
from prodroma.outcomes.unequal_follow_up import _many_left_early, refuse_unequal_follow_up
from prodroma.study.outcome import outcome_of
from prodroma.study.population import eligible

from support import QUICK, SHARED, needs_shared, open_cohort

RNG = np.random.default_rng(0)
AGE, ONSET, LEFT = RNG.normal(72, 5, 120), RNG.exponential(8, 120), RNG.uniform(0.5, 9, 120)
TIME, EVENT = np.minimum(ONSET, LEFT), 1 * (ONSET < LEFT)
PEOPLE = pd.DataFrame({"id": [f"P{k}" for k in range(120)], "age": AGE})
START = pd.Timestamp("2010-01-13") + pd.to_timedelta(RNG.integers(0, 900, 120), "D")


def dates(years):
    return (START + pd.to_timedelta(365.25 * years, "D")).strftime("%Y-%m-%d")


DATED = {"converted": EVENT, "baseline_date": dates(0)}


def check(table, text, where=()):
    cohort = open_cohort(table)
    outcome = outcome_of(cohort, text)
    refuse_unequal_follow_up(cohort, outcome, eligible(cohort, where, outcome).members, ())


@pytest.mark.parametrize(
    ("columns", "outcome", "advice"),
    [
        ({"dem": EVENT, "agedem": AGE + TIME}, "dem", "survival(agedem - age, dem)"),
        ({"dem": EVENT, "agedem": AGE + TIME}, "not dem", "survival(agedem - age, dem)"),
        ({"converter": EVENT, "fu_months": 12 * LEFT}, "converter", "(fu_months, converter)"),
        ({"status": 2 * EVENT, "futime": TIME}, "status == 2", "(futime, status == 2)"),
        ({"event": EVENT, "age_at_exit": AGE + TIME}, "event", "(age_at_exit - age, event)"),
        ({"fall": EVENT, "years_to_fall": TIME}, "fall", "survival(years_to_fall, fall)"),
        ({"dem": EVENT, "fu_years": TIME}, "dem and fu_years <= 5", "horizons"),
        (DATED | {"end_date": dates(TIME)}, "converted", "(end_date - baseline_date, converted)"),
        (
            DATED | {"date_of_conversion": dates(TIME).where(EVENT == 1), "last_date": dates(LEFT)},
            "converted",
            "survival(first_of(date_of_conversion - baseline_date, last_date - baseline_date), ",
        ),
    ],
)
def test_it_stops_and_names_the_choice(columns, outcome, advice):
    with pytest.raises(ProdromaError, match="followed for different times") as refusal:
        check(PEOPLE.assign(**columns), outcome)
    assert advice in str(refusal.value)


def test_visits_show_unequal_follow_up_too():
    visits = pd.concat(
        PEOPLE.assign(years=year, age=AGE + year, converter=EVENT)[year <= LEFT]
        for year in range(9)
    )
    with pytest.raises(ProdromaError, match="last visits"):
        check(visits, "converter")


BY_THREE = {"dem": 1 * (ONSET < 3), "fu_years": np.minimum(ONSET, 3 + LEFT / 30)}


@pytest.mark.parametrize(
    ("columns", "outcome", "where"),
    [
        ({"converter": EVENT}, "converter", ()),
        ({"amyloid": EVENT, "fu_years": TIME}, "amyloid", ()),
        ({"smoker": EVENT, "fu_years": TIME}, "smoker", ()),
        (BY_THREE, "dem", ()),
        (DATED | {"end_date": dates(3 + LEFT / 30)}, "converted", ()),
        (BY_THREE, "dem == 0", ()),
        ({"dem": EVENT, "fu_years": TIME}, "dem and fu_years <= 5", ("dem or fu_years >= 5",)),
    ],
)
def test_other_yes_no_outcomes_pass(columns, outcome, where):
    check(PEOPLE.assign(**columns), outcome, where)


def test_a_study_stops_unless_the_user_insists():
    table = PEOPLE.assign(dem=EVENT, agedem=AGE + TIME)
    with pytest.raises(ProdromaError, match=r'insist_on = \["dem"\]'):
        prodroma.fit(table, "dem", predictors=["age"], **QUICK)
    run = prodroma.fit(table, "dem", predictors=["age"], insist_on=["dem"], **QUICK)
    assert run.results.main.n == 120


@needs_shared
def test_paquids_dem_stops():
    with pytest.raises(ProdromaError, match=r"survival\(agedem - age, dem\)"):
        check(SHARED / "data" / "paquid", "dem")


@pytest.mark.parametrize(
    ("early", "free", "is_many"), [(5, 49, True), (5, 50, False), (4, 9, False)]
)
def test_many_left_early_if_five_and_over_a_tenth_did_by_three_quarters_of_the_time(
    early, free, is_many
):
    time, had = np.repeat([4, 2.9, 3.1], [10, early, free - early]), np.arange(10 + free) < 10
    assert _many_left_early(time, had, ~had) == is_many
    untimed = np.where(had, np.nan, np.where(time > 3, 4, time))
    assert _many_left_early(untimed, had, ~had) == is_many
    assert not _many_left_early(time * np.nan, had, ~had)
