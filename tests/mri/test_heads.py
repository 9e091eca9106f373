"""Whole heads: formats, sides, brain masks and what is refused."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import prodroma
from prodroma.mri.simulator import standard_head

from scans import ALONE, dice, reoriented, save, voxels, write_dicom

# On one process, which then builds the library once.
pytestmark = pytest.mark.xdist_group("heads")

NAME = "sim101.nii.gz"


def test_every_format_and_orientation_gives_the_same_sides(heads, tmp_path):
    scan = heads / "new" / "images" / NAME
    image, truth = nib.load(scan), voxels(heads / "new" / "labels" / NAME)
    turned = reoriented(image, "LIA")
    nib.save(nib.MGHImage(turned.get_fdata(dtype="f4"), turned.affine), tmp_path / "turned.mgz")
    nib.save(reoriented(image, "PSL"), tmp_path / "sagittal.nii")
    series = write_dicom(tmp_path / "sagittal.nii", tmp_path / "series")
    batch = prodroma.mri_grade(
        heads / "library", [scan, tmp_path / "turned.mgz", series], tmp_path / "out", **ALONE
    )
    assert list(batch.table["scan_status"]) == ["ok"] * 3 and "simulated" in batch.table
    assert np.ptp(batch.table["entorhinal_grade"]) < 0.02
    for name in batch.table["scan"]:
        labels = nib.as_closest_canonical(nib.load(tmp_path / "out" / "labels" / name))
        assert np.allclose(labels.affine, image.affine, atol=0.01)
        for value, least in {17: 0.75, 53: 0.75, 1006: 0.6, 2006: 0.6}.items():
            assert dice(labels.get_fdata() == value, truth == value) > least
    assert dice(voxels(tmp_path / "out" / "brain" / NAME) > 0, truth > 0) > 0.97


def test_what_is_no_upright_brain_gets_no_grade(heads, tmp_path):
    image = nib.load(heads / "new" / "images" / NAME)
    data, rng = image.get_fdata(), np.random.default_rng(0)
    ball = (ndimage.gaussian_filter(data, 5) > data.mean()) * rng.uniform(90, 110, data.shape)
    save(tmp_path / "scans" / "ball.nii", ball, image.affine)
    save(tmp_path / "scans" / "upside-down.nii", data[:, :, ::-1], image.affine)
    unplaced = nib.Nifti1Image(data, None)
    unplaced.header.set_zooms((2, 2, 2))
    nib.save(unplaced, tmp_path / "scans" / "sideless.nii")
    write_dicom(image.get_filename(), tmp_path / "scans" / "gappy", skip=[40])
    batch = prodroma.mri_grade(heads / "library", tmp_path / "scans", tmp_path / "out", **ALONE)
    assert "does not register" in batch.failures["ball.nii"]
    assert "does not register" in batch.failures["upside-down.nii"]
    assert "which side is left" in batch.failures["sideless.nii"]
    assert "unevenly spaced" in batch.failures["gappy.nii.gz"]
    assert not (tmp_path / "out" / "labels").exists()


def test_one_atlas_labels_a_stripped_bids_scan(heads, tmp_path, cli):
    image, truth = (
        nib.load(heads / "new" / "images" / NAME),
        voxels(heads / "new" / "labels" / NAME),
    )
    bids = tmp_path / "bids"
    stripped = image.get_fdata() * ndimage.binary_fill_holes(truth > 0)
    save(bids / "sub-07" / "anat" / "sub-07_T1w.nii.gz", stripped, image.affine)
    save(bids / "sub-07" / "func" / "sub-07_task-rest_bold.nii.gz", np.ones((9, 9, 9, 2)))
    (bids / "participants.tsv").write_text(
        "participant_id\tage\tsex\nsub-07\t71\tM\nsub-08\tn/a\tF\n"
    )
    standard = standard_head()[1]
    own_values = np.select([standard.data == 17, standard.data == 53], [5, 9])
    atlas = save(tmp_path / "atlas.nii", own_values, standard.affine)
    other = heads / "known" / "images" / "sim001.nii.gz"
    code, said, _ = cli(
        "mri", "library", "--images", other, "--atlas", atlas, "-o", tmp_path / "library"
    )
    assert code == 0 and "left hippocampus = 5, right hippocampus = 9" in said
    assert cli("mri", "grade", tmp_path / "library", bids, "-o", tmp_path / "out")[0] == 0
    (row,) = pd.read_csv(tmp_path / "out" / "grades.csv").itertuples()
    assert (row.id, row.age, row.sex) == ("sub-07", 71, "male")
    assert row.brain_volume == pytest.approx((stripped > 0).sum() * 8, rel=0.01)
    assert dice(voxels(tmp_path / "out" / "labels" / row.scan) == 5, truth == 17) > 0.7


def test_swapped_sides_are_refused(heads, tmp_path, cli):
    files = [f"--{kind}={heads / 'new' / kind}" for kind in ("images", "labels")]
    swapped = ["--structure", "left_hippocampus=53", "--structure", "right_hippocampus=17"]
    code, _, error = cli("mri", "library", *files, *swapped, "-o", tmp_path / "library")
    assert code == 2 and "swapped" in error and not (tmp_path / "library").exists()
