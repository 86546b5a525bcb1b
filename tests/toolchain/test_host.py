import gc
import math
import sys
from pathlib import Path

import pytest

from owc_embed.common.errors import OwcError
from owc_embed.toolchain.compilers import find_host_compiler
from owc_embed.toolchain.host import load_library
from tests.support import need_tool


@pytest.fixture(params=["gcc", "clang", "bundled"])
def compiler(request):
    return find_host_compiler(request.param if request.param == "bundled" else need_tool(request.param))


def load_expression(expression, compiler, *flags):
    return load_library({"a.c": f"int f(void) {{ return {expression}; }}"}, "int f(void);", compiler, *flags)


def test_libraries_with_identical_symbols_are_isolated(compiler):
    # The C library of this process also defines getpid.
    caller = {"a.h": "int getpid(void);", "a.c": '#include "a.h"\nint f(void) { return getpid(); }'}
    libraries = [
        load_library({**caller, "b.c": f"int getpid(void) {{ return {-i}; }}"}, "int f(void);", compiler)
        for i in range(3)
    ]
    assert [library.lib.f() for library in libraries] == [0, -1, -2]


def test_libm_and_the_runtime(compiler):
    source = (
        "#include <math.h>\ndouble f(double x, long long n) { return tanh(x) + (((__int128)n << 64) / (n + 1) > 0); }"
    )
    library = load_library({"a.c": source}, "double f(double, long long);", compiler)
    assert library.lib.f(0.5, 3) == pytest.approx(math.tanh(0.5) + 1)


@pytest.mark.parametrize(("flags", "optimised"), [(["-Wall"], 1), (["-O0"], 0)])
def test_flags_override_the_optimisation_level(compiler, flags, optimised):
    source = "int f(void) {\n#ifdef __OPTIMIZE__\nreturn 1;\n#endif\nreturn 0; }"
    assert load_library({"a.c": source}, "int f(void);", compiler, flags).lib.f() == optimised


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_library_is_unloaded_when_garbage_collected(compiler):
    def list_loaded_libraries():
        gc.collect()
        return {
            line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines() if ".so" in line
        }

    before = list_loaded_libraries()
    lib = load_expression("7", compiler).lib
    new_libraries = {name for name in list_loaded_libraries() - before if "owc-embed-" in name}
    assert new_libraries
    assert lib.f() == 7
    del lib
    assert not new_libraries & list_loaded_libraries()


def test_first_error_is_shown_after_many_warnings(compiler):
    source = "#warning noise\n" * 50 + "".join(f"int f{i}(void) {{ return oops{i}; }}\n" for i in range(50))
    with pytest.raises(OwcError, match=r"a\.c:51:.*oops0") as caught:
        load_library({"a.c": source}, "", compiler)
    assert len(str(caught.value).splitlines()) <= 13


def test_an_undefined_function_is_named(compiler):
    with pytest.raises(OwcError, match="undefined_function"):
        load_expression("({ extern int undefined_function(void); undefined_function(); })", compiler)


def test_source_paths_outside_the_build_directory_are_rejected():
    with pytest.raises(OwcError, match="within the build directory"):
        load_library({"../a.c": ""}, "", find_host_compiler())
