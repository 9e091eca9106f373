"""Whole heads: formats, sides, brain masks and what is refused."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import prodroma
from prodroma.errors import ScanError
from prodroma.files import write_file
from prodroma.mri.library.stored import open_library, read_index
from prodroma.mri.simulator import standard_head
from prodroma.mri.step1_read.images import read_image
from prodroma.mri.step1_read.series import Person
from prodroma.mri.step1_read.sources import find_images
from prodroma.mri.step2_align.head import prepare_head
from prodroma.mri.step3_segment.network import Field, Network
from prodroma.mri.step4_measure.doubts import Scan, doubts
from prodroma.mri.step4_measure.scan import Measures, check_possible, is_cut_short
from prodroma.mri.step4_measure.table import batch_notes, batch_table

from scans import ALONE, dice, reoriented, save, voxels, write_dicom, write_frames
from support import open_cohort

# On one process, which then builds the library once.
pytestmark = pytest.mark.xdist_group("heads")

NAME = "sim101.nii.gz"
SMALLER = np.diag([0.95, 0.95, 0.95, 1])


def opened(folder):
    return open_library(folder, read_index(folder).checksum)


@pytest.fixture(scope="module")
def batch(heads, tmp_path_factory):
    """One head as a sagittal DICOM series; the same 5% smaller, as MGZ; and one in MNI space."""
    folder = tmp_path_factory.mktemp("batch")
    image, standard = nib.load(heads / "new" / "images" / NAME), standard_head()[0].shrunk(2)
    nib.save(reoriented(image, "PSL"), folder / "sagittal.nii")
    write_dicom(folder / "sagittal.nii", folder / "scans" / "first")
    turned = reoriented(image, "LIA")
    smaller = nib.MGHImage(turned.get_fdata(dtype="f4"), SMALLER @ turned.affine)
    nib.save(smaller, folder / "scans" / "smaller.mgz")
    save(folder / "scaled.nii", standard.data, standard.affine)
    scans = [folder / "scans" / "first", folder / "scaled.nii", folder / "scans" / "smaller.mgz"]
    people = pd.DataFrame(
        {
            "scan": ["smaller", "first", "scaled"],
            "id": ["a", "a", "b"],
            "date": ["2022-03-01", "2020-03-01", "2021-01-01"],
            "age": [70, 70, 66],
        }
    )
    out = folder / "out"
    return prodroma.mri_grade(heads / "library", scans, out, people=people, bids=True, **ALONE)


def test_every_format_and_orientation_gives_the_same_sides(heads, batch):
    image, truth = nib.load(heads / "new" / "images" / NAME), voxels(heads / "new/labels" / NAME)
    assert list(batch.table["scan_status"]) == ["ok", "doubtful", "ok"]
    for name, size in {"first.nii.gz": np.eye(4), "smaller.mgz": SMALLER}.items():
        labels, brain = (
            nib.as_closest_canonical(nib.load(batch.folder / kind / name))
            for kind in ("labels", "brain")
        )
        assert np.allclose(labels.affine, size @ image.affine, atol=0.01)
        for value, least in {17: 0.75, 53: 0.75, 1006: 0.6, 2006: 0.6}.items():
            assert dice(labels.get_fdata() == value, truth == value) > least
        assert dice(brain.get_fdata() > 0, truth > 0) > 0.97
    derived = sorted(batch.folder.glob("sub-a/**/*_desc-mtl_dseg.nii.gz"))
    wanted = voxels(batch.folder / "labels" / "smaller.mgz")
    assert [np.array_equal(voxels(file), wanted) for file in derived] == [False, True]


def test_every_format_is_read_to_the_same_voxels(heads, batch):
    data = voxels(heads / "new" / "images" / NAME)
    series, mgz = (batch.folder.parent / "scans" / name for name in ("first", "smaller.mgz"))
    for source in find_images([series, mgz]):
        assert np.array_equal(read_image(source).volume.data, data)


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
        "participant_id\tage\tsex\nsub-07\t71\tM\nsub-08\tn/a\tF\n", "utf-8"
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
    derived = tmp_path / "out" / "sub-07" / "anat" / "sub-07_desc-mtl_dseg.nii.gz"
    assert (voxels(derived) == voxels(tmp_path / "out" / "labels" / row.scan)).all()
    about = json.loads((tmp_path / "out" / "dataset_description.json").read_text("utf-8"))
    assert about["DatasetType"] == "derivative" and row.mri_library in str(about["GeneratedBy"])
    assert "5\tleft_hippocampus" in (tmp_path / "out" / "desc-mtl_dseg.tsv").read_text("utf-8")


def test_swapped_sides_are_refused(heads, tmp_path, cli):
    files = [f"--{kind}={heads / 'new' / kind}" for kind in ("images", "labels")]
    swapped = ["--structure", "left_hippocampus=53", "--structure", "right_hippocampus=17"]
    code, _, error = cli("mri", "library", *files, *swapped, "-o", tmp_path / "library")
    assert code == 2 and "swapped" in error and not (tmp_path / "library").exists()


def test_sizes_are_the_persons_own_and_join_a_cohort(batch):
    first, scaled, smaller = (row for _, row in batch.table.iterrows())
    assert smaller["icv"] / first["icv"] == pytest.approx(0.95**3, abs=0.01)
    assert smaller["hippocampus_adjusted"] == pytest.approx(first["hippocampus_adjusted"], rel=0.03)
    assert smaller["hippocampal_atrophy"] == pytest.approx(-300 * np.log(0.95) / 2, abs=1.5)
    assert smaller["age"] == 72 and pd.isna(first["hippocampal_atrophy"])
    assert (
        "scaled to MNI" in scaled["scan_notes"] and scaled.filter(regex="volume|icv").isna().all()
    )
    cohort = open_cohort(batch.folder / "grades.csv")
    assert cohort.evaluate("hippocampus").data[0] == first["hippocampus"]
    assert cohort.assay("hippocampus") == first["mri_library"]


def test_frames_are_put_in_their_places(tmp_path):
    data = np.random.default_rng(0).integers(0, 999, (10, 12, 14))
    orders = {
        "plain": range(10),
        "interleaved": [0, 2, 4, 6, 8, 1, 3, 5, 7, 9],
        "back": range(9, -1, -1),
    }
    for name, order in orders.items():
        volume = read_image(find_images(write_frames(tmp_path / name, data, order))[0]).volume
        assert (volume.data == data.T[::-1, ::-1]).all()
        assert np.allclose(volume.affine[:3], [[1, 0, 0, -13], [0, 1, 0, -11], [0, 0, 2, 5]])
    with pytest.raises(prodroma.ProdromaError, match="unevenly spaced"):
        read_image(find_images(write_frames(tmp_path / "gap", data, [0, *range(2, 10)]))[0])


def test_a_scanner_with_brighter_fluid_gives_the_same_lobe(heads):
    """Air stays dark, so an offset in the head is not removed with the image's darkest value."""
    (source,) = find_images(heads / "new" / "images")
    image, template = read_image(source), opened(heads / "library").template
    data = image.volume.data
    brain = voxels(heads / "new" / "labels" / NAME) > 0
    brighter = data + 0.25 * np.median(data[brain]) * ndimage.binary_closing(brain, iterations=4)
    contrasts = []
    for each in (data, brighter):
        lobe = prepare_head(replace(image, volume=image.volume.holding(each)), template).lobes
        grey, white = np.percentile(lobe["left"].data, [50, 95])
        contrasts.append(grey / white)
    assert contrasts[1] == pytest.approx(contrasts[0], abs=0.025)


def test_a_library_keeps_its_network_and_an_older_one_its_scale(heads, tmp_path):
    library, rng = opened(heads / "library"), np.random.default_rng(0)
    left, image = library.regions["left"], library.regions["left"].reference
    arrays = (rng.normal(0, 0.03, shape).astype("f4") for shape in ((4, 432, 16), (5, 16)))
    left = replace(left, networks={"left_hippocampus": Network(Field(left.outline), *arrays)})
    older = library.index.model_copy(update={"format": 2})
    for name, content in replace(library, index=older, regions={"left": left}).files().items():
        write_file(tmp_path / name, content)
    kept = opened(tmp_path)
    assert library.template.from_fluid and not kept.template.from_fluid
    hippocampus = next(s for s in kept.index.structures if s.name == "right_hippocampus")
    assert library.regions["right"].poses(hippocampus)
    assert not kept.regions["right"].poses(hippocampus)
    found = kept.regions["right"].networks["right_hippocampus"](image, True)
    assert np.array_equal(found, left.networks["left_hippocampus"](image, True))


def test_a_brain_that_was_z_scored_in_its_mask_gets_a_dark_background(tmp_path):
    inside = np.linalg.norm(np.indices((40, 40, 40)) - 20, axis=0) < 15
    values = np.random.default_rng(0).uniform(0, 100, inside.shape)
    path = save(tmp_path / "z.nii", np.where(inside, (values - 50) / 29, 0))
    found = read_image(find_images(path)[0]).volume.data
    assert (found[~inside] == 0).all() and found[inside].min() > 0
    assert 29 * found[inside] == pytest.approx(values[inside], abs=0.2)
    overshot = np.where(inside, values - 5, 0).astype("f4")
    kept = read_image(find_images(save(tmp_path / "o.nii", overshot))[0]).volume.data
    assert (kept == overshot).all()


@pytest.mark.parametrize("axis", range(3))
def test_a_brain_that_is_cut_short_is_known(axis):
    spacing = np.array([1.0, 2.0, 4.0])
    places = (np.indices((160, 80, 40)).T * spacing).T
    brain = np.linalg.norm(places - 80, axis=0) < 70
    assert not is_cut_short(brain, spacing)
    assert is_cut_short(brain & (places[axis] < 130), spacing)


@pytest.mark.parametrize(("left", "right"), [(9500, 4000), (7900, 7900), (200, 200)])
def test_a_volume_that_a_cohort_would_refuse_fails_its_scan(left, right):
    check_possible({"left_hippocampus": 5500, "right_hippocampus": 900})
    with pytest.raises(ScanError, match=r"hippocampus measures .* no person's does"):
        check_possible({"left_hippocampus": left, "right_hippocampus": right})


def test_a_small_head_makes_no_volume_doubtful(heads):
    library = opened(heads / "library")
    usual = library.members[0]
    small = Measures(volumes={k: 0.3 * v for k, v in usual.volumes.items()}, spacing=1)
    assert "usual volume" in doubts(small.model_copy(update={"icv": usual.icv}), library)[0]
    assert not doubts(small.model_copy(update={"icv": 0.7 * usual.icv}), library)


def test_people_timed_by_dates_and_by_years_share_one_clock(heads):
    times = [{"years": 0}, {"years": 2}, {"years": 51.5, "date": "2021-07-02"}]
    times.append({"years": 50.0, "date": "2020-01-01"})
    scans = [
        Scan(f"scan{k}", Person(id="aabb"[k], **time), "failed", []) for k, time in enumerate(times)
    ]
    table = batch_table(scans, opened(heads / "library"))
    assert "date" not in table and table.years.tolist() == [0, 2, 1.5, 0]


@pytest.mark.parametrize("age", [None, 83])
def test_a_person_scanned_once_keeps_their_time_beside_those_scanned_twice(heads, age):
    dated = [(50.0, "2020-01-01"), (51.5, "2021-07-02"), (51.0, "2021-01-01")]
    for column, times in {
        "years": [{"years": 0}, {"years": 2}, {"years": 1}],
        "date": [{"years": years, "date": date} for years, date in dated],
    }.items():
        people = [Person(id="aab"[k], age=age, **time) for k, time in enumerate(times)]
        scans = [Scan(f"scan{k}", person, "failed", []) for k, person in enumerate(people)]
        table = batch_table(scans, opened(heads / "library"))
        assert table[column].tolist() == [time[column] for time in times]


@pytest.mark.parametrize(("person", "is_said"), [("a", False), ("z", True)])
def test_one_image_under_two_identifiers_is_named(heads, batch, person, is_said):
    table = pd.concat([batch.table, batch.table[:1].assign(id=person, scan="copy.nii")])
    said = " ".join(batch_notes(table.reset_index(drop=True), opened(heads / "library")))
    assert ("such as first.nii.gz and copy.nii" in said) == is_said


def test_a_brain_with_huge_ventricles_is_still_like_the_template(heads):
    template = opened(heads / "library").template
    above = np.arange(template.image.shape[2]) >= 44
    hollow = ndimage.binary_erosion(template.brain, iterations=6) & above
    sick = np.where(hollow, 0.1, template.image)
    assert template.likeness(sick) > 0.9
    assert template.likeness(sick[:, :, ::-1]) < 0.2
