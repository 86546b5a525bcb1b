"""python -m bench.float_networks: float MLPs on Cortex-M4, against emlearn and emx-onnx-cgen."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import emlearn
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

import owc_embed
from bench.builds import build_cached_firmware
from bench.report import format_speed_up, print_header, print_row
from owc_embed.cpus import DEFAULT_CPU
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.emulator import Core

_SHAPES = ((8, 32, 32, 1), (7, 50, 1), (16, 64, 32, 4), (3, 11, 5, 2))
_ACTIVATIONS = ("relu", "tanh")
_TARGET_SPEED_UP = 1.5
_TIMED_ROWS = 50
_TOLERANCE = 1e-4  # of the output range; emlearn prints its weights to six decimals
_ENTRY = "model_predict"  # takes x and y, and in our C the work memory
_WORK_BYTES = 4096

Sources = dict[str, str]


@dataclass(frozen=True)
class Measurement:
    cycles: float
    flash: int


def fit_network(shape: tuple[int, ...], activation: str) -> tuple[MLPRegressor, NDArray[np.float32]]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500 + _TIMED_ROWS, shape[0])).astype(np.float32)
    y = np.sin(x @ rng.normal(size=(shape[0], shape[-1])) / np.sqrt(shape[0]))
    model = MLPRegressor(hidden_layer_sizes=shape[1:-1], activation=activation, max_iter=50, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(x[_TIMED_ROWS:].astype(np.float64), y[_TIMED_ROWS:].squeeze())
    return model, x[:_TIMED_ROWS]


def generate_owc_embed_c(model: MLPRegressor, optimize: str) -> Sources:
    with tempfile.TemporaryDirectory() as directory:
        owc_embed.export(model, directory, name="model", cpu=DEFAULT_CPU.name, optimize=optimize)
        return {name: Path(directory, name).read_text() for name in ("model.c", "model.h")}


def generate_emlearn_c(model: MLPRegressor) -> Sources:
    """Uses the loadable method, because emlearn has no inline method for regressors."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):  # it builds in the working directory
        code = emlearn.convert(model, method="loadable", return_type="regressor").save(name="net")
    call = f"net_regress(x, {model.n_features_in_}, y, {model.n_outputs_})"
    headers = {path.name: path.read_text() for path in Path(emlearn.includedir).glob("eml_*.h")}
    return headers | {"peer.c": f"{code}\nvoid {_ENTRY}(const float *x, float *y) {{ {call}; }}\n"}


def generate_emx_c(model: MLPRegressor, command: str, uses_gemm: bool) -> Sources:
    """Uses float32 accumulators, weights in the C file and buffers on the stack."""
    options = [
        "--fp32-accumulation-strategy=simple",
        "--large-temp-threshold=0",
        "--large-weight-threshold=0",
        "--model-name=net",
    ]
    with tempfile.TemporaryDirectory() as directory:
        onnx.save(_convert_to_onnx(model, uses_gemm), Path(directory, "net.onnx"))
        subprocess.run(
            [command, "compile", *options, "net.onnx", "net.c"], cwd=directory, check=True, capture_output=True
        )
        code = Path(directory, "net.c").read_text()
    return {"peer.c": f"{code}\nvoid {_ENTRY}(const void *x, void *y) {{ net(x, y); }}\n"}


def _convert_to_onnx(model: MLPRegressor, uses_gemm: bool) -> onnx.ModelProto:
    """Each layer is a Gemm, as PyTorch writes it, or a MatMul and an Add, as skl2onnx and Keras do."""
    nodes = []
    constants = []
    tensor_name = "x"
    for index, (weights, bias) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        if index:
            nodes.append(
                helper.make_node(model.activation.title(), [tensor_name], [tensor_name := f"activated{index}"])
            )
        for name, values in ((f"w{index}", weights.T if uses_gemm else weights), (f"b{index}", bias)):
            constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        if uses_gemm:
            nodes.append(helper.make_node("Gemm", [tensor_name, f"w{index}", f"b{index}"], [f"sum{index}"], transB=1))
        else:
            nodes.append(helper.make_node("MatMul", [tensor_name, f"w{index}"], [f"product{index}"]))
            nodes.append(helper.make_node("Add", [f"product{index}", f"b{index}"], [f"sum{index}"]))
        tensor_name = f"sum{index}"
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, model.n_features_in_])
    y = helper.make_tensor_value_info(tensor_name, onnx.TensorProto.FLOAT, [1, model.n_outputs_])
    graph = helper.make_graph(nodes, "net", [x], [y], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def measure_sources(sources: Sources, rows: NDArray[np.float32], expected: NDArray) -> Measurement:
    core = Core(build_cached_firmware(sources, _ENTRY, DEFAULT_CPU))
    x, y, work = (core.allocate(size) for size in (rows[0].nbytes, 4 * expected[0].size, _WORK_BYTES))
    cycles = []
    for row, expected_row in zip(rows, expected, strict=True):
        core.write(x, row.tobytes())
        cycles.append(core.measure(_ENTRY, x, y, work).cycles)
        outputs = np.frombuffer(core.read(y, 4 * expected_row.size), "<f4")
        np.testing.assert_allclose(outputs, expected_row, rtol=0, atol=_TOLERANCE * np.ptp(expected))
    return Measurement(fmean(cycles), core.firmware.flash)


def compare_network(shape: tuple[int, ...], activation: str, emx_command: str) -> None:
    model, rows = fit_network(shape, activation)
    expected = model.predict(rows.astype(np.float64))
    fast, small = (
        measure_sources(generate_owc_embed_c(model, optimize), rows, expected) for optimize in ("speed", "size")
    )
    emx_runs = [
        measure_sources(generate_emx_c(model, emx_command, uses_gemm), rows, expected) for uses_gemm in (True, False)
    ]
    peers = [
        measure_sources(generate_emlearn_c(model), rows, expected),
        min(emx_runs, key=lambda result: result.cycles),
    ]
    figures = [f"{result.cycles:,.0f} ({result.flash:,})" for result in (fast, small, *peers)]
    speed_up = format_speed_up(min(peer.cycles for peer in peers) / fast.cycles, _TARGET_SPEED_UP)
    print_row([f"{'-'.join(map(str, shape))}, {activation}", *figures, speed_up])


def main() -> None:
    command = shutil.which("emx-onnx-cgen") or shutil.which("emx-onnx-cgen", path=Path(sys.executable).parent)
    if command is None:
        sys.exit("emx-onnx-cgen is missing. Install it with `pip install -e '.[bench]'`.")
    title = f"Mean estimated cycles per row on Cortex-M4 (flash in bytes), {cross_compiler(DEFAULT_CPU).description}"
    print_header(title, ["Network", "owc-embed, speed", "owc-embed, size", "emlearn", "emx-onnx-cgen", "Speed-up"])
    for shape in _SHAPES:
        for activation in _ACTIVATIONS:
            compare_network(shape, activation, command)


if __name__ == "__main__":
    main()
