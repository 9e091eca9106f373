"""Each person's course on a score, from the visits that they have had."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prodroma.api.models import ModelSource, locate
from prodroma.api.opening import Reading, with_keys
from prodroma.cohort.tables.discovery import Data, discover
from prodroma.errors import ModelError, OutputError, ProdromaError
from prodroma.files import Place, write_file
from prodroma.models.applying import cohort_for
from prodroma.report.table import to_csv
from prodroma.study.keys import check

MOST_PLOTTED = 12
PLOTTED_STEPS = 40
_COLUMNS = ("prediction", "low", "high")


def forecast(
    model: ModelSource,
    data: Data,
    output: Place | None = None,
    *,
    years: Sequence[float] = (1, 2),
    plot: Place | None = None,
    people: Sequence[str] = (),
    analysis: str | None = None,
    id: str | None = None,
    time: str | None = None,
    **keys: Any,
) -> pd.DataFrame:
    """A row for each person and each of `years` after their last score, with a 95% band.

    `people` limits it to those identifiers. `plot` names a PNG or SVG file of the first twelve.
    """
    found, files = locate(model, analysis)
    if not (trajectory := found.trajectory):
        raise ModelError(
            "This model has no trajectory. Fit one with an outcome such as change(mmse, 2)."
        )
    if not (len(years) and all(0 <= each <= trajectory.longest for each in years)):
        raise ProdromaError(
            f"Give years from 0 to {trajectory.longest:g}, the longest follow-up that the model "
            "has seen."
        )
    if plot and Path(plot).suffix.lower() not in (".png", ".svg"):
        raise OutputError(f"{plot}: name a .png or .svg file for the plot.")
    reading, inputs = check(Reading, with_keys(keys, id, time), "The options"), discover(data)
    cohort = cohort_for(found, inputs, reading.columns, reading.amyloid)
    if cohort.size(by_visit=True) > len(cohort.ids):
        cohort.follow_up()
    chosen = (
        cohort.ids.get_indexer(list(map(str, people)))
        if len(people)
        else np.arange(len(cohort.ids))
    )
    if (chosen < 0).any():
        raise ProdromaError(
            f"{cohort.name} has nobody with the identifier {people[int(np.argmin(chosen))]!r}."
        )

    history = trajectory.history(cohort)
    by_person = history.groupby("person").years
    last = by_person.max().reindex(chosen, fill_value=0.0).to_numpy()

    def rows(persons: np.ndarray, times: np.ndarray) -> pd.DataFrame:
        person, when = persons.repeat(times.shape[1]), times.ravel()
        values = dict(zip(_COLUMNS, trajectory.forecast(cohort, person, when), strict=True))
        return pd.DataFrame({"id": cohort.ids[person], "years": when, **values})

    table = rows(chosen, last[:, None] + np.array(years, dtype=float))
    table.insert(1, "years_ahead", np.tile(years, chosen.size))
    table["visits_used"] = (
        by_person.size().reindex(chosen, fill_value=0).to_numpy().repeat(len(years))
    )
    table["notes"] = np.where(
        table.prediction.isna(), "no prediction: beyond the model's follow-up", ""
    )
    if is_simulated := found.simulated or cohort.simulated:
        table["simulated"] = "yes"
    if plot:
        from prodroma.report.private import trajectory_figure

        ends = np.minimum(last[:MOST_PLOTTED] + max(years), trajectory.longest)
        curves = rows(chosen[:MOST_PLOTTED], ends[:, None] * np.linspace(0, 1, PLOTTED_STEPS))
        figure = trajectory_figure(
            curves, history.assign(id=cohort.ids[history.person]), trajectory.label
        )
        picture = figure.render(is_simulated)[Path(plot).suffix.lower() == ".png"]
        write_file(Path(plot), picture, [*inputs.paths, *files], private=True)
    if output is not None:
        write_file(Path(output), to_csv(table), [*inputs.paths, *files], private=True)
    return table
