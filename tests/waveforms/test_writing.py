"""Other libraries read the waveforms that we write."""

import tracemalloc
import wave
from itertools import repeat

import numpy as np
import pytest
import sigmf

from owc_embed import OwcError
from owc_embed.waveforms.writing import WaveformWriter

CODES = np.r_[0, 4095, np.random.default_rng(0).integers(0, 4096, 500)].astype(np.uint16)
SUFFIXES = [".npy", ".csv", ".wav", ".sigmf-meta", ".sigmf"]


def write_waveform(path, codes=CODES, force=False, sample_rate=48_000.0):
    writer = WaveformWriter(path, 12, sample_rate, force)
    writer.write_codes(np.array_split(codes, 3))
    return writer.list_paths()


def read_codes(path):
    match path.suffix:
        case ".npy":
            return np.load(path)
        case ".csv":
            return np.loadtxt(path, skiprows=1)
        case ".wav":
            with wave.open(str(path)) as file:
                assert (file.getframerate(), file.getnchannels()) == (48_000, 1)
                return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 16 + 2048
    recording = sigmf.fromfile(path)
    recording.validate()
    assert recording.get_global_field("core:sample_rate") == 48_000
    return recording.read_samples() * 2048 + 2048


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_waveform_is_readable_and_replaces_only_our_own(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    for written_path in write_waveform(path, CODES[:99]):
        written_path.write_bytes(b"measured\n")
        with pytest.raises(OwcError, match=r"exists.*force"):
            write_waveform(path)
        assert written_path.read_bytes() == b"measured\n"
        write_waveform(path, CODES[:99], force=True)
    write_waveform(path)
    assert read_codes(path).tolist() == CODES.tolist()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_waveform_is_streamed(suffix, tmp_path):
    writer = WaveformWriter(tmp_path / f"a{suffix}", 12, 48_000.0, force=False)
    tracemalloc.start()
    try:
        writer.write_codes(repeat(np.tile(CODES, 20), 200))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < sum(path.stat().st_size for path in writer.list_paths()) / 4


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_failure_while_streaming_keeps_the_old_waveform(suffix, tmp_path):
    def generate_chunks():
        yield CODES[:9]
        raise KeyboardInterrupt

    path = tmp_path / f"a{suffix}"
    expected_paths = write_waveform(path)
    with pytest.raises(KeyboardInterrupt):
        WaveformWriter(path, 12, 48_000.0, force=False).write_codes(generate_chunks())
    assert set(tmp_path.iterdir()) == set(expected_paths)
    assert read_codes(path).tolist() == CODES.tolist()


def test_a_users_array_is_not_replaced(tmp_path):
    np.save(tmp_path / "a.npy", CODES)
    with pytest.raises(OwcError, match=r"exists.*force"):
        write_waveform(tmp_path / "a.npy")


def test_invalid_destinations_are_rejected(tmp_path):
    with pytest.raises(OwcError, match="must end in one of"):
        write_waveform(tmp_path / "a.mp3")
    with pytest.raises(OwcError, match=r"requires a channel\.sample_rate"):
        write_waveform(tmp_path / "a.wav", sample_rate=None)
