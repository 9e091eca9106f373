"""The library's refusals, in a page's terms.

The library names a mend as --flag, [table] key or --set 'key=value'. A page lists its controls by
those keys, and this one place turns any such message into words about the control.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from prodroma.cohort.dictionary import variables
from prodroma.errors import ProdromaError
from prodroma.phrases import uncapitalised
from prodroma.web.titles import capitalised

_TABLES = (
    "columns|amyloid|model|validation|derived|outcomes|predictor_sets|populations|training|report"
    r"|trajectory|cost|trial(?:\.\w+)*"
)
_KEYS = "cutoff|assay|source|positive|reference|endpoint|visits|ageing|selected|where|time|id"
_NOTATION = re.compile(
    r"--set '?(?P<line>[\w.\"-]+)="
    r"|(?<![\w-])--(?P<flag>[a-z][a-z-]+)"
    rf"|\[(?P<table>{_TABLES})\](?: (?P<key>{_KEYS})\b)?"
    r"|\b(?P<assigned>sheet|join|at_baseline|insist_on|learners|(?<=with )where) = "
)
_COLUMN_OPTION = re.compile(r"\b(codes|missing|unit|format) ?=|(FACTOR)|(TOP)\b")
_TO_FILL_IN = re.compile(r",? with ([^;]*?) for (?:each|the) \?")
_ASIDE = re.compile(r" \((?:in a study file|on the command line|with fit): .*?\)(?=[.,;\s]|$)")
_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z\[]|[\d,]+ more)")
_CLAUSES = re.compile(r"[^\[{]*(?:, or|, and|[,;])(?= )")
_SOURCE = re.compile(r"^The (?:study|options|plan|correction|settings): ")
_NAME = re.compile(r"(?<![\w'\"`/.=])[a-z]\w*(?![\w'\"`=(]|\.\w)")
# In place of a column, for the visits of a wide table.
HEADERS = "in_headers"
# Mends that take more than one control, or that name a function.
_REWORDED = {
    r"Write (?:outcome = |the outcome as ).*?horizons = \[3\]": (
        "Choose a time to an event under “Kind of outcome”"
    ),
    r"use time_to\(\)": "a time to an event under “Kind of outcome”",
    r", as in survival\(first_of.*": ".",
    r"set missing = \[\] for the column": "write none there",
    r"name the column that numbers them, or give --id none": "choose that under “Column”",
    r"give --id none": "choose that under “Column”",
    r"say so with as_written": "tick “Take unusual values as written”",
    r"Name its encoding in .*": "Choose its script under “Text encoding”.",
    r"Under \[columns\], name a column of dates.*": (
        "Under “Correct a column”, choose one of dates or times, or give each visit's years as "
        "its codes."
    ),
    r"(?<=no )\[trial\]": "trial",
    r"; --positive says which end is positive": "",
    r"Give --positive \w+, or": "Change “Positive when”, or",
    r", and name its columns with --id and --time": "",
    r"^--set (?=['\"].*: write a key)": "",
    r"Run the same command with fewer --jobs.*": "Close other programs, and repeat the run.",
    r" \(years_ago\)": "",
}


@dataclass(frozen=True)
class Control:
    """`advice` completes a mend, in lower case.

    `part` names a form that holds it, which a page adds if it has none of its own. `cue` matches
    the messages about it that name no key.
    """

    id: str
    label: str
    advice: str = ""
    part: str = ""
    cue: str = ""

    @property
    def mend(self) -> str:
        return self.advice or f"change “{self.label}”"


Controls = Mapping[str, Control]


@dataclass(frozen=True)
class Problem:
    """`filled` has what the message says of a column, by the fields that correct one."""

    text: str
    control: Control | None = None
    filled: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return self.text


def _control(key: str | None, controls: Controls) -> Control | None:
    """That of the key, or of the nearest table that holds it."""
    while key and key not in controls:
        key = key.rpartition(".")[0]
    return controls[key] if key else None


def _key_of(found: re.Match[str]) -> str:
    key = found["line"] or found["flag"] or found["assigned"]
    key = key or ".".join(filter(None, [found["table"], found["key"]]))
    if not key.startswith("columns"):
        return key
    if option := _COLUMN_OPTION.search(found.string, found.start()):
        return f"columns.{option[1] or ('factor' if option[2] else 'reversed')}"
    return found["key"] or "columns"


def _named_by(found: re.Match[str], controls: Controls) -> Control | None:
    return _control(_key_of(found), controls)


def _filled(message: str, control: Control) -> dict[str, str]:
    """Only what is certain: nothing is guessed of a column that could be one of two things."""
    patterns = {
        "column": (
            r"""column = "(.+?)"|column '(.+?)'.*(?:--set|FACTOR)"""
            r'|set \w+ = "(?!that name)(.+?)"'
        ),
        "holds": (
            r"""[Ss]et "?([^"=\[]+?)"? = (?:\{|"[^"]*"(?!,? or))|'columns\."?([^"=]+?)"?\.\w+="""
            r"|--(id|time)\b"
        ),
    }
    if control.id == "missing":
        patterns["missing"] = r"missing ?= ?\[?(.+?)(?:\]|'\.)"
    found = {name: re.search(pattern, message) for name, pattern in patterns.items()}
    filled = {k: each[each.lastindex or 0].replace('"', "") for k, each in found.items() if each}
    if control.id == "codes" and (codes := re.search(r"codes ?= ?\{(.*?)\}", message)):
        pairs = re.findall(r"""(?:"([^"]*)"|([^\s,="]+)) ?= ?"([<>]?\?)\"""", codes[1])
        filled["codes"] = "; ".join(f"{a or b or '(blank)'} = {mark}" for a, b, mark in pairs)
    return {"column": HEADERS} | filled if "set visit = { codes" in message else filled


def _sentence(text: str, is_first: bool, controls: Controls) -> str:
    """A diagnosis keeps its words. A mend keeps its condition, and gives the control's advice."""
    if not (found := _NOTATION.search(text)):
        return text
    control = _named_by(found, controls)
    lead = _CLAUSES.match(text[: found.start() + 1].removeprefix("Under "))
    if is_first or not found.start() or (found["key"] and found["table"].startswith("trial")):

        def label(each: re.Match[str]) -> str:
            named, word = _named_by(each, controls), _key_of(each).rpartition(".")[2]
            return f"“{named.label}”" if named else word.replace("_", " ")

        return capitalised(_NOTATION.sub(label, text))
    if not control:
        kept = re.sub(r"(?:, or|, and|[,;])$", "", lead[0]) if lead else ""
        return "" if not kept or re.match("If|To |For |Under ", kept) else f"{kept}."
    hint = _TO_FILL_IN.search(text, found.start())
    mend = control.mend
    if hint and control.id in ("codes", "unit"):
        mend += f": {hint[1]}" + (
            ", in place of each question mark" if control.id == "codes" else ""
        )
    elif units := re.search(r"UNIT' \((.*?)\)", text):
        mend += f" ({units[1]}), or give a factor under “Multiply by”"
    return f"{lead[0]} {mend}." if lead else f"{capitalised(mend)}."


def _in_words(text: str, spelled: Mapping[str, str]) -> str:
    for expression in sorted(spelled, key=len, reverse=True):
        text = re.sub(
            rf"(?<![\w'\"]){re.escape(expression)}(?![\w'\"])", lambda m: spelled[m[0]], text
        )

    def label(name: re.Match[str]) -> str:
        known = variables().get(name[0]) if "_" in name[0] else None
        return uncapitalised(known.label) if known else name[0]

    before, mark, headers = text.partition("Its columns are:")
    return _NAME.sub(label, before) + mark + headers


def problem_of(
    error: ProdromaError | str,
    controls: Controls,
    spelled: Mapping[str, str] | None = None,
    reworded: Mapping[str, str] | None = None,
) -> Problem:
    """`controls[""]` is the one to point to when nothing else is named.

    `spelled` has words for the expressions that the page built, and `reworded` for patterns.
    """
    stated, key = _SOURCE.sub("", str(error)), getattr(error, "key", None)
    parts = _SENTENCE_END.split(stated)
    mentions = (_named_by(each, controls) for part in parts for each in _NOTATION.finditer(part))
    labelled = [c for c in controls.values() if re.search(rf"(?i)\b{re.escape(c.label)}", stated)]
    own = _control(key, controls)
    first = [each for each in labelled if re.match(rf"{re.escape(each.label)}(:| is )", stated)]
    cued = [each for each in controls.values() if each.cue and re.search(each.cue, stated)]
    candidates = [*cued, *first, *mentions, own]
    candidates += [each for each in labelled if not each.part]
    control = next(filter(None, candidates), controls.get(""))
    message = stated
    if own and key and re.match(rf"{re.escape(key)}(:| is )", message):
        message = own.label + message.removeprefix(key)
    for pattern, words in (_REWORDED | dict(reworded or {})).items():
        message = re.sub(pattern, words, message)
    numbered = enumerate(_SENTENCE_END.split(_ASIDE.sub("", message)))
    sentences = dict.fromkeys(_sentence(text, not place, controls) for place, text in numbered)
    names = {"Remove the key": capitalised(control.mend)} if control else {}
    names |= {k: f"“{each.label}”" for k, each in controls.items() if "_" in k or "." in k}
    text = _in_words(" ".join(filter(None, sentences)), names | dict(spelled or {}))
    filled = _filled(stated, control) if control and control.part == "column" else {}
    is_a_refusal = isinstance(error, ProdromaError)
    is_a_sentence = is_a_refusal and re.match(r"(?:the|no|give|unknown|cut-offs) ", text)
    return Problem(capitalised(text) if is_a_sentence else text, control, tuple(filled.items()))
