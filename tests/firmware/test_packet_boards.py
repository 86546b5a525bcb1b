"""Both ends of a link with packets: on a board in QEMU, and as Arduino, Zephyr and CMake packages."""

import re
import shutil
import subprocess
import zlib

import numpy as np
import pytest

import owc_embed
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.transmitter import PacketTransmitter
from tests.c_quality import run_tool
from tests.conftest import lower_cycle_budgets
from tests.firmware.projects import build_project, replace_in_file
from tests.firmware.test_boards import add_board, run_in_qemu
from tests.firmware.test_packages import ARDUINO, ZEPHYR
from tests.support import need_tool

LINK = {"fft": 128, "qam": 16, "dac_bits": 10, "packet": {"fec": ["conv-3/4", "rs-255-239"], "max_bytes": 300}}


def format_dac_line():
    model = PacketTransmitter(load_link(LINK))
    packets = [model.transmit(bytes(range(first, first + 32))) for first in range(0, 256, 32)]
    idle = model.generate_idle_symbols(1)
    samples = np.concatenate([idle, *packets, idle]).astype("<u2")
    return f"DAC: {len(samples)} samples, CRC-32 {zlib.crc32(samples.tobytes())}\nDone.\n"


def test_a_transmitter_sends_packets_between_idle_symbols(tmp_path, quick_checks):
    need_tool("qemu-system-riscv32")
    owc_embed.export(LINK, tmp_path, "tx", board="riscv-virt")
    build_project(tmp_path / "riscv-virt", tmp_path / "build")
    assert "tx: passed\n" + format_dac_line() in run_in_qemu(tmp_path / "build")


@pytest.fixture(scope="module")
def _exported_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("link")
    with pytest.MonkeyPatch.context() as patch:
        lower_cycle_budgets(patch, 20_000)
        owc_embed.export(LINK, directory, "tx", package="arduino")
        owc_embed.export(LINK, directory, "rx", component="receiver", package="zephyr")
    return directory


@pytest.fixture
def both_ends(_exported_directory, tmp_path):
    return shutil.copytree(_exported_directory, tmp_path / "library")


@pytest.mark.parametrize("board", ["mps2-an386", "microbit"])
def test_the_loopback_delivers_every_packet(board, both_ends, tmp_path):
    build_project(add_board(both_ends, board), tmp_path / "build", "-DOWC_QEMU=ON")
    expected = "rx: passed\ntx: passed\nLoopback: 4 of 4 packets\n" + format_dac_line()
    assert expected in run_in_qemu(tmp_path / "build")


def test_a_failed_loopback_stops_the_firmware_unless_the_links_differ(both_ends, tmp_path, quick_checks):
    project = add_board(both_ends, "riscv-virt")
    replace_in_file(project / "packets.c", "(uint32_t)samples[i] <<", "(uint32_t)samples[0] <<")
    build_project(project, tmp_path / "build")
    printed = run_in_qemu(tmp_path / "build", fails=True)
    assert "Loopback: 0 of 4 packets" in printed and "DAC" not in printed

    owc_embed.export(LINK | {"scrambler_seed": 5}, both_ends, "rx", component="receiver")
    assert "tx: passed\n" + format_dac_line() in run_in_qemu(tmp_path / "build")


def test_the_receive_hooks_get_packets_from_adc_codes(both_ends, tmp_path):
    project = add_board(both_ends, "riscv-virt")
    model = PacketTransmitter(load_link(LINK))
    idle = model.generate_idle_symbols(2)
    codes = np.concatenate([idle, model.transmit(b"abc"), model.transmit(b"hello", "rs-255-239"), idle]) << 2
    stub = f"""static const uint16_t codes[] = {{{", ".join(map(str, codes))}}};
    static int call_count;
    *samples = codes;
    return call_count++ ? 0 : {len(codes)};"""
    replace_in_file(project / "hooks.c", "*samples = 0;\n    return 0;", stub)
    build_project(project, tmp_path / "build", "-DOWC_LOOPBACK=OFF")
    printed = run_in_qemu(tmp_path / "build")
    assert "Received 3 bytes\nReceived 5 bytes\nDone." in printed and "Loopback" not in printed


@pytest.mark.parametrize("name", ["tx", "rx"])
def test_the_arduino_sketch_of_each_end_runs(name, both_ends, tmp_path):
    (tmp_path / "arduino.cpp").write_text(ARDUINO)
    sketch = f'-DSKETCH="library/examples/{name}_example/{name}_example.ino"'
    run_tool(tmp_path, "g++", "-Ilibrary/src", sketch, "arduino.cpp", *(both_ends / "src").glob(f"{name}*.c"))
    assert subprocess.check_output([tmp_path / "a.out"], text=True).startswith(f"{name}: passed;")


def test_the_receiver_as_zephyr_module(both_ends, tmp_path):
    options = re.findall(r"^config (\w+)", (both_ends / "zephyr/rx.owc.kconfig").read_text(), re.MULTILINE)
    (tmp_path / "CMakeLists.txt").write_text(ZEPHYR)
    (tmp_path / "main.c").write_text('#include "rx_self_test.h"\nint main(void) { return rx_self_test(); }')
    build_project(tmp_path, tmp_path / "build", *(f"-DCONFIG_{option}=y" for option in options))
    subprocess.run([tmp_path / "build/app"], check=True)
