import json
import re

import pytest
from typer.testing import CliRunner

import owc_embed
from owc_embed.cli.main import app
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.transmitter import PacketTransmitter
from owc_embed.tasks.link.results import LinkReport
from owc_embed.tasks.link.summary import list_findings

LINK = """
[transmitter]
fft = 128
qam = [16, 64]
[channel]
sample_rate = 1e8
impulse_response = "room.csv"
[simulation]
bits = 40000
"""
SMALL = {"transmitter": {"fft": 64, "qam": 16}, "simulation": {"bits": 2e4, "snr_db": [14, 19], "bias": [1, 3]}}


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/R&D.toml").write_text(LINK)
    (tmp_path / "links/room.csv").write_text("bin,h\n1,4e-6\n21,1e-6\n")
    return lambda *arguments: (
        CliRunner().invoke(app, ["simulate", "links/R&D.toml", *arguments], catch_exceptions=False).stdout
    )


def test_page_is_self_contained_and_deterministic(run_cli, tmp_path):
    printed = run_cli()
    page = (tmp_path / "R&D.html").read_text("utf-8")
    result = owc_embed.simulate("links/R&D.toml", "again.html")
    assert (tmp_path / "again.html").read_text("utf-8") == page
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 5
    assert "<h1>Simulation of R&amp;D.toml</h1>" in page
    for output in (printed, page):
        assert f"{result['fixed']['required_snr_db']:.2f}" in output
        assert "Fixed point costs" in output
    assert result["fixed"]["required_snr_db"] == pytest.approx(result["theory"]["required_snr_db"], abs=0.5)
    assert result["fixed"]["best_bias"] == pytest.approx(result["theory"]["best_bias"], abs=0.2)


def test_options_override_the_file(run_cli, tmp_path):
    options = ["--snr-db", "20:30:5", "--bias", "3,2", "--qam", "64", "--bits", "1e4", "--seed", "7"]
    result = json.loads(run_cli("--json", *options))
    assert (result["link"]["qam"], result["seed"], result["bits"]) == (64, 7, 27 * 47 * 8)
    assert (result["fixed"]["by_snr"]["snr_db"], result["fixed"]["by_bias"]["bias"]) == ([20, 25, 30], [2, 3])
    assert not list(tmp_path.glob("*.html"))


def test_the_seed_changes_the_noise():
    first, second = (owc_embed.simulate(SMALL, seed=seed)["fixed"]["by_snr"] for seed in (1, 2))
    assert first != second


def test_unusable_link_reports_its_causes(tmp_path):
    link = {
        "transmitter": {"fft": 64, "qam": 1024, "cyclic_prefix": 0, "preamble": 0},
        "channel": {"sample_rate": 1e8, "led_cutoff": 1e7, "snr_db": -20},
    }
    result = owc_embed.simulate(link, tmp_path / "r.html", bits=1, snr_db=30, bias=0)
    assert (result["fixed_point_loss_db"], result["fixed"]["ber"]) == (None, 0.5)
    page = (tmp_path / "r.html").read_text("utf-8")
    for finding in ("loss is unknown", "outside the prefix", "receiver missed", "has no preamble"):
        assert finding in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "model.owc"}, "give a link file"),
        ({"source": "dcbias"}, "Did you mean 'dc-bias'"),
        ({"out": "link.toml"}, "must end in .html"),
        ({"qam": 5}, "qam must be a power of two"),
        ({"bits": 0}, r"simulation.bits must be an integer in \[1,"),
        ({"seed": -1}, r"simulation.seed must be an integer in \[0,"),
        ({"bias": [11]}, r"simulation.bias must be 1 to 100 numbers in \[0, 10"),
        *(({"snr_db": text}, "simulation.snr_db must be") for text in ("1:9:0", "0:9:1e-9", "9:1:1", "nan", "loud")),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(owc_embed.OwcError, match=message):
        owc_embed.simulate(**{"source": SMALL} | options)


def test_unrelated_file_at_output_path_is_preserved(run_cli, tmp_path):
    (tmp_path / "R&D.html").write_text("notes")
    with pytest.raises(owc_embed.OwcError, match="was not written by owc-embed"):
        run_cli()
    assert (tmp_path / "R&D.html").read_text() == "notes"


def test_bussgang_bias_replaces_adaptive_bias():
    link = {"transmitter": {"fft": 64, "qam": [4, 16], "bias": "untrained.owc"}, "simulation": SMALL["simulation"]}
    result = owc_embed.simulate(link, qam=16, jobs=1)
    assert result["theory"]["ber"] == pytest.approx(1e-3, rel=0.1)
    assert "adaptive bias was not simulated" in next(list_findings(LinkReport.model_validate(result)))


def test_packet_error_rate_and_goodput_through_the_generated_c(tmp_path):
    channel = {"sample_rate": 2e6, "clock_offset_ppm": 50, "flicker_amplitude": 3, "adc_rms_fraction": 0.05}
    packet = {"fec": ["none", "conv-1/2"], "max_bytes": 200}
    link = {"transmitter": {"fft": 128, "qam": 16, "bias": 5}, "packet": packet, "channel": channel}
    result = owc_embed.simulate(link, tmp_path / "link.html", bits=4e4, bias=5, jobs=1)
    uncoded, coded = result["packets"]["curves"]
    # With ideal synchronisation, 10% of these uncoded packets are lost at 18.4 dB.
    assert 18 < uncoded["required_snr_db"] < 20.5
    assert 7 < uncoded["required_snr_db"] - coded["required_snr_db"] < 10
    packet_samples = len(PacketTransmitter(load_link(link)).transmit(bytes(200), "conv-1/2"))
    assert coded["goodput_bits_per_sample"][-1] == pytest.approx(1600 / packet_samples)
    assert (coded["packet_error_rate"][0], coded["packet_error_rate"][-1], coded["corrupt_packets"]) == (1, 0, 0)
    assert "Packet error rate and goodput" in (tmp_path / "link.html").read_text()
