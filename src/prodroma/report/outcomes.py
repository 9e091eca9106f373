"""The usual outcomes and populations in words, for readers who do not know the expressions."""

import re

from prodroma.cohort.dictionary import variables

_OVER_TIME = re.compile(r"(change|worsens)\((\w+), *([\d.]+)(?:, *window *= *\([\d., ]+\))?\)")
_TIME_TO = re.compile(r"""time_to\(diagnosis *== *(['"])(\w+)\1\)""")
_IS = re.compile(r"""\b(\w+) *== *(['"])([^'"]*)\2""")


def _label(name: str) -> str:
    """As within a sentence."""
    label = variables()[name].label if name in variables() else name
    return label.lower() if label[1:].islower() else label


def outcome_words(text: str) -> str:
    """Any other expression stays as it is."""
    if match := _OVER_TIME.fullmatch(text):
        lead = "change in" if match[1] == "change" else "a worse"
        span = f"{match[3]} year{'s' * (match[3] != '1')}"
        return f"{lead} {_label(match[2])} after {span}"
    if match := _TIME_TO.fullmatch(text):
        return f"time to {match[2].replace('mci', 'MCI')}"
    return text.replace("`", "")


def population_words(text: str) -> str:
    words = _IS.sub(lambda m: f"{_label(m[1])} is {m[3].replace('mci', 'MCI')}", text)
    return re.sub(r"(^|(?<=and ))amyloid($|(?= and))", "amyloid is present", words).replace("`", "")
