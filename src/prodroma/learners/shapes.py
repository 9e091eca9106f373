"""Finding the logarithms, bends and interactions that a training set supports.

A ridge regression on straight lines comes first. Departures from it then enter one at a time by
score tests, at a level that rises with the number on offer. Each gets a normal prior as wide as
its evidence warrants, and so does each straight line.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from prodroma.arrays import Floats
from prodroma.learners.base import Sample
from prodroma.learners.curves import shifted_log
from prodroma.learners.penalised import Ridge
from prodroma.learners.terms import Expansion, Logarithm, Product, Spline
from prodroma.stats.splines import bends

# So many pairs are tested in full.
MOST_PAIRS = 16
# The first regression's prior variance for a standardised column.
FIRST_PRIOR = 0.25
# The chi-squared that a term needs beyond the logarithm of the number on offer, times 2.
LEAST_EVIDENCE = 1.5
# Each further power of a curve needs this much more, until the curve has begun to bend.
ROUGHER, ONCE_BENT = 2.0, 2.0


def _first_fit(sample: Sample) -> tuple[Floats, Floats, Floats]:
    """The slopes, and each row's pull and curvature. A number is in units of its residual SD."""
    setting = {"penalty": 1 / (FIRST_PRIOR * sample.weight.sum()), "alpha": 0.0}
    return sample.family.working(sample, Ridge().path(sample, [setting], roughly=True)[0])


@dataclass(frozen=True, slots=True)
class _Departure:
    """A product of two columns' lines, or with `second` < 0, one direction of a column's curve."""

    first: int
    second: int = -1
    direction: int = 0


@dataclass(frozen=True, slots=True)
class Shapes:
    """`onto` turns the expanded columns into those of a ridge regression with a prior SD of 1."""

    expansion: Expansion
    onto: Floats


class ShapeSearch:
    """The sample's columns come most telling first. Without `measures`, it finds only lines."""

    def __init__(self, sample: Sample, most_shaped: int) -> None:
        self.sample, measures = sample, sample.measures
        self.raw = measures.restore(sample.x) if measures else sample.x
        self.curves = measures.first_curves(most_shaped) if measures else []
        self.logarithms = [
            Logarithm(j, curve.shift) for j, curve in enumerate(self.curves) if curve.shift
        ]
        lines = self.raw.copy()
        for each in self.logarithms:
            lines[each.column] = shifted_log(lines[each.column], each.shift)
        self.spread = lines.std(axis=1)
        self.spread[self.spread <= 1e-12 * np.abs(lines[:, 0])] = np.inf
        self.lines = (lines - lines.mean(axis=1, keepdims=True)) / self.spread[:, None]

    @cached_property
    def _bent(self) -> dict[_Departure, Floats]:
        found: dict[_Departure, Floats] = {}
        for j, curve in enumerate(self.curves):
            if curve.knots.size:
                values = curve.directions @ np.vstack(
                    [self.raw[j], bends(self.raw[j], curve.knots)]
                )
                line = self.lines[j]
                values -= np.outer(values @ line / line.size, line)
                found |= {_Departure(j, direction=k): each for k, each in enumerate(values)}
        return found

    def _values(self, terms: list[_Departure]) -> Floats:
        lines = self.lines
        rows = [self._bent[t] if t.second < 0 else lines[t.first] * lines[t.second] for t in terms]
        values = np.array(rows).reshape(-1, lines.shape[1])
        return values - values.mean(axis=1, keepdims=True)

    def _offers(self, pull: Floats, curvature: Floats) -> tuple[list[_Departure], Floats]:
        """The terms that are worth a test, and the chi-squared that each needs."""
        able = np.flatnonzero([curve.can_interact for curve in self.curves])
        lines = self.lines[able]
        squares = lines**2
        rough = ((lines * pull) @ lines.T) ** 2 / ((squares * curvature) @ squares.T + 1e-300)
        n_pairs = able.size * (able.size - 1) // 2
        best = np.argsort(-np.triu(rough + 1, 1), axis=None)[: min(n_pairs, MOST_PAIRS)]
        pairs = [_Departure(int(able[k // able.size]), int(able[k % able.size])) for k in best]
        n_curves = sum(term.direction == 0 for term in self._bent)
        needed = [2 * math.log(n_curves + 1) + ROUGHER * term.direction for term in self._bent]
        needed += [2 * math.log(n_pairs + 1)] * len(pairs)
        return [*self._bent, *pairs], LEAST_EVIDENCE + np.array(needed)

    def _priors(self, question: Sample) -> tuple[Floats, dict[_Departure, float]]:
        """The variances of the lines' coefficients, and of the departures that earn a place."""
        slopes, pull, curvature = _first_fit(question)
        of_lines = (slopes**2 + 2 * np.mean(slopes**2)) / 3
        terms, needed = self._offers(pull, curvature)
        if not terms:
            return of_lines, {}
        values, size = self._values(terms), len(self.lines) + 1
        design = np.vstack([np.ones(pull.size), self.lines, values])
        weighted = design * np.sqrt(curvature)
        products, gradient = weighted @ weighted.T, values @ pull
        own = products[:size, :size] + np.eye(size) / FIRST_PRIOR
        information = products[size:, size:] - products[size:, :size] @ np.linalg.solve(
            own, products[:size, size:]
        )
        whole = products.diagonal()[size:] + 1e-300
        # A few outliers, or a variance that changes, would otherwise pass for a shape.
        doubt = np.maximum(values**2 @ pull**2 / whole, 1)
        curve_of = np.array([term.first if term.second < 0 else -1 for term in terms])
        found: dict[_Departure, float] = {}
        while True:
            left = information.diagonal() + 1e-3 * whole
            evidence = gradient**2 / left / doubt
            best = int(np.argmax(evidence - needed))
            if not evidence[best] > needed[best]:
                return of_lines, found
            found[terms[best]] = float((evidence[best] - 1) * doubt[best] / left[best])
            if curve_of[best] >= 0:
                alike = curve_of == curve_of[best]
                needed[alike & np.isfinite(needed)] = ONCE_BENT
            needed[best] = np.inf
            explained = information[best] / left[best]
            gradient = gradient - explained * gradient[best]
            information = information - np.outer(explained, information[best])

    def _expansion(self, terms: list[_Departure]) -> tuple[Expansion, Floats]:
        """And the lines, then the terms, as sums of its columns, but for constants."""
        size, curved = len(self.raw), sorted({t.first for t in terms if t.second < 0})
        splines = tuple(Spline(j, self.curves[j].knots) for j in curved)
        single = Expansion(splines, logarithms=tuple(self.logarithms))
        starts = size + np.cumsum([0, *(spline.size for spline in splines)])
        line_of = np.arange(size)
        line_of[[each.column for each in self.logarithms]] = starts[-1] + np.arange(
            len(self.logarithms)
        )
        crossed = [t for t in terms if t.second >= 0]
        sums = np.zeros((size + len(terms), size + single.size + len(crossed)))
        sums[np.arange(size), line_of] = 1 / self.spread
        products: list[Product] = []
        for row, term in zip(sums[size:], terms, strict=True):
            if term.second < 0:
                at = curved.index(term.first)
                own = [term.first, *range(starts[at], starts[at + 1])]
                row[own] = self.curves[term.first].directions[term.direction]
                continue
            assert self.sample.measures
            # Centred on the mean person, so that it is zero where a mean stands in for a value.
            centres = single.apply(self.sample.measures.centre[:, None])[:, 0]
            a, b = int(line_of[term.first]), int(line_of[term.second])
            row[size + single.size + len(products)] = (
                1 / self.spread[[term.first, term.second]].prod()
            )
            products.append(Product(a, b, float(centres[a]), float(centres[b])))
        return replace(single, products=tuple(products)), sums

    def shapes(self) -> Shapes:
        questions = self.sample.family.questions(replace(self.sample, x=self.lines))
        priors = [self._priors(each) for each in questions]
        terms = list(dict.fromkeys(term for _, found in priors for term in found))
        variances = [[*own, *(found.get(term, 0) for term in terms)] for own, found in priors]
        expansion, sums = self._expansion(terms)
        if terms:
            # A departure keeps only what the lines cannot say, so that the priors are independent.
            size = len(self.lines)
            products = self.lines @ self.lines.T + 0.01 * np.eye(size)
            values = sums[size:] @ expansion.apply(self.raw)
            sums[size:] -= np.linalg.solve(products, self.lines @ values.T).T @ sums[:size]
        return Shapes(expansion, np.sqrt(np.mean(variances, axis=0))[:, None] * sums)
