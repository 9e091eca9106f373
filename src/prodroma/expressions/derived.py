"""Limits on what derived variables come to once each is written out inside those that use it."""

import ast
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import AfterValidator

from prodroma.errors import ExpressionError
from prodroma.expressions.syntax import parse

MOST_TERMS = 200_000
# Evaluating takes a few of Python's thousand frames for each level.
MOST_DEPTH = 200


def _depths(name: str, derived: Mapping[str, str]) -> Iterator[int]:
    """Of each term. Within its own definition, a name means whatever it replaces."""
    waiting: list[tuple[ast.AST, int, tuple[str, ...]]] = [(ast.Name(name), 0, ())]
    while waiting:
        node, depth, within = waiting.pop()
        yield depth
        if not isinstance(node, ast.Name):
            inner = (each for each in ast.iter_child_nodes(node) if each._fields)
            waiting.extend((each, depth + 1, within) for each in inner)
        elif (used := node.id.strip("`")) in derived and used not in within:
            try:
                waiting.append((parse(derived[used]).tree, depth + 2, (*within, used)))
            except ExpressionError:
                # It may be a header. If not, using it gives the error.
                continue


def _within_limits(derived: dict[str, str]) -> dict[str, str]:
    terms = ((name, depth) for name in derived for depth in _depths(name, derived))
    for count, (name, depth) in enumerate(terms):
        if count > MOST_TERMS or depth > MOST_DEPTH:
            raise ExpressionError(
                f"written out in full up to {name!r:.60}, the variables pass {MOST_TERMS:,} terms "
                f"or {MOST_DEPTH} levels. Work some of them out as columns of the data"
            )
    return derived


Derived = Annotated[dict[str, str], AfterValidator(_within_limits)]
