"""Runs a model in TFLite Micro or LiteRT, and imports only NumPy and that runtime.

Usage as a script: native.py RUNTIME MODEL INPUTS.npy OUTPUTS.npy
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

IMPORT_FAILURE_STATUS = 69  # EX_UNAVAILABLE
_ARENA_BYTES = 1 << 27  # unused pages are never committed


def _import_runtime(module_name: str) -> Any:
    try:
        return importlib.import_module(module_name)
    except Exception as error:  # a broken installation can raise anything
        print(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}", file=sys.stderr)
        sys.exit(IMPORT_FAILURE_STATUS)


def run_micro(data: bytes, rows: NDArray) -> NDArray:
    """`rows` has the dtype of the model's input tensor, and the result has that of its output tensor."""
    runtime = _import_runtime("tflite_micro.python.tflite_micro.runtime")
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=_ARENA_BYTES)
    shape = interpreter.get_input_details(0)["shape"]
    outputs = []
    for row in rows:
        interpreter.set_input(np.ascontiguousarray(row.reshape(shape)), 0)
        interpreter.invoke()
        outputs.append(interpreter.get_output(0).flatten())
    return np.array(outputs)


def run_litert(data: bytes, rows: NDArray) -> NDArray:
    interpreter = _import_runtime("ai_edge_litert.interpreter").Interpreter(model_content=data, num_threads=1)
    interpreter.allocate_tensors()
    (source,) = interpreter.get_input_details()
    (output,) = interpreter.get_output_details()
    outputs = []
    for row in rows:
        interpreter.set_tensor(source["index"], row.reshape(source["shape"]))
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(output["index"]).flatten())
    return np.array(outputs)


if __name__ == "__main__":
    runtime_name, model_path, inputs_path, outputs_path = sys.argv[1:]
    run = run_micro if runtime_name == "TFLite Micro" else run_litert
    np.save(outputs_path, run(Path(model_path).read_bytes(), np.load(inputs_path)))
