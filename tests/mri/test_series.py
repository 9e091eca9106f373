"""Which of a person's scans can be compared: their sharpness, and whose brain they show."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import prodroma
from prodroma.mri.step1_read.series import Person
from prodroma.mri.step2_align.template import HEAD, standard_template
from prodroma.mri.step4_measure.doubts import Scan, with_series_compared
from prodroma.mri.step4_measure.scan import Measures
from prodroma.mri.step4_measure.traits import folding, folding_agreement, mottling, sharpness

from scans import ALONE, save


def test_sharpness_is_that_of_a_known_wave():
    """A Gaussian blur multiplies a wave of frequency w by exp(-(w sigma)² / 2)."""
    frequencies = np.array([0.2, 0.4, 0.6])
    image = np.sin(np.indices((48, 48, 48)).T * frequencies).T.sum(axis=0)
    within = np.pad(np.ones((32, 32, 32), bool), 8)
    wanted = frequencies**2 * (2**2 - 0.6**2) / 2
    assert sharpness(50 + 9 * image, within) == pytest.approx(wanted, abs=0.01)


def test_foldings_that_share_only_the_template_agree_by_chance():
    rng, template = np.random.default_rng(0), standard_template()
    one, other, noise = (0.1 * rng.normal(size=HEAD.shape) for _ in range(3))
    first, stranger, again = (
        folding(gain * (template.image + own), template)
        for gain, own in ((100, one), (100, other), (30, one + noise / 3))
    )
    assert folding_agreement(first, stranger) == pytest.approx(0.5, abs=0.05)
    assert folding_agreement(first, again) > 0.85


def test_mottling_is_the_slope_in_white_matter_over_that_at_edges():
    x = np.indices((60, 12, 12))[0].astype(float)
    white, around = (x > 5) & (x < 20), (x > 35) & (x < 55)
    image = np.where(x < 30, 2 * x, 60 + 10 * (x - 30))
    assert mottling(image, white, around) == pytest.approx(0.2)


def measured(volume, **changed):
    usual = {"folding": "0f", "sharpness": {"left": [0.5] * 3}, "mottling": {"left": 0.1}}
    return Measures(spacing=1, volumes={"left_hippocampus": volume}, **usual | changed)


def statuses(*series):
    """Each scan is its years, its sharpness and, if it has one, a doubt of its own."""
    scans = [
        Scan(
            f"scan{k}",
            Person(id="a", years=years),
            "doubtful" if notes else "ok",
            notes,
            measured(k, sharpness={"left": [0.5, sharp, 0.5]}),
        )
        for k, (years, sharp, *notes) in enumerate(series)
    ]
    return "".join(scan.status[0] for scan in with_series_compared(scans))


@pytest.mark.parametrize(
    ("series", "wanted"),
    [
        ([(0, 0.5), (1, 0.47), (2, 0.55)], "ooo"),
        ([(0, 0.5), (1, 0.4), (2, 0.5)], "odo"),
        ([(2, 0.6), (1, 0.6), (0, 0.5)], "ddo"),
        ([(0, 0.4), (0.1, 0.5), (1, 0.5)], "doo"),
        ([(0, 0.4, "unlike"), (1, 0.5), (2, 0.5)], "doo"),
        ([(None, 0.5), (None, 0.4)], "od"),
    ],
)
def test_scans_are_compared_with_the_first_sound_one(series, wanted):
    assert statuses(*series) == wanted


@pytest.mark.parametrize(
    ("brains", "wanted"), [("aa", "oo"), ("ab", "ff"), ("baa", "foo"), ("aabb", "ffff")]
)
def test_a_scan_fails_unless_most_of_the_persons_show_its_brain(brains, wanted):
    found = (measured(k, folding={"a": "0f", "b": "33"}[each]) for k, each in enumerate(brains))
    scans = with_series_compared([Scan("s", Person(id="a"), "ok", [], each) for each in found])
    assert "".join(scan.status[0] for scan in scans) == wanted
    assert all((scan.measures is None) == (scan.status == "failed") for scan in scans)


@pytest.mark.xdist_group("heads")
def test_a_blurred_follow_up_gives_no_rate(heads, tmp_path):
    image = nib.load(heads / "new" / "images" / "sim101.nii.gz")
    data = image.get_fdata()
    save(tmp_path / "scans" / "p1_bl.nii", data, image.affine)
    save(tmp_path / "scans" / "p1_m12.nii", ndimage.gaussian_filter1d(data, 0.8, 1), image.affine)
    people = pd.DataFrame({"id": ["p1"]})
    table = prodroma.mri_grade(
        heads / "library", tmp_path / "scans", tmp_path / "out", people=people, **ALONE
    ).table
    assert list(table["scan_status"]) == ["ok", "doubtful"]
    assert "blurrier than p1_bl.nii" in table["scan_notes"][1]
    assert "hippocampal_atrophy" not in table


@pytest.mark.parametrize(("years", "wanted"), [(0.01, "more mottled"), (1, "less mottled")])
def test_a_mottled_first_scan_gives_way_only_to_one_made_at_once(years, wanted):
    first = Scan("a", Person(id="a", years=0), "ok", [], measured(1, mottling={"left": 0.17}))
    scans = with_series_compared(
        [first, Scan("b", Person(id="a", years=years), "ok", [], measured(2))]
    )
    assert [wanted in "".join(scan.notes) for scan in scans] == [years < 1, years == 1]


@pytest.mark.parametrize(
    ("person", "years", "wanted"), [("a", 0, "ok"), ("a", 1, "doubtful"), ("b", 1, "ok")]
)
def test_an_image_is_no_follow_up_of_itself(person, years, wanted):
    people = Person(id="a", years=0), Person(id=person, years=years)
    scans = with_series_compared([Scan("s", each, "ok", [], measured(3000)) for each in people])
    assert [scan.status for scan in scans] == ["ok", wanted]


@pytest.mark.xdist_group("heads")
def test_a_rippled_scan_is_doubtful_and_a_known_person_is_always_left_out(heads, tmp_path):
    image = nib.load(heads / "known" / "images" / "sim002.nii.gz")
    data = image.get_fdata()
    ripples = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=data.shape), 0.8)
    save(tmp_path / "scans" / "x1_bl.nii", data, image.affine)
    save(tmp_path / "scans" / "x1_m12.nii", data * (1 + 0.8 * ripples), image.affine)
    table = prodroma.mri_grade(heads / "library", tmp_path / "scans", tmp_path / "o", **ALONE).table
    assert list(table["scan_status"]) == ["ok", "doubtful"]
    assert "white matter is mottled" in table["scan_notes"][1]
    assert list(table["in_mri_library"]) == [1, 1]
