"""When each scan was made, and the visit of a cohort that it then joins. All are invented."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mri.test_names import named, touch

from prodroma.errors import ProdromaError
from prodroma.mri.step1_read.images import Source
from prodroma.mri.step1_read.people import identify
from prodroma.mri.step1_read.sources import find_images
from prodroma.mri.step4_measure.atrophy import atrophy_rate
from prodroma.mri.step4_measure.doubts import Scan
from prodroma.mri.step4_measure.table import batch_table

from support import open_cohort, write

FILES = ["p1_a.nii", "p1_b.nii", "p2_a.nii", "p2_b.nii"]
DATES = ["2020-01-15", "2021-01-15", "2020-03-20", "2022-03-20"]
LOG = pd.DataFrame({"scan": FILES, "id": ["p1", "p1", "p2", "p2"], "date": DATES})
LIBRARY = SimpleNamespace(index=SimpleNamespace(name="lib1", protocol="invented"))


def people_of(table, files=FILES):
    return identify(named(*files), table)[0]


def grades(files, people):
    who = people_of(people, files)
    scans = [Scan(name, person, "ok", []) for name, person in zip(files, who, strict=True)]
    return batch_table(scans, LIBRARY).assign(hippocampus=7000 - 100 * np.arange(len(files)))


def clinic(clock):
    times = {
        "date": ["2018-01-15", "2020-01-15", "2021-01-15"],
        "years": [0, 2, 3],
        "visit": ["bl", "m24", "m36"],
    }
    return pd.DataFrame({"id": "sub-1", clock: times[clock], "age": [60, 62, 63], "mmse": 28})


def volumes(*tables):
    found = open_cohort(list(tables)).store.variable("hippocampus").data
    return np.nan_to_num(found).tolist()


@pytest.mark.parametrize(
    ("session", "stated", "clock"),
    [
        ("M24", {}, "visit"),
        ("M24", {}, "years"),
        ("x", {"date": "2020-01-15"}, "date"),
        ("x", {"years": 2}, "years"),
        ("x", {"visit": "m24", "years": 0}, "years"),
        ("20200115", {}, "date"),
    ],
)
def test_a_persons_only_scan_joins_the_visit_at_which_it_was_made(session, stated, clock):
    files = [f"sub-1_ses-{session}_T1w.nii"]
    table = grades(files, pd.DataFrame({"scan": files, **stated}))
    assert volumes(clinic(clock), table) == [0, 7000, 0]


@pytest.mark.parametrize("session", ["1", "M00", "pre"])
def test_a_first_session_joins_any_cohort_at_baseline(session):
    assert volumes(clinic("date"), grades([f"sub-1_ses-{session}_T1w.nii"], None)) == [7000, 0, 0]


def test_an_age_at_enrolment_neither_times_a_later_scan_nor_joins_it():
    files = ["sub-1_ses-M24_T1w.nii", "sub-1_ses-M36_T1w.nii"]
    table = grades(files, pd.DataFrame({"participant_id": ["sub-1"], "age": 60}))
    assert table["age"].tolist() == [62, 63]
    assert volumes(clinic("years"), table) == [0, 7000, 6900]
    dated = pd.DataFrame({"scan": FILES[:2], "id": "sub-1", "date": DATES[:2], "age": 60})
    with pytest.raises(ProdromaError, match="share no clock"):
        volumes(clinic("years"), grades(FILES[:2], dated))


def test_years_from_the_first_scan_are_not_years_from_baseline():
    own = pd.DataFrame({"scan": FILES[:2], "id": "sub-1", "years": [0, 1], "age": [62, 63]})
    with pytest.raises(ProdromaError, match="not those at baseline"):
        volumes(clinic("years"), grades(FILES[:2], own))


@pytest.mark.parametrize("header", ["scan_date", "MRI date", "Acq Date", "DateOfImaging"])
@pytest.mark.parametrize(
    "beside", [{}, {"visit": ["bl", "m06"] * 2}, {"visit_date": ["2019-12-01", "2020-06-01"] * 2}]
)
def test_a_scans_own_date_comes_before_its_visits(header, beside):
    table = LOG.rename(columns={"date": header}).assign(**beside, pet_scan_date="2017-05-05")
    assert [person.date for person in people_of(table)] == DATES


def test_an_empty_column_of_dates_hides_no_other():
    assert [person.date for person in people_of(LOG.assign(scan_date=None))] == DATES


def test_a_date_may_be_in_three_columns():
    parts = {"year": [2020, 2021, 2020, 2022], "month": [1, 1, 3, 3], "day": [15, 15, 20, 20]}
    assert [p.date for p in people_of(LOG.drop(columns="date").assign(**parts))] == DATES
    alone = LOG.drop(columns="date").assign(year=parts["year"])
    assert [person.years for person in people_of(alone)] == [None] * 4


@given(
    order=st.permutations(range(4)),
    lost=st.integers(0, 3),
    header=st.sampled_from(["scan", "t1_path", "T1"]),
    folder=st.sampled_from(["", "/data/", "C:\\mri\\"]),
)
def test_a_slip_in_one_row_costs_no_other_scan_its_date(order, lost, header, folder):
    names = [folder + ("typo.nii" if i == lost else name) for i, name in enumerate(FILES)]
    table = LOG.drop(columns="scan").assign(**{header: names}).iloc[order]
    people, unlisted, _ = identify(named(*FILES), table)
    assert unlisted == [FILES[lost]]
    assert [p.date for p in people] == [None if i == lost else d for i, d in enumerate(DATES)]


def test_age_and_sex_on_a_first_row_hold_for_the_rest():
    people = people_of(LOG.assign(age=[70, None, 60, None], sex=["M", None, "F", None]))
    assert [(p.age, p.sex[0]) for p in people] == [(70, "m"), (71, "m"), (60, "f"), (62, "f")]


def test_a_name_may_end_in_its_visit():
    table = LOG.drop(columns="scan").assign(visit=["a", "b"] * 2)
    assert [person.date for person in people_of(table)] == DATES


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (LOG.drop(columns="scan"), "either could be about p1_a.nii.*Add a column scan"),
        (pd.concat([LOG, LOG[:1].assign(date="2019-01-15")]), "Keep one row for each scan"),
        (LOG.assign(id=["p1", None, "p2", None]), "row 2: it is empty"),
        (LOG.assign(sex=["M", "F", "F", "F"]), "sexes differ"),
        (LOG.assign(date=["1900-01-01", *DATES[1:]]), "over 45 years apart"),
        (LOG.assign(date=["2002-01-15", *DATES[1:]], age=[70, 71, 60, 62]), "ages do not fit"),
        (LOG.drop(columns="date").assign(days=[0, -999, 0, 700]), "code for a missing time"),
        (LOG.assign(mri_date=DATES, scan_date=DATES[::-1]), "could be the dates of the scans"),
    ],
)
def test_a_table_that_would_mistime_a_scan_is_refused(table, reason):
    with pytest.raises(ProdromaError, match=reason):
        people_of(table)


def test_folders_of_people_and_visits(tmp_path):
    paths = ["s1/bl/T1.nii", "s1/m12/T1.nii", "s10/bl/T1.nii"]
    touch(tmp_path, *paths)
    scans = find_images(tmp_path)
    assert [(p.id, p.years) for p in identify(scans, None)[0]] == [("s1", 0), ("s1", 1), ("s10", 0)]
    touch(tmp_path, "s10/m12/T1.nii")
    more = find_images(tmp_path)
    assert more[:3] == scans
    people, unlisted, _ = identify(more, pd.DataFrame({"scan": paths, "date": DATES[:3]}))
    assert [person.date for person in people] == [*DATES[:3], None] and unlisted == [more[3].name]


def test_people_may_be_named_like_visits(tmp_path):
    touch(tmp_path, "M01/T1.nii", "M12/T1.nii")
    assert [person.id for person in identify(find_images(tmp_path), None)[0]] == ["M01", "M12"]


def test_a_bids_session_may_list_the_times_of_its_scans(tmp_path):
    touch(tmp_path, "sub-1/ses-a/anat/sub-1_ses-a_T1w.nii")
    rows = ["filename\tacq_time", "func/sub-1_ses-a_bold.nii\t2020-01-14T09:00:00"]
    rows.append("anat/sub-1_ses-a_T1w.nii\t2020-01-15T09:00:00")
    write(tmp_path / "sub-1" / "ses-a", "sub-1_ses-a_scans.tsv", "\n".join(rows))
    assert identify(find_images(tmp_path), None)[0][0].date == "2020-01-15"


def test_scans_of_one_visit_give_no_rate():
    assert atrophy_rate(np.array([0, 0.02]), np.array([7000, 6900]), "hippocampus", False) is None


@pytest.mark.parametrize(
    "layout",
    [
        "{p}/{v}/T1.nii",
        "{p}/{v}.nii",
        "{p}/{v}/{p}_{v}.nii",
        "{p}/{v}/2_MPRAGE.nii",
        "{p}/{v}/scan{n}.nii",
        "{v}/{p}.nii",
        "{p}_{v}.nii",
    ],
)
@pytest.mark.parametrize("visits", [("bl", "m24"), ("2020-01-15", "2022-01-15")])
def test_a_visit_is_read_wherever_it_stands(tmp_path, layout, visits):
    pairs = [("p1", visits[0]), ("p1", visits[1]), ("p2", visits[1])]
    paths = [layout.format(p=p, v=v, n=n) for n, (p, v) in enumerate(pairs)]
    touch(tmp_path, *paths)
    scans = find_images([tmp_path / path for path in paths])
    people = identify(scans, pd.DataFrame({"id": ["p1", "p2"], "age": 70}))[0]
    assert [(person.id, person.visit) for person in people] == pairs
    assert people[1].age == 72 and people[2].years == people[1].years


@pytest.mark.parametrize(
    "paths",
    [
        ["20200115.nii", "20200116.nii"],
        ["a/20200115/p1.nii", "a/20200116/p2.nii", "b/20200117/p3.nii"],
        ["a/bl/p1.nii", "a/m12/p2.nii", "b/bl/p3.nii"],
    ],
)
def test_a_folder_of_several_people_is_not_a_person(tmp_path, paths):
    touch(tmp_path, *paths)
    assert len({person.id for person in identify(find_images(tmp_path), None)[0]}) == len(paths)


@pytest.mark.parametrize(
    "paths",
    [
        ["01-001.nii", "01-002.nii", "02-003.nii"],
        ["1/2_MPRAGE.nii", "2/3_MPRAGE.nii", "3/1_MPRAGE.nii"],
        ["002_S_0003.nii"],
    ],
)
def test_a_name_that_fits_two_people_is_refused(paths):
    with pytest.raises(ProdromaError, match=r"could be of \d or of \d"):
        people_of(pd.DataFrame({"id": [1, 2, 3], "age": 70}), paths)


def test_a_second_number_may_count_visits():
    people = people_of(
        pd.DataFrame({"id": [1, 2, 3]}), ["1_1.nii", "1_2.nii", "2_1.nii", "3_1.nii"]
    )
    assert [person.id for person in people] == ["1", "1", "2", "3"]


def test_paths_may_be_those_of_another_machine():
    paths = ["p1/bl/t1.nii", "p1/m12/t1.nii", "p2/bl/t1.nii", "p2/m12/t1.nii"]
    scans = [Source(path.replace("/", "_"), (Path("/study", path),)) for path in paths]
    table = pd.DataFrame({"path": [f"D:/mri/{path}" for path in paths[:3]], "date": DATES[:3]})
    assert [person.date for person in identify(scans, table)[0]] == [*DATES[:3], None]


def test_a_name_may_end_in_the_number_of_its_image():
    table = LOG.drop(columns="scan").assign(**{"Image Data ID": ["I7", "I8", "I5", "I6"]})
    files = [f"X_{p}_MR_{i}.nii" for p, i in zip(table["id"], table["Image Data ID"], strict=True)]
    assert [person.date for person in people_of(table, files)] == DATES


@pytest.mark.parametrize("column", [{"mri_date": [None, "2022-01-20"]}, {"scan": [None, "p1.nii"]}])
def test_a_scan_belongs_to_the_only_visit_that_had_one(column):
    table = pd.DataFrame({"id": "p1", "visit": ["bl", "m24"], "age": [60, 62], **column})
    assert [(p.visit, p.age) for p in people_of(table, ["p1.nii"])] == [("m24", 62)]


def test_a_persons_one_row_dates_a_later_scan_only_by_the_date_of_a_scan(tmp_path):
    touch(tmp_path, "p1_m24.nii")
    for header, expected in {"mri_date": DATES[0], "visit_date": None}.items():
        table = pd.DataFrame({"id": ["p1"], header: DATES[0]})
        (person,) = identify(find_images(tmp_path), table)[0]
        assert (person.visit, person.date) == ("m24", expected)


def test_an_age_that_may_be_years_old_is_refused():
    table = pd.DataFrame({"id": ["p1"], "baseline_date": DATES[0], "mri_date": DATES[3], "age": 60})
    with pytest.raises(ProdromaError, match="age_at_scan"):
        people_of(table, ["p1.nii"])
    assert people_of(table.assign(age_at_scan=62.2), ["p1.nii"])[0].age == 62.2


def test_the_layout_of_oasis_2_times_its_scans_by_their_delay(tmp_path):
    sessions = ["OAS2_9001_MR1", "OAS2_9001_MR2", "OAS2_9002_MR1", "OAS2_9002_MR3"]
    touch(tmp_path, *(f"{session}/RAW/mpr-1.nii" for session in sessions))
    table = pd.DataFrame(
        {
            "Subject ID": [session[:9] for session in sessions],
            "MRI ID": sessions,
            "Group": ["CN", "CN", "Demented", "Demented"],
            "Visit": [1, 2, 1, 3],
            "MR Delay": [0, 487, 0, 1461],
            "M/F": ["M", "M", "F", "F"],
            "Age": [70, 71, 80, 84],
        }
    )
    who = identify(find_images(tmp_path), table, groups=True)[0]
    assert [person.years for person in who] == pytest.approx([0, 4 / 3, 0, 4])
    assert [(p.id, p.sex, p.group) for p in who[1:3]] == [
        ("OAS2_9001", "male", "cn"),
        ("OAS2_9002", "female", "dementia"),
    ]


@pytest.mark.parametrize(("date", "is_said"), [("2018-03-01", False), ("2018-06-01", True)])
def test_a_scan_that_misses_every_visit_is_said_to(date, is_said):
    scans = pd.DataFrame({"id": "sub-1", "date": [date, "2020-02-01"], "hippocampus": 7000})
    said = str(open_cohort([clinic("date"), scans]))
    assert ("1 of its rows have no visit of the other tables within 90 days" in said) == is_said


@pytest.mark.parametrize("header", ["date", "baseline_date"])
def test_a_scan_dated_by_its_name_is_aged_from_the_date_of_its_row(tmp_path, header):
    touch(tmp_path, "p1_20200115.nii", "p1_20230115.nii", "p2_20230215.nii")
    table = pd.DataFrame(
        {"id": ["p1", "p2"], header: ["2020-01-15", "2019-02-15"], "age": [70, 60]}
    )
    assert [person.age for person in identify(find_images(tmp_path), table)[0]] == [70, 73, 64]


@pytest.mark.parametrize("sessions", [["01", "02"], ["02"]])
def test_numbered_sessions_are_not_joined_by_the_persons_one_age(sessions):
    files = [f"sub-1_ses-{session}_T1w.nii" for session in sessions]
    table = grades(files, pd.DataFrame({"id": ["sub-1"], "age": 60}))
    with pytest.raises(ProdromaError, match="share no clock"):
        volumes(clinic("years"), table)


def test_sessions_that_are_named_by_dates_join_a_table_without_times():
    files = ["sub-1_ses-20200115_T1w.nii", "sub-1_ses-20220115_T1w.nii"]
    assert volumes(pd.DataFrame({"id": ["sub-1"], "mmse": 28}), grades(files, None)) == [7000, 6900]


@pytest.mark.parametrize(
    ("paths", "years"),
    [
        (["P01_24mo_T1.nii", "P02_0mo_T1.nii"], [2, 0]),
        (["P01_m24.nii", "P02.nii"], [2, 0]),
        (["P01_m00.nii", "P02.nii"], [0, None]),
        (["P01_d0000.nii", "P02_d1461.nii"], [0, 4]),
    ],
)
def test_a_name_that_ends_in_a_time_is_of_that_time(tmp_path, paths, years):
    touch(tmp_path, *paths)
    who = identify(find_images(tmp_path), None)[0]
    assert [(person.id, person.years) for person in who] == list(
        zip(["P01", "P02"], years, strict=True)
    )


@pytest.mark.parametrize(("later", "wanted"), [(70, 68), (72, 66)])
@pytest.mark.parametrize("clock", [{"years": [0, 2, 2]}, {"visit": ["bl", "Year 2", "Year 2"]}])
def test_a_column_of_ages_is_read_one_way_for_everyone(later, wanted, clock):
    table = LOG[:3].drop(columns="date").assign(**clock, age=[70, later, 66])
    assert [person.age for person in people_of(table, FILES[:3])] == [70, 72, wanted]
