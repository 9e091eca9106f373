"""Convolutions of 3³ taps over a list of voxels, compiled. Each has LANES channels in and out.

`neighbours` has a row for each voxel, in a multiple of four, with the row of `signal` that each
tap reads. Four voxels at a time keep the processor's multipliers busy.
"""

from numpy import uint64

from prodroma.arrays import Floats, Ints
from prodroma.compiled import inlined, kernel
from prodroma.mri.step3_segment.lanes import LANES, load, spread, store

TAPS = 27
TOGETHER = 4


@inlined
def _rows_read(neighbours: Ints, v: int, tap: int) -> tuple[uint64, uint64, uint64, uint64]:
    return (
        uint64(neighbours[v, tap]),
        uint64(neighbours[v + 1, tap]),
        uint64(neighbours[v + 2, tap]),
        uint64(neighbours[v + 3, tap]),
    )


@kernel
def convolve(signal: Floats, neighbours: Ints, weights: Floats, out: Floats) -> None:
    """Adds to `out`. `weights` has a row for each tap and channel of `signal`."""
    for v in range(0, len(neighbours), TOGETHER):
        a, b, c, d = load(out, v), load(out, v + 1), load(out, v + 2), load(out, v + 3)
        for tap in range(TAPS):
            i, j, k, m = _rows_read(neighbours, v, tap)
            for channel in range(LANES):
                weight = load(weights, tap * LANES + channel)
                a = a + weight * spread(signal[i, channel])
                b = b + weight * spread(signal[j, channel])
                c = c + weight * spread(signal[k, channel])
                d = d + weight * spread(signal[m, channel])
        store(out, v, a)
        store(out, v + 1, b)
        store(out, v + 2, c)
        store(out, v + 3, d)


@kernel
def weight_slopes(signal: Floats, neighbours: Ints, errors: Floats, out: Floats) -> None:
    """Adds to `out` the gradient by the weights, given `errors`, that by the convolution."""
    for v in range(0, len(neighbours), TOGETHER):
        a, b, c, d = load(errors, v), load(errors, v + 1), load(errors, v + 2), load(errors, v + 3)
        for tap in range(TAPS):
            i, j, k, m = _rows_read(neighbours, v, tap)
            for channel in range(LANES):
                row = tap * LANES + channel
                total = load(out, row) + a * spread(signal[i, channel])
                total = total + b * spread(signal[j, channel])
                total = total + c * spread(signal[k, channel])
                store(out, row, total + d * spread(signal[m, channel]))
