"""Float graphs with random weights, and rows to calibrate them on."""

import numpy as np

from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from tests.drawn_layers import finish_with_dequantize


def create_dense_layer(random, inputs, outputs, activation="none"):
    return ops.Dense(random.normal(0, inputs**-0.5, (outputs, inputs)), random.normal(0, 0.2, outputs), activation)


def build_unevenly_scaled_mlp():
    """Inputs (wavelength in nm, turbulence strength, distance) and outputs have very different magnitudes."""
    random = np.random.default_rng(0)
    builder = GraphBuilder(Tensor((3,)))
    centres = np.array([1550, 5e-14, 2000])
    half_ranges = np.array([5, 4e-14, 1800])
    operators = [
        ops.Affine(centres, 1 / half_ranges, np.zeros(3)),
        create_dense_layer(random, 3, 24, "relu"),
        create_dense_layer(random, 24, 24, "relu"),
        create_dense_layer(random, 24, 2),
        ops.Affine(np.zeros(2), np.array([1e-6, 3]), np.array([0, -80.0])),
    ]
    for tensor_id, op in enumerate(operators):
        builder.add(op, tensor_id)
    return finish_with_dequantize(builder), (centres + half_ranges * random.uniform(-1, 1, (500, 3))).astype(np.float32)


def build_cnn():
    random = np.random.default_rng(0)
    builder = GraphBuilder(Tensor((6, 5, 2)))
    same = ops.Window((3, 3), padding=((1, 1), (1, 1)))
    first = builder.add(ops.Conv(random.normal(0, 0.3, (4, 3, 3, 2)), np.full(4, 0.1), "relu", window=same), 0)
    normed = builder.add(ops.Affine(*random.uniform(0.5, 1, (3, 4))), first)
    second = builder.add(ops.Depthwise(random.normal(0, 0.3, (4, 3, 3)), np.zeros(4), window=same), normed)
    residual = builder.add(ops.Binary("add"), builder.add(ops.Unary("leaky_relu", 0.2), second), first)
    gated = builder.add(ops.Binary("multiply"), residual, builder.add(ops.Unary("sigmoid"), second))
    shifted = builder.add(ops.Binary("subtract"), gated, builder.add(ops.Constant(random.normal(0, 0.3, (5, 1)))))
    joined = builder.add(ops.Concatenate(2), shifted, builder.add(ops.Unary("tanh"), second))
    padded = builder.add(ops.Pad(((0, 0), (0, 1), (0, 0))), builder.add(ops.Unary("relu6"), joined))
    pooled = builder.add(ops.Mean((1,)), builder.add(ops.Pool("max", ops.Window((2, 2), (2, 2))), padded))
    flat = builder.add(ops.Reshape((24,)), builder.add(ops.Transpose((1, 0)), pooled))
    builder.add(ops.Softmax(), builder.add(create_dense_layer(random, 24, 3), flat))
    return finish_with_dequantize(builder), random.uniform(-2, 2, (300, 60)).astype(np.float32)
