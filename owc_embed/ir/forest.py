"""Tree ensembles, with all preprocessing folded into the splits, and their interpreter."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.signature import Signature

LinkKind = Literal["identity", "exp", "expm1", "square", "signed_square", "sigmoid", "softmax", "sorted"]


@dataclass(frozen=True)
class Tree:
    """A decision tree. Split 0 is the root, and splits precede their children. A child `c < 0` is leaf `~c`.

    Split `i` compares the raw input `x[input[i]]` with the strictly ascending thresholds `cuts[cut_start[i]:cut_start[i
    + 1]]`, and goes left if an even number of them are below x. One threshold therefore means `x <= threshold`, several
    describe a set such as categories, and none sends every number left. NaN follows `missing_left`. Thresholds are
    below +inf and never −0.0. A tree without splits has one leaf.
    """

    input: NDArray[np.int32]
    cut_start: NDArray[np.int32]
    cuts: NDArray[np.float32]
    missing_left: NDArray[np.bool_]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    left_share: NDArray[np.float32]  # the fraction of the split's training rows that went left; 0.5 if unknown
    values: NDArray[np.float64]  # (leaves, width), added to margins[first_margin : first_margin + width]
    first_margin: int = 0

    @property
    def split_count(self) -> int:
        return len(self.input)

    @property
    def margins(self) -> slice:
        return slice(self.first_margin, self.first_margin + self.values.shape[1])

    def get_thresholds(self, split: int) -> NDArray[np.float32]:
        return self.cuts[self.cut_start[split] : self.cut_start[split + 1]]

    def find_leaves(self, columns: NDArray[np.float32]) -> NDArray[np.intp]:
        """Returns the index of the leaf that each row reaches. `columns` is (inputs, rows)."""
        row_count = columns.shape[1]
        leaf_indices = np.zeros(row_count, np.intp)
        pending = [(0, np.arange(row_count))] if self.split_count else []
        while pending:
            node, rows = pending.pop()
            if node < 0:
                leaf_indices[rows] = ~node
            elif len(rows):
                x = columns[self.input[node]].take(rows)
                goes_left = self.is_routed_left(node, x)
                pending.append((self.left[node], rows.compress(goes_left)))
                pending.append((self.right[node], rows.compress(~goes_left)))
        return leaf_indices

    def is_routed_left(self, split: int, x: NDArray[np.float32]) -> NDArray[np.bool_]:
        thresholds = self.get_thresholds(split)
        if len(thresholds) == 1:
            return ~(x > thresholds[0]) if self.missing_left[split] else x <= thresholds[0]
        return np.where(np.isnan(x), self.missing_left[split], np.searchsorted(thresholds, x) % 2 == 0)


@dataclass(frozen=True)
class LinkFunction:
    """outputs = scale × kind(margins) + offset. An identity link has neither: they are folded into the leaves."""

    kind: LinkKind = "identity"
    scale: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None

    def __call__(self, margins: NDArray[np.float64]) -> NDArray[np.float64]:
        with np.errstate(over="ignore"):
            outputs = self._apply_function(margins)
        if self.scale is not None:
            outputs = outputs * self.scale
        return outputs if self.offset is None else outputs + self.offset

    def _apply_function(self, margins: NDArray[np.float64]) -> NDArray[np.float64]:
        match self.kind:
            case "identity":
                return margins
            case "exp":
                return np.exp(margins)
            case "expm1":
                return np.expm1(margins)
            case "square":
                return margins * margins
            case "signed_square":
                return margins * np.abs(margins)
            case "sigmoid":
                return 1 / (1 + np.exp(-margins))
            case "softmax":
                powers = np.exp(margins - margins.max(axis=-1, keepdims=True))
                return powers / powers.sum(axis=-1, keepdims=True)
            case "sorted":
                return np.sort(margins, axis=-1)


@dataclass(frozen=True)
class Forest:
    """margins = base + the sum of the leaves reached; averages and learning rates are folded into the leaves.

    There is one margin for each output. A boosted binary classifier is a softmax whose first margin has no trees.
    A classifier's label is that of its first largest output.
    """

    signature: Signature
    trees: tuple[Tree, ...]
    base: NDArray[np.float64]
    link: LinkFunction = LinkFunction()

    @property
    def split_count(self) -> int:
        return sum(tree.split_count for tree in self.trees)

    def compute_margins(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        columns = np.ascontiguousarray(rows.T, np.float32)
        margins = np.tile(self.base, (len(rows), 1))
        for tree in self.trees:
            margins[:, tree.margins] += tree.values[tree.find_leaves(columns)]
        return margins

    def predict(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """Maps (rows, inputs) to (rows, outputs)."""
        return self.link(self.compute_margins(rows))
