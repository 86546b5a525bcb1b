"""Small models to export, and helpers that run CMake."""

import subprocess
import warnings
from functools import cache

import numpy as np
from sklearn.neural_network import MLPRegressor

from tests.support import need_tool

LINK = {"fft": 64, "qam": 16, "preamble": 3, "count_clipped": True}
ROWS = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
TARGET = ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2] ** 2 - ROWS[:, 3]


@cache
def create_network(activation="relu"):
    with warnings.catch_warnings(action="ignore"):
        return MLPRegressor(hidden_layer_sizes=(8,), activation=activation, max_iter=20, random_state=0).fit(
            ROWS, TARGET
        )


def run_cmake(*arguments, fails=False):
    need_tool("make")
    command = [need_tool("cmake"), *map(str, arguments)]
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    printed = process.stdout + process.stderr
    assert bool(process.returncode) == fails, printed
    assert "warning" not in printed.lower(), printed
    return printed


def build_project(source, directory, *options):
    run_cmake("-S", source, "-B", directory, *options)
    return run_cmake("--build", directory)


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def read_directory(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
