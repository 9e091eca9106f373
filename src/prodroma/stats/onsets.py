"""What visits tell of an onset: that it lies in an interval, or that it had not yet come."""

from dataclasses import dataclass

import numpy as np

from prodroma.arrays import Flags, Floats, Ints
from prodroma.stats.survival import COMPETING

# If fewer of the diagnosed are followed any further, diagnosis is what ends follow-up.
STAYING = 0.25


@dataclass(frozen=True, slots=True)
class Onsets:
    """Times are years from baseline. `first_with` is NaN for someone never seen with it.

    A person is followed for death until `end`, and `died` then or not. Someone who was never seen
    with the condition may still have got it between `last_without` and `end`.
    """

    last_without: Floats
    first_with: Floats
    end: Floats
    died: Flags

    def __getitem__(self, chosen: Flags | Ints) -> "Onsets":
        return Onsets(
            self.last_without[chosen], self.first_with[chosen], self.end[chosen], self.died[chosen]
        )

    @property
    def found(self) -> Flags:
        return ~np.isnan(self.first_with)

    @property
    def ends_at_diagnosis(self) -> bool:
        return bool((self.end > self.first_with).sum() < STAYING * self.found.sum())

    @property
    def last_examined(self) -> Floats:
        return np.fmax(self.last_without, self.first_with)

    @property
    def event(self) -> Floats:
        return np.select([self.found, self.died], [1.0, COMPETING], 0.0)

    @property
    def midpoints(self) -> Floats:
        """One time for each person, to rank them by: mid-interval, death, or the last visit."""
        middle = (self.last_without + self.first_with) / 2
        return np.select([self.found, self.died], [middle, self.end], self.last_without)
