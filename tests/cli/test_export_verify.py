import json
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import owc_embed
from owc_embed.cli.main import main
from owc_embed.common.errors import VerificationError
from owc_embed.components.model import c_artifact
from tests import model_zoo as zoo
from tests.support import data_file, need_tool

pytestmark = pytest.mark.usefixtures("quick_checks")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    zoo.FRAME.assign(loss=zoo.SIGNAL).to_csv(directory / "t.csv", index=False)
    owc_embed.train(directory / "t.csv", "loss", model="boosting", out=directory / "m.owc", trees=4)
    (directory / "m.pkl").write_bytes(pickle.dumps(zoo.ZOO["forest"]()[0]))
    owc_embed.export(directory / "m.owc", directory / "out")
    return directory


@pytest.fixture
def cli(exported, tmp_path, monkeypatch, capsys):
    """Runs in a copy of the exported directory. Gives what was printed, or the message of an expected failure."""
    monkeypatch.chdir(shutil.copytree(exported, tmp_path, dirs_exist_ok=True))

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["owc-embed", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        assert bool(stop.value.code) == fails, stop.value.code
        return str(stop.value.code) if fails else capsys.readouterr().out

    return run


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def replace_pattern(path, pattern, replace):
    text, count = re.subn(pattern, replace, path.read_text(), count=1)
    assert count
    path.write_text(text)


def test_another_process_writes_the_same_bytes(cli, tmp_path):
    subprocess.run([sys.executable, "-m", "owc_embed", "export", "m.owc", "-o", "again"], check=True)
    assert read_directory(tmp_path / "again") == read_directory(tmp_path / "out")


def test_failed_check_leaves_the_old_output_unchanged(cli, tmp_path, monkeypatch):
    before = read_directory(tmp_path / "out")
    generate_c = c_artifact.generate_forest_c

    def generate_faulty_c(*arguments):
        code = generate_c(*arguments)
        code.files["m.c"] = code.files["m.c"].replace("(float)sums[0]", "-(float)sums[0]")
        return code

    monkeypatch.setattr(c_artifact, "generate_forest_c", generate_faulty_c)
    with pytest.raises(VerificationError, match="where the source model gives"):
        owc_embed.export("m.owc", "out")
    assert read_directory(tmp_path / "out") == before


def test_a_users_own_file_is_not_overwritten(cli, tmp_path):
    (tmp_path / "m.c").write_text("int mine;")
    assert "was not written by owc-embed" in cli("export", "m.owc", "-o", ".", fails=True)
    assert (tmp_path / "m.c").read_text() == "int mine;"


@pytest.mark.parametrize(
    ("pattern", "replace", "message"),
    [
        (r"(M_IF_BITS\w*\(\w+, )(0x\w+)", lambda m: f"{m[1]}{int(m[2], 16) + 1:#x}", "fails its check"),
        (r"(M_ADD8?\()(-?\d+)", lambda m: f"{m[1]}{int(m[2]) + 1}", "fails its check"),
        (r'"add r', '"sub r', "cortex-m4 gives other bits"),
        (r"sums\[0\] =", "*(volatile int32_t *)0 =", "m.c crashes on the host"),
        (r"sums\[0\] =", "for (;;) *(volatile float *)y =", "m.c does not return"),
        (r"void m_predict", "oops m_predict", "oops"),
        (r"void m_predict", "void renamed", "m_predict"),
    ],
    ids=["threshold by one step", "leaf by one step", "assembly", "crash", "endless loop", "syntax", "symbol"],
)
def test_verify_detects_an_edit(cli, tmp_path, monkeypatch, pattern, replace, message):
    monkeypatch.setattr("owc_embed.pipeline.isolation.CALL_TIMEOUT_SECONDS", 0.3)
    replace_pattern(tmp_path / "out/m.c", pattern, replace)
    assert message in cli("verify", "out", fails=True)


@pytest.mark.parametrize("file", ["m.c", "m.h", "m.check.npz"])
def test_verify_names_a_missing_file(cli, tmp_path, file):
    (tmp_path / "out" / file).unlink()
    assert file.removeprefix("m") in cli("verify", "out", fails=True)


@pytest.mark.parametrize("keep", [0, 3, 500, -30])
def test_verify_names_a_truncated_check_file(cli, tmp_path, keep):
    path = tmp_path / "out/m.check.npz"
    path.write_bytes(path.read_bytes()[:keep])
    assert "m.check.npz is corrupt" in cli("verify", "out", fails=True)


@pytest.mark.parametrize("lost", ["rows", "allowed", "manifest"])
def test_verify_names_an_incomplete_check_file(cli, lost):
    with np.load("out/m.check.npz") as archive:
        kept = {key: archive[key] for key in archive if key != lost}
    np.savez("out/m.check.npz", **kept)
    assert "m.check.npz is corrupt" in cli("verify", "out", fails=True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export absent.owc -o o", "absent.owc"),
        ("export t.csv -o o", "t.csv"),
        ("export out -o o", "out"),
        ("export m.pkl -o o", "--trust"),
        ("export m.owc -o t.csv", "not a directory"),
        ("export m.owc -o t.csv/below", "Cannot write"),
        ("export m.owc -o o --name 2fast", "not a valid C symbol prefix"),
        ("export m.owc -o o --name math", "standard header"),
        ("export m.owc -o o --cpu z80", "cortex-m4"),
        ("export m.owc -o o --target verliog", "Did you mean 'verilog'"),
        ("export m.owc -o o --target rust", "--target must be one of c, verilog"),
        ("export m.owc -o o --optimize both", "speed, size"),
        ("export m.owc -o o --engine other", "m2cgen"),
        ("export m.owc -o o --tolerance 0", "tolerance"),
        ("export m.owc -o o --tolerance nan", "tolerance"),
        ("export m.owc -o o --rows absent.csv", "absent.csv"),
        ("export m.owc -o o --compiler absent-cc", "absent-cc"),
        ("verify absent", "not a directory"),
        ("verify .", "holds no export"),
        ("verify out --name other", "only m"),
        ("bench out --cpu z80", "Unknown CPU"),
    ],
)
def test_error_names_its_cause(cli, tmp_path, command, message):
    assert message in cli(*command.split(), fails=True)
    assert not (tmp_path / "o").exists()


def test_json_tolerance_rows_and_trust(cli):
    zoo.NUMBERS[:37].to_csv("rows.csv", index=False)
    arguments = ("export", "m.pkl", "--trust", "-o", "o", "--optimize", "size", "--json")
    fine = json.loads(cli(*arguments, "--tolerance", "1e-6"))
    coarse = json.loads(cli(*arguments, "--tolerance", "1e-2", "--rows", "rows.csv"))
    assert fine["host"]["max_error_of_range"] <= 1e-6 < coarse["host"]["max_error_of_range"] <= 1e-2
    assert (fine["given_rows"], coarse["given_rows"]) == (0, 37)
    assert json.loads(cli("verify", "o", "--json"))[0]["host"] == coarse["host"]
    (bench,) = json.loads(cli("bench", "o", "--json"))
    assert list(bench["cores"]) == ["cortex-m4", "cortex-m0plus", "rv32imc"]
    assert bench["cores"]["cortex-m4"] == coarse["cores"]["cortex-m4"]


HOSTILE = [
    "*/ int x; /*",
    '"q"',
    "??/",
    "end\\",
    "two\nlines",
    "é λ\u202e",
    "a b",
    "a-b",
    "A_B",
    "",
    "{{ x }}%s[/b]",
    "7",
]
PRINT_LABELS = r"""
#include <stdio.h>
#include "m.h"
int main(void) { for (int i = 0; i < M_N_OUTPUTS; i++) printf("%s|", m_labels[i]); }
"""


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_hostile_names_stay_text(cli, tmp_path, optimize):
    model = DecisionTreeClassifier(random_state=0).fit(pd.DataFrame(np.eye(len(HOSTILE)), columns=HOSTILE), HOSTILE)
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(model))
    assert "host labels" in cli("export", "m.pkl", "--trust", "-o", ".", "--optimize", optimize)
    header = (tmp_path / "m.h").read_text(encoding="utf-8")
    assert len(set(re.findall(r"#define (M_INPUT_\w+)", header))) == len(HOSTILE)
    (tmp_path / "main.c").write_text(PRINT_LABELS)
    subprocess.run([need_tool("gcc"), "-std=c99", "-Wall", "-Werror", "main.c", "m.c", "-o", "main"], check=True)
    assert subprocess.check_output(["./main"], encoding="utf-8").split("|")[:-1] == list(model.classes_)


def test_train_export_and_bench_on_measured_data(cli):
    features = "Sunload,Lane,Receiver Angle,Distance,Turbulence"
    table = data_file("vehicular/rawPLdataset.csv")
    cli("train", table, "--predict", "Path Loss", "--features", features, "--model", "boosting", "-o", "l.owc")
    assert "every split" in cli("export", "l.owc", "--target", "c", "--name", "loss", "-o", "road")
    assert "Verified." in cli("verify", "road")
    assert re.search(r"cortex-m4( +[\d,]+){5}", cli("bench", "road", "--cpu", "cortex-m4"))


def test_demo(cli, tmp_path):
    printed = cli("demo")
    steps = ["simulate", "train", "export", "verify", "bench", "encode", "decode"]
    assert re.findall(r"\$ owc-embed (\w+)", printed) == steps
    sent, received = (tmp_path / "owc-embed-demo" / name for name in ("message.txt", "received.txt"))
    assert received.read_bytes() == sent.read_bytes()
    assert "Verified." in printed and (tmp_path / "owc-embed-demo/demo_tx.c").exists()
    assert int(re.search(r"(\d+)%\s+less", printed)[1]) > 40
    assert "Optical power saved" in (tmp_path / "owc-embed-demo/demo_bias.html").read_text()
    (tmp_path / "owc-embed-demo/demo_tx.toml").write_text("mine")
    assert "was not written by owc-embed" in cli("demo", fails=True)
