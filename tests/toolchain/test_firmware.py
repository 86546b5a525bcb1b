import math
import struct

import pytest

from owc_embed.common.errors import OwcError
from owc_embed.cpus import BENCH_CPUS, DEFAULT_CPU
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.emulator import Core
from owc_embed.toolchain.firmware import build_firmware
from tests.support import need_tool
from tests.toolchain.snippets import find_cross_gcc

SIZES_SOURCE = """
#include <stdint.h>
const uint8_t table[1000] = {1}, unused_table[5000] = {1};
uint8_t initialised[200] = {2}, zeroed[400];
__attribute__((section(".harness"))) uint8_t rows[3000] = {3};
int used(int i) { return table[i] + initialised[i] + zeroed[i] + rows[i]; }
double unused(double x) { return x * unused_table[(int)x]; }
"""
RUNTIME_SOURCE = """
#include <math.h>
#include <stdint.h>
#include <string.h>
typedef struct { double x; int64_t n; float f; char text[100]; } record;
void work(record *out, const record *in, int n)
{
    *out = *in;
    out->x = exp(in->x) / 3;
    out->n = in->n / n;
    out->f = logf(in->f);
    memset(out->text, 'a', (size_t)n);
}
"""


def find_compiler(name, cpu):
    if name == "gcc":
        return find_cross_gcc(cpu)
    return cross_compiler(cpu, name if name == "bundled" else need_tool(name))


every_compiler = pytest.mark.parametrize("compiler", ["gcc", "bundled", "clang"])
every_cpu = pytest.mark.parametrize("cpu", BENCH_CPUS, ids=lambda cpu: cpu.name)


@every_compiler
@every_cpu
def test_sizes_exclude_unreferenced_symbols(cpu, compiler):
    firmware = build_firmware({"a.c": SIZES_SOURCE}, ["used"], cpu, find_compiler(compiler, cpu))
    assert firmware.static_ram == 600
    assert 0 <= firmware.flash - (1200 + firmware.symbols["used"][1]) < 8
    assert firmware.symbols["table"][1] == 1000
    assert not {"unused", "unused_table", "__aeabi_dmul", "__muldf3"} & set(firmware.symbols)
    assert Core(firmware).call("used", 0) == 6


@every_compiler
@every_cpu
def test_runtime_and_libm(cpu, compiler):
    firmware = build_firmware({"a.c": RUNTIME_SOURCE}, ["work"], cpu, find_compiler(compiler, cpu))
    assert {"__aeabi_ldivmod", "__divdi3"} & set(firmware.symbols)
    core = Core(firmware)
    layout = struct.Struct("<dqf100s")
    out = core.allocate(layout.size)
    core.call("work", out, core.allocate(layout.pack(1.5, -(10**15), 2.0, b"z" * 100)), 8)
    x, n, f, text = layout.unpack(core.read(out, layout.size))
    assert (x, f) == pytest.approx((math.exp(1.5) / 3, math.log(2)))
    assert (n, text) == (-(10**15) // 8, b"a" * 8 + b"z" * 92)


@every_compiler
def test_headers_flags_fpu_and_inline_assembly(compiler):
    sources = {
        "a.h": "int g(int x);",
        "a.c": '#include "a.h"\nint f(int x) { return g((int)((float)x * SCALE)); }',
        "b.c": 'int g(int x) { __asm__("sadd16 %0, %0, %0" : "+r"(x)); return x; }',
    }
    firmware = build_firmware(sources, ["f"], DEFAULT_CPU, find_compiler(compiler, DEFAULT_CPU), ["-DSCALE=1.5f"])
    assert not [name for name in firmware.symbols if name.startswith("__aeabi")]
    assert Core(firmware).call("f", 10) == 30


@every_compiler
@pytest.mark.parametrize(
    ("source", "entries", "message"),
    [
        ("int f(void) { return undeclared; }", ["f"], r"a\.c:1:.*undeclared"),
        ("int undefined_function(void); int f(void) { return undefined_function(); }", ["f"], "undefined_function"),
        ("int f(void) { return 0; }", ["f", "missing_entry"], "missing_entry"),
        ("int f(void) { return 0; }", [], "entry point"),
    ],
)
def test_build_errors_name_the_cause(compiler, source, entries, message):
    with pytest.raises(OwcError, match=message):
        build_firmware({"a.c": source}, entries, DEFAULT_CPU, find_compiler(compiler, DEFAULT_CPU))
