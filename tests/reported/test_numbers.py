"""Every number that is reported of a change in a score, recomputed with other libraries."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import prodroma

from reported import metrics
from reported.metrics import design, once, training_sets
from reported.runs import PREDICTORS, Written, check, fit, near, people

YEARS = (0, 1, 2)


def cohort(n, seed):
    """The baseline table and the visits. Those who decline fastest are the likeliest to leave."""
    rng, table, severity = people(n, seed)
    table["score"] = rng.normal(20, 2, n)
    level, slope = table.score + rng.normal(size=n), 1 + 0.6 * severity + rng.normal(0, 0.7, n)
    stays = rng.logistic(size=n) < 1.5 - 0.6 * severity
    later = [table.assign(years=t, score=level + slope * t + rng.normal(size=n)) for t in YEARS[1:]]
    return table, pd.concat([table.assign(years=0), later[0], later[1][stays]])


@pytest.fixture(scope="module")
def visits():
    return cohort(160, 0)[1]


@pytest.fixture(scope="module")
def change(visits):
    keys = {
        "predictor_sets": {"few": ["age"], "all": PREDICTORS},
        "report": {"histogram": {"of": "memory", "by": "sex"}},
    }
    return Written(fit(visits, "change(score, 2)", **keys), cohort(160, 0)[0])


def dropout_weights(rows):
    """A ridge as strong as five people, on the predictors, sex and the baseline score."""
    x = design(rows.assign(sex=rows.sex == "male"), [*PREDICTORS, "sex", "score"])
    x, is_known = scale(x[:, 1:].astype(float)), rows.outcome.notna()
    chance = LogisticRegression(C=1 / 5, tol=1e-9).fit(x, is_known).predict_proba(x)[:, 1]
    return pd.Series(1 / chance, rows.index)


def weighted_fit(rows, weight):
    model = sm.WLS(rows.outcome.to_numpy(), design(rows, PREDICTORS), weight.to_numpy())
    return model.fit(cov_type="HC1", use_t=True)


def dropout(rows, eligible, factor):
    plain = rows.assign(weight=1.0)
    return {
        "complete_case": metrics.number(plain, factor),
        "dropout": {
            "eligible": eligible,
            "lost": eligible - len(once(rows)),
            "mean_outcome": metrics.normal(*metrics.mean(rows, rows.outcome, 1)),
            "mean_outcome_complete_case": metrics.normal(*metrics.mean(plain, rows.outcome, 1)),
            "effective_n": once(rows).weight.sum() ** 2 / (once(rows).weight ** 2).sum(),
        },
    }


def trajectory(visits):
    age = (visits.age - visits.age[visits.years == 0].mean()).to_numpy()
    time = np.column_stack([np.ones(len(visits)), visits.years])
    x = np.column_stack([time, time * age[:, None]])
    model = sm.MixedLM(visits.score.to_numpy(), x, visits.id, time).fit(method="lbfgs")
    slope = metrics.normal(model.fe_params[1], model.bse_fe[1] ** 2)
    sds = np.sqrt([*np.diag(model.cov_re), model.scale])
    return {"slope": {key: near(value, 2e-3) for key, value in slope.items()}} | {
        f"{name}_sd": near(sd, 5e-3)
        for name, sd in zip(("intercept", "slope", "residual"), sds, strict=True)
    }


def riley(r2, parameters):
    def shrinkage(n):
        apparent = 1 - (1 - r2) * (n - parameters - 1) / (n - 1)
        return 1 + (parameters - 2) / (n * np.log(1 - apparent))

    criteria = {
        "shrinkage": 1 + max(n for n in range(5, 500) if n == 5 or shrinkage(n) < 0.9),
        "optimism": np.ceil(1 + 20 * parameters * (1 - r2)),
        "spread": 234 + parameters,
    }
    return {"parameters": parameters, "needed": max(criteria.values()), "criteria": criteria}


def test_outcomes_weights_and_predictions(change, visits):
    everyone, scores = (
        change.rows("all", known=False),
        visits.pivot(index="id", columns="years").score,
    )
    rows = once(everyone)
    assert rows.outcome.to_numpy() == pytest.approx((scores[2] - scores[0])[rows.id], nan_ok=True)
    assert rows.weight.to_numpy() == pytest.approx(dropout_weights(rows), rel=2e-3)
    for train, test in training_sets(rows):
        model = weighted_fit(train, dropout_weights(rows.drop(test.index))[train.index])
        predicted = model.predict(design(test, PREDICTORS, train))
        assert test.prediction.to_numpy() == near(predicted, 2e-3)


def test_a_study(change, visits):
    rows = change.rows("all")
    n, performance = len(once(rows)), metrics.number(rows, 1.5)
    expected = dropout(rows, 160, 1.5) | {
        "n": n,
        "n_trained": n,
        "window": [1.5, 2.5],
        "imputed": {"marker": once(rows).marker.isna().mean()},
        "flow": [{"people": 160 - n, "left": n}],
        "method": ...,
        "performance": performance,
        "calibration": metrics.calibration_bins(rows, 1.5),
        "subgroups": metrics.by_sex(rows, metrics.number, 1.5),
        "coefficients": metrics.coefficients(weighted_fit(once(rows), once(rows).weight), False),
        "sample_size": riley(performance["r2"]["estimate"], 3),
        "trajectory": trajectory(visits),
        "forecast": ...,
        "choices": ...,
        "fully_measured": metrics.fully_measured(rows, metrics.number, 1.5),
        "importance": ...,
    }
    check(change.analyses["all"], expected)


def gain_in(first, second):
    errors, others = (((r.prediction - r.outcome) ** 2).to_numpy() for r in (first, second))
    gain, variance = metrics.share_of_variance(first, pd.Series(others - errors, first.index), 1.5)
    unexplained, _ = metrics.share_of_variance(first, pd.Series(errors, first.index), 1.5)
    return gain, variance + (5 * unexplained / len(once(first))) ** 2


def test_a_comparison(change):
    first, second = change.rows("all"), change.rows("few")
    gain, variance = gain_in(first, second)
    measured = gain_in(*(rows[rows.marker.notna()] for rows in (first, second)))
    r2 = [change.analyses[name]["performance"]["r2"]["estimate"] for name in ("all", "few")]
    assert gain == pytest.approx(r2[0] - r2[1]) and gain > 0.1
    expected = {
        "first": "all",
        "likelihood_ratio": ...,
        "people": len(once(first)),
        "difference": metrics.normal(gain, variance),
        "difference_fully_measured": metrics.normal(*measured),
        "p": pytest.approx(metrics.p_value(gain, variance), rel=1e-5),
    }
    check(change.results["comparisons"], [expected])


def test_the_mean_course_and_the_histogram(change, visits):
    means = [
        metrics.normal(each.mean(), each.sem() ** 2) for _, each in visits.groupby("years").score
    ]
    check(change.results["courses"], [{"lines": [{"years": YEARS, "values": means}]}])
    stated, table = change.results["histogram"], change.table
    low, high = table.memory.quantile([0.005, 0.995])
    edges = np.array(stated["edges"])
    assert np.diff(edges) == pytest.approx(0.2) and edges / 0.2 == pytest.approx(
        (edges / 0.2).round()
    )
    assert edges[0] <= low < edges[1] and edges[-3] < high <= edges[-2]
    for sex, values in table.groupby("sex").memory:
        counts = pd.cut(values, edges, right=False).value_counts(sort=False)
        assert stated["counts"][sex] == [n if n >= 5 else None for n in counts]


def test_strata_get_no_credit_for_their_means():
    rng, table, severity = people(120, 1)
    table["result"] = severity + 5 * (table.sex == "male") + rng.normal(size=120)
    run = Written(fit(table, "result", predictors=PREDICTORS, strata=["sex"], subgroups=[]), table)
    pooled, female, _ = run.results["analyses"]
    rows = run.rows(pooled["name"])
    check(pooled["performance"], metrics.number(rows.assign(stratum=rows.sex), 1.5))
    own = once(run.rows(female["name"]))
    model = sm.OLS(own.outcome.to_numpy(), design(own, PREDICTORS)).fit()
    check(female["coefficients"], metrics.coefficients(model, False))


def test_a_frozen_model(change):
    table, visits = cohort(120, 2)
    table, visits = table.dropna(), visits.dropna()
    run = Written(prodroma.validate(change.run, visits, analysis="all"), table)
    rows, stated = run.rows("all"), run.analyses["all"]
    everyone = table.merge(rows[["id", "outcome"]], how="left")
    weights = dropout_weights(everyone)[everyone.outcome.notna()]
    assert rows.weight.to_numpy() == pytest.approx(weights, rel=2e-3)
    expected = dropout(rows, len(table), 1) | {"performance": metrics.number(rows, 1)}
    check({key: stated[key] for key in expected}, expected)
