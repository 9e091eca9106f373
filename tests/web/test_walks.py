"""Every analysis, from an empty workspace: `pytest -m walks`.

Each is walked by keyboard at phone width, under axe. Its result must outlast a reload and a
restart, and equal the command line's. The walks share a workspace, and any can run alone.
"""

import io
import json
import os
import re
import shutil
import zipfile
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import prodroma

from browsing import PATIENCE, check, choose, enter, go, new_page, press, tick, unfold
from serving import serving
from support import ROOT, SHARED, clinic

pytestmark = [pytest.mark.walks, pytest.mark.xdist_group("walks")]
PLAIN = ("--learners", "glm", "--set", "validation.repeats=1")
COHORT = "visits, A&B [2].csv"


class Walker:
    def __init__(self, page, folder):
        self.page, self.folder, self.stack = page, folder, ExitStack()
        self.restart()

    def restart(self):
        self.stack.close()
        scratch = self.folder / "temporary"
        scratch.mkdir(exist_ok=True)
        server = serving(self.folder, "--no-browser", env=os.environ | {"TMPDIR": str(scratch)})
        self.page.goto(self.stack.enter_context(server).link)
        self.root = self.page.url.removesuffix("/")

    @property
    def place(self):
        return self.page.url.removeprefix(self.root)

    def open(self, place):
        self.page.goto(self.root + place)

    def text(self):
        """Without what was last announced to a screen reader."""
        expect(self.page.locator("[data-later]")).to_have_count(0)
        return self.page.locator("main > :not(#announcer)").all_inner_texts()

    def outlasts(self):
        """The page is the same after a reload, and again after a restart."""
        before, place = self.text(), self.place
        check(self.page)
        self.page.reload()
        assert self.text() == before
        self.restart()
        self.open(place)
        assert self.text() == before

    def ask_anew(self, file):
        """In a new study, since a page keeps its last question. Returns the study's place."""
        press(self.page, "Studies", "link")
        self.page.get_by_label("Drop in").set_input_files(file)
        go(self.page, "Upload")
        study = self.place
        press(self.page, "Next", "link")
        return study

    def run(self, button="Run the study"):
        """The numbers of people and events that were shown beforehand."""
        page = self.page
        if button == "Run the study":
            choose(page, "Method", "Plain")
            if not page.get_by_label("Repeats").is_visible():
                unfold(page, "More options")
            enter(page, "Repeats", "1")
        # Until the server has the question as it now stands.
        expect(page.locator("#result")).not_to_have_attribute("aria-busy", "true")
        page.reload()
        expect(page.locator("#result dd").first).to_be_visible()
        counts = [*map(int, page.locator("#result dd").all_inner_texts())]
        check(page)
        go(page, button)
        self.finish()
        return counts

    def finish(self):
        report = self.page.get_by_role("link", name="Read the report")
        expect(report).to_be_visible(timeout=PATIENCE)

    def agrees(self, said):
        """Every figure of the page's answer is in the command's, in the same order."""
        status, output, errors = said
        assert not status, errors
        printed = f" {' '.join(figures(output))} "
        paragraphs = [*map(figures, self.page.locator(".answer").all_inner_texts())]
        assert sum(map(len, paragraphs)) > 3
        assert all(f" {' '.join(each)} " in printed for each in paragraphs if each)


def figures(text):
    return re.findall(r"(?<![\w.])\d+(?:[.,]\d+)*", text)


@pytest.fixture(scope="module")
def walker(browser, tmp_path_factory):
    with new_page(browser) as page:
        found = Walker(page, tmp_path_factory.mktemp("walks"))
        with found.stack:
            yield found


@pytest.fixture
def page(walker):
    walker.open("/")
    return walker.page


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    file = tmp_path_factory.mktemp("cohort") / COHORT
    table = prodroma.simulate(300).table
    table.assign(site=(table.id % 3).map("Site {}".format)).to_csv(file, index=False)
    return file


@pytest.fixture
def paquid(tmp_path):
    """Or else a simulated table with its columns."""
    if (file := SHARED / "data/paquid/paquid.csv").is_file():
        return file
    table, rng = clinic(400).drop(columns="amyloid"), np.random.default_rng(0)
    onset, left = rng.exponential(table.MMSE - 12), rng.uniform(2, 15, 400)
    table = table.assign(agedem=table.Age + np.minimum(onset, left), dem=(onset < left) * 1)
    table.to_csv(tmp_path / "paquid.csv", index=False)
    return tmp_path / "paquid.csv"


def main_analysis(folder):
    return json.loads((folder / "results.json").read_text("utf-8"))["analyses"][0]


def test_time_to_dementia_is_built_repeated_renamed_compared_and_deleted(
    walker, page, paquid, cli, tmp_path
):
    walker.ask_anew(paquid)
    choose(page, "Kind of outcome", "The time to an event")
    choose(page, "Event", "Time to dementia")
    tick(page, "#predictors", "Age")
    counts = walker.run()
    press(page, "Calculator: Time to dementia from age", "link")
    calculator = walker.place
    page.go_back()
    press(page, "Repeat with changes", "link")
    tick(page, "#predictors", "MMSE")
    walker.run()
    outcome = ("--outcome", "survival(age_at_dementia - age, ever_dementia)", *PLAIN)
    walker.agrees(cli("fit", paquid, *outcome, "--predictors", "age,mmse", "-o", tmp_path / "one"))
    assert counts == [main_analysis(tmp_path / "one")[key] for key in ("n", "events")]
    enter(page, "Name", "With the MMSE")
    go(page, "Rename")
    walker.outlasts()

    press(page, "Every run", "link")
    choose(page, "First", "Run 2")
    go(page, "Compare")
    expect(page.get_by_label("Compare with")).to_have_attribute("aria-invalid", "true")
    choose(page, "First", "Run 1")
    choose(page, "Compare with", "Run 2: With the MMSE")
    go(page, "Compare")
    sets = ("--set", 'predictor_sets={small=["age"], large=["age", "mmse"]}')
    cli("fit", paquid, *outcome, *sets, "-o", tmp_path / "both")
    (paired,) = json.loads((tmp_path / "both/results.json").read_text("utf-8"))["comparisons"]
    expected = "{estimate:.3f} ({low:.3f} to {high:.3f})".format(**paired["difference"])
    expect(page.locator(".total")).to_contain_text(expected.replace("-", "−"))
    walker.outlasts()

    press(page, "Delete run 2", "link")
    check(page)
    press(page, "Keep it", "link")
    press(page, "Delete", "link")
    go(page, "Yes, delete it")
    expect(page.locator(".listing li")).to_have_count(1)
    walker.open(calculator)
    enter(page, "Age, years", "80\n")
    expect(page.get_by_role("group", name="Risk at each horizon")).to_be_visible()
    expect(page.get_by_label("MMSE", exact=True)).to_have_count(0)
    check(page)


@pytest.mark.parametrize(
    ("choices", "typed", "outcome"),
    [
        ({"Kind of outcome": "One of several", "Classes": "Diagnosis"}, {}, "ordered(diagnosis)"),
        (
            {"Kind of outcome": "A worsening", "What worsens": "Diagnosis"},
            {},
            "worsens(diagnosis, 2)",
        ),
        (
            {"Kind of outcome": "A measure beyond", "Measure": "MMSE"},
            {"Cut-off of the measure": "27,5"},
            "mmse < 27.5",
        ),
        ({"Kind of outcome": "The value of", "Measure to predict": "MMSE"}, {}, "mmse"),
        (
            {"Kind of outcome": "The time until", "Score to follow": "MMSE"},
            {"Score that it reaches": "25"},
            "time_to(mmse < 25)",
        ),
        ({"Kind of outcome": "A typed"}, {"Outcome": "cdr_sb > 1"}, "cdr_sb > 1"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_kind_of_outcome(walker, page, cohort, cli, tmp_path, choices, typed, outcome):
    walker.ask_anew(cohort)
    for label, words in choices.items():
        choose(page, label, words)
    for label, text in typed.items():
        enter(page, label, text)
    tick(page, "#predictors", "Age", "APOE")
    people, *_ = walker.run()
    asked = ("--outcome", outcome, "--predictors", "age,apoe", *PLAIN)
    walker.agrees(cli("fit", cohort, *asked, "-o", tmp_path))
    assert people == main_analysis(tmp_path)["n"]
    walker.outlasts()


def test_sets_are_compared_across_sites_and_the_study_file_repeats_it(
    walker, page, cohort, cli, tmp_path
):
    walker.ask_anew(cohort)
    tick(page, "#predictors", "Age")
    tick(page, "#added", "APOE")
    choose(page, "Method", "Plain")
    choose(page, "How to validate", "Leave one site out")
    go(page, "Run the study")
    walker.finish()
    expect(page.get_by_role("link", name="Calculator:")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="Study file").press("Enter")
    download.value.save_as(tmp_path / "study.toml")
    shutil.copy(cohort, tmp_path)
    walker.agrees(cli("run", tmp_path / "study.toml", "-o", tmp_path / "results"))
    press(page, "Read the report", "link")
    expect(page.get_by_role("navigation", name="Contents")).to_be_visible()
    check(page)
    press(page, "Back to the run", "link")
    press(page, "Every run", "link")
    go(page, "Compare")
    (paired,) = json.loads((tmp_path / "results/results.json").read_text("utf-8"))["comparisons"]
    expect(page.locator(".total")).to_contain_text(f"{paired['difference']['estimate']:.3f}")
    walker.outlasts()


def test_a_markers_accuracy_and_a_later_change_of_the_amyloid_rule(
    walker, page, cohort, cli, tmp_path
):
    walker.ask_anew(cohort)
    press(page, "A marker's accuracy", "link")
    choose(page, "Marker", "Plasma p-tau217")
    enter(page, "Cut-off, or the lower of two", "0,3")
    enter(page, "Upper cut-off", "0,2")
    expect(page.get_by_role("alert")).to_contain_text("crossed")
    enter(page, "Upper cut-off", "0,5")
    walker.run("Measure its accuracy")
    asked = ("--marker", "plasma_ptau217", "--outcome", "amyloid", "--cutoffs", "0.3,0.5")
    walker.agrees(cli("accuracy", cohort, *asked, "-o", tmp_path))
    run = walker.place
    press(page, "Check the data", "link")
    choose(page, "Measure", "CSF Aβ42")
    enter(page, "Cut-off", "800")
    go(page, "Set the rule")
    check(page)
    walker.open(run)
    expect(page.get_by_text("has changed since this run")).to_be_visible()
    walker.outlasts()


def test_validation_on_a_second_file_whose_refusals_are_mended_on_its_page(
    walker, page, cli, tmp_path
):
    clinic().to_csv(tmp_path / "first.csv", index=False)
    second = clinic(seed=1).assign(patient_id=range(200), MMSE=lambda t: 30 - t.MMSE)
    second["csf_ab42"] = 1100 - 500 * (second.pop("amyloid") == "positive") + second.index % 50
    second.to_csv(tmp_path / "second.csv", index=False)
    walker.ask_anew(tmp_path / "first.csv")
    tick(page, "#predictors", "Age", "APOE", "MMSE")
    walker.run()
    unfold(page, "Validate it on a second file")
    page.get_by_label("The second cohort's files").set_input_files(tmp_path / "second.csv")
    go(page, "Upload")
    for label, text, button in [("Subtract from", "30", "Apply"), ("Cut-off", "800", "Set the")]:
        expect(page.get_by_label(label, exact=True)).to_have_attribute("aria-invalid", "true")
        check(page)
        enter(page, label, text)
        go(page, button)
    assert walker.run("Validate it") == [200, (second.csf_ab42 < 800).sum()]
    asked = ("--outcome", "amyloid", "--predictors", "age,apoe,mmse", *PLAIN)
    cli("fit", tmp_path / "first.csv", *asked, "-o", tmp_path / "model")
    mends = ("--set", "columns.mmse.formula=30 - MMSE", "--set", "amyloid.cutoff=800")
    model = tmp_path / "model"
    walker.agrees(cli("validate", model, tmp_path / "second.csv", *mends, "-o", tmp_path / "out"))
    walker.outlasts()


def test_a_change_its_forecast_its_funnel_and_the_planner_from_it(
    walker, page, cohort, cli, tmp_path
):
    walker.ask_anew(cohort)
    choose(page, "Kind of outcome", "A change")
    choose(page, "Score", "CDR sum")
    tick(page, "#who fieldset:has(> legend:text-is('Amyloid-positive'))", "Yes")
    tick(page, "#predictors", "Age", "CDR sum of boxes")
    unfold(page, "A trial, and its screening funnel")
    choose(page, "Also size a trial of", "CDR sum")
    choose(page, "Who would be approached", "Everyone")
    choose(page, "Blood test", "Plasma p-tau217")
    walker.run()
    funnel = 'where="amyloid or not amyloid", blood={marker="plasma_ptau217"}, confirm={}'
    trial = f'trial={{endpoint="cdr_sb", visits=[0, 1, 2], funnel={{{funnel}}}}}'
    asked = ("--outcome", "change(cdr_sb, 2)", "--where", "amyloid", "--predictors", "age,cdr_sb")
    run = tmp_path / "run"
    walker.agrees(cli("fit", cohort, *asked, *PLAIN, "--set", trial, "-o", run))
    check(page)

    press(page, "Plan the trial", "link")
    for fact in ("CDR sum of boxes", "Amyloid is present", "Difference in slopes"):
        expect(page.get_by_role("region", name="The run's trial")).to_contain_text(fact)
    enter(page, "Slowing of decline, %", "40")
    plan = json.loads(cli("plan", run, "--json", "--set", "slowing=0.4")[1])
    expect(page.locator(".total")).to_contain_text(f"{plan['funnel']['cost']:,.0f}")
    for stage, name in {"approach": "Approached", "confirm": "PET or CSF"}.items():
        people = plan["funnel"]["counts"][stage]
        expect(page.locator(".funnel li", has_text=name)).to_contain_text(f"{people:,.0f}")
    walker.outlasts()

    press(page, "Calculators", "link")
    check(page)
    press(page, "Change in CDR sum of boxes", "link")
    enter(page, "Age, years", "76")
    enter(page, "CDR sum of boxes", "3")
    unfold(page, "Earlier visits")
    enter(page, "Years ago", "1")
    enter(page, "CDR sum of boxes then", "1,5\n")
    visits = pd.DataFrame({"id": 1, "years": [0, 1], "age": [75, 76], "cdr_sb": [1.5, 3]})
    visits.to_csv(tmp_path / "visits.csv", index=False)
    said = cli("forecast", run, tmp_path / "visits.csv", "--years", "2")[1]
    (row,) = pd.read_csv(io.StringIO(said)).to_dict("records")
    band = f"from {row['low']:.4g} to {row['high']:.4g}"
    expect(page.locator("[data-headline]")).to_contain_text(band)
    expect(page.locator(".course .seen")).to_have_count(2)
    check(page)


def test_the_planners_cheapest_design_analyses_and_assurance(walker, page, cli):
    press(page, "Planner", "link")
    choose(page, "Analysis", "MMRM")
    unfold(page, "Assurance and interim looks")
    enter(page, "Assurance wanted, %", "75")
    expect(page.get_by_label("People behind")).to_have_attribute("aria-invalid", "true")
    check(page)
    enter(page, "People behind these figures", "200")
    enter(page, "Interim looks, %", "50")
    settings = ("analysis=mmrm", "assurance=0.75", "pilot=200", "looks=0.5")
    asked = ["plan", *(f"--set={each}" for each in settings)]
    printed, plan = " ".join(cli(*asked)[1].split()), json.loads(cli(*asked, "--json")[1])
    for start in ("The cheapest", "The fastest", "Controls needed", "Allowing for", "Interim"):
        sentence = re.search(rf"{start}.*?\.(?= [A-Z]|$)", printed)[0]
        expect(page.locator("#result")).to_contain_text(sentence)
    press(page, "Use the cheapest", "link")
    expect(page.locator(".total")).to_contain_text(f"{plan['cheapest']['cost']:,.0f}")
    for row in page.get_by_role("group", name="Cost by stage").locator("tbody tr").all()[:-1]:
        cells = row.locator("td").all_inner_texts()
        number, price, cost, _ = (float(each.replace(",", "")) for each in cells)
        assert number * price == pytest.approx(cost, abs=1 + price / 200)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download this design").press("Enter")
    inputs = pd.read_csv(download.value.path()).set_index("name").value
    assert inputs["Capacity, PET or CSF"] == "1000" and inputs["Assurance wanted"] == "75 %"
    walker.outlasts()


def test_a_typed_model_warns_explains_scores_a_table_and_is_removed(walker, page, cli, tmp_path):
    model, people = tmp_path / "mine.toml", tmp_path / "people.csv"
    model.write_text(
        """name = "Mine"\nsource = "Nobody (2026)"\npopulation = "People with MCI"
        where = "diagnosis == 'mci'"\nintercept = 5\n[coefficients]\nmmse = -0.2""",
        "utf-8",
    )
    people.write_text("id,Mini mental test\n1,18\n", "utf-8")
    press(page, "Calculators", "link")
    page.get_by_label("Model file").set_input_files(model)
    go(page, "Open its calculator")
    walker.outlasts()
    enter(page, "MMSE", "18")
    choose(page, "Diagnosis", "Dementia")
    press(page, "Calculate")
    said = cli("predict", model, people, "--set", "columns.mmse=Mini mental test")[1]
    expected = pd.read_csv(io.StringIO(said)).probability[0]
    expect(page.locator(".big")).to_have_text(f"{expected:.1%}")
    expect(page.locator("#result .note")).to_contain_text("population")
    expect(page.locator(".drivers li")).to_contain_text("+2.40")
    page.get_by_label("A table with a row").set_input_files(people)
    go(page, "Download the predictions")
    expect(page.get_by_label("Column", exact=True)).to_have_attribute("aria-invalid", "true")
    expect(page.locator(".big")).to_have_text(f"{expected:.1%}")
    check(page)
    enter(page, "Column", "Mini mental test")
    page.get_by_label("A table with a row").set_input_files(people)
    with page.expect_download() as download:
        press(page, "Download the predictions")
    assert pd.read_csv(download.value.path()).probability[0] == expected
    press(page, "Calculators", "link")
    press(page, "Remove mine.toml", "link")
    go(page, "Yes, delete it")
    expect(page.get_by_text("mine.toml")).to_have_count(0)


def test_a_run_on_a_zip_is_cancelled_resumed_and_deleted_without_trace(walker, page, tmp_path):
    with zipfile.ZipFile(tmp_path / "cohort.zip", "w") as archive:
        archive.writestr("clinic.csv", clinic(400).assign(note="UNPACKED").to_csv(index=False))
    study = walker.ask_anew(tmp_path / "cohort.zip")
    unfold(page, "More options")
    enter(page, "Repeats", "500")
    go(page, "Run the study")
    expect(page.get_by_text(re.compile(r"[1-9]\d* of \d+ fits"))).to_be_visible(timeout=PATIENCE)
    check(page)
    go(page, "Cancel")
    walker.outlasts()
    go(page, "Resume")
    expect(page.get_by_role("progressbar")).to_be_visible()
    walker.open(f"{study}/design")
    go(page, "Run the study")
    expect(page.get_by_role("alert")).to_contain_text("still running")
    check(page)
    go(page, "Cancel that run")
    assert walker.place == f"{study}/design"
    press(page, "Studies", "link")
    check(page)
    press(page, "Delete cohort.zip", "link")
    go(page, "Yes, delete it")
    left = [file for file in walker.folder.rglob("*") if file.is_file()]
    assert not any(b"UNPACKED" in file.read_bytes() for file in left)


def test_a_workspace_of_the_first_release_and_the_examples_of_the_api(browser, tmp_path):
    stored = ROOT / "tests/stored/format-1/workspace.tar.xz"
    shutil.unpack_archive(stored, tmp_path / "prodroma-workspace")
    with new_page(browser) as page, (walker := Walker(page, tmp_path)).stack:
        press(page, "Studies", "link")
        press(page, "simulated.csv", "link")
        press(page, "Predicting amyloid", "link")
        walker.outlasts()
        press(page, "Repeat with changes", "link")
        go(page, "Run the study")
        walker.finish()
        press(page, "Every run", "link")
        go(page, "Compare")
        expect(page.get_by_role("alert")).to_contain_text("from Prodroma 0.1.0")
        expect(page.get_by_label("First")).to_have_attribute("aria-invalid", "true")
        check(page)

        press(page, "API", "link")
        # The others need a file, or an id that is left blank so that nothing is deleted by chance.
        ready = page.locator("details:has(form:not([data-method=DELETE]):not(:has([type=file])))")
        assert ready.count() > 15
        for fold in ready.all():
            fold.locator("summary").press("Enter")
            fold.get_by_role("button", name="Send").press("Enter")
            expect(fold.locator("pre")).to_contain_text(re.compile(r"^20[02]"))
        check(page)
