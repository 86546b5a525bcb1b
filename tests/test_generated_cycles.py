"""Pins the estimated cycles of the exports in generated/, as built by the GCC cross compilers that CI installs.

The emulator and the cycle model are deterministic. Update a figure only for an intended change of code or compiler.
"""

from pathlib import Path

import numpy as np
import pytest

from owc_embed.cpus import BENCH_CPUS
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.emulator import Core
from owc_embed.toolchain.firmware import build_firmware
from tests.support import need_tool

GENERATED_DIRECTORY = Path(__file__).parents[1] / "generated"
BUFFER_BYTES = 1024
PATH_LOSS_ROWS = [[2, 0, 1], [9.5, 1, 40], [18, 0, 250]]
INPUT_ROWS = {
    "loss_fast": PATH_LOSS_ROWS,
    "loss_small": PATH_LOSS_ROWS,
    "link_state": [[2, 0], [15, 1], [40, 2]],
    "fso_rssi": [[0.5, 5, 1], [8, 18, 4], [40, 30, 11]],
    "loss_int8": [[0, 0.25, 0.5, 1], [0.9, 0.1, 0.7, 0.3], [1, 1, 0, 0]],
}
# The sum over a model's INPUT_ROWS, or over three symbols of the transmitter, on each of BENCH_CPUS.
EXPECTED_CYCLES = {
    "loss_fast": (180, 856, 765),
    "loss_small": (1140, 2451, 2015),
    "link_state": (272, 882, 780),
    "fso_rssi": (141, 164, 136),
    "loss_int8": (1293, 8077, 5194),
    "lamp": (4107, 14163, 9412),
}


def measure_cycles(name, cpu):
    sources = {
        file_name: (GENERATED_DIRECTORY / name / file_name).read_text() for file_name in (f"{name}.h", f"{name}.c")
    }
    compiler = cross_compiler(cpu, need_tool(cpu.architecture.gcc_commands[0]))
    entries = [f"{name}_predict"] if name in INPUT_ROWS else [f"{name}_symbol", f"{name}_init"]
    emulator = Core(build_firmware(sources, entries, cpu, compiler))
    output = emulator.allocate(BUFFER_BYTES)
    state = emulator.allocate(BUFFER_BYTES)
    if name in INPUT_ROWS:
        inputs = [emulator.allocate(np.float32(row).tobytes()) for row in INPUT_ROWS[name]]
        return sum(emulator.measure(entries[0], x, output, state).cycles for x in inputs)
    emulator.call(entries[1], state)
    payloads = [emulator.allocate(bytes(range(first, first + 64))) for first in (0, 64, 128)]
    return sum(emulator.measure(entries[0], state, payload, output).cycles for payload in payloads)


@pytest.mark.parametrize("name", EXPECTED_CYCLES)
def test_estimated_cycles_are_unchanged(name):
    assert tuple(measure_cycles(name, cpu) for cpu in BENCH_CPUS) == EXPECTED_CYCLES[name]


def test_every_generated_export_is_pinned():
    assert {path.parent.name for path in GENERATED_DIRECTORY.glob("*/*.owc.cmake")} == set(EXPECTED_CYCLES)
