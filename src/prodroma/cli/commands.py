"""Each command hands its arguments to its Python twin. Heavy imports wait until one runs."""

import re
import signal
import sys
from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import prodroma
from prodroma.cli import mri
from prodroma.cli.options import (
    Csv,
    Data,
    Folder,
    Id,
    Jobs,
    Json,
    ModelPath,
    Scheduler,
    Settings,
    Time,
    Where,
    Which,
)
from prodroma.errors import CohortError, StudyError

app = typer.Typer(
    help=(
        "Validated prediction models for Alzheimer's research, from a cohort table. For research "
        "only."
    ),
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(mri.app, name="mri")


def _split(text: str | None) -> list[str] | None:
    """At commas, but not those inside backticks or brackets."""
    if text is None:
        return None
    return [
        part.strip()
        for part in re.findall(r"(?:`[^`]*`|\((?:[^()]|\([^()]*\))*\)|[^,])+", text)
        if part.strip()
    ]


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise StudyError(f"{option} {text}: give numbers, as in 0,1,2.5.") from None


def _keys(settings: list[str] | None, **options: Any) -> dict[str, Any]:
    from prodroma.study.keys import merged, parse_settings

    stated = parse_settings(settings or ())
    if taken := stated.keys() & {"data", "output", "recipe", "force", "progress"}:
        raise StudyError(f"--set cannot give {taken.pop()}.")
    return merged(stated, options)


def _show(run: "prodroma.Run") -> None:
    from prodroma.cli.summary import print_run

    print_run(run)


def _print(found: Any, as_json: bool) -> None:
    print(dumps(found.model_dump(mode="json"), indent=1) if as_json else found)


def _version(asked: bool) -> None:
    if asked:
        print(prodroma.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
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
    (_show if isinstance(done, prodroma.Run) else mri.print_batch)(done)


@app.command()
def inspect(
    data: Data,
    json: Json = False,
    id: Id = None,
    time: Time = None,
    settings: Settings = None,
) -> None:
    """Show what is recognised in a cohort, and its Table 1."""
    from prodroma.cli.inspection import print_inspection

    found = prodroma.inspect(data, **_keys(settings, id=id, time=time))
    print_inspection(found, json)
    if found.problems:
        raise CohortError("\n".join(found.problems))


@app.command()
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
    lists = {"predictors": _split(predictors), "learners": _split(learners)}
    keys = _keys(
        settings,
        outcome=outcome,
        where=where,
        select=select,
        id=id,
        time=time,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
        **lists,
    )
    _show(prodroma.fit(data, output=output, **keys))


@app.command()
def init(
    recipe: Annotated[str, Argument(help="A paper, such as palmqvist-2019.")],
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The study file.")] = Path("study.toml"),
    id: Id = None,
    time: Time = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    settings: Settings = None,
) -> None:
    """Write a paper's recipe as a study file for your data."""
    path = prodroma.init(recipe, data, output, force=force, **_keys(settings, id=id, time=time))
    for line in path.read_text("utf-8").partition("\n\n")[0].splitlines():
        print(line.removeprefix("# "))
    print(f"\nWrote {path}. Run it with: prodroma run {path} -o results")


@app.command()
def run(
    study: Annotated[Path, Argument(help="A study file.")],
    output: Folder,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a study file. A run that was stopped resumes."""
    _show(prodroma.run(study, output, jobs=jobs, scheduler=scheduler))


def _deliver(table: Any, output: Path | None) -> None:
    from prodroma.report.table import to_csv

    if output is None:
        sys.stdout.buffer.write(to_csv(table).removeprefix(b"\xef\xbb\xbf"))
    else:
        print(f"Wrote {len(table):,} rows to {output}.")
    if source := table.attrs.get("source"):
        print(source, file=sys.stderr)
    counts = table["notes"][table["notes"] != ""].str.split("; ").explode().value_counts()
    for note, count in counts.items():
        print(f"Note, for {count:,} of {len(table):,}: {note}", file=sys.stderr)


@app.command()
def predict(
    model: ModelPath,
    data: Data,
    output: Csv = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each predictor's contribution.")
    ] = False,
    analysis: Which = None,
    id: Id = None,
    time: Time = None,
    settings: Settings = None,
) -> None:
    """Give each person a prediction with its 95% interval."""
    keys = _keys(settings, explain=explain, analysis=analysis, id=id, time=time)
    _deliver(prodroma.predict(model, data, output, **keys), output)


@app.command()
def forecast(
    model: ModelPath,
    data: Data,
    output: Csv = None,
    years: Annotated[str, Option(metavar="A,B", help="Years after each last visit.")] = "1,2",
    plot: Annotated[Path | None, Option(help="A PNG or SVG file of the first 12 people.")] = None,
    person: Annotated[
        list[str] | None, Option(help="Only this identifier; may be repeated.")
    ] = None,
    analysis: Which = None,
    id: Id = None,
    time: Time = None,
    settings: Settings = None,
) -> None:
    """Project each person's score from their past visits."""
    ahead = _numbers("--years", years)
    keys = _keys(
        settings, years=ahead, plot=plot, people=person, analysis=analysis, id=id, time=time
    )
    _deliver(prodroma.forecast(model, data, output, **keys), output)


@app.command()
def validate(
    model: ModelPath,
    data: Data,
    output: Folder,
    where: Where = None,
    outcome: Annotated[str | None, Option(help="By default, the model's own.")] = None,
    by: Annotated[
        list[str] | None, Option(help="Also report by this variable; may be repeated.")
    ] = None,
    recalibrate: Annotated[
        bool, Option("--recalibrate", help="Also save the model fitted to this site's rates.")
    ] = False,
    analysis: Which = None,
    id: Id = None,
    time: Time = None,
    settings: Settings = None,
) -> None:
    """Test a frozen model on another cohort."""
    groups = [name for text in by or () for name in _split(text) or ()]
    keys = _keys(
        settings,
        where=where,
        outcome=outcome,
        by=groups,
        recalibrate=recalibrate,
        analysis=analysis,
        id=id,
        time=time,
    )
    _show(prodroma.validate(model, data, output, **keys))


@app.command()
def simulate(
    n: Annotated[int, Option("-n", help="The number of people.")],
    output: Annotated[Path, Option("--output", "-o", help="A CSV file; for adni, a folder.")],
    layout: Annotated[str, Option(help="tidy, adnimerge, adni or nacc.")] = "tidy",
    seed: int = 0,
    dropout: Annotated[bool, Option(help="Whether people leave the study.")] = True,
    truth: Annotated[Path | None, Option(help="A CSV file for each person's true risk.")] = None,
) -> None:
    """Write a simulated cohort."""
    prodroma.simulate(n, output, layout=layout, seed=seed, dropout=dropout, truth=truth)
    print(f"Wrote {n:,} simulated people to {output}. They describe no real people.")


@app.command()
def power(
    slope: Annotated[float, Option(help="The untreated change a year.")],
    slope_variance: Annotated[float, Option(help="The variance of people's slopes.")],
    residual_variance: Annotated[float, Option(help="The variance of a score around its line.")],
    visits: Annotated[str, Option(metavar="0,1,2", help="In years.")],
    slowing: Annotated[
        float | None, Option(help="0.25 is a quarter. Left out, it is solved for.")
    ] = None,
    power: Annotated[
        float | None, Option(help="By default 0.8; solved for with --per-arm.")
    ] = None,
    alpha: Annotated[float, Option(help="Two-sided.")] = 0.05,
    ageing_slope: Annotated[float, Option(help="The part that treatment cannot slow.")] = 0.0,
    dropout: Annotated[float, Option(help="The share lost each year.")] = 0.0,
    ratio: Annotated[float, Option(help="Treated people for each control.")] = 1.0,
    per_arm: Annotated[float | None, Option(help="The size of the control arm.")] = None,
    analysis: Annotated[str, Option(help="slopes or mmrm.")] = "slopes",
    intercept_variance: Annotated[float, Option(help="Matters with dropout or mmrm.")] = 0.0,
    covariance: Annotated[float, Option(help="Of intercept and slope.")] = 0.0,
    adjustment: Annotated[
        float, Option(help="The share of slope variance that covariates explain.")
    ] = 0.0,
    json: Json = False,
) -> None:
    """Size, power or detectable effect, from typed figures."""
    options = {name: value for name, value in locals().items() if name != "json"}
    options["visits"] = _numbers("--visits", visits)
    _print(prodroma.power(**options), json)


@app.command()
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
    _print(prodroma.plan(run, analysis, **_keys(settings)), json)


@app.command()
def risk(
    age: Annotated[str, Option(metavar="YEARS", help="From 50 to 90.")],
    stage: Annotated[str, Option(help="normal, mci or ad_dementia.")],
    apoe: Annotated[
        str | None, Option(help="A genotype such as 3/4; carrier, non-carrier or unknown.")
    ] = None,
    blood_test: Annotated[
        str | None, Option(help="elecsys-ptau217, elecsys-ptau181, or a file with your own test.")
    ] = None,
    blood_result: Annotated[str | None, Option(help="negative, intermediate or positive.")] = None,
    setting: Annotated[
        str | None, Option(help="primary or specialist, for a test studied in only one.")
    ] = None,
    approximation: Annotated[
        bool,
        Option(
            "--approximation",
            help="Use an approximation from Table 1 of Palmqvist et al. (2019), with one score, "
            "in place of the prevalence table. It is not the authors' model.",
        ),
    ] = False,
    recall_errors: Annotated[
        str | None, Option(metavar="0-10", help="Errors in the ADAS-cog delayed recall.")
    ] = None,
    mmse_subscore: Annotated[
        str | None, Option(metavar="0-13", help="MMSE orientation and memory, not the total.")
    ] = None,
    json: Json = False,
) -> None:
    """The probability of amyloid from published figures, with no cohort."""
    options = {name: value for name, value in locals().items() if name != "json"}
    _print(prodroma.risk(**options), json)


@app.command()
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
        list[Path] | None, Option(help="A file with your own blood test; may be repeated.")
    ] = None,
    workspace: Annotated[Path, Option(help="Where uploads and results are kept.")] = Path(
        "prodroma-workspace"
    ),
    host: Annotated[str, Option(help="Only --calculator may use another.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="By default, any that is free.")] = 0,
    allow_host: Annotated[
        list[str] | None, Option(help="A name that the calculator is reached by; may be repeated.")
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
