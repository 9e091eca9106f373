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
# A line on the cumulative hazard leaves hazard ratios a tenth too near 1. So many sweeps under
# the Cox model itself mend that, if it has enough events and few enough columns.
COX_SWEEPS, EVENTS_A_COLUMN, MOST_COX_COLUMNS = 3, 5, 40


def _cox_likelihood(
    table: Floats, time: Floats, event: Floats, expansion: Expansion, rng: np.random.Generator
) -> Callable[[Floats, Ints], Floats]:
    """Under a model of each cause, with coefficients drawn from their posterior."""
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

    def __init__(self, data: Dataset, outcome: Floats, expansion: Expansion, seed: int) -> None:
        self._x, self._expansion = data.x[:, data.known], expansion
        self._gaps, self._outcome = np.isnan(self._x), outcome
        self._owner = data.predictor_of
        self._origins = data.predictor_of[expansion.origins(len(data.x))[:, len(data.x) :]]
        rng = np.random.default_rng(seed)
        groups = np.unique(data.kinds[data.known], return_inverse=True)[1]
        tables = imputations(self._x, data.predictor_of, self._beside, groups, rng)
        count = IMPUTATIONS if self._x.shape[1] < LARGE else IMPUTATIONS_IF_LARGE
        self._values = []
        for table in islice(tables, count):
            self._refine(table, data, rng)
            self._values.append(table[self._gaps])

    def _refine(self, table: Floats, data: Dataset, rng: np.random.Generator) -> None:
        """In place, where the chained equations alone would not suit the outcome's model."""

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
    def _refine(self, table: Floats, data: Dataset, rng: np.random.Generator) -> None:
        time, event = data.y[data.known], np.asarray(data.event)[data.known]
        size = len(table) + self._expansion.size
        if size > min(MOST_COX_COLUMNS, (event == 1).sum() / EVENTS_A_COLUMN):
            return
        for _ in range(COX_SWEEPS):
            likelihood = _cox_likelihood(table, time, event, self._expansion, rng)
            make_compatible(table, self._gaps, self._owner, likelihood, rng)
