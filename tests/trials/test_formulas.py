"""Each analysis's size formula, against numerical derivatives, optimisers and normal draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.interpolate import CubicSpline

import prodroma
from prodroma.trials import sizing
from prodroma.trials.analyses.base import TrialData, allowing_for
from prodroma.trials.analyses.catalogue import ANALYSES
from prodroma.trials.analyses.slopes import line_of, slope_of
from prodroma.trials.course import EventCourse, Line, ScoreCourse
from prodroma.trials.options import Design

YEARS = np.array([0, 0.6, 1.5, 2.5])
DESIGN = Design(visits=tuple(YEARS), slowing=0.6, ratio=3, dropout=0.2, power=0.9, alpha=0.02)
SEEN = 0.8**YEARS
LAST_SEEN = -np.diff(SEEN, append=0)
Z = stats.norm.isf([0.01, 0.1])
LINE = Line(np.array([[1.3, 0.2], [0.2, 0.5]]), np.array(0.7))
PARTS = ("change", "treatable", "covariance")
CHANGE = np.array([0, 0.3, 1.2, 3.1])
CURVED = ScoreCourse(YEARS, CHANGE, CHANGE, LINE.covariance(YEARS) + np.outer(CHANGE, CHANGE) / 4)


def precision_of(covariance, least=1):
    """Summed over the patterns of dropout."""
    total = np.zeros((4, 4))
    for k in range(least, 5):
        total[:k, :k] += LAST_SEEN[k - 1] * np.linalg.inv(covariance[:k, :k])
    return total


def test_the_log_rank_size_allows_for_the_spread_of_its_statistic():
    course = EventCourse(YEARS, np.array([0, 0.2, 0.45, 0.7]))
    free = (1 - course.risk) ** np.array([[1], [0.4]])
    # By arm: found at each later visit, or last seen free of it at each visit.
    cells = np.hstack([-np.diff(free) * SEEN[1:], free * LAST_SEEN])

    def statistic(counts):
        spared = variance = 0
        for k in range(3):
            n = counts[:, k:3].sum(axis=1) + counts[:, 4 + k :].sum(axis=1)
            d = counts[:, k].sum()
            spared += d * n[1] / n.sum() - counts[1, k]
            variance += n.prod() * d * (n.sum() - d) / n.sum() ** 3
        return spared / variance**0.5

    expected = cells * [[1], [3]]
    gradient = optimize.approx_fprime(expected.ravel(), lambda c: statistic(c.reshape(2, 7)))
    variance = sum(
        size * np.cov(own, aweights=shares, ddof=0)
        for size, own, shares in zip((1, 3), gradient.reshape(2, 7), cells, strict=True)
    )
    design = DESIGN.but(analysis="logrank")
    size = sizing.controls_for(sizing.effect_of(course, design), design)
    assert size == pytest.approx((Z @ [1, variance**0.5] / statistic(expected)) ** 2, rel=1e-5)
    found = sizing.properties_of(course, design, 0.3, 70, None)
    assert found == {"events": pytest.approx(70 * expected[:, :3].sum())}


def test_a_spread_counts_only_where_power_is_above_a_half():
    assert allowing_for(1.4, DESIGN) == pytest.approx(Z.sum() / (Z @ [1, 1.4]))
    assert allowing_for(1.4, DESIGN.but(power=0.3)) == 1


@pytest.mark.parametrize("name", ["logrank", "ancova"])
def test_a_trial_with_nothing_to_test_fails(name):
    y = np.zeros((1, 6, 2))
    y[0, 3:5, 1] = np.nan
    y[0, 0, 1] = np.nan
    fit = ANALYSES[name].fit(TrialData(np.arange(2.0), y, np.repeat([0.0, 1], 3)))
    assert np.isnan(fit.z).all()


def test_mmrm_and_splines_are_generalised_least_squares():
    precision, benefit = precision_of(CURVED.covariance), 0.6 * CHANGE
    found = ANALYSES["mmrm"].contrast(CURVED, DESIGN, SEEN)
    assert_allclose(found, [benefit[-1], np.linalg.inv(precision[1:, 1:])[-1, -1]])
    basis = CubicSpline([0, 1.05, 2.5], np.eye(3), bc_type="natural")(YEARS)[:, 1:]
    covariance = np.linalg.inv(basis.T @ precision @ basis)
    expected = [(covariance @ basis.T @ precision @ benefit)[-1], covariance[-1, -1]]
    assert_allclose(ANALYSES["spline"].contrast(CURVED, DESIGN, SEEN), expected)


def test_the_line_of_a_curved_course_maximises_the_expected_likelihood():
    terms = np.column_stack([np.ones(4), YEARS])

    def line(values):
        factor = np.array([[values[0], 0], values[1:3]])
        return Line(factor @ factor.T, np.array(values[3] ** 2))

    def deviance(values):
        covariance, off = line(values).covariance(YEARS), CHANGE - terms @ values[4:]
        sizes = [np.linalg.slogdet(covariance[:k, :k])[1] for k in (2, 3, 4)]
        squares = precision_of(covariance, 2) * (CURVED.covariance + np.outer(off, off))
        return LAST_SEEN[1:] @ sizes + squares.sum()

    best = optimize.minimize(deviance, [1, 0, 1, 1, 0, 1]).x
    found = line_of(CURVED, SEEN)
    assert_allclose(found.covariance(YEARS), line(best).covariance(YEARS), rtol=2e-3)
    variance = np.linalg.inv(terms.T @ precision_of(found.covariance(YEARS), 2) @ terms)[1, 1]
    assert_allclose(slope_of(CHANGE, found, YEARS, SEEN), [best[5], variance], rtol=1e-3)


def test_a_straight_course_gives_its_own_line_exactly():
    found = line_of(ScoreCourse(YEARS, 0.7 * YEARS, 0.7 * YEARS, LINE.covariance(YEARS)), SEEN)
    assert_allclose([*found.between.ravel(), found.within], [1.3, 0.2, 0.2, 0.5, 0.7], rtol=1e-11)
    two, covariance = YEARS[::3], LINE.covariance(YEARS[::3])
    found = line_of(ScoreCourse(two, two, two, covariance), np.ones(2))
    assert_allclose(found.covariance(two), covariance, rtol=1e-11)
    assert np.isnan(slope_of(CHANGE, Line(LINE.between, np.array(np.nan)), YEARS, SEEN)).all()


def simulated_power(course, design):
    """The arms' means are drawn, and the test is of their difference along the pooled curve."""
    design = design.but(analysis="progression")
    controls = sizing.controls_for(sizing.effect_of(course, design), design)
    precision, rng = precision_of(course.covariance), np.random.default_rng(0)
    untreated, treated = (
        rng.multivariate_normal(mean, np.linalg.inv(precision) / (controls * size), 200_000)
        for mean, size in ((course.change, 1), (course.change - course.benefit(design), 3))
    )
    slopes = CubicSpline(YEARS, np.eye(4), bc_type="natural")(YEARS, 1)
    gain = YEARS * ((untreated + 3 * treated) / 4 @ slopes.T)
    score = np.vecdot(gain @ precision, untreated - treated)
    z = score / np.sqrt(np.vecdot(gain @ precision, gain) * (4 / 3) / controls)
    return np.mean(z > Z[0])


@pytest.mark.parametrize("keys", [{"slowing": 0.5}, {"slowing": 0.7, "delay": 0.55}], ids=str)
def test_the_progression_size_gives_its_score_test_that_power(keys):
    assert simulated_power(CURVED, DESIGN.but(**keys)) == pytest.approx(0.9, abs=0.006)


def test_a_straight_decline_loses_time_in_proportion_with_unequal_arms():
    course = ScoreCourse(YEARS, 0.7 * YEARS, 0.7 * YEARS, LINE.covariance(YEARS))
    found = sizing.properties_of(course, DESIGN.but(analysis="progression"), 0.3, 70, None)
    assert found == pytest.approx({"time_slowing": 0.6, "months_saved": 18})


def test_a_size_is_the_textbooks_and_none_without_an_effect():
    sizes = sizing.controls_for(np.array([0.3, 0, -0.3]), DESIGN)
    assert_allclose(sizes, [4 / 3 * (Z.sum() / 0.3) ** 2, np.inf, np.inf])
    assert [sizing.whole(each) for each in (7 + 1e-9, 7.01, 2e9)] == [7, 8, None]
    powers = stats.norm.cdf(np.array([0.2, 0.4]) * (0.75 * 90) ** 0.5 - Z[0])
    assert sizing.power_at(np.array([0.2, 0.4]), 90, DESIGN) == pytest.approx(powers.mean())
    design = DESIGN.but(analysis="mmrm")
    effect = float(sizing.effect_of(CURVED, design))
    found = [sizing.slowing_for(CURVED, design, each * effect) for each in (0.5, 1.8)]
    assert found == pytest.approx([0.3, 1])


def test_a_pilots_effects_have_the_moments_of_its_mean_and_sd():
    sds = stats.chi(11, scale=11**-0.5)
    effects = sizing.pilot_effects(CURVED, 0.4, 12, True) / 0.4
    assert effects.mean() == pytest.approx(sds.mean(), abs=0.004)
    squares = (1 + CURVED.pilot_error() ** 2 / 12) * sds.moment(2)
    assert np.mean(effects**2) == pytest.approx(squares, abs=0.012)
    assert np.ptp(sizing.pilot_effects(CURVED, 0.4, 12, False).reshape(201, -1), axis=0).max() == 0
    event = EventCourse(YEARS, YEARS / 10)
    effects = sizing.pilot_effects(event, 0.4, 50, True) / 0.4
    assert_allclose([effects.mean(), effects.std()], [1, event.pilot_error() / 50**0.5], rtol=0.005)


def test_assurance_is_a_mean_power_and_its_size_reaches_the_target():
    effects = np.array([-0.02, 0.1, 0.25, 0.3, 0.9])

    def chance(controls):
        return stats.norm.cdf(effects * (0.75 * controls) ** 0.5 - Z[0]).mean()

    found = sizing.assurance_of(effects, 150, DESIGN.but(assurance=0.75))
    assert found.chance == pytest.approx(chance(150), abs=1e-4)
    assert found.per_arm == pytest.approx(
        optimize.brentq(lambda n: chance(n) - 0.75, 9, 9e3), abs=2
    )
    beyond = sizing.assurance_of(effects, 150, DESIGN)
    assert (beyond.target, beyond.per_arm) == (0.9, None)


def test_looks_come_when_that_share_has_finished_and_give_the_expected_size():
    keys = {"difference": 1, "sd": 4, "visits": [0, 1.5], "ratio": 3, "futility": "pocock"}
    found = prodroma.power(**keys, looks=[0.3, 0.9], enrolment_rate=80)
    interim, controls = found.interim, found.per_arm_unrounded
    plain = prodroma.power(**keys | {"futility": None}).per_arm_unrounded
    assert_allclose([interim.enrolling_years, interim.inflation], [controls / 20, controls / plain])
    years = 1.5 + np.array([0.3, 0.9, 1]) * controls / 20
    enrolled = np.minimum(20 * years, controls)
    looks = [[k.information, k.years, k.per_arm, k.efficacy_p] for k in interim.looks]
    sides = [2 * stats.norm.sf(k.efficacy_z) for k in interim.looks]
    assert_allclose(np.transpose(looks), [[0.3, 0.9, 1], years, enrolled, sides], rtol=1e-5)
    first, second, last = interim.looks
    assert (last.futility_z, last.stops_for_futility) == (None, 0)
    drift = (0.3 * 0.75 * controls) ** 0.5 / 4
    assert first.stops_for_futility == pytest.approx(stats.norm.cdf(first.futility_z - drift))
    early = [k.stops_for_efficacy + k.stops_for_futility for k in (first, second)]
    ends = np.array([*early, 1 - sum(early)])
    expected = [interim.expected_per_arm, interim.expected_years]
    assert_allclose(expected, [ends @ enrolled, ends @ years], rtol=1e-4)
    assert interim.expected_years_without_effect < interim.expected_years


def test_a_batch_of_courses_gives_what_each_does_alone():
    courses = [CURVED, CURVED.diluted(0.6), CURVED.beyond(0.4)]
    parts = (np.array([getattr(each, name) for each in courses]) for name in PARTS)
    batch = ScoreCourse(YEARS, *parts)
    for name in ("slopes", "mmrm", "spline", "progression"):
        design = DESIGN.but(analysis=name)
        alone = [sizing.effect_of(each, design) for each in courses]
        assert_allclose(sizing.effect_of(batch, design), alone, rtol=1e-4)


def test_a_line_never_has_a_negative_variance():
    covariance = Line(np.diag([1.3, -0.02]), np.array(0.7)).covariance(YEARS)
    found = line_of(ScoreCourse(YEARS, YEARS, YEARS, covariance), SEEN)
    assert np.linalg.eigvalsh(found.between).min() > -1e-9


def test_the_progression_size_allows_for_a_benefit_that_is_no_slowing_of_time():
    """The allowance is approximate, and errs on the safe side."""
    change = np.array([0, 1.5, 2, 3.1])
    course = ScoreCourse(YEARS, change, np.array([0, 1.5, 1.5, 1.6]), 0.7 * np.eye(4) + 1)
    assert 0.9 < simulated_power(course, DESIGN.but(slowing=0.8)) < 0.925
