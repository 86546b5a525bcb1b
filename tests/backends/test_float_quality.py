"""Strict compiles and sanitisers, on graphs that contain every float kernel."""

from pathlib import Path

import numpy as np
import pytest

from owc_embed.backends.c.graph.generate import generate_graph_c
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.cpus import find_cpu
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.passes.plan_memory import plan_memory
from owc_embed.toolchain import firmware
from owc_embed.toolchain.compilers import cross_compiler
from tests.artifacts import (
    create_emulated_runner,
)
from tests.c_quality import COMPILERS, M4_FLAGS, WARNING_FLAGS, run_tool
from tests.float_graphs import (
    build_chain,
    create_affine,
    create_rows,
    create_tabular_operators,
    create_weights,
    finish_graph,
)
from tests.graphs import generate_sources
from tests.support import need_tool

FREESTANDING_HEADERS = Path(firmware.__file__).with_name("include")
VARIANTS = {
    "fast": ("cortex-m4", "speed", "float"),
    "soft": ("cortex-m0plus", "size", "float"),
    "wide": ("cortex-m4", "speed", "double"),
}
SANITISED = """
for (int row = 0; row < 200; row++, count++) {{
    float x[{NAME}_N_INPUTS], y[{NAME}_N_OUTPUTS];
    {name}_work work;
    for (int i = 0; i < {NAME}_N_INPUTS; i++) {{
        x[i] = row % 2 ? {name}_float((uint32_t)rand() * 3u) : row % 4 || (i && row % 5) ? rand() * 1e-9f - 1
            : row % 3 == 0 ? NAN : (row + i) % 3 == 1 ? INFINITY : -INFINITY;
    }}
    {name}_predict(x, y, &work);
}}
"""


def create_all_kernels_graph():
    rng = np.random.default_rng(0)
    builder = GraphBuilder(Tensor((4, 3, 2)))
    same = ops.Window((3, 3), padding=((1, 1), (1, 1)))
    gaps = ops.Window((2, 2), (2, 1), (2, 2), ((3, 3), (0, 4)))
    functions = ("tanh", "sigmoid", "expm1", "log", "leaky_relu", "signed_square")
    of_image = [
        ops.Conv(*create_weights(rng, 15, 3, 3, 2), "relu", window=same),
        ops.Conv(*create_weights(rng, 2, 1, 2, 2), window=ops.Window((1, 2), padding=((0, 0), (3, 3)))),
        ops.Depthwise(*create_weights(rng, 4, 2, 2), "relu6", window=gaps),
        *(ops.Pool(kind, same) for kind in ("max", "average")),
        *(ops.Unary(kind, 0.1) for kind in functions),
        ops.Mean((0, 2)),
        ops.Softmax(),
        ops.Transpose((2, 0, 1)),
        ops.Pad(((1, 1), (0, 0), (0, 1))),
        create_affine(rng, 2),
    ]
    flat = builder.add(ops.Reshape((24,)), 0)
    row = builder.add(ops.Gather((0, 5, 7)), flat)
    cell = builder.add(ops.Gather((1,)), flat)
    results = [
        *(builder.add(step, 0) for step in of_image),
        *(builder.add(step, row) for step in [*create_tabular_operators(rng, 3), ops.Votes(3)]),
        *(
            builder.add(ops.Lookup(np.float32([1]), table), cell)
            for table in (np.eye(3), np.float64([[1], [2], [np.nan]]))
        ),
        builder.add(ops.Binary("multiply", "relu1"), 0, cell),
    ]
    joined = builder.add(ops.Concatenate(0), *(builder.add(ops.Reshape((builder[n].size,)), n) for n in results))
    builder.add(ops.Dense(*create_weights(rng, 2, builder[joined].size)), joined)
    return finish_graph(builder)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("floats")
    graph = create_all_kernels_graph()
    for name, (cpu, goal, real) in VARIANTS.items():
        for file, text in generate_graph_c(graph, CodegenOptions(name, find_cpu(cpu), goal), real, plan_memory).items():
            (directory / file).write_text(text)
    return directory


@pytest.mark.parametrize("command", COMPILERS[:5], ids=lambda command: " ".join(command[:4]))
def test_compiles_without_a_warning(directory, command):
    # Clang for Arm has no C library of its own. One build also runs the optimiser, for its warnings.
    headers = ["-isystem", str(FREESTANDING_HEADERS)] if "-xc++" in command else []
    depth = ["-O2", "-c"] if command == COMPILERS[4] else ["-fsyntax-only"]
    assert run_tool(directory, *command, *WARNING_FLAGS, *headers, *depth, *(f"{name}.c" for name in VARIANTS)) == ""


def test_nothing_is_called_but_the_logarithm_and_the_square_root(directory):
    run_tool(directory, "arm-none-eabi-gcc", *M4_FLAGS, "-O2", "-c", "fast.c")
    symbols = [line.split()[-2:] for line in run_tool(directory, "arm-none-eabi-nm", "fast.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    assert {name for kind, name in symbols if kind == "U"} == {"logf", "sqrtf"}


def test_runs_clean_under_the_sanitisers(directory):
    includes = "".join(f"#include {file}\n" for file in ["<stdio.h>", "<stdlib.h>", *(f'"{n}.c"' for n in VARIANTS)])
    body = "".join(SANITISED.format(name=name, NAME=name.upper()) for name in VARIANTS)
    (directory / "main.c").write_text(f'{includes}int main(void) {{ int count = 0; {body} printf("%d", count); }}')
    checks = "-fsanitize=address,undefined,float-cast-overflow,bounds-strict"
    run_tool(directory, "gcc", checks, "-fno-sanitize-recover=all", "main.c", "-lm", "-o", "main")
    assert run_tool(directory, "env", "ASAN_OPTIONS=detect_leaks=0", "./main") == "600"


@pytest.mark.parametrize(
    ("compiler", "flag"),
    [
        *(("arm-none-eabi-gcc", flag) for flag in ("-O0", "-Os", "-Ofast", "-DNET_PORTABLE")),
        ("clang", "-O0"),
        ("bundled", "-O2"),
    ],
)
def test_vfp_assembly_survives_any_optimisation(compiler, flag):
    graph = build_chain((7,), ops.Dense(*create_weights(np.random.default_rng(0), 23, 7)), ops.Unary("tanh"))
    cpu = find_cpu("cortex-m4")
    rows = create_rows(graph)
    selected_compiler = cross_compiler(cpu, compiler if compiler == "bundled" else need_tool(compiler))
    outputs = create_emulated_runner(generate_sources(graph), cpu, selected_compiler, [flag]).run(rows).outputs
    np.testing.assert_allclose(outputs, predict(graph, rows), atol=1e-6)
