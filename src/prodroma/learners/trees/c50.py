"""Quinlan's C5.0: gain-ratio trees with pessimistic pruning, rules, winnowing and boosting."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy import bool_, int64, uint64
from pydantic import StrictBool

from prodroma.arrays import Flags, Floats
from prodroma.compiled import kernel
from prodroma.learners.base import Count, Learner, Sample, Setting, sharing
from prodroma.learners.trees import grow as node
from prodroma.learners.trees import rules
from prodroma.learners.trees.bins import Bins
from prodroma.learners.trees.grow import GAIN_RATIO, LEAF, Growth, Tree, grow, new_tree
from prodroma.learners.trees.rules import Rules, committee_score, member_votes

CONFIDENCE_FACTOR = 0.25
# The normal deviate for that factor, as C4.5 interpolates it.
DEVIATE = 0.6925
LEAST_CASES = 2.0


@kernel
def pessimistic_errors(weight: float, errors: float) -> float:
    """The upper confidence limit of the errors in a leaf."""
    if weight <= 0.0:
        return 0.0
    observed = max(errors, 1.0)
    if observed + 0.5 >= weight:
        limit = observed + 0.67 * max(weight - observed, 0.0)
    else:
        half = observed + 0.5
        spread = DEVIATE * np.sqrt(half * (1 - half / weight) + DEVIATE**2 / 4)
        limit = weight * (half + DEVIATE**2 / 2 + spread) / (weight + DEVIATE**2)
    if errors >= 1.0:
        return limit
    faultless = weight * (1 - CONFIDENCE_FACTOR ** (1 / weight))
    return faultless + errors * (limit - faultless)


@kernel
def _generalise(
    path: Floats, length: int, is_positive: bool, x: Floats, y: Floats, weight: Floats
) -> tuple[int, float, float]:
    """Drop conditions while the pessimistic error rate does not rise; then what the rule covers."""
    failures, wrong = np.zeros(y.size), weight * (1 - y if is_positive else y)
    for k in range(length):
        column = int(path[k, 0])
        threshold = path[k, 1]
        is_above = path[k, 2] == rules.ABOVE
        for i in range(y.size):
            failures[i] += (x[column, i] > threshold) != is_above
    covered = errors = 0.0
    for i in range(y.size):
        covered = covered + weight[i] * (failures[i] == 0)
        errors = errors + wrong[i] * (failures[i] == 0)
    while length > 1:
        best = -1
        best_rate = pessimistic_errors(covered, errors) / covered
        best_covered = 0.0
        best_errors = 0.0
        for k in range(length):
            column = int(path[k, 0])
            threshold = path[k, 1]
            is_above = path[k, 2] == rules.ABOVE
            wider, worse = covered, errors
            for i in range(y.size):
                is_freed = (failures[i] == 1) & ((x[column, i] > threshold) != is_above)
                wider, worse = wider + weight[i] * is_freed, worse + wrong[i] * is_freed
            rate = pessimistic_errors(wider, worse) / wider
            if rate <= best_rate:
                best, best_rate = k, rate
                best_covered, best_errors = wider, worse
        if best < 0:
            break
        column = int(path[best, 0])
        threshold = path[best, 1]
        is_above = path[best, 2] == rules.ABOVE
        for i in range(y.size):
            failures[i] -= (x[column, i] > threshold) != is_above
        covered, errors, length = best_covered, best_errors, length - 1
        for k in range(best, length):
            for part in range(3):
                path[k, part] = path[k + 1, part]
    return length, covered, errors


@kernel
def _member(
    bins: Bins, y: Floats, weight: Floats, allowed: Flags, as_rules: bool, tree: Tree
) -> Floats:
    """One pruned tree, as a table of conditions."""
    links, measures, n_allowed = tree.links, tree.measures, int64(0)
    for j in range(allowed.size):
        tree.allowed_columns[n_allowed] = j
        n_allowed += allowed[j]
    for row in range(y.size):
        tree.mass[row, 0], tree.mass[row, 1] = weight[row], weight[row] * y[row]
    growth = Growth(
        GAIN_RATIO, n_allowed, 0.0, LEAST_CASES, node.UNLIMITED, node.UNLIMITED, bool_(True)
    )
    n_nodes = grow(bins, bins.x, growth, tree, n_allowed, int64(0), bool_(True), uint64(0))

    estimated, n_lines = np.empty(n_nodes), 1
    for at in range(n_nodes - 1, -1, -1):
        size = measures[at, node.WEIGHT]
        positives = measures[at, node.TOTAL]
        left = links[at, node.LEFT]
        estimated[at] = pessimistic_errors(size, min(positives, size - positives))
        if left != LEAF and estimated[left] + estimated[left + 1] + 0.1 < estimated[at]:
            estimated[at] = estimated[left] + estimated[left + 1]
        else:
            links[at, node.LEFT] = LEAF
            n_lines += links[at, node.DEPTH]

    table, end = np.zeros((n_lines, 4)), 0
    for leaf in range(1, n_nodes):
        parent = links[leaf, node.PARENT]
        if links[parent, node.LEFT] == LEAF:
            links[leaf, node.LEFT] = LEAF
            continue
        if links[leaf, node.LEFT] != LEAF:
            continue
        path = table[end:]
        at = leaf
        length = links[leaf, node.DEPTH]
        for k in range(length - 1, -1, -1):
            parent = links[at, node.PARENT]
            path[k, rules.COLUMN] = links[parent, node.COLUMN]
            path[k, rules.THRESHOLD] = measures[parent, node.THRESHOLD]
            path[k, rules.SIDE] = (
                rules.AT_OR_BELOW if links[parent, node.LEFT] == at else rules.ABOVE
            )
            at = parent
        covered, positives = measures[leaf, node.WEIGHT], measures[leaf, node.TOTAL]
        errors, is_positive = min(positives, covered - positives), 2 * positives > covered
        if as_rules:
            length, covered, errors = _generalise(path, length, is_positive, bins.x, y, weight)
        confidence = (covered - errors + 1) / (covered + 2) * (1 if is_positive else -1)
        # Leaves often generalise to the same rule, which then has the same confidence.
        is_new = True
        for line in range(end if as_rules else 0):
            is_new &= table[line, rules.CONFIDENCE] != confidence
        if is_new:
            end += length
            table[end - 1, rules.CONFIDENCE] = confidence
    share = (measures[0, node.TOTAL] + 1) / (measures[0, node.WEIGHT] + 2)
    table[end, rules.COLUMN], table[end, rules.SIDE] = 0, rules.OTHERWISE
    table[end, rules.CONFIDENCE] = 2 * share - 1
    return table[: end + 1]


@kernel
def _mistakes(table: Floats, x: Floats, y: Floats) -> Floats:
    votes = member_votes(table, x)
    wrong = np.empty(y.size)
    for i in range(y.size):
        wrong[i] = (votes[0, i] > 0) != (y[i] == 1)
    return wrong


@kernel
def _winnow(bins: Bins, y: Floats, weight: Floats) -> Flags:
    """Keep the columns that a tree of half the rows uses, unless they harm the other half."""
    tree = new_tree(len(bins.x), y.size, int64(0))
    half = np.empty(y.size)
    seen = np.zeros(2, np.int64)
    for row in range(y.size):
        half[row] = weight[row] * (seen[int(y[row])] % 2 == 0)
        seen[int(y[row])] += 1
    everything = np.ones(len(bins.x), np.bool_)
    used = np.zeros(len(bins.x), np.bool_)
    as_rules = bool_(False)
    table = _member(bins, y, half, everything, as_rules, tree)
    for line in range(len(table) - 1):
        used[int(table[line, rules.COLUMN])] = True
    errors = ((weight - half) * _mistakes(table, bins.x, y)).sum()
    kept = used.copy()
    for j in range(used.size):
        if used[j] and used.sum() > 1:
            used[j] = False
            without = _member(bins, y, half, used, as_rules, tree)
            kept[j] = ((weight - half) * _mistakes(without, bins.x, y)).sum() >= errors
            used[j] = True
    return kept if kept.any() else everything


@kernel
def _committee(
    bins: Bins, y: Floats, weight: Floats, allowed: Flags, as_rules: bool, trials: int
) -> list[Floats]:
    tree = new_tree(len(bins.x), y.size, int64(0))
    weight = weight.copy()
    members = []
    for trial in range(trials):
        table = _member(bins, y, weight, allowed, as_rules, tree)
        mistakes = _mistakes(table, bins.x, y)
        wrong, total = (weight * mistakes).sum(), weight.sum()
        if trial and (len(table) == 1 or wrong >= 0.49 * total):
            break
        members.append(table)
        if wrong < 0.1:
            break
        # Each wrong row gains an equal share, so that an outlier's weight cannot explode.
        moved, n_wrong = (total - 2 * wrong) / 4, mistakes.sum()
        for row in range(y.size):
            weight[row] = (
                weight[row] + moved / n_wrong
                if mistakes[row]
                else weight[row] * (1 - moved / (total - wrong))
            )
    return members if len(members) > 2 else members[:1]


class C50(Learner):
    name = "C5.0"
    title = "C5.0"
    settings = {"trials": Count, "model": Literal["rules", "tree"], "winnow": StrictBool}
    gives_probability = False
    # Each rule is checked against every row.
    most_rows = 15_000

    def axes(self, sample: Sample) -> dict[str, Sequence[Any]]:
        return {"trials": [1, 10, 20], "model": ["rules", "tree"], "winnow": [True, False]}

    def _members(self, sample: Sample, setting: Setting, trials: int) -> Floats:
        data = (sample.bins, sample.y, sample.weight)
        allowed = _winnow(*data) if setting["winnow"] else np.ones(len(sample.x), dtype=bool)
        return np.concatenate(_committee(*data, allowed, setting["model"] == "rules", trials))

    def fit(self, sample: Sample, setting: Setting, seed: int) -> Rules:
        return Rules(self._members(sample, setting, setting["trials"]))

    def predict_grid(self, sample: Sample, grid: Sequence[Setting], x: Floats, seed: int) -> Floats:
        scores = np.empty((len(grid), x.shape[1]))
        for group in sharing(grid, "trials"):
            trials = [grid[position]["trials"] for position in group]
            votes = member_votes(self._members(sample, grid[group[0]], max(trials)), x)
            scores[group] = [committee_score(votes[:count]) for count in trials]
        return scores
