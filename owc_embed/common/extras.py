"""Imports the libraries that the extras install."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from owc_embed.common.errors import OwcError


def import_optional_module(module: str, extra: str, purpose: str) -> Any:
    """Imports `module`, which `extra` installs. `purpose` starts the error message, as in "Reading model.onnx"."""
    if loaded := sys.modules.get(module):
        return loaded
    if extra == "tensorflow":
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with suppress_stderr():
            return importlib.import_module(module)
    except Exception as error:  # a broken installation can raise anything, such as TensorFlow under a newer NumPy
        install_command = f"pip install 'owc-embed[{extra}]'"
        if isinstance(error, ModuleNotFoundError):
            raise OwcError(f"{purpose} needs {error.name or module}. Run: {install_command}") from error
        raise create_import_error(purpose, module, error, f"Install compatible versions: {install_command}") from error


def create_import_error(purpose: str, module: str, error: Exception, remedy: str) -> OwcError:
    cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return OwcError(f"{purpose} needs {module}, which is installed but fails to import ({cause}). {remedy}")


@contextmanager
def suppress_stderr() -> Iterator[None]:
    """Redirects file descriptor 2, to which TensorFlow logs from C++ before it reads its log level."""
    sys.stderr.flush()
    saved_descriptor = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)
