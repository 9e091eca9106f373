"""Resampling, registration, centiles and rates, each against another library or a known truth."""

import numpy as np
import pytest
import statsmodels.api as sm
from nibabel.affines import from_matvec
from scipy import ndimage, stats

from prodroma.mri.sampling import CUBIC, LINEAR, NEAREST
from prodroma.mri.step1_read.series import Person
from prodroma.mri.step2_align.registration import FixedImage, pitched
from prodroma.mri.step4_measure.atrophy import atrophy_rate
from prodroma.mri.step4_measure.norms import Observed, standing
from prodroma.mri.volumes import Grid, Volume, shift


@pytest.mark.parametrize("order", [NEAREST, LINEAR, CUBIC])
def test_resampling_matches_scipy(order):
    rng = np.random.default_rng(order)
    for shape in rng.integers(4, 12, (10, 3)):
        data, pull = rng.normal(size=shape), from_matvec(rng.normal(size=(3, 3)), shape / 2)
        at = pull[:3, :3] @ np.indices((6, 5, 4)).reshape(3, -1) + pull[:3, 3:]
        held = at.clip(0, shape[:, None] - 1)
        expected = ndimage.map_coordinates(data, held, order=order, mode="mirror")
        for extend in (True, False):
            found = Volume(data, np.eye(4)).on(Grid((6, 5, 4), pull), order, extend).ravel()
            inside = extend | (np.abs(at - held) <= 0.5).all(axis=0)
            assert np.allclose(found, expected * inside, atol=1e-4)


def test_registration_undoes_a_known_movement():
    data = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 40, 40)), 3)
    target = FixedImage(Volume(data, np.eye(4)), np.pad(np.ones((24, 24, 24), bool), 8))
    moved = pitched(6, target.centre) @ shift([2, -1, 1.5]) @ np.diag([1.04, 0.97, 1, 1])
    fit = target.affine(Volume(7 * data + 3, moved), np.eye(4), 3000, 0.5)
    assert fit.correlation > 0.999 and np.allclose(
        (fit.matrix @ moved)[:3, :3], np.eye(3), atol=0.01
    )


def people(rng, n):
    """Their volumes have a residual SD of 500."""
    ages, icvs = rng.uniform(50, 80, n), rng.normal(1.5e6, 1.4e5, n)
    sexes = np.resize(["female", "male"], n)
    noise = rng.normal(size=n)
    values = 9000 - 40 * ages + 0.002 * icvs + 200 * (sexes == "male") + 500 * noise
    rows = zip(ages, sexes, values, icvs, strict=True)
    found = [
        Observed(Person(id=f"p{i}", age=a, sex=s), v, c) for i, (a, s, v, c) in enumerate(rows)
    ]
    return found, noise


def test_a_centile_matches_statsmodels():
    (own, *controls), _ = people(np.random.default_rng(1), 41)
    rows = [[1, o.person.age, o.person.sex == "male", o.icv] for o in (own, *controls)]
    fit = sm.OLS([o.value for o in controls], np.array(rows[1:], float)).fit()
    expected = fit.get_prediction(np.array(rows[:1], float))
    residual, found = own.value - expected.predicted_mean[0], standing(own, controls)
    assert found.z == pytest.approx(residual / np.sqrt(fit.scale))
    assert found.centile == pytest.approx(100 * stats.t.cdf(residual / expected.se_obs[0], 36))
    assert standing(own._replace(value=-1e6), controls).centile_limits == pytest.approx((0, 0))


def test_a_centiles_interval_covers_the_true_one():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        (own, *controls), noise = people(rng, 31)
        if found := standing(own, controls):
            low, high = found.centile_limits
            covered.append(low < 100 * stats.norm.cdf(noise[0]) < high)
    assert 0.92 < np.mean(covered) < 0.98


def test_there_is_no_centile_where_the_controls_cannot_say():
    (own, *controls), _ = people(np.random.default_rng(1), 41)
    assert standing(own, controls[:30]) and not standing(own, controls[:29] * 2)
    for change in ({"age": 81}, {"age": 49}, {"age": None}, {"sex": None}):
        assert not standing(own._replace(person=own.person.model_copy(update=change)), controls)
    men = [c._replace(person=c.person.model_copy(update={"sex": "male"})) for c in controls]
    assert own.person.sex == "female" and not standing(own, men)


def test_a_rate_of_atrophy_does_not_depend_on_which_scan_came_first():
    years, volumes = np.array([0, 0.9, 2.2]), np.array([7000, 6500, 6600])
    forward, back = (atrophy_rate(t, volumes, "hippocampus", False) for t in (years, -years))
    line = stats.linregress(years, -100 * np.log(volumes))
    assert forward == pytest.approx((line.slope, line.stderr))
    assert back == pytest.approx((-line.slope, line.stderr))
    assert atrophy_rate(np.zeros(2), volumes[:2], "hippocampus", False) is None
