"""From a study's [model] table to a procedure."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from prodroma.errors import StudyError, nearest
from prodroma.learners.base import Learner, Task
from prodroma.learners.catalogue import LEARNERS, SYNONYMS, learners_of
from prodroma.outcomes.base import OutcomeKind
from prodroma.outcomes.catalogue import KINDS
from prodroma.stats.cutoffs import CutoffRule
from prodroma.study.schema import CutoffAim, ModelOptions, Study
from prodroma.validation.metrics.base import Metric
from prodroma.validation.procedure import Procedure, Select
from prodroma.validation.schemes.catalogue import SCHEMES


def canonical(name: str, custom: Mapping[str, Learner]) -> str:
    known = {each.lower(): each for each in (*LEARNERS, *custom)} | SYNONYMS
    if name.lower() not in known:
        raise StudyError(
            f"There is no learner {name!r}.{nearest(name, LEARNERS)} The learners are "
            f"{', '.join(LEARNERS)}."
        )
    return known[name.lower()]


def _tuning(name: str, stated: Mapping[str, tuple[Any, ...]]) -> dict[str, list[Any]]:
    settings, checked = LEARNERS[name].settings, {}
    for key, values in stated.items():
        if key not in settings or not values:
            raise StudyError(
                f"[model.tuning.{name}] {key} needs values, and must be one of: "
                f"{', '.join(settings) or 'none'}."
            )
        try:
            checked[key] = [TypeAdapter(settings[key]).validate_python(value) for value in values]
        except ValidationError as error:
            raise StudyError(f"[model.tuning.{name}] {key}: {error.errors()[0]['msg']}.") from None
    return checked


def learners_for(
    options: ModelOptions, task: Task, custom: Mapping[str, Learner]
) -> tuple[Learner, ...]:
    """Simplest first, however they were listed."""
    names = {canonical(name, custom) for name in options.learners or KINDS[task].default_learners}
    tuning = {canonical(name, {}): stated for name, stated in options.tuning.items()}
    able = learners_of(task)
    learners = [
        able.get(name, kind)(_tuning(name, tuning.get(name, {})))
        for name, kind in LEARNERS.items()
        if name in names
    ]
    learners += [learner for name, learner in custom.items() if name in names]
    for learner in learners:
        if task not in learner.tasks:
            raise StudyError(
                f"{learner.name} cannot learn {KINDS[task].words}. These can: {', '.join(able)}."
            )
    return tuple(learners)


def cutoff_rules(study: Study, criterion: Metric) -> dict[str, CutoffRule]:
    """The first is the one at which a person is called positive."""
    aim: Any = study.model.cutoff or criterion.cutoff or "youden"
    match aim:
        case CutoffAim(sensitivity=sensitivity, specificity=specificity):
            main = CutoffRule(
                "sensitivity" if sensitivity else "specificity", sensitivity or specificity or 0
            )
        case float() as fixed:
            main = CutoffRule("fixed", fixed)
        case _:
            main = CutoffRule(aim)
    return {
        "main": main,
        **({} if main.aim == "youden" else {"youden": CutoffRule("youden")}),
        "rule_out": CutoffRule("sensitivity", study.report.rule_out_sensitivity, bounds_zone=True),
        "rule_in": CutoffRule("specificity", study.report.rule_in_specificity, bounds_zone=True),
    }


def procedure_for(
    study: Study,
    kind: OutcomeKind,
    learners: tuple[Learner, ...],
    select: Select | None,
    tune_for: str,
) -> Procedure:
    """Before the kind has adapted it to an outcome."""
    options = study.model
    if tune_for not in (metric.key for metric in kind.criteria):
        able = [k.words for k in KINDS.values() if tune_for in (m.key for m in k.criteria)]
        raise StudyError(
            f"tune_for = {tune_for!r} is for {' or '.join(able)}, and this is {kind.words}. "
            "Remove the key."
        )
    return Procedure(
        learners=learners,
        select=select or options.select,
        impute=options.impute,
        lasso_rule=options.lasso_rule,
        pca=tuple(sorted(set(options.pca))),
        search=options.search,
        tune_for=kind.criterion(tune_for).key,
        importance_by=kind.importance_loss.key,
        scheme=SCHEMES[study.validation.scheme],
        inner_folds=options.inner_folds,
        near_constant=options.near_constant,
        average=not options.learners if options.average is None else options.average,
        ranks=study.trial is not None,
    )


def refuse_unscalable(procedure: Procedure, n_rows: int) -> None:
    for learner in procedure.learners:
        if learner.most_rows and n_rows > learner.most_rows:
            raise StudyError(
                f"{learner.name} does not scale past {learner.most_rows:,} people, and there are "
                f"{n_rows:,}. Use svmLinear, gbm or rf instead."
            )
