"""A kind of outcome is one file beside its section and learners, and little else tests for one."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import prodroma
from prodroma.learners import catalogue
from prodroma.learners.families import FAMILIES, Gaussian
from prodroma.learners.regression import Regression
from prodroma.outcomes.catalogue import KINDS
from prodroma.outcomes.continuous import Continuous
from prodroma.report.sections import continuous
from prodroma.report.sections.kinds import SECTIONS

from support import QUICK, clinic

SOURCE = Path(prodroma.__file__).parent
MOST_PLACES = 20
# A comparison that names a kind, or something that only one kind has.
NAMES_A_KIND = re.compile(
    r"\btask (==|!=) '|\btask (not )?in [({\[]|\b(event|risks) is\b|\.ndim == 3"
    r"|\b(LOGISTIC|COX|SQUARED)\b|\.kind [=!]= 'event'|\.kind is (not )?KINDS"
    r"|^isinstance\(.*\b(\w+Analysis|Binary|Continuous|Survival|Classes|Ordered)\b"
)
# A condition that tells kinds apart by being true, or empty.
STANDS_FOR_A_KIND = re.compile(
    r"(\.(kind|family)\.\w+|\b(ordered|n_classes|task)"
    r"|\.(horizons|classes|class_names|positive_class))$"
)
WORTH_A_LOOK = re.compile(
    r"\b(task|event|risks|ndim|LOGISTIC|COX|SQUARED|kind|family|ordered|horizons|isinstance)\b"
    r"|classes\b|class_names|positive_class"
)
# These ask what some other expression holds, such as a site or an endpoint; or claim an outcome.
OF_NO_OUTCOME = {
    *("grouping.groups_of", "classes.classes", "sites._read", "deaths.read_deaths"),
    *("forecast_inputs._dementia_outcome", "candidates.__init__", "candidates._is_high_good"),
    "survival.claims",
}


def conditions(node):
    match node:
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Match(test):
            return [test]
        case ast.UnaryOp(ast.Not(), operand):
            return [operand]
        case ast.comprehension(ifs=tests) | ast.BoolOp(values=tests):
            return tests
    return []


def asks_the_kind(node):
    """An assertion is no branch."""
    if isinstance(node, ast.Assert):
        return False
    is_test = isinstance(node, ast.Compare) or (
        isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance"
    )
    flags = [each for each in conditions(node) if isinstance(each, ast.Name | ast.Attribute)]
    return (
        (is_test and NAMES_A_KIND.search(ast.unparse(node)))
        or any(STANDS_FOR_A_KIND.search(ast.unparse(each)) for each in flags)
        or any(map(asks_the_kind, ast.iter_child_nodes(node)))
    )


def test_few_places_test_the_kind_of_outcome():
    """A place is a function, or a line of a template or script."""
    places = []
    for path in SOURCE.rglob("*.py"):
        text = path.read_text("utf-8")
        lines = [n for n, line in enumerate(text.split("\n"), 1) if WORTH_A_LOOK.search(line)]
        for top in ast.parse(text).body if lines else ():
            for each in top.body if isinstance(top, ast.ClassDef) else [top]:
                is_near = any(each.lineno <= line <= each.end_lineno for line in lines)
                if is_near and asks_the_kind(each):
                    places.append(f"{path.stem}.{getattr(each, 'name', each.lineno)}")
    in_a_page = re.compile(r"\.task\b|\bif .*\.(horizons|classes|class_names|positive_class)\b")
    for path in [*SOURCE.rglob("*.html"), *SOURCE.rglob("*.js")]:
        places += [path.name for _ in in_a_page.finditer(path.read_text("utf-8"))]
    places = [place for place in places if place not in OF_NO_OUTCOME]
    assert 0 < len(places) <= MOST_PLACES, "\n".join(places)


class Count(Continuous):
    task = "count"
    words = "a count"
    regression = "regression of counts"
    default_learners = ("glm",)

    def claims(self, values):
        return values.kind == "number" and np.isin(values.data, np.arange(100)).all()


class CountSection(continuous.Continuous):
    output = "An expected count"


class CountRegression(Regression):
    tasks = ("count",)


@pytest.fixture
def counts(monkeypatch):
    usual = dict(KINDS)
    KINDS.clear()
    KINDS.update({"count": Count()} | usual)
    monkeypatch.setitem(FAMILIES, "count", Gaussian())
    monkeypatch.setitem(SECTIONS, "count", CountSection())
    monkeypatch.setattr(catalogue, "_FOR_ONE_TASK", (CountRegression,))
    yield clinic(80).assign(falls=np.random.default_rng(0).poisson(3, 80))
    del KINDS["count"]


def fit(table, **keys):
    return prodroma.fit(table, "falls", predictors=["age"], **QUICK | {"jobs": 1} | keys)


def test_a_new_kind_is_fitted_reported_saved_and_validated(counts, tmp_path):
    assert fit(counts, output=tmp_path).results.main.task == "count"
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "regression of counts" in page and "An expected count" in page
    assert prodroma.predict(tmp_path, counts).prediction.mean() == pytest.approx(
        counts.falls.mean()
    )
    assert prodroma.validate(tmp_path, counts).results.main.kind is KINDS["count"]


def test_a_new_kind_is_taken_for_no_other(counts, monkeypatch):
    with pytest.raises(prodroma.ProdromaError, match="rf cannot learn a count"):
        fit(counts, learners=["rf"])
    with pytest.raises(prodroma.ProdromaError, match="yes/no"):
        prodroma.accuracy(counts, "age", "falls")
    monkeypatch.delitem(SECTIONS, "count")
    with pytest.raises(KeyError, match="count"):
        repr(fit(counts))
    monkeypatch.delitem(FAMILIES, "count")
    with pytest.raises(KeyError, match="count"):
        fit(counts)
