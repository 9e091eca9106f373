"""Finding scans, pairing them with labels, and saying whose they are."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prodroma.errors import ProdromaError
from prodroma.mri.step1_read.images import Source
from prodroma.mri.step1_read.people import identify
from prodroma.mri.step1_read.sources import find_images, pair


def named(*paths):
    return [Source(Path(path).name, (Path("/study", path),)) for path in paths]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("scan", "label"),
    [
        ("p{}_T1.nii.gz", "p{}_T1_DLMUSE.nii.gz"),
        ("case_00{}_0000.nii.gz", "case_00{}.nii.gz"),
        ("100{}_SS.nii.gz", "100{}_glm.nii.gz"),
        ("P{}.NII", "seg_p{}.mgz"),
        ("sub-{}_T1w.nii", "sub-{}_space-orig_desc-hipp_dseg.nii"),
        ("s{}/T1.nii", "s{}/labels.nii"),
    ],
)
def test_label_maps_find_their_scans(tmp_path, scan, label):
    touch(tmp_path / "a", *(scan.format(n) for n in (1, 11, 2)))
    touch(tmp_path / "b", *(label.format(n) for n in (1, 2)))
    scans = find_images([tmp_path / "a"])
    paired = pair(scans, find_images([tmp_path / "b"], "label maps"), "label maps")
    found = {s.files[0]: paired[s.name].files[0] for s in scans if s.name in paired}
    assert found == {
        tmp_path / "a" / scan.format(n): tmp_path / "b" / label.format(n) for n in (1, 2)
    }


def test_a_folder_of_freesurfer_subjects(tmp_path):
    files = ("orig.mgz", "T1.mgz", "aseg.mgz", "aparc+aseg.mgz", "orig/001.mgz")
    touch(tmp_path, *(f"{who}/mri/{file}" for who in ("ann", "bob") for file in files))
    scans = find_images([tmp_path])
    paired = pair(scans, find_images([tmp_path], "label maps"), "label maps")
    assert [paired[s.name].files[0] for s in scans] == [
        tmp_path / who / "mri" / "aparc+aseg.mgz" for who in ("ann", "bob")
    ]
    assert [person.id for person in identify(scans, None)[0]] == ["ann", "bob"]


def test_a_bids_name_does_not_hide_the_scans_beside_it(tmp_path):
    touch(tmp_path, "sub-1_T1w.nii", "sub-1_FLAIR.nii", "p2.nii", "site/p3.nii")
    assert [scan.name for scan in find_images(tmp_path)] == ["p2.nii", "sub-1_T1w.nii", "p3.nii"]
    touch(tmp_path, "dataset_description.json")
    assert [scan.name for scan in find_images(tmp_path)] == ["sub-1_T1w.nii"]


def test_maps_that_cannot_be_paired_are_refused():
    with pytest.raises(ProdromaError, match="too alike"):
        pair(named("p1_a.nii", "p1_b.nii"), named("p1.nii"), "label maps")
    with pytest.raises(ProdromaError, match="is named after a scan"):
        pair(named("p1.nii", "p2.nii"), named("q1.nii"), "label maps")


@given(
    numbers=st.lists(st.integers(1, 120), min_size=2, max_size=6, unique=True),
    form=st.sampled_from(["{:03}.nii", "sub-{:03}_ses-1_T1w.nii", "site_{}_2.mgz", "{}/T1.nii"]),
)
def test_a_scan_gets_its_own_row_or_none(numbers, form):
    table = pd.DataFrame({"Subject ID": numbers[1:], "Age": [40 + n / 2 for n in numbers[1:]]})
    scans = [Source(form.format(n).replace("/", "_"), (Path(form.format(n)),)) for n in numbers]
    people, unlisted, _ = identify(scans, table)
    assert [p.age for p in people] == [None, *table["Age"]] and unlisted == [scans[0].name]


def test_a_table_as_people_type_it(tmp_path):
    (tmp_path / "t.csv").write_text(
        "MRI log;;;;\n\nFile;Patient;AGE;Gender;Group\n"
        "C:\\scans\\A1.nii.gz;p7;71,5;Female;control\nb2;p7;73;f;AD\n;;;;\n",
        "utf-8",
    )
    a, b = identify(named("a1.nii.gz", "B2.nii"), tmp_path / "t.csv", groups=True)[0]
    assert (a.id, a.age, a.sex, a.group) == ("p7", 71.5, "female", "cn")
    assert (b.id, b.age, b.group) == ("p7", 73, "dementia")


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"id": ["x", "y"]}, "names none of the scans"),
        ({"id": ["a", "b"], "sex": [1, 2]}, r"Write the words in the table\.$"),
    ],
)
def test_an_unclear_table_is_refused(columns, reason):
    with pytest.raises(ProdromaError, match=reason):
        identify(named("a.nii", "b.nii"), pd.DataFrame(columns))


def test_each_scan_gets_its_own_time(tmp_path):
    scans = named("sub-1_ses-a_T1w.nii", "sub-1_ses-b_T1w.nii")
    tables = [
        {"id": [1, 1], "session": ["ses-b", "a"], "age": [71.5, 70], "months": [18, 0]},
        {"scan": [s.name for s in scans], "age": 71.5, "years": [-1.5, 0]},
    ]
    for columns in tables:
        first, second = identify(scans, pd.DataFrame(columns))[0]
        assert (first.age, second.age) == (70, 71.5)
        assert second.years - first.years == pytest.approx(1.5)
    assert identify(named("sub-1_ses-M00_T1w.nii", "sub-1_ses-M24_T1w.nii"), None)[0][1].years == 2
    touch(tmp_path, *(f"sub-1/ses-{n}/anat/sub-1_ses-{n}_T1w.nii" for n in (1, 2)))
    (tmp_path / "sub-1" / "sub-1_sessions.tsv").write_text(
        "session_id\tacq_time\nses-2\t2021-07-01T09:30:00\nses-1\t2020-01-31T10:00:00\n", "utf-8"
    )
    people = identify(find_images([tmp_path]), None)[0]
    assert [person.date for person in people] == ["2020-01-31", "2021-07-01"]


def test_freesurfers_copies_of_a_scan_are_not_scans(tmp_path):
    subjects = ("a_1", "a_base", "a_1.long.a_base", "fsaverage")
    touch(tmp_path, *(f"{who}/mri/{file}" for who in subjects for file in ("orig.mgz", "aseg.mgz")))
    assert [scan.files[0].parts[-3] for scan in find_images(tmp_path)] == ["a_1"]


@pytest.mark.parametrize(
    ("form", "table"),
    [
        ("{}/001.nii", {"id": ["001"]}),
        ("{}/001/T1.nii", {"id": ["1"]}),
        ("{}/001.nii", {"scan": ["001.nii"], "id": ["p1"]}),
        ("{}/sub-01/anat/sub-01_T1w.nii", None),
        ("{}/sub-01/ses-1/anat/sub-01_ses-1_T1w.nii", {"participant_id": ["sub-01"]}),
    ],
)
def test_two_sites_that_share_a_number_are_not_one_person(tmp_path, form, table):
    paths = [form.format(site) for site in ("leeds", "york")]
    touch(tmp_path, *paths)
    scans = find_images(tmp_path)
    with pytest.raises(ProdromaError, match="one person or two"):
        identify(scans, pd.DataFrame(table) if table else None)
    for ids in (["a", "b"], ["a", "a"]):
        who = identify(scans, pd.DataFrame({"scan": paths, "id": ids}))[0]
        assert [person.id for person in who] == ids


@pytest.mark.parametrize(
    "paths",
    [
        ["001/first/T1.nii", "001/again/T1.nii"],
        ["bl/001.nii", "m12/001.nii"],
        ["old/sub-001_ses-1_T1w.nii", "new/sub-001_ses-2_T1w.nii"],
    ],
)
def test_a_persons_own_folders_and_visits_are_no_namesakes(tmp_path, paths):
    touch(tmp_path, *paths)
    who = identify(find_images(tmp_path), pd.DataFrame({"id": ["001"]}))[0]
    assert [person.id for person in who] == ["001", "001"]


@pytest.mark.parametrize(
    ("paths", "ids"),
    [
        (["p1_20200115.nii", "p1_20210115.nii", "p2_20200215.nii"], "p1 p1 p2"),
        (["p1_bl_T1.nii", "p1_m12_T1.nii"], "p1 p1"),
        (["p1/2020-01-15/T1.nii", "p1/2021-01-15/T1.nii"], "p1 p1"),
        (["p1/bl/T1.nii", "p2/bl/T1.nii", "p2/bl/T1_repeat.nii"], "p1 p2 p2"),
        (["bl/001.nii", "bl/002b.nii"], "001 002b"),
        (["scan_20200115.nii", "scan_20200116.nii"], "scan_20200115 scan_20200116"),
        (["set1/2020-01-15/T1.nii", "set1/2020-01-22/T1.nii"], "2020-01-15 2020-01-22"),
    ],
)
def test_a_visit_is_no_part_of_the_identifier(tmp_path, paths, ids):
    touch(tmp_path, *paths)
    assert [person.id for person in identify(find_images(tmp_path), None)[0]] == ids.split()


@pytest.mark.parametrize(
    "paths",
    [["107/t1_2.nii", "108/t1_1.nii", "109/t1_3.nii"], ["107/scan_2.nii", "108/scan_1.nii"]],
)
def test_a_series_number_does_not_give_an_unlisted_scan_to_another(paths):
    with pytest.raises(ProdromaError, match="could be of 1 or of 108"):
        identify(named(*paths), pd.DataFrame({"id": [1, 107, 109]}))


def test_a_site_is_no_person(tmp_path):
    touch(tmp_path, "leeds/001.nii", "york/001.nii")
    with pytest.raises(ProdromaError, match="one person or two"):
        identify(find_images(tmp_path), pd.DataFrame({"site": ["leeds", "york"], "id": "001"}))


def test_a_persons_folder_counts_even_where_the_name_is_unique_without_it(tmp_path):
    touch(tmp_path / "a", "P01/2019/T1.nii", "P01/2021/T1.nii", "P02/2021/T1.nii")
    who = identify(find_images(tmp_path / "a"), pd.DataFrame({"id": ["P01", "P02"]}))[0]
    assert [person.id for person in who] == ["P01", "P01", "P02"]
    touch(tmp_path / "b", "1/1/T1.nii", "1/3/T1.nii", "2/1/T1.nii")
    with pytest.raises(ProdromaError, match="could be of 3 or of 1"):
        identify(find_images(tmp_path / "b"), pd.DataFrame({"id": [1, 2, 3]}))
