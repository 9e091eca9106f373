"""The diagnostic accuracy of markers."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import prodroma
from prodroma.cli.options import Data, Folder, Id, Settings, Time, Where, keys_of, split_lists
from prodroma.errors import StudyError
from prodroma.number_parsing import typed_number, typed_numbers


def _by_marker(markers: list[str], stated: list[str], option: str) -> str | dict[str, str]:
    if len(stated) == 1:
        return stated[0]
    if len(stated) != len(markers):
        raise StudyError(f"Give {option} once for each marker, in their order.")
    return dict(zip(markers, stated, strict=True))


def accuracy(
    data: Data,
    marker: Annotated[
        list[str], Option(metavar="VARIABLE", help="The index test; several are compared.")
    ],
    outcome: Annotated[str, Option(help="The reference standard, such as amyloid.")],
    output: Folder,
    cutoffs: Annotated[
        list[str] | None,
        Option(metavar="LOWER,UPPER", help="One or two, in the marker's unit; by default, chosen."),
    ] = None,
    positive: Annotated[
        list[str] | None, Option(metavar="above|below", help="Which end is positive.")
    ] = None,
    sensitivity: Annotated[
        str | None, Option(metavar="SHARE", help="Choose a cut-off for this, such as 0.95.")
    ] = None,
    specificity: Annotated[
        str | None, Option(metavar="SHARE", help="Choose a cut-off for this.")
    ] = None,
    choose_in: Annotated[
        str | None, Option(help="Choose cut-offs in these people, and score them in the rest.")
    ] = None,
    where: Where = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="VARIABLE", help="Subgroups, in place of the usual; may be repeated."),
    ] = None,
    prevalence: Annotated[
        str | None, Option(metavar="A,B", help="For predictive values; by default 0.2,0.5,0.8.")
    ] = None,
    id: Id = None,
    time: Time = None,
    settings: Settings = None,
) -> None:
    """The diagnostic accuracy of markers, at one cut-off or two."""
    keys = keys_of(locals() | {"by": split_lists(*by or ()) or None})
    keys["marker"] = markers = split_lists(*marker) or []
    for name, stated in (("cutoffs", cutoffs), ("positive", positive)):
        if stated:
            keys[name] = _by_marker(markers, stated, f"--{name}")
    for name, text in (("sensitivity", sensitivity), ("specificity", specificity)):
        if text:
            keys[name] = typed_number(text, f"--{name}")
    if prevalence:
        keys["prevalence"] = typed_numbers(prevalence, "--prevalence")
    _show(prodroma.accuracy(**keys).results, output)


def _show(results: Any, output: Path) -> None:
    from prodroma.notices import NOT_A_DEVICE
    from prodroma.report.accuracy import summary
    from prodroma.report.blocks.terminal import show

    show(summary(results))
    print(f"\nReport: {output / 'report.html'}, and report.docx for Word")
    for analysis in results.analyses:
        if analysis.blood_test:
            print(f"Blood test: {output / analysis.blood_test}")
    print(NOT_A_DEVICE)
