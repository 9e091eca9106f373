"""What a notebook shows, and what a validation or a refusal tells a newcomer. All is simulated."""

import re
import subprocess
import sys

import numpy as np
import pytest

import prodroma
from prodroma.api.notebook import register
from prodroma.models.outcome_words import outcome_words
from prodroma.report.sections.answer import answer

from support import QUICK, ROOT, clinic

MARKUP = "<b>x</b>"


class Shell:
    """As much of IPython as registering needs."""

    def __init__(self):
        self.display_formatter, self.formatters, self.printers = self, {"text/html": self}, {}

    def for_type_by_name(self, module, name, printer):
        self.printers[module, name] = printer


def shown(result):
    register(shell := Shell())
    return shell.printers[type(result).__module__, type(result).__name__](result)


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """A table of three sites, of which C has no outcome, and a model fitted on A."""
    table = clinic(300).assign(site=np.tile(list("ABC"), 100))
    table.loc[table.site == "C", "amyloid"] = None
    path = tmp_path_factory.mktemp("sites") / "sites.csv"
    table.to_csv(path, index=False)
    keys = {"where": "site == 'A'", "predictors": ["age", "apoe"], **QUICK}
    return path, prodroma.fit(path, "amyloid", **keys)


def test_figures_show_as_tables():
    size = prodroma.power(
        slope=0.5, slope_variance=0.1, residual_variance=0.16, visits=[0, 1, 2], slowing=0.25
    )
    assert f">{size.total}</span>" in shown(size)
    risk = prodroma.risk(72, "mci", blood_test="elecsys-ptau217", blood_result="positive")
    assert all(f">{p.probability:.1%}</span>" in shown(risk) for p in (risk, risk.before_test))
    page = shown(plan := prodroma.plan(risk_cutoff=0.5))
    assert f">{plan.funnel.cost:,.0f}</span>" in page and "<img" in page


def test_a_cohort_shows_that_it_is_simulated_and_its_text_stays_text():
    drawn = prodroma.simulate(40)
    page = shown(prodroma.inspect(drawn.table.assign(**{MARKUP: 1})))
    assert "Simulated data" in page and "Simulated data" in shown(drawn)
    assert ">mmse</span>" in page and "&lt;b&gt;x" in page and MARKUP not in page


def test_a_model_and_its_answer_show_as_tables_and_plots(sites):
    model = prodroma.load_model(sites[1])
    assert f">{model.performance['auc'].estimate:.2f}</span>" in shown(model)
    assert ">apoe</span>" in shown(prodroma.questions(model))
    page = shown(found := prodroma.calculate(model, {"age": 70, "apoe": "3/4"}))
    assert f">{found.probability:.1%}</span>" in page and page.count("<img") == 1


@pytest.mark.parametrize("name", ["change", "cox"])
def test_a_course_over_time_is_plotted(name):
    model = prodroma.load_model(ROOT / "tests/stored/format-1" / name / "model.json")
    values = {q.name: (q.choices or q.fitted or q.possible)[-1] for q in prodroma.questions(model)}
    assert "over time, with its 95% band" in shown(prodroma.calculate(model, values))
    assert "Performance in held-out people" in shown(model)


def test_importing_in_a_notebook_registers_the_views_and_loads_nothing_heavy():
    script = (
        "import sys; from unittest.mock import MagicMock\n"
        "ipython = sys.modules['IPython'] = MagicMock()\n"
        "import prodroma\n"
        "assert 'for_type_by_name' in str(ipython.mock_calls) and 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_model_scored_on_its_own_people_is_not_called_validated(sites):
    path, run = sites
    results = prodroma.validate(run, path).results
    assert results.about.startswith("This is no validation")
    assert "had not seen" not in answer(results, results.main)[0]
    assert prodroma.validate(run, path, where="site == 'B'").results.about is None


def test_a_validation_counts_and_explains_unknown_outcomes(sites):
    path, run = sites
    notes = prodroma.validate(run, path, where="site != 'A'").results.notes
    assert "100 people were set aside, since their outcome is unknown." in notes
    with pytest.raises(prodroma.ProdromaError, match="for amyloid, each lacks a value"):
        prodroma.validate(run, path, where="site == 'C'")


def test_a_recalibrated_model_says_what_changed_and_belongs_to_its_new_site(sites, cli, tmp_path):
    path, run = sites
    (model := tmp_path / "a.json").write_bytes(prodroma.load_model(run).to_json())
    where = "site == 'B' and sex == 'female'"
    printed = cli("validate", model, path, "--where", where, "--recalibrate", "-o", tmp_path / "b")
    assert re.search(r"calibration\s+intercept.*multiplies\s+the", printed[1], re.S)
    outside = prodroma.predict(tmp_path / "b", path).notes.str.contains("model's population")
    assert outside.tolist() == [
        k % 3 != 1 or sex != "F" for k, sex in enumerate(clinic(300).Gender)
    ]
    assert prodroma.calculate(tmp_path / "b", {"age": 70, "apoe": "3/4"}).probability > 0


def test_a_roc_figure_of_several_analyses_is_named_after_none(sites):
    sets = {"brief": ["age"], "genes": ["age", "apoe"]}
    run = prodroma.fit(sites[0], "amyloid", predictor_sets=sets, **QUICK)
    page = run.files()["report.html"].decode()
    assert "ROC curves of" in page and "brief. ROC" not in page and "brief. Participant" in page


def test_init_gives_each_reason_for_skipping_once(tmp_path):
    prodroma.simulate(300, tmp_path / "adni", layout="adni")
    text = prodroma.init("shafiee-2021", tmp_path / "adni", tmp_path / "s.toml").read_text("utf-8")
    assert text.count("will be skipped") == 2


def test_an_outcome_with_a_window_is_put_in_words():
    assert outcome_words("change(mmse, 4, window=(3, 6))") == "change in MMSE after 4 years"
