"""How often each interval of results.json holds the truth, for each kind of outcome."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import joblib
import numpy as np
import pandas as pd

import prodroma

import honesty_classes
import honesty_forecasts
import honesty_truths as truths
from honesty_cohorts import MARKERS, SITES, World, baseline, draw_people, visits
from timing import print_heading, print_row

NEW_PEOPLE = 10_000
# A study has up to ten repeats. Fewer make the figures noisier, and the intervals no wider.
QUIET = {"validation": {"repeats": 2}, "jobs": 1, "progress": False}
TWO_SETS = {"few": ["age", "memory"], "all": MARKERS}
# The share of cohorts that must print an interval for its coverage to be shown.
LEAST_PRINTED = 0.2


@dataclass(frozen=True)
class Scenario:
    """`table` makes what the study is given; `outcome` and `is_known` read the people's truth."""

    n: int
    table: Callable
    keys: dict
    world: World = field(default_factory=World)
    outcome: str = "positive"
    is_known: str = "stays >= 0"
    # Where the saved model is validated, if it is.
    elsewhere: World | None = None
    # Gives the truths of only the part of an analysis that the scenario is there for.
    part: Callable | None = None


def yes_no(n, world, **keys):
    stated = {"outcome": "positive", "cost": {"enrol": 100}}
    return Scenario(n, lambda people: baseline(people, "positive"), stated | keys, world)


def stages(n, outcome, **keys):
    stated = {"outcome": outcome, "predictors": MARKERS}
    return Scenario(n, lambda people: baseline(people, "stage"), stated | keys, outcome="stage")


def shapes(analysis, people, cohort, _):
    return {"shapes": [truths.shape(each, analysis, people, cohort) for each in analysis["shapes"]]}


def sites(analysis, people, cohort, seed):
    """A site's own figures are those of the model that the other sites give. One takes its turn."""
    turn = seed % len(analysis["sites"])
    site = analysis["sites"][turn]["name"]
    scenario = SCENARIOS["sites"]
    others = prodroma.fit(scenario.table(cohort[cohort.site != site]), **QUIET | scenario.keys)
    there = with_predictions(others, people[people.site == site].reset_index())
    own = truths.performance(others.results.main.model_dump(mode="json"), there)
    rows = [{"performance": own if k == turn else dict.fromkeys(own, np.nan)} for k in range(SITES)]
    return truths.pooled(analysis, people, turn) | {"sites": rows}


def funnel(analysis, people, *_):
    return {"trial": truths.funnel(analysis["trial"], people)}


TRIAL = {"endpoint": "score", "visits": [0, 1, 2], "simulation": {"trials": 0}}
FUNNEL = {"where": "age > 0", "blood": {"marker": "marker", "cutoffs": 2}, "confirm": {}}
WIDE = [*MARKERS[:4], *(f"noise{k + 1}" for k in range(12))]
BY_STATUS = {"outcome": "survival(followed, status == 1)", "death": "status == 2"}
SCENARIOS = {
    "yes/no": yes_no(150, World(), predictor_sets=TWO_SETS),
    "rare, strong": yes_no(300, World(2.5, -4), predictors=MARKERS, learners=["glm"]),
    "noise": yes_no(100, World(0), predictor_sets=TWO_SETS),
    "lasso": yes_no(150, World(noise_columns=12), predictors=WIDE, select="lasso"),
    "useless additions": yes_no(
        300,
        World(noise_columns=6),
        predictor_sets={"real": WIDE[:4], "padded": WIDE[:10]},
        learners=["glm"],
    ),
    "validate": replace(
        yes_no(200, World(), predictors=MARKERS, learners=["glm"]), elsewhere=World(0.8, 0.5)
    ),
    "number, trial": Scenario(
        250,
        partial(visits, dying=False),
        {
            "outcome": "change(score, 2)",
            "predictors": MARKERS,
            "trial": TRIAL,
        },
        outcome="score2 - score0",
        is_known="stays >= 2",
    ),
    "number, noise": Scenario(
        100,
        lambda people: baseline(people, "slope"),
        {"outcome": "slope", "predictor_sets": TWO_SETS},
        World(0),
        outcome="slope",
    ),
    "worsens": Scenario(
        300,
        partial(visits, dying=True),
        {
            "outcome": "worsens(diagnosis, 3)",
            "predictors": MARKERS,
            "death": "death_years",
            "learners": ["glm"],
        },
        outcome="(onset <= time3) & (onset < death)",
        is_known="stays >= 3",
    ),
    "survival": Scenario(
        250,
        lambda people: baseline(people, "followed", "status"),
        {**BY_STATUS, "predictor_sets": TWO_SETS, "horizons": [2, 4], "learners": ["glm"]},
    ),
    "survival, noise": Scenario(
        150,
        lambda people: baseline(people, "followed", "status"),
        {**BY_STATUS, "predictor_sets": TWO_SETS, "horizons": [3], "learners": ["glm"]},
        World(0),
    ),
    "time_to": Scenario(
        250,
        partial(visits, dying=True),
        {
            "outcome": "time_to(diagnosis == 'dementia')",
            "predictors": MARKERS,
            "death": "death_years",
            "horizons": [2, 4],
            "learners": ["glm"],
            "trajectory": {"score": "score"},
        },
    ),
    "classes": stages(200, "classes(stage)"),
    "ordered": stages(150, "ordered(stage)", learners=["glm"]),
    "spline": replace(
        yes_no(200, World(), predictors=["spline(memory)", "age"], learners=["glm"]), part=shapes
    ),
    "sites": Scenario(
        360,
        lambda people: baseline(people, "positive", "site"),
        {
            "outcome": "positive",
            "predictors": MARKERS,
            "learners": ["glm"],
            "validation": {"scheme": "leave_site_out"},
        },
        World(between_sites=0.7),
        part=sites,
    ),
    "funnel": Scenario(
        500,
        lambda people: visits(people, False, ["positive"]).rename(columns={"positive": "amyloid"}),
        {
            "outcome": "change(score, 2)",
            "where": "amyloid",
            "predictors": ["age", "memory"],
            "learners": ["glm"],
            "trial": TRIAL | {"ageing": truths.AGEING, "funnel": FUNNEL},
        },
        World(1.5),
        part=funnel,
    ),
}


def draw(scenario, rng, n, world):
    people = draw_people(rng, n, world)
    return people.assign(
        outcome=people.eval(scenario.outcome) * 1.0, is_known=people.eval(scenario.is_known)
    )


@cache
def new_people(name, batch):
    """Several sets take turns, so that no one set's luck enters every truth."""
    scenario = SCENARIOS[name]
    rng = np.random.default_rng([1, batch])
    return draw(scenario, rng, NEW_PEOPLE, scenario.elsewhere or scenario.world)


@cache
def trajectory(name, batch):
    return honesty_forecasts.of_trajectory(new_people(name, batch), "death" in SCENARIOS[name].keys)


def with_predictions(model, people):
    table = baseline(people).assign(id=np.arange(len(people)))
    made = prodroma.predict(model, table)
    made = made.rename(columns={"probability": "predicted", "prediction": "predicted"})
    risks = made.select_dtypes("number").filter(regex=r"^(predicted|risk_[\d.]+y|probability_.*)$")
    if "predicted" not in risks:
        risks["predicted"] = risks.iloc[:, -1]
    # Someone whose predictors are missing gets no prediction.
    return people.assign(**risks.fillna(risks.mean()).to_dict("series"))


def intervals(stated, truth, path=""):
    """Every interval under `stated`, and whether it holds its truth: NaN if that is not known."""
    if isinstance(stated, dict) and {"estimate", "low", "high"} <= stated.keys():
        if stated["low"] is not None and (truth is None or not np.isnan(truth)):
            high = np.inf if stated["high"] is None else stated["high"]
            yield path, np.nan if truth is None else stated["low"] - 1e-9 <= truth <= high + 1e-9
    elif isinstance(stated, dict):
        for key, part in stated.items():
            yield from intervals(part, (truth or {}).get(key), f"{path}.{key}".lstrip("."))
    elif isinstance(stated, list):
        for index, part in enumerate(stated):
            yield from intervals(part, truth[index] if truth else None, path)


def only(analysis, truth):
    """Those parts of the analysis, and of its trial, that `truth` is about."""
    kept = {key: analysis[key] for key in truth}
    return kept | ({"trial": only(kept["trial"], truth["trial"])} if "trial" in kept else {})


def table_of(found, name, seed):
    return pd.DataFrame(found, columns=["interval", "holds"]).assign(scenario=name, seed=seed)


def one_cohort(name, seed):
    scenario, rng = SCENARIOS[name], np.random.default_rng([2, seed, list(SCENARIOS).index(name)])
    cohort = draw(scenario, rng, scenario.n, scenario.world)
    keys = QUIET | scenario.keys
    with honesty_forecasts.watching() as watched:
        run = prodroma.fit(scenario.table(cohort), **keys)
    models = run.models
    if scenario.elsewhere:
        other = scenario.table(draw(scenario, rng, scenario.n, scenario.elsewhere))
        run = prodroma.validate(run, other, recalibrate=True, cost=scenario.keys["cost"])
        models = {"all": models[next(iter(models))]} | run.models
    results, found, scores = run.results.model_dump(mode="json"), [], {}
    people = new_people(name, seed % 20)
    for analysis in results["analyses"]:
        model = prodroma.load_model(models[analysis["name"]])
        predict = partial(with_predictions, model)
        predicted = predict(people)
        with np.errstate(all="ignore"):
            if scenario.part:
                truth = scenario.part(analysis, predicted, cohort, seed)
                return table_of(intervals(only(analysis, truth), truth), name, seed)
            if analysis.get("classes"):
                truth = honesty_classes.of_analysis(analysis, predicted, predict)
            else:
                truth = truths.of_analysis(analysis, predicted, cohort, predict)
            if analysis["forecast"]:
                truth["trajectory"] = trajectory(name, seed % 20)
                truth["forecast"] = honesty_forecasts.of_forecast(
                    analysis["forecast"], model.forecast, watched, predicted, "death" in keys
                )
        scores[analysis["name"]] = {
            "difference": truth["performance"],
            "difference_fully_measured": truth["fully_measured"]["performance"],
        }
        found += intervals(analysis, truth)
    for row in results["comparisons"]:
        first, second, metric = scores[row["first"]], scores[row["second"]], row["metric"]
        gains = {key: first[key][metric] - second[key][metric] for key in first}
        found += intervals(row, gains, "comparisons")
    for row in results["courses"]:
        found += intervals(row, truths.course(row, scenario.table(people)), "courses")
    return table_of(found, name, seed)


def measure(cohorts, names, first_seed=0):
    calls = (
        joblib.delayed(one_cohort)(name, first_seed + seed)
        for name in names
        for seed in range(cohorts)
    )
    return pd.concat(joblib.Parallel()(calls)).astype({"holds": float})


def print_coverage(found):
    """Per cent of the printed intervals. One that has no truth here shows as "?"."""
    names, cohorts = found.scenario.unique(), found.seed.nunique()
    cells = found.groupby(["interval", "scenario"], sort=False).agg(
        coverage=("holds", "mean"), cohorts=("seed", "nunique")
    )
    coverage = cells.coverage[cells.cohorts >= LEAST_PRINTED * cohorts]
    shown = coverage.map(lambda share: "?" if np.isnan(share) else f"{100 * share:.0f}")
    print_heading("interval", *names)
    for interval, row in shown.unstack(fill_value="").reindex(columns=names).iterrows():
        print_row(interval, *row)
    low = coverage[~(coverage >= 0.9)]
    print(
        f"\n{len(coverage) - len(low)} of {len(coverage)} hold their truth 90% of the time or more."
    )
    for (interval, name), share in low.items():
        print(f"{name}: {interval}: {share:.1%}")
