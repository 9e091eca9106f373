"""Held-out predictions, from which every figure is computed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from prodroma.arrays import Flags, Floats, Ints

# Cross-validated figures vary more than a formula for fixed predictions says, and more again
# where the lasso's selection jumps about. The factors are empirical; benchmarks/honesty.py
# checks them.
INFLATION = 1.5
INFLATION_WITH_LASSO = 1.8


@dataclass(frozen=True)
class OutOfFold:
    """Predictions as (repeats, people), for people whom the predicting model never saw.

    Only people with the same number in `groups` were ranked by one model. `cutoffs` is
    (rules, repeats, people). `partners` holds the same model's prediction for a person of the other
    class, under leave-one-out. `people` are positions in the cohort.
    """

    people: Ints
    y: Floats
    predictions: Floats
    groups: Ints
    cutoffs: Floats
    strata: Ints
    weight: Floats
    partners: Floats | None = None
    event: Floats | None = None
    # As (horizons, classes or 1, repeats, people), of which `predictions` is the last.
    risks: Floats | None = None
    # The share of its fold's training scores that each prediction lies above.
    ranks: Floats | None = None
    # (rules, 1, people): the cut-offs on these predictions that call as many as the saved model.
    matched: Floats | None = None
    # Each person's place in `site_names`, or -1.
    sites: Ints | None = None
    site_names: tuple[str, ...] = ()
    inflation: float = field(default=INFLATION, kw_only=True)

    @classmethod
    def fixed(cls, people: Ints, y: Floats, predictions: Floats, cutoffs: Floats) -> Self:
        """From one frozen model."""
        zeros = np.zeros(y.size, np.int64)
        spread = np.broadcast_to(cutoffs[:, None, None], (cutoffs.size, 1, y.size))
        return cls(
            people, y, predictions[None], zeros[None], spread, zeros, np.ones(y.size), inflation=1.0
        )

    def __getitem__(self, chosen: Flags | Ints) -> "OutOfFold":
        parts: dict[str, Any] = {
            k: v[..., chosen] if isinstance(v, np.ndarray) else v for k, v in vars(self).items()
        }
        return OutOfFold(**parts)

    def first_repeats(self, count: int) -> "OutOfFold":
        parts: dict[str, Any] = {
            name: value[..., :count, :] if np.ndim(value) > 1 else value
            for name, value in vars(self).items()
        }
        return OutOfFold(**parts)

    @classmethod
    def pool(cls, strata: Sequence["OutOfFold"]) -> "OutOfFold":
        """Strata that were fitted apart. People of different strata are never compared."""
        parts = dict(vars(strata[0]))
        for name, value in parts.items():
            if isinstance(value, np.ndarray):
                parts[name] = np.concatenate([getattr(s, name) for s in strata], axis=-1)
        parts["strata"] = np.repeat(np.arange(len(strata)), [s.y.size for s in strata])
        parts["groups"] = parts["groups"] * len(strata) + parts["strata"]
        return cls(**parts)[np.argsort(parts["people"])]

    @property
    def known(self) -> "OutOfFold":
        return self[~np.isnan(self.y)]

    @property
    def positive(self) -> Flags:
        return self.y == 1

    @property
    def design_effect(self) -> float:
        """How much unequal weights add to a variance (Kish)."""
        return float((self.weight**2).mean() / self.weight.mean() ** 2)

    @property
    def effective_size(self) -> float:
        """The number of independent people who would give as much precision."""
        return self.y.size / (self.inflation * self.design_effect)

    def matching(self, shares: Floats) -> "OutOfFold":
        """Given the share whom the saved model calls at each cut-off, or by each class."""
        known = self.known
        assert known.risks is not None
        scores = np.broadcast_to(known.risks, (shares.size, *known.predictions.shape))
        cutoffs = [np.quantile(each, 1 - share) for each, share in zip(scores, shares, strict=True)]
        matched = np.select([shares == 0, shares == 1], [np.inf, -np.inf], cutoffs)
        return replace(self, matched=np.repeat(matched[:, None, None], self.y.size, axis=2))

    def at_rule(self, rule: int) -> "OutOfFold":
        """With that cut-off alone."""
        matched = None if self.matched is None else self.matched[[rule]]
        return replace(self, cutoffs=self.cutoffs[[rule]], matched=matched)

    def called(self, rule: int = 0) -> Flags:
        return self.predictions >= self.cutoffs[rule]
