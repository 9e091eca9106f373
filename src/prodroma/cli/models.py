"""Commands that use a saved model."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import prodroma
from prodroma.cli.options import (
    Data,
    Folder,
    Force,
    Id,
    ModelPath,
    Settings,
    Time,
    Where,
    Which,
    keys_of,
    show_run,
    split_lists,
)
from prodroma.number_parsing import typed_number, typed_numbers
from prodroma.phrases import counted

Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv, .tsv or .xlsx file; by default, print CSV.")
]


def _deliver(table: Any, output: Path | None) -> None:
    from prodroma.report.output_formats import as_file

    if output is None:
        sys.stdout.buffer.write(as_file(table).removeprefix(b"\xef\xbb\xbf"))
    else:
        print(f"Wrote {counted(len(table), 'row')} to {output}.")
    for remark in table.attrs.get("remarks", ()):
        print(remark, file=sys.stderr)
    counts = table["notes"][table["notes"] != ""].str.split("; ").explode().value_counts()
    for note, count in counts.items():
        print(f"Note, for {count:,} of {len(table):,}: {note}", file=sys.stderr)


def predict(
    model: ModelPath,
    data: Data,
    output: Output = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each predictor's contribution.")
    ] = False,
    analysis: Which = None,
    id: Id = None,
    time: Time = None,
    force: Force = False,
    settings: Settings = None,
) -> None:
    """Give each person a prediction with its 95% confidence or prediction interval."""
    _deliver(prodroma.predict(**keys_of(locals())), output)


def forecast(
    model: ModelPath,
    data: Data,
    output: Output = None,
    years: Annotated[str, Option(metavar="A,B", help="Years after each last visit.")] = "1,2",
    below: Annotated[
        str | None, Option(metavar="SCORE", help="Add the chance of a score below this.")
    ] = None,
    above: Annotated[
        str | None, Option(metavar="SCORE", help="Add the chance of a score above this.")
    ] = None,
    plot: Annotated[Path | None, Option(help="A PNG or SVG file of the first 12 people.")] = None,
    person: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this identifier; may be repeated.")
    ] = None,
    analysis: Which = None,
    id: Id = None,
    time: Time = None,
    force: Force = False,
    settings: Settings = None,
) -> None:
    """Forecast each person's score, if they are alive, from their past visits."""
    keys = keys_of(locals() | {"people": person}, "person")
    keys["years"] = typed_numbers(years, "--years")
    for side in keys.keys() & {"below", "above"}:
        keys[side] = typed_number(keys[side], f"--{side}")
    _deliver(prodroma.forecast(**keys), output)


def validate(
    model: ModelPath,
    data: Data,
    output: Folder,
    where: Where = None,
    outcome: Annotated[str | None, Option(help="By default, the model's own.")] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="VARIABLE", help="Also report by this variable; may be repeated."),
    ] = None,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Also save the model fitted to this site's rates.")
    ] = False,
    also: Annotated[
        list[str] | None,
        Option(metavar="MODEL", help="Compare with this one on the same people; may be repeated."),
    ] = None,
    analysis: Which = None,
    id: Id = None,
    time: Time = None,
    settings: Settings = None,
) -> None:
    """Validate a frozen model externally, on another cohort."""
    show_run(prodroma.validate(**keys_of(locals() | {"by": split_lists(*by or ())})))


def serve(
    models: Annotated[
        list[Path] | None, Argument(help="Models, or folders of runs, to offer as calculators.")
    ] = None,
    calculator: Annotated[
        Path | None,
        Option(
            metavar="MODEL", help="Serve only this model's calculator, to anyone who can reach it."
        ),
    ] = None,
    analysis: Which = None,
    blood_test: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A file with your own blood test; may be repeated."),
    ] = None,
    workspace: Annotated[Path, Option(help="Where uploads and results are kept.")] = Path(
        "prodroma-workspace"
    ),
    host: Annotated[str, Option(help="Only --calculator may use another.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="By default, any that is free.")] = 0,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name that the calculator is reached by; may be repeated."),
    ] = None,
    browser: Annotated[bool, Option(help="Whether to open the browser.")] = True,
) -> None:
    """Start the web app on this machine, and open it in the browser."""
    # So that being told to end tidies up as Ctrl+C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    prodroma.serve(
        models or (),
        calculator=calculator,
        analysis=analysis,
        blood_tests=blood_test or (),
        workspace=workspace,
        host=host,
        port=port,
        allowed_hosts=allow_host or (),
        browser=browser,
    )
