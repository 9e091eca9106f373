"""The one place where the report tells the kinds of outcome apart."""

from collections.abc import Iterator
from typing import Any

from prodroma.learners.blend import Blend
from prodroma.learners.catalogue import LEARNERS
from prodroma.outcomes.base import OutcomeKind
from prodroma.phrases import listing
from prodroma.report.sections.base import OutcomeSection, Shown
from prodroma.report.sections.binary import Binary
from prodroma.report.sections.classes import Classes, Ordered
from prodroma.report.sections.continuous import Continuous
from prodroma.report.sections.survival import Survival
from prodroma.study.results import Analysis

SECTIONS: dict[str, OutcomeSection[Any]] = {
    "binary": Binary(),
    "number": Continuous(),
    "survival": Survival(),
    "classes": Classes(),
    "ordered": Ordered(),
}


def by_kind(shown: Shown[Analysis]) -> Iterator[tuple[OutcomeSection[Any], Shown[Analysis]]]:
    groups: dict[str, list[Analysis]] = {}
    for analysis in shown.analyses:
        groups.setdefault(analysis.task, []).append(analysis)
    for task, analyses in groups.items():
        yield SECTIONS[task], Shown(shown.results, analyses)


def learner_title(name: str, kind: OutcomeKind) -> str:
    """`name` may join the members of an average with + and the learners of strata with commas."""
    if ", " in name:
        return listing((learner_title(each, kind) for each in name.split(", ")), "or")
    if "+" in name:
        return f"the average of {listing(learner_title(each, kind) for each in name.split('+'))}"
    if name == "glm":
        return kind.regression
    known = LEARNERS | {Blend.name: Blend}
    return known[name].title if name in known else name
