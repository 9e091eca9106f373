"""Small faults to plant in the code that computes reported numbers."""

import ast
import copy
from dataclasses import dataclass

# From held-out predictions, or a fitted regression, to what the report says. How predictions are
# made (the learners, and the search among them) is not included.
MODULES = [
    "stats/*.py",
    "trials/**/*.py",
    "outcomes/*.py",
    "validation/metrics/*.py",
    *(f"validation/{name}.py" for name in ("cross_validation", "hazards", "importance")),
    *(f"validation/{name}.py" for name in ("between_sites", "out_of_fold", "weights")),
    *(f"study/{name}.py" for name in ("comparisons", "courses", "evaluation", "external")),
    *(f"study/{name}.py" for name in ("sites", "stability", "trial")),
    "report/sections/trial_words.py",
]
# Always planted: (name, file, text, its replacement).
NAMED = [
    (
        "rule-out and rule-in swapped",
        "outcomes/cutoffs.py",
        "at_saved.at_rule(index)",
        "at_saved.at_rule(-index)",
    ),
    ("NPV as PPV", "outcomes/cutoffs.py", "npv=npv", "npv=ppv"),
    (
        "R² difference reversed",
        "validation/metrics/numbers.py",
        "_squares(second) - _squares(first)",
        "_squares(first) - _squares(second)",
    ),
    (
        "concordance difference reversed",
        "validation/metrics/times.py",
        "z_test(one - other,",
        "z_test(other - one,",
    ),
    ("RMSE without its root", "validation/metrics/numbers.py", "variance, 2)", "variance, 1)"),
    (
        "log loss maximised",
        "validation/metrics/probabilities.py",
        "return -np.log(",
        "return np.log(",
    ),
    (
        "trial size against slowing inverted",
        "trials/designer.py",
        "sizes(slowing=slowing)",
        "sizes(slowing=0.25**2 / slowing)",
    ),
    (
        "the protocol's size halved",
        "report/sections/trial_words.py",
        "{controls:,.0f} participants per arm",
        "{controls / 2:,.0f} participants per arm",
    ),
]


def _both_ways(*pairs):
    return dict(pairs) | {second: first for first, second in pairs}


OPERATORS = {ast.Pow: ast.Mult, ast.FloorDiv: ast.Mult} | _both_ways(
    (ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.BitAnd, ast.BitOr), (ast.And, ast.Or)
)
COMPARISONS = _both_ways((ast.Lt, ast.GtE), (ast.Gt, ast.LtE), (ast.Eq, ast.NotEq))
FUNCTIONS = {"mean": "sum"} | _both_ways(
    ("min", "max"), ("minimum", "maximum"), ("argmin", "argmax"), ("any", "all"), ("ceil", "floor")
)
DROPPED = ("sqrt", "abs", "log", "exp", "expit", "logit", "cumsum")


@dataclass(frozen=True)
class Mutant:
    """Bytes `start` to `end` of a file become `new`. `lines` are those of its statement."""

    file: str
    start: int
    end: int
    new: str
    lines: range
    title: str

    def applied_to(self, source: bytes) -> bytes:
        return source[: self.start] + self.new.encode() + source[self.end :]


def _changed(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _variants(node):
    match node:
        case ast.BinOp() | ast.BoolOp() | ast.AugAssign() if type(node.op) in OPERATORS:
            yield _changed(node, op=OPERATORS[type(node.op)]())
        case ast.Compare(ops=[first, *rest]) if type(first) in COMPARISONS:
            yield _changed(node, ops=[COMPARISONS[type(first)](), *rest])
        case ast.UnaryOp():
            yield node.operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            if name in FUNCTIONS:
                other = FUNCTIONS[name]
                yield _changed(node, func=_changed(node.func, id=other, attr=other))
            elif name in DROPPED and node.args:
                yield node.args[0]


def _own_expressions(statement):
    """Not those of the statements inside it, nor annotations, decorators or refusals."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Raise | ast.Assert):
        return
    if isinstance(statement, ast.AugAssign):
        yield statement
    for part in ast.iter_child_nodes(statement):
        if isinstance(part, ast.expr) and part is not getattr(statement, "annotation", None):
            yield from _walk(part)


def _walk(node):
    yield node
    # Python 3.11 gives no positions inside an f-string.
    if not isinstance(node, ast.JoinedStr):
        for child in ast.iter_child_nodes(node):
            yield from _walk(child)


def _statements(tree):
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    inside = {node for each in functions for node in ast.walk(each) if isinstance(node, ast.stmt)}
    return sorted(inside, key=lambda node: (node.lineno, node.col_offset))


def every_mutant(package):
    """One for each operator, comparison, constant and common function in a function's body."""
    for path in sorted({path for pattern in MODULES for path in package.glob(pattern)}):
        source, file = path.read_bytes(), path.relative_to(package).as_posix()
        starts = [0, 0]
        for line in source.splitlines(keepends=True):
            starts.append(starts[-1] + len(line))
        for statement in _statements(ast.parse(source)):
            for node in _own_expressions(statement):
                for variant in _variants(node):
                    new = ast.unparse(variant)
                    yield Mutant(
                        file,
                        starts[node.lineno] + node.col_offset,
                        starts[node.end_lineno] + node.end_col_offset,
                        new if isinstance(node, ast.stmt) else f"({new})",
                        range(statement.lineno, node.end_lineno + 1),
                        f"{file}:{node.lineno}: {ast.unparse(node)[:70]} -> {new[:70]}",
                    )


def named_mutants(package):
    for name, file, old, new in NAMED:
        source = (package / file).read_bytes()
        if source.count(old.encode()) != 1:
            raise SystemExit(f"{file} does not hold {old!r} once. Restate the fault {name!r}.")
        start = source.index(old.encode())
        line = source.count(b"\n", 0, start) + 1
        yield Mutant(file, start, start + len(old.encode()), new, range(line, line + 1), name)
