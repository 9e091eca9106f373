"""Lists of numbers in a form, where a comma may also be a decimal one."""

import re

from prodroma.errors import ProdromaError
from prodroma.number_parsing import BARE_COMMAS, refuse_fraction_among_commas, typed_numbers


def refuse_unclear(text: str, label: str) -> None:
    text = text.strip(" ,")
    if re.fullmatch(BARE_COMMAS, text) and re.fullmatch(r"[^,]+,\d+", text):
        raise ProdromaError(
            f"{label}: {text} could be one number or two. Write {text.replace(',', '.')} for one, "
            f"or {text.replace(',', ', ')} for two."
        )
    refuse_fraction_among_commas(text, label)


def number_list(text: str, label: str, is_several: bool = False) -> list[float]:
    """Where one number would not do, `is_several`, a lone comma can only part two."""
    if not (is_several and text.count(",") == 1):
        refuse_unclear(text, label)
    return typed_numbers(text, label)
