import os
import shutil
import subprocess

import pytest
from histories import memory_clinic
from playwright.sync_api import sync_playwright

import prodroma
from prodroma.api.run_folder import Run
from prodroma.web import runner, runs

from serving import opened, serving
from support import QUICK, ROOT, clinic

STORED = ROOT / "tests/stored/format-1"


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    prodroma.fit(clinic(), "amyloid", predictors=["age", "apoe", "mmse"], output=folder, **QUICK)
    return folder


@pytest.fixture(scope="session")
def forecasting(tmp_path_factory):
    path = tmp_path_factory.mktemp("forecasting") / "model.json"
    run = prodroma.fit(memory_clinic(150), "change(mmse, 2)", predictors=["age", "mmse"], **QUICK)
    path.write_bytes(prodroma.load_model(run).to_json())
    return path


@pytest.fixture(scope="session")
def server(tmp_path_factory, fitted, forecasting):
    """Its models are a logistic one, stored ones of change, time and classes, and a forecast."""
    models = [fitted, STORED / "change/model.json", STORED / "cox/model.json"]
    models += [STORED.with_name("format-2") / "classes/model.json", forecasting]
    home = tmp_path_factory.mktemp("home")
    with serving(home, *models, "--no-browser", env=os.environ | {"TMPDIR": str(home)}) as started:
        yield started


@pytest.fixture
def client(server):
    with server.client() as opened:
        yield opened


@pytest.fixture
def app(tmp_path, monkeypatch):
    """Runs are made at once, in this process and with a bare report, for speed."""

    def start(self, study, make):
        run = make()
        runner._make(run, study.data, False)
        return run

    bare = {"report.html": b"<main></main>"}
    monkeypatch.setattr(runs.Runs, "start", start)
    monkeypatch.setattr(Run, "_report", bare)
    monkeypatch.setattr("prodroma.api.accuracy.Accuracy._report", bare)
    monkeypatch.setattr("prodroma.report.document.figure_files", lambda *_: {})
    return opened(tmp_path)


# Playwright keeps an event loop running, which tests of other modules must not meet.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture(scope="session")
def public(tmp_path_factory, fitted):
    """A calculator alone. Its folder is also its temporary one."""
    home = tmp_path_factory.mktemp("public")
    arguments = ("--calculator", fitted, "--no-browser", "--allow-host", "clinic.example")
    options = {"stderr": subprocess.STDOUT, "env": os.environ | {"TMPDIR": str(home)}}
    with serving(home, *arguments, **options) as started:
        yield started
        started.process.terminate()
        log = started.process.stdout.read()
    assert "ZQX" not in log and "model-1" not in log, "it logged what was entered"
