import struct
from functools import cache

import numpy as np
import pytest

from owc_embed.common.errors import OwcError
from owc_embed.cpus import CPUS
from owc_embed.toolchain.emulator import Core, FaultError
from owc_embed.toolchain.firmware import build_firmware
from tests.toolchain.snippets import UNICORN_CPUS, assemble_function, find_cross_gcc

SOURCE = """
#include <stdint.h>
const int32_t constant = 5;
static int32_t counter = 40, zeroed;
int32_t next(void) { return ++counter + zeroed++; }
int32_t weighted_sum(int32_t a, int32_t b, int32_t c, int32_t d, int32_t e, int32_t f, int32_t g, int32_t h)
{ return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h; }
void multiply(float *x, int32_t n) { for (int32_t i = 0; i < n; i++) x[i] *= x[n + i]; }
int32_t load(volatile int32_t *p) { return *p; }
void store(volatile int32_t *p) { *p = 1; }
void store_byte(volatile uint8_t *p) { *p = 0; }
void overwrite_constant(void) { store((int32_t *)&constant); }
void jump(void (*f)(void)) { f(); }
void spin(void) { for (;;) __asm__ volatile(""); }
void trap(void) { __builtin_trap(); }
int32_t recurse(int32_t n) { volatile int32_t pad[64]; pad[0] = n; return n ? recurse(n - 1) + pad[0] : 0; }
"""
ENTRIES = [
    "next",
    "weighted_sum",
    "multiply",
    "load",
    "store",
    "store_byte",
    "overwrite_constant",
    "jump",
    "spin",
    "trap",
    "recurse",
]


@cache
def build_test_firmware(name):
    return build_firmware({"a.c": SOURCE}, ENTRIES, CPUS[name], find_cross_gcc(CPUS[name]))


@pytest.fixture(params=UNICORN_CPUS)
def core(request):
    return Core(build_test_firmware(request.param), block_limit=1_000_000)


def test_variables_start_initialised_and_persist(core):
    assert [core.call("next"), core.call("next")] == [41, 43]


def test_eight_signed_arguments(core):
    assert core.call("weighted_sum", 1, -2, 3, -4, 5, -6, 7, np.int32(-8)) == -36
    assert core.measure("weighted_sum", *range(8)).stack <= 16


def test_floats_follow_ieee_754_including_subnormals(core):
    x = np.array([1.1, 1e-30, 1e-40, np.inf, 3.3, 1e-12, 2.0, -1.0], np.float32)
    buffer = core.allocate(x.tobytes())
    core.call("multiply", buffer, 4)
    assert core.read(buffer, 16) == (x[:4] * x[4:]).tobytes()


def test_buffers_are_preserved_when_the_mapping_grows(core):
    contents = [np.random.default_rng(size).bytes(size) for size in (0, 3, 70_000, 5, 1_000_000)]
    addresses = [core.allocate(content) for content in contents]
    core.write(addresses[2] + 69_996, struct.pack("<i", -7))
    assert core.call("load", addresses[2] + 69_996) == -7
    assert core.read(addresses[4], 1_000_000) == contents[4]
    assert core.read(addresses[1], 3) == contents[1]
    assert core.allocate(4, misalign=3) % 16 == 3


@pytest.mark.parametrize(("offset", "message"), [(5, "past the end"), (36, "past the end"), (-1, "before the start")])
def test_buffer_overruns_are_detected(core, offset, message):
    core.allocate(8)
    buffer = core.allocate(5, misalign=1)
    with pytest.raises(FaultError, match=f"store_byte wrote {message} of the 5-byte buffer"):
        core.call("store_byte", buffer + offset)
    core.call("store_byte", buffer + 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("load", 0), "read from the unmapped address 0x00000000, in load"),
        (("store", 0x5000_0000), "wrote to the unmapped address 0x50000000"),
        (("overwrite_constant",), r"read-only address \w+ \(flash\)"),
        (("jump", 0x1001), "jumped to the unmapped address"),
        (("jump", 0x2000_0001), "jumped to data"),
        (("spin",), "did not return"),
        (("trap",), "faulted"),
        (("recurse", 100_000), "stack overflow"),
    ],
)
def test_faults_are_reported_and_the_emulator_recovers(core, call, message):
    with pytest.raises(FaultError, match=message):
        core.call(*call)
    assert core.call("recurse", 3) == 6


def test_unaligned_accesses_fault_except_on_thumb2(core):
    buffer = core.allocate(struct.pack("<i", 77), misalign=2)
    if core.firmware.cpu.isa == "thumb2":
        assert core.call("load", buffer) == 77
        return
    for name in ("load", "store"):
        with pytest.raises(FaultError, match=f"{name} made an unaligned access"):
            core.call(name, buffer)


def test_rv32_alignment_check_can_be_disabled():
    core = Core(build_test_firmware("rv32imc"), check_alignment=False)
    assert core.call("load", core.allocate(struct.pack("<i", 77), misalign=1)) == 77


def test_thumb2_instructions_fault_on_cortex_m0plus():
    body = ".inst.w 0xfbb0f0f1; bx lr"  # udiv r0, r0, r1
    assert assemble_function("cortex-m4", body).call("f", 0, 1) == 0
    with pytest.raises(FaultError, match="faulted"):
        assemble_function("cortex-m0plus", body).call("f", 0, 1)


def test_wfi_is_reported_as_a_halt():
    with pytest.raises(FaultError, match="halted"):
        assemble_function("cortex-m4", "wfi; nop; bx lr").call("f")


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda core: core.call("absent"), "no function 'absent'"),
        (lambda core: core.call("constant"), "no function 'constant'"),
        (lambda core: core.call("weighted_sum", *range(9)), "up to 8 arguments"),
        (lambda core: core.call("weighted_sum", 2**32), "32 bits"),
        (lambda core: core.read(0, 4), "not mapped"),
        (lambda core: core.write(0x5000_0000, b"a"), "not mapped"),
        (lambda core: core.write(core.firmware.symbols["constant"][0], b"a"), "not RAM"),
        (lambda core: core.allocate(-1), "negative"),
    ],
)
def test_invalid_arguments_are_rejected(invalid_call, message):
    with pytest.raises(OwcError, match=message):
        invalid_call(Core(build_test_firmware("cortex-m4")))
