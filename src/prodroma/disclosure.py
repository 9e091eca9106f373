"""The one gate for the text of all that leaves private/: results, models and the study file.

Counts under 5 are masked where they are counted. What passes here is words, which may quote a
person's identifier or a cell that few people have. Each is replaced by a numbered placeholder.
"""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import pydantic

PLACEHOLDER = re.compile(r"withheld_\d+")
WITHHELD = "withheld.json"
# An identifier such as 01-701-1015 is several runs of letters or digits.
MOST_RUNS = 5
_RUN = re.compile(r"[^\W_]+")
_QUOTES = "'\"‘’“”"
Tree = TypeVar("Tree")


class Frozen(pydantic.BaseModel):
    """A part of the results, some of whose counts may be masked."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    # What its masked fields hide. It is never stored, and a run's results no longer hold it.
    hidden: dict[str, Any] = pydantic.Field(default_factory=dict, exclude=True, repr=False)

    def masked(self, **shown: Any) -> Self:
        """With these fields as they may be shared. `without_masks` undoes it."""
        hidden = {key: getattr(self, key) for key in shown}
        return self.model_copy(update=shown | {"hidden": self.hidden | hidden})

    def masking(self, **is_hidden: object) -> Self:
        """With `None` in each of these fields that is to be hidden."""
        return self.masked(**{key: None for key, hides in is_hidden.items() if hides})


def _settled(tree: Any, lifts_masks: bool) -> Any:
    if isinstance(tree, list) and tree and isinstance(tree[0], Frozen):
        return [_settled(each, lifts_masks) for each in tree]
    if not isinstance(tree, Frozen):
        return tree
    fields: dict[str, Any] = vars(tree) | (tree.hidden if lifts_masks else {}) | {"hidden": {}}
    settled = {key: _settled(value, lifts_masks) for key, value in fields.items()}
    return tree.model_copy(update={k: v for k, v in settled.items() if v is not vars(tree)[k]})


def without_masks(tree: Tree) -> Tree:
    """For private/."""
    return _settled(tree, lifts_masks=True)


def masked_for_good(tree: Tree) -> Tree:
    return _settled(tree, lifts_masks=False)


def rewritten(tree: Any, rewrite: Callable[[str], str]) -> Any:
    """With every key and text of nested lists and tables passed through `rewrite`."""
    if isinstance(tree, str):
        return rewrite(tree)
    if isinstance(tree, Mapping):
        return {rewritten(key, rewrite): rewritten(value, rewrite) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [rewritten(each, rewrite) for each in tree]
    return tree


def _texts(tree: Any) -> dict[str, None]:
    """Every distinct key and text of nested lists and tables."""
    found: dict[str, None] = {}
    branches = [tree]
    for branch in branches:
        if isinstance(branch, float | int | None):
            continue
        if isinstance(branch, str):
            found[branch] = None
        elif isinstance(branch, list | tuple):
            branches += branch
        elif isinstance(branch, Mapping):
            branches += [*branch, *branch.values()]
    return found


def restored(tree: Any, withheld: Mapping[str, str]) -> Any:
    return rewritten(tree, lambda text: PLACEHOLDER.sub(lambda m: withheld.get(m[0], m[0]), text))


@dataclass
class Gate:
    # In lower case and without signs. They are withheld wherever they stand.
    identifiers: Container[str] = ()
    # Withheld in quotes, or alone.
    cells: set[str] = field(default_factory=set)
    # By column: withheld in any text that names that column.
    numbers: dict[str, set[float]] = field(default_factory=dict)
    # What each placeholder stands for.
    withheld: dict[str, str] = field(default_factory=dict)
    _passed: dict[str, str] = field(default_factory=dict)

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        runs = list(_RUN.finditer(text))
        for at, first in enumerate(runs):
            joined = ""
            for last in runs[at : at + MOST_RUNS]:
                if (joined := joined + last[0].lower()) in self.identifiers:
                    yield first.start(), last.end()
        for cell in self.cells:
            if text == cell:
                yield 0, len(text)
            for match in re.finditer(f"(?<=[{_QUOTES}]){re.escape(cell)}(?=[{_QUOTES}])", text):
                yield match.span()
        for column, numbers in self.numbers.items():
            if re.search(rf"(?<!\w){re.escape(column)}(?!\w)", text):
                written = re.finditer(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)", text)
                yield from (match.span() for match in written if float(match[0]) in numbers)

    def _placeholder(self, secret: str) -> str:
        name = next((n for n, each in self.withheld.items() if each == secret), None)
        name = name or f"withheld_{len(self.withheld) + 1}"
        self.withheld[name] = secret
        return name

    def text(self, text: str) -> str:
        if text not in self._passed:
            pieces, done = [], 0
            for start, end in sorted(self._spans(text), key=lambda span: (span[0], -span[1])):
                if start >= done:
                    pieces += [text[done:start], self._placeholder(text[start:end])]
                    done = end
            self._passed[text] = "".join(pieces) + text[done:]
        return self._passed[text]

    def shareable(self, tree: Any) -> Any:
        return rewritten(tree, self.text)

    def objects_to(self, tree: Any) -> bool:
        return any(self.text(text) != text for text in _texts(tree))
