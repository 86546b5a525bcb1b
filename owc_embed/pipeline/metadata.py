"""The metadata that the pipeline itself reads from an artifact."""

from typing import ClassVar

from pydantic import Field, PositiveInt

from owc_embed.common.record import Record
from owc_embed.report.check_table import Check


class ComponentMetadata(Record):
    """The base class of the metadata of a C export, which NAME.check.npz stores."""

    summary: str
    # Global CMake properties that list the export, by which a board's project finds its transmitter and receiver.
    cmake_properties: ClassVar[tuple[str, ...]] = ()

    @property
    def io_buffer_bytes(self) -> int:
        """The RAM that a board's firmware needs for the inputs and outputs of the calls."""
        return 0

    @property
    def samples_per_call(self) -> int | None:
        """For a streaming component, the samples that the measured call produces or consumes."""
        return None


class VerilogMetadata(Record):
    """The metadata of a Verilog export, which NAME.v.check.npz stores."""

    summary: str
    checked: str  # describes the test vectors
    unit: str  # what the output stream carries, in the singular: "sample" or "prediction"
    units_a_beat: PositiveInt
    gapless: bool  # at full input rate, every clock must produce an output beat
    notes: list[str]
    checks: list[Check] = Field(
        default_factory=list
    )  # the generator's comparisons of the integer model with its source
    beats: int = 0  # of the expected output; `build_verilog_artifact` sets it
