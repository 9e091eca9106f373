"""Each metric of docs/methods.md from rows of held_out.csv, by scikit-learn, statsmodels and scipy.

`factor` is what a variance is multiplied by: 1.5 for cross-validation and 1 for a frozen model.
"""

import numpy as np
import statsmodels.api as sm
from scipy import optimize, stats
from scipy.special import expit, logit
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from reported.runs import estimate, near

Z = stats.norm.ppf(0.975)
AT_A_CUTOFF = ("sensitivity", "specificity", "ppv", "npv", "called_positive")


def repeats(rows):
    return [each for _, each in rows.groupby("repeat")]


def once(rows):
    return rows[rows.repeat == 1]


def kish(rows):
    return (rows.weight**2).mean() / rows.weight.mean() ** 2


def normal(value, variance, lowest=-np.inf, highest=np.inf):
    low, high = np.clip(value + Z * np.sqrt(variance) * np.array([-1, 1]), lowest, highest)
    return estimate(value, low, high)


def p_value(value, variance):
    return 2 * stats.norm.sf(abs(value) / np.sqrt(variance))


def wilson(share, n):
    return estimate(share, *proportion_confint(share * n, n, method="wilson"))


def mean(rows, values, factor):
    """A weighted mean and its robust variance, each averaged over repeats."""
    fits = [
        sm.WLS(values[each.index] * 1.0, np.ones(len(each)), each.weight).fit(cov_type="HC1")
        for each in repeats(rows)
    ]
    value, variance = np.mean([(fit.params.iloc[0], fit.bse.iloc[0] ** 2) for fit in fits], axis=0)
    return value, factor * variance


def on_log_odds(share, variance, factor):
    """Near chance, a cross-validated figure's factor is 2."""
    if factor > 1:
        factor = np.interp(abs(share - 0.5) / np.sqrt(variance), [3, 5], [2, factor])
    margin = Z * np.sqrt(factor * variance) / (share * (1 - share))
    return estimate(share, expit(logit(share) - margin), expit(logit(share) + margin))


def luck_of_fits(*figures):
    """Added to the variance of a difference, from the better figure's interval."""
    best = max(figures, key=lambda figure: figure["estimate"])
    share = best["estimate"]
    error = (logit(best["high"]) - logit(share)) / Z * share * (1 - share)
    return error**2 * min(2.5 * (error / (share - 0.5)) ** 2, 0.5)


def paired_variance(first, second):
    return 1.5 * delong(first, second) + luck_of_fits(auc(first, 1.5), auc(second, 1.5))


def same_stratum(first, second):
    if "stratum" not in first:
        return np.ones((len(first), len(second)))
    return np.equal.outer(first.stratum.to_numpy(), second.stratum.to_numpy())


def area(rows):
    if "partner_prediction" in rows:
        return (
            np.sign(rows.prediction - rows.partner_prediction) * (rows.outcome - 0.5) + 0.5
        ).mean()
    folds = [each for _, each in rows.groupby(["repeat", "fold"]) if each.outcome.nunique() == 2]
    return np.average(
        [metrics.roc_auc_score(f.outcome, f.prediction, sample_weight=f.weight) for f in folds],
        weights=[(f.weight @ f.outcome) * (f.weight @ (1 - f.outcome)) for f in folds],
    )


def delong(rows, other=None):
    """The variance of one repeat's AUC, or of its difference from another model's."""

    def wins(each):
        sick, well = (each.prediction[each.outcome == y].to_numpy() for y in (1, 0))
        return (np.sign(np.subtract.outer(sick, well)) + 1) / 2

    variances = []
    for index, each in enumerate(repeats(rows)):
        sick, well = each[each.outcome == 1], each[each.outcome == 0]
        won = wins(each) - (0 if other is None else wins(repeats(other)[index]))
        pairs = same_stratum(sick, well) * np.outer(sick.weight, well.weight)
        for axis, members in ((1, sick), (0, well)):
            placed = np.average(won, axis, pairs)
            fit = sm.WLS(placed, np.ones(placed.size), members.weight.to_numpy())
            variances.append(fit.fit(cov_type="HC1").bse[0] ** 2)
    return sum(variances) / rows.repeat.nunique()


def auc(rows, factor):
    value, variance = area(rows), delong(rows)
    if "partner_prediction" in rows:
        variance += value * (1 - value) / len(rows) / factor
    if factor > 1:
        m, n = once(rows).outcome.value_counts()
        # Hanley and McNeil's, with the mean of the two counts for each (Newcombe 2006).
        q1, q2 = value / (2 - value), 2 * value**2 / (1 + value)
        by_counts = value * (1 - value) + ((m + n) / 2 - 1) * (q1 + q2 - 2 * value**2)
        variance = max(variance, 0.7 * by_counts / (m * n))
    return on_log_odds(value, variance, factor)


def calibration_line(rows, factor):
    found = []
    for each in repeats(rows):
        y, score = each.outcome.to_numpy(), logit(each.prediction.to_numpy())
        options = {
            "family": sm.families.Binomial(),
            "var_weights": each.weight / each.weight.mean(),
        }
        shift = sm.GLM(y, np.ones(y.size), offset=score, **options).fit()
        line = sm.GLM(y, sm.add_constant(score), **options).fit()
        found.append([shift.params[0], shift.bse[0] ** 2, line.params[1], line.bse[1] ** 2])
    intercept, its_variance, slope, variance = np.mean(found, axis=0)
    return {
        "calibration_intercept": normal(intercept, factor * kish(rows) * its_variance),
        "calibration_slope": normal(
            slope, (1.5 if factor > 1 else 1) * factor * kish(rows) * variance
        ),
    }


def counts(rows, called):
    """True negatives, false positives, false negatives and true positives, in one repeat."""
    weight = rows.weight / rows.weight.mean() / rows.repeat.nunique()
    return metrics.confusion_matrix(rows.outcome, called * 1.0, sample_weight=weight).ravel()


def _of_counts(tn, fp, fn, tp, prevalence):
    n = tn + fp + fn + tp
    sensitivity, specificity = tp / (tp + fn), tn / (tn + fp)
    if prevalence:
        odds = prevalence / (1 - prevalence)
        ratios = (sensitivity / (1 - specificity), (1 - sensitivity) / specificity)
        return {"ppv": 1 - 1 / (1 + odds * ratios[0]), "npv": 1 / (1 + odds * ratios[1])}
    sick, called = (tp + fn) / n, (tp + fp) / n
    f1 = [2 * right / (2 * right + fp + fn) for right in (tp, tn)]
    return {
        "accuracy": (tp + tn) / n,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": tp / (tp + fp),
        "npv": tn / (tn + fn),
        "mcc": (tp / n - sick * called) / np.sqrt(sick * (1 - sick) * called * (1 - called)),
        "harmonic_mean": stats.hmean([sensitivity, specificity]),
        "weighted_f1": sick * f1[0] + (1 - sick) * f1[1],
        "called_positive": called,
    }


def calls(rows, cutoff, factor, matched=None, prevalence=None):
    """Jeffreys intervals by simulation, which also span those at the `matched` cut-off."""
    cells = [counts(rows, rows.prediction >= c) for c in (cutoff, matched) if c is not None]
    seen, limits = [_of_counts(*each, prevalence) for each in cells], []
    for each, values in zip(cells, seen, strict=True):
        draws = stats.dirichlet(each / (factor * kish(rows)) + 0.5).rvs(10_000, random_state=0)
        drawn = _of_counts(*draws.T, prevalence)
        limits.append({k: [values[k], *np.quantile(drawn[k], [0.025, 0.975])] for k in drawn})
    figures = {}
    for name, value in seen[0].items():
        ends = [end for each in limits for end in each[name]]
        error = 0.06 * np.ptp(ends)
        figures[name] = estimate(value, near(min(ends), error), near(max(ends), error))
    return figures


def probabilities(rows, factor):
    assert np.isclose(
        mean(rows, (rows.prediction - rows.outcome) ** 2, 1)[0],
        metrics.brier_score_loss(rows.outcome, rows.prediction, sample_weight=rows.weight),
    )
    return {
        "auc": auc(rows, factor),
        "brier": normal(*mean(rows, (rows.prediction - rows.outcome) ** 2, factor), 0, 1),
    } | calibration_line(rows, factor)


def yes_no(rows, factor):
    commoner = np.average(rows.outcome, weights=rows.weight) >= 0.5
    return (
        probabilities(rows, factor)
        | calls(rows, rows.cutoff_main, factor, rows.get("matched_main"))
        | {"majority_accuracy": normal(*mean(rows, rows.outcome == commoner, factor), 0, 1)}
    )


def share_of_variance(rows, loss, factor):
    """A ratio of two means, with its variance by the delta method."""
    strata = rows.groupby(rows.get("stratum", np.zeros(len(rows))))
    centre = strata.outcome.transform(lambda y: np.average(y, weights=rows.weight[y.index]))
    spread = (rows.outcome - centre) ** 2
    total = np.average(spread, weights=rows.weight)
    ratio = np.average(loss, weights=rows.weight) / total
    return ratio, mean(rows, loss - ratio * spread, factor)[1] / total**2


def halls_limit(rows, loss, mean, variance):
    """Where Hall's cubic transformation of the t statistic reaches its lower quantile."""
    each, weight = (values.groupby(rows.id).mean() for values in (loss, rows.weight))
    parts = weight * (each - np.average(each, weights=weight))
    skew = (parts**3).sum() / (parts**2).sum() ** 1.5
    t = optimize.brentq(lambda t: t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6 + Z, -99, 0)
    return mean - t * np.sqrt(variance)


def number(rows, factor):
    error, given = rows.prediction - rows.outcome, (rows.outcome, rows.prediction)
    unexplained, variance = share_of_variance(rows, error**2, factor)
    if "stratum" not in rows:
        assert np.isclose(1 - unexplained, metrics.r2_score(*given, sample_weight=rows.weight))
    at_chance = (2 / len(once(rows))) ** 2 if factor > 1 else 0
    mse, its_variance = mean(rows, error**2, factor)
    logarithm = normal(np.log(mse), its_variance / mse**2)
    return {
        "r2": normal(1 - unexplained, variance + at_chance, highest=1),
        "rmse": estimate(
            metrics.root_mean_squared_error(*given, sample_weight=rows.weight),
            np.exp(logarithm["low"] / 2),
            np.sqrt(max(np.exp(logarithm["high"]), halls_limit(rows, error**2, mse, its_variance))),
        ),
        "mae": normal(*mean(rows, error.abs(), factor), 0),
    }


def by_mean_prediction(rows, parts):
    each = once(rows).assign(prediction=once(rows).id.map(rows.groupby("id").prediction.mean()))
    ordered = each.sort_values("prediction", kind="stable")
    return [ordered.iloc[part] for part in np.array_split(np.arange(len(each)), parts)]


def calibration_bins(rows, factor):
    bins = []
    for part in by_mean_prediction(rows, np.clip(len(once(rows)) // 25, 2, 10)):
        value, variance = mean(part, part.outcome, factor)
        is_share = rows.outcome.isin([0, 1]).all()
        size = len(part) / (factor * kish(part))
        bins.append(
            {
                "people": len(part),
                "predicted": np.average(part.prediction, weights=part.weight),
                "observed": wilson(value, size) if is_share else normal(value, variance),
            }
        )
    return bins


def by_sex(rows, performance, factor, event=None):
    return [
        {
            "group": sex,
            "n": len(once(each)),
            "events": (once(each)[event] == 1).sum() if event else None,
            "performance": performance(each, factor),
        }
        for sex, each in rows.groupby("sex")
    ]


def fully_measured(rows, performance, factor):
    (group,) = by_sex(rows.dropna(subset="marker").assign(sex="either"), performance, factor)
    return group | {"group": ...}


def design(table, predictors, means_from=None):
    """With an intercept, and the mean for what is missing."""
    means = (table if means_from is None else means_from)[predictors].mean()
    return sm.add_constant(table[predictors].fillna(means), has_constant="add").to_numpy()


def training_sets(rows):
    for each in repeats(rows):
        for _, test in each.groupby("fold"):
            yield each[(each.fold != test.fold.iloc[0]) & each.outcome.notna()], test


def coefficients(fit, is_ratio, has_intercept=True):
    rows = []
    for value, ends, p in zip(fit.params, fit.conf_int(), fit.pvalues, strict=True):
        is_slope = is_ratio and (rows or not has_intercept)
        ratio = estimate(*np.exp([value, *ends])) if is_slope else None
        rows.append({"coefficient": estimate(value, *ends), "p": p, "ratio": ratio})
        rows[-1]["scaled_ratio"] = ...
    return rows
