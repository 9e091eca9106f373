"""An amyloid model worked out from a paper's table of characteristics. It is not the paper's own.

Naive Bayes: each predictor adds its log likelihood ratio, a number being normal with one variance
in both classes. The covariance is that of the table's counts, means and SDs, by the delta method.
"""

from functools import cache

import numpy as np

from prodroma.models.model import Model
from prodroma.models.published import published
from prodroma.models.typed import TypedModel


def approximation_names() -> list[str]:
    return list(published("table_one")["models"])


@cache
def approximation(name: str) -> Model:
    table = published("table_one")
    people, chosen = np.array(table["people"]), table["models"][name]
    shares = np.array(list(table["apoe"].values()))
    counts = people * shares / shares.sum(axis=0)
    log_odds, variances = np.log(counts[:, 1] / counts[:, 0]), (1 / counts).sum(axis=1)
    terms = {"apoe": dict(zip(table["apoe"], (log_odds - log_odds[0]).tolist(), strict=True))}
    contrasts = np.eye(len(counts))
    contrasts[1:, 0] = -1
    covariance = np.pad(contrasts * variances @ contrasts.T, (0, 2))
    for at, predictor in enumerate(("age", chosen["score"]), start=len(counts)):
        figures = table["numbers"][predictor]
        variance = np.mean(np.square(figures["sd"]))
        slope = float(np.diff(figures["mean"])[0] / variance)
        terms[predictor] = {
            "coefficient": slope,
            "centre": float(np.mean(figures["mean"])),
            "range": figures["range"],
        }
        of_difference = variance * (1 / people).sum()
        covariance[at, at] = of_difference / variance**2 + 2 * slope**2 / (people.sum() - 2)
        covariance[0, 0] += slope**2 * of_difference / 4
    stated = {key: table[key] for key in ("source", "population", "note")} | {
        "name": chosen["name"],
        # Few tables mark subjective decline, the rest of its population.
        "where": "diagnosis == 'mci'",
        "intercept": log_odds[0],
        "coefficients": terms,
        "covariance": covariance.tolist(),
    }
    return TypedModel.model_validate(stated).as_model()
