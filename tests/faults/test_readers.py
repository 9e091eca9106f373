"""A damaged file or a wild expression gives a clear refusal or a result, and nothing else."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import prodroma
from prodroma import ProdromaError

from faults import damage
from support import QUICK, clinic, open_cohort, read, write

EXAMPLES = {
    damage.model_file: 200,
    damage.typed_model: 60,
    damage.blood_test: 60,
    damage.results_file: 100,
    damage.study_file: 80,
    damage.tuning: 40,
    damage.expression_in_a_study: 150,
}


@pytest.mark.parametrize("use", EXAMPLES, ids=lambda use: use.__name__)
def test_damage_is_refused_or_harmless(use, tmp_path):
    @settings(max_examples=EXAMPLES[use])
    @given(st.randoms(use_true_random=True))
    def check(rng):
        use(rng, tmp_path)

    check()


@pytest.mark.parametrize("study", damage.STUDIES)
def test_the_studies_run_before_they_are_damaged(study):
    run = prodroma.run(damage.BASE | study | {"data": damage.cohort()}, jobs=1, progress=False)
    assert run.results.main.n > 50


def model_with(folder, kind, change):
    stated = json.loads((damage.STORED / kind / "model.json").read_bytes())
    change(stated)
    return write(folder, "model.json", json.dumps(stated))


def doubling(count):
    return {"v0": "age"} | {f"v{k}": f"v{k - 1} + `v{k - 1}`" for k in range(1, count)}


def chain(count):
    return {"v0": "age"} | {f"v{k}": f"v{k - 1}" for k in range(1, count)}


def ring(count):
    names = [f"v{k}" for k in range(count)]
    return dict.fromkeys(names, " + ".join(names))


def derived_model(folder, derived):
    def change(stated):
        stated["derived"] = derived
        stated["parts"][0]["inputs"][0]["expression"] = list(derived)[-1]

    return model_with(folder, "logistic", change)


@pytest.mark.parametrize("derived", [doubling(60), chain(2000), ring(20)])
def test_a_model_whose_variables_expand_without_end_is_refused(tmp_path, derived):
    with pytest.raises(ProdromaError, match="written out in full"):
        prodroma.load_model(derived_model(tmp_path, derived))


def test_a_long_chain_within_the_limits_gives_the_plain_result(tmp_path):
    chained, plain = derived_model(tmp_path, chain(95)), damage.STORED / "logistic"
    for use in (
        lambda model: prodroma.calculate(model, {"age": 70}, impute=True).probability,
        lambda model: list(prodroma.predict(model, damage.STORED / "people.csv").probability),
    ):
        assert use(chained) == use(plain)


def test_variables_that_define_each_other_are_refused(tmp_path):
    path = derived_model(tmp_path, {"a": "b", "b": "a"})
    with pytest.raises(ProdromaError, match="no column 'b'"):
        prodroma.predict(path, damage.STORED / "people.csv")


@pytest.mark.parametrize("wrap", ["0 < ({}) < 2", "({}) in (1, 2, 3)"])
def test_nested_comparisons_are_each_worked_out_once(wrap):
    cohort, text = open_cohort(clinic(20)), "age > 72"
    for _ in range(60):
        text = wrap.format(text)
    assert read(cohort, text) == read(cohort, "age > 72")


@pytest.mark.parametrize(
    "text", ["open({0!r}, 'w')", "__import__('os').mkdir({0!r})", "[{0!r}][0]"]
)
def test_an_expression_in_a_model_is_never_run(tmp_path, text):
    path = derived_model(tmp_path, {"v": text.format(str(tmp_path / "ran"))})
    with pytest.raises(ProdromaError, match="In the expression"):
        prodroma.predict(path, damage.STORED / "people.csv")
    assert not (tmp_path / "ran").exists()


def test_a_probability_beyond_one_is_refused(tmp_path):
    def change(stated):
        member = stated["parts"][0]["pipeline"]["members"][0]
        member["calibration"], member["predictor"]["start"] = None, 5

    with pytest.raises(ProdromaError, match="outside 0 to 1"):
        prodroma.predict(model_with(tmp_path, "forest", change), damage.STORED / "people.csv")


@pytest.mark.parametrize(
    ("learner", "tuning", "message"),
    [
        ("rf", {"trees": 2**63}, "less than or equal to 100000"),
        ("svmLinear", {"C": float("inf")}, "less than or equal"),
        (
            "gbm",
            dict.fromkeys(["n_trees", "min_leaf"], tuple(range(1, 200))),
            "39,601 combinations",
        ),
    ],
)
def test_endless_tuning_is_refused(learner, tuning, message):
    keys = QUICK | {"learners": [learner], "model": {"tuning": {learner: tuning}}}
    with pytest.raises(ProdromaError, match=message):
        prodroma.fit(clinic(), "amyloid", **keys)


@pytest.mark.parametrize("line", ["{}a = 1", "[{}a]", "b = {{ {}a = 1 }}"])
def test_an_endless_key_is_refused(tmp_path, line):
    with pytest.raises(ProdromaError, match="more than 100 parts"):
        prodroma.run(write(tmp_path, "study.toml", line.format("a . 'b'." * 100_000)))


def test_the_order_of_a_models_keys_changes_no_call(tmp_path):
    def reverse(stated):
        part = stated["parts"][0]
        part["cutoffs"] = dict(reversed(part["cutoffs"].items()))

    paths = model_with(tmp_path, "logistic", reverse), damage.STORED / "logistic"
    turned, plain = (list(prodroma.predict(path, damage.cohort()).call) for path in paths)
    assert turned == plain


@pytest.mark.skipif(os.name != "posix", reason="Windows says that the file does not exist")
def test_a_name_too_long_for_a_file_gives_one_message(tmp_path, cli):
    study = write(tmp_path, "study.toml", f'data = "{"x" * 300}"\noutcome = "amyloid"')
    code, _, errors = cli("run", study, "-o", tmp_path / "out")
    assert code == 2 and errors.count("\n") == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"derived": doubling(60)}, "written out in full"),
        ({"derived": chain(2000)}, "written out in full"),
        ({"validation": {"folds": 1000, "repeats": 10_000}}, "at most 100,000"),
        ({"strata": ["sex"] * 40}, "at most 6"),
        ({"model": {"pca": [0.5] * 20_000}}, "at most 100"),
        ({"report": {"prevalence": [0.5] * 20_000}}, "at most 100"),
    ],
)
def test_a_study_that_would_never_end_is_refused(keys, message):
    with pytest.raises(ProdromaError, match=message):
        prodroma.fit(clinic(), "amyloid", **keys)
