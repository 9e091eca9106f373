"""A matplotlib backend that draws each mark twice: in points for SVG, and in pixels."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase, GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox, Transform

POINTS = 72


@lru_cache(4096)
def _extent(text: str, font: FontProperties) -> tuple[float, float, float]:
    """Figures share most of their ticks, and matplotlib would measure them anew for each."""
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)


class _Renderer(RendererBase):
    """The base class breaks collections and meshes into paths."""

    def __init__(self, inches: tuple[float, float], dpi: int) -> None:
        super().__init__()
        self.size, self.zoom = (POINTS * inches[0], POINTS * inches[1]), dpi / POINTS
        self.text = io.StringIO()
        self.svg = RendererSVG(*self.size, self.text, metadata={"Date": None, "Creator": None})
        self.raster = RendererAgg(round(dpi * inches[0]), round(dpi * inches[1]), dpi)

    def _zoomed(self, transform: Transform) -> Affine2D:
        return Affine2D(np.diag([self.zoom, self.zoom, 1]) @ transform.get_matrix())

    def _clipped_in_pixels(self, style: GraphicsContextBase) -> GraphicsContextBase:
        if (clip := style.get_clip_rectangle()) is None:
            return style
        zoomed = self.new_gc()
        zoomed.copy_properties(style)
        zoomed.set_clip_rectangle(Bbox(self.zoom * clip.get_points()))
        return zoomed

    def draw_path(
        self, gc: GraphicsContextBase, path: Path, transform: Transform, rgbFace: Any = None
    ) -> None:
        self.svg.draw_path(gc, path, transform, rgbFace)
        self.raster.draw_path(self._clipped_in_pixels(gc), path, self._zoomed(transform), rgbFace)

    def draw_markers(
        self,
        gc: GraphicsContextBase,
        marker_path: Path,
        marker_trans: Transform,
        path: Path,
        trans: Transform,
        rgbFace: Any = None,
    ) -> None:
        self.svg.draw_markers(gc, marker_path, marker_trans, path, trans, rgbFace)
        marker, places = (marker_path, self._zoomed(marker_trans)), (path, self._zoomed(trans))
        self.raster.draw_markers(self._clipped_in_pixels(gc), *marker, *places, rgbFace)

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        self.svg.draw_text(gc, x, y, s, prop, angle, ismath, mtext)
        at = self.zoom * x, self.zoom * y
        self.raster.draw_text(self._clipped_in_pixels(gc), *at, s, prop, angle, ismath)

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        return _extent(s, prop.copy())

    def get_canvas_width_height(self) -> tuple[float, float]:
        return self.size


class Surface(FigureCanvasBase):
    """For a figure whose unit is the point."""

    def __init__(self, figure: Figure, dpi: int) -> None:
        super().__init__(figure)
        self.renderer = _Renderer(tuple(figure.get_size_inches()), dpi)

    def get_renderer(self) -> RendererBase:
        return self.renderer

    def pictures(self) -> tuple[bytes, np.ndarray]:
        """The SVG file, and the pixels as (rows, columns, RGBA)."""
        renderer = self.renderer
        self.figure.draw(renderer)
        renderer.svg.finalize()
        pixels = np.asarray(renderer.raster.buffer_rgba())
        # A figure is freed late, and the next would need fresh memory.
        del renderer.raster
        return renderer.text.getvalue().encode(), pixels
