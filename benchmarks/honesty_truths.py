"""The true value of each reported figure: that of the saved model on many new people.

Each function gives the truths in the shape of an analysis in results.json, with no code of
Prodroma's. `people` are the new people, with the saved model's prediction as `predicted`.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.special import expit, logit
from scipy.stats import norm, rankdata

from honesty_cohorts import RESIDUAL

PAIRS = 200_000
MOST_SWAPPED = 4000
# Those whose decline stands for normal ageing.
AGEING = "marker < 0.7"


def column_of(label):
    """From a predictor's label or a term's."""
    return label.split(":")[0].split(",")[0].lower()


def design(people, labels, means_from=None):
    """An intercept, then each predictor as a number, with the mean for what is missing."""

    def numbers(table):
        table = table[[column_of(label) for label in labels]]
        return table.assign(sex=table.sex == "male") * 1.0 if "sex" in table else table

    means = numbers(people if means_from is None else means_from).mean()
    return np.column_stack([np.ones(len(people)), numbers(people).fillna(means)]).astype(float)


def logistic(x, y, offset=0.0):
    coefficients = np.zeros(x.shape[1])
    for _ in range(100):
        risk = expit(offset + x @ coefficients)
        step = np.linalg.lstsq((x.T * risk * (1 - risk)) @ x, x.T @ (y - risk))[0]
        longest = np.abs(x @ step).max()
        coefficients += step * 2 / max(longest, 2)
        if longest < 1e-4:
            break
    return coefficients


def auc(y, score):
    n_positive = y.sum()
    return (rankdata(score)[y == 1].mean() - (n_positive + 1) / 2) / (y.size - n_positive)


def calls(y, called):
    def share(members):
        return members.mean() if members.size else np.nan

    def f1(actual, said):
        return 2 * (actual & said).sum() / (actual.sum() + said.sum())

    y = y == 1
    sensitivity, specificity = share(called[y]), share(~called[~y])
    return {
        "accuracy": share(called == y),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": share(y[called]),
        "npv": share(~y[~called]),
        "mcc": np.corrcoef(y, called)[0, 1] if np.ptp(called * 1) else 0.0,
        "harmonic_mean": 2 * sensitivity * specificity / (sensitivity + specificity),
        "weighted_f1": y.mean() * f1(y, called) + (~y).mean() * f1(~y, ~called),
        "called_positive": share(called),
    }


def yes_no(y, risk, cutoff=None):
    score, ones = logit(np.clip(risk, 1e-6, 1 - 1e-6)), np.ones((y.size, 1))
    slope = logistic(np.c_[ones, score - score.mean()], y)[1] if score.std() > 1e-6 else np.nan
    return {
        "auc": auc(y, risk),
        "brier": np.mean((risk - y) ** 2),
        "calibration_intercept": logistic(ones, y, score)[0],
        "calibration_slope": slope,
        "majority_accuracy": max(y.mean(), 1 - y.mean()),
    } | ({} if cutoff is None else calls(y, risk >= cutoff))


def concordance(people):
    """Harrell's, under the cohort's censoring; those who die never have the event."""
    first, second = np.random.default_rng(0).integers(0, len(people), (2, PAIRS))
    time = np.where(people.status == 2, np.inf, people.followed)
    usable = (people.status.to_numpy()[first] == 1) & (time[first] < time[second])
    risk = people.predicted.to_numpy()
    return 0.5 + np.sign(risk[first] - risk[second])[usable].mean() / 2


def performance(analysis, people):
    if analysis["task"] == "survival":
        return {"concordance": concordance(people)}
    y, predicted = people.outcome.to_numpy(), people.predicted.to_numpy()
    if analysis["task"] == "binary":
        return yes_no(y, predicted, analysis["cutoffs"][0]["cutoff"])
    squared = np.mean((y - predicted) ** 2)
    return {"r2": 1 - squared / y.var(), "rmse": squared**0.5, "mae": np.abs(y - predicted).mean()}


def members(people, row):
    """Those in a subgroup, from its name."""
    values, group = people[column_of(row["variable"])], row["group"]
    if group.startswith("under "):
        return values < float(group.split()[1])
    return values >= float(group.split()[0]) if group.endswith(" or more") else values == group


def by_rank(people, parts):
    order = np.argsort(people.predicted.to_numpy(), kind="stable")
    return [people.iloc[rows] for rows in np.array_split(order, parts)] if parts else []


def at_cutoffs(analysis, people):
    y, risk = people.outcome.to_numpy(), people.predicted.to_numpy()
    figures = {row["name"]: calls(y, risk >= row["cutoff"]) for row in analysis["cutoffs"]}
    main = next(iter(figures.values()))
    values = []
    for row in analysis["predictive_values"]:
        sick, well = row["prevalence"], 1 - row["prevalence"]
        found, cleared = sick * main["sensitivity"], well * main["specificity"]
        values.append(
            {"ppv": found / (found + well - cleared), "npv": cleared / (cleared + sick - found)}
        )
    between = figures["rule_out"]["called_positive"] - figures["rule_in"]["called_positive"]
    return {
        "cutoffs": [{"performance": each, "in_folds": each} for each in figures.values()],
        "predictive_values": values,
        "share_between": max(between, 0),
    }


def saving(cost, people):
    """The share saved for each positive found, by scanning only those above the cut-off."""
    cutoff = cost["economical"]["cutoff"]
    scanned = people.predicted >= cutoff
    spent = scanned.mean() + (cost["prescreen"] / cost["scan"] if cutoff else 0)
    return 1 - spent / (scanned * people.outcome).mean() * people.outcome.mean()


def had_event(people, years):
    return ((people.onset <= years) & (people.onset < people.death)).to_numpy() * 1.0


def over_time(analysis, people):
    horizons = []
    for row in analysis["horizons"]:
        y, risk = had_event(people, row["years"]), people[f"risk_{row['years']:g}y"].to_numpy()
        horizons.append({"observed": y.mean(), "performance": yes_no(y, risk)})
    groups = [
        {"values": [had_event(third, years).mean() for years in line["years"]]}
        for line, third in zip(analysis["risk_groups"], by_rank(people, 3), strict=False)
    ]
    return {"horizons": horizons, "risk_groups": groups}


def cox(x, time, happened):
    order = np.argsort(-time)
    x, happened, coefficients = (x - x.mean(axis=0))[order], happened[order], np.zeros(x.shape[1])
    for _ in range(8):
        risk = np.exp(x @ coefficients)
        total = np.cumsum(risk)
        means = (np.cumsum(x * risk[:, None], axis=0) / total[:, None])[happened]
        expected = risk * np.cumsum((happened / total)[::-1])[::-1]
        information = (x.T * expected) @ x - means.T @ means
        coefficients += np.linalg.solve(information, (x[happened] - means).sum(axis=0))
    return coefficients


def coefficients(analysis, people):
    """Those of the same regression, fitted to everyone."""
    terms = [row["term"] for row in analysis["coefficients"] if row["term"] != "Intercept"]
    x = design(people, terms)
    if analysis["task"] == "survival":
        values = cox(x[:, 1:], people.followed.to_numpy(), people.status.to_numpy() == 1)
    elif analysis["task"] == "binary":
        values = logistic(x, people.outcome.to_numpy())
    else:
        values = np.linalg.lstsq(x, people.outcome)[0]
    signs = [-1 if row["term"].endswith("female") else 1 for row in analysis["coefficients"]]
    if -1 in signs and analysis["task"] != "survival":
        values[0] += values[signs.index(-1)]
    return with_ratios(values * signs, analysis["coefficients"])


def with_ratios(values, rows):
    return [
        {"coefficient": value, "ratio": np.exp(value), "scaled_ratio": np.exp(value * step(row))}
        for value, row in zip(values, rows, strict=True)
    ]


def shape(stated, analysis, people, cohort):
    """Of a logistic regression with a natural spline on the same knots, from the cohort's mean."""
    name, knots = column_of(stated["predictor"]), stated["knots"]
    inside = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")

    def basis(x):
        edge = np.clip(x, knots[0], knots[-1])
        return inside(edge) + (x - edge)[:, None] * inside(edge, 1)

    others = design(people, [label for label in analysis["predictors"] if column_of(label) != name])
    fit = logistic(np.c_[basis(people[name].to_numpy()), others], people.outcome.to_numpy())
    curve = basis(np.r_[cohort[name].mean(), stated["x"]]) @ fit[: len(knots) - 1]
    return {"lines": {"": (curve[1:] - curve[0]).tolist()}}


def pooled(analysis, people, turn):
    """The pooled truth is the mean over the sites. Each takes its turn as the new site."""
    each = [performance(analysis, people[people.site == row["name"]]) for row in analysis["sites"]]
    return {
        "performance": pd.DataFrame(each).mean().to_dict(),
        "pooled": {
            # metafor's is given only for comparison.
            key: {"new_site": value, "plug_in": np.nan}
            for key, value in each[turn % len(each)].items()
        },
    }


def step(row):
    """The cohort's standard deviation, or other step, for which a scaled ratio is stated."""
    if not row["scaled_ratio"]:
        return np.nan
    return np.log(row["scaled_ratio"]["estimate"]) / row["coefficient"]["estimate"]


def steps(analysis, people, cohort):
    """Small logistic models, fitted to the cohort and scored on new people."""

    def scored(labels):
        fit = logistic(design(cohort, labels), cohort.outcome.to_numpy())
        return {"auc": auc(people.outcome.to_numpy(), design(people, labels, cohort) @ fit)}

    order = [row["predictor"] for row in analysis["steps"]]
    return {
        "steps": [scored(order[: size + 1]) for size in range(len(order))],
        "alone": [scored([row["predictor"]]) for row in analysis["alone"]],
    }


def importance(analysis, people, predict, loss):
    people = people.head(MOST_SWAPPED)
    swapped = [people]
    for row in analysis["importance"]:
        columns = [column_of(label) for label in row["predictors"]]
        swapped.append(people.assign(**{each: np.roll(people[each], 1) for each in columns}))
    together = predict(pd.concat(swapped, ignore_index=True))
    own, *losses = (loss(each) for _, each in together.groupby(together.index // len(people)))
    return [{"increase": each - own} for each in losses]


def of_groups(analysis, people, scored):
    return {
        "performance": scored(people),
        "subgroups": [
            {"performance": scored(people[members(people, row)])} for row in analysis["subgroups"]
        ],
        "fully_measured": {"performance": scored(people.dropna(subset="marker"))},
    }


def screening(stated, funnel, design, people):
    """The cost and years of a design at its own cut-offs, with the size that it truly needs."""
    visits, positive = np.array(stated["visits"]), people.positive == 1

    def passes(name, unused):
        if name not in design["cutoffs"]:
            return np.full(len(people), unused)
        seen = (people.marker >= design["cutoffs"][name]).mask(people.marker.isna()).astype(float)
        return seen.fillna(seen.groupby(positive).transform("mean")).to_numpy()

    lower, upper = passes("blood", 1.0), passes("blood_rule_in", 0.0)
    assessed = np.where(positive, lower, upper)
    least = people.predicted[positive].quantile(1 - design["selected"])
    chosen = np.where(positive, people.predicted >= least, design["selected"])
    weights = assessed * chosen
    gain = np.average(positive * (people.slope - ageing(people)), weights=weights)
    variance = np.cov(people.slope, aweights=weights) + RESIDUAL / (visits.var() * visits.size)
    z = norm.ppf(1 - stated["alpha"] / 2) + norm.ppf(stated["power"])
    enrolled = 4 * z**2 * variance / (stated["slowing"] * gain) ** 2
    shares = {
        "approach": 1,
        "blood": bool(design["cutoffs"]),
        "confirm": (lower - upper).mean(),
        "prognosis": assessed.mean() * (design["selected"] < 1),
        "visits": weights.mean(),
    }
    counts = pd.Series(shares, dtype=float) * enrolled / weights.mean()
    years = (counts / pd.Series(funnel["capacities"])).max() + visits[-1]
    counts["visits"] *= visits.size - 1 + assessed.mean() / weights.mean()
    return {"cost_interval": (counts * pd.Series(funnel["prices"])).sum(), "years_interval": years}


def ageing(people):
    return people.slope[people.eval(AGEING)].mean()


def funnel(stated, people):
    """`people` are all who would be approached."""
    own = stated["funnel"]

    def of(design):
        return screening(stated, own, design, people)

    return {
        "ageing_slope": ageing(people),
        "funnel": own
        and {
            "decline": {"slope": people.slope[people.positive == 1].mean()},
            "best": of(own["best"]),
            "no_screening": of(own["no_screening"]),
            # Only the best design among them has an interval.
            "frontier": [each["cost_interval"] and of(each) for each in own["frontier"]],
        },
    }


def trial(stated, people):
    """Sizes by Ard and Edland's formula, from the true slopes of the people whom it would enrol."""
    visits = np.array(stated["visits"])
    error = RESIDUAL / ((visits - visits.mean()) ** 2).sum()
    z = norm.ppf(1 - stated["alpha"] / 2) + norm.ppf(stated["power"])
    people = people.assign(place=people.predicted.rank(pct=True, method="first"))
    selected = people[people.place > 0.7]

    def size(design_name, effect):
        group = selected if design_name.startswith("enriched") else people
        variance = group.slope.var()
        if design_name.endswith("adjusted"):
            variance *= 1 - group.slope.corr(group.predicted) ** 2
        decline = (group if effect == "proportional" else people).slope.mean()
        return 2 * z**2 * (variance + error) / (stated["slowing"] * decline) ** 2

    plain, enriched = size("everyone", "proportional"), size("enriched", "proportional")
    sizes = [size(row["design"], row["effect"]) for row in stated["scenarios"]]
    return {
        "unenriched_per_arm": plain,
        "enriched_per_arm": enriched,
        "fold_reduction": plain / enriched,
        "scenarios": [{"per_arm": each, "fold_reduction": plain / each} for each in sizes],
        "declines": [{"slope": group.slope.mean()} for group in (people, selected)],
        "exclusions": [
            {"excluded": (people.place[members(people, row)] <= 0.7).mean()}
            for row in stated["exclusions"]
        ],
    }


def of_analysis(analysis, people, cohort, predict):
    def loss(table):
        if analysis["task"] == "survival":
            return 1 - concordance(table)
        return np.mean((table.outcome - table.predicted) ** 2)

    truth = of_groups(analysis, people, partial(performance, analysis)) | {
        "importance": importance(analysis, people, predict, loss),
    }
    if analysis["task"] == "survival":
        truth |= over_time(analysis, people)
        people = people.assign(outcome=had_event(people, analysis["horizons"][-1]["years"]))
    bins = by_rank(people, len(analysis["calibration"]))
    truth["calibration"] = [{"observed": each.outcome.mean()} for each in bins]
    if analysis["task"] == "binary":
        truth |= at_cutoffs(analysis, people) | steps(analysis, people, cohort)
    if any(row["coefficient"]["low"] is not None for row in analysis["coefficients"]):
        truth["coefficients"] = coefficients(analysis, people)
    if analysis["cost"]:
        truth["cost"] = {"saving": saving(analysis["cost"], people)}
    if analysis["dropout"]:
        stayed = people[people.is_known]
        truth["complete_case"] = performance(analysis, stayed)
        truth["dropout"] = {
            "mean_outcome": people.outcome.mean(),
            "mean_outcome_complete_case": stayed.outcome.mean(),
        }
    if analysis["trial"]:
        truth["trial"] = trial(analysis["trial"], people)
    return truth


def course(stated, seen):
    """The mean score of those still seen."""
    means = seen.groupby(seen.years.round()).score.mean()
    return {"lines": [{"values": means[line["years"]].tolist()} for line in stated["lines"]]}
