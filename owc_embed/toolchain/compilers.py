"""Selects a C compiler: an installed GCC or Clang that works, or otherwise the bundled compiler."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path

from owc_embed.common.errors import OwcError
from owc_embed.cpus import Cpu
from owc_embed.toolchain.driver import CompileError, Compiler, create_build_directory

__all__ = ["BUNDLED", "Compiler", "cross_compiler", "find_host_compiler", "get_bundled_compiler"]

BUNDLED = "bundled"
_HOST_COMMANDS = ("cc", "gcc", "clang")
_PROBE_SOURCES = {"probe.c": "#include <stdint.h>\nint64_t probe(int64_t a, int64_t b) { return a / b; }\n"}


def find_host_compiler(choice: str | None = None) -> Compiler:
    """`choice` is None (automatic), "bundled", or the command or path of a GCC or Clang."""
    return _select_compiler(None, choice, (os.environ.get("CC", ""), *_HOST_COMMANDS))


def cross_compiler(cpu: Cpu, choice: str | None = None) -> Compiler:
    """Returns a compiler for `cpu`. `choice` is as for `find_host_compiler`."""
    if not cpu.emulator:
        raise OwcError(f"owc-embed does not compile for {cpu.name}. Its exports are verified on the host only.")
    # GCC 12 generates much slower Helium code than the bundled Clang.
    return _select_compiler(cpu, choice, () if cpu.has_helium else cpu.architecture.gcc_commands)


@cache
def get_bundled_compiler() -> Compiler:
    try:
        version = metadata.version("ziglang")
    except metadata.PackageNotFoundError:
        raise OwcError("The bundled C compiler is missing. Install it with `pip install ziglang`.") from None
    return Compiler((sys.executable, "-m", "ziglang", "cc"), "zig", f"zig cc {version} (bundled)")


def _select_compiler(cpu: Cpu | None, choice: str | None, default_commands: Iterable[str]) -> Compiler:
    if choice is None:
        for name in default_commands:
            with suppress(OwcError):
                return _probe_compiler(_find_command(name), cpu)
    elif choice != BUNDLED:
        return _probe_compiler(_find_command(choice), cpu)
    return get_bundled_compiler()


def _find_command(text: str) -> tuple[str, ...]:
    """Accepts a path that contains spaces, or a command with arguments, such as `ccache gcc`."""
    arguments = [text]
    if not shutil.which(text):
        with suppress(ValueError):
            arguments = [argument.strip('"') for argument in shlex.split(text, posix=os.name != "nt")] or arguments
    program = shutil.which(arguments[0])
    if program is None:
        raise OwcError(f"Cannot find the compiler {text!r}. Specify a GCC or Clang, or {BUNDLED!r}.")
    return (str(Path(program).absolute()), *arguments[1:])


@cache
def _probe_compiler(command: tuple[str, ...], cpu: Cpu | None) -> Compiler:
    """Builds a small file with `command`, because an installation often lacks its C library or assembler."""
    with create_build_directory(_PROBE_SOURCES) as directory:
        try:
            compiler = _identify_compiler(command, directory)
            if cpu is None:
                compiler.run(["-shared", "probe.c", "-o", "probe.out"], directory)
            elif compiler.family == "clang":  # the bundled compiler links for it
                compiler.run([*cpu.get_compiler_flags("clang"), "-ffreestanding", "-c", "probe.c"], directory)
            else:
                compiler = _detect_libc(compiler, cpu, directory)
        except CompileError as error:
            name = Path(command[0]).name
            target = cpu.name if cpu else "the host"
            raise OwcError(f"{name} cannot build for {target}; choose another or {BUNDLED!r}. {error}") from None
    return compiler


def _identify_compiler(command: tuple[str, ...], directory: Path) -> Compiler:
    (directory / "empty.c").touch()
    listing = Compiler(command, "gcc", Path(command[0]).name).run(["-dM", "-E", "empty.c"], directory)
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", listing, re.MULTILINE))
    if "__clang__" in macros:
        version = "{__clang_major__}.{__clang_minor__}.{__clang_patchlevel__}".format_map(macros)
        return Compiler(command, "clang", f"Clang {version}")
    if "__GNUC__" in macros:
        version = "{__GNUC__}.{__GNUC_MINOR__}.{__GNUC_PATCHLEVEL__}".format_map(macros)
        return Compiler(command, "gcc", f"GCC {version}")
    raise CompileError("It is neither GCC nor Clang.")


def _detect_libc(compiler: Compiler, cpu: Cpu, directory: Path) -> Compiler:
    arguments = [*cpu.get_compiler_flags("gcc"), "-nostartfiles", "-Wl,-e,probe", "probe.c", "-lm", "-o", "probe.out"]
    for libc in cpu.architecture.libc_flags:
        with suppress(CompileError):
            compiler.run([*libc, *arguments], directory)
            return replace(compiler, libc_flags=libc)
    compiler.run(arguments, directory)
    return compiler
