"""classes() and ordered(): a value read as one of a few classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prodroma.expressions.syntax import Expression
from prodroma.expressions.values import Values, lineage

MOST_CLASSES = 12
_SIGNS = {-1: "<", 0: "", 1: ">"}


def as_category(values: Values) -> Values:
    """Numeric codes become classes in rising order, each named by its number."""
    if values.kind == "category":
        return values
    if values.kind == "flag":
        return Values(values.data, "category", ("no", "yes"), worse="higher", **lineage(values))
    # Sums such as 0.1 + 0.2 are the class that they print as.
    exact = values.data[values.known]
    codes = exact.round(9) + 0.0
    # A cell such as >2 is read as just past 2, and is a class of its own.
    sides = np.zeros(codes.size) if values.censored is None else values.censored[values.known]
    sides = np.where(exact == codes, 0, np.nan_to_num(sides))
    pairs, index = np.unique([codes, sides], axis=1, return_inverse=True)
    data = values.data.copy()
    data[values.known] = index
    levels = tuple(f"{_SIGNS[int(side)]}{code:.12g}" for code, side in pairs.T)
    return Values(data, "category", levels, worse="higher", **lineage(values))


def _present(values: Values) -> list[str]:
    return [values.levels[int(index)] for index in np.unique(values.data[values.known])]


def _in_order(values: Values, name: str, order: Sequence[str], expression: Expression) -> Values:
    """A listed class may be absent, as in another cohort. A class that is present needs a place."""
    places = np.full(len(values.levels), np.nan)
    for place, label in enumerate(order):
        if (index := values.level_index(label)) is not None:
            if not np.isnan(places[index]):
                raise expression.error(f"{label!r} is listed twice.")
            places[index] = place
        elif values.synonyms:
            raise expression.error(
                f"{name} is read as {', '.join(values.levels)}, so nobody would be in {label!r}. "
                "To keep the column's own labels, put its header in backticks."
            )
    data = values.data.copy()
    data[values.known] = places[values.data[values.known].astype(np.int64)]
    if unlisted := _present(replace(values, data=np.where(np.isnan(data), values.data, np.nan))):
        raise expression.error(
            f"{name} also holds {', '.join(map(repr, unlisted))}. List every class, lowest first."
        )
    return Values(data, "category", tuple(order), worse="higher", **lineage(values))


def classes(values: Values, name: str, expression: Expression) -> Values:
    if values.kind == "event":
        raise expression.error(f"{name} holds a time to an event, not classes.")
    category = as_category(values)
    if (count := len(_present(category))) > MOST_CLASSES:
        raise expression.error(
            f"{name} has {count:,} different values, and the limit is {MOST_CLASSES} classes. "
            "Merge some, or predict a number as it is."
        )
    return replace(category, classes="unordered")


def ordered(values: Values, name: str, order: Sequence[str], expression: Expression) -> Values:
    """Numbers rise, and the dictionary orders its own stages. Other labels need their `order`."""
    category = classes(values, name, expression)
    if order:
        category = _in_order(category, name, order, expression)
    elif not category.worse:
        listed = ", ".join(map(repr, _present(category)))
        raise expression.error(
            f"the values of {name} have no known order. List them from lowest to highest, as in "
            f"ordered({name}, {listed}), or write classes({name}) if they have none."
        )
    return replace(category, classes="ordered", narrower=None)
