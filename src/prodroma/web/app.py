"""Putting the routes, the guards and the refusals together."""

import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect
from starlette.staticfiles import StaticFiles

import prodroma
from prodroma.errors import ProdromaError
from prodroma.notices import FOR_RESEARCH
from prodroma.web import json_api
from prodroma.web.guard import Guard, Rules
from prodroma.web.pages import (
    calculator,
    cohort,
    evaluation,
    planner,
    question,
    reference,
    risk,
    run,
)
from prodroma.web.rendering import REFUSED, refusal
from prodroma.web.site import Site


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    app.state.site.runs.interrupt()


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(detail="Not Found"):
            return refusal(request, 404, "There is nothing at this address. Check the link.")
        case HTTPException():
            return refusal(request, error.status_code, error.detail)
        case RequestValidationError():
            first = error.errors()[0]
            place = ".".join(
                str(step) for step in first["loc"][1:] if first["type"] != "json_invalid"
            )
            message = f"{place or 'The request'}: {first['msg'].removeprefix('Value error, ')}."
        case RecursionError():
            message = "That is nested too deeply to be read."
        case _:
            message = str(error)
    return refusal(request, REFUSED, message)


def create_app(site: Site, rules: Rules) -> FastAPI:
    # FastAPI hides this while it builds a body's schema, but ours are built on first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute", module="pydantic")
    # FastAPI would otherwise export requests wherever the environment tells it to.
    silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    app = FastAPI(
        title="Prodroma",
        version=prodroma.__version__,
        description=FOR_RESEARCH,
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        telemetry=silent,
    )
    app.state.site = site
    pages, routes = [calculator.router, reference.router], [json_api.models]
    if site.workspace:
        pages += [risk.router, planner.router, calculator.shelf, cohort.router]
        pages += [question.router, evaluation.router, run.router]
        routes = [json_api.figures, *routes, json_api.studies]
    else:
        pages.append(calculator.alone)
    for router in routes:
        app.include_router(router, prefix="/api")
    for router in pages:
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("prodroma.web", "static")]))
    kinds = (ProdromaError, HTTPException, RequestValidationError, RecursionError, ClientDisconnect)
    for kind in kinds:
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, keys=rules.keys, most_upload_bytes=site.most_upload_bytes)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=rules.hosts, www_redirect=False)
    return app
