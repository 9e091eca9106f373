"""A figure with its caption, and the one style that all are drawn in."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.rcsetup import cycler
from matplotlib.ticker import PercentFormatter

from prodroma.stats.estimate import Estimate

# Okabe and Ito's colours, which stay apart for most colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
GREY = "#8a929b"
SQUARE, WIDE = (4.4, 3.9), (8.0, 3.6)
_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "prodroma",
    # A dollar sign in a column's name is no formula.
    "text.parse_math": False,
}


@dataclass
class Figure:
    name: str
    caption: str
    draw: Callable[[Canvas], object]
    size: tuple[float, float] = SQUARE
    # It shows several analyses, so its caption names none.
    overlays: bool = False

    def render(self, simulated: bool) -> tuple[bytes, bytes]:
        """As SVG, and as PNG at 300 dots an inch."""
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
            canvas = Canvas(self.size, layout="constrained")
            self.draw(canvas)
            if simulated:
                canvas.suptitle("Simulated data", x=0.99, ha="right", fontsize=8, color=COLOURS[1])
            svg, png = io.BytesIO(), io.BytesIO()
            canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            canvas.set_layout_engine("none")
            canvas.savefig(png, format="png", dpi=300, pil_kwargs={"compress_level": 1})
        return svg.getvalue(), png.getvalue()


def short(label: str, width: int = 48) -> str:
    return (
        textwrap.shorten(label, width, placeholder="…") if " " in label[:width] else label[:width]
    )


def percent(axes: Axes, which: str = "xy") -> None:
    for axis in (getattr(axes, f"{letter}axis") for letter in which):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))


def rows_size(count: int, width: float = WIDE[0]) -> tuple[float, float]:
    return width, 1.0 + 0.25 * count


def interval_rows(
    axes: Axes, rows: Sequence[tuple[str, Estimate]], label: str, chance: float | None
) -> None:
    """A dot with its interval on each row, the first on top."""
    for position, (_, figure) in enumerate(rows):
        if figure.low is not None and figure.high is not None:
            axes.plot([figure.low, figure.high], [position, position], "-", color=COLOURS[0])
        if figure.estimate is not None:
            axes.plot(figure.estimate, position, "o", color=COLOURS[0], markersize=5)
    if chance is not None:
        axes.axvline(chance, color=GREY, linestyle=":")
    axes.set_yticks(range(len(rows)), [short(name, 70) for name, _ in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=label)
