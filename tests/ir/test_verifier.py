"""The IR verifier, and the rejection of operators that a table does not list."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pytest

from owc_embed.backends.onnx import graph as onnx_graph
from owc_embed.backends.onnx.writer import OnnxWriter
from owc_embed.backends.tflite import operators as tflite_operators
from owc_embed.common.errors import UnsupportedError
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Node, Tensor, infer_output_shape
from owc_embed.ir.integer_ops import INTEGER_KERNELS, evaluate_integer
from owc_embed.ir.signature import Input, Signature
from owc_embed.ir.verifier import InvalidIrError, verify_graph_ir
from owc_embed.passes import quantize

FLOAT = Tensor((2,))
INT8 = Tensor((2,), "int8", 0.5)
QUANTIZE = Node(ops.Quantize(), (0,), INT8)
RELU = ops.Unary("relu")


@dataclass(frozen=True)
class Cosine(ops.Operator):
    pass


def create_graph(*nodes):
    return Graph(Signature((Input("a"), Input("b")), ("c", "d")), FLOAT, nodes)


def test_valid_graph_is_accepted():
    assert verify_graph_ir(create_graph(QUANTIZE, Node(RELU, (1,), INT8), Node(ops.Dequantize(), (2,), FLOAT))) is None


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([Node(RELU, (1,), FLOAT)], r"node 1 \(Unary\).*earlier"),
        ([Node(RELU, (-1,), FLOAT)], "earlier"),
        ([Node(RELU, (0, 0), FLOAT)], "does not fit"),
        ([Node(RELU, (0,), Tensor((1, 2)))], r"shape is \(1, 2\), expected \(2,\)"),
        ([Node(RELU, (0,), INT8)], "maps float to int8"),
        ([Node(ops.Dequantize(), (0,), FLOAT)], "maps float to float"),
        ([Node(Cosine(), (0,), FLOAT)], r"\(Cosine\): the operator is unknown"),
        ([Node(ops.Gather((0,)), (0,), Tensor((1,)))], "output tensor has 1 values, expected 2"),
        ([QUANTIZE], "output tensor is int8"),
        ([replace(QUANTIZE, output=replace(INT8, scale=0.0))], "scale is 0"),
        ([replace(QUANTIZE, output=replace(INT8, dtype="int16", zero_point=1))], "zero point is 1"),
        ([QUANTIZE, Node(ops.Unary("log"), (1,), INT8)], "node 2.*no integer form"),
        ([QUANTIZE, Node(ops.Dense(np.eye(2), np.zeros(2)), (1,), INT8)], "weight_scales"),
    ],
)
def test_invalid_graph_is_rejected(nodes, message):
    with pytest.raises(InvalidIrError, match=message):
        verify_graph_ir(create_graph(*nodes))


@pytest.mark.parametrize("op", [Cosine(), 1j])
def test_shape_inference_rejects_an_unknown_operator(op):
    with pytest.raises(UnsupportedError, match=type(op).__name__):
        infer_output_shape(op, [(2,)])


def test_missing_lowering_is_rejected_by_name():
    node = Node(Cosine(), (0,), INT8)
    with pytest.raises(UnsupportedError, match=r"Cosine.*integer interpreter"):
        evaluate_integer(node, [INT8], [np.zeros((1, 2), int)])
    with pytest.raises(UnsupportedError, match=r"Cosine.*TFLite"):
        tflite_operators.write_node(None, node, INT8, [0])
    with pytest.raises(UnsupportedError, match=r"Cosine.*ONNX"):
        onnx_graph.write_graph(OnnxWriter(), create_graph(node), "x", np.float32)


def test_lowering_tables_are_consistent():
    assert set(onnx_graph.LOWERINGS) == set(get_args(ops.Op)) - {ops.Quantize, ops.Dequantize}
    assert set(INTEGER_KERNELS) == set(tflite_operators.LOWERINGS) == {*quantize.LOWERINGS, ops.Quantize}
