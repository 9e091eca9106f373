"""Writing a simulated cohort."""

from pathlib import Path

import pandas as pd

from prodroma.cohort.simulator.draw import Simulation, simulate_cohort
from prodroma.errors import OutputError
from prodroma.files import Place, write_file
from prodroma.report.table import to_csv


def table_bytes(table: pd.DataFrame) -> bytes:
    dates = {
        name: column.dt.strftime("%Y-%m-%d")
        for name, column in table.select_dtypes("datetime").items()
    }
    return to_csv(table.assign(**dates))


def _holds_real_data(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        first = file.readline(1 << 20).strip()
    return bool(first) and not first.rstrip(b'"').endswith(b"simulated")


def simulate(
    n: int,
    output: Place | None = None,
    *,
    layout: str = "tidy",
    seed: int = 0,
    dropout: bool = True,
    truth: Place | None = None,
) -> Simulation:
    """Draw `n` simulated people, laid out as `tidy`, `adnimerge`, `nacc` or `adni` (a folder).

    `truth` names a further CSV file for each person's true risk, pathology and slope.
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
    for target in filter(_holds_real_data, files):
        raise OutputError(f"{target} exists and is not simulated. Choose another name.")
    for target, table in files.items():
        write_file(target, table_bytes(table))
    return drawn
