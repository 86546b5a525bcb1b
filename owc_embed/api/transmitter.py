"""`transmitter`: a link's transmitter in Python."""

from typing import Any

from owc_embed.api.registry import COMPONENTS
from owc_embed.common.errors import create_choice_error
from owc_embed.components.transmitter.compiled import CompiledTransmitter
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.transmitter import Transmitter


def transmitter(link: Any, kind: str = "c", *, compiler: str | None = None) -> Transmitter:
    """`link` is a link file's path or a dict of settings.

    `kind` is "c" (the generated C), "integer" (the bit-exact NumPy model) or "float" (the reference).
    """
    config = load_transmitter_config(link)
    match kind:
        case "c":
            return CompiledTransmitter(config, compiler)
        case "integer":
            return IntegerTransmitter(config)
        case "float":
            return FloatTransmitter(config)
    raise create_choice_error("kind", kind, ("c", "integer", "float"))


def load_transmitter_config(link: Any) -> TransmitterConfig:
    """Includes the bias rule, if `link` requests one."""
    return COMPONENTS["transmitter"].create_component().load_config(link)
