"""Checking a trial's size by simulating it."""

import numpy as np

from prodroma.arrays import Floats
from prodroma.stats.mixed import MixedModel
from prodroma.study.trial_results import Checked
from prodroma.study.trial_schema import SimulationOptions
from prodroma.trials import simulation
from prodroma.trials.power import Design

# Simulating a larger trial takes long, and the normal approximation is then exact enough.
MOST_SIMULATED = 3000
MOST_SIMULATED_VISITS = 12


def simulated_check(
    options: SimulationOptions,
    trial: Design,
    seed: int,
    notes: list[str],
    design: str,
    per_arm: float | None,
    model: MixedModel,
    effect: float,
    real: Floats,
) -> Checked | None:
    """Power and type I error at this size. `real` holds scores to resample, by visit."""
    visits = np.array(trial.visits)
    method = options.analysis or trial.analysis
    if not (options.trials and per_arm):
        return None
    if per_arm > MOST_SIMULATED or (method == "mmrm" and visits.size > MOST_SIMULATED_VISITS):
        notes.append(
            f"A trial of over {MOST_SIMULATED:,} people an arm, or MMRM on over "
            f"{MOST_SIMULATED_VISITS} visits, is not simulated."
        )
        return None
    source = simulation.from_model(visits, model.coefficients[1], model.between, model.within)
    if options.source == "resample":
        if np.isnan(real).mean(axis=0).max() > 0.8:
            notes.append(
                "The cohort has too few scores at the trial's visits to resample, so nothing "
                "is simulated."
            )
            return None
        source = simulation.from_people(real)
    difference = (
        -np.sign(model.coefficients[1]) * effect * float(trial.spread(model.between, model.within))
    )
    power, null = (
        simulation.simulate_trials(
            source, trial, int(per_arm), each, method, options.trials, seed + number
        )
        for number, each in enumerate((difference, 0.0))
    )
    return Checked(
        design=design,
        per_arm=int(per_arm),
        source=options.source,
        analysis=method,
        trials=options.trials,
        power=power,
        type_one_error=null,
    )
