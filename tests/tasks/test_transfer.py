"""`encode` and `decode`, through simulated channels and instruments."""

import json
import struct
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import resample_poly
from typer.testing import CliRunner

import owc_embed
from owc_embed import IncompleteFileError, OwcError
from owc_embed.cli.main import app
from owc_embed.components.receiver.compiled import CompiledReceiver
from owc_embed.components.transmitter.packets.compiled import CompiledPacketTransmitter
from owc_embed.ofdm.channel import Channel
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.transmitter import PacketTransmitter

LINK = "[transmitter]\nfft = 128\nqam = 16\n[packet]\nmax_bytes = 112\n[channel]\nsample_rate = 1e6\n"
CONTENT = np.random.default_rng(0).bytes(950)  # ten packets


@cache
def compile_link():
    link = load_link("link.toml")
    return CompiledPacketTransmitter(link), CompiledReceiver(link)


def get_receiver(*_):
    _, receiver = compile_link()
    receiver.reset()
    return receiver


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Also compiles the C only once for all tests."""
    monkeypatch.chdir(tmp_path)
    Path("link.toml").write_text(LINK)
    monkeypatch.setattr("owc_embed.tasks.transfer.encoding.CompiledPacketTransmitter", lambda *_: compile_link()[0])
    monkeypatch.setattr("owc_embed.tasks.transfer.decoding.CompiledReceiver", get_receiver)


def encode_content(content=CONTENT):
    Path("sent.bin").write_bytes(content)
    owc_embed.encode("link.toml", "sent.bin", "waveform.npy")
    return np.load("waveform.npy").astype(float)


def decode_content(capture, **options):
    owc_embed.decode("link.toml", capture, "received.bin", force=True, **options)
    return Path("received.bin").read_bytes()


def erase_packets(codes, indices):
    starts = [packet["start_sample"] for packet in owc_embed.decode("link.toml", codes, "whole.bin")["packets"]]
    erased = codes.copy()
    for index in indices:
        erased[starts[index] + 900 : starts[index] + 1500] = codes[0]
    return erased


@pytest.mark.parametrize("suffix", [".npy", ".csv", ".wav", ".sigmf-meta", ".sigmf"])
@pytest.mark.parametrize("byte_count", [0, 100, 101])
def test_round_trip(suffix, byte_count):
    Path("sent.bin").write_bytes(CONTENT[:byte_count])
    assert owc_embed.encode("link.toml", "sent.bin", f"a{suffix}")["packet_count"] == 1 + (byte_count > 100)
    assert decode_content(f"a{suffix}") == CONTENT[:byte_count]


def test_payloads_have_the_documented_header():
    payloads = [event.payload for event in get_receiver().receive(encode_content().astype(np.uint16))]
    assert payloads == [
        struct.pack("<III", index, 10, zlib.crc32(CONTENT)) + CONTENT[100 * index :][:100] for index in range(10)
    ]


@pytest.mark.parametrize(("up", "down"), [(9, 10), (5, 2), (20, 1)])
def test_oscilloscope_capture_is_resampled_and_reported(up, down):
    settings = {"sample_rate": 1e6, "clock_offset_ppm": 80, "flicker_amplitude": 12, "adc_rms_fraction": -0.02}
    codes = Channel.from_settings(settings).capture_codes(encode_content(), load_link("link.toml").transmitter, 25)
    volts = 3 + 1e-5 * resample_poly(codes - 2048.0, up, down, window=("kaiser", 3))
    times = np.arange(len(volts)) * down / up / 1e3
    np.savetxt("scope.csv", np.c_[times, volts], "%.9g", ",", header="Model,X\nTime (ms),CH1", comments="")
    result = owc_embed.decode("link.toml", "scope.csv", "received.bin", report="report.html" if up == 5 else None)
    assert Path("received.bin").read_bytes() == CONTENT
    assert result["sample_rate"] == pytest.approx(1e6 * up / down)
    assert result["clock_offset_ppm"] == pytest.approx(80, abs=10)
    assert [packet["packet_index"] for packet in result["packets"]] == list(range(10))
    if result["report"]:
        page = Path("report.html").read_text()
        assert (page.count("<img"), page.count("<td>received</td>")) == (2, 10)


def test_scaling_ignores_spikes_and_a_dark_interval():
    samples = np.r_[np.full(50_000, -1e6), np.pad(encode_content(), 3000, "edge")]
    samples[-1000] = 1e9
    assert decode_content(samples) == CONTENT


def test_looped_waveform_fills_the_gaps():
    codes = encode_content()
    assert decode_content(np.r_[erase_packets(codes, [8])[len(codes) // 2 :], erase_packets(codes, [7])]) == CONTENT


def test_missing_packets_are_listed_and_no_file_is_written():
    np.save("capture.npy", erase_packets(encode_content(), [0, 3, 4, 9]))
    result = CliRunner().invoke(app, "decode link.toml capture.npy -o out.bin --json --report out.html")
    assert result.exit_code == 1
    assert "Missing 4 of 10 packets (from 0): 0, 3-4, 9." in str(result.exception)
    assert json.loads(result.stdout)["missing_ranges"] == [[0, 0], [3, 4], [9, 9]]
    assert "The file is incomplete" in Path("out.html").read_text()
    assert not Path("out.bin").exists()


def test_packets_of_two_files_are_not_mixed():
    first = encode_content()
    second = encode_content(CONTENT[::-1])
    with pytest.raises(IncompleteFileError, match=r"Missing [45] of 10"):
        decode_content(np.r_[first[: len(first) * 6 // 10], second[len(second) * 6 // 10 :]])


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (struct.pack("<III", 0, 1, 7) + b"data", "checksum is wrong"),
        (struct.pack("<III", 1, 2**32 - 1, 7), "0, 2-4294967294"),
        (b"short", "No packet has the file header"),
    ],
)
def test_packets_that_are_no_whole_file_are_rejected(payload, message):
    codes = PacketTransmitter(load_link("link.toml")).transmit(payload)
    with pytest.raises(IncompleteFileError, match=message):
        decode_content(np.pad(codes, 500, "median"))


def test_decoded_file_replaces_only_an_identical_one():
    codes = encode_content(b"a,b\n1,2\n")
    Path("table.csv").write_bytes(b"a,b\n3,4\n")
    with pytest.raises(OwcError, match=r"exists.*force"):
        owc_embed.decode("link.toml", codes, "table.csv")
    assert Path("table.csv").read_bytes() == b"a,b\n3,4\n"
    for force in (True, False):
        assert owc_embed.decode("link.toml", codes, "table.csv", force=force)["is_complete"]
    with pytest.raises(OwcError, match="overwrite an input"):
        owc_embed.decode("link.toml", "waveform.npy", "waveform.npy", force=True)


def test_rejected_headers_are_reported_as_a_link_mismatch():
    codes = encode_content()
    link = {"transmitter": {"fft": 128, "qam": 16, "scrambler_seed": 5}, "packet": {"max_bytes": 112}}
    transmitter = PacketTransmitter(load_link(link))
    capture = np.concatenate([codes[:500], transmitter.transmit(b"abc").ravel(), codes[:500]])
    with pytest.raises(IncompleteFileError, match=r"valid header, after 1 preamble\. Check that packet\.fec"):
        decode_content(capture)


def test_invalid_input_is_rejected():
    codes = encode_content()
    for capture, options, message in [
        (np.zeros(5000), {}, "Found no packet"),
        (np.zeros(1), {"sample_rate": 5e6}, "Found no packet"),
        (codes.repeat(2), {}, "Found no packet.*sample_rate"),
        (codes, {"sample_rate": 5e5}, r"must be in \(796875, "),
        (codes, {"sample_rate": -1}, "`sample_rate` must be a number"),
        (codes, {"report": "report.txt"}, "must end in .html"),
    ]:
        with pytest.raises(OwcError, match=message):
            decode_content(capture, **options)
    transmitter = {"fft": 128, "qam": 16}
    with pytest.raises(OwcError, match=r"no \[packet\] table"):
        owc_embed.encode(transmitter, "sent.bin", "a.npy")
    with pytest.raises(OwcError, match="must exceed the 12 bytes"):
        owc_embed.encode({"transmitter": transmitter, "packet": {"max_bytes": 12}}, "sent.bin", "a.npy")
    with pytest.raises(OwcError, match=r"set channel\.sample_rate"):
        owc_embed.decode({"transmitter": transmitter, "packet": {}}, codes, "a.bin", sample_rate=1e6)
