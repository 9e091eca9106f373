"""Fitting the default candidates, and the effort spent on them, to the size of a table.

Only counts are looked at, so every fold runs the same procedure.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from prodroma.learners.penalised import Lasso
from prodroma.validation.dataset import Dataset
from prodroma.validation.procedure import Procedure

# With more columns than this, plain regression needs so many people of the rarest kind for each.
FEW_COLUMNS, RAREST_A_COLUMN = 30, 10
# Without them, the lasso's lightest penalties take most of its time and only overfit.
CROWDED_STEPS = 10
# With so many for each column, a penalty on straight lines changes nothing.
PLENTY_A_COLUMN = 200
# Boosting adds nothing to fewer people, and extra trees little to more.
LEAST_TO_BOOST, MOST_FOR_EXTRA_TREES = 500, 10_000
# A model of a time to an event holds the square of its columns.
MOST_HAZARD_RATIOS = 1000
# Beyond so many cells, five inner folds do; and beyond so many, one ridge stands for the lasso.
MANY_CELLS, HUGE = 50_000, 2_000_000
# Candidates are told apart well enough on so many people, with so many of the rarest kind.
LEAST_JUDGED, RAREST_JUDGED = 8000, 1000


def sized(procedure: Procedure, data: Dataset, stated: Collection[str] = ()) -> Procedure:
    """`stated` names what the user asked for, which stays: a learner, or "inner_folds"."""
    counts = np.bincount(data.kinds[data.known] % (max(len(data.classes), 4) + 1))
    rarest, people, columns = int(counts[counts > 0].min()), int(counts.sum()), len(data.x)
    is_long = people > 2 * LEAST_JUDGED
    has_plenty = is_long and rarest >= PLENTY_A_COLUMN * columns
    is_roomy = columns <= max(FEW_COLUMNS, rarest / RAREST_A_COLUMN)
    is_huge = is_long and people * columns > HUGE and columns > FEW_COLUMNS
    suits = {
        "glm": is_roomy and not is_huge,
        "ridge": not has_plenty and not (procedure.horizons and columns > MOST_HAZARD_RATIOS),
        "lasso": not (has_plenty or is_huge),
        "boost": people >= LEAST_TO_BOOST,
        "extra_trees": people <= MOST_FOR_EXTRA_TREES,
    }
    # Selection leaves few predictors, whatever their number was.
    suits["glm"] |= procedure.select != "none" or bool(procedure.pca)
    learners = [
        one for one in procedure.learners if suits.get(one.name, True) or one.name in stated
    ]
    if not suits["glm"]:
        short = Lasso(steps=CROWDED_STEPS)
        learners = [short if one == Lasso() else one for one in learners]
    procedure = replace(procedure, learners=tuple(learners))
    if "inner_folds" in stated or procedure.search != "race":
        return procedure
    judged = max(LEAST_JUDGED, RAREST_JUDGED * people // rarest)
    if 2 * judged < people and not procedure.scheme.needs_sites:
        return replace(procedure, inner_folds=1, most_judged=judged)
    if people * columns > MANY_CELLS:
        return replace(procedure, inner_folds=min(procedure.inner_folds, 5))
    return procedure
