"""The floating-point receiver: from captured samples to payload bytes."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import create_value_error
from owc_embed.ofdm.demapper import Points
from owc_embed.ofdm.frame_decoder import FrameDecoder
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.timing import find_preambles
from owc_embed.ofdm.validation import is_integer


@dataclass(frozen=True)
class Reception:
    payload: bytes
    start: int  # the index of the frame's first sample, on the strongest path
    points: Points  # equalised, as (symbols, data carriers)
    response: NDArray[np.complex128]  # of the data carriers, in sample units per transmitted standard deviation
    gains: NDArray[np.float64]  # of each symbol, as tracked by the pilots; ones without them
    clock_offset_ppm: float  # positive if the DAC's clock is faster than the ADC's; 0 if none is measurable


class Receiver:
    """Decodes frames of `link` (a file or a dict), sampled at its sample rate with any delay, gain and DC offset."""

    def __init__(self, link: object) -> None:
        self.config = load_link(link).transmitter
        if not self.config.preamble:
            raise OwcError("The receiver requires a preamble to find a frame: set transmitter.preamble to 1 or more.")
        # Unclipped, because the transmitter may have changed its bias.
        self._preamble = FloatTransmitter(replace(self.config, bias=64.0, full_scale=128.0, bias_rule=None)).frame(b"")

    def decode(self, samples: ArrayLike, symbols: int | None = None, *, qam: int | None = None) -> bytes:
        """Returns the payload of the first frame: `symbols` data symbols, or all up to the end of `samples`."""
        return self.receive(samples, symbols, qam=qam).payload

    def receive(
        self, samples: ArrayLike, symbols: int | None = None, *, qam: int | None = None, within: int | None = None
    ) -> Reception:
        """Returns the payload as `decode` does, with the estimates. `within` limits the search, in samples.

        Raises OwcError if there is no frame, or if its points are too far from the constellation to be decoded.
        """
        for name, value in (("symbols", symbols), ("within", within)):
            if value is not None and (not is_integer(value) or value < 1):
                raise create_value_error(name, "a positive integer", value)
        decoder = FrameDecoder(self.config, qam, symbols and int(symbols), tracks_clock=True)
        reception = self._receive_first_frame(samples, decoder, within)
        decoder.check_points(reception.points, reception.start, reception.clock_offset_ppm)
        return reception

    def receive_unchecked(self, samples: ArrayLike, symbols: int, within: int, tracks_clock: bool) -> Reception:
        """Returns even an undecodable frame, so that a simulation can count its bit errors."""
        return self._receive_first_frame(samples, FrameDecoder(self.config, None, symbols, tracks_clock), within)

    def _receive_first_frame(self, samples: ArrayLike, decoder: FrameDecoder, within: int | None) -> Reception:
        config = self.config
        values, scale = _normalize_samples(samples, len(self._preamble) + config.symbol_samples)
        searched_values = values[: within and int(within) + len(self._preamble)]
        candidates = find_preambles(searched_values, self._preamble, config)
        start = next(index for index, is_strong in candidates if is_strong or decoder.is_frame_at(values, index))
        frame, result = decoder.equalize_frame(values, start)
        response = scale * result.response[: len(config.data_carriers)]
        payload = decoder.demapper.demap_payload(result.points)
        return Reception(payload, start, result.points, response, result.gains, 1e6 * frame.clock_offset)


def _normalize_samples(samples: ArrayLike, min_sample_count: int) -> tuple[NDArray[np.float64], float]:
    """Validates `samples`. Returns them scaled to a peak magnitude of 1, and the original peak magnitude."""
    requirement = "The samples must be a one-dimensional array of real numbers"
    try:
        values = np.asarray(samples)
    except ValueError as error:
        raise OwcError(f"{requirement}.") from error
    if values.dtype.kind not in "iuf" or values.squeeze().ndim > 1:
        raise OwcError(f"{requirement}, got {values.dtype.name} of shape {values.shape}.")
    values = values.astype(np.float64, copy=False).ravel()
    if len(values) < min_sample_count:
        raise OwcError(
            f"A frame of this link has at least {min_sample_count:,} samples, but there are {len(values):,}."
        )
    if not np.isfinite(scale := float(np.abs(values).max()) or 1.0):
        raise OwcError(
            f"{requirement}, but sample {(invalid_index := np.argmin(np.isfinite(values)))} is {values[invalid_index]}."
        )
    return values / scale, scale
