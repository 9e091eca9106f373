"""What an expression works on and gives: a value for each person, or for each visit."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from prodroma.arrays import Flags, Floats, Ints

Kind = Literal["number", "flag", "category", "event"]
Direction = Literal["higher", "lower"]
UNDEFINED = (
    "cannot be worked out: it takes the logarithm or root of too low a value, or divides by 0. "
    "If 0 means below the assay's limit, put the limit in its place, in the table or as in "
    "log(max(x, 0.05)). If it means not measured, leave it blank."
)


def fold_text(text: str) -> str:
    """One form for labels that differ only in case, spacing or Unicode spelling."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def fold_name(name: str) -> str:
    """The letters and digits of a header, so that `DX_bl`, `DX.bl` and `dx bl` agree."""
    return re.sub(r"[\W_]+", "", fold_text(name).translate({946: "beta", 949: "e"}))


@dataclass(frozen=True, slots=True)
class Seen:
    """For each person, in years: the last visit without a condition, the first with it (NaN for
    none), and the last of all. `gaps` are the times between everyone's visits, and `routine_gaps`
    those that ended without the condition."""

    last_without: Floats
    first_with: Floats
    last_visit: Floats
    gaps: Floats
    routine_gaps: Floats


@dataclass(frozen=True, slots=True)
class Values:
    """NaN is missing. A flag is 0 or 1, a category an index into `levels`, an event a time."""

    data: Floats
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    # Other spellings of the levels, folded.
    synonyms: Mapping[str, str] = field(default_factory=dict)
    # Which way is worse; for a category, this makes its levels ordered.
    worse: Direction | None = None
    bounds: tuple[float, float] | None = None
    # Set by classes() and ordered(), on a category that is to be predicted as it is.
    classes: Literal["unordered", "ordered"] | None = None
    # For an event: 1 where it happened at that time, 0 where follow-up ended without it.
    event: Floats | None = None
    # For an event or a worsening that only visits can reveal: when it may have come.
    seen: "Seen | None" = None
    # For a time: how many of its units make a year, if that is known.
    per_year: float | None = None
    # For text that looks like dates: reads each level as one, in years from a fixed day.
    read_dates: Callable[[], Mapping[str, float]] | None = None
    # Finer terms for the same cells, such as the type of a dementia.
    narrower: "Values | None" = None
    # 1 where the true value lies above the stated one, -1 where below.
    censored: Floats | None = None
    # The variables and columns that it is made from; those that tell of the future; and whether
    # it reads anything from after baseline.
    sources: frozenset[str] = frozenset()
    future_sources: frozenset[str] = frozenset()
    later: bool = False
    # The years from which it takes a later visit, if it takes one: earliest, aimed at, latest.
    window: tuple[float, float, float] | None = None
    # People who cannot have the outcome: they are already at the worst, or past the event.
    ineligible: Flags | None = None
    # People who lack the baseline value from which it would start.
    no_start: Flags | None = None
    # Where a step had no result from known values, as log(0) and 1 / 0 have none.
    undefined: Flags | None = None

    @property
    def known(self) -> Flags:
        return ~np.isnan(self.data)

    @property
    def is_yes_no(self) -> bool:
        if self.kind != "number":
            return self.kind == "flag"
        return bool(np.isin(self.data[self.known], (0, 1)).all())

    def first_undefined(self, among: Flags | Ints) -> int | None:
        """The first of these that is missing only because it cannot be worked out."""
        if self.undefined is None:
            return None
        found = np.arange(self.data.size)[among][(self.undefined & ~self.known)[among]]
        return int(found[0]) if found.size else None

    def level_index(self, label: str) -> int | None:
        folded = {fold_text(level): index for index, level in enumerate(self.levels)}
        if fold_text(label) in folded:
            return folded[fold_text(label)]
        return folded.get(fold_text(self.synonyms.get(fold_name(label), "\0")))


def _anyone(marks: list[Flags | None]) -> Flags | None:
    present = [each for each in marks if each is not None]
    return np.logical_or.reduce(present) if present else None


def lineage(*parts: Values) -> dict[str, Any]:
    """The fields that a result inherits from all that it was computed from."""
    windows = [part.window for part in parts if part.window]
    return {
        "window": max(windows, key=lambda window: window[1], default=None),
        "sources": frozenset().union(*(part.sources for part in parts)),
        "future_sources": frozenset().union(*(part.future_sources for part in parts)),
        "later": any(part.later for part in parts),
        "ineligible": _anyone([part.ineligible for part in parts]),
        "no_start": _anyone([part.no_start for part in parts]),
        "undefined": _anyone([part.undefined for part in parts]),
    }


@dataclass(frozen=True, slots=True)
class Visits:
    """Visits sorted by person and time. `time` is in years from that person's baseline."""

    person: Ints
    time: Floats
    baseline: Ints

    def first(self, among: Flags, order: Floats | None = None) -> Ints:
        """Each person's first visit among those marked, by `order` or time; -1 for none."""
        rows = np.flatnonzero(among)
        if order is not None:
            least, key = np.full(self.baseline.size, np.inf), np.nan_to_num(order[rows], nan=1e300)
            np.minimum.at(least, self.person[rows], key)
            rows = rows[key == least[self.person[rows]]]
        found = np.full(self.baseline.size, -1)
        found[self.person[rows[::-1]]] = rows[::-1]
        return found

    def nearest(self, among: Flags, target: float, window: tuple[float, float]) -> Ints:
        inside = among & (self.time >= window[0] - 1e-9) & (self.time <= window[1] + 1e-9)
        return self.first(inside, np.abs(self.time - target).round(9))


def pick(data: Floats, rows: Ints) -> Floats:
    return np.where(rows >= 0, data[rows], np.nan)


class Scope(Protocol):
    """Where names are looked up."""

    def size(self, by_visit: bool) -> int: ...

    def lookup(self, name: str, by_visit: bool) -> Values:
        """A name in backticks keeps them, and means a column before a variable."""

    def follow_up(self) -> Visits:
        """Raises if the visits have no times."""
