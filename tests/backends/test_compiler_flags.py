"""Each kind of C export gives the expected results under the compiler flags that docs/firmware.md supports."""

import os
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from owc_embed.cpus import CPUS, DEFAULT_CPU, find_cpu
from owc_embed.toolchain import firmware, qemu
from owc_embed.toolchain.compilers import BUNDLED, Compiler, cross_compiler, find_host_compiler
from owc_embed.toolchain.emulator import Core
from owc_embed.toolchain.host import load_library
from tests.c_quality import COMPILERS, WARNING_FLAGS, run_tool
from tests.flag_programs import DECLARATION, PROGRAM_FACTORIES, get_program
from tests.support import need_tool

HOST = "host"
MATH_FLAGS = {"ieee": [], "fast_math": ["-ffast-math"], "finite_math": ["-ffinite-math-only"]}
ABI_FLAGS = {
    "default": [],
    "frame_pointer": ["-fno-omit-frame-pointer"],
    "pic": ["-fPIC"],
    "pic_base_and_frame_pointer": ["-fPIC", "-fno-omit-frame-pointer"],  # get_flags adds the PIC base register
}
# With -msingle-pic-base, start-up code must load the address of the global offset table into r9.
PIC_BASE_ENTRY = """
    .syntax unified
    .thumb
    .global set_pic_base
    .thumb_func
set_pic_base:
    ldr r3, 2f
1:  add r3, pc
    mov r9, r3
    ldr r3, =run_rows
    bx r3
    .balign 4
2:  .word _GLOBAL_OFFSET_TABLE_ - (1b + 4)
"""


class Build(NamedTuple):
    kind: str
    compiler: str
    cpu: str
    level: str
    math: str
    abi: str

    def has_pic_base(self):
        return self.abi == "pic_base_and_frame_pointer" and self.cpu.startswith("cortex")

    def get_flags(self):
        flags = [self.level, *MATH_FLAGS[self.math], *ABI_FLAGS[self.abi]]
        if self.has_pic_base():
            flags.append("-msingle-pic-base" if self.compiler == "gcc" else "-ffixed-r9")
        return flags

    def find_compiler(self):
        if self.cpu == HOST:
            return find_host_compiler(BUNDLED if self.compiler == BUNDLED else need_tool(self.compiler))
        gcc = "riscv64-unknown-elf-gcc" if self.cpu.startswith("rv32") else "arm-none-eabi-gcc"
        command = gcc if self.compiler == "gcc" else self.compiler
        return cross_compiler(find_cpu(self.cpu), BUNDLED if command == BUNDLED else need_tool(command))


FACTORS = (
    tuple(PROGRAM_FACTORIES),
    ("gcc", "clang", BUNDLED),
    (HOST, *CPUS),
    ("-O0", "-Og", "-Os", "-O2", "-O3", "-Ofast"),
    tuple(MATH_FLAGS),
    tuple(ABI_FLAGS),
)
# Failures that need more than two factors: the fewest registers, and the compilers that ignore float_control.
WORST_CASES = [
    *(
        Build(kind, compiler, "cortex-m0plus", "-O2", "ieee", "pic_base_and_frame_pointer")
        for kind in ("int8", "transmitter")
        for compiler in ("gcc", BUNDLED)
    ),
    *(
        Build(kind, compiler, "cortex-m4", "-Ofast", "fast_math", "default")  # zig maps -Ofast to a plain level
        for kind in ("float_special_values", "forest_m2cgen", "ordered_arithmetic", "quantizer")
        for compiler in ("gcc", "clang", BUNDLED)
    ),
]


def select_builds():
    """The full product under HYPOTHESIS_PROFILE=thorough, otherwise a greedy cover of all pairs of factor values."""
    indices = np.array(list(product(*(range(len(factor)) for factor in FACTORS))))
    builds = [Build(*values) for values in product(*FACTORS)]
    if os.environ.get("HYPOTHESIS_PROFILE") == "thorough":
        return builds
    width = max(map(len, FACTORS))
    pair_ids = np.column_stack(
        [
            (pair_index * width + indices[:, first]) * width + indices[:, second]
            for pair_index, (first, second) in enumerate(combinations(range(len(FACTORS)), 2))
        ]
    )
    is_uncovered = np.zeros(pair_ids.max() + 1, bool)
    is_uncovered[pair_ids] = True
    selected = [builds.index(build) for build in WORST_CASES]
    is_uncovered[pair_ids[selected]] = False
    while is_uncovered.any():
        selected.append(is_uncovered[pair_ids].sum(axis=1).argmax())
        is_uncovered[pair_ids[selected[-1]]] = False
    return [builds[index] for index in selected]


def run_on_host(program, compiler, flags):
    class CompileOnlyFlags(Compiler):
        """Linking with -ffast-math would make this whole process flush subnormals to zero."""

        def compile(self, names, default_flags, directory):
            return super().compile(names, [*default_flags, *flags], directory)

    library = load_library(program.sources, DECLARATION, CompileOnlyFlags(**vars(compiler)))
    outputs = np.zeros_like(program.expected)
    buffers = (library.ffi.from_buffer("float[]", array) for array in (program.rows, outputs))
    library.lib.run_rows(*buffers, len(outputs))
    return outputs


def load_emulator(program, build, extra_flags=()):
    """The emulator, and the entry point with its arguments."""
    sources = dict(program.sources)
    flags = [*build.get_flags(), *extra_flags]
    entry = "run_rows"
    if "-msingle-pic-base" in flags:
        sources["entry.s"] = PIC_BASE_ENTRY
        entry = "set_pic_base"
    cpu = find_cpu(build.cpu)
    build_image = partial(firmware.build_firmware, sources, [entry], cpu, build.find_compiler(), flags)
    if cpu.emulator.program == "qemu":
        need_tool(qemu.QEMU_COMMAND)
        emulator = qemu.QemuCore(build_image(qemu.MEMORY_MAP))
    else:
        emulator = Core(build_image(), check_alignment=cpu.isa == "thumb1")
    x = emulator.allocate(program.rows.tobytes())
    y = emulator.allocate(bytes(program.expected.nbytes))
    return emulator, (entry, x, y, len(program.rows))


def assert_expected_results(build, extra_flags=(), tuned_for=None):
    program = get_program(build.kind, tuned_for or (DEFAULT_CPU.name if build.cpu == HOST else build.cpu))
    if build.cpu == HOST:
        outputs = run_on_host(program, build.find_compiler(), [*build.get_flags(), *extra_flags])
    else:
        emulator, (entry, x, y, row_count) = load_emulator(program, build, extra_flags)
        emulator.call(entry, x, y, row_count)
        outputs = np.frombuffer(emulator.read(y, program.expected.nbytes), np.float32).reshape(row_count, -1)
    np.testing.assert_allclose(outputs, program.expected, program.rtol, program.atol)


@pytest.mark.parametrize("build", select_builds(), ids="/".join)
def test_results_do_not_depend_on_flags(build):
    assert_expected_results(build)


@pytest.mark.parametrize("kind", ["forest_speed", "int8", "ordered_arithmetic", "transmitter"])
@pytest.mark.parametrize(
    ("tuned_for", "cpu"), [("cortex-m55", "cortex-m23"), ("esp32-s3", HOST), ("rp2040", "cortex-m85")]
)
def test_an_export_tuned_for_one_cpu_runs_on_another(kind, tuned_for, cpu):
    assert_expected_results(Build(kind, "gcc", cpu, "-O2", "ieee", "default"), tuned_for=tuned_for)


@pytest.mark.parametrize(
    ("kind", "flag"), [("float_special_values", "-fno-honor-nans"), ("quantizer", "-funsafe-math-optimizations")]
)
def test_fast_math_macro_covers_undetectable_flags(kind, flag):
    assert_expected_results(Build(kind, "clang", "cortex-m4", "-O2", "ieee", "default"), [flag, "-DNET_FAST_MATH=1"])


@pytest.mark.parametrize("kind", ["float_special_values", "forest_m2cgen", "quantizer", "compact_allocator"])
@pytest.mark.parametrize("command", COMPILERS[2:5], ids=lambda command: " ".join(command[:4]))
def test_fast_math_guards_compile_without_warnings(tmp_path, kind, command):
    for file_name, text in get_program(kind, DEFAULT_CPU.name).sources.items():
        (tmp_path / file_name).write_text(text)
    freestanding_headers = Path(firmware.__file__).with_name("include")
    headers = ["-isystem", str(freestanding_headers)] if command[0] == "clang" else []
    assert run_tool(tmp_path, *command, *WARNING_FLAGS, *headers, "-O1", "-ffast-math", "-c", "net.c") == ""


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m0plus"])
@pytest.mark.parametrize("kind", ["forest_size", "int8", "transmitter", "compact_allocator"])
def test_unoptimized_build_stays_small(kind, cpu):
    program = get_program(kind, cpu)
    optimized, _ = load_emulator(program, Build(kind, "gcc", cpu, "-O2", "ieee", "default"))
    emulator, call = load_emulator(program, Build(kind, "gcc", cpu, "-O0", "ieee", "default"))
    assert emulator.measure(*call).stack <= 1024
    assert emulator.firmware.flash <= 3 * optimized.firmware.flash
