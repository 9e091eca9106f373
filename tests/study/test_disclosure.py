"""Nothing of one person leaves private/, and no predictor gives the outcome away."""

import json
import zipfile

import numpy as np
import pytest

import prodroma
from prodroma import ProdromaError

from clinics import people
from support import QUICK, contents

FAST = QUICK | {"jobs": 1}


def planted():
    """Each column has something of one person, marked ZQ or 4731."""
    table, rng = people(120), np.random.default_rng(1)
    one = table.index == 5
    return table.assign(
        id=[f"ZQ-{8000 + k}" for k in range(120)],
        chart=4731000 + rng.permutation(9000)[:120],
        site=np.where(one, "ZQ place", rng.choice(["Lund", "Oslo"], 120)),
        referral=np.where(one, "ZQ note", rng.choice(["GP", "self"], 120)),
        remark=np.where(one, "ZQ remark", rng.choice(["none", "late"], 120)),
        age=table.age.mask(table.index.isin([5, 6]), 70),
        onset=np.where(table.index == 6, 47.31, np.nan),
    )


def shared(folder):
    found = contents(folder)
    assert "report.html" in found
    with zipfile.ZipFile(folder / "report.docx") as word:
        found |= {f"report.docx/{name}": word.read(name) for name in word.namelist()}
    pictures = (".png", ".jpeg", ".docx")
    return {
        n: c for n, c in found.items() if not n.startswith("private/") and not n.endswith(pictures)
    }


def leaks(folder, table):
    marks = [b"zq-", b"zq_", b"zq ", *(str(chart).encode() for chart in table.chart)]
    return [n for n, c in shared(folder).items() if any(m in n.encode() + c.lower() for m in marks)]


def test_markers_in_every_column_and_key_stay_private(tmp_path):
    table = planted()
    table.to_csv(path := tmp_path / "export ZQ-8001.csv", index=False)
    run = prodroma.fit(
        path,
        "amyloid",
        output=tmp_path / "run",
        title="Without ZQ-8002",
        about="ZQ-8003 withdrew.",
        predictors=["age", "referral", "remark", "onset", "far"],
        where=f"id != 'ZQ-8002' and chart not in ({table.chart[3]}, {table.chart[4]}) and age > 59",
        populations={"not ZQ-8007": "id != 'zq-8007'", "referred": "referral != 'ZQ note'"},
        derived={"far": "site == 'Oslo' or site == 'ZQ place'"},
        columns={"remark": {"codes": {"ZQ remark": "late"}}},
        subgroups=["site", "onset"],
        report={
            "tables": [{"by": ["referral"], "variables": ["site", "onset"]}],
            "histogram": {"of": "age", "by": "site"},
        },
        **FAST,
    )
    assert not leaks(tmp_path / "run", table)
    assert all(a.model.startswith("private/") for a in run.results.done)
    again = prodroma.run(tmp_path / "run" / "study.toml", tmp_path / "run", jobs=1, progress=False)
    assert again.performance == run.performance and not leaks(tmp_path / "run", table)
    (tmp_path / "run" / "private" / "withheld.json").unlink()
    with pytest.raises(ProdromaError, match="placeholders"):
        prodroma.run(tmp_path / "run" / "study.toml")


def test_a_model_is_shared_without_the_people_left_out_of_it(tmp_path):
    table = planted()
    where = "id != 'ZQ-8002' and age > 59"
    keys = {"predictors": ["age", "referral", "onset"], "where": where, "strata": ["site"]}
    run = prodroma.fit(table, "amyloid", output=tmp_path / "run", **keys, **FAST)
    model = json.loads((tmp_path / "run" / run.results.main.model).read_text("utf-8"))
    assert "private" not in run.results.main.model
    assert model["where"] == "age > 59" and "onset" not in json.dumps(model["parts"])
    prodroma.validate(run, table, tmp_path / "new", where="id != 'ZQ-8009'", by="referral")
    assert not leaks(tmp_path / "run", table) and not leaks(tmp_path / "new", table)


@pytest.mark.parametrize("key", ["gait", "every_column"])
def test_a_remark_among_numbers_and_a_range_of_identifiers_stay_private(tmp_path, key):
    table = planted().assign(id=np.arange(120) + 8641)
    table["gait"] = table.gait.astype(str).mask(table.index == 5, "ZQ fell at home")
    prodroma.fit(
        table,
        "amyloid",
        output=tmp_path / "run",
        predictors=["age", "gait"],
        where="id < 8653 or id > 8653",
        columns={key: {"missing": ["ZQ fell at home"]}},
        **FAST,
    )
    assert not leaks(tmp_path / "run", table)
    assert not any(
        b"< 8653" in each or b"lt; 8653" in each for each in shared(tmp_path / "run").values()
    )


def test_the_first_lines_name_what_is_left_out_or_imputed(tmp_path, cli, blank_figures):
    table = people().assign(mmse=lambda t: t.mmse.mask(t.index % 5 < 2))
    table.to_csv(path := tmp_path / "a.csv", index=False)
    _, printed, _ = cli(
        "fit", path, "--outcome", "amyloid", "--learners", "glm", "--jobs", 1, "-o", tmp_path / "r"
    )
    first = " ".join(printed.split("A model from")[0].split())
    assert "leave out gait, smoker" in first and "so imputed: MMSE (40%)" in first


@pytest.mark.parametrize("kind", ["words", "nearly", "number"])
def test_a_copy_of_the_outcome_is_refused_unless_insisted_on(kind):
    table = people(100)
    is_positive = table.amyloid == "yes"
    copy = {
        "words": np.where(is_positive, "seen", "clear"),
        "nearly": is_positive ^ (table.index == 0),
        "number": 40 * is_positive + table.gait / 10,
    }[kind]
    keys = {"predictors": ["age", "copy"], **FAST}
    with pytest.raises(ProdromaError, match="copy gives the outcome away"):
        prodroma.fit(table.assign(copy=copy), "amyloid", **keys)
    run = prodroma.fit(table.assign(copy=copy), "amyloid", insist_on=["copy"], **keys)
    assert run.performance["auc"].estimate > 0.95


def test_default_predictors_do_not_define_the_outcome():
    rng = np.random.default_rng(0)
    table = people(150).assign(
        csf_ab42=rng.normal(800, 200, 150).round(),
        csf_tau=rng.normal(350, 80, 150).round(),
        cdr_sb=rng.integers(0, 12, 150) / 2,
    )
    table["profile"] = (table.csf_tau / table.csf_ab42 > 0.45) * 1
    table["diagnosis"] = np.where(table.cdr_sb + rng.normal(size=150) > 3, "dementia", "mci")

    def used(outcome):
        return set(prodroma.fit(table, outcome, **FAST).results.main.candidates)

    csf = {"CSF Aβ42", "CSF total tau"}
    assert not csf & used("profile") and csf <= used("smoker")
    assert "CDR sum of boxes" in used("profile") - used("diagnosis == 'dementia'")


def test_a_run_keeps_what_the_user_has_edited_in_its_folder(tmp_path, blank_figures):
    keys = {"predictors": ["age"], "output": tmp_path / "run", **FAST}
    prodroma.fit(people(), "amyloid", **keys)
    study = tmp_path / "run" / "study.toml"
    study.write_text(edited := "seed = 7\n" + study.read_text("utf-8"), "utf-8")
    assert prodroma.run(study, tmp_path / "run", jobs=1, progress=False).results.seed == 7
    with pytest.raises(ProdromaError, match=r"study\.toml has been changed"):
        prodroma.fit(people(), "amyloid", **keys)
    assert study.read_text("utf-8") == edited
