"""The patch search, compiled. Volumes are flat; `patches.py` lays them out and checks shapes."""

import numpy as np
from numpy import float32, uint64

from prodroma.arrays import Floats, Ints
from prodroma.compiled import kernel
from prodroma.compiled.instructions import lowest_set_bit
from prodroma.mri.step3_segment.lanes import LANES, keep_sorted, lanes_below, load, spread, store

# Added above and below each fraction of the structural similarity.
STEADYING = 1e-4
LEAST_DISTANCE = 1e-4


@kernel
def describe(templates: Floats, voxels: Ints, patch: Ints, contrast: float) -> None:
    """Fills in the mean, SD and scale of the patches round these voxels, for `search`."""
    image = templates[0]
    means = templates[1]
    sds = templates[2]
    scales = templates[3]
    share, floor = spread(1 / patch.size), float32(contrast**2)
    for at in voxels:
        total = squares = spread(0)
        for offset in patch:
            value = load(image, at + offset)
            total = total + value
            squares = squares + value * value
        mean = total * share
        store(means, at, mean)
        store(sds, at, squares * share - mean * mean)
        for lane in range(LANES):
            variance = max(sds[at, lane], float32(0))
            sds[at, lane] = np.sqrt(variance)
            scales[at, lane] = float32(1) / np.sqrt(variance + floor) if floor else float32(1)


@kernel
def search(
    scan: Floats,
    described: Floats,
    templates: Floats,
    first: int,
    runs: Ints,
    run_starts: Ints,
    geometry: tuple[int, int, int],
    shifts: Ints,
    rule: tuple[float, float],
    bars: Floats,
    best: tuple[Floats, Ints, int],
    tally: tuple[Floats, Floats, np.ndarray, Floats],
    room: Floats,
) -> None:
    """Compare the patch round each chosen voxel with the shifted patches of LANES templates.

    `templates` is (4, voxels, LANES): intensities, then their patches' means, SDs and scales.
    `described` has those three for each chosen voxel of the scan. A patch's products are summed
    along one axis at a time, so that neighbours share the work; `runs` lists, plane by plane, the
    voxels that need each of the three sums.

    A match counts if its distance is under the voxel's bar. It then enters `best`, the sorted
    distances and places and how many of them to keep; or, if none, is added to `tally` with its
    weight. `room` is for the sums of a patch's width in planes, and one more.
    """
    radius, row, plane = geometry
    brightness, least_similarity = rule
    distances, places, matches = best
    bandwidths, totals, labels, worth = tally
    image = templates[0]
    means = templates[1]
    sds = templates[2]
    scales = templates[3]
    width = 2 * radius + 1
    along_rows = room[:plane]
    ring = room[plane:]
    found = np.empty((1, LANES), np.float32)
    share = spread(1 / width**3)
    zero = spread(0)
    steady = spread(STEADYING)
    for shift in shifts:
        voxel = 0
        for z in range(run_starts.shape[1] - 1):
            for run in range(run_starts[0, z], run_starts[0, z + 1]):
                start, stop = runs[run, 0], runs[run, 1]
                total = zero
                for at in range(start - radius, start + radius):
                    total = total + spread(scan[uint64(at)]) * load(image, at + shift)
                for at in range(start, stop):
                    ahead, behind = at + radius, at - radius
                    total = total + spread(scan[uint64(ahead)]) * load(image, ahead + shift)
                    store(along_rows, at - z * plane, total)
                    total = total - spread(scan[uint64(behind)]) * load(image, behind + shift)
            slot = (z % width - z) * plane
            for run in range(run_starts[1, z], run_starts[1, z + 1]):
                for at in range(runs[run, 0], runs[run, 1]):
                    total = zero
                    for step in range(-radius, radius + 1):
                        total = total + load(along_rows, at - z * plane + step * row)
                    store(ring, at + slot, total)
            centre = z - radius
            if centre < 0:
                continue
            for run in range(run_starts[2, centre], run_starts[2, centre + 1]):
                for at in range(runs[run, 0], runs[run, 1]):
                    total = zero
                    for step in range(width):
                        total = total + load(ring, at + (step - centre) * plane)
                    v = uint64(voxel)
                    voxel += 1
                    mean, other_mean = spread(described[v, 0]), load(means, at + shift)
                    sd, other_sd = spread(described[v, 1]), load(sds, at + shift)
                    covariance = total * share - mean * other_mean
                    variances = sd * sd + other_sd * other_sd
                    scale = spread(described[v, 2]) * load(scales, at + shift)
                    step_up = mean - other_mean
                    distance = (variances - covariance - covariance) * scale
                    distance = distance + spread(brightness) * step_up * step_up
                    hits = lanes_below(distance, spread(bars[v]))
                    if not hits:
                        continue
                    if least_similarity:
                        squares = mean * mean + other_mean * other_mean
                        hits &= lanes_below(
                            spread(least_similarity) * (squares + steady) * (variances + steady),
                            ((mean + mean) * other_mean + steady) * ((sd + sd) * other_sd + steady),
                        )
                    store(found, 0, distance)
                    while hits:
                        lane = lowest_set_bit(hits)
                        hits &= hits - uint64(1)
                        place = (first + lane) * scan.size + at + shift
                        if not matches:
                            weight = np.exp(-max(found[0, lane], LEAST_DISTANCE) / bandwidths[v])
                            totals[v, 0] += weight
                            totals[v, 1] += weight * worth[first + lane]
                            for part in range(labels.shape[1]):
                                totals[v, 2 + part] += weight * labels[place, part]
                        else:
                            keep_sorted(distances, places, v, found[0, lane], place)
                    if matches:
                        bars[v] = distances[v, matches - 1]


@kernel
def vote(
    voxels: Ints, places: Ints, weights: Floats, labels: np.ndarray, patch: Ints, votes: Floats
) -> None:
    """Each match adds its labels at the offsets `patch`; the first column counts the weight."""
    for v in range(voxels.size):
        for offset in patch:
            target = uint64(voxels[v] + offset)
            votes[target, 0] += 1
            for part in range(labels.shape[1]):
                total = float32(0)
                for k in range(places.shape[1]):
                    total += weights[v, k] * labels[uint64(places[v, k] + offset), part]
                votes[target, 1 + part] += total
