"""Forests as generated code computes them: ranks in, int32 sums of integer leaves out."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.forest import Forest, LinkFunction
from owc_embed.ir.ranked import RankedForest


@dataclass(frozen=True)
class Readout:
    """Converts integer sums to a margin: (constant + Σ weight × sum) × step.

    Most margins use one sum. Leaves that span more than 32 bits are split into digits, with a sum for each. A binary
    classifier's first probability is a constant minus the sum of the second. A prediction interval's bounds are the
    prediction's sum plus a constant.
    """

    terms: tuple[tuple[int, int], ...]  # (sum index, weight), largest weight first
    constant: int
    step: float

    @property
    def needs_double(self) -> bool:
        return len(self.terms) > 1 or abs(self.constant) >= 2**30 or not 1e-37 < self.step < 1e37

    @property
    def value_without_sums(self) -> float:
        return float(replace(self, terms=())(np.zeros((1, 0)))[0])

    def __call__(self, sums: NDArray[np.float64]) -> NDArray[np.float32]:
        total = np.full(len(sums), float(self.constant))
        for index, weight in self.terms:
            total += float(weight) * sums[:, index]
        with np.errstate(over="ignore"):
            if self.needs_double:
                return (total * self.step).astype(np.float32)
            return total.astype(np.float32) * np.float32(self.step)


@dataclass(frozen=True)
class IntegerForest:
    sums: Forest  # its leaves and base are integers, and its margins are the sums
    ranked: RankedForest
    readouts: tuple[Readout, ...]
    link: LinkFunction

    @property
    def sum_count(self) -> int:
        return len(self.sums.base)

    def get_leaf_values(self, tree: int) -> NDArray[np.int64]:
        """Returns (leaves, width), in the leaf order of the ranked tree."""
        return self.sums.trees[tree].values[self.ranked.trees[tree].leaves].astype(np.int64)

    def predict(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """Generated code equals this bit for bit with an identity link, and to float32 rounding otherwise."""
        return self.convert_sums(self.sums.compute_margins(rows))

    def convert_sums(self, sums: NDArray[np.float64]) -> NDArray[np.float64]:
        """Maps (rows, sums) to (rows, outputs)."""
        return self.link(np.stack([readout(sums) for readout in self.readouts], axis=1).astype(np.float64))
