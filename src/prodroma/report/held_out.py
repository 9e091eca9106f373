"""Every repeat's held-out predictions, from which anyone can recompute the reported figures."""

import numpy as np
import pandas as pd

from prodroma.files import PRIVATE
from prodroma.report.spreadsheets import to_csv
from prodroma.study.outputs import Outputs
from prodroma.study.results import Analysis

HELD_OUT = f"{PRIVATE}/held_out.csv"


def _rows(outputs: Outputs, analysis: Analysis) -> pd.DataFrame:
    held = outputs.held_out[analysis.name]
    shape = held.predictions.shape
    columns = {
        str(outputs.who.name): outputs.who.to_numpy()[held.people],
        "analysis": np.array(analysis.name, dtype=object),
        "repeat": np.arange(shape[0])[:, None] + 1,
        "fold": held.groups + 1,
        "outcome": held.y,
        "weight": held.weight,
        "prediction": held.predictions,
        "partner_prediction": held.partners,
        "rank": held.ranks,
    }
    columns |= analysis.held_out_columns(held)
    if held.sites is not None:
        columns["site"] = np.array([*held.site_names, None], dtype=object)[held.sites]
    return pd.DataFrame(
        {
            name: np.broadcast_to(values, shape).ravel()
            for name, values in columns.items()
            if values is not None
        }
    )


def held_out_file(outputs: Outputs) -> dict[str, bytes]:
    """A row for each analysis, repeat and person. A pooled analysis repeats its strata's rows."""
    results = outputs.results
    table = pd.concat(
        [_rows(outputs, each) for each in results.done if each.name in outputs.held_out]
    )
    return {HELD_OUT: to_csv(table.assign(simulated="yes") if results.simulated else table)}
