"""Every kind of outcome by its task. An outcome is of the first kind that claims it."""

from typing import Annotated

from pydantic import AfterValidator

from prodroma.outcomes.base import OutcomeKind
from prodroma.outcomes.binary import Binary
from prodroma.outcomes.classes import Classes, Ordered
from prodroma.outcomes.continuous import Continuous
from prodroma.outcomes.survival import Survival

KINDS: dict[str, OutcomeKind] = {
    kind.task: kind for kind in (Binary(), Continuous(), Survival(), Classes(), Ordered())
}


def _known(task: str) -> str:
    if task not in KINDS:
        raise ValueError(f"{task!r} is no kind of outcome")
    return task


# As a stored model or result names it.
KnownTask = Annotated[str, AfterValidator(_known)]
