"""Lists of numbers in a form, where a comma may also be a decimal one."""

import re

from prodroma.errors import ProdromaError
from prodroma.number_parsing import typed_numbers

_BARE_COMMAS = r"[-−+]?\d+(?:,[-−+]?\d+)+"
# 0,1,2 is plainly three numbers, but 0,1,5 may well be two.
_WITH_A_FRACTION = r"(?<!\d)\d,(?:5|25|75)(?!\d)"


def refuse_unclear(text: str, label: str) -> None:
    text = text.strip(" ,")
    if not re.fullmatch(_BARE_COMMAS, text):
        return
    apart = text.replace(",", ", ")
    if re.fullmatch(r"[^,]+,\d+", text):
        raise ProdromaError(
            f"{label}: {text} could be one number or two. Write {text.replace(',', '.')} for one, "
            f"or {apart} for two."
        )
    if re.search(_WITH_A_FRACTION, text):
        raise ProdromaError(
            f"{label}: a comma in {text} could be a decimal one. Write {apart} if none is, or "
            "else use a point, as in 0, 0.5, 1."
        )


def number_list(text: str, label: str, is_several: bool = False) -> list[float]:
    """Where one number would not do, `is_several`, a lone comma can only part two."""
    if not (is_several and text.count(",") == 1):
        refuse_unclear(text, label)
    return typed_numbers(text, label)
