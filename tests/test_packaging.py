import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(directory), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(directory / "site")
    return directory / "site"


def _run_python(code, directory, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=directory, env=os.environ | environment, text=True)


def test_the_wheel_holds_every_template_and_nothing_beside_the_package(unpacked_wheel):
    def list_templates(parent):
        return {path.relative_to(parent) for path in (parent / "firmware_templates").rglob("*")}

    assert list_templates(unpacked_wheel / "owc_embed") == list_templates(ROOT)
    assert [path.name for path in unpacked_wheel.iterdir() if path.suffix != ".dist-info"] == ["owc_embed"]


def test_the_demo_runs_from_the_wheel_without_a_compiler(unpacked_wheel, tmp_path):
    code = "import json, owc_embed; print(json.dumps([owc_embed.__file__, owc_embed.demo()]))"
    module, steps = json.loads(_run_python(code, tmp_path, PYTHONPATH=str(unpacked_wheel), PATH="", CC=""))
    assert Path(module).is_relative_to(unpacked_wheel)
    assert "bundled" in steps["verify"][0]["host"]["compiler"]
    assert steps["bench"][0]["cores"]["cortex-m4"]["mean_cycles"] > 0
    assert steps["decode"]["is_complete"]


def test_the_command_line_starts_without_the_slow_libraries(tmp_path):
    loaded = _run_python("import sys, owc_embed.cli.main; print(*sys.modules)", tmp_path).split()
    assert not {"numpy", "pandas", "sklearn", "jinja2", "pydantic", "unicorn"} & set(loaded)
