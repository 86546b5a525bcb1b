"""Runs a .tflite file in a subprocess, because the runtimes abort on a model that they cannot run."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, VerificationError, format_option
from owc_embed.importers.tflite import native

Runtime = Literal["TFLite Micro", "LiteRT"]
MISSING_MICRO_SOURCE_NAME = "owc-embed's own model of TFLite Micro (the tflite-micro package is not installed)"
_STARTUP_TIMEOUT_SECONDS = 120
_ROW_TIMEOUT_SECONDS = 1
# LiteRT rounds once where TFLite Micro rounds twice, and later layers amplify the difference.
_MAX_LITERT_RMS_LSB = 8


def check_litert_differences(differences_lsb: NDArray) -> int:
    """Return the largest of `differences_lsb`, between the int8 outputs of LiteRT and those of the device.

    Raises VerificationError if their root mean square exceeds `_MAX_LITERT_RMS_LSB`.
    """
    if (rms := np.sqrt(np.mean(np.square(differences_lsb, dtype=np.float64)))) > _MAX_LITERT_RMS_LSB:
        raise VerificationError(
            f"LiteRT's outputs differ from the device's by {rms:.0f} LSB RMS (limit {_MAX_LITERT_RMS_LSB}), so the "
            "model is too sensitive to rounding for int8. Export the float model with "
            f"{format_option('target', 'c')}, as float or with {format_option('quantize', 'int16')}."
        )
    return round(float(np.abs(differences_lsb).max()))


def has_micro() -> bool:
    """Return whether tflite-micro is installed. Its wheel exists only for Linux on x86-64."""
    return importlib.util.find_spec("tflite_micro") is not None


def run_tflite_file(runtime: Runtime, data: bytes, rows: NDArray) -> NDArray:
    """Run the model `data` on `rows`, which must be non-empty and have the dtype of the model's input tensor."""
    with tempfile.TemporaryDirectory() as directory:
        model, inputs, outputs = (Path(directory, name) for name in ("model.tflite", "inputs.npy", "outputs.npy"))
        model.write_bytes(data)
        np.save(inputs, rows)
        command = [sys.executable, "-P", native.__file__, runtime, str(model), str(inputs), str(outputs)]
        try:
            process = subprocess.run(
                command, capture_output=True, timeout=_STARTUP_TIMEOUT_SECONDS + _ROW_TIMEOUT_SECONDS * len(rows)
            )
        except subprocess.TimeoutExpired:
            raise OwcError(f"{runtime} timed out on the TFLite file, which may be corrupt.") from None
        if process.returncode == native.IMPORT_FAILURE_STATUS:
            reason = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise OwcError(
                f"{runtime} fails to import ({reason}). Install compatible versions with: "
                "pip install 'owc-embed[tflite]'"
            )
        if process.returncode:
            lines = process.stderr.decode(errors="replace").strip().splitlines()
            messages = [line for line in lines if not line.startswith((" ", "Traceback", "INFO"))]
            reason = "; ".join(messages)[:400] or f"exit status {process.returncode}"
            raise OwcError(f"{runtime} cannot run the TFLite file, which may be corrupt ({reason}).")
        return np.load(outputs)
