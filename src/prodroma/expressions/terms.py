"""A predictor as a term of a model: spline(x), or a product that may be an interaction."""

import ast
from typing import NamedTuple

from prodroma.expressions.syntax import Expression, parse


class Side(NamedTuple):
    """An expression as it is, or within spline(), whose second argument is `knots`."""

    text: str
    is_spline: bool = False
    knots: int | None = None
    is_name: bool = False


def _side(expression: Expression, node: ast.expr) -> Side:
    match node:
        case ast.Call(func=ast.Name(id="spline"), args=[inner]):
            return Side(ast.unparse(inner), is_spline=True)
        case ast.Call(func=ast.Name(id="spline"), args=[inner, ast.Constant(value=int(knots))]):
            return Side(ast.unparse(inner), is_spline=True, knots=knots)
        case ast.Call(func=ast.Name(id="spline")):
            raise expression.error("give the knots as a whole number, as in spline(age, 3).")
    return Side(ast.unparse(node), is_name=isinstance(node, ast.Name))


def is_logarithm(text: str) -> bool:
    match parse(text).tree:
        case ast.Call(func=ast.Name(id="log")):
            return True
    return False


def logarithm_of(text: str) -> str | None:
    """The name in log(name)."""
    match parse(text).tree:
        case ast.Call(func=ast.Name(id="log"), args=[ast.Name(id=name)]):
            return name
    return None


def sides_of(text: str) -> tuple[Side, ...]:
    """The two factors of a product, or else the one term."""
    expression = parse(text)
    match expression.tree:
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return _side(expression, left), _side(expression, right)
    return (_side(expression, expression.tree),)
