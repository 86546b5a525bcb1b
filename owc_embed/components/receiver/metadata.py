"""The metadata of a receiver's C export. Field names are the keys of NAME.check.npz and of `--json`."""

from pydantic import PositiveInt

from owc_embed.pipeline.metadata import ComponentMetadata

_ADC_BUFFER_COUNT = 2  # the ADC fills one while the receiver reads the other
_CODE_BYTES = 2


class ReceiverMetadata(ComponentMetadata):
    fft: PositiveInt
    symbol_samples: PositiveInt
    # The packet whose cycles are measured, at the link's first QAM order and code.
    packet_bytes: PositiveInt
    packet_symbols: PositiveInt
    snr_error_db: float  # the median difference between the integer model's estimate and the float reference's
    snr_error_bound_db: float
    cmake_properties = ("OWC_RECEIVERS",)

    @property
    def io_buffer_bytes(self) -> int:
        return _ADC_BUFFER_COUNT * _CODE_BYTES * self.symbol_samples

    @property
    def samples_per_call(self) -> int:
        return self.symbol_samples
