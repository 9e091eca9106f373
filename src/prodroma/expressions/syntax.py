"""Text to a checked syntax tree."""

import ast
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from prodroma.errors import ExpressionError, nearest

MOST_CHARACTERS = 4000
MOST_DEPTH = 100

# Each function with its least and most positional arguments, and its keywords.
FUNCTIONS: dict[str, tuple[int, int, tuple[str, ...]]] = {
    "change": (2, 2, ("window",)),
    "at": (2, 2, ("window",)),
    "worsens": (2, 2, ("window",)),
    "time_to": (1, 1, ()),
    "survival": (2, 2, ("unit", "last_without")),
    "classes": (1, 1, ()),
    "ordered": (1, 50, ()),
    "missing": (1, 1, ()),
    "first_of": (2, 50, ()),
    "min": (2, 50, ()),
    "max": (2, 50, ()),
    "abs": (1, 1, ()),
    "log": (1, 1, ()),
    "exp": (1, 1, ()),
    "sqrt": (1, 1, ()),
    "spline": (1, 2, ()),
}
_INSTEAD_OF_R = {
    **dict.fromkeys(["rcs", "ns", "bs"], "Write spline(), as in spline(age, 4)."),
    **dict.fromkeys(["log2", "log10"], "Write log(); its ratio is reported per doubling."),
}

_ALLOWED = (
    *(ast.Name, ast.Constant, ast.Call, ast.keyword, ast.Tuple, ast.List, ast.Load),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.UAdd),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]+`""")
_TYPOGRAPHY = str.maketrans(
    {"“": '"', "”": '"', "‘": "'", "’": "'", "≤": "<=", "≥": ">=", "−": "-", "\u00a0": " "}
)
_OPTION = re.compile(r"\b(window|unit|last_without) *=")
_STAND_IN = "_backticks_"


@dataclass(frozen=True, slots=True)
class Expression:
    text: str
    tree: ast.expr

    def error(self, problem: str) -> ExpressionError:
        return _error(self.text, problem)

    @property
    def names(self) -> list[str]:
        return names_in(self.tree)


def names_in(tree: ast.AST) -> list[str]:
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    found = [n for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in called]
    return list(dict.fromkeys(n.id for n in sorted(found, key=lambda n: n.col_offset)))


def _error(text: str, problem: str) -> ExpressionError:
    shown = text if len(text) <= 120 else text[:117] + "..."
    return ExpressionError(f"In the expression {shown!r}: {problem}")


def _hint(code: str) -> str:
    if re.search(r"[&|]|!(?!=)|\b(AND|OR|NOT)\b", code):
        return "Join conditions with the words and, or, not."
    if re.search(r"(?<![=!<>])=(?!=)", _OPTION.sub("", code)):
        return "Compare with ==, not =."
    if re.fullmatch(r"\w+ *[:×] *\w+", code):
        return "Write an interaction as in age * apoe, and a column name with signs in `backticks`."
    return "Put a column name that has spaces or signs in `backticks`, and text in quotes."


@lru_cache(maxsize=1 << 16)
def parse(text: str) -> Expression:
    if len(text) > MOST_CHARACTERS:
        raise _error(
            text, f"it is longer than {MOST_CHARACTERS} characters. Split it under [derived]."
        )
    backticked: list[str] = []

    def hide(match: re.Match[str]) -> str:
        if not match[0].startswith("`"):
            return match[0]
        backticked.append(match[0])
        return f" {_STAND_IN}{len(backticked) - 1} "

    code = _QUOTED.sub(hide, text).translate(_TYPOGRAPHY).replace("\n", " ").strip()
    bare = _QUOTED.sub("", code)
    try:
        # A # would silently turn the rest into a comment.
        if "#" in bare:
            raise SyntaxError
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _error(text, f"it cannot be read. {_hint(bare)}") from None

    real_names = {f"{_STAND_IN}{index}": name for index, name in enumerate(backticked)}
    waiting: list[tuple[ast.AST, int]] = [(tree, 0)]
    while waiting:
        node, depth = waiting.pop()
        if depth > MOST_DEPTH:
            raise _error(text, f"it nests deeper than {MOST_DEPTH}. Split it under [derived].")
        if not isinstance(node, _ALLOWED):
            raise _error(text, f"that is not part of the language. {_hint(bare)}")
        if isinstance(node, ast.Name):
            node.id = real_names.get(node.id, node.id)
        elif isinstance(node, ast.Call):
            _check_call(text, node)
        elif isinstance(node, ast.Constant) and not _is_plain(node.value):
            raise _error(text, "only ordinary numbers and quoted text can be written out.")
        waiting.extend((child, depth + 1) for child in ast.iter_child_nodes(node))
    return Expression(text, tree)


def _is_plain(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e300)


def _check_call(text: str, call: ast.Call) -> None:
    name = call.func.id if isinstance(call.func, ast.Name) else ""
    if name in _INSTEAD_OF_R:
        raise _error(text, f"there is no function {name!r}. {_INSTEAD_OF_R[name]}")
    if name not in FUNCTIONS:
        raise _error(
            text,
            f"there is no function {name!r}.{nearest(name, FUNCTIONS)} A column name with brackets "
            "goes in `backticks`.",
        )
    least, most, keywords = FUNCTIONS[name]
    if not least <= len(call.args) <= most:
        count = f"{least}{' or more' if most > least else ''} argument{'s' if least > 1 else ''}"
        raise _error(text, f"{name}() takes {count}.")
    for keyword in call.keywords:
        if keyword.arg not in keywords:
            raise _error(text, f"{name}() has no option {keyword.arg!r}. {_hint(text)}")


def names_of(texts: Iterable[str]) -> set[str]:
    """The names in these texts. One that is no expression may be a header, and counts whole."""
    names = set()
    for text in texts:
        try:
            names |= {text, *parse(text).names}
        except ExpressionError:
            names.add(text)
    return names


def all_of(conditions: Iterable[str]) -> str | None:
    """One expression that holds where each of these does."""
    texts = list(conditions)
    return " and ".join(f"({text})" if len(texts) > 1 else text for text in texts) or None
