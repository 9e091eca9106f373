"""A simulated pilot cohort with held-out scores, for designing trials without fitting a model."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from prodroma.trials.candidates import Pilot
from prodroma.trials.screening import Approached
from prodroma.validation.out_of_fold import OutOfFold

from support import open_cohort

N, YEARS = 240, np.array([0, 1.5, 3])
RNG = np.random.default_rng(0)
AMYLOID, PROGNOSIS = RNG.random(N) < 0.6, RNG.normal(size=N)
SLOPE = 0.2 + AMYLOID * (1 + 0.4 * PROGNOSIS) + RNG.normal(0, 0.7, N)
SCORE = RNG.normal(9, 2, (N, 1)) + np.outer(SLOPE, YEARS) + RNG.normal(0, 0.5, (N, 3))
BLOOD, RISKS = RNG.normal(10 - 3 * AMYLOID, 1.5), RNG.normal(AMYLOID, 1, (2, N))
WALK = np.where(np.arange(N) % 8 == 0, np.nan, RNG.normal(AMYLOID))
SEX = np.where(np.arange(N) % 3 == 0, "male", "female")
APPROACHED = Approached(np.arange(N), AMYLOID, RISKS)
TRIAL = {"endpoint": "score", "visits": (0, 1.5, 3), "analysis": "ancova"}


def simulated_cohort():
    people = {"id": np.arange(N), "amyloid": np.where(AMYLOID, "positive", "negative")}
    people = pd.DataFrame(people | {"blood": BLOOD, "walk": WALK, "rate": SLOPE, "sex": SEX})
    return open_cohort(
        pd.concat(
            people.assign(years=years, score=score, falling=-score)
            for years, score in zip(YEARS, SCORE.T, strict=True)
        )
    )


def pilot_of(outcome=None, approached=APPROACHED):
    return Pilot(
        members=AMYLOID,
        conditions=(),
        predictors=(),
        outcome_text="it",
        outcome=outcome,
        approached=approached,
    )


def held_out():
    scores = PROGNOSIS[AMYLOID]
    held = OutOfFold.fixed(np.flatnonzero(AMYLOID), scores, scores, np.zeros(1))
    return replace(held, ranks=(stats.rankdata(scores)[None] - 0.5) / scores.size)


def effect(scores):
    """Of 25% slowing, by ANCOVA."""
    left = np.linalg.det(np.cov(scores[:, ::2].T)) / scores[:, 0].var(ddof=1)
    return 0.25 * (scores[:, 2] - scores[:, 0]).mean() / left**0.5
