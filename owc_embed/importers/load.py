"""The entry points of the importers: each returns the IR of a model and a reference predictor to verify it against."""

import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

from owc_embed.common.errors import OwcError
from owc_embed.common.extras import create_import_error
from owc_embed.importers import saved
from owc_embed.importers.imported import ImportedModel
from owc_embed.importers.keras.model import import_keras, is_keras
from owc_embed.importers.onnx.model import import_onnx, is_onnx
from owc_embed.importers.sklearn.model import import_sklearn
from owc_embed.importers.tflite import import_tflite, is_tflite

# (predicate, importer). A model that matches no predicate goes to `import_sklearn`, which rejects an unknown class.
_IMPORTERS = ((is_keras, import_keras), (is_onnx, import_onnx))


def import_estimator(estimator: Any) -> ImportedModel:
    importer = next((importer for matches, importer in _IMPORTERS if matches(estimator)), import_sklearn)
    return replace(importer(estimator), source_model=estimator)


def import_file(path: Path, *, trust: bool = False) -> ImportedModel:
    """Import the model file at `path`. `trust` allows pickles and files with unknown types, which can run code."""
    try:
        if is_tflite(path):
            return import_tflite(path.read_bytes())
        return import_estimator(saved.load_saved_model(path, trust))
    except OwcError:
        raise
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        remedy = "Run: pip install 'owc-embed[boosting]'" if package in ("xgboost", "lightgbm") else "Install it."
        raise OwcError(f"{path} needs the module {error.name} to verify the export. {remedy}") from error
    except Exception as error:  # a library can raise any exception on a corrupt file
        reason = str(error).strip().partition("\n")[0]
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        if module := next((frame.f_globals["__name__"] for frame in frames if frame.f_code.co_name == "<module>"), ""):
            raise create_import_error(f"Reading {path}", module, error, "Install compatible versions.") from error
        raise OwcError(
            f"{path} is corrupt, or was saved by an incompatible version ({type(error).__name__}: {reason}). "
            "Save the model again."
        ) from error
