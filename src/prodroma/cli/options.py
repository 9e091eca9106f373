"""Arguments and options that several commands share, and their reading and printing."""

from collections.abc import Mapping
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import prodroma
from prodroma.errors import StudyError
from prodroma.expressions.lists import split_at_commas

Data = Annotated[list[Path], Argument(help="Tables, folders or zips of tables.")]
ModelPath = Annotated[Path, Argument(help="A model file, typed coefficients, or a run's folder.")]
Folder = Annotated[Path, Option("--output", "-o", help="The folder for the results.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Id = Annotated[str | None, Option("--id", help="The column that identifies people.")]
Time = Annotated[str | None, Option(help="The column of visit times, dates or codes.")]
Where = Annotated[str | None, Option(help="Who is scored, such as \"diagnosis == 'mci'\".")]
Jobs = Annotated[int | None, Option(help="Processes to use; by default, one for each core.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler.")]
Which = Annotated[str | None, Option(help="Which of a run's models, if it has several.")]
Force = Annotated[bool, Option("--force", help="Replace a file that this command did not write.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A key of a study file, such as amyloid.cutoff=600."),
]

MOST_MODELS_SHOWN = 6


def split_lists(*texts: str | None) -> list[str] | None:
    lists = [split_at_commas(text) for text in texts if text is not None]
    return [name for names in lists for name in names] if lists else None


def keys_of(given: Mapping[str, Any], *positional: str) -> dict[str, Any]:
    """From a command's `locals()`: its options as keywords of its twin, over those of --set."""
    from prodroma.config import merged, parse_settings

    stated = parse_settings(given["settings"] or ())
    reserved = {"data", "output", "recipe", "force", "progress", *given.keys() & {"model"}}
    if taken := stated.keys() & reserved:
        raise StudyError(f"--set cannot give {taken.pop()}.")
    left_out = ("settings", "json", *positional)
    return merged(stated, {key: value for key, value in given.items() if key not in left_out})


def show_run(run: "prodroma.Run") -> None:
    from prodroma.notices import NOT_A_DEVICE
    from prodroma.report.blocks.terminal import show
    from prodroma.report.document import summary

    show(summary(run.results))
    assert run.folder
    print(f"\nReport: {run.folder / 'report.html'}")
    if saved := [analysis.model for analysis in run.results.done if analysis.model]:
        print(f"Model:  {run.folder / saved[0]}")
        for other in saved[1:MOST_MODELS_SHOWN]:
            print(f"        {run.folder / other}")
        if len(saved) > MOST_MODELS_SHOWN:
            print(f"        and {len(saved) - MOST_MODELS_SHOWN:,} more")
    print(NOT_A_DEVICE)


def print_result(found: Any, as_json: bool) -> None:
    print(dumps(found.model_dump(mode="json"), indent=1) if as_json else found)
