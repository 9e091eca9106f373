"""Walking a syntax tree over a scope. Missing stays missing, by Kleene's three-valued logic."""

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from prodroma.arrays import Floats
from prodroma.errors import UnknownNameError, nearest
from prodroma.expressions import classes, durations, longitudinal
from prodroma.expressions.syntax import Expression, names_in, parse
from prodroma.expressions.values import Scope, Values, Visits, fold_name, fold_text, lineage
from prodroma.phrases import counted

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC: dict[str, Callable[..., Floats]] = {
    "abs": np.abs,
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "min": lambda *parts: np.minimum.reduce(parts),
    "max": lambda *parts: np.maximum.reduce(parts),
    "first_of": lambda *parts: reduce(lambda a, b: np.where(np.isnan(a), b, a), parts),
}
MOST_LEVELS_SHOWN = 12
MOST_CODES = 5
# Among so many people, a follow-up without one who is censored is a slip.
LEAST_ALL_EVENTS = 20


def evaluate(text: str, scope: Scope, by_visit: bool = False) -> Values:
    with np.errstate(all="ignore"):
        return _Walk(parse(text), scope, by_visit).values(parse(text).tree)


def evaluate_condition(text: str, scope: Scope, by_visit: bool = False) -> Values:
    with np.errstate(all="ignore"):
        return _Walk(parse(text), scope, by_visit).condition(parse(text).tree)


def _join(parts: list[Values], deciding: int) -> Values:
    """One false part decides `and`, and one true part decides `or`, whatever is missing."""
    stacked = np.array([part.data for part in parts])
    undecided = np.where(np.isnan(stacked).any(axis=0), np.nan, 1 - deciding)
    data = np.where((stacked == deciding).any(axis=0), deciding, undecided)
    return Values(data, "flag", **lineage(*parts))


def _negate(flag: Values) -> Values:
    return Values(1 - flag.data, "flag", **lineage(flag))


def _undefined_by_person(series: Values, visits: Visits) -> Values:
    """For what is about to become one value for each person."""
    if series.undefined is None:
        return series
    people = visits.person[series.undefined & ~series.known]
    return replace(series, undefined=np.isin(np.arange(visits.baseline.size), people))


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _per_year(
    function: Callable[..., Floats], nodes: tuple[ast.expr, ...], parts: list[Values]
) -> float | None:
    """The unit of a time that is worked out from others."""
    known = next((part.per_year for part in parts if part.per_year), None)
    if function not in (operator.mul, operator.truediv):
        if not known and function is operator.sub and durations.is_a_moment(parts[1]):
            return 1.0
        return known
    is_plain = [not names_in(node) for node in nodes]
    if not known or not parts[0].data.size or not any(is_plain):
        return None
    scaled = function(*(p.data[0] if is_plain[i] else known for i, p in enumerate(parts)))
    return float(scaled) if 0 < scaled < np.inf else None


class _Walk:
    def __init__(self, expression: Expression, scope: Scope, by_visit: bool) -> None:
        self.expression, self.scope, self.by_visit = expression, scope, by_visit
        self.error = expression.error
        # A comparison reads its sides more than once, which would double with each nesting.
        self.compared: dict[ast.Compare, Values] = {}

    def values(self, node: ast.expr) -> Values:
        match node:
            case ast.Name(id=name):
                values = self.scope.lookup(name, self.by_visit)
                if values.per_year or not (per_year := durations.named_per_year(name)):
                    return values
                return replace(values, per_year=per_year)
            case ast.Constant(value=int() | float() as number):
                return Values(np.full(self.scope.size(self.by_visit), float(number)))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _negate(self.condition(operand))
            case ast.UnaryOp(op=sign, operand=operand):
                return self.compute(
                    np.negative if isinstance(sign, ast.USub) else np.positive, operand
                )
            case ast.BinOp(left=left, op=ast.Sub(), right=right) if self.are_dates(left, right):
                return durations.between_dates(self.values(right), self.values(left))
            case ast.BinOp(left=left, op=sign, right=right):
                return self.compute(_OPERATORS[type(sign)], left, right)
            case ast.BoolOp(op=word, values=parts):
                return _join([self.condition(part) for part in parts], isinstance(word, ast.Or))
            case ast.Compare(left=left, ops=signs, comparators=rest):
                if node not in self.compared:
                    links = zip([left, *rest], signs, rest, strict=False)
                    self.compared[node] = _join([self.compare(*link) for link in links], deciding=0)
                return self.compared[node]
            case ast.Call(func=ast.Name(id=name)):
                return self.call(name, node)
        raise self.error(f"{ast.unparse(node)} can only be compared with something.")

    def are_dates(self, *nodes: ast.expr) -> bool:
        return all(isinstance(node, ast.Name) for node in nodes) and all(
            self.values(node).read_dates for node in nodes
        )

    def number(self, node: ast.expr) -> Values:
        values = self.values(node)
        if values.read_dates:
            raise self.error(
                f"{ast.unparse(node)} holds dates. Subtract one column of dates from another, as "
                "in `last seen` - `date`, which gives years."
            )
        if values.kind in ("category", "event"):
            what = "text" if values.kind == "category" else "a time to an event"
            raise self.error(f"{ast.unparse(node)} holds {what}, not a number.{_levels(values)}")
        return values

    def condition(self, node: ast.expr) -> Values:
        values = self.values(node)
        if not values.is_yes_no:
            name = ast.unparse(node)
            raise self.error(f"{name} is not yes or no. {_how_to_compare(name, values)}")
        return values

    def compute(self, function: Callable[..., Floats], *nodes: ast.expr) -> Values:
        parts = [self.number(node) for node in nodes]
        data = function(*(part.data for part in parts))
        usable = np.isfinite(data)
        if function is operator.pow:
            usable &= parts[0].known & parts[1].known
        inherited = lineage(*parts)
        undefined = np.logical_and.reduce([~usable, *(part.known for part in parts)])
        if undefined.any():
            earlier = inherited["undefined"]
            inherited["undefined"] = undefined if earlier is None else undefined | earlier
        per_year = _per_year(function, nodes, parts)
        return Values(np.where(usable, data, np.nan), per_year=per_year, **inherited)

    def compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Values:
        if isinstance(sign, ast.In | ast.NotIn):
            if not (isinstance(right, ast.Tuple | ast.List) and right.elts):
                raise self.error("'in' needs a list, as in stage in ('emci', 'lmci').")
            found = _join(
                [self.compare(left, ast.Eq(), option) for option in right.elts], deciding=1
            )
            return found if isinstance(sign, ast.In) else _negate(found)
        is_order = not isinstance(sign, ast.Eq | ast.NotEq)
        if _is_text(left) or _is_text(right):
            subject, label = (right, left) if _is_text(left) else (left, right)
            values, word = self.values(subject), ast.literal_eval(label)
            is_open = not is_order and fold_text(word) not in values.levels
            if is_open and values.narrower and values.narrower.level_index(word) is not None:
                values = values.narrower
            index = self.level(values, subject, word, is_order)
            parts, sides = [values], [values.data, np.full(values.data.size, index)]
            sides = sides[::-1] if _is_text(left) else sides
        else:
            parts = self.comparable(left, right, is_order)
            sides = [part.data for part in parts]
        data = np.where(np.isnan(sides[0] + sides[1]), np.nan, _OPERATORS[type(sign)](*sides))
        return Values(data, "flag", **lineage(*parts))

    def comparable(self, left: ast.expr, right: ast.expr, is_order: bool) -> list[Values]:
        first = self.values(left)
        try:
            second = self.values(right)
        except UnknownNameError:
            if isinstance(right, ast.Name) and first.level_index(right.id) is not None:
                raise self.error(f"put {right.id} in quotes: {right.id!r}.") from None
            raise
        if first.levels and first.levels == second.levels and (first.worse or not is_order):
            return [first, second]
        if {first.kind, second.kind} <= {"number", "flag"}:
            return [first, second]
        return [self.number(left), self.number(right)]

    def level(self, values: Values, subject: ast.expr, label: str, is_order: bool) -> float:
        name = ast.unparse(subject)
        if not values.known.any():
            return 0.0
        if values.kind == "flag" and (meaning := values.synonyms.get(fold_name(label) or label)):
            return float(meaning == "yes")
        if values.kind != "category":
            holds = "yes or no" if values.kind == "flag" else "numbers"
            raise self.error(f"{name} holds {holds}, so it cannot be compared with {label!r}.")
        if is_order and not values.worse:
            raise self.error(f"the values of {name} have no order. Use ==, != or in.")
        index = values.level_index(label)
        if index is None:
            raise self.error(
                f"{name} is never {label!r}.{nearest(label, values.levels)}{_levels(values)}"
            )
        return float(index)

    def call(self, name: str, node: ast.Call) -> Values:
        if name in _ARITHMETIC:
            return self.compute(_ARITHMETIC[name], *node.args)
        if name == "spline":
            raise self.error(
                "spline() goes only in a study's list of predictors, alone or times a category, "
                "as in spline(age) * sex."
            )
        if name == "missing":
            values = self.values(node.args[0])
            return Values(1.0 * ~values.known, "flag", **lineage(values))
        if name in ("classes", "ordered"):
            return self.classes(name, *node.args)
        if self.by_visit:
            raise self.error(
                f"{name}() gives one value for a person; it cannot be read at each visit."
            )
        if name == "survival":
            return self.survival(node)
        visits, each_visit = self.scope.follow_up(), _Walk(self.expression, self.scope, True)
        if name == "time_to":
            holds = each_visit.condition(node.args[0])
            return longitudinal.time_to(_undefined_by_person(holds, visits), visits)
        series = (each_visit.number if name == "change" else each_visit.values)(node.args[0])
        if name == "worsens" and not (series.worse or series.is_yes_no):
            raise self.error(
                f"it is not known which way {ast.unparse(node.args[0])} gets worse. Use change() "
                "with a comparison."
            )
        function = {
            "at": longitudinal.at,
            "change": longitudinal.change,
            "worsens": longitudinal.worsens,
        }[name]
        return function(_undefined_by_person(series, visits), visits, *self.horizon(node))

    def classes(self, function: str, subject: ast.expr, *labels: ast.expr) -> Values:
        values, name = self.values(subject), ast.unparse(subject)
        if function == "classes":
            return classes.classes(values, name, self.expression)
        try:
            order = [ast.literal_eval(label) for label in labels]
            order = [label if isinstance(label, str) else f"{label:.12g}" for label in order]
        except (ValueError, TypeError):
            raise self.error(
                "list the classes one by one, as in ordered(stage, 'mild', 'moderate', 'severe')."
            ) from None
        return classes.ordered(values, name, order, self.expression)

    def survival(self, node: ast.Call) -> Values:
        options = {keyword.arg: keyword.value for keyword in node.keywords}
        unit = None
        if stated := options.get("unit"):
            unit = ast.unparse(stated).strip("'").lower().removesuffix("s") + "s"
            if not _is_text(stated) or unit not in durations.PER_YEAR:
                raise self.error("unit must be 'years', 'months', 'weeks' or 'days', in quotes.")

        def years_of(time: ast.expr, per_year: float | None = None) -> Values:
            values = self.number(time)
            values = replace(values, per_year=values.per_year or per_year)
            mend = "add unit='days', 'weeks', 'months' or 'years' inside survival()"
            return replace(values, data=durations.in_years(values, ast.unparse(time), mend, unit))

        years, happened = years_of(node.args[0]), self.condition(node.args[1])
        is_always = happened.known.sum() >= LEAST_ALL_EVENTS and not (happened.data == 0).any()
        if is_always and isinstance(node.args[1], ast.Compare):
            self.refuse_all_events(node.args[1])
        ends = self.end_sources(node.args[0])
        if not (earlier := options.get("last_without")):
            return longitudinal.survival(years, happened, ends)
        last_without = years_of(earlier, years.per_year).data
        if late := int((last_without > years.data + 1e-6).sum()):
            raise self.error(
                f"for {counted(late, 'person')} last_without comes after the time itself. Give the "
                "time at which the event was found first, and the last visit without it as "
                "last_without."
            )
        return longitudinal.survival(
            years, happened, ends | self.end_sources(earlier), last_without
        )

    def refuse_all_events(self, test: ast.Compare) -> None:
        """As `status > 0` makes of a status that is coded 1 and 2."""
        if _is_text(test.left):
            return
        status = self.values(test.left)
        if 1 < np.unique(status.data[status.known]).size <= MOST_CODES:
            raise self.error(
                f"{ast.unparse(test)} holds for everyone, so nobody would be censored. "
                f"{_how_to_compare(ast.unparse(test.left), status)}. If everyone did have the "
                "event, write 1 in its place."
            )

    def end_sources(self, node: ast.expr) -> frozenset[str]:
        """What a duration is made from, but for its start, which is known at baseline."""
        if isinstance(node, ast.BinOp):
            end = self.end_sources(node.left)
            return end if isinstance(node.op, ast.Sub) else end | self.end_sources(node.right)
        return self.values(node).sources

    def horizon(self, node: ast.Call) -> tuple[float, longitudinal.Window]:
        try:
            years = float(ast.literal_eval(node.args[1]))
            given = ast.literal_eval(node.keywords[0].value) if node.keywords else None
            low, high = map(float, given) if given is not None else (0.75 * years, 1.25 * years)
        except (ValueError, TypeError):
            years = low = high = 0.0
        if not (years > 0 and 0 <= low <= years <= high):
            raise self.error(
                "give the years as a number above 0 and any window around it, as in "
                "change(mmse, 4, window=(3, 6))."
            )
        return years, (low, high)


def _how_to_compare(name: str, values: Values) -> str:
    """Which of a few codes means yes is never guessed: 1 may be the event, or its absence."""
    if values.levels:
        return f"Compare it with something: {name} == {values.levels[-1]!r}"
    codes = np.unique(values.data[values.known])
    if codes.size > MOST_CODES or (codes % 1).any():
        return f"Compare it with something: {name} > 0"
    choices = ", ".join(f"{name} == {code:g}" for code in codes)
    return f"Say which of its codes means yes, with one of: {choices}"


def _levels(values: Values) -> str:
    # A long list would print the identifiers of a column that holds them.
    if not 0 < len(values.levels) <= MOST_LEVELS_SHOWN:
        return ""
    return f" Its values are {', '.join(map(repr, values.levels))}."
