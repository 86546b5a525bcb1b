"""Builds C for the host and loads it as a shared library."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cffi

from owc_embed.common.errors import OwcError
from owc_embed.toolchain.driver import Compiler, create_build_directory


@dataclass(frozen=True)
class Library:
    """Is unloaded when `ffi` and `lib` are garbage-collected. Keep a reference to one while using a function."""

    ffi: Any
    lib: Any


def load_library(
    sources: Mapping[str, str], declarations: str, compiler: Compiler, flags: Sequence[str] = ("-O2",)
) -> Library:
    """`sources` maps the names of source and header files to text. `declarations` is passed to cffi's `cdef`."""
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    suffix = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
    with create_build_directory(sources) as directory:
        position_independent = [] if sys.platform == "win32" else ["-fPIC"]
        objects = compiler.compile(list(sources), ["-O2", *position_independent, *flags], directory)

        def link_and_load(name: str, libraries: str) -> Library:
            # -Bsymbolic: calls within the library must not bind to a symbol of the same name in the process.
            symbol_flags = ["-Wl,-Bsymbolic"] if sys.platform == "linux" else []
            compiler.run(["-shared", "-O2", *flags, *symbol_flags, *objects, libraries, "-o", name + suffix], directory)
            try:
                return Library(ffi, ffi.dlopen(str(directory / (name + suffix)), ffi.RTLD_NOW | ffi.RTLD_LOCAL))
            except OSError as error:
                reason = str(error).replace(str(directory), "")
                raise OwcError(f"Cannot load the library built by {compiler.description}: {reason}") from None

        if compiler.family == "zig" and sys.platform == "linux":
            # zig takes seconds to build its runtime library, and this process already provides memcpy and similar.
            with suppress(OwcError):
                return link_and_load("bare", "-nostdlib")
        return link_and_load("library", "-lm")
