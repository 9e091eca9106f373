"""Seeded damage to the files that Prodroma reads, and each use of what was read. All simulated."""

import copy
import json
import tomllib
import warnings
from contextlib import contextmanager, suppress
from functools import cache

import tomli_w

import prodroma
from prodroma import ProdromaError
from prodroma.expressions.syntax import FUNCTIONS

from support import ROOT

STORED = ROOT / "tests/stored/format-1"
NUMBERS = [-1, 0, 1, 2, 0.5, -0.5, 1e-300, 1e-9, 10**6, 2**63 - 1, 10**30, 1e200, -1e308]
TEXTS = ["", " ", "x", "age", "sex", "amyloid", "id", "1", "`", "a\0b", "../..", "$\\x$", "{0}"]
ODD = [True, float("nan"), float("inf"), [], [[]], [[1]], [1, 2], ["x"], {}, {"x": 1}, {"": ""}]
NAMES = ["age", "mmse", "sex", "apoe", "diagnosis", "amyloid", "id", "`age`", "absent"]
LITERALS = ["0", "1", "2", "-1", "1e299", "1e-299", "True", "'mci'", "''", "()", "(1, 2)"]
SIGNS = ["+", "-", "*", "/", "**", "<", ">=", "==", "!=", "in", "not in", "and", "or"]
ANSWERS = {"age": 72, "mmse": 26, "apoe": "3/4", "cdr_sb": 1}


@cache
def cohort():
    columns = ["id", "years", "age", "sex", "apoe_genotype", "mmse", "cdr_sb", "diagnosis"]
    table = prodroma.simulate(150).table
    return table[[*columns, "csf_ab42", "plasma_ptau217", "simulated"]]


def expression(rng, depth=3):
    def inner():
        return expression(rng, depth - 1)

    if depth == 0 or rng.random() < 0.2:
        return rng.choice(NAMES if rng.random() < 0.65 else LITERALS)
    if rng.random() < 0.55:
        return f"({rng.choice(['', '', '', '-', 'not '])}{inner()} {rng.choice(SIGNS)} {inner()})"
    name = rng.choice(list(FUNCTIONS))
    least, _, keywords = FUNCTIONS[name]
    arguments = [inner() for _ in range(least)]
    if keywords and rng.random() < 0.8:
        arguments[1:] = ["2", *[f"window=({inner()}, 3)"] * (rng.random() < 0.2)]
    return f"{name}({', '.join(arguments)})"


def _places(node):
    """Long lists count once, or nearly all damage would land in them."""
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def _other(value, rng, extra):
    if rng.random() < 0.25:
        return rng.choice([*NUMBERS, *TEXTS, *ODD, *extra])
    if isinstance(value, list) and value:
        return rng.choice([value[1:], value[:1], value * 2, value[::-1], [value], []])
    if isinstance(value, str):
        return expression(rng, 2) if rng.random() < 0.5 else rng.choice(TEXTS)
    return rng.choice(NUMBERS if isinstance(value, int | float) else [*ODD, *NUMBERS[:5]])


def damaged(stated, rng, extra=()):
    """One value is changed or removed."""
    stated = copy.deepcopy(stated)
    node, key = rng.choice(list(_places(stated)))
    key = key if isinstance(node, dict) else rng.randrange(len(node))
    if rng.random() < 0.08:
        del node[key]
    else:
        node[key] = _other(node[key], rng, extra)
    return stated


def _damage_file(source, folder, rng):
    text, path = source.read_text("utf-8"), folder / source.name
    if source.suffix == ".json":
        path.write_text(json.dumps(damaged(json.loads(text), rng, [None])), "utf-8")
    else:
        path.write_text(tomli_w.dumps(damaged(tomllib.loads(text), rng)), "utf-8")
    return path


@contextmanager
def may_refuse():
    """Absurd figures may overflow, with numpy's warning."""
    with suppress(ProdromaError), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield


def _use_model(path, rng):
    with may_refuse():
        table = prodroma.predict(path, STORED / "people.csv", explain=True)
        assert len(table) and (
            "prediction" in table or table.probability.dropna().between(-1e-6, 1 + 1e-6).all()
        )
    with may_refuse():
        asked = [question.name for question in prodroma.questions(path)]
        answers = {name: ANSWERS[name] for name in asked if name in ANSWERS}
        prodroma.calculate(path, answers, impute=True).model_dump_json()
    with may_refuse():
        prodroma.forecast(path, STORED / "people.csv")
    if rng.random() < 0.3:
        with may_refuse():
            repr(prodroma.validate(path, cohort(), recalibrate=rng.random() < 0.2))


def model_file(rng, folder):
    path = _damage_file(rng.choice(sorted(STORED.glob("*/model.json"))), folder, rng)
    with may_refuse():
        _use_model(prodroma.load_model(path), rng)


def typed_model(rng, folder):
    path = _damage_file(STORED / "typed/model.toml", folder, rng)
    with may_refuse():
        _use_model(prodroma.load_model(path), rng)


def blood_test(rng, folder):
    path = _damage_file(STORED / "typed/blood-test.toml", folder, rng)
    result = rng.choice(["positive", "negative", "intermediate"])
    with may_refuse():
        found = prodroma.risk(70, "mci", blood_test=path, blood_result=result)
        assert 0 <= found.low <= found.probability <= found.high <= 1 and str(found)


def results_file(rng, folder):
    stated = json.loads((STORED / "trial/results.json").read_bytes())
    analysis = stated["analyses"][0]
    if rng.random() < 0.7:
        analysis["trial"] = damaged(analysis["trial"], rng, [None])
    elif rng.random() < 0.5:
        analysis |= damaged({key: analysis[key] for key in ("name", "model", "status")}, rng)
    else:
        stated = damaged(stated, rng, [None])
    (folder / "results.json").write_text(json.dumps(stated), "utf-8")
    (folder / "model.json").write_bytes((STORED / "trial/model.json").read_bytes())
    with may_refuse():
        assert str(prodroma.plan(folder))
    with may_refuse():
        assert prodroma.load_model(folder).task == "number"


BASE = {
    "where": "age > 50",
    "predictors": ["age", "apoe", "twice"],
    "derived": {"twice": "2 * mmse"},
    "subgroups": ["sex"],
    "validation": {"repeats": 1, "folds": 2},
    "model": {"learners": ["glm"]},
}
STUDIES = [
    {
        "outcome": "amyloid",
        "title": "Simulated",
        "seed": 1,
        "columns": {"id": "id", "time": "years", "age": {"column": "age", "missing": [-4]}},
        "amyloid": {"source": ["csf_ab42"], "cutoff": {"csf_ab42": 900}, "window": 0.5},
        "model": {"learners": ["glm"], "pca": [0.9], "near_constant": 1, "cutoff": 0.4},
        "report": {"prevalence": [0.2], "bonferroni": 2, "histogram": {"of": "age", "by": "sex"}},
        "cost": {"enrol": 100, "scan": 10, "prescreen": 1},
    },
    {
        "outcomes": {"slower": {"outcome": "change(mmse, 2)", "without": ["apoe"]}},
        "populations": {"older": "age > 55"},
        "train_on": "everyone",
        "weights": "age",
        "trajectory": {"score": "mmse", "covariates": ["age"]},
        "report": {"tables": [{"by": ["sex"], "variables": ["age"], "within": "age > 60"}]},
    },
    {"outcome": "time_to(mmse < 26)", "horizons": [1, 2], "death": "age > 95"},
    {
        "outcome": "change(cdr_sb, 2)",
        "trial": {
            "endpoint": "cdr_sb",
            "visits": [0, 1, 2],
            "slowing": 0.25,
            "ageing": 0.01,
            "selected": 0.5,
            "alpha": 0.05,
            "dropout": 0.1,
            "simulation": {"trials": 10},
            "funnel": {
                "prevalence": 0.4,
                "blood": {"auc": 0.9, "cost": 5, "capacity": 100},
                "confirm": {"cost": 10},
            },
        },
    },
]
_TUNING = {
    "rf": {"trees": 3, "mtry": 2},
    "gbm": {"n_trees": 3, "interaction_depth": 2, "min_leaf": 5, "shrinkage": 0.1},
    "ada": {"iter": 3, "maxdepth": 2, "nu": 0.1},
    "C5.0": {"trials": 1},
    "rpart": {"cp": 0.01},
    "knn": {"k": 3},
    "svmRadial": {"C": 1, "sigma": 0.5},
    "svmPoly": {"C": 1, "scale": 0.1, "degree": 2},
    "svmLinear": {"C": 1},
    "elastic_net": {"alpha": 0.5, "penalty": 0.1},
    "ridge": {"penalty": 0.1},
}


def _run(stated, folder, reports=False):
    if not (data := folder / "cohort.csv").exists():
        cohort().to_csv(data, index=False)
    (folder / "study.toml").write_text(tomli_w.dumps(stated), "utf-8")
    with may_refuse():
        run = prodroma.run(folder / "study.toml", jobs=1, progress=False)
        assert repr(run) and (not reports or run.files())


def study_file(rng, folder, reports=False):
    _run(damaged({"data": "cohort.csv"} | BASE | rng.choice(STUDIES), rng), folder, reports)


def tuning(rng, folder):
    name = rng.choice(list(_TUNING))
    model = {"learners": [name], "inner_folds": 2, "tuning": {name: damaged(_TUNING[name], rng)}}
    _run(BASE | {"data": "cohort.csv", "outcome": "sex == 'female'", "model": model}, folder)


def expression_in_a_study(rng, folder):
    key = rng.choice(["outcome", "outcome", "where", "predictors", "strata", "weights"])
    plain = {"data": "cohort.csv", "outcome": "csf_ab42 < 900", "predictors": ["cdr_sb"]}
    _run(BASE | plain | {key: expression(rng)}, folder)
