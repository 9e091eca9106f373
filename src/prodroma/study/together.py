"""What several frozen models must share to be compared on the same people."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from prodroma.cohort.cohort import Cohort
from prodroma.errors import StudyError
from prodroma.expressions.syntax import parse
from prodroma.models.model import Model


class Entrant(NamedTuple):
    """A model, by the title that a report gives it, with the cohort as that model reads it."""

    title: str
    model: Model
    cohort: Cohort


def refuse_unlike(entrants: Sequence[Entrant], has_outcome: bool) -> None:
    """`has_outcome` says whether the user stated the one on which all are to be judged."""
    first, *others = entrants
    for other in others:
        pair = f"{first.title} and {other.title}"
        if other.model.kind is not first.model.kind:
            raise StudyError(
                f"{pair} cannot be compared: one predicts {first.model.kind.words}, and the other "
                f"{other.model.kind.words}."
            )
        if other.model.classes != first.model.classes:
            raise StudyError(f"{pair} cannot be compared, since their classes differ.")
        if not has_outcome and _outcome(other.model) != _outcome(first.model):
            raise StudyError(
                f"{pair} predict different outcomes: {first.model.outcome} and "
                f"{other.model.outcome}. Name the one to compare them on with --outcome."
            )
        if not other.cohort.ids.equals(first.cohort.ids):
            raise StudyError(f"{pair} tell people apart by different columns. Name one with --id.")


def _outcome(model: Model) -> str:
    return ast.unparse(parse(model.derived.get(model.outcome, model.outcome)).tree).casefold()


def shared_horizons(entrants: Sequence[Entrant]) -> tuple[float, ...]:
    first = entrants[0].model.horizons
    shared = tuple(at for at in first if all(at in each.model.horizons for each in entrants))
    if first and not shared:
        stated = "; ".join(
            f"{each.title}: {', '.join(f'{at:g}' for at in each.model.horizons)}"
            for each in entrants
        )
        raise StudyError(
            f"The models share no horizon ({stated} years). Fit or type them with one in common."
        )
    return shared
