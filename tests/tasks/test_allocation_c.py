from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.tasks.allocation.c_code import generate_allocator_c
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.channel.sampling import draw_problems
from owc_embed.tasks.allocation.methods import cnn, compact
from owc_embed.tasks.allocation.methods.allocator import MAX_ITERATIONS, Allocator
from owc_embed.tasks.allocation.methods.solvers import solve_optimum
from owc_embed.tasks.allocation.problem import LIMITS, MAX_USERS, Problems, Status
from owc_embed.tasks.allocation.runner import AllocatorRunner, render_allocator_harness
from owc_embed.tasks.allocation.variations import generate_edge_cases
from owc_embed.toolchain.compilers import find_host_compiler
from owc_embed.toolchain.executor_host import HostExecutor
from tests.c_quality import COMPILERS, WARNING_FLAGS, run_tool

POINTS = {"compact": 16, "dual": 16, "cnn": 6, "uniform": 19}
MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "owc-harness.c"
int main(void)
{
    FILE *file = fopen("rooms", "rb");
    float *row = malloc(4 * (3 * 19 + 16)), *shares = malloc(4 * 3 * 16);
    a_work *work = malloc(sizeof *work);
    int32_t status;
    while (fread(row, 4 * (3 * 19 + 16), 1, file)) {
        owc_harness_run(row, 1, 3, 2, shares, &status, work);
        printf("%d ", status);
    }
    free(row), free(shares), free(work);
    return fclose(file);
}
"""


def create_untrained_allocator(method, scale=1):
    network = {"compact": compact, "cnn": cnn}.get(method)
    weights = network.initialize_weights(np.random.default_rng(0)) if network else {}
    return Allocator(method, POINTS[method], 10, {name: np.float32(scale * each) for name, each in weights.items()})


@cache
def build_host_allocator(method, scale=1):
    harness = render_allocator_harness(
        "a", generate_allocator_c(create_untrained_allocator(method, scale), CodegenOptions("a")), POINTS[method]
    )
    return AllocatorRunner(HostExecutor(harness, find_host_compiler(), ["-O1"]))


@st.composite
def draw_room(draw, points):
    users = draw(st.sampled_from([1, 2, 10, MAX_USERS]) | st.integers(1, MAX_USERS))
    shapes = [(1, users, points), (1, users), (1, users), (1, users), (1, points)]
    tops = [draw(st.sampled_from([1.0, limit])) for limit in LIMITS.values()]
    parts = (draw(arrays("f4", n, elements=st.floats(0, top, width=32))) for n, top in zip(shapes, tops, strict=True))
    room = Problems(*parts)
    load = draw(st.sampled_from([0, 0.5, 0.999999, 1, 1, None]))
    if load is not None:
        min_demand = room.min_demands.astype(float) + 1e-6
        min_demand *= load * room.capacities.sum(dtype=float) / min_demand.sum()
        room = replace(room, min_demands=min_demand, max_demands=np.maximum(min_demand, room.max_demands))
    row = room.to_rows().astype(np.float32)
    if draw(st.integers(0, 9)) == 5:
        row[0, draw(st.integers(0, row.size - 1))] = draw(st.floats(width=32))
    return Problems.from_rows(row, points)


@pytest.mark.parametrize(("method", "scale"), [*((method, 1) for method in POINTS), ("compact", 500)])
@settings(max_examples=2 * settings().max_examples)
@given(data=st.data(), iterations=st.sampled_from([0, 0, 1, 5, 40]))
def test_any_input_returns_feasible_shares_or_error_status(method, scale, data, iterations):
    room = data.draw(draw_room(POINTS[method]))
    shares, (status,) = build_host_allocator(method, scale).run(room, iterations)
    assert status == room.compute_status()[0]
    if status != Status.OK:
        assert np.isnan(shares).all()
        return
    used = shares.sum(2, dtype=float)
    loads = shares.sum(1, dtype=float)
    slack = 1e-6
    assert shares.min() >= 0 and (loads <= room.capacities.astype(float) + slack).all()
    assert (used >= room.min_demands - slack * np.maximum(room.min_demands.astype(float), 1)).all()
    assert (used <= room.max_demands + slack * np.maximum(room.max_demands.astype(float), 1)).all()


@pytest.mark.parametrize("method", POINTS)
def test_c_matches_numpy_model_and_converges_to_optimum(method):
    room = Room(columns=POINTS[method], rows=1, count=5, most=(0.3, 1.5))
    problems = draw_problems(room, 10, np.random.default_rng(0)).astype(np.float32)
    for iterations in (0, 3):
        expected = create_untrained_allocator(method).allocate(problems.astype(float), iterations)[0]
        assert build_host_allocator(method).run(problems, iterations)[0] == pytest.approx(expected, abs=2e-4)
    reached = problems.compute_utility(build_host_allocator(method).run(problems, 1000)[0])
    assert reached == pytest.approx(problems.compute_utility(solve_optimum(problems)), rel=1e-4)


def test_status_codes_at_input_limits():
    def get_status(users, min_demand, max_demand=1.0, iterations=0):
        each = np.ones((1, users), np.float32)
        room = Problems(np.ones((1, users, 16)), each, min_demand * each, max_demand * each, np.full((1, 16), 1 / 16))
        return build_host_allocator("dual").run(room, iterations)[1][0]

    assert get_status(10, 0.1) == get_status(0, 0.1) == Status.OK
    assert get_status(10, 0.100001) == get_status(1, 0.5, max_demand=0.4) == Status.IMPOSSIBLE
    assert (
        get_status(MAX_USERS + 1, 0)
        == get_status(1, np.nan)
        == get_status(1, 0, 1, MAX_ITERATIONS + 1)
        == Status.BAD_INPUT
    )


@pytest.mark.parametrize("method", POINTS)
def test_c_compiles_without_warnings_and_prefixes_all_symbols(method, tmp_path):
    for file, text in generate_allocator_c(create_untrained_allocator(method), CodegenOptions("a")).items():
        (tmp_path / file).write_text(text)
    for compiler in COMPILERS:
        run_tool(tmp_path, *compiler, *WARNING_FLAGS, "-ffreestanding", "-fsyntax-only", "a.c")
    run_tool(tmp_path, "gcc", *WARNING_FLAGS, "-c", "a.c")
    listed = run_tool(tmp_path, "nm", "a.o").splitlines()
    symbols = [line.split()[-2:] for line in listed if " r series." not in line]  # a constant inside a function
    assert [name for kind, name in symbols if kind == "T"] == ["a_allocate"]
    assert all(name == "sqrtf" if kind == "U" else kind in "Ttr" and name.startswith("a_") for kind, name in symbols)


def test_sanitizers_report_no_errors(tmp_path):
    generator = np.random.default_rng(0)
    rooms = generate_edge_cases(draw_problems(Room(count=3), 2, generator), generator)
    (tmp_path / "rooms").write_bytes(rooms.to_rows().tobytes())
    for file, text in (
        render_allocator_harness(
            "a", generate_allocator_c(create_untrained_allocator("compact"), CodegenOptions("a")), 16
        ).sources
        | {"main.c": MAIN}
    ).items():
        (tmp_path / file).write_text(text)
    checks = "-fsanitize=address,undefined,float-divide-by-zero"
    run_tool(tmp_path, "gcc", checks, "-fno-sanitize-recover=all", "main.c", "a.c", "-lm", "-o", "main")
    assert list(map(int, run_tool(tmp_path, str(tmp_path / "main")).split())) == rooms.compute_status().tolist()
