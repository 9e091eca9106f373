"""Size, power, assurance and interim looks, by the normal approximation.

An effect is an analysis's expected estimate over its SD for one person. Without looks,
controls = (1 + 1 / ratio) * ((z[1 - alpha / 2] + z[power]) / effect)². The far tail is ignored.
"""

import math
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from prodroma.arrays import Floats
from prodroma.stats.group_sequential import Boundaries, boundaries
from prodroma.stats.roots import root
from prodroma.trials.analyses.catalogue import ANALYSES, analyses_for
from prodroma.trials.analyses.logrank import expected_counts
from prodroma.trials.analyses.progression import Progression
from prodroma.trials.course import Course, DesignError, EventCourse, retention, years_of
from prodroma.trials.funnel import ASSUMED
from prodroma.trials.options import Design
from prodroma.trials.results import Assurance, Interim, Look

MOST_PEOPLE = 1e9


def refuse_unsuited(kind: type, design: Design, analysis: str | None = None) -> None:
    suited, analysis = analyses_for(kind, len(design.visits)), analysis or design.analysis
    if analysis not in suited:
        raise DesignError(
            f"The analysis {analysis} does not suit this endpoint at {len(design.visits)} visits. "
            f"Choose from: {', '.join(suited)}."
        )
    if design.hazard_ratio and kind is not EventCourse:
        raise DesignError("hazard_ratio is for a time to an event. For a score, give slowing.")
    if design.delay >= design.duration:
        raise DesignError("The delay, in years, must be shorter than the trial.")
    if design.dropout_hazard_ratio != 1 and not design.dropout:
        raise DesignError("dropout_hazard_ratio needs a dropout above 0.")


def effect_of(course: Course, design: Design) -> Floats:
    estimate, variance = ANALYSES[design.analysis].contrast(course, design, retention(design))
    return estimate / np.sqrt(variance)


def _sequential(design: Design) -> tuple[Boundaries, float]:
    return boundaries(
        design.looks, design.alpha / 2, design.power, design.spending, design.futility
    )


def boundaries_of(design: Design) -> Boundaries:
    return _sequential(design)[0]


def controls_for(effect: Floats | float, design: Design) -> Floats:
    """Infinite if there is no effect to find."""
    needed = _sequential(design)[1] / np.fmax(effect, 1e-100)
    return np.where(effect > 1e-100, (1 + 1 / design.ratio) * needed**2, np.inf)[()]


def _drift(effect: Floats | float, controls: float, design: Design) -> Any:
    return effect * math.sqrt(controls / (1 + 1 / design.ratio))


def power_at(effect: Floats | float, controls: float, design: Design) -> float:
    """For many effects, the mean."""
    return float(np.mean(boundaries_of(design).power(_drift(effect, controls, design))))


def slowing_for(course: Course, design: Design, effect: float) -> float:
    """1 if no slowing has that effect."""
    return root(lambda each: float(effect_of(course, design.but(slowing=each))) - effect, 1e-9, 1)


def whole(people: float) -> int | None:
    return math.ceil(round(people, 6)) if people <= MOST_PEOPLE else None


def pilot_effects(course: Course, effect: float, pilot: float, rests_on_mean: bool) -> Floats:
    """Equally likely true effects, given that the mean and SD come from this many people.

    A slowing `rests_on_mean`; a stated difference does not.
    """
    levels = (np.arange(201) + 0.5) / 201
    error = course.pilot_error() / np.sqrt(pilot) if rests_on_mean else 0
    means = 1 + ndtri(levels) * error
    if isinstance(course, EventCourse):
        return effect * means
    freedom = max(pilot - 1, 1)
    return effect * np.outer(means, np.sqrt(chdtri(freedom, levels[10::20]) / freedom)).ravel()


def assurance_of(effects: Floats, controls: float, design: Design) -> Assurance:
    """Power averaged over the plausible effects (O'Hagan et al. 2005, Pharm Stat 4:187)."""
    target, grid = design.assurance or design.power, np.linspace(-1, 7, 161)
    curve = boundaries_of(design).power(grid)

    def chance(log_size: float) -> float:
        drifts = _drift(effects, math.exp(log_size), design)
        return float(np.interp(drifts, grid, curve).mean())

    most = math.log(100 * controls)
    needed = root(lambda log_size: chance(log_size) - target, 0, most)
    return Assurance(
        chance=chance(math.log(controls)),
        target=target,
        per_arm=whole(math.exp(needed)) if needed < most else None,
    )


def look_times(course: Course, design: Design, enrolling: float) -> Floats:
    """Years from the first enrolment to each look and the end, when enrolment is steady."""
    analysis, years, kept = ANALYSES[design.analysis], years_of(design), retention(design)
    end = enrolling + design.duration

    def variance(now: float) -> float:
        due = np.clip((now - years) / enrolling, 1e-9, 1)
        return float(analysis.contrast(course, design, kept * due)[1])

    least = variance(end)

    def reaching(fraction: float) -> float:
        return root(lambda now: least / variance(now) - fraction, years[1], end)

    return np.array([*map(reaching, design.looks), end])


def enrolling_years(design: Design, controls: float) -> float:
    return controls * (1 + design.ratio) / (design.enrolment_rate or ASSUMED["visits"][1])


def interim_of(course: Course, design: Design, effect: float, controls: float) -> Interim:
    bounds, enrolling = boundaries_of(design), enrolling_years(design, controls)
    times = look_times(course, design, enrolling)
    enrolled = controls * np.minimum(times / enrolling, 1)
    stops = bounds.stopping(_drift(effect, controls, design))
    ends, null_ends = stops.sum(axis=0), bounds.stopping(0).sum(axis=0)
    fixed = ndtri(1 - design.alpha / 2) + ndtri(design.power)
    looks = [
        Look(
            information=bounds.fractions[k],
            years=times[k],
            per_arm=enrolled[k],
            efficacy_z=bounds.efficacy[k],
            efficacy_p=2 * ndtr(-bounds.efficacy[k]),
            futility_z=bounds.futility[k] if design.futility and k < len(design.looks) else None,
            stops_for_efficacy=stops[0, k],
            stops_for_futility=stops[1, k] if k < len(design.looks) else 0,
        )
        for k in range(times.size)
    ]
    return Interim(
        spending=design.spending,
        futility=design.futility,
        enrolling_years=enrolling,
        inflation=(_sequential(design)[1] / fixed) ** 2,
        looks=looks,
        expected_per_arm=ends @ enrolled,
        expected_years=ends @ times,
        expected_per_arm_without_effect=null_ends @ enrolled,
        expected_years_without_effect=null_ends @ times,
    )


def properties_of(
    course: Course, design: Design, effect: float, controls: float, plausible: Floats | None
) -> dict[str, Any]:
    """The fields of `Properties`. `plausible` holds draws of the effect."""
    found: dict[str, Any] = {}
    if isinstance(course, EventCourse):
        found["events"] = controls * expected_counts(course, design, retention(design))[1].sum()
    elif design.analysis == Progression.name:
        found["time_slowing"] = Progression().time_slowing(course, design)
        found["months_saved"] = 12 * design.duration * found["time_slowing"]
    if design.looks:
        found["interim"] = interim_of(course, design, effect, controls)
    if plausible is not None:
        found["assurance"] = assurance_of(plausible, controls, design)
    return found
