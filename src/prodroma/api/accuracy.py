"""The diagnostic accuracy of markers."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from prodroma.api.run_folder import Reported
from prodroma.cohort.opening import with_keys
from prodroma.cohort.tables.discovery import Data
from prodroma.config import check, merged, to_toml
from prodroma.files import PRIVATE, RESULTS, Place
from prodroma.report.accuracy import document
from prodroma.report.document import report_files
from prodroma.report.sections.accuracy import finding
from prodroma.report.spreadsheets import to_csv
from prodroma.risks.blood import BloodTest
from prodroma.study.accuracy.options import AccuracyOptions
from prodroma.study.accuracy.results import AccuracyResults, Zones
from prodroma.study.accuracy.run import AccuracyOutputs, measure_accuracy

Cutoffs = float | str | Sequence[float | str]


class Accuracy(Reported[AccuracyOutputs]):
    """`results` holds only aggregates; `calls` has a row for each person and marker."""

    @property
    def results(self) -> AccuracyResults:
        return self._outputs.results

    @property
    def zones(self) -> Zones:
        """Of the first marker."""
        return self.results.analyses[0].zones

    @property
    def calls(self) -> pd.DataFrame:
        return self._outputs.calls

    @property
    def blood_tests(self) -> dict[str, BloodTest]:
        """By their analyses' names, as `risk` takes them."""
        return self._outputs.blood_tests

    @cached_property
    def _report(self) -> dict[str, bytes]:
        return report_files(document(self.results), document(self._outputs.unmasked))

    def files(self) -> dict[str, bytes]:
        files = dict(self._report)
        for analysis in self.results.analyses:
            if analysis.blood_test:
                stated = self.blood_tests[analysis.name].model_dump(
                    mode="json", exclude_defaults=True
                )
                files[analysis.blood_test] = to_toml({"format": 1} | stated)
        files[f"{PRIVATE}/calls.csv"] = to_csv(self.calls)
        return files | {RESULTS: self.results.model_dump_json(indent=1).encode()}

    def __repr__(self) -> str:
        return f"<Accuracy: {finding(self.results.analyses[0])}>"


def accuracy(
    data: Data,
    marker: str | Sequence[str],
    outcome: str,
    *,
    cutoffs: Cutoffs | Mapping[str, Cutoffs] | None = None,
    positive: str | Mapping[str, str] | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    choose_in: str | None = None,
    where: str | None = None,
    by: str | Sequence[str] | None = None,
    id: str | None = None,
    time: str | None = None,
    output: Place | None = None,
    **keys: Any,
) -> Accuracy:
    """How well one or more markers tell a yes/no outcome. Nothing is written without `output`.

    `cutoffs` are one or two in the marker's unit, or a dictionary of them by marker. Without them,
    one is chosen for each target given, or two for 95% sensitivity and 95% specificity. They are
    chosen among those who meet `choose_in` and judged in the rest, or else by leaving each person
    out. `positive` is "above" or "below". `keys` are `prevalence`, `title`, `blood_test`, and a
    study file's `columns`, `amyloid`, `derived` and keys for opening files.
    """
    named = {key: value for key, value in locals().items() if key in AccuracyOptions.model_fields}
    named["marker"] = marker if isinstance(marker, str) else list(marker)
    stated = with_keys(merged(merged({}, keys), named), id, time)
    options = check(AccuracyOptions, stated, "The options")
    cohort = options.open_cohort(data, options.expressions, options.derived)
    return Accuracy(measure_accuracy(cohort, options)).written(output, cohort.inputs.paths)
