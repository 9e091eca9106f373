"""Charts, scaled for a template's SVG. Matplotlib is too slow for a form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from prodroma.cohort.marker_spread import Spread
from prodroma.models.typed_history import Point
from prodroma.report.blocks.marks import Band

LEFT, RIGHT, TOP, BOTTOM = 52, 464, 12, 212


@dataclass(frozen=True)
class Chart:
    """Ticks are a position and its label."""

    line: list[tuple[float, float]]
    band: list[tuple[float, float]]
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    dots: list[tuple[float, float]]
    left: int = LEFT
    right: int = RIGHT
    bottom: int = BOTTOM


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that enclose the range in five steps or so."""
    rough = (high - low or abs(high) or 1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough * (1 - 1e-9))
    first = math.floor(low / step + 1e-9)
    return [k * step for k in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def chart(points: Sequence[Point], is_risk: bool = False, seen: Sequence[Point] = ()) -> Chart:
    """A risk starts from nothing at baseline. `seen` are drawn as dots."""
    if is_risk:
        points = [Point.model_validate({"years": 0, "value": {"estimate": 0}}), *points]
    band = Band.of([point.years for point in points], [point.value for point in points])
    dots = [(point.years, point.value.estimate or 0) for point in seen]
    years, heights = np.vstack([band.outline, *dots]).T
    across = _ticks(years.min(), years.max())
    up = _ticks(heights.min(), heights.max())

    def x(value: float) -> float:
        return round(float(np.interp(value, (across[0], across[-1]), (LEFT, RIGHT))), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (up[0], up[-1]), (BOTTOM, TOP))), 1)

    return Chart(
        line=[(x(year), y(height)) for year, height in band.line],
        band=[(x(year), y(height)) for year, height in band.outline],
        dots=[(x(year), y(height)) for year, height in dots],
        across=[(x(tick), f"{tick:g}") for tick in across],
        up=[(y(tick), f"{100 * tick:g}%" if is_risk else f"{tick:g}") for tick in up],
    )


@dataclass(frozen=True)
class Histogram:
    """Bars are x, width and height in the frame of a `Chart`. `positive` is an x and a width."""

    bars: list[tuple[float, float, float]]
    across: list[tuple[float, str]]
    cutoff: float | None
    positive: tuple[float, float] | None
    bottom: int = BOTTOM
    top: int = TOP


def histogram(spread: Spread) -> Histogram:
    across = _ticks(spread.edges[0], spread.edges[-1])

    def x(value: float) -> float:
        return round(float(np.interp(value, (across[0], across[-1]), (LEFT / 2, RIGHT))), 1)

    scale = (BOTTOM - TOP) / max(spread.counts)
    bars = [
        (x(low), x(high) - x(low), round(count * scale, 1))
        for (low, high), count in zip(pairwise(spread.edges), spread.counts, strict=True)
    ]
    ticks = [(x(tick), f"{tick:g}") for tick in across]
    if spread.source.cutoff is None:
        return Histogram(bars, ticks, None, None)
    cutoff = x(spread.source.cutoff)
    start, end = (cutoff, RIGHT) if spread.source.positive == "above" else (LEFT / 2, cutoff)
    return Histogram(bars, ticks, cutoff, (start, end - start))
