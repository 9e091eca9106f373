"""FreeSurfer's tables and our own grades, as cohorts. All values are invented."""

import pandas as pd
import pytest

import prodroma

from support import open_cohort, write

ASEG = """# Title Segmentation Statistics
# cvs_version {version}.1.0
# subjectname {name}
# Measure BrainSegNotVent, BrainSegVolNotVent, Brain Volume Without Ventricles, 1080000.0, mm^3
# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, 1500000.5, mm^3
# NRows 2
# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean
  1  17  4100  {left}  Left-Hippocampus  93.1
  2  53  4050  4000.0  Right-Hippocampus  92.4
"""


def subjects(folder, volumes, version=7):
    for name, left in volumes.items():
        (folder / name / "stats").mkdir(parents=True)
        write(
            folder / name / "stats",
            "aseg.stats",
            ASEG.format(name=name, left=left, version=version),
        )
        write(folder / name / "stats", "lh.aparc.stats", "# Cortex\n")
        write(folder / name / "stats", "other.csv", "x,y\n1,2\n")
    return folder


def values(data, text):
    return list(open_cohort(data).evaluate(text).data)


def test_subjects_are_people_however_they_are_given(tmp_path):
    folder = subjects(tmp_path / "fs", {"007": 3000.5, "bert": 3500})
    files = sorted(folder.glob("*/stats/aseg.stats"))
    table = write(
        tmp_path,
        "aseg.txt",
        "Measure:volume\tLeft-Hippocampus\tRight-Hippocampus\tEstimatedTotalIntraCranialVol\n"
        "007\t3000.5\t4000.0\t1500000.5\nbert/\t3500\t4000.0\t1500000.5\n",
    )
    for data in (folder, files, table):
        assert values(data, "hippocampus") == [7000.5, 7500]
        assert values(data, "hippocampus_adjusted") == pytest.approx([7000.5, 7500])
    assert values(files[0], "whole_brain") == [1080000]
    ages = pd.DataFrame({"id": ["bert", "007"], "age": [70, 80]})
    assert sorted(values([ages, folder], "age + hippocampus")) == [7080.5, 7570]


def test_the_longitudinal_stream_gives_visits(tmp_path):
    volumes = {"a": 1, "a_m0": 1, "a_m12": 1, "a_m0.long.a": 3000, "a_m12.long.a": 2900}
    assert values(subjects(tmp_path, volumes), "change(hippocampus, 1)") == [-100]


def test_nobody_is_lost_for_want_of_the_longitudinal_stream(tmp_path):
    volumes = {"a": 1, "a_m0": 1, "a_m0.long.a": 3000, "b_m0": 3100}
    with pytest.raises(prodroma.ProdromaError, match="none for 'b_m0'"):
        prodroma.inspect(subjects(tmp_path, volumes))


def test_a_table_may_be_rearranged_in_a_spreadsheet():
    ventricles = ["lateral ventricle", "inf lat vent"]
    columns = {f"{side} {part}": [3000, 4000] for side in ("left", "right") for part in ventricles}
    table = pd.DataFrame({**columns, "MEASURE:VOLUME": ["a", "b"]})
    assert values(table, "ventricles") == [12000, 16000]


def test_versions_5_and_6_are_told_apart(tmp_path):
    for name, revision in (("a", "1.75.2.2"), ("b", "1.121")):
        subjects(tmp_path, {name: 3000}, version=f"$Id: mri_segstats.c,v {revision}")
    with pytest.raises(prodroma.ProdromaError, match="versions"):
        prodroma.inspect(tmp_path)


def test_what_would_mislead_is_refused(tmp_path):
    subjects(subjects(tmp_path / "mixed", {"a": 3000}), {"b": 3000}, version=6)
    cut = write(
        tmp_path, "aseg.stats", ASEG.format(name="a", left=1, version=7).rsplit("  2  53")[0]
    )
    means = write(tmp_path, "means.txt", "Measure:mean\tLeft-Hippocampus\na\t90\nb\t91\n")
    for data, reason in ((tmp_path / "mixed", "versions"), (cut, "cut short"), (means, "--meas")):
        with pytest.raises(prodroma.ProdromaError, match=reason):
            prodroma.inspect(data)


def grades(ids, library):
    sides = {"left_hippocampus_volume": 3000, "right_hippocampus_volume": 3200}
    return pd.DataFrame({"id": ids, **sides, "hippocampus": 6200, "mri_library": library})


def test_two_libraries_are_never_pooled():
    first, second = grades(["a", "b", "c"], "lib1"), grades(["d", "e"], "lib2")
    with pytest.raises(prodroma.ProdromaError, match="another MRI library"):
        prodroma.inspect(pd.concat([first, second]))
    ages = pd.DataFrame({"id": list("abcde"), "age": 70})
    assert pd.isna(values([ages, first, second], "hippocampus")).sum() == 2


def test_two_sides_make_the_whole():
    assert values(grades(["a"], "lib1").drop(columns="hippocampus"), "hippocampus") == [6200]


def at_each_visit(*data):
    return open_cohort(list(data)).store.variable("hippocampus").data.tolist()


@pytest.mark.parametrize("name", ["sub-1_ses-M24", "sub-1/ses-M24", "sub-1_ses-M24.long.sub-1"])
@pytest.mark.parametrize("clock", [{"visit": ["bl", "m24"]}, {"years": [0, 2]}])
def test_a_later_session_is_not_baseline(tmp_path, name, clock):
    clinic = pd.DataFrame({"id": "sub-1", **clock, "mmse": [29, 27]})
    found = at_each_visit(clinic, subjects(tmp_path, {name: 3000}))
    assert pd.isna(found[0]) and found[1:] == [7000]


def test_a_base_may_be_named_as_one(tmp_path):
    volumes = {"a_base": 1, "a_tp2.long.a_base": 2900, "a_tp1.long.a_base": 3000, "fsaverage": 1}
    clinic = pd.DataFrame({"id": "a", "visit": [1, 2], "mmse": [29, 27]})
    assert at_each_visit(clinic, subjects(tmp_path, volumes)) == [7000, 6900]


def test_a_transposed_table_is_turned(tmp_path):
    text = "Measure:volume\ta\tb\nLeft-Hippocampus\t3000\t3100\nRight-Hippocampus\t4000\t4100\n"
    assert values(write(tmp_path, "aseg.txt", text), "hippocampus") == [7000, 7200]


def test_files_are_told_apart_by_their_names(tmp_path):
    text = ASEG.format(name="subject", left=3000, version=7)
    files = [write(tmp_path, f"{name}_aseg.stats", text) for name in "ab"]
    assert list(open_cohort(files).store.timeline.ids) == ["a", "b"]
    twice = [subjects(tmp_path / folder, {"a": 3000}) for folder in "xy"]
    with pytest.raises(prodroma.ProdromaError, match="both of the subject 'a'"):
        prodroma.inspect(twice)


def test_an_unfinished_subject_is_named(tmp_path):
    for folder in ("mri", "touch"):
        (tmp_path / "b" / folder).mkdir(parents=True)
    notes = open_cohort(subjects(tmp_path, {"a": 3000})).store.notes
    assert any("not read: 1, such as b" in note for note in notes)


@pytest.mark.parametrize(
    ("scans", "expected"),
    [
        # Done again two weeks later, or on the same day.
        ([(0, "failed", None), (0.04, "ok", 7000), (1, "ok", 6900)], [7000, 6900]),
        ([(0, "doubtful", 3000), (0, "ok", 7000), (1, "ok", 6900)], [7000, 6900]),
        ([(0, "ok", 7000), (0, "ok", 7010), (1, "ok", 6900)], [7000, 6900]),
        # A visit is never given another visit's scan.
        ([(0, "ok", 7000), (1, "doubtful", 3000)], [7000, None]),
        ([(0, "doubtful", 3000), (1, "ok", 6900)], [None, 6900]),
        # Severe atrophy is doubtful every time.
        ([(0, "doubtful", 3000), (1, "doubtful", 2900)], [3000, 2900]),
    ],
)
def test_a_sound_scan_stands_for_its_visit(scans, expected):
    table = pd.DataFrame(scans, columns=["years", "scan_status", "hippocampus"])
    table = table.assign(id="a", scan=list("xyz")[: len(scans)], mri_library="lib1")
    clinic = pd.DataFrame({"id": "a", "years": [0, 1], "mmse": [29, 27]})
    assert [None if pd.isna(v) else v for v in at_each_visit(clinic, table)] == expected
