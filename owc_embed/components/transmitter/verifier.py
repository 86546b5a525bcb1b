"""Verifies an exported transmitter against its stored DAC codes, and measures its cost."""

import time
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import VerificationError
from owc_embed.common.record import Record
from owc_embed.components.transmitter.metadata import TransmitterMetadata
from owc_embed.components.transmitter.packets.checks import find_packet_mismatch, measure_packet_symbols
from owc_embed.components.transmitter.packets.vectors import generate_payload, load_packet_vectors
from owc_embed.components.transmitter.runner import TransmitterRunner, TransmitterSources
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.results import CpuCost, Latency
from owc_embed.toolchain.executor import Executor, Measurement, Program, TargetExecutor

BLOCK_SYMBOLS = 100
_LATENCY_BLOCKS = 300
_BURST_FIELD_COUNT = 6


class SymbolComparison(Record):
    symbols: int  # all equal to the integer model's

    @property
    def row_count(self) -> int:
        return self.symbols


def measure_block_latency(transmit_block: Callable[[], object]) -> Latency:
    """`transmit_block` sends BLOCK_SYMBOLS symbols."""
    transmit_block()
    microseconds = []
    for _ in range(_LATENCY_BLOCKS):
        start = time.perf_counter()
        transmit_block()
        microseconds.append((time.perf_counter() - start) * 1e6)
    median, p99, maximum = np.percentile(microseconds, (50, 99, 100)).tolist()
    return Latency(block_symbols=BLOCK_SYMBOLS, median_us=median, p99_us=p99, worst_us=maximum)


class TransmitterVerifier:
    """The vector `bursts` has one row per run of symbols: the QAM order (0 keeps it), the bias (-1 keeps it), whether
    a preamble comes first, the symbol count, the bytes per symbol and the number of clipped samples. `payload` and
    `codes` hold the bursts' data, concatenated.

    The first burst is random data at the link's own settings. The second has patterns that saturate. A link with
    packets also has the vectors of `store_packet_vectors`.
    """

    def __init__(self, artifact: Artifact[TransmitterMetadata]) -> None:
        if not _has_complete_vectors(artifact):
            raise artifact.create_corruption_error()
        metadata = artifact.metadata
        packets = load_packet_vectors(artifact.vectors, metadata.packet.max_bytes) if metadata.packet else []
        if packets is None:
            raise artifact.create_corruption_error()
        self._packets = packets
        self.artifact = artifact
        self.transmitter = TransmitterSources(
            artifact.name,
            artifact.sources,
            metadata.symbol_samples,
            metadata.sets_qam,
            metadata.counts_clipped,
            is_adaptive=metadata.adaptive is not None,
            has_packets=metadata.packet is not None,
        )

    def render_harness(self) -> Program:
        return self.transmitter.render_harness()

    def verify_outputs(
        self, executor: Executor, cycle_budget: int | None, host_outcome: SymbolComparison | None
    ) -> SymbolComparison:
        """Runs every burst, because they fit any budget. The longest packet runs only without a budget."""
        runner = TransmitterRunner(self.transmitter, executor)
        vectors = self.artifact.vectors
        symbol_index = 0
        for burst, payload in zip(vectors["bursts"].tolist(), self._iterate_payloads(), strict=True):
            order, bias, has_preamble, _, payload_bytes, expected_clipped = burst
            if (order and runner.set_qam(order) != payload_bytes) or runner.get_payload_bytes() != payload_bytes:
                problem = (
                    f"test symbol {symbol_index} takes {runner.get_payload_bytes()} bytes, expected {payload_bytes}"
                )
                raise self._create_error(executor, problem)
            if bias >= 0 and not self.transmitter.is_adaptive:
                runner.set_bias(bias)
            preambles = [runner.generate_preamble()] if has_preamble else []
            codes = np.vstack([*preambles, runner.generate_symbols(payload)])
            expected = vectors["codes"][symbol_index : symbol_index + len(codes)]
            if (differs := codes != expected).any():
                symbol, sample = np.argwhere(differs)[0]
                raise self._create_error(
                    executor,
                    f"sample {sample} of test symbol {symbol_index + symbol} is {codes[symbol, sample]} "
                    f"where the integer model gives {expected[symbol, sample]}",
                )
            if self.transmitter.counts_clipped and (clipped := runner.pop_clipped_count()) != expected_clipped:
                raise self._create_error(executor, f"it counts {clipped} clipped samples, expected {expected_clipped}")
            symbol_index += len(codes)
        if interface := self.artifact.metadata.packet:
            packets = self._packets if cycle_budget is None else self._packets[:-1]
            if mismatch := find_packet_mismatch(runner, packets, interface.max_bytes):
                raise self._create_error(executor, mismatch)
            symbol_index += sum(len(packet.symbol_crcs) for packet in packets)
        return SymbolComparison(symbols=symbol_index)

    def measure_cost(self, executor: TargetExecutor, cycle_budget: int) -> CpuCost:
        runner = TransmitterRunner(self.transmitter, executor)
        random_payload, pattern_payload, *_ = self._iterate_payloads()
        random_costs = self._measure_blocks(runner, random_payload)
        runner.generate_preamble()  # restarts the scrambler as in the burst, so that the payload gives the patterns
        pattern_costs = self._measure_blocks(runner, pattern_payload)
        ram = runner.state_size + executor.static_ram
        if interface := self.artifact.metadata.packet:  # the first packets have each code at the initial QAM order
            packet_costs = [measure_packet_symbols(runner, packet) for packet in self._packets[: len(interface.fec)]]
            other_costs = [*random_costs, *pattern_costs, *chain.from_iterable(packet_costs)]
            return CpuCost.from_measurements(packet_costs[0], other_costs, executor.flash, ram)
        return CpuCost.from_measurements(random_costs, pattern_costs, executor.flash, ram)

    def measure_latency(self, executor: Executor) -> Latency:
        runner = TransmitterRunner(self.transmitter, executor)
        if interface := self.artifact.metadata.packet:
            packet = generate_payload(self._packets[-1].payload_seed, interface.max_bytes)
            return measure_block_latency(lambda: runner.generate_packet_stream(packet, BLOCK_SYMBOLS))
        payload = next(self._iterate_payloads())
        block = np.resize(payload, (BLOCK_SYMBOLS, payload.shape[1]))
        return measure_block_latency(lambda: runner.generate_symbols(block))

    def _measure_blocks(self, runner: TransmitterRunner, payload: NDArray[np.uint8]) -> list[Measurement]:
        size = self.artifact.metadata.block_symbols
        return [runner.measure_cost(payload[start : start + size]) for start in range(0, len(payload), size)]

    def _iterate_payloads(self) -> Iterator[NDArray[np.uint8]]:
        offset = 0
        for _, _, _, symbol_count, payload_bytes, _ in self.artifact.vectors["bursts"].tolist():
            size = symbol_count * payload_bytes
            yield self.artifact.vectors["payload"][offset : offset + size].reshape(symbol_count, payload_bytes)
            offset += size

    def _create_error(self, executor: Executor, problem: str) -> VerificationError:
        return VerificationError(f"{self.artifact.name}.c fails its check on {executor.name}: {problem}.")


def _has_complete_vectors(artifact: Artifact[TransmitterMetadata]) -> bool:
    """The C receives pointers into these arrays, so their sizes must match the bursts."""
    if {"bursts", "payload", "codes"} - artifact.vectors.keys():
        return False
    bursts = artifact.vectors["bursts"]
    payload = artifact.vectors["payload"]
    if bursts.dtype.kind != "i" or bursts.shape[1:] != (_BURST_FIELD_COUNT,) or len(bursts) < 2:
        return False
    _, _, preamble_counts, symbol_counts, payload_sizes, _ = bursts.T
    code_shape = (preamble_counts.sum() + symbol_counts.sum(), artifact.metadata.symbol_samples)
    return (
        min(symbol_counts.min(), payload_sizes.min()) > 0
        and payload.dtype == np.uint8
        and payload.shape == (symbol_counts @ payload_sizes,)
        and artifact.vectors["codes"].shape == code_shape
    )
