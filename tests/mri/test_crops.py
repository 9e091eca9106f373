"""From cropped scans to grades, and on to a trial."""

import json
import re
import shutil
import tomllib

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import prodroma
from prodroma.mri.simulator import simulate_people, with_wide_horn
from prodroma.mri.step4_measure import batch as batches
from prodroma.mri.step4_measure import norms

from scans import ALONE, dice, reoriented, save, voxels, write_scans
from support import ROOT, SHARED, needs_shared

# On one process, which then builds the library once.
pytestmark = pytest.mark.xdist_group("crops")


def first(crops):
    return crops / "new" / "images" / "sim101.nii.gz"


def test_new_people_are_segmented_and_graded(crops, tmp_path, cli):
    scans, people = crops / "new" / "images", crops / "new.csv"
    code, said, _ = cli(
        "mri", "grade", crops / "library", scans, "--people", people, "-o", tmp_path, "--jobs", 1
    )
    assert code == 0 and "Simulated" in said and "not been checked on patients" in said
    table = pd.read_csv(tmp_path / "grades.csv").merge(pd.read_csv(people), on="id")
    assert len(table) == 4 and table["hippocampal_grade"].between(-1, 1).all()
    assert list(table["hippocampal_grade"] > 0) == list(table["group"] == "CN")
    assert "hippocampal_grade_z" not in table and "needs 30 controls" in " ".join(said.split())
    for row in table.itertuples():
        found = nib.load(tmp_path / "labels" / row.scan)
        inside, grades = voxels(found.get_filename()) > 0, voxels(tmp_path / "grades" / row.scan)
        assert np.allclose(found.affine, nib.load(scans / row.scan).affine)
        assert dice(inside, voxels(crops / "new" / "labels" / row.scan) > 0) > 0.85
        assert row.hippocampus_volume == pytest.approx(inside.sum() * 1.25**3, rel=0.03)
        assert grades[inside].mean() == pytest.approx(row.hippocampal_grade, abs=0.05)
        assert not grades[~inside].any()


def test_groups_that_mean_nothing_grade_at_chance(tmp_path):
    """Each is in the library, so a leak would give them their own group's grade of +1 or -1."""
    people = simulate_people(["CN"] * 10).assign(severity=0.3)
    write_scans(tmp_path, people, crop=True)
    images, labels = (sorted((tmp_path / kind).iterdir()) for kind in ("images", "labels"))
    # Matched on true volume, in which groups so small could well differ by chance.
    by_size = np.argsort([voxels(file).sum() for file in labels])
    people.loc[by_size[[0, 3, 5, 6, 9]], "group"] = "AD"
    library = prodroma.mri_library(images, labels[0], tmp_path / "library", people=people, **ALONE)
    checked = prodroma.mri_check(library, **ALONE).table
    assert (checked["low"] < 0.5).all() and (checked["high"] > 0.5).all()
    two = [images[i] for i in by_size[3:5]]
    table = prodroma.mri_grade(library, two, tmp_path / "out", **ALONE).table
    assert table["in_mri_library"].all() and table["hippocampal_grade"].abs().max() < 0.5
    found, truth = (voxels(f / "labels" / two[0].name) > 0 for f in (tmp_path / "out", tmp_path))
    assert dice(found, truth) > 0.8


def test_a_library_scan_is_known_under_another_name_and_layout(crops, tmp_path):
    own = crops / "known" / "images" / "sim003.nii.gz"
    turned = reoriented(nib.load(own), "PIL")
    copy = save(tmp_path / "stranger.nii", turned.get_fdata() * 4, turned.affine)
    table = prodroma.mri_grade(
        crops / "library", [own, copy, first(crops)], tmp_path / "out", **ALONE
    ).table
    assert list(table["in_mri_library"]) == [1, 1, 0]
    assert table["hippocampal_grade"][1] == pytest.approx(table["hippocampal_grade"][0], abs=0.01)


def test_a_crop_of_the_other_side_is_mirrored(crops, tmp_path):
    image = nib.load(first(crops))
    other = save(tmp_path / "left.nii", image.get_fdata()[::-1], image.affine)
    prodroma.mri_grade(crops / "library", other, tmp_path / "out", **ALONE)
    truth = voxels(crops / "new" / "labels" / "sim101.nii.gz")[::-1] > 0
    assert dice(voxels(tmp_path / "out" / "labels" / "left.nii") > 0, truth) > 0.85


def test_a_batch_goes_on_past_bad_scans_and_says_why(crops, tmp_path, cli):
    scans, data = tmp_path / "scans", voxels(first(crops))
    rng, affine = np.random.default_rng(0), nib.load(first(crops)).affine
    bad = {
        "series.nii": (np.stack([data, data], -1), "4-D"),
        "noise.nii": (rng.random(data.shape), "does not register"),
        "blank.nii": (np.zeros(data.shape), "does not register"),
        "inverted.nii": (data.max() - data, "does not register"),
        "=slice<b>.nii": (data[:, :, :1], "too few slices"),
        "head.nii": (np.ones((100, 100, 100)), "too large"),
    }
    for name, (array, _) in bad.items():
        save(scans / name, array, affine)
    save(scans / "good.nii", data[..., None], affine)
    (scans / "cut.nii.gz").write_bytes(first(crops).read_bytes()[:900])
    code, said, _ = cli("mri", "grade", crops / "library", scans, "-o", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "grades.csv")
    assert code == 0 and "7 failed" in said and "'=slice<b>.nii" in set(table["scan"])
    table = table.set_index(table["scan"].str.lstrip("'"))
    assert list(table["hippocampal_grade"].dropna().index) == ["good.nii"]
    for name, (_, reason) in (bad | {"cut.nii.gz": (None, "cannot be read")}).items():
        assert reason in table["scan_notes"][name]
    page = (tmp_path / "out" / "quality.html").read_text("utf-8")
    assert (
        page.count("<img") == 1 and "<b>" not in page and page.index("noise") < page.index("good")
    )
    code, _, error = cli(
        "mri", "grade", crops / "library", scans / "noise.nii", "-o", tmp_path / "no"
    )
    assert code == 2 and "noise.nii" in error


def test_a_batch_resumes_and_loses_nothing(crops, tmp_path, monkeypatch):
    scans, graded = sorted((crops / "new" / "images").iterdir())[:3], []
    real = batches.grade_image

    def counted(image, person, library):
        graded.append(person)
        if len(graded) == 3:
            raise KeyboardInterrupt
        return real(image, person, library)

    monkeypatch.setattr(batches, "grade_image", counted)
    with pytest.raises(KeyboardInterrupt):
        prodroma.mri_grade(crops / "library", scans, tmp_path, **ALONE)
    assert not (tmp_path / "grades.csv").exists()
    assert len(prodroma.mri_grade(crops / "library", scans, tmp_path, **ALONE).table) == 3
    assert len(graded) == 4
    with pytest.raises(prodroma.ProdromaError, match="2 scans that are not in this batch"):
        prodroma.mri_grade(crops / "library", scans[0], tmp_path, **ALONE)
    with pytest.raises(prodroma.ProdromaError, match="another kind"):
        prodroma.mri_grade(crops / "library", scans, crops / "library", **ALONE)
    # The label maps of the truth have the names that the new ones would take.
    with pytest.raises(prodroma.ProdromaError, match="not written by Prodroma"):
        prodroma.mri_grade(crops / "library", scans, crops / "new", **ALONE)


def test_the_published_settings_and_a_library_without_groups(crops, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("prodroma.mri.library.stored.LEAST_IN_GROUP", 2)
    images, labels = (sorted((crops / "known" / k).iterdir())[:4] for k in ("images", "labels"))
    library = prodroma.mri_library(
        images, labels, tmp_path / "snipe", people=crops / "known.csv", preset="snipe", **ALONE
    )
    two = [first(crops), first(crops).with_name("sim102.nii.gz")]
    grades = prodroma.mri_grade(library, two, tmp_path / "out", **ALONE).table["hippocampal_grade"]
    assert grades[0] > 0 > grades[1]
    assert (
        dice(*(voxels(f / "labels" / two[0].name) > 0 for f in (crops / "new", tmp_path / "out")))
        > 0.8
    )
    # Two controls and two patients are too few.
    monkeypatch.undo()
    few = [f"--images={image}" for image in images]
    options = [
        "--jobs",
        1,
        "--labels",
        labels[0],
        "--people",
        crops / "known.csv",
        "-o",
        tmp_path / "one",
    ]
    code, said, _ = cli("mri", "library", *few, *options)
    assert code == 0 and "cannot grade" in " ".join(said.split())
    table = prodroma.mri_grade(tmp_path / "one", two[0], tmp_path / "volumes", **ALONE).table
    assert table["hippocampus_volume"][0] > 2000 and "hippocampal_grade" not in table


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda f: (f / "library.json").unlink(), "not an MRI library"),
        (lambda f: (f / "library.json").write_text(json.dumps({"format": 9}), "utf-8"), "Upgrade"),
        (lambda f: (f / "private" / "crop-images.npy").write_bytes(b""), "damaged"),
        (lambda f: np.save(f / "private" / "crop-images.npy", np.zeros((10, 2, 2, 2))), "damaged"),
        (lambda f: shutil.rmtree(f / "private"), "with its private folder"),
    ],
)
def test_a_damaged_library_is_refused(crops, tmp_path, cli, damage, reason):
    damage(shutil.copytree(crops / "library", tmp_path / "library"))
    code, _, error = cli("mri", "grade", tmp_path / "library", first(crops), "-o", tmp_path / "out")
    assert code == 2 and reason in error


def test_grades_join_a_cohort_and_give_a_trial_size(crops, tmp_path, monkeypatch):
    monkeypatch.setattr(norms, "LEAST_CONTROLS", 4)
    monkeypatch.setattr(norms, "LEAST_OF_A_SEX", 2)
    scans = [first(crops), crops / "known" / "images" / "sim003.nii.gz"]
    people = pd.DataFrame({"scan": [scan.name for scan in scans], "age": 72, "sex": "F"})
    graded = prodroma.mri_grade(crops / "library", scans, tmp_path / "mri", people=people, **ALONE)
    cohort = prodroma.simulate(300).table.drop(columns=["hippocampal_grade", "entorhinal_grade"])
    later = cohort[cohort["years"].between(1.6, 2.4)].groupby("id")["cdr_sb"].first()
    declines = (later - cohort.groupby("id")["cdr_sb"].first()).dropna() >= 2
    # Each is given the control's row or the patient's, and one in five the wrong one.
    rows = declines ^ (np.arange(len(declines)) % 5 == 0)
    grades = graded.table.iloc[rows.astype(int)].drop(columns=["age", "sex"])
    data = [tmp_path / "cohort.csv", tmp_path / "grades.csv"]
    for table, file in zip((cohort, grades.assign(id=declines.index)), data, strict=True):
        table.to_csv(file, index=False)
    recipe = tomllib.loads(
        prodroma.init("shafiee-2021", data, tmp_path / "study.toml").read_text("utf-8")
    )
    assert "hippocampal_grade_z" in recipe["predictor_sets"]["hc_moca"]
    main = prodroma.fit(
        data,
        recipe["outcomes"]["two_years"],
        predictors=["hippocampal_grade_z"],
        model={"learners": ["glm"]},
        validation={"repeats": 1, "folds": 3},
        trial=recipe["trial"],
        **ALONE,
    ).results.main
    assert main.performance["auc"].estimate == pytest.approx(0.8, abs=0.1)
    assert main.trial.enriched_per_arm.estimate > 0
    assert any("in the MRI library" in note for note in main.notes)


@needs_shared
def test_real_crops_with_two_labels(tmp_path):
    real = SHARED / "data" / "hippocampus"
    split = pd.read_csv(real / "split.csv").groupby("role")["case"].agg(list)
    atlases, spare = (
        [f"{case}.nii.gz" for case in split[role][:n]] for role, n in (("atlas", 9), ("spare", 4))
    )
    images, labels = ([real / kind / name for name in atlases] for kind in ("images", "labels"))
    library = prodroma.mri_library(images, labels, tmp_path / "library", **ALONE)
    prodroma.mri_grade(
        library, [real / "images" / name for name in spare], tmp_path / "out", **ALONE
    )
    pairs = [(voxels(real / "labels" / n), voxels(tmp_path / "out" / "labels" / n)) for n in spare]
    assert np.mean([dice(a > 0, b > 0) for a, b in pairs]) > 0.88
    assert np.mean([dice(a == 2, b == 2) for a, b in pairs]) > 0.8


@pytest.mark.parametrize("stored", sorted((ROOT / "tests" / "stored").glob("*/mri-library.tar.xz")))
def test_a_stored_library_opens_and_grades(stored, crops, tmp_path):
    shutil.unpack_archive(stored, tmp_path / "library")
    two = [first(crops), first(crops).with_name("sim102.nii.gz")]
    batch = prodroma.mri_grade(tmp_path / "library", two, tmp_path / "out", **ALONE)
    assert batch.table["hippocampal_grade"][0] > 0 > batch.table["hippocampal_grade"][1]
    found, truth = (
        voxels(f / "labels" / two[0].name) > 0 for f in (tmp_path / "out", crops / "new")
    )
    assert dice(found, truth) > 0.85


def test_a_library_is_checked_on_its_own_people(crops, cli, tmp_path):
    code, said, _ = cli("mri", "check", crops / "library", "--jobs", 1)
    assert code == 0 and "5 patients and 5 controls" in said and "Simulated" in said
    grade, volume = (float(auc) for auc in re.findall(r"Hippocampus \w+ +([\d.]+)", said))
    assert grade > 0.95 and volume > 0.7


def test_a_wide_horn_is_not_hippocampus(crops, tmp_path):
    image = nib.load(first(crops))
    data, inside = image.get_fdata(), voxels(crops / "new" / "labels" / first(crops).name) > 0
    data, left = with_wide_horn(data, inside, 0.35, 0.3 * np.median(data[inside]))
    one = [crops / "known" / kind / "sim001.nii.gz" for kind in ("images", "labels")]
    library = prodroma.mri_library(*one, tmp_path / "library", **ALONE)
    scan = save(tmp_path / "atrophic.nii", data, image.affine)
    prodroma.mri_grade(library, scan, tmp_path / "out", **ALONE)
    found = voxels(tmp_path / "out" / "labels" / scan.name) > 0
    assert found[inside & ~left].mean() < 0.1
    # Voxels at the edge are part tissue, so only those near the fluid's 0.3 must all be left out.
    assert data[found].min() > 0.35 * np.median(data[left])
    assert found.sum() == pytest.approx(left.sum(), rel=0.1) and dice(found, left) > 0.8


@needs_shared
@pytest.mark.parametrize("murkiness", [0, 0.5])
def test_a_wide_horn_is_not_hippocampus_in_a_real_brain(tmp_path, murkiness):
    real = SHARED / "data" / "miccai2012"
    one = real / "t1" / "1017_SS.nii.gz", real / "labels" / "1017_glm.nii.gz"
    library = prodroma.mri_library(*one, tmp_path / "library", **ALONE)
    image, labels = (
        nib.load(real / "t1" / "1014_SS.nii.gz"),
        voxels(real / "labels" / "1014_glm.nii.gz"),
    )
    data = image.get_fdata(dtype="f4")
    clear, grey = np.percentile(data[labels == 52], 25), np.median(data[labels == 48])
    data, left = with_wide_horn(data, labels == 48, 0.35, clear + murkiness * (grey - clear))
    scan = save(tmp_path / "atrophic.nii", data, image.affine)
    prodroma.mri_grade(library, scan, tmp_path / "out", **ALONE)
    found = voxels(tmp_path / "out" / "labels" / scan.name) == 48
    assert found.sum() == pytest.approx(left.sum(), rel=0.2) and dice(found, left) > 0.8
