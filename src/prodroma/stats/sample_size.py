"""How many people a prediction model needs, by the criteria of Riley and colleagues.

Sources: Riley et al. (2019), Statistics in Medicine 38:1262 and 38:1276; (2021), 40:859.
Each function gives the size that each criterion asks for; the largest is the answer.
"""

import math

import numpy as np
from scipy.special import expit, ndtri, stdtrit

SHRINKAGE = 0.9
OPTIMISM = 0.05
RISK_MARGIN = 0.05


def _null_log_likelihood(prevalence: float) -> float:
    return prevalence * math.log(prevalence) + (1 - prevalence) * math.log1p(-prevalence)


def cox_snell_from_auc(auc: float, prevalence: float) -> float:
    """The R² of a score that is normal in each class with one variance, by quadrature."""
    gap = math.sqrt(2) * ndtri(auc)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    prior = math.log(prevalence / (1 - prevalence))
    positives = np.log(expit(prior + gap * nodes + gap**2 / 2))
    negatives = np.log(expit(-prior - gap * nodes + gap**2 / 2))
    fitted = weights @ (prevalence * positives + (1 - prevalence) * negatives) / weights.sum()
    return 1 - math.exp(2 * (_null_log_likelihood(prevalence) - fitted))


def cox_snell_from_concordance(concordance: float, events_per_person: float) -> float:
    """Through Royston's D and his measures of explained variation (Riley et al. 2019, part II)."""
    d = 5.5 * (concordance - 0.5) + 10.26 * (concordance - 0.5) ** 3
    spread = d**2 * math.pi / 8
    return 1 - (1 + spread) ** -events_per_person


def _against_overfitting(parameters: int, r2: float, null_log_likelihood: float) -> dict[str, int]:
    def size(shrinkage: float) -> int:
        return math.ceil(parameters / ((shrinkage - 1) * math.log(1 - r2 / shrinkage)))

    largest_r2 = 1 - math.exp(2 * null_log_likelihood)
    return {"shrinkage": size(SHRINKAGE), "optimism": size(r2 / (r2 + OPTIMISM * largest_r2))}


def size_for_binary(parameters: int, prevalence: float, cox_snell_r2: float) -> dict[str, int]:
    sizes = _against_overfitting(parameters, cox_snell_r2, _null_log_likelihood(prevalence))
    return sizes | {"mean": math.ceil((1.96 / RISK_MARGIN) ** 2 * prevalence * (1 - prevalence))}


def size_for_survival(
    parameters: int, events_per_person: float, cox_snell_r2: float
) -> dict[str, int]:
    null = events_per_person * (math.log(events_per_person) - 1)
    return _against_overfitting(parameters, cox_snell_r2, null)


def size_for_number(parameters: int, r2: float, mean: float, sd: float) -> dict[str, int]:
    """`r2` is the adjusted R². The mean is to be known within a tenth of itself."""
    n = np.arange(parameters + 2, 200_000)
    apparent = (r2 * (n - parameters - 1) + parameters) / (n - 1)
    shrinkage = 1 + (parameters - 2) / (n * np.log(1 - apparent))
    sizes = {
        "shrinkage": int(n[np.flatnonzero(shrinkage < SHRINKAGE).max(initial=-1) + 1 - n.size]),
        "optimism": math.ceil(1 + parameters * (1 - r2) / OPTIMISM),
        "spread": 234 + parameters,
    }
    least = max(sizes.values())
    margin = stdtrit(least - parameters - 1, 0.975) * sd * math.sqrt(1 - r2)
    return sizes | ({"mean": max(least, math.ceil((margin / (0.1 * mean)) ** 2))} if mean else {})
