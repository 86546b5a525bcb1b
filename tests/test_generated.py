import subprocess

from generated.regenerate import DIRECTORY, HAND_WRITTEN, generate_files
from tests.support import need_module, need_tool


def test_the_committed_exports_are_current():
    need_module("tflite_micro")
    fresh = generate_files()
    paths = (path for path in DIRECTORY.glob("*/*") if path.parent.name not in (*HAND_WRITTEN, "models", "__pycache__"))
    committed = {path: path.read_text(encoding="utf-8") for path in paths}
    stale = [str(path) for path in fresh | committed if fresh.get(path) != committed.get(path)]
    assert not stale, "Run `python -m generated.regenerate`."


def test_cmake_builds_them_and_their_self_tests_pass(tmp_path):
    cmake = need_tool("cmake")
    ctest = need_tool("ctest")
    need_tool("cc")
    need_tool("make")
    subprocess.run([cmake, "-S", DIRECTORY.parent, "-B", tmp_path], check=True)
    subprocess.run([cmake, "--build", tmp_path], check=True)
    subprocess.run([ctest, "--test-dir", tmp_path, "--output-on-failure", "--no-tests=error"], check=True)
