"""Exports build in CMake, Arduino and Zephyr projects, and never overwrite the user's files."""

import re
import subprocess

import pytest
from typer.testing import CliRunner

import owc_embed
from owc_embed.cli.main import app
from owc_embed.common.errors import OwcError
from tests.c_quality import run_tool
from tests.firmware.projects import LINK, ROWS, build_project, create_network, read_directory

pytestmark = pytest.mark.usefixtures("quick_checks")

USER_PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(mine LANGUAGES CXX)
add_subdirectory("my [1] out" exports)
add_executable(mine main.cpp)
target_link_libraries(mine PRIVATE owc::tx_self_test owc::forest_self_test owc::net_self_test)
"""
USER_MAIN = """
#include "tx_self_test.h"
#include "forest_self_test.h"
#include "net_self_test.h"
int main() { return tx_self_test() || forest_self_test() || net_self_test(); }
"""
# Stubs of the functions that the module and the sketches call.
ZEPHYR = """
cmake_minimum_required(VERSION 3.20)
project(application LANGUAGES C)
add_executable(app main.c)
macro(zephyr_library_named name)
  set(ZEPHYR_CURRENT_LIBRARY ${name})
  add_library(${name} STATIC "")
  target_link_libraries(app PRIVATE ${name} m)
endmacro()
function(zephyr_library_sources source)
  target_sources(${ZEPHYR_CURRENT_LIBRARY} PRIVATE ${source})
endfunction()
function(zephyr_library_sources_ifdef option source)
  if(${${option}})
    zephyr_library_sources(${source})
  endif()
endfunction()
function(zephyr_include_directories folder)
  target_include_directories(app PRIVATE ${folder})
endfunction()
add_subdirectory(library/zephyr)
"""
ARDUINO = """
#include <iostream>
#define F(text) text
static unsigned long now;
static unsigned long micros() { return now += 7; }
static unsigned long millis() { return 0; }
static void delay(int) {}
static struct {
    void begin(long) {}
    operator bool() { return true; }
    template <class T> void print(T value) { std::cout << value; }
    template <class T> void println(T value, int = 0) { std::cout << value << "\\n"; }
} Serial;
#include SKETCH
int main() { setup(); loop(); }
"""


def test_a_cpp_project_links_three_exports(three_exports, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(USER_PROJECT)
    (tmp_path / "main.cpp").write_text(USER_MAIN)
    build_project(tmp_path, tmp_path / "build")
    subprocess.run([tmp_path / "build/mine"], check=True)


def test_the_users_files_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "microbit").mkdir()
    (tmp_path / "link.toml").write_text("[transmitter]\nfft = 64\nqam = 4\n")
    for file in ("CMakeLists.txt", "main.c", "microbit/hooks.c"):
        (tmp_path / file).write_text("mine")
    before = read_directory(tmp_path)
    printed = CliRunner().invoke(app, ["export", "link.toml", "-o", ".", "--board", "microbit"]).output
    assert "Kept your CMakeLists.txt, microbit/hooks.c." in printed and "include link.owc.cmake" in printed
    assert read_directory(tmp_path).items() > before.items() and (tmp_path / "microbit/main.c").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "mine"}, "mine_self_test.c exists and was not written by owc-embed"),
        ({"name": "tx_self_test"}, "another export's self-test"),
        ({"name": "TX"}, "macros would clash"),
        ({"package": "arduino"}, "keeps its C in src"),
        ({"package": "conan"}, "arduino, zephyr"),
        ({"board": "uno"}, "mps2-an386, .*microbit, riscv-virt"),
        ({"board": "microbit", "target": "verilog"}, "applies only with `target='c'`"),
        ({"board": "riscv-virt", "optimize": "size"}, "Cannot write"),
    ],
)
def test_a_rejected_export_leaves_the_directory_unchanged(three_exports, options, message):
    for file in ("mine_self_test.c", "riscv-virt"):
        (three_exports / file).write_text("mine")
    before = read_directory(three_exports)
    with pytest.raises(OwcError, match=message):
        owc_embed.export(LINK, three_exports, **options)
    assert read_directory(three_exports) == before


def test_one_directory_as_arduino_library_and_zephyr_module(tmp_path):
    library = tmp_path / "library"
    owc_embed.export(LINK, library, "tx", package="arduino")
    assert owc_embed.export(create_network(), library, "net", rows=ROWS, package="zephyr")["kept"] == []
    assert not list(library.glob("*.[ch]"))
    assert [result["name"] for result in owc_embed.verify(library)] == ["net", "tx"]
    assert owc_embed.bench(library, "cortex-m4", name="tx")[0]["cores"]["cortex-m4"]["flash"] > 0

    properties = dict(line.split("=") for line in (library / "library.properties").read_text().splitlines())
    required = "name version author maintainer sentence paragraph category url architectures"
    assert list(properties) == required.split() and properties["name"] == "owc_tx"
    (tmp_path / "arduino.cpp").write_text(ARDUINO)
    for name in ("tx", "net"):
        sketch = f'-DSKETCH="library/examples/{name}_example/{name}_example.ino"'
        run_tool(tmp_path, "g++", "-Ilibrary/src", sketch, "arduino.cpp", *(library / "src").glob(f"{name}*.c"))
        printed = subprocess.check_output([tmp_path / "a.out"], text=True)
        assert printed.startswith(f"{name}: passed; microseconds in the slowest call: 7\n")

    options = re.findall(r"^config (\w+)", (library / "zephyr/net.owc.kconfig").read_text(), re.MULTILINE)
    (tmp_path / "CMakeLists.txt").write_text(ZEPHYR)
    (tmp_path / "main.c").write_text('#include "net_self_test.h"\nint main(void) { return net_self_test(); }')
    build_project(tmp_path, tmp_path / "build", *(f"-DCONFIG_{option}=y" for option in options))
    subprocess.run([tmp_path / "build/app"], check=True)
