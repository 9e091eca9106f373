"""A 95% interval for one person's value, from held-out residuals.

Residuals are divided by their expected size at that prediction, and each tail has its own
quantile. One width for everyone would miss far too often among those predicted to change most.
"""

from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Floats

TAIL = 0.025


def _hinge(prediction: Floats, knot: float) -> Floats:
    return np.stack(
        [
            np.ones(prediction.size),
            np.minimum(prediction - knot, 0),
            np.maximum(prediction - knot, 0),
        ]
    )


@dataclass(frozen=True, slots=True)
class Conformal:
    knot: float
    # Of the absolute residual: its size at the knot, and its slope below and above.
    line: tuple[float, float, float]
    floor: float
    quantiles: tuple[float, float]

    def scale(self, prediction: Floats) -> Floats:
        return np.maximum(self.line @ _hinge(prediction, self.knot), self.floor)

    def interval(self, prediction: Floats) -> tuple[Floats, Floats]:
        low, high = (prediction + quantile * self.scale(prediction) for quantile in self.quantiles)
        return low, high


def fit_conformal(y: Floats, predictions: Floats, weight: Floats) -> Conformal:
    """`predictions` is (repeats, people), each from a model that had not seen that person."""
    predicted, residual = predictions.ravel(), (y - predictions).ravel()
    weights, knot = np.tile(weight, len(predictions)), float(np.median(predictions))
    root = np.sqrt(weights)
    line = np.linalg.lstsq((_hinge(predicted, knot) * root).T, np.abs(residual) * root)[0]
    floor = max(float(np.abs(residual).mean()) / 4, 1e-12)
    scaled = residual / np.maximum(line @ _hinge(predicted, knot), floor)
    # A new person is one more draw, so each tail reaches a little further than its share.
    n = weight.sum() ** 2 / (weight**2).sum()
    tail = max(TAIL - (0.5 - TAIL) / n, 0)
    low, high = np.quantile(scaled, [tail, 1 - tail], weights=weights, method="inverted_cdf")
    return Conformal(knot, tuple(line.tolist()), floor, (min(float(low), 0), max(float(high), 0)))
