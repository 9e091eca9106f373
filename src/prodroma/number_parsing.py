"""Numbers as people write them, in a form, an option or a table: with a decimal point or comma.

A table's columns apply the same patterns to all their cells at once.
"""

import math
import re
import unicodedata
from collections.abc import Iterable

from prodroma.errors import ProdromaError

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# 12,5 and 0,125 can only have a decimal comma; 1,250 may have a thousands comma.
UNCLEAR = r"[+-]?[1-9]\d{0,2},\d{3}"
BARE_COMMAS = r"[-−+]?\d+(?:,[-−+]?\d+)+"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d*)?"
_THOUSANDS = {".": "[,]", ",": "[.]"}


def sure_decimal(mark: str) -> str:
    """The pattern of numbers in which this mark can only be a decimal one."""
    before = rf"(?:0|\d{{4,}}|\d+(?:{_THOUSANDS[mark]}\d{{3}})+|[1-9]\d{{0,2}}(?:[ ']\d{{3}})+)"
    return rf"[+-]?(?:\d*[{mark}](?:\d{{1,2}}|\d{{4,}})|{before}[{mark}]\d+)(?:[eE][+-]?\d+)?"


def groupings(decimal: str) -> list[tuple[str, str]]:
    """Each pattern of a number in groups of thousands, with that of the marks to take out."""
    pairs = [("[ ']", "[.,]"), (_THOUSANDS[decimal], f"[{decimal}]")]
    return [(_GROUPED.format(between, last), between) for between, last in pairs]


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of these cells can only have as a decimal one."""
    text = "\n".join({cell for cell in cells if "." in cell or "," in cell})
    marks = {mark: len(re.findall(f"(?m)^{sure_decimal(mark)}$", text)) for mark in ".,"}
    return max(marks, key=marks.__getitem__) if any(marks.values()) else None


def typed_number(entry: str | float, label: str) -> float:
    """With a decimal point or comma, and any mark between thousands that cannot be either."""
    text = unicodedata.normalize("NFKC", str(entry)).replace("−", "-").strip()
    if not text:
        raise ProdromaError(f"{label} is needed.")
    if re.fullmatch(UNCLEAR, text):
        raise ProdromaError(
            f"{label}: {text} could have a decimal or a thousands comma. Write "
            f"{text.replace(',', '')} or {float(text.replace(',', '.')):g}."
        )
    # A mark that is repeated parts the thousands.
    for pattern, marks in groupings("," if text.count(".") > 1 else decimal_mark([text]) or "."):
        if re.fullmatch(pattern, text):
            text = re.sub(marks, "", text)
    text = text.replace(",", ".")
    if not (re.fullmatch(NUMBER, text, re.ASCII) and math.isfinite(float(text))):
        raise ProdromaError(f"{label}: {entry!r:.40} is not a number. Write it as in 12 or 0.5.")
    return float(text)


def typed_amount(entry: str, label: str) -> float:
    """A price or a count. Neither has three decimals, so the comma of 3,000 parts thousands."""
    text = entry.strip()
    if "." in text and re.fullmatch(UNCLEAR, text.replace(".", ",")):
        raise ProdromaError(
            f"{label}: {text} could have a decimal or a thousands point. Write "
            f"{text.replace('.', '')} or {float(text):.2f}."
        )
    return typed_number(text.replace(",", "") if re.fullmatch(UNCLEAR, text) else text, label)


def refuse_fraction_among_commas(text: str, label: str) -> None:
    """0,1,2 is plainly three numbers, but 0,1,5 may well be two."""
    if re.fullmatch(BARE_COMMAS, text) and re.search(r"(?<!\d)\d,(?:5|25|75)(?!\d)", text):
        raise ProdromaError(
            f"{label}: a comma in {text} could be a decimal one. Write {text.replace(',', ', ')} "
            "if none is, or else use a point, as in 0, 0.5, 1."
        )


def typed_numbers(entry: str, label: str) -> list[float]:
    """Commas part them, unless semicolons or bare spaces do; a comma is then a decimal one."""
    between = r";|,?\s+" if re.search(r";|[^,\s]\s+[^,\s]", entry) else ","
    if between == "," and re.search(r",\s+\S", entry) and re.search(r"\d,\d", entry):
        raise ProdromaError(f"{label}: a comma there could be a decimal one. Write 0, 0.5, 1.")
    return [typed_number(part, label) for part in re.split(between, entry) if part.strip(" ,")]
