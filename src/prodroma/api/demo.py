"""Worked examples that need no data of the user's."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from prodroma.api.run_folder import Run
from prodroma.api.study import run_request
from prodroma.cohort.simulator.draw import simulate_cohort
from prodroma.errors import StudyError, nearest
from prodroma.files import PRIVATE, Folder, Place, write_outputs
from prodroma.report.spreadsheets import to_dated_csv
from prodroma.study.request import Request, from_recipe

if TYPE_CHECKING:
    from prodroma.mri.step4_measure.batch import Batch

_DATA = files("prodroma.api") / "demo_data"
REAL = "craig-schapiro-2011.csv"
# The demo of the fifteen learners uses one stage and five splits, to finish within a minute.
_BRIEF = {"where": "stage == 'emci'", "validation": {"repeats": 5}, "as_published": True}
_OTHER_ASSAY = {
    "about": "The paper's 0.721 is for Innotest assays. 0.5 is an example for the simulated ones.",
    "outcome": "csf_tau / csf_ab42 > 0.5",
    "validation": {"repeats": 1},
    "as_published": True,
}
# The people to simulate, or none for the real table; and for a recipe, what is changed in it.
DEMOS: dict[str, tuple[int | None, dict[str, Any] | None]] = {
    "amyloid": (None, None),
    "progression": (1200, None),
    "trial": (1500, None),
    "shafiee-2021": (1100, {"validation": {"repeats": 1}}),
    "palmqvist-2019": (650, {}),
    "dansson-2021": (1000, {"validation": {"repeats": 2}}),
    "shan-2021": (700, _BRIEF),
    "gurevich-2017": (600, _OTHER_ASSAY),
}


def _request(name: str, folder: Path) -> Request:
    people, changes = DEMOS[name]
    table = folder / PRIVATE / ("simulated-cohort.csv" if people else REAL)
    content = to_dated_csv(simulate_cohort(people).table) if people else (_DATA / REAL).read_bytes()
    with Folder(folder).locked():
        write_outputs({table: content}, "demo", mend="Choose another folder.")
    if changes is not None:
        return from_recipe(name, table, changes)[0]
    return Request(tomllib.loads((_DATA / "studies.toml").read_text("utf-8"))[name], [table])


@overload
def demo(  # type: ignore[overload-overlap]
    name: Literal["mri"], output: Place | None = None, *, jobs: int | None = None
) -> "Batch": ...
@overload
def demo(name: str = "amyloid", output: Place | None = None, *, jobs: int | None = None) -> Run: ...
def demo(
    name: str = "amyloid", output: Place | None = None, *, jobs: int | None = None
) -> "Run | Batch":
    """Run a worked example into `output`, by default the folder prodroma-demo."""
    names = [*DEMOS, "mri"]
    name = next((full for full in names if name.lower() in (full, full.split("-")[0])), name)
    if name not in names:
        raise StudyError(
            f"There is no demo {name!r}.{nearest(name, names)} The demos are {', '.join(names)}."
        )
    folder = Path(output or "prodroma-demo" + (f"-{name}" if name != "amyloid" else ""))
    if name == "mri":
        from prodroma.api.mri_demo import mri_demo

        return mri_demo(folder, jobs)
    return run_request(_request(name, folder), folder, jobs, None)
