"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[list[Path], Argument(help="Tables, folders or zips of tables.")]
ModelPath = Annotated[Path, Argument(help="A model file, typed coefficients, or a run's folder.")]
Folder = Annotated[Path, Option("--output", "-o", help="The folder for the results.")]
Csv = Annotated[Path | None, Option("--output", "-o", help="A CSV file; by default, print it.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Id = Annotated[str | None, Option("--id", help="The column that identifies people.")]
Time = Annotated[str | None, Option(help="The column of visit times, dates or codes.")]
Where = Annotated[str | None, Option(help="Who is scored, such as \"diagnosis == 'mci'\".")]
Jobs = Annotated[int | None, Option(help="Processes to use; by default, one for each core.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler.")]
Which = Annotated[str | None, Option(help="Which of a run's models; by default, the first.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A key of a study file, such as amyloid.cutoff=600."),
]
