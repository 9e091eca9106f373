"""The answer in plain words, which opens the report and closes a command."""

from prodroma.report.numbers import number
from prodroma.report.trial_words import trial_answer
from prodroma.report.wording import CHANCE, METRICS, headline_of, learner_title, listing, metric
from prodroma.study.results import Analysis, Results

CI = "95% interval "
MOST_NAMED = 8


def _opening(results: Results, analysis: Analysis) -> str:
    names = analysis.predictors if results.kind == "validation" else analysis.candidates
    source = listing(names) if len(names) <= MOST_NAMED else f"{len(names)} predictors"
    who = f"{analysis.n:,} people"
    if analysis.events is not None and analysis.n:
        who += (
            f", of whom {analysis.events:,} ({analysis.events / analysis.n:.0%}) "
            f"{'were positive' if analysis.task == 'binary' else 'had the event'}"
        )
    verb = "The model, which uses" if results.kind == "validation" else "A model from"
    return f"{verb} {source}{',' * (results.kind == 'validation')} was tested on {who}."


def _binary(analysis: Analysis, unseen: str) -> list[str]:
    figures = {name: figure.estimate for name, figure in analysis.performance.items()}
    sentences = [
        f"Given one positive and one negative person{unseen}, it ranked them rightly "
        f"{number(figures['auc'], '.0%')} of the time: AUC {metric(analysis, 'auc', CI)}, where "
        "0.50 is chance."
    ]
    if analysis.cutoffs:
        cutoff = analysis.cutoffs[0].cutoff
        at = "At its cut-off" + ("" if cutoff is None else f" of {cutoff:.0%}")
        sentences.append(
            f"{at} it found {number(figures['sensitivity'], '.0%')} of the positives and cleared "
            f"{number(figures['specificity'], '.0%')} of the negatives."
        )
    if analysis.share_between and analysis.share_between.estimate:
        sentences.append(
            "Using one cut-off to rule out and another to rule in leaves "
            f"{analysis.share_between.estimate:.0%} undecided."
        )
    slope, shift = (analysis.performance[f"calibration_{part}"] for part in ("slope", "intercept"))
    if (shift.low or 0) > 0 or (shift.high or 0) < 0:
        sentences.append(
            f"Its probabilities run too {'low' if (shift.low or 0) > 0 else 'high'} for these "
            "people."
        )
    elif (slope.high or 1) < 1 or (slope.low or 0) > 1:
        sentences.append(
            f"Its probabilities are too {'extreme' if (slope.high or 1) < 1 else 'cautious'}."
        )
    return sentences


def _number(analysis: Analysis, unseen: str) -> list[str]:
    error = number(analysis.performance["mae"].estimate, ".2g")
    share = max(analysis.performance["r2"].estimate or 0, 0)
    return [
        (
            f"In {f'people{unseen}' if unseen else 'them'}, it explained {share:.0%} of the "
            f"differences in {analysis.outcome_expression}: R² {metric(analysis, 'r2', CI)}, where "
            "0 is no better than the mean."
        ),
        f"A prediction was off by {error} on average.",
    ]


def _survival(analysis: Analysis, unseen: str) -> list[str]:
    share = number(analysis.performance["concordance"].estimate, ".0%")
    sentences = [
        f"Of two people{unseen}, it picked the one with the earlier event {share} of "
        f"the time: concordance {metric(analysis, 'concordance', CI)}, where 0.50 is chance."
    ]
    for horizon in analysis.horizons[-1:]:
        sentences.append(
            f"By {horizon.years:g} years it predicted the event in {horizon.predicted:.0%}, and "
            f"{number(horizon.observed.estimate, '.0%')} had it."
        )
    if analysis.competing_events:
        sentences.append("Death is treated as a competing risk.")
    return sentences


def beats_chance(analysis: Analysis) -> bool:
    name = headline_of(analysis)
    low = analysis.performance[name].low
    return low is not None and low > CHANCE[name]


def _recalibration(results: Results, analysis: Analysis) -> str:
    line = analysis.settings
    return (
        f"The recalibrated model multiplies the log-odds by {number(line['slope'], '.2f')} and "
        f"adds {number(line['intercept'], '.2f')}, which changes no ranking. Cross-validated here, "
        f"its Brier score is {metric(analysis, 'brier')}, against {metric(results.main, 'brier')} "
        "for the frozen model; lower is better."
    )


def answer(results: Results, analysis: Analysis) -> list[str]:
    """Paragraphs; the first holds the finding."""
    if results.kind == "validation" and analysis.name == "recalibrated":
        return [_recalibration(results, analysis)]
    # A validation cannot know whether its people are new to the model.
    unseen = " whom it had not seen" * (results.kind == "study")
    describe = {"number": _number, "survival": _survival}.get(analysis.task or "", _binary)
    finding = [_opening(results, analysis), *describe(analysis, unseen)]
    if results.kind == "validation" and analysis.task == "binary":
        finding.append(
            f"The calibration intercept is {metric(analysis, 'calibration_intercept')} and the "
            f"slope {metric(analysis, 'calibration_slope')}, where 0 and 1 are ideal."
        )
    if not beats_chance(analysis):
        finding.insert(
            2, "The interval includes chance, so these data do not show that the model works."
        )
    paragraphs = [" ".join(finding), *trial_answer(analysis)]
    if (dropout := analysis.dropout) and analysis.complete_case:
        name = headline_of(analysis)
        paragraphs.append(
            f"{dropout.lost:,} of {dropout.eligible:,} eligible people were not seen at that "
            "time. The figures are weighted to allow for them; on those who stayed alone, "
            f"{METRICS[name][0]} is {number(analysis.complete_case[name].estimate, '.2f')}."
        )
    if (cost := analysis.cost) and beats_chance(analysis) and cost.economical.cutoff:
        plain, best = cost.points[0], cost.economical
        paragraphs.append(
            f"To enrol {cost.enrol:,} positives, scanning only those at {best.cutoff:.0%} or more "
            f"would take about {round(best.scans, -1):,.0f} scans instead of "
            f"{round(plain.scans, -1):,.0f} and cost {1 - best.cost / plain.cost:.0%} less, after "
            f"prescreening {round(best.prescreened, -1):,.0f} people. The cut-off was picked on "
            "these data, so expect to save a little less."
        )
    if results.kind == "study" and analysis.learner:
        kept = analysis.predictors
        on = (
            f" on {listing(kept)}"
            if set(kept) != set(analysis.candidates) and len(kept) <= MOST_NAMED
            else ""
        )
        sentences = [f"The saved model is {learner_title(analysis.learner, analysis.task)}{on}."]
        if (size := analysis.sample_size) and size.needed > (analysis.n_trained or 0):
            sentences.append(
                f"By Riley's criteria, {size.parameters} candidate terms call for {size.needed:,} "
                "people, more than this study has: expect the model to change with more data."
            )
        paragraphs.append(" ".join(sentences))
    return paragraphs
