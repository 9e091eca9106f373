"""Tables completed with the outcome's help. They serve coefficients and tests, never validation."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from prodroma.arrays import Floats, Ints
from prodroma.learners.terms import Expansion
from prodroma.stats.chained import imputations, make_compatible
from prodroma.stats.cox import LIGHT_RIDGE, RiskSets, fit_cox
from prodroma.validation.dataset import Dataset
from prodroma.validation.preparation import Scaling

IMPUTATIONS = 30
# Among so many people, the noise of fewer imputations is slight in absolute terms.
LARGE, IMPUTATIONS_IF_LARGE = 10_000, 10
# Chained equations leave hazard ratios, interactions and bends up to a tenth too weak. So many
# sweeps under the outcome's own model mend that, if it has enough events and few enough columns.
OWN_SWEEPS, EVENTS_A_COLUMN, MOST_COLUMNS = 3, 5, 40
LogLikelihood = Callable[[Floats, Ints], Floats]


def _own_likelihood(
    table: Floats, data: Dataset, expansion: Expansion, rng: np.random.Generator
) -> LogLikelihood:
    """Up to a constant for each person, with coefficients drawn by the Bayesian bootstrap."""
    design, rows, family = expansion.apply(table), np.flatnonzero(data.known), data.family
    scaling = Scaling.fit(design, np.arange(rows.size))
    sample = data.sample(scaling.apply_once(design), rows, rng.exponential(size=rows.size))
    path = family.coefficients(sample)[None]
    ratio = family.likelihood_ratio(sample, family.predict_path(sample, path, sample.x)[0])

    def log_likelihood(x: Floats, people: Ints) -> Floats:
        predicted = family.predict_path(sample, path, scaling.apply_once(expansion.apply(x)))[0]
        return -np.log(ratio(predicted[..., None, :], people) + 1e-300)

    return log_likelihood


def _cox_likelihood(
    table: Floats, data: Dataset, expansion: Expansion, rng: np.random.Generator
) -> LogLikelihood:
    """Under a model of each cause, with coefficients drawn from their posterior."""
    time, event = data.y[data.known], np.asarray(data.event)[data.known]
    design = expansion.apply(table)
    scaling, causes = Scaling.fit(design, np.arange(time.size)), []
    for cause in np.unique(event[event > 0]):
        sets = RiskSets(scaling.apply_once(design), time, event == cause, np.ones(time.size))
        fit = fit_cox(sets, LIGHT_RIDGE)
        slopes = fit.coefficients + np.linalg.cholesky(fit.covariance) @ rng.normal(
            size=len(design)
        )
        hazard = np.append(0, np.cumsum(sets.evaluate(slopes @ sets.x).hazard))
        causes.append((event == cause, slopes, hazard[np.searchsorted(sets.times, time, "right")]))

    def log_likelihood(x: Floats, people: Ints) -> Floats:
        standard, total = scaling.apply_once(expansion.apply(x)), np.zeros(people.size)
        for happened, slopes, hazard in causes:
            score = np.minimum(slopes @ standard, 200)
            total += happened[people] * score - hazard[people] * np.exp(score)
        return total

    return log_likelihood


class Completion:
    """The predictors of those whose outcome is known, imputed several times over."""

    _likelihood = staticmethod(_own_likelihood)

    def __init__(self, data: Dataset, outcome: Floats, expansion: Expansion, seed: int) -> None:
        self._x, self._expansion = data.x[:, data.known], expansion
        self._gaps, self._outcome = np.isnan(self._x), outcome
        self._owner = data.predictor_of
        self._origins = data.predictor_of[expansion.origins(len(data.x))[:, len(data.x) :]]
        rng = np.random.default_rng(seed)
        groups = np.unique(data.kinds[data.known], return_inverse=True)[1]
        tables = imputations(self._x, data.predictor_of, self._beside, groups, rng)
        count = IMPUTATIONS if self._x.shape[1] < LARGE else IMPUTATIONS_IF_LARGE
        most = min(MOST_COLUMNS, self._events(data, groups) / EVENTS_A_COLUMN)
        sweeps = OWN_SWEEPS if len(data.x) + expansion.size <= most else 0
        self._values = []
        for table in islice(tables, count):
            for _ in range(sweeps):
                likelihood = self._likelihood(table, data, expansion, rng)
                make_compatible(table, self._gaps, self._owner, likelihood, rng)
            self._values.append(table[self._gaps])

    def _events(self, data: Dataset, groups: Ints) -> int:
        """Those on which the outcome's own model would rest; 0 where it is not needed."""
        has_terms = np.isin(self._owner[self._gaps.any(axis=1)], self._origins).any()
        return int(np.bincount(groups).min()) if has_terms else 0

    def _beside(self, table: Floats, predictor: int) -> Floats:
        """The outcome, the other predictors' terms, and the outcome by what this interacts with.

        Without the last, an interaction would fade (Tilling et al. 2016, J Clin Epidemiol 80:107).
        """
        if not self._expansion.size:
            return self._outcome
        is_own = (self._origins == predictor).any(axis=0)
        terms = self._expansion.apply(table)[len(table) :][~is_own]
        partners = np.isin(self._owner, self._origins[:, is_own]) & (self._owner != predictor)
        crossed = (table[partners][:, None] * self._outcome).reshape(-1, table.shape[1])
        return np.vstack([self._outcome, terms, crossed])

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Floats]:
        for values in self._values:
            table = self._x.copy()
            table[self._gaps] = values
            yield table


class CoxCompletion(Completion):
    _likelihood = staticmethod(_cox_likelihood)

    def _events(self, data: Dataset, groups: Ints) -> int:
        return int(np.sum((data.event == 1) & data.known))
