"""The [channel] table of a link file, and the model from DAC codes to received samples.

Samples are in standard deviations of the unclipped signal, and the filters have a gain of 1 at 0 Hz.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import fft

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import Number, create_value_error
from owc_embed.ofdm import theory
from owc_embed.ofdm.impairments import Impairments, Sinusoid
from owc_embed.ofdm.validation import LinkTable, is_number
from owc_embed.ofdm.waveform import WaveformConfig

MAX_TAPS = 1 << 16
_ROW_FILTER_KEYS: tuple[str, ...] = ("scenario", "link")
_MAX_LED_CUTOFF = 1e12
_RESPONSE_DESCRIPTION = "a table's path or a list of numbers"
_REQUIRED_KEYS = {
    "led_cutoff": "sample_rate",
    "impulse_response": "sample_rate",
    "led_knee": "led_saturation",
    "scenario": "impulse_response",
    "link": "impulse_response",
    "bin_ns": "impulse_response",
    "ac_coupling_cutoff": "sample_rate",
    "flicker_amplitude": "sample_rate",
    "flicker_frequency": "flicker_amplitude",
    "tone_amplitude": "tone_frequency",
    "tone_frequency": "sample_rate",
}

FloatArray = NDArray[np.float64]
# From a table's path and the values that select its rows, to the response's bins and their values.
ResponseReader = Callable[[str, Mapping[str, str]], tuple[FloatArray, FloatArray]]


class ChannelTable(LinkTable):
    sample_rate: Number | None = Field(None, ge=1e3, le=1e11)
    led_cutoff: Number | None = Field(None, description=f"a number in [sample_rate / 10000, {_MAX_LED_CUTOFF:g}]")
    led_saturation: Number | None = Field(None, ge=0.1, le=1000)
    led_knee: Number = Field(2.0, ge=0.5, le=20)
    delay: Number = Field(0.0, ge=0, le=100_000)
    impulse_response: object = Field(None, description=_RESPONSE_DESCRIPTION)
    scenario: object = Field(None, description="a value of the column scenario")
    link: object = Field(None, description="a value of the column link")
    bin_ns: Number = Field(1.0, ge=1e-3, le=1e6)
    clock_offset_ppm: Number = Field(0.0, ge=-1000, le=1000)
    flicker_amplitude: Number = Field(0.0, ge=0, le=1000)
    flicker_frequency: Number = Field(100.0, gt=0)
    tone_amplitude: Number = Field(0.0, ge=0, le=1000)
    tone_frequency: Number = Field(0.0, gt=0)
    ac_coupling_cutoff: Number = Field(0.0, gt=0)
    adc_rms_fraction: Number = Field(0.1, ge=-1, le=1)
    snr_db: Number | None = Field(None, ge=theory.SNR_RANGE_DB[0], le=theory.SNR_RANGE_DB[1])


@dataclass(frozen=True, eq=False)
class Channel:
    sample_rate: float | None
    led_saturation: float | None
    led_knee: float
    delay: int  # the integer part; `impairments` has the fraction
    taps: FloatArray  # the LED's low-pass and the impulse response
    snr_db: float | None
    impairments: Impairments
    adc_rms_fraction: float  # the signal's standard deviation over the ADC's range; negative inverts

    @staticmethod
    def from_settings(values: object, read_response: ResponseReader | None = None) -> Channel:
        """Validates `values`, the contents of a [channel] table. `read_response` reads a path in it."""
        table = ChannelTable.from_table("channel", values)
        for key, required_key in _REQUIRED_KEYS.items():
            if key in table.model_fields_set and required_key not in table.model_fields_set:
                raise OwcError(f"channel.{key} requires channel.{required_key}.")
        rate = table.sample_rate
        taps = np.ones(1)
        if rate and table.impulse_response is not None:
            bins, response = _load_impulse_response(table, read_response)
            taps = _resample_response(bins, response, table.bin_ns * 1e-9 * rate)
        if rate and table.led_cutoff is not None:
            if not rate / 1e4 <= table.led_cutoff <= _MAX_LED_CUTOFF:
                description = f"a number in [{rate / 1e4:g}, {_MAX_LED_CUTOFF:g}]"
                raise create_value_error("channel.led_cutoff", description, table.led_cutoff)
            taps = _convolve(taps, _create_low_pass_taps(table.led_cutoff / rate))
        if not table.adc_rms_fraction:
            raise create_value_error("channel.adc_rms_fraction", "a non-zero number in [-1, 1]", 0)
        return Channel(
            sample_rate=rate,
            led_saturation=table.led_saturation,
            led_knee=table.led_knee,
            delay=int(table.delay),
            taps=taps,
            snr_db=table.snr_db,
            impairments=_parse_impairments(table),
            adc_rms_fraction=table.adc_rms_fraction,
        )

    def compute_optical_power(self, drive: FloatArray) -> FloatArray:
        """Applies Rapp's model: linear for a small `drive`, and never above `led_saturation`."""
        if self.led_saturation is None:
            return drive
        return drive / (1 + (drive / self.led_saturation) ** (2 * self.led_knee)) ** (1 / (2 * self.led_knee))

    def propagate(self, codes: NDArray, config: WaveformConfig) -> FloatArray:
        """Returns the noiseless received samples, which are longer than `codes` by the delay and the filters' tail.

        Before and after the frame, the LED emits the frame's mean optical power.
        """
        modulation, idle_power = self.propagate_modulation(codes, config)
        return modulation if self.impairments.ac_coupling_cutoff else idle_power + modulation

    def capture_codes(
        self,
        codes: NDArray,
        config: WaveformConfig,
        snr_db: float,
        adc_bits: int = 12,
        seed: int | np.random.Generator = 0,
    ) -> NDArray[np.uint16]:
        """Returns the ADC codes for the DAC `codes`, with noise for an Es/N0 of `snr_db`. The mean is at mid-scale."""
        samples, _ = self.propagate_modulation(codes, config)
        samples += np.random.default_rng(seed).normal(0, compute_noise_std(config, snr_db), len(samples))
        return self.quantize_samples(samples, adc_bits)

    def quantize_samples(self, samples: FloatArray, adc_bits: int) -> NDArray[np.uint16]:
        code_count = 2**adc_bits
        return np.rint((0.5 + samples * self.adc_rms_fraction) * code_count).clip(0, code_count - 1).astype(np.uint16)

    def propagate_modulation(self, codes: NDArray, config: WaveformConfig) -> tuple[FloatArray, float]:
        """Returns the received samples without the mean optical power, and that power."""
        optical_power = self.compute_optical_power(np.ravel(codes) * (config.full_scale / 2**config.dac_bits))
        idle_power = float(optical_power.mean())
        modulation = np.pad(_convolve(optical_power - idle_power, self.taps), (self.delay, 0))
        return self.impairments.distort_samples(modulation), idle_power

    def compute_frequency_response(self, fft_size: int) -> NDArray[np.complex128]:
        """Returns the response of carriers 0 to `fft_size`/2, without the delay."""
        response = fft.rfft(np.bincount(np.arange(len(self.taps)) % fft_size, self.taps, fft_size))
        return response * self.impairments.compute_coupling_response(fft.rfftfreq(fft_size))

    def compute_energy_beyond_prefix(self, prefix: int) -> float:
        """Returns the fraction of the filters' energy outside the best window of `prefix` + 1 taps."""
        energy = np.cumsum(np.pad(self.taps**2, prefix + 1))
        return float(1 - (energy[prefix + 1 :] - energy[: -prefix - 1]).max() / energy[-1])


def parse_sample_rate(values: object) -> float | None:
    """Returns the sample rate in `values`, the contents of a [channel] table, without reading an impulse response."""
    return ChannelTable.from_table("channel", values).sample_rate


def compute_noise_std(config: WaveformConfig, snr_db: float) -> float:
    """Returns the noise's standard deviation per sample for an Es/N0 of `snr_db`.

    Es is the mean energy of the data carriers before clipping and the channel.
    """
    return math.sqrt(config.fft * np.mean(config.amplitudes[list(config.data_carriers)] ** 2) / theory.from_db(snr_db))


def _parse_impairments(table: ChannelTable) -> Impairments:
    def normalize_frequency(key: str) -> float:
        if table.sample_rate is None:
            return 0.0
        frequency: float = getattr(table, key)
        if frequency > table.sample_rate / 2:
            raise create_value_error(f"channel.{key}", f"a number in (0, {table.sample_rate / 2:g}]", frequency)
        return frequency / table.sample_rate

    flicker = Sinusoid(table.flicker_amplitude, normalize_frequency("flicker_frequency"))
    tone = Sinusoid(table.tone_amplitude, normalize_frequency("tone_frequency"))
    return Impairments(
        fractional_delay=table.delay % 1,
        clock_offset_ppm=table.clock_offset_ppm,
        interferers=tuple(sinusoid for sinusoid in (flicker, tone) if sinusoid.amplitude),
        ac_coupling_cutoff=normalize_frequency("ac_coupling_cutoff"),
    )


def _load_impulse_response(table: ChannelTable, read_response: ResponseReader | None) -> tuple[FloatArray, FloatArray]:
    source = table.impulse_response
    row_filter = {key: str(getattr(table, key)) for key in _ROW_FILTER_KEYS if key in table.model_fields_set}
    if isinstance(source, str) and read_response:
        return read_response(source, row_filter)
    values = source.tolist() if isinstance(source, np.ndarray) else source
    if not isinstance(values, list | tuple) or not all(is_number(value) and abs(value) < 1e100 for value in values):
        raise create_value_error("channel.impulse_response", _RESPONSE_DESCRIPTION, source)
    if row_filter:
        raise OwcError(f"channel.{next(iter(row_filter))} selects rows of a table, but impulse_response is a list.")
    return np.arange(len(values), dtype=float), np.array(values, float)


def _resample_response(bins: FloatArray, response: FloatArray, samples_per_bin: float) -> FloatArray:
    """Resamples for a zero-order-hold DAC and an integrating ADC that is aligned with the strongest path.

    A path between two samples is interpolated linearly. A sinc kernel would ring, and lengthen the response.
    """
    if response.sum() <= 1e-6 * np.abs(response).sum():
        raise OwcError("channel.impulse_response must have a positive sum.")
    times = (bins[response != 0] - bins[np.abs(response).argmax()]) * samples_per_bin
    subdivision_count = math.ceil(samples_per_bin - 1e-9) or 1  # a bin may be several samples wide
    if max(np.ptp(times) + subdivision_count, len(times) * subdivision_count / 100) > MAX_TAPS:
        raise OwcError(
            f"channel.impulse_response is too long: the limit is {MAX_TAPS:,} samples. Check bin_ns and sample_rate."
        )
    times = np.round(times[:, None] + np.arange(subdivision_count) * samples_per_bin / subdivision_count, 9).ravel()
    integer_delays, fractions = np.divmod(times - np.floor(times.min()), 1)
    values = response[response != 0].repeat(subdivision_count)
    indices = integer_delays.astype(int)
    taps = np.bincount(np.append(indices, indices + 1), np.append(values * (1 - fractions), values * fractions))
    return np.trim_zeros(taps, "b") / taps.sum()


def _create_low_pass_taps(cutoff: float) -> FloatArray:
    """Returns a one-pole filter that matches the analogue gain at min(`cutoff`, 0.5) cycles per sample."""
    matched_frequency = min(cutoff, 0.5)
    steepness = (matched_frequency / cutoff) ** 2 / (1 - math.cos(2 * math.pi * matched_frequency))
    pole = steepness / (1 + steepness + math.sqrt(1 + 2 * steepness))
    taps = pole ** np.arange(math.ceil(math.log(1e-9) / math.log(pole)))
    return taps / taps.sum()


def _convolve(signal: FloatArray, taps: FloatArray) -> FloatArray:
    if len(taps) <= 256:
        return np.convolve(signal, taps)
    length = len(signal) + len(taps) - 1
    size = fft.next_fast_len(length, real=True)
    return fft.irfft(fft.rfft(signal, size) * fft.rfft(taps, size), size)[:length]
