"""Using the pages in Chromium: by keyboard, at phone width, under axe, with no outside request."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 360, "height": 740}
PATIENCE = 240_000
# A folder for a picture of every page that is checked, at both widths.
PICTURES = os.environ.get("PRODROMA_PICTURES")

expect.set_options(timeout=30_000)


@contextmanager
def new_page(browser):
    with browser.new_context(viewport=PHONE) as context:
        page, faults = context.new_page(), []
        allowed = ("http://127.0.0.1:", "data:")
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(allowed) or faults.append(r.url))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        yield page
        assert not faults


def check(page):
    """Nothing may overflow, and axe may find nothing."""
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    found = Axe().run(page, options={"preload": False, "resultTypes": ["violations"]})
    assert not found.violations_count, found.generate_report()
    if PICTURES:
        number, title = len([*Path(PICTURES).glob("*-360.png")]), re.sub(r"\W+", "_", page.title())
        for size in (DESKTOP, PHONE):
            page.set_viewport_size(size)
            name = f"{number:02}-{title[:30]}-{size['width']}.png"
            page.screenshot(path=Path(PICTURES, name), full_page=True)


def tab_to(page, target):
    """From the control before it in the page, which shows that Tab reaches it."""
    target.focus()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Tab")
    expect(target).to_be_focused()


def press(page, name, role="button"):
    tab_to(page, page.get_by_role(role, name=name).first)
    if role == "link":
        with page.expect_navigation():
            page.keyboard.press("Enter")
    else:
        page.keyboard.press("Enter")


def enter(page, label, text):
    """Into a box, or as the first letters of a choice."""
    tab_to(page, page.get_by_label(label, exact=True))
    page.keyboard.type(text)


def unfold(page, summary):
    tab_to(page, page.locator("summary", has_text=summary).first)
    page.keyboard.press("Enter")


def go(page, name):
    """A button that leads to another page."""
    with page.expect_navigation():
        press(page, name)


def tick(page, group, *labels):
    for label in labels:
        box = page.locator(group).get_by_label(label, exact=True)
        folded = box.locator("xpath=ancestor::details[not(@open)]/summary")
        while folded.count():
            folded.first.press("Enter")
        tab_to(page, box)
        page.keyboard.press("Space")


def choose(page, label, words):
    """With the arrow keys, since several choices may start with the same letters."""
    choices = page.get_by_label(label, exact=True)
    tab_to(page, choices)
    listed = map(str.lower, choices.locator("option").all_text_contents())
    page.keyboard.press("Home")
    for _ in range(next(k for k, each in enumerate(listed) if each.startswith(words.lower()))):
        page.keyboard.press("ArrowDown")
