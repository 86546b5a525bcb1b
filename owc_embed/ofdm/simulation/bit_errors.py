"""Counts bit errors through the transmitters, the channel and the receiver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from owc_embed.common.errors import OwcError
from owc_embed.common.parallel import ProgressCallback, map_parallel
from owc_embed.ofdm.channel import Channel, compute_noise_std
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.demapper import Points
from owc_embed.ofdm.receiver import Receiver
from owc_embed.ofdm.theory import TARGET_BER
from owc_embed.ofdm.transmitter import Transmitter

_MAX_RECORDED_POINTS = 1 << 17
_SAMPLES_PER_BATCH = 1 << 24  # about one second of work, which amortises a worker's start


@dataclass(frozen=True)
class FrameGenerator:
    """Random frames. Every transmitter, bias and SNR gets the same payloads and noise, so that results are paired."""

    config: TransmitterConfig
    frame_count: int
    frame_symbols: int
    seed: int
    first_frame: int = 0

    def __iter__(self) -> Iterator[tuple[NDArray[np.uint8], np.random.Generator]]:
        """Yields each payload with the random generator for its noise."""
        for frame in range(self.first_frame, self.first_frame + self.frame_count):
            generator = np.random.default_rng([self.seed, frame])
            yield generator.integers(0, 256, self.bit_count // self.frame_count // 8, np.uint8), generator

    @property
    def bit_count(self) -> int:
        return 8 * self.frame_count * self.frame_symbols * self.config.count_payload_bytes(self.config.first_qam)


@dataclass
class ErrorCounts:
    errors: int = 0
    lost_frames: int = 0  # half of their bits count as errors
    points: Points | None = None  # the first equalised symbols, at the recorded operating point only


OperatingPoint = tuple[float, float]  # a bias, and an SNR in dB


def count_errors(
    transmitter: Transmitter,
    channel: Channel,
    frames: FrameGenerator,
    operating_points: Sequence[OperatingPoint],
    recorded_point: OperatingPoint | None = None,
    progress: ProgressCallback | None = None,
) -> dict[OperatingPoint, ErrorCounts]:
    """Each worker has one frame in memory at a time. Equalised points are recorded at `recorded_point`."""
    batch_frames = max(
        _SAMPLES_PER_BATCH // (frames.frame_symbols * frames.config.symbol_samples * len(operating_points)), 1
    )
    batches = [
        (
            replace(frames, first_frame=first, frame_count=min(batch_frames, frames.frame_count - first)),
            None if first else recorded_point,
        )
        for first in range(0, frames.frame_count, batch_frames)
    ]
    counts_by_point, *other_counts = map_parallel(
        partial(_count_batch_errors, transmitter, channel, operating_points), batches, "Counting errors", progress
    )
    for operating_point, counts in counts_by_point.items():
        counts.errors += sum(other[operating_point].errors for other in other_counts)
        counts.lost_frames += sum(other[operating_point].lost_frames for other in other_counts)
    return counts_by_point


def _count_batch_errors(
    transmitter: Transmitter,
    channel: Channel,
    operating_points: Sequence[OperatingPoint],
    batch: tuple[FrameGenerator, OperatingPoint | None],
) -> dict[OperatingPoint, ErrorCounts]:
    frames, recorded_point = batch
    config = transmitter.config
    receiver = Receiver(transmitter.config)
    counts_by_point = {operating_point: ErrorCounts() for operating_point in sorted(operating_points)}
    search_length = channel.delay + len(channel.taps) + config.symbol_samples
    tracks_clock = bool(channel.impairments.clock_offset_ppm)
    for payload, generator in frames:
        noise = None
        for bias, group in groupby(counts_by_point, key=lambda operating_point: operating_point[0]):
            transmitter.bias = bias
            # The padding lets the last window start late, as it can if the channel is longer than the prefix.
            noiseless = np.pad(channel.propagate(transmitter.frame(payload), config), (0, config.fft), "mean")
            noise = generator.standard_normal(len(noiseless)) if noise is None else noise
            for operating_point in group:
                counts = counts_by_point[operating_point]
                samples = noiseless + compute_noise_std(config, operating_point[1]) * noise
                try:
                    reception = receiver.receive_unchecked(samples, frames.frame_symbols, search_length, tracks_clock)
                except OwcError:
                    counts.errors += 4 * len(payload)
                    counts.lost_frames += 1
                    continue
                counts.errors += count_bit_errors(payload, reception.payload)
                if operating_point == recorded_point and counts.points is None:
                    counts.points = reception.points[: _MAX_RECORDED_POINTS // len(config.data_carriers)]
    return counts_by_point


def count_bit_errors(sent: NDArray[np.uint8], received: bytes) -> int:
    return int(np.bitwise_count(sent ^ np.frombuffer(received, np.uint8)).sum())


def find_ber_crossing(positions: Sequence[float], bers: Sequence[float], bit_count: int) -> float | None:
    """Interpolates the first position at which `bers` fall to TARGET_BER. Returns None if no two points bracket it."""
    if bit_count * TARGET_BER < 10:
        return None
    # On this scale, BER against SNR in dB is almost linear. Zero errors count as half an error.
    linearized_bers = np.log(-ndtri(np.clip([*bers, TARGET_BER], 0.5 / bit_count, 0.49)))
    for index in range(1, len(positions)):
        if bers[index - 1] > TARGET_BER >= bers[index]:
            return float(
                np.interp(linearized_bers[-1], linearized_bers[index - 1 : index + 1], positions[index - 1 : index + 1])
            )
    return None
