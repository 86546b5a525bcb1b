"""Outside tools and data that tests need."""

import ctypes.util
import importlib
import os
import shutil
from pathlib import Path

import pytest


def _report_missing_dependency(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def need_tool(name):
    return shutil.which(name) or _report_missing_dependency(f"{name} is not installed")


def need_library(name):
    return ctypes.util.find_library(name) or _report_missing_dependency(f"lib{name} is not installed")


def need_module(name):
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        return _report_missing_dependency(f"{name} cannot be imported: {error}")


def data_file(relative):
    directory = os.environ.get("OWC_EMBED_DATA")
    if not directory:
        pytest.skip("OWC_EMBED_DATA does not name the directory of published measurements (see docs/data.md)")
    return Path(directory) / relative
