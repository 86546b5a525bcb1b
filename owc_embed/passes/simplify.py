"""Folds constants and merges float operators, preserving the graph's outputs."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, GraphBuilder, Node, Tensor, infer_output_shape
from owc_embed.ir.interpreter import run_subgraph
from owc_embed.passes.merges import MAX_CHAIN_LENGTH, merge_chain, reduce_operator


def remove_dead_nodes(graph: Graph) -> Graph:
    """Removes the nodes that the output does not depend on, whose reads would prevent merges."""
    return GraphBuilder(graph.input, list(graph.nodes)).finish(graph.signature)


def simplify_graph(graph: Graph) -> Graph:
    """Nodes with an integer input or output are unchanged."""
    reader_counts = Counter(source for node in graph.nodes for source in node.inputs)
    rewriter = _Rewriter(graph, GraphBuilder(graph.input))
    new_ids = [0]
    for tensor_id, node in enumerate(graph.nodes, 1):
        inputs = tuple(new_ids[source] for source in node.inputs)
        if any(tensor.is_integer for tensor in (node.output, *graph.get_input_tensors(node))):
            new_ids.append(rewriter.append_node(replace(node, inputs=inputs)))
            rewriter.pinned_ids.add(new_ids[-1])
        else:
            new_ids.append(rewriter.add_operator(node.op, inputs))
        if reader_counts[tensor_id] > 1:
            rewriter.pinned_ids.add(new_ids[-1])
    # An identity graph keeps one node, so that its output tensor is distinct from its input.
    output = new_ids[-1] or rewriter.append_node(Node(ops.Reshape(graph.input.shape), (0,), graph.input))
    return rewriter.builder.finish(graph.signature, output)


@dataclass
class _Rewriter:
    """Appends float nodes, merging each with its producers. `GraphBuilder.finish` removes the replaced nodes."""

    source_graph: Graph
    builder: GraphBuilder
    pinned_ids: set[int] = field(default_factory=lambda: {0})  # tensors that a merge must not eliminate

    def append_node(self, node: Node) -> int:
        self.builder.nodes.append(node)
        return len(self.builder.nodes)

    def add_operator(self, op: ops.Op, inputs: tuple[int, ...]) -> int:
        shapes = [self.builder[source].shape for source in inputs]
        node = Node(op, inputs, Tensor(infer_output_shape(op, shapes)))
        constants = [self._get_constant(source) for source in inputs]
        if inputs and all(constants):
            return self.append_node(Node(self._fold_constants(node), (), node.output))
        if isinstance(op, ops.Binary):
            for operand_index, constant in enumerate(constants):
                if (
                    constant
                    and shapes[1 - operand_index] == node.output.shape
                    and (affine := _convert_to_affine(node, constant, operand_index))
                ):
                    return self._add_chain(affine, inputs[1 - operand_index])
        if len(inputs) == 1:
            if (replacement := reduce_operator(op, shapes[0])) is not None:
                return self._add_chain(replacement, inputs[0])
            chain = [op]
            source = inputs[0]
            while len(chain) < MAX_CHAIN_LENGTH and source not in self.pinned_ids:
                producer = self.builder.nodes[source - 1]
                if not producer.inputs:
                    break
                chain.insert(0, producer.op)
                source = producer.inputs[0]
                if (replacement := merge_chain(chain, self.builder[source].shape)) is not None:
                    return self._add_chain(replacement[1:], self.add_operator(replacement[0], producer.inputs))
                if len(producer.inputs) > 1:
                    break
        return self.append_node(node)

    def _add_chain(self, replacement: list[ops.Op], source: int) -> int:
        for op in replacement:
            source = self.add_operator(op, (source,))
        return source

    def _get_constant(self, tensor_id: int) -> ops.Constant | None:
        op = self.builder.nodes[tensor_id - 1].op if tensor_id else None
        return op if isinstance(op, ops.Constant) else None

    def _fold_constants(self, node: Node) -> ops.Constant:
        sources = [self.builder.nodes[tensor_id - 1] for tensor_id in node.inputs]
        last = replace(node, inputs=tuple(range(1, len(sources) + 1)))
        graph = Graph(self.source_graph.signature, Tensor((1,)), (*sources, last))
        return ops.Constant(run_subgraph(graph, np.zeros((1, 1)), 0, len(graph.nodes)).reshape(node.output.shape))


def _convert_to_affine(node: Node, constant: ops.Constant, operand_index: int) -> list[ops.Op]:
    """Rewrites a Binary with a `constant` operand. Returns [] if that varies along any axis but the last."""
    op = node.op
    shape = node.output.shape
    assert isinstance(op, ops.Binary)
    rows = np.atleast_1d(constant.values).astype(np.float64)
    rows = rows.reshape(-1, rows.shape[-1])
    if not shape or not np.isfinite(rows).all() or (rows != rows[0]).any():
        return []
    zeros = np.zeros(shape[-1])
    ones = np.ones(shape[-1])
    values = rows[0] * ones
    affine = {
        "add": ops.Affine(zeros, ones, values),
        "multiply": ops.Affine(zeros, values, zeros),
        "subtract": ops.Affine(values, ones if operand_index else -ones, zeros),
    }[op.kind]
    return [affine] if op.activation == "none" else [affine, ops.Unary(op.activation)]
