"""The model file: JSON that holds no code, and all that is needed to score a new table."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from prodroma.cohort.amyloid import AmyloidSource
from prodroma.cohort.describe import Description
from prodroma.cohort.specs import Columns
from prodroma.config import Strict
from prodroma.errors import ModelError
from prodroma.expressions.derived import Derived
from prodroma.learners.linear import ClassLinear, Linear
from prodroma.models.forecast.forecaster import Forecaster
from prodroma.models.inputs import Input, predictor_of
from prodroma.models.profile import Profile
from prodroma.models.trajectory import Trajectory
from prodroma.notices import Source
from prodroma.outcomes.base import OutcomeKind
from prodroma.outcomes.catalogue import KINDS, KnownTask
from prodroma.outcomes.cutoffs import Calls, Curve
from prodroma.outcomes.limits import Reference
from prodroma.stats.calibration import ObservedRate, Recalibration
from prodroma.stats.conformal import Conformal
from prodroma.stats.estimate import Estimate
from prodroma.stats.observed import GroupRates
from prodroma.stats.zones import ZONES
from prodroma.validation.procedure import Pipeline

FORMAT = 2
MOST_BYTES = 2 << 30


class Sketch(Strict):
    """Tells whether a group was learned from, but not whether a person was. See overlap.py."""

    bits: str = Field(pattern=r"^([0-9a-f]{2})+$")
    with_ids: bool
    doubles: float = Field(ge=0, le=1)


def _can_stand_for(reference: Pipeline, own: Pipeline, size: int) -> bool:
    horizons = [each.hazards and each.hazards.horizons.tolist() for each in (reference, own)]
    return (
        reference.fits(size)
        and horizons[0] == horizons[1]
        and getattr(reference.members[0].predictor, "covariance", None) is not None
    )


class Fitted(Strict):
    """The predictor for one stratum, or for everyone."""

    stratum: dict[str, str] = {}
    learner: str
    n: int
    inputs: tuple[Input, ...]
    pipeline: Pipeline
    # The first is the one at which a person is called positive.
    cutoffs: dict[str, float] = {}
    # In place of an interval: by groups, or, in older and recalibrated models, as a line.
    group_rates: GroupRates | None = None
    observed_rate: ObservedRate | None = None
    recalibration: Recalibration | None = None
    conformal: Conformal | None = None
    # Plain regression on complete data is its own reference.
    reference: Reference | None = None
    calls: Calls | None = None
    sketches: tuple[Sketch, ...] = ()

    @field_validator("cutoffs")
    @classmethod
    def _main_first(cls, cutoffs: dict[str, float]) -> dict[str, float]:
        """A tool that tidies JSON may have put the keys in another order."""
        return dict(sorted(cutoffs.items(), key=lambda each: each[0] != "main"))

    @model_validator(mode="after")
    def _agrees_with_its_inputs(self) -> Self:
        size = predictor_of(self.inputs).size
        if not self.pipeline.fits(size):
            raise ValueError("its coefficients or trees do not match its inputs")
        if self.reference and not _can_stand_for(self.reference.pipeline, self.pipeline, size):
            raise ValueError("the regression behind its intervals does not match its inputs")
        return self

    @property
    def linear(self) -> Linear | None:
        return self.pipeline.linear


class Scale(Strict):
    """The range of a numeric outcome; for a change, that of the score that starts at `baseline`."""

    low: float
    high: float
    baseline: str | None = None


class Model(Strict):
    format: Literal[1, 2] = 2
    name: str
    task: KnownTask
    outcome: str
    # For several classes, in the order of their probabilities.
    classes: tuple[str, ...] = ()
    where: str | None = None
    simulated: bool = False
    # How the training cohort was read, and what each name meant in it.
    columns: Columns = {}
    derived: Derived = {}
    bindings: dict[str, str | None] = {}
    norms: dict[str, tuple[float, float]] = {}
    amyloid: tuple[AmyloidSource, ...] = ()
    amyloid_window: float = Field(default=0.5, ge=0)
    death: str | None = None
    scale: Scale | None = None
    forecast: Forecaster | None = None
    # What 0.1.0 stored in place of `forecast`.
    trajectory: Trajectory | None = None
    parts: tuple[Fitted, ...] = Field(min_length=1)
    performance: dict[str, Estimate] = {}
    curve: Curve | None = None
    # Only a model of typed coefficients has one. It has nothing to impute from.
    published: Source | None = None
    # The SHA-256 of each file that it was fitted on.
    fitted_on: tuple[str, ...] = ()
    # Whether predictors were selected. Version 0.1.0 recorded it only in results.json.
    selected: bool | None = None
    # By each name that its predictors use: what a new table is checked against.
    profiles: dict[str, Profile] = {}
    # Its development cohort's Table 1, masked.
    development: Description | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        def shape(part: Fitted) -> tuple[object, ...]:
            hazards = part.pipeline.hazards
            holdings = {"hazards": hazards, "conformal": part.conformal, "classes": self.classes}
            holds = {name for name, each in holdings.items() if each}
            return holds, list(part.cutoffs), hazards and hazards.horizons.tolist()

        first = shape(self.parts[0])
        if first[0] != self.kind.model_holds or any(shape(each) != first for each in self.parts):
            raise ValueError("its parts do not match its task")
        references = [part.reference.pipeline for part in self.parts if part.reference]
        pipelines = [*(part.pipeline for part in self.parts), *references]
        counts = {getattr(m.predictor, "n_classes", 0) for each in pipelines for m in each.members}
        if counts != {len(self.classes)}:
            raise ValueError("its parts do not match its classes")
        return self

    @property
    def kind(self) -> OutcomeKind:
        return KINDS[self.task]

    @property
    def calls(self) -> tuple[str, ...]:
        """What it may call a person, if it makes calls."""
        if self.has_zones:
            return ZONES
        return ("negative", "positive") if self.parts[0].cutoffs else self.classes

    @property
    def has_zones(self) -> bool:
        return {"rule_out", "rule_in"} <= self.parts[0].cutoffs.keys()

    @property
    def horizons(self) -> tuple[float, ...]:
        hazards = self.parts[0].pipeline.hazards
        return tuple(hazards.horizons.tolist()) if hazards else ()

    @property
    def reveals_people(self) -> bool:
        """Trees, neighbours and support vectors hold training values; coefficients do not."""
        members = (member for part in self.parts for member in part.pipeline.members)
        return not all(isinstance(member.predictor, Linear | ClassLinear) for member in members)

    @property
    def is_storable(self) -> bool:
        """A user's own scikit-learn estimator has no form as JSON."""
        return all(
            hasattr(m.predictor, "kind") for part in self.parts for m in part.pipeline.members
        )

    @property
    def expressions(self) -> list[str]:
        texts = [each.expression for part in self.parts for each in part.inputs]
        return list(dict.fromkeys([*texts, *self.parts[0].stratum]))

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=None if self.reveals_people else 1).encode()


def read_model(path: Path) -> Model:
    mend = "Use the file that a run wrote, or run the study again."
    if not path.is_file():
        raise ModelError(f"{path} does not exist. Give a model file, or the folder of a run.")
    if path.stat().st_size > MOST_BYTES:
        raise ModelError(
            f"{path} is larger than {MOST_BYTES >> 30} GiB, the limit for a model. {mend}"
        )
    try:
        stored = json.loads(path.read_bytes())
        if (
            isinstance(stored, dict)
            and isinstance(stored.get("format"), int)
            and stored["format"] > FORMAT
        ):
            raise ModelError(
                f"{path} was written by a newer Prodroma (format {stored['format']}). Upgrade to "
                "read it."
            )
        return Model.model_validate(stored)
    except ModelError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "top level"
        raise ModelError(
            f"{path} is damaged or is not a model file ({place}: {first['msg']}). {mend}"
        ) from None
    except (ValueError, RecursionError, OSError) as error:
        raise ModelError(f"{path} is damaged or is not a model file ({error}). {mend}") from None
