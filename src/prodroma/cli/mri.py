"""The `mri` commands."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import prodroma
from prodroma.cli.options import Folder, Jobs
from prodroma.errors import ScanError

if TYPE_CHECKING:
    from prodroma.mri.step4_measure.batch import Batch

app = typer.Typer(help="From T1 scans to volumes and grades.", no_args_is_help=True)

People = Annotated[
    Path | None, Option(help="A table of each scan's id, age, sex, date and, for a library, group.")
]
MOST_LISTED = 20
UNITS = {
    "hippocampus": "Hippocampus, mm³",
    "entorhinal": "Entorhinal, mm³",
    "icv": "ICV, mm³",
    "hippocampal_atrophy": "Atrophy, % a year",
}
SIMULATED = "Simulated scans. They describe no real people."


def print_batch(batch: "Batch") -> None:
    from prodroma.report.blocks.terminal import print_table, say

    table = batch.table
    counts = table["scan_status"].value_counts()
    if "simulated" in table:
        say(SIMULATED)
    say(f"Scans: {', '.join(f'{count:,} {status}' for status, count in counts.items())}.")
    worst = table[table["scan_status"] != "ok"].sort_values("scan_status", ascending=False)
    for row in worst.head(MOST_LISTED).itertuples():
        say(f"- {row.scan}, {row.scan_status}: {row.scan_notes}.")
    wanted = "id|visit|icv|hippocampus|entorhinal|hippocampus_(centile|volume)|hippocampal_atrophy"
    shown = table.filter(regex=f"^({wanted}|(hippocampal|entorhinal)_grade)$")
    if len(table) <= MOST_LISTED and len(shown.columns) > 1:
        headings = (UNITS.get(name, name.replace("_", " ").capitalize()) for name in shown)
        print_table(headings, shown.astype("str").fillna("").to_numpy())
        print()
    for note in batch.notes:
        say(note)
    print(f"\nFolder:  {batch.folder}\nQuality: {batch.quality_page}")


def _structures(texts: list[str]) -> dict[str, list[int]]:
    stated: dict[str, list[int]] = {}
    for text in texts:
        if not (
            match := re.fullmatch(r"([\w -]+?)\s*=\s*(\d{1,9}(?:\s*[,+]\s*\d{1,9})*)", text.strip())
        ):
            raise ScanError(
                f"--structure {text}: write it as left_hippocampus=17, or hippocampus=1,2."
            )
        stated.setdefault(match[1], []).extend(map(int, re.findall(r"\d+", match[2])))
    return stated


@app.command()
def library(
    images: Annotated[
        list[Path], Option(metavar="PATH", help="A folder of T1 scans, or one; may be repeated.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the library.")],
    labels: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Label maps for some or all, named after their scans."),
    ] = None,
    people: People = None,
    masks: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Brain masks, named after their scans.")
    ] = None,
    atlas: Annotated[Path | None, Option(help="A label map in MNI152 space, to spread.")] = None,
    structure: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUES", help="Such as left_hippocampus=17; may be repeated."),
    ] = None,
    preset: Annotated[
        str, Option(help="default, or snipe for the published settings.")
    ] = "default",
    jobs: Jobs = None,
) -> None:
    """Build a library from labelled scans."""
    stated = _structures(structure or [])
    print_batch(
        prodroma.mri_library(
            images,
            labels,
            output,
            people=people,
            masks=masks,
            atlas=atlas,
            structures=stated,
            preset=preset,
            jobs=jobs,
        )
    )


def _is_library(path: Path) -> bool:
    """A damaged one counts, so that it is never taken for scans."""
    return (path / "library.json").exists() or (path / "private" / "members.json").exists()


def _agrees(offer: str) -> bool:
    return sys.stdin.isatty() and typer.confirm(f"{offer}\nDownload it?", err=True)


@app.command()
def grade(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="[LIBRARY] SCAN...",
            help="A library's folder, if you have one; then NIfTI or MGZ files, or DICOM, BIDS "
            "or other folders.",
        ),
    ],
    output: Folder = Path("prodroma-mri"),
    people: People = None,
    open_set: Annotated[
        str | None, Option(help="Without a library: ixi (the default) or miccai2012.")
    ] = None,
    download: Annotated[
        bool, Option("--download", help="Fetch the open set, if need be, without asking.")
    ] = False,
    bids: Annotated[
        bool, Option("--bids", help="Also write the maps as BIDS derivatives.")
    ] = False,
    jobs: Jobs = None,
) -> None:
    """Segment, measure and grade scans. A batch that was stopped resumes."""
    from prodroma.mri.library.open_sets import DEFAULT_SET
    from prodroma.mri.step1_read.people import identify
    from prodroma.mri.step1_read.sources import find_images

    if _is_library(paths[0]):
        if open_set or download:
            raise ScanError(f"{paths[0]} is a library, so leave out --open-set and --download.")
        home, scans = paths[0], paths[1:]
    else:
        # A mistake in the scans or the table is reported before the long first step.
        identify(find_images(scans := paths), people)
        home = prodroma.mri_open_set(
            open_set or DEFAULT_SET, download=download or _agrees, jobs=jobs
        )
    batch = prodroma.mri_grade(home, scans, output, people=people, bids=bids, jobs=jobs)
    print_batch(batch)
    if len(batch.failures) == len(batch.table):
        name, reason = next(iter(batch.failures.items()))
        raise ScanError(f"No scan could be graded. {name}: {reason}.")


@app.command()
def check(
    library: Annotated[Path, Argument(help="A library with patients and controls.")],
    jobs: Jobs = None,
) -> None:
    """How well grade and volume tell a library's patients from its controls: leave-one-out AUC."""
    from prodroma.report.blocks.terminal import print_table, say

    found = prodroma.mri_check(library, jobs=jobs)
    if found.simulated:
        say(SIMULATED)
    say(f"{found.patients} patients and {found.controls} controls, each left out in turn.")
    rows = [
        (row.measure.capitalize(), f"{row.auc:.2f}", f"{row.low:.2f} to {row.high:.2f}")
        for row in found.table.itertuples()
    ]
    print_table(["Measure", "AUC", "95% confidence interval"], rows)
    say("Groups that differ in age, sex or scanner are told apart by that too.")
