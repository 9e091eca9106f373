"""The risk of amyloid from published figures, for people who have no cohort."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from prodroma.cohort.dictionary import variables
from prodroma.entries import typed_number
from prodroma.errors import ProdromaError, nearest
from prodroma.expressions.values import fold_name
from prodroma.models.blood import BloodTest, Ratio, Result, Setting, shipped_tests, updated
from prodroma.models.prevalence import Stage, prevalence, stage_labels
from prodroma.models.published import Probability, Source, published
from prodroma.report.notices import FOR_RESEARCH
from prodroma.study.file import read_toml
from prodroma.study.keys import check

INDEPENDENCE = (
    "The update assumes that, among people with amyloid and among those without, the test's "
    "result is independent of age, APOE and cognition."
)
_STAGES = {
    "normal": ("cn", "cu", "normal cognition", "cognitively normal", "unimpaired"),
    "mci": ("mild cognitive impairment",),
    "ad_dementia": ("ad", "alzheimer's dementia"),
}
_RESULTS = {"negative": ("neg",), "intermediate": ("indeterminate",), "positive": ("pos",)}
_SETTINGS = {"primary": ("primary care",), "specialist": ("specialist care",)}
_UNKNOWN = ("", "unknown", "na", "n/a", "?")


class Risk(BaseModel):
    """The probability of amyloid, with its 95% interval."""

    probability: float
    low: float
    high: float
    person: str
    is_approximation: bool = False
    before_test: Probability | None = None
    likelihood_ratio: Ratio | None = None
    sources: list[Source]
    notes: list[str]
    notice: str = FOR_RESEARCH

    def __str__(self) -> str:
        def shown(figure: "Risk | Probability") -> str:
            return f"{figure.probability:.1%} (95% interval {figure.low:.1%} to {figure.high:.1%})"

        kind = "Approximate probability" if self.is_approximation else "Probability"
        lines = [f"{kind} of amyloid: {shown(self)}.", f"For: {self.person}."]
        if self.before_test and (ratio := self.likelihood_ratio):
            lines.append(
                f"Before the blood test: {shown(self.before_test)}. Likelihood ratio "
                f"{ratio.estimate:.3g} ({ratio.low:.3g} to {ratio.high:.3g})."
            )
        return "\n".join([*lines, *self.notes, *map(str, self.sources), self.notice])


def _choice(label: str, text: str, options: Mapping[str, tuple[str, ...]]) -> str:
    for name, others in options.items():
        if fold_name(text) in map(fold_name, (name, *others)):
            return name
    problem = f"{text!r:.40} is not known" if text.strip() else "it is needed"
    raise ProdromaError(f"{label}: {problem}. Give one of {', '.join(options)}.")


def _apoe(stated: str | bool | None) -> tuple[str | None, bool | None]:
    """The genotype if it was given, and whether the person carries ε4."""
    text = str("" if stated is None else stated).strip()
    if text.lower() in _UNKNOWN:
        return None, None
    genotype, carrier = variables()["apoe_genotype"], variables()["apoe4_carrier"]
    if level := genotype.readings.get(genotype.spelling(text)):
        return level, "4" in level
    if level := carrier.readings.get(carrier.spelling(text)):
        return None, level == "yes"
    raise ProdromaError(
        f"APOE: {text!r:.40} is not known. Give a genotype such as 3/4, or carrier, non-carrier "
        "or unknown."
    )


def load_blood_test(test: str | os.PathLike[str] | BloodTest) -> BloodTest:
    """From the name of one that comes with Prodroma, or from a file of your own."""
    if isinstance(test, BloodTest):
        return test
    shipped, path = shipped_tests(), Path(test)
    if found := next(
        (t for name, t in shipped.items() if fold_name(name) == fold_name(str(test))), None
    ):
        return found
    if not os.path.isfile(path):  # noqa: PTH113 - `Path.is_file` raises on an over-long name.
        raise ProdromaError(
            f"There is no blood test or file {str(test)!r:.200}.{nearest(path.name, shipped)} Give "
            f"{', '.join(shipped)}, or a file with your own test's counts."
        )
    return check(BloodTest, read_toml(path, is_pasted=True), str(path))


def _approximate(
    age: float, stage: Stage, genotype: str | None, scores: dict[str, Any]
) -> tuple[Probability, Source]:
    from prodroma.api.calculating import calculate

    table = published("table_one")
    youngest, oldest = table["numbers"]["age"]["range"]
    if len(scores) != 1:
        raise ProdromaError(
            "The approximation needs one score: the delayed recall errors, or the MMSE subscore."
        )
    if stage != "mci" or not youngest <= age <= oldest:
        raise ProdromaError(
            f"The approximation holds only for ages {youngest} to {oldest} with mild symptoms "
            "(stage mci). Use the prevalence table instead."
        )
    if not genotype:
        raise ProdromaError("The approximation needs the APOE genotype, such as 3/4.")
    name = next(name for name, model in table["models"].items() if model["score"] in scores)
    found = calculate(name, {"age": age, "apoe": genotype, **scores})
    return Probability(**found.model_dump(include=set(Probability.model_fields))), found.source


def risk(
    age: float | str,
    stage: str,
    apoe: str | bool | None = None,
    *,
    blood_test: str | os.PathLike[str] | BloodTest | None = None,
    blood_result: str | None = None,
    setting: str | None = None,
    approximation: bool = False,
    recall_errors: float | str | None = None,
    mmse_subscore: float | str | None = None,
) -> Risk:
    """The published prevalence for this age, stage and APOE, updated by any blood test.

    `stage` is normal, mci or ad_dementia. `apoe` is a genotype, carrier, non-carrier or unknown.
    `approximation` starts from Table 1 of Palmqvist et al. (2019) and one score instead; the two
    are never combined, since both hold age and APOE.
    """
    years, group = typed_number(age, "Age"), cast(Stage, _choice("Stage", stage, _STAGES))
    genotype, carrier = _apoe(apoe)
    care = cast(Setting, _choice("Setting", setting, _SETTINGS)) if setting else None
    stated = {"delayed_recall_errors": recall_errors, "mmse_orientation_memory": mmse_subscore}
    scores = {name: value for name, value in stated.items() if value not in (None, "")}
    if scores and not approximation:
        raise ProdromaError(
            "The prevalence table takes no test scores. Ask for the approximation to use one."
        )
    if bool(blood_test) != bool(blood_result):
        raise ProdromaError("Give both the blood test and its result, or neither.")
    found, source = (
        _approximate(years, group, genotype, scores)
        if approximation
        else prevalence(years, group, carrier)
    )
    status = {None: "unknown", True: "ε4 carrier", False: "ε4 non-carrier"}[carrier]
    described = [f"age {years:g}", stage_labels()[group], f"APOE {genotype or status}"]
    described += [f"{variables()[name].label} {value}" for name, value in scores.items()]
    notes = ["The table pools all ε4 carriers; with two copies the risk is likely higher."] * (
        genotype == "e4/e4" and not approximation
    )
    before, ratio, sources = None, None, [source]
    if blood_test and blood_result:
        test = load_blood_test(blood_test)
        result = cast(Result, _choice("Blood result", blood_result, _RESULTS))
        test.refuse_outside(years, group, care)
        before, ratio = found, test.ratio(result)
        found = updated(before, ratio)
        described.append(f"{test.name} {result}")
        notes.append(INDEPENDENCE)
        sources.append(test.credit)
    return Risk(
        **{name: round(value, 12) for name, value in found},
        person=", ".join(described),
        is_approximation=approximation,
        before_test=before,
        likelihood_ratio=ratio,
        sources=sources,
        notes=notes,
    )
