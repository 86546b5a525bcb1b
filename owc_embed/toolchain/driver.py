"""Runs a C compiler on in-memory sources."""

import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from owc_embed.common.errors import OwcError
from owc_embed.toolchain.zig_cache import create_zig_environment

_MAX_MESSAGE_LINES = 12
_MAX_MESSAGE_WIDTH = 200
# These flags override zig cc's defaults, so that it generates the same code as Clang.
_ZIG_CLANG_DEFAULTS = (
    "-g0",
    "-fno-sanitize=undefined",
    "-fno-stack-protector",
    "-fomit-frame-pointer",
    "-fno-unwind-tables",
    "-fno-asynchronous-unwind-tables",
)


class CompileError(OwcError):
    """The compiler or the linker failed."""


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    family: Literal["gcc", "clang", "zig"]
    description: str  # name and version, no path
    libc_flags: tuple[str, ...] = ()  # select a cross GCC's C library

    def run(self, arguments: Sequence[str], directory: Path) -> str:
        """Runs in `directory`, so that diagnostics have relative paths. Returns the standard output."""
        try:
            process = subprocess.run(
                [*self.command, *self.libc_flags, *arguments],
                cwd=directory,
                env=create_zig_environment(directory) if self.family == "zig" else None,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise CompileError(f"Cannot run {self.description}: {error.strerror}.") from None
        if process.returncode:
            lines = (process.stderr or process.stdout or f"exit status {process.returncode}").splitlines()
            diagnostics = "\n".join(
                line[:_MAX_MESSAGE_WIDTH] for line in _skip_leading_warnings(lines)[:_MAX_MESSAGE_LINES]
            )
            raise CompileError(f"{self.description} failed:\n{diagnostics}")
        return process.stdout

    def compile(self, names: Sequence[str], flags: Sequence[str], directory: Path) -> list[str]:
        """Compiles each translation unit in `names`. Returns the names of the object files."""
        defaults = _ZIG_CLANG_DEFAULTS if self.family == "zig" else ()
        units = [name for name in names if Path(name).suffix in (".c", ".s", ".S", ".cc", ".cpp")]
        for unit in units:
            self.run([*defaults, "-I.", *flags, "-c", unit, "-o", f"{unit}.o"], directory)
        return [f"{unit}.o" for unit in units]


def _skip_leading_warnings(lines: list[str]) -> list[str]:
    """Drops the lines before the first error if truncation could otherwise hide it."""
    first = next((i for i, line in enumerate(lines) if "error" in line.lower() or "undefined" in line), 0)
    return lines[first:] if first > _MAX_MESSAGE_LINES // 2 else lines


@contextmanager
def create_build_directory(sources: Mapping[str, str]) -> Iterator[Path]:
    """Yields a temporary directory that contains `sources`, which maps file names to text."""
    # Windows cannot delete a library that is loaded.
    with tempfile.TemporaryDirectory(prefix="owc-embed-", ignore_cleanup_errors=True) as name:
        directory = Path(name).resolve()
        for file_name, text in sources.items():
            path = (directory / file_name).resolve()
            if directory not in path.parents or file_name.startswith(("-", "@")):
                raise OwcError(f"{file_name!r} must be a path within the build directory, with no leading - or @.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        yield directory
