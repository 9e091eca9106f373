"""Risks over time against a known truth, on visits that are jittered, sparse or cut short.

    python benchmarks/onsets.py [--people 4000] [--cohorts 5]

The generator shares no code with Prodroma's simulator, and breaks the fitted model in several ways.
Each line gives the mean error over the cohorts, against each cohort's own unobserved onsets.
"""

import argparse
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

import prodroma

HORIZONS = (1, 2, 3, 4)
LAST_YEAR = 6
TOLERANCE = 0.015


@dataclass(frozen=True)
class Clinic:
    gap: float = 1.0
    jitter: float = 1 / 12
    # Of the Weibull onset: above 1, its hazard rises.
    shape: float = 1.0
    death_rate: float = 0.0
    death_after_onset: float = 1.0
    dropout_rate: float = 0.0
    missed: float = 0.0
    leaves_after_diagnosis: bool = False
    # The share of onsets that bring the next visit forward, to within a month.
    prompted: float = 0.0
    # Those with a high marker are seen twice as often.
    watches_closely: bool = False
    # Who tells of deaths: a register, the study while a person is in it, or a column of yes/no.
    deaths: Literal["register", "study", "undated"] = "register"


CLINICS = {
    "yearly, a month early or late": Clinic(),
    "two-yearly": Clinic(gap=2),
    "two-yearly, rising hazard": Clinic(gap=2, shape=1.6),
    "yearly, falling hazard": Clinic(shape=0.7),
    "missed visits and dropout": Clinic(missed=0.2, dropout_rate=0.1, jitter=0.2),
    "leaving after diagnosis": Clinic(leaves_after_diagnosis=True),
    "leaving after diagnosis, dropout": Clinic(leaves_after_diagnosis=True, dropout_rate=0.12),
    "death": Clinic(death_rate=0.15),
    "death, undated": Clinic(death_rate=0.15, deaths="undated"),
    "death, two-yearly": Clinic(gap=2, death_rate=0.1),
    "death, faster after onset": Clinic(gap=2, death_rate=0.08, death_after_onset=2.5),
    "death, none after onset": Clinic(death_rate=0.15, death_after_onset=1e-6),
    "death by register, dropout": Clinic(death_rate=0.1, dropout_rate=0.12, missed=0.1),
    "death by study, dropout": Clinic(death_rate=0.1, dropout_rate=0.12, deaths="study"),
    "death by register, leaving": Clinic(death_rate=0.1, leaves_after_diagnosis=True),
    "death by study, leaving": Clinic(death_rate=0.1, leaves_after_diagnosis=True, deaths="study"),
    "death undated, leaving, dropout": Clinic(
        gap=1.5,
        jitter=0.4,
        death_rate=0.1,
        dropout_rate=0.08,
        leaves_after_diagnosis=True,
        deaths="undated",
    ),
    "those at risk seen twice as often": Clinic(watches_closely=True),
    "symptoms prompt visits": Clinic(gap=2, prompted=1),
    "half prompted, dropout": Clinic(gap=2, prompted=0.5, dropout_rate=0.12),
    "most prompted, irregular": Clinic(jitter=0.45, missed=0.2, prompted=0.8),
    "most prompted, death": Clinic(prompted=0.8, death_rate=0.1),
}


def attend(clinic: Clinic, n: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The table of visits, and each person's true onset: infinite if they died first."""
    rng = np.random.default_rng(seed)
    marker, frailty = rng.normal(size=(2, n))
    onset = 7 * (rng.exponential(size=n) / np.exp(0.7 * marker)) ** (1 / clinic.shape)
    death = rng.exponential(size=n) / (clinic.death_rate * np.exp(0.4 * frailty) + 1e-12)
    death = np.where(death > onset, onset + (death - onset) / clinic.death_after_onset, death)
    leaves = rng.exponential(size=n) / (clinic.dropout_rate * np.exp(0.3 * marker) + 1e-12)
    planned = np.arange(0, LAST_YEAR + 0.01, clinic.gap / (2 if clinic.watches_closely else 1))
    years = planned + (planned > 0) * rng.uniform(-1, 1, (n, planned.size)) * clinic.jitter
    comes = (years < np.minimum(death, leaves)[:, None]) & (rng.random(years.shape) > clinic.missed)
    comes[:, 0] = True
    if clinic.watches_closely:
        comes[marker < 0.5, 1::2] = False
    if clinic.prompted:
        extra = onset + rng.uniform(0, 1 / 12, n)
        is_able = extra < np.minimum(np.minimum(death, leaves), LAST_YEAR)
        years = np.column_stack([years, extra])
        comes = np.column_stack([comes, is_able & (rng.random(n) < clinic.prompted)])
    is_ill = years >= onset[:, None]
    if clinic.leaves_after_diagnosis:
        diagnosed = np.where(comes & is_ill, years, np.inf).min(axis=1)
        comes &= years <= diagnosed[:, None]
        leaves = np.minimum(leaves, diagnosed)
    person = np.nonzero(comes)[0]
    table = pd.DataFrame(
        {
            "id": person,
            "years": years[comes].round(4),
            "marker": marker[person],
            "frailty": frailty[person],
            "diagnosis": np.where(is_ill[comes], "dementia", "mci"),
        }
    )
    is_told = death < (np.minimum(leaves, LAST_YEAR) if clinic.deaths == "study" else LAST_YEAR)
    if clinic.deaths == "undated":
        table["died"] = is_told[person] * 1
    elif clinic.death_rate:
        table["years_to_death"] = np.where(is_told, death, np.nan)[person].round(4)
    return table, np.where(onset < death, onset, np.inf)


def fitted(table: pd.DataFrame, outcome: str, **keys: object) -> prodroma.Run:
    quick = {"repeats": 1, "folds": 2}
    keys |= {"predictors": ["marker", "frailty"], "learners": ["glm"], "subgroups": []}
    return prodroma.fit(table, outcome, validation=quick, jobs=1, progress=False, **keys)


def errors(clinic: Clinic, n: int, seed: int) -> np.ndarray:
    """Predicted and then observed at each horizon, and the mean prediction of worsens()."""
    table, onset = attend(clinic, n, seed)
    timed = fitted(table, "time_to(diagnosis == 'dementia')", horizons=HORIZONS).results.main
    year = 3 if clinic.gap == 1 else 4
    worse = fitted(table, f"worsens(diagnosis, {year})")
    found = [
        *(horizon.predicted for horizon in timed.horizons),
        *(horizon.observed.estimate for horizon in timed.horizons),
        prodroma.predict(worse, table[table.years == 0]).probability.mean(),
    ]
    return np.array(found) - [np.mean(onset <= years) for years in (*HORIZONS, *HORIZONS, year)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=4000)
    parser.add_argument("--cohorts", type=int, default=5)
    options = parser.parse_args()
    columns = [f"{kind} {years}" for kind in ("pred", "obs") for years in HORIZONS]
    print(f"{'':34}", *(f"{column:>7}" for column in (*columns, "worsens")))
    worst = 0.0
    for name, clinic in CLINICS.items():
        mean = np.mean([errors(clinic, options.people, s) for s in range(options.cohorts)], axis=0)
        print(f"{name:34}", *(f"{error:+7.3f}" for error in mean), flush=True)
        worst = max(worst, np.abs(mean).max())
    print(f"Largest error {worst:.3f}; the aim is {TOLERANCE}.")


if __name__ == "__main__":
    main()
