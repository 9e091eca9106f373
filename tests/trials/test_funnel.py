from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from prodroma.trials import funnel
from prodroma.trials.funnel import PURITIES, Budget, Funnel, subject_visits
from prodroma.trials.options import Design

PRICES, CAPACITIES = (
    np.array([100.0, 40, 300, 4000, 500, 1500]),
    np.array([6000.0, 6000, 4000, 400, 1500, 800]),
)


NO_CHOICES = {"cutoffs": {}, "sensitivities": {}, "selected": 1}
BUDGET = Budget(
    *(dict(zip(funnel.STAGES, each, strict=True)) for each in (PRICES, CAPACITIES)),
    Design(visits=(0, 1, 2)),
)


def test_the_enrichment_papers_arithmetic():
    assert (subject_visits(3 * 263, 263, 3), subject_visits(1000, 1000, 3)) == (1315, 3000)
    rates = funnel.Rates(0, 0, 0, 1, assessed=1, enrolled=1 / 3, purity=1)
    assert BUDGET.described(rates, 132, **NO_CHOICES).counts["visits"] == pytest.approx(5 * 264)


@pytest.mark.parametrize("seed", range(3))
def test_the_optimum_matches_walking_each_person_through_each_design(seed):
    rng, n = np.random.default_rng(seed), 150
    positive = rng.random(n) < 0.45
    risk, blood, rank = rng.normal(1.2 * positive), rng.normal(2.5 * positive), rng.random(n)
    tests = [funnel.Test.measured(each[None], positive) for each in (risk, blood)]
    shares, totals = np.array([1, 0.6, 0.3]), np.array([1500, 900, 700])
    meets = rng.random(n) < 0.7
    walked = Funnel(
        eligible=1.0 * meets,
        weight=np.full(n, 1 / n),
        positive=positive,
        risk=tests[0],
        blood=tests[1],
        rules_in=True,
        confirms=True,
        prognosis=1.0 * (rank >= 1 - shares[:, None]),
        least_yield=0.05,
    )
    options = walked.designs(walked.rates(), totals[:, None] / 2 / PURITIES**2, BUDGET)

    designs = []
    for least_risk, low, high, index in product(
        tests[0].cutoffs, tests[1].cutoffs, tests[1].cutoffs, range(3)
    ):
        if None not in (low, high) and high < low:
            continue
        past_risk = meets & (risk >= (-np.inf if least_risk is None else least_risk))
        past_blood = past_risk & (blood >= (-np.inf if low is None else low))
        scanned = past_blood & (blood < (np.inf if high is None else high))
        eligible = past_blood & (positive | ~scanned)
        enrolled = eligible & (rank >= 1 - shares[index])
        if enrolled.mean() < 0.05 or positive[enrolled].mean() < 0.9:
            continue
        size = 2 * np.ceil(totals[index] / 2 / positive[enrolled].mean() ** 2 - 1e-9)
        tested = [
            n,
            meets.sum() * (least_risk is not None),
            past_risk.sum() * ((low, high) != (None, None)),
            scanned.sum(),
            eligible.sum() * (index > 0),
        ]
        counts = np.array([*tested, eligible.sum() + 2 * enrolled.sum()]) * size / enrolled.sum()
        designs.append((counts @ PRICES, 2 + max(np.append(counts[:-1], size) / CAPACITIES)))
    cost, years = np.transpose(designs)
    assert_allclose(
        [options.cost[options.best("cost")], options.years[options.best("duration")]],
        [cost.min(), years.min()],
    )
    for at in options.frontier():
        assert not np.any((cost < options.cost[at] - 1e-3) & (years < options.years[at] - 1e-9))


def test_a_stated_auc_gives_its_roc_curve():
    passes = funnel.Test.binormal(0.85, np.array([True, False])).passes
    assert (
        abs(np.trapezoid(np.append(0, passes[::-1, 0]), np.append(0, passes[::-1, 1])) - 0.85)
        < 0.01
    )
