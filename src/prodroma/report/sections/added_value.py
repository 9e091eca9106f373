"""Several models of one outcome side by side: what each achieves, and what a predictor adds."""

from collections.abc import Iterator, Sequence

from prodroma.outcomes.results import LikelihoodRatio
from prodroma.phrases import listing, some_of, uncapitalised
from prodroma.report.blocks import Block, Bullets, KeyFigures, Table
from prodroma.report.numbers import interval, p_words
from prodroma.report.sections.base import metric
from prodroma.study.results import Analysis, Comparison, Results
from prodroma.validation.metrics.catalogue import METRICS

MOST_TILES, MOST_NAMED = 4, 6
TEST_COLUMNS = {"Likelihood-ratio χ²": ".1f", "df": ",d", "Likelihood-ratio p": "p"}


def test_cells(test: LikelihoodRatio) -> list[float]:
    return [test.chi_squared, test.df, test.p]


def among(results: Results, models: Sequence[Analysis]) -> list[Comparison]:
    names = {each.name for each in models}
    return [each for each in results.comparisons if {each.first, each.second} <= names]


def _added(results: Results, models: Sequence[Analysis]) -> Iterator[str]:
    """Each model against the largest that is nested in it."""
    titles, nearest = results.titles, {}
    tests = [(test, each) for each in among(results, models) if (test := each.likelihood_ratio)]
    for test, each in sorted(tests, key=lambda pair: -pair[0].df):
        nearest[each.first] = test, each
    for test, each in (nearest[model.name] for model in models if model.name in nearest):
        verdict = "improves the fit" if test.p < 0.05 else "does not clearly improve the fit"
        added, measure = list(map(uncapitalised, each.added)), METRICS[each.metric]
        what = listing(added) if len(added) <= MOST_NAMED else some_of(added)
        change = interval(each.difference, "+.3f")
        if measured := each.difference_fully_measured:
            change += f" in everyone, and by {interval(measured, '+.3f')} in the fully measured"
        yield (
            f"Adding {what} to “{titles[each.second]}” {verdict}: likelihood-ratio χ² "
            f"{test.chi_squared:.1f} on {test.df} df, {p_words(test.p)}. Cross-validated, "
            f"{measure.label} changes by {change}."
        )


def _differences(results: Results, models: Sequence[Analysis]) -> Iterator[str]:
    """Against the first, for those that no likelihood-ratio test speaks for."""
    titles, pairs = results.titles, among(results, models)
    tested = {name for each in pairs if each.likelihood_ratio for name in (each.first, each.second)}
    for each in pairs:
        if each.second == models[0].name and each.first not in tested:
            change = interval(each.difference, "+.3f")
            yield (
                f"Against “{titles[each.second]}”, “{titles[each.first]}” changes "
                f"{METRICS[each.metric].label} by {change}, {p_words(each.p)}."
            )


def headline(analysis: Analysis) -> str:
    measure, names = analysis.kind.headline, analysis.candidates or analysis.predictors
    source = listing(map(uncapitalised, names), "and") if names else "no predictor"
    if len(names) > MOST_NAMED:
        source = f"{len(names)} predictors"
    if analysis.terms:
        source += f", with {listing(map(uncapitalised, analysis.terms))}"
    return (
        f"{analysis.title}: {measure.label} {metric(analysis, measure.key)} in {analysis.n:,} "
        f"people, from {source}."
    )


def finding(results: Results, models: Sequence[Analysis], with_tiles: bool) -> Iterator[Block]:
    measure = models[0].kind.headline
    if with_tiles and len(models) <= MOST_TILES:
        yield KeyFigures(
            [
                (f"{measure.label}: {each.title}", measure.format, each.performance[measure.key])
                for each in models
            ]
        )
    yield from dict.fromkeys(_added(results, models))
    yield Bullets([headline(each) for each in models])
    if len(models) <= MOST_TILES:
        yield from _differences(results, models)


def methods(results: Results, models: Sequence[Analysis]) -> Iterator[str]:
    pairs = among(results, models)
    if tests := [each.likelihood_ratio for each in pairs if each.likelihood_ratio]:
        pooled = ", pooled over the imputations (Chan and Meng's D4)"
        yield (
            "Nested models were compared by the likelihood-ratio test of unpenalised "
            f"{models[0].kind.regression}{pooled if any(t.imputations for t in tests) else ''}."
        )
    if pairs:
        yield (
            f"Differences in {METRICS[pairs[0].metric].phrase} were estimated on the participants "
            "whom both models scored, with paired confidence intervals."
        )


def table(results: Results) -> Table:
    titles = results.titles
    columns = {"Model": "", "Against": "", "Adds": "", **TEST_COLUMNS, "Metric": "", "Gain": ".3f"}
    return Table(
        "added_value",
        "Added value: nested models",
        columns | {"Gain, fully measured": ".3f"},
        [
            [
                *(titles[each.first], titles[each.second], some_of(each.added, most=MOST_NAMED)),
                *test_cells(each.likelihood_ratio),
                *(METRICS[each.metric].label, each.difference, each.difference_fully_measured),
            ]
            for each in results.comparisons
            if each.likelihood_ratio
        ],
        "Quote the likelihood-ratio test for whether the added predictors carry information: "
        "between nested models, DeLong's and other tests of a difference have little power. It "
        "compares unpenalised, unweighted regressions on all the candidates. The gain is "
        "cross-validated. With missing values, χ² is pooled over the imputations and p comes from "
        "an F distribution, so the χ² of successive steps do not add up. In those with every "
        "predictor measured, none can stand in for a missing one.",
    ).without_empty_columns()
