"""Commands that take a cohort to a report."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import prodroma
from prodroma.cli import mri
from prodroma.cli.options import (
    Data,
    Folder,
    Force,
    Id,
    Jobs,
    Json,
    Scheduler,
    Settings,
    Time,
    Where,
    keys_of,
    show_run,
    split_lists,
)
from prodroma.errors import CohortError


def demo(
    name: Annotated[
        str, Argument(help="amyloid (real data); progression, trial, mri or a recipe (simulated).")
    ] = "amyloid",
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default, prodroma-demo.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Run a worked example."""
    done: Any = prodroma.demo(name, output, jobs=jobs)
    (show_run if isinstance(done, prodroma.Run) else mri.print_batch)(done)


def inspect(
    data: Data,
    json: Json = False,
    id: Id = None,
    time: Time = None,
    settings: Settings = None,
) -> None:
    """Show what is recognised in a cohort, and its Table 1."""
    found = prodroma.inspect(**keys_of(locals()))
    from prodroma.notices import SIMULATED
    from prodroma.report.blocks.terminal import show
    from prodroma.report.sections.cohort import inspection_blocks

    if json:
        print(dumps(asdict(found), indent=1))
    else:
        show([SIMULATED if found.simulated else "", *inspection_blocks(found)])
    if found.problems:
        raise CohortError("\n".join(found.problems))


def fit(
    data: Data,
    outcome: Annotated[str, Option(help='What to predict, such as amyloid or "csf_ab42 < 600".')],
    output: Folder,
    predictors: Annotated[
        str | None, Option(metavar="A,B", help="By default, all that are recognised.")
    ] = None,
    where: Where = None,
    learners: Annotated[
        str | None, Option(metavar="A,B", help="Chosen among inside each fold.")
    ] = None,
    select: Annotated[str | None, Option(help="none, lasso or forward_aic.")] = None,
    id: Id = None,
    time: Time = None,
    seed: Annotated[int | None, Option(help="By default, 0.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    settings: Settings = None,
) -> None:
    """Build a model, validate it and write a report."""
    keys = locals() | {"predictors": split_lists(predictors), "learners": split_lists(learners)}
    show_run(prodroma.fit(**keys_of(keys)))


def init(
    recipe: Annotated[str, Argument(help="A paper, such as palmqvist-2019.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The study file.")] = Path("study.toml"),
    id: Id = None,
    time: Time = None,
    force: Force = False,
    settings: Settings = None,
) -> None:
    """Write a paper's recipe as a study file for your data."""
    path = prodroma.init(**keys_of(locals()))
    from prodroma.config import heading_of
    from prodroma.report.blocks.terminal import say

    for line in heading_of(path.read_text("utf-8")):
        say(line)
    print(f"\nWrote {path}. Run it with: prodroma run {path} -o results")


def run(
    study: Annotated[Path, Argument(help="A study file.")],
    output: Folder,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a study file. A run that was stopped resumes."""
    show_run(prodroma.run(**locals()))


def simulate(
    n: Annotated[int, Option("-n", help="The number of people.")],
    output: Annotated[Path, Option("--output", "-o", help="A CSV file; for adni, a folder.")],
    layout: Annotated[str, Option(help="tidy, sites, adnimerge, adni, a4 or nacc.")] = "tidy",
    seed: int = 0,
    dropout: Annotated[bool, Option(help="Whether people leave the study.")] = True,
    truth: Annotated[Path | None, Option(help="A CSV file for each person's true risk.")] = None,
    force: Force = False,
) -> None:
    """Write a simulated cohort."""
    prodroma.simulate(**locals())
    print(f"Wrote {n:,} simulated people to {output}. They describe no real people.")
