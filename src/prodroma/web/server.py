"""Starting the server, and opening the browser on it."""

import gc
import os
import socket
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from html import escape
from pathlib import Path

import uvicorn

import prodroma
from prodroma.api.model import ModelSource
from prodroma.errors import ProdromaError
from prodroma.files import Place, write_file
from prodroma.web.app import create_app
from prodroma.web.guard import LOOPBACK, Keys, Rules
from prodroma.web.site import Site
from prodroma.web.workspace import Workspace

SECONDS_TO_FINISH = 3
MOST_CONNECTIONS = 1000


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ProdromaError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another port, or "
            "leave it out for any that is free."
        ) from None
    # Otherwise a reply's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _open(address: str) -> None:
    """In a thread, since some browsers do not return until they are closed."""
    threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


@contextmanager
def _opened_in_browser(link: str, workspace: Workspace | None) -> Iterator[None]:
    """Through a private file, since every local user can read a browser's command line."""
    if not workspace:
        _open(link)
        yield
        return
    page = workspace.prepared() / f"open-{os.getpid()}.html"
    target = escape(link)
    content = (
        f'<!doctype html><meta http-equiv="refresh" content="0;url={target}">'
        f'<a href="{target}">Open Prodroma</a>'
    )
    write_file(page, content.encode(), private=True)
    try:
        _open(page.as_uri())
        yield
    finally:
        page.unlink(missing_ok=True)
        with suppress(OSError):
            workspace.folder.rmdir()


def serve(
    models: ModelSource | Sequence[ModelSource] = (),
    *,
    calculator: ModelSource | None = None,
    analysis: str | None = None,
    blood_tests: Sequence[Place] = (),
    workspace: Place = "prodroma-workspace",
    host: str = "127.0.0.1",
    port: int = 0,
    allowed_hosts: Sequence[str] = (),
    browser: bool = True,
) -> None:
    """Serve the web app until it is interrupted. `models` are offered as calculators.

    With `calculator`, only that model's page is served, with no token, and only then may `host`
    be other than loopback. `allowed_hosts` limits the names that it answers to.
    """
    if isinstance(models, str) or not isinstance(models, Sequence):
        models = [models]
    is_local = host in LOOPBACK
    names = tuple(f"[{name}]" if ":" in name else name for name in LOOPBACK)
    if calculator is None:
        if allowed_hosts or not is_local:
            raise ProdromaError(
                "The full app holds cohorts, so it serves this machine only. Add --calculator "
                "MODEL to serve one calculator on a network."
            )
        site = Site(Workspace(Path(workspace)), models, blood_tests, analysis)
        rules = Rules(names, Keys())
    elif models or blood_tests:
        raise ProdromaError("--calculator serves one model and nothing else. Leave the rest out.")
    else:
        site = Site(None, [calculator], (), analysis)
        rules = Rules((*names, *allowed_hosts) if is_local or allowed_hosts else ("*",), None)
    with _listen(host, port) as listener:
        # So that the first visitor does not wait for kernels to load.
        prodroma.risk(70, "mci", "3/3", approximation=True, recall_errors=5)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        address = f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}/"
        link = f"{address}?token={rules.keys.token}" if rules.keys else address
        kept = (
            f"Keep the link to yourself. Uploads and results go to {site.workspace.folder}."
            if site.workspace
            else "Anyone who can reach this address can use the calculator. It keeps no inputs."
        )
        print(f"Prodroma is at {link}\n{kept}\nPress Ctrl+C to stop.", flush=True)
        config = uvicorn.Config(
            create_app(site, rules),
            log_level="error",
            access_log=False,
            server_header=False,
            ws="none",
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=SECONDS_TO_FINISH,
        )
        # A full collection would otherwise go through every imported module, and stall a reply.
        gc.freeze()
        with ExitStack() as stack, suppress(KeyboardInterrupt):
            if browser and is_local:
                stack.enter_context(_opened_in_browser(link, site.workspace))
            uvicorn.Server(config).run([listener])
