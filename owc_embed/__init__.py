"""Verified C for the models and transmitters of optical wireless links.

Each command has a twin here. They load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from owc_embed.common.errors import OwcError, UnsupportedError, VerificationError

if TYPE_CHECKING:
    from owc_embed.api.compile import compile
    from owc_embed.api.demo import demo
    from owc_embed.api.export import export
    from owc_embed.api.predict import predict
    from owc_embed.api.receiver import Receiver
    from owc_embed.api.simulate import simulate
    from owc_embed.api.train import train
    from owc_embed.api.transfer import IncompleteFileError, decode, encode
    from owc_embed.api.transmitter import transmitter
    from owc_embed.api.verify import bench, verify
    from owc_embed.components.model.compiled import CompiledModel
    from owc_embed.estimators.rbf import RBFClassifier, RBFRegressor

__all__ = [
    "CompiledModel",
    "IncompleteFileError",
    "OwcError",
    "RBFClassifier",
    "RBFRegressor",
    "Receiver",
    "UnsupportedError",
    "VerificationError",
    "bench",
    "compile",
    "decode",
    "demo",
    "encode",
    "export",
    "predict",
    "simulate",
    "train",
    "transmitter",
    "verify",
]

_MODULES = {
    "CompiledModel": "components.model.compiled",
    "IncompleteFileError": "api.transfer",
    "RBFClassifier": "estimators.rbf",
    "RBFRegressor": "estimators.rbf",
    "Receiver": "api.receiver",
    "bench": "api.verify",
    "decode": "api.transfer",
    "encode": "api.transfer",
}  # where not api.NAME


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("owc_embed." + _MODULES.get(name, f"api.{name}")), name)


def __dir__() -> list[str]:
    return __all__
