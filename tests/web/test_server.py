"""The running server, as a script sees it: its numbers, its guards and its limits."""

import io
import json
import os
import re
import stat
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import UploadFile

import prodroma
from prodroma.web.uploads import TABLES, plain_name

from serving import csv, ended, problem_in, serving, upload, wait_for
from support import ROOT, clinic

TYPED = ROOT / "tests/stored/format-1/typed"
PERSON = {"age": 74, "apoe": "3/4", "mmse": 26}
QUICK_KEYS = {"outcome": "amyloid", "model": {"learners": "glm"}, "validation": {"repeats": 1}}
AWKWARD = "my clinic, A&B [v2].csv"
MARKUP = "<img src=x onerror=alert(1)>"


def test_the_web_the_command_line_and_python_give_the_same_numbers(client, cli, fitted, tmp_path):
    asked = {
        "age": 72,
        "stage": "mci",
        "apoe": "3/4",
        "blood_test": "elecsys-ptau217",
        "blood_result": "negative",
    }
    options = [
        part for key, value in asked.items() for part in (f"--{key}".replace("_", "-"), value)
    ]
    risk = prodroma.risk(**asked)
    assert client.post("/api/risk", json=asked).json() == risk.model_dump(mode="json")
    assert client.get("/api/risk", params=asked).json() == json.loads(
        cli("risk", *options, "--json")[1]
    )
    assert f"{risk.probability:.1%}" in client.post("/", data=asked).text

    people = tmp_path / "people.csv"
    people.write_bytes(csv(pd.DataFrame([PERSON, PERSON | {"age": 60}])))
    expected = prodroma.predict(fitted, people)
    one = client.post("/api/models/model-1/calculate", json={"values": PERSON}).json()
    assert one["probability"] == pytest.approx(expected.probability[0], abs=1e-12)
    files = {"file": ("people.csv", people.read_bytes())}
    assert (
        client.post("/calculator/model-1/batch", files=files).text
        == cli("predict", fitted, people)[1]
    )
    rows = client.post("/api/models/model-1/predict", files=files).json()
    assert [row["high"] for row in rows] == pytest.approx(expected.high.tolist())

    trial = {"slope": 0.5, "slope_variance": 0.1, "residual_variance": 0.16, "slowing": 0.3}
    sized = client.post("/api/power", json=trial | {"visits": [0, 1, 2]}).json()
    assert sized == prodroma.power(**trial, visits=[0, 1, 2]).model_dump()
    assert client.post("/api/plan", json=trial).json() == prodroma.plan(**trial).model_dump(
        mode="json"
    )


def test_without_the_token_every_route_is_closed(server, client):
    study = upload(client, clinic())
    paths = client.get("/openapi.json").json()["paths"]
    routes = [
        (m, p.replace("/studies/{study}", study)) for p, methods in paths.items() for m in methods
    ]
    routes += [
        ("GET", p) for p in ("/", "/studies", study, f"{study}/runs/1/report", "/docs", "/?token=é")
    ]
    with httpx.Client(
        base_url=server.address, trust_env=False, headers={"authorization": "Bearer x"}
    ) as other:
        assert {other.request(method, path).status_code for method, path in routes} == {403}
        assert other.get(f"/static/..{study}".replace("..", "%2e%2e")).status_code == 404


def test_the_link_sets_a_cookie_that_no_other_local_server_would_be_sent(server):
    with httpx.Client(follow_redirects=True, trust_env=False) as browser:
        home = browser.get(server.link)
        assert home.status_code == 200 and "token" not in str(home.url)
        assert "HttpOnly" in home.history[0].headers["set-cookie"]
        assert "cookie" not in browser.build_request("GET", f"{server.address}/").headers
        assert browser.get(f"{home.url}studies").status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "elsewhere.example"},
        {"origin": "https://elsewhere.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_other_sites_are_refused_even_with_the_token(client, headers):
    assert client.get("/api/studies").status_code == 200
    assert client.get("/api/studies", headers=headers).status_code in (400, 403)
    assert client.post("/studies/example", headers=headers).status_code in (400, 403)


def test_only_a_calculator_may_leave_loopback(server, cli):
    listening = {c.laddr.ip for c in psutil.Process(server.process.pid).net_connections()}
    assert listening == {"127.0.0.1"}
    status, _, said = cli("serve", "--host", "0.0.0.0", "--no-browser")
    assert status == 2 and "--calculator" in said


def test_requests_past_a_limit_are_refused_at_once(server, client):
    connection = HTTPConnection(server.address.removeprefix("http://"))
    headers = {"content-length": str(3 << 30), "content-type": "multipart/form-data; boundary=b"}
    connection.request("POST", "/api/studies", headers=headers | dict(client.headers))
    reply = connection.getresponse()
    assert reply.status == 413 and b"2 GiB" in reply.read()
    connection.close()
    as_json = {"content-type": "application/json"}
    assert (
        client.post(
            "/api/risk", content=iter([b" " * (1 << 20), b"{}"]), headers=as_json
        ).status_code
        == 413
    )
    many = [("files", (f"{n}.csv", b"age\n70\n")) for n in range(201)]
    assert "200 files" in client.post("/api/studies", files=many).json()["detail"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/risk", "{"),
        ("/api/risk", "[" * 5000),
        ("/api/risk", '{"age": NaN, "stage": "mci"}'),
        ("/api/risk", '{"age": 70, "stage": "\\ud800"}'),
        ("/api/plan", '{"slope": 1e308}'),
        ("/api/plan", '{"earlier_visits": [-1]}'),
        ("/api/power", '{"slope": 1}'),
        ("/api/models/model-1/calculate", '{"values": {"age": [1]}}'),
        ("/api/models/model-1/calculate", '{"values": {"age": 1e400, "apoe": "\\ud800"}}'),
        ("/api/models/nothing/calculate", '{"values": {}}'),
        ("/api/studies/nothing/run", "{}"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_request_gets_a_plain_message(client, path, body):
    reply = client.post(path, content=body, headers={"content-type": "application/json"})
    assert 400 <= reply.status_code < 500 and isinstance(reply.json()["detail"], str)


def test_no_request_names_a_path_on_the_server(server, client):
    asked = {"age": 70, "stage": "mci", "blood_result": "positive"}
    reply = client.post("/api/risk", json=asked | {"blood_test": str(TYPED / "blood-test.toml")})
    assert "no blood test" in reply.json()["detail"]
    study = upload(client, clinic(), "../../../outside.csv")
    [stored] = server.folder.parent.rglob("outside.csv")
    assert stored.parent == server.folder / "prodroma-workspace" / study.lstrip("/")
    assert os.name == "nt" or stat.S_IMODE(stored.parent.stat().st_mode) == 0o700
    reply = client.post(f"/api{study}/run", json={"keys": QUICK_KEYS | {"data": str(stored)}})
    assert "data cannot be set" in reply.json()["detail"]
    for path, field, name in (
        ("/calculator", "file", "m.json"),
        ("/blood-tests", "file", "t.toml"),
        ("/studies", "files", "c.xlsx"),
    ):
        reply = client.post(path, files={field: (name, b"{ damaged")})
        assert (
            reply.status_code == 422 and name in reply.text and str(server.folder) not in reply.text
        )
    client.delete(f"/api{study}")
    assert not stored.parent.exists()


@given(st.text(max_size=300))
def test_any_file_name_becomes_a_plain_one(stem):
    name = plain_name(UploadFile(io.BytesIO(), filename=f"{stem}x.CSV"), TABLES)
    assert re.fullmatch(r"[^./\\:\x00][^/\\:\x00]*\.CSV", name) and len(name.encode()) < 255


def test_names_and_cells_stay_text_and_the_study_file_repeats_the_run(client, tmp_path):
    table = clinic(150).rename(columns={"MMSE": MARKUP})
    table["=1+1"] = ["=cmd()", MARKUP, "plain"] * 50
    table.loc[0, "patient_id"] = "=HYPERLINK(1)"
    study = upload(client, table, AWKWARD)
    design = {
        "outcome": "amyloid",
        "predictors": ["age", MARKUP, "=1+1"],
        "learner": "glm",
        "repeats": "1",
    }
    assert client.post(f"{study}/design", data=design).status_code == 303
    assert ended(client, study)["state"] == "finished"
    run = f"{study}/runs/1"
    calculator = f"/calculator/{study.rpartition('/')[2]}-0"
    for path in (study, f"{study}/design", f"{study}/runs", run, f"{run}/report", calculator):
        page = client.get(path).text
        assert "&lt;img" in page and MARKUP not in page

    shared = zipfile.ZipFile(io.BytesIO(client.get(f"{run}/results.zip").content))
    assert "report.html" in shared.namelist()
    # With its digits: three letters alone turn up in pictures by chance.
    assert not any(re.search(rb"ZQX\d{4}", shared.read(name)) for name in shared.namelist())
    whole = zipfile.ZipFile(io.BytesIO(client.get(f"{run}/results.zip?private=true").content))
    scored = client.post(
        f"{calculator}/batch", files={"file": ("a.csv", csv(table))}, data={"explain": "on"}
    )
    sheets = [scored.content, *(whole.read(n) for n in whole.namelist() if n.endswith(".csv"))]
    cells = {
        c
        for s in sheets
        for c in pd.read_csv(io.BytesIO(s), header=None, dtype=str).stack().dropna()
    }
    assert "'=HYPERLINK(1)" in cells and not any(cell.startswith("=") for cell in cells)

    (tmp_path / AWKWARD).write_bytes(csv(table))
    (tmp_path / "study.toml").write_bytes(client.get(f"{run}/study.toml").content)
    again = prodroma.run(tmp_path / "study.toml", progress=False).results
    kept = client.get(f"/api{study}/results").json()
    assert kept == again.model_dump(mode="json") | {"inputs": kept["inputs"]}


def test_a_run_is_cancelled_and_deleted_and_fifty_clients_are_served_meanwhile(server, client):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("clinic.csv", csv(clinic(400).assign(note="UNPACKED")))
    files = {"files": ("cohort.zip", packed.getvalue())}
    study = "/studies/" + client.post("/api/studies", files=files).json()["id"]
    long = QUICK_KEYS | {"model": {"learners": ["glm", "rf"]}, "validation": {"repeats": 300}}
    assert client.post(f"/api{study}/run", json={"keys": long}).json()["state"] == "running"
    wait_for(lambda: client.get(f"/api{study}").json()["done"])
    assert "still running" in client.post(f"/api{study}/run", json={"keys": long}).json()["detail"]

    def ask(age):
        reply = client.post("/api/models/model-1/calculate", json={"values": PERSON | {"age": age}})
        return reply.json()["probability"]

    with ThreadPoolExecutor(50) as clients:
        together = list(clients.map(ask, range(45, 95)))
    assert together == [ask(age) for age in range(45, 95)] and len(set(together)) == 50
    processes = psutil.Process(server.process.pid).children(recursive=True)
    assert client.post(f"/api{study}/cancel").json()["state"] == "cancelled"
    assert processes
    wait_for(lambda: not psutil.Process(server.process.pid).children(recursive=True))
    assert client.get(f"/api{study}/results").status_code == 404
    assert "Resume" in client.get(f"{study}/runs/1").text
    client.delete(f"/api{study}")
    # The server's temporary folder is in there too.
    left = [file for file in server.folder.rglob("*") if file.is_file()]
    assert not any(b"UNPACKED" in file.read_bytes() for file in left)


def test_a_study_that_cannot_start_says_why_and_keeps_what_was_typed(client):
    study = upload(client, clinic())
    for design, reason in [
        ({"outcome": "amyloyd"}, "Did you mean"),
        ({"outcome": "amyloid", "more": "strata = [sex]"}, "Further keys"),
        ({"outcome": "amyloid", "more": "a = " + "[" * 5000}, "nested too deeply"),
        ({"recipe": "shafiee-2021"}, "clinic.csv"),
    ]:
        reply = client.post(f"{study}/design", data=design)
        assert reply.status_code == 422 and reason in problem_in(reply)
    assert 'value="amyloyd"' in client.post(f"{study}/design", data={"outcome": "amyloyd"}).text


def test_a_cohort_that_cannot_be_read_yet_is_mended_on_its_page(client):
    table = clinic().assign(MMSE=lambda t: t.MMSE.mask(t.index == 3, 99))
    study = upload(client, table)
    assert "clinic.csv" in problem_in(client.get(study))
    refused = client.post(f"{study}/settings", data={"settings": "output=elsewhere"})
    assert refused.status_code == 422 and "Unknown key" in problem_in(refused)
    client.post(f"{study}/settings", data={"settings": "columns.mmse.missing=99"})
    client.post(study, data={"column": "patient_id", "holds": "id"})
    found = client.get(f"/api{study}/inspection").json()
    assert found["people"] == 200 and not found["problems"]


def test_an_upload_may_have_a_code_book_and_an_encoding(client):
    table = clinic().assign(Gender=lambda t: t.Gender.map({"F": 1, "M": 2}), Врач=1)
    book = json.dumps({"Gender": {"Levels": {"1": "female", "2": "male"}}})
    files = [
        ("files", ("choices.csv", table.to_csv(index=False).encode("cp1251"))),
        ("files", ("choices.json", book)),
    ]
    study = client.post("/studies", files=files, data={"encoding": "cp1251"}).headers["location"]
    assert "Врач" in client.get(study).text
    found = client.get(f"/api{study}/inspection").json()
    assert "sex" in [each["name"] for each in found["variables"]]


def test_a_scored_table_is_refused_mended_and_sent_as_asked(client, fitted):
    table = clinic(30).assign(MMSE=lambda t: 30 - t.MMSE)
    files, address = {"file": ("new.csv", csv(table))}, "/calculator/model-1/batch"
    assert "reverse" in problem_in(client.post(address, files=files))
    assert "Unknown key" in problem_in(
        client.post(address, files=files, data={"settings": "output=p.csv"})
    )
    asked = {"settings": "--set 'columns.mmse.formula=30 - MMSE'", "format": "xlsx"}
    found = pd.read_excel(
        io.BytesIO(client.post(address, files=files, data=asked).content), engine="openpyxl"
    )
    assert list(found.probability) == pytest.approx(
        list(prodroma.predict(fitted, clinic(30)).probability)
    )


def test_a_column_that_only_looks_like_a_variable_can_be_told_apart(client):
    study = upload(client, clinic())

    def recognised():
        return {each["name"] for each in client.get(f"/api{study}/inspection").json()["variables"]}

    client.post(study, data={"column": "MMSE", "holds": "other"})
    assert "mmse" not in recognised() and 'value="own_mmse"' in client.get(f"{study}/design").text
    client.post(study, data={"undo": "own_mmse"})
    assert "mmse" in recognised()


def test_own_models_and_blood_tests_are_uploaded_used_and_removed(client):
    added = client.post(
        "/blood-tests", files={"file": ("t.toml", (TYPED / "blood-test.toml").read_bytes())}
    )
    test = added.headers["location"].rpartition("=")[2]
    asked = {"age": 70, "stage": "normal", "blood_test": test, "blood_result": "positive"}
    assert client.post("/api/risk", json=asked).json()["likelihood_ratio"][
        "estimate"
    ] == pytest.approx(8)
    client.post(f"/blood-tests/{test}/delete")
    assert test not in client.get("/api/blood-tests").json()
    page = client.post(
        "/calculator", files={"file": ("m.toml", (TYPED / "model.toml").read_bytes())}
    ).headers["location"]
    shown = client.post(page, data={f"value:{name}": value for name, value in PERSON.items()}).text
    assert f"{prodroma.calculate(TYPED / 'model.toml', PERSON).probability:.1%}" in shown
    assert "No interval" in shown and "Nobody (2027)" in shown
    client.post(f"{page}/delete")
    assert client.get(page).status_code == 404


def test_a_public_calculator_serves_nothing_else_and_keeps_no_inputs(public):
    with public.client() as client:
        assert "token" not in public.link
        assert "MMSE" in client.get("/", headers={"host": "clinic.example"}).text
        assert client.get("/", headers={"host": "elsewhere.example"}).status_code == 400
        for path in (
            "/studies",
            "/planner",
            "/calculator",
            "/api/studies",
            "/api/risk",
            "/calculator/table1-approximation-mmse",
        ):
            assert client.get(path).status_code == 404
        assert client.post("/calculator", files={"file": ("m.toml", b"")}).status_code == 404
        assert "not a number" in client.post("/calculator/model-1", data={"value:age": "ZQX"}).text
        files = {"file": ("people.csv", csv(clinic()))}
        assert len(client.post("/api/models/model-1/predict", files=files).json()) == 200
        assert "20 MiB" in client.get("/").text
    assert not list(public.folder.iterdir())


@pytest.mark.skipif(os.name == "nt", reason="the stand-in browser is a shell command")
def test_the_browser_is_opened_without_the_token_on_its_command_line(tmp_path):
    record = "import sys\nopen('opened', 'w').write(sys.argv[1])"
    environment = os.environ | {"BROWSER": f'{sys.executable} -c "{record}" %s'}
    with serving(tmp_path, env=environment) as started:
        opened = wait_for(
            lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text("utf-8")
        )
        [page] = (tmp_path / "prodroma-workspace").iterdir()
        assert opened == page.as_uri() and started.link in page.read_text("utf-8")
        assert stat.S_IMODE(page.stat().st_mode) == 0o600
        assert started.client().get("/").status_code == 200
    assert not (tmp_path / "prodroma-workspace").exists()


def test_a_wrong_address_is_explained(client):
    reply = client.get("/no/such/page")
    assert reply.status_code == 404 and "nothing at this address" in reply.text
