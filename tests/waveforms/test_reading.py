"""Captures as instruments and libraries write them. The samples are simulated."""

import io
import wave

import h5py
import numpy as np
import pytest
import sigmf
from scipy.io import savemat, wavfile

from owc_embed import OwcError
from owc_embed.waveforms.options import CaptureOptions
from owc_embed.waveforms.reading import open_capture

RATE = 2.5e6
VOLTS = np.random.default_rng(0).normal(1, 0.2, 3000).round(4)
TIMES = (np.arange(len(VOLTS)) - 1500) / RATE
CODES = np.rint(VOLTS * 10_000).astype(np.int16)


def read_capture(source, **options):
    with open_capture(source, CaptureOptions.from_options(options), lambda *_: None) as capture:
        return np.concatenate(list(capture.read_chunks())), capture.sample_rate


def format_rows(template):
    rows = enumerate(zip(TIMES, VOLTS, strict=True))
    return "".join(template.format(index=i, s=time, us=1e6 * time, volts=volts) + "\n" for i, (time, volts) in rows)


def format_side_preamble():
    """The settings fill the first three cells of the first lines."""
    settings = ["Record Length,3000,", "Sample Interval,4e-07,", "Source,CH1,"] + [",,"] * (len(VOLTS) - 3)
    return "".join(map("{},{}\n".format, settings, format_rows("{s:.9f},{volts},").splitlines(), strict=True))


TEXTS = {
    "one column": (format_rows("{volts}"), None),
    "index column": (",0\n" + format_rows("{index},{volts}"), None),
    "preamble": ("Model,X1\nRecord Length,3000\nGain,1\n\nTIME,CH1\n" + format_rows("{s:.7e},{volts}"), RATE),
    "unit row": ("x-axis,1\nsecond,Volt\n-1e-3,\n" + format_rows("{s:+.6E},{volts:+E}"), RATE),
    "four digits": ("Time,Ampl\n" + format_rows("{s:.3e},{volts}"), RATE),
    "side preamble": (format_side_preamble(), RATE),
    "increment": ("X,CH1,Start,Increment,\nSequence,Volt,-6e-04,4e-07\n" + format_rows("{index},{volts},"), RATE),
    "assignment": ("CH1(V),t0 = -6e-04s, tInc = 4e-07,\n" + format_rows("{volts},,"), RATE),
    "comment": ("#Sample rate: 2.5 MSa/s\n" + format_rows("{volts}"), RATE),
    "decimal comma": ("Zeit;Kanal A\n(µs);(V)\n\n" + format_rows("{us:.2f};{volts}").replace(".", ","), RATE),
    "units": ("Time (us),CH1\n" + format_rows("{us:.1f} us,{volts}V"), RATE),
    "spaces": ("% t v\n" + format_rows("  {s:.7e}   {volts}"), RATE),
    "quotes and footer": ("Time (us)\tV\r\n" + format_rows('"{us:.1f}"\t"{volts}"\r') + "\t\nEnd of data\n", RATE),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_is_read_with_its_rate(name, tmp_path):
    text, expected_rate = TEXTS[name]
    (tmp_path / "scope.csv").write_bytes(text.encode())
    samples, rate = read_capture(tmp_path / "scope.csv")
    assert samples == pytest.approx(VOLTS, abs=1e-6)
    assert rate == (expected_rate and pytest.approx(expected_rate, rel=3e-5))


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize(
    "format_cell",
    [
        lambda volts: f"({-volts:.4f})" if volts < 0 else f"{volts:.4f}",
        lambda volts: f"{1e3 * volts:.1f} mV" if abs(volts) < 0.1 else f"{volts:.4f} V",
    ],
    ids=["parentheses", "mixed units"],
)
def test_formatted_cells_are_read(format_cell, separator, tmp_path):
    expected = VOLTS - 1.1
    lines = (f"{time:.7e}{separator}{format_cell(volts)}\n" for time, volts in zip(TIMES, expected, strict=True))
    (tmp_path / "scope.csv").write_text("".join(lines))
    samples, rate = read_capture(tmp_path / "scope.csv")
    assert samples == pytest.approx(expected, abs=1e-6)
    assert rate == pytest.approx(RATE)


@pytest.mark.parametrize("gap_length", [1, 20, 5000])
def test_gap_in_the_times_does_not_bias_the_rate(gap_length):
    times = np.delete(np.arange(30_000 + gap_length) / RATE, slice(9000, 9000 + gap_length))
    assert read_capture(np.c_[times, np.tile(VOLTS, 10)])[1] == pytest.approx(RATE, rel=1e-8)


@pytest.mark.parametrize("time_format", ["%.3e", "%.6f"])
def test_rounding_of_the_times_is_not_a_gap(time_format):
    times = np.char.mod(time_format, np.arange(120_000) / 62.5e6).astype(float)  # 64 samples take 1.024 us
    assert read_capture(np.c_[times, np.tile(VOLTS, 40)])[1] == pytest.approx(62.5e6, rel=3e-5)


def test_long_text_is_read_in_blocks(tmp_path):
    samples = np.tile(VOLTS, 60)
    np.savetxt(tmp_path / "long.csv", np.c_[np.arange(len(samples)) / RATE, samples], "%.7e", ",")
    read_samples, rate = read_capture(tmp_path / "long.csv")
    np.testing.assert_allclose(read_samples, samples, atol=1e-6)
    assert rate == pytest.approx(RATE, rel=1e-8)


def test_one_of_several_signals_is_selected_by_name_or_number(tmp_path):
    path = tmp_path / "scope.csv"
    path.write_text("TIME,CH1,CH2\n" + format_rows("{s},0.5,{volts}"))
    for column in ("ch2", "2", 2):
        assert read_capture(path, column=column)[0] == pytest.approx(VOLTS)
    with pytest.raises(OwcError, match=r"several signals.*'CH1', 'CH2'"):
        read_capture(path)
    with pytest.raises(OwcError, match="no single signal 'CH3'"):
        read_capture(path, column="CH3")


def test_binary_files_are_read_with_their_rate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("plain.npy", CODES.astype(">f4"))
    np.save("rows.npy", np.array([TIMES, CODES]))
    np.save("columns.npy", np.c_[TIMES, CODES])
    wavfile.write("float.wav", int(RATE), CODES.astype(np.float32))
    with wave.open("24bit.wav", "wb") as file:
        file.setparams((1, 3, int(RATE), 0, "NONE", ""))
        file.writeframes(CODES.astype("<i4").view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
    savemat("rate.mat", {"y": CODES, "Fs": RATE, "note": "text"})
    savemat("times.mat", {"t": TIMES, "y": CODES}, do_compression=True)
    savemat("struct.mat", {"Channel_1": {"Data": CODES, "XInc": 1 / RATE}})
    with h5py.File("hdf5.mat", "w", userblock_size=512) as file:
        file.update({"y": CODES[None], "fs": [[RATE]]})
    with open("hdf5.mat", "r+b") as file:  # noqa: PTH123
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    recording = sigmf.SigMFFile(global_info={"core:datatype": "rf32_be", "core:sample_rate": RATE})
    recording.set_data_file(data_buffer=io.BytesIO(CODES.astype(">f4").tobytes()))
    recording.add_capture(0)
    recording.tofile("pair")
    recording.archive("archive.sigmf")
    paths = list(tmp_path.iterdir())
    assert len(paths) == 12
    for path in paths:
        samples, rate = read_capture(path)
        assert samples.tolist() == (CODES * (256.0 if path.stem == "24bit" else 1)).tolist(), path
        assert rate == pytest.approx(None if path.stem == "plain" else RATE), path


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", format_rows("{volts}") + "overload\n1.0\n", "Line 3,001 of a.csv has no valid sample: 'overload'"),
        ("a.csv", format_rows("{volts}") + "nan\n1.0\n", "Line 3,001"),
        ("a.csv", format_rows("{s},{volts}") * 2, "not evenly spaced"),
        ("a.csv", "Time,CH1\n" + format_rows("{s},"), "no signal: 'Time' is a time .* line 2 is empty"),
        ("a.csv", format_rows("{index},{s},5 dBm"), "no signal: .* line 1 is '5 dBm'"),
        ("a.csv", "", "no columns of numbers"),
        ("a.csv", format_rows("{volts}").encode("utf-16"), "check its `encoding`"),
        ("a.bin", "1", "must end in one of"),
        *((f"a{suffix}", "x" * 200, "corrupt") for suffix in (".npy", ".wav", ".mat", ".sigmf", ".sigmf-meta")),
        ("a.sigmf-data", "1", "Cannot read .*a.sigmf-meta"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_invalid_files_are_rejected(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(OwcError, match=message):
        read_capture(tmp_path / name)


@pytest.mark.parametrize(
    ("samples", "message"),
    [(VOLTS * 1j, "real numbers"), ([], r"shape \(0,\)"), (np.r_[VOLTS, np.inf], "Sample 3,000 of the capture is inf")],
)
def test_invalid_arrays_are_rejected(samples, message):
    with pytest.raises(OwcError, match=message):
        read_capture(samples)
