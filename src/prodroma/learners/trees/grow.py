"""The tree grower that every tree learner uses.

A tree is grown on the rows that have weight, and routes `queries` to its leaves as it grows.
Each node draws from a random stream of its own, so a tree grown only along the paths of a few
queries is exactly part of the whole tree.

Indices are unsigned in the inner loops, which spares numba its test for a negative index.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int64, uint64

from prodroma.arrays import Floats, Ints
from prodroma.compiled import inlined, kernel
from prodroma.compiled.arithmetic import below, branch_random, next_random, ranking_key, read_key
from prodroma.compiled.instructions import add_pair, lowest_set_bit, take_flags
from prodroma.learners.trees.bins import MOST_BINS, Bins

# How a cut is judged. For two classes, the fall in variance is half the fall in Gini impurity.
VARIANCE, RANDOM_CUT, GAIN_RATIO, UNIT_VOTES = range(4)
UNLIMITED = 1 << 30
LEAF = -1
TINY = 1e-10

# Columns of `Tree.links` and `Tree.measures`. A right child follows its left sibling.
COLUMN, LEFT, PARENT, DEPTH, START, END, QUERY_START, QUERY_END, CUT = range(9)
THRESHOLD, WEIGHT, TOTAL, GAIN = range(4)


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
    left_weights: Floats
    left_totals: Floats
    cuts: np.ndarray
    first_cut: Ints
    drawn: Floats
    occupied: np.ndarray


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
        np.zeros((2 * MOST_BINS, 2)),
        np.empty((n_columns, 3)),
        np.empty(n_columns * MOST_BINS),
        np.empty(n_columns * MOST_BINS),
        np.zeros(n_columns * MOST_BINS, np.uint8),
        np.empty(n_columns + 1, np.int64),
        np.empty(n_columns),
        np.zeros(2 * MOST_BINS, np.uint8),
    )


@inlined
def _widened(low: float, high: float, value: float) -> tuple[float, float]:
    """`min` and `max` would also look for NaN."""
    return value if value < low else low, value if value > high else high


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
def _by_gain_ratio(
    left_weights: Floats,
    left_totals: Floats,
    first_cut: Ints,
    ratios: Floats,
    n_tried: int,
    weight: float,
    total: float,
    least: float,
) -> tuple[float, int]:
    """Quinlan's rule: of the columns whose gain is at least average, the best by gain ratio."""
    before, gain_sum, n_useful = _information(weight, total), 0.0, 0
    # Gains replace the totals, which are not needed again.
    for i in range(uint64(first_cut[n_tried])):
        gain = before - _information(left_weights[i], left_totals[i])
        left_totals[i] = gain - _information(weight - left_weights[i], total - left_totals[i])
    for k in range(n_tried):
        best_key, n_allowed = 0, 0
        for i in range(uint64(first_cut[k]), uint64(first_cut[k + 1])):
            allowed = min(left_weights[i], weight - left_weights[i]) >= least
            best_key = max(best_key, ranking_key(left_totals[i], i, allowed))
            n_allowed = n_allowed + allowed
        gain, best = read_key(best_key)
        # The charge for having chosen among many cuts.
        gain = max(gain - np.log2(max(n_allowed, 1)), 0.0)
        ratio = gain / max(_information(weight, left_weights[best]), TINY) if gain else 0.0
        ratios[k, 0], ratios[k, 1], ratios[k, 2] = gain, ratio, best
        gain_sum, n_useful = gain_sum + gain, n_useful + (gain > 0.0)
    best_ratio, best = 0.0, 0
    for k in range(n_tried):
        if ratios[k, 0] * n_useful >= gain_sum - TINY and ratios[k, 1] > best_ratio:
            best_ratio, best = ratios[k, 1], int64(ratios[k, 2])
    return best_ratio, best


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
    x, codes, highest, n_words = bins
    links, measures, mass, allowed, queries, leaf_of_query = tree[:6]
    streams, open_nodes, rows, shuffled, histogram, ratios = tree[6:12]
    left_weights, left_totals, cuts, first_cut, drawn, occupied = tree[12:]
    rule, least = growth.rule, max(growth.least_in_leaf - TINY, TINY)

    n_rows, weight, total = 0, 0.0, 0.0
    for row in range(len(mass)):
        rows[uint64(n_rows)] = row
        n_rows += mass[row, 0] > 0.0
        weight += mass[row, 0]
        total += mass[row, 1]
    links[0, PARENT], links[0, DEPTH] = LEAF, 0
    links[0, START], links[0, END] = 0, n_rows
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

            # List the cuts on offer, each with the weight and total that it sends left.
            state = streams[node]
            n_cuts = uint64(0)
            n_tried = min(growth.columns_tried, n_columns)
            for k in range(n_columns):
                shuffled[k] = allowed[k]
            for k in range(n_tried if n_tried < n_columns else 0):
                state = next_random(state)
                other = uint64(k + below(state, n_columns - k))
                shuffled[k], shuffled[other] = shuffled[other], shuffled[k]
            # Columns are read two at once, since each sum must wait for the one before it.
            for k in range(0, n_tried if rule == RANDOM_CUT else 0, 2):
                last = min(k + 1, n_tried - 1)
                column, other = uint64(shuffled[k]), uint64(shuffled[last])
                low = other_low = np.inf
                high = other_high = -np.inf
                for i in range(start, end):
                    low, high = _widened(low, high, x[column, rows[i]])
                    other_low, other_high = _widened(other_low, other_high, x[other, rows[i]])
                state = next_random(state)
                drawn[k] = low + (high - low) * (below(state, UNLIMITED) / UNLIMITED)
                state = next_random(state)
                share = below(state, UNLIMITED) / UNLIMITED
                drawn[last] = other_low + (other_high - other_low) * share if last > k else drawn[k]
                low, other_low = drawn[k], drawn[last]
                left_weight = left_total = other_weight = other_total = 0.0
                for i in range(start, end):
                    row = rows[i]
                    goes_left = 1.0 * (x[column, row] <= low)
                    other_left = 1.0 * (x[other, row] <= other_low)
                    left_weight += goes_left * mass[row, 0]
                    left_total += goes_left * mass[row, 1]
                    other_weight += other_left * mass[row, 0]
                    other_total += other_left * mass[row, 1]
                left_weights[k], left_totals[k], first_cut[k] = left_weight, left_total, k
                left_weights[last], left_totals[last] = other_weight, other_total
                first_cut[last], n_cuts = last, uint64(last + 1)
            for k in range(0 if rule == RANDOM_CUT else n_tried):
                column, first_cut[k] = uint64(shuffled[k]), n_cuts
                left_weight = left_total = 0.0
                half = uint64(k % 2 * MOST_BINS)
                if k % 2 == 0 and k + 1 < n_tried:
                    other = uint64(shuffled[k + 1])
                    for i in range(start, end):
                        row = uint64(rows[i])
                        slot = uint64(codes[column, row])
                        second = uint64(codes[other, row]) + uint64(MOST_BINS)
                        add_pair(histogram, slot, mass, row)
                        add_pair(histogram, second, mass, row)
                        occupied[slot] = occupied[second] = 1
                elif k % 2 == 0:
                    for i in range(start, end):
                        slot = uint64(codes[column, rows[i]])
                        add_pair(histogram, slot, mass, uint64(rows[i]))
                        occupied[slot] = 1
                for word in range(half // uint64(64), half // uint64(64) + uint64(n_words[column])):
                    bits = take_flags(occupied, word)
                    while bits:
                        slot = uint64(64) * word + uint64(lowest_set_bit(bits))
                        bits &= bits - uint64(1)
                        left_weight += histogram[slot, 0]
                        left_total += histogram[slot, 1]
                        histogram[slot, 0] = histogram[slot, 1] = 0.0
                        left_weights[n_cuts], left_totals[n_cuts] = left_weight, left_total
                        cuts[n_cuts] = slot - half
                        n_cuts += uint64(1)
            first_cut[n_tried] = n_cuts

            # Judge them all in one pass that vectorises.
            if rule == GAIN_RATIO:
                best_gain, best = _by_gain_ratio(
                    left_weights, left_totals, first_cut, ratios, n_tried, weight, total, least
                )
            else:
                best_key = 0
                for i in range(n_cuts):
                    left_weight, left_total = left_weights[i], left_totals[i]
                    gain = _variance_gain(left_weight, left_total, weight, total)
                    gain = abs(2.0 * left_total - total) if rule == UNIT_VOTES else gain
                    best_key = max(
                        best_key,
                        ranking_key(gain, i, min(left_weight, weight - left_weight) >= least),
                    )
                best_gain, best = read_key(best_key)
            if best_gain > TINY:
                k = 0
                for i in range(1, n_tried):
                    k += first_cut[i] <= best
                links[node, COLUMN], links[node, CUT] = shuffled[k], cuts[best]
                measures[node, GAIN], measures[node, THRESHOLD] = best_gain, drawn[k]
                open_nodes[uint64(n_open)] = node
                n_open += 1

        if is_full or n_open == 0:
            break
        n_open -= 1
        if growth.most_splits < UNLIMITED:
            for k in range(n_open):
                if measures[open_nodes[k], GAIN] > measures[open_nodes[n_open], GAIN]:
                    open_nodes[k], open_nodes[n_open] = open_nodes[n_open], open_nodes[k]

        # Split it, with the threshold midway between the values on either side.
        node = uint64(open_nodes[uint64(n_open)])
        column, threshold = uint64(links[node, COLUMN]), measures[node, THRESHOLD]
        if rule != RANDOM_CUT:
            threshold = highest[column, uint64(links[node, CUT])]
        middle, first_right = uint64(links[node, START]), np.inf
        left_weight = left_total = 0.0
        for i in range(middle, uint64(links[node, END])):
            row = rows[i]
            is_left = x[column, row] <= threshold
            first_right = min(first_right, x[column, row] + is_left * 1e300)
            left_weight += is_left * mass[row, 0]
            left_total += is_left * mass[row, 1]
            rows[i], rows[middle] = rows[middle], row
            middle += uint64(is_left)
        if rule != RANDOM_CUT:
            measures[node, THRESHOLD] = (threshold + first_right) / 2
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
