"""Quantises leaves at the largest scale whose worst-case error, summed over all trees, meets the contract."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.ir.contract import FLOAT32_TINY, Contract
from owc_embed.ir.forest import Forest, LinkFunction, Tree
from owc_embed.ir.integer_forest import IntegerForest, Readout
from owc_embed.ir.ranked import RankedForest
from owc_embed.ir.signature import FLOAT32_MAX

SUM_LIMIT = 2**29  # leaves room for backends to shift each tree's leaves by one of them
_BUDGET_FRACTION = 0.97  # the rest covers the source model's float64 rounding and the link's curvature
_GRID_POINTS = 257
_GRID_REFINEMENTS = 8  # each narrows the interval by 2^7


@dataclass(frozen=True)
class _Margin:
    """The leaves that add to one margin, and its absolute and relative error bounds."""

    leaves: NDArray[np.float64]  # concatenated by tree; the base counts as a tree with one leaf
    starts: NDArray[np.intp]
    absolute: float
    relative: float = 0.0  # has the sign of the margin; 0 where no relative bound applies

    def is_within_bound(self, scale: float) -> bool:
        errors = np.abs(np.rint(self.leaves / scale) * scale - self.leaves)
        if self.sum_tree_maxima(errors) > self.absolute:
            return False
        return not self.relative or self.sum_tree_maxima(errors - self.relative * self.leaves) <= FLOAT32_TINY / 4

    def sum_tree_maxima(self, leaf_values: NDArray[np.float64]) -> float:
        return float(np.maximum.reduceat(leaf_values, self.starts).sum())


def quantize_leaves(
    forest: Forest, ranked: RankedForest, contract: Contract, observed_margins: NDArray[np.float64]
) -> IntegerForest:
    """`observed_margins` are the margins from which the range of `contract` was derived."""
    if not np.all(np.abs([contract.low, contract.high]) <= FLOAT32_MAX):
        raise UnsupportedError("The model's outputs exceed the range of float32. Train it on a scaled target.")
    if forest.signature.labels:  # the errors of two classes can add up
        contract = replace(contract, tolerance=contract.tolerance / 2)
    budgets = _compute_margin_budgets(forest.link, contract, observed_margins) * _BUDGET_FRACTION
    margins = [_collect_margin(forest, index, budget, contract) for index, budget in enumerate(budgets)]

    leaf_total = _find_constant_leaf_total(forest)
    if leaf_total:  # an averaged binary classifier: one sum gives both probabilities
        scale = _find_largest_scale(margins, leaf_total)
        second = replace(forest, trees=tuple(replace(t, values=t.values[:, 1:]) for t in forest.trees))
        sums, (readout,) = _round_leaves(replace(second, base=forest.base[1:]), [scale])
        if len(readout.terms) == 1:
            first = Readout(((0, -1),), round(leaf_total / scale) * len(forest.trees), readout.step)
            return IntegerForest(sums, ranked, (first, readout), forest.link)

    # Adjacent margins that differ only in their base, as a prediction and its bounds do, share one sum.
    is_own = np.array([not (index and _is_copy(forest, margins, index)) for index in range(len(margins))])
    owners = np.cumsum(is_own) - 1
    groups = [[margins[index] for index in np.flatnonzero(owners == owner)] for owner in range(is_own.sum())]
    scales = [_find_largest_scale(group, float(np.abs(group[0].leaves[1:]).max(initial=0))) for group in groups]
    trees = (
        replace(t, values=t.values[:, is_own[t.margins]], first_margin=int(owners[t.first_margin]))
        for t in forest.trees
    )
    sums, readouts = _round_leaves(replace(forest, trees=tuple(trees), base=forest.base[is_own]), scales)
    bases = np.rint(forest.base / np.array(scales)[owners])
    shifted = (
        replace(readouts[owner], constant=readouts[owner].constant + int(base - bases[is_own][owner]))
        for owner, base in zip(owners, bases, strict=True)
    )
    return IntegerForest(sums, ranked, tuple(shifted), forest.link)


def _is_copy(forest: Forest, margins: Sequence[_Margin], index: int) -> bool:
    leaves = margins[index].leaves[1:]
    previous_leaves = margins[index - 1].leaves[1:]
    is_same = len(leaves) > 0 and np.array_equal(leaves, previous_leaves)
    return is_same and not any(index in (tree.margins.start, tree.margins.stop) for tree in forest.trees)


def _compute_margin_budgets(
    link: LinkFunction, contract: Contract, observed_margins: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Returns the largest error in each margin that keeps every output within `contract`."""
    magnitude = np.abs(observed_margins).max(axis=0)
    if link.kind == "identity":
        budgets = contract.compute_headroom(contract.absolute_bound, magnitude)
    elif link.kind == "softmax":
        # Errors of at most e move a probability p by at most 2e·p·(1 − p).
        steepest_probability = np.clip(0.5, contract.low, contract.high)
        bounds = contract.compute_headroom(contract.absolute_bound, contract.high) / (
            2 * steepest_probability * (1 - steepest_probability) + FLOAT32_TINY
        )
        budgets = np.full(len(magnitude), min(bounds.min(), contract.relative_bound / 4))
    elif link.kind == "sorted":
        # Any margin can become any output, and sorting does not increase the maximum error. The factor 4 allows for
        # rows with outputs nearer to zero than those in `seen`.
        magnitudes = np.abs([contract.low, contract.high])
        outputs = np.where(contract.is_single_signed, magnitudes.min(axis=0) / 4, magnitudes.max(axis=0))
        bounds = contract.compute_headroom(contract.compute_nominal_bound(outputs), outputs) / np.abs(link.scale or 1.0)
        budgets = np.full(len(magnitude), bounds.min())
    else:
        budgets = _find_minimum_budgets(link, contract, observed_margins.min(axis=0), observed_margins.max(axis=0))
        budgets = np.minimum(budgets, contract.relative_bound * np.maximum(magnitude, 1))
    return budgets.clip(min=2.0**-50 * magnitude)


def _find_minimum_budgets(
    link: LinkFunction, contract: Contract, low: NDArray[np.float64], high: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Returns the minimum of error bound / gradient of an elementwise `link`, for margins from `low` to `high`.

    A relative bound vanishes at a zero of the output, which can lie between two grid points. The grid is therefore
    refined around its minimum, down to the resolution of float64.
    """
    magnitude = np.maximum(np.abs(low), np.abs(high))
    columns = np.arange(len(low))
    minimum = np.full(len(low), np.inf)
    for _ in range(_GRID_REFINEMENTS):
        grid = np.linspace(low, high, _GRID_POINTS)
        delta = 1e-6 * np.maximum(np.abs(grid), 1e-30) + 1e-9 * magnitude
        gradients = np.abs(link(grid + delta) - link(grid - delta)) / (2 * delta)
        outputs = link(grid)
        headroom = contract.compute_headroom(contract.compute_nominal_bound(outputs), outputs)
        budgets = headroom / np.maximum(gradients, 1e-300)
        index = budgets.argmin(axis=0)
        minimum = np.minimum(minimum, budgets[index, columns])
        low = grid[np.maximum(index - 1, 0), columns]
        high = grid[np.minimum(index + 1, _GRID_POINTS - 1), columns]
    return minimum


def _collect_margin(forest: Forest, index: int, budget: float, contract: Contract) -> _Margin:
    columns = [forest.base[index : index + 1]]
    columns += [t.values[:, index - t.first_margin] for t in forest.trees if t.margins.start <= index < t.margins.stop]
    starts = np.cumsum([0, *map(len, columns[:-1])])
    margin = _Margin(np.concatenate(columns), starts, max(budget, FLOAT32_TINY / 4))
    if forest.link.kind != "identity" or not contract.is_single_signed[index]:
        return margin
    sign = 1 if contract.low[index] >= 0 else -1
    relative = _BUDGET_FRACTION * contract.relative_bound
    if np.all(sign * margin.leaves >= 0):
        return replace(margin, relative=sign * relative)
    min_magnitude = -margin.sum_tree_maxima(-sign * margin.leaves)
    if min_magnitude <= 0:  # a combination of leaves reaches zero, although no probed row does
        min_magnitude = min(abs(contract.low[index]), abs(contract.high[index])) / 4
    headroom = float(contract.compute_headroom(np.array(relative * min_magnitude), np.array(min_magnitude)).min())
    min_bound = 2.0**-50 * margin.sum_tree_maxima(
        np.abs(margin.leaves)
    )  # the rounding error of the source model's float64 sum
    return replace(margin, absolute=min(margin.absolute, max(headroom, min_bound)))


def _find_constant_leaf_total(forest: Forest) -> float:
    """Returns the constant sum of each leaf's two values in an averaged binary classifier, and otherwise 0."""
    labels = forest.signature.labels
    trees = forest.trees
    if not (labels and len(labels) == 2 and trees and forest.link.kind == "identity" and not forest.base.any()):
        return 0.0
    if any(tree.values.shape[1] != 2 for tree in trees):
        return 0.0
    totals = np.concatenate([tree.values.sum(axis=1) for tree in trees])
    return float(totals[0]) if np.ptp(totals) <= 1e-14 * totals[0] else 0.0


def _find_largest_scale(margins: Sequence[_Margin], exact_value: float) -> float:
    """Every candidate divides `exact_value`, so that the largest leaf, such as a probability of 1, is exact."""
    exact_value = exact_value or abs(float(margins[0].leaves[0])) or 1.0
    scales = _iter_candidate_scales(margins, exact_value)
    return next(scale for scale in scales if all(margin.is_within_bound(scale) for margin in margins))


def _iter_candidate_scales(margins: Sequence[_Margin], exact_value: float) -> Iterator[float]:
    # With many leaves, a tree's maximum error is half the scale, unless they lie on a grid, as counts do.
    nominal_scale = 2 * min(margin.absolute / len(margin.starts) for margin in margins)
    gaps = np.diff(np.unique(np.append(margins[0].leaves, 0.0)))
    grid = gaps[gaps > nominal_scale].min(initial=exact_value)
    divisions = [round(exact_value / grid * parts) for parts in range(1, 13) if grid / parts > nominal_scale]
    yield from (exact_value / count for count in divisions if count)
    for trial in range(2000):
        # Search densely near the nominal scale, where the rounding error varies enough that some candidates pass.
        shrink = 0.97**trial if trial < 32 else 0.97**32 * 0.7 ** (trial - 32)
        yield exact_value / math.ceil(exact_value / (2 * nominal_scale * shrink))


def _round_leaves(forest: Forest, scales: Sequence[float]) -> tuple[Forest, tuple[Readout, ...]]:
    scale_array = np.array(scales)
    base = np.rint(forest.base / scale_array)
    trees = [replace(tree, values=np.rint(tree.values / scale_array[tree.margins])) for tree in forest.trees]
    max_sums = np.abs(base)
    has_trees = np.zeros(len(base), bool)
    for tree in trees:
        max_sums[tree.margins] += np.abs(tree.values).max(axis=0)
        has_trees[tree.margins] = True

    digit_bits = (SUM_LIMIT // (len(trees) + 1)).bit_length() - 1
    digits = [
        0 if not used else 1 if bound < SUM_LIMIT else -(-int(bound).bit_length() // digit_bits)
        for bound, used in zip(max_sums, has_trees, strict=True)
    ]
    first_sum = np.cumsum([0, *digits]).tolist()

    def split_columns(values: NDArray[np.float64], first_margin: int) -> NDArray[np.float64]:
        columns = [_split_digits(column, digits[first_margin + i], digit_bits) for i, column in enumerate(values.T)]
        return np.concatenate(columns, axis=1)

    summed: list[Tree] = [
        replace(tree, values=split_columns(tree.values, tree.first_margin), first_margin=first_sum[tree.first_margin])
        for tree in trees
    ]
    readouts = tuple(
        Readout(
            terms=tuple(
                (first_sum[index] + position, 1 << digit_bits * (count - 1 - position)) for position in range(count)
            ),
            constant=0 if count else int(base[index]),
            step=_round_down_to_float32(scales[index]),
        )
        for index, count in enumerate(digits)
    )
    return Forest(forest.signature, tuple(summed), split_columns(base[None], 0)[0]), readouts


def _split_digits(values: NDArray[np.float64], count: int, bits: int) -> NDArray[np.float64]:
    """Splits `values` into `count` signed digits of `bits` bits, most significant first."""
    digits = np.trunc(values[:, None] / 2.0 ** (bits * np.arange(count)[::-1]))
    digits[:, 1:] = np.fmod(digits[:, 1:], 2.0**bits)
    return digits


def _round_down_to_float32(scale: float) -> float:
    """Rounds down, so that no probability exceeds 1. A `scale` outside the float32 range is unchanged."""
    if not 1e-37 < scale < 1e37:
        return scale
    nearest = np.float32(scale)
    return float(nearest if float(nearest) <= scale else np.nextafter(nearest, np.float32(0)))
