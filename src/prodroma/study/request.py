"""A study as it was asked for: in a file, by arguments or by a paper's recipe."""

import json
import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from prodroma.cohort.cohort import Cohort
from prodroma.cohort.tables.discovery import Data, Source, as_list
from prodroma.config import check, merged, path_from, read_toml, to_toml
from prodroma.disclosure import PLACEHOLDER, WITHHELD, Gate, restored
from prodroma.errors import ProdromaError, StudyError
from prodroma.files import PRIVATE
from prodroma.learners.base import Learner
from prodroma.phrases import some_of
from prodroma.risks.blood import load_blood_test
from prodroma.study.recipe import load_recipe
from prodroma.study.run import plan_study
from prodroma.study.schema import Study
from prodroma.trials.options import BloodStage

STUDY = "study.toml"


@dataclass
class Request:
    """A study as it was stated, without `data`, and the data itself."""

    stated: dict[str, Any]
    sources: list[Source]
    file: Path | None = None
    comments: list[str] = field(default_factory=list)
    custom: dict[str, Learner] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """A blood test's counts replace its name, so that the run's own study file stands alone."""
        match self.stated:
            case {"trial": {"funnel": {"blood": {"test": _} as stated}}}:
                self._put_counts(check(BloodStage, stated, "[trial.funnel.blood]"))

    def _put_counts(self, blood: BloodStage) -> None:
        if not blood.test:
            return
        beside = self.file.parent / blood.test if self.file else None
        test = load_blood_test(beside if beside and beside.is_file() else blood.test)
        if blood.setting and blood.setting not in (*test.by_setting, *test.settings):
            raise StudyError(f"{test.name} has no counts for {blood.setting} care. Remove setting.")
        test = test.in_setting(blood.setting)
        counts = {name: [c.with_amyloid, c.without_amyloid] for name, c in test.counts.items()}
        self.stated = deepcopy(self.stated)
        stage = self.stated["trial"]["funnel"]["blood"]
        del stage["test"]
        stage.pop("setting", None)
        stage["counts"] = counts
        self.comments = [*self.comments, f"The funnel's blood test: {test.credit}"]

    @property
    def study(self) -> Study:
        names = [
            "DataFrame" if isinstance(each, pd.DataFrame) else str(each) for each in self.sources
        ]
        return check(Study, self.stated | {"data": names}, str(self.file or "The study"))

    def open(self) -> Cohort:
        study = self.study
        return study.open_cohort(self.sources, study.expressions, study.derived)

    def files(self, folder: Path, gate: Gate | None = None) -> dict[str, bytes]:
        """The study file as it reads from `folder`, and a copy of any DataFrame for it to name.

        What the `gate` withholds from it is kept under private/, from where a rerun takes it.
        """
        files = {}
        names = []
        for number, source in enumerate(self.sources, start=1):
            if isinstance(source, pd.DataFrame):
                names.append(f"{PRIVATE}/data-{number}.csv")
                files[names[-1]] = source.to_csv(index=any(source.index.names)).encode()
            else:
                names.append(path_from(folder, Path(source)))
        stated = {"data": None} | self.stated | {"data": names[0] if len(names) == 1 else names}
        comments = self.comments
        if gate and gate.objects_to([stated, comments]):
            stated, comments = gate.shareable([stated, comments])
            files[f"{PRIVATE}/{WITHHELD}"] = json.dumps(gate.withheld, indent=1).encode()
        return files | {STUDY: to_toml(stated, comments)}


def _with_withheld(stated: dict[str, Any], file: Path) -> dict[str, Any]:
    """A run's own copy of its study has placeholders for what would name people."""
    if not PLACEHOLDER.search(str(stated)):
        return stated
    kept = file.parent / PRIVATE / WITHHELD
    try:
        return dict(restored(stated, dict(json.loads(kept.read_bytes()))))
    except (OSError, ValueError, TypeError):
        raise StudyError(
            f"{file} has placeholders such as withheld_1 for identifiers or rare values, and "
            f"{kept}, which holds them, cannot be read. Write them back in, or remove those "
            "conditions."
        ) from None


def from_file(file: Path) -> Request:
    stated = _with_withheld(read_toml(file), file)
    sources: list[Source] = [
        # Path.expanduser raises for an unknown user, and so for a file named ~data.csv.
        file.parent / os.path.expanduser(name)  # noqa: PTH111
        for name in check(Study, stated, str(file)).data
    ]
    return Request(stated, sources, file)


def from_recipe(
    recipe: str, data: Data, keys: Mapping[str, Any]
) -> tuple[Request, ProdromaError | None]:
    """The recipe fitted to the cohort, and what still keeps it from running."""
    loaded = load_recipe(recipe)
    # One outcome or list of predictors replaces the recipe's several.
    for one, many in (("outcome", "outcomes"), ("predictors", "predictor_sets")):
        for name in loaded.stated.pop(many, ()) if keys.get(one) else ():
            loaded.stated.get("titles", {}).pop(name, None)
    loaded.stated = merged(loaded.stated, keys)
    request = Request(loaded.stated, as_list(data), comments=loaded.comments)
    cohort = request.open()
    notes = loaded.fit_to(cohort, fixed={key for key, value in keys.items() if value is not None})
    try:
        plans = plan_study(request.study, cohort, {})
    except ProdromaError as problem:
        request.comments += notes
        return request, problem
    by_reason: dict[str, list[str]] = {}
    for plan in plans:
        if plan.reason:
            by_reason.setdefault(plan.reason, []).append(plan.heading.name)
    skipped = [f"{some_of(names)} will be skipped. {why}" for why, names in by_reason.items()]
    request.comments += dict.fromkeys(
        [*notes, *skipped, *(n for p in plans if p.jobs for n in p.notes)]
    )
    return request, None
