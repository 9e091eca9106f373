"""Who may ask, and how much they may send."""

import logging
import secrets
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from prodroma.web.rendering import refusal
from prodroma.web.uploads import MOST_FORM_BYTES, too_large

LOOPBACK = ("127.0.0.1", "localhost", "::1")
COOKIE = "prodroma"
HEADERS = {
    "content-security-policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


@dataclass(frozen=True)
class Keys:
    """A browser sends a host's cookies to every port, and so to other local users' servers.

    The cookie is therefore limited to `root`, a random path that those cannot guess.
    """

    token: str = field(default_factory=secrets.token_urlsafe)
    root: str = field(default_factory=lambda: f"/{secrets.token_urlsafe(12)}")

    def fit(self, offered: str | None) -> bool:
        return secrets.compare_digest((offered or "").encode(), self.token.encode())


@dataclass(frozen=True)
class Rules:
    """Without `keys`, anyone may ask."""

    hosts: tuple[str, ...]
    keys: Keys | None


def _lacking(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    own = {name.decode() for name, _ in headers}
    return [(name.encode(), value.encode()) for name, value in HEADERS.items() if name not in own]


def _is_from_elsewhere(request: Request) -> bool:
    """Another site may link to a page, but may not post to it or fetch it."""
    headers = request.headers
    if (origin := headers.get("origin")) and origin.partition("://")[2] != headers.get("host"):
        return True
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link


def _admit(request: Request, keys: Keys) -> Response | None:
    """Nothing, if the request may go on."""
    scope = request.scope
    if scope["path"].startswith(f"{keys.root}/"):
        scope["root_path"] = keys.root
    if b"token=" in scope["query_string"] and keys.fit(request.query_params.get("token")):
        path = scope["path"].removeprefix(keys.root)
        query = urlsplit(str(request.url.remove_query_params("token"))).query
        response = RedirectResponse(keys.root + quote(path) + (f"?{query}" if query else ""))
        response.set_cookie(COOKIE, keys.token, path=keys.root, httponly=True)
        return response
    bearer = request.headers.get("authorization", "").partition(" ")[2]
    if keys.fit(request.cookies.get(COOKIE)) or keys.fit(bearer):
        return None
    return refusal(request, 403, "Open the link that 'prodroma serve' printed when it started.")


@dataclass
class Guard:
    app: ASGIApp
    keys: Keys | None
    most_upload_bytes: int

    def _refusal(self, request: Request, limit: int) -> Response | None:
        if _is_from_elsewhere(request):
            return refusal(request, 403, "Requests from other web sites are refused.")
        is_asset = request.scope["path"].startswith("/static/")
        if self.keys and not is_asset and (response := _admit(request, self.keys)):
            return response
        if int(request.headers.get("content-length", 0)) > limit:
            return refusal(request, 413, too_large(limit))
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_lacking(message["headers"])]
            await send(message)

        request = Request(scope)
        is_upload = request.headers.get("content-type", "").startswith("multipart/")
        limit = self.most_upload_bytes if is_upload else MOST_FORM_BYTES
        answer = self._refusal(request, limit) or RequestBodyLimitMiddleware(self.app, limit)
        try:
            return await answer(scope, receive, with_headers)
        except Exception as error:
            # A traceback can quote what was entered, so a public calculator logs only its kind.
            logging.getLogger("uvicorn.error").error(
                "A request failed with %s.", type(error).__name__, exc_info=bool(self.keys)
            )
            apology = refusal(request, 500, "Prodroma failed, through no fault of yours.")
            return await apology(scope, receive, with_headers)
