"""Labels that look like something else stay the classes that they are."""

import numpy as np
import pandas as pd
import pytest

import prodroma

from support import QUICK, open_cohort, read


@pytest.mark.parametrize(
    "labels",
    [["-", "+", "++", "+++"], ["-", "+/-", "+"], ["<1", "1", "2", ">2"], ["1", "2a", "2b", "3"]],
)
def test_each_grade_is_a_class(labels):
    cohort = open_cohort(pd.DataFrame({"grade": labels * 5}))
    assert read(cohort, "classes(grade)") == labels * 5
    assert cohort.evaluate(f"ordered(grade, {str(labels)[1:-1]})").levels == tuple(labels)


def test_a_listed_class_is_never_merged_away():
    stages = ["CN", "SCD", "MCI", "AD"]
    cohort = open_cohort(pd.DataFrame({"diagnosis": stages * 5}))
    with pytest.raises(prodroma.ProdromaError, match=r"nobody would be in 'SCD'.*backticks"):
        cohort.evaluate("ordered(diagnosis, 'CN', 'SCD', 'MCI', 'AD')")
    assert read(cohort, "ordered(`diagnosis`, 'CN', 'SCD', 'MCI', 'AD')") == stages * 5


def test_classes_may_be_named_as_zones_are():
    zones, rng = np.array(["negative", "intermediate", "positive"]), np.random.default_rng(0)
    stage = np.arange(90) % 3
    table = pd.DataFrame({"x": stage + rng.normal(0, 0.4, 90), "zone": zones[stage]})
    outcome = "ordered(zone, 'negative', 'intermediate', 'positive')"
    run = prodroma.fit(table, outcome, predictors=["x"], jobs=1, **QUICK)
    assert (prodroma.predict(run, table).call == table.zone).mean() > 0.7
