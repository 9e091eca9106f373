"""Simulated cohorts whose truth is known. They share no code with Prodroma's simulator.

They break the models' assumptions as real cohorts do: a skewed marker with gaps, an interaction,
heavy-tailed errors, visits off schedule, deaths, and dropout that follows the prognosis.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

YEARS = np.arange(6)
SITES = 6
# The variance of a score's measurement error.
RESIDUAL = 1.0
MARKERS = ["age", "sex", "marker", "memory", "noise1", "noise2"]


@dataclass(frozen=True)
class World:
    strength: float = 1.0
    # The log-odds of being positive for an average person.
    base: float = -0.5
    noise_columns: int = 2
    # How far the log-odds at the sites lie either side of `base`.
    between_sites: float = 0.0


def draw_people(rng, n, world):
    """A row for each person: what is measured at baseline, and all that later happens to them."""
    age, male = rng.normal(size=n), rng.random(n) < 0.5
    level = 0.3 * age + rng.normal(size=n)
    memory = -0.3 * level + rng.normal(size=n)
    severity = world.strength * (
        0.35 * age + 0.7 * level - 0.45 * memory + 0.2 * male + 0.15 * level * age
    )
    site = rng.integers(0, SITES, n)
    base = world.base + world.between_sites * np.linspace(-1, 1, SITES)[site]
    people = pd.DataFrame(
        {
            "id": [f"P{number:06}" for number in range(n)],
            "age": np.clip(72 + 6 * age, 50, 89).round(1),
            "sex": np.where(male, "male", "female"),
            "marker": np.where(rng.random(n) < 0.05, np.nan, np.exp(0.3 * level)),
            "memory": memory,
            **{f"noise{k + 1}": rng.normal(size=n) for k in range(world.noise_columns)},
            "positive": (rng.logistic(size=n) < base + severity) * 1,
            "site": np.char.add("clinic ", site.astype(str)),
            "stage": np.digitize(severity + rng.normal(0, 1.5, n), [-0.5, 1.5]),
            "intercept": rng.normal(20, 2, n),
            "slope": 0.6 + 0.3 * severity + rng.gamma(4, 0.25, n) - 0.5,
            "onset": 7 * (rng.exponential(size=n) / np.exp(0.7 * severity)) ** (1 / 1.3),
            "death": rng.exponential(25 / np.exp(0.5 * age)),
            # The last yearly visit that they come to.
            "stays": rng.geometric(expit(-2.2 + 0.3 * age - 0.2 * memory)) - 1,
        }
    )
    for year in YEARS:
        when = year + (rng.uniform(-1, 1, n) / 12 if year else 0)
        error = rng.standard_t(6, n) * np.sqrt(RESIDUAL * 4 / 6)
        people[f"time{year}"] = when
        people[f"score{year}"] = people.intercept + people.slope * when + error
    end = np.minimum(people.stays + rng.random(n), 5.5)
    people["followed"] = np.minimum.reduce([people.onset, people.death, end])
    people["status"] = np.select(
        [people.followed == people.onset, people.followed == people.death], [1, 2]
    )
    return people


def baseline(people, *also):
    measured = ["id", *MARKERS[:4], *people.filter(regex="^noise")]
    return people[[*measured, *also]]


def visits(people, dying, also=()):
    """A row for each visit attended. With `dying`, people die, and half leave once diagnosed."""
    leaves = people.index % 2 == 0
    rows = []
    for year in YEARS:
        when = people[f"time{year}"]
        comes = people.stays >= year
        visit = baseline(people, *also).assign(years=when, score=people[f"score{year}"])
        if dying:
            comes &= people.death > when
            comes &= ~(leaves & (people.onset <= people[f"time{max(year - 1, 0)}"]))
            visit["diagnosis"] = np.where(people.onset <= when, "dementia", "mci")
            is_recorded = people.death < np.minimum(people.stays + 1, YEARS[-1])
            visit["death_years"] = people.death.where(is_recorded)
        rows.append(visit[comes])
    return pd.concat(rows).sort_values(["id", "years"])
