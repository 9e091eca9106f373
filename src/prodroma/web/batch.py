"""Scoring an uploaded table, of which nothing is kept."""

import pandas as pd
from anyio import to_thread
from starlette.datastructures import UploadFile
from starlette.responses import Response

import prodroma
from prodroma.report.table import to_csv
from prodroma.web import uploads
from prodroma.web.rendering import download
from prodroma.web.site import Offer, Site


def _as_json(table: pd.DataFrame) -> Response:
    rows = table.to_json(orient="records", double_precision=15)
    return Response(rows, media_type="application/json")


async def scored(
    site: Site, offer: Offer, upload: UploadFile, explain: bool, as_json: bool = False
) -> Response:
    """Tables wait their turn, so that large ones leave memory and threads for everyone else."""

    def work() -> Response:
        with uploads.briefly(upload, uploads.TABLES) as file:
            table = prodroma.predict(offer.load(), file, explain=explain)
        return (
            _as_json(table) if as_json else download(to_csv(table), "predictions.csv", "text/csv")
        )

    return await to_thread.run_sync(work, limiter=site.scoring)
