"""Every number that is reported of a time to an event, recomputed with other libraries."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

from reported import metrics
from reported.metrics import design, once, training_sets
from reported.runs import PREDICTORS, Written, check, estimate, fit, near, people

HORIZONS = (2, 4)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")


@pytest.fixture(scope="module")
def onset():
    rng, table, severity = people(160, 0)
    ends = [
        rng.uniform(1, 9, 160),
        rng.exponential(7 / np.exp(0.5 * severity)),
        rng.exponential(18, 160),
    ]
    table = table.assign(followed=np.min(ends, axis=0), status=np.argmin(ends, axis=0))
    keys = {"predictor_sets": {"few": ["age"], "all": PREDICTORS}, "horizons": HORIZONS}
    return Written(
        fit(table, "survival(followed, status == 1)", death="status == 2", **keys), table
    )


def pairs(rows):
    """As (earlier, later): which are comparable, and which of those are ranked rightly."""
    time, risk = np.where(rows.event == 2, np.inf, rows.outcome), rows.prediction.to_numpy()
    comparable = (rows.event.to_numpy() == 1)[:, None] & np.less.outer(time, time)
    return comparable, comparable * (np.sign(np.subtract.outer(risk, risk)) + 1) / 2


def harrell(rows):
    """Over pairs within folds; and each person's influence, from all pairs."""
    in_folds = [pairs(each) for _, each in rows.groupby(["repeat", "fold"])]
    share = sum(right.sum() for _, right in in_folds) / sum(every.sum() for every, _ in in_folds)
    influences = []
    for every, right in map(pairs, metrics.repeats(rows)):
        excess = (right - every * right.sum() / every.sum()) / every.sum()
        influences.append(excess.sum(axis=0) + excess.sum(axis=1))
    return share, np.array(influences)


def concordance(rows, factor):
    share, influence = harrell(rows)
    return {"concordance": metrics.on_log_odds(share, (influence**2).sum(axis=1).mean(), factor)}


def incidence(rows, times):
    curve, found = CumIncidenceRight(rows.outcome, rows.event.astype(int)), []
    for years in times:
        reached = curve.times <= years
        risk, error = (np.append(0, each[0][reached])[-1] for each in (curve.cinc, curve.cinc_se))
        if risk:
            hazard = -np.log(1 - risk)
            margin = metrics.Z * error / ((1 - risk) * hazard)
            found.append(estimate(*(1 - np.exp(-hazard * np.exp([0, -margin, margin])))))
        else:
            found.append(metrics.wilson(0, len(rows)) if years else estimate(0, 0, 0))
    return found


def by_horizon(rows, years):
    """Those whose state is known by then, weighted by one over the chance of being followed."""
    followed = SurvfuncRight(once(rows).outcome, once(rows).event == 0)
    place = np.searchsorted(followed.surv_times, rows.outcome.clip(upper=years))
    return rows.assign(
        outcome=((rows.outcome <= years) & (rows.event == 1)) * 1.0,
        prediction=rows[f"risk_{years}y"],
        weight=1 / np.append(1, followed.surv_prob)[place],
    )[(rows.outcome >= years) | (rows.event > 0)]


def cox(rows, event=1):
    x = design(rows, PREDICTORS)[:, 1:]
    return PHReg(rows.outcome.to_numpy(), x, (rows.event == event).to_numpy()).fit()


def proportionality(rows):
    """The score test for terms x·g(t), where g is one minus Kaplan-Meier's curve just before t."""
    x, time = design(rows, PREDICTORS)[:, 1:], rows.outcome.to_numpy()
    curve, risk = SurvfuncRight(time, rows.event == 1), np.exp(x @ cox(rows).params)
    score, information = np.zeros(6), np.zeros((6, 6))
    for when, before in zip(curve.surv_times, np.append(1, curve.surv_prob), strict=False):
        terms, at_risk = np.column_stack([x, x * (1 - before)]), risk * (time >= when)
        score += terms[time == when][0] - np.average(terms, 0, at_risk)
        information += np.cov(terms.T, aweights=at_risk, ddof=0)
    tests = []
    for added in ([3], [4], [5], [3, 4, 5]):
        kept = [0, 1, 2, *added]
        value = score[kept] @ np.linalg.solve(information[np.ix_(kept, kept)], score[kept])
        tests.append(
            {"chi_squared": value, "df": len(added), "p": stats.chi2.sf(value, len(added))}
        )
    return tests


def riley(concordance, events_per_person):
    """Through Royston's D and his R², then O'Quigley's (Riley et al. 2019)."""
    d = 5.5 * (concordance - 0.5) + 10.26 * (concordance - 0.5) ** 3
    royston = (d**2 * np.pi / 8) / (np.pi**2 / 6 + d**2 * np.pi / 8)
    oquigley = np.pi**2 / 6 * royston / (1 - royston + np.pi**2 / 6 * royston)
    r2 = 1 - (1 - oquigley) ** events_per_person
    largest = 1 - np.exp(2 * events_per_person * (np.log(events_per_person) - 1))
    shrinkages = {"shrinkage": 0.9, "optimism": r2 / (r2 + 0.05 * largest)}
    criteria = {k: np.ceil(3 / ((s - 1) * np.log1p(-r2 / s))) for k, s in shrinkages.items()}
    return {"parameters": 3, "needed": max(criteria.values()), "criteria": criteria}


def test_a_fold_predicts_cumulative_incidence_from_two_cox_models(onset):
    rows = once(onset.rows("all"))
    assert (rows.outcome.tolist(), rows.event.tolist()) == (
        rows.followed.tolist(),
        rows.status.tolist(),
    )
    for train, test in training_sets(rows):
        times, steps = np.sort(train.outcome), []
        for event in (1, 2):
            slopes = cox(train, event).params
            own, new = (
                np.exp(design(each, PREDICTORS, train)[:, 1:] @ slopes) for each in (train, test)
            )
            at_risk = np.less_equal.outer(times, train.outcome.to_numpy()) @ own
            steps.append(
                np.outer(np.isin(times, train.outcome[train.event == event]) / at_risk, new)
            )
        total = sum(steps)
        free = np.exp(total / 2 - total.cumsum(axis=0))
        for years in HORIZONS:
            # Ours has a light ridge on death's hazard ratios, and hazards on a grid.
            risk = (free * steps[0])[times <= years].sum(axis=0)
            assert test[f"risk_{years}y"].to_numpy() == near(risk, 0.015)


def test_a_study(onset):
    rows = onset.rows("all")
    each, performance, groups = once(rows), concordance(rows, 1.5), []
    for third in metrics.by_mean_prediction(rows, 3):
        years = [t for t in np.linspace(0, 4, 31) if (third.outcome >= t).sum() >= 5]
        groups.append({"years": years, "values": incidence(third, years)})
    horizons = [
        {
            "years": years,
            "predicted": rows[f"risk_{years}y"].mean(),
            "observed": observed,
            "performance": metrics.probabilities(by_horizon(rows, years), 1.5),
        }
        for years, observed in zip(HORIZONS, incidence(each, HORIZONS), strict=True)
    ]
    expected = {
        "n": 160,
        "n_trained": 160,
        "events": (each.event == 1).sum(),
        "competing_events": (each.event == 2).sum(),
        "imputed": {"marker": each.marker.isna().mean()},
        "method": ...,
        "performance": performance,
        "subgroups": metrics.by_sex(rows, concordance, 1.5, "event"),
        "horizons": horizons,
        "calibration": metrics.calibration_bins(by_horizon(rows, 4), 1.5),
        "risk_groups": groups,
        "coefficients": metrics.coefficients(cox(each), True, has_intercept=False),
        "proportional_hazards": proportionality(each),
        "sample_size": riley(performance["concordance"]["estimate"], (each.event == 1).mean()),
        "choices": ...,
        "fully_measured": metrics.fully_measured(rows, concordance, 1.5),
        "importance": ...,
    }
    check(onset.analyses["all"], expected)
    assert onset.analyses["all"]["importance"][0]["predictors"] == ["marker"]
    assert not onset.analyses["all"]["notes"]


def gain_in(first_rows, second_rows):
    (first, influence), (second, other) = harrell(first_rows), harrell(second_rows)
    variance = 1.5 * ((influence - other) ** 2).sum(axis=1).mean()
    luck = metrics.luck_of_fits(concordance(first_rows, 1.5)["concordance"])
    return first - second, variance + luck


def test_a_comparison(onset):
    both = onset.rows("all"), onset.rows("few")
    gain, variance = gain_in(*both)
    measured = gain_in(*(rows[rows.marker.notna()] for rows in both))
    assert gain > 0.05
    expected = {
        "first": "all",
        "likelihood_ratio": ...,
        "people": 160,
        "difference": metrics.normal(gain, variance),
        "difference_fully_measured": metrics.normal(*measured),
        "p": metrics.p_value(gain, variance),
    }
    check(onset.results["comparisons"], [expected])
