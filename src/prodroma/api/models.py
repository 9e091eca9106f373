"""Using a saved model: on people, or on a cohort to validate it."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prodroma.api.folder import ALWAYS_WRITTEN, Run
from prodroma.api.opening import Reading, with_keys
from prodroma.cohort.tables.discovery import Data, discover
from prodroma.errors import ModelError, nearest
from prodroma.files import RESULTS, Folder, Place, write_file
from prodroma.models.applying import cohort_for
from prodroma.models.approximation import approximation, approximation_names
from prodroma.models.contributions import contributions
from prodroma.models.inputs import encode
from prodroma.models.model import Model, read_model
from prodroma.models.scoring import Scores, score
from prodroma.models.typed import TypedModel
from prodroma.report.notices import FOR_RESEARCH
from prodroma.report.table import to_csv
from prodroma.study.file import read_toml
from prodroma.study.keys import check
from prodroma.study.schema import Costs, ReportOptions

ModelSource = Place | Model | Run


def _choose(available: dict[str, Any], analysis: str | None, holder: str) -> Any:
    if not available:
        raise ModelError(
            f"{holder} holds no saved model. Give the folder of a study, or a model file."
        )
    if analysis and analysis not in available:
        raise ModelError(
            f"{holder} has no model {analysis!r}.{nearest(analysis, available)} It has "
            f"{', '.join(available)}."
        )
    name = analysis or next(iter(available))
    if len(available) > 1 and not analysis:
        print(
            f"Using {name}, the first of {len(available)} models; --analysis picks another.",
            file=sys.stderr,
        )
    return available[name]


def locate(source: ModelSource, analysis: str | None) -> tuple[Model, list[Path]]:
    """The model, and the files that it was found through."""
    if isinstance(source, Model):
        return source, []
    if isinstance(source, Run):
        in_order = {
            a.name: source.models[a.name] for a in source.results.done if a.name in source.models
        }
        return _choose(in_order, analysis, "The run"), [
            source.folder / RESULTS
        ] if source.folder else []
    path = Path(source)
    if str(source) in approximation_names():
        return approximation(str(source)), []
    if path.suffix.lower() == ".toml" and path.is_file():
        return check(TypedModel, read_toml(path, is_pasted=True), str(path)).as_model(), [path]
    if not path.is_dir():
        return read_model(path), [path]
    Folder(path).settle()
    try:
        listed = json.loads((path / RESULTS).read_bytes())["analyses"]
        available = {
            str(each["name"]): path / each["model"] for each in listed if each.get("model")
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ModelError(
            f"{path} has no readable {RESULTS}. Give the folder of a finished run, or a model file."
        ) from None
    file = _choose(available, analysis, str(path))
    return read_model(file), [file, path / RESULTS]


def load_model(source: ModelSource, analysis: str | None = None) -> Model:
    """From a model file, typed coefficients (.toml), an approximation's name, a run or its folder.

    Of a run's models, the study's first is the default.
    """
    return locate(source, analysis)[0]


def _notes(scores: Scores) -> pd.Series:
    notes = pd.Series("", index=range(scores.part.size), dtype="str")
    for (kind, subject), concerned in scores.cautions.items():
        notes[concerned] += f"; {kind}: {subject}"
    return notes.str.removeprefix("; ")


def predict(
    model: ModelSource,
    data: Data,
    output: Place | None = None,
    *,
    explain: bool = False,
    analysis: str | None = None,
    id: str | None = None,
    time: str | None = None,
    **keys: Any,
) -> pd.DataFrame:
    """A row for each person: id, probability (or prediction), low, high, and notes.

    The notes name each value that was imputed or lies outside the training range. For a time
    to an event, the probability is that by the last horizon, and each horizon has its columns.
    `explain` adds each predictor's contribution.
    """
    found, files = locate(model, analysis)
    reading, inputs = check(Reading, with_keys(keys, id, time), "The options"), discover(data)
    cohort = cohort_for(found, inputs, reading.columns, reading.amyloid)
    scores = score(found, cohort)
    names = ("prediction" if found.task == "number" else "probability", "low", "high")
    table = pd.DataFrame({"id": cohort.ids, **dict(zip(names, scores.values[-1], strict=True))})
    for years, values in zip(found.horizons, scores.values, strict=False):
        table[[f"risk_{years:g}y{end}" for end in ("", "_low", "_high")]] = values.T
    if found.parts[0].cutoffs:
        cutoff = np.array([next(iter(part.cutoffs.values())) for part in found.parts])[scores.part]
        calls = np.where(scores.part < 0, 2, scores.values[0, 0] >= cutoff)
        table["call"] = pd.Series(["negative", "positive", ""]).take(calls).array
    for number, part in enumerate(found.parts if explain else ()):
        people = np.flatnonzero(scores.part == number)
        shares = contributions(part, encode(part.inputs, cohort, people), found.task == "binary")
        for each, share in zip(part.inputs, shares, strict=True):
            table.loc[people, f"contribution_{each.expression.strip('`')}"] = share
    table["notes"] = _notes(scores)
    if found.published:
        table["model"], table.attrs["source"] = found.name, f"{found.published} {FOR_RESEARCH}"
    if found.simulated or cohort.simulated:
        table["simulated"] = "yes"
    if output is not None:
        write_file(Path(output), to_csv(table), [*inputs.paths, *files], private=True)
    return table


class _Validating(Reading):
    report: ReportOptions = ReportOptions()
    cost: Costs | None = None


def validate(
    model: ModelSource,
    data: Data,
    output: Place | None = None,
    *,
    where: str | None = None,
    outcome: str | None = None,
    by: str | Sequence[str] = (),
    recalibrate: bool = False,
    analysis: str | None = None,
    id: str | None = None,
    time: str | None = None,
    seed: int = 0,
    **keys: Any,
) -> Run:
    """Score a frozen model on another cohort, whole and by subgroup.

    `where` and `outcome` replace the model's own. `keys` are a study file's `columns`, `amyloid`,
    `report` and `cost` tables, for this cohort.
    """
    from prodroma.study.external import validate_model

    found, files = locate(model, analysis)
    options, inputs = check(_Validating, with_keys(keys, id, time), "The options"), discover(data)
    groups = (by,) if isinstance(by, str) else tuple(by)
    cohort = cohort_for(
        found,
        inputs,
        options.columns,
        options.amyloid,
        filter(None, [where or found.where, outcome, *groups]),
    )
    outputs = validate_model(
        found,
        cohort,
        where=where,
        outcome=outcome,
        by=groups,
        recalibrate=recalibrate,
        report=options.report,
        cost=options.cost,
        seed=seed,
    )
    if output is None:
        return Run(outputs)
    run, path = Run(outputs, Path(output)), Path(output)
    with Folder(path, [*inputs.paths, *files]).locked() as folder:
        if (path / "study.toml").exists() and (path / RESULTS).exists():
            raise ModelError(
                f"{path} holds a study's results. Choose another folder for the validation."
            )
        folder.refuse_strangers(ALWAYS_WRITTEN)
        folder.replace_contents(run.files())
    return run
