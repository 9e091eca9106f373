import pytest

import prodroma

from serving import serving
from support import QUICK, ROOT, clinic

STORED = ROOT / "tests/stored/format-1"


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    prodroma.fit(clinic(), "amyloid", predictors=["age", "apoe", "mmse"], output=folder, **QUICK)
    return folder


@pytest.fixture(scope="session")
def server(tmp_path_factory, fitted):
    """Its models are a logistic one, one of change and one of time to an event."""
    models = [fitted, STORED / "change/model.json", STORED / "cox/model.json"]
    with serving(tmp_path_factory.mktemp("home"), *models, "--no-browser") as started:
        yield started


@pytest.fixture
def client(server):
    with server.client() as opened:
        yield opened
