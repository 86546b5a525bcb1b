"""Loads a model file as an object of its library. The format is detected from the content."""

import importlib
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from owc_embed.common.errors import OwcError, format_option
from owc_embed.importers import migration
from owc_embed.importers.boosters import lightgbm_trees, ubjson, xgboost_trees
from owc_embed.importers.keras.saved import load_keras
from owc_embed.importers.onnx.saved import load_onnx

_FORMATS = "a .owc file from train, a skops, ONNX, Keras or TFLite file, XGBoost JSON or UBJSON, or LightGBM text"

# The types in supported models that skops does not trust by default. The importers validate the indices in trees.
_TRUSTED_TYPES = re.compile(
    r"collections\.OrderedDict|functools\.partial|numpy\.dtype|pandas\.NA"
    r"|sklearn\.tree\._tree\.Tree|sklearn\.ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor|binning\.\w+)"
    r"|sklearn\._loss\.(loss|link|_loss)\.[A-Z]\w+|sklearn\.utils\.validation\.check_array"
    r"|sklearn\.compose\._column_transformer\.(make_column_selector|_RemainderColsList)"
    r"|sklearn\.feature_selection\.\w+\.(f_classif|f_regression|r_regression|chi2|mutual_info_(classif|regression))"
    r"|sklearn\.metrics\._scorer\._(Passthrough|Multimetric)?Scorer|sklearn\.metrics\.\w+\.\w+_(score|error|loss)"
    r"|sklearn\.model_selection\._split\.[A-Z]\w+|sklearn\.frozen\._frozen\.FrozenEstimator"
    r"|sklearn\.neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer"
    r"|owc_embed\.estimators\.rbf\.RBF(Regressor|Classifier)"
    r"|xgboost\.core\.Booster|xgboost\.sklearn\.XGB(RF)?(Regressor|Classifier|Ranker)"
    r"|lightgbm\.basic\.Booster|lightgbm\.sklearn\.LGBM(Regressor|Classifier|Ranker)"
)


def load_saved_model(path: Path, trust: bool) -> Any:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise OwcError(f"Cannot read {path}: {error.strerror}.") from None
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.filterwarnings("ignore", module="xgboost")
        warnings.filterwarnings("ignore", ".*`booster=dart` is deprecated")  # attributed to the caller of load_model
        for magic, load_model in _LOADERS.items():
            if re.match(magic, content):
                return load_model(path, content, trust)
    raise OwcError(f"{path} is {'not a model file' if content else 'empty'}. Expected {_FORMATS}.")


def _load_zip(path: Path, content: bytes, trust: bool) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.namelist()
    if "model.weights.h5" in members:
        return load_keras(path, content, trust)
    if "schema.json" not in members:
        raise OwcError(f"{path} is a zip archive, but not a model file. Expected {_FORMATS}.")
    import skops.io

    content = migration.migrate_skops(content)
    types = skops.io.get_untrusted_types(data=content)
    if not trust and (unknown := [name for name in types if not _TRUSTED_TYPES.fullmatch(name)]):
        raise OwcError(
            f"{path} refers to {', '.join(unknown)}, so loading it could run code. If you trust the file, pass "
            f"{format_option('trust', True)}."
        )
    return skops.io.loads(content, trusted=types)


def _load_pickle(path: Path, content: bytes, trust: bool) -> Any:
    if not trust:
        raise OwcError(
            f"{path} is a pickle or joblib file, and loading one runs code from it. If you trust the file, pass "
            f"{format_option('trust', True)}. Otherwise use {_FORMATS}."
        )
    return migration.load_pickle(path)


def _load_xgboost(path: Path, content: bytes, trust: bool) -> Any:
    document = ubjson.parse_ubjson(content) if content[1:2] in b"LlIUi" else json.loads(content)
    if "learner" not in document:
        raise OwcError(f"{path} is JSON, but not a model from XGBoost's save_model(). Expected {_FORMATS}.")
    learner = document["learner"]
    xgboost_trees.validate_document(document)  # XGBoost's loader does not validate indices
    xgboost = importlib.import_module("xgboost")
    wrapper = json.loads(learner["attributes"].get("scikit_learn", "{}")).get("_estimator_type")
    model = {"regressor": xgboost.XGBRegressor, "classifier": xgboost.XGBClassifier}.get(wrapper, xgboost.Booster)()
    model.load_model(bytearray(content))
    return model


def _load_lightgbm(path: Path, content: bytes, trust: bool) -> Any:
    lightgbm = importlib.import_module("lightgbm")
    text = lightgbm_trees.ModelText.parse(content.decode().replace("\r\n", "\n"))
    return lightgbm.Booster(model_str=text.render_validated_text())


# By the pattern that the start of the file matches. Each loader takes (path, content, trust).
_LOADERS: dict[bytes, Callable[[Path, bytes, bool], Any]] = {
    rb"PK": _load_zip,
    rb"\s*\{": _load_xgboost,
    rb"tree\r?\n": _load_lightgbm,
    # Pickle protocols 0 to 5, then joblib's compressors: zlib, gzip, bz2, xz, lzma and lz4.
    rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n|x[\x01^\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\]\0\0|\x04\"M\x18": _load_pickle,
    rb"\x89HDF": load_keras,
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]": lambda path, content, trust: load_onnx(path, content),
}
