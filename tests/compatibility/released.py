"""Access to the version-1 fixtures and to the command line."""

import contextlib
import io
import json
import runpy
import sys
from pathlib import Path
from unittest import mock

FIXTURE_DIRECTORY = Path(__file__).parent / "version_1"


def read_json(relative_path):
    return json.loads((FIXTURE_DIRECTORY / relative_path).read_text(encoding="utf-8"))


def list_stems(pattern):
    stems = sorted(path.stem for path in FIXTURE_DIRECTORY.glob(pattern))
    assert stems, f"No fixture matches {pattern}"
    return stems


def run_command(*arguments):
    """Run `python -m owc_embed` in this process, to share its imports, and return the standard output."""
    output = io.StringIO()
    with mock.patch.object(sys, "argv", ["owc-embed", *arguments]), contextlib.redirect_stdout(output):
        try:
            runpy.run_module("owc_embed", run_name="__main__")
        except SystemExit as exit_request:
            assert not exit_request.code, exit_request.code
    return output.getvalue()
