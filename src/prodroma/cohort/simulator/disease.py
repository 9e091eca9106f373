"""The hidden side of the simulation: risk, pathology, decline and dropout.

The coefficients are round numbers chosen so that baseline tables look like those of memory-clinic
research cohorts. They are not estimates, and nothing is tuned to a paper's results.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

VISIT_YEARS = np.array([0, 0.5, 1, 2, 3, 4, 5, 6])
ALLELE_SHARES = {2: 0.06, 3: 0.68, 4: 0.26}
# Severity is on a scale where MCI starts at 0 and dementia at 1.6.
MCI, LATE_MCI, DEMENTIA = 0.0, 0.75, 1.6


def draw_people(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Age, APOE and sex drive amyloid; amyloid drives tau; both drive severity and its slope."""
    age = np.clip(rng.normal(72, 7, n), 55, 90)
    female = rng.random(n) < 0.47
    education = np.clip(rng.normal(16, 2.7, n), 6, 20).round()
    alleles = np.sort(
        rng.choice(list(ALLELE_SHARES), (n, 2), p=list(ALLELE_SHARES.values())), axis=1
    )
    e4 = (alleles == 4).sum(axis=1)
    apoe = np.select([e4 == 2, e4 == 1, alleles[:, 0] == 2], [2.6, 1.6, -1.0], 0.0)
    risk = expit(-0.7 + 0.06 * (age - 72) + apoe + 0.15 * female)
    amyloid = rng.random(n) < risk
    centiloids = np.where(amyloid, 22 + rng.gamma(3.5, 16, n), rng.normal(0, 8, n))
    tau = amyloid * centiloids / 80 + rng.normal(0, 0.6, n)
    vascular = rng.normal(0, 1, n) + 0.03 * (age - 72)
    severity = (
        0.1
        + 0.015 * (age - 72)
        - 0.03 * (education - 16)
        + 0.25 * amyloid
        + 0.5 * tau
        + 0.1 * vascular
        + rng.normal(0, 0.7, n)
    )
    slope = 0.02 + amyloid * (0.04 + 0.12 * np.maximum(tau, 0)) + 0.08 * np.maximum(severity, 0)
    return pd.DataFrame(
        {
            "age": age,
            "female": female,
            "education": education,
            "allele_1": alleles[:, 0],
            "allele_2": alleles[:, 1],
            "amyloid_risk": risk,
            "amyloid": amyloid,
            "centiloids": centiloids,
            "tau": tau,
            "vascular": vascular,
            "severity": severity,
            "expected_slope": slope,
            "slope": slope + rng.normal(0, 1, n) * (0.04 + 0.3 * slope),
            # Lasting differences between people that are not disease.
            "memory": rng.normal(0, 0.45, n),
            "speed": rng.normal(0, 0.6, n),
            "head": rng.normal(0, 1, n) - 1.0 * female + 0.5,
        }
    )


def draw_visits(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Every scheduled visit. `attended` ends at dropout, which is likelier after a bad visit."""
    n, k = len(people), VISIT_YEARS.size
    days = np.round(365.25 * VISIT_YEARS + (VISIT_YEARS > 0) * rng.integers(-20, 21, (n, k)))
    severity = (
        people.severity.to_numpy()[:, None] + people.slope.to_numpy()[:, None] * days / 365.25
    )
    yearly = expit(-2.6 + 0.7 * severity[:, :-1])
    stays = rng.random((n, k - 1)) < (1 - yearly) ** np.diff(VISIT_YEARS)
    attended = np.column_stack([np.ones(n, dtype=bool), np.logical_and.accumulate(stays, axis=1)])
    visits = people.loc[people.index.repeat(k)].rename_axis("person").reset_index()
    return visits.assign(
        scheduled=np.tile(VISIT_YEARS, n),
        days=days.ravel(),
        severity=severity.ravel(),
        attended=attended.ravel(),
    )
