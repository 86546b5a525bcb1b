"""Counts the parts of a model that cost flash, cycles or RAM, without generating C. The keys match rates.json."""

import math
from collections import Counter, defaultdict

import numpy as np

from owc_embed.estimators.compact.ensembles import Ensemble
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph

Counts = dict[str, float]

_MIN_RANKED_VISITS = 8  # approximates backends/c/forest/costs.py: an input that a row tests less often has no rank


def count_graph_parts(graph: Graph) -> Counts:
    """`graph` is a simplified float graph. The counts also apply to its quantised forms."""
    counts: Counts = defaultdict(float, once=1, ends=graph.input.size + graph.tensors[-1].size)
    for node in graph.nodes:
        op = node.op
        size = node.output.size
        counts["widest"] = max(counts["widest"], size + sum(tensor.size for tensor in graph.get_input_tensors(node)))
        counts["layers" if isinstance(op, ops.Dense | ops.KernelSum) else "helpers"] += 1
        match op:
            case ops.Dense():
                counts["weights"] += op.weights.size
                counts["units"] += size
            case ops.KernelSum():
                counts["weights"] += op.coefficients.size
                counts["distances"] += op.vectors.size
                counts["exponentials"] += len(op.vectors)
            case ops.Softmax():
                counts["exponentials"] += size
            case ops.Monomials():
                counts["terms"] += size
    return {**counts, "has_exponential": float("exponentials" in counts)}


class EnsembleCounter:
    """Counts the parts of an ensemble incrementally, one tree at a time."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self._trees = 0
        self._splits = 0
        self._max_leaf_value = 1.0
        self._thresholds: set[tuple[int, int]] = set()
        self._splits_by_input: Counter[int] = Counter()
        self._leaf_vectors: set[bytes] = set()

    def count_next_tree(self, max_comparisons: int) -> Counts:
        """`max_comparisons` is the maximum number of splits that a row passes in all trees so far."""
        self._trees += 1
        ensemble = self._ensemble
        member = self._ensemble.trees[self._trees - 1]
        width = member.values.shape[1]
        outputs = len(ensemble.base)
        self._splits += len(member.structure.edge)
        self._thresholds.update(zip(member.structure.column.tolist(), member.structure.edge.tolist(), strict=True))
        self._max_leaf_value = max(self._max_leaf_value, float(np.abs(member.values).max()))
        if width > 1:  # leaves then index the rows of a value table
            self._leaf_vectors.update(row.tobytes() for row in member.values)
        by_input = Counter(ensemble.columns[column].input for column, _ in self._thresholds)
        self._splits_by_input.update(ensemble.columns[column].input for column in member.structure.column.tolist())
        visits_per_split = max_comparisons / max(self._splits, 1)
        ranked = [index for index, n in self._splits_by_input.items() if n * visits_per_split >= _MIN_RANKED_VISITS]
        direct_splits = self._splits - sum(self._splits_by_input[index] for index in ranked)
        return {
            "once": 1,
            "outputs": outputs,
            "direct_splits": direct_splits,
            "direct_steps": direct_splits * visits_per_split,
            "ranked_inputs": len(ranked),
            "ranked_cuts": sum(by_input[index] for index in ranked),
            "trees": self._trees,
            "splits": self._splits,
            "split_bits": self._splits
            * math.log2((len(self._thresholds) + 1) * (len(self._leaf_vectors) or self._max_leaf_value)),
            "cuts": len(self._thresholds),
            "ends": len(by_input) + outputs,
            "table": len(self._leaf_vectors) * width * (1 if self._max_leaf_value < 128 else 2),
            "steps": max_comparisons,
            "searches": sum(count.bit_length() for count in by_input.values()),
            "sums": self._trees * width * (width > 1),
            "exponentials": outputs * ensemble.has_softmax,
            "has_exponential": ensemble.has_softmax,
        }
