"""The variable dictionary, and the matching of headers to it."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Any, Literal

from prodroma.cohort.markers import read_marker
from prodroma.cohort.tables.units import fold_unit, split_unit
from prodroma.expressions.syntax import parse
from prodroma.expressions.values import Direction, fold_name, fold_text

_YES_NO = {
    "no": ["n", "0", "false", "negative", "neg", "-", "absent", "unchecked", "nein", "non"],
    "yes": [
        "y",
        "1",
        "true",
        "positive",
        "pos",
        "+",
        "present",
        "checked",
        "ja",
        "oui",
        "si",
        "sí",
    ],
}
_MASSES = {"ng/mL": 1000.0, "ug/L": 1000.0, "fg/mL": 0.001}
_FILLER = re.compile(r"(totalscore|score|total|pgml|ngl)$")
_SCORE_RANGE = re.compile(
    r"(0|/)?\W*(?P<top>\d+)\W*(p|pts|points)?|points?|pts|score|total|errors|words|ratio|suvr|cl|%"
)


@cache
def facts(name: str) -> dict[str, Any]:
    return tomllib.loads((files("prodroma.cohort") / "facts" / f"{name}.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Variable:
    """The keys are explained at the top of facts/variables.toml."""

    name: str
    label: str
    group: str = "column"
    kind: Literal["number", "flag", "category", "text", "date"] = "number"
    aliases: list[str] = field(default_factory=list)
    unit: str | None = None
    units: dict[str, float] = field(default_factory=dict)
    range: list[float] | None = None
    worse: Direction | None = None
    levels: dict[str, list[str]] = field(default_factory=dict)
    includes: dict[str, list[str]] = field(default_factory=dict)
    # Letters that a level's spelling may have or lack.
    ignore: str | None = None
    # Tables have words of their own for it, so one that is not listed is no error in the file.
    open: bool = False
    turns_into_dates: bool = False
    # One value for a person; or one that grows with time, as age does.
    constant: bool = False
    advances: bool = False
    formula: str | None = None
    cases: dict[str, str] = field(default_factory=dict)
    composite: list[str] = field(default_factory=list)
    fills: bool = False
    slack: float = 0.01
    parts: list[str] = field(default_factory=list)
    default: bool = True
    unless: str | None = None
    # What to use as a predictor where a cohort lacks it.
    stand_ins: list[str] = field(default_factory=list)
    assay: str | None = None
    pattern: str | None = None
    # The variable whose last level it divides; the first level of its own stands for the others.
    narrows: str | None = None
    reaches: float | None = None
    steps: list[float] = field(default_factory=list)
    # Its units differ so much that the values show which is meant.
    unit_shows: bool = False

    @cached_property
    def inputs(self) -> list[str]:
        """The variables that it can be computed from."""
        texts = [*filter(None, [self.formula]), *self.cases.values(), *self.composite]
        return list(dict.fromkeys(name for text in texts for name in parse(text).names))

    def spelling(self, label: str) -> str:
        """The form under which a level is looked up. Final signs are kept: A+ is not A-, nor ++."""
        folded = re.sub(self.ignore, "", fold_name(label)) if self.ignore else fold_name(label)
        if self.kind == "flag" and label.endswith(("+", "-")):
            return folded + label.removeprefix(label.rstrip("+-/"))
        return label if re.fullmatch(r"-[\d.]+|\d*\.\d+", label) and not self.ignore else folded

    def _spellings(self, *tables: dict[str, list[str]]) -> dict[str, str]:
        pairs = [
            (level, word) for t in tables for level, words in t.items() for word in (level, *words)
        ]
        return {self.spelling(word): level for level, word in pairs}

    @cached_property
    def synonyms(self) -> dict[str, str]:
        return self._spellings(_YES_NO if self.kind == "flag" else {}, self.levels)

    @cached_property
    def readings(self) -> dict[str, str]:
        """A finer term is read as the level that it divides, and the reverse."""
        readings = self._spellings(self.includes) | self.synonyms
        levels = list(self.levels)
        if self.narrows:
            wider = variables()[self.narrows]
            divided = list(wider.levels)[-1]
            others = wider._spellings(wider.includes, wider.levels).items()
            return {w: levels[-1 if level == divided else 0] for w, level in others} | readings
        for finer in (each for each in variables().values() if each.narrows == self.name):
            first = next(iter(finer.levels))
            readings |= {w: levels[-1] for w, level in finer.synonyms.items() if level != first}
        return readings

    def factor(self, unit: str | None) -> float | None:
        """From the stated unit to its own; `None` if that is not a unit of it."""
        if unit is None:
            return 1.0
        units = {self.unit or "": 1.0} | (_MASSES if self.unit == "pg/mL" else {}) | self.units
        known = {fold_unit(name): factor for name, factor in units.items()}
        if fold_unit(unit) in known:
            return known[fold_unit(unit)]
        harmless = _SCORE_RANGE.fullmatch(fold_text(unit))
        if harmless and harmless["top"] and self.range and int(harmless["top"]) != self.range[1]:
            return None
        return 1.0 if harmless or self.kind != "number" else None


YES_NO = Variable("flag", "yes or no", kind="flag")


@cache
def variables() -> dict[str, Variable]:
    return {
        name: Variable(name, group=group, **({"default": False} if group == "item" else {}) | entry)
        for file in ("variables", "study_variables")
        for group, entries in facts(file).items()
        for name, entry in entries.items()
    }


@cache
def aliases() -> dict[str, list[Variable]]:
    """Several variables may share an alias; the values then decide."""
    found: dict[str, list[Variable]] = {}
    for variable in variables().values():
        for alias in dict.fromkeys(map(fold_name, [variable.name, *variable.aliases])):
            found.setdefault(alias, []).append(variable)
    return found


@cache
def family(name: str) -> frozenset[str]:
    """A variable with all that it is made from."""
    found, waiting = set(), [name]
    while waiting:
        if (next_name := waiting.pop()) not in found and next_name in variables():
            found.add(next_name)
            waiting += variables()[next_name].inputs + variables()[next_name].parts
    return frozenset(found)


def words_of(header: str) -> list[str]:
    """In lower case, parted at signs, digits and capitals."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower())


@dataclass(frozen=True, slots=True)
class Proposal:
    """What a header may name. `usual` has each fluid's range, for a marker that names none."""

    options: list[Variable]
    unit: str | None = None
    assay: str | None = None
    usual: dict[str, list[float]] | None = None


@cache
def _patterned() -> list[Variable]:
    return [variable for variable in variables().values() if variable.pattern]


@lru_cache(maxsize=1 << 16)
def propose(header: str) -> Proposal:
    if header in variables():
        return Proposal(aliases()[fold_name(header)])
    if marker := read_marker(header, facts("markers")):
        options = [variables()[name] for name in marker.variables]
        return Proposal(options, marker.unit, marker.assay, marker.usual)
    for stem, unit in ((header, None), split_unit(header)):
        for folded in (fold_name(stem), _FILLER.sub("", fold_name(stem))):
            if folded in aliases():
                return Proposal(aliases()[folded], unit)
    folded = fold_name(header)
    return Proposal([each for each in _patterned() if re.fullmatch(each.pattern or "", folded)])


def candidates(header: str) -> tuple[list[Variable], str | None]:
    """The variables that a header may name, and the unit that it states."""
    return propose(header).options, propose(header).unit


def variable_named(name: str) -> Variable | None:
    """By its own name, or else the first that has it as an alias. No fluid is guessed."""
    proposal = propose(name)
    is_open = proposal.usual is not None and len(proposal.options) > 1
    return variables().get(name.lower()) or (
        None if is_open else next(iter(proposal.options), None)
    )
