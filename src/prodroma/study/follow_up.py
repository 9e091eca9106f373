"""What an outcome over time brings with it: its score, its horizons, death and dropout."""

import ast
from dataclasses import dataclass, replace

import numpy as np

from prodroma.arrays import Flags
from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.expressions.syntax import parse
from prodroma.expressions.values import Values
from prodroma.stats.survival import COMPETING

# A death counts only this soon after the last contact; by later, the event may have come unseen.
DEATH_WINDOW = 2.0
ROUND_YEARS = (0.25, 0.5, 1, 2, 3, 5, 10, 15, 20)
DEFAULT_HORIZONS = 3
LEAST_FOLLOWED = 10


@dataclass(frozen=True, slots=True)
class FollowedScore:
    text: str
    # The outcome is exactly its change, so the score's range bounds the outcome.
    is_change: bool


def followed_score(cohort: Cohort, outcome: str, depth: int = 0) -> FollowedScore | None:
    """The first number that the outcome reads at later visits."""
    tree = parse(outcome).tree
    for node in ast.walk(tree):
        found = None
        if isinstance(node, ast.Name) and node.id in cohort.derived and depth < len(cohort.derived):
            found = followed_score(cohort, cohort.quoted(cohort.derived[node.id]), depth + 1)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("change", "at", "worsens"):
            text = ast.unparse(node.args[0])
            if cohort.evaluate(text).kind == "number":
                found = FollowedScore(text, ast.unparse(node.func) == "change")
        if found:
            return replace(found, is_change=found.is_change and node is tree)
    return None


def death_expression(cohort: Cohort, stated: str | None) -> str | None:
    if stated is not None:
        return stated or None
    return next(filter(cohort.store.has, ("years_to_death", "died")), None)


def with_deaths(cohort: Cohort, outcome: Values, text: str | None) -> Values:
    """`text` gives years to death, or whether follow-up ended in death."""
    death = cohort.evaluate(text) if text else None
    if death is None or outcome.event is None or death.sources & outcome.future_sources:
        return outcome
    if death.kind == "category":
        raise StudyError(
            f"death = {text!r} must be years from baseline, or yes/no. Compare it with a value."
        )
    if death.event is not None:
        years = np.where(death.event == 1, death.data, np.nan)
    else:
        years = np.where(death.data == 1, outcome.data, np.nan) if death.is_yes_no else death.data
    competes = (outcome.event == 0) & (years <= outcome.data + DEATH_WINDOW)
    return replace(
        outcome,
        data=np.where(competes, np.maximum(years, outcome.data), outcome.data),
        event=np.where(competes, COMPETING, outcome.event),
        future_sources=outcome.future_sources
        | death.future_sources
        | {s for s in death.sources if s.startswith("column:") and s != "column:age"},
    )


def horizons_for(stated: tuple[float, ...], outcome: Values, people: Flags) -> tuple[float, ...]:
    """By default, the longest round times that a third of the people are followed to."""
    times = np.sort(outcome.data[people & outcome.known])
    if stated and max(stated) > times[-min(LEAST_FOLLOWED, times.size)]:
        raise StudyError(
            f"Fewer than {LEAST_FOLLOWED} people are followed for {max(stated):g} years. Shorten "
            "the horizons."
        )
    reach = float(np.quantile(times, 2 / 3))
    usual = [float(years) for years in ROUND_YEARS if years <= reach][-DEFAULT_HORIZONS:]
    return tuple(sorted(set(stated or usual or [float(f"{reach / 2:.1g}")])))
