"""The results of `export`, `verify` and `bench`. `to_dict` gives what `--json` prints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any, Literal, Protocol, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from owc_embed.common.record import Record
from owc_embed.cpus import Cpu
from owc_embed.report.check_table import Check
from owc_embed.toolchain.executor import Measurement

_LATENCY_SECONDS = 0.3


class Verification(Protocol):
    """The outcome of a component's output check on one executor. On the host, its fields go into `--json`."""

    @property
    def row_count(self) -> int:
        """The number of test vectors that ran."""

    def to_dict(self) -> dict[str, Any]: ...


class CpuCost(Record):
    """The cost of one call, and memory in bytes. In JSON, "count" in a key is replaced by `unit`."""

    unit: Literal["cycles", "instructions"] = "cycles"  # estimated cycles, unless the CPU has no cycle model
    mean_count: int
    worst_count: int
    flash: int
    ram: int
    stack: int
    mean_stall_cycles: int = 0  # the part of `mean_count` that comes from a flash model
    integer_call: CpuCost | None = None  # of an entry point without floating point, linked alone
    clock_mhz: float | None = None  # that times and rates assume
    samples_per_second: float | None = None  # at the worst cycles

    @classmethod
    def from_measurements(
        cls, representative: Sequence[Measurement], others: Sequence[Measurement], flash: int, ram: int
    ) -> Self:
        """The mean covers the `representative` calls, and the maxima cover all."""
        calls = (*representative, *others)
        return cls(
            unit="cycles" if calls[0].cycles else "instructions",
            mean_count=round(fmean(call.cycles_or_instructions for call in representative)),
            worst_count=max(call.cycles_or_instructions for call in calls),
            flash=flash,
            ram=ram,
            stack=max(call.stack for call in calls),
            mean_stall_cycles=round(fmean(call.stall_cycles for call in representative)),
        )

    @property
    def mean_cycles(self) -> int:
        assert self.unit == "cycles"
        return self.mean_count

    @property
    def worst_cycles(self) -> int:
        assert self.unit == "cycles"
        return self.worst_count

    @model_serializer(mode="wrap")
    def _name_unit_in_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        values = serialize(self)
        values.pop("unit", None)
        if not self.mean_stall_cycles:
            values.pop("mean_stall_cycles", None)
        return {key.replace("count", self.unit): value for key, value in values.items()}


class Latency(Record):
    """Wall time on the host, of one call or of a block of `block_symbols`."""

    median_us: float
    p99_us: float | None = None
    worst_us: float | None = None
    block_symbols: int | None = None


def measure_median_latency(measure_batch: Callable[[], Measurement], batch_size: int) -> Latency:
    """Returns the time of one call, where `measure_batch` times `batch_size` calls."""
    seconds = []
    total_seconds = 0.0
    while total_seconds < _LATENCY_SECONDS:
        seconds.append(measure_batch().seconds)
        total_seconds += seconds[-1]
    return Latency(median_us=median(seconds) / batch_size * 1e6)


@dataclass(frozen=True)
class HostResult[Outcome: Verification]:
    compiler: str
    outcome: Outcome
    macro_count: int
    latency: Latency | None = None


@dataclass(frozen=True)
class CpuResult[Outcome: Verification]:
    cpu: Cpu
    compiler: str
    outcome: Outcome
    cost: CpuCost

    @property
    def substitute(self) -> str | None:
        """The CPU that the build ran on, if it is another."""
        return self.cpu.emulator.substitute if self.cpu.emulator else None

    def to_dict(self) -> dict[str, Any]:
        values = {"compiler": self.compiler, "checked": self.outcome.row_count, **self.cost.to_dict()}
        if self.substitute:
            values["ran_on"] = self.substitute
        if part := self.cpu.part:
            values["part"] = {key: getattr(part, key) for key in ("core", "variant", "clock_mhz", "flash", "ram")}
            values["part"]["flash_model"] = "uncalibrated" if part.flash_model else None
        return values


class SimulationResult(Record):
    """Of a Verilog export."""

    simulator: str
    latency: int  # clocks from the first input beat to the first output beat
    clocks: int  # from the first output beat to the last, at full rate
    clocks_a_beat: float
    fpga: FpgaUsage | None = None


class FpgaUsage(Record):
    device: str
    luts: int
    flip_flops: int
    multipliers: int
    block_rams: int
    mhz: float


class WrittenFiles(Record):
    files: list[str]
    # C only
    kept: list[str] = Field(default_factory=list)  # the starter files that the user has changed
    cmake: str | None = None  # the file that defines the CMake target
    firmware: str | None = None  # the directory of the board project


@dataclass(frozen=True)
class Report:
    """The text that describes a result."""

    title: str = ""
    checks: Sequence[Check] = ()
    notes: Sequence[str] = ()  # below the checks
    cost_notes: Sequence[str] = ()  # below the costs


@dataclass(frozen=True)
class ExportResult[Metadata: Record, Outcome: Verification]:
    name: str
    kind: str  # the component's for C, and otherwise the target
    metadata: Metadata
    from_disk: bool = False
    tuned_for: str | None = None
    host: HostResult[Outcome] | None = None
    cpus: Mapping[str, CpuResult[Outcome]] = field(default_factory=dict)
    host_only_cpus: Sequence[str] = ()  # requested, but without an emulator
    shortages: Sequence[str] = ()  # a message for each memory of a part that the export exceeds
    simulation: SimulationResult | None = None
    written: WrittenFiles | None = None
    report: Report = Report()

    def to_dict(self) -> dict[str, Any]:
        values = {"name": self.name, "kind": self.kind, **self.metadata.to_dict()}
        if host := self.host:
            values["tuned_for"] = self.tuned_for
            values["host"] = {"compiler": host.compiler, **host.outcome.to_dict(), "macros": host.macro_count}
            values["cores"] = {name: cpu.to_dict() for name, cpu in self.cpus.items()}
            if self.host_only_cpus:
                values["host_only"] = list(self.host_only_cpus)
            if self.shortages:
                values["does_not_fit"] = list(self.shortages)
            if host.latency:
                values["latency"] = {"compiler": host.compiler, **host.latency.to_dict()}
        clocks = {cpu.cost.clock_mhz for cpu in self.cpus.values() if cpu.cost.samples_per_second}
        if len(clocks) == 1:
            values["clock_mhz"] = clocks.pop()
        for record in (self.simulation, self.written):
            if record:
                values |= record.to_dict()
        return values
