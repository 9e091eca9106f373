"""What is in the model: its coefficients, how it was chosen, and permutation importance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from prodroma.outcomes.results import Coefficient
from prodroma.report.blocks import Block, Figure, Table
from prodroma.report.blocks.marks import WIDE, Canvas, interval_rows, panels, rows_size, short
from prodroma.report.numbers import number
from prodroma.report.sections import shapes
from prodroma.report.sections.base import Shown, numbered, own_titles
from prodroma.report.sections.kinds import by_kind
from prodroma.stats.estimate import Estimate
from prodroma.study.results import Analysis, Choices
from prodroma.validation.metrics.catalogue import METRICS

MOST_IMPORTANT, LEAST_IMPORTANT = 15, 4
MOST_PANELS = 12
MOST_LISTED, MOST_COEFFICIENTS = 40, 500


def _group_name(predictors: list[str]) -> str:
    if len(predictors) < 3:
        return " + ".join(predictors)
    return f"{predictors[0]} and {len(predictors) - 1} like it"


def _importance_rows(analyses: Sequence[Analysis]) -> list[tuple[str, Estimate]]:
    """Each model's most important, with an empty row between two models."""
    count, rows = max(MOST_IMPORTANT // len(analyses), LEAST_IMPORTANT), []
    for analysis, title in zip(analyses, own_titles(analyses), strict=True):
        lead = f"{short(title, 24)}: " if len(analyses) > 1 else ""
        rows += [
            (lead + _group_name(r.predictors), r.increase) for r in analysis.importance[:count]
        ]
        rows.append(("", Estimate(None)))
    return rows[:-1]


def _importance(analyses: Sequence[Analysis], canvas: Canvas) -> None:
    loss = analyses[0].kind.importance_loss
    label = f"{'Fall' if loss.better == 'higher' else 'Rise'} in {loss.phrase}"
    interval_rows(canvas.subplots(), _importance_rows(analyses), label, 0)


def _importance_figures(shown: Shown[Analysis], analysis: Analysis) -> Iterator[Figure]:
    if drawn := [each for each in shown.overlaid(analysis) if len(each.importance) > 1]:
        caption = (
            "Permutation importance: what held-out predictions lose when a predictor, or a group "
            "of correlated ones, is shuffled among people."
        )
        figure = shown.overlay("importance", caption, _importance, drawn)
        yield replace(figure, size=rows_size(len(_importance_rows(drawn))))


def _by_size(searches: list[tuple[str, Choices]], canvas: Canvas) -> None:
    for axes, (title, choices) in zip(panels(canvas, len(searches)), searches, strict=True):
        criterion = METRICS[choices.criterion]
        for name, losses in choices.by_size.items():
            values = losses if criterion.better == "lower" else [1 - loss for loss in losses]
            axes.plot(range(1, len(losses) + 1), values, label=name, linewidth=1)
        axes.set_title(short(title, 34), fontsize=9)
        axes.locator_params(nbins=4)
        axes.locator_params("x", integer=True)
        canvas.supylabel(criterion.label, fontsize=9.5)
    canvas.supxlabel("Number of predictors", fontsize=9.5)
    canvas.legend(*canvas.axes[0].get_legend_handles_labels(), loc="outside right center")


def _search_figures(shown: Shown[Analysis]) -> Iterator[Figure]:
    searches = [(a.title, a.choices) for a in shown.analyses if a.choices and a.choices.by_size]
    for page, start in enumerate(range(0, len(searches), MOST_PANELS)):
        own = searches[start : start + MOST_PANELS]
        yield Figure(
            numbered("by_number_of_predictors", page),
            "Each learner against the number of predictors, on inner folds that had no part in "
            "ordering them.",
            partial(_by_size, own),
            (WIDE[0] + 1, max(2.0 * math.ceil(len(own) / 3) + 0.6, 3.8)),
        )


def _settings(settings: dict[str, Any]) -> str:
    pairs = [
        pair
        for key, value in settings.items()
        for pair in (value.items() if isinstance(value, dict) else [(key, value)])
    ]
    return ", ".join(
        f"{key} {number(value, 'g') if isinstance(value, float) else value}" for key, value in pairs
    )


def _chosen(analysis: Analysis) -> Iterator[list[Any]]:
    if not (choices := analysis.choices):
        return
    if len(analysis.method["learners"]) > 1:
        yield from (["Learner", name, share] for name, share in choices.learners.items())
    shares = list(choices.predictors.items())
    if len(shares) > MOST_LISTED:
        yield from (["Predictor", name, share] for name, share in shares[:MOST_LISTED] if share)
    elif analysis.method["select"] != "none":
        yield from (["Predictor", name, share] for name, share in shares)


def _chosen_caption(shown: Shown[Analysis]) -> str:
    if all(len(analysis.candidates) <= MOST_LISTED for analysis in shown.analyses):
        return ""
    return f"At most the {MOST_LISTED} predictors chosen most often. results.json has all."


def _named(predictors: list[str]) -> str:
    return (
        ", ".join(predictors) if len(predictors) <= MOST_LISTED else f"{len(predictors):,} in all"
    )


def _row(each: Coefficient) -> list[Any]:
    """The p beside a ratio is that ratio's."""
    tests = (each.p, None) if each.scaled_p is None else (each.scaled_p, each.p)
    return [each.term, each.coefficient, each.scaled_ratio, each.per, *tests, each.saved]


def _coefficients(shown: Shown[Analysis]) -> Table:
    fitted = shown.only(lambda a: a.coefficients).analyses
    rows = [row for analysis in fitted for row in analysis.coefficients]
    sentences = ["A coefficient is for one unit of its predictor."]
    if any(row.per for row in rows):
        sentences.append("A number's ratio is for the step beside it.")
    if any(analysis.terms or analysis.learner in ("gam", "blend") for analysis in fitted):
        sentences.append(
            "A prime marks a spline's further columns. Where predictors interact, each one's "
            "ratio holds with the other at its mean or its reference."
        )
    if any(row.saved is not None for row in rows):
        sentences.append(
            "They are pooled over multiple imputations by Rubin's rules. The saved model is fitted "
            "once, with weights for missing values, so its own coefficients differ a little."
        )
    if any(analysis.method["select"] != "none" for analysis in fitted):
        sentences.append(
            "Where predictors were selected, the confidence intervals and p-values are adjusted "
            "for it (Benjamini and Yekutieli)."
        )
    return shown.table(
        "coefficients",
        "Coefficients",
        {"Term": "", "Coefficient": "g", "Odds or hazard ratio": ".2f", "Per": "", "p": "p"}
        | {"p of the coefficient": "p", "In the saved model": "g"},
        lambda a: map(_row, a.coefficients if len(a.coefficients) <= MOST_COEFFICIENTS else ()),
        " ".join(sentences),
    )


def blocks(shown: Shown[Analysis]) -> Iterator[Block]:
    yield shown.table(
        "models",
        "The saved model",
        {"Learner": "", "Settings": "", "Predictors": "", "AIC": ".1f", "File": ""},
        lambda a: [[a.learner, _settings(a.settings), _named(a.predictors), a.aic, a.model]],
    )
    yield _coefficients(shown)
    if any(len(analysis.coefficients) > MOST_COEFFICIENTS for analysis in shown.analyses):
        yield f"A model of more than {MOST_COEFFICIENTS} coefficients has them in results.json."
    yield from shapes.blocks(shown)
    for section, own in by_kind(shown):
        yield from section.model(own)
    yield from shown.figures(partial(_importance_figures, shown))
    yield from _search_figures(shown)
    yield shown.table(
        "chosen",
        "Selection frequencies",
        {"Kind": "", "Name": "", "Training sets": ".0%"},
        _chosen,
        _chosen_caption(shown),
    )
    yield shown.table(
        "importance",
        "Permutation importance",
        {"Predictors": "", "Rise in loss": "g"},
        lambda a: [[", ".join(row.predictors), row.increase] for row in a.importance],
        folded=True,
    )
