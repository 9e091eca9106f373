"""The web app on loopback: how fast it answers alone, to 50 clients, and while a study runs.

python benchmarks/web.py [CHECKOUT]

Another checkout, such as that of release 0.1.0, is measured side by side: the two servers take
turns. No two requests are alike, so that nothing is answered from memory.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from html.parser import HTMLParser
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil

from timing import ROOT, print_heading, print_row, prodroma

TURNS, IN_A_TURN, CLIENTS, EACH = 20, 25, 50, 20
RISK = {"stage": "mci", "apoe": "3/4", "blood_test": "elecsys-ptau217", "blood_result": "positive"}
PERSON = {"apoe": "3/4", "delayed_recall_errors": 6}
SCREENING = {"risk_cutoff": 30, "blood_sensitivity": 90, "selected": 60}
FIT = f"""import prodroma
cohort = prodroma.simulate(600).table
prodroma.fit(cohort, "amyloid", predictors={["age", *PERSON]}, output="run", progress=False)"""
CALCULATOR, ALTERNATIVES = "calculator, page", "planner, the cheapest and other analyses"
CROWD = ("risk, JSON", "risk, page", "calculator, JSON", CALCULATOR, "planner, a change")


def between(low, high):
    return round(random.uniform(low, high), 3)


class Inputs(HTMLParser):
    """The values of a page's boxes, as a browser would send them."""

    def __init__(self, page):
        super().__init__()
        self.values = {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        if tag == "input" and (found["type"] == "text" or "checked" in found):
            self.values[found["name"]] = found["value"]


class Client:
    """One connection, kept open."""

    def __init__(self, link):
        parts = urlsplit(link)
        self.connection, self.token = HTTPConnection(parts.netloc), parts.query.partition("=")[2]

    def ask(self, path, body=None):
        is_json = path.startswith("/api/")
        kind = "json" if is_json else "x-www-form-urlencoded"
        self.connection.request(
            "GET" if body is None else "POST",
            path,
            None if body is None else (json.dumps if is_json else urlencode)(body).encode(),
            {"authorization": f"Bearer {self.token}", "content-type": f"application/{kind}"},
        )
        reply = self.connection.getresponse()
        return reply.status, reply.read().decode()


def timed(link, requests):
    """The milliseconds and the status of each."""
    client, rows = Client(link), []
    for request in requests:
        started = time.perf_counter()
        status, _ = client.ask(*request)
        rows.append((1000 * (time.perf_counter() - started), status))
    return rows


class Server:
    def __init__(self, process, started):
        self.process, self.link = psutil.Process(process.pid), process.stdout.readline().split()[-1]
        Client(self.link).ask("/")
        self.ready = time.perf_counter() - started
        page = Client(self.link).ask("/planner")[1]
        self.planner, self.has_parts = Inputs(page).values | SCREENING, "data-result" in page

    def requests(self):
        """By title. Release 0.1.0 posted each change for a whole page, and had no search."""
        age = {"age": between(60, 80)}
        typed = {f"value:{name}": value for name, value in (PERSON | age).items()}
        design = self.planner | {"slowing": between(20, 40), "duration": between(1.6, 2)}
        query = urlencode(design)
        found = {
            "risk, JSON": ("/api/risk", RISK | age),
            "risk, page": ("/", RISK | age),
            "calculator, JSON": ("/api/models/model-1/calculate", {"values": PERSON | age}),
            CALCULATOR: ("/calculator/model-1", typed),
            "planner, a change": ("/planner", design),
            "planner, the whole page": ("/planner", design),
        }
        if self.has_parts:
            found["planner, a change"] = (f"/planner/result?{query}",)
            found["planner, the whole page"] = (f"/planner?{query}",)
            found[ALTERNATIVES] = (f"/planner/result?{query}&alternatives",)
        return found

    def prepared(self, titles):
        return [self.requests()[title] for title in titles]

    def crowded(self):
        lists = [self.prepared(CROWD * (EACH // len(CROWD))) for _ in range(CLIENTS)]
        with ThreadPoolExecutor(CLIENTS) as clients:
            return [row for rows in clients.map(partial(timed, self.link), lists) for row in rows]

    def beside_a_study(self):
        client = Client(self.link)
        client.ask("/studies/example", {})
        study = "/api/studies/" + json.loads(client.ask("/api/studies")[1])[0]["id"]
        client.ask(f"{study}/run", {"recipe": "shan-2021"})
        # By then it has started a worker on every core.
        while json.loads(client.ask(study)[1])["done"] < 20:
            time.sleep(0.2)
        rows = timed(self.link, self.prepared([CALCULATOR] * TURNS * IN_A_TURN))
        assert json.loads(Client(self.link).ask(study)[1])["state"] == "running"
        Client(self.link).ask(f"{study}/cancel", {})
        return rows

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])


@contextmanager
def serving(checkout):
    places = [str(checkout.resolve() / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": os.pathsep.join(places)}}
        subprocess.run([sys.executable, "-c", FIT], check=True, **options)
        started, command = time.perf_counter(), prodroma("serve", "run", "--no-browser")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
            try:
                yield Server(process, started)
            finally:
                process.terminate()


def compare(title, servers, turns, work):
    rows, cpu = {name: [] for name in servers}, dict.fromkeys(servers, 0.0)
    for _ in range(turns):
        for name, server in servers.items():
            before = server.cpu_seconds()
            rows[name] += work(server)
            cpu[name] += server.cpu_seconds() - before
    for name in servers:
        times, statuses = np.array(rows[name]).T
        figures = *np.percentile(times, [50, 95]), 1000 * cpu[name] / times.size
        print_row(title, name, times.size, *figures, int((statuses != 200).sum()))


def alone(title):
    return lambda server: timed(server.link, server.prepared([title] * IN_A_TURN))


if __name__ == "__main__":
    checkouts = {"this": ROOT} | {Path(each).name: Path(each) for each in sys.argv[1:]}
    with ExitStack() as stack:
        servers = {name: stack.enter_context(serving(each)) for name, each in checkouts.items()}
        times = "median ms", "95th percentile ms", "the server's CPU ms"
        print_heading("request", "checkout", "count", *times, "errors")
        for title in servers["this"].requests():
            able = {name: each for name, each in servers.items() if title in each.requests()}
            compare(title, able, TURNS, alone(title))
        compare(f"the first five, {CLIENTS} clients at once", servers, 2, Server.crowded)
        compare(f"{CALCULATOR}, while a study runs", servers, 1, Server.beside_a_study)
        print_heading("checkout", "seconds to the first page")
        for name, server in servers.items():
            print_row(name, server.ready)
