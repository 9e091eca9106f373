"""The planner's lists, its download, and the designs that are saved."""

import json
import re
from urllib.parse import urlencode

import pytest

import prodroma
from prodroma.web.building import study_keys
from prodroma.web.corrections import column_of
from prodroma.web.uploads import Texts
from prodroma.web.workspace import Workspace

from serving import opened, problem_in, upload, words

TRIAL = {"ask": "change", "score": "cdr_sb", "years": "2", "predictors": ["adas13"]}
TRIAL |= {"learner": "glm", "repeats": "1", "folds": "5", "endpoint": "cdr_sb", "visits": "0,1,2"}
TRIAL |= {"more": "trial.simulation.trials = 0"}


def save(app, title, **query):
    return app.post("/planner/designs", data={"title": title, "design": urlencode(query)})


def forget_figures(folder):
    """As designs were stored before they kept any."""
    for file in folder.glob("designs/*/design.json"):
        stored = json.loads(file.read_text("utf-8"))
        file.write_text(
            json.dumps({key: stored[key] for key in ("title", "saved", "form")}), "utf-8"
        )


@pytest.mark.parametrize(("deleted", "is_older"), [("/runs/1", False), ("", True)])
def test_a_saved_design_outlasts_its_run_and_its_study(app, tmp_path, deleted, is_older):
    study = upload(app, prodroma.simulate(300).table)
    app.post(f"{study}/design", data=TRIAL)
    query = save(app, "Mine", study=study.rpartition("/")[2], run=1, slowing=40).url.query.decode()
    before = app.get(f"/planner/design.csv?{query}").text
    if is_older:
        forget_figures(tmp_path)
    assert "“Mine”" in words(app.get(f"{study}{deleted}/delete"))
    app.post(f"{study}{deleted}/delete")

    restarted = opened(tmp_path)
    assert restarted.get(f"/planner/design.csv?{query}").text == before
    assert "has since been deleted" in restarted.get(f"/planner?{query}").text
    (id,) = Workspace(tmp_path).designs()
    assert "Side by side" in restarted.get(f"/planner?beside={id}").text
    forget_figures(tmp_path)
    assert "It cannot be opened" in restarted.get("/planner").text


def test_a_refused_design_stays_in_the_planner_unsaved(app, tmp_path):
    reply = save(app, "Long", duration=18, dropout=17)
    assert re.search('id="duration"[^>]*aria-invalid[^>]*value="18"', reply.text)
    assert all(each in reply.text for each in ('value="17"', 'value="Long"', "was not saved"))
    assert not Workspace(tmp_path).designs()


def test_no_two_designs_share_a_name(app, tmp_path):
    for slowing in (20, 30):
        save(app, "Plan", slowing=slowing)
    assert [each.title for each in Workspace(tmp_path).designs().values()] == ["Plan (2)", "Plan"]


@pytest.mark.parametrize(
    ("query", "choice"),
    [
        ("earlier_visits=0,5", "Write 0.5 for one, or 0, 5 for two"),
        ("earlier_visits=0,5,1", "Write 0, 5, 1 if none is"),
        ("looks=33,3", "Write 33.3 for one"),
        ("course=change&sd=3&mean_change=-2,5", "Write -2.5 for one"),
        ("course=event&event_risk=12,5", "Write 12.5 for one"),
    ],
)
def test_a_list_with_two_readings_names_them(app, query, choice):
    assert choice in problem_in(app.get(f"/planner?{query}"))


def test_a_studys_lists_are_read_with_the_same_care():
    assert study_keys(Texts(TRIAL | {"predictors": "age", "visits": "0,2"}))["trial"]["visits"] == [
        0,
        2,
    ]
    with pytest.raises(prodroma.ProdromaError, match="could be a decimal"):
        study_keys(Texts(TRIAL | {"predictors": "age", "visits": "0,1,5"}))
    with pytest.raises(prodroma.ProdromaError, match="one number or two"):
        column_of({"column": "x", "holds": "mmse", "missing": "99,9"})


def test_a_visit_after_the_end_is_not_dropped_in_silence(app):
    for address in ("/planner", "/planner/design.csv"):
        assert "visit at 5 years is after" in app.get(f"{address}?earlier_visits=0,+5").text
    assert "left out" not in app.get("/planner?earlier_visits=0,1,2").text


def test_the_download_says_what_a_blank_means(app):
    table = app.get("/planner/design.csv").text
    assert "None" not in table and "Every six months" in table and "0, 0.5, 1, 1.5, 2" in table
