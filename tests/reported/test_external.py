"""Whom an external validation scores, and what it says of them. The tables are simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import prodroma
from prodroma import ProdromaError
from prodroma.config import check
from prodroma.study import trial
from prodroma.study.schema import Study
from prodroma.trials.options import FunnelOptions

from support import open_cohort, write

RNG, N = np.random.default_rng(0), 70
U, V = RNG.normal(size=(2, N))
SICK = 1.0 * (U + RNG.logistic(size=N) > 0)
TABLE = pd.DataFrame({"id": range(N), "u": U, "v": V, "sick": SICK, "w": np.arange(N)})


def typed(folder, name="first", keys='outcome = "sick"\nintercept = -1', terms="u = 0.5"):
    text = f'name = "{name}"\nsource = "A test"\npopulation = "nobody"\n{keys}'
    return write(folder, f"{name}.toml", f"{text}\n[coefficients]\n{terms}")


def test_the_models_own_population_is_used_where_the_cohort_can_tell(tmp_path):
    model = typed(tmp_path, keys='outcome = "sick"\nintercept = -1\nwhere = "w >= 20"')
    unsure = TABLE.assign(w=np.where(TABLE.w < 3, np.nan, TABLE.w))
    for table, where, people, named in (
        (unsure, None, 50, "w >= 20"),
        (TABLE, "w < 30", 30, "w < 30"),
        (TABLE.drop(columns="w"), None, N, "all"),
    ):
        results = prodroma.validate(model, table, where=where).results
        assert (results.main.n, results.main.population) == (people, named)
        assert ("cannot be found" in " ".join(results.notes)) == (people == N)
        assert results.external and results.about.startswith("first") and not results.simulated
    with pytest.raises(ProdromaError, match="Nobody here is in the model's population"):
        prodroma.validate(model, unsure.assign(w=unsure.w / 9))


@pytest.mark.parametrize(("unknown", "unscored"), [(5, 4), (4, 5)])
def test_those_without_an_outcome_or_a_prediction_are_counted_from_five(
    tmp_path, unknown, unscored
):
    table = TABLE.rename(columns={"sick": "ill"})
    table.loc[: unknown - 1, "ill"] = table.loc[N - unscored :, "v"] = np.nan
    first, second = typed(tmp_path), typed(tmp_path, "second", terms="v = 0.5")
    keys = {"outcome": "ill", "also": second, "recalibrate": True, "by": "w < 35"}
    results, kept = prodroma.validate(first, table, **keys).results, table.dropna()
    assert [note for note in results.notes if "set aside" in note] == [
        "5 people were set aside, since their outcome is unknown."
        if unknown == 5
        else "5 people were set aside, as one of the models has no prediction for them."
    ]
    assert [each.name for each in results.analyses] == ["first", "second", "recalibrated"]
    *frozen, recalibrated = results.analyses
    areas = [roc_auc_score(kept.ill, kept[column]) for column in "uv"]
    assert_allclose([each.performance["auc"].estimate for each in frozen], areas)
    assert_allclose(results.comparisons[0].difference.estimate, areas[1] - areas[0])
    assert [row.n for row in frozen[0].subgroups] == [35 - unscored, 35 - unknown]
    assert (frozen[0].flow[-1].left, frozen[0].cost, frozen[0].window) == (61, None, None)
    line = sm.Logit(kept.ill, sm.add_constant(0.5 * kept.u - 1)).fit(disp=0)
    assert_allclose([*recalibrated.settings.values()], line.params)


def test_a_recalibrated_model_knows_the_people_whom_it_has_learned_from(tmp_path):
    run = prodroma.validate(typed(tmp_path), TABLE, recalibrate=True)
    model = prodroma.load_model(run, analysis="recalibrated")
    same, some = (prodroma.validate(model, TABLE, where=each).results for each in (None, "w < 50"))
    assert "no validation" in same.about and not (same.external or some.external)
    assert all("this same file" in " ".join(each.notes) for each in (same, some))
    other = prodroma.validate(model, TABLE.assign(u=V)).results
    assert other.external and "this same file" not in " ".join(other.notes)


def test_prescreening_is_priced_for_amyloid_or_where_costs_are_stated(tmp_path):
    model = typed(tmp_path, keys='outcome = "amyloid"\nintercept = -1\ncutoff = 0.3')
    found = prodroma.validate(model, TABLE.assign(amyloid=np.where(SICK, "positive", "negative")))
    assert found.results.main.cost.scan == 4000
    assert found.results.main.cutoffs[0].rule == "as in the model"
    assert prodroma.validate(typed(tmp_path), TABLE, cost={"scan": 9}).results.main.cost.scan == 9


def test_a_competing_event_that_the_cohort_lacks_is_noted():
    run = prodroma.fit(
        TABLE.assign(years_seen=np.exp(1 + V), gone=(1 - SICK) * (TABLE.w % 2)),
        "survival(years_seen, sick)",
        death="gone == 1",
        predictors=["u"],
        horizons=[2],
        learners=["glm"],
        validation={"repeats": 1, "folds": 2},
        jobs=1,
        progress=False,
    )
    new = TABLE.assign(years_seen=np.exp(1 - V), u=-U)
    for table, deaths in ((new, None), (new.assign(gone=1 - SICK), N - SICK.sum())):
        results = prodroma.validate(run, table).results
        assert results.main.competing_events == deaths
        assert ("lacks the model's competing event" in " ".join(results.notes)) == (not deaths)


def test_those_approached_for_a_trial_have_held_out_risks_of_amyloid():
    cohort = open_cohort(TABLE.assign(amyloid=np.where(SICK, "positive", "negative")))
    assert (
        trial._approached(FunnelOptions(), cohort, 0) is trial._approached(None, cohort, 0) is None
    )
    for risk in (None, {}, {"predictors": ["u"]}):
        found = trial._approached(FunnelOptions(where="w >= 20", risk=risk), cohort, 0)
        assert found.positive.tolist() == SICK[20:].tolist()
    apparent = sm.Logit(SICK[20:], sm.add_constant(U[20:])).fit(disp=0).predict()
    assert found.risks.shape == (10, 50)
    assert_allclose(found.risks.mean(axis=0), apparent, atol=0.07)


@pytest.mark.parametrize(
    ("arms", "where", "expected"),
    [
        (["Placebo", "Drug"], None, "arm in ['placebo']"),
        (["Placebo", "Drug"], "u > 0", "(u > 0) and arm in ['placebo']"),
        (["Placebo", "Drug"], "arm == 'drug'", "arm == 'drug'"),
        (["Low", "High"], None, None),
    ],
)
def test_a_trials_own_data_gives_its_placebo_arm_unless_an_arm_is_named(arms, where, expected):
    cohort = open_cohort(TABLE.assign(arm=np.tile(arms, N // 2)))
    keys = {"data": "-", "outcome": "sick", "where": where}
    study = check(Study, keys | {"trial": {"endpoint": "u", "visits": [0, 1]}}, "test")
    assert str(trial.on_placebo(study, cohort).where).lower() == str(expected).lower()
    assert trial.on_placebo(check(Study, keys, "test"), cohort).where == where
