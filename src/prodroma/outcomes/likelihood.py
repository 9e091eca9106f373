"""Likelihood-ratio tests of what some columns add to a plain regression on the others."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.learners.terms import Terms
from prodroma.outcomes.base import Fit
from prodroma.outcomes.results import LikelihoodRatio
from prodroma.stats.convergence import ConvergenceError
from prodroma.stats.pooling import likelihood_ratio_p

# With fewer people for each column the statistic runs high, and p too low.
PEOPLE_A_COLUMN = 5


class _Gain(NamedTuple):
    """Twice the rise in log-likelihood: on each table, and on all stacked, over their number."""

    each: Floats
    stacked: float
    df: int


def columns_of(fit: Fit, predictors: Sequence[int], terms: Terms) -> Flags:
    """Those of `fit.design` that a model of just these predictors and terms would have."""
    size, owner, expansion = len(fit.data.x), fit.data.predictor_of, fit.expansion
    if not fit.data.terms:
        # Any terms were learned from these outcomes, so a test of them would flatter.
        return np.isin(owner, predictors)
    origin = owner[expansion.origins(size)[0]].tolist()
    curved = [predictor for predictor, _ in terms.splines]
    kept = [*np.isin(owner, predictors)]
    kept += [
        origin[spline.column] in curved for spline in expansion.splines for _ in range(spline.size)
    ]

    def is_stated(first: int, second: int) -> bool:
        return any(
            {a.predictor, b.predictor} == {origin[first], origin[second]}
            and (a.is_curved or first < size)
            for a, b in terms.interactions
        )

    return np.array([*kept, *(is_stated(p.first, p.second) for p in expansion.products)])


def _gain(fit: Fit, kept: Flags, count: int) -> _Gain | None:
    data = fit.data
    scored = data.scored[data.known]
    rows = np.flatnonzero(data.known & data.scored)
    if rows.size < PEOPLE_A_COLUMN * kept.size:
        return None

    def log_likelihood(x: Floats, people: Ints) -> float:
        sample = data.sample(np.ascontiguousarray(x), people, np.ones(people.size), is_rough=True)
        return fit.kind.regress(sample).log_likelihood

    def gain(x: Floats, people: Ints) -> float:
        return 2 * (log_likelihood(x, people) - log_likelihood(x[kept], people))

    completed = islice(fit.tables(), count)
    tables = [fit.pipeline.standardise(x[:, scored])[: kept.size] for x in completed]
    ranks = [
        np.linalg.matrix_rank(np.vstack([np.ones(rows.size), x]))
        for x in (tables[0], tables[0][kept])
    ]
    df = int(ranks[0] - ranks[1]) * len(fit.kind.lines(fit))
    each = np.array([gain(x, rows) for x in tables])
    if len(tables) == 1:
        return _Gain(each, each[0], df)
    return _Gain(each, gain(np.hstack(tables), np.tile(rows, len(tables))) / len(tables), df)


def likelihood_ratio(strata: Sequence[tuple[Fit, Flags]]) -> LikelihoodRatio | None:
    """Each stratum's fit comes with the columns of its smaller model. Their statistics add up.

    It is on the people scored, unweighted; an onset between visits is at their midpoint.
    """
    count = min((len(fit.completion) for fit, _ in strata if fit.completion), default=1)
    try:
        gains = [gain for fit, kept in strata if (gain := _gain(fit, kept, count))]
    except ConvergenceError:
        return None
    if len(gains) < len(strata) or not (df := sum(gain.df for gain in gains)):
        return None
    each = sum((gain.each for gain in gains), np.zeros(count))
    chi_squared, p = likelihood_ratio_p(each, sum(gain.stacked for gain in gains), df)
    return LikelihoodRatio(
        chi_squared=chi_squared, df=df, p=p, imputations=count if count > 1 else 0
    )


def term_tests(fit: Fit) -> dict[str, LikelihoodRatio]:
    """Whether each spline bends, and whether each interaction is there."""
    terms, labels, everyone = fit.data.terms, fit.labels, range(len(fit.labels))
    simpler = {f"Non-linearity of {labels[p]}": terms.straight_in(p) for p, _ in terms.splines}
    for pair in terms.interactions:
        others = tuple(each for each in terms.interactions if each != pair)
        name = " × ".join(labels[side.predictor] for side in pair)
        simpler[f"Interaction of {name}"] = Terms(terms.splines, others)
    tests = {
        name: likelihood_ratio([(fit, columns_of(fit, everyone, each))])
        for name, each in simpler.items()
    }
    return {name: test for name, test in tests.items() if test}
