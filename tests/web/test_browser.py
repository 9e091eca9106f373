"""The main pages in Chromium. test_walks.py goes through every analysis."""

import json
import re

import pandas as pd
import pytest
from playwright.sync_api import expect

import prodroma

from browsing import PATIENCE, PHONE, check, enter, go, new_page, press, tab_to, tick, unfold
from serving import serving
from support import clinic


@pytest.fixture
def blank(browser):
    with new_page(browser) as page:
        yield page


@pytest.fixture
def page(blank, server):
    blank.goto(server.link)
    return blank


def test_the_published_risk(page):
    enter(page, "Age, years", "95")
    tab_to(page, page.get_by_label("Normal cognition"))
    page.keyboard.press("ArrowDown")
    enter(page, "APOE", "No")
    enter(page, "Blood test", "Elecsys pTau217")
    enter(page, "Its reported result", "Pos")
    press(page, "Calculate")
    expect(page.get_by_role("alert")).to_contain_text("cover ages 50 to 90")
    expect(page.get_by_label("Age, years")).to_have_attribute("aria-invalid", "true")

    page.get_by_label("Age, years").fill("72,5")
    risk = prodroma.risk(72.5, "mci", "3/3", blood_test="elecsys-ptau217", blood_result="positive")
    expect(page.locator(".big")).to_have_text(f"{risk.probability:.1%}")
    expect(page.locator(".people .on")).to_have_count(round(100 * risk.probability))
    for words in ("Jansen", "Second-hand", "independent of age", "research use"):
        expect(page.locator("#result")).to_contain_text(words)
    check(page)

    page.get_by_text("Use a memory score instead").click()
    page.get_by_label("APOE").select_option("3/4")
    page.get_by_label("Start from").select_option("recall_errors")
    page.get_by_label("Delayed recall errors").fill("6")
    expect(page.locator("#result")).to_contain_text("not the authors' model")
    expect(page.locator("#result")).not_to_contain_text("Jansen")


def test_the_calculator_with_its_print_view_and_batch(page, fitted, tmp_path):
    press(page, "Calculators", "link")
    check(page)
    press(page, "Model of amyloid", "link")
    expect(page.get_by_label("MMSE", exact=True)).to_have_accessible_description(
        re.compile("0 to 30.*Lower is worse")
    )
    for label, text in {"Age, years": "74", "APOE": "e4", "MMSE": "26"}.items():
        enter(page, label, text)
    page.keyboard.press("Enter")
    found = prodroma.calculate(fitted, {"age": 74, "apoe": "4/4", "mmse": 26})
    expect(page.locator(".big")).to_have_text(f"{found.probability:.1%}")
    expect(page.locator(".people use")).to_have_count(100)
    expect(page.get_by_role("row", name="This probability")).to_contain_text(
        f"{found.at_this_probability.sensitivity.estimate:.0%}"
    )
    expect(page.locator(".drivers li").first).to_contain_text("APOE")
    check(page)

    page.emulate_media(media="print")
    expect(page.get_by_role("button", name="Calculate")).to_be_hidden()
    expect(page.get_by_text("For: Age 74 years")).to_be_visible()
    page.emulate_media(media="screen")

    clinic(30).drop(columns="MMSE").to_csv(tmp_path / "short.csv", index=False)
    page.get_by_label("A table with a row").set_input_files(tmp_path / "short.csv")
    press(page, "Download the predictions")
    expect(page.locator("#batch .problem")).to_contain_text("short.csv")
    expect(page.get_by_label("Age, years")).to_have_value("74")
    expect(page.locator(".big")).to_have_text(f"{found.probability:.1%}")

    clinic(30).to_excel(tmp_path / "people.xlsx", index=False)
    page.get_by_label("A table with a row").set_input_files(tmp_path / "people.xlsx")
    with page.expect_download() as download:
        press(page, "Download the predictions")
    expected = prodroma.predict(fitted, clinic(30)).probability.tolist()
    assert pd.read_csv(download.value.path()).probability.tolist() == pytest.approx(expected)


def test_earlier_visits_are_plotted_and_the_page_has_one_answer(page, client):
    page.goto(f"{page.url}calculator/model-5")
    page.get_by_label("Age, years").fill("76")
    page.get_by_label("MMSE", exact=True).fill("23")
    page.get_by_text("Earlier visits").click()
    page.get_by_role("button", name="Add another visit").click()
    earlier = [{"years_ago": 1, "mmse": 26}, {"years_ago": 2.5, "mmse": 29}]
    for number, visit in enumerate(earlier, 1):
        fields = page.get_by_role("group", name=f"Earlier visit {number}")
        fields.get_by_label("Years ago").fill(str(visit["years_ago"]))
        fields.get_by_label("MMSE then").fill(str(visit["mmse"]))
    page.keyboard.press("Enter")
    expect(page.locator(".course .seen")).to_have_count(3)
    asked = {"values": {"age": 76, "mmse": 23}, "earlier": earlier}
    change = client.post("/api/models/model-5/calculate", json=asked).json()["prediction"]
    expect(page.get_by_text(f"−{-change:.3g} (worse)", exact=True)).to_have_count(2)
    check(page)


def read_the_cohort(page, file):
    press(page, "Studies", "link")
    page.get_by_label("Drop in").set_input_files(file)
    go(page, "Upload")
    press(page, "Use it: Gender", "link")
    enter(page, "Codes", "1 = male, 2 = female")
    go(page, "Apply")
    enter(page, "Cut-off", "800")
    go(page, "Set the rule")
    expect(page.get_by_role("img", name="Histogram of CSF")).to_be_visible()


def plan_a_trial(page, cli):
    def shows(*settings):
        plan = json.loads(cli("plan", "--json", *(f"--set={each}" for each in settings))[1])
        expect(page.locator(".total")).to_contain_text(f"{plan['funnel']['cost']:,.0f}")
        expect(page.locator(".tiles dd").first).to_contain_text(f"{plan['per_arm']:,}")
        return plan

    press(page, "Planner", "link")
    shows()
    tab_to(page, page.get_by_label("Slowing of decline, slider"))
    page.keyboard.press("ArrowRight")
    enter(page, "Duration, years", "1,5")
    unfold(page, "Prices and capacities")
    enter(page, "Price, PET or CSF", "3,000")
    settings = ["slowing=0.26", "duration=1.5", "prices.confirm=3000"]
    shows(*settings)
    page.reload()
    press(page, "Risk", "link")
    page.go_back()
    plan = shows(*settings)
    enter(page, "Name for this design", "Plain")
    go(page, "Save")
    press(page, "Use the cheapest", "link")
    expect(page.locator(".total")).to_contain_text(f"{plan['cheapest']['cost']:,.0f}")
    enter(page, "Set beside", "Plain")
    expect(page.get_by_role("group", name="Side by side")).to_contain_text(
        f"{plan['funnel']['cost']:,.0f}"
    )
    check(page)
    page.emulate_media(media="print")
    expect(page.get_by_text("Capacity, PET or CSF: 1000")).to_be_visible()
    page.emulate_media(media="screen")
    return plan


def test_work_from_an_empty_workspace_outlasts_a_reload_and_a_restart(blank, cli, tmp_path):
    page, table = blank, clinic()
    table["Gender"] = table.Gender.map({"M": 1, "F": 2})
    table["csf_ab42"] = 1100 - 500 * (table.pop("amyloid") == "positive") + table.index % 50
    table.to_csv(tmp_path / "clinic.csv", sep=";", decimal=",", index=False)
    events = (table.csf_ab42 < 800).sum()
    with serving(tmp_path, "--no-browser") as server:
        page.goto(server.link)
        plan = plan_a_trial(page, cli)
        read_the_cohort(page, tmp_path / "clinic.csv")
        expect(page.locator("#amyloid")).to_contain_text(f"{events} of 200 are positive")
        check(page)
        press(page, "Next", "link")
        tick(page, "#predictors", "Age", "Sex", "APOE")
        enter(page, "Method", "Plain")
        unfold(page, "More options")
        enter(page, "Repeats", "1")
        expect(page.locator("#result")).to_contain_text("from age, sex and APOE")
        expect(page.locator("#result dd")).to_have_text(["200", str(events)])
        check(page)
        go(page, "Run the study")
        expect(page.get_by_role("progressbar")).to_be_visible()

    with serving(tmp_path, "--no-browser") as server:
        page.goto(server.link)
        press(page, "Planner", "link")
        press(page, "Plain", "link")
        expect(page.locator(".total")).to_contain_text(f"{plan['funnel']['cost']:,.0f}")
        press(page, "Studies", "link")
        expect(page.get_by_text("run 1 interrupted")).to_be_visible()
        press(page, "clinic.csv", "link")
        press(page, "Predicting amyloid from age, sex and APOE", "link")
        go(page, "Resume")
        page.reload()
        expect(page.get_by_role("link", name="Read the report")).to_be_visible(timeout=PATIENCE)
        check(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="Study file").click()
        download.value.save_as(tmp_path / "study.toml")
        auc = prodroma.run(tmp_path / "study.toml", jobs=1, progress=False).performance["auc"]
        press(page, "Read the report", "link")
        expect(page.locator(".tiles b").first).to_have_text(f"{auc.estimate:.2f}")
        page.get_by_role("navigation", name="Contents").get_by_text("Performance").click()
        expect(page.get_by_role("heading", name="Performance").first).to_be_in_viewport()
        press(page, "Back to the run", "link")
        with page.expect_request(lambda sent: "like=1" in (sent.post_data or "")):
            press(page, "Repeat with changes", "link")
        expect(page.locator("#predictors").get_by_label("Sex")).to_be_checked()
        page.go_back()
        press(page, "Delete", "link")
        go(page, "Yes, delete it")
        expect(page.get_by_text("None yet.")).to_be_visible()


def test_the_examples_of_the_api_page_run(page):
    press(page, "API", "link")
    for route in ("POST /api/risk", "GET /api/risk", "/calculate"):
        fold = page.locator("details", has=page.locator("summary", has_text=route))
        unfold(page, route)
        fold.get_by_role("button", name="Send").press("Enter")
        expect(fold.locator("pre")).to_contain_text(re.compile(r'^200[\s\S]*"probability": 0\.'))
    check(page)


def test_the_forms_work_without_javascript(browser, server):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(server.link)
        page.get_by_label("Age, years").fill("70")
        page.get_by_label("Normal cognition").check()
        page.get_by_role("button", name="Calculate").click()
        expect(page.locator(".big")).to_have_text("23.1%")


def test_the_link_works_from_the_private_file_that_opens_it(browser, server, tmp_path):
    """The browser takes that for a visit from another site."""
    opener = tmp_path / "open.html"
    opener.write_text(f'<meta http-equiv="refresh" content="0;url={server.link}">', "utf-8")
    with browser.new_context(viewport=PHONE) as context:
        page = context.new_page()
        page.goto(opener.as_uri())
        expect(page.get_by_role("heading", name="How likely is brain amyloid?")).to_be_visible()
        page.goto(server.address)
        expect(page.get_by_role("alert")).to_contain_text("Open the link")
        check(page)
