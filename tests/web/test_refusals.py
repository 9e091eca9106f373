"""No page speaks of flags or of a study file's tables."""

import ast
import io
import re
from html.parser import HTMLParser

import pandas as pd
import pytest

import prodroma
from prodroma.web.corrections import COLUMN_FIELDS
from prodroma.web.pages.calculator import SCORING
from prodroma.web.pages.cohort import CORRECTING
from prodroma.web.pages.question import CONTROLS
from prodroma.web.refusals import problem_of

from serving import csv, problem_in, upload
from support import ROOT, clinic

NOTATION = re.compile(r"(?<![\w-])--[a-z]{2}|\[(columns|amyloid|derived|outcomes|trial[.\w]*)\]")


def messages():
    """Every text in the library that names a flag or a table, with x for what is filled in."""
    for room in ("cohort", "expressions", "models", "outcomes", "study", "trials"):
        for file in (ROOT / "src/prodroma" / room).rglob("*.py"):
            if not NOTATION.search(source := file.read_text("utf-8")):
                continue
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.JoinedStr):
                    parts = (p.value if isinstance(p, ast.Constant) else "x" for p in node.values)
                    yield "".join(parts)
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield node.value


def test_none_of_the_librarys_messages_reaches_a_page_in_its_notation():
    found = [text for text in messages() if NOTATION.search(text)]
    assert len(found) > 50
    for controls in (CORRECTING, CORRECTING | CONTROLS, SCORING):
        assert not [text for text in found if NOTATION.search(problem_of(text, controls).text)]


def marked(reply):
    """The control that the refusal links to, which must be the one that the page marks."""
    (control,) = re.findall(r'id="([\w.-]+)"[^>]*(?:aria|data)-invalid', reply.text)
    assert f'href="#{control}"' in reply.text
    assert not re.search(r'--\w|\[\w+\]|\w ?= ?["{\[\w]|Settings', problem_in(reply))
    return control


class Filled(HTMLParser):
    """What the fields that correct a column open with."""

    def __init__(self, reply):
        super().__init__()
        self.values = {}
        self.feed(reply.text)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.name = found.get("name") if tag != "option" else self.name
        is_sent = tag == "input" or "selected" in found
        if is_sent and self.name in (*COLUMN_FIELDS, "earlier", "back"):
            self.values.setdefault(self.name, found["value"])


PEOPLE = clinic(60).assign(gait=lambda t: 1 + t.index % 17 / 20)
CODED = PEOPLE.assign(gait=lambda t: t.gait.mask(t.index < 3, -99))


def wide():
    table = clinic(60)
    return table.assign(**{"mmse.0": table.pop("MMSE"), "mmse.24": 25})


@pytest.mark.parametrize(
    ("table", "control", "typed"),
    [
        (PEOPLE.replace({"MMSE": {28: 99}}), "missing", {}),
        (PEOPLE.assign(Gender=[1, 2] * 30), "codes", {"codes": "1 = male, 2 = female"}),
        (CODED, "missing", {}),
        (
            CODED,
            "missing",
            {"missing": "none"},
        ),
        (PEOPLE.assign(gait=["x", None] * 30), "codes", {"codes": "x = yes; (blank) = no"}),
    ],
)
def test_a_cohorts_refusal_is_mended_on_the_page_of_the_question(app, table, control, typed):
    study = upload(app, table)
    asked = {
        "ask": "number",
        "number": "age",
        "predictors": ["mmse", "sex", "gait"],
        "preview": "on",
    }
    refused = app.post(f"{study}/design", data=asked)
    assert marked(refused) == control
    assert app.post(study, data=Filled(refused).values | typed).url.path == f"{study}/design"
    assert app.post(f"{study}/design", data=asked).status_code == 200


def test_the_visits_of_a_wide_table_are_timed_on_the_page(app):
    study = upload(app, wide())
    refused = app.post(f"{study}/design", data={"outcome": "mmse"})
    assert marked(refused) == "codes" and Filled(refused).values["codes"] == "0 = ?; 24 = ?"
    app.post(study, data=Filled(refused).values | {"codes": "0 = 0; 24 = 2"})
    assert app.get(f"/api{study}/inspection").json()["visits"] == 120


def test_a_table_to_score_is_mended_one_column_after_another(client, fitted):
    table = clinic(30).assign(MMSE=lambda t: 30 - t.MMSE).rename(columns={"Age": "Lived"})

    def sent(**fields):
        files = {"file": ("new.csv", csv(table))}
        return client.post("/calculator/model-1/batch", files=files, data=fields)

    first = sent()
    assert marked(first) == "reversed"
    assert marked(sent(**Filled(first).values, vouched="mmse")) == "column"
    second = sent(**Filled(first).values | {"reversed": "30"})
    assert marked(second) == "column"
    scored = pd.read_csv(io.BytesIO(sent(**Filled(second).values | {"column": "Lived"}).content))
    assert list(scored.probability) == pytest.approx(
        list(prodroma.predict(fitted, clinic(30)).probability)
    )


@pytest.mark.parametrize(
    ("query", "control"),
    [
        ("slope=0", "slope"),
        ("course=change&mean_change=0&sd=1", "mean_change"),
        ("course=change&mean_change=2&sd=3&analysis=mmrm", "analysis"),
        ("capacities.visits=1", "capacities.visits"),
        ("earlier_visits=12,+24", "earlier_visits"),
        ("assurance=80", "pilot"),
        ("futility=pocock", "looks"),
        ("confirm=no&blood_rule_in=50", "blood_rule_in"),
    ],
)
def test_a_refused_design_marks_its_field(client, query, control):
    refused = client.get(f"/planner?{query}")
    assert marked(refused) == control and "_" not in problem_in(refused)


def test_a_refusal_marks_the_field_of_the_visit_that_it_is_about(client):
    person = {"value:age": 76, "value:mmse": 23, "visit1:years_ago": 1, "visit1:mmse": 26}
    second = {"visit2:years_ago": 2, "visit2:mmse": 31}
    assert marked(client.post("/calculator/model-5", data=person | second)) == "v2-q1"
