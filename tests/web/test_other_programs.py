"""The calculator behind nginx, and a table that goes through LibreOffice and back."""

import io
import shutil
import socket
import subprocess
from contextlib import suppress

import httpx
import pandas as pd
import pytest

import prodroma

from serving import csv, wait_for
from support import clinic

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
SOFFICE = shutil.which("soffice")
PROXY = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{
    listen 127.0.0.1:{port};
    client_max_body_size 20m;
    location / {{ proxy_pass {address}; proxy_set_header Host $http_host; }}
  }}
}}
"""


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_a_calculator_behind_nginx(public, fitted, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "nginx.conf").write_text(PROXY.format(port=port, address=public.address), "utf-8")
    command = [NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    # As a browser sends them to a proxy that ends TLS.
    headers = {"host": "clinic.example", "origin": "https://clinic.example"}
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False)

    def home():
        assert proxy.poll() is None
        with suppress(httpx.ConnectError):
            return client.get("/", timeout=60).text

    with subprocess.Popen(command) as proxy, client:
        try:
            assert 'action="/calculator/model-1"' in wait_for(home)
            assert client.get("/static/app.js").status_code == 200
            person = {"age": 74, "apoe": "3/4", "mmse": 26}
            form = {f"value:{name}": value for name, value in person.items()}
            shown = client.post("/calculator/model-1", data=form, timeout=60).text
            assert f"{prodroma.calculate(fitted, person).probability:.1%}" in shown
            files = {"file": ("people.csv", csv(clinic(30)))}
            rows = client.post("/api/models/model-1/predict", files=files, timeout=60).json()
            assert len(rows) == 30
            assert client.get("/", headers={"host": "other.example"}).status_code == 400
        finally:
            proxy.terminate()


@pytest.mark.skipif(not SOFFICE, reason="LibreOffice is not installed")
def test_a_semicolon_table_goes_through_libreoffice_and_back(client, fitted, tmp_path):
    """Opened and saved as in Germany. Numbers must stay numbers, and a formula must stay text."""
    people = clinic(30)
    people.loc[0, "patient_id"] = "=1+1"

    def scored(content):
        files = {"file": ("people.csv", content)}
        return client.post("/calculator/model-1/batch", files=files).content

    sent = people.to_csv(sep=";", decimal=",", index=False).encode()
    (tmp_path / "people.csv").write_bytes(sent)
    (tmp_path / "scores.csv").write_bytes(scored(sent))
    # Semicolons, double quotes, UTF-8, from the first line, in German; text is saved in quotes.
    german = "59,34,76,1,,1031"
    command = [SOFFICE, f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += [f"--infilter=CSV:{german}", "--convert-to", "xlsx", "people.csv", "scores.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=240)

    expected = pytest.approx(prodroma.predict(fitted, clinic(30)).probability.tolist(), abs=1e-6)
    sheet = pd.read_excel(tmp_path / "scores.xlsx", engine="openpyxl")
    assert sheet.probability.tolist() == expected and sheet.iloc[0, 0] == "'=1+1"
    files = {"file": ("people.xlsx", (tmp_path / "people.xlsx").read_bytes())}
    again = client.post("/calculator/model-1/batch", files=files).content
    assert (
        pd.read_csv(io.BytesIO(again), sep=None, engine="python").probability.tolist() == expected
    )
