"""Draws the README's pictures of the web app, from a simulated cohort. It needs Chromium.

python scripts/screenshots.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import prodroma

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def draw(link):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.goto(link)
        home = page.url
        page.goto(f"{home}calculator/model-1")
        page.get_by_label("Age, years").fill("76")
        page.get_by_label("APOE").select_option("e2/e4 or e3/e4")
        page.get_by_label("Delayed recall errors").fill("6")
        page.get_by_label("MMSE", exact=True).fill("28")
        page.get_by_role("button", name="Calculate").click()
        page.wait_for_selector(".big")
        page.screenshot(path=IMAGES / "calculator.png")
        page.goto(f"{home}planner?pilot=200&risk_cutoff=30&blood_sensitivity=90&selected=60")
        page.get_by_text("Searching…").wait_for(state="hidden")
        page.screenshot(path=IMAGES / "planner.png")


with tempfile.TemporaryDirectory() as folder:
    prodroma.fit(
        prodroma.simulate(900).table,
        "amyloid",
        where="diagnosis == 'mci'",
        predictors=["age", "apoe", "delayed_recall_errors", "mmse"],
        learners=["glm"],
        output=Path(folder, "run"),
    )
    command = [sys.executable, "-m", "prodroma", "serve", "run", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            draw(server.stdout.readline().split()[-1])
        finally:
            server.terminate()
