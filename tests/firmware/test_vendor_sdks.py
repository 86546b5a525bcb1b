"""The ESP-IDF component and the Pico SDK project build on the host, against the stubs in stubs/."""

import subprocess
from pathlib import Path

import pytest

import owc_embed
from owc_embed.common.errors import OwcError
from owc_embed.components.options import ExportOptions
from owc_embed.cpus import find_cpu
from tests.firmware.projects import LINK, build_project, read_directory, run_cmake

pytestmark = pytest.mark.usefixtures("quick_checks")

STUBS = Path(__file__).parent / "stubs"
RELEASED_EXPORTS = Path(__file__).parents[1] / "compatibility/version_1/exports"


def evaluate_requirements(component, fails=False):
    script = STUBS / "esp-idf/requirements.cmake"
    return run_cmake("-DESP_PLATFORM=1", f"-DCOMPONENT_DIR={component}", "-P", script, fails=fails)


def run_component_self_tests(component, names, work_directory):
    evaluate_requirements(component)
    main = work_directory / "main.c"
    includes = "".join(f'#include "{name}_self_test.h"\n' for name in names)
    calls = " || ".join(f"{name}_self_test()" for name in names)
    main.write_text(f"{includes}int main(void) {{ return {calls}; }}\n")
    build_project(STUBS / "esp-idf", work_directory / "build", f"-DCOMPONENT_DIR={component}", f"-DMAIN_SOURCE={main}")
    subprocess.run([work_directory / "build/app"], check=True)


def test_plain_directory_becomes_an_esp_idf_component(three_exports, tmp_path):
    assert "not scriptable" in evaluate_requirements(three_exports, fails=True)
    assert owc_embed.export(LINK, three_exports, "tx", package="esp-idf")["kept"] == []
    assert owc_embed.export(LINK, three_exports, "later")["kept"] == []
    run_component_self_tests(three_exports, ["tx", "forest", "net", "later"], tmp_path)
    run_cmake("-S", three_exports, "-B", tmp_path / "plain")
    assert "owc_later_self_test_main" in run_cmake("--build", tmp_path / "plain", "--target", "help")


@pytest.mark.parametrize("layout", ["transmitter", "arduino"])
def test_released_directory_becomes_an_esp_idf_component(layout, tmp_path):
    component = (RELEASED_EXPORTS / layout).copy(tmp_path / "component")
    assert owc_embed.export(LINK, component, "added", package="esp-idf")["kept"] == []
    names = [path.name.removesuffix(".owc.cmake") for path in component.rglob("*.owc.cmake")]
    assert len(names) > 1
    run_component_self_tests(component, names, tmp_path)


@pytest.mark.parametrize("force", [False, True])
def test_edited_cmake_lists_is_never_replaced(three_exports, force):
    path = three_exports / "CMakeLists.txt"
    path.write_text(path.read_text() + "# an edit\n")
    before = read_directory(three_exports)
    with pytest.raises(OwcError, match="does not register an ESP-IDF component"):
        owc_embed.export(LINK, three_exports, "tx", package="esp-idf", force=force)
    assert read_directory(three_exports) == before


def test_users_component_is_kept(tmp_path):
    path = tmp_path / "CMakeLists.txt"
    path.write_text("idf_component_register(SRCS main.c)\n")
    assert owc_embed.export(LINK, tmp_path, "tx", package="esp-idf")["kept"] == [str(path)]
    assert path.read_text() == "idf_component_register(SRCS main.c)\n"


def test_pico_project_runs_every_self_test(three_exports, tmp_path, monkeypatch):
    monkeypatch.delenv("PICO_SDK_PATH", raising=False)
    assert owc_embed.export(LINK, three_exports, "tx", package="pico-sdk")["kept"] == []
    assert "Set PICO_SDK_PATH" in run_cmake("-S", three_exports / "pico", "-B", tmp_path / "no_sdk", fails=True)
    build_project(three_exports / "pico", tmp_path / "build", f"-DPICO_SDK_PATH={STUBS / 'pico-sdk'}")
    printed = subprocess.check_output([tmp_path / "build/firmware"], text=True, timeout=10)
    expected = [f"{name}: passed; microseconds in the slowest call: 7" for name in ("forest", "net", "tx")]
    assert printed.splitlines() == expected


@pytest.mark.parametrize(
    ("options", "budget_cpu", "expected"),
    [
        ({"package": "pico-sdk"}, "cortex-m4", "rp2040"),
        ({"package": "esp-idf"}, "cortex-m4", "esp32-c3"),
        ({"package": "zephyr"}, "cortex-m4", "cortex-m4"),
        ({"package": "pico-sdk"}, "rp2350", "rp2350"),
        ({"package": "esp-idf", "cpu": "esp32-s3"}, "cortex-m4", "esp32-s3"),
    ],
)
def test_default_cpu_is_a_part_of_the_sdk(options, budget_cpu, expected):
    assert ExportOptions.from_options(options).to_codegen_options(find_cpu(budget_cpu)).cpu.name == expected
