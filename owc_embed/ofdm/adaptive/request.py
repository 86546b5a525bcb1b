"""The keys of the [transmitter] table that select a fixed or an adaptive bias."""

from dataclasses import dataclass

from pydantic import Field

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import Integer, Number, create_value_error
from owc_embed.ofdm.validation import LinkTable, is_number

ENERGY_RULE = "energy"
MAX_BLOCK_SYMBOLS = 1000
MAX_BLOCK_SAMPLES = 1 << 19
MARGIN_RANGE_DB = (0.1, 20.0)
BER_RANGE = (1e-9, 0.02)  # above it, errors beyond the nearest level become significant
MISS_RATE_RANGE = (1e-4, 0.5)
DEFAULT_MARGIN_DB = 3.0
DEFAULT_BER = 1e-3
DEFAULT_MISS_RATE = 0.01
_DEFAULT_BIAS = 3.0


class BiasTable(LinkTable):
    bias: object = Field(None, description=f'a number in [0, full_scale], "{ENERGY_RULE}" or a .owc file')
    block_symbols: Integer | None = Field(None, ge=1, le=MAX_BLOCK_SYMBOLS)
    snr_margin_db: Number | None = Field(None, ge=MARGIN_RANGE_DB[0], le=MARGIN_RANGE_DB[1])
    target_ber: Number | None = Field(None, ge=BER_RANGE[0], le=BER_RANGE[1])
    miss_rate: Number | None = Field(None, ge=MISS_RATE_RANGE[0], le=MISS_RATE_RANGE[1])


@dataclass(frozen=True)
class BiasRequest:
    """A field that is None takes its value from the model file, or the default."""

    source: str  # ENERGY_RULE, or the path of a model file
    block_symbols: int | None
    snr_margin_db: float | None
    target_ber: float | None
    miss_rate: float | None


def parse_bias(table: BiasTable, full_scale: float) -> tuple[float, BiasRequest | None]:
    """Returns the fixed bias and None, or the default bias and the request for an adaptive one."""
    default_bias = min(_DEFAULT_BIAS, full_scale / 2)
    bias = default_bias if table.bias is None else table.bias
    is_energy_rule = isinstance(bias, str) and bias.strip().lower() == ENERGY_RULE
    if is_energy_rule or str(bias).lower().endswith(".owc"):
        source = ENERGY_RULE if is_energy_rule else str(bias)
        request = BiasRequest(source, table.block_symbols, table.snr_margin_db, table.target_ber, table.miss_rate)
        return default_bias, request
    if not is_number(bias) or not 0 <= bias <= full_scale:
        alternatives = f' without quotes, "{ENERGY_RULE}" or a .owc file' if isinstance(bias, str) else ""
        raise create_value_error("transmitter.bias", f"a number in [0, {full_scale:g}]{alternatives}", bias)
    for key in BiasTable.model_fields:
        if key != "bias" and key in table.model_fields_set:
            raise OwcError(f'transmitter.{key} requires an adaptive bias: a model file, or bias = "{ENERGY_RULE}".')
    return float(bias), None
