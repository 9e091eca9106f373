"""However a table tells of deaths, the risks allow for them. The clinic is simulated."""

import numpy as np
import pandas as pd
import pytest
from study.test_onsets import BENCHMARK, CLINICS, DEMENTIA, attend

from prodroma import ProdromaError
from prodroma.study.outcome import outcome_of

from support import open_cohort

VISITS = attend(CLINICS["death"], 200, 0)[0]
DEATH = VISITS.pop("years_to_death")


def dates(years):
    start = pd.Timestamp("2012-01-01") + pd.to_timedelta(VISITS.id, "D")
    return (start + pd.to_timedelta((365.25 * years).round(), "D")).dt.strftime("%Y-%m-%d")


def onsets(table, death=None):
    return outcome_of(open_cohort(table), DEMENTIA, death).onsets


def assert_same(found, expected):
    assert expected.died.sum() > 50 and (found.died == expected.died).all()
    np.testing.assert_allclose(found.end, expected.end, atol=0.01)


@pytest.mark.parametrize(
    ("header", "death"), [("Date of death", None), ("DOD", None), ("left", "left")]
)
def test_a_date_of_death(header, death):
    table = VISITS.drop(columns="years").assign(date=dates(VISITS.years), **{header: dates(DEATH)})
    assert_same(onsets(table, death), onsets(VISITS.assign(years_to_death=DEATH)))


def test_dates_of_death_need_one_of_baseline():
    table = VISITS.assign(date_of_death=dates(DEATH))
    with pytest.raises(ProdromaError, match="no column dates the baseline"):
        onsets(table)
    assert not onsets(table, "").died.any()
    found = onsets(table.assign(enrolment_date=dates(0 * VISITS.years)))
    assert_same(found, onsets(VISITS.assign(years_to_death=DEATH)))


def test_a_spreadsheets_numbers_for_dates_are_not_taken_for_days():
    with pytest.raises(ProdromaError, match="does not hold dates"):
        onsets(VISITS.assign(date_of_death=(41000 + 365 * DEATH).round()))


def test_days_to_death():
    found = onsets(VISITS.assign(days_to_death=365.25 * DEATH, vital_status=1 + DEATH.isna()))
    assert_same(found, onsets(VISITS.assign(years_to_death=DEATH)))


@pytest.mark.parametrize("death", [None, "months_to_death"])
@pytest.mark.parametrize(
    ("header", "words"), [("died", ("no", "yes")), ("vital_status", ("alive", "dead"))]
)
def test_a_time_that_the_living_have_too_is_not_their_death(header, words, death):
    """A validation names the model's column, and must read it as the fit did."""
    table = VISITS.assign(months_to_death=12 * DEATH.fillna(6))
    found = onsets(table.assign(**{header: np.take(words, 1 * DEATH.notna())}), death)
    assert_same(found, onsets(VISITS.assign(years_to_death=DEATH)))
    with pytest.raises(ProdromaError, match="may be the end of follow-up"):
        onsets(table)


def test_a_vital_status_must_be_in_words():
    dead = DEATH.notna()
    found = onsets(VISITS.assign(vital_status=np.where(dead, "Deceased", "Alive")))
    assert_same(found, onsets(VISITS.assign(died=1 * dead)))
    with pytest.raises(ProdromaError, match="which values of vital_status"):
        onsets(VISITS.assign(vital_status=1 * dead))


def test_death_does_not_compete_with_itself():
    people = pd.DataFrame(
        {"fu_years": np.arange(1, 41) / 4, "vital_status": ["alive", "dead"] * 20}
    )
    people["days_to_death"] = (365 * people.fu_years).where(people.vital_status == "dead")
    found = outcome_of(open_cohort(people), "survival(fu_years, vital_status == 'dead')")
    assert found.values.event.tolist() == [0, 1] * 20


def test_undated_deaths_do_not_pass_for_unseen_onsets():
    """Those of people who had left count too soon, so the risks are a little low."""
    errors = BENCHMARK["errors"](CLINICS["death undated, leaving, dropout"], 3000, 0)
    assert np.abs(errors).max() < 0.03
