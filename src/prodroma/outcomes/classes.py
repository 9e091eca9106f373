"""An outcome with several classes: classes() where they have no order, ordered() where they do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from prodroma.arrays import Flags, Floats, Ints
from prodroma.cohort.describe import masked_row
from prodroma.cohort.grouping import SMALL_COUNT
from prodroma.disclosure import Frozen
from prodroma.errors import StudyError
from prodroma.expressions.values import Values, fold_text
from prodroma.learners.base import Sample, Task
from prodroma.learners.linear import ClassLinear
from prodroma.learners.regression import Regression
from prodroma.outcomes.base import Asked, Fit, Outcome, OutcomeKind
from prodroma.outcomes.calibration import calibration, observed_share
from prodroma.outcomes.class_reference import class_reference, departs_from_order
from prodroma.outcomes.coefficients import Equation
from prodroma.outcomes.limits import Basis
from prodroma.outcomes.results import CalibrationBin, Coefficient, Figures
from prodroma.stats.calibration import log_odds
from prodroma.stats.estimate import Z95, Estimate
from prodroma.stats.pooling import Regressed
from prodroma.validation.dataset import Dataset
from prodroma.validation.metrics import calls, classes, numbers, probabilities, site_calibration
from prodroma.validation.metrics.base import Metric, Performance, performance
from prodroma.validation.out_of_fold import OutOfFold
from prodroma.validation.procedure import Procedure

AGAINST_THE_REST = (
    *(probabilities.AUC, calls.SENSITIVITY, calls.SPECIFICITY, calls.PPV, calls.NPV),
    *(probabilities.CALIBRATION_INTERCEPT, probabilities.CALIBRATION_SLOPE),
)


class ClassRow(Frozen):
    """One class against the rest. `called` is its row of the confusion matrix."""

    name: str
    n: int
    called: list[float | None]
    performance: Performance = {}
    calibration: list[CalibrationBin] = []


class ClassPair(Frozen):
    first: str
    second: str
    auc: Estimate


class ClassFigures(Figures):
    classes: list[ClassRow] = []
    pairs: list[ClassPair] = []

    def held_out_columns(self, held: OutOfFold) -> dict[str, Any]:
        each = zip(self.classes, classes.by_class(held), strict=True)
        return {f"probability_{row.name}": risks for row, risks in each}


def _labels(values: Values) -> np.ndarray:
    """Each person's class by name; empty where it is unknown."""
    names = np.array([*values.levels, ""], dtype=object)
    return names[np.nan_to_num(values.data, nan=-1).astype(np.int64)]


def _with_classes(outcome: Outcome, labels: np.ndarray, names: Sequence[str]) -> Outcome:
    data = np.select([labels == name for name in names], range(len(names)), np.nan)
    return replace(outcome, values=replace(outcome.values, data=data, levels=tuple(names)))


def _finer(values: Values) -> Values | None:
    """The column's own terms, such as AD and FTD, where the dictionary reads both as dementia."""
    finer = values.narrower
    columns = {name for name in values.sources if name.startswith("column:")}
    return finer if finer and finer.sources & columns else None


def _leaving_out(outcome: Outcome, kept: Sequence[str]) -> str:
    return f"{outcome.text} in ({', '.join(map(repr, kept))})"


def _row(held: OutOfFold, index: int, name: str, called: Floats) -> ClassRow:
    alone = classes.against_the_rest(held, index)
    size = int(alone.positive.sum())
    return ClassRow(
        name=name,
        n=size,
        called=called.round(1).tolist(),
        performance=performance(AGAINST_THE_REST, alone) if size else {},
        calibration=calibration(alone, observed_share) if size else [],
    ).masked(called=masked_row(called))


def _places(fit: Fit) -> Floats:
    """For each linear predictor, the matrix that picks its coefficients from all of them."""
    shape = (len(fit.data.classes), 1 + fit.pipeline.members[0].reduction.size)
    return np.eye(shape[0] * shape[1]).reshape(*shape, -1)


class Classes(OutcomeKind):
    task: ClassVar[Task] = "classes"
    words = "several classes"
    metrics: ClassVar[tuple[Metric, ...]] = (
        *(classes.AUC, classes.BRIER, classes.ACCURACY),
        *(classes.BALANCED_ACCURACY, calls.MAJORITY_ACCURACY),
    )
    criteria = (numbers.SQUARED_ERROR, probabilities.LOG_LOSS)
    default_learners = ("glm", "ridge", "lasso", "gam", "boost", "extra_trees")
    regression = "multinomial logistic regression"
    score_unit = "log-odds of the likeliest class"
    line_unit = "log-odds"
    figures = ClassFigures
    model_holds = frozenset({"classes"})

    def claims(self, values: Values) -> bool:
        return values.classes == "unordered"

    def among(self, outcome: Outcome, people: Flags) -> Outcome:
        """The classes are those that these people have."""
        values = outcome.values
        labels, names = _labels(values), list(values.levels)
        if finer := _finer(values):
            types = _labels(finer)
            for broad in values.levels:
                members = labels == broad
                found = [name for name in finer.levels if (types[people & members] == name).any()]
                if len(found) > 1:
                    labels = np.where(members, types, labels)
                    names[names.index(broad) : names.index(broad) + 1] = found
        present = set(labels[people])
        kept = [name for name in names if name in present]
        return _with_classes(outcome, labels, kept) if kept else outcome

    def as_in_model(self, outcome: Outcome, people: Flags, names: Sequence[str]) -> Outcome:
        """Classes are matched by name, since another cohort may number them otherwise."""
        values, known = outcome.values, {fold_text(name): name for name in names}
        labels = np.full(people.size, "", dtype=object)
        for reading in filter(None, (values, values.narrower)):
            for index, level in enumerate(reading.levels):
                if fold_text(level) in known:
                    labels[people & (reading.data == index)] = known[fold_text(level)]
        notes = []
        # Where no other dementia is named, the dictionary reads AD as dementia.
        for name in () if values.narrower else names:
            if (same := values.level_index(name)) is None:
                continue
            if (members := people & (values.data == same) & (labels == "")).any():
                labels[members] = name
                notes.append(f"Here {values.levels[same]} is taken as the model's {name}.")
        if new := sorted(set(_labels(values)[people & (labels == "")]) - {""}):
            shared = [name for name in names if name in labels]
            mend = (
                f'Leave them out with --where "{_leaving_out(outcome, shared)}", or recode them'
                if len(shared) > 1
                else "Recode them"
            )
            raise StudyError(
                f"Some people here are {' or '.join(map(repr, new))}, and the model knows only "
                f"{', '.join(map(repr, names))}. {mend} under [columns]."
            )
        absent = [name for name in names if name not in labels]
        notes += [f"Nobody here is in the class {name}, so the figures omit it." for name in absent]
        return replace(_with_classes(outcome, labels, names), notes=(*outcome.notes, *notes))

    def classes(self, outcome: Outcome) -> dict[str, Flags]:
        groups = {name: outcome.values.data == k for k, name in enumerate(outcome.values.levels)}
        return {name: members for name, members in groups.items() if members.any()}

    def too_thin(self, outcome: Outcome, known: Flags, least: int) -> str | None:
        groups = self.classes(outcome)
        sizes = {name: int((members & known).sum()) for name, members in groups.items()}
        if np.count_nonzero(list(sizes.values())) < 2:
            return f"The outcome {outcome.text} has one class only."
        thin = [name for name, size in sizes.items() if size < least]
        if not thin:
            return None
        # Free text that few people share might name one of them.
        is_free = not outcome.values.synonyms
        named = [
            "a rare value"
            if is_free and groups[name].sum() < SMALL_COUNT and not _is_code(name)
            else repr(name)
            for name in thin
        ]
        return (
            f"Too few people in a class of {outcome.text}: {', '.join(dict.fromkeys(named))} "
            f"{'has' if len(thin) == 1 else 'have'} fewer than the {least} needed."
        )

    def thinness_mend(self, outcome: Outcome, known: Flags, least: int) -> str:
        groups = self.classes(outcome).items()
        kept = [name for name, members in groups if (members & known).sum() >= least]
        if len(kept) < 2:
            return super().thinness_mend(outcome, known, least)
        return f'Merge classes, or keep the others with where = "{_leaving_out(outcome, kept)}".'

    def arrays(self, outcome: Outcome, people: Ints) -> dict[str, Any]:
        return super().arrays(outcome, people) | {"classes": outcome.values.levels}

    def for_imputation(self, data: Dataset) -> Floats:
        return 1.0 * (data.y[data.known] == np.arange(1, len(data.classes))[:, None])

    def most_folds(self, data: Dataset) -> int:
        return int(np.bincount(data.y[data.scored & data.known].astype(np.int64)).min())

    def adapt(
        self, procedure: Procedure, outcome: Outcome, known: Flags, asked: Asked
    ) -> Procedure:
        refused = {
            "[trial]": (procedure.ranks, "Enrol on a yes/no outcome, such as one of the classes"),
            "select": (procedure.select != "none", 'The learner "lasso" drops weak terms'),
            "leave-one-out": (procedure.scheme.holds_out_one, 'Use scheme = "kfold"'),
            "as_published": (asked.as_published, "Remove the key"),
        }
        for key, (is_asked, mend) in refused.items():
            if is_asked:
                raise StudyError(f"{outcome.text} has {self.words}, which take no {key}. {mend}.")
        return procedure

    def evaluate(
        self, held: OutOfFold, outcome: Outcome, asked: Asked, saved: Sequence[Mapping[str, float]]
    ) -> Figures:
        names, counts = outcome.values.levels, classes.confusion(held)
        return ClassFigures(
            classes=[_row(held, index, name, counts[index]) for index, name in enumerate(names)],
            pairs=[
                ClassPair(
                    first=names[i], second=names[j], auc=classes.auc_of(held, [(i, j)]).estimate
                )
                for i, j in classes.pairs_in(held)
            ],
        )

    def regress(self, sample: Sample) -> Regressed:
        fitted = Regression().fit(sample, {}, 0)
        own = fitted.predict(sample.x)[sample.y.astype(np.int64), np.arange(sample.y.size)]
        log_likelihood = float(sample.weight @ np.log(np.maximum(own, 1e-300)))
        return Regressed(fitted.coefficients.ravel(), fitted.covariance, log_likelihood)

    def lines(self, fit: Fit) -> dict[str, Floats]:
        """Each class against the first."""
        (first, *others), places = fit.data.classes, _places(fit)
        pairs = zip(others, places[1:], strict=True)
        return {f"{name} against {first}": place - places[0] for name, place in pairs}

    def coefficients(self, equation: Equation) -> list[Coefficient]:
        return [
            row.model_copy(update={"term": f"{name}: {row.term}"})
            for name, onto in self.lines(equation.fit).items()
            for row in equation.rows(onto, ratios=True)
        ]

    def score_names(self, fit: Fit) -> Sequence[str]:
        return fit.data.classes

    def site_metrics(self, asked: Asked) -> tuple[Metric, ...]:
        return (site_calibration.MEAN_SLOPE,)

    def describe(self, fit: Fit, performance: Performance, asked: Asked) -> Figures:
        member, *others = fit.pipeline.members
        fitted = member.predictor
        if others or member.reduction.rotation is not None or not isinstance(fitted, ClassLinear):
            return ClassFigures()
        note = (
            "The predictors separate some of the classes, so a light ridge keeps the coefficients "
            "finite, and they have no confidence intervals. Check that no predictor gives the "
            "outcome away."
        )
        return ClassFigures(separated=True, notes=[note]) if fitted.separated else ClassFigures()

    def stored(self, fit: Fit, held: OutOfFold, cutoffs: Mapping[str, float]) -> dict[str, Any]:
        return {"reference": class_reference(fit)}

    def limits(self, basis: Basis, x: Floats, unknown: Floats) -> Floats:
        """Wald limits of each class's log-odds, by the delta method. None rests on a guess."""
        pipeline = basis.reference.pipeline
        fitted = pipeline.members[0].predictor
        assert isinstance(fitted, ClassLinear)
        centre, variance = fitted.log_odds_with_variance(pipeline.reduced(x))
        variance += basis.reference.unexplained
        margin = np.where(np.any(unknown, axis=0), np.nan, Z95 * np.sqrt(variance))
        return expit(np.stack([centre - margin, centre + margin], axis=1))

    def why_no_limits(self, has_reference: bool) -> str:
        if has_reference:
            return "No interval for a class's probability where a value had to be imputed."
        return (
            "No interval for a class's probability: the predictors separate the classes, or are "
            "too many for the people."
        )

    def call(self, values: Floats, cutoffs: Sequence[Mapping[str, float]], part: Ints) -> Ints:
        return values[:, 0].argmax(axis=0)

    def on_score_scale(self, score: Floats, surest: float) -> Floats:
        return log_odds(score, surest)

    def columns(self, held: OutOfFold, names: Sequence[str]) -> dict[str, Any]:
        each = zip(names, classes.by_class(held).mean(axis=1), strict=True)
        labels = _labels(Values(held.y, "category", tuple(names)))
        return {"outcome": labels} | {f"probability_{name}": row for name, row in each}

    def answer(self, figures: Sequence[Estimate], names: Sequence[str]) -> dict[str, Any]:
        return {"probabilities": dict(zip(names, figures, strict=True)), "low": None, "high": None}

    def predictions(self, values: Floats, names: Sequence[str]) -> dict[str, Any]:
        return {
            f"{column}_{name}": row
            for column, rows in zip(
                ("probability", "low", "high"), values.swapaxes(0, 1), strict=True
            )
            for name, row in zip(names, rows, strict=True)
        }


def _is_code(name: str) -> bool:
    return len(name) <= 3 and name.replace(".", "").isdigit()


class Ordered(Classes):
    task = "ordered"
    words = "ordered classes"
    metrics = (*Classes.metrics, classes.WEIGHTED_KAPPA)
    regression = "proportional-odds regression"

    def claims(self, values: Values) -> bool:
        return values.classes == "ordered"

    def describe(self, fit: Fit, performance: Performance, asked: Asked) -> Figures:
        found = super().describe(fit, performance, asked)
        if not departs_from_order(fit):
            return found
        note = (
            "The odds are not proportional: multinomial regression fits these classes clearly "
            "better (likelihood-ratio p < 0.01). Check their order, or use classes()."
        )
        return found.model_copy(update={"notes": [*found.notes, note]})

    def lines(self, fit: Fit) -> dict[str, Floats]:
        return {"": _places(fit)[0]}

    def coefficients(self, equation: Equation) -> list[Coefficient]:
        """The thresholds, then the slopes, whose ratios are the odds of a higher class."""
        names, (shared, *thresholds) = equation.fit.data.classes, _places(equation.fit)
        rows = [
            equation.rows(place - shared, ratios=False)[0].model_copy(
                update={"term": f"Threshold between {names[k]} and {names[k + 1]}", "p": None}
            )
            for k, place in enumerate(thresholds)
        ]
        return rows + equation.rows(shared, ratios=True)[1:]
