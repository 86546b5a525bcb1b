import gc

import numpy as np
import pytest

from owc_embed.common.errors import OwcError
from owc_embed.cpus import CPUS
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.emulator import CallCost, FaultError
from owc_embed.toolchain.firmware import build_firmware
from owc_embed.toolchain.qemu import MEMORY_MAP, QEMU_COMMAND, QemuCore
from tests.support import need_tool
from tests.toolchain.test_emulator import ENTRIES, SOURCE

M55 = CPUS["cortex-m55"]
HELIUM_SOURCE = """
    .syntax unified
    .thumb
    .global sum_bytes
    .thumb_func
sum_bytes:
    push {r4, lr}
    movs r2, #0
    dlstp.8 lr, r1
1:  vldrb.u8 q0, [r0], #16
    vaddva.u8 r2, q0
    letp lr, 1b
    mov r0, r2
    pop {r4, pc}
    .global count_down
    .thumb_func
count_down:
    subs r0, #1
    bne count_down
    bx lr
"""


@pytest.fixture(scope="module")
def firmware():
    need_tool(QEMU_COMMAND)
    sources = {"a.c": SOURCE, "b.s": HELIUM_SOURCE}
    entries = [*ENTRIES, "sum_bytes", "count_down"]
    flags = ["-fno-vectorize"]  # vector float instructions flush subnormals to zero
    return build_firmware(sources, entries, M55, cross_compiler(M55), flags, MEMORY_MAP)


@pytest.fixture(scope="module")
def core(firmware):
    return QemuCore(firmware)


def test_variables_persist_and_eight_arguments_arrive(core):
    assert [core.call("next"), core.call("next")] == [41, 43]
    assert core.call("weighted_sum", 1, -2, 3, -4, 5, -6, 7, np.int32(-8)) == -36


def test_floats_follow_ieee_754_including_subnormals(core):
    x = np.array([1.1, 1e-30, 1e-40, np.inf, 3.3, 1e-12, 2.0, -1.0], np.float32)
    buffer = core.allocate(x.tobytes())
    core.call("multiply", buffer, 4)
    assert core.read(buffer, 16) == (x[:4] * x[4:]).tobytes()


@pytest.mark.parametrize("size", [1, 16, 17, 300_001])
def test_helium_loop_is_counted_exactly(core, size):
    data = np.random.default_rng(size).bytes(size)
    buffer = core.allocate(data, misalign=3)
    assert buffer % 16 == 3 and core.read(buffer, size) == data
    assert core.call("sum_bytes", buffer, size) == sum(data)
    assert core.measure("sum_bytes", buffer, size) == CallCost(5 + 3 * -(-size // 16), 0, 8)


def test_counts_do_not_depend_on_the_timer_phase_or_on_24_bits(core):
    for count in (*range(1, 130), 5_000_000):
        assert core.measure("count_down", count) == CallCost(2 * count + 1, 0, 0)


@pytest.mark.parametrize(("offset", "message"), [(5, "past the end"), (36, "past the end"), (-1, "before the start")])
def test_buffer_overruns_are_detected(core, offset, message):
    buffer = core.allocate(bytes(5), misalign=1)
    with pytest.raises(FaultError, match=f"store_byte wrote {message} of the 5-byte buffer"):
        core.call("store_byte", buffer + offset)
    core.call("store_byte", buffer + 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("load", 0), "unmapped address or wrote to flash, in load"),
        (("overwrite_constant",), "wrote to flash"),
        (("jump", MEMORY_MAP.ram_start + 1), "jumped to data"),
        (("trap",), "faulted on an instruction, in trap"),
        (("recurse", 100_000), "overflowed the stack"),
    ],
)
def test_faults_are_reported(firmware, call, message):
    core = QemuCore(firmware)
    with pytest.raises(FaultError, match=message):
        core.call(*call)
    with pytest.raises(OwcError, match="ended with status"):
        core.call("next")


def test_an_infinite_loop_times_out(firmware):
    with pytest.raises(FaultError, match="spin did not return"):
        QemuCore(firmware, timeout_seconds=0.3).call("spin")


def test_qemu_ends_with_its_core(firmware):
    process = QemuCore(firmware)._process
    gc.collect()
    assert process.poll() is not None


def test_missing_qemu_is_named(firmware, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OwcError, match="qemu-system-arm is not on the PATH"):
        QemuCore(firmware)
