"""Every number that is reported of a yes/no outcome, recomputed with other libraries."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score, roc_curve

import prodroma

from reported import metrics
from reported.metrics import AT_A_CUTOFF, design, once, training_sets
from reported.runs import PREDICTORS, Written, check, estimate, fit, near, people

SETS = {"few": ["age", "memory"], "all": PREDICTORS}
COSTS = {"enrol": 200, "scan": 3000, "prescreen": 150}
GRID = np.arange(100) / 100
RULES = ("main", "rule_out", "rule_in")


def cohort(n, seed, shift=-0.4):
    rng, table, severity = people(n, seed)
    positive = (rng.logistic(size=n) < severity + shift) * 1.0
    return table.assign(positive=np.where(rng.random(n) < 0.05, np.nan, positive))


@pytest.fixture(scope="module")
def study():
    table = cohort(170, 0)
    keys = {"predictor_sets": SETS, "cost": COSTS, "as_published": True}
    return Written(fit(table, "positive", **keys), table)


@pytest.fixture(scope="module")
def stratified():
    table = cohort(200, 1)
    table.loc[(table.sex == "male") & (table.age > 76), "positive"] = 1.0
    keys = {"predictors": PREDICTORS, "strata": ["sex"], "subgroups": []}
    return Written(fit(table, "positive", **keys), table)


@pytest.fixture(scope="module")
def validation(study):
    table = cohort(150, 2, shift=0.7).dropna(subset="marker")
    keys = {"analysis": "all", "recalibrate": True, "cost": COSTS}
    return Written(prodroma.validate(study.run, table, **keys), table)


def logistic(rows, predictors):
    return sm.Logit(rows.outcome.to_numpy(), design(rows, predictors)).fit(disp=0)


def chosen_cutoffs(y, risk):
    """Midway between the lowest score that is called positive and the next below."""
    false_rate, sensitivity, scores = roc_curve(y, risk, drop_intermediate=False)
    youden = (sensitivity - false_rate).round(12)
    places = {
        "main": np.flatnonzero(youden == youden.max())[-1],
        "rule_out": np.flatnonzero(sensitivity >= 0.9 - 1e-12)[0],
        "rule_in": np.flatnonzero(false_rate <= 0.1 + 1e-12)[-1],
    }
    return {name: scores[place : place + 2].mean() for name, place in places.items()}


def with_saved(rows, predictors):
    """Adds the cut-offs of the model fitted to everyone, and those that call as many."""
    risk = logistic(once(rows), predictors).predict()
    for name, cutoff in chosen_cutoffs(once(rows).outcome, risk).items():
        matched = rows.prediction.quantile((risk < cutoff).mean())
        rows = rows.assign(**{f"saved_{name}": cutoff, f"matched_{name}": matched})
    return rows


def called_shares(rows, cutoff):
    called = rows.prediction >= cutoff
    return called[rows.outcome == 1].mean(), called[rows.outcome == 0].mean()


def curves(rows):
    sensitivity, false_rate = np.array([called_shares(rows, cutoff) for cutoff in GRID]).T
    sick, odds = rows.outcome.mean(), GRID / (1 - GRID)
    exact = {
        "cutoffs": GRID,
        "sensitivity": sensitivity,
        "false_positive_rate": false_rate,
        "net_benefit": sick * sensitivity - (1 - sick) * false_rate * odds,
        "net_benefit_of_all": sick - (1 - sick) * odds,
    }
    return {name: near(list(values), 6e-6) for name, values in exact.items()}


def recruiting(rows, cutoff):
    """Approach people until enough positives have passed the prescreen and the scan."""
    scanned = rows.prediction >= cutoff
    approached = COSTS["enrol"] / (scanned * rows.outcome).mean()
    prescreened, scans = approached * np.mean(cutoff > 0), approached * scanned.mean()
    return {
        "cutoff": cutoff,
        "prescreened": prescreened,
        "scans": scans,
        "negative_scans": scans - COSTS["enrol"],
        "cost": scans * COSTS["scan"] + prescreened * COSTS["prescreen"],
    }


def cost_points(rows):
    passing = np.sort(rows.prediction[rows.outcome == 1])[-10 * rows.repeat.nunique()]
    plain = rows[["prediction", "outcome"]].to_records()
    points = [recruiting(plain, cutoff) for cutoff in GRID[passing >= GRID]]
    least = min(point["cost"] for point in points)
    return points, next(point for point in points if point["cost"] <= 1.05 * least)


def cost(rows, factor):
    points, economical = cost_points(rows)
    validated = recruiting(rows, rows.cutoff_prescreening) | {"cutoff": economical["cutoff"]}
    ratio, scanned = (
        validated["cost"] / points[0]["cost"],
        rows.prediction >= rows.cutoff_prescreening,
    )
    spent = COSTS["scan"] * scanned + COSTS["prescreen"] * (rows.cutoff_prescreening > 0)
    parts = pd.concat([spent, scanned * rows.outcome, rows.outcome], axis=1)
    gradient = np.array([1, -1, 1]) / parts.mean().to_numpy()
    covariance = np.mean([np.cov(each.T) for _, each in parts.groupby(rows.repeat)], axis=0)
    margin = metrics.Z * np.sqrt(factor * gradient @ covariance @ gradient / len(once(rows)))
    saving = estimate(*(1 - ratio * np.exp([0, margin, -margin])))
    return COSTS | {
        "points": points,
        "economical": economical,
        "validated": validated,
        "saving": saving,
    }


def at_cutoffs(rows, factor):
    def figures(cutoff, name, prevalence=None):
        found = metrics.calls(rows, cutoff, factor, rows.get(f"matched_{name}"), prevalence)
        return {key: found[key] for key in found if key in AT_A_CUTOFF}

    def between(kind):
        lower, upper = (rows.prediction >= rows[f"{kind}_{name}"] for name in RULES[1:])
        return metrics.wilson((lower & ~upper).mean(), len(once(rows)) / factor)

    spans = [between(kind) for kind in ("saved", "matched") if f"{kind}_main" in rows]
    tn, fp, fn, tp = metrics.counts(rows, rows.prediction >= rows.cutoff_main).round(1)
    cutoffs = []
    for name in RULES:
        saved, own = rows[f"saved_{name}"], rows[f"cutoff_{name}"]
        differs = ((rows.prediction >= saved) != (rows.prediction >= own)).any()
        cutoffs.append(
            {
                "name": name,
                "cutoff": saved.iloc[0] if saved.nunique() == 1 else None,
                "performance": figures(saved, name),
                "in_folds": figures(own, name) if differs else None,
            }
        )
    return {
        "confusion": {
            "true_positive": tp,
            "false_negative": fn,
            "false_positive": fp,
            "true_negative": tn,
        },
        "cutoffs": cutoffs,
        "share_between": spans[0]
        | {"low": min(s["low"] for s in spans), "high": max(s["high"] for s in spans)},
        "predictive_values": [
            {"prevalence": share} | figures(rows.saved_main, "main", share)
            for share in (0.1, 0.3, 0.5)
        ],
    }


def from_predictions(rows, factor):
    return at_cutoffs(rows, factor) | {
        "n": len(once(rows)),
        "events": once(rows).outcome.sum(),
        "performance": metrics.yes_no(rows, factor),
        "curves": curves(rows),
        "calibration": metrics.calibration_bins(rows, factor),
    }


def refitted(rows, predictors):
    predicted = [
        pd.Series(logistic(train, predictors).predict(design(test, predictors, train)), test.index)
        for train, test in training_sets(rows)
    ]
    return rows.assign(prediction=pd.concat(predicted))


def aic_steps(rows):
    def step(predictors, before=None):
        model, held = logistic(once(rows), predictors), refitted(rows, predictors)
        apparent = once(rows).assign(prediction=model.predict())
        area = roc_auc_score(apparent.outcome, apparent.prediction)
        row = {
            "aic": model.aic,
            "auc": metrics.auc(held, 1.5),
            "apparent_auc": metrics.normal(area, metrics.delong(apparent)),
            "p": None,
        }
        if before is not None:
            gain = metrics.area(held) - metrics.area(before)
            row["p"] = metrics.p_value(gain, metrics.paired_variance(held, before))
        return row, held

    order, steps, held = [], [], None
    while waiting := [name for name in PREDICTORS if name not in order]:
        order.append(min(waiting, key=lambda name: logistic(once(rows), [*order, name]).aic))
        row, held = step(order, held)
        steps.append(row)
    return {"steps": steps, "alone": [step([name])[0] for name in PREDICTORS]}


def riley(area, sick, parameters):
    """Cox and Snell's R² of a binormal score, then the three criteria."""
    gap = np.sqrt(2) * stats.norm.ppf(area)

    def log_likelihood(score):
        risk = expit(logit(sick) + gap * score - gap**2 / 2)
        of_sick = sick * np.exp(-((score - gap) ** 2) / 2) * np.log(risk)
        return of_sick + (1 - sick) * np.exp(-(score**2) / 2) * np.log1p(-risk)

    null = -stats.bernoulli(sick).entropy()
    r2 = -np.expm1(2 * (null - quad(log_likelihood, -8, 10)[0] / np.sqrt(2 * np.pi)))
    shrinkages = {"shrinkage": 0.9, "optimism": r2 / (r2 - 0.05 * np.expm1(2 * null))}
    criteria = {
        k: np.ceil(parameters / ((s - 1) * np.log1p(-r2 / s))) for k, s in shrinkages.items()
    }
    criteria["mean"] = np.ceil(1.96**2 * sick * (1 - sick) / 0.05**2)
    return {"parameters": parameters, "needed": max(criteria.values()), "criteria": criteria}


def test_each_fold_predicts_and_cuts_from_its_training_people_alone(study):
    everyone = study.rows("all", known=False)
    assert len(once(everyone)) == len(study.table) > len(once(study.rows("all")))
    assert everyone.prediction.to_numpy() == pytest.approx(
        refitted(everyone, PREDICTORS).prediction
    )
    for train, test in training_sets(everyone):
        risk = logistic(train, PREDICTORS).predict()
        expected = chosen_cutoffs(train.outcome, risk)
        expected["prescreening"] = cost_points(train.assign(prediction=risk))[1]["cutoff"]
        for name, cutoff in expected.items():
            assert test[f"cutoff_{name}"].to_numpy() == pytest.approx(cutoff), name


def test_a_study(study):
    rows, stated = with_saved(study.rows("all"), PREDICTORS), study.analyses["all"]
    model, expected = logistic(once(rows), PREDICTORS), from_predictions(rows, 1.5)
    fitted = once(rows).assign(prediction=model.predict(), fold=1, cutoff_main=rows.saved_main)
    apparent = metrics.yes_no(fitted.drop(columns="matched_main"), 1)
    published = {name: apparent[name] for name in stated["as_published"]}
    honest = expected["performance"]
    expected |= aic_steps(rows) | {
        "n_trained": len(once(rows)),
        "imputed": {"marker": once(rows).marker.isna().mean()},
        "flow": [{"people": 170 - len(once(rows)), "left": len(once(rows))}],
        "method": ...,
        "subgroups": metrics.by_sex(rows, metrics.yes_no, 1.5, "outcome"),
        "coefficients": metrics.coefficients(model, is_ratio=True),
        "aic": model.aic,
        "as_published": published,
        "optimism": {k: v["estimate"] - honest[k]["estimate"] for k, v in published.items()},
        "sample_size": riley(honest["auc"]["estimate"], rows.outcome.mean(), 3),
        "cost": cost(rows, 1.5),
        "choices": {"learners": {"glm": 1}, "predictors": {"Age": 1, "marker": 1, "memory": 1}},
        "fully_measured": metrics.fully_measured(rows, metrics.yes_no, 1.5),
        "importance": ...,
    }
    check(stated, expected)


def test_importance_is_the_rise_in_loss_with_another_persons_value(study):
    rows, rises = once(study.rows("all")), {name: [] for name in PREDICTORS}
    for train, test in training_sets(rows):
        model, own = logistic(train, PREDICTORS), design(test, PREDICTORS, train)
        for column, name in enumerate(PREDICTORS, start=1):
            moved = design(train, PREDICTORS)[:, column, None] - own[:, column]
            risk = expit(own @ model.params + model.params[column] * moved)
            y = test.outcome.to_numpy()
            rises[name].append(((risk - y) ** 2 - (test.prediction.to_numpy() - y) ** 2).ravel())
    stated = study.analyses["all"]["importance"]
    assert stated[0]["predictors"] == ["marker"] and len(stated) == 3
    for row in stated:
        rise, figure = np.concatenate(rises[row["predictors"][0].lower()]), row["increase"]
        # Each person gets one donor at random, so the figures agree only within sampling error.
        error = rise.std() / np.sqrt(len(rows))
        assert figure["estimate"] == near(rise.mean(), 2 * error)
        assert figure["high"] - figure["low"] == pytest.approx(2 * 1.96 * 2**0.5 * error, rel=0.25)


def test_a_comparison(study):
    first, second = study.rows("all"), study.rows("few")
    right, other = (
        ((rows.prediction >= rows.cutoff_main) == rows.outcome).to_numpy()
        for rows in (first, second)
    )
    gain, variance = (
        metrics.area(first) - metrics.area(second),
        metrics.paired_variance(first, second),
    )
    one, two = (rows[rows.marker.notna()] for rows in (first, second))
    measured = metrics.area(one) - metrics.area(two), metrics.paired_variance(one, two)
    wins, losses, n = (right & ~other).sum() / 2, (other & ~right).sum() / 2, len(once(first))
    assert gain > 0 and wins > losses
    expected = {
        "first": "all",
        "likelihood_ratio": ...,
        "second": "few",
        "people": n,
        "difference": metrics.normal(gain, variance),
        "difference_fully_measured": metrics.normal(*measured),
        "p": metrics.p_value(gain, variance),
        "aic_difference": study.analyses["all"]["aic"] - logistic(once(second), SETS["few"]).aic,
        "accuracy_difference": right.mean() - other.mean(),
        # Binomial tails, in the form that allows the half counts of a mean over repeats.
        "mcnemar_p": 2 * stats.beta(wins, losses + 1).cdf(0.5),
        "binomial_p": stats.beta(right.sum() / 2, n - right.sum() / 2 + 1).cdf(other.mean()),
    }
    check(study.results["comparisons"], [expected])


def test_strata_are_pooled_at_their_own_cutoffs(stratified):
    pooled, *strata = stratified.results["analyses"]
    rows = stratified.rows(pooled["name"])
    parts = [with_saved(each, PREDICTORS) for _, each in rows.groupby("sex")]
    rows = pd.concat(parts).sort_index().assign(stratum=rows.sex)
    for stated, own in zip((pooled, *strata), (rows, *parts), strict=True):
        expected = from_predictions(own, 1.5)
        check({key: stated[key] for key in expected}, expected, stated["name"])


def test_leave_one_out_ranks_each_person_against_a_rival():
    table = cohort(50, 3).dropna()
    scheme = {"scheme": "leave_one_out", "repeats": 2}
    run = Written(fit(table, "positive", predictors=["marker"], validation=scheme), table)
    check(run.analyses["all"]["performance"]["auc"], metrics.auc(run.rows("all"), 1.5))


def frozen(study, validation):
    rows, trained = validation.rows("all"), once(with_saved(study.rows("all"), PREDICTORS))
    risk = logistic(trained, PREDICTORS).predict(design(rows, PREDICTORS))
    assert rows.prediction.to_numpy() == pytest.approx(risk)
    for name in RULES:
        assert rows[f"cutoff_{name}"].to_numpy() == pytest.approx(trained[f"saved_{name}"].iloc[0])
    return rows.assign(**{f"saved_{name}": rows[f"cutoff_{name}"] for name in RULES})


def test_a_frozen_model(study, validation):
    rows, stated = frozen(study, validation), validation.analyses["all"]
    expected = from_predictions(rows, 1)
    check({key: stated[key] for key in expected}, expected)
    check(stated["subgroups"][:2], metrics.by_sex(rows, metrics.yes_no, 1, "outcome"))
    points, economical = cost_points(rows)
    check([stated["cost"]["points"], stated["cost"]["economical"]], [points, economical])
    assert stated["n_trained"] == study.analyses["all"]["n"]


def test_a_recalibrated_model(study, validation):
    before, stated = frozen(study, validation), validation.analyses["recalibrated"]
    rows = validation.rows("recalibrated")
    rows["score"] = logit(rows.id.map(before.set_index("id").prediction))
    whole, cutoff = logistic(once(rows), ["score"]), logit(before.cutoff_main.iloc[0])
    check(stated["settings"], dict(zip(("intercept", "slope"), whole.params, strict=True)))
    check(stated["cutoffs"][0]["cutoff"], whole.predict([1, cutoff])[0])
    for train, test in training_sets(rows[rows.repeat == 10]):
        line = logistic(train, ["score"])
        assert test.prediction.to_numpy() == pytest.approx(line.predict(design(test, ["score"])))
        assert test.cutoff_main.to_numpy() == pytest.approx(line.predict([1, cutoff])[0])
    check(stated["performance"], metrics.yes_no(rows, 1.5))


def test_the_folder_holds_those_rows_and_their_mean(tmp_path):
    table = cohort(60, 4)
    run = Written(fit(table, "positive", predictors=["marker"], output=tmp_path), table)
    rows = pd.read_csv(tmp_path / "private/held_out.csv")
    pd.testing.assert_frame_equal(rows, run.held_out)
    means = pd.read_csv(tmp_path / "private/predictions.csv").set_index("id").probability
    assert rows.groupby("id").prediction.mean().to_dict() == pytest.approx(means.to_dict())
