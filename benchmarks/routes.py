"""Each route of the web app, asked once of a new server, for everything.py."""

import sys
import time
from pathlib import Path

from timing import ROOT, print_heading, print_row
from web import Inputs

POWER = {"slope": 0.5, "slope_variance": 0.1, "residual_variance": 0.2, "slowing": 0.25}


def routes(client, table, names):
    """The milliseconds of each route, on this cohort."""
    upload, found = ("cohort.csv", table.to_csv(index=False).encode()), {}

    def ask(title, method, path, **request):
        started = time.perf_counter()
        reply = client.request(method, path, **request)
        found[f"{method} {title}"] = 1000 * (time.perf_counter() - started)
        assert reply.status_code < 400, reply.text
        return reply

    def each(method, prefix, shown, endings, **request):
        for ending in endings:
            ask(shown + ending, method, prefix + ending, **request)

    other = ask("/studies", "POST", "/studies", files={"files": upload}).headers["location"]
    each("POST", other, "/studies/…", ["/delete"])
    ask("/studies/example", "POST", "/studies/example")
    for shelf, name in (("/calculator", "model.toml"), ("/blood-tests", "blood-test.toml")):
        file = (name, (ROOT / "tests" / "stored" / "format-1" / "typed" / name).read_bytes())
        kept = ask(shelf, "POST", shelf, files={"file": file}).headers["location"][-16:]
        ask(f"{shelf}/…/delete", "POST", f"{shelf}/{kept}/delete")
    study = ask("/api/studies", "POST", "/api/studies", files={"files": upload}).json()["id"]
    page, api = (f"/studies/{study}", "/studies/…"), (f"/api/studies/{study}", "/api/studies/…")
    each("GET", *api, ["/inspection"])
    each("GET", *page, ["", "/design"])
    each("POST", *page, [""], data={"column": "x1", "holds": "other"})
    each("POST", *page, ["/design"], data={"outcome": "amyloid", "predictors": names})
    each("POST", *api, ["/cancel"])
    started = time.perf_counter()
    each("POST", *api, ["/run"], json={"keys": {"outcome": "amyloid", "predictors": names}})
    while ask(api[1], "GET", api[0]).json()["state"] == "running":
        time.sleep(0.1)
    found["That run, to its end"] = 1000 * (time.perf_counter() - started)
    each("GET", *page, ["/runs", "/runs/1", "/runs/1/report", "/runs/1/results.zip"])
    each("GET", *api, ["/results"])
    each(
        "GET",
        "",
        "",
        [
            "/",
            "/calculator",
            "/studies",
            "/planner",
            "/docs",
            "/api/models",
            "/api/studies",
            "/api/blood-tests",
        ],
    )
    model, form = (
        (f"/api/models/{study}-0", "/api/models/…"),
        (f"/calculator/{study}-0", "/calculator/…"),
    )
    asked = {q["name"]: 0.5 for q in ask(model[1], "GET", model[0]).json()["questions"]}
    each("POST", *model, ["/calculate"], json={"values": asked})
    each("POST", *model, ["/predict"], files={"file": upload})
    each("GET", *form, [""])
    each("POST", *form, [""], data={f"value:{name}": value for name, value in asked.items()})
    each("POST", *form, ["/batch"], files={"file": upload})
    each("POST", "", "", ["/"], data={"age": 72, "stage": "mci"})
    each("POST", "", "", ["/api/risk"], json={"age": 72, "stage": "mci"})
    each("POST", "", "", ["/api/power"], json=POWER | {"visits": [0, 1, 2]})
    each("POST", "", "", ["/api/plan"], json={})
    each("GET", "", "", ["/planner/design.csv"], params=Inputs(client.get("/planner").text).values)
    each("DELETE", *api, [""])
    return found


def time_routes(cohorts):
    sys.path.append(str(ROOT / "tests"))
    from serving import serving

    columns = []
    for size, (table, names) in cohorts.items():
        with serving(".", "--no-browser", "--workspace", size) as server, server.client() as client:
            found = routes(client, table, names)
            status = Path(f"/proc/{server.process.pid}/status").read_text("utf-8")
        peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
        columns.append(found | {"The server's peak MB": peak})
    print_heading("Route, ms, asked once of a new server", *cohorts)
    for title in columns[0]:
        print_row(title, *(f"{column[title]:,.0f}" for column in columns))
