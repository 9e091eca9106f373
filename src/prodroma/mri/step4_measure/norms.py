"""Where a person stands among the library's controls, by regression on age, sex and head size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from prodroma.mri.step1_read.names import same_id
from prodroma.mri.step1_read.series import Person

LEAST_CONTROLS = 30
# A sex with fewer controls than this has no norm.
LEAST_OF_A_SEX = 5


class Observed(NamedTuple):
    """`icv` is given where the value is to be adjusted for head size."""

    person: Person
    value: float
    icv: float | None = None


class Standing(NamedTuple):
    """The residual over the controls' residual SD; and the leverage of the person's covariates."""

    z: float
    leverage: float
    degrees_of_freedom: int

    @property
    def centile(self) -> float:
        """The percentage of like controls who are expected to be lower."""
        t = self.z / np.sqrt(1 + self.leverage)
        return 100 * float(special.stdtr(self.degrees_of_freedom, t))

    @property
    def centile_limits(self) -> tuple[float, float]:
        """Its 95% confidence interval, by the noncentral t (Crawford and Garthwaite 2006)."""
        spread = np.sqrt(self.leverage)
        # Beyond this both limits round to an end of the scale, and the search would not converge.
        t = np.clip(self.z, -12, 12) / spread
        centres = special.nctdtrinc(self.degrees_of_freedom, [0.975, 0.025], t)
        low, high = 100 * special.ndtr(centres * spread)
        return float(low), float(high)


def _covariates(each: Observed, by_sex: bool, by_size: bool) -> list[float | None]:
    found = [1.0, each.person.age]
    if by_sex:
        found.append(float(each.person.sex == "male") if each.person.sex else None)
    return [*found, each.icv and each.icv / 1e6] if by_size else found


def standing(own: Observed, controls: Sequence[Observed], leeway: float = 0) -> Standing | None:
    """None without enough controls, outside their ages, or if a covariate of theirs is unknown.

    A person counts once. `leeway` is the years by which an age may lie outside theirs.
    """
    known = list({same_id(each.person.id): each for each in reversed(controls)}.values())
    sexes = [each.person.sex for each in known if each.person.sex]
    by_sex, by_size = len(sexes) >= LEAST_CONTROLS, any(each.icv for each in known)
    known = [each for each in known if None not in _covariates(each, by_sex, by_size)]
    covariates = _covariates(own, by_sex, by_size)
    if len(known) < LEAST_CONTROLS or None in covariates:
        return None
    if by_sex and sum(each.person.sex == own.person.sex for each in known) < LEAST_OF_A_SEX:
        return None
    design = np.array([_covariates(each, by_sex, by_size) for each in known], float)
    at = np.array(covariates, float)
    values = np.array([each.value for each in known])
    if not design[:, 1].min() - leeway <= at[1] <= design[:, 1].max() + leeway:
        return None
    weights = np.linalg.pinv(design)
    residuals = values - design @ weights @ values
    freedom = len(known) - int(np.linalg.matrix_rank(design))
    spread = np.sqrt(residuals @ residuals / freedom)
    if spread < 1e-9:
        return None
    influence = at @ weights
    return Standing((own.value - influence @ values) / spread, influence @ influence, freedom)
