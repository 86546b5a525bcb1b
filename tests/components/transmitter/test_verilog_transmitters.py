"""The Verilog transmitter is bit-exact with the C transmitter."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import owc_embed
from owc_embed import OwcError, VerificationError
from owc_embed.api.verify import VerifyOptions, run_verify
from owc_embed.pipeline.reporting import print_bench, print_verification
from tests.links import add_random_rule, create_config, draw_configs
from tests.support import need_module, need_tool

need_module("amaranth")
need_tool("verilator")
LINK = {"fft": 64, "qam": 8, "cyclic_prefix": 6, "pilots": 4}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("verilog")
    return directory, owc_embed.export(LINK, directory, target="verilog")


@settings(max_examples=settings().max_examples // 8, phases=[Phase.generate])
@given(config=draw_configs())
def test_random_links_pass_the_testbench_without_gaps(config, tmp_path_factory):
    config = replace(config, cyclic_prefix=config.cyclic_prefix // 2 * 2)
    assert owc_embed.export(config, tmp_path_factory.mktemp("any"), target="verilog")["clocks_a_beat"] == 1


def test_maximum_payload_rate_with_the_smallest_fft_and_all_orders(tmp_path):
    link = {"fft": 64, "qam": [2**bits for bits in range(10, 1, -1)], "cyclic_prefix": 0, "count_clipped": True}
    assert owc_embed.export(link, tmp_path, target="verilog")["clocks_a_beat"] == 1


def test_linear_bias_predictor_passes_the_testbench(tmp_path):
    config = add_random_rule(create_config(fft=64, qam=[16, 256], cyclic_prefix=0, preamble=0), "linear", 1)
    for predictor in config.bias_rule.predictors.values():
        predictor.weights[-2:] = 0
    assert owc_embed.export(config, tmp_path, target="verilog")["clocks_a_beat"] == 1


def test_vectors_match_c(exported):
    beats_in, beats_out = (
        np.array([int(word, 16) for word in (exported[0] / file).read_text().splitlines()[1:]])
        for file in ("tx_in.hex", "tx_out.hex")
    )
    transmitter = owc_embed.transmitter(LINK)
    assert transmitter.payload_bytes == 11
    payload = beats_in[:60].astype("<u2").view(np.uint8).reshape(10, 12)[:, :11]
    np.testing.assert_array_equal(beats_out[:350].astype("<u4").view("<u2"), transmitter.symbols(payload).ravel())


def test_verilog_and_c_exports_share_a_directory_and_report_latency(exported, tmp_path, capsys):
    directory = shutil.copytree(exported[0], tmp_path, dirs_exist_ok=True)
    result = exported[1]
    owc_embed.export(LINK, directory)
    results = run_verify(directory, VerifyOptions(name="tx"))
    print_verification(results)
    print_bench(results)
    output = capsys.readouterr().out
    assert "host codes" in output and "simulated samples" in output and "2 samples per clock" in output
    assert f"Latency: {result['latency']} clocks" in (directory / "tx.v").read_text()


def test_testbench_passes_in_icarus(exported, tmp_path):
    subprocess.run(
        [need_tool("iverilog"), "-g2001", "-o", tmp_path / "tb", "tx_tb.v", "tx.v"], cwd=exported[0], check=True
    )
    assert "PASS" in subprocess.run(["vvp", tmp_path / "tb"], cwd=exported[0], capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("tx.v", "= ~ aresetn;", "= 1'b0;", "in round [12]"),
        ("tx.v", "& m_axis_tready", "& 1'b1", "in round 1"),
        ("tx.v", "endmodule", "oops", "lint"),
    ],
)
def test_verify_detects_modified_verilog(exported, tmp_path, file, old, new, message):
    path = shutil.copytree(exported[0], tmp_path, dirs_exist_ok=True) / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(VerificationError, match=message):
        owc_embed.verify(tmp_path)


@pytest.mark.parametrize(
    ("link", "name", "message"),
    [
        (LINK | {"cyclic_prefix": 5}, "tx", "must be even"),
        (add_random_rule(create_config(**LINK), "energy", 2), "tx", "block_symbols = 1"),
        (LINK, "table", "reserved in Verilog"),
    ],
)
def test_unsupported_links_and_names_are_rejected(link, name, message, tmp_path):
    with pytest.raises(OwcError, match=message):
        owc_embed.export(link, tmp_path, name, "verilog")


def test_missing_verilator_error_has_installation_instructions(exported, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OwcError, match="apt install verilator"):
        owc_embed.verify(exported[0])
