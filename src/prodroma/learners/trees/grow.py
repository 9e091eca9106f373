"""The tree grower that every tree learner uses.

A tree is grown on the rows that have weight, and routes `queries` to its leaves as it grows.
Each node draws from a random stream of its own, so a tree grown only along the paths of a few
queries is exactly part of the whole tree.

Indices are unsigned in the inner loops, which spares numba its test for a negative index.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from prodroma.arrays import Floats, Ints
from prodroma.compiled import below, branch_random, inlined, kernel, lowest_set_bit, next_random
from prodroma.learners.trees.bins import MOST_BINS, Bins

# How a cut is judged. For two classes, the fall in variance is half the fall in Gini impurity.
VARIANCE, RANDOM_CUT, GAIN_RATIO, UNIT_VOTES = range(4)
UNLIMITED = 1 << 30
LEAF = -1
TINY = 1e-10

# Columns of `Tree.links` and `Tree.measures`. A right child follows its left sibling.
COLUMN, LEFT, PARENT, DEPTH, START, END, QUERY_START, QUERY_END, CUT = range(9)
THRESHOLD, WEIGHT, TOTAL, GAIN = range(4)

# Row c has bit c set, across four words.
_BIT = np.packbits(np.eye(MOST_BINS, dtype=bool), axis=1, bitorder="little").view("<u8")


class Growth(NamedTuple):
    """Sizes are in weight. With `most_splits`, the best leaf is split first."""

    rule: int
    columns_tried: int
    least_to_split: float = 0.0
    least_in_leaf: float = 0.0
    most_depth: int = UNLIMITED
    most_splits: int = UNLIMITED
    # Stop at a node whose targets are all 0 or all 1.
    two_classes: bool = True


class Tree(NamedTuple):
    """The last tree grown, what it is grown from, and the room to grow it in."""

    links: Ints
    measures: Floats
    # Set by the caller: each row's weight and its weight times its target, the columns that may
    # be split on, and the queries to route.
    mass: Floats
    allowed_columns: Ints
    queries: np.ndarray
    leaf_of_query: Ints
    streams: np.ndarray
    open_nodes: Ints
    rows: np.ndarray
    shuffled_columns: Ints
    histogram: Floats
    ratios: Floats


@kernel
def new_tree(n_columns: int, n_rows: int, n_queries: int) -> Tree:
    n_nodes = 2 * n_rows + 1
    return Tree(
        np.empty((n_nodes, 9), np.int64),
        np.empty((n_nodes, 4)),
        np.empty((n_rows, 2)),
        np.arange(n_columns),
        np.arange(n_queries).astype(np.uint32),
        np.empty(n_queries, np.int64),
        np.empty(n_nodes, np.uint64),
        np.empty(n_nodes, np.int64),
        np.empty(n_rows + 1, np.uint32),
        np.empty(n_columns, np.int64),
        np.zeros((MOST_BINS, 2)),
        np.empty((n_columns, 3)),
    )


@inlined
def _x_log2(x: float) -> float:
    """x log2(x) to about 7 digits, from the float's exponent and a short series."""
    bits = np.float64(max(x, TINY)).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    u = t * t
    return x * (exponent + t * (2.885390082 + u * (0.961796694 + u * (0.577078016 + u * 0.4198))))


@inlined
def _information(weight: float, total: float) -> float:
    """Weight times entropy, in bits."""
    return _x_log2(weight) - _x_log2(total) - _x_log2(weight - total)


@inlined
def _variance_gain(left_weight: float, left_total: float, weight: float, total: float) -> float:
    imbalance = left_total * weight - total * left_weight
    return imbalance * imbalance / (left_weight * (weight - left_weight) * weight)


@kernel
def grow(
    bins: Bins,
    x_query: Floats,
    growth: Growth,
    tree: Tree,
    n_columns: int,
    n_queries: int,
    whole: bool,
    stream: Any,
) -> int:
    """Grow from the first `n_columns` allowed columns; returns the number of nodes.

    Unless `whole`, a node that none of the first `n_queries` queries reaches stays a leaf.
    One function, since a call that passes these arrays costs as much as a small node.
    """
    codes, lowest, highest = bins
    links, measures, mass, allowed, queries, leaf_of_query = tree[:6]
    streams, open_nodes, rows, shuffled, histogram, ratios = tree[6:]
    rule, least = growth.rule, max(growth.least_in_leaf - TINY, TINY)

    n_rows, weight, total = 0, 0.0, 0.0
    for row in range(len(mass)):
        rows[uint64(n_rows)] = row
        n_rows += mass[row, 0] > 0.0
        weight += mass[row, 0]
        total += mass[row, 1]
    links[0, PARENT], links[0, DEPTH], links[0, START], links[0, END] = LEAF, 0, 0, n_rows
    links[0, QUERY_START], links[0, QUERY_END] = 0, n_queries
    measures[0, WEIGHT], measures[0, TOTAL], streams[0] = weight, total, stream

    n_nodes, n_judged, n_open = 1, 0, 0
    while True:
        is_full = n_nodes // 2 >= growth.most_splits
        while n_judged < n_nodes:
            node = uint64(n_judged)
            n_judged += 1
            links[node, LEFT] = LEAF
            start, end = uint64(links[node, START]), uint64(links[node, END])
            weight, total = measures[node, WEIGHT], measures[node, TOTAL]
            if (
                is_full
                or end - start < 2
                or links[node, DEPTH] >= growth.most_depth
                or weight < max(growth.least_to_split - TINY, 2 * least)
                or (growth.two_classes and min(total, weight - total) < TINY)
                or not (whole or links[node, QUERY_END] > links[node, QUERY_START])
            ):
                continue

            # Find the node's best cut.
            state = streams[node]
            for k in range(n_columns):
                shuffled[k] = allowed[k]
            n_tried = min(growth.columns_tried, n_columns)
            best_gain, best_column, best_cut, threshold = TINY, -1, 0, np.nan
            before = _information(weight, total) if rule == GAIN_RATIO else 0.0
            for k in range(n_tried):
                if n_tried < n_columns:
                    state = next_random(state)
                    other = uint64(k + below(state, n_columns - k))
                    shuffled[k], shuffled[other] = shuffled[other], shuffled[k]
                column = uint64(shuffled[k])
                left_weight = left_total = 0.0

                if rule == RANDOM_CUT:
                    first, last = MOST_BINS, 0
                    for i in range(start, end):
                        code = int64(codes[column, rows[i]])
                        first, last = min(first, code), max(last, code)
                    if first == last:
                        continue
                    state = next_random(state)
                    low, high = highest[column, uint64(first)], lowest[column, uint64(last)]
                    drawn = low + (high - low) * (below(state, UNLIMITED) / UNLIMITED)
                    cut, span = first, last - first
                    while span > 1:
                        half = span >> 1
                        cut += half * (highest[column, uint64(cut + half)] <= drawn)
                        span -= half
                    for i in range(start, end):
                        row = rows[i]
                        goes_left = codes[column, row] <= cut
                        left_weight += goes_left * mass[row, 0]
                        left_total += goes_left * mass[row, 1]
                    gain = _variance_gain(left_weight, left_total, weight, total)
                    if gain > best_gain and min(left_weight, weight - left_weight) >= least:
                        best_gain, best_column, best_cut, threshold = (
                            gain,
                            int64(column),
                            cut,
                            drawn,
                        )
                    continue

                bits0 = bits1 = bits2 = bits3 = uint64(0)
                for i in range(start, end):
                    row = rows[i]
                    slot = codes[column, row]
                    histogram[slot, 0] += mass[row, 0]
                    histogram[slot, 1] += mass[row, 1]
                    bits0 |= _BIT[slot, 0]
                    bits1 |= _BIT[slot, 1]
                    bits2 |= _BIT[slot, 2]
                    bits3 |= _BIT[slot, 3]
                # A gain's last byte carries its cut, so that one maximum finds both, unbranched.
                best_key, n_cuts, best_left, offset = 0, 0, 0.0, 0
                while bits0 | bits1 | bits2 | bits3:
                    while bits0:
                        cut = offset + lowest_set_bit(bits0)
                        bits0 &= bits0 - uint64(1)
                        left_weight += histogram[uint64(cut), 0]
                        left_total += histogram[uint64(cut), 1]
                        histogram[uint64(cut), 0] = histogram[uint64(cut), 1] = 0.0
                        fits = min(left_weight, weight - left_weight) >= least
                        if rule == VARIANCE:
                            gain = _variance_gain(left_weight, left_total, weight, total)
                        elif rule == UNIT_VOTES:
                            gain = abs(2.0 * left_total - total)
                        elif fits:
                            gain = before - _information(left_weight, left_total)
                            gain -= _information(weight - left_weight, total - left_total)
                            n_cuts += 1
                            if gain > np.int64(best_key).view(np.float64):
                                best_left = left_weight
                        key = (np.float64(gain).view(np.int64) & -256) | (255 - cut)
                        best_key = max(best_key, key & -int64(fits))
                    bits0, bits1, bits2, bits3, offset = bits1, bits2, bits3, uint64(0), offset + 64
                gain, cut = np.int64(best_key & -256).view(np.float64), 255 - (best_key & 255)
                if rule == GAIN_RATIO:
                    # Quinlan's charge for having chosen among many cuts.
                    ratios[k, 0], ratios[k, 1] = gain - np.log2(max(n_cuts, 1)), cut
                    ratios[k, 2] = ratios[k, 0] / max(_information(weight, best_left), TINY)
                elif gain > best_gain:
                    best_gain, best_column, best_cut = gain, int64(column), cut

            if rule == GAIN_RATIO:
                gain_sum, n_useful = 0.0, 0
                for k in range(n_tried):
                    gain_sum += max(ratios[k, 0], 0.0)
                    n_useful += ratios[k, 0] > 0.0
                for k in range(n_tried):
                    if ratios[k, 0] * n_useful >= gain_sum - TINY and ratios[k, 2] > best_gain:
                        best_gain, best_column = ratios[k, 2], shuffled[k]
                        best_cut = int64(ratios[k, 1])
            if best_column >= 0:
                links[node, COLUMN], links[node, CUT] = best_column, best_cut
                measures[node, GAIN], measures[node, THRESHOLD] = best_gain, threshold
                open_nodes[uint64(n_open)] = node
                n_open += 1

        if is_full or n_open == 0:
            break
        n_open -= 1
        if growth.most_splits < UNLIMITED:
            for k in range(n_open):
                if measures[open_nodes[k], GAIN] > measures[open_nodes[n_open], GAIN]:
                    open_nodes[k], open_nodes[n_open] = open_nodes[n_open], open_nodes[k]

        # Split it: rows by their codes, queries by their values.
        node = uint64(open_nodes[uint64(n_open)])
        column, cut = uint64(links[node, COLUMN]), links[node, CUT]
        middle, first_right = uint64(links[node, START]), MOST_BINS - 1
        left_weight = left_total = 0.0
        for i in range(middle, uint64(links[node, END])):
            row = rows[i]
            code = int64(codes[column, row])
            goes_left = code <= cut
            first_right = min(first_right, code + MOST_BINS * goes_left)
            left_weight += goes_left * mass[row, 0]
            left_total += goes_left * mass[row, 1]
            rows[i], rows[middle] = rows[middle], row
            middle += uint64(goes_left)
        if rule != RANDOM_CUT:
            measures[node, THRESHOLD] = (highest[column, cut] + lowest[column, first_right]) / 2
        threshold, query_middle = measures[node, THRESHOLD], uint64(links[node, QUERY_START])
        for i in range(query_middle, uint64(links[node, QUERY_END])):
            query = queries[i]
            queries[i], queries[query_middle] = queries[query_middle], query
            query_middle += uint64(x_query[column, query] <= threshold)

        left, right = uint64(n_nodes), uint64(n_nodes + 1)
        links[node, LEFT] = left
        n_nodes += 2
        links[left, PARENT] = links[right, PARENT] = node
        links[left, DEPTH] = links[right, DEPTH] = links[node, DEPTH] + 1
        links[left, START], links[right, END] = links[node, START], links[node, END]
        links[left, END] = links[right, START] = middle
        links[left, QUERY_START] = links[node, QUERY_START]
        links[right, QUERY_END] = links[node, QUERY_END]
        links[left, QUERY_END] = links[right, QUERY_START] = query_middle
        measures[left, WEIGHT], measures[left, TOTAL] = left_weight, left_total
        measures[right, WEIGHT] = measures[node, WEIGHT] - left_weight
        measures[right, TOTAL] = measures[node, TOTAL] - left_total
        streams[left] = branch_random(streams[node], 0)
        streams[right] = branch_random(streams[node], 1)

    for k in range(n_nodes):
        if links[k, LEFT] == LEAF:
            for i in range(uint64(links[k, QUERY_START]), uint64(links[k, QUERY_END])):
                leaf_of_query[queries[i]] = k
    return n_nodes
