"""The quality page of a batch of scans, and its pictures. They show the brain only."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image
from scipy import ndimage

from prodroma.arrays import Floats
from prodroma.mri.step4_measure.doubts import Scan
from prodroma.mri.step4_measure.scan import View
from prodroma.notices import NOT_A_DEVICE

COLOURS = {"hippocampus": (255, 194, 10), "entorhinal": (64, 200, 255), "brain": (255, 110, 180)}
HEIGHT = 170
WHITE = 215
_ORDER = {"failed": 0, "doubtful": 1, "ok": 2}


def _enlarged(plane: Floats, size: tuple[int, int], how: Image.Resampling) -> Floats:
    upright = np.ascontiguousarray(plane.T[::-1], np.float32)
    return np.asarray(Image.fromarray(upright).resize(size, how))


def _panel(view: View, axis: int, at: int) -> np.ndarray:
    plane = np.moveaxis(view.image, axis, 0)[at]
    size = round(HEIGHT * plane.shape[0] / plane.shape[1]), HEIGHT
    grey = (_enlarged(plane, size, Image.Resampling.BICUBIC) * 255 / WHITE).clip(0, 255)
    pixels = np.repeat(grey.astype(np.uint8)[..., None], 3, axis=-1)
    for name, shares in view.shares.items():
        inside = _enlarged(np.moveaxis(shares, axis, 0)[at], size, Image.Resampling.BILINEAR) > 0.45
        pixels[inside & ~ndimage.binary_erosion(inside)] = COLOURS[name]
    return np.pad(pixels, [(0, 0), (0, 4), (0, 0)], constant_values=255)


def _panels(name: str, view: View) -> list[np.ndarray]:
    if name == "head":
        return [_panel(view, 1, 52), _panel(view, 2, 48)]
    centres = [ndimage.center_of_mass(shares + 1e-9) for shares in view.shares.values()]
    return [_panel(view, 0, round(centres[0][0])), *(_panel(view, 1, round(c[1])) for c in centres)]


def picture(views: dict[str, View]) -> bytes:
    """One strip: a sagittal and a coronal slice or two of each side, then the whole brain."""
    strip = np.hstack([panel for name, view in views.items() for panel in _panels(name, view)])
    Image.fromarray(strip).save(sink := io.BytesIO(), "WEBP", quality=88, method=2)
    return sink.getvalue()


def _figures(scan: Scan) -> list[str]:
    if not (measures := scan.measures):
        return []
    figures = []
    for name, volume in sorted(measures.volumes.items(), key=lambda pair: "ent" in pair[0]):
        parts = [] if measures.is_scaled else [f"{volume:,.0f} mm³"]
        if name in measures.grades:
            parts.append(f"grade {measures.grades[name]:+z.2f}".replace("-", "−"))
        if parts:
            figures.append(f"{name.replace('_', ' ').capitalize()} {', '.join(parts)}")
    if measures.icv:
        figures.append(f"Intracranial volume {measures.icv / 1000:,.0f} mL")
    return figures


def quality_page(title: str, scans: Sequence[Scan], notes: Sequence[str]) -> bytes:
    """Failed scans, then doubtful ones, then the rest from the least like the library."""
    ranked = sorted(
        scans, key=lambda s: (_ORDER[s.status], s.measures.correlation if s.measures else 0)
    )
    measured = [scan.measures for scan in scans if scan.measures]
    names = [name for measures in measured[:1] for name in measures.volumes]
    if any(measures.brain_volume for measures in measured):
        names.append("brain")
    pages = Environment(loader=PackageLoader("prodroma.report"), autoescape=True)
    return (
        pages.get_template("scans.html")
        .render(
            title=title,
            scans=[(s, _figures(s), base64.b64encode(s.picture or b"").decode()) for s in ranked],
            counts={status: sum(s.status == status for s in scans) for status in _ORDER},
            colours={k: rgb for k, rgb in COLOURS.items() if any(n.endswith(k) for n in names)},
            has_sides=any(name.startswith(("left", "right")) for name in names),
            simulated=any(measures.simulated for measures in measured),
            notes=notes,
            not_a_device=NOT_A_DEVICE,
        )
        .encode()
    )
