"""Elementwise functions: the activations of a graph and the link function of a forest."""

import numpy as np

from owc_embed.backends.onnx.writer import OnnxWriter
from owc_embed.ir import ops


def write_elementwise(writer: OnnxWriter, kind: str, x: str, float_dtype: type, slope: float = 0.0) -> str:
    def add_scalar(value: float) -> str:
        return writer.add_constant(value, float_dtype)

    match kind:
        case "none" | "identity":
            return x
        case "relu6" | "relu1":
            return writer.add("Clip", x, *map(add_scalar, ops.ACTIVATION_LIMITS[kind]))
        case "leaky_relu" if float_dtype is np.float32:
            return writer.add("LeakyRelu", x, alpha=float(slope))
        case "leaky_relu":  # runtimes lack it for doubles
            return writer.add("Where", writer.add("Less", x, add_scalar(0)), writer.add("Mul", x, add_scalar(slope)), x)
        case "sigmoid":  # onnxruntime's Sigmoid has a large relative error for small results
            return writer.add("Reciprocal", writer.add("Add", writer.add("Exp", writer.add("Neg", x)), add_scalar(1)))
        case "expm1":  # tanh(x/2)·(eˣ + 1), which unlike eˣ − 1 does not cancel near zero
            half = writer.add("Tanh", writer.add("Mul", x, add_scalar(0.5)))
            return writer.add("Mul", half, writer.add("Add", writer.add("Exp", x), add_scalar(1)))
        case "square":
            return writer.add("Mul", x, x)
        case "signed_square":
            return writer.add("Mul", x, writer.add("Abs", x))
    return writer.add({"relu": "Relu", "tanh": "Tanh", "exp": "Exp", "log": "Log", "softmax": "Softmax"}[kind], x)
