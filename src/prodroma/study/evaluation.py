"""Scoring held-out predictions, whole and by subgroup. Studies and validations share this."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from prodroma.arrays import Flags, Ints
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.grouping import SMALL_COUNT, groups_of
from prodroma.models.model import Fitted
from prodroma.outcomes.base import Asked, Outcome
from prodroma.outcomes.calibration import observed_mean
from prodroma.stats.estimate import risk_interval
from prodroma.stats.illness_death import IllnessDeath
from prodroma.study.population import LEAST_IN_A_STRATUM, Population, too_thin
from prodroma.study.results import Dropout, Fields, Subgroup, joined
from prodroma.study.weighting import lost
from prodroma.validation.metrics.base import Performance, performance
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.schemes.base import Scheme

DEFAULT_SUBGROUPS = ("sex", "age")


def subgroup_texts(cohort: Cohort, stated: tuple[str, ...] | None) -> tuple[str, ...]:
    texts = tuple(filter(cohort.store.has, DEFAULT_SUBGROUPS)) if stated is None else stated
    # Now, so that a mistake shows before the long wait.
    for text in texts:
        groups_of(cohort, text, np.ones(len(cohort.ids), dtype=bool))
    return texts


def _performance_in(members: Flags, outcome: Outcome, held: OutOfFold) -> Performance:
    """Empty where they are too few."""
    is_thin = too_thin(outcome, members, LEAST_IN_A_STRATUM)
    return {} if is_thin else performance(outcome.kind.metrics, held[members[held.people]])


def _subgroups(
    cohort: Cohort, text: str, outcome: Outcome, held: OutOfFold, people: Flags
) -> list[Subgroup]:
    groups = groups_of(cohort, text, people)
    if len(groups) < 2 and text in DEFAULT_SUBGROUPS:
        return []
    rows = [
        Subgroup(
            variable=cohort.label(text),
            group=name,
            n=members.sum(),
            events=outcome.kind.events(outcome, members),
            performance=_performance_in(members, outcome, held),
        )
        for name, members in groups.items()
    ]
    return Subgroup.with_masks(rows)


def missingness(known: Mapping[str, Flags], outcome: Outcome, held: OutOfFold) -> Fields:
    """`known` says, by each predictor's label, who in the cohort has it."""
    shares = {label: 1 - float(has[held.people].mean()) for label, has in known.items()}
    is_scored = np.isin(np.arange(outcome.values.data.size), held.people)
    members = np.logical_and.reduce([is_scored, *known.values()])
    fields: Fields = {"imputed": {label: share for label, share in shares.items() if share}}
    # The difference from the whole would tell of the few who are left out.
    is_safe = (is_scored & ~members).sum() >= SMALL_COUNT
    if is_safe and (figures := _performance_in(members, outcome, held)):
        fields["fully_measured"] = Subgroup(
            variable="Predictors", group="fully measured", n=members.sum(), performance=figures
        )
    return fields


def _dropout(held: OutOfFold, outcome: Outcome, eligible: Flags) -> Fields:
    unweighted = replace(held, weight=np.ones(held.y.size))
    mean = observed_mean(replace(held, inflation=1))
    if outcome.onsets and outcome.values.window:
        # The weights take this share from a model, whose doubt about unseen onsets is part of it.
        onsets = outcome.onsets[eligible & (outcome.onsets.end > 0)]
        no_x, year = np.empty((0, onsets.end.size)), np.array(outcome.values.window[1:2])
        fit = IllnessDeath(no_x, onsets, np.ones(onsets.end.size)).settled_fit()
        mean = risk_interval(mean.estimate or 0, fit.mean_incidence(year, no_x)[1][0])
    n_lost = int((eligible & lost(outcome)).sum())
    dropout = Dropout(
        eligible=held.y.size + n_lost,
        lost=n_lost,
        mean_outcome=mean,
        mean_outcome_complete_case=observed_mean(replace(unweighted, inflation=1)),
        effective_n=held.y.size / held.design_effect,
    )
    return {"dropout": dropout, "complete_case": performance(outcome.kind.metrics, unweighted)}


def evaluate(
    cohort: Cohort,
    outcome: Outcome,
    population: Population,
    held: OutOfFold,
    parts: Sequence[Fitted],
    *,
    asked: Asked,
    subgroups: tuple[str, ...],
    is_weighted: bool,
    scheme: Scheme | None = None,
) -> Fields:
    """`held` has only people whose outcome is known. A frozen model has no `scheme`."""
    kind, window = outcome.kind, outcome.values.window
    scored = population.known(outcome)
    died = 0 if outcome.died is None else int(outcome.died[population.members].sum())

    by_site = kind.site_metrics(asked) if scheme and scheme.needs_sites else ()

    def why_thin(people: Ints) -> str | None:
        members = np.isin(np.arange(len(cohort.ids)), people)
        return kind.too_thin(outcome, members, LEAST_IN_A_STRATUM)

    shared = {
        "flow": scored.flow,
        "n": held.y.size,
        "events": kind.events(outcome, scored.members),
        "competing_events": died or None,
        "death": outcome.death,
        "interval_censored": outcome.onsets is not None,
        "window": (window[0], window[2]) if window else None,
        "learner": ", ".join(dict.fromkeys(part.learner for part in parts)),
        "n_trained": sum(part.n for part in parts) or None,
        "predictors": list(dict.fromkeys(each.label for part in parts for each in part.inputs)),
        "subgroups": [
            row
            for text in subgroups
            for row in _subgroups(cohort, text, outcome, held, scored.members)
        ],
    }
    return joined(
        shared,
        scheme.summarise((*kind.metrics, *by_site), held, why_thin)
        if scheme
        else {"performance": performance(kind.metrics, held)},
        kind.evaluate(held, outcome, asked, [part.cutoffs for part in parts]),
        _dropout(held, outcome, population.members) if is_weighted else {},
    )
