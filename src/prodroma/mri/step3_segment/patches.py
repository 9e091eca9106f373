"""Labels and grades from the library patches that are most like a scan's (Coupé et al. 2011)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from prodroma.arrays import Flags, Floats, Ints
from prodroma.mri.step3_segment.lanes import LANES, rows_of_lanes
from prodroma.mri.step3_segment.patch_kernel import LEAST_DISTANCE, describe, search, vote

# A label is stored as the share of a voxel that it fills, out of this.
FULL = 255
# Beyond this many bandwidths past the best match, a weight is under 1e-7 of the best's.
WEIGHTLESS = 16
RETRIES, EASING = 5, 0.95


@dataclass(frozen=True, slots=True, kw_only=True)
class Search:
    """How patches are compared and weighed. Radii are in voxels.

    With `contrast`, the distance is the variance of the patches' difference over the product of
    their SDs (each held above `contrast`), plus `brightness` times the squared difference of their
    means. Without, it is the mean squared difference. A match weighs exp(-d / (beta * least d)).
    """

    templates: int
    patch: int
    window: int
    # Leave out the window's corners.
    rounded: bool = True
    # How many matches each voxel keeps, up to LANES; None keeps all.
    matches: int | None = 16
    beta: float = 1.0
    contrast: float | None = None
    brightness: float = 1.0
    # A candidate's structural similarity must pass this; 0 admits all.
    similarity: float = 0.0
    # Each match votes with its whole patch of labels, not only its centre.
    whole_patch: bool = False


class Fusion(NamedTuple):
    """For each chosen voxel, in C order. `shares` has a column for each label."""

    shares: Floats
    grades: Floats
    least_distances: Floats


def _runs(chosen: Flags, radius: int) -> tuple[Ints, Ints]:
    """Stretches of voxels that need the sum along one, two and three axes, and each plane's
    first."""
    needed = [chosen]
    for axis in (0, 1):
        needed.insert(0, ndimage.maximum_filter1d(needed[0], 2 * radius + 1, axis))
    runs = [
        np.flatnonzero(np.diff(each.ravel(), prepend=False, append=False)).reshape(-1, 2)
        for each in needed
    ]
    planes = np.arange(len(chosen) + 1) * chosen[0].size
    before = np.cumsum([0, *map(len, runs)])
    starts = [before[i] + np.searchsorted(each[:, 0], planes) for i, each in enumerate(runs)]
    return np.concatenate(runs), np.array(starts)


def offsets(radius: int, shape: tuple[int, ...], rounded: bool = False) -> Ints:
    """Steps through a flat volume to the voxels of a cube or ball, the nearest first."""
    steps = np.indices([2 * radius + 1] * 3).reshape(3, -1).T - radius
    lengths = np.linalg.norm(steps, axis=1)
    order = np.argsort(lengths, kind="stable")
    kept = order[lengths[order] <= radius + 0.25] if rounded else order
    return steps[kept] @ np.array([shape[1] * shape[2], shape[2], 1])


class _Comparison:
    """A scan and its templates, cut to the chosen voxels and padded to hold every patch."""

    def __init__(
        self, scan: Floats, images: np.ndarray, labels: np.ndarray, chosen: Flags, how: Search
    ) -> None:
        reach = how.patch + how.window
        (tight,) = ndimage.find_objects(chosen.view(np.int8))
        box = tuple(slice(max(s.start - reach, 0), s.stop + reach) for s in tight)
        short = [
            (max(reach - s.start, 0), max(s.stop + reach - n, 0))
            for s, n in zip(tight, chosen.shape, strict=True)
        ]
        whole, none = slice(None), (0, 0)
        self.how, self.chosen = how, np.pad(chosen[box], short)
        self.scan = np.ascontiguousarray(np.pad(scan[box], short, "edge"), np.float32)
        self.images = np.pad(images[whole, *box], [none, *short], "edge")
        padded = np.pad(labels[whole, *box], [none, *short, none], "edge")
        self.labels = np.ascontiguousarray(padded).reshape(-1, labels.shape[-1])
        self.voxels = np.flatnonzero(self.chosen)

    def run(self, bars: Floats, best: tuple[Floats, Ints, int], tally: tuple[Floats, ...]) -> None:
        how, shape = self.how, self.scan.shape
        patch, contrast = offsets(how.patch, shape), how.contrast or 0.0
        own = self.scan.ravel()[self.voxels[:, None] + patch]
        sds = own.std(axis=1)
        scales = 1 / np.sqrt(sds**2 + contrast**2) if contrast else np.ones_like(sds)
        described = np.stack([own.mean(axis=1), sds, scales], axis=1)
        reached = np.flatnonzero(ndimage.maximum_filter(self.chosen, 2 * how.window + 1))
        runs, run_starts = _runs(self.chosen, how.patch)
        bandwidths, totals, worth = tally
        templates = rows_of_lanes(4, *shape)
        room = rows_of_lanes((2 * how.patch + 2) * shape[1] * shape[2])
        for first in range(0, len(self.images), LANES):
            some = np.moveaxis(self.images[first : first + LANES], 0, -1)
            # An empty lane matches nothing.
            templates[0, ..., some.shape[-1] :] = np.nan
            templates[0, ..., : some.shape[-1]] = some
            describe(templates.reshape(4, -1, LANES), reached, patch, contrast)
            search(
                self.scan.ravel(),
                described,
                templates.reshape(4, -1, LANES),
                first,
                runs,
                run_starts,
                (how.patch, shape[2], shape[1] * shape[2]),
                offsets(how.window, shape, how.rounded),
                (float(how.brightness), float(how.similarity)),
                bars,
                best,
                (bandwidths, totals, self.labels, worth),
                room,
            )

    def no_matches(self) -> tuple[Floats, Ints]:
        """An empty place points at the first template, and has no weight."""
        distances, places = (
            rows_of_lanes(self.voxels.size, kind=k) for k in (np.float32, np.int32)
        )
        distances[:], places[:] = np.inf, self.voxels[:, None]
        return distances, places


def fuse(
    scan: Floats,
    images: np.ndarray,
    labels: np.ndarray,
    chosen: Flags,
    how: Search,
    worth: Floats | None = None,
    retries: int = RETRIES,
) -> Fusion:
    """`images` is (templates, *scan.shape); `labels` is uint8 with one more axis, for each label.

    `worth` is each template's grading value. A voxel with no candidate is tried again with a lower
    bar on similarity, and at last with none.
    """
    worth = np.zeros(len(images)) if worth is None else worth.astype(np.float64)
    if not chosen.any():
        return Fusion(np.zeros((0, labels.shape[-1])), np.zeros(0), np.zeros(0))
    compared = _Comparison(scan, images, labels, chosen, how)
    count, size = compared.voxels.size, compared.scan.size
    best, kept = compared.no_matches(), how.matches or 1
    totals = np.zeros((count, 2 + labels.shape[-1]))
    compared.run(best[0][:, 0].copy(), (*best, kept), (np.ones(count), totals, worth))
    distances, places = best[0][:, :kept].copy(), best[1][:, :kept].copy()
    unmatched = np.isinf(distances[:, 0])
    distances[unmatched] = 1
    distances = np.maximum(distances, LEAST_DISTANCE)
    least = distances[:, 0].copy()
    bandwidths = how.beta * least.astype(np.float64)
    if how.matches is None:
        bars = (least + WEIGHTLESS * bandwidths).astype(np.float32)
        compared.run(bars, (*best, 0), (bandwidths, totals, worth))
        totals[unmatched, 0] = 1
        grades, votes = totals[:, 1] / totals[:, 0], np.delete(totals, 1, axis=1)
    else:
        weights = np.exp((least[:, None] - distances) / (how.beta * least[:, None]))
        weights /= weights.sum(axis=1, keepdims=True)
        grades = (weights * worth[places // size]).sum(axis=1)
        votes = np.zeros((size, 1 + labels.shape[-1]), np.float32)
        patch = offsets(how.patch * how.whole_patch, compared.scan.shape)
        vote(compared.voxels, places, weights, compared.labels, patch, votes)
        votes = votes[compared.voxels]
    fusion = Fusion(votes[:, 1:] / (FULL * votes[:, :1]), grades, least)
    if unmatched.any() and how.similarity:
        again = chosen.copy()
        again[chosen] = unmatched
        eased = replace(how, similarity=how.similarity * EASING * (retries > 1))
        retried = fuse(scan, images, labels, again, eased, worth, retries - 1)
        for whole, part in zip(fusion, retried, strict=True):
            whole[unmatched] = part
    return fusion


def closest(scan: Floats, images: np.ndarray, among: Flags, within: Flags, count: int) -> Ints:
    """The templates of least mean squared difference from the scan, on a sample of the voxels."""
    candidates, voxels = np.flatnonzero(among), np.flatnonzero(within)
    voxels = voxels[:: voxels.size // 4000 + 1]
    sampled = images.reshape(len(images), -1)[np.ix_(candidates, voxels)].astype(np.float32)
    differences = np.square(sampled - scan.ravel()[voxels]).sum(axis=1)
    return candidates[np.argsort(differences, kind="stable")[:count]]
