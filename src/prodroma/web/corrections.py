"""The forms that say how a table is read: their controls, and the keys that they stand for."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from prodroma.cohort.dictionary import candidates, variables
from prodroma.cohort.sources.matching import EVERY_COLUMN
from prodroma.cohort.sources.people import NO_ID
from prodroma.config import merged
from prodroma.errors import ProdromaError
from prodroma.expressions.syntax import parse
from prodroma.number_parsing import typed_number
from prodroma.web.number_lists import refuse_unclear
from prodroma.web.refusals import HEADERS, Control

Form = Mapping[str, str]
# Not a variable. A column that only looks like one is kept under a name of its own.
OTHER = "other"
ROLES = {
    "id": "Who: the identifier",
    "time": "When: a time, date or visit",
    "visit": "Which visit: codes give its years from baseline",
    OTHER: "None of the known variables",
}
NO_ONE_COLUMN = {
    NO_ID: "No column: each row is a different person",
    HEADERS: "No column: the headers number the visits",
    EVERY_COLUMN: "Every column: for codes for missing",
}
ENCODINGS = {
    "": "As found",
    "utf-8": "UTF-8",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp932": "Japanese",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
}
COLUMN_FIELDS = ("column", "holds", "codes", "missing", "unit", "factor", "reversed", "date_order")
_SCALE = re.compile(r"(?:(?P<reversed>[-+.\de]+) - )?(?:`.*`|\w+)(?: \* (?P<factor>[-+.\de]+))?")


def _control(part: str, id: str, label: str, advice: str, cue: str = "") -> Control:
    return Control(id, label, f"{advice} under “{label}”", part, cue)


_file, _column = partial(_control, "files"), partial(_control, "column")
_PARTIAL = "The tables share only some people"
FILES = {
    "encoding": _file("encoding", "Text encoding", "choose its script", "its encoding"),
    "sheet": _file("sheet", "Sheets to read", "name it"),
    "join": Control("join", _PARTIAL, f"tick “{_PARTIAL}”", "files"),
    "at_baseline": _file("at_baseline", "Tables measured at baseline", "name it", "^at_baseline"),
}
COLUMNS = {
    "id": _column("column", "Column", "choose the one that identifies people"),
    "time": _column("column", "Column", "choose the one that times the visits"),
    "columns": Control("column", "Column", "say so under “Correct a column”", "column"),
    "columns.codes": _column("codes", "Codes", "say what each means"),
    "columns.missing": _column("missing", "Codes for missing", "list it"),
    "columns.unit": _column("unit", "Unit", "state it", "is not a unit of"),
    "columns.format": _column("date_order", "Order of dates", "say how they were typed"),
    "columns.factor": _column("factor", "Multiply by", "give the factor"),
    "columns.reversed": _column("reversed", "Subtract from", "add up the scale's two ends"),
    "holds": _column("holds", "What it holds", "say which", "is not read as"),
}
_RULE = "choose the measure and its cut-off under “Amyloid status”"
AMYLOID = {
    "amyloid": Control("source", "Measure", _RULE, "amyloid"),
    "amyloid.cutoff": Control("cutoff", "Cut-off", _RULE, "amyloid", "^A cut-off for"),
    "amyloid.positive": Control("positive", "Positive", _RULE, "amyloid"),
}
READING = FILES | COLUMNS | AMYLOID
AS_WRITTEN = {
    "as_written": _control("", "vouched", "Right as written", "tick it", "^as_written names")
}


def _parts(text: str) -> list[str]:
    return [part.strip() for part in re.split(";" if ";" in text else ",", text) if part.strip()]


def _codes(text: str) -> dict[str, str]:
    pairs = [[side.strip() for side in part.split("=", 1)] for part in _parts(text)]
    if any(len(pair) < 2 or pair[1].lstrip("<>") == "?" for pair in pairs):
        raise ProdromaError("Codes: write each with its meaning, as in 1 = male, 2 = female.")
    return {"" if code == "(blank)" else code: meaning for code, meaning in pairs}


def header_of(spec: Any) -> str | None:
    """The column that a correction reads."""
    if not isinstance(spec, dict):
        return spec
    names = parse(spec["formula"]).names if "formula" in spec else []
    return names[0].strip("`") if len(names) == 1 else spec.get("column")


def with_earlier_scale(form: Form, columns: Mapping[str, Any]) -> Form:
    """A factor and a reversal share one formula, so stating either must not drop the other."""
    earlier = columns.get(form.get("holds", ""))
    if not isinstance(earlier, dict) or header_of(earlier) != form.get("column"):
        return form
    found = _SCALE.fullmatch(earlier.get("formula", ""))
    stated = {name: text for name, text in form.items() if text}
    return (found.groupdict("") if found else {}) | stated


def _formula(form: Form, column: str) -> str | None:
    formula = plain = column if column.isidentifier() else f"`{column}`"
    if form.get("factor"):
        formula = f"{formula} * {typed_number(form['factor'], 'Multiply by'):.12g}"
    if form.get("reversed"):
        formula = f"{typed_number(form['reversed'], 'Subtract from'):.12g} - {formula}"
    return None if formula == plain else formula


def column_of(form: Form, own_names: Collection[str] = ()) -> tuple[str, dict[str, Any]]:
    """A key of [columns], and its value. `own_names` are those of a model's other predictors."""
    column, name, missing = form.get("column"), form.get("holds", ""), form.get("missing", "")
    if not column:
        raise ProdromaError("Column is needed.")
    refuse_unclear(missing, COLUMNS["columns.missing"].label)
    stated_missing = {"missing": [] if missing == "none" else _parts(missing)} if missing else {}
    if column == EVERY_COLUMN:
        return column, stated_missing
    if name not in {*ROLES, *variables(), *own_names}:
        raise ProdromaError("What it holds is needed.")
    formula = _formula(form, column)
    spec = {
        "column": None if formula or column == HEADERS else column,
        "formula": formula,
        "unit": form.get("unit"),
        "codes": _codes(form.get("codes", "")),
        "format": form.get("date_order"),
    }
    if name == OTHER:
        name = "own_" + re.sub(r"\W", "_", column.lower()) if candidates(column)[0] else column
    return name, {key: value for key, value in spec.items() if value} | stated_missing


def added_to(earlier: Any, spec: dict[str, Any]) -> dict[str, Any]:
    """Refusals come one code at a time, so a later correction must not undo an earlier one."""
    found = merged(earlier, spec)
    if "formula" in found:
        found.pop("column", None)
    if spec.get("missing"):
        found["missing"] = list(dict.fromkeys([*earlier.get("missing", ()), *spec["missing"]]))
    return found


def correction_words(name: str, spec: Any) -> str:
    spec = {"column": spec} if isinstance(spec, str) else spec
    source = spec.get("column") or spec.get("formula") or (HEADERS if name == "visit" else name)
    subject = NO_ONE_COLUMN[source].partition(":")[0] if source in NO_ONE_COLUMN else f"“{source}”"
    codes = ", ".join(f"{code or 'blank'} = {to}" for code, to in spec.get("codes", {}).items())
    missing = f"missing: {', '.join(spec['missing']) or 'no code'}" if "missing" in spec else ""
    known = variables().get(name)
    holds = known.label if known else ROLES.get(name, "").partition(":")[0]
    facts = "; ".join(filter(None, [holds, spec.get("unit"), codes, missing]))
    return f"{subject}: {facts or 'not a known variable'}"


def amyloid_of(form: Form) -> dict[str, Any]:
    cutoff = form.get("cutoff", "")
    is_word = cutoff.lower() in ("", "mixture", "youden")
    rule = {
        "source": form.get("source"),
        "positive": form.get("positive"),
        "cutoff": cutoff.lower() if is_word else typed_number(cutoff, "Cut-off"),
    }
    return {key: value for key, value in rule.items() if value not in (None, "")}


def file_options_of(form: Form) -> dict[str, Any]:
    options = {
        "encoding": form.get("encoding"),
        "sheet": _parts(form.get("sheet", "")),
        "join": "partial" if form.get("join") else None,
        "at_baseline": _parts(form.get("at_baseline", "")),
    }
    return {key: value for key, value in options.items() if value}
