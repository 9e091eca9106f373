"""Inverse probability weights for those who left because of what their later scores showed.

Leaving that the history at the landmark explains needs no weight, since the forecast is conditional
on that history. What needs one is each visit between the landmark and the score: whoever came back
after a bad one stands for those like them who did not (Robins, Rotnitzky and Zhao 1995, JASA
90:106). Nobody stands for the dead, so the score is that of someone still alive.
"""

import numpy as np

from prodroma.arrays import Floats
from prodroma.models.forecast.histories import Histories
from prodroma.models.forecast.summaries import Summaries, usual_gap
from prodroma.validation.weights import chance_of_being_seen

HEAVIEST = 5.0
# Someone who died within so many usual gaps of their last visit was not lost.
DIED_SOON = 1.5


def dropout_weights(histories: Histories, known: Summaries, died_at: Floats | None) -> Floats:
    """For each of `histories.pairs`. `died_at` is each person's time of death, or NaN."""
    pairs, returned = histories.pairs, ~histories.is_last
    counted = np.ones(returned.size, dtype=bool)
    if died_at is not None:
        lived = died_at[histories.person] - histories.time
        counted = returned | ~(lived <= DIED_SOON * usual_gap(histories))
    if returned[counted].all():
        return np.ones(pairs.years.size)
    # The end of the study stops follow-up too, at a time that has nothing to do with the person.
    followed = histories.time - histories.time[histories.first]
    late = [(followed > each) * 1.0 for each in np.quantile(followed, [0.5, 0.7, 0.8, 0.9])]
    clock = np.array([followed / followed.std(), known.is_first, *late])
    state = np.vstack([clock, known.level, known.latest[0], known.slope[0]])
    usual, own = (
        chance_of_being_seen(x[:, counted].copy(), returned[counted], x) for x in (clock, state)
    )
    so_far = histories.so_far(np.log(usual / own))
    weight = np.exp(so_far[pairs.later - 1] - so_far[pairs.landmark])
    return np.clip(weight, 1 / HEAVIEST, HEAVIEST)
