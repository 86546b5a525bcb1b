#!/bin/sh
# Installs the test environment in .venv-test and runs the tests. Arguments go to pytest.
# The oracles (LiteRT, onnxruntime, TensorFlow) need the Python in .python-version, which uv finds or downloads.
set -eu
cd "$(dirname "$0")/.."
[ -x .venv/bin/pip ] || python3 -m venv .venv
.venv/bin/pip install -q 'uv>=0.14,<1'
[ -x .venv-test/bin/python ] || .venv/bin/uv venv -q --python "$(cat .python-version)" .venv-test
.venv/bin/uv pip install -q --python .venv-test -e '.[dev]'
exec .venv-test/bin/python -m pytest -n auto "$@"
