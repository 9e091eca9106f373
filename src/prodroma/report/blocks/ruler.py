"""An axis's ticks and name, drawn with one tick that is moved along it.

Matplotlib makes five artists for each tick and measures them a dozen times, which is half of the
time that a figure takes.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axis import Axis, Tick, XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text
from matplotlib.transforms import Bbox

# In points, between the ticks' labels and the axis's name.
GAP = 4


class Ruler(Artist):
    """It hides the axis, and takes its place. The first tick's style stands for all."""

    def __init__(self, axis: Axis) -> None:
        super().__init__()
        self.axis, self.is_across = axis, isinstance(axis, XAxis)
        self.set(clip_on=False, zorder=axis.get_zorder())
        axis.set_visible(False)

    def _ticks(self) -> list[tuple[Tick, float, str]]:
        axis, found = self.axis, []
        low, high = sorted(axis.get_view_interval())
        slack = 1e-9 * (high - low)
        for places, formatter, made in (
            (axis.get_majorticklocs(), axis.get_major_formatter(), axis.get_major_ticks),
            (axis.get_minorticklocs(), axis.get_minor_formatter(), axis.get_minor_ticks),
        ):
            for place, label in zip(places, formatter.format_ticks(list(places)), strict=True):
                if low - slack <= place <= high + slack:
                    found.append((made(1)[0], place, label))
        return found

    def _labels(self, ticks: list[tuple[Tick, float, str]]) -> Iterator[Text]:
        for tick, place, label in ticks:
            (tick.label1.set_x if self.is_across else tick.label1.set_y)(place)
            tick.label1.set_text(label)
            yield tick.label1

    def _name_beyond(self, ticks: list[tuple[Tick, float, str]], renderer: RendererBase) -> Bbox:
        """Puts the name outside the labels, and returns the room that they and the plot take."""
        axis, plot = self.axis, self.axis.axes.bbox
        labelled = [each for each in ticks if each[0].label1.get_visible()]

        def size(entry: tuple[Tick, float, str]) -> tuple[int, float]:
            font, lines = entry[0].label1.get_fontproperties(), entry[2].split("\n")
            widths = [renderer.get_text_width_height_descent(s, font, False)[0] for s in lines if s]
            return len(lines) if self.is_across else 0, max(widths, default=0)

        outermost = [*labelled[:1], *labelled[-1:], *sorted(labelled, key=size)[-1:]]
        boxes = [label.get_window_extent(renderer) for label in self._labels(outermost)]
        room = Bbox.union([plot, *boxes])
        if self.is_across:
            axis.set_label_coords(0.5, (room.y0 - GAP - plot.y0) / plot.height)
            axis.offsetText.set_y(room.y0 - GAP)
        else:
            axis.set_label_coords((room.x0 - GAP - plot.x0) / plot.width, 0.5)
            axis.offsetText.set_y(plot.y1 + GAP)
        axis.offsetText.set_text(axis.get_major_formatter().get_offset())
        return room

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        """For the layout. A name that is longer than the plot may overhang it."""
        assert renderer
        room = self._name_beyond(self._ticks(), renderer)
        name = self.axis.label.get_window_extent(renderer)
        outer = [(room.x0, name.y0) if self.is_across else (name.x0, room.y0)]
        boxes = [room, Bbox(np.array(outer * 2))] if self.axis.label.get_text() else [room]
        if self.axis.offsetText.get_text():
            boxes.append(self.axis.offsetText.get_window_extent(renderer))
        return Bbox.union(boxes)

    def draw(self, renderer: RendererBase) -> None:
        ticks = self._ticks()
        self._name_beyond(ticks, renderer)
        for tick, alike in groupby(ticks, key=lambda each: each[0]):
            along = np.array([place for _, place, _ in alike])
            tick.tick1line.set_data((along, 0 * along) if self.is_across else (0 * along, along))
            tick.tick1line.draw(renderer)
        for label in self._labels(ticks):
            label.draw(renderer)
        self.axis.label.draw(renderer)
        self.axis.offsetText.draw(renderer)
