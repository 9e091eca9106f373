"""A time to an event, which may be censored, lie between visits, or have a competing event."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.disclosure import Frozen
from prodroma.errors import StudyError
from prodroma.expressions.values import Values
from prodroma.learners.base import Sample
from prodroma.outcomes.base import Asked, Fit, Outcome, OutcomeKind
from prodroma.outcomes.calibration import calibration, observed_share
from prodroma.outcomes.coefficients import Equation, separation_notes
from prodroma.outcomes.limits import Basis, Reference, widened
from prodroma.outcomes.reference import (
    can_have_reference,
    is_plain_regression,
    refitted,
    with_logarithms,
)
from prodroma.outcomes.results import CalibrationBin, Coefficient, Figures, Line, SampleSize
from prodroma.stats import sample_size
from prodroma.stats.cox import RiskSets, fit_cox, proportionality_tests
from prodroma.stats.estimate import Estimate, risk_interval, share_interval
from prodroma.stats.illness_death import IllnessDeath
from prodroma.stats.onsets import Onsets
from prodroma.stats.pooling import Pooled, Regressed
from prodroma.stats.survival import COMPETING, cumulative_incidence, status_at
from prodroma.validation.completion import CoxCompletion
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics import probabilities, site_calibration, times
from prodroma.validation.metrics.base import Metric, Performance, performance, reported_by
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.preparation import Scaling
from prodroma.validation.procedure import Procedure

ROUND_YEARS = (0.25, 0.5, 1, 2, 3, 5, 10, 15, 20)
DEFAULT_HORIZONS = 3
LEAST_FOLLOWED = 10
RISK_GROUPS = ("Lowest third", "Middle third", "Highest third")
CURVE_STEPS = 30
LEAST_IN_A_GROUP = 10
ALL_PREDICTORS = "All together"
DOUBTFUL = 0.01
_GOLDEN = (5**0.5 - 1) / 2
_TINY = 1e-15


class Horizon(Frozen):
    years: float
    predicted: float
    observed: Estimate
    performance: Performance


class Proportionality(Frozen):
    """A test that a predictor's hazard ratio stays the same over time."""

    predictor: str
    chi_squared: float
    df: int
    p: float


class BaselineHazard(Frozen):
    """Where every term of the saved model is zero."""

    years: float
    cumulative: float


class SurvivalFigures(Figures):
    horizons: list[Horizon] = []
    baseline_hazard: list[BaselineHazard] = []
    proportional_hazards: list[Proportionality] = []
    risk_groups: list[Line] = []

    def held_out_columns(self, held: OutOfFold) -> dict[str, Any]:
        each = zip(self.horizons, np.asarray(held.risks), strict=False)
        return {"event": _events(held)} | {f"risk_{at.years:g}y": risks for at, risks in each}


def _events(held: OutOfFold) -> Floats:
    return np.where(np.isnan(held.y), np.nan, np.asarray(held.event))


def _horizons_for(stated: tuple[float, ...], followed: Floats) -> tuple[float, ...]:
    """By default, the longest round times that a third of the people are followed to."""
    times = np.sort(followed)
    if stated and max(stated) > times[-min(LEAST_FOLLOWED, times.size)]:
        raise StudyError(
            f"Fewer than {LEAST_FOLLOWED} people are followed for {max(stated):g} years. Shorten "
            "the horizons, which are in years."
        )
    reach = float(np.quantile(times, 2 / 3))
    usual = [float(years) for years in ROUND_YEARS if years <= reach][-DEFAULT_HORIZONS:]
    return tuple(sorted(set(stated or usual or [float(f"{reach / 2:.1g}")])))


def at_horizon(held: OutOfFold, index: int, years: float) -> OutOfFold:
    """The yes/no question of the event by then, with weights that make up for censoring."""
    assert held.event is not None and held.risks is not None
    y, weight = status_at(held.y, held.event, years)
    return replace(
        held, y=y, weight=weight, predictions=held.risks[index], event=None, risks=None
    ).known


def _baseline_hazard(fit: Fit) -> list[BaselineHazard]:
    """With a competing event, no one equation gives the risk."""
    hazards, saved = fit.pipeline.hazards, fit.pipeline.coefficients
    if hazards is None or saved is None or hazards.competing.any():
        return []
    at_zero = Equation(fit, saved, Pooled.of([Regressed(saved)])).to_units[0] @ saved
    cumulative = hazards.event[hazards.marks] * np.exp(np.clip(at_zero, -700, 700))
    pairs = zip(hazards.horizons.tolist(), cumulative.tolist(), strict=True)
    return [BaselineHazard(years=years, cumulative=value) for years, value in pairs]


def _score(held: OutOfFold) -> Floats:
    """The held-out risk as one predictor of a proportional hazards model."""
    score = _log_hazard(np.clip(held.predictions.mean(axis=0), 1e-6, 1 - 1e-6))
    return (score - score.mean())[None]


def _observed(held: OutOfFold, outcome: Outcome, at: Floats, x: Floats) -> list[Estimate]:
    """With intervals, `x` lets those who stayed stand for those like them who left.

    Its coefficient and the baseline hazard are fitted afresh, so the level is the data's own.
    """
    assert held.event is not None
    if outcome.onsets:
        likelihood = IllnessDeath(x, outcome.onsets[held.people], np.ones(held.y.size))
        risks, variances = likelihood.settled_fit().mean_incidence(at, x)
    else:
        risks, variances = cumulative_incidence(held.y, held.event, at)
    # Before the first event there is no variance, though the risk need not be 0.
    return [
        share_interval(0, held.y.size) if years and not risk else risk_interval(risk, variance)
        for years, risk, variance in zip(at, risks, variances, strict=True)
    ]


def _completed(onsets: Onsets, x: Floats) -> Floats:
    """Times and events with each onset placed in its interval, by the model on `x`."""
    likelihood = IllnessDeath(x, onsets, np.ones(onsets.end.size))
    fit = likelihood.settled_fit()
    score = fit.parameters[fit.of_onset] @ x
    # These quantiles are spread evenly over any stretch of risk, so they add little noise.
    place = np.argsort(np.lexsort((score, onsets.event)))
    return np.array(likelihood.completed(fit, (place * _GOLDEN + 0.5) % 1))


def _risk_groups(held: OutOfFold, outcome: Outcome, longest: float) -> list[Line]:
    order, lines = np.argsort(held.predictions.mean(axis=0), kind="stable"), []
    for name, people in zip(RISK_GROUPS, np.array_split(order, len(RISK_GROUPS)), strict=True):
        if people.size >= LEAST_IN_A_GROUP:
            grid = np.linspace(0, longest, CURVE_STEPS + 1)
            grid = grid[grid <= np.sort(outcome.followed[held.people[people]])[-SMALL_COUNT]]
            values = _observed(held[people], outcome, grid, np.empty((0, people.size)))
            lines.append(Line(label=name, years=grid.tolist(), values=values))
    return lines


def _proportionality(fit: Fit) -> list[Proportionality]:
    """Of an unpenalised model of the saved predictors."""
    data = fit.pipeline.preparation.prepared(fit.data).with_columns(fit.pipeline.columns)
    rows = np.flatnonzero(data.known)
    assert data.event is not None
    x = Scaling.fit(data.x, rows).apply(data.x, rows)
    time, event = data.y[rows], data.event[rows]
    if data.onsets:
        time, event = _completed(data.onsets[rows], x)
    sets = RiskSets(x, time, event == 1, np.ones(rows.size))
    cox = fit_cox(sets)
    # The test holds only at a maximum of the likelihood.
    if cox.separated:
        return []
    groups = {fit.labels[i]: data.predictor_of == i for i in np.unique(data.predictor_of)}
    if len(groups) > 1:
        groups[ALL_PREDICTORS] = np.ones(len(x), dtype=bool)
    tests = proportionality_tests(sets, cox.coefficients, list(groups.values()))
    return [
        Proportionality(predictor=name, chi_squared=value, df=df, p=float(chdtrc(df, value)))
        for name, (value, df) in zip(groups, tests, strict=True)
        if df
    ]


def _proportionality_notes(tests: list[Proportionality]) -> list[str]:
    if not tests or tests[-1].p >= DOUBTFUL:
        return []
    worst = min(tests[:-1] or tests, key=lambda row: row.p)
    return [
        f"The hazards are not proportional: the effect of {worst.predictor} changes with time. "
        "Hazard ratios are then averages, and risks may be off at some horizons. Check each "
        "horizon's calibration slope, or fit groups apart with strata."
    ]


def _log_hazard(risk: Floats) -> Floats:
    return np.log(-np.log1p(-np.clip(risk, _TINY, 1 - _TINY)))


def _risk(log_hazard: Floats) -> Floats:
    return -np.expm1(-np.exp(np.minimum(log_hazard, 30)))


class Survival(OutcomeKind):
    task = "survival"
    words = "a time to an event"
    metrics = reported_by(times)
    importance_loss = times.CONCORDANCE
    default_learners = ("glm", "ridge", "gam")
    regression = "Cox regression"
    score_unit = "log hazard"
    own_keys = ("horizons",)
    absence = "no outcome is time_to() or survival()"
    idle_keys = {"model.tune_for": "Cox models are tuned by likelihood"}
    completion = CoxCompletion
    figures = SurvivalFigures
    model_holds = frozenset({"hazards"})

    def criterion(self, tune_for: str) -> Metric:
        return times.PARTIAL_LIKELIHOOD

    def claims(self, values: Values) -> bool:
        return values.kind == "event"

    def refuse_unfit(self, outcome: Outcome, people: Flags) -> None:
        """Without the follow-up of those who stayed free of it, every risk would be near 1."""
        values = outcome.values
        if values.no_start is not None:
            return
        untimed, is_free = people & ~values.known, people & (values.event == 0)
        timed = np.asarray(values.event)[people & values.known]
        only_events = (timed != 0).all() and untimed.sum() > 0.1 * people.sum()
        if (timed == 1).any() and (only_events or (untimed & is_free).sum() > is_free.sum() / 2):
            raise StudyError(
                f"In {outcome.text}, most people without the event have no time, so only those who "
                "had it would be studied. Give everyone a time: for the rest, that of their last "
                "contact, as in survival(first_of(years_to_event, years_followed), happened). A "
                "blank event that means no is written first_of(happened, 0)."
            )

    def can_be_lost(self, outcome: Outcome) -> bool:
        """Whoever drops out is censored."""
        return False

    def contrasted(self, outcome: Outcome) -> list[Flags]:
        happened = np.asarray(outcome.values.event == 1)
        return [~happened, happened]

    def events(self, outcome: Outcome, people: Flags) -> int:
        return int((people & outcome.values.known & (outcome.values.event == 1)).sum())

    def too_thin(self, outcome: Outcome, known: Flags, least: int) -> str | None:
        if self.events(outcome, known) < least:
            return f"Too few events for {outcome.text}: fewer than the {least} needed."
        return None

    def arrays(self, outcome: Outcome, people: Ints) -> dict[str, Any]:
        assert outcome.values.event is not None
        return super().arrays(outcome, people) | {
            "event": outcome.values.event[people],
            "onsets": outcome.onsets[people] if outcome.onsets else None,
        }

    def for_imputation(self, data: Dataset) -> Floats:
        """Each cause with its Nelson-Aalen hazard (White and Royston 2009)."""
        assert data.event is not None
        event = data.event[data.known]
        _, place, ending = np.unique(data.y[data.known], return_inverse=True, return_counts=True)
        at_risk = np.cumsum(ending[::-1])[::-1]
        causes = [1.0 * (event == cause) for cause in np.unique(event[event > 0])]
        hazards = [np.cumsum(np.bincount(place, each) / at_risk)[place] for each in causes]
        return np.array([*causes, *hazards])

    def plain_values(self, outcome: Outcome) -> None:
        """A censored time has no mean."""

    def most_folds(self, data: Dataset) -> int:
        return int((data.scored & data.known & (data.event == 1)).sum())

    def adapt(
        self, procedure: Procedure, outcome: Outcome, known: Flags, asked: Asked
    ) -> Procedure:
        if procedure.select != "none" or procedure.scheme.holds_out_one:
            raise StudyError(
                "A time to an event takes neither select nor leave-one-out. Remove the key; ridge "
                "copes with many predictors."
            )
        return replace(procedure, horizons=_horizons_for(asked.horizons, outcome.followed[known]))

    def evaluate(
        self, held: OutOfFold, outcome: Outcome, asked: Asked, saved: Sequence[Mapping[str, float]]
    ) -> Figures:
        horizons = asked.horizons
        assert held.risks is not None and held.event is not None
        observed = _observed(held, outcome, np.array(horizons), _score(held))
        exact = held
        if outcome.onsets:
            y, event = _completed(outcome.onsets[held.people], _score(held))
            exact = replace(held, y=y, event=event)
        rows, notes = [], []
        bins: list[CalibrationBin] = []
        for index, years in enumerate(horizons):
            if years > outcome.followed[held.people].max():
                notes.append(
                    f"Nobody is followed for {years:g} years, so that horizon is not checked."
                )
                continue
            then = at_horizon(exact, index, years)
            is_judged = min(then.positive.sum(), (~then.positive).sum()) >= SMALL_COUNT
            rows.append(
                Horizon(
                    years=years,
                    predicted=float(held.risks[index].mean()),
                    observed=observed[index],
                    performance=performance(reported_by(probabilities), then) if is_judged else {},
                )
            )
            bins = calibration(then, observed_share) if is_judged else []
        return SurvivalFigures(
            horizons=rows,
            calibration=bins,
            risk_groups=_risk_groups(held, outcome, max(horizons)),
            competing_events=int((held.event == COMPETING).sum()) or None,
            notes=notes,
        )

    def site_metrics(self, asked: Asked) -> tuple[Metric, ...]:
        return (site_calibration.observed_expected(asked.horizons[-1]),)

    def describe(self, fit: Fit, performance: Performance, asked: Asked) -> Figures:
        concordance = performance[self.headline.key].estimate or 0
        size, happened = len(fit.design.x), np.asarray(fit.data.event == 1)
        needed = None
        if concordance > 0.55:
            share = happened[fit.data.known].mean()
            r2 = sample_size.cox_snell_from_concordance(min(concordance, 0.95), share)
            needed = SampleSize.of(size, sample_size.size_for_survival(size, share, r2))
        tests = _proportionality(fit)
        separation = separation_notes(fit, happened, concordance, "a light ridge")
        return SurvivalFigures(
            sample_size=needed,
            baseline_hazard=_baseline_hazard(fit),
            proportional_hazards=tests,
            separated=bool(separation),
            notes=[*_proportionality_notes(tests), *separation],
        )

    def regress(self, sample: Sample) -> Regressed:
        cox = fit_cox(sample.risk_sets)
        covariance = np.pad(cox.covariance, (1, 0))
        return Regressed(np.append(0, cox.coefficients), covariance, cox.log_likelihood)

    def coefficients(self, equation: Equation) -> list[Coefficient]:
        """A Cox model has a baseline hazard instead of an intercept."""
        return super().coefficients(equation)[1:]

    def stored(self, fit: Fit, held: OutOfFold, cutoffs: Mapping[str, float]) -> dict[str, Any]:
        fit, as_fitted = with_logarithms(fit), fit
        if not can_have_reference(fit) or (fit is as_fitted and is_plain_regression(fit)):
            return {}
        # The model imputes for it.
        plain = refitted(fit.kept_data, fit.procedure.horizons).imputing_by(None)
        return {"reference": Reference(pipeline=plain)}

    def limits(self, basis: Basis, x: Floats, unknown: Floats) -> Floats:
        pipeline = basis.reference.pipeline
        assert pipeline.hazards
        risks = pipeline.predict(x)
        band = np.stack(pipeline.hazards.band(risks, pipeline.reduced(x)), axis=1)
        return widened(risks[:, None], band, unknown, _log_hazard, _risk)

    def columns(self, held: OutOfFold, names: Sequence[str]) -> dict[str, Any]:
        return {"outcome": held.y, "event": _events(held)} | super().columns(held, names)
