"""The behaviour that the pipeline gives every component."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import owc_embed
from owc_embed.api.registry import COMPONENTS
from owc_embed.pipeline.artifact import Artifact, save_artifact
from owc_embed.pipeline.metadata import ComponentMetadata
from owc_embed.tasks.allocation.channel.room import TABLES
from tests.compatibility.released import FIXTURE_DIRECTORY, run_command

pytestmark = pytest.mark.usefixtures("quick_checks")

FOREST = FIXTURE_DIRECTORY / "models/forest_classifier.owc"
NETWORK = FIXTURE_DIRECTORY / "models/mlp_regressor.owc"
ALLOCATOR = FIXTURE_DIRECTORY / "models/allocator_compact.owc"
LINK = FIXTURE_DIRECTORY / "links/linear_bias.toml"


def parse_check_table(output):
    """Returns the cells of each row, by the names of the check and its reference."""
    header, *lines = (
        re.split(r" {2,}", line) for line in output[output.index("Check  ") :].split("\n\n")[0].splitlines()
    )
    assert header == ["Check", "Reference", "Rows", "Error", "Limit", "Result"]
    return {(cells[0], cells[1]): cells[2:] for cells in lines if len(cells) == len(header)}


@pytest.mark.parametrize(
    ("source", "options", "expected_checks", "stored_checks"),
    [
        (FOREST, [], {"host outputs", "host labels", "cortex-m0plus outputs", "in_range"}, set()),
        (NETWORK, ["--quantize", "int8"], {"host outputs", "cortex-m0plus outputs"}, {"quantisation loss"}),
        (LINK, [], {"host codes", "cortex-m0plus codes"}, {"integer model codes", "fixed-point bias"}),
        (ALLOCATOR, [], {"host shares", "host status", "cortex-m0plus shares"}, set()),
    ],
    ids=["forest", "int8", "transmitter", "allocator"],
)
def test_export_and_verify_print_a_table(tmp_path, monkeypatch, source, options, expected_checks, stored_checks):
    monkeypatch.chdir(tmp_path)
    exported = run_command("export", str(source), "-o", "out", "--name", "m", "--cpu", "cortex-m0plus", *options)
    verified = run_command("verify", "out")
    assert max(map(len, (exported + verified).splitlines())) <= 80
    table = parse_check_table(exported)
    assert {name for name, _ in table} >= expected_checks | stored_checks | {"header macros"}
    for _, error, limit, result in table.values():
        assert result == "pass"
        assert error == "-" or float(error) <= float(limit)
    assert {name for (name, _), cells in parse_check_table(verified).items() if cells[-1] == "stored"} == stored_checks


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (LINK, {"rows": np.zeros((2, 2))}, "`rows` does not apply to a transmitter"),
        (LINK, {"target": "onnx"}, "`target='onnx'` does not apply to a transmitter. Its targets are c, verilog"),
        (ALLOCATOR, {"tolerance": 0.01}, "`tolerance` does not apply to an allocator"),
        (ALLOCATOR, {"quantize": "int8"}, "`quantize` does not apply with `target='c'`.*: tflite"),
        (FOREST, {"input_bits": 8}, "`input_bits` does not apply with `target='c'`.*: verilog"),
        (FOREST, {"target": "onnx", "board": "microbit"}, "`board` applies only with `target='c'`"),
        (FOREST, {"board": "microbyt"}, "Did you mean 'microbit'"),
        (FOREST, {"tolerance": 0.2}, r"`tolerance` must be a number in \[.*, 0.05\], got 0.2"),
        (NETWORK, {"target": "tflite", "quantize": "int16"}, "A TFLite export is int8"),
    ],
)
def test_inapplicable_option_is_rejected_by_keyword(tmp_path, source, options, message):
    with pytest.raises(owc_embed.OwcError, match=message):
        owc_embed.export(source, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("export", "changes"),
    [
        ("forest", {"outputs": None}),
        ("forest", {"inputs": ["one"]}),
        ("forest", {"host_optimisation": "-fplugin=x"}),
        ("transmitter", {"symbol_samples": "many"}),
        ("allocator", {"access_points": 0}),
        ("verilog_forest", {"units_a_beat": []}),
    ],
)
def test_corrupt_manifest_is_reported(tmp_path, export, changes):
    directory = shutil.copytree(FIXTURE_DIRECTORY / "exports" / export, tmp_path / "out")
    (path,) = directory.glob("*.check.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    manifest = json.loads(str(arrays["manifest"]))
    manifest["about"] |= changes
    np.savez(path, **arrays | {"manifest": np.array(json.dumps(manifest))})
    with pytest.raises(owc_embed.OwcError, match=f"{path.name} is corrupt"):
        owc_embed.verify(directory)


def test_registry_lists_the_tables_of_a_room():
    assert set(COMPONENTS["allocator"].tables) == set(TABLES)


def test_exporting_a_forest_imports_no_task_and_no_pandas(tmp_path):
    script = "import sys, owc_embed; owc_embed.export(*sys.argv[1:]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, FOREST, tmp_path], text=True).split()
    unexpected_prefixes = ("pandas", "sklearn", "owc_embed.tasks", "owc_embed.training", "owc_embed.components.trans")
    assert [module for module in modules if module.startswith(unexpected_prefixes)] == []


def test_check_file_compresses_only_compressible_arrays(tmp_path):
    vectors = {"random": np.random.default_rng(0).normal(size=(300, 1000)).astype(np.float32), "zeros": np.zeros(999)}
    (path,) = save_artifact(Artifact("m", "model", "", {}, ComponentMetadata(summary=""), vectors), tmp_path)
    with np.load(path) as archive:
        methods = [archive.zip.getinfo(f"{key}.npy").compress_type for key in vectors]
        np.testing.assert_equal({key: archive[key] for key in vectors}, vectors)
    assert methods == [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]
