"""Executed instructions on Cortex-M55, counted in QEMU and compared with CMSIS's recorded figures."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.data import find_data_file
from bench.random_networks import NetworkBuilder
from bench.report import format_upper_bound, print_header, print_row
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.model.c_artifact import build_model_artifact
from owc_embed.components.model.loading import open_model
from owc_embed.components.model.spec import ModelSpec
from owc_embed.components.model.verifier import ModelVerifier
from owc_embed.components.transmitter.c_artifact import build_transmitter_artifact
from owc_embed.components.transmitter.verifier import TransmitterVerifier
from owc_embed.cpus import find_cpu
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import predict
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.pipeline.protocols import Verifier
from owc_embed.toolchain.compilers import Compiler, cross_compiler
from owc_embed.toolchain.executors import create_executor

_CPU = find_cpu("cortex-m55")
_SCALAR_CPU = find_cpu("cortex-m33")  # the same instructions, apart from Helium
_INSTRUCTION_BUDGET = 1_000_000
_MODEL_NAMES = ("mlp_small", "cnn_small", "micro_speech_quantized", "ad01_int8", "kws_ref_model")

type VerifierFactory = Callable[[CodegenOptions], Verifier[Any]]


def _prepare_model(imported: ImportedModel) -> VerifierFactory:
    return lambda options: ModelVerifier(build_model_artifact(ModelSpec(imported, options)))


def _prepare_graph(graph: Graph) -> VerifierFactory:
    def compute_reference(rows: Any) -> ReferenceOutputs:
        return ReferenceOutputs(predict(graph, rows, np.float32))

    return _prepare_model(ImportedModel(graph, compute_reference, "the interpreter"))


def _prepare_transmitter(fft_size: int) -> VerifierFactory:
    config = TransmitterConfig.from_settings({"fft": fft_size, "qam": 16, "scramble": False})
    return lambda options: TransmitterVerifier(build_transmitter_artifact(config, options))


def _create_layer(shape: tuple[int, ...], add_layer: Callable[[NetworkBuilder], None]) -> NetworkBuilder:
    network = NetworkBuilder(shape, np.random.default_rng(0))
    add_layer(network)
    return network


def _count_instructions(verifier: Verifier[Any], compiler: Compiler) -> int:
    """Verifies the export on Cortex-M55, and returns the mean of a call: NAME_predict_int8 if it has one."""
    executor = create_executor(verifier.render_harness(), _CPU, compiler)
    verifier.verify_outputs(executor, _INSTRUCTION_BUDGET, None)
    cost = verifier.measure_cost(executor, _INSTRUCTION_BUDGET)
    return (cost.integer_call or cost).mean_count


def _print_counts(
    compiler: Compiler, title: str, create_verifier: VerifierFactory, peer: str = "", target: int | None = None
) -> None:
    helium, scalar = (
        _count_instructions(create_verifier(CodegenOptions("net", cpu)), compiler) for cpu in (_CPU, _SCALAR_CPU)
    )
    print_row([title, format_upper_bound(helium, target), f"{scalar:,}", peer])


def measure_kernels(compiler: Compiler) -> None:
    """The peers were measured earlier, in the same way, with Clang 22."""
    dense = _create_layer((640,), lambda network: network.add_dense(128, "none"))
    pointwise = _create_layer((25, 5, 64), lambda network: network.add_conv(64, 1, activation="none"))
    depthwise = _create_layer((25, 5, 64), lambda network: network.add_depthwise(3))
    print_counts = partial(_print_counts, compiler)
    print_counts("Dense 640 → 128, int8", _prepare_graph(dense.quantize_network()), "CMSIS-NN: 14,280", 13_000)
    print_counts(
        "1×1 convolution, 25×5×64 → 64", _prepare_graph(pointwise.quantize_network()), "CMSIS-NN: 196,786", 130_000
    )
    print_counts(
        "Transmitter symbol, N=1024", _prepare_transmitter(1024), "CMSIS-DSP, q15 inverse FFT only: 8,129", 9_000
    )
    print_counts("Transmitter symbol, N=256", _prepare_transmitter(256))
    print_counts("3×3 depthwise, 25×5×64", _prepare_graph(depthwise.quantize_network()))
    print_counts("Dense 640 → 128, float", _prepare_graph(dense.finish_network()))


def measure_networks(compiler: Compiler) -> None:
    for name in _MODEL_NAMES:
        _print_counts(compiler, name, _prepare_model(open_model(find_data_file(f"tflite/{name}.tflite"))))


def main() -> None:
    tables = {"kernels": measure_kernels, "networks": measure_networks}
    parser = argparse.ArgumentParser(prog="python -m bench.helium")
    parser.add_argument("--only", choices=tables, help="Default: both.")
    parser.add_argument("--cross-compiler", help="Default: the bundled compiler, to which the targets apply.")
    arguments = parser.parse_args()
    compiler = cross_compiler(_CPU, arguments.cross_compiler)
    columns = ["Work", f"Tuned for {_CPU.name}", f"Tuned for {_SCALAR_CPU.name}", "Peer, recorded"]
    print_header(f"Executed instructions on {_CPU.name}, not cycles; {compiler.description}", columns)
    for name in [arguments.only] if arguments.only else tables:
        tables[name](compiler)


if __name__ == "__main__":
    main()
