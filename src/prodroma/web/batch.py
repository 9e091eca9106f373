"""Scoring an uploaded table, of which nothing is kept."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anyio import to_thread
from starlette.datastructures import UploadFile
from starlette.responses import Response

import prodroma
from prodroma.report.output_formats import as_file
from prodroma.web import uploads
from prodroma.web.rendering import download
from prodroma.web.site import Offer, Site

_MEDIA = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def _as_json(table: pd.DataFrame) -> Response:
    rows = table.to_json(orient="records", double_precision=15)
    return Response(rows, media_type="application/json")


async def scored(
    site: Site,
    offer: Offer,
    upload: UploadFile,
    explain: bool,
    format: str,
    keys: Mapping[str, Any],
) -> Response:
    """Tables wait their turn, so that large ones leave memory and threads for everyone else."""

    def work() -> Response:
        with uploads.briefly(upload, uploads.TABLES) as file:
            table = prodroma.predict(offer.load(), file, explain=explain, **keys)
        if format == "json":
            return _as_json(table)
        name = f"predictions.{format}"
        return download(as_file(table, name), name, _MEDIA[format])

    return await to_thread.run_sync(work, limiter=site.scoring)
