"""The packet receiver's state machine in NumPy. A `Demodulator` supplies the arithmetic: float or integer."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from owc_embed.ofdm.coding import decode_frame
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet.detector import PEAK_DELAY_BLOCKS, PeakFinder
from owc_embed.ofdm.packet.events import Fate, PacketEvent
from owc_embed.ofdm.packet.format import CRC_BYTES, HEADER_BITS, PacketFormat, PacketHeader
from owc_embed.ofdm.packet.receiver_plan import ReceiverPlan, plan_receiver

MAX_SOFT = 7
# A symbol continues the preamble if this credit, plus 1 for each negated carrier and minus the penalty for each other
# one, never falls below 0.
REPEAT_CREDIT = 8
REPEAT_PENALTY = 4
CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any frame that ends with its own


class Demodulator(ABC):
    """The signal processing for one packet. A window is the `fft` samples of one symbol.

    `values` has a QPSK value for each used carrier, which the method removes from the symbol.
    """

    def __init__(self, plan: ReceiverPlan) -> None:
        self.plan = plan

    @abstractmethod
    def measure_paths(self, window: NDArray) -> tuple[int, NDArray] | None:
        """Returns the mean delay, rounded to samples, and the energy at each delay from −fft to fft − 1.

        Returns None if `window` does not hold a preamble symbol.
        """

    @abstractmethod
    def read_training(self, window: NDArray) -> int:
        """Stores the channel's response in the last preamble symbol, and returns its mean delay, rounded to samples."""

    @abstractmethod
    def find_negated_carriers(self, window: NDArray) -> NDArray[np.bool_]:
        """Returns whether each used carrier is within 45° of the negated training."""

    @abstractmethod
    def read_header_symbol(self, window: NDArray, values: NDArray[np.int64]) -> NDArray:
        """Returns each used carrier's correlation with the channel's response, which is negative for a 1 bit."""

    @abstractmethod
    def estimate_channel(self, header: PacketHeader, signs: NDArray[np.int64]) -> None:
        """Computes the equaliser from the training and the last header symbol, whose carriers had `signs`."""

    @abstractmethod
    def track_timing(self, window: NDArray, symbol_index: int) -> int:
        """Transforms a data symbol and reads its pilots. Returns the next window's slip: −1, 0 or 1 samples."""

    @abstractmethod
    def demap_symbol(self, header: PacketHeader) -> NDArray[np.int64]:
        """Returns a value in [0, MAX_SOFT] for each bit of the last data symbol's carriers."""

    @abstractmethod
    def add_measurements(self, event: PacketEvent) -> PacketEvent:
        """Returns `event` with the SNR and the clock offset."""


class _Reception:
    """One packet in progress. `window_end` is the index after its next window."""

    def __init__(self, demodulator: Demodulator, samples: NDArray, training_end: int) -> None:
        self._demodulator = demodulator
        self._format = demodulator.plan.format
        self._samples = samples
        self._header: PacketHeader | None = None
        self.window_end = training_end
        self._start_sample = 0
        self._steps = self._run_steps()
        next(self._steps)

    def read_symbol(self) -> PacketEvent | None:
        """Processes the window that ends at `window_end`. Returns the event if the packet has ended."""
        try:
            next(self._steps)
        except StopIteration as end:
            return end.value
        return None

    def abandon_packet(self) -> PacketEvent | None:
        """A second detection before the header is complete only corrects the first, and has no event."""
        return self._create_event("truncated") if self._header else None

    def _run_steps(self) -> Generator[None, None, PacketEvent]:
        """Yields whenever it needs the samples up to `window_end`."""
        yield from self._skip_preamble()
        self._header = yield from self._read_header()
        if self._header is None:
            return PacketEvent("lost_header", self._start_sample)
        frame = yield from self._read_frame(self._header)
        if zlib.crc32(frame) != CRC_RESIDUE:
            return self._create_event("failed_crc")
        return replace(self._create_event("ok"), payload=frame[:-CRC_BYTES])

    def _skip_preamble(self) -> Generator[None]:
        """Trains on each symbol until one does not alternate, since an aborted preamble can run into the next one."""
        symbol_samples = self._format.config.symbol_samples
        while True:
            delay = self._demodulator.read_training(self._get_window())
            self._start_sample = self.window_end + delay - 1 - self._format.preamble_symbols * symbol_samples
            self.window_end += symbol_samples
            yield
            is_negated = self._demodulator.find_negated_carriers(self._get_window())[~self._demodulator.plan.is_pilot]
            if REPEAT_CREDIT + np.cumsum(np.where(is_negated, 1, -REPEAT_PENALTY)).min() < 0:
                return

    def _read_header(self) -> Generator[None, None, PacketHeader | None]:
        plan = self._demodulator.plan
        data_indices = np.flatnonzero(~plan.is_pilot)
        header_indices = data_indices[: self._format.header_carriers]
        sums = np.zeros(HEADER_BITS)
        values = plan.training_values.copy()
        for symbol_index, key_bits in enumerate(self._format.generate_keystream_bits()):
            if symbol_index:
                self.window_end += self._format.config.symbol_samples
                yield
            values[data_indices] = key_bits.reshape(-1, 2)[: len(data_indices)] @ [1, 2]
            correlations = self._demodulator.read_header_symbol(self._get_window(), values)
            bit_indices = (symbol_index * len(header_indices) + np.arange(len(header_indices))) % HEADER_BITS
            np.add.at(sums, bit_indices, correlations[header_indices])
        header = self._format.parse_header(np.packbits(sums < 0, bitorder="little").tobytes())
        if header:
            signs = np.ones(len(values), np.int64)
            signs[header_indices] = np.where(sums < 0, -1, 1)[bit_indices]
            self._demodulator.estimate_channel(header, signs)
        return header

    def _read_frame(self, header: PacketHeader) -> Generator[None, None, bytes]:
        positions = self._format.list_bit_positions(header)
        rows = []
        slip = 0
        for symbol_index, key_bits in enumerate(self._format.generate_keystream_bits(header)):
            self.window_end += self._format.config.symbol_samples + slip
            yield
            slip = self._demodulator.track_timing(self._get_window(), symbol_index)
            rows.append(self._demodulator.demap_symbol(header)[positions] ^ MAX_SOFT * key_bits[positions])
        return decode_frame(header.fec, np.concatenate(rows).astype(np.uint8), header.byte_count + CRC_BYTES)

    def _get_window(self) -> NDArray:
        return _get_window(self._samples, self.window_end, self._format.config.fft)

    def _create_event(self, fate: Fate) -> PacketEvent:
        header = self._header
        assert header
        event = PacketEvent(fate, self._start_sample, None, header.byte_count, header.fec, header.qam)
        return self._demodulator.add_measurements(event)


class NumpyReceiver:
    demodulator_type: type[Demodulator]

    def __init__(self, link: LinkConfig) -> None:
        self.plan = plan_receiver(PacketFormat.from_link(link))

    def receive(self, adc_codes: ArrayLike) -> list[PacketEvent]:
        """Returns the events of a whole stream. A packet that the stream does not complete has none."""
        samples = np.asarray(adc_codes)
        block_samples = self.plan.detector.block_samples
        peak_finder = PeakFinder(self.plan.detector, samples)
        events: list[PacketEvent | None] = []
        reception = None
        for block_index, block_end in enumerate(range(block_samples, len(samples) + block_samples, block_samples)):
            if reception and reception.window_end <= min(block_end, len(samples)):
                events.append(reception.read_symbol())
                reception = None if events[-1] else reception
            has_peak = block_end <= len(samples) and peak_finder.add_block(block_index, is_busy=bool(reception))
            if has_peak and (detected := self._acquire(samples, block_end - PEAK_DELAY_BLOCKS * block_samples)):
                events.append(reception.abandon_packet() if reception else None)
                reception = detected
        return [event for event in events if event]

    def _acquire(self, samples: NDArray, preamble_end: int) -> _Reception | None:
        """A window that must move far has spanned two symbols, so its timing is measured a second time."""
        fft_size = self.plan.format.config.fft
        demodulator = self.demodulator_type(self.plan)
        window_end = preamble_end - self.plan.path_span // 2
        correction = 0
        for _ in range(2):
            if (paths := demodulator.measure_paths(_get_window(samples, window_end + correction, fft_size))) is None:
                return None
            step = self._select_window(*paths)
            correction += step
            if abs(correction) > self.plan.max_correction:
                return None
            if abs(step) <= self.plan.max_exact_correction:
                break
        return _Reception(demodulator, samples, window_end + correction)

    def _select_window(self, mean_delay: int, energies: NDArray) -> int:
        """Returns by how many samples the window should move to minimise the interference between symbols.

        The paths that arrive too early for the prefix then have as much energy as those that arrive too late.
        """
        span = self.plan.path_span
        centre = len(energies) // 2 + mean_delay
        early_energies = np.cumsum(energies[centre - span : centre])
        late_energies = np.cumsum(energies[centre + span : centre : -1])[::-1]
        return mean_delay - span + int(np.count_nonzero(early_energies < late_energies)) - 1


def compute_bit_distances(real: NDArray, imaginary: NDArray, carrier_bits: NDArray[np.int64], unit: int) -> NDArray:
    """Returns each bit's distance from its nearest decision boundary, positive for a 1. QAM level 1 is `unit`."""
    axis_bits = np.column_stack([(carrier_bits + 1) // 2, carrier_bits // 2]).ravel()
    distance = np.column_stack([real, imaginary]).ravel()
    max_bits = int(axis_bits.max())
    distances = np.empty((len(distance), max_bits), distance.dtype)
    for bit in reversed(range(max_bits)):
        distance = np.where(bit < axis_bits - 1, (unit << bit + 1) - np.abs(distance), distance)
        distances[:, bit] = distance
    return distances[np.arange(max_bits) < axis_bits[:, None]]


def _get_window(samples: NDArray, end: int, size: int) -> NDArray:
    """Samples before the first are 0."""
    window = samples[max(end - size, 0) : max(end, 0)]
    return np.pad(window, (size - len(window), 0))
