"""Reading a column's cells as a dictionary variable, or as whatever they look like."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from prodroma.arrays import Flags
from prodroma.cohort.dictionary import YES_NO, Variable
from prodroma.cohort.quantities import MANY_NUMBERS, beyond_limits, in_one_unit, in_own_unit
from prodroma.cohort.specs import ColumnSpec
from prodroma.cohort.tables.cells import Cells, Numbers
from prodroma.cohort.tables.dates import looks_like_dates, read_years
from prodroma.errors import CohortError
from prodroma.expressions.classes import MOST_CLASSES
from prodroma.expressions.values import Values, fold_text

# The code for a cell in which several choices are joined by a bar.
SEVERAL = "*|*"
# More different values than this outside a range are no codes for missing.
MOST_CODES = 10
LEAST_IN_A_STAGE = 5
_DATE_LIKE = (
    r"(?i)\d{4}-\d\d-\d\d.*|\d\d?[/.-]\d\d?[/.-]\d{2,4}|4\d{4}"
    r"|0?[234][-. ]+(feb|m[aä]r|mrz|apr).*|(feb|mar|apr)\w*[-. ]+0?[234]"
)


class Doubt(CohortError):
    """The header suggests a variable, but the cells do not bear it out.

    If `usable`, the column may still serve under its own name, as an ordinary one.
    """

    def __init__(self, error: CohortError, reason: str, usable: bool = True) -> None:
        super().__init__(str(error))
        self.reason, self.usable = reason, usable
        self.wrong: Flags | None = getattr(error, "wrong", None)


def recode(cells: Cells, codes: dict[str, str], missing: tuple[str, ...]) -> Cells:
    """Put each code's meaning in its place, and blank the codes for missing."""
    if not (codes or missing):
        return cells
    if unfilled := [code for code, meaning in codes.items() if meaning.lstrip("<>") == "?"]:
        raise CohortError(f"[columns]: write what {unfilled[0]!r} means in place of the ?.")
    meanings = {fold_text(code): meaning for code, meaning in codes.items()}
    meanings = dict.fromkeys(map(fold_text, missing), "") | meanings
    if not (SEVERAL in meanings or cells.among(meanings).any()):
        return cells
    recoded = cells.labels.str.lower().map(meanings)
    if SEVERAL in meanings:
        recoded = recoded.astype(object).mask(
            cells.labels.str.contains("|", regex=False), meanings[SEVERAL]
        )
    if recoded.isna().all():
        return cells
    texts = cells.texts.where(recoded.isna(), recoded)
    return replace(cells, distinct=pa.array(texts.where(texts != ""), pa.string()))


def _is_most(cells: Cells, wrong: Flags) -> bool:
    return bool(cells.counts[wrong].sum() > cells.counts[cells.filled].sum() / 2)


def _present(cells: Cells, wrong: Flags) -> bool:
    return bool(cells.counts[wrong].any())


def _mend(variable: Variable, cells: Cells, option: str) -> str:
    return f'under [columns] set {variable.name} = {{ column = "{cells.header}", {option} }}'


def _refuse_unstated_limits(cells: Cells, variable: Variable) -> None:
    if (beyond := beyond_limits(cells)).any():
        word = cells.texts[beyond].iloc[0]
        side = ">" if re.search(r"(?i)>|ulo|^a|over", word) else "<"
        mend = _mend(variable, cells, f'codes = {{ "{word}" = "{side}?" }}')
        raise cells.fault(
            beyond,
            "lies beyond the assay's limit, which the table does not state. It is a result, not a "
            f"missing value: write the limit in the cell, or {mend} with the limit for the ?.",
        )


def _numbers(cells: Cells, variable: Variable, numbers: Numbers) -> Values:
    values, censored, unreadable = numbers
    if _present(cells, unreadable):
        _refuse_unstated_limits(cells, variable)
    low, high = variable.range or (-np.inf, np.inf)
    outside = (values < low - 1e-9) | (values > high + 1e-9)
    if _present(cells, wrong := unreadable | outside):
        first = cells.codes[np.argmax(wrong[cells.codes])]
        unit = f" {variable.unit}" if variable.unit else ""
        problem = f"is outside the range of {variable.label}, {low:g} to {high:g}{unit}"
        code = str(cells.labels.iloc[first])[:20]
        mend = _mend(variable, cells, f'missing = ["{code}"]')
        mend = f"Correct the cell or, if it means 'not measured', {mend}."
        if not unreadable[first] and (outside & (cells.counts > 0)).sum() > MOST_CODES:
            header = cells.header if cells.header.isidentifier() else f"`{cells.header}`"
            mend = (
                f"If the column is in another unit, under [columns] set {variable.name} = "
                f'{{ formula = "{header} * FACTOR" }}, with a number for FACTOR.'
            )
        error = cells.fault(wrong, f"{'is not a number' if unreadable[first] else problem}. {mend}")
        if _is_most(cells, wrong):
            raise Doubt(error, f"most values are not numbers from {low:g} to {high:g}")
        raise error
    return Values(values[cells.codes], censored=censored[cells.codes] if censored.any() else None)


def _levels(cells: Cells, variable: Variable) -> Values:
    levels = ("no", "yes") if variable.kind == "flag" else tuple(variable.levels)
    index = {spelling: levels.index(level) for spelling, level in variable.readings.items()}
    data = np.array(
        [index.get(variable.spelling(label), np.nan) if label else np.nan for label in cells.labels]
    )
    if not _present(cells, wrong := np.isnan(data) & cells.filled):
        return Values(data[cells.codes], "flag" if variable.kind == "flag" else "category")
    dates = wrong & cells.labels.str.fullmatch(_DATE_LIKE).to_numpy()
    if variable.turns_into_dates and _present(cells, dates):
        raise cells.fault(
            dates,
            "is a date: Excel turns a genotype such as 3/4 into one. Format the column as text and "
            "enter the genotypes again, as E3/E4.",
        )
    if _is_most(cells, wrong) and not cells.numbers.unreadable.any():
        codes = [label for label in sorted(set(cells.labels[cells.counts > 0])) if label][:6]
        mend = _mend(variable, cells, "codes = { " + ", ".join(f'{c} = "?"' for c in codes) + " }")
        problem = (
            f"is a code, and studies differ in what their codes for {variable.label} mean. "
            f"Write the words in the table, or {mend}, with {' or '.join(levels)} for each ?."
        )
        raise Doubt(cells.fault(wrong, problem), "its codes are ambiguous", usable=variable.open)
    codes = [label[:40] for label in cells.labels.iloc[pd.unique(cells.codes[wrong[cells.codes]])]][
        :4
    ]
    mend = _mend(
        variable, cells, "codes = { " + ", ".join(f'"{code}" = "?"' for code in codes) + " }"
    )
    error = cells.fault(
        wrong,
        f"is not a value of {variable.label} ({', '.join(levels)}). Correct the cell, or {mend} "
        'with the right value for each ?, or "" for missing.',
    )
    if variable.open or _is_most(cells, wrong):
        raise Doubt(error, f"it has values other than {', '.join(levels)}")
    raise error


def _text(cells: Cells) -> Values:
    """Levels in alphabetical order, each under its commonest spelling."""
    used = cells.filled & (cells.counts > 0)
    folded = cells.labels.str.casefold().str.replace(r"\s+", " ", regex=True).str.rstrip(".")
    index, _ = pd.factorize(folded.where(used), sort=True)
    commonest = np.argsort(-cells.counts, kind="stable")
    commonest = commonest[used[commonest]]
    spelled = commonest[np.unique(index[commonest], return_index=True)[1]]
    data = np.where(index < 0, np.nan, index)[cells.codes]
    return Values(data, "category", tuple(cells.labels.iloc[spelled]))


def describe_as(values: Values, variable: Variable) -> Values:
    """Attach what the dictionary knows."""
    if variable.kind == "text":
        return values
    return replace(
        values,
        kind="number" if variable.kind == "date" else variable.kind,
        levels=tuple(variable.levels) if variable.kind == "category" else (),
        synonyms=variable.synonyms,
        worse=variable.worse,
        bounds=(variable.range[0], variable.range[1])
        if variable.range and not variable.unit
        else None,
    )


def _shown_factor(cells: Cells, variable: Variable) -> float:
    values = cells.numbers.values[cells.codes]
    median = np.nan if np.isnan(values).all() else np.nanmedian(values)
    low, high = variable.range or (-np.inf, np.inf)
    return next((f for f in (1.0, *variable.units.values()) if low <= median * f <= high), 1.0)


def as_variable(cells: Cells, variable: Variable, spec: ColumnSpec) -> Values:
    """Raises `Doubt` where the column is probably something else, `CohortError` for a bad cell."""
    if variable.kind == "date":
        return Values(read_years(cells, spec.format, is_birth=variable.constant)[cells.codes])
    if variable.kind == "text":
        return _text(cells)
    if variable.kind != "number":
        return describe_as(_levels(cells, variable), variable)
    factor = variable.factor(spec.unit)
    if factor is None:
        known = ", ".join([variable.unit or "none", *variable.units])
        problem = f"{spec.unit!r} is not a unit of {variable.label} that is known here ({known})"
        raise Doubt(CohortError(f"{cells.table}, column {cells.header!r}: {problem}."), problem)
    if variable.unit_shows and not spec.unit:
        factor = _shown_factor(cells, variable)
    return describe_as(_numbers(cells, variable, in_own_unit(cells, variable, factor)), variable)


def _level_dates(cells: Cells, text: Values) -> dict[str, float]:
    levels, rows = np.unique(text.data[text.known], return_index=True)
    years = read_years(cells)[cells.codes][text.known][rows]
    return {text.levels[int(level)]: year for level, year in zip(levels, years, strict=True)}


def _are_stages(cells: Cells, unreadable: Flags) -> bool:
    """Such as 2a and 2b among 1 and 3. A slip of the finger would be rare."""
    counts = cells.counts[unreadable]
    is_few = np.count_nonzero(cells.counts[cells.filled]) <= MOST_CLASSES
    is_lettered = cells.matches(r"^\d[a-fA-F]$")[unreadable].all()
    return bool(is_few and is_lettered and counts.min() >= LEAST_IN_A_STAGE)


def as_found(cells: Cells, name: str) -> Values:
    """Numbers if most cells are; otherwise yes/no or a category."""
    numbers = in_one_unit(cells)
    readable = np.count_nonzero(cells.counts[~np.isnan(numbers.values)])
    # Many different numbers among a few words are a measurement with cells to mend.
    is_measure = readable >= MANY_NUMBERS > 2 * np.count_nonzero(cells.counts[numbers.unreadable])
    is_text = numbers.unreadable.any() and (
        _is_most(cells, numbers.unreadable) or _are_stages(cells, numbers.unreadable)
    )
    if is_measure or not is_text:
        key = name if name.isidentifier() and name.isascii() else f'"{name}"'
        return _numbers(cells, Variable(key, name), numbers)
    labels = cells.labels[cells.filled & (cells.counts > 0)]
    if len(labels) < 20 and all(YES_NO.spelling(label) in YES_NO.readings for label in labels):
        return describe_as(_levels(cells, YES_NO), YES_NO)
    text = _text(cells)
    if looks_like_dates(cells):
        return replace(text, read_dates=partial(_level_dates, cells, text))
    return text
