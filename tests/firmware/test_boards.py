"""Each board's project is built with CMake and booted in QEMU."""

import subprocess
import zlib

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import owc_embed
from owc_embed.api.verify import load_exports
from owc_embed.common.errors import OwcError
from owc_embed.pipeline.packaging.boards import BOARDS
from owc_embed.pipeline.project import Project
from tests.firmware.projects import LINK, build_project, replace_in_file, run_cmake
from tests.support import need_tool

PASSED = "forest: passed\nnet: passed\ntx: passed\n"


def add_board(directory, board):
    need_tool(BOARDS[board].qemu.split()[0])
    need_tool("riscv64-unknown-elf-gcc" if board == "riscv-virt" else "arm-none-eabi-gcc")
    for file, text in (
        Project(directory, "tx", board=BOARDS[board]).render_files(*load_exports(directory, "tx")).starters.items()
    ):
        (directory / file).parent.mkdir(exist_ok=True)
        (directory / file).write_text(text)
    return directory / board


def format_dac_line(symbols_per_half=1):
    model = owc_embed.transmitter(LINK, "integer")
    frame = model.frame(np.arange(8 * symbols_per_half * model.payload_bytes) % 256)
    idle_count = -LINK["preamble"] % symbols_per_half * model.config.symbol_samples
    mean_level = int(model.preamble()[model.config.cyclic_prefix :].mean() + 0.5)
    samples = np.pad(frame, (idle_count, 0), constant_values=mean_level).astype("<u2")
    return f"DAC: {len(samples)} samples, CRC-32 {zlib.crc32(samples.tobytes())}\nDone.\n"


def run_in_qemu(build_directory, fails=False):
    return run_cmake("--build", build_directory, "--target", "qemu", fails=fails)


def test_microbit(three_exports, tmp_path, quick_checks):
    project = add_board(three_exports, "microbit")
    result = owc_embed.export(LINK, three_exports, "tx", board="microbit")
    assert (result["tuned_for"], result["firmware"], result["kept"]) == ("cortex-m0plus", str(project), [])
    build_project(project, tmp_path / "build", "-DOWC_QEMU=ON")
    assert PASSED + format_dac_line() in run_in_qemu(tmp_path / "build")

    replace_in_file(
        project / "hooks.c", "payloads_left--;", "payloads_left -= BOARD_REGISTER((uintptr_t)bytes + count + 2);"
    )
    assert "FAULT 3" in run_in_qemu(tmp_path / "build", fails=True)


def test_riscv_with_longer_halves_and_then_a_wrong_export(three_exports, tmp_path):
    project = add_board(three_exports, "riscv-virt")
    replace_in_file(project / "main.c", "HALF_SYMBOLS = 1 *", "HALF_SYMBOLS = 2 *")
    build_project(project, tmp_path / "build")
    assert PASSED + format_dac_line(2) in run_in_qemu(tmp_path / "build")

    replace_in_file(three_exports / "forest.c", "return", "return 1 +")
    printed = run_in_qemu(tmp_path / "build", fails=True)
    assert "forest: FAILED at vector" in printed and "tx: passed" in printed and "DAC" not in printed


def test_mps2_needs_no_debugger_by_default(three_exports, tmp_path):
    build_project(add_board(three_exports, "mps2-an386"), tmp_path / "build")
    image = tmp_path / "build/firmware.elf"
    assert "bkpt" not in subprocess.check_output([need_tool("arm-none-eabi-objdump"), "-d", image], text=True)
    command = ["timeout", "60", "qemu-system-arm", "-M", "mps2-an386", "-nographic", "-kernel", image]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as qemu:
        printed = "".join(qemu.stdout.readline() for _ in range(5))
        qemu.terminate()
    assert printed == PASSED + format_dac_line()  # no cycles are printed, because QEMU's counter stays at 0


@pytest.mark.parametrize(
    ("board", "cpu"), [("mps2-an500", "cortex-m7"), ("mps2-an505", "cortex-m33"), ("mps3-an547", "cortex-m55")]
)
def test_mps_board_runs_exports_for_its_own_and_other_cpus(board, cpu, three_exports, tmp_path, quick_checks):
    need_tool("qemu-system-arm")
    result = owc_embed.export(LINK, three_exports, "tx", board=board)
    assert list(result["cores"]) == [cpu]
    build_project(three_exports / board, tmp_path / "build", "-DOWC_QEMU=ON")
    assert PASSED + format_dac_line() in run_in_qemu(tmp_path / "build")


def test_exports_run_from_ram(three_exports, tmp_path):
    board = "mps2-an386"
    project = add_board(three_exports, board)
    macros = " ".join(f"{name}_RAM_CODE=.ramfunc {name}_RAM_DATA=.data.tables" for name in ("FOREST", "NET", "TX"))
    replace_in_file(
        project / "CMakeLists.txt", "add_compile_options", f"add_compile_definitions({macros})\nadd_compile_options"
    )
    build_project(project, tmp_path / "build", "-DOWC_QEMU=ON")
    assert PASSED + format_dac_line() in run_in_qemu(tmp_path / "build")
    with (tmp_path / "build/firmware.elf").open("rb") as image:
        symbols = ELFFile(image).get_section_by_name(".symtab")
        for function in ("forest_predict", "net_predict", "tx_symbols"):
            assert symbols.get_symbol_by_name(function)[0]["st_value"] >= BOARDS[board].ram_start


def test_an_export_larger_than_the_board_is_rejected(tmp_path, quick_checks):
    with pytest.raises(OwcError, match="bytes of RAM, and microbit has 16,384"):
        owc_embed.export({"fft": 2048, "bits": {"1-8": 2}, "cyclic_prefix": 1024}, tmp_path, board="microbit")
    assert not list(tmp_path.iterdir())
