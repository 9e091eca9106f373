"""A later scan or sample is never a baseline predictor. All values are invented."""

import numpy as np
import pandas as pd
import pytest

from prodroma.errors import ProdromaError

from support import open_cohort

FLAT = pd.DataFrame({"id": ["a", "b"], "mmse": [29, 27]})
DATES = ["2018-01-20", "2020-01-20"]
SCANS = {"hippocampus": [7000, 6500], "mri_library": "lib1"}
SAMPLES = {"plasma_ptau217": [0.2, 0.9]}


def at_baseline(cohort, marker, **times):
    """a was measured at baseline, and b only two years later."""
    table = pd.DataFrame({"id": ["a", "b"], **marker, **times})
    return open_cohort([cohort, table]).evaluate(next(iter(marker))).data


@pytest.mark.parametrize("marker", [SCANS, SAMPLES])
@pytest.mark.parametrize("header", ["baseline_date", "Date of enrolment", "consent_date"])
@pytest.mark.parametrize("beside", [{}, {"mri_date": DATES}])
def test_a_date_of_baseline_times_a_row(marker, header, beside):
    found = at_baseline(FLAT.assign(**{header: "2018-01-15"}, **beside), marker, date=DATES)
    assert list(np.isnan(found)) == [False, True]


@pytest.mark.parametrize(
    ("marker", "times"),
    [
        (SCANS, {"visit": ["bl", "m24"]}),
        (SCANS, {"visit": ["bl", "m24"], "date": DATES}),
        (SCANS, {"visit": [1, 2]}),
        (SCANS, {"years": [0, 2]}),
        (SAMPLES, {"visit": ["bl", "m24"]}),
        (SAMPLES, {"visit": [0, 1]}),
    ],
)
def test_a_table_without_times_is_at_baseline_and_no_later(marker, times):
    assert list(np.isnan(at_baseline(FLAT, marker, **times))) == [False, True]


@pytest.mark.parametrize("visit", ["m24", 5])
def test_a_table_of_later_visits_alone_is_not_baseline(visit):
    with pytest.raises(ProdromaError, match="only later visits"):
        at_baseline(FLAT, SAMPLES, visit=visit)


def test_two_tables_without_times_must_agree_in_age():
    assert list(at_baseline(FLAT.assign(age=70), SCANS, age=70.4)) == [7000, 6500]
    with pytest.raises(ProdromaError, match="not those at baseline"):
        at_baseline(FLAT.assign(age=70), SCANS, age=72)


def test_a_visit_is_not_joined_to_its_namesake_of_another_year():
    cohort = FLAT.assign(visit="bl", date=DATES[0])
    assert list(at_baseline(cohort, SCANS, visit="bl", date="2018-06-20")) == [7000, 6500]
    with pytest.raises(ProdromaError, match="over a year from that of the same visit"):
        at_baseline(cohort, SCANS, visit="bl", date=DATES[1])


def test_a_scan_that_was_failed_by_eye_is_not_used():
    assert list(np.isnan(at_baseline(FLAT, SCANS, scan_status=["ok", "Failed"]))) == [False, True]
    with pytest.raises(ProdromaError, match="'exclude' is no status"):
        at_baseline(FLAT, SCANS, scan_status=["ok", "exclude"])


@pytest.mark.parametrize("stated", [{}, {"at_baseline": "DataFrame 1"}])
def test_saying_that_the_cohort_is_at_baseline_does_not_put_later_scans_there(stated):
    tables = [
        FLAT.assign(age=70),
        pd.DataFrame({"id": FLAT["id"], **SCANS, "age": 72, "date": DATES[1]}),
    ]
    with pytest.raises(ProdromaError, match='at_baseline = "DataFrame 2"'):
        open_cohort(tables, **stated)
    assert len(open_cohort(tables, at_baseline="DataFrame 2").evaluate("hippocampus").data) == 2


def test_a_first_scan_that_is_only_taken_for_baseline_is_said_to_be():
    scans, said = (
        pd.DataFrame({"id": FLAT["id"], **SCANS, "date": DATES}),
        "first row is taken as baseline",
    )
    assert said in str(open_cohort([FLAT, scans]))
    assert said not in str(open_cohort([FLAT.assign(baseline_date="2018-01-15"), scans]))


def test_a_baseline_date_that_a_spreadsheet_left_as_a_number_is_not_passed_over():
    found = at_baseline(FLAT.assign(baseline_date=43115), SCANS, date=DATES)
    assert list(np.isnan(found)) == [False, True]
