"""Warnings, dependencies, symbol prefixes, style and memory safety of the generated transmitters."""

import re

import numpy as np
import pytest

from owc_embed.ofdm.integer_model import IntegerTransmitter
from tests.c_quality import COMPILERS, M0_FLAGS, M4_FLAGS, RV32_FLAGS, WARNING_FLAGS, assert_c_style, run_tool
from tests.links import add_random_rule, create_config, generate_payloads, generate_sources

LINKS = {
    "basic": create_config(fft=256, qam=[16, 8], scramble=False),
    "shaped": create_config(fft=128, qam=32, pilots="4-60/8", unused="21-23", gains={"1-9": 0.5}, count_clipped=True),
    "loaded": create_config(fft=64, bits={"1-9": 7, "10": 1}, cyclic_prefix=7, full_scale=30, count_clipped=True),
    "small": create_config(fft=512, bits={"3-90": 9, "91-200/2": 2}, cyclic_prefix=0, dac_bits=16),
    "learned": add_random_rule(create_config(fft=64, qam=[16, 4], count_clipped=True), "linear", 1),
    "forest": add_random_rule(create_config(fft=64, qam=[4, 64], cyclic_prefix=0), "forest", 1),
}
FILES = [f"{name}.c" for name in LINKS]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("transmitters")
    for name, config in LINKS.items():
        sources = generate_sources(config, "cortex-m4" if name == "basic" else "rv32imc", name != "small", name).sources
        for file, text in sources.items():
            (directory / file).write_text(text)
    (directory / "all.c").write_text("".join(f'#include "{file}"\n' for file in FILES))
    return directory


@pytest.mark.parametrize("command", COMPILERS, ids=lambda command: " ".join(command[:4]))
def test_compiles_without_a_warning(directory, command):
    # Clang reports unused functions only in the main file.
    sources = FILES if command[0] == "clang" else ["all.c"]
    assert run_tool(directory, *command, *WARNING_FLAGS, "-ffreestanding", "-c", *sources) == ""


@pytest.mark.parametrize("optimization_flag", ["-O0", "-Os", "-O2"])
@pytest.mark.parametrize(
    ("tools", "flags"),
    [
        ("arm-none-eabi", M4_FLAGS),
        ("arm-none-eabi", M0_FLAGS),
        ("riscv64-unknown-elf", [*RV32_FLAGS, "--specs=picolibc.specs"]),
    ],
    ids=["cortex-m4", "cortex-m0plus", "rv32imc"],
)
def test_needs_no_library_and_prefixes_all_symbols(directory, tools, flags, optimization_flag):
    run_tool(directory, f"{tools}-gcc", *flags, *WARNING_FLAGS, optimization_flag, "-c", "all.c")
    symbols = [line.split()[-2:] for line in run_tool(directory, f"{tools}-nm", "all.o").splitlines()]
    outside = {name for kind, name in symbols if kind not in "TtRr"}
    assert outside <= {"__aeabi_lmul", "__aeabi_uidiv"}  # compiler runtime calls, for an adaptive bias on Cortex-M0+
    assert all(name.startswith(tuple(LINKS)) for kind, name in symbols if kind in "TR")


def test_follows_the_c_style(directory):
    assert_c_style({path.name: path.read_text() for name in LINKS for path in directory.glob(f"{name}.[ch]")})


def test_macros_are_prefixed(directory):
    for name in LINKS:
        macros = re.findall(r"#define (\w+)", "".join(path.read_text() for path in directory.glob(f"{name}.[ch]")))
        assert {macro.partition("_")[0] for macro in macros} == {name.upper()}


# Each buffer is allocated at its exact size, so that the sanitizer detects a one-byte overrun.
ONE_SYMBOL = """
static void run_symbol_{name}({name}_state *state)
{{
    uint8_t *payload = malloc(state->payload_bytes);
    uint16_t *dac = malloc(2 * {NAME}_SYMBOL_SAMPLES);
    if (!fread(payload, state->payload_bytes, 1, in)) exit(1);
    {name}_symbol(state, payload, dac);
    fwrite(dac, 2, {NAME}_SYMBOL_SAMPLES, out);
    {name}_preamble(state, dac);
}}
"""


@pytest.mark.parametrize("portable", [False, True])
def test_several_transmitters_in_one_program_pass_sanitizers(directory, portable):
    functions = ""
    calls = ""
    inputs = []
    expected = []
    for name, config in LINKS.items():
        model = IntegerTransmitter(config)
        functions += ONE_SYMBOL.format(name=name, NAME=name.upper())
        calls += f"{name}_state {name}; {name}_init(&{name});\n"
        if not config.bias_rule:
            calls += f"{name}_set_bias(&{name}, {name.upper()}_BIAS(2.5));\n"
            model.bias = 2.5
        for order in config.list_qam_orders() or (None,):
            if order:
                model.qam = order
                calls += f"{name}_set_qam(&{name}, {order});\n"
            rows = generate_payloads(model, 0)
            inputs.append(rows)
            expected += [model.frame(row)[-config.symbol_samples :] for row in rows]
            calls += f"for (int i = 0; i < {len(rows)}; i++) run_symbol_{name}(&{name});\n"
    np.concatenate(inputs, axis=None).tofile(directory / "in")
    (directory / "main.c").write_text(
        f'#include <stdio.h>\n#include <stdlib.h>\n#include "all.c"\nFILE *in, *out;\n{functions}'
        f'int main(void) {{ in = fopen("in", "rb"), out = fopen("out", "wb");\n{calls} return fclose(out); }}'
    )
    defines = [f"-D{name.upper()}_PORTABLE" for name in LINKS if portable]
    checks = ["-fsanitize=address,undefined,bounds-strict", "-fno-sanitize-recover=all"]
    run_tool(directory, "gcc", *WARNING_FLAGS, *checks, *defines, "main.c", "-o", "main")
    run_tool(directory, "env", "ASAN_OPTIONS=detect_leaks=0", "./main")
    np.testing.assert_array_equal(np.fromfile(directory / "out", np.uint16), np.concatenate(expected))
