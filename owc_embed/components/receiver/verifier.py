"""Verifies an exported receiver against the integer model's stored packets, and measures its cost."""

from collections import Counter
from itertools import zip_longest

import numpy as np

from owc_embed.common.errors import VerificationError
from owc_embed.common.record import Record
from owc_embed.components.receiver.metadata import ReceiverMetadata
from owc_embed.components.receiver.runner import ReceiverRunner, decode_records, render_receiver_harness
from owc_embed.ofdm.packet.events import PacketEvent, ReceiverCounters
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.results import CpuCost, Latency, measure_median_latency
from owc_embed.toolchain.executor import Executor, Measurement, Program, TargetExecutor


class PacketComparison(Record):
    packets: int  # delivered or failed, all with the integer model's fields
    samples: int

    @property
    def row_count(self) -> int:
        return self.packets


class ReceiverVerifier:
    """The vector `codes` is one stream, which starts with the measured packet. `records` is its harness output."""

    def __init__(self, artifact: Artifact[ReceiverMetadata]) -> None:
        metadata = artifact.metadata
        codes = artifact.vectors.get("codes", np.zeros(0))
        records = artifact.vectors.get("records", np.zeros(0))
        is_complete = codes.ndim == 1 and len(codes) > metadata.packet_symbols * metadata.symbol_samples
        if not is_complete or codes.dtype != np.uint16 or records.dtype != np.uint32 or records.ndim != 1:
            raise artifact.create_corruption_error()
        try:
            self._expected = list(decode_records(records, len(codes)))
        except ValueError, IndexError:
            raise artifact.create_corruption_error() from None
        self.artifact = artifact
        self._codes = codes

    def render_harness(self) -> Program:
        return render_receiver_harness(self.artifact.name, self.artifact.sources)

    def verify_outputs(
        self, executor: Executor, cycle_budget: int | None, host_outcome: PacketComparison | None
    ) -> PacketComparison:
        """Runs the whole stream, because it fits any budget. The odd chunk size gives every alignment."""
        runner = ReceiverRunner(self.artifact.name, executor)
        events = runner.receive(self._codes, self.artifact.metadata.fft // 4 - 1)
        for index, (actual, expected) in enumerate(zip_longest(events, self._expected)):
            if actual != expected:
                problem = f"test packet {index} has {_describe_difference(actual, expected)}"
                raise self._create_error(executor, problem)
        fates = Counter(event.fate for event in events)
        counters = ReceiverCounters(fates["ok"], fates["lost_header"], fates["failed_crc"] + fates["truncated"])
        if runner.get_counters() != counters:
            raise self._create_error(executor, f"it has {runner.get_counters()}, expected {counters}")
        return PacketComparison(packets=len(events), samples=len(self._codes))

    def measure_cost(self, executor: TargetExecutor, cycle_budget: int) -> CpuCost:
        """A call takes one symbol's samples. The mean is that of the first packet."""
        runner = ReceiverRunner(self.artifact.name, executor)
        costs = self._measure_symbols(runner, len(self._codes) // self.artifact.metadata.symbol_samples)
        count = self.artifact.metadata.packet_symbols
        return CpuCost.from_measurements(
            costs[:count], costs[count:], executor.flash, runner.state_size + executor.static_ram
        )

    def measure_latency(self, executor: Executor) -> Latency:
        runner = ReceiverRunner(self.artifact.name, executor)
        count = self.artifact.metadata.packet_symbols
        return measure_median_latency(
            lambda: Measurement(seconds=sum(cost.seconds for cost in self._measure_symbols(runner, count))), count
        )

    def _measure_symbols(self, runner: ReceiverRunner, count: int) -> list[Measurement]:
        size = self.artifact.metadata.symbol_samples
        return [runner.measure_cost(codes) for codes in self._codes[: count * size].reshape(count, size)]

    def _create_error(self, executor: Executor, problem: str) -> VerificationError:
        return VerificationError(f"{self.artifact.name}.c fails its check on {executor.name}: {problem}.")


def _describe_difference(actual: PacketEvent | None, expected: PacketEvent | None) -> str:
    if actual is None or expected is None:
        return f"no result from {'the integer model' if actual else 'the C'}"
    field = next(name for name, value in vars(expected).items() if getattr(actual, name) != value)
    if field == "payload":
        return "another payload than the integer model gives"
    return f"{field} {getattr(actual, field)} where the integer model gives {getattr(expected, field)}"
