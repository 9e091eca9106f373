"""Lists and labels in running text."""

from collections.abc import Iterable, Sequence

MOST_LISTED = 3


def listing(words: Iterable[str], joint: str = "and") -> str:
    *most, last = list(words) or ["nothing"]
    return f"{', '.join(most)} {joint} {last}" if most else last


def some_of(names: Sequence[str], joint: str = ", ", most: int = MOST_LISTED) -> str:
    named = joint.join(names[:most])
    return f"{named} and {len(names) - most:,} more" if len(names) > most else named


def counted(count: int, noun: str) -> str:
    """Such as 1 person, or 1,200 rows."""
    plural = "people" if noun == "person" else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def uncapitalised(label: str) -> str:
    """As within a sentence. A label with further capitals is a name, and keeps its first."""
    return label.lower() if label[1:].islower() else label


def share_words(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else "under 1%"
