"""The [transmitter] table of a link file: a wire format and a bias policy."""

from dataclasses import asdict, dataclass

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import Boolean, create_value_error
from owc_embed.ofdm.adaptive.predictor import BiasRule
from owc_embed.ofdm.adaptive.request import BiasRequest, BiasTable, parse_bias
from owc_embed.ofdm.packet_options import parse_packet_waveform
from owc_embed.ofdm.qam import QAM_ORDERS
from owc_embed.ofdm.validation import is_integer
from owc_embed.ofdm.waveform import WaveformConfig, WaveformTable, parse_waveform


class TransmitterTable(BiasTable, WaveformTable):
    count_clipped: Boolean = False


@dataclass(frozen=True)
class TransmitterConfig(WaveformConfig):
    bias: float  # in standard deviations of the signal; it applies unless `bias_rule` is set
    count_clipped: bool
    bias_request: BiasRequest | None = None  # set if the link file requests an adaptive bias
    bias_rule: BiasRule | None = None  # the predictors that `bias_request` resolves to

    @staticmethod
    def from_settings(values: object, has_packets: bool = False) -> TransmitterConfig:
        """Validates `values`, the contents of a [transmitter] table. `has_packets` selects the carriers of packets."""
        table = TransmitterTable.from_table("transmitter", values)
        waveform = parse_packet_waveform(table) if has_packets else parse_waveform(table)
        bias, bias_request = parse_bias(table, waveform.full_scale)
        if bias_request and has_packets:
            raise OwcError("[packet] requires a number for transmitter.bias, not an adaptive bias.")
        if bias_request and waveform.bits:
            raise OwcError("An adaptive transmitter.bias requires one QAM order on all carriers: give qam, not bits.")
        return TransmitterConfig(
            **asdict(waveform), bias=bias, count_clipped=table.count_clipped, bias_request=bias_request
        )

    def list_qam_orders(self) -> tuple[int, ...]:
        """Returns the orders that can be set between symbols, ascending."""
        orders = sorted(self.qam) if self.bias_request else QAM_ORDERS
        return tuple(order for order in orders if self.bits is None and self.count_payload_bytes(order))

    def parse_qam_order(self, order: object) -> int:
        """Returns `order` as an int. Raises unless it is one of `list_qam_orders()`."""
        if not (orders := self.list_qam_orders()):
            raise OwcError("qam cannot be set, because this link sets transmitter.bits.")
        if not is_integer(order) or order not in orders:
            description = f"one of {orders}" if self.bias_request else f"a power of two from {orders[0]} to 1024"
            raise create_value_error("qam", description, order)
        return int(order)
