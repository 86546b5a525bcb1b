"""No command replaces a file that owc-embed did not write, unless it is forced."""

import os
import stat
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import owc_embed
from owc_embed.backends.c.text import check_name, derive_default_name
from owc_embed.cli.main import app
from owc_embed.common.errors import OwcError
from owc_embed.common.extras import import_optional_module
from owc_embed.common.files import write_files
from tests.support import need_module, need_tool

pytestmark = pytest.mark.usefixtures("quick_checks")

USER_CONTENT = b"distance,measured\n1,2\n"
TRAIN = "train table.csv --predict loss --model linear --jobs 1"
# A command, the files that it writes, and the function that does its slow work.
WRITERS = {
    "path-loss": ("simulate path-loss --rows 20 -o a.csv", ["a.csv"], None),
    "frequency-response": ("simulate frequency-response --rows 20 -o a.tsv", ["a.tsv"], None),
    "fso": ("simulate fso --rows 20 -o a.csv", ["a.csv"], None),
    "dc-bias": ("simulate dc-bias --rows 2 --fft 64 --qam 4 --jobs 1 -o a.csv", ["a.csv"], "joblib.Parallel.__call__"),
    "allocation": ("simulate allocation --rows 2 --jobs 1 -o a.csv", ["a.csv"], "joblib.Parallel.__call__"),
    "link": ("simulate link.toml --bits 2e3 --jobs 1 -o a.html", ["a.html"], "joblib.Parallel.__call__"),
    "train": (f"{TRAIN} -o a.keras", ["a.keras", "a.html"], "sklearn.pipeline.Pipeline.fit"),
    "predict": ("predict m.owc table.csv --keep loss -o a.txt", ["a.txt"], "owc_embed.ir.interpreter.predict"),
    "c": (
        "export m.owc --package zephyr -o .",
        ["m.c", "m.h", "m.check.npz", "m_self_test.c", "m_self_test.h", "m.owc.cmake", "zephyr/m.owc.kconfig"],
        "subprocess.run",
    ),
    "tflite": ("export m.owc --target tflite -o .", ["m.tflite", "m.json"], "subprocess.run"),
    "onnx": ("export m.owc --target onnx -o .", ["m.onnx"], "onnxruntime.InferenceSession"),
    "verilog": (
        "export m.owc --target verilog --quantize int8 -o .",
        ["m.v", "m_tb.v", "m_in.hex", "m_out.hex", "m.v.check.npz"],
        "subprocess.run",
    ),
}
REQUIRED_MODULES = {"tflite": "ai_edge_litert", "onnx": "onnxruntime", "verilog": "amaranth"}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_inputs():
    distance, angle = np.random.default_rng(0).uniform(1, 40, (2, 200))
    loss = distance + angle / 3 + np.sin(angle)
    pd.DataFrame({"distance": distance, "angle": angle, "loss": loss}).to_csv("table.csv", index=False)
    owc_embed.train("table.csv", "loss", model="linear", out="m.owc", report=False, jobs=1)
    Path("link.toml").write_text("[transmitter]\nfft = 64\nqam = 4\n")


def run_command(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def read_directory():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_command_replaces_only_its_own_files_unless_forced(writer, monkeypatch):
    command, names, slow_function = WRITERS[writer]
    if writer in REQUIRED_MODULES:
        need_module(REQUIRED_MODULES[writer])
    if writer == "verilog":
        need_tool("verilator")
    create_inputs()
    paths = [Path(name) for name in names]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(USER_CONTENT)
        before = read_directory()
        with monkeypatch.context() as patch:
            if slow_function:
                patch.setattr(slow_function, lambda *_, **__: pytest.fail("the work started before the check"))
            with pytest.raises(OwcError, match=f"{path.name} exists.*force"):
                run_command(command)
        assert read_directory() == before
        path.write_bytes(b"")
    for path in paths:
        path.write_bytes(USER_CONTENT)
        path.chmod(0o640)
    run_command(f"{command} --force")
    run_command(command)
    for path in paths:
        assert path.read_bytes() != USER_CONTENT
        assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    "name",
    [
        "demo_tx.toml",
        "simulated_blocks.csv",
        "demo_bias.owc",
        "demo_bias.html",
        "demo_tx.c",
        "message.txt",
        "received.txt",
        "waveform.npy",
    ],
)
def test_the_demo_checks_all_its_destinations_first(name):
    Path(name).write_bytes(USER_CONTENT)
    with pytest.raises(OwcError, match="force"):
        owc_embed.demo(".")
    assert read_directory() == {Path(name): USER_CONTENT}


@pytest.mark.parametrize(
    ("content", "is_replaced"),
    [(b"a,b\n9,9\n", True), (b"\xef\xbb\xbfa,b\r\n9,9\r\n", True), (b"a,b,c\n9,9,9\n", False), (b"a\n9\n", False)],
)
def test_a_table_is_replaced_only_under_the_same_header(content, is_replaced):
    path = Path("t.csv")
    path.write_bytes(content)
    if is_replaced:
        write_files({path: b"a,b\n1,2\n"})
        assert path.read_bytes() == b"a,b\n1,2\n"
    else:
        with pytest.raises(OwcError, match="force"):
            write_files({path: b"a,b\n1,2\n"})


def test_force_replaces_neither_an_input_nor_a_special_file():
    create_inputs()
    with pytest.raises(OwcError, match="overwrite an input"):
        owc_embed.predict("m.owc", "table.csv", "table.csv", force=True)
    os.mkfifo("pipe.csv")
    with pytest.raises(OwcError, match="not a regular file"):
        owc_embed.predict("m.owc", "table.csv", "pipe.csv", force=True)


def test_a_symbolic_link_stays_a_link():
    Path("target.csv").write_bytes(b"a\n1\n")
    Path("link.csv").symlink_to("target.csv")
    write_files({Path("link.csv"): b"a\n2\n"})
    assert Path("link.csv").is_symlink()
    assert Path("target.csv").read_bytes() == b"a\n2\n"


def test_a_crlf_checkout_verifies_and_exports_again():
    create_inputs()
    owc_embed.export("m.owc", "out", quantize="int8")
    owc_embed.export("link.toml", "out")
    for path in Path("out").iterdir():
        if path.suffix != ".npz":
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert [result["name"] for result in owc_embed.verify("out")] == ["link", "m"]
    assert owc_embed.export("m.owc", "out")["kept"] == []


@given(st.lists(st.text("损失信道модель1", min_size=1, max_size=80), min_size=2, max_size=2, unique=True))
def test_different_non_ascii_stems_give_different_names(stems):
    first, second = (check_name(derive_default_name(stem)) for stem in stems)
    assert first != second


def test_an_accented_stem_keeps_its_letters():
    assert derive_default_name("Dämpfung 2") == "dampfung_2"


@pytest.mark.parametrize("error", ["AttributeError('numpy has no in1d')", "ImportError('undefined symbol')"])
def test_a_library_that_fails_to_import_is_named_as_the_cause(error, tmp_path, monkeypatch):
    Path("broken_library.py").write_text(f"raise {error}")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with pytest.raises(OwcError, match="needs broken_library, which is installed but fails to import"):
        import_optional_module("broken_library", "onnx", "Reading m.onnx")
    Path("m.pkl").write_bytes(b"\x80\x02cbroken_library\nModel\n.")
    with pytest.raises(OwcError, match="needs broken_library, which is installed but fails to import"):
        owc_embed.export("m.pkl", "out", trust=True)
