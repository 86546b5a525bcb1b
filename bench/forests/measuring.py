"""Measures the cycles, flash and outputs of a forest's C on an emulated CPU."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.builds import build_cached_firmware
from bench.forests.peers import ENTRY, Peer
from owc_embed.backends.c.options import CodegenOptions, OptimizationGoal
from owc_embed.components.model.c_artifact import build_model_artifact
from owc_embed.components.model.loading import open_model
from owc_embed.components.model.spec import ModelSpec
from owc_embed.cpus import Cpu
from owc_embed.toolchain.emulator import Core


@dataclass(frozen=True)
class Measurement:
    cycles: float
    flash: int
    outputs: NDArray[np.float32]  # (rows, outputs)


def measure_peer(peer: Peer, cpu: Cpu, output_count: int = 1) -> Measurement:
    return _measure_calls(Core(build_cached_firmware(peer.sources, ENTRY, cpu)), ENTRY, peer.rows, output_count)


def measure_owc_embed(
    model: Any, rows: NDArray[np.float32], optimize: OptimizationGoal, cpu: Cpu, output_count: int = 1
) -> Measurement:
    artifact = build_model_artifact(ModelSpec(open_model(model), CodegenOptions("model", cpu, optimize)))
    core = Core(build_cached_firmware(artifact.sources, "model_predict", cpu))
    work_bytes = int(artifact.sources["model.h"].partition("MODEL_WORK_BYTES")[2].split()[0])
    return _measure_calls(core, "model_predict", rows, output_count, core.allocate(work_bytes))


def _measure_calls(core: Core, function: str, rows: NDArray, output_count: int, *arguments: int) -> Measurement:
    x = core.allocate(rows[0].nbytes)
    y = core.allocate(4 * output_count)
    cycles = []
    outputs = b""
    for row in rows:
        core.write(x, row.tobytes())
        cycles.append(core.measure(function, x, y, *arguments).cycles)
        outputs += core.read(y, 4 * output_count)
    return Measurement(fmean(cycles), core.firmware.flash, np.frombuffer(outputs, "<f4").reshape(len(rows), -1))
