"""Cells of a user's table that may stand for something other than they say.

Nothing is guessed: 999 may be a code or a value, and a blank may be no or unknown.
"""

import numpy as np

from prodroma.arrays import Flags, Floats
from prodroma.cohort.sources.fields import Field
from prodroma.cohort.tables.cells import Cells

_REPEATED = [int(digit * length) for digit in "6789" for length in range(3, 8)]
_LONG = [
    *_REPEATED,
    *(10**n - k for n in (3, 4, 5) for k in (2, 3, 4, 5)),
    99.9,
    999.9,
    888.8,
    99.99,
]
_SHORT = [7, 8, 9, 77, 88, 95, 96, 97, 98, 99]
CODES = np.unique([*_LONG, *_SHORT, *(-code for code in (*_LONG, *_SHORT, 1, 2, 3, 4, 5))])
TICKS = ("x", "✓", "✔", "√", "yes", "y", "ja", "true", "checked", "+", "1")
# Fewer people do not show where the real values end.
LEAST_PEOPLE = 20
NEIGHBOURS = 10


def _are_codes(numbers: Floats) -> Flags:
    return CODES.take(np.searchsorted(CODES, numbers), mode="clip") == numbers


def _stands_apart(code: float, value: float, count: int, rest: Floats, in_range: bool) -> bool:
    """`value` is the code in the unit of the `rest`. `in_range`: the scale is known to allow it."""
    if abs(code) < 99 and rest.size and rest.min() < value < rest.max():
        return False
    levels, counts = np.unique(rest, return_counts=True)
    if not levels.size or (levels.size < 2 and abs(code) < 99):
        return False
    spread, step = np.ptp(levels), np.median(np.diff(levels)) if levels.size > 1 else 1.0
    gap, is_whole = max(value - levels[-1], levels[0] - value), not (levels % 1).any()
    nearest = counts[np.argsort(np.abs(levels - value))[:NEIGHBOURS]]
    is_spike = count >= max(3, 3 * nearest.mean())
    if rest.size < LEAST_PEOPLE:
        return abs(code) >= 99 and gap > (3 if code < 0 else 10) * max(
            spread, abs(levels).max() / 3
        )
    if code < 0 and levels[0] >= 0 and not (in_range and code > -9):
        # A change may be -1, beside 0, 1 and 2.
        is_rare_third = levels.tolist() == [0, 1] and count < min(
            counts.min() / 2, 0.15 * rest.size
        )
        return (gap > 1.5 * step and (levels.size > 1)) or is_rare_third
    if abs(code) < 10:
        return not in_range and is_whole and gap >= max(spread, 3)
    if abs(code) < 99 or (in_range and abs(code) < 100):
        return gap > spread * (5 if in_range else 1) or (code == 99 and is_spike and gap > 3 * step)
    return gap > spread or (
        is_spike and (gap > 3 * step or abs(code) > 100 or not is_whole) and (gap > 0 or count >= 4)
    )


def _among_numbers(cells: Cells, data: Floats, in_range: bool) -> Flags:
    written = np.where(cells.counts > 0, cells.numbers.values, np.nan)
    flagged = np.zeros(written.size, dtype=bool)
    could_be_code = _are_codes(written)
    # The furthest first, so that 999 does not hide 99.
    for code in sorted(set(written[could_be_code]), key=lambda code: -abs(code)):
        is_code = (written == code)[cells.codes]
        # Codes come in families, such as 997 to 999.
        kin = could_be_code & (np.abs(written - code) <= 4) & (np.sign(written) == np.sign(code))
        beside = flagged | (kin if abs(code) > 2 else written == code)
        rest = data[~beside[cells.codes] & ~np.isnan(data)]
        nearest = written[kin][np.argmin(np.abs(written[kin]))] if abs(code) > 2 else code
        if np.isnan(value := data[is_code][0]):
            continue
        if _stands_apart(code, value * nearest / code, int(is_code.sum()), rest, in_range):
            flagged |= written == code
    return flagged


def _key(source: Field) -> str:
    name = source.variable.name if source.variable else source.headers[0]
    return name if name.isidentifier() and name.isascii() else f'"{name}"'


def _refuse_ticks(source: Field, cells: Cells) -> None:
    used = cells.filled & (cells.counts > 0)
    if np.count_nonzero(used) > 2 or cells.rows.size < LEAST_PEOPLE / 2:
        return
    if cells.counts[~cells.filled].sum() < 0.1 * cells.rows.size:
        return
    marks = set(cells.labels[used].str.lower())
    if len(marks) == 1 and (mark := marks.pop()) in TICKS and not source.spec.codes:
        raise cells.fault(
            used,
            "is the column's only value, and its blanks may mean no or unknown. Under [columns] "
            f'set {_key(source)} = {{ column = "{cells.header}", codes = {{ "{mark}" = "?", "" = '
            '"?" } }, with yes, no or nothing for each ?.',
        )


def refuse_codes(source: Field) -> None:
    """Unless the user has said what is missing."""
    variable, spec = source.variable, source.spec
    if spec.missing is not None or spec.formula or (variable and variable.kind == "date"):
        return
    values, cells = source.read(), source.cells
    if not variable or variable.kind == "flag":
        _refuse_ticks(source, cells)
    if values.kind == "number":
        flagged = _among_numbers(cells, values.data, bool(variable and variable.range))
    elif not variable and not (cells.numbers.unreadable & cells.matches(r"\d")).any():
        written = np.where(cells.counts > 0, cells.numbers.values, np.nan)
        flagged = _are_codes(written) & _are_codes(written[~np.isnan(written)]).all()
    else:
        return
    if flagged.any():
        listed = ", ".join(f"{code:.12g}" for code in np.unique(cells.numbers.values[flagged]))
        raise cells.fault(
            flagged,
            "stands apart from the other values, as a code for missing would. If it is one, "
            f'under [columns] set {_key(source)} = {{ column = "{cells.header}", missing = '
            f"[{listed}] }}, or every_column = {{ missing = [{listed}] }}. If it is a real value, "
            "set missing = [] for the column.",
        )
