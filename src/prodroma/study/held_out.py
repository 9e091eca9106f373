"""Every repeat's held-out predictions as a table, and two finished runs compared on theirs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from prodroma.arrays import Floats
from prodroma.errors import StudyError, concerning
from prodroma.files import PRIVATE
from prodroma.stats.estimate import Estimate
from prodroma.study.comparisons import on_shared_people
from prodroma.study.outputs import Outputs
from prodroma.study.results import Analysis, Results
from prodroma.validation.out_of_fold import INFLATION, OutOfFold

HELD_OUT = f"{PRIVATE}/held_out.csv"


def _rows(outputs: Outputs, analysis: Analysis) -> pd.DataFrame:
    held = outputs.held_out[analysis.name]
    shape = held.predictions.shape
    columns = {
        str(outputs.who.name): outputs.who.to_numpy()[held.people],
        "analysis": np.array(analysis.name, dtype=object),
        "repeat": np.arange(shape[0])[:, None] + 1,
        "fold": held.groups + 1,
        "outcome": held.y,
        "weight": held.weight,
        "prediction": held.predictions,
        "partner_prediction": held.partners,
        "rank": held.ranks,
    }
    columns |= analysis.held_out_columns(held)
    if held.sites is not None:
        columns["site"] = np.array([*held.site_names, None], dtype=object)[held.sites]
    return pd.DataFrame(
        {
            name: np.broadcast_to(values, shape).ravel()
            for name, values in columns.items()
            if values is not None
        }
    )


def held_out_table(outputs: Outputs) -> pd.DataFrame:
    """A row for each analysis, repeat and person, from which anyone can recompute the figures.

    A pooled analysis repeats its strata's rows.
    """
    results = outputs.results
    table = pd.concat([_rows(outputs, a) for a in results.done if a.name in outputs.held_out])
    return table.assign(simulated="yes") if results.simulated else table


@dataclass(frozen=True)
class Finished:
    folder: Path
    results: Results
    analysis: Analysis


@dataclass(frozen=True)
class Paired:
    """On the people whom both scored. `difference` is the second minus the first."""

    people: int
    first: Estimate
    second: Estimate
    difference: Estimate
    p: float


def _table(run: Finished) -> pd.DataFrame:
    if not (run.folder / HELD_OUT).is_file():
        raise StudyError(
            "This run is from Prodroma 0.1.0, which kept only each person's mean prediction. The "
            "paired test needs those of each fold, since only people whom one model scored are "
            "compared. Repeat the run, and choose the new one."
        )
    table = pd.read_csv(run.folder / HELD_OUT, converters={0: str, "analysis": str})
    return table.set_index(table.columns[0])


def _strata(run: Finished, table: pd.DataFrame, ids: pd.Index) -> np.ndarray:
    parts = [
        each.name
        for each in run.results.done
        if not each.is_whole and each.outcome == run.analysis.outcome
    ]
    labels = {each.name: each.stratum for each in run.results.done}
    rows = table.analysis[table.analysis.isin(parts)]
    return pd.factorize(rows[~rows.index.duplicated()].map(labels).reindex(ids))[0].clip(0)


def _held_out(run: Finished, table: pd.DataFrame, everyone: pd.Index) -> OutOfFold:
    rows = table[(table.analysis == run.analysis.name) & table.outcome.notna()]
    ids = rows.index[rows.repeat == 1]

    def grid(column: str) -> Floats:
        return rows[column].to_numpy(float).reshape(-1, ids.size)

    def has(column: str) -> bool:
        return column in rows and bool(rows[column].notna().any())

    classes = [grid(f"probability_{name}") for name in run.analysis.class_names]
    is_frozen = run.results.kind == "validation" and not run.analysis.is_recalibrated
    return OutOfFold(
        people=everyone.get_indexer(ids),
        y=grid("outcome")[0],
        predictions=grid("prediction"),
        groups=grid("fold").astype(np.int64) - 1,
        cutoffs=np.empty((0, *grid("fold").shape)),
        strata=_strata(run, table, ids),
        weight=grid("weight")[0],
        partners=grid("partner_prediction") if has("partner_prediction") else None,
        event=grid("event")[0] if has("event") else None,
        risks=np.array(classes) if classes else None,
        ranks=grid("rank") if has("rank") else None,
        inflation=1.0 if is_frozen else run.analysis.method.get("inflation", INFLATION),
    )


def _have_one_outcome(one: OutOfFold, other: OutOfFold) -> bool:
    pairs = [(one.y, other.y), (one.event, other.event)]
    return all(np.array_equal(np.asarray(a), np.asarray(b)) for a, b in pairs)


def _have_one_split(one: OutOfFold, other: OutOfFold) -> bool:
    pairs = set(zip(one.groups[0], other.groups[0], strict=True))
    return len(pairs) == len(set(one.groups[0])) == len(set(other.groups[0]))


def compare_runs(first: Finished, second: Finished) -> Paired:
    """By the test with which one run compares its own analyses."""
    if first.analysis.task != second.analysis.task:
        raise StudyError("These predict different kinds of outcome, so they cannot be paired.")
    if bool(first.analysis.sites) != bool(second.analysis.sites):
        raise StudyError(
            "Only one of these leaves out sites. It tells how a model does at a new site, and the "
            "other how it does at the same sites, so a difference would mix the model with the way "
            "it was validated. Repeat one with the other's validation."
        )
    with concerning("first"):
        tables = [_table(first)]
    tables.append(_table(second))
    everyone = tables[0].index.union(tables[1].index).unique()
    both = on_shared_people(
        _held_out(first, tables[0], everyone), _held_out(second, tables[1], everyone)
    )
    if not both:
        raise StudyError(
            "Each of these has people whom the other lacks, so they cannot be paired. Repeat one "
            "with the other's people."
        )
    if not _have_one_outcome(*both):
        raise StudyError(
            "The same people have different outcomes in these, so they cannot be paired."
        )
    if first.analysis.sites and not _have_one_split(*both):
        raise StudyError("These leave out different sites, so they cannot be paired.")
    metric = first.analysis.kind.headline
    difference, p = metric.compare(both[1], both[0])
    return Paired(both[0].y.size, metric.estimate(both[0]), metric.estimate(both[1]), difference, p)
