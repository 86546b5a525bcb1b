"""`verify` and the self-test detect a wrong macro, label or range, and `export` detects a generator that prints one."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import owc_embed
from owc_embed.backends.c import model as model_backend
from tests.support import need_tool

pytestmark = pytest.mark.usefixtures("quick_checks")

# The export, the file's suffix, a pattern and its replacement.
EDITS = {
    "input index": ("state", ".h", r"(STATE_INPUT_ANGLE) 1", r"\1 0"),
    "category value": ("state", ".h", r"(STATE_INPUT_WEATHER_IS_FOG) 1", r"\1 0"),
    "output index": ("state", ".h", r"(STATE_OUTPUT_UP) 1", r"\1 0"),
    "label text": ("state", ".c", r'"down"', '"dawn"'),
    "range comparison": ("state", ".c", r"< (\w+\[i\]\.low)", r"<= \1"),
    "range of missing values": ("state", ".c", r"!(\w+\[i\]\.was_missing)", r"\1"),
    "integer input count": ("loss", ".h", r"(LOSS_N_INT8_INPUTS) \d+", r"\1 1"),
    "DAC width": ("tx", ".h", r"(TX_DAC_BITS) \d+", r"\1 3"),
}


@pytest.fixture(scope="module")
def export_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports")
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"distance": generator.uniform(1, 40, 300), "angle": generator.uniform(0, 60, 300)})
    table["weather"] = generator.choice(["clear", "fog"], 300)
    loss = table.distance + table.angle / 2 + 20 * (table.weather == "fog") + generator.normal(size=300)
    state = np.where(loss > 45, "down", "up")
    owc_embed.train(table.assign(state=state), "state", model="tree", out=directory / "state.owc", report=False)
    owc_embed.export(directory / "state.owc", directory)
    regressor = owc_embed.train(table.assign(loss=loss), "loss", model="linear")
    owc_embed.export(regressor, directory, "loss", quantize="int8")
    owc_embed.export({"transmitter": {"fft": 64, "qam": 4}}, directory, "tx")
    return directory


def run_self_test(directory, name):
    sources = [f"{name}.c", f"{name}_self_test.c"]
    command = [need_tool("gcc"), f"-D{name.upper()}_SELF_TEST_MAIN", *sources, "-lm", "-o", "self_test"]
    subprocess.run(command, cwd=directory, check=True)
    return subprocess.run([directory / "self_test"]).returncode


@pytest.mark.parametrize("edit", EDITS)
def test_verify_and_the_self_test_detect_an_edit(export_directory, tmp_path, edit):
    name, suffix, pattern, replacement = EDITS[edit]
    shutil.copytree(export_directory, tmp_path, dirs_exist_ok=True)
    assert run_self_test(tmp_path, name) == 0
    path = tmp_path / f"{name}{suffix}"
    source, edit_count = re.subn(pattern, replacement, path.read_text())
    assert edit_count == 1
    path.write_text(source)
    assert run_self_test(tmp_path, name) > 0
    with pytest.raises(owc_embed.VerificationError):
        owc_embed.verify(tmp_path, name=name)


def test_export_detects_macros_printed_in_the_wrong_order(export_directory, tmp_path, monkeypatch):
    create_names = model_backend.create_macro_names
    monkeypatch.setattr(model_backend, "create_macro_names", lambda *arguments: create_names(*arguments)[::-1])
    with pytest.raises(owc_embed.VerificationError, match="STATE_INPUT_"):
        owc_embed.export(export_directory / "state.owc", tmp_path)
