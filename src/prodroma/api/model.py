"""Using a saved model: on one person, on a table of people, or on a cohort to validate it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from prodroma.api.run_folder import Run
from prodroma.cohort.opening import with_keys
from prodroma.cohort.tables.discovery import Data
from prodroma.config import check
from prodroma.files import PRIVATE, RESULTS, Place, write_outputs
from prodroma.models.applying import Applying
from prodroma.models.calculation import Calculation, Questions, calculation
from prodroma.models.forecast.forecaster import scores_to_pass
from prodroma.models.loading import choose, find_model, saved_in
from prodroma.models.model import Model
from prodroma.models.prediction_table import prediction_table
from prodroma.models.questions import Answer, Form, Question
from prodroma.report.output_formats import answer_in_kind, as_file, refuse_other_formats

ModelSource = Place | Model | Run


def _saved_by(run: Run) -> tuple[dict[str, Model], list[str]]:
    saved = [each for each in run.results.done if each.name in run.models]
    return {a.name: run.models[a.name] for a in saved}, [a.name for a in saved if a.is_whole]


def locate(source: ModelSource, analysis: str | None) -> tuple[Model, list[Path]]:
    """The model, and the files behind it."""
    if isinstance(source, Model):
        return source, []
    if not isinstance(source, Run):
        return find_model(source, analysis)
    saved, whole = _saved_by(source)
    files = [source.folder / RESULTS] if source.folder else []
    return choose(saved, analysis, "The run", whole), files


def analyses_of(source: ModelSource) -> Sequence[str | None]:
    """What to give as `analysis` for each of the source's models."""
    if isinstance(source, Run):
        return _saved_by(source)[1] or [None]
    if not isinstance(source, Model) and Path(source).is_dir():
        return saved_in(Path(source))[1] or [None]
    return [None]


def load_model(source: ModelSource, analysis: str | None = None) -> Model:
    """From a model file, typed coefficients (.toml), an approximation's name, a run or its folder.

    Where a run has several models, `analysis` must name one.
    """
    return locate(source, analysis)[0]


def predict(
    model: ModelSource,
    data: Data,
    output: Place | None = None,
    *,
    explain: bool = False,
    analysis: str | None = None,
    id: str | None = None,
    time: str | None = None,
    force: bool = False,
    **keys: Any,
) -> pd.DataFrame:
    """A row for each person: id (or else row), probability (or prediction), low, high, and notes.

    The notes name each value that was imputed or lies outside the training range. For a time
    to an event, the probability is that by the last horizon, and each horizon has its columns.
    `explain` adds each predictor's contribution. `output` is a .csv, .tsv or .xlsx file, and
    `force` lets it replace one that `predict` did not write. `keys` are a study file's `columns`,
    `amyloid` and `encoding`; and `as_written`, the measures whose unusual values are right.
    """
    found, files = locate(model, analysis)
    refuse_other_formats(output)
    options = check(Applying, with_keys(keys, id, time), "The options")
    cohort = options.open(found, data, found.expressions)
    table = prediction_table(found, cohort, explain)
    answer_in_kind(table, cohort.inputs)
    if output is not None:
        contents = {Path(output): as_file(table, output)}
        read = [*cohort.inputs.paths, *files]
        write_outputs(contents, "predict", read, private=contents, force=force)
    return table


def _title(model: Model, files: list[Path], number: int) -> str:
    """The only model of a run is called "all", so it goes by its folder or file."""
    if model.name != "all":
        return model.name
    if not files:
        return f"Model {number}"
    path = files[0].resolve()
    parts = [*path.parent.parts[-2:], path.stem]
    return next(part for part in reversed(parts) if part not in ("model", PRIVATE))


def _is_same(one: ModelSource, other: ModelSource) -> bool:
    if isinstance(one, Model | Run) or isinstance(other, Model | Run):
        return one is other
    return Path(one).resolve() == Path(other).resolve()


def validate(
    model: ModelSource,
    data: Data,
    output: Place | None = None,
    *,
    where: str | None = None,
    outcome: str | None = None,
    by: str | Sequence[str] = (),
    recalibrate: bool = False,
    also: ModelSource | Sequence[ModelSource] = (),
    analysis: str | None = None,
    id: str | None = None,
    time: str | None = None,
    seed: int = 0,
    **keys: Any,
) -> Run:
    """Score a frozen model on another cohort, whole and by subgroup.

    `also` are further models, to be compared with it on the people whom all can score. `where`
    and `outcome` replace the models' own. `keys` are a study file's `columns`, `amyloid`,
    `report` and `cost` tables, for this cohort; and `as_written`, as for `predict`.
    """
    from prodroma.study.external import Validating, validate_model
    from prodroma.study.together import Entrant

    others = [also] if isinstance(also, str) or not isinstance(also, Sequence) else also
    located = [locate(model, analysis)]
    for other in others:
        names = analyses_of(other)
        is_own_run = len(names) > 1 and _is_same(other, model)
        located += [locate(other, name) for name in names if not (is_own_run and name == analysis)]
    files = [file for _, its_files in located for file in its_files]
    named = {"where": where, "outcome": outcome, "by": by, "recalibrate": recalibrate, "seed": seed}
    options = check(Validating, with_keys(keys | named, id, time), "The options")
    texts = [*([where] if where else [found.where for found, _ in located]), outcome, *options.by]
    cohorts = options.open_each([found for found, _ in located], data, list(filter(None, texts)))
    entrants = [
        Entrant(_title(*found, number), found[0], its_cohort)
        for number, (found, its_cohort) in enumerate(zip(located, cohorts, strict=True), start=1)
    ]
    return Run(validate_model(entrants, options)).written(
        output, [*cohorts[0].inputs.paths, *files]
    )


def questions(model: ModelSource, analysis: str | None = None) -> list[Question]:
    """What `calculate` needs to know, with units, ranges and which way each score points."""
    return Questions(Form(load_model(model, analysis)).questions.values())


def calculate(
    model: ModelSource,
    values: Mapping[str, Answer],
    *,
    earlier: Sequence[Mapping[str, Answer]] = (),
    below: float | None = None,
    above: float | None = None,
    impute: bool = False,
    as_written: bool = False,
    analysis: str | None = None,
) -> Calculation:
    """One person's prediction, as `predict` gives it, with what drove it and any forecast.

    `values` are by the names that `questions` gives. A blank is refused unless `impute`, which
    fills it in as `predict` does. A value that looks to be in another unit is refused unless
    `as_written`.

    Each of `earlier` is a past visit, as in {"years_ago": 2, "mmse": 27}, and the prediction is
    then the forecast's. `below` and `above` add the chance of a score beyond the one stated.
    """
    found = load_model(model, analysis)
    passing = scores_to_pass(found.forecast, below, above)
    return calculation(found, values, impute, as_written, earlier, passing)
