"""The commands that size and plan a trial."""

from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer
from typer.core import TyperCommand
from typer.main import get_command

import prodroma
from prodroma.cli.options import Json, keys_of, print_result


def _taking(options: dict[str, Any]) -> Callable[..., None]:
    """The power command, as Typer sees it with these options."""

    def power(**given: Any) -> None:
        """Size, power or detectable effect, from typed figures."""
        as_json = given.pop("json")
        for name, text in given.items():
            with suppress(TypeError, ValueError):
                given[name] = float(text)
        print_result(prodroma.power(**given), as_json)

    vars(power)["__signature__"] = Signature(
        [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
    )
    return power


power = _taking({})


class PowerCommand(TyperCommand):
    """Its options are the fields of the question, which other commands need not import."""

    def get_params(self, ctx: Any) -> list[Any]:
        from prodroma.trials.power import PowerQuestion

        if not self.params:
            options = {
                name: Annotated[str | None, Option(help=field.description, metavar="VALUE")]
                for name, field in PowerQuestion.model_fields.items()
            }
            alone = Typer(add_completion=False, rich_markup_mode=None)
            alone.command()(_taking(options | {"json": Json}))
            self.params = get_command(alone).params
        return super().get_params(ctx)


def plan(
    run: Annotated[Path | None, Argument(help="A run with a trial, to start from.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="An assumption, such as risk_cutoff=0.6."),
    ] = None,
    analysis: Annotated[str | None, Option(help="Which of the run's analyses.")] = None,
    json: Json = False,
) -> None:
    """A trial's size, screening funnel and cost, from stated figures."""
    print_result(prodroma.plan(run, analysis, **keys_of(locals(), "run", "analysis")), json)
