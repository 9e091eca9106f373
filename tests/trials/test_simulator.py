"""The trial simulator, against what its inputs say that it should draw and decide."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import prodroma
from prodroma import ProdromaError
from prodroma.trials import sizing
from prodroma.trials.analyses.base import Fit, TrialData
from prodroma.trials.analyses.catalogue import ANALYSES
from prodroma.trials.course import EventCourse
from prodroma.trials.options import Design
from prodroma.trials.power import PowerQuestion
from prodroma.trials.results import Rejections
from prodroma.trials.simulation import Simulator, is_small, needs_simulation

CHANGE = {"mean_change": 2, "sd": 3, "visits": [0, 2.5]}
LINE = {"slope": 1.4, "slope_variance": 0.5, "intercept_variance": 1, "residual_variance": 0.4}
YEARS = np.array([0, 0.8, 2.5])


def simulator(**figures):
    asked = PowerQuestion(**figures)
    return Simulator(asked.course(asked.but()), asked.but(), np.random.default_rng(0))


def with_power(monkeypatch, power_at):
    """In place of the trials: their share of successes at each size, which is recorded."""
    sizes = []

    def run(self, controls, trials, is_null=False):
        sizes.extend([] if is_null else [controls])
        return Rejections(share=0.05 if is_null else power_at(controls), error=0, failed=0), None

    monkeypatch.setattr(Simulator, "run", run)
    return sizes


def test_those_who_stop_treatment_keep_what_they_gained():
    drawing = simulator(**LINE, visits=YEARS, discontinuation=0.4)
    y = drawing.draw(40_000, np.array([0.0, 1.0]), 0.6).y
    years_treated = (1 - 0.6**YEARS) / -np.log(0.6)
    assert_allclose(y.mean(axis=0), 1.4 * (YEARS - [[0], [0.6]] * years_treated), atol=0.03)


def test_those_without_amyloid_keep_their_own_risk_under_treatment():
    own, others = (EventCourse(YEARS, np.array(each)) for each in ([0, 0.3, 0.6], [0, 0.05, 0.1]))
    design = Design(visits=tuple(YEARS), analysis="logrank")
    drawing = Simulator(own.diluted(0.7, others), design, np.random.default_rng(0))
    y = drawing.draw(40_000, np.array([0.0, 1.0]), 0.5).y
    expected = 0.7 * (1 - (1 - own.risk) ** [[1], [0.5]]) + 0.3 * others.risk
    assert_allclose(y.mean(axis=0), expected, atol=0.008)


def test_the_hazard_of_leaving_has_its_ratio_for_each_sd_of_decline():
    drawing = simulator(
        **LINE, visits=YEARS, analysis="ancova", dropout=0.2, dropout_hazard_ratio=3
    )
    spread = np.sqrt(0.5 * YEARS**2 + 0.8)
    assert_allclose(drawing._frailty(5 + 1.4 * YEARS + [0, 2, -1] * spread), [9, 1 / 3], rtol=0.04)
    completers = simulator(**LINE, visits=YEARS, analysis="ancova", dropout=0.2)
    y = completers.draw(1, np.zeros(40_000), 0.3).y[0]
    assert_allclose(np.isfinite(y).mean(axis=0), [1, 0.8**2.5], atol=0.008)


@pytest.mark.parametrize(
    ("is_null", "won"), [(False, [1, 0, 1, 0, 0, 0]), (True, [1, 1, 1, 0, 1, 0])]
)
def test_a_trial_stops_at_its_first_boundary(monkeypatch, is_null, won):
    """Each trial's z at the look is its first baseline, and at the end its last."""
    drawing = simulator(**CHANGE, looks=0.5, futility="obrien_fleming")
    statistics = np.array([[3.2, 0], [0, 2.2], [2.8, 2.2], [1, 1.8], [1, -2.2], [1, np.nan]])
    y, seen = np.zeros((6, 8, 2)), []
    y[:, 0, 0], y[:, 1, 0] = statistics.T

    def test(data):
        seen.append(np.isfinite(data.y[0, :, 1]).tolist())
        z = data.y[:, len(seen) - 1, 0]
        return Fit(z, z, z, np.inf)

    monkeypatch.setattr(ANALYSES["ancova"], "test", test)
    data = TrialData(YEARS[::2], y, np.repeat([0.0, 1], [3, 5]))
    found = drawing._outcomes(data, np.array([[1, 0.4], [1, 1]]), is_null)
    assert found[:2].tolist() == [won, [0, 0, 0, 0, 0, 1]]
    assert seen == [[1, 0, 0, 1, 1, 0, 0, 0], [1] * 8]


def test_a_large_trial_is_run_smaller_with_the_same_drift_and_looks(monkeypatch):
    drawing = simulator(**CHANGE, slowing=0.1, ratio=1.5, looks=0.4, enrolment_rate=500)
    calls = []

    def outcomes(data, reached, is_null):
        calls.append((data, reached))
        return np.tile([[1.0], [0], [0]], len(data.y))

    monkeypatch.setattr(drawing, "_outcomes", outcomes)
    found, estimate = drawing.run(5400, 150)
    y, (data, reached) = np.concatenate([each.y for each, _ in calls]), calls[0]
    assert y.shape == (150, 1500, 2) and data.treated.sum() == 900
    assert np.diff(y[:, 600:]).mean() == pytest.approx(2 * (1 - 0.3), abs=0.03)
    assert_allclose(reached[:, 1], [0.4, 1], rtol=1e-5)
    assert (found.share, found.failed, estimate) == (1, 0, None)


@pytest.mark.parametrize(
    ("needed", "follows", "sizes"),
    [
        (150, True, [100, 150]),
        (104, True, [100]),
        (108, True, [100, 108]),
        (150, False, [100]),
        (40, True, [100, 50, 40]),
        (5000, True, [100, 300, 900]),
    ],
)
def test_a_check_steps_to_the_size_that_has_the_power(monkeypatch, needed, follows, sizes):
    tried = with_power(monkeypatch, lambda n: stats.norm.cdf(2.8016 * (n / needed) ** 0.5 - 1.96))
    found = simulator(**CHANGE).check("it", 100, 2000, follows)
    assert tried == sizes and (found.per_arm, found.type_one_error.share) == (sizes[-1], 0.05)
    assert found.inflation == pytest.approx(sizes[-1] / 100)


def test_a_small_trials_stated_size_takes_its_power_and_slowing_from_the_simulation(monkeypatch):
    with_power(monkeypatch, lambda n: 0.6)
    figures = CHANGE | {"sd": 0.5, "ratio": 3, "per_arm": 20}
    assert prodroma.power(**figures, slowing=0.2).power == pytest.approx(0.6)
    by_formula = prodroma.power(**figures, trials=0).slowing
    z = stats.norm.isf([0.025, 0.2, 0.4])
    assert by_formula == pytest.approx((z[0] + z[1]) * 0.25 * (4 / 3 / 20) ** 0.5)
    expected = by_formula * (z[0] + z[1]) / (z[0] + z[2])
    assert prodroma.power(**figures).slowing == pytest.approx(expected)
    assert prodroma.power(**figures, inflation=1.44).slowing == pytest.approx(1.2 * by_formula)


def test_what_needs_simulation_gets_it_or_is_refused():
    design = Design(visits=(0, 2))
    cases = [(24, 1), (24.1, 1), (49, 0.5), (50, 0.5), (24, 3)]
    small = [is_small(design.but(ratio=ratio), n) for n, ratio in cases]
    assert small == [True, False, True, False, True]
    changes = [{"looks": (0.5,)}, {"delay": 1}, {"looks": (0.5,), "discontinuation": 0.1}]
    assert [needs_simulation(design.but(**each)) for each in changes] == [False, False, True]
    leaving = {"dropout": 0.1, "dropout_hazard_ratio": 2}
    with pytest.raises(ProdromaError, match="cannot be 0"):
        prodroma.power(**CHANGE, **leaving, slowing=0.3, trials=0)
    for keys in (leaving, {"trials": 10}):
        with pytest.raises(ProdromaError, match="cannot be checked"):
            prodroma.power(**CHANGE | {"sd": 30}, **keys, slowing=0.3)


def test_a_difference_is_a_share_of_the_decline():
    found = prodroma.power(**CHANGE | {"mean_change": -2}, difference=-0.7, ageing_slope=-0.24)
    assert (found.slowing, found.difference) == pytest.approx((0.5, 0.28))
    assert prodroma.power(**CHANGE, difference=2, trials=0).slowing is None
    with pytest.raises(ProdromaError, match="must be a part"):
        prodroma.power(**CHANGE, difference=2.1)
    notes = prodroma.power(**CHANGE | {"visits": [0, 6]}, slowing=0.05).notes
    assert "very large" in notes[0] and "not months" in notes[1]
    assert sizing.enrolling_years(Design(visits=(0, 2), ratio=3), 500) == 2.5


def test_a_late_start_delays_the_fall_in_an_events_hazard():
    drawing = simulator(event_risk=0.6, visits=[0, 1, 2], delay=0.5)
    y = drawing.draw(40_000, np.ones(1), 0.8).y
    assert y[:, 0, -1].mean() == pytest.approx(1 - 0.4 ** ((0.5 + 1.5 * 0.2) / 2), abs=0.008)


def test_a_size_follows_its_simulation_in_power_and_in_the_planner(monkeypatch):
    plain, figures = prodroma.plan(selected=0.5), CHANGE | {"slowing": 0.5}
    needed = 1.5 * plain.trial.per_arm_unrounded
    with_power(monkeypatch, lambda n: stats.norm.cdf(2.8016 * (n / needed) ** 0.5 - 1.96))
    found = prodroma.plan(selected=0.5, trials=2000)
    for name in ("funnel", "no_screening", "cheapest"):
        own, before = (getattr(plan, name).per_arm_unrounded for plan in (found, plain))
        assert own == pytest.approx(1.5 * before, rel=0.01)
    found = prodroma.power(**figures, trials=2000)
    assert (found.per_arm_unrounded, found.power) == pytest.approx((needed, 0.8), rel=0.02)
