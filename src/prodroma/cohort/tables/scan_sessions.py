"""What the name of an imaging session says of its time."""

import re
from datetime import date

import pandas as pd

from prodroma.cohort.dictionary import facts
from prodroma.cohort.sources.timing import read_label


def session_years(name: str | None) -> float | None:
    """From baseline, for a name such as M12."""
    label = read_label(name or "")
    return label.key if label and label.is_time else None


def session_date(name: str | None) -> date | None:
    """For a name such as 20200115, with or without a time of day."""
    if not (found := re.fullmatch(r"((?:19|20)\d\d-?\d\d-?\d\d)([_T ][\d_.:-]+)?", name or "")):
        return None
    day = pd.to_datetime(found[1], errors="coerce")
    return None if pd.isna(day) else day.date()


def is_follow_up(name: str | None) -> bool:
    """Whether a person's only scan, so named, may not be taken as their baseline one."""
    if label := read_label(name or ""):
        return label.key > (0 if label.is_time else 1)
    return bool(re.search(f"(?i)^post|^fu|{facts('keys')['later_words']}", name or ""))
