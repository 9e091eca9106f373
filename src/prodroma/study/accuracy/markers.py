"""A marker's values, turned so that a high score points to the outcome."""

from dataclasses import dataclass, replace

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.dictionary import variables
from prodroma.cohort.grouping import SMALL_COUNT, common_levels
from prodroma.errors import StudyError
from prodroma.expressions.values import Values
from prodroma.outcomes.base import Outcome
from prodroma.stats.roc import expected_variance, placements
from prodroma.study.accuracy.options import AccuracyOptions, Side

# Far less than any assay resolves, and far more than rounding error.
NUDGE = 1e-9
# A marker of no value falls this many standard errors under 0.5 once in a thousand studies.
REVERSED_Z = 3.09
# Sites differ severalfold in who attends, and units a hundredfold or more.
MOST_SITE_RATIO = 30
# Among people of one class they differ far less, if the marker is no coarse score.
MOST_RATIO_IN_A_CLASS, FINE_SCALE = 5, 20
# By how much the AUC may hang on where values beyond a limit are ranked.
MOST_AUC_DOUBT = 0.02


class _BeyondLimits(Cohort):
    """`<0.1` lies just under 0.1, and `>1700` just over 1700, in whatever is computed from them."""

    def lookup(self, name: str, by_visit: bool) -> Values:
        values = super().lookup(name, by_visit)
        if values.censored is None:
            return values
        step = NUDGE * np.where(values.data == 0, 1, np.abs(values.data))
        return replace(values, data=values.data + values.censored * step, censored=None)


def _auc(positive: Flags, score: Floats) -> float:
    return float(placements(positive, score)[positive].mean())


@dataclass(frozen=True)
class Marker:
    text: str
    label: str
    unit: str | None
    assay: str | None
    positive: Side
    values: Floats
    # 1 where the true value lies above the stated one, and -1 where below.
    censored: Floats
    notes: tuple[str, ...]

    @property
    def sign(self) -> int:
        return 1 if self.positive == "above" else -1

    @property
    def score(self) -> Floats:
        return self.sign * self.values

    @property
    def known(self) -> Flags:
        return ~np.isnan(self.values)

    def refuse_reversed(self, outcome: Outcome, people: Flags) -> None:
        """The direction is never taken from the data, which would flatter a weak marker."""
        positive = outcome.values.data[people] == 1
        auc = _auc(positive, self.score[people])
        chance = expected_variance(0.5, int(positive.sum()), int((~positive).sum()))
        if auc < 0.5 - REVERSED_Z * np.sqrt(chance):
            other, way = ("below", "lower") if self.sign > 0 else ("above", "higher")
            raise StudyError(
                f"{self.label} points the other way: it is {way} in people with {outcome.text} "
                f"(AUC {auc:.2f} if {self.positive} a cut-off is positive). Give --positive "
                f"{other}, or check how the outcome is coded."
            )

    def refuse_unordered(self, outcome: Outcome, people: Flags) -> None:
        """`<0.3` from one laboratory may lie above or below another's 0.2."""
        positive, score = outcome.values.data[people] == 1, self.score[people]
        beyond = self.sign * self.censored[people]
        outermost = np.where(beyond == 0, score, beyond * (np.abs(score).max() + 1))
        at_limits, at_ends = _auc(positive, score), _auc(positive, outermost)
        if abs(at_limits - at_ends) > MOST_AUC_DOUBT:
            raise StudyError(
                f"{self.label} has values beyond a limit that other values pass, as when "
                f"laboratories differ. Its AUC is {at_limits:.2f} if they lie at that limit, and "
                f"{at_ends:.2f} if far beyond. Give everyone the narrowest limits with max() or "
                "min(), or take one laboratory at a time with --where."
            )

    def _site_ratio(self, higher: Flags, lower: Flags) -> float:
        below = np.median(self.values[lower])
        return float(np.median(self.values[higher]) / below) if below else 0.0

    def _differs_in_each_class(self, higher: Flags, lower: Flags, positive: Flags) -> bool:
        pairs = [(higher & own, lower & own) for own in (positive, ~positive)]
        pairs = [pair for pair in pairs if min(map(np.count_nonzero, pair)) >= SMALL_COUNT]
        if not pairs or np.unique(self.values[lower]).size < FINE_SCALE:
            return False
        return all(self._site_ratio(*pair) > MOST_RATIO_IN_A_CLASS for pair in pairs)

    def refuse_mixed_units(self, cohort: Cohort, positive: Flags, people: Flags) -> None:
        if not cohort.store.has("site") or (self.values[people] < 0).any():
            return
        sites = common_levels(cohort.evaluate("site"), people)
        medians = {name: np.median(self.values[members]) for name, members in sites.items()}
        order = sorted((name for name in medians if medians[name]), key=medians.__getitem__)
        if not order:
            return
        higher, lower = sites[order[-1]], sites[order[0]]
        ratio = self._site_ratio(higher, lower)
        if ratio > MOST_SITE_RATIO or self._differs_in_each_class(higher, lower, positive):
            raise StudyError(
                f"{self.label} is about {ratio:,.0f} times as high at site {order[-1]} as at site "
                f"{order[0]}, so they seem to use different units or assays. Convert them to one, "
                "or take one site at a time with --where."
            )


def read_marker(
    cohort: Cohort, text: str, outcome: Outcome, options: AccuracyOptions, people: Flags
) -> Marker:
    plain, label = cohort.evaluate(text), cohort.label(text)
    if plain.kind not in ("number", "flag"):
        raise StudyError(
            f"The marker {text} is not a number. For a test that is read as a word, write a "
            f"condition, such as \"{text} == 'positive'\"."
        )
    if plain.later or plain.future_sources:
        raise StudyError(f"The marker {text} tells of follow-up. Name one measured at baseline.")
    ordered = _BeyondLimits(cohort.inputs, cohort.store, cohort.rule, cohort.derived)
    values = ordered.evaluate(text).data
    censored = np.nan_to_num(np.sign(values - plain.data))
    notes = []
    if plain.sources & outcome.values.sources and not outcome.values.later:
        notes.append(
            f"The reference standard is made from {label}, or from the same measure, so these "
            "figures overstate its accuracy (incorporation bias)."
        )
    if beyond := np.count_nonzero(censored[people]):
        count = f"{beyond:,}" if beyond >= SMALL_COUNT else "A few"
        notes.append(f"{count} values of {label} lie beyond the assay's limits, and rank there.")
    meaning = cohort.meaning(cohort.quoted(text))
    variable = variables().get(meaning[1]) if meaning and meaning[0] == "variable" else None
    stated = options.cutoffs_of(text)
    side = options.side_of(text)
    if stated and len(stated.signs) == 1:
        written: Side = "above" if stated.signs[0][0] == ">" else "below"
        if side not in (None, written):
            raise StudyError(f"The cut-off of {text} says {written}, but --positive says {side}.")
        side = written
    return Marker(
        text=text,
        label=label,
        unit=variable.unit if variable else None,
        assay=cohort.assay(cohort.quoted(text)),
        positive=side or ("below" if plain.worse == "lower" else "above"),
        values=values,
        censored=censored,
        notes=tuple(notes),
    )
