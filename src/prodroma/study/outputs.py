"""All that a run yields: shareable results, the models, and what belongs in private/."""

import ast
import platform
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from prodroma.cohort.cohort import Cohort
from prodroma.cohort.describe import Description
from prodroma.cohort.secrets import gate_for
from prodroma.disclosure import Gate, masked_for_good, without_masks
from prodroma.expressions.syntax import all_of, parse
from prodroma.files import PRIVATE
from prodroma.models.identity import identifiers
from prodroma.models.model import Model
from prodroma.models.outcome_words import outcome_words
from prodroma.study.results import Analysis, BaseResults, InputFile, Results
from prodroma.validation.out_of_fold import OutOfFold

R = TypeVar("R", bound=BaseResults)
# It gives the tables of characteristics, with or without `masks`.
Described = Callable[..., Iterable[Description]]


@cache
def versions() -> dict[str, str]:
    names = ("prodroma", "numpy", "scipy", "pandas", "numba")
    return {name: version(name) for name in names} | {"python": platform.python_version()}


def _conditions(node: ast.expr) -> list[str]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [text for each in node.values for text in _conditions(each)]
    return [ast.unparse(node)]


def _for_anyone(model: Model, gate: Gate) -> Model:
    """A condition that picks out people of this cohort says nothing of a model's population."""
    where = model.where
    if where and gate.objects_to(where):
        where = all_of(text for text in _conditions(parse(where).tree) if not gate.objects_to(text))
    return model.model_copy(update={"where": where, "name": gate.text(model.name)})


def _placed(analysis: Analysis, models: dict[str, Model], gate: Gate) -> Analysis:
    """With the path of its model."""
    if not (model := models.get(analysis.name)):
        return analysis
    if not model.is_storable:
        note = "The model uses a scikit-learn estimator of your own, so it is not saved."
        return analysis.model_copy(update={"notes": [*analysis.notes, note]})
    name = "model.json" if len(models) == 1 else f"models/{analysis.name}.json"
    is_private = model.reveals_people or gate.objects_to(model.model_dump())
    return analysis.model_copy(update={"model": f"{PRIVATE}/{name}" if is_private else name})


class Title(NamedTuple):
    """A title, or its opening and the expression of the outcome that ends it."""

    text: str
    outcome: str | None = None

    def words(self, gate: Gate) -> str:
        """The gate finds a rare value by its quotes, so it must see the expression first."""
        ending = self.outcome and outcome_words(gate.text(self.outcome))
        return f"{self.text} {ending}" if ending else self.text


def through_gate(
    own_type: type[R],
    cohort: Cohort,
    title: Title,
    notes: Iterable[str],
    described: Described,
    **found: Any,
) -> tuple[R, R, Gate]:
    """The results as they may be shared, and in full. `found` are their fields."""
    is_timed = cohort.amyloid_sources and not cohort.store.timeline.untimed
    descriptions, gate = list(described(masks=False)), gate_for(cohort)
    results = own_type(
        title=title.words(gate),
        people=len(cohort.ids),
        amyloid=cohort.amyloid_sources,
        amyloid_window=cohort.rule.window if is_timed else None,
        notes=list(dict.fromkeys([*cohort.notes, *notes])),
        versions=versions(),
        inputs=[InputFile(name=name, sha256=sha) for name, sha in cohort.inputs.fingerprints()],
        descriptions=descriptions,
        **found,
    ).masked(descriptions=list(described(masks=True)))
    shared = masked_for_good(results)
    if gate.objects_to(stated := shared.model_dump()):
        shared = own_type.model_validate(gate.shareable(stated))
    return shared, without_masks(results), gate


@dataclass(frozen=True)
class Outputs:
    results: Results
    # Each person's identifier. The cohort itself is not kept, so that a run can be pickled.
    who: pd.Series
    models: dict[str, Model]
    # By analysis: everyone eligible, including those whose outcome is unknown.
    held_out: dict[str, OutOfFold]
    gate: Gate
    # For private/: with every count, and nothing withheld.
    unmasked: Results

    @classmethod
    def of(
        cls, cohort: Cohort, models: dict[str, Model], held_out: dict[str, OutOfFold], **found: Any
    ) -> "Outputs":
        results, unmasked, gate = through_gate(Results, cohort, **found)
        models = {gate.text(name): _for_anyone(model, gate) for name, model in models.items()}
        held_out = {gate.text(name): held for name, held in held_out.items()}
        analyses = [_placed(analysis, models, gate) for analysis in results.analyses]
        results = results.model_copy(update={"analyses": analyses})
        return cls(results, identifiers(cohort).iloc[:, 0], models, held_out, gate, unmasked)

    def predictions(self) -> pd.DataFrame:
        """A row for each person and whole analysis: the mean held-out prediction."""
        who = self.who.to_frame()
        frames = [
            who.iloc[held.people].assign(
                analysis=analysis.name, **analysis.kind.columns(held, analysis.class_names)
            )
            for analysis in self.results.done
            if analysis.is_whole and (held := self.held_out.get(analysis.name))
        ]
        table = pd.concat(frames, ignore_index=True)
        return table.assign(simulated="yes") if self.results.simulated else table
