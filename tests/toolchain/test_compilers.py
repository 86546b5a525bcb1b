import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from owc_embed.common.errors import OwcError
from owc_embed.cpus import BENCH_CPUS, CPUS, DEFAULT_CPU
from owc_embed.toolchain.compilers import cross_compiler, find_host_compiler
from owc_embed.toolchain.host import load_library
from tests.support import need_tool

BUILD_SCRIPT = """
from owc_embed.cpus import BENCH_CPUS
from owc_embed.toolchain.compilers import cross_compiler, find_host_compiler
from owc_embed.toolchain.emulator import Core
from owc_embed.toolchain.firmware import build_firmware
from owc_embed.toolchain.host import load_library

sources = {"a.c": "#include <stdint.h>\\nint32_t f(int32_t x) { return x + 1; }"}
print(find_host_compiler().family, load_library(sources, "int32_t f(int32_t);", find_host_compiler()).lib.f(1))
for cpu in BENCH_CPUS:
    print(cross_compiler(cpu).family, Core(build_firmware(sources, ["f"], cpu, cross_compiler(cpu))).call("f", 1))
"""


def test_bundled_compiler_works_without_path_or_writable_home(tmp_path):
    (home := tmp_path / "home").touch()  # even root cannot create a directory inside a file
    (temporary := tmp_path / "temporary files").mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ZIG_", "XDG_")) and k != "CC"}
    environment |= {"PATH": str(tmp_path), "HOME": str(home), "LOCALAPPDATA": str(home), "TMPDIR": str(temporary)}
    root = Path(__file__).parents[2]
    process = subprocess.run(
        [sys.executable, "-c", BUILD_SCRIPT], env=environment, cwd=root, capture_output=True, text=True
    )
    assert process.stdout.splitlines() == ["zig 2"] * (1 + len(BENCH_CPUS)), process.stderr
    assert not list(temporary.iterdir())


def test_cc_variable_has_priority_and_accepts_arguments(monkeypatch):
    monkeypatch.setenv("CC", f'"{need_tool("clang")}" -DANSWER=42')
    compiler = find_host_compiler()
    assert re.fullmatch(r"Clang \d+\.\d+\.\d+", compiler.description)
    assert load_library({"a.c": "int f(void) { return ANSWER; }"}, "int f(void);", compiler).lib.f() == 42


@pytest.mark.parametrize("invalid_command", ["no-such-compiler", sys.executable, "'", " "])
def test_invalid_compiler_is_skipped_unless_explicitly_selected(monkeypatch, invalid_command):
    monkeypatch.delenv("CC", raising=False)
    default_compiler = find_host_compiler()
    monkeypatch.setenv("CC", invalid_command)
    assert find_host_compiler() == default_compiler
    with pytest.raises(OwcError, match="'bundled'"):
        find_host_compiler(invalid_command)


def test_installed_cross_compiler_is_preferred():
    need_tool("arm-none-eabi-gcc")
    assert re.fullmatch(r"GCC \d+\.\d+\.\d+", cross_compiler(DEFAULT_CPU).description)
    assert "bundled" in cross_compiler(DEFAULT_CPU, "bundled").description


def test_compiler_for_another_target_is_rejected():
    with pytest.raises(OwcError, match="cannot build for rv32imc"):
        cross_compiler(CPUS["rv32imc"], need_tool("arm-none-eabi-gcc"))
