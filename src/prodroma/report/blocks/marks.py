"""What several figures draw: a line with its band, dots with their intervals, panels."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from prodroma.arrays import Floats
from prodroma.stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure

    Canvas = Figure
else:
    Axes = Canvas = Any

# Okabe and Ito's colours, which stay apart for most colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
GREY = "#8a929b"
SQUARE = (4.4, 3.9)
WIDE = (8.0, 3.6)
MOST_IN_A_CORNER = 3


@dataclass(frozen=True)
class Band:
    """A line within its band. With `steps`, each value holds until the next."""

    x: ArrayLike
    y: ArrayLike
    low: ArrayLike
    high: ArrayLike
    label: str = ""
    steps: bool = False

    @classmethod
    def of(
        cls, x: ArrayLike, values: Sequence[Estimate], label: str = "", steps: bool = False
    ) -> Self:
        y, low, high = np.array([(v.estimate, v.low, v.high) for v in values], dtype=float).T
        return cls(x, y, low, high, label, steps)

    def _points(self, heights: ArrayLike) -> Floats:
        x, y = np.asarray(self.x, dtype=float), np.asarray(heights, dtype=float)
        if self.steps:
            x, y = x.repeat(2)[1:], y.repeat(2)[:-1]
        return np.column_stack([x, y])[np.isfinite(y)]

    @property
    def line(self) -> Floats:
        """As (points, 2)."""
        return self._points(self.y)

    @property
    def outline(self) -> Floats:
        """Along the lower edge and back along the upper. A missing bound lies on the line."""
        low, high = np.fmin(self.low, self.y), np.fmax(self.high, self.y)
        return np.vstack([self._points(low), self._points(high)[::-1]])

    def draw(self, axes: Axes, colour: str = COLOURS[0]) -> None:
        axes.fill(*self.outline.T, color=colour, alpha=0.15, linewidth=0)
        axes.plot(*self.line.T, "-", color=colour, label=short(self.label))


def bands(axes: Axes, lines: Iterable[Band]) -> None:
    for line, colour in zip(lines, cycle(COLOURS)):
        line.draw(axes, colour)


def trade_off(
    axes: Axes, cutoffs: ArrayLike, sensitivity: ArrayLike, specificity: ArrayLike
) -> None:
    axes.plot(cutoffs, sensitivity, label="Sensitivity")
    axes.plot(cutoffs, specificity, label="Specificity")
    axes.set(xlabel="Cut-off", xlim=(0, 1), ylim=(0, 1.01))
    percent(axes)
    axes.legend()


def legend(
    canvas: Canvas, axes: Axes, where: Literal["upper left", "upper right", "lower right"]
) -> None:
    """Within the axes while it is short, and else beneath them."""
    handles, labels = axes.get_legend_handles_labels()
    if len(labels) <= MOST_IN_A_CORNER:
        axes.legend(loc=where)
    else:
        canvas.legend(handles, labels, loc="outside lower center", ncols=2, fontsize=7.5)


def short(label: str, width: int = 48) -> str:
    if " " in label[:width]:
        return textwrap.shorten(label, width, placeholder="…")
    return label[:width]


def percent(axes: Axes, which: str = "xy") -> None:
    for letter in which:
        getattr(axes, f"{letter}axis").set_major_formatter("{x:.0%}")


def panels(canvas: Canvas, count: int, sharey: bool = False) -> list[Axes]:
    """In rows of three, or two by two."""
    across = 2 if count == 4 else min(count, 3)
    grid = canvas.subplots(math.ceil(count / across), across, sharey=sharey, squeeze=False).ravel()
    for spare in grid[count:]:
        spare.remove()
    return list(grid[:count])


def panels_size(count: int) -> tuple[float, float]:
    return 5.6 if count in (2, 4) else WIDE[0], 0.3 + 2.6 * math.ceil(count / 3)


def rows_size(count: int, width: float = WIDE[0]) -> tuple[float, float]:
    return width, 1.0 + 0.25 * count


def interval_rows(
    axes: Axes, rows: Sequence[tuple[str, Estimate]], label: str, chance: float | None
) -> None:
    """A dot with its interval on each row, the first on top."""
    from matplotlib.ticker import FixedFormatter, FixedLocator

    values = np.array([(v.estimate, v.low, v.high) for _, v in rows], dtype=float).reshape(-1, 3)
    heights = np.arange(len(rows))
    axes.hlines(heights, values[:, 1], values[:, 2], color=COLOURS[0])
    axes.plot(values[:, 0], heights, "o", color=COLOURS[0], markersize=5)
    if chance is not None:
        axes.axvline(chance, color=GREY, linestyle=":")
    # `set_yticks` would make a tick for each row, and one is enough for a `Ruler`.
    axes.yaxis.set_major_locator(FixedLocator(heights.tolist()))
    axes.yaxis.set_major_formatter(FixedFormatter([short(name, 70) for name, _ in rows]))
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=label)


def flow_box(axes: Axes, x: float, y: float, words: str, is_aside: bool = False) -> None:
    colour, side = ("white", "left") if is_aside else ("#e7f1f8", "center")
    box = {"boxstyle": "round,pad=0.45", "facecolor": colour, "edgecolor": GREY}
    axes.text(x, y, words, ha=side, va="center", bbox=box)


def flow_arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=arrow)
