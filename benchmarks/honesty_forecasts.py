"""The true errors of a run's forecasts: those of its fits at the visits that new people attend.

The forecasts are Prodroma's own. What is said of them is computed here.
"""

import re
from contextlib import contextmanager
from unittest import mock

import numpy as np

from prodroma.models.forecast.accuracy import points_of
from prodroma.models.forecast.agreement import agreeing
from prodroma.models.forecast.dementia import first_visit_terms, fit_risk, risk_terms
from prodroma.models.forecast.histories import Histories
from prodroma.models.forecast.validation import CrossValidation
from prodroma.stats.mixed import fit_mixed

import honesty_truths as truths
from honesty_cohorts import YEARS, visits

MOST_FORECAST = 2500


@contextmanager
def watching():
    """Gives the calls that assess a run's forecast and its risk, for the people they were given."""

    def watched(name):
        method = getattr(CrossValidation, name)
        return mock.patch.object(CrossValidation, name, autospec=True, side_effect=method)

    with watched("assess") as assess, watched("assess_risk") as assess_risk:
        yield assess, assess_risk


def histories_of(people, measures):
    """With every visit, in the order of people and then of time."""
    times, scores = (people[[f"{name}{k}" for k in YEARS]].to_numpy() for name in ("time", "score"))
    covariates = [
        each.columns(
            people[each.expression].map(each.levels.index).to_numpy(float)
            if each.levels
            else people[each.expression].to_numpy()
        )
        for each in measures.covariates
    ]
    person = np.arange(len(people)).repeat(YEARS.size)
    return Histories(
        person, times.ravel(), scores.reshape(1, -1), people.age.to_numpy(), np.vstack(covariates)
    )


def in_group(row, histories):
    """The pairs of visits in a row of the table of errors, from its name."""
    pairs, numbers = histories.pairs, [float(n) for n in re.findall(r"[\d.]+", row["group"])]
    if row["by"] == "all":
        return pairs.years > 0
    if row["group"].startswith(("up to", "under")):
        numbers.insert(0, -np.inf)
    elif "more" in row["group"] or re.fullmatch(r"over [\d.]+", row["group"]):
        numbers.append(np.inf)
    low, high = numbers[0], numbers[-1]
    if row["by"] == "years_ahead":
        return (pairs.years > low) & (pairs.years <= high)
    if row["by"] == "past_visits":
        seen = pairs.landmark % YEARS.size + 1
        return (seen >= low) & (seen <= high)
    return (histories.score[pairs.landmark] >= low) & (histories.score[pairs.landmark] < high)


def errors(stated, forecaster, training, people, histories):
    pairs, known = histories.pairs, training.summariser(histories)
    person = histories.person[pairs.landmark]
    counts = people.attends.to_numpy()[person] >= pairs.later % YEARS.size
    scores, predicted = histories.score[pairs.later], people.predicted.to_numpy()

    def points(method, agreement):
        course, at = training.fit(method), (pairs.landmark, pairs.years)
        return course and points_of(agreeing(course, agreement, predicted, histories, known, *at))

    found = {method: points(method, None) for method in ("no_change", "mixed")}
    found["history"] = points("history", forecaster.agreement)
    is_history = stated["method"] == "history"
    found["forecast"] = (
        found["history"] if is_history else points(stated["method"], forecaster.agreement)
    )

    def of(each, own):
        (mean, median, low, high), seen = each[:, own], scores[own]
        return {
            "rmse": np.mean((mean - seen) ** 2) ** 0.5,
            "mae": np.abs(median - seen).mean(),
            "coverage": np.mean((low <= seen) & (seen <= high)),
        }

    groups = (counts & in_group(row, histories) for row in stated["errors"])
    return [
        {name: of(each, own) for name, each in found.items() if each is not None} for own in groups
    ]


def dementia(stated, training, onsets, people, histories):
    """At the visits without it that had some follow-up."""
    years, own = stated["years"], people.iloc[histories.person]
    visit, time = np.tile(YEARS, len(people)), histories.time
    is_followed = (visit < np.minimum(own.attends, YEARS[-1])) | (
        (visit == own.attends) & (own.death < np.minimum(own.stays + 1, YEARS[-1]))
    )
    used = (is_followed & (own.onset > time)).to_numpy()
    y = 1.0 * ((own.onset <= time + years) & (own.onset < own.death)).to_numpy()[used]
    known, risks = training.summariser(histories), []
    for terms in (lambda _, each: risk_terms(each), first_visit_terms):
        fit = fit_risk(training.histories, terms(training.histories, training.known), onsets, years)
        risks.append(fit.within(np.array([years]), terms(histories, known))[0, used])
    whole, first = (truths.auc(y, each) for each in risks)
    return {
        "auc": whole,
        "first_visit_auc": first,
        "auc_gain": whole - first,
        "calibration_slope": truths.yes_no(y, risks[0])["calibration_slope"],
        "observed": y.mean(),
    }


def of_forecast(stated, forecaster, watched, people, dying):
    people, (assess, assess_risk) = people.head(MOST_FORECAST), watched
    times = people[[f"time{k}" for k in YEARS]].to_numpy()
    last = np.minimum(people.stays, YEARS[-1])
    if dying:
        diagnosed = (times < people.onset.to_numpy()[:, None]).sum(axis=1)
        last = np.minimum(last, (times < people.death.to_numpy()[:, None]).sum(axis=1) - 1)
        last = np.minimum(last, np.where(people.index % 2 == 0, diagnosed, YEARS[-1]))
    people = people.assign(attends=last)
    training = assess.call_args.args[0].everyone
    histories = histories_of(people, forecaster.measures)
    truth = {"errors": errors(stated, forecaster, training, people, histories)}
    if stated["dementia"]:
        onsets = assess_risk.call_args.args[1]
        truth["dementia"] = dementia(stated["dementia"], training, onsets, people, histories)
    return truth


def of_trajectory(people, dying):
    """The slope of the same mixed model, fitted to the visits of many people."""
    seen = visits(people, dying)
    age, years = seen.age.to_numpy() - people.age.mean(), seen.years.to_numpy()
    terms = np.array([years**0, years, age, age * years])
    return {
        "slope": fit_mixed(seen.index.to_numpy(), years, terms, seen.score.to_numpy()).coefficients[
            1
        ]
    }
