"""What `export`, `verify` and `bench` run and report for each kind of CPU and part."""

import json
import re
from dataclasses import replace

import pytest

import owc_embed
from owc_embed.api.verify import BenchOptions, run_bench
from owc_embed.common.errors import OwcError
from owc_embed.cpus import CPUS_AND_PARTS, find_cpu
from owc_embed.pipeline.fit import MIN_STACK_BYTES
from owc_embed.pipeline.reporting import print_bench
from tests.firmware.projects import LINK, ROWS, create_network, replace_in_file
from tests.support import need_tool

pytestmark = pytest.mark.usefixtures("quick_checks")


def measure_and_print(directory, capsys, **options):
    """Returns the JSON result of `bench`, and its text on one line."""
    results = run_bench(directory, BenchOptions.from_options(options))
    print_bench(results)
    return results[0].to_dict(), " ".join(capsys.readouterr().out.split())


def test_cpus_without_a_cycle_model_report_instructions_and_no_rate(tmp_path, capsys):
    need_tool("qemu-system-arm")
    owc_embed.export(LINK, tmp_path, cpu="cortex-m23")
    result, text = measure_and_print(tmp_path, capsys, cpu="cortex-m23,cortex-m85,stm32h7", clock=200)
    assert [core.get("ran_on") for core in result["cores"].values()] == ["cortex-m33", "cortex-m55", None]
    assert all(0 < core["mean_instructions"] <= core["worst_instructions"] for core in result["cores"].values())
    assert "cycles" not in json.dumps(result["cores"]) and "samples_per_second" not in json.dumps(result)
    assert "Mean instructions" in text and "Mean cycles" not in text and "sustains" not in text
    assert "No emulator has cortex-m85, so its build ran on cortex-m55" in text


def test_a_part_adds_its_clock_and_flash_stalls_to_its_core(tmp_path, capsys):
    assert owc_embed.export(LINK, tmp_path, cpu="STM32F4")["tuned_for"] == "stm32f4"
    result, text = measure_and_print(tmp_path, capsys, cpu="cortex-m4,stm32f4,nrf52840")
    core, stm32f4, nrf52840 = result["cores"].values()
    assert stm32f4["mean_stall_cycles"] > 0
    assert stm32f4["mean_cycles"] == pytest.approx(core["mean_cycles"] + stm32f4["mean_stall_cycles"], abs=1)
    assert nrf52840["mean_cycles"] == core["mean_cycles"]
    assert [each["clock_mhz"] for each in (core, stm32f4, nrf52840)] == [100, 168, 64]
    assert nrf52840["samples_per_second"] == pytest.approx(0.64 * core["samples_per_second"])
    assert "uncalibrated" in text and "At 168 MHz, stm32f4 sustains" in text
    assert owc_embed.bench(tmp_path, "stm32f4", clock=84)[0]["clock_mhz"] == 84


def test_xtensa_is_verified_on_the_host_with_portable_code(tmp_path, capsys):
    exported = owc_embed.export(LINK, tmp_path, cpu="esp32-s3")
    assert (exported["cores"], exported["host_only"]) == ({}, ["esp32-s3"])
    assert "verified on the host only" in measure_and_print(tmp_path, capsys)[1]  # the tuned-for part is a default

    replace_in_file(tmp_path / "tx.c", "#ifndef TX_OWC", "#ifdef TX_PORTABLE\n#error portable\n#endif\n#ifndef TX_OWC")
    with pytest.raises(OwcError, match="portable"):
        owc_embed.verify(tmp_path)


@pytest.mark.parametrize(
    ("name", "memory", "message"),
    [
        ("stm32g4", "flash", r"needs [\d,]+ bytes of flash, and stm32g4 \(STM32G474RE\) has 1,024"),
        ("esp32-s3", "ram", r"needs about [\d,]+ bytes of RAM, and esp32-s3 \S+ has 1,024"),
    ],
)
def test_an_export_larger_than_the_part_is_reported(tmp_path, capsys, monkeypatch, name, memory, message):
    cpu = CPUS_AND_PARTS[name]
    monkeypatch.setitem(CPUS_AND_PARTS, name, replace(cpu, part=replace(cpu.part, **{memory: 1024})))
    with pytest.raises(OwcError, match=message):
        owc_embed.export(LINK, tmp_path, cpu=name)
    assert not list(tmp_path.iterdir())
    owc_embed.export(LINK, tmp_path)
    result, text = measure_and_print(tmp_path, capsys, cpu=name)
    assert len(result["does_not_fit"]) == 1 and re.search(message, text)


def test_a_quantized_network_fits_a_part_without_float_buffers(tmp_path, capsys, monkeypatch):
    exported = owc_embed.export(create_network(), tmp_path, cpu="stm32g4", quantize="int8", rows=ROWS, max_loss=1)
    required_ram = exported["cores"]["stm32g4"]["ram"] + MIN_STACK_BYTES
    cpu = CPUS_AND_PARTS["stm32g4"]
    for ram, is_fitting in ((required_ram, True), (required_ram - 1, False)):
        monkeypatch.setitem(CPUS_AND_PARTS, "stm32g4", replace(cpu, part=replace(cpu.part, ram=ram)))
        result, text = measure_and_print(tmp_path, capsys, cpu="stm32g4")
        assert bool(result.get("does_not_fit")) != is_fitting
        assert ("Only the integer call fits" in text) == is_fitting


def test_cycles_and_instructions_have_separate_tables(tmp_path, capsys):
    owc_embed.export(LINK, tmp_path)
    print_bench(run_bench(tmp_path, BenchOptions.from_options({"cpu": "cortex-m7,cortex-m4"})))
    assert re.search(r"\ncortex-m4 .*\n\nCPU +Mean instructions", capsys.readouterr().out)


@pytest.mark.parametrize(("name", "expected"), [("m7", "cortex-m7"), ("M3", "cortex-m3"), ("c3", "esp32-c3")])
def test_a_short_cpu_name_gets_a_suggestion(name, expected):
    with pytest.raises(OwcError, match=f"Did you mean '{expected}'"):
        find_cpu(name)


def test_missing_qemu_fails_the_export(tmp_path, monkeypatch):
    monkeypatch.setattr("owc_embed.toolchain.qemu.QEMU_COMMAND", "absent-qemu")
    with pytest.raises(OwcError, match="absent-qemu is not on the PATH"):
        owc_embed.export(LINK, tmp_path, cpu="cortex-m55")
    assert not list(tmp_path.iterdir())
