"""onnxruntime, as the oracle for imported and exported ONNX files."""

from typing import Any

from owc_embed.common.extras import import_optional_module


def open_session(content: bytes, *, is_optimized: bool = False) -> Any:
    """`is_optimized` enables graph optimisation, which is onnxruntime's default."""
    runtime = import_optional_module("onnxruntime", "onnx", "Checking an ONNX model")
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    options.intra_op_num_threads = 1  # the order of sums then does not depend on the core count
    if not is_optimized:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
