"""Fetching an open set. Every address here is that of a server on loopback."""

import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from prodroma.mri.library import open_sets
from prodroma.mri.library.stored import Member
from prodroma.mri.simulator import simulated_files
from prodroma.mri.step1_read.series import Person
from prodroma.mri.step4_measure import table
from prodroma.mri.step4_measure.scan import Measures
from prodroma.mri.structures import anatomy

from support import SHARED, needs_shared

SHIPPED = open_sets.open_sets()


class Server(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, str(self.headers)))
        content, fault = self.server.files[self.path.removeprefix("/ixi/")], self.server.fault
        fault = fault if "seg" in self.path else None
        self.send_response(404 if fault == "absent" else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"cut off": content[:99], "corrupt": content[::-1]}.get(fault, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    _, scan, labels = simulated_files("p1", 0, 1.25, crop=True)
    with HTTPServer(("127.0.0.1", 0), Server) as served:
        served.files = {"t1/p1.nii.gz": scan, "labels/p1_seg.nii.gz": labels}
        served.asked, served.fault = [], None
        address = f"http://127.0.0.1:{served.server_port}"
        digests = {name: hashlib.sha256(file).hexdigest() for name, file in served.files.items()}
        changes = {"files": digests, "labels": "_seg.nii.gz", "people": None, "address": address}
        small = {"ixi": SHIPPED["ixi"].model_copy(update=changes)}
        monkeypatch.setattr(open_sets, "open_sets", lambda: small)
        monkeypatch.setenv("PRODROMA_MRI_MIRROR", address)
        monkeypatch.setenv("PRODROMA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        (tmp_path / "mine.nii.gz").write_bytes(simulated_files("p2", 0, 1.25, crop=True)[1])
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


def test_nothing_is_fetched_without_a_yes(server, cli, monkeypatch):
    code, _, error = cli("mri", "grade", "mine.nii.gz")
    assert code == 2 and all(word in error for word in ("MB", "CC BY-SA", "--download"))
    assert "does not exist" in cli("mri", "grade", "absent.nii", "--download")[2]
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    assert cli("mri", "grade", "mine.nii.gz")[0] == 2 and not server.asked
    monkeypatch.setattr("typer.confirm", lambda offer, **_: "CC BY-SA" in offer)
    assert cli("mri", "grade", "mine.nii.gz")[0] == 0


def test_a_bad_download_is_not_kept_and_a_good_one_is(server, cli, tmp_path):
    for fault, reason in {"cut off": "no whole", "corrupt": "damaged", "absent": "404"}.items():
        server.fault = fault
        code, _, error = cli("mri", "grade", "mine.nii.gz", "--download")
        kept = [path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()]
        assert code == 2 and reason in " ".join(error.split()) and kept == ["p1.nii.gz"]
    server.fault = None
    assert cli("mri", "grade", "mine.nii.gz", "--download")[0] == 0
    assert cli("mri", "grade", "mine.nii.gz", "-o", "again")[0] == 0
    assert len(server.asked) == 5 and "mine" not in str(server.asked)
    assert pd.read_csv("again/grades.csv")["hippocampus_volume"][0] > 2000


@needs_shared
@pytest.mark.parametrize(("name", "folder"), [("ixi", "ixi-2mm"), ("miccai2012", "miccai2012")])
def test_the_digests_are_those_of_the_published_files(name, folder):
    found = {path.name: path for path in (SHARED / "data" / folder).rglob("*")}
    assert SHIPPED[name].address.split("/")[5] in found["SOURCE.md"].read_text("utf-8")
    for file, digest in SHIPPED[name].files.items():
        assert hashlib.sha256(found[file.split("/")[-1]].read_bytes()).hexdigest() == digest


@pytest.mark.parametrize("is_open", [True, False])
def test_an_open_set_gives_centiles_of_the_hippocampus_alone(is_open):
    rng, structures = np.random.default_rng(0), list(anatomy()["schemes"]["MUSE"])
    controls = [
        Member(
            scan=scan.name if is_open else f"own{i}.nii",
            person=Person(id=str(i), age=50 + i / 2),
            fingerprint="",
            spacing=1,
            labelled=True,
            measured=dict(zip(structures, rng.normal(3000, 300, 4), strict=True)),
        )
        for i, scan in enumerate(SHIPPED["ixi"].scans)
    ]
    measures = Measures(volumes=dict.fromkeys(structures, 3000), spacing=1)
    columns = table._volume_columns(Person(id="new", age=60), measures, controls)
    assert 30 < columns["hippocampus_centile"] < 70 and columns["entorhinal"] == 6000
    assert ("entorhinal_centile" in columns) != is_open
