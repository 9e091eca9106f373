"""Figures as SVG and PNG, in the one style that all are drawn in.

Drawing is much of a quick run's time. `savefig` would lay out and draw each format twice, so one
pass draws both.
"""

import struct
import warnings
import zlib
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler

from prodroma.report.blocks.marks import COLOURS, SQUARE
from prodroma.report.blocks.ruler import Ruler
from prodroma.report.blocks.surface import POINTS, Surface

DPI = 300
INCH = 0.0254
UNFILTERED = b"\0"
LONGEST_SHORT_TICK = 5
_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "prodroma",
    # Text is measured once, for both formats.
    "text.hinting": "none",
    # A dollar sign in a column's name is no formula.
    "text.parse_math": False,
}


def _is_plain(canvas: Canvas) -> bool:
    """One square plot, with nothing around it but short ticks and the names of its axes."""
    if tuple(canvas.get_size_inches()) != SQUARE or len(canvas.axes) != 1 or canvas.legends:
        return False
    axes = canvas.axes[0]
    ticks = axes.yaxis.get_major_formatter().format_ticks(list(axes.yaxis.get_majorticklocs()))
    is_narrow = all(len(tick) <= LONGEST_SHORT_TICK for tick in ticks)
    return is_narrow and not axes.get_title() and axes.get_yscale() == "linear"


def _lay_out(canvas: Canvas) -> None:
    """Measuring every label costs as much as drawing, so a plain plot takes fixed margins."""
    canvas.set_layout_engine("none")
    for axes in canvas.axes:
        if axes.axison:
            axes.add_artist(Ruler(axes.xaxis))
            axes.add_artist(Ruler(axes.yaxis))
    if _is_plain(canvas):
        canvas.axes[0].set_position((0.16, 0.125, 0.79, 0.815))
    else:
        ConstrainedLayoutEngine().execute(canvas)


def _png(pixels: np.ndarray) -> bytes:
    """Without the search for a filter for each row, with which Pillow takes 3.5 times as long."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = pixels.shape
    packer = zlib.compressobj(1)
    rows = [packer.compress(UNFILTERED + row.tobytes()) for row in pixels]
    per_metre = round(DPI / INCH)
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            # 8 bits each of red, green, blue and opacity.
            chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)),
            chunk(b"pHYs", struct.pack(">IIB", per_metre, per_metre, 1)),
            chunk(b"IDAT", b"".join(rows) + packer.flush()),
            chunk(b"IEND", b""),
        ]
    )


def render(
    draw: Callable[[Canvas], object], size: tuple[float, float], simulated: bool
) -> tuple[bytes, bytes]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        canvas = Canvas(size, dpi=POINTS, layout="constrained")
        surface = Surface(canvas, DPI)
        draw(canvas)
        if simulated:
            canvas.suptitle("Simulated data", x=0.99, ha="right", fontsize=8, color=COLOURS[1])
        _lay_out(canvas)
        svg, pixels = surface.pictures()
    return svg, _png(pixels)
