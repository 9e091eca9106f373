"""Inspecting a cohort, and simulating one."""

from pathlib import Path
from typing import Any

from prodroma.cohort.inspection import Inspection, inspect_cohort
from prodroma.cohort.opening import Reading, with_keys
from prodroma.cohort.simulator.draw import Simulation, simulate_cohort
from prodroma.cohort.tables.discovery import Data
from prodroma.config import check
from prodroma.errors import OutputError
from prodroma.files import Place, write_outputs
from prodroma.report.spreadsheets import to_dated_csv


def inspect(
    data: Data, *, id: str | None = None, time: str | None = None, **keys: Any
) -> Inspection:
    """What is recognised in a file, folder, zip, DataFrame or list of them.

    `keys` are a study file's `columns` and `amyloid` tables. Impossible values are listed under
    `problems`, not raised.
    """
    reading = check(Reading, with_keys(keys, id, time), "The options")
    return inspect_cohort(reading.open_cohort(data))


def simulate(
    n: int,
    output: Place | None = None,
    *,
    layout: str = "tidy",
    seed: int = 0,
    dropout: bool = True,
    truth: Place | None = None,
    force: bool = False,
) -> Simulation:
    """Draw `n` simulated people, laid out as `tidy`, `sites`, `adnimerge`, `nacc`, `adni` or `a4`.

    The last two are folders. `truth` names a further CSV file for each person's true risk,
    pathology and slope. `force` replaces files that `simulate` did not write.
    """
    drawn = simulate_cohort(n, layout, seed, dropout)
    files = {Path(truth): drawn.truth} if truth else {}
    if output is not None:
        path = Path(output)
        if len(drawn.tables) > 1 or path.is_dir() or not path.suffix:
            files |= {path / f"SIMULATED_{name}.csv": table for name, table in drawn.tables.items()}
        elif path.suffix.lower() == ".csv":
            files[path] = drawn.table
        else:
            raise OutputError(
                f"{path}: a simulated table is written as CSV. Name a .csv file, or a folder."
            )
    contents = {target: to_dated_csv(table) for target, table in files.items()}
    write_outputs(contents, "simulate", force=force)
    return drawn
