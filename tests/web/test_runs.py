"""Questions built on the pages, the runs that are kept, and what is done with them."""

import html
import re
import shutil
import tomllib

import numpy as np
import pytest

import prodroma
from prodroma.report.spreadsheets import to_csv
from prodroma.study.held_out import HELD_OUT, Finished, compare_runs, held_out_table
from prodroma.web.building import outcome, study_keys
from prodroma.web.uploads import Texts
from prodroma.web.workspace import Workspace

from serving import csv, opened, problem_in, upload, words
from support import QUICK, ROOT, clinic

PLAIN = {"learner": "glm", "repeats": "1", "folds": "5"}
ALTERNATIVES = {"alternatives": ""}
AMYLOID = {"ask": "status", "status": "amyloid", "predictors": ["age"]} | PLAIN


@pytest.fixture(scope="module")
def followed():
    return prodroma.simulate(300).table


def options(reply, name):
    listed = re.search(rf'(?s)<select id="{name}".*?</select>', reply.text)[0]
    return [html.unescape(each) for each in re.findall(r'value="([^"]*)"', listed)]


def test_every_run_is_kept_with_its_own_calculator_and_can_be_compared(app):
    study = upload(app, clinic())
    app.post(f"{study}/design", data=AMYLOID)
    app.post(f"{study}/design", data=AMYLOID | {"predictors": ["age", "apoe"]})
    models = {each["title"]: each["id"] for each in app.get("/api/models").json()}
    first, second = models["Amyloid from age"], models["Amyloid from age and APOE"]
    assert len(app.get(f"/api/models/{first}").json()["questions"]) == 1

    app.post(f"{study}/design", data=AMYLOID | {"added": ["apoe"]})
    (within,) = app.get(f"/api{study}/results").json()["comparisons"]
    compared = words(app.get(f"{study}/runs", params={"first": "1:all", "second": "2:all"}))
    assert "{estimate:.3f} ({low:.3f} to {high:.3f})".format(**within["difference"]) in compared

    app.post(f"{study}/runs/1/rename", data={"title": "Age <alone>"})
    assert "Age <alone>" in words(app.get(f"/calculator/{first}"))
    assert "Delete “Age <alone>”?" in words(app.get(f"{study}/runs/1/delete"))
    for number in (2, 3):
        app.post(f"{study}/runs/{number}/delete")
    app.post(f"{study}/design", data=AMYLOID | {"ask": "number", "number": "mmse"})
    assert [each["run"] for each in app.get(f"/api{study}/runs").json()] == [4, 1]
    assert app.get(f"/calculator/{second}").status_code == 404
    assert "different kinds" in problem_in(app.get(f"{study}/runs?first=1:all&second=4:all"))


@pytest.mark.parametrize(
    "keys",
    [
        {"outcome": "time_to(diagnosis == 'dementia')"},
        {"outcome": "change(mmse, 2)"},
        {"outcome": "ordered(diagnosis)"},
        {"outcome": "amyloid", "strata": ["sex"]},
        {"outcome": "amyloid", "validation": {"scheme": "leave_site_out", "by": "centre"}},
    ],
    ids=str,
)
def test_stored_predictions_give_the_runs_own_paired_test(followed, keys, tmp_path):
    sets = {"small": ["age"], "large": ["age", "adas13"]}
    table = followed.assign(centre=(followed.id % 3).map("centre {}".format))
    run = prodroma.fit(table, predictor_sets=sets, subgroups=[], jobs=1, **QUICK | keys)
    (tmp_path / HELD_OUT).parent.mkdir()
    (tmp_path / HELD_OUT).write_bytes(to_csv(held_out_table(run._outputs)))
    small, large = (each for each in run.results.done if each.is_whole)
    own = next(each for each in run.results.comparisons if each.first == large.name)
    found = compare_runs(*(Finished(tmp_path, run.results, each) for each in (small, large)))
    assert (found.difference.low, found.p) == pytest.approx((own.difference.low, own.p), rel=1e-4)


def test_the_amyloid_rule_is_shown_as_applied_and_outdates_earlier_runs(app, followed):
    study = upload(app, followed)
    rule = {"source": "csf_ab42", "positive": "above", "cutoff": "900"}
    refused = app.post(study, data=rule)
    assert "when it is below" in problem_in(refused)
    assert re.search('id="positive"[^>]*aria-invalid', refused.text)
    app.post(study, data=rule | {"positive": "below"})
    run = app.post(f"{study}/design", data=AMYLOID)
    assert "has changed since" not in run.text
    slip = words(app.post(study, data=rule | {"positive": "", "cutoff": "0.9"}))
    assert re.search(r" 0 of \d+ are positive.*Check that the cut-off is in the unit", slip)
    calculator = f"/calculator/{study.rpartition('/')[2]}-0"
    for address in (f"{study}/runs/1", f"{study}/runs/1/report", calculator):
        assert "has changed since this run" in app.get(address).text


def test_only_what_the_cohort_can_answer_is_offered(app, followed):
    once = app.get(f"{upload(app, clinic())}/design")
    assert options(once, "ask") == ["status", "threshold", "number", "expression"]
    repeated = app.get(f"{upload(app, followed)}/design")
    assert {"classes", "change", "worsening", "event"} <= {*options(repeated, "ask")}
    assert "mmse" in options(repeated, "score") and "age" not in options(repeated, "score")


def test_decline_goes_the_way_that_the_score_worsens():
    def built(score):
        return outcome(Texts({"ask": "change", "score": score, "years": "2", "change_by": "2"}))

    assert (built("mmse"), built("cdr_sb")) == ("change(mmse, 2) <= -2", "change(cdr_sb, 2) >= 2")
    with pytest.raises(prodroma.ProdromaError, match="falls or rises"):
        built("own_score")


def test_a_run_from_a_script_can_be_repeated_on_the_page(app, tmp_path):
    study = upload(app, clinic())
    keys = {"outcome": "amyloid", "predictors": ["log(age)"], "model": {"learners": ["glm"]}}
    kept = Workspace(tmp_path).study(study.rpartition("/")[2])
    run = kept.add_study_run(kept.ask(keys, None)[0])
    assert study_keys(Texts(run.form())) == keys
    assert app.post(f"/api{study}/run", json={"keys": keys}).json()["run"] == run.number


def test_time_to_dementia_is_asked_of_ages_as_paquid_gives_them(app):
    table, rng = clinic(), np.random.default_rng(0)
    table = table.assign(agedem=table.Age + rng.uniform(1, 9, 200), dem=rng.integers(0, 2, 200))
    study = upload(app, table)
    (event,) = options(app.get(f"{study}/design"), "event")
    asked = {"ask": "event", "event": event, "who:Sex": "sex == 'female'", "preview": "on"}
    women = table[table.Gender == "F"]
    counted = words(app.post(f"{study}/design", data=asked))
    assert f"People {len(women)} With the outcome {women.dem.sum()}" in counted
    assert "Time to dementia from" in counted


@pytest.mark.parametrize(
    ("changes", "control"),
    [
        ({"repeats": "0"}, "repeats"),
        ({"where": "agee > 3"}, "who"),
        ({"limited": "age", "least": "200"}, "who"),
        ({"predictors": ["amyloid"]}, "predictors"),
        ({"ask": "threshold", "measure": "mmse", "measure_cutoff": "2"}, "measure_cutoff"),
        ({"more": "strata = [sex]"}, "more"),
    ],
)
def test_a_refused_question_marks_its_control(app, changes, control):
    reply = app.post(f"{upload(app, clinic())}/design", data=AMYLOID | changes)
    assert re.findall(r'id="(\w+)"[^>]*(?:aria|data)-invalid', reply.text) == [control]
    assert f'href="#{control}"' in reply.text


def test_a_markers_accuracy_and_a_second_file_equal_the_librarys(app):
    study = upload(app, clinic())
    app.post(f"{study}/accuracy", data=AMYLOID | {"marker": "mmse", "lower": "26,5"})
    zones = prodroma.accuracy(clinic(), "mmse", "amyloid", cutoffs=26.5).zones
    found = app.get(f"/api{study}/runs/1/results").json()["analyses"][0]["zones"]
    assert found == zones.model_dump(mode="json")
    assert "Accuracy of MMSE for amyloid" in app.get(f"{study}/runs/1").text

    app.post(f"{study}/design", data=AMYLOID)
    model, other = app.get("/api/models").json()[0]["id"], clinic(seed=1)
    other["patient_id"] += "b"
    form = app.post("/studies", files={"files": ("b.csv", csv(other))}, data={"model": model})
    assert f'value="{model}" selected' in form.text
    run = app.post(form.url.path, data={"model": model})
    expected = prodroma.validate(app.app.state.site.offer(model).load(), other).performance["auc"]
    assert f"AUC {expected.estimate:.2f}" in words(run) and "no validation" not in run.text

    again = upload(app, clinic())
    for asked in ({"model": model, "preview": "on"}, {"model": model}):
        shown = words(app.post(f"{again}/validation", data=asked))
        assert "This is no validation" in shown and "--where" not in shown


def test_the_planner_starts_from_a_runs_funnel_and_says_what_it_is_about(app, followed, tmp_path):
    study = upload(app, followed)
    asked = PLAIN | {"ask": "change", "score": "cdr_sb", "years": "2", "predictors": ["age"]}
    asked |= {"added": ["adas13"], "who:Amyloid-positive": "amyloid"}
    asked |= {"endpoint": "cdr_sb", "visits": "0, 1, 2", "funnel": "amyloid or not amyloid"}
    asked |= {
        "funnel_marker": "plasma_ptau217",
        "more": "trial = {simulation.trials = 0, looks = 0.5}",
    }
    assert "Plan the trial" in app.post(f"{study}/design", data=asked).text
    (folder,) = tmp_path.glob("studies/*/runs/1/results")
    query = {"study": study.rpartition("/")[2], "run": 1}
    shown = words(app.get("/planner", params=query))
    assert prodroma.plan(folder).trial.answer in shown
    for fact in ("Endpoint CDR", "Amyloid is present", "another of the run", "alpha spending"):
        assert fact in shown
    changed = app.get("/planner/design.csv", params=query | {"slowing": "40"}).text
    assert prodroma.plan(folder, slowing=0.4).answer in changed and "Capacity, Visits" in changed


@pytest.mark.parametrize(
    ("typed", "keys"),
    [
        ({"slope": "0,5", "analysis": "mmrm"}, {"slope": 0.5, "analysis": "mmrm"}),
        ({"course": "change", "mean_change": "2", "sd": "3"}, {"mean_change": 2, "sd": 3}),
        ({"course": "event", "event_risk": "30"}, {"event_risk": 0.3}),
        ({"earlier_visits": "0, 0.5, 1"}, {"earlier_visits": [0, 0.5, 1]}),
        ({"selected": "60"}, {"selected": 0.6}),
        ({"pilot": "200", "looks": "50"}, {"pilot": 200, "looks": [0.5]}),
    ],
)
def test_the_planner_equals_the_command(app, typed, keys):
    shown, plan = words(app.get("/planner", params=typed | ALTERNATIVES)), prodroma.plan(**keys)
    assert all(sentence in shown for sentence in (plan.trial.answer, *plan.details))


def test_a_figure_that_could_be_read_in_two_ways_is_refused(app):
    assert "is a percentage" in problem_in(app.get("/planner?dropout=0.1"))
    assert "Write 3000 or 3.00" in problem_in(app.get("/planner?prices.confirm=3.000"))


def test_what_a_recipe_had_to_change_is_shown_and_kept(app):
    study = upload(app, clinic(120))
    design = {"recipe": "palmqvist-2019", "repeats": "1", "more": 'predictors = ["age", "apoe"]'}
    assert "cannot serve the recipe" in app.post(f"{study}/design", data=design).text
    assert "cannot serve the recipe" in app.get(f"{study}/runs/1/study.toml").text


@pytest.mark.parametrize("has_later_study", [False, True])
def test_a_workspace_of_the_first_release_opens_whole(tmp_path, has_later_study):
    shutil.unpack_archive(ROOT / "tests/stored/format-1/workspace.tar.xz", tmp_path)
    study = "/studies/0123456789abcdef"
    folder = tmp_path / study[1:]
    before = {file.name: file.read_bytes() for file in folder.glob("results/**/*.*")}
    if has_later_study:
        (folder / "study.toml").write_text('data = "simulated.csv"\noutcome = "mmse"\n', "utf-8")
    for _ in range(2):
        app = opened(tmp_path)
        states = [each["state"] for each in app.get(f"/api{study}/runs").json()]
        assert states == (["interrupted", "finished"] if has_later_study else ["finished"])
    assert {f.name: f.read_bytes() for f in folder.glob("runs/1/results/**/*.*")} == before
    pages = ["", "/design", "/runs", "/runs/1", "/runs/1/report", "/runs/1/results.zip"]
    others = ["/calculator/0123456789abcdef-0", "/calculator/" + "a" * 16, f"/api{study}/results"]
    for address in (*(study + each for each in pages), *others):
        assert app.get(address).status_code == 200
    assert "has changed since" not in app.get(f"{study}/runs/1").text


def test_a_question_is_kept_as_it_was_left_even_if_it_was_refused(app, tmp_path):
    study = upload(app, clinic())
    app.post(f"{study}/design", data=AMYLOID | {"folds": "seven", "preview": "on"})
    app.post(f"{study}/accuracy", data={"lower": "26.5", "preview": "on"})
    restarted = opened(tmp_path)
    assert 'value="seven"' in restarted.get(f"{study}/design").text
    assert 'value="26.5"' in restarted.get(f"{study}/accuracy").text


def test_a_table_is_named_as_its_owner_knows_it_in_the_form_and_the_study_file(app):
    study = upload(app, clinic(), "A&B.csv")
    app.post(f"{study}/settings", data={"at_baseline": "A&B.csv", "settings": ""})
    app.post(f"{study}/design", data=AMYLOID)
    stated = tomllib.loads(app.get(f"{study}/runs/1/study.toml").text)
    assert stated["at_baseline"] == [stated["data"]] == ["A&B.csv"]


def test_a_rule_on_an_unknown_measure_asks_which_side_is_positive(app):
    study = upload(app, clinic().assign(marker=lambda table: np.arange(len(table)) / 7))
    reply = app.post(study, data={"source": "marker", "cutoff": "9"})
    assert problem_in(reply).startswith("“Positive” is needed") and 'href="#positive"' in reply.text
