"""Compiler warnings, sanitisers, symbols and library calls of generated forest C."""

import re
from functools import cache

import numpy as np
import pytest

from tests.c_quality import COMPILERS, M0_FLAGS, M4_FLAGS, RV32_FLAGS, WARNING_FLAGS, run_tool
from tests.forests import GeneratedForest, create_edge_case_rows, make_forest, make_tree
from tests.model_zoo import ZOO
from tests.support import need_tool

MODELS = (
    "tree_single_leaf",
    "forest_tiny_targets",
    "forest_text_labels",
    "histogram_binary",
    "nested_classifier",
    "one_hot_strict",
    "target_log1p",
)
every_layout = pytest.mark.parametrize("layout", ["speed", "size", "m2cgen"])


@cache
def generate_forest(model, layout, cpu="cortex-m4"):
    return GeneratedForest(ZOO[model]()[0], layout, cpu, name=model)


def write_all_models(directory, layout):
    for model in MODELS:
        generate_forest(model, layout).write_files(directory)
    (directory / "all.c").write_text("".join(f'#include "{model}.c"\n' for model in MODELS))


@every_layout
@pytest.mark.parametrize("command", COMPILERS, ids=lambda command: " ".join(command[:4]))
def test_compiles_without_a_warning(tmp_path, layout, command):
    write_all_models(tmp_path, layout)
    # Clang reports unused functions and macros only in the main file.
    sources = [f"{model}.c" for model in MODELS] if command == COMPILERS[1] else ["all.c"]
    assert run_tool(tmp_path, *command, *WARNING_FLAGS, "-ffreestanding", "-O2", "-c", *sources) == ""


@pytest.mark.parametrize("layout", ["speed", "size"])
@pytest.mark.parametrize(
    ("compiler", "flag"),
    [
        *(("arm-none-eabi-gcc", flag) for flag in ("-O0", "-Os", "-flto", "-DNESTED_CLASSIFIER_PORTABLE")),
        *(("clang", flag) for flag in ("-O0", "-Os")),
        ("bundled", "-O2"),
    ],
)
def test_thumb2_assembly_survives_any_optimisation(layout, compiler, flag):
    code = generate_forest("nested_classifier", layout)
    rows = code.prepared.vectors["rows"]
    emulated = code.load_emulator(compiler if compiler == "bundled" else need_tool(compiler), [flag])
    assert not len(emulated.run(rows).find_differing_rows(code.run_on_host(rows)))


def test_the_trees_assembly_names_no_operand():
    """With named operands, GCC's compile time is quadratic in the size of the forest."""
    for model in ("nested_classifier", "forest"):
        assert not re.search(r"%c?\[", generate_forest(model, "speed").files[f"{model}.c"])


SANITISED = """
{{
    FILE *rows = fopen("{name}.rows", "rb");
    float x[{NAME}_N_INPUTS], y[{NAME}_N_OUTPUTS];
    {name}_work work;
    for (; fread(x, sizeof x, 1, rows); count++) {name}_predict(x, y, &work);
    fclose(rows);
}}
"""


@pytest.mark.parametrize("layout", ["speed", "size", "m2cgen", "batch"])
def test_runs_clean_under_the_sanitisers(tmp_path, layout):
    write_all_models(tmp_path, layout)
    count = 0
    for model in MODELS:
        prepared = generate_forest(model, layout).prepared
        noise = np.random.default_rng(0).integers(2**32, size=prepared.vectors["rows"].shape, dtype=np.uint32)
        rows = np.concatenate(
            [prepared.vectors["rows"], create_edge_case_rows(prepared.integer.sums), noise.view(np.float32)]
        )
        rows.tofile(tmp_path / f"{model}.rows")
        count += len(rows)
    body = "".join(SANITISED.format(name=model, NAME=model.upper()) for model in MODELS)
    main = f'#include <stdio.h>\n#include "all.c"\nint main(void) {{ int count = 0; {body} printf("%d", count); }}'
    (tmp_path / "main.c").write_text(main)
    checks = "-fsanitize=address,undefined,float-cast-overflow,bounds-strict"
    run_tool(tmp_path, "gcc", checks, "-fno-sanitize-recover=all", "main.c", "-o", "main")
    assert run_tool(tmp_path, "env", "ASAN_OPTIONS=detect_leaks=0", "./main") == str(count)


@every_layout
def test_symbols_are_prefixed_and_no_data_is_mutable(tmp_path, layout):
    write_all_models(tmp_path, layout)
    run_tool(tmp_path, "arm-none-eabi-gcc", *M4_FLAGS, "-ffreestanding", "-c", "all.c")
    symbols = [line.split()[-2:] for line in run_tool(tmp_path, "arm-none-eabi-nm", "all.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtRrU")
    assert all(name.startswith(MODELS) for kind, name in symbols if kind in "TtR")
    assert all(name.startswith("__aeabi_") for kind, name in symbols if kind == "U")
    for model in MODELS:
        macros = re.findall(r"#define (\w+)", "".join(generate_forest(model, layout).files.values()))
        assert all(macro.startswith(model.upper()) for macro in macros)


@pytest.mark.parametrize("layout", ["speed", "size"])
@pytest.mark.parametrize(
    ("cpu", "compiler", "flags"),
    [
        ("cortex-m0plus", "arm-none-eabi", M0_FLAGS),
        ("rv32imc", "riscv64-unknown-elf", RV32_FLAGS),
    ],
    ids=["cortex-m0plus", "rv32imc"],
)
def test_a_forest_calls_no_float_library(tmp_path, layout, cpu, compiler, flags):
    generate_forest("lgbm_categories", layout, cpu).write_files(tmp_path)
    run_tool(tmp_path, f"{compiler}-gcc", *flags, "-ffreestanding", "-O2", "-c", "lgbm_categories.c")
    relocations = run_tool(tmp_path, f"{compiler}-objdump", "-r", "lgbm_categories.o")
    assert not re.findall(r"\s(__(?!gnu_thumb1_case)\w+)", relocations)


@pytest.mark.parametrize(("link", "function"), [("exp", np.exp), ("expm1", np.expm1)])
def test_exponentials_match_numpy(link, function):
    code = GeneratedForest(make_forest(1, [make_tree([], [1.0])], link=link), "speed")
    # Replace m_predict with a function that applies only the link function.
    head = code.files["m.c"].partition("void m_predict")[0]
    code.files["m.c"] = head + "void m_predict(const float *x, float *y, m_work *work) { *y = *x; m_apply_link(y); }\n"
    sizes = np.concatenate([np.linspace(0, 120, 50_001), np.geomspace(1e-45, 1, 5000), [3e38, np.inf]])
    x = np.float32([*sizes, *-sizes])[:, None]
    with np.errstate(over="ignore"):
        expected = function(x.astype(float)).astype(np.float32)
    outputs = code.run_on_host(x, ["-O2"]).outputs
    np.testing.assert_allclose(outputs, expected, rtol=2**-21, atol=2e-45)
    np.testing.assert_array_equal(code.load_emulator().run(x[::20]).outputs, outputs[::20])
