"""What a run's report says. All is simulated."""

import pickle
import re

import pytest

import prodroma
from prodroma.report.blocks import Figure, html
from prodroma.report.document import document
from prodroma.report.sections.methods import methods_paragraph

from support import QUICK

OUTCOMES = {
    "change": "change(mmse, 2)",
    "worse": "worsens(diagnosis, 2)",
    "event": "time_to(diagnosis == 'dementia')",
}


@pytest.fixture(scope="module")
def cohort():
    return prodroma.simulate(300).table


@pytest.fixture(scope="module")
def run(cohort):
    keys = {"where": "diagnosis == 'mci'", "predictors": ["age", "adas13"], "jobs": 1}
    return prodroma.fit(cohort, outcomes=OUTCOMES, **keys, **QUICK)


def test_a_predictor_set_named_recalibrated_is_like_any_other(cohort):
    sets = {"recalibrated": ["age"]}
    results = prodroma.fit(cohort, "amyloid", predictor_sets=sets, jobs=1, **QUICK).results
    blocks = document(results).blocks
    assert {"roc", "flow"} <= {block.name for block in blocks if isinstance(block, Figure)}
    assert "Model updating" not in str(blocks[-1].rows)


def test_the_methods_use_the_terms_of_the_field_and_no_code(run):
    for analysis in run.results.done:
        text = methods_paragraph(run.results, [analysis])
        terms = ("confidence interval", "inverse probability", "permutation importance")
        assert all(term in text for term in terms)
        assert "5-fold cross-validation, repeated 2 times" in text
        assert "diagnosis is MCI" in text and not re.search(r"==|_|\w\(", text)
    page = html.page(document(run.results), lambda _: b"")
    assert not re.search("honest|rival|purity", page.replace("survival", ""), re.I)


def test_only_new_people_make_an_external_validation(run, cohort):
    def methods(table):
        results = prodroma.validate(run, table, analysis="change").results
        return methods_paragraph(results, [results.main])

    assert "external validation" in methods(prodroma.simulate(300, seed=1).table)
    assert "external validation" not in methods(cohort)


def test_a_run_can_be_pickled(run):
    again = pickle.loads(pickle.dumps(run))
    assert again.results == run.results and again.predictions.equals(run.predictions)
    person = {"age": 70, "adas13": 20}
    first, second = (prodroma.calculate(each, person, analysis="event") for each in (run, again))
    assert first == second
