"""Builds small ONNX models, and runs models directly in onnxruntime."""

import numpy as np

from tests.support import need_module

onnx = need_module("onnx")
onnxruntime = need_module("onnxruntime")


def make_node(kind, inputs="x", outputs="y", **attributes):
    return onnx.helper.make_node(kind, inputs.split(), outputs.split(), **attributes)


def make_model(nodes, shape, opset=19, ml_opset=3, **weights):
    """Return a model with the input x, of `shape` for each row, and the output y."""

    def make_value_info(name, sizes):
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sizes)

    arrays = {name: np.asarray(values) for name, values in weights.items()}
    tensors = [
        onnx.numpy_helper.from_array(array.astype(np.float32) if array.dtype.kind == "f" else array, name)
        for name, array in arrays.items()
    ]
    graph = onnx.helper.make_graph(
        nodes, "test", [make_value_info("x", [None, *shape])], [make_value_info("y", [None])], tensors
    )
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("ai.onnx.ml", ml_opset)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run_onnxruntime(model, rows):
    """Return the outputs of `model`. Each of `rows` concatenates all its inputs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model if isinstance(model, bytes) else model.SerializeToString(), options)
    feeds = {}
    offset = 0
    for port in session.get_inputs():
        size = int(np.prod(port.shape[1:]))
        dtype = np.float64 if "double" in port.type else np.float32
        feeds[port.name] = rows[:, offset : offset + size].reshape(-1, *port.shape[1:]).astype(dtype)
        offset = offset + size
    return session.run(None, feeds)
