"""The planner's form: its fields, and the keys of `plan` that they stand for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from prodroma.api.trial import ANALYSES, Assumptions
from prodroma.errors import ProdromaError
from prodroma.number_parsing import typed_amount, typed_number
from prodroma.report.sections.trial_words import STAGE_NAMES
from prodroma.web.number_lists import number_list
from prodroma.web.refusals import Control, Problem, problem_of

Form = Mapping[str, str]
LARGEST = 1e12


@dataclass(frozen=True)
class Entry:
    """`limits` are in the unit shown, and `slider` is its least, most and step.

    Only an entry that may be left blank has `blank`, which says what that means.
    """

    label: str
    unit: str = ""
    hint: str = ""
    limits: tuple[float, float] = (-math.inf, math.inf)
    slider: tuple[float, float, float] | None = None
    blank: str = ""

    @property
    def scale(self) -> int:
        return 100 if self.unit == "%" else 1

    def shown(self, value: Any) -> str:
        is_small_percentage = self.unit == "%" and 0 < value < 0.01
        return f"{value * self.scale:.5g}{'%' if is_small_percentage else ''}"

    def read(self, text: str) -> Any:
        if self.blank and text in ("", "0"):
            return None
        return self._number(text)

    def _number(self, text: str) -> float:
        value = typed_number(text.removesuffix("%"), self.label)
        if self.unit == "%" and 0 < value < 1 and not text.endswith("%"):
            raise ProdromaError(
                f"{self.label} is a percentage: write {100 * value:g}, or {value:g}% if that is "
                "meant."
            )
        return round(self.within_limits(value) / self.scale, 12)

    def within_limits(self, value: float) -> float:
        if abs(value) > LARGEST:
            raise ProdromaError(f"{self.label}: that number is too large.")
        low, high = self.limits
        if not low <= value <= high:
            span = f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"
            raise ProdromaError(f"{self.label}: give a number {span}.")
        return value


class Amount(Entry):
    def shown(self, value: Any) -> str:
        return f"{value:.2f}".removesuffix(".00")

    def read(self, text: str) -> Any:
        if self.blank and text in ("", "0"):
            return None
        return self.within_limits(typed_amount(text, self.label))


class Several(Entry):
    def shown(self, value: Any) -> str:
        return ", ".join(Entry.shown(self, each) for each in value)

    def read(self, text: str) -> Any:
        numbers = number_list(text.replace("%,", ", ").replace("%", ""), self.label)
        if not (numbers or self.blank):
            raise ProdromaError(f"{self.label} is needed.")
        sign = "%" if "%" in text else ""
        return [self._number(f"{each:.12g}{sign}") for each in numbers]


@dataclass(frozen=True)
class Choice(Entry):
    """`options` are each key's value, what the form sends for it, and its words."""

    options: tuple[tuple[Any, str, str], ...] = ()

    @property
    def choices(self) -> list[tuple[str, str]]:
        return [(sent, words) for _, sent, words in self.options]

    def shown(self, value: Any) -> str:
        return next(sent for own, sent, _ in self.options if own == value)

    def read(self, text: str) -> Any:
        for own, sent, _ in self.options:
            if sent == text:
                return own
        raise ProdromaError(f"{self.label}: choose one from the list.")


def _cutoff(label: str, hint: str) -> Entry:
    return Entry(label, "%", f"{hint} Blank for none.", (0.01, 99.99), (0, 99, 1), "No cut-off")


def _choice(label: str, options: Mapping[Any, str], hint: str = "") -> Choice:
    sent = {True: "yes", False: "no", None: ""}
    listed = tuple((own, sent.get(own, own), words) for own, words in options.items())
    return Choice(label, hint=hint, options=listed)


_AUC, _POSITIVE = (0.501, 0.999), (0, math.inf)
_YES_NO = {True: "Yes", False: "No"}
_SPENDING = {"obrien_fleming": "O'Brien-Fleming", "pocock": "Pocock"}
COURSE = "course"
# Each way to describe the untreated course, with its fields.
COURSES = {
    "line": "slope ageing_slope slope_variance residual_variance intercept_variance covariance",
    "change": "mean_change sd",
    "event": "event_risk",
}
ENTRIES: dict[str, Entry] = {
    "slowing": Entry("Slowing of decline", "%", "", (1, 100), (5, 100, 1)),
    "duration": Entry("Duration", "years", "", (0.1, 10), (0.5, 6, 0.25)),
    "dropout": Entry("Dropout a year", "%", "", (0, 90), (0, 50, 1)),
    "analysis": _choice(
        "Analysis", {None: "The usual one"} | {name: each.label for name, each in ANALYSES.items()}
    ),
    COURSE: _choice(
        "Described by",
        {
            "line": "A slope and variances",
            "change": "A mean change and SD",
            "event": "An event's risk",
        },
    ),
    "slope": Entry("Change a year, untreated"),
    "ageing_slope": Entry("Of which normal ageing"),
    "slope_variance": Entry("Slope variance", limits=_POSITIVE),
    "residual_variance": Entry("Residual variance", limits=_POSITIVE),
    "intercept_variance": Entry("Intercept variance", limits=_POSITIVE),
    "covariance": Entry("Intercept-slope covariance"),
    "mean_change": Several("Mean change, untreated", hint="By the last visit."),
    "sd": Entry("SD of the change", limits=_POSITIVE),
    "event_risk": Several(
        "Risk of the event, untreated",
        "%",
        "By the last visit. Slowing is of the hazard.",
        (0, 99.9),
    ),
    "risk_cutoff": _cutoff("Risk model cut-off", "Those at this risk or more go on."),
    "blood_sensitivity": _cutoff("Blood test, lower cut-off", "As its sensitivity."),
    "blood_rule_in": _cutoff(
        "Blood test, upper cut-off", "As its sensitivity; those above it skip the scan."
    ),
    "selected": Entry(
        "Selected by prognosis", "%", "Those likely to decline most.", (1, 100), (5, 100, 1)
    ),
    "confirm": _choice("Confirm amyloid by PET or CSF", _YES_NO),
    "prevalence": Entry("Amyloid among those approached", "%", "", (0.1, 100)),
    "eligible": Entry("Meet the other entry criteria", "%", "", (0.1, 100)),
    "risk_auc": Entry("AUC of the risk model", limits=_AUC),
    "blood_auc": Entry("AUC of the blood test", limits=_AUC),
    "correlation": Entry("Correlation of prognosis with decline", limits=(-0.99, 0.99)),
    "least_purity": Entry("Least share with amyloid", "%", "In the cheapest design.", (1, 100)),
    "earlier_visits": Several(
        "Visits before the last",
        "years",
        "As in 0, 0.5, 1. Blank for every six months.",
        blank="Every six months",
    ),
    "power": Entry("Power", "%", "", (50, 99.99)),
    "alpha": Entry("Alpha, two-sided", limits=(1e-9, 0.4)),
    "ratio": Entry("Treated for each control", limits=(0.01, 100)),
    "adjust": _choice("Adjust for prognosis", _YES_NO),
    "delay": Entry("Delay of the effect", "years", "", (0, 10)),
    "discontinuation": Entry("Stop treatment each year", "%", "", (0, 90)),
    "pilot": Amount(
        "People behind these figures", "", "Gives the assurance.", (10, 1e9), blank="Not given"
    ),
    "assurance": Entry(
        "Assurance wanted", "%", "Blank for the power.", (1, 99.9), blank="As the power"
    ),
    "looks": Several(
        "Interim looks", "%", "Of the information, as in 50, 75.", (5, 95), blank="No interim look"
    ),
    "spending": _choice("Alpha spending", _SPENDING),
    "futility": _choice("Stop for futility", {None: "No"} | _SPENDING),
    **{
        f"prices.{s}": Amount(f"Price, {name}", limits=_POSITIVE) for s, name in STAGE_NAMES.items()
    },
    **{
        f"capacities.{stage}": Amount(f"Capacity, {name}", limits=(1, math.inf))
        for stage, name in STAGE_NAMES.items()
    },
}
_CUES = {
    "analysis": "^The analysis",
    "ageing_slope": "^The ageing slope",
    "covariance": "^The covariance",
    "mean_change": "mean_change for",
    "event_risk": "event_risk",
    "risk_cutoff": "^Almost nobody",
    "blood_rule_in": "upper cut-off",
    "earlier_visits": "earlier_visits",
    "adjust": "^adjust is",
    "delay": "^The delay",
    "pilot": "needs pilot",
    "looks": "need looks",
}
CONTROLS = {
    name: Control(name, entry.label, cue=_CUES.get(name, "")) for name, entry in ENTRIES.items()
}
_REWORDED = {
    r"give visit_covariance in place of sd, or use ancova": (
        "describe the decline by a slope and variances, or use the usual analysis"
    ),
    r"Choose from: .*": "Choose the usual one.",
    r"^adjust is": "Adjusting for prognosis is",
    r"^assurance needs pilot, the": "The assurance needs the",
    r"^spending, futility and enrolment_rate need looks, such as 0\.5": (
        "Alpha spending and stopping for futility need an interim look, such as 50"
    ),
    r"give the fraction of the information(.*)0\.05, as in 0\.5, 0\.75": (
        r"give the percentage of the information\g<1>5, as in 50, 75"
    ),
    **{rf"(?<=^The analysis ){name}\b": f"“{each.label}”" for name, each in ANALYSES.items()},
}


def problem_in(form: Form, error: ProdromaError) -> Problem:
    """One that names no field is about the untreated course."""
    first = COURSES.get(form[COURSE], COURSE).split()[0]
    return problem_of(error, CONTROLS | {"": CONTROLS[first]}, reworded=_REWORDED)


def filled_in(stated: Assumptions) -> dict[str, str]:
    figures = stated.model_dump()
    for table in ("prices", "capacities"):
        figures |= {f"{table}.{stage}": value for stage, value in figures[table].items()}
    figures[COURSE] = "event" if stated.event_risk else "change" if stated.sd else "line"
    return {
        name: "" if figures[name] is None else entry.shown(figures[name])
        for name, entry in ENTRIES.items()
    }


@lru_cache(maxsize=len(COURSES))
def in_use(course: str) -> dict[str, Entry]:
    """Without the fields of the other ways to describe the course."""
    unused = " ".join(names for way, names in COURSES.items() if way != course).split()
    return {name: entry for name, entry in ENTRIES.items() if name not in unused}


def changes(form: Form, opening: Form) -> dict[str, Any]:
    """By dotted key. The rest keep the figures behind the `opening` form, which is rounded."""
    ENTRIES[COURSE].read(form[COURSE])
    is_another_course = form[COURSE] != opening[COURSE]
    needed = COURSES[form[COURSE]].split() if is_another_course else []
    dropped = COURSES[opening[COURSE]].split() if is_another_course else []
    return dict.fromkeys(dropped) | {
        name: entry.read(form[name])
        for name, entry in in_use(form[COURSE]).items()
        if name != COURSE and (form[name] != opening[name] or name in needed)
    }


def keys_of(changed: Mapping[str, Any]) -> dict[str, Any]:
    # A run's hazard ratio would contradict another slowing.
    keys: dict[str, Any] = {"hazard_ratio": None} if "slowing" in changed else {}
    for name, value in changed.items():
        table, _, stage = name.partition(".")
        keys[table] = keys.get(table, {}) | {stage: value} if stage else value
    return keys


def listed(form: Form) -> dict[str, str]:
    """Every input in words, by its label."""
    found = {}
    for name, entry in in_use(form[COURSE]).items():
        text = form[name]
        if isinstance(entry, Choice):
            text = dict(entry.choices).get(text, text)
        stated = f"{text.removesuffix('%')} {entry.unit}".strip()
        found[entry.label] = stated if text else entry.blank or "Not given"
    return found
