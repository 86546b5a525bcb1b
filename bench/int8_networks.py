"""int8 networks on each CPU, compared with CMSIS-NN's recorded figures and TFLite Micro's arena, and a random sweep."""

import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np

from bench.data import find_data_file
from bench.random_networks import count_macs, create_random_network
from bench.report import format_upper_bound, print_header, print_row
from owc_embed.backends.c.graph.generate import generate_graph_c
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.tflite import serialize_tflite_model
from owc_embed.components.model.c_artifact import build_model_artifact
from owc_embed.components.model.loading import open_model
from owc_embed.components.model.spec import ModelSpec
from owc_embed.components.model.verifier import ModelVerifier
from owc_embed.cpus import BENCH_CPUS, Cpu
from owc_embed.importers.imported import ImportedModel
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import run_subgraph
from owc_embed.passes.flow import optimize_integer_graph
from owc_embed.passes.plan_memory import plan_memory
from owc_embed.pipeline.results import CpuCost
from owc_embed.pipeline.verification import verify_artifact
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.emulator import Core
from owc_embed.toolchain.firmware import build_firmware

_CYCLE_BUDGET = 2_000_000
_ARENA_SCRIPT = """
import sys
from tflite_micro.python.tflite_micro import runtime
runtime.Interpreter.from_bytes(sys.stdin.buffer.read(), arena_size=1 << 22).print_allocations()
"""


@dataclass(frozen=True)
class Figures:
    cycles: tuple[int, int, int]
    flash: int


# CMSIS-NN 99f736a6 at -Ofast, called directly, measured earlier with this cycle model and GCC 12.2; then our targets.
_MODELS = {
    "mlp_small": (Figures((8_204, 20_689, 14_184), 10_428), Figures((3_280, 8_270, 5_670), 10_400)),
    "cnn_small": (Figures((692_126, 1_884_827, 1_175_605), 9_608), Figures((276_000, 753_000, 470_000), 12_000)),
    "ad01_int8": (Figures((719_777, 2_355_531, 2_023_033), 276_288), Figures((423_000, 1_570_000, 1_190_000), 290_000)),
    "kws_ref_model": (
        Figures((9_402_639, 39_774_896, 21_240_260), 53_832),
        Figures((4_700_000, 15_900_000, 10_600_000), 67_000),
    ),
}
# Our targets on Cortex-M4: cycles and flash.
_OTHER_MODELS = {"vww_96_int8": (8_500_000, 200_000), "micro_speech_quantized": (620_000, 24_000)}
_SWEEP_SIZE = 48
_MAX_CYCLES_PER_MAC = 2.4


def _measure_costs(imported: ImportedModel, cpus: Sequence[Cpu]) -> list[CpuCost]:
    """Returns the cost of NAME_predict_int8 on each CPU, after verifying the export."""
    costs = []
    for cpu in cpus:
        verifier = ModelVerifier(build_model_artifact(ModelSpec(imported, CodegenOptions("net", cpu))))
        cost = verify_artifact(verifier, [cpu], _CYCLE_BUDGET).cpus[cpu.name].cost.integer_call
        assert cost
        costs.append(cost)
    return costs


def _measure_arena_size(model: bytes) -> int:
    """Returns the size that the tflite-micro wheel reports. 64-bit pointers make it larger than on a device."""
    process = subprocess.run([sys.executable, "-c", _ARENA_SCRIPT], input=model, capture_output=True, check=True)
    return int(re.findall(rb"Arena allocation total (\d+)", process.stdout + process.stderr)[0])


def _measure_random_network(graph: Graph) -> tuple[int, int, int]:
    """Returns the cycles, flash and RAM of NAME_predict_int8, after comparing its outputs with the interpreter's."""
    cpu = BENCH_CPUS[0]
    sources = generate_graph_c(optimize_integer_graph(graph), CodegenOptions("net", cpu), "float", plan_memory, graph)
    firmware = build_firmware(sources, ["net_predict_int8"], cpu, cross_compiler(cpu))
    work_size = int(re.findall(r"WORK_BYTES (\d+)", sources["net.h"])[0])
    row = np.random.default_rng(0).integers(-128, 128, (1, graph.input.size), np.int8)
    tensor_ids = graph.find_quantized_subgraph()
    assert tensor_ids
    expected = run_subgraph(graph, row, *tensor_ids).astype(np.int8).tobytes()
    core = Core(firmware)
    y = core.allocate(len(expected))
    cost = core.measure("net_predict_int8", core.allocate(row.tobytes()), y, core.allocate(work_size))
    assert core.read(y, len(expected)) == expected, "The outputs differ from the interpreter's."
    return cost.cycles, firmware.flash, work_size + cost.stack


def _compute_flash_limit(graph: Graph) -> int:
    """Returns the bytes of the weights and biases, plus 20%, plus 8 kB."""
    layers = [node.op for node in graph.nodes if isinstance(node.op, ops.Weighted)]
    return int(1.2 * sum(layer.weights.size + 4 * len(layer.bias) for layer in layers)) + 8000


def _print_published_models() -> None:
    cpu_names = [cpu.name for cpu in BENCH_CPUS]
    print_header(
        "Published models: estimated cycles, and bytes on Cortex-M4", ["Model", "Code", *cpu_names, "Flash", "RAM"]
    )
    targets = {name: (target.cycles, target.flash) for name, (_, target) in _MODELS.items()}
    limits = targets | {name: ((cycles,), flash) for name, (cycles, flash) in _OTHER_MODELS.items()}
    for name, (cycle_limits, flash_limit) in limits.items():
        path = find_data_file(f"tflite/{name}.tflite")
        costs = _measure_costs(open_model(path), BENCH_CPUS[: len(cycle_limits)])
        cycles = [format_upper_bound(cost.mean_cycles, limit) for cost, limit in zip(costs, cycle_limits, strict=True)]
        cycles += [""] * (len(BENCH_CPUS) - len(cycles))
        ram = format_upper_bound(costs[0].ram + costs[0].stack, _measure_arena_size(path.read_bytes()))
        print_row([name, "owc-embed", *cycles, format_upper_bound(costs[0].flash, flash_limit), ram])
        if name in _MODELS:
            peer = _MODELS[name][0]
            print_row(["", "CMSIS-NN, recorded", *(f"{figure:,}" for figure in (*peer.cycles, peer.flash)), ""])


def _print_sweep() -> None:
    print_header(
        "Random networks on Cortex-M4: estimated cycles per MAC, and bytes",
        ["Seed", "Family", "MACs", "Cycles per MAC", "Flash", "RAM"],
    )
    rates = []
    for seed in range(_SWEEP_SIZE):
        family, graph = create_random_network(seed)
        cycles, flash_size, ram_size = _measure_random_network(graph)
        rates.append(cycles / count_macs(graph))
        rate = format_upper_bound(rates[-1], _MAX_CYCLES_PER_MAC, ".2f")
        flash = format_upper_bound(flash_size, _compute_flash_limit(graph))
        ram = format_upper_bound(ram_size, _measure_arena_size(serialize_tflite_model(graph)[0]))
        print_row([str(seed), family, f"{count_macs(graph):,}", rate, flash, ram])
    print(f"\nWorst case {max(rates):.2f} cycles per MAC, geometric mean {geometric_mean(rates):.2f}.")


def main() -> None:
    _print_published_models()
    _print_sweep()


if __name__ == "__main__":
    main()
