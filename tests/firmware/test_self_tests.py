"""A self-test passes on correct C, fails on faulty C, and builds with every compiler."""

import re
import subprocess
from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.model.c_artifact import build_model_artifact
from owc_embed.components.model.self_test import generate_model_self_test
from owc_embed.components.transmitter.self_test import generate_transmitter_self_test
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.macros import record_macros
from owc_embed.tasks.allocation.artifact import build_allocator_artifact
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.channel.sampling import draw_problems
from owc_embed.tasks.allocation.methods.allocator import Allocator
from owc_embed.tasks.allocation.self_test import generate_allocator_self_test
from tests.artifacts import (
    load_model_spec,
)
from tests.c_quality import COMPILERS, M0_FLAGS, WARNING_FLAGS, run_tool
from tests.firmware.projects import LINK, ROWS, TARGET, create_network
from tests.links import add_random_rule, create_config, draw_configs, generate_sources


def generate_model_files(name, estimator, quantize=None):
    spec = load_model_spec(estimator, name, rows=ROWS, quantize=quantize)
    artifact = build_model_artifact(spec)
    return artifact.sources | generate_model_self_test(spec, artifact)


def generate_transmitter_files(name, config):
    artifact = record_macros(
        Artifact(name, "transmitter", "", generate_sources(config, name=name).sources, None, {}), {}
    )
    return artifact.sources | generate_transmitter_self_test(config, artifact, CodegenOptions(name))


def generate_allocator_files(name):
    room = Room()
    solver = Allocator("uniform", room.access_points, room.count)
    rooms = draw_problems(room, 4, np.random.default_rng(0)).astype(np.float32)
    artifact = build_allocator_artifact(solver, rooms, CodegenOptions(name))
    return artifact.sources | generate_allocator_self_test(solver, rooms, artifact, CodegenOptions(name))


# How to make each, and a small fault to put in its C.
KINDS = {
    "forest": (
        lambda name: generate_model_files(
            name, RandomForestRegressor(2, max_depth=2, random_state=0).fit(ROWS, TARGET)
        ),
        r"(FOREST_ADD8?\()(-?\d+)",
    ),
    "floats": (lambda name: generate_model_files(name, create_network("tanh")), r"(\[\] = \{\s+-?\d\.\d)(\d)"),
    "ints": (lambda name: generate_model_files(name, create_network(), "int8"), r"(\[\] = \{\s+\w+\()(-?\d+)"),
    "labels": (
        lambda name: generate_model_files(name, LogisticRegression().fit(ROWS, np.where(TARGET > 1, -7, 70_000))),
        r"(-)(7)\b",
    ),
    "tx": (lambda name: generate_transmitter_files(name, create_config(**LINK)), r"(clipped = )(0)"),
    "loaded": (
        lambda name: generate_transmitter_files(name, create_config(fft=64, bits={"1-9": 3}, scramble=False)),
        r"(\[\w*\] = \{\s+)(-?\d+)",
    ),
    "adaptive": (
        lambda name: generate_transmitter_files(name, add_random_rule(create_config(fft=64, qam=[4, 16]), "linear", 3)),
        r"(block->energy >> )(\d+)",
    ),
    "shares": (generate_allocator_files, r"(return 0\.)(5)(?=f \* shares_twice)"),
}


@cache
def get_files(kind):
    return KINDS[kind][0](kind)


def write_sources(directory, files):
    for file, text in files.items():
        (directory / file).write_text(text)


def run_self_test(directory, name, files):
    write_sources(directory, files)
    run_tool(
        directory, "gcc", f"-D{name.upper()}_SELF_TEST_MAIN", f"{name}_self_test.c", f"{name}.c", "-lm", "-o", "test"
    )
    return subprocess.run([directory / "test"]).returncode


@pytest.mark.parametrize("kind", KINDS)
def test_self_test_passes_and_detects_a_fault(tmp_path, kind):
    source = get_files(kind)[f"{kind}.c"]
    wrong, changes = re.subn(KINDS[kind][1], lambda match: f"{match[1]}{int(match[2]) + 8}", source, count=1)
    assert changes
    assert run_self_test(tmp_path, kind, get_files(kind)) == 0
    assert run_self_test(tmp_path, kind, get_files(kind) | {f"{kind}.c": wrong}) > 0


@pytest.fixture
def all_in_one(tmp_path):
    for kind in KINDS:
        write_sources(tmp_path, get_files(kind))
    (tmp_path / "all.c").write_text("".join(f'#include "{kind}_self_test.c"\n' for kind in KINDS))
    return tmp_path


@pytest.mark.parametrize("compiler", COMPILERS[:4], ids=" ".join)
def test_self_tests_compile_without_warnings(all_in_one, compiler):
    run_tool(all_in_one, *compiler, *WARNING_FLAGS, "-fsyntax-only", "all.c")


def test_self_tests_compile_with_16_bit_int(all_in_one):
    run_tool(all_in_one, "clang", "--target=msp430", "-ffreestanding", *WARNING_FLAGS, "-fsyntax-only", "all.c")


def test_self_tests_need_no_library_and_little_flash(all_in_one):
    run_tool(all_in_one, "arm-none-eabi-gcc", *M0_FLAGS, "-O2", "-c", "all.c")
    needed = run_tool(all_in_one, "arm-none-eabi-nm", "-uj", "all.o").split()
    assert needed and all(symbol.split("_")[0] in KINDS for symbol in needed)
    assert int(run_tool(all_in_one, "arm-none-eabi-size", "all.o").split()[6]) < 2500 * len(KINDS)


@pytest.mark.parametrize("kind", ["forest", "floats", "ints"])
def test_no_row_of_the_users_data_goes_into_firmware(kind):
    source = get_files(kind)[f"{kind}_self_test.c"]
    vectors = {tuple(int(word, 16) for word in row.split(", ")[:4]) for row in re.findall(r"\{(0x.*)\}", source)}
    assert len(vectors) > 20
    assert not vectors & set(map(tuple, ROWS.view(np.uint32).tolist()))


@settings(max_examples=settings().max_examples // 6, phases=[Phase.generate])
@given(draw_configs())
def test_self_test_passes_for_any_link(tmp_path_factory, config):
    assert run_self_test(tmp_path_factory.mktemp("link"), "tx", generate_transmitter_files("tx", config)) == 0
