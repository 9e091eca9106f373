"""What a saved model does with its predictors: coefficients, fitted shapes and tests of terms."""

from collections.abc import Iterator, Mapping

import numpy as np

from prodroma.arrays import Floats
from prodroma.cohort.grouping import coarse
from prodroma.outcomes.base import Fit
from prodroma.outcomes.coefficients import Equation
from prodroma.outcomes.likelihood import term_tests
from prodroma.outcomes.results import Figures, Shape
from prodroma.stats.estimate import Estimate

POINTS = 41
# The shape is drawn between these quantiles, beyond which few people bear on it.
ENDS = (0.025, 0.975)
# Trees can say exactly 0 or 1, which has no log-odds.
SUREST = 1e-3


def _subjects(fit: Fit) -> list[tuple[int, int | None]]:
    """Each is a number's column, and the predictor whose groups get a line each."""
    size, owner = len(fit.data.x), fit.data.predictor_of
    pairs = fit.expansion.origins(size)[:, fit.columns[fit.columns >= size]].T.tolist()
    crossed = [
        (a, int(owner[b]))
        for pair in pairs
        for a, b in (pair, pair[::-1])
        if fit.predictor(b).levels and not fit.predictor(a).levels
    ]
    alone = [(a, None) for a, b in pairs if a == b and a not in dict(crossed)]
    return list(dict.fromkeys([*alone, *crossed]))


def _groups(fit: Fit, x: Floats, by: int | None) -> Iterator[tuple[str, Floats]]:
    if by is None:
        yield "", x
        return
    own = np.flatnonzero(fit.data.predictor_of == by)
    for number, level in enumerate(fit.described[by].levels):
        group = x.copy()
        group[own] = (np.arange(1, own.size + 1) == number)[:, None]
        yield level, group


def _lines(fit: Fit, equation: Equation | None, x: Floats) -> Mapping[str, list[Estimate]]:
    """Against a typical person. Only plain regression has limits."""
    if equation:
        contrasts = equation.between(x, fit.typical)
        return {
            name: [equation.estimate(contrast @ onto)[0] for contrast in contrasts]
            for name, onto in fit.kind.lines(fit).items()
        }
    standard = fit.pipeline.standardise(np.column_stack([fit.typical, x]))
    scores = fit.kind.on_score_scale(np.atleast_2d(fit.pipeline.score(standard)), SUREST)
    return {
        name: [Estimate.of(value) for value in row[1:] - row[0]]
        for name, row in zip(fit.kind.score_names(fit), scores, strict=True)
    }


def _shapes(fit: Fit, equation: Equation | None) -> list[Shape]:
    knots = {spline.column: spline.knots.tolist() for spline in fit.expansion.splines}
    shapes = []
    for column, by in _subjects(fit):
        low, high = np.nanquantile(fit.data.x[column, fit.data.known], ENDS)
        spread = float(high - low) / 10
        x = np.repeat(fit.typical[:, None], POINTS, axis=1)
        x[column] = np.linspace(coarse(low, spread)[0], coarse(high, spread)[1], POINTS)
        panels: dict[str, dict[str, list[Estimate]]] = {}
        for level, group in _groups(fit, x, by):
            for name, values in _lines(fit, equation, group).items():
                panels.setdefault(name, {})[level] = values
        shapes += [
            Shape(
                predictor=fit.column_labels[column],
                by=None if by is None else fit.labels[by],
                of=name or None,
                knots=knots.get(column, []),
                x=x[column].tolist(),
                lines=lines,
            )
            for name, lines in panels.items()
        ]
    return shapes


def specification(fit: Fit) -> Figures:
    """What the saved model does with its predictors, for any kind of outcome."""
    equation = Equation.of(fit)
    tables = len(equation.pooled.each) if equation else 0
    return Figures(
        imputations=tables if tables > 1 else None,
        coefficients=fit.kind.coefficients(equation) if equation else [],
        shapes=_shapes(fit, equation),
        term_tests=term_tests(fit),
    )
