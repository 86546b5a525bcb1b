"""The operators of a tensor graph. Shapes have no batch axis, and images are (height, width, channels).

An operator is an integer operator if its tensors are integer. Its weights are then integers with `weight_scales`, and
its bias is in units of input scale × weight scale. `Affine` and the operators of `tabular` are float only.
"""

from owc_embed.ir.ops.base import Operator
from owc_embed.ir.ops.elementwise import (
    ACTIVATION_LIMITS,
    Activation,
    Affine,
    Binary,
    Dequantize,
    Quantize,
    Softmax,
    Unary,
    UnaryKind,
)
from owc_embed.ir.ops.layers import Conv, Dense, Depthwise, Mean, Pool, Weighted, Window
from owc_embed.ir.ops.layout import Concatenate, Constant, Gather, Pad, Reshape, Transpose
from owc_embed.ir.ops.tabular import Impute, KernelSum, Lookup, Monomials, Neighbours, Votes

# The operators that a graph may contain. A model file stores each under its class name in snake case.
Op = (
    Dense | Conv | Depthwise | Pool | Mean | Binary | Unary | Softmax | Constant | Reshape | Transpose | Concatenate
    | Pad | Gather | Quantize | Dequantize | Affine | Impute | Lookup | Monomials | KernelSum | Neighbours | Votes
)  # fmt: skip

__all__ = [
    "ACTIVATION_LIMITS", "Activation", "Affine", "Binary", "Concatenate", "Constant", "Conv", "Dense", "Depthwise",
    "Dequantize", "Gather", "Impute", "KernelSum", "Lookup", "Mean", "Monomials", "Neighbours", "Op", "Operator", "Pad",
    "Pool", "Quantize", "Reshape", "Softmax", "Transpose", "Unary", "UnaryKind", "Votes", "Weighted", "Window",
]  # fmt: skip
