"""Starting `prodroma serve` as a user would."""

import html
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx


@dataclass
class Server:
    process: subprocess.Popen
    link: str
    folder: Path

    @property
    def address(self):
        return self.link.partition("/?")[0].rstrip("/")

    def client(self):
        """With the token, if the server has one."""
        token = self.link.partition("token=")[2]
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.address, headers=headers, timeout=120, trust_env=False)


@contextmanager
def serving(folder, *arguments, **options):
    command = [sys.executable, "-m", "prodroma", "serve", *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            link = next(line for line in process.stdout if "http://" in line).split()[-1]
            yield Server(process, link, Path(folder))
        finally:
            process.terminate()


def opened(folder):
    """The app on this workspace, within the test's own process."""
    from starlette.testclient import TestClient

    from prodroma.web.app import create_app
    from prodroma.web.guard import Rules
    from prodroma.web.site import Site
    from prodroma.web.workspace import Workspace

    return TestClient(create_app(Site(Workspace(folder)), Rules(("*",), None)))


def wait_for(condition, seconds=240):
    """Its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def csv(table):
    return table.to_csv(index=False).encode()


def upload(client, table, name="clinic.csv"):
    """The new study's address."""
    reply = client.post("/api/studies", files={"files": (name, csv(table))})
    return f"/studies/{reply.json()['id']}"


def words(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", reply.text)).split())


def problem_in(reply):
    return html.unescape(re.search(r'class="problem"[^>]*>([^<]*)', reply.text)[1]).strip()


def ended(client, study):
    def status():
        found = client.get(f"/api{study}").json()
        return found if found["state"] != "running" else None

    return wait_for(status)
