"""Ways to weight training rows. Each looks only at the rows that it is given."""

from dataclasses import dataclass

from prodroma.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class FixedWeights:
    weights: Floats

    def __call__(self, rows: Ints) -> Floats:
        return self.weights[rows]
