"""The options by which a cohort is opened."""

from collections.abc import Iterable, Mapping
from typing import Any

from prodroma.cohort.amyloid import AmyloidRule
from prodroma.cohort.cohort import Cohort
from prodroma.cohort.options import FileOptions
from prodroma.cohort.reading import read_store
from prodroma.cohort.specs import Columns
from prodroma.cohort.tables.discovery import Data, Inputs, discover
from prodroma.config import merged
from prodroma.expressions.syntax import names_of


class Reading(FileOptions):
    """The keys of a study file that say how data is read."""

    columns: Columns = {}
    amyloid: AmyloidRule | None = None

    def open_inputs(self, data: Data) -> Inputs:
        return discover(data, self)

    def open_cohort(
        self, data: Data, texts: Iterable[str] = (), derived: Mapping[str, str] | None = None
    ) -> Cohort:
        """`texts` are the expressions that will be asked of it."""
        inputs = self.open_inputs(data)
        store = read_store(inputs, self.columns, names_of(texts))
        return Cohort(inputs, store, self.amyloid or AmyloidRule(), dict(derived or {}))


def with_keys(stated: Mapping[str, Any], id: str | None, time: str | None) -> dict[str, Any]:
    return merged(stated, {"columns": {"id": id, "time": time}})
